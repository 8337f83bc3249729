"""A physical model's fit to a sweep, as a run shows it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from calib_hw.kinds.base import Analysis, Run
from calib_hw.kinds.sweep.sensor_figures import axis_label
from calib_hw.models.result import Fit
from calib_hw.report.methods.paragraph import Description
from calib_hw.report.methods.sentences import programmed_sensor
from calib_hw.report.page import PageTable, Section
from calib_hw.report.style import COLOURS, GREY, RED, add_legend, new_figure, plain
from calib_hw.values import Value
from calib_hw.verdict import Verdict
from calib_hw.wording import between

_MOST_VECTOR_POINTS = 1000  # more are drawn as an image, which keeps the page small


@dataclass(frozen=True, eq=False)
class FitAnalysis(Analysis):
    run: Run
    fit: Fit

    @property
    def fields(self) -> Mapping[str, Any]:
        return {"fit": self.fit}

    @property
    def findings(self) -> Verdict:
        return self.fit.findings

    def values(self) -> Iterator[Value]:
        for name, fitted in self.fit.parameters.items():
            numbers = fitted.value, fitted.stderr, fitted.low, fitted.high
            yield Value(*numbers, fitted.unit, fitted.reason, fitted.widening, quantity=f"fitted {name}")

    def summary(self) -> dict[str, Any]:
        return {"fit": self.fit.summary()}

    def sections(self) -> Iterator[Section]:
        yield fit_section(self.fit)

    def description(self) -> Description:
        curve = self.fit.curve
        sentence = (
            f"The probability of outcome {curve.points.outcome} was fitted as {curve.model.equation}, by the "
            "maximum of the binomial likelihood; errors are widened for scatter beyond shot noise."
        )
        sensor = programmed_sensor(self.run.origin, self.run.provenance)
        return sensor + Description(sentences={"analysis": sentence})


def fit_section(fit: Fit) -> Section:
    points = fit.curve.points
    text = [
        f"The probability of outcome {points.outcome} was fitted as {fit.curve.model.equation}."
        + " φ is each circuit's analysis phase." * fit.curve.model.phased,
        f"The fit is the maximum of the binomial likelihood of {points.shots.sum():,} shots at "
        f"{len(points.x):,} points. ± is one standard error. Errors and intervals are widened for scatter "
        "beyond shot noise. Residuals are in standard errors of shot noise, so most should lie within ± 2.",
    ]
    rows = []
    for name, each in fit.parameters.items():
        is_bounded = each.low < each.high < np.inf
        interval = between(each.low, each.high, 100 * (each.high - each.low)) if is_bounded else ""
        rows.append([name, each, interval, "" if each.ok else "do not use"])
    table = PageTable(["Parameter", "Value", "95% interval", ""], rows)
    figures = {"fit": (_curves, _maps)[len(points.axes) - 1](fit)} if len(points.axes) <= 2 else {}
    return Section(f"The {fit.model} fit", text, figures, [table])


def _curves(fit: Fit) -> Figure:
    points = fit.curve.points
    figure, (above, below) = new_figure(rows=2, height=4.6, sharex=True, height_ratios=[3, 1])
    fine = np.union1d(np.linspace(points.x[0], points.x[-1], 2000), points.x)
    errors, phases = points.errors, np.unique(points.phases)
    for index, phase in enumerate(phases):
        own, colour = points.phases == phase, COLOURS[index % len(COLOURS)]
        dots: dict[str, Any] = {
            "color": colour,
            "markersize": 3.5,
            "rasterized": len(own) > _MOST_VECTOR_POINTS,
        }
        label = f"φ = {phase:.3g}" if len(phases) > 1 else "counts"
        above.dots(points.x[own], points.shares[own], errors[own], linewidth=0.8, label=label, **dots)
        above.line(
            fine,
            fit.predict(fine, phase),
            color=colour,
            linewidth=1,
            label=f"_fit: {label}" if len(phases) > 1 else "fit",
        )
        below.dots(points.x[own], fit.residuals[own], marker="o", label=f"_residual: {label}", **dots)
    if len(fit.left_out.x):
        above.dots(fit.left_out.x, fit.left_out.shares, marker="x", color=RED, label="left out")
    below.span("y", -2, 2, color=GREY, alpha=0.15)
    above.set_ylabel(plain(f"Share of outcome {points.outcome}"))
    [axis] = points.axes
    below.set(xlabel=axis_label(axis.name, axis), ylabel="Residual (σ)")
    below.margins(y=0.15)
    add_legend(figure, title=_title(fit))
    return figure


def _maps(fit: Fit) -> Figure:
    points, largest = fit.curve.points, max(np.abs(fit.residuals).max(), 3)
    figure, panels = new_figure(3, height=3.8, sharex=True, sharey=True)
    (rows, row), (columns, column) = (np.unique(each, return_inverse=True) for each in points.settings.T)
    up, across = points.axes
    shares = {"vmin": points.shares.min(), "vmax": points.shares.max()}
    layers = [
        (plain(f"Share of outcome {points.outcome}"), points.shares, shares),
        ("Fit", fit.predict(points.settings), shares),
        ("Residual (σ)", fit.residuals, {"vmin": -largest, "vmax": largest, "cmap": "RdBu_r"}),
    ]
    for axes, (title, values, colours) in zip(panels, layers, strict=True):
        if len(rows) * len(columns) <= 2 * len(values):
            grid = np.full((len(rows), len(columns)), np.nan)
            grid[row, column] = values
            drawn = axes.colour_map(columns, rows, grid, title, **colours)
        else:
            drawn = axes.coloured_dots(
                columns[column], rows[row], values, title, s=12, rasterized=True, **colours
            )
        figure.colorbar(drawn, ax=axes, location="top", label=title)
        axes.set_xlabel(axis_label(across.name, across))
    panels[0].set_ylabel(axis_label(up.name, up))
    figure.suptitle(_title(fit), size=10)
    return figure


def _title(fit: Fit) -> str:
    return plain(fill(fit.findings.headline, 105))
