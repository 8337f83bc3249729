"""The default network against the CRB on the yardstick sensor, and against the MLE on every sensor.

Scores are MSE/CRB over 13 off-grid angles, with the true response's CRB, as a mean over the seeds.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import sem

from calib_hw import calibrate
from calib_hw.calibration import MaximumLikelihood
from calib_hw.data.arrays import Floats
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.known_sensors import KnownSensor, all_sensors, yardstick

SHOTS = (100, 1_000, 10_000, 100_000)
# The limit on the network's score at each ν, by the calibration's shots at each of its 50 points.
LIMITS = {10_000: {100: 1.07, 1_000: 1.05, 10_000: 1.15}, 1_000_000: {100_000: 1.10}}
MOST_ABOVE_MLE = 1.10


def scores(sensor: KnownSensor, *, shots: int, seeds: int, trials: int = 1000) -> Floats:
    """The scores of the network and of the MLE on the same fit, by seed and `SHOTS`: shape (2, seeds, 4)."""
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
    return np.swapaxes(results, 0, 1)


def main(argv: Sequence[str] | None = None) -> int:
    parser = study_parser(__doc__, quick="4 calibrations of the yardstick, and one of every sixth sensor")
    parser.add_argument("--table", type=Path, help="a JSON response to use as the yardstick")
    options = parser.parse_args(argv)
    columns = [f"ν = {nu:,}" for nu in SHOTS]
    limits = Limits()

    print_header("Estimator", "Calibration shots", *columns)
    for shots, claims in LIMITS.items():
        # One calibration in a few hundred is poor enough to decide a mean of five.
        network, mle = scores(yardstick(options.table), shots=shots, seeds=4 if options.quick else 25)
        print_row("`mlp`", f"{50 * shots:,}", *network.mean(axis=0))
        print_row("`mle`", f"{50 * shots:,}", *mle.mean(axis=0))
        for nu, limit in claims.items():
            at_nu = network[:, SHOTS.index(nu)]
            limits.at_most(
                f"Score at ν = {nu:,}, from {50 * shots:,} shots", at_nu.mean(), limit, stderr=sem(at_nu)
            )

    for shots in LIMITS:
        print_header(f"Network's MSE over the MLE's, from {50 * shots:,} shots", *columns)
        for sensor in all_sensors()[:: 6 if options.quick else 1]:
            network, mle = scores(sensor, shots=shots, seeds=1 if options.quick else 5).mean(axis=1)
            print_row(sensor.name, *network / mle)
            limits.at_most(f"{sensor.name}, from {50 * shots:,} shots", (network / mle).max(), MOST_ABOVE_MLE)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
