"""Accuracy, coverage and speed for sensors of two and three unknowns, each calibrated from 500,000 shots.

A score is the mean of ν eᵀFe / p over the middle three fifths of each axis, for errors e and the true Fisher
matrix F. 1 is the Cramér-Rao bound. All counts are simulated from closed forms.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri
from scipy.stats import qmc, sem

from calib_hw import Calibration, Dataset, calibrate
from calib_hw.data.arrays import Floats, Ints, Seed
from calib_hw.data.domain import Domain
from scripts.validation.limits import Limits, print_header, print_row, study_parser

SHOTS = (100, 1_000, 10_000)
# By the number of unknowns, the limits on the score at ν = 1,000 and 10,000.
LIMITS = {2: (1.07, 1.15), 3: (1.10, 1.35)}


@dataclass(frozen=True)
class KnownSurface:
    """A sensor whose true probabilities (n, D) at points (n, p) are known."""

    name: str
    domain: Domain
    probabilities: Callable[[Floats], Floats]

    def draw(self, points: Floats, *, shots: int, seed: Seed) -> Ints:
        return np.random.default_rng(seed).multinomial(shots, self.probabilities(points))

    def fisher(self, points: Floats) -> Floats:
        nudges = 1e-6 * np.eye(len(self.domain))
        slopes = [self.probabilities(points + nudge) - self.probabilities(points - nudge) for nudge in nudges]
        return np.einsum("pno,qno,no->npq", slopes, slopes, 1 / self.probabilities(points)) / 4e-12

    def sweep_counts(self, *, shots: int = 500_000, seed: int) -> Dataset:
        """On a 15 × 15 grid for two unknowns, and on 512 Sobol points for more."""
        if (unknowns := len(self.domain)) == 2:
            points = self.domain.at(np.indices((15, 15)).reshape(2, -1).T / 14)
        else:
            points = self.domain.at(qmc.Sobol(unknowns, rng=seed).random(512))
        counts = self.draw(points, shots=shots // len(points), seed=seed)
        return Dataset.from_counts(points, counts, names=list("abcd"[:unknowns]), unit="rad")

    def score(self, calibration: Calibration, *, shots: int, trials: int, seed: Seed) -> Floats:
        """The score, the share of 95% ellipses that cover the truth, and the share of flags."""
        rng = np.random.default_rng(seed)
        points = self.domain.at(rng.uniform(0.2, 0.8, (trials, len(self.domain))))
        estimate = calibration.estimate(self.draw(points, shots=shots, seed=rng))
        errors = estimate.theta - points
        score, distance = (
            np.einsum("np,npq,nq->n", errors, matrix, errors)
            for matrix in (shots * self.fisher(points) / len(self.domain), np.linalg.inv(estimate.covariance))
        )
        return np.mean([score, distance < chdtri(len(self.domain), 0.05), estimate.flagged], axis=1)


def bell_pair(field: Floats) -> Floats:
    """A field turns one half of a noisy Bell pair by exp(−i B·σ/2), which is read in the Bell basis."""
    size = np.linalg.norm(field, axis=1, keepdims=True)
    pure = np.hstack([np.cos(size / 2), np.sin(size / 2) * field / size]) ** 2
    return 0.94 * np.pad(pure, ((0, 0), (0, 4 - pure.shape[1]))) + 0.015


def independent_bits(*ones: Floats) -> Floats:
    joint = np.ones((len(ones[0]), 1))
    for one in ones:
        joint = np.hstack([joint * (1 - one)[:, None], joint * one[:, None]])
    return joint


def crosstalk(points: Floats) -> Floats:
    """A qubit for each unknown, which feels its neighbours' too."""
    angles = (
        points
        + 0.2 * np.roll(points, -1, axis=1)
        - 0.1 * np.roll(points, 1, axis=1) * [0, 1, 1][: points.shape[1]]
    )
    return independent_bits(*(0.49 - 0.48 * np.cos(angles.T)))


def unknown_contrast(points: Floats) -> Floats:
    """Two qubits read a phase in two quadratures. The last unknown is their contrast, which is a nuisance.

    With three unknowns, the second is a phase that a third qubit reads, at the same contrast.
    """
    phase, *others, contrast = points.T
    waves = np.cos(phase), np.sin(phase), *map(np.cos, others)
    return independent_bits(*((1 - contrast * wave) / 2 for wave in waves))


def sensors(unknowns: int) -> list[KnownSurface]:
    return [
        KnownSurface("Field on a Bell pair", Domain.of([(0.4, 1.6)] * unknowns), bell_pair),
        KnownSurface("Qubits with crosstalk", Domain.of([(0.5, 2.1)] * unknowns), crosstalk),
        KnownSurface(
            "Phase and contrast", Domain.of([(0.3, 2.6)] * (unknowns - 1) + [(0.5, 0.95)]), unknown_contrast
        ),
    ]


def assess(sensor: KnownSurface, method: str, seed: int) -> tuple[Floats, Floats]:
    """One calibration's `score` at each of `SHOTS`. Then whether it is a network, and its CPU seconds to
    calibrate and to estimate 20,000 times."""
    started = time.process_time()
    calibration = calibrate(sensor.sweep_counts(seed=seed), method, seed=seed, wander=False)
    calibrating = time.process_time() - started
    scores = [sensor.score(calibration, shots=nu, trials=6000, seed=[seed, nu]) for nu in SHOTS]
    counts = sensor.draw(sensor.domain.centres([20] * len(sensor.domain)), shots=1000, seed=seed)
    started = time.process_time()
    calibration.estimate(np.resize(counts, (20_000, counts.shape[1])))
    return np.array(scores), np.array(
        [calibration.method == "mlp", calibrating, time.process_time() - started]
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="3 calibrations of one sensor of each size, not 12 of three")
    parser.add_argument("--seed", type=int, default=100, help="that of the first calibration")
    parser.add_argument("--method", default="mlp")
    options = parser.parse_args(argv)
    seeds = range(options.seed, options.seed + (3 if options.quick else 12))
    limits = Limits()
    columns = [f"{what}, ν = {nu:,}" for what in ("Score", "Covered") for nu in SHOTS]
    print_header(
        "Sensor", "Unknowns", *columns, "Flagged", "Networks", "Seconds to calibrate", "Estimates a second"
    )
    for unknowns, claims in LIMITS.items():
        for sensor in sensors(unknowns)[: 1 if options.quick else None]:
            results, costs = zip(*(assess(sensor, options.method, seed) for seed in seeds), strict=True)
            scores, covered, flagged = np.transpose(results)
            networks, calibrating, estimating = np.mean(costs, axis=0)
            figures = *scores.mean(axis=1), *covered.mean(axis=1), flagged.mean(axis=1).max()
            speed = f"{calibrating:.1f}", f"{round(20_000 / estimating, -3):,.0f}"
            print_row(sensor.name, unknowns, *figures, f"{networks:.0%}", *speed)
            name = f"{sensor.name}, {unknowns} unknowns"
            for nu, score, limit in zip(SHOTS[1:], scores[1:], claims, strict=True):
                limits.at_most(f"{name}: score at {nu:,}", score.mean(), limit, stderr=sem(score))
            for nu, share in zip(SHOTS, covered, strict=True):
                limits.between(f"{name}: covered at {nu:,}", share.mean(), 0.93, 0.98, stderr=sem(share))
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
