"""What a signal job found, in a sentence, a small table and its caveats."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from calib_hw.data.signal import target_noun
from calib_hw.signals.result import MIRRORED, SignalResult
from calib_hw.verdict import Row, Verdict
from calib_hw.wording import Amount, counted, listed, two_digits, with_error

WORDS = {
    "detuning": "detuning",
    "t2_star": "T2*",
    "t1": "T1",
    "zz": "ZZ shift",
    "sx_angle": "sx angle error",
    "cz_phase": "CZ phase error",
    "first_phase": "first qubit's phase",
    "second_phase": "second qubit's phase",
    "phase": "circuit's phase",
}
# The unit in which each SI unit is shown, and its size.
SHOWN = {"Hz": ("kHz", 1e3), "s": ("µs", 1e-6), "rad": ("mrad", 1e-3)}
_MOST_ROWS = 12
_WIDENED = 1.5  # a convention: an interval that is widened less than this needs no remark


def amount(row: Any) -> str:
    """A row's value with its error and unit, such as ``23.114 ± 0.046 kHz``."""
    unit, size = SHOWN[row.unit]
    if row.high == np.inf:
        return f"over {two_digits(row.low / size)} {unit}"
    return with_error(row.value / size, row.stderr / size, unit) if np.isfinite(row.value) else "unknown"


def error(value: float, unit: str) -> str:
    """A standard error or the like, such as ``46 Hz``."""
    shown, size = (unit, 1) if unit == "Hz" else SHOWN[unit]
    return f"{two_digits(value / size)} {shown}"


def planted(row: Any) -> str:
    """To the digits of the value beside it. Empty where nothing was planted."""
    unit, size = SHOWN[row.unit]
    if not np.isfinite(truth := getattr(row, "planted", np.nan)):
        return ""
    decimals = max(1 - int(np.floor(np.log10(row.stderr / size))), 0) if row.ok else 3
    return Amount.of(f"{truth / size:z.{decimals}f}", truth / size, None, unit)


def signal_verdict(result: SignalResult) -> Verdict:
    table, name = result.table, result.signal.quantity
    leading, noun = table[table.quantity == name], target_noun(result.signal.targets[0])
    good = leading[leading.ok]
    if len(leading) == 1:
        found = f"is {amount(good.iloc[0])}" if len(good) else "was not found"
        headline = f"The {WORDS[name]} of {noun} {leading.qubits.iloc[0]} {found}."
    else:
        how_well = (
            f", to a median error of {error(good.stderr.median(), good.unit.iloc[0])}" if len(good) else ""
        )
        headline = f"The {WORDS[name]} was found on {len(good)} of {counted(len(leading), noun)}{how_well}."
    rows = _each_value(table, noun) if len(table) <= _MOST_ROWS else _medians(table)
    search = [each.shots for each in result.rounds if not each.is_reading]
    cost = Row("Shots", f"{sum(search):,}", f"for each {noun}, in {counted(len(search), 'round')}")
    if len(table) > _MOST_ROWS:
        rows = iter([*rows, Row("Every value", "signal.csv", "in the run's folder")])
    return Verdict(headline, (*rows, cost, *_tracking_rows(result)), tuple(_notes(result, good, noun)))


def _each_value(table: pd.DataFrame, noun: str) -> Iterator[Row]:
    for row in table.itertuples():
        remarks = ["do not use"] * (not row.ok) + [f"planted: {planted(row)}"] * bool(planted(row))
        yield Row(f"{noun.capitalize()} {row.qubits}, {WORDS[row.quantity]}", amount(row), "; ".join(remarks))


def _medians(table: pd.DataFrame) -> Iterator[Row]:
    for name, own in table[table.ok].groupby("quantity", sort=False):
        unit, size = SHOWN[own.unit.iloc[0]]
        low, middle, high = (f"{value:.3g}" for value in own.value.quantile([0, 0.5, 1]) / size)
        yield Row(f"Median {WORDS[name]}", f"{middle} {unit}", f"from {low} to {high} {unit}, on {len(own)}")
    if "planted" in table and len(known := table[table.ok & table.planted.notna()]):
        covered, missed = (
            known.planted.between(known.low, known.high).sum(),
            (known.value - known.planted).abs(),
        )
        yield Row("Planted value covered", f"{covered} of {len(known)}", "by the 95% intervals")
        yield Row("Distance from it", error(missed.median(), known.unit.iloc[0]), "the median")


def _tracking_rows(result: SignalResult) -> Iterator[Row]:
    own = result.series[result.series.quantity == result.signal.quantity]
    if own.empty:
        return
    good, hours = own[own.ok], (own.time.max() - own.time.min()).total_seconds() / 3600
    yield Row(
        "Readings",
        str(own.reading.max()),
        f"of {own.shots.max():,} shots, over {hours:.2g} hours" if hours else "",
    )
    if len(good):
        yield Row("Error of a reading", error(good.stderr.median(), good.unit.iloc[0]), "the median")
    if len(good) and len(result.signal.targets) == 1:
        yield Row("Latest reading", amount(good.iloc[-1]), f"at {good.time.iloc[-1]:%Y-%m-%d %H:%M} UTC")
    several = len(result.signal.targets) > 1
    when = [f"{row.qubits} at " * several + f"{row.time:%H:%M}" for row in own[own.jump].itertuples()]
    if np.isfinite(least := result.least_jump):
        seen = f"seen {'on' if several else 'at'} {listed(when, 4)} UTC" if when else ""
        yield Row(f"Jumps over {error(least, own.unit.iloc[0])}", str(len(when)), seen)


def _notes(result: SignalResult, good: pd.DataFrame, noun: str) -> Iterator[str]:
    def named(rows: pd.DataFrame) -> str:
        names = rows.qubits.unique()
        return f"{noun}{'s' * (len(names) > 1)} {listed(names, 12)}"

    table, signal = result.table, result.signal
    # Where the signal itself failed, what comes with it fails for the same reason.
    failed = table[~table.ok & ((table.quantity == signal.quantity) | table.qubits.isin(good.qubits))]
    for (name, reason), rows in failed.groupby(["quantity", "reason"], sort=False):
        yield f"Do not use the {WORDS[name]} of {named(rows)}. {reason}"
    if len(wide := good[good.widening > _WIDENED]):
        yield (
            f"The counts of {named(wide)} scatter beyond shot noise, as from drift between rounds. "
            "Each value is a mean over the shots, and its interval is widened to match."
        )
    if result.is_mirrored:
        yield MIRRORED
    if signal.precision and len(short := good[good.stderr > signal.precision]):
        yield f"The error is still over {error(signal.precision, good.unit.iloc[0])} on {named(short)}."
    readings = result.series[result.series.quantity == signal.quantity]
    if len(lost := readings[~readings.ok.astype(bool)]):
        yield f"The signal was lost in {len(lost)} of {len(readings)} readings, on {named(lost)}."
