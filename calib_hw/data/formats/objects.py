"""Counts as Python programs and JSON files hold them, turned into the product's own types.

Qiskit's objects are recognised by their public attributes, so that reading them imports no Qiskit.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from calib_hw.data.angles import angle_or_nan
from calib_hw.data.arrays import Ints
from calib_hw.data.formats.qiskit_results import backend_result_counts, pub_tally, registers_of
from calib_hw.data.formats.runtime_json import decode_result, is_runtime_result
from calib_hw.data.formats.vectors import MAX_COUNT, CountError, Hints, Vectors, whole_counts
from calib_hw.data.outcomes import in_order, is_numeral, tidy_outcomes
from calib_hw.data.swept_quantity import ANGLE_NAMES, parse_settings, radians_in
from calib_hw.data.tally import Readout, Tally, are_bitstrings
from calib_hw.errors import InputError


def as_vectors(counts: Any, hints: Hints, *, settings: bool = True) -> Vectors:
    """Read any form of counts that the product accepts.

    Args:
        settings: Whether the values of the swept quantity are wanted, where the counts come with them.
    """
    if isinstance(counts, Tally):
        return Vectors(counts)
    if "pandas" in sys.modules and isinstance(counts, sys.modules["pandas"].DataFrame):
        return _from_table(counts, hints, settings)
    if "pandas" in sys.modules and isinstance(counts, sys.modules["pandas"].Series):
        counts = counts.to_dict() if isinstance(next(iter(counts.index), 0), str) else counts.tolist()
    if hasattr(counts, "results") and hasattr(counts, "to_dict"):
        counts = counts.to_dict()
    if isinstance(counts, Mapping):
        return _from_mapping(counts, hints, settings)
    if sparse.issparse(counts):
        counts = counts.toarray()
    if isinstance(counts, np.ndarray) and counts.dtype != object:
        return Vectors(_from_array(counts, hints))
    if registers_of(counts):
        counts = [counts]
    if isinstance(counts, str | bytes) or not isinstance(counts, Iterable):
        raise InputError(
            f"{str(counts)[:40]!r} holds no counts; give an array, count dictionaries or a Sampler's result."
        )
    if (items := list(counts)) and all(map(_is_whole_result, items)):
        parts = [as_vectors(item, hints) for item in items]
        return replace(parts[0], tally=Tally.stack([part.tally for part in parts]))
    if not (items := hints.choose(items)):
        raise InputError("There are no count vectors; give at least one.")
    if all(isinstance(item, Mapping) for item in items):
        return _from_records(items, hints, settings)
    if all(pubs := [registers_of(item) for item in items]):
        return Vectors(pub_tally(pubs, hints.register))
    return Vectors(_from_array(items, hints))


def count_matrix(counts: Any, outcomes: Sequence[str], readout: Readout) -> tuple[Ints, Ints]:
    """New counts in a calibration's columns. An array must have those columns, in their order.

    Returns:
        The counts over ``outcomes``, shape (n, D), and each row's shots on other outcomes, shape (n,).
    """
    if isinstance(counts, np.ndarray) and counts.dtype != object:
        matrix = _matrix(counts, outcomes, None)
        return matrix, np.zeros(len(matrix), dtype=np.int64)
    hints = Hints(outcomes=None if hasattr(counts, "columns") or _holds_columns(counts) else outcomes)
    tally = as_vectors(counts, hints, settings=False).tally
    if not {*tally.outcomes.tolist()} <= {*outcomes}:
        tally = _in_terms_of(tally, outcomes, readout)
    matrix = tally.over(outcomes).toarray()
    return matrix, tally.shots - matrix.sum(axis=1)


def _in_terms_of(tally: Tally, outcomes: Sequence[str], readout: Readout) -> Tally:
    bits = len(outcomes) - 1 if readout == "excitation" else None
    if readout == "bitstring" and are_bitstrings(np.array(outcomes)):
        bits = len(outcomes[0])
    decimal = bits and readout == "bitstring" and all(label.isdecimal() for label in tally.outcomes.tolist())
    stated = bits if decimal and any(label.strip("01") for label in tally.outcomes.tolist()) else None
    tally = tidy_outcomes(tally, bits=stated, least_bits=bits or 1)
    same_width = are_bitstrings(tally.outcomes) and len(tally.outcomes[0]) == bits
    reduced = tally.reduce(readout)
    if not (same_width if bits else {*reduced.outcomes.tolist()} & {*outcomes}):
        known = f"{bits} bits" if bits else ", ".join(map(repr, outcomes[:6]))
        raise InputError(
            f"The counts have outcomes such as {str(tally.outcomes[-1])[:40]!r}, but the calibration's are "
            f"of {known}; give counts of the same sensor and register."
        )
    return reduced


def _from_table(table: Any, hints: Hints, settings: bool) -> Vectors:
    # Only tables need pandas, which is slow to import.
    import pandas as pd

    from calib_hw.data.formats.table_file import sheet_of
    from calib_hw.data.formats.tables import table_vectors

    try:
        frame = pd.DataFrame(table)
    except ValueError as error:
        raise InputError(f"The lists do not form a table ({error}); give lists of one length.") from error
    return table_vectors(sheet_of(frame), hints, settings=settings)


def _from_mapping(mapping: Mapping[Any, Any], hints: Hints, settings: bool) -> Vectors:
    if is_runtime_result(mapping):
        result = decode_result(mapping)
        tally = pub_tally(hints.choose(result.pubs), hints.register)
        return Vectors(tally, times={"": result.time} if result.time else {})
    if "quasi_dists" in mapping:
        raise InputError("This result holds quasi-probabilities, not counts; give the raw counts.")
    if isinstance(results := mapping.get("results"), list):
        if not any(isinstance(result, Mapping) and "data" in result for result in results):
            return as_vectors(results, hints, settings=settings)
        dictionaries, sweep = backend_result_counts(mapping, hints)
        return Vectors(_from_dictionaries(dictionaries, hints), sweep=sweep)
    fields = _by_lower_key(mapping)
    if isinstance(fields.get("counts"), Mapping):
        return _from_records([mapping], hints, settings)
    if isinstance(fields.get("counts"), list) and "outcome" not in fields:
        listed = fields.get("outcomes")
        inner = replace(hints, outcomes=hints.outcomes or (listed if isinstance(listed, list) else None))
        found = as_vectors(fields["counts"], inner, settings=settings)
        if isinstance(fields.get("repeat"), list):
            found = found.repeated([*map(str, hints.choose(fields["repeat"]))])
        if (key := _swept_key(fields, hints)) and isinstance(fields[key], list):
            return _at(found, hints.choose(fields[key]), hints, settings)
        return found
    if _holds_columns(mapping):
        return _from_table(mapping, hints, settings)
    if mapping and all(isinstance(value, Mapping) for value in mapping.values()):
        keys = hints.choose(list(mapping))
        found = Vectors(_from_dictionaries([mapping[key] for key in keys], hints))
        is_swept = all(np.isfinite(angle_or_nan(str(key))) for key in keys)
        return _at(found, keys, hints, settings and is_swept)
    return Vectors(_from_dictionaries([mapping], hints))


def _from_records(records: list[Mapping[Any, Any]], hints: Hints, settings: bool) -> Vectors:
    """Count dictionaries, records that each hold one, or the rows of a table."""
    first = _by_lower_key(records[0])
    key = _swept_key(first, hints)
    if not isinstance(first.get("counts"), Mapping):
        if key or "outcome" in first:
            return _from_table(records, hints, settings)
        return Vectors(_from_dictionaries(records, hints))
    rows = [_by_lower_key(record) for record in records]
    found = Vectors(_from_dictionaries([row.get("counts") for row in rows], hints))
    if "repeat" in first:
        found = found.repeated([str(row.get("repeat")) for row in rows])
    return _at(found, [row.get(key) for row in rows], hints, settings) if key else found


def _is_whole_result(item: Any) -> bool:
    """Whether an entry of a list is a job's whole result, as where each setting had a job of its own."""
    if isinstance(item, Mapping):
        return is_runtime_result(item) or {"backend_name", "results"} <= item.keys()
    return hasattr(item, "results") or (hasattr(item, "metadata") and isinstance(item, Iterable))


def _holds_columns(counts: Any) -> bool:
    cells = counts.values() if isinstance(counts, Mapping) else ()
    return bool(cells) and all(isinstance(cell, list | np.ndarray) for cell in cells)


def _by_lower_key(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in mapping.items()}


def _swept_key(fields: Mapping[str, Any], hints: Hints) -> str | None:
    names = [hints.name.lower(), *ANGLE_NAMES] if hints.name else ANGLE_NAMES
    return next((key for name in names for key in (name, f"{name}s") if key in fields), None)


def _at(found: Vectors, values: list[Any], hints: Hints, settings: bool) -> Vectors:
    if not settings and len(values) == len(found):
        return replace(found, labels=list(map(str, values)))
    scale = radians_in(hints.unit) or 1.0
    return replace(found.at(parse_settings(values, scale=scale)), scale=scale)


def _from_dictionaries(dictionaries: list[Any], hints: Hints) -> Tally:
    for position, dictionary in enumerate(dictionaries):
        if not isinstance(dictionary, Mapping) or not dictionary:
            raise InputError(f"Count vector {position} is empty; give a dictionary of counts for each.")
    row = np.repeat(np.arange(len(dictionaries)), [len(dictionary) for dictionary in dictionaries])
    keys = [str(key) for dictionary in dictionaries for key in dictionary]
    cells = [value for dictionary in dictionaries for value in dictionary.values()]
    try:
        values = np.fromiter(cells, dtype=float, count=len(cells))
    except (ValueError, TypeError, OverflowError):
        values = np.fromiter(map(_number, cells), dtype=float, count=len(cells))
    try:
        counts = whole_counts(values, row, hints.shots)
    except CountError as error:
        raise InputError(
            f"Count vector {row[error.entry]}, outcome {keys[error.entry][:40]!r}: {error}"
        ) from None
    labels = in_order({*keys})
    words = [label for label in labels if not is_numeral(label) and label not in (hints.outcomes or ())]
    if 0 < len(words) < len(labels):
        raise InputError(
            f"{words[0][:40]!r} stands among bitstrings; delete it, name it with --name if it was swept, "
            "or list it with --outcomes."
        )
    column = {label: position for position, label in enumerate(labels)}
    entries = (counts, (row, np.fromiter(map(column.__getitem__, keys), dtype=np.int64, count=len(keys))))
    return Tally(np.array(labels), sparse.csr_array(entries))


def _number(value: Any) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        return float(value)
    return np.nan


def _from_array(counts: Any, hints: Hints) -> Tally:
    matrix = _matrix(counts, hints.outcomes, hints.shots)
    labels = [str(label) for label in (range(matrix.shape[1]) if hints.outcomes is None else hints.outcomes)]
    if len({*labels}) < len(labels):
        raise InputError("Two outcomes have the same label; give each column its own.")
    return Tally(np.array(labels), sparse.csr_array(matrix))


def _matrix(counts: Any, outcomes: Sequence[str] | None, shots: int | None) -> Ints:
    try:
        matrix = np.atleast_2d(np.asarray(counts))
    except ValueError:
        raise InputError("The count vectors differ in length; give each a count for every outcome.") from None
    if matrix.dtype.kind not in "iuf" or matrix.ndim != 2 or not matrix.size:
        raise InputError(
            f"An array of {matrix.dtype} with shape {matrix.shape} is not count vectors; "
            "give numbers of shots, with a row for each vector and a column for each outcome."
        )
    rows, width = matrix.shape
    if outcomes is not None and width != len(outcomes):
        raise InputError(
            f"The count vectors have {width} columns for {len(outcomes)} outcomes; "
            f"give a column for each of {', '.join(map(str, outcomes[:8]))}{', ...' * (len(outcomes) > 8)}."
        )
    if matrix.dtype.kind != "f" and shots is None and matrix.min() >= 0 and matrix.max() <= MAX_COUNT:
        return matrix.astype(np.int64, copy=False)
    try:
        values = matrix.ravel().astype(float)
        return whole_counts(values, np.repeat(np.arange(rows), width), shots).reshape(rows, width)
    except CountError as error:
        raise InputError(
            f"Count vector {error.entry // width}, column {error.entry % width}: {error}"
        ) from None
