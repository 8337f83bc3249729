"""How every result shows: one sentence that answers the question, small tables, then the caveats."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import astuple, dataclass

from calib_hw.notebook import Rows, as_html
from calib_hw.wording import aligned


@dataclass(frozen=True)
class Row:
    """One line of a verdict's table, as text.

    Attributes:
        quantity: What it is, in a few words.
        value: The figure, with its error and unit.
        meaning: What the figure says, or how it is defined. It must fit on the same line of a terminal.
    """

    quantity: str
    value: str
    meaning: str = ""


@dataclass(frozen=True)
class Table:
    """A table with columns of its own, under the sentence that introduces it.

    Attributes:
        rows: As text, with any header first. Without rows, the caption is a sentence among the tables.
        left: The positions of the columns that are flush left. The others hold numbers.
    """

    caption: str
    rows: Sequence[Sequence[str]] = ()
    left: Container[int] = ()


@dataclass(frozen=True)
class Verdict:
    """What the terminal prints, and what opens a report: ``headline``, ``rows``, ``tables``, ``notes``."""

    headline: str
    rows: tuple[Row, ...] = ()
    notes: tuple[str, ...] = ()
    tables: tuple[Table, ...] = ()

    @classmethod
    def joined(cls, verdicts: Sequence[Verdict], *, said_before: Container[str] = ()) -> Verdict:
        """Several as one, in which no note is repeated."""
        notes = dict.fromkeys(note for verdict in verdicts for note in verdict.notes)
        return cls(
            " ".join(verdict.headline for verdict in verdicts if verdict.headline),
            tuple(row for verdict in verdicts for row in verdict.rows),
            tuple(note for note in notes if note and note not in said_before),
            tuple(table for verdict in verdicts for table in verdict.tables),
        )

    @property
    def lines(self) -> tuple[str, ...]:
        """As plain text, with the tables' columns aligned."""
        lines = [self.headline]
        for table in self._tables():
            lines += [table.caption, *aligned(table.rows, left=table.left)]
        return tuple(line for line in (*lines, *self.notes) if line)

    @property
    def parts(self) -> tuple[str | Rows, ...]:
        """For `as_html`."""
        parts: list[str | Rows] = [self.headline]
        for table in self._tables():
            parts += [table.caption, table.rows]
        return tuple(part for part in (*parts, *self.notes) if part)

    def _tables(self) -> Iterator[Table]:
        yield Table("", [astuple(row) for row in self.rows], left=range(3))
        yield from self.tables

    def _repr_html_(self) -> str:
        return as_html(*self.parts)


class Shown(ABC):
    """A result that shows its ``findings``, in the terminal and in a notebook.

    A dataclass that inherits this needs ``repr=False``.
    """

    @property
    @abstractmethod
    def findings(self) -> Verdict:
        """The verdict in its parts."""

    @property
    def banners(self) -> tuple[str, ...]:
        """What a reader must know before any number, such as that the counts are simulated."""
        return ()

    @property
    def closing(self) -> tuple[str, ...]:
        """What follows the verdict, such as where the report is."""
        return ()

    def __repr__(self) -> str:
        return "\n".join((*self.banners, *self.findings.lines, *self.closing))

    def _repr_html_(self) -> str:
        return as_html(*self.banners, *self.findings.parts, *self.closing)
