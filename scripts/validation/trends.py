"""How often `compare` sees a trend in a nightly series, and whether its forecasts come true.

Readings have a standard error of 1, and are a day apart, with a fifth of the nights missed.
"""

import argparse
import json
import shutil
from collections.abc import Iterable
from dataclasses import astuple, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import brentq

from calib_hw import Calibration, Dataset, calibrate, compare, run
from calib_hw.calibration.accuracy.information_and_gain import Sensitivity
from calib_hw.calibration.accuracy.tested_points import middle_domain
from calib_hw.calibration.drift.trend import TREND_LEVEL, Lifetime, fit_trends, forecast_lifetime
from scripts.validation.sensors import KnownSensor, simulated

FIRST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=UTC)
# The slope, the random walk's daily step, and the scatter from run to run.
DRIFTS = {
    "steady": (0, 0, 0),
    "scatter 3": (0, 0, 3),
    "walk 0.5": (0, 0.5, 0),
    "walk 3": (0, 3, 0),
    "slope 1": (1, 0, 0),
    "slope 3": (3, 0, 0),
    "slope 1, walk 1, scatter 1": (1, 1, 1),
}
TOLERANCE = 15


def write_nights(template: Path, sweeps: Iterable[Dataset], parent: Path, *, hours: float = 24) -> list[Path]:
    """Copies of a run folder, ``hours`` apart, each with the calibration of one of the ``sweeps``."""
    folders, summary = [], json.loads((template / "summary.json").read_text(encoding="utf-8"))
    for night, data in enumerate(sweeps):
        time = FIRST_NIGHT + timedelta(hours=hours * night)
        folders.append(folder := shutil.copytree(template, parent / f"night-{time:%Y-%m-%dT%H%M%SZ}"))
        (calibration := calibrate(data, "mle")).save(folder)
        summary["calibration"]["fisher"] = vars(Sensitivity.of(calibration))
        summary["provenance"] |= {
            "first_time": str(time),
            "last_time": str(time),
            "shots": int(data.shots.sum()),
        }
        (folder / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
    return folders


def draw(
    drift: tuple[float, ...], nights: int, trials: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The days (nights,), and the readings (nights, trials)."""
    slope, walk, scatter = drift
    days = np.sort(rng.choice(nights * 5 // 4, nights, replace=False)).astype(float)
    steps = rng.normal(0, walk * np.sqrt(np.diff(days, prepend=0))[:, None], (nights, trials))
    return days, slope * days[:, None] + steps.cumsum(axis=0) + rng.normal(
        0, np.hypot(1, scatter), steps.shape
    )


def trend_rates(drift: tuple[float, ...], nights: int, trials: int, seed: int = 1) -> tuple[float, float]:
    """The shares of series that show a trend, and whose slope is within 1.96 standard errors of the truth."""
    days, values = draw(drift, nights, trials, np.random.default_rng(seed))
    fit = fit_trends(np.broadcast_to(days[:, None], values.shape), values, np.ones_like(values))
    return np.mean(fit.p_value < TREND_LEVEL), np.mean(np.abs(fit.slope - drift[0]) < 1.96 * fit.stderr)


def forecast_rates(drift: tuple[float, ...], nights: int, trials: int, seed: int = 1) -> tuple[float, float]:
    """The shares of calibrations that fail before the forecast's earliest time, and after its latest."""
    rng, (slope, walk, scatter), missed = np.random.default_rng(seed), drift, []
    for _ in range(trials):
        days, values = draw(drift, nights, 1, rng)
        lifetime = forecast_lifetime(days, values / TOLERANCE)
        ahead = np.linspace(0, lifetime.horizon, 2000)
        bias = slope * ahead + rng.normal(0, walk * np.sqrt(ahead[1]), len(ahead)).cumsum()
        failed = np.abs(bias + rng.normal(0, np.sqrt(1 + 2 * scatter**2))) > TOLERANCE
        end = ahead[failed.argmax()] if failed.any() else np.inf
        missed.append((end < lifetime.earliest, end > lifetime.latest))
    return tuple(np.mean(missed, axis=0))


def fading_forecast(
    template: Path, parent: Path, nights: int, loss: float, seed: int
) -> tuple[float, Lifetime]:
    """When the last calibration's bias truly passes 0.02 rad, and what `compare` forecast.

    An 8-qubit GHZ sensor loses the share ``loss`` of its first contrast every night.
    """
    sensor, tolerance = simulated("ghz", 8, "fake_fez"), 0.02

    def on(day: float) -> KnownSensor:
        return replace(sensor, curve=lambda theta: 0.5 + (1 - loss * day) * (sensor.curve(theta) - 0.5))

    sweeps = (
        on(night).sweep_counts(points=25, shots=2400, seed=100 * seed + night) for night in range(nights)
    )
    folders = write_nights(template, sweeps, parent)
    newest = Calibration.load(folders[-1])
    theta = middle_domain(newest.domain).grid(7)

    def bias(days: float) -> float:
        counts = np.round(1e6 * on(nights - 1 + days).probabilities(theta)).astype(int)
        return np.abs(newest.estimate(counts).theta - theta).max()

    end = brentq(lambda days: bias(days) - tolerance, 0, 1 / loss - nights, xtol=0.05)
    return end, compare(*folders, tolerance=tolerance).lifetime


def print_fading(trials: int) -> None:
    print("\n| Loss a night, % | Nights | Fails after, days | Forecast, days | Too early, % | Too late, % |")
    print("|--:|--:|--:|--:|--:|--:|")
    job = {"sensor": {"probe": "ghz", "qubits": 2}, "grid": {"points": 9}, "estimator": {"method": "mle"}}
    with TemporaryDirectory() as name:
        template = run(job, Path(name, "template")).folder
        for loss, nights in ((0.02, 14), (0.01, 30)):
            found = [
                fading_forecast(template, Path(name, f"{loss}-{k}"), nights, loss, k) for k in range(trials)
            ]
            ends, early, median, late = np.array([(end, *astuple(each)[:3]) for end, each in found]).T
            cells = f"{np.median(ends):.1f} | {np.median(median):.1f} | {100 * np.mean(ends < early):.0f}"
            print(f"| {100 * loss:g} | {nights} | {cells} | {100 * np.mean(ends > late):.0f} |", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fifth of the trials")
    scale = 1 if parser.parse_args(argv).quick else 5
    print("| Drift | Nights | Trend seen, % | Slope covered, % | Fails too early, % | Fails too late, % |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, drift in DRIFTS.items():
        for nights in (7, 30, 365):
            rates = *trend_rates(drift, nights, 200 * scale), *forecast_rates(drift, nights, 40 * scale)
            print(f"| {name} | {nights} | {' | '.join(f'{100 * rate:.1f}' for rate in rates)} |", flush=True)
    print_fading(2 * scale)


if __name__ == "__main__":
    main()
