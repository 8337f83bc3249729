"""The default network against the CRB on the yardstick sensor, and against the MLE on every sensor.

Scores are MSE/CRB over 13 off-grid angles, with the true response's CRB, as a mean over the seeds.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from calib_hw import calibrate
from calib_hw.calibration import MaximumLikelihood
from calib_hw.data.arrays import Floats
from tests.stand_in.known_sensors import KnownSensor, all_sensors, yardstick

SHOTS = (100, 1_000, 10_000, 100_000)
# The limit on the network's score at each ν, by the calibration's shots at each of its 50 points.
LIMITS = {10_000: {100: 1.07, 1_000: 1.05, 10_000: 1.15}, 1_000_000: {100_000: 1.10}}
MOST_ABOVE_MLE = 1.10


def scores(sensor: KnownSensor, *, shots: int, seeds: int, trials: int = 1000) -> Floats:
    """The mean scores of the network (first row) and of the MLE on the same fit, at each of `SHOTS`."""
    results = []
    for seed in range(seeds):
        calibration = calibrate(data := sensor.sweep_counts(shots=shots, seed=seed), seed=seed)
        reference = MaximumLikelihood(response=calibration.response, theta_range=calibration.theta_range)
        estimators = calibration.estimator, reference.fit(data.counts, data.theta)
        results.append(
            [
                [sensor.score(estimator.predict, shots=nu, trials=trials, seed=[seed, nu]) for nu in SHOTS]
                for estimator in estimators
            ]
        )
    return np.mean(results, axis=0)


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def print_header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|---{'|--:' * (len(titles) - 1)}|")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, and every sixth sensor")
    parser.add_argument("--table", type=Path, help="a JSON response to use as the yardstick")
    options = parser.parse_args(argv)
    seeds, columns = 1 if options.quick else 5, [f"ν = {nu:,}" for nu in SHOTS]
    passed = True

    print_header("Estimator", "Calibration shots", *columns)
    for shots, limits in LIMITS.items():
        # One calibration in a few hundred is poor enough to decide a mean of five.
        network, mle = scores(yardstick(options.table), shots=shots, seeds=seeds**2)
        print_row("`mlp`", f"{50 * shots:,}", *network)
        print_row("`mle`", f"{50 * shots:,}", *mle)
        passed &= all(network[SHOTS.index(nu)] <= limit for nu, limit in limits.items())

    for shots in LIMITS:
        print_header(f"Network's MSE over the MLE's, from {50 * shots:,} shots", *columns)
        for sensor in all_sensors()[:: 6 if options.quick else 1]:
            network, mle = scores(sensor, shots=shots, seeds=seeds)
            print_row(sensor.name, *network / mle)
            passed &= bool((network / mle).max() <= MOST_ABOVE_MLE)
    print("\nEvery limit is met." if passed else "\nA limit is missed.")
    return int(not passed)


if __name__ == "__main__":
    raise SystemExit(main())
