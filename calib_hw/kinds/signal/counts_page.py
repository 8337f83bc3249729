"""The figure of each target's counts with its fit, in tiles.

All tiles share one set of axes, because a hundred of matplotlib's take seconds to draw. The artists keep the
true lengths and shares, which a transform carries to their tile.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon
from matplotlib.scale import SymmetricalLogTransform
from matplotlib.transforms import Affine2D, IdentityTransform, blended_transform_factory

from calib_hw.data.signal import target_name, target_noun
from calib_hw.models.formulas import decay
from calib_hw.models.result import Fit
from calib_hw.report.page import Section
from calib_hw.report.panel import Panel
from calib_hw.report.style import BLACK, BLUE, RED, add_legend, new_figure
from calib_hw.signals.result import SignalResult
from calib_hw.signals.scans import Scan

_BAND = "#E4E4E4"
_FEW, _TILES_A_ROW = 9, 7
_PITCH = np.array([1.14, 1.34])  # from one tile to the next, across and down, in the size of a tile
_FRAME = 1.08 * np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) - 0.04


def counts_section(result: SignalResult, title: str) -> Section:
    scans = result.quantity.scans
    text = (
        "Dots are the counts, with their standard errors. A red title marks a value that should not be used."
    )
    if any(scan.kind != "decay" for scan in scans.values()):
        text += (
            " Each dot has its own length and analysis phase, so the fit is drawn as a dash at each dot. The "
            "band is the range that the fitted fringe sweeps. Most shots are in its middle, where the fringe "
            "is steepest."
        )
    return Section(
        title, [text], {f"counts_{name}": _tiles(result, name, scan) for name, scan in scans.items()}
    )


def _tiles(result: SignalResult, name: str, scan: Scan) -> Figure:
    targets = result.signal.targets
    few = len(targets) <= _FEW
    columns = min(len(targets), 3 if few else _TILES_A_ROW)
    rows = -(-len(targets) // columns)
    figure, axes = new_figure(height=1.1 + rows * (2.4 if few else 0.85))
    logarithm = SymmetricalLogTransform(10, scan.shortest, 0.4)
    [width] = logarithm.transform(np.array([scan.longest]))
    to_tile = blended_transform_factory(logarithm, IdentityTransform()) + Affine2D().scale(1 / width, 1)
    for index, (target, [search, *_]) in enumerate(zip(targets, result.readings, strict=True)):
        left, bottom = _PITCH * [index % columns, -(index // columns)]
        place, label = to_tile + (Affine2D().translate(left, bottom) + axes.transData), target_name(target)
        axes.add_artist(
            Polygon(_FRAME + np.array([left, bottom]), fill=False, color="#CCCCCC", linewidth=0.5)
        )
        colour = BLACK if search.values[result.signal.quantity].ok else RED
        axes.text(left + 0.5, bottom + 1.08, label, ha="center", size=8, color=colour)
        for artist in (
            _marks(axes, f"{target_noun(target)} {label}", fit, scan, 3.5 if few else 1.5)
            if (fit := search.fits[name])
            else ()
        ):
            artist.set(transform=place, in_layout=False)
            axes.add_artist(artist)
    lengths = np.r_[
        0, 10.0 ** np.arange(np.ceil(np.log10(2 * scan.shortest)), np.log10(scan.longest), 2 - few)
    ]
    across = _PITCH[0] * np.arange(columns)[:, None] + logarithm.transform(lengths) / width
    axes.set_xticks(across.ravel(), [f"{length:g}" for length in lengths] * columns, size=8)
    axes.set_yticks(
        (np.array([0, 1]) - _PITCH[1] * np.arange(rows)[:, None]).ravel(), ["0", "1"] * rows, size=8
    )
    axes.set(xlim=(-0.06, _PITCH[0] * (columns - 1) + 1.06), ylim=(-_PITCH[1] * (rows - 1) - 0.06, 1.25))
    axes.set_xlabel("Wait (µs)" if scan.waits else f"Repetitions, in the scan '{name}'")
    axes.set_ylabel(f"Share of outcome {scan.outcomes[1]}")
    axes.spines[:].set_visible(False)
    keys = [
        Line2D([], [], marker="o", linestyle="", color=BLUE, ms=3.5, label="counts"),
        Line2D([], [], color=BLACK, label="fit"),
    ]
    band = Patch(color=_BAND, label="range of the fitted fringe")
    add_legend(figure, first=keys if scan.kind == "decay" else [*keys, band])
    return figure


def _marks(panel: Panel, name: str, fit: Fit, scan: Scan, size: float) -> Iterator[Artist]:
    """The artists of one tile, which are also entered in the panel's table."""
    points, p = fit.curve.points, {name: np.array(each.value) for name, each in fit.parameters.items()}
    fine = np.r_[0, np.geomspace(scan.shortest / 4, scan.longest, 30)]
    reach, dots = p["amplitude"] * decay(fine, **p), dict[str, Any](linestyle="", zorder=3)
    if scan.kind == "decay":
        curve = p["offset"] + reach
        panel.enter("line", f"{name}: fit", x=fine, y=curve)
        yield Line2D(fine, curve, color=BLACK, linewidth=0.8)
    else:
        edge = np.c_[np.r_[fine, fine[::-1]], p["offset"] + np.r_[reach, reach[::-1] * (2 * p["axial"] - 1)]]
        yield Polygon(edge, color=_BAND, linewidth=0)
        fitted = fit.predict(points.x, points.phases)
        panel.enter("points", f"{name}: fit", x=points.x, y=fitted)
        yield Line2D(points.x, fitted, marker="_", color=BLACK, ms=2.2 * size, mew=size / 4, **dots)
    # One line that is broken after each bar draws much faster than a line for each.
    ends = points.shares[:, None] + np.outer(points.errors, [-1, 1, np.nan])
    panel.enter("points", f"{name}: counts", x=points.x, y=points.shares, y_low=ends[:, 0], y_high=ends[:, 1])
    yield Line2D(np.repeat(points.x, 3), ends.ravel(), color=BLUE, linewidth=size / 5)
    yield Line2D(points.x, points.shares, marker="o", color=BLUE, ms=size, mew=0, **dots)
