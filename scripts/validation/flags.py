"""How often a drifted device is caught, and how often a sound one is accused.

After calibration (50 points of 10,000 shots), every qubit's 1→0 readout error grows by 3 points. Estimates
and checks take 10,000 shots, at 13 angles over the middle of the range.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import binom

from calib_hw import Dataset, calibrate
from calib_hw.calibration import check_calibration, compare_runs, shard_drift
from calib_hw.calibration.drift.shard_drift import DRIFT_LEVEL
from calib_hw.calibration.drift.spot_check import CHECK_LEVEL
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.known_sensors import DEVICES, KnownSensor, simulated

SHOTS = 10_000


def with_readout_drift(sensor: KnownSensor, growth: float = 0.03) -> KnownSensor:
    """A sensor read as excitation number, after each 1 gains a chance ``growth`` of being read as 0."""
    ones = np.arange(len(sensor.outcomes))
    return replace(
        sensor, curve=lambda theta: sensor.curve(theta) @ binom.pmf(ones, ones[:, None], 1 - growth)
    )


def flag_rates(sensor: KnownSensor, *, calibrations: int, seed: int = 0) -> np.ndarray:
    """The share of estimates flagged, sound and drifted, at each test angle: shape (2, 13)."""
    rng, theta = np.random.default_rng(seed), np.repeat(sensor.test_angles, 20)
    flagged = []
    for _ in range(calibrations):
        calibration = calibrate(sensor.sweep_counts(seed=rng), "mle")
        states = (sensor, with_readout_drift(sensor))
        flagged.append(
            [calibration.estimate(state.draw(theta, shots=SHOTS, seed=rng)).flagged for state in states]
        )
    return np.reshape(flagged, (calibrations, 2, 13, -1)).mean(axis=(0, 3))


def check_rates(sensor: KnownSensor, theta: list[float], *, calibrations: int, seed: int = 0) -> np.ndarray:
    """The share of checks at these known angles that fail, sound and drifted."""
    rng, failed = np.random.default_rng(seed), []
    for _ in range(calibrations):
        calibration = calibrate(sensor.sweep_counts(seed=rng), "mle")
        counts = (state.draw(theta, shots=SHOTS, seed=rng) for state in (sensor, with_readout_drift(sensor)))
        failed.append([check_calibration(calibration, theta, vectors).holds is False for vectors in counts])
    return np.mean(failed, axis=0)


def drift_rates(sensor: KnownSensor, *, runs: int, seed: int = 0) -> np.ndarray:
    """The shares of runs in which the shard test fires, and `compare_runs`, sound and drifted: shape (2, 2).

    A run is ten shards, of which the drifted run's last five come after a tenth of the readout drift.
    """
    rng, found = np.random.default_rng(seed), []
    for _ in range(runs):
        first = sharded([sensor] * 10, rng)
        for later in (sensor, with_readout_drift(sensor, 0.003)):
            within = shard_drift(sharded([sensor] * 5 + [later] * 5, rng)).detected
            found.append([within, compare_runs(first, sharded([later] * 10, rng)).changed])
    return np.reshape(found, (runs, 2, 2)).mean(axis=0).T


def sharded(states: list[KnownSensor], rng: np.random.Generator) -> Dataset:
    """A run with one shard of 1,000 shots a point from each state of a sensor."""
    shards = [state.sweep_counts(shots=1000, seed=rng) for state in states]
    labels, counts = tuple(map(str, range(len(shards)))), np.array([shard.counts for shard in shards])
    return replace(shards[0], shard_counts=counts, shard_labels=labels, shard_times=(None,) * len(shards))


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="8 calibrations a sensor, not 100").parse_args(argv).quick
    runs = 8 if quick else 100
    limits = Limits()
    print_header("Sensor", "Sound flagged, %", "Drifted flagged, %", "At the worst angle")
    for sensor in (simulated("twin_fock", qubits, device) for qubits in (4, 6) for device in DEVICES):
        sound, drifted = flag_rates(sensor, calibrations=runs)
        print_row(
            sensor.name, *(f"{100 * rate:.1f}" for rate in (sound.mean(), drifted.mean(), drifted.min()))
        )
        limits.at_most(f"{sensor.name}: sound flagged", sound.mean(), 0.02)
        limits.at_least(f"{sensor.name}: drifted flagged", drifted.mean(), 0.95)
    qubit = simulated("qubit", 1, "fake_torino")
    print_header(f"{qubit.name}, checked at", "Sound failed, %", "Drifted failed, %")
    for theta in ([0.8], [1.6], [2.4], [0.8, 1.6, 2.4]):
        sound, drifted = check_rates(qubit, theta, calibrations=runs)
        print_row(", ".join(map(str, theta)), f"{100 * sound:.0f}", f"{100 * drifted:.0f}")
        limits.share_at_most(f"Sound checks at {theta} that fail", round(sound * runs), runs, CHECK_LEVEL)
    limits.share_at_least("Drifted checks at three angles that fail", round(drifted * runs), runs, 0.95)
    print_header(
        "A drift of 0.3 points", "Shards differ: sound, %", "Drifted", "Runs differ: sound, %", "Drifted"
    )
    for sensor in (qubit, simulated("twin_fock", 4), simulated("twin_fock", 4, "fake_torino")):
        rates = drift_rates(sensor, runs=runs)
        print_row(sensor.name, *(f"{100 * rate:.0f}" for rate in rates.ravel()))
        for what, (sound, _) in zip(("shards", "runs"), rates, strict=True):
            limits.share_at_most(
                f"{sensor.name}: sound {what} differ", round(sound * runs), runs, DRIFT_LEVEL
            )
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
