"""Tables that would be read as something they are not. Each is refused with its row and a remedy."""

from __future__ import annotations

import re

import numpy as np

from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.formats.columns import DOUBTFUL_COUNT, Columns, as_label, key_of
from calib_hw.data.formats.table import Table, first_rows, numbered
from calib_hw.data.tally import Tally
from calib_hw.errors import InputError

_TOTALS = ("Total", "TOTAL", "total", "Sum", "shots")
# Two rows that each lost a count may agree by chance, and three hardly will.
_AGREEING_ROWS = 3


def refuse_doubtful_counts(table: Table, columns: Columns, group: Ints) -> None:
    """Refuse a long table that may hold either a count or a single shot in each row."""
    is_named = columns.counts and key_of(columns.counts[0]) not in DOUBTFUL_COUNT
    if is_named or columns.shots or not columns.outcome:
        return
    # Single shots repeat the pairs of a setting and an outcome, and counts seldom do.
    rows, pairs = len(group), _with_outcome(table, columns, group).max() + 1
    # Outcomes such as 512 may be counts themselves, under a heading such as 'result'.
    labels = map(as_label, table.texts[columns.outcome])
    may_be_counts = any(label.strip("01") and re.fullmatch(r"[\d.]+", label) for label in labels)
    if not columns.counts:
        numeric = [name for name in columns.suspects if table.is_numeric(name)]
        if (numeric or may_be_counts) and pairs > rows / 2:
            name = [*numeric, columns.outcome][0]
            otherwise = f"'{name}=ignore'" if numeric else "add a 'count' of 1"
            raise InputError(
                f"No column is named 'count'; give --columns '{name}=count' if {name!r} holds counts, "
                f"or {otherwise} if each row is one shot."
            )
    else:
        name = columns.counts[0]
        is_index = rows > 3 and (np.diff(table.counts(name)) == 1).all()
        if pairs < rows or is_index or (may_be_counts and group.max() + 1 == rows > 1):
            raise InputError(
                f"It is not certain that {name!r} counts the shots of each row; "
                f"give --columns '{name}=count' if it does, or '{name}=ignore' if each row is one shot."
            )


def refuse_stray_rows(table: Table, columns: Columns) -> None:
    first_row = "".join(texts[0] for texts in table.texts.values())
    if columns.counts and not re.search(r"\d", first_row):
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


def refuse_mixtures(table: Table, columns: Columns, group: Ints) -> None:
    """Rows of one setting and outcome add up, unless they may be of different experiments."""
    # Counts with no setting are one histogram, in which no outcome may recur at all.
    is_placed = columns.swept or columns.label or not columns.counts
    if is_placed and not columns.suspects:
        return
    cell = _with_outcome(table, columns, group)
    earlier = first_rows(cell)[cell]
    for name in columns.suspects if is_placed else [None]:
        codes = table.codes(name) if name else np.arange(len(cell))
        if (differs := codes != codes[earlier]).any():
            row = int(differs.argmax())
            names = ",".join([*columns.swept, name or ""])
            swept = f"--name '{names}' if it was swept, or " if columns.swept else ""
            rows = f"{table.place(earlier[row])} and {table.place(row).lower()}"
            raise InputError(
                f"{rows} would be added up, but differ in {name!r}; give {swept}"
                f"--columns '{name}=repeat', '{name}=circuit' or '{name}=ignore' to say what it is."
                if name
                else f"{rows} hold the same outcome; add a column 'theta', or choose one with --name."
            )


def refuse_doubtful_blanks(
    table: Table, columns: Columns, totals: Floats, shots: Floats | int | None
) -> None:
    """Refuse a blank in a wide table, unless it is certain to be zero, as a pivot table's is.

    It is if its row's total is whole without it: equal to the shots, or to the totals of other rows.
    """
    if not any("" in table.texts[name] for name in columns.counts):
        return
    blank = np.column_stack([np.equal(table.texts[name], "")[table.codes(name)] for name in columns.counts])
    if columns.circuit:
        blank &= _outcomes_of_circuit(~blank, table.codes(columns.circuit))
    if shots is None:
        _, total, rows = np.unique(totals, return_inverse=True, return_counts=True)
        is_whole = rows[total] >= np.clip(len(totals), 2, _AGREEING_ROWS)
    else:
        # Fractions and percentages are rounded. `whole_counts` checks their totals more closely.
        is_whole = (totals == shots) | np.isclose(totals[:, None], [1, 100], rtol=0.02).any(axis=1)
    if (doubtful := np.argwhere(blank & ~is_whole[:, None])).size:
        row, column = doubtful[0]
        raise InputError(
            f"{table.place(row)}, column {columns.counts[column]!r}: an empty cell may be zero or a lost "
            "count; write the number of shots, or 0, or delete the row."
        )


def _outcomes_of_circuit(filled: Bools, circuit: Ints) -> Bools:
    """Which columns each row's circuit can fill: those of every circuit that shares an outcome with it."""
    by_circuit = np.array([filled[circuit == code].any(axis=0) for code in range(circuit.max() + 1)])
    return (by_circuit @ by_circuit.T @ by_circuit)[circuit]


def refuse_cut_end(table: Table, outcome: str | None, tally: Tally, vector: Ints) -> None:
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


def _with_outcome(table: Table, columns: Columns, group: Ints) -> Ints:
    """A number for each pair of a group and an outcome, in each row."""
    if not columns.outcome:
        return group
    return numbered(group * len(table.texts[columns.outcome]) + table.codes(columns.outcome))
