"""How results show in a notebook: a few sentences and a short table, with all text escaped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_ROWS = 20  # a longer table shows its first and last rows

Rows = Sequence[Sequence[object]]


def as_html(*parts: str | Rows | DataFrame) -> str:
    """Each string as a paragraph, and each data frame or list of rows as a table."""
    # Without these classes, a notebook would typeset the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_part, parts))}</div>'


def _part(part: str | Rows | DataFrame) -> str:
    if isinstance(part, str):
        return f"<p>{escape(part)}</p>"
    if isinstance(part, Sequence):
        return f"<table>{''.join(_rows(part))}</table>" if part else ""
    return part.to_html(max_rows=MOST_ROWS, border=0, show_dimensions="truncate")


def _rows(rows: Rows) -> Iterator[str]:
    if len(rows) > MOST_ROWS:
        rows = [*rows[: MOST_ROWS // 2], [f"{len(rows) - MOST_ROWS:,} more rows"], *rows[-MOST_ROWS // 2 :]]
    for row in rows:
        cells = (f'<td style="text-align: left">{escape(str(cell))}</td>' for cell in row)
        yield f"<tr>{''.join(cells)}</tr>"
