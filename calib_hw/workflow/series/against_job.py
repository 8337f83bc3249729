"""Runs against what was varied in their jobs, such as the size of the probe and the device."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from calib_hw.errors import InputError, suggest
from calib_hw.report.methods.paragraph import methods, runs_table
from calib_hw.report.methods.sentences import GAIN, SENSITIVITY_AND_BOUND
from calib_hw.report.page import PageTable, Section
from calib_hw.report.series_figures import BOUND, SENSITIVITY, SIZE, against_key, label_of, scaling
from calib_hw.verdict import Row, Verdict
from calib_hw.wording import PROBE_NAMES, counted, listed, with_error
from calib_hw.workflow.series.saved_run import FISHER, SavedRun, skipping
from calib_hw.workflow.series.series import Series, banners, require_some, tabulate

_MOST_ROWS = 40  # in the terminal
_ENTANGLED = "Entangled qubits"


def against_job(
    runs: Sequence[SavedRun], keys: Sequence[str], skipped: dict[Path, str], copy: int | None
) -> Series:
    """The horizontal axis is the size if that is among the ``keys``, or else the first that is a number."""
    known = dict.fromkeys(key for run in runs for key in run.job)
    if unknown := [key for key in keys if key not in known]:
        raise InputError(f"No run's job sets {unknown[0]}; {suggest(unknown[0], ['time', *known])}")
    readings = {}
    for run in runs:
        with skipping(run.folder, skipped):
            readings[run] = run.readings(copy, precision=True)
    require_some(readings, skipped)
    table = tabulate(readings, keys)
    words = [key for key in keys if table[key].dtype.kind not in "iuf" or table[key].isna().any()]
    table[words] = table[words].map(lambda value: "not set" if pd.isna(value) else str(value))
    keys = sorted(keys, key=lambda key: (key != SIZE, key in words))
    # Words keep the order in which their folders were given.
    order = table.assign(**{key: pd.factorize(table[key])[0] for key in words})
    table = table.loc[order.sort_values([*keys[1:], keys[0]], kind="stable").index].reset_index(drop=True)

    calibrations = [own for run in readings if (own := run.summary["calibration"])]
    # The limits 1/√N and 1/N are those of a collective rotation of all N qubits.
    limits = keys[0] == SIZE and SIZE not in words
    limits &= all(own["sql"] == run.job.get(SIZE) for run in readings if (own := run.summary["calibration"]))
    notes = []
    if any(own["sql"] and not own["gain_over_sql"] for own in calibrations):
        notes.append("Where the gain is missing, the angle was not known well enough to claim one.")
    if any("rms_stderr" not in own["mse_over_crb"] for own in calibrations):
        notes.append("Runs that an earlier release analysed show no sensitivity or gain; 'replay' adds them.")
    headline = f"{counted(len(readings), 'run')} against {' and '.join(keys)}."
    # A summary's methods and certificate are those of the copy that it shows.
    shown = [run for run in readings if copy in (None, run.summary["copy"])]
    paragraph, described = _methods(table, keys, shown)
    further = {str(run.folder): _further_cells(run, limits=limits) for run in shown}
    sections = partial(_sections, table, keys, further, described, limits=limits)
    findings = _verdict(headline, table, keys, notes)
    return Series(tuple(keys), table, skipped, banners(readings), findings, sections, methods=paragraph)


def _methods(table: pd.DataFrame, keys: Sequence[str], runs: Sequence[SavedRun]) -> tuple[str, list[Section]]:
    """One paragraph, and the table of runs that it refers to. Neither, unless every run has methods."""
    by_folder, rows = {str(run.folder): run.facts() for run in runs}, table.drop_duplicates("folder")
    if len(facts := [each for folder in rows.folder if (each := by_folder.get(folder))]) < len(rows):
        return "", []
    names = rows[[*keys[1:], keys[0]]]
    described = runs_table(list(map(label_of, names)), _named(names).to_numpy().tolist(), facts)
    return methods(facts), [Section("Runs", tables=[described])]


def _further_cells(run: SavedRun, *, limits: bool) -> dict[str, str]:
    """What the table says of a calibration that has no error bar, by the heading of its column."""
    if not (own := run.summary["calibration"]):
        return {}
    depth = (own.get("certificate") or {}).get("depth")
    cells = {"SQL": None if limits else own["sql"], _ENTANGLED: depth}
    return {heading: f"{value:,.7g}" for heading, value in cells.items() if value}


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """With the probes as a paper spells them."""
    return table.astype(object).replace({"sensor.probe": PROBE_NAMES})


def _verdict(headline: str, table: pd.DataFrame, keys: Sequence[str], notes: list[str]) -> Verdict:
    """A line for each run, and for each qubit or pair of a signal."""
    rows = []
    for _, own in table.groupby(["folder", "qubits"], sort=False):
        first, *rest = (
            f"{'F' if each.quantity == FISHER else each.quantity} {with_error(each.value, each.stderr)} "
            f"{each.unit * (each.quantity != FISHER)}".rstrip()
            for each in own.itertuples()
            if each.quantity not in ("MSE/CRB", BOUND)
        )
        name = [*(own[key].iloc[0] for key in keys), own.qubits.iloc[0]]
        # A study over single qubits would name each one twice.
        name = name[:-1] if "signal.qubits" in keys and name[-1] == own["signal.qubits"].iloc[0] else name
        rows.append(Row(", ".join(filter(None, map(str, name))), first, listed(rest, 2)))
    if len(rows) > _MOST_ROWS:
        notes = [f"The report has {len(rows) - _MOST_ROWS:,} more rows.", *notes]
    return Verdict(headline, tuple(rows[:_MOST_ROWS]), tuple(notes))


def _sections(
    table: pd.DataFrame,
    keys: Sequence[str],
    further: Mapping[str, Mapping[str, str]],
    last: Sequence[Section],
    *,
    limits: bool,
) -> Iterator[Section]:
    sensitivity, text = table[table.quantity.isin([BOUND, SENSITIVITY])], []
    headings = list(dict.fromkeys(heading for cells in further.values() for heading in cells))
    if len(sensitivity):
        text.append(
            "F is the Fisher information of one shot, and MSE the mean square error of estimates from ν "
            f"shots, both as means over the middle three fifths of the range. {SENSITIVITY_AND_BOUND} "
            f"MSE/CRB is the mean of νF times the squared error."
        )
    if "SQL" in headings or (limits and len(sensitivity)):
        text.append(
            f"The standard quantum limit (SQL) is {'F = N' if limits else 'given as a value of F'}. {GAIN}, "
            "less any allowance for an error of the angle."
        )
    if _ENTANGLED in headings:
        text.append(
            "The certificate, which uses the best θ, shows with 95% confidence that at least so many qubits "
            "are entangled."
        )
    text.append("Errors are one standard error.")
    if len(sensitivity) and limits:
        figures = {"scaling": scaling(sensitivity, keys)}
    else:
        figures = {"comparison": against_key(sensitivity if len(sensitivity) else table, keys)}

    names = [*keys[1:], keys[0], *["qubits"] * bool(table.qubits.any())]
    columns = list(dict.fromkeys(map(label_of, table.quantity, table.unit)))
    columns, rows = columns + headings, []
    for (folder, *name), own in _named(table).groupby(["folder", *names], sort=False):
        cells = {label_of(e.quantity, e.unit): with_error(e.value, e.stderr) for e in own.itertuples()}
        cells |= further.get(str(folder), {})
        rows.append([*name, *(cells.get(column, "") for column in columns)])
    results = PageTable([*map(label_of, names), *columns], rows, next(iter(figures)), " ".join(text))
    yield from (Section("Results", text, figures, [results]), *last)
