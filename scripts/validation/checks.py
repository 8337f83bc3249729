"""How often `measure` and `compare` reach each finding, on sound sensors and on changed ones.

A calibration is 50 points of 10,000 shots, in ten shards unless a row says otherwise. Checks take the default
angles, shots and tolerance.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calib_hw import Dataset, calibrate
from calib_hw.calibration import check_calibration, compare_runs, deciding_angles
from calib_hw.calibration.accuracy.tested_points import middle_domain
from calib_hw.calibration.drift.check_design import DEFAULT_SHOTS
from calib_hw.calibration.drift.shard_drift import DRIFT_LEVEL
from scripts.validation.limits import Limits, print_header, print_row, study_parser
from tests.stand_in.known_sensors import KnownSensor, simulated


def with_contrast(sensor: KnownSensor, contrast: float) -> KnownSensor:
    """The sensor with its probabilities drawn towards their mean over the sweep."""
    mean = sensor.probabilities(np.linspace(*sensor.sweep.theta_range, 101)).mean(axis=0)
    return replace(sensor, curve=lambda theta: mean + contrast * (sensor.curve(theta) - mean))


@dataclass(frozen=True)
class Noise:
    """Standard deviations of the phase and the contrast from shard to shard, and of the phase of each row."""

    shards: int = 10
    phase: float = 0.0
    contrast: float = 0.0
    jitter: float = 0.0

    def run(self, sensor: KnownSensor, rng: np.random.Generator) -> Dataset:
        theta, counts = np.linspace(*sensor.sweep.theta_range, 50), []
        for _ in range(self.shards):
            state = with_contrast(sensor, rng.normal(1 - 4 * self.contrast, self.contrast))
            true = rng.normal(theta + rng.normal(0, self.phase), self.jitter)
            counts.append(state.draw(true, shots=10_000 // self.shards, seed=rng))
        repeat = np.repeat(np.arange(self.shards), len(theta))
        data = Dataset.from_counts(np.tile(theta, self.shards), np.vstack(counts), repeat=repeat)
        return replace(data, sweep=sensor.sweep)


def check_rates(sensor: KnownSensor, noise: Noise, *, calibrations: int, seed: int = 1) -> Counter[str]:
    """Of five checks of each kind a calibration: how many held, and how many of those held wrongly."""
    rng, held = np.random.default_rng(seed), Counter[str]()
    for _ in range(calibrations):
        calibration = calibrate(noise.run(sensor, rng), "mle")
        default, (low, high) = deciding_angles(calibration), calibration.theta_range
        middle = np.linspace(*middle_domain((low, high)).ranges, 21)

        def holds(state: KnownSensor, theta: np.ndarray, shots: int, calibration=calibration) -> float:
            """The tolerance if the check holds, and else zero."""
            true = rng.normal(theta + rng.normal(0, noise.phase), noise.jitter)
            check = check_calibration(calibration, theta, state.draw(true, shots=shots, seed=rng))
            return check.tolerance * bool(check.holds)

        for _ in range(5):
            held["sound"] += holds(sensor, default, DEFAULT_SHOTS) > 0
            anywhere, shots = rng.uniform(low, high, rng.integers(1, 8)), int(10 ** rng.uniform(1, 5))
            for contrast in (0, 0.5):
                state = with_contrast(sensor, contrast)
                held["broken"] += holds(state, default, DEFAULT_SHOTS) + holds(state, anywhere, shots) > 0
            size = (high - low) / 100
            drifted = with_contrast(sensor, 1 - rng.uniform(0, 0.05)).miscalibrated(
                over_rotation=rng.normal(0, 0.01), offset=rng.normal(0, size)
            )
            bias = (
                calibration.estimate(np.rint(drifted.probabilities(middle) * 1e9).astype(int)).theta - middle
            )
            held["biased"] += 0 < holds(drifted, default, DEFAULT_SHOTS) < np.abs(bias).max()
    return held


def alarm_rates(
    sensor: KnownSensor, noise: Noise, *, pairs: int, offset: float = 0.0, seed: int = 1
) -> np.ndarray:
    """The shares of pairs called changed, and of offsets and contrasts within 1.96 errors of the truth."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(pairs):
        comparison = compare_runs(noise.run(sensor, rng), noise.run(sensor.miscalibrated(offset=offset), rng))
        shift, contrast = comparison.shifts[0], comparison.contrast
        covered = (
            abs(shift.value - offset) < 1.96 * shift.stderr,
            abs(contrast.value) < 1.96 * contrast.stderr,
        )
        rows.append((comparison.changed, *covered))
    return np.mean(rows, axis=0)


def main(argv: Sequence[str] | None = None) -> int:
    quick = study_parser(__doc__, quick="a tenth of the trials").parse_args(argv).quick
    calibrations, pairs = (2, 10) if quick else (20, 100)
    qubit, ghz = simulated("qubit", 1, "fake_torino"), simulated("ghz", 4, "fake_sherbrooke")
    twin_fock, ideal = simulated("twin_fock", 4, "fake_torino"), simulated("twin_fock", 6)
    limits = Limits()

    print_header(
        "Sensor", "Noise", "Sound holds, %", "Dead or half contrast holds, %", "Holds with a larger bias, %"
    )
    weak = replace(with_contrast(qubit, 0.3), name="qubit, contrast 0.3")
    cases = [(sensor, Noise()) for sensor in (qubit, weak, ghz, twin_fock, ideal)]
    checks = 5 * calibrations
    for sensor, noise in [*cases, (qubit, Noise(phase=0.02)), (twin_fock, Noise(jitter=0.01))]:
        held = check_rates(sensor, noise, calibrations=calibrations)
        rates = held["sound"] / checks, held["broken"] / (2 * checks), held["biased"] / checks
        print_row(sensor.name, _words(noise), *(f"{100 * rate:.1f}" for rate in rates))
        name = f"{sensor.name}, noise {_words(noise)}"
        limits.share_at_least(f"{name}: sound holds", held["sound"], checks, 0.98)
        limits.share_at_most(f"{name}: broken holds", held["broken"], 2 * checks, 0)
        limits.share_at_most(f"{name}: biased holds", held["biased"], checks, 0.05)

    print_header(
        "Sensor", "Noise", "False alarms, %", "Offset covered, %", "Contrast covered, %", "0.05 rad found, %"
    )
    for sensor, noise in (
        (qubit, Noise()),
        (qubit, Noise(phase=0.02)),
        (qubit, Noise(3, phase=0.02)),
        (ghz, Noise(phase=0.02, contrast=0.01)),
        (twin_fock, Noise(phase=0.02)),
        (twin_fock, Noise(1, jitter=0.02)),
        (ideal, Noise(phase=0.01)),
    )[:: 2 if quick else 1]:
        rates = alarm_rates(sensor, noise, pairs=pairs)
        power = alarm_rates(sensor, noise, pairs=pairs // 10, offset=0.05)[0]
        print_row(sensor.name, _words(noise), *(f"{100 * rate:.1f}" for rate in rates), f"{100 * power:.0f}")
        name = f"{sensor.name}, noise {_words(noise)}"
        alarms, offsets, contrasts = (round(rate * pairs) for rate in rates)
        limits.share_at_most(f"{name}: false alarms", alarms, pairs, DRIFT_LEVEL)
        limits.share_at_least(f"{name}: offset covered", offsets, pairs, 0.9)
        limits.share_at_least(f"{name}: contrast covered", contrasts, pairs, 0.9)
    return limits.report()


def _words(noise: Noise) -> str:
    changed = [f"{name} {value:g}" for name, value in vars(noise).items() if value != getattr(Noise, name)]
    return ", ".join(changed) or "none"


if __name__ == "__main__":
    raise SystemExit(main())
