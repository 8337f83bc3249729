"""A designed probe under planted coherent errors: what one survey and `design` win back, beside SPSA.

The design sees only the survey's counts. Every F in the first table comes from a run on the planted device.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import calib_hw
from calib_hw.circuits import compile_circuits, fake_device, load_circuit
from calib_hw.circuits.active_qubits import restrict
from calib_hw.data.arrays import Floats
from calib_hw.fisher.exact.circuit_model import CircuitModel
from calib_hw.fisher.probe_design.gradient import Adjoint
from calib_hw.fisher.probe_design.repair import with_free_phases
from calib_hw.workflow.design import Design
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.fixtures import skip_drawing

DEVICE = "fake_boston"
RANGE = (0.1, 0.5)
GRID = {"start": RANGE[0], "stop": RANGE[1], "points": 15, "shots": 1_000_000}
PLANTED = {
    "sx_angle": {"from": "0.15 rad", "to": "0.35 rad"},
    "cz_phase": {"from": "-0.2 rad", "to": "0.2 rad"},
}
# SPSA reads the counts at these angles, for each of its two trials in a step.
SPSA_ANGLES = np.linspace(*RANGE, 5)
SPSA_SHOTS = 1000
SPSA_STEPS = 600
# The first step's gain. Each is tried, and the one that recovers soonest counts.
SPSA_GAINS = (0.03, 0.1, 0.3)


def information(probe: Path, backend: dict[str, Any], folder: Path) -> float:
    """The mean F over the range, of the response that is fitted to a run's counts."""
    job = {"sensor": {"probe": probe}, "grid": GRID, "backend": backend, "estimator": {"method": "mle"}}
    return float(calib_hw.run(job, folder).calibration.fisher(np.linspace(*RANGE, 41)).mean())


def spsa_steps(probe: Path, backend: dict[str, Any], goal: float) -> tuple[int | None, float]:
    """The steps until the exact mean F first reaches the goal, if it does, and the best F on the way.

    It tunes the angles that `design` tunes, by Spall's gains, to maximise 4 Σ (Δ√P/Δθ)² from the counts.
    """
    device = fake_device(DEVICE, planted=backend["planted"], seed=backend["seed"])
    compiled, [qubits] = compile_circuits({"": load_circuit(probe)}, device, qubits=backend["qubits"])
    ansatz, start = with_free_phases(restrict(compiled[""], qubits), general=True)
    on_chip = compile_circuits({"": ansatz}, device, qubits=qubits)[0][""]
    fine = np.linspace(*RANGE, 17)
    simulate = Adjoint(CircuitModel(on_chip, noise=device), "bitstring", swept=[0], rows=len(fine))

    def chances(values: Floats, theta: Floats) -> Floats:
        table = simulate(np.column_stack([theta, np.tile(values, (len(theta), 1))]))[0].clip(0)
        return table / table.sum(axis=1, keepdims=True)

    def chords(shares: Floats, theta: Floats) -> float:
        return float(
            4 * (np.diff(np.sqrt(shares), axis=0) ** 2).sum(axis=1).mean() / (theta[1] - theta[0]) ** 2
        )

    fewest, best = None, 0.0
    for gain in SPSA_GAINS:
        rng, values = np.random.default_rng(0), np.array([start[free] for free in on_chip.parameters[1:]])
        for step in range(1, (fewest or SPSA_STEPS) + 1):
            shift = 0.1 / step**0.101 * rng.choice([-1, 1], len(values))
            counts = (rng.multinomial(SPSA_SHOTS, chances(values + s, SPSA_ANGLES)) for s in (shift, -shift))
            ahead, behind = (np.log(chords(each / SPSA_SHOTS, SPSA_ANGLES)) for each in counts)
            values = values + gain * (21 / (step + 20)) ** 0.602 * (ahead - behind) / (2 * shift)
            if step % 5 == 0:
                best = max(best, reached := chords(chances(values, fine), fine))
                if reached >= goal:
                    fewest = step
                    break
    return fewest, best


def trial(limits: Limits, designed: Design, sound: float, seed: int, folder: Path) -> None:
    backend = {"name": DEVICE, "qubits": list(designed.qubits), "planted": PLANTED, "seed": seed}
    damaged = information(designed.circuit_file, backend, folder / "damaged")
    survey = {"signal": {"quantity": list(PLANTED), "qubits": "all"}, "backend": backend}
    survey_seconds = calib_hw.plan(survey, folder / "survey").plan.qpu_seconds
    calib_hw.run(survey, folder / "survey")
    job = {"sensor": {"probe": designed.circuit_file}, "grid": GRID}
    repair = calib_hw.design(job | {"backend": backend | {"measured": folder / "survey"}}, folder)
    repaired = information(repair.circuit_file, backend, folder / "repaired")

    # One step of SPSA is one job, with the shots of both trials.
    step = job | {
        "grid": GRID | {"points": 5, "shots": 2 * SPSA_SHOTS},
        "backend": backend | {"pilot": False},
    }
    step_seconds = calib_hw.plan(step, folder / "step").plan.qpu_seconds
    steps, best = spsa_steps(designed.circuit_file, backend, damaged + 0.9 * (sound - damaged))
    spsa = f"{steps * step_seconds:,.0f}, in {steps} jobs" if steps else None
    short = f"over {SPSA_STEPS * step_seconds:,.0f} ({(best - damaged) / (sound - damaged):.0%} by then)"
    loss, won = 1 - damaged / sound, (repaired - damaged) / (sound - damaged)
    figures = (f"{value:.2f}" for value in (sound, damaged, repaired))
    print_row(seed, *figures, f"{loss:.0%}", f"{won:.0%}", f"{survey_seconds:.0f}", spsa or short)
    limits.at_least(f"Device {seed}: share of F that the errors cost", loss, 0.2)
    limits.at_least(f"Device {seed}: share of the loss won back", won, 0.9)
    limits.at_most(f"Device {seed}: QPU seconds", survey_seconds, (steps or SPSA_STEPS) * step_seconds)


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="1 device, not 3").parse_args(argv).quick
    skip_drawing(pytest.MonkeyPatch())
    limits = Limits()
    with tempfile.TemporaryDirectory() as name:
        job = {"sensor": {"probe": "ghz", "qubits": 4}, "grid": GRID, "backend": {"name": DEVICE}}
        designed = calib_hw.design(job, folder := Path(name))
        sound = information(
            designed.circuit_file, {"name": DEVICE, "qubits": designed.qubits}, folder / "sound"
        )
        print_header("Device", "F", "With errors", "Repaired", "Lost", "Won back", "QPU seconds", "SPSA's")
        for seed in range(1 if quick else 3):
            trial(limits, designed, sound, seed, folder / str(seed))
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
