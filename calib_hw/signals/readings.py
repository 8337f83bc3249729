"""A target's readings: the search, whose rounds are fitted together, and then one for each later round."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from calib_hw.models.formulas import Ranges
from calib_hw.models.points import Points
from calib_hw.models.result import Fit
from calib_hw.signals.counts import Round, points_of
from calib_hw.signals.quantities import Quantity
from calib_hw.signals.scans import Scan
from calib_hw.signals.values import Value, allowing_for_misread_partner, fit_scan, is_found, values_of

# The last fringe is kept unless another is better by this much χ²: odds of 20 to 1 against a jump.
_AGAINST_JUMP = 6.0


@dataclass(frozen=True, eq=False)
class Reading:
    """The fit of each scan, and the values that follow from them."""

    fits: Mapping[str, Fit | None]
    values: Mapping[str, Value]


def read(quantity: Quantity, rounds: Sequence[Round], earlier: Sequence[Reading] = ()) -> Reading:
    """From these rounds of one target. ``earlier`` readings only choose among fringes that fit alike."""
    fits = {}
    for name, scan in quantity.scans.items():
        points, set_aside = points_of(rounds, name, scan)
        fit = _follow(scan, points, found_fits(earlier, name))
        fits[name] = allowing_for_misread_partner(fit, set_aside) if fit and set_aside.size else fit
    return Reading(fits, values_of(quantity, fits, advise=not earlier))


def found_fits(readings: Sequence[Reading], scan: str) -> list[Fit]:
    """Those that found the signal, oldest first."""
    return [fit for each in readings if (fit := each.fits[scan]) and is_found(fit)]


def _follow(scan: Scan, points: Points, found: Sequence[Fit]) -> Fit | None:
    if not found:
        return fit_scan(scan, points)
    # A short reading has no shots to spare for the shape of the decay.
    held: Ranges = {"exponent": (exponent := found[0].parameters["exponent"].value, exponent)}
    anywhere = fit_scan(scan, points, held)
    if anywhere is None or scan.kind == "decay" or anywhere.parameters["frequency"].doubt != "alias":
        return anywhere
    last, half = found[-1].parameters["frequency"].value, 0.5 / points.x.max()
    near = fit_scan(scan, points, {**held, "frequency": (last - half, last + half)})
    assert near is not None
    worse = near.residuals @ near.residuals - anywhere.residuals @ anywhere.residuals
    return near if is_found(near) and worse < _AGAINST_JUMP else anywhere
