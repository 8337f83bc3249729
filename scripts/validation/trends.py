"""How often `compare` sees a trend in a nightly series.

Readings have a standard error of 1, and are a day apart, with a fifth of the nights missed.
"""

import json
import shutil
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from calib_hw import Dataset, calibrate
from calib_hw.calibration.accuracy.information_and_gain import Sensitivity
from calib_hw.calibration.drift.trend import TREND_LEVEL, fit_trends
from calib_hw.kinds.sweep.analysis import information_values
from scripts.validation.limits import Limits, print_header, print_row, study_parser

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
# The docs claim these, where a weak random walk is hardest to tell from a slope.
MOST_FALSE_TRENDS = 0.10
LEAST_COVERED = 0.89


def write_nights(template: Path, sweeps: Iterable[Dataset], parent: Path, *, hours: float = 24) -> list[Path]:
    """Copies of a run folder, ``hours`` apart, each with the calibration of one of the ``sweeps``."""
    folders, summary = [], json.loads((template / "summary.json").read_text(encoding="utf-8"))
    for night, data in enumerate(sweeps):
        time = FIRST_NIGHT + timedelta(hours=hours * night)
        folders.append(folder := shutil.copytree(template, parent / f"night-{time:%Y-%m-%dT%H%M%SZ}"))
        (calibration := calibrate(data, "mle")).save(folder)
        summary["values"] = [
            value.row() for value in information_values(calibration, Sensitivity.of(calibration))
        ]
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


def main(argv: Sequence[str] | None = None) -> int:
    trials = (
        200 if study_parser(__doc__, quick="200 series a row, not 1,000").parse_args(argv).quick else 1000
    )
    limits = Limits()
    print_header("Drift", "Nights", "Trend seen, %", "Slope covered, %")
    for name, drift in DRIFTS.items():
        for nights in (7, 30, 365):
            seen, covered = trend_rates(drift, nights, trials)
            print_row(name, nights, f"{100 * seen:.1f}", f"{100 * covered:.1f}")
            case = f"{name}, {nights} nights"
            limits.share_at_least(f"Slope covered: {case}", round(covered * trials), trials, LEAST_COVERED)
            if drift[0] == 0:
                limits.share_at_most(f"False trends: {case}", round(seen * trials), trials, MOST_FALSE_TRENDS)
            elif nights >= 30:
                limits.share_at_least(f"Trend seen: {case}", round(seen * trials), trials, 0.99)
    return limits.report()


if __name__ == "__main__":
    raise SystemExit(main())
