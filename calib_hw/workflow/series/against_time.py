"""Runs of one sensor against time: their trends, their checks, and how long a calibration lasts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.diagnostics.check_design import choose_tolerance
from calib_hw.calibration.diagnostics.response_changes import Reference, ResponseChange
from calib_hw.calibration.diagnostics.trend import (
    LEAST_READINGS,
    TREND_LEVEL,
    Lifetime,
    fit_trends,
    forecast_lifetime,
)
from calib_hw.calibration.response.fitting import response_from_json
from calib_hw.calibration.saved_file import reading_fields, update_file
from calib_hw.report.page import PageTable, Section
from calib_hw.report.series_figures import label_of, over_time
from calib_hw.verdict import Row, Verdict
from calib_hw.wording import chance, counted, listed, two_digits, with_error, with_unit
from calib_hw.workflow.run_folder.saved_checks import SavedCheck, saved_checks
from calib_hw.workflow.series.saved_run import FISHER, Reading, SavedRun, skipping
from calib_hw.workflow.series.series import Series, banners, require_some, tabulate

_SERIES = ["qubits", "quantity", "unit"]
_MOST_ROWS = 8  # of trends, in the terminal
_DAY = timedelta(days=1)


def against_time(
    runs: Sequence[SavedRun], skipped: dict[Path, str], copy: int | None, tolerance: Any
) -> Series:
    """Offsets and contrasts are measured from the first calibration."""
    undated = "Its shots have no times; --against name includes it."
    skipped |= {run.folder: undated for run in runs if run.time is None}
    runs = sorted((run for run in runs if run.time), key=lambda run: run.time or datetime.min)
    require_some(runs, skipped)
    # The best copy differs from night to night, and a trend must follow one.
    history = _History(runs[0].summary["copy"] if copy is None else copy, skipped)
    readings, checks = {}, []
    for run in runs:
        with skipping(run.folder, skipped):
            checks += (own := saved_checks(run.folder))
            readings[run] = history.readings(run, own)
    require_some(readings, skipped)

    table = tabulate(readings).sort_values("time", kind="stable", ignore_index=True)
    checks.sort(key=lambda check: check.time)
    trends, (lifetime, outlook) = _trends(table), history.outlook(tolerance)
    notes = (*outlook, *_on_checks(checks), *_caveats(list(readings), history.copy))
    findings = _verdict(table, trends, notes)
    sections = partial(_sections, table, trends, checks)
    return Series(("time",), table, skipped, banners(readings), findings, sections, trends, lifetime, checks)


class _History:
    """The calibrations of one copy, each against the first."""

    def __init__(self, copy: int, skipped: dict[Path, str]) -> None:
        self.copy, self._skipped = copy, skipped
        self._reference: Reference | None = None
        self._found: list[tuple[Any, Path, ResponseChange]] = []  # with the time and file of each

    def readings(self, run: SavedRun, checks: Sequence[SavedCheck]) -> list[Reading]:
        """Of the run, then of each update that its ``checks`` made."""
        readings = run.readings(self.copy)
        if not run.summary["calibration"]:
            return readings
        path, shots = run.calibration_file(self.copy), run.summary["provenance"]["shots"]
        readings = [
            *self._change(path, shots, run.time),
            *(each for each in readings if each.quantity == FISHER),
        ]
        for check in checks:
            if (update := update_file(path, check.folder.name)).is_file():
                with skipping(update, self._skipped):
                    readings += self._change(update, check.shots, check.time)
        return readings

    def outlook(self, tolerance: Any) -> tuple[Lifetime | None, list[str]]:
        """The lifetime of the newest calibration, with a sentence on it."""
        if not self._reference or len({time for time, *_ in self._found}) < LEAST_READINGS:
            return None, []
        times, paths, changes = zip(*sorted(self._found, key=lambda each: each[0]), strict=True)
        newest = Calibration.load(paths[-1])
        allowed = choose_tolerance(newest, tolerance)
        days = np.array([(time - times[0]) / _DAY for time in times])
        lifetime = forecast_lifetime(days, (self._reference.biases(changes) / allowed).reshape(len(days), -1))
        amounts = " and ".join(map(with_unit, (f"{each:g}" for each in allowed), newest.domain.axes))
        return lifetime, [_on_lifetime(lifetime, times[-1], amounts)]

    def _change(self, path: Path, shots: int, time: datetime | None) -> Iterator[Reading]:
        reference = self._reference = self._reference or Reference(Calibration.load(path))
        with reading_fields(path) as fields:
            response = response_from_json(fields["response"])
        found, axes = reference.change_to(response, shots), reference.domain.axes
        self._found.append((time, path, found))
        for axis, value, stderr in zip(axes, found.change, found.stderr, strict=False):
            yield Reading(
                "offset" + f" of {axis.name}" * (len(axes) > 1), value, stderr, axis.unit, time=time
            )
        if np.isfinite(found.stderr[-1]):
            yield Reading(
                "change of contrast", 100 * found.change[-1], 100 * found.stderr[-1], "%", time=time
            )


def _trends(table: pd.DataFrame) -> pd.DataFrame:
    """`Series.trends`. A quantity with too few readings has none."""
    long = table[table.groupby(_SERIES).time.transform("nunique") >= LEAST_READINGS]
    series = long.groupby(_SERIES, sort=False)
    trends = series.size().reset_index(name="readings")
    if trends.empty:
        return trends.assign(slope=0.0, stderr=0.0, p_value=1.0, significant=False)
    columns = np.full((3, trends.readings.max(), len(trends)), np.nan)
    days = (long.time - long.time.min()) / _DAY
    columns[:, series.cumcount(), series.ngroup()] = days, long.value, long.stderr
    fit = fit_trends(*columns)
    significant = fit.p_value < TREND_LEVEL / len(trends)
    return trends.assign(slope=fit.slope, stderr=fit.stderr, p_value=fit.p_value, significant=significant)


def _verdict(table: pd.DataFrame, trends: pd.DataFrame, notes: tuple[str, ...]) -> Verdict:
    first, last, runs = table.time.min(), table.time.max(), counted(table.folder.nunique(), "run")
    opening = f"{runs} from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC."
    if trends.empty:
        headline = f"{opening} A trend takes readings at {LEAST_READINGS} times or more."
        return Verdict(headline, _first_to_last(table), notes)
    seen = trends[trends.significant].sort_values("p_value")
    finding = (
        f"A trend is seen in {listed(map(_name, seen.itertuples()), 4)}."
        if len(seen)
        else "No trend is seen."
    )
    if len(trends) > _MOST_ROWS:
        notes = (
            f"{len(seen):,} of {len(trends):,} quantities show a trend. The report lists them all.",
            *notes,
        )
    shown = trends if len(trends) <= _MOST_ROWS else seen.head(_MOST_ROWS)
    rows = [Row(_name(each), _slope(each), _judged(each)) for each in shown.itertuples()]
    return Verdict(f"{opening} {finding}", tuple(rows), notes)


def _first_to_last(table: pd.DataFrame) -> tuple[Row, ...]:
    """The latest values, and how far each has moved. Of many, those that moved by most standard errors."""
    series = table.groupby(_SERIES, sort=False)
    first, last = series[["value", "stderr"]].first(), series[["value", "stderr"]].last()
    last = last.assign(
        change=last.value - first.value, error=np.hypot(first.stderr, last.stderr), n=series.size()
    )
    if len(last) > _MOST_ROWS:
        last = last.loc[(last.change / last.error).abs().nlargest(_MOST_ROWS).index]
    return tuple(
        Row(
            _name(each),
            f"{with_error(each.value, each.stderr)} {each.unit}",
            f"the latest, {with_error(each.change, each.error)} from the first" * (each.n > 1),
        )
        for each in last.reset_index().itertuples()
    )


def _name(row: Any) -> str:
    return row.quantity + f" of {row.qubits}" * bool(row.qubits)


def _slope(trend: Any) -> str:
    return " ".join(filter(None, [with_error(trend.slope, trend.stderr), trend.unit, "a day"]))


def _judged(trend: Any) -> str:
    return f"{'a trend' if trend.significant else 'no trend is seen'} ({chance(trend.p_value)})"


def _on_lifetime(lifetime: Lifetime, made: datetime, tolerance: str) -> str:
    subject = f"The bias of the newest calibration ({made:%Y-%m-%d %H:%M} UTC)"
    earliest, median, latest = lifetime.earliest, lifetime.median, lifetime.latest
    if median == 0:
        return f"{subject} is likely to exceed {tolerance} at once, since the runs scatter by more than that."
    if np.isinf(earliest):
        return (
            f"{subject} should stay within {tolerance} for over {_duration(lifetime.horizon)}, with 95% "
            "confidence. The series is too short to see further."
        )
    soonest = f"after {_duration(earliest)}" if earliest else "at once"
    beyond = f"more than {_duration(lifetime.horizon)}, which is as far as the series can see"
    if np.isinf(median):
        return f"{subject} has a 5% chance to exceed {tolerance} {soonest}. More likely it takes {beyond}."
    return (
        f"{subject} is expected to exceed {tolerance} after {_duration(median)}, around "
        f"{made + median * _DAY:%Y-%m-%d %H:%M}. With 90% confidence that comes between "
        f"{_duration(earliest) if earliest else 'at once'} and "
        f"{beyond if np.isinf(latest) else _duration(latest)}."
    )


def _duration(days: float) -> str:
    units = (("days", 1), ("hours", 24), ("minutes", 1440), ("seconds", 86_400))
    name, per_day = next((unit for unit in units if days * unit[1] >= 2), units[-1])
    return f"{two_digits(days * per_day)} {name}"


def _on_checks(checks: Sequence[SavedCheck]) -> Iterator[str]:
    if checks:
        outcomes = Counter(check.outcome for check in checks).most_common()
        yield (
            f"Results of 'measure': {', '.join(f'{outcome} ({number:,})' for outcome, number in outcomes)}. "
            f"The last, on {checks[-1].time:%Y-%m-%d %H:%M} UTC: {checks[-1].outcome}."
        )


def _caveats(runs: Sequence[SavedRun], copy: int) -> Iterator[str]:
    """What sets the runs apart besides their times."""
    if runs[0].summary["copies"]:
        yield f"This follows copy {copy}; --copy chooses another."
    elif len({tuple(run.summary["provenance"]["qubits"]) for run in runs if run.summary["calibration"]}) > 1:
        yield "The runs used different physical qubits, so a change need not be drift."
    keys = dict.fromkeys(key for run in runs for key in run.job if key not in ("name", "backend.seed"))
    if varied := [key for key in keys if len({run.job.get(key) for run in runs}) > 1]:
        yield f"The jobs also differ in {listed(varied)}; --against compares by that."


def _sections(table: pd.DataFrame, trends: pd.DataFrame, checks: Sequence[SavedCheck]) -> Iterator[Section]:
    text = [
        "Error bars are one standard error of each run alone. A trend must also stand out from a random walk "
        f"and from scatter between runs. All quantities share a false-alarm rate of {TREND_LEVEL:.0%}."
    ]
    if table.quantity.str.startswith("offset").any():
        text.append("The offset and the contrast are measured from the first run.")
    rows = [
        [label_of(_name(each), each.unit), each.readings, with_error(each.slope, each.stderr), _judged(each)]
        for each in trends.sort_values("significant", ascending=False, kind="stable").itertuples()
    ]
    slopes = PageTable(["Quantity", "Readings", "Change in a day", "Finding"], rows, name="trends")
    figure = over_time(table, trends, [(check.time, check.outcome) for check in checks])
    yield Section("Trends", text, {"trends": figure}, [slopes] * bool(rows))
    if checks:
        rows = [[f"{each.time:%Y-%m-%d %H:%M}", each.outcome, each.statement] for each in reversed(checks)]
        yield Section(
            "Results of measure",
            tables=[PageTable(["Time (UTC)", "Outcome", "Finding"], rows, name="checks")],
        )
