"""Count vectors from a table: long, wide, or one histogram."""

from __future__ import annotations

import json
import re
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.formats.table_columns import Layout, find_layout
from calib_hw.data.formats.table_file import Column, Sheet, number_distinct
from calib_hw.data.formats.table_headings import as_label, outcome_in
from calib_hw.data.formats.table_numbers import read_counts, read_settings
from calib_hw.data.formats.vectors import SWEEP_PREFIX, TIME_HEADING, CountError, Hints, Vectors, whole_counts
from calib_hw.data.outcomes import in_order
from calib_hw.data.parsing import utc_time
from calib_hw.data.swept_quantity import ANGLE_NAMES, radians_in, split_heading
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError

_TEXT_FIELDS = ("name", "unit", "readout", "device", "source")


def table_vectors(sheet: Sheet, hints: Hints, *, settings: bool = True) -> Vectors:
    """The count vectors in a table, in the order of their first rows.

    Args:
        settings: Whether the swept column must hold numbers. If not, its cells only label the vectors.
    """
    layout = find_layout(sheet, hints)
    if not any(re.search(r"\d", column.texts[0]) for column in sheet.columns):
        raise InputError(
            f"Row {sheet.rows[0]} holds no numbers; if it gives units, move them up, as in 'time (us)'."
        )
    keys = [column for column in (layout.swept, layout.repeat) if column]
    _refuse_blanks(sheet, [*keys, layout.outcome] if layout.outcome else keys)
    if settings and layout.candidates:
        names = ", ".join(repr(column.name) for column in layout.candidates[:8])
        raise InputError(f"Any of the columns {names} may be what was swept; choose one with --name.")
    sweep, scale, theta = _stated_sweep(sheet), 1.0, None
    if layout.swept:
        name, unit = _name_and_unit(layout.swept, hints, sweep)
        sweep |= {"name": name, "unit": "rad" if radians_in(unit) else unit}
        scale = radians_in(unit) or 1.0
        with nullcontext() if settings else suppress(InputError):
            theta = read_settings(sheet, layout.swept, scale=scale)
    vector = _vector_of_each_row(sheet, layout, theta, hints)
    tally, first_rows = _tally(sheet, layout, vector, hints.shots), _first_rows(vector)
    _refuse_cut_end(sheet, layout, tally, vector)
    if not settings:
        cells = [np.array(column.texts, dtype=object)[column.codes[first_rows]] for column in keys]
        return Vectors(tally, labels=[", ".join(parts) for parts in zip(*cells, strict=True)] or None)
    theta = None if theta is None else theta[first_rows]
    found = Vectors(tally, theta, sweep=sweep, scale=scale, ignored=[column.name for column in layout.others])
    if not layout.repeat:
        return found
    merged, repeats = number_distinct(np.array([*map(as_label, layout.repeat.texts)], dtype=object))
    repeat = merged[layout.repeat.codes[first_rows]]
    return replace(found, repeat=repeat, repeats=repeats.tolist(), times=_times(sheet, layout.repeat))


def _vector_of_each_row(sheet: Sheet, layout: Layout, theta: Floats | None, hints: Hints) -> Ints:
    """In a long table the rows of one setting and repeat form a vector, and in a wide one each row does."""
    group = np.zeros(len(sheet.rows), dtype=np.int64)
    if layout.swept:
        group = layout.swept.codes if theta is None else number_distinct(theta)[0]
    if layout.repeat:
        group = number_distinct(group * len(layout.repeat.texts) + layout.repeat.codes)[0]
    if layout.outcome:
        _refuse_mixtures(sheet, layout, layout.outcome, group)
        return group
    # A long table with unknown headings looks like a wide one of named outcomes, but its settings recur.
    if (
        layout.swept
        and not hints.outcomes
        and not outcome_in(layout.labels[0])
        and group.max() + 1 < len(group)
    ):
        raise InputError(
            f"The columns {', '.join(map(repr, layout.labels[:8]))} are unknown; name them 'outcome' and "
            "'count' or, if each holds the counts of one outcome, list them with --outcomes."
        )
    return np.arange(len(group))


def _first_rows(codes: Ints) -> Ints:
    """Where each code first appears, for codes that are numbered in that order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _tally(sheet: Sheet, layout: Layout, vector: Ints, shots: Floats | int | None) -> Tally:
    # A pivot table leaves a blank for zero. In a table that writes its zeros, a blank is a missing value.
    blank_is_zero = not layout.outcome and not any("0" in column.texts for column in layout.counts)
    values = read_counts(sheet, layout.counts, blank_is_zero=blank_is_zero)
    width = values.shape[1]
    if layout.shots:
        shots = np.repeat(read_counts(sheet, [layout.shots]), width)
    try:
        counts = whole_counts(values.ravel(), np.repeat(vector, width), shots)
    except CountError as error:
        raise InputError(f"Row {sheet.rows[error.entry // width]}: {error}") from None
    if not layout.outcome:
        return Tally(np.array(layout.labels), sparse.csr_array(counts.reshape(values.shape)))
    labels = [as_label(text) for text in layout.outcome.texts]
    position = {label: column for column, label in enumerate(in_order({*labels}))}
    column = np.array([position[label] for label in labels])[layout.outcome.codes]
    return Tally(np.array(list(position)), sparse.csr_array((counts, (vector, column))))


def _refuse_blanks(sheet: Sheet, columns: list[Column]) -> None:
    for column in columns:
        if "" in column.texts:
            raise sheet.refuse(column, "", "leaves the row without its place; fill it in, or delete the row.")
        if total := next((text for text in ("Total", "TOTAL", "total", "Sum") if text in column.texts), None):
            raise sheet.refuse(
                column, total, "marks a row of totals, which would count twice; delete the row."
            )


def _refuse_mixtures(sheet: Sheet, layout: Layout, outcome: Column, vector: Ints) -> None:
    """An outcome may recur at a setting, and adds up, unless the rows may be of different experiments."""
    if layout.swept and not layout.others:
        return
    cell = vector * len(outcome.texts) + outcome.codes
    if not (again := pd.Index(cell).duplicated()).any():
        return
    row = int(again.argmax())
    earlier = int((cell == cell[row]).argmax())
    place = f"Rows {sheet.rows[earlier]} and {sheet.rows[row]} hold the same outcome"
    if not layout.swept:
        raise InputError(f"{place}; add a column 'theta', or choose the swept column with --name.")
    for column in layout.others:
        if column.codes[earlier] != column.codes[row]:
            raise InputError(
                f"{place} and setting, but differ in {column.name!r}; name that column 'repeat' "
                "if they are repeats of one sweep, or else split the file."
            )


def _refuse_cut_end(sheet: Sheet, layout: Layout, tally: Tally, vector: Ints) -> None:
    """Where all vectors have one total but the last falls short, the file probably lost its end."""
    shots = tally.shots
    if len(shots) < 3 or vector[-1] != len(shots) - 1 or np.ptp(shots[:-1]) or shots[-1] >= shots[0]:
        return
    remedy = None if sheet.ends_in_full else "end its last row with a line break"
    if layout.outcome:
        missing = np.bincount(layout.outcome.codes) >= len(shots) - 1
        missing[layout.outcome.codes[vector == vector[-1]]] = False
        if missing.any():
            remedy = f"add a row with the count 0 for {layout.outcome.texts[missing.argmax()][:40]!r}"
    if remedy:
        raise InputError(
            f"Row {sheet.rows[-1]} ends a point of {shots[-1]:,} shots where all others have {shots[0]:,}, "
            f"so the file seems cut short; copy it again or, if it is whole, {remedy}."
        )


def _name_and_unit(column: Column, hints: Hints, stated: dict[str, Any]) -> tuple[str, str | None]:
    name, unit = split_heading(column.name)
    name = name.casefold() if name.casefold() in ANGLE_NAMES else name
    unit = stated.get("unit", unit)
    if unit and hints.unit and (radians_in(unit) or unit) != (radians_in(hints.unit) or hints.unit):
        raise InputError(f"The table gives its unit as {unit!r}, not {hints.unit!r}; leave out --unit.")
    named = hints.name if hints.name and hints.name != column.name else stated.get("name", name)
    return named, unit if hints.unit is None else hints.unit


def _stated_sweep(sheet: Sheet) -> dict[str, Any]:
    """The description that `export` writes in columns such as ``sweep.period``."""
    stated: dict[str, Any] = {}
    for column in sheet.columns:
        texts = (
            [text for text in column.texts if text] if column.name.lower().startswith(SWEEP_PREFIX) else []
        )
        if len(texts) > 1:
            raise sheet.refuse(column, texts[1], "differs from the rows above; give one sweep a file.")
        for text in texts:
            key = column.name.lower().removeprefix(SWEEP_PREFIX)
            try:
                if key in _TEXT_FIELDS:
                    stated[key] = as_label(text)
                elif key in ("period", "sql"):
                    stated[key] = float(text.replace(",", "."))
                else:
                    stated[key] = {"collective": bool, "theta_range": tuple}[key](json.loads(text.lower()))
            except (ValueError, KeyError, TypeError):
                raise sheet.refuse(column, text, "is not as 'export' writes it; delete the column.") from None
    return stated


def _times(sheet: Sheet, repeat: Column) -> dict[str, datetime]:
    times = {}
    for column in (column for column in sheet.columns if column.name.lower() == TIME_HEADING):
        for label, row in zip(repeat.texts, _first_rows(repeat.codes), strict=True):
            if text := column.texts[column.codes[row]]:
                try:
                    times[as_label(label)] = utc_time(text)
                except ValueError:
                    raise sheet.refuse(
                        column, text, "is not a time; write it as 2026-06-02T21:35Z."
                    ) from None
    return times
