"""Whether each [fisher] method's 95% intervals hold the exact value on the ideal simulator.

Methods with a step are scored against their exact value at that step, and generator variances against the
block-diagonal matrix. SPSA draws new directions for every run. The last table is for randomised measurements
of a 3-qubit GHZ state under FakeTorino noise, readout errors included, with new unitaries for every run.
"""

from collections.abc import Sequence
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp

from calib_hw.circuits import Sensor, build_sensor, fake_device
from calib_hw.circuits.gate_angles import separate_angles
from calib_hw.data.arrays import Floats
from calib_hw.fisher import (
    Measurement,
    circuit_state,
    classical_fisher,
    outcome_derivatives,
    quantum_fisher,
    spin_squeezing,
)
from calib_hw.fisher.measured.methods import METHODS
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.fisher_trials import Trials

STEP = 0.2
ANSATZ = Path(__file__).parents[2] / "circuits" / "ansatz.qasm"
CASES = {
    "qubit": ({"probe": "qubit"}, [0.9]),
    "twin-Fock 4": ({"probe": "twin_fock", "qubits": 4}, [0.2 * np.pi]),
    "GHZ 3": ({"probe": "ghz", "qubits": 3}, [0.4]),
    "ansatz": ({"probe": ANSATZ}, [0.7, 1.1, 0.9]),
}


class Score(NamedTuple):
    """For each entry of a matrix: how often it is covered, and mean half-width over RMS error."""

    coverage: Floats
    width: Floats

    @classmethod
    def of(cls, runs: Sequence[Measurement], exact: Floats) -> "Score":
        value, low, high = (np.array([getattr(run, key) for run in runs]) for key in ("value", "low", "high"))
        error = np.sqrt(np.mean((value - exact) ** 2, axis=0))
        covered = (low - 1e-9 <= exact) & (exact <= high + 1e-9)
        # Where every shot agrees the error is nil, and no honest interval is within three times that.
        return cls(
            covered.mean(axis=0), np.mean(high - low, axis=0) / 2 / np.where(error > 1e-9, error, np.nan)
        )

    def __str__(self) -> str:
        width = "no error" if np.isnan(self.width).all() else f"{np.nanmax(self.width):.1f}"
        return f"{100 * self.coverage.min():.1f}%, {width}"


def exact_value(method: str, sensor: Sensor, at: Floats, direction: Floats) -> Floats:
    """What a method should find, from state vectors."""
    circuit, size = sensor.circuit, len(at)

    def overlap(shift: Floats) -> float:
        return abs(np.vdot(*circuit_state(circuit, [at, at + STEP * shift]))) ** 2

    if method in ("sweep", "parameter_shift"):
        return classical_fisher(circuit, at, readout=sensor.readout)
    if method == "finite_difference":
        centre, ahead, behind = (
            outcome_derivatives(circuit, at + sign * STEP * np.eye(size), readout=sensor.readout)[0]
            for sign in (0, 1, -1)
        )
        scores = (ahead - behind) / (2 * STEP) / np.sqrt(centre)
        return scores @ scores.T
    if method == "generator_variance":
        gates = separate_angles(circuit)
        blocks = quantum_fisher(gates.circuit, gates.angles(at)) * np.equal.outer(gates.layers, gates.layers)
        return gates.jacobian(at).T @ blocks @ gates.jacobian(at)
    if method.endswith(".direction"):
        return np.array([[2 * (2 - overlap(direction) - overlap(-direction)) / STEP**2]])
    if method.endswith(".spsa"):
        signs = np.array(list(product((1, -1), repeat=size)))
        terms = [
            (overlap(u + v) - overlap(u) - overlap(v - u) + overlap(-u)) * (np.outer(u, v) + np.outer(v, u))
            for u, v in product(signs, signs)
        ]
        return -np.mean(terms, axis=0) / (2 * STEP**2)
    matrix = quantum_fisher(circuit, at)
    return np.array([[direction @ matrix @ direction]]) if method.startswith("randomised") else matrix


def ideal_scores(case: str, methods: Sequence[str], *, runs: int) -> dict[str, Score]:
    keywords, at = CASES[case]
    sensor, direction = build_sensor(**keywords), np.ones(len(at)) / np.sqrt(len(at))
    scores = {}
    for method in methods:
        trials = Trials(sensor, methods=method, at=at, direction=direction.tolist(), step=STEP)
        results = [trials.run(seed, replan=method.endswith(".spsa")).values for seed in range(runs)]
        for name in results[0]:
            exact = exact_value(name, sensor, np.array(at), direction)
            scores[name] = Score.of([result[name] for result in results], exact)
    return scores


def noisy_ghz_scores(*, samples: int, shots: int, runs: int) -> dict[str, tuple[float, float, Score]]:
    """For F₀ and F₁: the exact value, the mean standard error, and the score."""
    device, at = fake_device("fake_torino"), 0.4
    trials = Trials(
        build_sensor("ghz", qubits=3), device, methods="randomised", at=at, samples=samples, shots=shots
    )
    # The state is the compiled circuit's, up to the barrier before the random rotations.
    state = trials.experiment.circuits["axes"].remove_final_measurements(inplace=False)
    del state.data[max(index for index, step in enumerate(state.data) if step.name == "barrier") :]
    state.global_phase = 0
    rho = circuit_state(state, [at] * 3, noise=device)
    spin = SparsePauliOp(["ZII", "IZI", "IIZ"], [0.5] * 3).to_matrix()
    spread = rho @ spin @ spin - spin @ rho @ spin
    first = 4 * np.trace(rho @ spread).real
    exact = {"randomised.f0": first, "randomised": 2 * first - 4 * np.trace(rho @ rho @ spread).real}
    results = [trials.run(seed, replan=True).values for seed in range(runs)]
    scores = {}
    for name, value in exact.items():
        measurements = [result[name] for result in results]
        stderr = np.mean([measurement.stderr for measurement in measurements])
        scores[name] = value, stderr, Score.of(measurements, np.array([[value]]))
    return scores


def squeezing_coverage(*, twist: float, shots: int, runs: int) -> tuple[float, float]:
    """How often ξ² and the N/ξ² of its note lie within two standard errors of the exact values."""
    circuit = QuantumCircuit(4)
    circuit.h(range(4))
    for pair in combinations(range(4), 2):
        circuit.rzz(twist, *pair)
    exact = spin_squeezing(circuit).parameter
    circuit.rz(Parameter("theta"), range(4))
    trials = Trials(build_sensor(circuit), methods="squeezing", at=0.3, shots=shots)
    measurements = [trials.run(seed).values["squeezing"] for seed in range(runs)]
    value, stderr = np.array([(run.value.item(), run.stderr.item()) for run in measurements]).T
    direct, inverse = np.abs(value - exact), np.abs(1 / value - 1 / exact) * value**2
    return np.mean(direct < 1.96 * stderr), np.mean(inverse < 1.96 * stderr)


def judge(limits: Limits, name: str, score: Score, runs: int, coverage: float = 0.95) -> None:
    """The worst entry covers, and not by an interval that is far too wide: 1.96 RMS errors would do."""
    limits.share_at_least(f"{name}: covered", round(score.coverage.min() * runs), runs, coverage)
    if not np.isnan(score.width).all():
        # An RMS error from n runs is known to the share 1/√(2n).
        limits.at_most(f"{name}: width", np.nanmax(score.width), 3, stderr=3 / np.sqrt(2 * runs))


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="60 runs, not 1,000, and fewer cases").parse_args(argv).quick
    runs = 60 if quick else 1000
    methods = [method for method in METHODS if method != "squeezing"]
    columns = {case: ideal_scores(case, methods, runs=runs) for case in (["GHZ 3"] if quick else CASES)}
    limits = Limits()
    print("Coverage, and half-width over RMS error; for a matrix, of its worst entry.")
    print_header("Method", *columns)
    for name in columns["GHZ 3"]:
        print_row(f"`{name}`", *(scores[name] for scores in columns.values()))
        for case, scores in columns.items():
            judge(limits, f"`{name}`, {case}", scores[name], runs)

    print_header("Squeezing", "ξ² covered", "N/ξ² covered")
    for twist, shots in [(0.25, 200)] if quick else product((0.1, 0.25, 0.6), (200, 10_000)):
        name = f"Twist {twist}, {shots:,} shots"
        direct, inverse = squeezing_coverage(twist=twist, shots=shots, runs=runs)
        print_row(name, f"{direct:.1%}", f"{inverse:.1%}")
        limits.share_at_least(f"{name}: ξ² and N/ξ² covered", round(min(direct, inverse) * runs), runs, 0.95)

    print_header("`samples`", "`shots`", "Bound", "Exact", "Standard error", "Coverage, width")
    # With under 27 samples the axes form no complete set, and the intervals are known to cover less.
    sizes = [(27, 100, 0.95), (100, 1000, 0.95), (20, 1000, 0.92)]
    for samples, shots, coverage in sizes[:1] if quick else sizes:
        scores = noisy_ghz_scores(samples=samples, shots=shots, runs=runs // 2)
        for name, (exact, stderr, score) in scores.items():
            print_row(samples, f"{shots:,}", f"`{name}`", f"{exact:.2f}", f"{stderr:.2f}", score)
            judge(limits, f"`{name}` under noise, {samples} samples", score, runs // 2, coverage)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
