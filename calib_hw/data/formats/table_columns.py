"""Which column of a table is which: the swept quantity, the outcomes, the counts and the repeat."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from calib_hw.data.formats.table_file import Column, Sheet
from calib_hw.data.formats.table_headings import COUNT, NUMBER, OUTCOME, REPEAT, SHOTS, key_of, outcome_in
from calib_hw.data.formats.vectors import SWEEP_PREFIX, TIME_HEADING, Hints
from calib_hw.data.swept_quantity import ANGLE_NAMES, split_heading
from calib_hw.errors import InputError, suggest

_WHOLE = re.compile(r"\d*(?:[.,]0*)?|[1-9]\d?\d?(?:,\d{3})+")


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of a table by their parts.

    Attributes:
        counts: One column in a long table, and one for each outcome in a wide one.
        outcome: The column that names each row's outcome. None in a wide table.
        labels: The outcome of each column of a wide table.
        swept: The column of the swept quantity, or of whatever else tells count vectors apart.
        others: Columns that play no part.
        candidates: Those of them that may be the swept one, if there are several.
    """

    counts: list[Column]
    outcome: Column | None
    labels: list[str]
    swept: Column | None
    repeat: Column | None
    shots: Column | None
    others: list[Column]
    candidates: list[Column]


def find_layout(sheet: Sheet, hints: Hints) -> Layout:
    free = [c for c in sheet.columns if not c.name.lower().startswith((SWEEP_PREFIX, TIME_HEADING))]
    swept = _take(free, [key_of(hints.name)]) if hints.name else None
    swept = swept or _take(free, ANGLE_NAMES)
    repeat = _take(free, REPEAT)
    labels: list[str] = []
    if outcome := _take(free, OUTCOME):
        if not (count := _take(free, COUNT)):
            raise InputError(f"There is a column {outcome.name!r} but none of counts; add one named 'count'.")
        counts = [count]
    shots = _take(free, SHOTS)
    if not outcome:
        counts, labels = _outcome_columns(free, hints)
        free = [column for column in free if column not in counts]
        if not hints.outcomes:
            first = sheet.columns[0]
            _refuse_possible_outcomes([c for c in free if c is not first or (swept and c.name)], labels)
    named = [column for column in free if column.name]
    candidates = [] if swept else _candidates(named, outcome)
    swept = swept or (candidates[0] if len(candidates) == 1 else None)
    others = [column for column in named if column is not swept]
    return Layout(counts, outcome, labels, swept, repeat, shots, others, [] if swept else candidates)


def _candidates(columns: list[Column], outcome: Column | None) -> list[Column]:
    """The columns that may hold what was swept, when none has a name that says so."""
    columns = [column for column in columns if len(column.texts) > 1]
    if outcome and len(outcome.texts) == len(outcome.codes):
        # In one histogram no outcome recurs, and a further column only says more about each outcome.
        columns = [c for c in columns if len(c.texts) < len(c.codes) and key_of(c.name) not in COUNT]
    return [column for column in columns if re.match(r"[-+−]?([\d.π]|pi)", column.texts[0])] or columns


def _take(free: list[Column], keys: Sequence[str]) -> Column | None:
    """Remove from ``free`` the column with the earliest of ``keys``."""
    found = [key_of(column.name) for column in free]
    for key in keys:
        if found.count(key) > 1:
            raise InputError(f"Two columns are named {key!r}; delete or rename one.")
        if key in found:
            return free.pop(found.index(key))
    return None


def _outcome_columns(free: list[Column], hints: Hints) -> tuple[list[Column], list[str]]:
    names = [column.name for column in free]
    if hints.outcomes:
        if missing := next((name for name in hints.outcomes if name not in names), None):
            raise InputError(f"There is no column {missing!r}; {suggest(missing, names)}")
        columns = [column for column in free if column.name in hints.outcomes]
    else:
        columns = [column for column in free if outcome_in(column.name)]
        if not columns:
            columns = [column for column in free if column.name]
            columns = columns[1:] if len(columns) > 2 and not _may_be_counts(columns[0]) else columns
        if any(key_of(column.name) in ("count", "counts") for column in columns) or len(columns) < 2:
            raise InputError(
                f"The columns {', '.join(map(repr, names[:8]))} name no outcomes; add a column 'outcome', "
                "or give a column of counts for every outcome."
            )
    labels = [outcome_in(column.name) or column.name for column in columns]
    if len({*labels}) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise InputError(f"Two columns hold the outcome {twice!r}; delete or rename one.")
    return columns, labels


def _may_be_counts(column: Column) -> bool:
    return split_heading(column.name)[1] is None and all(map(_WHOLE.fullmatch, column.texts))


def _refuse_possible_outcomes(columns: list[Column], labels: list[str]) -> None:
    for column in columns:
        if NUMBER.fullmatch(column.name) or (len(column.texts) > 1 and _may_be_counts(column)):
            raise InputError(
                f"The column {column.name!r} may be one more outcome beside {labels[0]!r}; list the "
                "outcomes' columns with --outcomes, name the swept one with --name, or delete it."
            )
