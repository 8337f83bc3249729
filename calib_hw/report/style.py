"""One look for every figure. The colours are Okabe and Ito's, which survive colour blindness."""

import io
from typing import Any

from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY, BLACK = "#777777", "#222222"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK, "#B8A100")


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def new_figure(columns: int = 1, *, rows: int = 1, height: float = 3.4, **layout: Any) -> tuple[Figure, Any]:
    """A figure as wide as the page and its axes, as from ``subplots``. It needs no display and no pyplot."""
    figure = NotebookFigure(figsize=(8.6, height), layout="constrained")
    axes = figure.subplots(rows, columns, **layout)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
        each.set_prop_cycle(color=COLOURS)
    return figure, axes


def add_legend(figure: Figure, columns: int = 5, title: str | None = None) -> None:
    """One legend above the figure, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    look = {"frameon": False, "fontsize": 9, "title": title}
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns, **look)


def plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis with ordinary numbers, which read better and draw much faster."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5), numticks=12))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: _short(value))


def _short(value: float) -> str:
    if 1e-3 <= value < 1e4:
        return f"{value:g}"
    digit, power = f"{value:.0e}".split("e")
    return f"{digit}e{int(power)}"


def plain(text: str) -> str:
    """A user's text as a label: matplotlib would read a pair of dollar signs as mathematics."""
    return text.replace("$", r"\$")
