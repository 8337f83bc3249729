"""The default estimator against the MLE on the same response, for twin-Fock and GHZ sensors up to 100 qubits.

Each figure is the default's mean square error over the MLE's, on 20,000 angles in the middle three fifths.
"""

import time
from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import binom

from calib_hw import Dataset, calibrate
from calib_hw.calibration import MaximumLikelihood
from calib_hw.data.arrays import Floats
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from scripts.validation.networks import MOST_ABOVE_MLE

SHOTS = (30, 100, 1_000, 10_000, 100_000)
Curve = Callable[[Floats], Floats]


def twin_fock(qubits: int, flips: float) -> tuple[Curve, float]:
    """The response and the end of its range. Each bit is misread with the chance ``flips``."""
    m = np.arange(qubits) - qubits / 2
    raising = np.diag(np.sqrt(qubits / 2 * (qubits / 2 + 1) - m * (m + 1)), -1)
    values, vectors = np.linalg.eigh((raising - raising.T) / 2j)
    every = np.arange(qubits + 1)
    misread = np.array(
        [
            np.convolve(binom.pmf(every, n, 1 - flips), binom.pmf(every, qubits - n, flips))[every]
            for n in every
        ]
    )

    def curve(theta: Floats) -> Floats:
        amplitudes = (np.exp(-1j * np.outer(theta, values)) * vectors[qubits // 2].conj()) @ vectors.T
        return np.abs(amplitudes) ** 2 @ misread * (1 - 1e-12)

    return curve, np.pi / 2


def ghz(qubits: int, flips: float) -> tuple[Curve, float]:
    contrast = (1 - 2 * flips) ** qubits
    return lambda theta: (1 + np.outer(contrast * np.cos(qubits * theta), [1, -1])) / 2, np.pi / qubits


def error_ratios(curve: Curve, stop: float, *, seed: int, trials: int = 20_000) -> tuple[str, float, Floats]:
    """What the default chose, the CPU seconds that calibrating took, and its ratio at each of `SHOTS`."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, stop, 50)
    # The grid must resolve the fastest fringe, which has a period of about 2π/N.
    grid = np.linspace(0, stop, max(50, 3 * curve(grid).shape[1] // 2))
    data = Dataset.from_counts(grid, rng.multinomial(10_000, curve(grid)), period=2 * np.pi)
    started = time.process_time()
    calibration = calibrate(data, seed=seed, wander=False)
    seconds = time.process_time() - started
    mle = MaximumLikelihood(response=calibration.response, theta_range=calibration.domain)
    mle.fit(data.counts, data.theta)
    theta, ratios = rng.uniform(0.2 * stop, 0.8 * stop, trials), []
    for shots in SHOTS:
        counts = rng.multinomial(shots, curve(theta))
        ours, best = (
            np.mean((estimator.predict(counts) - theta) ** 2) for estimator in (calibration.estimator, mle)
        )
        ratios.append(ours / best)
    chosen = f"{len(calibration.estimator.experts_)} × mlp" if calibration.method == "mlp" else "mle"
    return chosen, seconds, np.array(ratios)


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="only 4 and 24 qubits")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 8, 12, 24, 40, 60, 100])
    options = parser.parse_args(argv)
    limits = Limits()
    print_header("Sensor", "Misread bits", "Estimator", "CPU seconds", *(f"ν = {nu:,}" for nu in SHOTS))
    for probe in (twin_fock, ghz):
        for qubits in (4, 24) if options.quick else options.sizes:
            for flips in (0.002, 0.01):
                chosen, seconds, ratios = error_ratios(*probe(qubits, flips), seed=options.seed + qubits)
                name = f"{probe.__name__} {qubits}"
                print_row(name, f"{flips:.1%}", chosen, f"{seconds:.1f}", *ratios)
                limits.at_most(f"{name}, {flips:.1%} misread: worst ratio", ratios.max(), MOST_ABOVE_MLE)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
