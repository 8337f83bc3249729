"""From a table to count vectors, by the same rules whatever format the table came in."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.formats.columns import (
    DOUBTFUL_COUNT,
    FRACTION,
    OPPOSITE,
    Columns,
    as_label,
    find_columns,
    key_of,
    outcome_in,
)
from calib_hw.data.formats.table import Table
from calib_hw.data.formats.vectors import SWEEP_PREFIX, TIME_HEADING, Hints, Vectors, tally_of, whole_counts
from calib_hw.data.parsing import utc_time
from calib_hw.data.swept_quantity import ANGLE_NAMES, radians_in, split_heading
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError

_TOTALS = ("Total", "TOTAL", "total", "Sum", "shots")


def interpret(table: Table, hints: Hints) -> Vectors:
    """The count vectors in a table, in the order of their first rows."""
    columns = find_columns(table, hints)
    _refuse_stray_rows(table, columns)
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
        keys[heading] = _numbered(theta)
    group = np.zeros(len(table.frame), dtype=np.int64)
    for codes in keys.values():
        group = _numbered(group * (codes.max() + 1) + codes)
    # A record, or a row of a wide table, is a vector. In a long table, the rows that agree in every key are.
    is_long = bool(columns.outcome) and not table.of_records
    vector = group if is_long else _numbered(table.frame.index)
    cell = (
        _numbered(group * len(table.texts[columns.outcome]) + table.codes(columns.outcome))
        if columns.outcome
        else group
    )
    if is_long and not columns.shots:
        _refuse_doubtful_counts(table, columns, group, cell)
    if is_long or columns.swept:
        _refuse_mixtures(table, columns, cell)
    tally, first = _tally(table, columns, vector, hints), _first_rows(vector)
    if columns.counts:
        _refuse_cut_end(table, columns.outcome if is_long else None, tally, vector)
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


def _numbered(values: Any) -> Ints:
    """A number for each distinct value, in the order in which they appear."""
    # Without a hint, pandas makes room for every entry to be distinct.
    return pd.factorize(np.asarray(values), size_hint=1024)[0]


def _first_rows(codes: Ints) -> Ints:
    """Where each code first appears, for codes as `_numbered` gives them."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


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


def _refuse_doubtful_counts(table: Table, columns: Columns, group: Ints, cell: Ints) -> None:
    """Refuse a long table that may hold either a count or a single shot in each row.

    Args:
        cell: Numbers the pairs of a vector and an outcome. Single shots repeat them, and counts seldom do.
    """
    assert columns.outcome is not None
    rows, pairs = len(cell), cell.max() + 1
    # Outcomes such as 512 may be counts themselves, under a heading such as 'result'.
    may_be_counts = any(
        re.fullmatch(r"\d*[2-9]\d*|\d*\.\d+", as_label(text)) for text in table.texts[columns.outcome]
    )
    if not columns.counts:
        numeric = [name for name in columns.suspects if np.isfinite(table.numbers(name)).all()]
        if (numeric or may_be_counts) and pairs > rows / 2:
            name = [*numeric, columns.outcome][0]
            raise InputError(
                f"No column is named 'count'; give --columns '{name}=count' if {name!r} holds counts, "
                + (
                    f"or '{name}=ignore' if each row is one shot."
                    if numeric
                    else "or add one with a 1 for each shot."
                )
            )
    elif key_of(name := columns.counts[0]) in DOUBTFUL_COUNT:
        is_index = rows > 3 and (np.diff(table.counts(name)) == 1).all()
        if pairs < rows or is_index or (may_be_counts and group.max() + 1 == rows > 1):
            raise InputError(
                f"It is not certain that {name!r} counts the shots of each row; "
                f"give --columns '{name}=count' if it does, or '{name}=ignore' if each row is one shot."
            )


def _refuse_stray_rows(table: Table, columns: Columns) -> None:
    if columns.counts and not any(
        character.isdigit() for texts in table.texts.values() for character in texts[0]
    ):
        raise InputError(
            f"{table.place(0)} holds no numbers; if it gives units, move them up, as in 'time (us)'."
        )
    for name in filter(None, (*columns.keys, columns.outcome)):
        if "" in (texts := table.texts[name]):
            raise table.refusal(name, "", "leaves the row without its place; fill it in, or delete the row.")
        if total := next((text for text in _TOTALS if text in texts), None):
            raise table.refusal(
                name, total, "marks a row of totals, which would count twice; delete the row."
            )


def _refuse_mixtures(table: Table, columns: Columns, cell: Ints) -> None:
    """Rows of one setting and outcome add up, unless they may be of different experiments."""
    is_placed = columns.swept or columns.label or not columns.counts
    if cell.max() + 1 == len(cell):
        return
    earlier = _first_rows(cell)[cell]
    for name in columns.suspects if is_placed else [None]:
        codes = table.codes(name) if name else np.arange(len(cell))
        if (differs := codes != codes[earlier]).any():
            row = int(differs.argmax())
            rows = f"{table.place(earlier[row])} and {table.place(row).lower()}"
            raise InputError(
                f"{rows} would be added up, but differ in {name!r}; split the file by it, or give "
                f"--columns '{name}=repeat' if it numbers repeats, or '{name}=ignore' if it does not matter."
                if name
                else f"{rows} hold the same outcome; add a column 'theta', or choose one with --name."
            )


def _refuse_cut_end(table: Table, outcome: str | None, tally: Tally, vector: Ints) -> None:
    """Where all vectors have one total but the last falls short, the file probably lost its end."""
    shots = tally.shots
    if len(shots) < 3 or vector[-1] != len(shots) - 1 or np.ptp(shots[:-1]) or shots[-1] >= shots[0]:
        return
    remedy = None if table.ends_in_full else "end its last row with a line break"
    if outcome:
        missing = np.bincount(table.codes(outcome)) >= len(shots) - 1
        missing[table.codes(outcome)[vector == vector[-1]]] = False
        if missing.any():
            remedy = f"add a row with the count 0 for {table.texts[outcome][missing.argmax()][:40]!r}"
    if remedy:
        raise InputError(
            f"{table.place(-1)} ends a point of {shots[-1]:,} shots where all others have {shots[0]:,}, "
            f"so the file seems cut short; copy it again or, if it is whole, {remedy}."
        )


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
    first = _first_rows(table.codes(repeat))
    names = [name for name in table.frame if name.lower() == TIME_HEADING]
    pairs = (
        pair for name in names for pair in zip(table.texts[repeat], table.cells(name, first), strict=True)
    )
    return {as_label(label): utc_time(text) for label, text in pairs if text}
