"""The section of a report that ranks copies of a sensor on a map of the chip."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from calib_hw.calibration.copies import SensorCopy, ranked, tied_with_best
from calib_hw.data.store.records import ChipLayout
from calib_hw.report.page import PageTable, Section
from calib_hw.report.style import RED, new_figure
from calib_hw.verdict import Row, Verdict
from calib_hw.wording import between, listed, with_error


def with_copies(verdict: Verdict, copies: Sequence[SensorCopy], shown: int) -> Verdict:
    """The verdict of copy ``shown``, with its place among the others."""
    values = [copy.sensitivity.mean for copy in copies if copy.sensitivity]
    best, ties = ranked(copies)[0], sorted(copy.index for copy in tied_with_best(copies))
    spread = f"F from {min(values):.3g} to {max(values):.3g}"
    qubits = f"qubit{'s' * (len(best.qubits) > 1)} {listed(best.qubits, 8)}"
    tied = (f"{len(ties)} of the others", f"copy {listed(ties)}") if ties else ("none", "")
    rows = (
        Row("Copies calibrated", f"{len(values)} of {len(copies)}", spread),
        Row("Best copy", str(best.index), f"on {qubits}"),
        Row("Tied with it", *tied),
    )
    notes = [f"The errors of F, and the claims, allow for the choice of copy {shown} among {len(copies)}."]
    if drifted := [copy.index for copy in copies if copy.drifted]:
        notes.append(f"Shards differ beyond shot noise, and were pooled, for copy {listed(drifted, 20)}.")
    return Verdict(verdict.headline, verdict.rows + rows, (*notes, *verdict.notes))


def chip_section(copies: Sequence[SensorCopy], chip: ChipLayout | None) -> Section:
    """``chip`` is None for the ideal simulator."""
    rows, ties = [], tied_with_best(copies)
    for rank, copy in enumerate(ranked(copies), start=1):
        figures = ["", ""]
        if copy.sensitivity and copy.calibration:
            figures = [
                with_error(copy.sensitivity.mean, copy.sensitivity.stderr),
                "; ".join(between(*axis.range) for axis in copy.calibration.domain.axes),
            ]
        marks = ["tied with the best"] * (copy in ties) + ["drifted"] * copy.drifted
        remark = copy.failure or ", ".join(marks)
        rows.append([rank, copy.index, ", ".join(map(str, copy.qubits)), *figures, remark])
    text = [
        "Copies are ranked by the lower confidence limit of their Fisher information in mid-range, so a "
        "precise figure can outrank a higher one. Each error here is that of one copy alone."
    ]
    if any(copy.calibration and len(copy.calibration.domain) > 1 for copy in copies):
        text[0] += " For p unknowns, the figure is the pth root of the Fisher matrix's determinant."
    if chip:
        text[0] += " On the map, each qubit bears the number of its copy."
    table = PageTable(["Rank", "Copy", "Qubits", "Fisher information", "Range", "Remarks"], rows)
    return Section("Copies", text, {"chip": chip_figure(copies, chip)} if chip else {}, [table])


def chip_figure(copies: Sequence[SensorCopy], chip: ChipLayout) -> Figure:
    figure, axes = new_figure(height=6.4)
    places = np.array(chip.coordinates)
    axes.add_collection(
        LineCollection(list(places[chip.edges]), colors="#CCCCCC", zorder=0, label="_couplers")
    )
    axes.scatter(*places.T, s=30, color="#CCCCCC", label="_qubits, in order")
    working = [(qubit, copy.sensitivity.mean) for copy in copies if copy.sensitivity for qubit in copy.qubits]
    qubits, values = map(np.array, zip(*working, strict=True))
    dots = axes.scatter(*places[qubits].T, c=values, s=290, cmap="YlGn", edgecolors="#555555", linewidths=0.5)
    figure.colorbar(dots, ax=axes, label="Fisher information per shot", shrink=0.7)
    failed = [qubit for copy in copies if copy.failure for qubit in copy.qubits]
    axes.scatter(*places[failed].T, s=290, color="white", edgecolors=RED)
    for copy in copies:
        dark = copy.sensitivity and dots.norm(copy.sensitivity.mean) > 0.6
        for x, y in places[list(copy.qubits)]:
            axes.text(x, y, copy.index, ha="center", va="center", size=7, color="white" if dark else "black")
    axes.invert_yaxis()
    axes.set_axis_off()
    return figure
