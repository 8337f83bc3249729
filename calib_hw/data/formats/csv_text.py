"""From the text of a CSV or TSV file to a table. What stands above the header is a title."""

from __future__ import annotations

import csv
import io
import re
from itertools import islice, product, zip_longest

import pandas as pd

from calib_hw.data.formats.columns import heads_numbers, names_counts
from calib_hw.data.formats.table import Table, as_text, text_frame
from calib_hw.data.formats.vectors import Hints
from calib_hw.errors import InputError

MAX_CELLS = 100_000_000
_SEPARATORS = "\t;,"
_LINES_SEARCHED = 100
# "#DIV/0!" is a damaged cell, and no remark.
_REMARK = re.compile(r"\n(?:# |```).*")


def read_csv(text: str, hints: Hints) -> Table:
    end, separator, names = _find_header(text, hints)
    header_row = text.count("\n", 0, end) + 1
    if text.count("\n") * len(names) > MAX_CELLS:
        raise InputError(f"The table exceeds the limit of {MAX_CELLS:,} cells; split it by repeat.")
    if "\0" in text:
        row = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Row {row} holds a NUL character, so the file is damaged; save it again.")
    body = _REMARK.sub("\n", text[end:])
    try:
        # A row of words keeps every column as text, and leaves room for a separator at the end of a row.
        cells = pd.read_csv(
            io.BytesIO((separator.join("x" * (len(names) + 1)) + body).encode()),
            sep=separator,
            dtype="category",
            header=None,
            low_memory=False,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        raise _explain(str(error), header_row) from error
    cells.index += header_row
    *columns, spare = (values for _, values in cells.items())
    if (overlong := spare != "").any():
        raise _too_many_fields(overlong.idxmax())
    last = _fields(body[body.rfind("\n") + 1 :], separator)
    if any(last) and len(last) < len(names) - (not names[-1]):
        raise InputError(
            f"Row {cells.index[-1]} stops part of the way, so the file is cut short; copy it again."
        )
    return Table(text_frame(zip(names, columns, strict=True)), separator, ends_in_full=not any(last))


def _find_header(text: str, hints: Hints) -> tuple[int, str, list[str]]:
    """The header's end in the text, its separator and its names."""
    first = islice(re.finditer(r"^.*", text, re.MULTILINE), _LINES_SEARCHED)
    lines = [line for line in first if line[0].strip(_SEPARATORS + " ")]
    # The surer sign is tried on every line first, so that a title which looks a little like a header loses.
    for is_sure, (line, below), separator in product(
        (True, False), zip_longest(lines, lines[1:]), _SEPARATORS
    ):
        # numpy.savetxt writes its header as a comment.
        names = _fields(line[0].removeprefix("#"), separator)
        if (
            names_counts(names, hints)
            if is_sure
            else below and heads_numbers(names, _fields(below[0], separator))
        ):
            return line.end(), separator, names
    raise InputError(
        "No header was found; start the table with a row such as 'theta,outcome,count' or 'theta,00,01'."
    )


def _fields(line: str, separator: str) -> list[str]:
    try:
        return [*map(as_text, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))]
    except csv.Error as error:
        raise InputError(f"The file is not a table ({error}); save it again as CSV.") from error


def _explain(message: str, header_row: int) -> InputError:
    if match := re.search(r"fields in line (\d+)", message):
        return _too_many_fields(header_row - 1 + int(match[1]))
    if match := re.search(r"inside string starting at row (\d+)", message):
        row = header_row + int(match[1])
        return InputError(f"Row {row} ends inside a quotation, so the file is cut short; copy it again.")
    return InputError(f"The table cannot be read ({message.strip()}); save it again as CSV.")


def _too_many_fields(row: int) -> InputError:
    return InputError(f"Row {row} has more fields than the header; quote any numbers that hold commas.")
