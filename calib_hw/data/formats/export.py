"""Tables for spreadsheets and scripts: counts that `import` reads back, and fitted curves."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from itertools import repeat
from typing import Any, TextIO

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Sweep
from calib_hw.data.formats.vectors import SWEEP_PREFIX, TIME_HEADING
from calib_hw.data.store.loading import sweep_rows
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally, are_bitstrings

# Words that a spreadsheet converts, or that `import` takes for a row of totals.
_CONVERTED_WORDS = r"(true|false|total|sum)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d"
_KEPT_AS_IT_IS = re.compile(rf"0|[1-9]\d{{0,14}}|(?!{_CONVERTED_WORDS})[^\W\d_].*", re.IGNORECASE)


def write_counts(store: Store, sweep: Sweep, stream: TextIO, *, copy: int = 0, separator: str = ",") -> None:
    """A long table of every shard's full bitstring counts, a shard at a time."""
    shards, (rows, theta) = store.shards(), sweep_rows(store)
    timed = any(shard.time for shard in shards)
    described = _describe(sweep)
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerow(["theta", "outcome", "count", "repeat", *[TIME_HEADING] * timed, *described])
    for shard, tally in zip(shards, store.tallies(copy), strict=True):
        time = [shard.time.isoformat() if shard.time else ""] * timed
        constant = map(repeat, [as_text(shard.label), *time, *described.values()])
        writer.writerows(zip(*_entries(tally.select(rows), theta), *constant, strict=False))


def write_curves(
    sweep: Sweep, theta: Floats, curves: Mapping[str, Any], stream: TextIO, *, separator: str = ","
) -> None:
    """A row for each of ``theta``, and a column for each curve, whose name starts with a letter."""
    described = _describe(sweep)
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerow(["theta", *curves, *described])
    columns = [np.asarray(curve).tolist() for curve in (theta, *curves.values())]
    writer.writerows(zip(*columns, *map(repeat, described.values()), strict=False))


def as_text(text: str) -> str:
    """With an apostrophe first, if a spreadsheet would take the text for a formula, a number or a date."""
    return text if _KEPT_AS_IT_IS.fullmatch(text) else f"'{text}"


def _describe(sweep: Sweep) -> dict[str, Any]:
    """The sweep's unit, its source, and whatever else is not the default. Each row carries them all."""
    default = asdict(Sweep(source=sweep.source))
    return {
        SWEEP_PREFIX + key: as_text(value) if isinstance(value, str) else json.dumps(value)
        for key, value in asdict(sweep).items()
        if key in ("unit", "source") or value != default[key]
    }


def _entries(tally: Tally, theta: Floats) -> list[Any]:
    """The columns theta, outcome and count of one shard."""
    counts = tally.counts.sorted_indices().tocoo()
    if not counts.nnz:
        return [[], [], []]
    # The last point also lists the outcomes that it lacks, which shows a reader that the file is whole.
    zeros = np.setdiff1d(np.arange(len(tally.outcomes)), counts.col[counts.row == counts.row[-1]])
    row, column = np.append(counts.row, np.full(len(zeros), counts.row[-1])), np.append(counts.col, zeros)
    # 0b keeps leading zeros, and the digits of long bitstrings, from a spreadsheet and from pandas.
    wide_bits = are_bitstrings(tally.outcomes) and len(tally.outcomes[0]) > 1
    labels = np.array([f"0b{o}" if wide_bits else as_text(o) for o in tally.outcomes.tolist()], dtype=object)
    settings = np.array([repr(value) for value in theta.tolist()], dtype=object)
    return [settings[row], labels[column], counts.data.tolist() + [0] * len(zeros)]
