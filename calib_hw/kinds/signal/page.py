"""The sections of a report on a signal: its map and table, its course in time, and the counts behind it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from calib_hw.data.signal import target_noun
from calib_hw.data.store.records import ChipLayout
from calib_hw.kinds.signal.counts_page import counts_section
from calib_hw.kinds.signal.verdict import SHOWN, WORDS, amount, planted
from calib_hw.report.chip_map import chip_map
from calib_hw.report.page import PageTable, Section
from calib_hw.report.style import BLACK, BLUE, COLOURS, GREY, RED, add_legend, new_figure, plain_log_ticks
from calib_hw.signals.result import SignalResult
from calib_hw.wording import between, counted

_MOST_TRACKS = 6


def signal_sections(result: SignalResult, chip: ChipLayout | None) -> Iterator[Section]:
    yield _values(result, chip)
    if len(result.series):
        yield _tracking(result)
    if not result.signal.probe:
        yield counts_section(result, "Counts and fits")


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
        "signal moves. Jumps count too."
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
        panel.dots(
            good.hours,
            good.value / size,
            bars,
            markersize=3,
            linewidth=0.8,
            color=BLUE,
            label="reading",
        )
        if "planted" in own:
            panel.line(own.hours, own.planted / size, color=BLACK, linewidth=0.7, label="planted")
        for kind, hours, shade in (("jump", own.hours[own.jump], RED), ("lost", own.hours[~own.ok], GREY)):
            for hour in hours:
                panel.rule("x", hour, color=shade, linestyle=":", linewidth=1, label=kind)
        panel.set_ylabel(label if len(shown) == 1 else f"{name}: {label}".replace(" (", "\n("))
        allan = result.allan[result.allan.qubits == name]
        minutes = allan.tau / 60
        axes.dots(
            minutes,
            allan.deviation / size,
            allan.stderr / size,
            linestyle="-",
            color=colour,
            label=f"{target_noun(result.signal.targets[0])} {name}",
        )
        axes.line(minutes, allan.shot_noise / size, "--", color=colour, linewidth=1, label="shot noise")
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
