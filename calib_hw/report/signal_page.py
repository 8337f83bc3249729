"""The sections of a report on a signal: its map and table, its course in time, and the counts behind it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calib_hw.data.signal import target_name
from calib_hw.data.store.records import ChipLayout
from calib_hw.models.formulas import decay
from calib_hw.models.result import Fit
from calib_hw.report.chip_map import chip_map
from calib_hw.report.page import PageTable, Section
from calib_hw.report.signal_verdict import SHOWN, WORDS, amount, planted
from calib_hw.report.style import BLACK, BLUE, COLOURS, GREY, RED, add_legend, new_figure, plain_log_ticks
from calib_hw.signals.result import SignalResult
from calib_hw.signals.scans import Scan
from calib_hw.wording import between, counted

_PANELS_A_ROW, _MOST_TRACKS = 7, 6


def signal_sections(result: SignalResult, chip: ChipLayout | None) -> Iterator[Section]:
    yield _values(result, chip)
    if len(result.series):
        yield _tracking(result)
    if not result.signal.probe:
        yield counts_section(result, "Counts and fits")


def counts_section(result: SignalResult, title: str) -> Section:
    text = (
        "Dots are the counts, with their standard errors, and dashes are the fit. Each dot has an analysis "
        "phase or a length of its own, so the fit is not one curve; the band is the range that its fringe "
        "sweeps. Most shots are at the middle of that band, where the fringe is steepest. A red title means: "
        "do not use."
    )
    scans = result.quantity.scans
    if all(scan.kind == "decay" for scan in scans.values()):
        text = "Dots are the counts, with their standard errors. A red title means: do not use."
    figures = {f"counts_{name}": _counts_figure(result, name, scan) for name, scan in scans.items()}
    return Section(title, [text], figures)


def _label(quantity: str, unit: str) -> str:
    return f"{WORDS[quantity][0].upper()}{WORDS[quantity][1:]} ({SHOWN[unit][0]})"


def _values(result: SignalResult, chip: ChipLayout | None) -> Section:
    table, signal, figures = result.table, result.signal, {}
    text = ["± is one standard error. Every value is fitted to all the rounds of its search together."]
    if len(signal.groups) > 1:
        text[0] += (
            f" The shots were taken in {counted(len(signal.groups), 'group')}, so that no neighbours ran "
            f"together."
        )
    for name, own in table.groupby("quantity", sort=False):
        if chip and len(own) > 1 and own.ok.any() and not name.endswith(("first_phase", "second_phase")):
            unit = own.unit.iloc[0]
            sites = (tuple(map(int, each.split("-"))) for each in own.qubits)
            values = dict(zip(sites, own.value.where(own.ok) / SHOWN[unit][1], strict=True))
            figures[f"{name}_map"] = chip_map(chip, values, _label(name, unit), signed=unit != "s")
    if figures:
        text[0] += " On the map, red marks what should not be used."
    rehearsed, rows = "planted" in table, []
    for row in table.itertuples():
        size = SHOWN[row.unit][1]
        interval = (
            between(row.low / size, row.high / size, 10 * (row.high - row.low) / size) if row.ok else ""
        )
        rows.append(
            [row.qubits, WORDS[row.quantity], amount(row), interval, *[planted(row)] * rehearsed, row.reason]
        )
    header = ["Qubits", "Quantity", "Value", "95% interval", *["Planted"] * rehearsed, "Why not to use it"]
    return Section(
        "Values",
        text,
        figures,
        [PageTable(header, rows, name="signal", caption="The values, ± one standard error.")],
    )


def _tracking(result: SignalResult) -> Section:
    series = result.series[result.series.quantity == result.signal.quantity]
    # Of a whole chip, those that moved most.
    spread = series[series.ok].groupby("qubits", sort=False).value.std().fillna(0)
    shown, unit = spread.nlargest(_MOST_TRACKS).index, series.unit.iloc[0]
    label, size, start = _label(result.signal.quantity, unit), SHOWN[unit][1], series.time.min()
    text = [
        "Each reading is fitted by itself, and is drawn with its 95% interval at the time when its shots "
        "ran. The Allan deviation says how much the mean over a time τ changes from one such time to the "
        "next. While it follows the line of shot noise, averaging for longer helps; where it turns up, the "
        "signal moves."
    ]
    if len(shown) < len(spread):
        text.append(
            f"These are the {len(shown)} of {len(spread)} that moved most. series.csv holds them all."
        )
    if shown.empty:
        return Section("Against time", ["No reading found the signal."])
    course, panels = new_figure(rows=len(shown), height=1.6 + 1.6 * len(shown), sharex=True, squeeze=False)
    stability, axes = new_figure()
    for name, [panel], colour in zip(shown, panels, COLOURS, strict=False):
        own = series[series.qubits == name].assign(
            hours=lambda rows: (rows.time - start).dt.total_seconds() / 3600
        )
        good = own[own.ok]
        bars = np.abs(good[["low", "high"]].to_numpy().T - good.value.to_numpy()) / size
        panel.errorbar(
            good.hours,
            good.value / size,
            bars,
            fmt="o",
            markersize=3,
            linewidth=0.8,
            color=BLUE,
            label="reading",
        )
        if "planted" in own:
            panel.plot(own.hours, own.planted / size, color=BLACK, linewidth=0.7, label="planted")
        for kind, hours, shade in (("jump", own.hours[own.jump], RED), ("lost", own.hours[~own.ok], GREY)):
            for hour in hours:
                panel.axvline(hour, color=shade, linestyle=":", linewidth=1, label=kind)
        panel.set_ylabel(label if len(shown) == 1 else f"{name}: {label}".replace(" (", "\n("))
        allan = result.allan[result.allan.qubits == name]
        minutes = allan.tau / 60
        axes.errorbar(
            minutes,
            allan.deviation / size,
            allan.stderr / size,
            fmt="o-",
            color=colour,
            label=f"qubits {name}",
        )
        axes.plot(minutes, allan.shot_noise / size, "--", color=colour, linewidth=1, label="shot noise")
    panels[-1, 0].set_xlabel(f"Hours since {start:%Y-%m-%d %H:%M} UTC")
    add_legend(course)
    if result.allan.empty:
        return Section("Against time", text, {"series": course})
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="Averaging time τ (min)",
        ylabel=f"Allan deviation ({SHOWN[unit][0]})",
    )
    plain_log_ticks(axes.xaxis)
    plain_log_ticks(axes.yaxis)
    add_legend(stability, 4)
    return Section("Against time", text, {"series": course, "allan_deviation": stability})


def _counts_figure(result: SignalResult, name: str, scan: Scan) -> Figure:
    targets = result.signal.targets
    columns = min(len(targets), 3 if len(targets) <= 9 else _PANELS_A_ROW)
    rows, few = -(-len(targets) // columns), len(targets) <= 9
    height = 0.8 + rows * (2.2 if few else 0.85)
    # To lay out a hundred panels by their labels would take many seconds, and these are all alike.
    margins = {"left": 0.09, "right": 0.99, "bottom": 0.6 / height, "top": 1 - 0.25 / height}
    spacing = margins | {"wspace": 0.1, "hspace": 0.35}
    figure, panels = new_figure(
        columns, rows=rows, height=height, squeeze=False, gridspec_kw=None if few else spacing
    )
    ticks = [
        0,
        *10.0 ** np.arange(np.ceil(np.log10(2 * scan.shortest)), np.log10(scan.longest), 1 if few else 2),
    ]
    for index, axes in enumerate(panels.flat):
        if index >= len(targets):
            axes.remove()
            continue
        search = result.readings[index][0]
        if fit := search.fits[name]:
            _draw_fit(axes, fit, scan, size=3.5 if few else 1.5)
        colour = BLACK if search.values[result.signal.quantity].ok else RED
        axes.text(
            0.5,
            1.03,
            target_name(targets[index]),
            transform=axes.transAxes,
            ha="center",
            size=8,
            color=colour,
        )
        axes.set_xscale("symlog", linthresh=scan.shortest, linscale=0.4)
        axes.set(xlim=(-scan.shortest / 3, 1.3 * scan.longest), ylim=(-0.03, 1.03))
        shown = ticks if index + columns >= len(targets) else []
        axes.set_xticks(shown, [f"{tick:g}" for tick in shown], size=8)
        axes.set_yticks(
            [] if index % columns else [0, 0.5, 1], ["0", "0.5", "1"] * (not index % columns), size=8
        )
    figure.supxlabel("Wait (µs)" if scan.waits else f"Repetitions, in the scan '{name}'", size=10)
    figure.supylabel(f"Share of outcome {scan.outcomes[1]}", size=10)
    return figure


def _draw_fit(axes: Axes, fit: Fit, scan: Scan, size: float) -> None:
    points, p = fit.curve.points, {name: np.array(each.value) for name, each in fit.parameters.items()}
    fine = np.r_[0, np.geomspace(scan.shortest / 4, scan.longest, 40)]
    reach = p["amplitude"] * decay(fine, **p)
    if scan.kind == "decay":
        axes.plot(fine, p["offset"] + reach, color=BLACK, linewidth=0.8, label="fit")
    else:
        lowest = p["offset"] + reach * (2 * p["axial"] - 1)
        axes.fill_between(fine, lowest, p["offset"] + reach, color=GREY, alpha=0.2, linewidth=0)
        fitted = fit.predict(points.x, points.phases)
        axes.plot(
            points.x, fitted, "_", color=BLACK, markersize=2.2 * size, markeredgewidth=size / 4, label="fit"
        )
    axes.vlines(
        points.x, points.shares - points.errors, points.shares + points.errors, color=BLUE, linewidth=size / 5
    )
    axes.plot(points.x, points.shares, "o", color=BLUE, markersize=size, markeredgewidth=0, label="counts")
