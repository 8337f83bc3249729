"""From data frames, lists of records and dictionaries of columns to a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calib_hw.data.formats.columns import outcome_in
from calib_hw.data.formats.table import Table, as_text, check_size, table_from
from calib_hw.data.formats.vectors import Hints
from calib_hw.errors import InputError


def table_of(source: Any, hints: Hints) -> Table:
    """Records that each hold a whole count vector under ``counts`` become a long table."""
    outcomes = hints.outcomes or hints.known
    if isinstance(source, Mapping):
        columns = {key: [*value] if isinstance(value, np.ndarray) else value for key, value in source.items()}
        lists_outcomes = "counts" in columns and isinstance(columns.get("outcomes"), list)
        if lists_outcomes and np.ndim(columns["counts"][:1]) > 1:
            outcomes = columns.pop("outcomes")
        lists = {key: hints.choose(value) for key, value in columns.items() if isinstance(value, list)}
        if len({*map(len, lists.values())}) > 1:
            lengths = ", ".join(f"{key!r:.40} has {len(value)}" for key, value in [*lists.items()][:8])
            raise InputError(f"The lists differ in length ({lengths}); give an entry for each count vector.")
        source = {key: lists.get(key, str(value)) for key, value in columns.items()}
        check_size(max(map(len, lists.values())), len(source))
    elif isinstance(source, list):
        keys = dict.fromkeys(key for record in source for key in record)
        check_size(len(source), len(keys))
        # As in any count dictionary, an outcome that a record leaves out did not occur.
        zeros = {key: 0 for key in keys if outcome_in(str(key)) == key or key in outcomes}
        if len(zeros) > 1 and any(len(record) < len(keys) for record in source):
            filled = [zeros | record if zeros.keys() & record else record for record in source]
            source = [{key: record.get(key) for key in keys} for record in filled]
    frame = pd.DataFrame(source, dtype=None if hasattr(source, "columns") else object)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    heading = next((name for name in frame if hints.rename([str(name)])[0].strip().lower() == "counts"), None)
    first_cell = [] if heading is None else frame[heading][:1]
    if not any(isinstance(cell, Mapping | list | np.ndarray) for cell in first_cell):
        return table_from(frame, (values for _, values in frame.items()), hints)

    vectors = [_as_dictionary(record, cell, outcomes) for record, cell in enumerate(frame.pop(heading))]
    check_size(sum(map(len, vectors)), len(frame.columns) + 2)
    record = np.repeat(frame.index, [*map(len, vectors)])
    long = [
        pd.Series([key for vector in vectors for key in vector], record, dtype=object),
        pd.Series([count for vector in vectors for count in vector.values()], record, dtype=object),
        *(values.map(as_text).iloc[record] for _, values in frame.items()),
    ]
    return replace(table_from(["outcome", "count", *frame], long, hints), of_records=True)


def _as_dictionary(record: int, counts: Any, outcomes: Any) -> Mapping[Any, Any]:
    if isinstance(counts, list | np.ndarray) and len(outcomes) in (0, len(counts)):
        counts = dict(zip(outcomes or range(len(counts)), counts, strict=True))
    if not isinstance(counts, Mapping) or not counts:
        raise InputError(
            f"Record {record} has no count for each outcome; give a dictionary of counts in each."
        )
    return counts
