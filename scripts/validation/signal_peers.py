"""What other methods achieve on the planted qubit of the study `signals`.

qiskit-experiments (the extra ``peers``) runs its own circuits and analyses, each on a truth that suits it:
its fixed sweeps cannot tell values apart over our whole range. Robust phase estimation (RPE) gets the same
truths as we do. Back-loaded, it takes 32 shots a circuit at the early depths, 128 at the last but one, and
the rest at the last.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.random import Generator

from scripts.validation.limits import SKIPPED, Limits, print_header, print_row, study_parser
from scripts.validation.signals import CASES, Score, trials
from tests.stand_in.planted_qubit import TURN, Qubit

# For each peer: our case with the same shots and lengths, and the most that our RMS error is of the peer's.
OURS = {
    ("RPE, detuning", 20_000): ("detuning", 0.4),
    ("Back-loaded RPE, detuning", 20_000): ("detuning", 0.6),
    ("Back-loaded RPE, detuning", 2_500): ("detuning, 2,500 shots", 1.0),
    ("RPE, sx_angle", 14_000): ("sx_angle", 0.3),
    ("Back-loaded RPE, sx_angle", 14_000): ("sx_angle", 0.5),
    ("Back-loaded RPE, sx_angle", 2_500): ("sx_angle, 2,500 shots", 0.9),
    ("FineSXAmplitude, at 0.01 rad", 14_000): ("sx_angle, 25 gates", 0.75),
    ("T2Ramsey, at 23 kHz", 25_000): ("detuning, 49 µs", 0.6),
    ("T1", 15_000): ("t1", 0.6),
}


def steps_of(circuit: Any) -> list[tuple[str, float]]:
    """A peer's circuit, with its delays in µs."""
    kept = (step for step in circuit.data if step.name not in ("barrier", "measure"))
    return [(s.name, float(s.params[0]) * (1e6 if s.name == "delay" else 1) if s.params else 0) for s in kept]


def experiment_errors(
    experiment: Any, name: str, qubit: Qubit, truth: float, rng: Generator, count: int
) -> np.ndarray:
    from qiskit_experiments.framework import ExperimentData

    circuits, errors = experiment.circuits(), []
    chances = [qubit.chance_of_one(steps_of(circuit)) for circuit in circuits]
    experiment.analysis.set_options(plot=False)
    for _ in range(count):
        data = ExperimentData(experiment=experiment)
        for circuit, ones in zip(circuits, rng.binomial(1000, chances).tolist(), strict=True):
            data.add_data(
                {"counts": {"0": 1000 - ones, "1": ones}, "shots": 1000, "metadata": circuit.metadata}
            )
        results = experiment.analysis.run(data).block_for_results().analysis_results(name, dataframe=True)
        errors.append(results.value.iloc[0].nominal_value - truth)
    return np.array(errors)


def experiments(rng: Generator, count: int) -> Iterator[tuple[str, int, np.ndarray]]:
    from qiskit_experiments.library import T1, FineSXAmplitude, T2Ramsey

    ramsey = T2Ramsey([0], np.arange(1, 50, 2) * 1e-6, osc_freq=1e5)
    for label, *case in (
        ("FineSXAmplitude, at 0.01 rad", FineSXAmplitude([0]), "d_theta", Qubit(sx_angle=0.01), 0.01),
        ("T2Ramsey, at 23 kHz", ramsey, "Frequency", Qubit(detuning=23e3), 123e3),
        ("T1", T1([0], np.arange(1, 450, 30) * 1e-6), "T1", Qubit(), 150e-6),
    ):
        yield label, 1000 * len(case[0].circuits()), experiment_errors(*case, rng, count)


def phase_estimate(
    depths: np.ndarray, chances: np.ndarray, shots: np.ndarray, rng: Generator, start: float
) -> float:
    """Each depth's arctangent picks the fringe that is nearest to the estimate so far."""
    cosines, sines = 2 * rng.binomial(shots, chances) / shots - 1
    estimate = start
    for depth, phase in zip(depths, np.arctan2(sines, cosines), strict=True):
        estimate += ((phase - estimate * depth + np.pi) % TURN - np.pi) / depth
    return estimate


def rpe_detuning(shots_of: Callable[[int], np.ndarray], rng: Generator) -> float:
    qubit, waits = Qubit(detuning=rng.uniform(-1e6, 1e6)), 0.25 * 2.0 ** np.arange(10)
    chances = np.array([qubit.chances("ramsey", waits, np.full(10, phase))[1] for phase in (0, np.pi / 2)])
    return phase_estimate(waits, chances, shots_of(10), rng, 0) / TURN * 1e6 - qubit.detuning


def rpe_sx_angle(shots_of: Callable[[int], np.ndarray], rng: Generator) -> float:
    """To 512 gates, as we go. Its sine circuits start with a gate that has no error, which favours it."""
    qubit, depths = Qubit(sx_angle=rng.uniform(-0.3, 0.3)), 2 ** np.arange(10)
    cosine, sine = (
        np.array([qubit.chance_of_one([*first, *[("sx", 0)] * n]) for n in depths])
        for first in ([], [("exact", 0)])
    )
    return (
        phase_estimate(depths, np.array([1 - cosine, sine]), shots_of(10), rng, np.pi / 2)
        - np.pi / 2
        - qubit.sx_angle
    )


def phase_estimation(rng: Generator, count: int) -> Iterator[tuple[str, int, np.ndarray]]:
    for label, trial, usual in (("detuning", rpe_detuning, 20_000), ("sx_angle", rpe_sx_angle, 14_000)):
        yield (
            f"RPE, {label}",
            usual,
            np.array([trial(lambda n, k=usual: np.full(n, k // 2 // n), rng) for _ in range(count)]),
        )
        for total in (usual, 2_500):

            def back_loaded(depths: int, total: int = total) -> np.ndarray:
                early = [32] * (depths - 2) + [128]
                return np.array([*early, total // 2 - sum(early)])

            yield (
                f"Back-loaded RPE, {label}",
                total,
                np.array([trial(back_loaded, rng) for _ in range(count)]),
            )


def main(argv: Sequence[str] | None = None) -> int:
    options = study_parser(__doc__, quick="15 repetitions, not 500").parse_args(argv)
    count = 15 if options.quick else 500
    rng = np.random.default_rng(0)
    warnings.simplefilter("ignore")
    has_experiments = find_spec("qiskit_experiments") is not None
    cases = CASES["accuracy"] | CASES["budgets"]
    scores: dict[str, Score] = {}
    limits = Limits()
    print_header("Peer", "Shots", "RMS error", "Wrong fringes, left out", "Our RMS error")
    for peers in (phase_estimation, experiments) if has_experiments else (phase_estimation,):
        for label, shots, errors in peers(rng, count):
            is_wrong = np.abs(errors) > 20 * np.median(np.abs(errors))
            rms = np.sqrt(np.mean(errors[~is_wrong] ** 2))
            name, most = OURS[label, shots]
            if name not in scores:
                scores[name] = Score.of(trials(cases[name], count, seed=0)[cases[name].quantity])
            ratio = scores[name].rms / rms
            print_row(label, f"{shots:,}", f"{rms:.3g}", is_wrong.sum(), f"{scores[name].rms:.3g}")
            # Each RMS has the relative error 1/√(2n). The limit's own size sets the allowance.
            limits.at_most(
                f"Our error over that of {label}, {shots:,}", ratio, most, stderr=most / count**0.5
            )
    if (code := limits.report()) or has_experiments:
        return code
    print("qiskit-experiments is not installed, so it was not compared.")
    return SKIPPED


if __name__ == "__main__":
    raise SystemExit(main())
