"""From an Excel workbook to a table. Its cells are read as their saved values, and no formula is run."""

from __future__ import annotations

import csv
import io
import warnings
import zipfile
import zlib
from typing import Any

from calib_hw.data.formats.csv_text import find_header, read_csv
from calib_hw.data.formats.table import MAX_CELLS, Table
from calib_hw.data.formats.vectors import Hints, check_limit
from calib_hw.errors import InputError

MAX_WORKBOOK_BYTES = 100_000_000
# What the zip, XML and cell readers raise for a file that is no whole workbook.
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, LookupError, SyntaxError, TypeError, ValueError)


def read_workbook(content: bytes, hints: Hints) -> Table:
    """The one sheet that holds a table of counts."""
    import openpyxl

    try:
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        check_limit(size, MAX_WORKBOOK_BYTES, "bytes in a workbook, once unpacked", "save the sheet as CSV")
        # openpyxl warns of styles and extensions that it drops.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {sheet.title: text for sheet in book.worksheets if (text := _as_csv(sheet)).strip()}
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            "This is not a whole .xlsx workbook; unpack it if it is an archive, or save it as .xlsx or CSV."
        ) from error
    if not sheets:
        raise InputError("The workbook is empty; copy or export it again.")
    headed = [title for title, text in sheets.items() if find_header(text, hints)] or [*sheets]
    if len(headed) > 1:
        raise InputError(
            f"The sheets {headed[0]!r} and {headed[1]!r} may both hold counts; save each as a file."
        )
    return read_csv(sheets[headed[0]], hints)


def _as_csv(sheet: Any) -> bytes:
    # The size that a sheet declares may be wrong.
    sheet.reset_dimensions()
    stream = io.StringIO()
    writer, cells = csv.writer(stream, lineterminator="\n"), 0
    for row in sheet.iter_rows(values_only=True):
        check_limit(cells := cells + max(len(row), 1), MAX_CELLS, "cells")
        writer.writerow(row)
        check_limit(stream.tell(), MAX_WORKBOOK_BYTES, "characters in a sheet")
    return stream.getvalue().encode()
