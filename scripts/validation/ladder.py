"""Accuracy and coverage round the circle of a GHZ ladder under device noise, calibrated from 500,000 shots.

A score is the mean square error over the Cramér-Rao bound of the true response, for the shots as they were
split.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import sem

from calib_hw import Calibration, Dataset, calibrate
from calib_hw.data.arrays import Floats, Seed
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.known_sensors import simulated

TURN = 2 * np.pi
LIMIT = 1.10


@dataclass(frozen=True)
class KnownCircuits:
    """A sensor of several circuits, each with its true probabilities (n, D) at phases (n,)."""

    curves: Mapping[str, Callable[[Floats], Floats]]

    def sweep_counts(self, *, points: int = 50, shots: int = 500_000, seed: Seed) -> Dataset:
        rng, theta = np.random.default_rng(seed), np.linspace(0, TURN, points, endpoint=False)
        at_a_point = shots // (points * len(self.curves))
        counts = np.vstack([rng.multinomial(at_a_point, curve(theta)) for curve in self.curves.values()])
        labels = np.repeat(list(self.curves), points)
        return Dataset.from_counts(np.tile(theta, len(self.curves)), counts, circuit=labels, period=TURN)

    def score(self, calibration: Calibration, theta: Floats, shots: Sequence[int], *, seed: Seed) -> Floats:
        """The score, and the shares that are covered and flagged, with ``shots`` for each circuit."""
        rng, counts, information = np.random.default_rng(seed), {}, 0
        for (name, curve), taken in zip(self.curves.items(), shots, strict=True):
            if taken:
                counts[name] = rng.multinomial(taken, curve(theta))
                slopes = (curve(theta + 1e-6) - curve(theta - 1e-6)) / 2e-6
                information += taken * (slopes**2 / curve(theta)).sum(axis=1)
        estimate = calibration.estimate(counts)
        errors = (estimate.theta - theta + np.pi) % TURN - np.pi
        covered = (theta - estimate.low) % TURN <= estimate.high - estimate.low
        return np.mean([errors**2 * information, covered, estimate.flagged], axis=1)

    def flag_rates(self, jitter: float, *, calibrations: int, seed: int = 0) -> Floats:
        """The shares flagged at 60,000 shots, as calibrated and with the last circuit off by 0.1 rad.

        Each circuit's phase has a ``jitter`` of its own, which is new in every count vector.
        """
        rng, flagged = np.random.default_rng(seed), []

        def shaken(curve: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
            return lambda theta: curve(rng.normal(theta, jitter))

        curves = {name: shaken(curve) for name, curve in self.curves.items()}
        last, shots = [*curves][-1], 60_000 // len(curves)
        for _ in range(calibrations):
            calibration = calibrate(KnownCircuits(curves).sweep_counts(seed=rng), "mle", wander=False)
            theta = rng.uniform(0, TURN, 1000)
            sound = {name: rng.multinomial(shots, curve(theta)) for name, curve in curves.items()}
            shifted = sound | {last: rng.multinomial(shots, curves[last](theta + 0.1))}
            flagged.append([calibration.estimate(counts).flagged.mean() for counts in (sound, shifted)])
        return np.mean(flagged, axis=0)


def ladder(largest: int, device: str) -> KnownCircuits:
    """Each rung is the product's own GHZ sensor. Its sine quadrature is that fringe, a quarter period on."""
    curves = {}
    for size in 2 ** np.arange(largest.bit_length()):
        rung = simulated("ghz" if size > 1 else "qubit", int(size), device)
        for name, offset in (("cos", 0), ("sin", -np.pi / 2 / size)):
            curves[f"{name}{size}"] = rung.miscalibrated(offset=offset).probabilities
    return KnownCircuits(curves)


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="3 calibrations, not 10")
    parser.add_argument("--seed", type=int, default=100, help="that of the first calibration")
    parser.add_argument("--device", default="fake_torino")
    options = parser.parse_args(argv)
    sensor, rng = ladder(8, options.device), np.random.default_rng(options.seed)
    seeds = range(options.seed, options.seed + (3 if options.quick else 10))
    calibrations = [calibrate(sensor.sweep_counts(seed=seed), seed=seed, wander=False) for seed in seeds]
    cases = [(f"{shots:,} each", [shots] * 8, np.pi) for shots in (30, 100, 1000)] + [
        ("100 each, within 0.05 rad of 0 = 2π", [100] * 8, 0.05),
        ("30 each, and 1,000 for GHZ 8", [30] * 6 + [1000] * 2, np.pi),
        ("700 for each cosine, 300 for each sine", [700, 300] * 4, np.pi),
        ("100 each, without GHZ 8", [100] * 6 + [0] * 2, np.pi),
    ]
    limits = Limits()
    print_header("Shots of an estimate, by circuit", "Score", "Covered", "Flagged")
    for name, shots, reach in cases:
        score, covered, flagged = np.transpose(
            [
                sensor.score(calibration, rng.uniform(-reach, reach, 4000), shots, seed=rng)
                for calibration in calibrations
            ]
        )
        print_row(name, score.mean(), covered.mean(), flagged.mean())
        limits.at_most(f"{name}: score", score.mean(), LIMIT, stderr=sem(score))
        limits.between(f"{name}: covered", covered.mean(), 0.93, 0.98, stderr=sem(covered))
    print_header("Jitter of each circuit, mrad", "Sound flagged", "Shifted flagged")
    for jitter in (0, 10) if options.quick else (0, 5, 10, 20):
        sound, shifted = sensor.flag_rates(jitter / 1000, calibrations=len(seeds), seed=jitter)
        print_row(jitter, sound, shifted)
        limits.at_most(f"Jitter of {jitter} mrad: sound flagged", sound, 0.02)
        if jitter <= 10:
            limits.at_least(f"Jitter of {jitter} mrad: shifted flagged", shifted, 0.75)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
