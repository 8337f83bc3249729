"""Tables for spreadsheets and scripts: counts that `import` reads back, and fitted curves."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import chain, repeat
from typing import Any, TextIO

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import SENSOR, Sweep
from calib_hw.data.formats.columns import has_role
from calib_hw.data.formats.vectors import SWEEP_PREFIX, TIME_HEADING, Hints
from calib_hw.data.store.loading import circuit_rows
from calib_hw.data.store.store import Store
from calib_hw.data.swept_quantity import ANGLE_NAMES
from calib_hw.data.tally import Tally, are_bitstrings

# Words that a spreadsheet converts, or that `import` takes for a row of totals.
_CONVERTED_WORDS = r"(true|false|total|sum)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d"
_KEPT_AS_IT_IS = re.compile(
    rf"0|[1-9]\d{{0,14}}|(?!{_CONVERTED_WORDS})[^\W\d_].*|([√/]\w|[\d.]+(% | to | of )\w).*", re.IGNORECASE
)


def write_counts(store: Store, sweep: Sweep, stream: TextIO, *, copy: int = 0, separator: str = ",") -> None:
    """A long table of every shard's full bitstring counts, a shard at a time."""
    shards = store.shards()
    circuits = circuit_rows(store)
    described = _describe(sweep)
    labels = ["repeat"] if [*circuits] == [SENSOR] else ["circuit", "repeat"]
    if any(shard.time for shard in shards):
        labels.append(TIME_HEADING)
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerow([*_swept_headings(sweep), "outcome", "count", *labels, *described])
    for shard, tally in zip(shards, store.tallies(copy), strict=True):
        for name, (rows, points) in circuits.items():
            cells = {
                "circuit": spreadsheet_text(name),
                "repeat": spreadsheet_text(shard.label),
                TIME_HEADING: shard.time.isoformat() if shard.time else "",
            }
            constant = [repeat(cells[label]) for label in labels]
            entries = _entries(tally.select(rows), points)
            writer.writerows(zip(*entries, *constant, *_description_columns(described), strict=False))


def write_curves(
    sweep: Sweep, theta: Floats, curves: Mapping[str, Any], stream: TextIO, *, separator: str = ","
) -> None:
    """A row for each point of ``theta``, and a column for each curve, whose name starts with a letter."""
    described = _describe(sweep)
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerow([*_swept_headings(sweep), *curves, *described])
    columns = [np.asarray(curve).tolist() for curve in (*theta.reshape(len(theta), -1).T, *curves.values())]
    writer.writerows(zip(*columns, *_description_columns(described), strict=False))


def _swept_headings(sweep: Sweep) -> list[str]:
    """``theta`` for one quantity. Several go by their names, after ``theta.`` where a name could mislead."""
    headings = []
    for name in (axis.name for axis in sweep.axes):
        is_plain = name.isidentifier() and (name in ANGLE_NAMES or not has_role(name, Hints()))
        headings.append(name if is_plain else f"theta.{name}")
    return headings or ["theta"]


def spreadsheet_text(text: str) -> str:
    """With an apostrophe first, if a spreadsheet would take the text for a formula, a number or a date."""
    return text if _KEPT_AS_IT_IS.fullmatch(text) else f"'{text}"


def _describe(sweep: Sweep) -> dict[str, Any]:
    """The sweep's unit, its source, and whatever else is not the default."""
    default = asdict(Sweep(source=sweep.source))
    return {
        SWEEP_PREFIX + key: spreadsheet_text(value) if isinstance(value, str) else json.dumps(value)
        for key, value in asdict(sweep).items()
        if key == "source" or (key == "unit" and not sweep.axes) or value != default[key]
    }


def _description_columns(described: dict[str, Any]) -> list[Iterator[Any]]:
    """Every row repeats the description, so that any selection keeps it, except for the lengthy axes."""
    axes = SWEEP_PREFIX + "axes"
    return [chain([value], repeat("" if key == axes else value)) for key, value in described.items()]


def _entries(tally: Tally, points: Floats) -> list[Any]:
    """The columns of settings, outcome and count, for one circuit in one shard."""
    counts = tally.counts.sorted_indices().tocoo()
    if not counts.nnz:
        return [[]]
    # The last point also lists the outcomes that it lacks, which shows a reader that the file is whole.
    zeros = np.setdiff1d(np.arange(len(tally.outcomes)), counts.col[counts.row == counts.row[-1]])
    row, column = np.append(counts.row, np.full(len(zeros), counts.row[-1])), np.append(counts.col, zeros)
    # 0b keeps leading zeros, and the digits of long bitstrings, from a spreadsheet and from pandas.
    wide_bits = are_bitstrings(tally.outcomes) and len(tally.outcomes[0]) > 1
    labels = np.array(
        [f"0b{o}" if wide_bits else spreadsheet_text(o) for o in tally.outcomes.tolist()], dtype=object
    )
    settings = [np.array([*map(repr, values)], dtype=object)[row] for values in points.T.tolist()]
    return [*settings, labels[column], counts.data.tolist() + [0] * len(zeros)]
