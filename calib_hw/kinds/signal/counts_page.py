"""The figure of each target's counts with its fit, in tiles.

All tiles share one set of axes, because a hundred of matplotlib's take seconds to draw. The artists keep the
true lengths and shares, which a transform carries to their tile.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon
from matplotlib.scale import SymmetricalLogTransform
from matplotlib.transforms import Affine2D, IdentityTransform, Transform, blended_transform_factory

from calib_hw.data.arrays import Floats
from calib_hw.data.signal import target_name, target_noun
from calib_hw.models.formulas import decay
from calib_hw.models.points import Points
from calib_hw.report.page import Section
from calib_hw.report.panel import Panel
from calib_hw.report.style import BLACK, BLUE, RED, add_legend, new_figure
from calib_hw.signals.counts import points_of
from calib_hw.signals.fits import ScanFit
from calib_hw.signals.result import SignalResult
from calib_hw.signals.scans import Scan

_BAND = "#E4E4E4"
# Up to this many targets get large tiles, three to a row.
_FEW = 9
# With more, a tile is too small to read at the page's width.
_TILES_A_ROW = 7
_PITCH = np.array([1.14, 1.34])  # from one tile to the next, across and down, in the size of a tile
_FRAME = 1.08 * np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) - 0.04


def counts_section(result: SignalResult, title: str) -> Section:
    scans = result.quantity.scans_of(result.signal)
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
    are_few = len(targets) <= _FEW
    columns = min(len(targets), 3 if are_few else _TILES_A_ROW)
    rows = -(-len(targets) // columns)
    figure, axes = new_figure(height=1.1 + rows * (2.4 if are_few else 0.85))
    logarithm = SymmetricalLogTransform(10, scan.shortest, 0.4)
    [width] = logarithm.transform(np.array([scan.longest]))
    to_tile = blended_transform_factory(logarithm, IdentityTransform()) + Affine2D().scale(1 / width, 1)
    leading = result.leading(result.table)
    usable = set(leading.qubits[leading.ok])
    for index, (target, [search, *_]) in enumerate(zip(targets, result.fits, strict=True)):
        corner = _PITCH * [index % columns, -(index // columns)]
        title = target_name(target)
        axes.add_artist(Polygon(_FRAME + corner, fill=False, color="#CCCCCC", linewidth=0.5))
        colour = BLACK if title in usable else RED
        axes.text(corner[0] + 0.5, corner[1] + 1.08, title, ha="center", size=8, color=colour)
        if name not in search.scans:
            continue
        points, _ = points_of([taken.of_target(index) for taken in result.search], name, scan)
        place = to_tile + (Affine2D().translate(*corner) + axes.transData)
        label = f"{target_noun(target)} {title}"
        fit = search.scans[name]
        fitted = fit.predicted(scan, points, {taken.number: taken.shots for taken in result.search})
        for artist in _marks(axes, label, scan, points, fit, fitted, 3.5 if are_few else 1.5):
            artist.set(transform=place, in_layout=False)
            axes.add_artist(artist)

    _scales(axes, scan, to_tile, rows, columns, decades=1 if are_few else 2)
    axes.set_xlabel("Wait (µs)" if scan.waits else f"Repetitions, in the scan '{name}'")
    axes.set_ylabel(f"Share of outcome {scan.outcomes[1]}")
    keys: list[Artist] = [
        Line2D([], [], marker="o", linestyle="", color=BLUE, ms=3.5, label="counts"),
        Line2D([], [], color=BLACK, label="fit"),
    ]
    if scan.kind != "decay":
        keys.append(Patch(color=_BAND, label="range of the fitted fringe"))
    add_legend(figure, first=keys)
    return figure


def _scales(axes: Panel, scan: Scan, to_tile: Transform, rows: int, columns: int, *, decades: int) -> None:
    """Ticks under each column of tiles, so many ``decades`` apart, and beside each row."""
    powers = np.arange(np.ceil(np.log10(2 * scan.shortest)), np.log10(scan.longest), decades)
    lengths = np.r_[0, 10.0**powers]
    within = to_tile.transform(np.c_[lengths, lengths])[:, 0]
    across = _PITCH[0] * np.arange(columns)[:, None] + within
    down = np.array([0, 1]) - _PITCH[1] * np.arange(rows)[:, None]
    axes.set_xticks(across.ravel(), [f"{length:g}" for length in lengths] * columns, size=8)
    axes.set_yticks(down.ravel(), ["0", "1"] * rows, size=8)
    axes.set(xlim=(-0.06, _PITCH[0] * (columns - 1) + 1.06), ylim=(-_PITCH[1] * (rows - 1) - 0.06, 1.25))
    axes.spines[:].set_visible(False)


def _marks(
    panel: Panel, label: str, scan: Scan, points: Points, fit: ScanFit, fitted: Floats, size: float
) -> Iterator[Artist]:
    """The artists of one tile, which are also entered in the panel's table."""
    p = {name: np.array(value) for name, value in fit.values.items()}
    fine = np.r_[0, np.geomspace(scan.shortest / 4, scan.longest, 30)]
    reach = p["amplitude"] * decay(fine, **p)
    if scan.kind == "decay":
        panel.enter("line", f"{label}: fit", x=fine, y=p["offset"] + reach)
        yield Line2D(fine, p["offset"] + reach, color=BLACK, linewidth=0.8)
    else:
        edges = p["offset"] + np.r_[reach, reach[::-1] * (2 * p["axial"] - 1)]
        yield Polygon(np.c_[np.r_[fine, fine[::-1]], edges], color=_BAND, linewidth=0)
        panel.enter("points", f"{label}: fit", x=points.x, y=fitted)
        yield Line2D(points.x, fitted, ls="", marker="_", color=BLACK, ms=2.2 * size, mew=size / 4, zorder=3)
    # One line that is broken after each bar draws much faster than a line for each.
    ends = points.shares[:, None] + np.outer(points.errors, [-1, 1, np.nan])
    panel.enter(
        "points", f"{label}: counts", x=points.x, y=points.shares, y_low=ends[:, 0], y_high=ends[:, 1]
    )
    yield Line2D(np.repeat(points.x, 3), ends.ravel(), color=BLUE, linewidth=size / 5)
    yield Line2D(points.x, points.shares, ls="", marker="o", color=BLUE, ms=size, mew=0, zorder=3)
