"""From a table to count vectors, by the same rules whatever format the table came in."""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from scipy import sparse

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.formats import table_checks
from calib_hw.data.formats.columns import (
    FRACTION,
    OPPOSITE,
    Columns,
    as_label,
    find_columns,
    key_of,
    outcome_in,
)
from calib_hw.data.formats.table import Table, first_rows, numbered
from calib_hw.data.formats.vectors import SWEEP_PREFIX, TIME_HEADING, Hints, Vectors, tally_of, whole_counts
from calib_hw.data.parsing import utc_time
from calib_hw.data.swept_quantity import ANGLE_NAMES, radians_in, split_heading
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError


def interpret(table: Table, hints: Hints) -> Vectors:
    """The count vectors in a table, in the order of their first rows."""
    columns = find_columns(table, hints)
    table_checks.refuse_stray_rows(table, columns)
    if len(columns.swept) > 1:
        raise InputError(
            f"The columns {', '.join(map(repr, columns.swept[:8]))} all vary, and a sweep has one quantity; "
            "choose it with --name, and split the file by any other that was swept."
        )
    sweep, scale, theta = _stated_sweep(table), 1.0, None
    keys = {name: table.codes(name) for name in columns.keys}
    for heading in columns.swept:
        name, unit = _name_and_unit(heading, hints, sweep)
        sweep |= {"name": name, "unit": "rad" if radians_in(unit) else unit}
        scale = radians_in(unit) or 1.0
        theta = table.settings(heading, scale=scale)
        keys[heading] = numbered(theta)
    group = np.zeros(len(table.frame), dtype=np.int64)
    for codes in keys.values():
        group = numbered(group * (codes.max() + 1) + codes)
    # A record, or a row of a wide table, is a vector. In a long table, the rows that agree in every key are.
    is_long = bool(columns.outcome) and not table.of_records
    vector = group if is_long else numbered(table.frame.index)
    cell = group
    if columns.outcome:
        cell = numbered(group * len(table.texts[columns.outcome]) + table.codes(columns.outcome))
    if is_long and not columns.shots:
        table_checks.refuse_doubtful_counts(table, columns, group, cell)
    if is_long or columns.swept:
        table_checks.refuse_mixtures(table, columns, cell)
    tally, first = _tally(table, columns, vector, hints), first_rows(vector)
    if columns.counts:
        table_checks.refuse_cut_end(table, columns.outcome if is_long else None, tally, vector)
    if not hints.settings:
        cells = [table.cells(name, first) for name in columns.keys]
        return Vectors(tally, labels=[*map(", ".join, zip(*cells, strict=True))] or None)
    found = Vectors(
        tally, None if theta is None else theta[first], sweep=sweep, scale=scale, ignored=columns.unread
    )
    if not columns.repeat:
        return found
    labels = np.array([*map(as_label, table.texts[columns.repeat])], dtype=object)
    found = found.repeated(labels, table.codes(columns.repeat)[first])
    return replace(found, times=_times(table, columns.repeat))


def _tally(table: Table, columns: Columns, vector: Ints, hints: Hints) -> Tally:
    shots = table.counts(columns.shots) if columns.shots else hints.shots
    if columns.outcome:
        values = table.counts(columns.counts[0]) if columns.counts else np.ones(len(vector))
        counts = whole_counts(values, vector, shots, table.place)
        labels = [*map(as_label, table.texts[columns.outcome])]
        return tally_of(vector, table.codes(columns.outcome), counts, labels)
    if len(columns.counts) == 1:
        labels, values = _with_remainder(table, columns.counts[0], shots)
    else:
        labels = [outcome_in(name) or name for name in columns.counts]
        # A pivot table leaves a blank for zero. In a table that writes its zeros, a blank is a missing value.
        blank = np.nan if any("0" in table.texts[name] for name in columns.counts) else 0
        values = np.stack([table.counts(name, blank=blank) for name in columns.counts], axis=1)
    if len({*labels}) < (width := len(labels)):
        raise InputError(
            f"Two columns hold the outcome {max(labels, key=labels.count)!r}; delete or rename one."
        )
    shots = np.repeat(shots, width) if isinstance(shots, np.ndarray) else shots
    counts = whole_counts(
        values.ravel(), np.repeat(vector, width), shots, lambda entry: table.place(entry // width)
    )
    return Tally(np.array(labels), sparse.csr_array(counts.reshape(values.shape)))


def _with_remainder(table: Table, heading: str, shots: Floats | int | None) -> tuple[list[str], Floats]:
    """Two outcomes from a column of one: their labels, and their counts or fractions, shape (rows, 2)."""
    if shots is None:
        raise InputError(
            f"The column {heading!r} counts only one outcome; add a column 'shots', or give --shots."
        )
    values = table.counts(heading)
    is_unnamed = key_of(heading) in ("count", "counts", "p", *FRACTION)
    label = outcome_in(heading) or ("1" if is_unnamed else heading)
    is_probability = heading.lower().startswith("p") and label != heading
    is_fraction = is_probability or key_of(heading) in FRACTION or (values != np.rint(values)).any()
    whole = 100 if "%" in heading else 1 if is_fraction else shots
    if (over := values > whole).any():
        raise table.refusal(
            heading,
            table.cells(heading, np.flatnonzero(over))[0],
            "is more than all the shots; give counts under 'count', fractions under 'probability', "
            "or percentages under 'probability (%)'.",
        )
    other = OPPOSITE.get(label.lower(), "other")
    pair = sorted({label: values, other: whole - values}.items())
    return [label for label, _ in pair], np.stack([column for _, column in pair], axis=1)


def _name_and_unit(heading: str, hints: Hints, stated: dict[str, Any]) -> tuple[str, str | None]:
    name, unit = split_heading(heading)
    name = angle if (angle := name.casefold().removesuffix("s")) in ANGLE_NAMES else name
    unit = stated.get("unit", unit)
    if unit and hints.unit and (radians_in(unit) or unit) != (radians_in(hints.unit) or hints.unit):
        raise InputError(f"The table gives its unit as {unit!r}, not {hints.unit!r}; leave out --unit.")
    named = hints.name if hints.name and hints.name != heading else stated.get("name", name)
    return named, unit if hints.unit is None else hints.unit


def _stated_sweep(table: Table) -> dict[str, Any]:
    """The description that `export` writes in columns such as ``sweep.period``."""
    stated: dict[str, Any] = {}
    for name in (name for name in table.frame if name.lower().startswith(SWEEP_PREFIX)):
        key = name.lower().removeprefix(SWEEP_PREFIX)
        for text in filter(None, table.texts[name]):
            if key in stated:
                raise table.refusal(name, text, "differs from the rows above; give one sweep a file.")
            try:
                if key in ("name", "unit", "readout", "device", "source"):
                    stated[key] = as_label(text)
                elif key in ("period", "sql", "angle_tolerance"):
                    stated[key] = float(text.replace(",", "."))
                else:
                    stated[key] = {"collective": bool, "theta_range": tuple}[key](json.loads(text.lower()))
            except (ValueError, KeyError, TypeError):
                raise table.refusal(name, text, "is not as 'export' writes it; delete the column.") from None
    return stated


def _times(table: Table, repeat: str) -> dict[str, datetime]:
    first = first_rows(table.codes(repeat))
    names = [name for name in table.frame if name.lower() == TIME_HEADING]
    pairs = (
        pair for name in names for pair in zip(table.texts[repeat], table.cells(name, first), strict=True)
    )
    return {as_label(label): utc_time(text) for label, text in pairs if text}
