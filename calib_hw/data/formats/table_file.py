"""From the text of a CSV or TSV file, or from a data frame, to named columns of text."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
import warnings
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from calib_hw.data.arrays import Bools, Ints
from calib_hw.data.formats.table_headings import COUNT, find_header, key_of, outcome_in
from calib_hw.data.formats.vectors import Hints
from calib_hw.errors import InputError

MAX_CELLS = 100_000_000
_SEPARATORS = "\t;,"
_LINES_SEARCHED = 100
# East Asian keyboards type full-width forms of the ASCII characters.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


@dataclass(frozen=True, eq=False)
class Column:
    """A column that holds each distinct text once, so that a million rows need few conversions.

    Attributes:
        name: The text in its header.
        texts: The distinct cells, trimmed, in the order of their first rows.
        codes: Each row's position in ``texts``.
    """

    name: str
    texts: list[str]
    codes: Ints

    def rows_of(self, text: str) -> Bools:
        return self.codes == (self.texts.index(text) if text in self.texts else -1)

    def select(self, rows: Bools) -> Column:
        codes, kept = number_distinct(self.codes[rows])
        return Column(self.name, [self.texts[code] for code in kept.tolist()], codes)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table without its empty rows and columns.

    Attributes:
        columns: From left to right.
        rows: Each row's number, as a spreadsheet shows it. In a data frame, its position.
        separator: What parted the fields. It says which mark can be a decimal one.
        ends_in_full: False if the last row has no line end, as when a file is cut short.
    """

    columns: list[Column]
    rows: Ints
    separator: str = ","
    ends_in_full: bool = True

    def refuse(self, column: Column, text: str, cause: str) -> InputError:
        """An error about the first cell of ``column`` that holds ``text``."""
        cell = repr(text[:40]) if text else "an empty cell"
        return InputError(f"Row {self.rows[column.rows_of(text)][0]}, column {column.name!r}: {cell} {cause}")


def number_distinct(values: Any) -> tuple[Ints, Any]:
    """Number the distinct values in the order in which they appear: each entry's number, and the values."""
    # Without a hint, pandas makes room for every entry to be distinct.
    return pd.factorize(values, size_hint=1024)


def read_sheet(text: str, hints: Hints) -> Sheet:
    """Read the table in a file's text. What stands above its header is a title."""
    start, separator, names, offset = _locate(text, hints)
    if text.count("\n") * len(names) > MAX_CELLS:
        raise InputError(f"The table exceeds the limit of {MAX_CELLS:,} cells; split it by repeat.")
    if "\0" in text:
        row = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Row {row} holds a NUL character, so the file is damaged; save it again.")
    try:
        *columns, spare = _parse(text[offset:].rstrip("\n"), separator, names)
    except pd.errors.ParserError as error:
        raise _explain(str(error), start) from error
    # "#DIV/0!" is a damaged cell, and no remark.
    remarks = [code for code, cell in enumerate(columns[0].texts) if cell.startswith(("# ", "```"))]
    is_data = ~np.isin(columns[0].codes, remarks)
    if (overlong := is_data & ~spare.rows_of("")).any():
        raise _too_many_fields(start + 2 + int(overlong.argmax()))
    sheet = _tidy(columns, is_data, start + 2, separator)
    last_number = start + 1 + len(is_data)
    if text.endswith("\n") or sheet.rows[-1] != last_number:
        return sheet
    if len(_fields(text[text.rindex("\n") + 1 :], separator)) < len(names) - (not names[-1]):
        raise InputError(f"Row {last_number} stops part of the way, so the file is cut short; copy it again.")
    return replace(sheet, ends_in_full=False)


def sheet_of(frame: pd.DataFrame) -> Sheet:
    """A data frame's columns, and those levels of its index that have a name."""
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    try:
        columns = [_column(_text(name), _blanked(values)) for name, values in frame.items()]
    except TypeError as error:
        raise InputError(
            "A cell of the table holds a list or a dictionary; give one number a cell."
        ) from error
    return _tidy(columns, np.ones(len(frame), dtype=bool), 0, ",")


def _parse(body: str, separator: str, names: list[str]) -> list[Column]:
    """The columns below the header, and a spare one that takes what follows a separator at a row's end."""
    # A row of zeros in the header's place sets the width.
    content = (f"0{separator}" * len(names) + body).encode()

    def read(**options: Any) -> pd.DataFrame:
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            header=None,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            **options,
        )
        return frame.iloc[1:]

    # Counts are nearly all distinct, so they are read far faster as integers, if that is what they are.
    headings = dict(enumerate([*names, ""]))
    labelled = [
        place for place, name in headings.items() if key_of(name) not in COUNT and not outcome_in(name)
    ]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = read(dtype=dict.fromkeys(labelled, object))
    cells = dict(frame.items())
    if others := [place for place in headings.keys() - labelled if cells[place].dtype != np.int64]:
        cells |= read(dtype=object, usecols=others).items()
    return [_column(name, cells[place]) for place, name in headings.items()]


def _locate(text: str, hints: Hints) -> tuple[int, str, list[str], int]:
    """The header's line number from 0, its separator, its names, and the offset of its end."""
    lines = enumerate(islice(re.finditer(r"^.*", text, re.MULTILINE), _LINES_SEARCHED))
    filled = [(number, line) for number, line in lines if line[0].strip(_SEPARATORS + " ")]
    # numpy.savetxt writes its header as a comment.
    splits = [
        (number, separator, [*map(_text, _fields(line[0].removeprefix("#"), separator))], line.end())
        for number, line in filled
        for separator in _SEPARATORS
    ]
    rows = [fields for _, _, fields, _ in splits]
    return splits[find_header(list(zip_longest(rows, rows[len(_SEPARATORS) :], fillvalue=[])), hints)]


def _fields(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _blanked(values: pd.Series) -> pd.Series:
    return values.astype(object).where(values.notna(), "") if values.hasnans else values


def _column(name: str, values: pd.Series) -> Column:
    codes, distinct = number_distinct(values.to_numpy())
    raw = distinct.tolist()
    if values.dtype == np.int64:
        return Column(name, [*map(str, raw)], codes)
    texts = [*map(_text, raw)]
    if texts == raw:
        return Column(name, texts, codes)
    merged, distinct = number_distinct(np.array(texts, dtype=object))
    return Column(name, distinct.tolist(), merged[codes])


def _text(value: Any) -> str:
    if isinstance(value, str):
        return (
            value.strip()
            if value.isascii()
            else unicodedata.normalize("NFC", value).translate(_NARROW).strip()
        )
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    return str(value)


def _tidy(columns: list[Column], is_data: Bools, first_row: int, separator: str) -> Sheet:
    kept = is_data & np.any([~column.rows_of("") for column in columns], axis=0)
    if not kept.any():
        raise InputError("The table has a header and no rows; give a table that holds counts.")
    if not kept.all():
        columns = [column.select(kept) for column in columns]
    columns = [column for column in columns if column.name or column.texts != [""]]
    return Sheet(columns, np.flatnonzero(kept) + first_row, separator)


def _explain(message: str, start: int) -> InputError:
    if match := re.search(r"fields in line (\d+)", message):
        return _too_many_fields(start + int(match[1]))
    if match := re.search(r"inside string starting at row (\d+)", message):
        row = start + 1 + int(match[1])
        return InputError(f"Row {row} ends inside a quotation, so the file is cut short; copy it again.")
    return InputError(f"The table cannot be read ({message.strip()}); save it again as CSV.")


def _too_many_fields(row: int) -> InputError:
    return InputError(f"Row {row} has more fields than the header; quote any numbers that hold commas.")
