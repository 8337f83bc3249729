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
from calib_hw.signals.values import Value, fit_scan, is_found, values_of

# The last fringe is kept unless another is better by this much χ²: odds of 20 to 1 against a jump.
_AGAINST_JUMP = 6.0
# These belong to the pulses and to the kind of noise, and a short reading has no shots to spare for them.
STEADY = ("phase", "exponent", "axial")


@dataclass(frozen=True, eq=False)
class Reading:
    """The fit of each scan, and the values that follow from them."""

    fits: Mapping[str, Fit | None]
    values: Mapping[str, Value]


def search_reading(quantity: Quantity, rounds: Sequence[Round]) -> Reading:
    fits = {name: fit_scan(scan, points_of(rounds, name, scan)) for name, scan in quantity.scans.items()}
    return Reading(fits, values_of(quantity, fits))


def later_reading(quantity: Quantity, counts: Round, earlier: Sequence[Reading]) -> Reading:
    """One round's own values. The ``earlier`` readings only choose among fringes that fit it alike."""
    fits = dict(earlier[0].fits)
    for name, scan in quantity.scans.items():
        if scan.tracked:
            fits[name] = _follow(scan, points_of([counts], name, scan), found_fits(earlier, name))
    return Reading(fits, values_of(quantity, fits))


def found_fits(readings: Sequence[Reading], scan: str) -> list[Fit]:
    """Those that found the signal, oldest first."""
    return [fit for each in readings if (fit := each.fits[scan]) and is_found(fit)]


def _follow(scan: Scan, points: Points, found: Sequence[Fit]) -> Fit | None:
    if not found or scan.kind == "decay":
        return fit_scan(scan, points)
    held: Ranges = {name: (value := found[0].parameters[name].value, value) for name in STEADY}
    anywhere = fit_scan(scan, points, held)
    if anywhere is None or anywhere.parameters["frequency"].doubt != "alias":
        return anywhere
    last, half = found[-1].parameters["frequency"].value, 0.5 / points.x.max()
    near = fit_scan(scan, points, {**held, "frequency": (last - half, last + half)})
    assert near is not None
    worse = near.residuals @ near.residuals - anywhere.residuals @ anywhere.residuals
    return near if is_found(near) and worse < _AGAINST_JUMP else anywhere
