"""The shape of every verdict: one sentence that answers the question, a small table, then the caveats."""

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
class Verdict:
    """What the terminal prints, and what opens a report."""

    headline: str
    rows: tuple[Row, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def lines(self) -> tuple[str, ...]:
        """As plain text, with the table's columns aligned."""
        table = aligned([astuple(row) for row in self.rows], left=range(3))
        return self.headline, *table, *self.notes

    @property
    def parts(self) -> tuple[str | Rows, ...]:
        """For `as_html`."""
        return self.headline, [astuple(row) for row in self.rows], *self.notes

    def _repr_html_(self) -> str:
        return as_html(*self.parts)
