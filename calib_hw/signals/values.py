"""From one target's counts to its values, each with an interval and a verdict.

The error in a ZZ shift from shots in which the partner decayed, and was then misread as excited.

Such a shot has gathered only part of the phase, so it pulls the shift towards zero. If a share r of decayed
partners is misread, then kept − r · set aside are the counts without them. The shortest circuits show how
often an excited partner is misread, and the opposite mistake is rarer, since a qubit relaxes while it is
read. So r lies between zero and that rate, and the interval is made to span both.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.likelihood.likelihood import Z_95
from calib_hw.models.fitting import fit_model
from calib_hw.models.formulas import Ranges
from calib_hw.models.points import Points
from calib_hw.models.result import Fit, Parameter
from calib_hw.signals.quantities import Output, Quantity
from calib_hw.signals.scans import Scan

# Each doubt's cause and remedy. The fitter's own advise on a sweep, and nobody chose one here.
_REASONS = {
    "no signal": ("No signal is seen, as from a dead qubit.", "Check the qubit."),
    "alias": ("An alias fits about as well.", "Take more shots."),
    "out of range": ("The value is at the end of what was searched.", ""),
    "misfit": (
        "The counts fit no one steady value, as from two tones or a drift.",
        "For a drift between rounds, try 'rounds = 1'.",
    ),
    "drift": ("The frequency drifted so much that it hides the decay.", "Try 'rounds = 1'."),
    "no decay": ("Too little decay is seen.", "Raise 'longest', or take more shots."),
    "vague": ("The counts do not fix it within a factor of 3.", "Take more shots."),
}
_PERHAPS_OUTSIDE = ("no signal", "misfit", "out of range")


@dataclass(frozen=True)
class Value:
    """A signal's value in Hz, seconds or radians, with its 95% interval.

    Attributes:
        reason: Why it is not ok.
        widening: How many times the error exceeds that of shot noise, for drift or a poor fit.
    """

    value: float
    stderr: float
    low: float
    high: float
    unit: str
    reason: str = ""
    widening: float = 1.0

    @property
    def ok(self) -> bool:
        return not self.reason

    @classmethod
    def unknown(cls, unit: str, reason: str) -> Value:
        return cls(np.nan, np.nan, np.nan, np.nan, unit, reason)


def fit_scan(scan: Scan, points: Points, held: Ranges | None = None) -> Fit | None:
    """None if too few points have shots, as when a pair's partner never reads as it was prepared."""
    if len(np.unique(points.x)) < 3 or len(points.x) < 4:
        return None
    # No point is left out as stray, since one alone may show that the fringe was lost.
    return fit_model(scan.curve(points, held), scan.kind, {}, most_strays=0)


def is_found(fit: Fit | None) -> bool:
    """Whether the first unknown can be trusted, and so can guide the next round."""
    return fit is not None and fit.parameters[fit.curve.names[0]].ok


def values_of(quantity: Quantity, fits: Mapping[str, Fit | None], *, advise: bool) -> dict[str, Value]:
    """Each output by name, from the fit of each scan. A reason ends with a remedy if one may ``advise``."""

    def reason(doubt: str) -> str:
        cause, remedy = _REASONS[doubt] if doubt else ("", "")
        outside = "If the value may be outside 'range', widen it." * (
            quantity.ranged and doubt in _PERHAPS_OUTSIDE
        )
        return " ".join(filter(None, (cause, remedy, outside))) if advise else cause

    values = {}
    for name, output in quantity.outputs.items():
        inputs = [fit.parameters[unknown] for scan, unknown in output.inputs if (fit := fits[scan])]
        if len(inputs) < len(output.inputs):
            values[name] = Value.unknown(output.unit, reason("no signal"))
        else:
            doubt = next((each.doubt for each in inputs if not each.ok), "")
            values[name] = _value(output, inputs, reason(doubt))
    return values


def _value(output: Output, inputs: list[Parameter], reason: str) -> Value:
    """Each input is moved to both ends of its interval, and the moves on each side add in quadrature."""
    centre = [each.value for each in inputs]
    value = output.formula(*centre)
    moves = np.array(
        [
            [output.formula(*centre[:j], end, *centre[j + 1 :]) - value for end in (each.low, each.high)]
            for j, each in enumerate(inputs)
        ]
    )
    down, up = (np.linalg.norm(np.maximum(sign * moves, 0).max(axis=1)) for sign in (-1, 1))
    if output.period:
        value -= output.period * np.round(value / output.period)
    return Value(
        float(value),
        float(down + up) / (2 * Z_95),
        float(value - down),
        float(value + up),
        output.unit,
        reason,
        max(each.widening for each in inputs),
    )


_SHORT = 3.0  # µs, in which hardly any partner decays


def allowing_for_misread_partner(fit: Fit, set_aside: Ints) -> Fit:
    """``set_aside`` (n, 2) has the misses and hits at each point in which the partner read 0."""
    points, frequency = fit.curve.points, fit.parameters["frequency"]
    short = points.x <= _SHORT
    rate = min(set_aside[short].sum() / max(points.shots[short].sum(), 1), 0.5)
    purer = np.maximum(points.counts - rate * set_aside, 0.1)
    curve = replace(fit.curve, points=replace(points, shard_counts=purer[None]))
    held = np.array([not fit.parameters[name].stderr for name in curve.names])
    shift = float(curve.maximise(fit.theta[None], held[None])[0][0, 0]) - frequency.value
    low, high = frequency.low + min(shift, 0), frequency.high + max(shift, 0)
    spanning = replace(
        frequency, value=frequency.value + shift / 2, stderr=(high - low) / (2 * Z_95), low=low, high=high
    )
    return replace(fit, parameters=fit.parameters | {"frequency": spanning})
