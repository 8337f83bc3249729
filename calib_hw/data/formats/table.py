"""The one form that every table and every list of records takes, and the numbers in its cells."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from calib_hw.data.angles import angle_or_nan
from calib_hw.data.arrays import Floats, Ints
from calib_hw.errors import InputError

# East Asian keyboards type full-width forms of the ASCII characters.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {ord("−"): ord("-")}
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")


@dataclass(frozen=True, eq=False)
class Table:
    """A data frame of text, with what else its source reveals.

    Attributes:
        frame: Every column is categorical, so a million rows need only one conversion for each distinct cell.
            The index holds the row numbers that a refusal shows.
        separator: What parted the fields.
        ends_in_full: False if the last row has no line end, as when a file is cut short.
        of_records: Whether the index numbers records, each of which is one count vector in several rows.
    """

    frame: pd.DataFrame
    separator: str = ","
    ends_in_full: bool = True
    of_records: bool = False

    def texts(self, name: str) -> list[str]:
        """A column's distinct cells, in the order of their first rows."""
        return self.frame[name].array.categories.tolist()

    def codes(self, name: str) -> Ints:
        """Each row's position in `texts`."""
        return self.frame[name].array.codes.astype(np.int64)

    def place(self, row: int) -> str:
        return f"{'Record' if self.of_records else 'Row'} {self.frame.index[row]}"

    def refusal(self, name: str, text: str, cause: str) -> InputError:
        """An error about the first cell of a column that holds ``text``."""
        place = self.place((self.frame[name] == text).argmax())
        return InputError(f"{place}, column {name!r}: {repr(text[:40]) if text else 'an empty cell'} {cause}")

    def numbers(self, name: str, *, scale: float = 1.0) -> Floats:
        """The value of each of `texts`, or NaN. Plain numbers are scaled; ``pi/4`` and ``45°`` are not."""
        texts = self.texts(name)
        if scale == 1 and "." in self._decimal_marks:
            with suppress(ValueError):  # Most columns hold plain numbers, and need no parsing cell by cell.
                return np.array(texts, dtype=float)
        return np.array([angle_or_nan(self._plain(text), scale=scale) for text in texts])

    def counts(self, name: str, *, blank: float = np.nan) -> Floats:
        """A column of counts or of fractions, with a value for each row."""
        texts, values = self.texts(name), self.numbers(name)
        if "" in texts:
            values[texts.index("")] = blank
        if not (finite := np.isfinite(values)).all():
            raise self.refusal(name, texts[finite.argmin()], "is not a count; write a number of shots.")
        return values[self.codes(name)]

    def settings(self, name: str, *, scale: float) -> Floats:
        """The swept quantity in each row."""
        texts, values = self.texts(name), self.numbers(name, scale=scale)
        if not (finite := np.isfinite(values)).all():
            cause = "is not a number or a multiple of pi; correct it, or delete the row."
            raise self.refusal(name, texts[finite.argmin()], cause)
        if self.separator != "," and not self._shown_marks:
            # The separator alone does not settle a setting such as 1.500 beside 500, or among semicolons.
            hundreds = any(len(text) == 3 and text.isdecimal() for text in texts)
            for text in filter(re.compile(_AMBIGUOUS).fullmatch, texts):
                if hundreds or text[-4] not in self._decimal_marks:
                    cause = "may hold a decimal mark or a thousands mark; save it without thousands marks."
                    raise self.refusal(name, text, cause)
        return values[self.codes(name)]

    def _plain(self, text: str) -> str:
        """A number with a decimal point and no thousands marks."""
        text = _SPACED_THOUSANDS.sub("", text)
        grouped = _GROUPED.fullmatch(text)
        if grouped and not (grouped[1] in self._decimal_marks and re.fullmatch(_AMBIGUOUS, text)):
            text = text.replace(grouped[1], "")
        return text.replace(",", ".")

    @property
    def _decimal_marks(self) -> str:
        """The marks that are decimal in ``1.500`` and ``1,500``, which can be read in two ways."""
        return self._shown_marks or ("," if self.separator == ";" else ".")

    @cached_property
    def _shown_marks(self) -> str:
        """The decimal marks of the numbers that can be read only one way, such as ``0,5`` and ``12.25``."""
        cells = "\n".join("\n".join(self.texts(name)) for name in self.frame)
        number = r"^(?!{0}$)[-+]?[^\D{1}]*(?:(?!{1})[.,' ]\d{{3}})*{1}\d+(?:[eE][-+]?\d+)?$"
        shown = (
            m for m in ".," if m in cells and re.search(number.format(_AMBIGUOUS, re.escape(m)), cells, re.M)
        )
        return "".join(shown)


def text_frame(columns: Iterable[tuple[Any, pd.Series]]) -> pd.DataFrame:
    """Named columns of any type as `Table.frame` holds them, without the empty rows and columns."""
    cells = [(as_text(name), _categorical(values)) for name, values in columns]
    filled = np.any([values != "" for _, values in cells], axis=0)
    if not filled.any():
        raise InputError("The table has a header and no rows; give a table that holds counts.")
    frame: dict[str, pd.Series] = {}
    for position, (name, values) in enumerate(cells):
        if name in frame:
            raise InputError(f"Two columns are named {name!r}; delete or rename one.")
        # A first column without a name is the index that pandas writes.
        if name or (position and (values != "").any()):
            frame[name or f"column {position + 1}"] = values if filled.all() else _categorical(values[filled])
    return pd.DataFrame(frame)


def _categorical(values: pd.Series) -> pd.Series:
    try:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
    except TypeError:  # Lists and dictionaries cannot be hashed.
        codes, distinct = pd.factorize(values.map(as_text))
    merged, texts = pd.factorize(np.array([*map(as_text, distinct.tolist())], dtype=object))
    return pd.Series(pd.Categorical.from_codes(merged[codes], texts, validate=False), values.index)


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return (cell if cell.isascii() else unicodedata.normalize("NFC", cell).translate(_NARROW)).strip()
    if isinstance(cell, float) and cell.is_integer():
        return f"{cell:.0f}"
    return "" if pd.isna(cell) is True else str(cell)
