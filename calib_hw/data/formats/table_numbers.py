"""The numbers in a table's cells, with the decimal and thousands marks of whichever country saved it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from calib_hw.data.angles import angle_or_nan
from calib_hw.data.arrays import Floats
from calib_hw.data.formats.table_file import Column, Sheet

_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_GROUPED = {
    mark: re.compile(rf"[+\-−]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[^{mark}\d]\d*)?") for mark in ".,"
}


def read_counts(sheet: Sheet, columns: Sequence[Column], *, blank_is_zero: bool = False) -> Floats:
    """The cells of ``columns``, shape (rows, columns). They are not negative, but may be fractions."""
    thousands = _thousands_mark(sheet, columns, counts=True)
    parsed = [_numbers(column.texts, thousands) for column in columns]
    for column, values in zip(columns, parsed, strict=True):
        if blank_is_zero and "" in column.texts:
            values[column.texts.index("")] = 0
        if not (finite := np.isfinite(values)).all():
            raise sheet.refuse(
                column, column.texts[finite.argmin()], "is not a count; write a number of shots."
            )
        if (negative := values < 0).any():
            cause = "is negative, as only quasi-probabilities are; give the raw counts."
            raise sheet.refuse(column, column.texts[negative.argmax()], cause)
    return np.stack([values[column.codes] for column, values in zip(columns, parsed, strict=True)], axis=1)


def read_settings(sheet: Sheet, column: Column, *, scale: float) -> Floats:
    """The swept quantity in each row. Plain numbers are scaled; ``pi/4`` and ``45°`` are not."""
    thousands = _thousands_mark(sheet, [column], counts=False)
    values = _numbers(column.texts, thousands) * scale
    for position in np.flatnonzero(~np.isfinite(values)):
        text = column.texts[position]
        values[position] = angle_or_nan(_plain(text, thousands), scale=scale)
        if not np.isfinite(values[position]):
            cause = "is not a number or a multiple of pi; correct it, or delete the row."
            raise sheet.refuse(column, text, cause)
    return values[column.codes]


def _numbers(texts: list[str], thousands: str) -> Floats:
    """NaN where a text is no number."""
    if thousands != ".":
        try:
            return np.array(texts, dtype=float)
        except ValueError:
            pass
    plain = pd.Series([_plain(text, thousands) for text in texts], dtype=object)
    # to_numeric says which are numbers, but rounds the last digit differently from float.
    return plain.where(pd.to_numeric(plain, errors="coerce").notna(), "nan").to_numpy(dtype=float, copy=True)


def _plain(text: str, thousands: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    return _SPACED_THOUSANDS.sub("", text).replace(thousands, "").replace(",", ".")


def _thousands_mark(sheet: Sheet, columns: Sequence[Column], *, counts: bool) -> str:
    """The mark that groups thousands, or "". Any other point or comma is a decimal mark."""
    texts = [text for column in columns for text in column.texts]
    everything = "".join(texts)
    for mark, other in (",.", ".,"):
        holders = [text for text in texts if mark in text] if mark in everything else []
        if not holders or not all(map(_GROUPED[mark].fullmatch, holders)):
            continue
        if any(text.count(mark) > 1 or other in text for text in holders):
            return mark
        if mark == "." and sheet.separator == ",":
            continue
        bare = [text for text in texts if text.isdecimal()]
        if counts and (bare or sheet.separator == "," or _holds(sheet, other)):
            return mark
        # Three decimals are common in angles: only hundreds beside them make 1.500 look like 1500.
        if counts or any(len(text) == 3 for text in bare):
            column = next(column for column in columns if holders[0] in column.texts)
            cause = "may hold a decimal mark or a thousands mark; save the file without thousands marks."
            raise sheet.refuse(column, holders[0], cause)
    return ""


def _holds(sheet: Sheet, mark: str) -> bool:
    """Whether ``mark`` serves as a decimal mark anywhere in the sheet."""
    decimal = re.compile(rf"-?\d+[{mark}]\d+")
    return any(decimal.fullmatch(text) for column in sheet.columns for text in column.texts)
