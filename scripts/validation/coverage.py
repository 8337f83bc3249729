"""How often the 95% intervals hold the true angle, and how often sound counts are flagged.

Each sensor is calibrated many times over, from 50 points of 10,000 shots. The interval does not depend on
the estimator, except that it is stretched to hold the estimate, so the study uses the MLE.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import sem

from calib_hw import calibrate
from calib_hw.data.arrays import Floats
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.known_sensors import KnownSensor, all_sensors

SHOTS = (100, 1_000, 10_000, 100_000, 1_000_000)
NEAR_ENDS = (0.005, 0.02, 0.05, 0.95, 0.98, 0.995)
SHARES = np.r_[NEAR_ENDS, np.linspace(0.1, 0.9, 13)]


def coverage(sensor: KnownSensor, *, calibrations: int, trials: int = 10, seed: int = 0) -> Floats:
    """The shares of intervals that cover and of estimates flagged, by calibration, `SHOTS` and `SHARES`."""
    rng, theta = np.random.default_rng(seed), np.repeat(sensor.angles(SHARES), trials)
    truth, rows = np.tile(theta, len(SHOTS)), []
    for _ in range(calibrations):
        counts = np.vstack([sensor.draw(theta, shots=shots, seed=rng) for shots in SHOTS])
        estimate = calibrate(sensor.sweep_counts(seed=rng), "mle").estimate(counts)
        rows.append([(estimate.low <= truth) & (truth <= estimate.high), estimate.flagged])
    return np.reshape(rows, (calibrations, 2, len(SHOTS), len(SHARES), trials)).mean(axis=4).swapaxes(0, 1)


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="8 calibrations a sensor, not 400").parse_args(argv).quick
    limits = Limits()
    print_header("Sensor", *(f"ν = {shots:,}" for shots in SHOTS), "Near the ends", "Worst angle", "Flagged")
    for seed, sensor in enumerate(all_sensors()):
        covered, flagged = coverage(sensor, calibrations=8 if quick else 400, seed=seed)
        by_shots = covered.mean(axis=2)
        at_ends = covered[:, :, : len(NEAR_ENDS)].mean(axis=(0, 2))
        shares = [
            *by_shots.mean(axis=0),
            at_ends.min(),
            covered.mean(axis=0).min(),
            flagged.mean(axis=(0, 2)).max(),
        ]
        print_row(sensor.name, *(f"{100 * share:.1f}" for share in shares))
        worst = by_shots[:, by_shots.mean(axis=0).argmin()]
        limits.at_least(f"{sensor.name}: covered at the worst ν", worst.mean(), 0.93, stderr=sem(worst))
        # A noiseless response raises more flags once an estimate has more shots than its calibration.
        false_flags = flagged[:, :-1].mean(axis=(1, 2))
        limits.at_most(f"{sensor.name}: flagged", false_flags.mean(), 0.02, stderr=sem(false_flags))
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
