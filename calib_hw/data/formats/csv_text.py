"""From delimited text in UTF-8 to a table. What stands above the header is a title."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product, zip_longest

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from calib_hw.data.formats.columns import NUMBER, heads_numbers, names_counts
from calib_hw.data.formats.table import Table, as_text, check_size, table_from
from calib_hw.data.formats.vectors import Hints
from calib_hw.errors import InputError

MAX_LINE_BYTES = 1_000_000
_SEPARATORS = "\t;, "
_LINES_SEARCHED = 100
# Of the text that is parsed at a time.
_PIECE_BYTES = 2**24
# A wide table takes more, since each column costs time in each piece.
_PIECE_BYTES_A_COLUMN = 2**16
# A heading in quotes may hold a line break, as between a name and its unit.
_LINE = re.compile(rb'^(?:(?<![^\n\t;,])"[^"]{0,200}"|.)*+', re.MULTILINE)
# "#DIV/0!" is a damaged cell, and no remark.
_REMARK = re.compile(rb"\n(?:#(?![A-Z/0]+[!?]|N/A|#+[\t;,])|```).*")
_NO_HEADER = (
    "No header was found; start the table with a row such as 'theta,outcome,count' or 'theta,00,01', "
    "or give those names with --columns."
)


@dataclass(frozen=True)
class Header:
    """A table's headings, the separator of its rows, and the offset of the line break above the first."""

    names: list[str]
    separator: str
    end: int


def read_csv(content: bytes, hints: Hints) -> Table:
    start = 0
    while start + MAX_LINE_BYTES < len(content):
        if not (start := content.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1):
            raise InputError(f"A line exceeds the limit of {MAX_LINE_BYTES:,} bytes; give one row a line.")
    if b"\0" in content:
        row = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise InputError(f"Row {row} holds a NUL character, so the file is damaged; save it again.")
    given = [name for name in hints.columns if "=" not in name]
    if not given and (header := find_header(content, hints)):
        return _read_below(header, content, hints)
    table = _read_below(_above_first_numbers(content, given), content, hints)
    if given:
        return table
    # Without names, columns are counts only if they add up to one total. A column before them is swept.
    names = [*table.frame]
    for swept in ([], ["theta"]):
        if table.has_equal_totals(counts := names[len(swept) :]):
            headings = [*swept, *map(str, range(len(counts)))]
            texts = dict(zip(headings, table.texts.values(), strict=True))
            return replace(table, frame=table.frame.set_axis(headings, axis=1), texts=texts)
    raise InputError(_NO_HEADER)


def find_header(content: bytes, hints: Hints) -> Header | None:
    lines = _first_lines(content)
    # The surer signs are tried on every line first, so that a title which looks a little like a header loses.
    for separators, must_be_sure in ((_SEPARATORS[:-1], True), (_SEPARATORS, False)):
        for (line, below), separator in product(zip_longest(lines, lines[1:]), separators):
            # numpy.savetxt writes its header as a comment, with whichever separator its user typed.
            names = _fields(line[0].removeprefix(b"#"), separator)
            rows = {mark: _fields(below[0], mark) if below else [] for mark in (separator, *_SEPARATORS)}
            fits = (mark for mark, row in rows.items() if len(row) == len(names))
            parting = next(fits, separator) if line[0].startswith(b"#") else separator
            is_sure = names_counts(hints.rename(names), hints)
            if is_sure if must_be_sure else heads_numbers(names, rows[parting], is_sure=is_sure):
                return Header(names, parting, line.end())
    return None


def _above_first_numbers(content: bytes, names: list[str]) -> Header:
    """Where a table starts that has no header, or one in whose place the user gives ``names``."""
    lines = _first_lines(content)
    for (above, line), separator in product(zip([None, *lines], lines, strict=False), _SEPARATORS):
        row = _fields(line[0], separator)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in row)
        if numbers and len(row) == len(names) and not line[0].startswith(b"#"):
            return Header(names, separator, line.start() - 1)
        if not names and numbers == len(row) > 1:
            if above and len(_fields(above[0].removeprefix(b"#"), separator)) == len(row):
                raise InputError(
                    "The header is not understood; write one such as 'theta,outcome,count' or 'theta,00,01'."
                )
            return Header([f"column {place + 1}" for place in range(len(row))], separator, line.start() - 1)
    raise InputError(
        f"No row has the {len(names)} fields that --columns names; name each." if names else _NO_HEADER
    )


def _first_lines(content: bytes) -> list[re.Match[bytes]]:
    lines = islice(_LINE.finditer(content), _LINES_SEARCHED)
    return [line for line in lines if line[0].strip(_SEPARATORS.encode())]


def _read_below(header: Header, content: bytes, hints: Hints) -> Table:
    names, separator = header.names, header.separator
    header_row = content.count(b"\n", 0, header.end + 1)
    check_size(content.count(b"\n") - header_row + (not content.endswith(b"\n")), len(names))
    pieces = [*_parsed_pieces(content, header, header_row)]
    *columns, spare = (_joined([piece.pop(place) for piece in pieces]) for place in range(len(names) + 1))
    if (overlong := spare != "").any():
        raise _too_many_fields(overlong.idxmax())
    last_line = _REMARK.sub(b"\n", b"\n" + content[max(content.rfind(b"\n"), header.end) + 1 :])
    if any(last := _fields(last_line[1:], separator)) and len(last) < len(names) - (not names[-1]):
        raise InputError(
            f"Row {spare.index[-1]} stops part of the way, so the file is cut short; copy it again."
        )
    return replace(table_from(names, columns, hints), separator=separator, ends_in_full=not any(last))


def _parsed_pieces(content: bytes, header: Header, row: int) -> Iterator[dict[int, pd.Series]]:
    """The columns below the header, which is in ``row``, and a spare one, a few megabytes at a time.

    The parser needs four times the memory of its text. Its own chunks would miss an overlong row at their
    start.
    """
    # A row of words keeps every column as text, and leaves room for a separator at the end of a row.
    words = header.separator.join("x" * (len(header.names) + 1)).encode()
    options = {"sep": header.separator, "header": None, "na_filter": False, "skip_blank_lines": False}
    read = partial(pd.read_csv, **options, skipinitialspace=True, low_memory=False)
    start, end, kinds = header.end + 1, 0, None
    size = max(_PIECE_BYTES, len(header.names) * _PIECE_BYTES_A_COLUMN)
    while end < len(content):
        end = content.find(b"\n", start + size) + 1 or len(content)
        body = _REMARK.sub(b"\n", b"\n".join((words, memoryview(content)[start:end])))
        try:
            if kinds is None:
                # Categories are faster to read where cells recur, and far slower where they do not.
                sample = read(io.BytesIO(body), dtype=object, nrows=2000)
                recur = {
                    place: len(sample) == 2000 and len({*cells}) < 1800 for place, cells in sample.items()
                }
                kinds = {place: "category" if recurs else object for place, recurs in recur.items()}
            cells = read(io.BytesIO(body), dtype=kinds).iloc[1:]
        except pd.errors.ParserError as error:
            if "inside string" not in str(error) or end == len(content):
                raise _explain(str(error), row) from error
            size *= 2  # The piece ended at a line break between quotes.
            continue
        cells.index += row
        start, row = end, row + len(cells)
        yield dict(cells.items())


def _joined(parts: list[pd.Series]) -> pd.Series:
    if len(parts) == 1:
        return parts[0]
    cells = union_categoricals(parts) if parts[0].dtype == "category" else np.concatenate(parts)
    rows = pd.RangeIndex(parts[0].index.start, parts[-1].index.stop)
    return pd.Series(cells, rows, cells.dtype, copy=False)


def _fields(line: bytes, separator: str) -> list[str]:
    if separator == " ":
        # A unit in brackets belongs to the name before it.
        fields = re.findall(r'"[^"]*"|\S+(?: [(\[].*?[)\]])?', line.decode())
        return [as_text(field.strip('"')) for field in fields]
    try:
        fields = next(csv.reader([line.decode()], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A field of over 128 kB, as when this is not the line's separator.
        return []
    return [*map(as_text, fields)]


def _explain(message: str, header_row: int) -> InputError:
    if match := re.search(r"fields in line (\d+)", message):
        return _too_many_fields(header_row - 1 + int(match[1]))
    if match := re.search(r"inside string starting at row (\d+)", message):
        row = header_row + int(match[1])
        return InputError(f"Row {row} ends inside a quotation, so the file is cut short; copy it again.")
    return InputError(f"The table cannot be read ({message.strip()}); save it again as CSV.")


def _too_many_fields(row: int) -> InputError:
    return InputError(f"Row {row} has more fields than the header; quote any numbers that hold commas.")
