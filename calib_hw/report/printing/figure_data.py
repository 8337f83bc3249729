"""The numbers in a figure, read from what is drawn, so that a figure and its data cannot disagree."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import FillBetweenPolyCollection, LineCollection, PathCollection, QuadMesh
from matplotlib.container import ErrorbarContainer
from matplotlib.dates import DateLocator, num2date
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator

from calib_hw.report.style import panels_of

_COLUMNS = ["panel", "series", "mark", "x", "x_low", "x_high", "y", "y_low", "y_high", "z"]
_COLUMNS += ["x_name", "y_name", "x_label", "y_label", "z_label"]
_UNNAMED = r"^_(child\d+|container\d+|nolegend_)?"

Drawn = tuple[Any, str, dict[str, Any]]


def figure_data(figure: Figure) -> pd.DataFrame:
    """A row for each drawn point, without the columns that no row uses.

    ``series`` is the artist's label. One that starts with an underscore names the data, and stays out of the
    legend. ``_low`` and ``_high`` are the ends of an error bar or a band, ``z`` is what a colour stands for,
    ``_name`` is what a position stands for on an axis of names, and ``_label`` is the title of the axis.
    """
    frames = []
    for letter, axes in panels_of(figure).items():
        for artist, mark, values in (*_error_bars(axes), *_lines(axes), *_collections(axes), *_boxes(axes)):
            frame = pd.DataFrame({name: np.ma.filled(np.ma.ravel(each)) for name, each in values.items()})
            frame["panel"] = _text(f"{letter}: {axes.get_title()}".removesuffix(": "))
            frame["series"], frame["mark"] = _text(re.sub(_UNNAMED, "", artist.get_label() or "")), mark
            if "z" in values:
                frame["z_label"] = _colour_label(figure, artist)
            frames.append(_as_on_axes(frame, axes))
    data = pd.concat(frames or [pd.DataFrame()], ignore_index=True)
    return data.reindex(columns=_COLUMNS).dropna(axis="columns", how="all")


def _error_bars(axes: Any) -> Iterator[Drawn]:
    for bars in axes.containers:
        if isinstance(bars, ErrorbarContainer):
            dots, _, whiskers = bars.lines
            values = dict(zip("xy", np.transpose(dots.get_xydata()), strict=True)) if dots else {}
            for name, lines in zip("x" * bars.has_xerr + "y" * bars.has_yerr, whiskers, strict=True):
                ends = np.array([path.vertices for path in lines.get_paths()]).reshape(-1, 2, 2)
                values[f"{name}_low"], values[f"{name}_high"] = ends[..., "xy".index(name)].T
            yield bars, "points", values


def _lines(axes: Any) -> Iterator[Drawn]:
    for line in axes.lines:
        if not _is_part_of_error_bars(line, axes):
            values = _in_data_units(line.get_transform(), axes, *line.get_xydata().T)
            if len(values) == 1:
                values = {name: each[:1] for name, each in values.items()}
            yield (
                line,
                "line" if line.get_linestyle() != "None" and line.get_linewidth() else "points",
                values,
            )


def _collections(axes: Any) -> Iterator[Drawn]:
    for drawn in (*axes.collections, *axes.images):
        colours = {} if drawn.get_array() is None else {"z": drawn.get_array().astype(float).filled(np.nan)}
        if isinstance(drawn, PathCollection):
            x, y = np.ma.filled(drawn.get_offsets(), np.nan).T
            yield drawn, "points", {"x": x, "y": y} | colours
        elif isinstance(drawn, QuadMesh):
            nodes = np.asarray(drawn.get_coordinates())
            if nodes[..., 0].size > colours["z"].size:
                nodes = (nodes[1:, 1:] + nodes[:-1, :-1]) / 2
            yield drawn, "map", {"x": nodes[..., 0], "y": nodes[..., 1]} | colours
        elif isinstance(drawn, FillBetweenPolyCollection):
            along, across = ("x", "y") if vars(drawn)["t_direction"] == "x" else ("y", "x")
            for path in drawn.get_paths():
                ends = (
                    pd.DataFrame(path.vertices, columns=["x", "y"]).groupby(along)[across].agg(["min", "max"])
                )
                yield (
                    drawn,
                    "band",
                    {along: ends.index, f"{across}_low": ends["min"], f"{across}_high": ends["max"]},
                )
        elif not isinstance(drawn, LineCollection):
            raise TypeError(f"The data of a {type(drawn).__name__} cannot be read from its figure.")
        elif not _is_part_of_error_bars(drawn, axes) and (segments := drawn.get_segments()):
            yield drawn, "segment", _extents(drawn.get_transform(), axes, np.array(segments)[:, [0, -1]])


def _boxes(axes: Any) -> Iterator[Drawn]:
    """Bars, and the bands that span an axis."""
    bars = {patch: container for container in axes.containers for patch in getattr(container, "patches", ())}
    for box in axes.patches:
        if isinstance(box, Rectangle):
            corners = box.get_bbox().get_points()[None]
            yield bars.get(box, box), "band", _extents(box.get_data_transform(), axes, corners)


def _extents(transform: Any, axes: Any, corners: Any) -> dict[str, Any]:
    """``corners`` has shape (n, 2, 2): each mark's first and last point, as x and y."""
    values = _in_data_units(transform, axes, corners[..., 0], corners[..., 1])
    return {
        f"{name}_{end}": each[:, k] for name, each in values.items() for k, end in enumerate(("low", "high"))
    }


def _in_data_units(transform: Any, axes: Any, x: Any, y: Any) -> dict[str, Any]:
    """A line across the whole panel has a position on one axis only."""
    # Matplotlib 3.10 misspells this method.
    branches = getattr(transform, "contains_branch_separately", None) or transform.contains_branch_seperately
    is_data = branches(axes.transData)
    return {name: values for name, values, kept in zip("xy", (x, y), is_data, strict=True) if kept}


def _is_part_of_error_bars(artist: Any, axes: Any) -> bool:
    return any(artist in bars.get_children() for bars in axes.containers)


def _as_on_axes(frame: pd.DataFrame, axes: Any) -> pd.DataFrame:
    """With the axes' labels, dates as dates, and the names that positions stand for."""
    for name in "xy":
        axis = getattr(axes, f"{name}axis")
        sharing = getattr(axes, f"get_shared_{name}_axes")().get_siblings(axes)
        labels = (getattr(each, f"get_{name}label")() for each in (axes, *sharing))
        frame[f"{name}_label"] = _text(next(filter(None, labels), "")) or None
        if isinstance(locator := axis.get_major_locator(), DateLocator):
            for column in frame.columns.intersection([name, f"{name}_low", f"{name}_high"]):
                frame[column] = frame[column].map(num2date, na_action="ignore")
        elif isinstance(locator, FixedLocator | StrCategoryLocator) and name in frame:
            ticks = zip(locator(), axis.get_major_formatter().format_ticks(locator()), strict=True)
            names = {tick: _text(text) for tick, text in ticks if re.search(r"[^\d.,e−+-]", text)}
            frame[f"{name}_name"] = frame[name].round().map(names)
    return frame


def _colour_label(figure: Figure, drawn: Any) -> str | None:
    """Maps on one scale may share one colour bar."""
    for each in (drawn, *(other for axes in figure.axes for other in axes.collections)):
        if (bar := each.colorbar) and (each.cmap, each.get_clim()) == (drawn.cmap, drawn.get_clim()):
            return _text(bar.long_axis.get_label_text())
    return None


def _text(label: str) -> str:
    """On one line, and the inverse of `style.plain`."""
    return " ".join(label.replace(r"\$", "$").split())
