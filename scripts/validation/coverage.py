"""How often the 95% intervals hold the true angle, and how often sound counts are flagged.

Each sensor is calibrated many times over, from 50 points of 10,000 shots. The interval does not depend on
the estimator, except that it is stretched to hold the estimate, so the study uses the MLE.
"""

import argparse

import numpy as np

from calib_hw import calibrate
from calib_hw.data.arrays import Floats
from tests.stand_in.known_sensors import KnownSensor, all_sensors

SHOTS = (100, 1_000, 10_000, 100_000, 1_000_000)
NEAR_ENDS = (0.005, 0.02, 0.05, 0.95, 0.98, 0.995)
SHARES = np.r_[NEAR_ENDS, np.linspace(0.1, 0.9, 13)]


def coverage(
    sensor: KnownSensor, *, calibrations: int, trials: int = 10, seed: int = 0
) -> tuple[Floats, Floats]:
    """The shares of intervals that cover and of estimates flagged, by `SHOTS` and by `SHARES`."""
    rng, theta = np.random.default_rng(seed), np.repeat(sensor.angles(SHARES), trials)
    covered, flagged = np.zeros((2, len(SHOTS), len(SHARES)))
    for _ in range(calibrations):
        counts = np.vstack([sensor.draw(theta, shots=shots, seed=rng) for shots in SHOTS])
        estimate = calibrate(sensor.sweep_counts(seed=rng), "mle").estimate(counts)
        truth = np.tile(theta, len(SHOTS))
        covered += (
            ((estimate.low <= truth) & (truth <= estimate.high)).reshape(*covered.shape, -1).mean(axis=2)
        )
        flagged += estimate.flagged.reshape(*flagged.shape, -1).mean(axis=2)
    return covered / calibrations, flagged / calibrations


def row(name: str, covered: Floats, flagged: Floats) -> str:
    ends = covered[:, : len(NEAR_ENDS)].mean(axis=1)
    shares = [*covered.mean(axis=1), ends.min(), covered.min(), flagged.mean(axis=1).max()]
    return f"| {name} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 calibrations a sensor, not 400")
    options = parser.parse_args(argv)
    columns = " | ".join(f"{shots:,}" for shots in SHOTS)
    print(f"| Sensor | ν = {columns} | Near the ends | Worst angle | Flagged |")
    print("|---" + "|--:" * (len(SHOTS) + 3) + "|")
    for seed, sensor in enumerate(all_sensors()):
        print(
            row(sensor.name, *coverage(sensor, calibrations=20 if options.quick else 400, seed=seed)),
            flush=True,
        )


if __name__ == "__main__":
    main()
