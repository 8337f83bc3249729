"""A map of a chip, on which qubits or couplers are coloured by a value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from calib_hw.data.store.records import ChipLayout
from calib_hw.report.style import RED, new_figure

_UNUSED, _RIM = "#CCCCCC", "#555555"


def chip_map(
    chip: ChipLayout,
    values: Mapping[Any, float],
    label: str,
    *,
    signed: bool = False,
    names: Mapping[int, object] | None = None,
) -> Figure:
    """``values`` are by qubit, as (3,), or by pair. NaN marks a failure.

    Args:
        signed: Whether the colours should part at zero, if the values lie on both sides of it.
        names: What is written on each qubit, in place of its number.
    """
    figure, axes = new_figure(height=6.4)
    places, known = np.array(chip.coordinates), [value for value in values.values() if np.isfinite(value)]
    if signed and min(known) < 0 < max(known):
        scale = ScalarMappable(CenteredNorm(halfrange=np.abs(known).max()), "BrBG")
    else:
        scale = ScalarMappable(Normalize(min(known), max(known)), "YlGn")
    colours: dict[str, Any] = {"cmap": scale.cmap, "norm": scale.norm}
    figure.colorbar(scale, ax=axes, label=label, shrink=0.7)
    axes.add_collection(LineCollection(list(places[chip.edges]), colors=_UNUSED, zorder=0, label="_couplers"))
    axes.scatter(*places.T, s=30, color=_UNUSED, label="_qubits, in order")
    pairs = {site: value for site, value in values.items() if len(site) > 1}
    if pairs:
        lines, own = [places[list(site)] for site in pairs], np.array([*pairs.values()])
        axes.add_collection(
            LineCollection(lines, colors=np.where(np.isnan(own), RED, _RIM), linewidths=9, zorder=1)
        )
        axes.add_collection(
            LineCollection(lines, array=own, linewidths=8, zorder=1, label="_pairs", **colours)
        )
    qubits = sorted({qubit for site in values for qubit in site})
    own, size = np.array([values.get((qubit,), np.nan) for qubit in qubits]), 170 if pairs else 290
    has_value, at = np.isfinite(own), places[qubits]
    axes.scatter(
        *at[~has_value].T, s=size, color="white", edgecolors=_RIM if pairs else RED, label="_no value"
    )
    axes.scatter(*at[has_value].T, s=size, c=own[has_value], edgecolors=_RIM, linewidths=0.5, **colours)
    for qubit, place, value in zip(qubits, at, own, strict=True):
        ink = "white" if np.isfinite(value) and np.mean(scale.to_rgba(value)[:3]) < 0.5 else "black"
        axes.text(
            *place,
            names[qubit] if names else qubit,
            ha="center",
            va="center",
            size=6 if pairs else 7,
            color=ink,
        )
    axes.invert_yaxis()
    axes.set_axis_off()
    return figure
