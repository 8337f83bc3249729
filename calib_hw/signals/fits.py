"""From one target's counts to its values, each with an interval and a verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.models.curve import Curve
from calib_hw.models.fitting import fit_model
from calib_hw.models.formulas import Ranges
from calib_hw.models.points import Points
from calib_hw.models.result import Fit, Parameter
from calib_hw.signals.counts import Round, points_of
from calib_hw.signals.quantities.base import Output, Quantity
from calib_hw.signals.scan_models import curve_of
from calib_hw.signals.scans import Scan
from calib_hw.values import Z_95, Value

# A reading keeps the last fringe unless another is better by this much χ²: odds of 20 to 1 against a jump.
_AGAINST_JUMP = 6.0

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
class ScanFit:
    """What later rounds and figures need of one scan's fit.

    Attributes:
        values: Of each unknown. The first is the frequency, or in a plain decay the decay time.
        errors: Their standard errors, which are zero for those that were held.
        is_found: Whether the first can be trusted, and so can guide the next round.
    """

    values: Mapping[str, float]
    errors: Mapping[str, float]
    is_found: bool

    @classmethod
    def of(cls, fit: Fit) -> ScanFit:
        values = {name: parameter.value for name, parameter in fit.parameters.items()}
        errors = {name: parameter.stderr for name, parameter in fit.parameters.items()}
        return cls(values, errors, fit.parameters[fit.curve.names[0]].ok)

    @property
    def rate(self) -> float:
        """The first unknown as it is fitted: a frequency, or one over a decay time."""
        return self.values["frequency"] if "frequency" in self.values else 1 / self.values["decay_time"]

    @property
    def rate_error(self) -> float:
        if "frequency" in self.values:
            return self.errors["frequency"]
        return self.errors["decay_time"] / self.values["decay_time"] ** 2

    def theta(self, curve: Curve) -> Floats:
        """The values as the coordinates of a curve of the same scan."""
        return curve.convert(np.array([self.values[name] for name in curve.names]))

    def predicted(self, scan: Scan, points: Points) -> Floats:
        """The chance of a hit at each point."""
        curve = curve_of(scan, points)
        return curve.expected(self.theta(curve)[None])[0]


@dataclass(frozen=True)
class RoundFit:
    """One target in one reading, or in the search, whose rounds are fitted together.

    Attributes:
        scans: The fit of each, by name. One with too few counts is missing.
        values: The outputs by name, in Hz, seconds and radians.
    """

    scans: Mapping[str, ScanFit]
    values: Mapping[str, Value]

    def guide(self, scan: str) -> ScanFit | None:
        """The fit of a scan, if it found the signal."""
        fit = self.scans.get(scan)
        return fit if fit and fit.is_found else None

    def to_json(self) -> list[dict[str, Any]]:
        return [{name: vars(item) for name, item in part.items()} for part in (self.scans, self.values)]

    @classmethod
    def from_json(cls, parts: Sequence[Mapping[str, Any]]) -> RoundFit:
        scans, values = parts
        return cls(
            {name: ScanFit(**fields) for name, fields in scans.items()},
            {name: Value(**fields) for name, fields in values.items()},
        )


def fit_rounds(
    quantity: Quantity, scans: Mapping[str, Scan], rounds: Sequence[Round], earlier: Sequence[RoundFit] = ()
) -> RoundFit:
    """From these rounds of one target. ``earlier`` fits only choose among fringes that fit alike."""
    fits = {}
    for name, scan in scans.items() if rounds else ():
        points, set_aside = points_of(rounds, name, scan)
        if fit := _follow(scan, points, guides(earlier, name)):
            fits[name] = quantity.corrected(fit, set_aside) if quantity.corrected else fit
    values = {}
    for name, output in quantity.outputs.items():
        if all(scan in fits for scan, _ in output.inputs):
            inputs = [fits[scan].parameters[unknown] for scan, unknown in output.inputs]
            doubt = next((parameter.doubt for parameter in inputs if not parameter.ok), "")
            values[name] = _value(output, inputs, _reason(quantity, doubt, advise=not earlier))
        else:
            values[name] = Value.unknown(output.unit, _reason(quantity, "no signal", advise=not earlier))
    return RoundFit({name: ScanFit.of(fit) for name, fit in fits.items()}, values)


def guides(fits: Sequence[RoundFit], scan: str) -> list[ScanFit]:
    """The fits of a scan that found the signal, oldest first."""
    return [guide for fit in fits if (guide := fit.guide(scan))]


def fit_scan(scan: Scan, points: Points, held: Ranges | None = None) -> Fit | None:
    """None if too few points have shots, as when a pair's partner never reads as it was prepared."""
    if len(np.unique(points.x)) < 3 or len(points.x) < 4:
        return None
    # No point is left out as stray, since one alone may show that the fringe was lost.
    return fit_model(curve_of(scan, points, held), scan.kind, {}, most_strays=0)


def _follow(scan: Scan, points: Points, earlier: Sequence[ScanFit]) -> Fit | None:
    """The fit over the whole range. Where that cannot choose among fringes, the last one is kept."""
    if not earlier:
        return fit_scan(scan, points)
    # A short reading has no shots to spare for the shape of the decay.
    exponent = earlier[0].values["exponent"]
    held = {"exponent": (exponent, exponent)}
    anywhere = fit_scan(scan, points, held)
    if anywhere is None or scan.kind == "decay" or anywhere.parameters["frequency"].doubt != "alias":
        return anywhere
    last = earlier[-1].rate
    half_fringe = 0.5 / points.x.max()
    near = fit_scan(scan, points, held | {"frequency": (last - half_fringe, last + half_fringe)})
    assert near is not None
    worse = near.residuals @ near.residuals - anywhere.residuals @ anywhere.residuals
    return near if near.parameters["frequency"].ok and worse < _AGAINST_JUMP else anywhere


def _reason(quantity: Quantity, doubt: str, *, advise: bool) -> str:
    """A doubt in words. It ends with a remedy if one may ``advise``."""
    if not doubt:
        return ""
    cause, remedy = _REASONS[doubt]
    if not advise:
        return cause
    if quantity.range and doubt in _PERHAPS_OUTSIDE:
        remedy = f"{remedy} If the value may be outside 'range', widen it."
    return f"{cause} {remedy.strip()}".strip()


def _value(output: Output, inputs: Sequence[Parameter], reason: str) -> Value:
    """An output g of independent inputs x_j, whose intervals are l_j to h_j.

    Each input is moved to both of its ends. The interval reaches √Σ_j u_j² up, where u_j is the greater rise
    of g under those two moves, and likewise down. The standard error is its width over 2 × 1.96.
    """
    centre = [parameter.value for parameter in inputs]
    value = output.formula(*centre)
    moves = np.array(
        [
            [output.formula(*centre[:j], end, *centre[j + 1 :]) - value for end in (moved.low, moved.high)]
            for j, moved in enumerate(inputs)
        ]
    )
    down = float(np.linalg.norm(np.maximum(-moves, 0).max(axis=1)))
    up = float(np.linalg.norm(np.maximum(moves, 0).max(axis=1)))
    value = output.wrapped(value)
    widening = max(parameter.widening for parameter in inputs)
    return Value(value, (down + up) / (2 * Z_95), value - down, value + up, output.unit, reason, widening)
