"""A report's table as CSV and as LaTeX. In both, text stays text: no cell becomes a formula or a command."""

import re
from collections.abc import Iterator, Sequence
from textwrap import wrap

import pandas as pd
from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from calib_hw.data.formats.export import spreadsheet_text
from calib_hw.report.page import PageTable
from calib_hw.wording import Amount

_NUMBER = r"-?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?"
# The characters that fit across one column and across two in small type, and the rows that fit on a page.
_COLUMN_CHARACTERS = 52
_PAGE_CHARACTERS = 112
_PAGE_ROWS = 45
# A column is never wrapped to fewer characters than a long word has.
_NARROWEST_PARAGRAPH = 14

# Signs that the library leaves as they are, and that LaTeX's default font would print as others.
_SIGNS = {
    r"\|": r"\\ensuremath{|}",
    r"(?<![\w)-])-(?=\d)": r"\\ensuremath{-}",
    r"-(?=-)": "-{}",
    "√([0-9A-Za-z])": r"\\ensuremath{\\sqrt{\\mathrm{\1}}}",
    "√ν": r"\\ensuremath{\\sqrt{\\nu}}",
    "²": r"\\ensuremath{^2}",
    "ᵀ": r"\\ensuremath{^T}",
    "₀": r"\\ensuremath{_0}",
    "₁": r"\\ensuremath{_1}",
    r"\s+": " ",
}
_RULE = UnicodeToLatexConversionRule(RULE_REGEX, [(re.compile(sign), to) for sign, to in _SIGNS.items()])
_ENCODER = UnicodeToLatexEncoder(conversion_rules=[_RULE, "defaults"], unknown_char_warning=False)


def latex_text(text: object) -> str:
    return _ENCODER.unicode_to_latex(str(text))


def csv_text(data: pd.DataFrame) -> str:
    def cell(value: object) -> object:
        return spreadsheet_text(value) if value and isinstance(value, str) else value

    return data.astype(object).map(cell).rename(columns=cell).to_csv(index=False, lineterminator="\n")


def table_data(table: PageTable) -> pd.DataFrame:
    """With numbers as numbers. A column of ``value ± error unit`` becomes one column for each part."""
    columns = []
    for name, cells in zip(_header(table), zip(*table.rows, strict=True), strict=True):
        values, errors, units = zip(*(_parts(_text(cell)) for cell in cells), strict=True)
        columns.append(pd.Series(values, name=name, dtype=object))
        for part, entries in (("standard error", errors), ("unit", units)):
            if any(entry != "" for entry in entries):
                columns.append(pd.Series(entries, name=f"{name}: {part}", dtype=object))
    return pd.concat(columns, axis="columns")


def _text(cell: object) -> str:
    """An `Amount` stays one."""
    return cell if isinstance(cell, str) else str(cell)


def _parts(cell: str) -> tuple[object, object, str]:
    """Its value, standard error and unit. A part that it lacks is empty."""
    if isinstance(cell, Amount):
        return cell.value, "" if cell.stderr is None else cell.stderr, cell.unit
    return _number(cell) if re.fullmatch(_NUMBER, cell) else cell, "", ""


def _number(text: str) -> float:
    return (float if re.search("[.e]", text) else int)(text.replace(",", ""))


def latex_table(table: PageTable, caption: str) -> str:
    """Floats that need the package booktabs: one for each page of rows, across both columns if need be."""
    header, rows = _header(table), [[_text(cell) for cell in row] for row in table.rows]
    needed = [
        max(*map(len, cells), *map(len, name.split()), 1)
        for name, cells in zip(header, zip(*rows, strict=True), strict=True)
    ]
    widths = _within_page(needed)
    kind = "table" if sum(widths) + 2 * len(widths) <= _COLUMN_CHARACTERS else "table*"
    columns = "".join(map(_alignment, zip(*rows, strict=True)))
    headings = [
        r"\shortstack[l]{" + r"\\".join(_cells(wrap(name, max(width, 8), break_long_words=False))) + "}"
        for name, width in zip(header, widths, strict=True)
    ]
    floats = []
    for start in range(0, len(rows), _PAGE_ROWS):
        lines = [
            rf"\begin{{{kind}}}",
            rf"\caption{{{latex_text(f'{caption} (Continued.)' if start else caption)}}}",
            r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            *([" & ".join(headings) + r" \\", r"\midrule"] if table.header else []),
            *(_row(row, widths) for row in rows[start : start + _PAGE_ROWS]),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\end{{{kind}}}",
        ]
        floats.append("\n".join(lines) + "\n")
    return "\n".join(floats)


def _within_page(needed: Sequence[int]) -> list[int]:
    """The columns' widths in characters. The widest are narrowed until the table fits, and then wrap."""
    room, most = _PAGE_CHARACTERS - 2 * len(needed), max(needed)
    while most > _NARROWEST_PARAGRAPH and sum(min(width, most) for width in needed) > room:
        most -= 1
    return [min(width, most) for width in needed]


def _alignment(cells: Sequence[str]) -> str:
    return "l" if any(isinstance(_parts(cell)[0], str) for cell in cells if cell) else "r"


def _row(row: Sequence[str], widths: Sequence[int]) -> str:
    """A cell that is longer than its column's width becomes a paragraph."""
    cells = (
        rf"\parbox[t]{{{width / 2:g}em}}{{\raggedright {cell}\strut}}" if len(text) > width else cell
        for text, cell, width in zip(row, _cells(row), widths, strict=True)
    )
    return " & ".join(cells) + r" \\"


def _cells(texts: Sequence[str]) -> Iterator[str]:
    """The end of a row would take a bracket or a star that follows it for its own argument."""
    return (
        f"{{{cell}}}" if cell.lstrip().startswith(("[", "*")) else cell for cell in map(latex_text, texts)
    )


def _header(table: PageTable) -> Sequence[str]:
    return table.header or ["Quantity", "Value", "Meaning"][: len(table.rows[0])]
