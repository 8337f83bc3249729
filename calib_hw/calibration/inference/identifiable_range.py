"""The range of θ on which a sensor is calibrated."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from calib_hw.calibration.inference.branches import Range, find_branches, widest_branch
from calib_hw.calibration.inference.priors import Prior
from calib_hw.calibration.response.response import Response
from calib_hw.data.angles import parse_angle
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Sweep
from calib_hw.errors import InputError
from calib_hw.wording import with_unit


def named_range(theta_range: Sequence[float | str] | None, theta: Floats, sweep: Sweep) -> Range | None:
    """The user's range as two numbers, if a sweep over ``theta`` can speak for it."""
    if theta_range is None:
        return None
    if isinstance(theta_range, str) or not hasattr(theta_range, "__len__") or len(theta_range) != 2:
        raise InputError(f"{theta_range!r} is not a range; give its two ends, such as (0, 1.57).")
    low, high = (parse_angle(end.item() if isinstance(end, np.generic) else end) for end in theta_range)
    if low >= high:
        raise InputError(f"The range cannot run from {low:.4g} to {high:.4g}; give the lower end first.")
    first, last = theta[0], theta[-1]
    # A few steps past the last point is a rounded or a natural end. Further is a guess, or the wrong unit.
    reach = (last - first) * max(0.1, min(2 / len(theta), 0.5))
    if sweep.period is not None and last - first > sweep.period - 2 * reach:
        reach += sweep.period
    if low < first - reach or high > last + reach:
        raise InputError(
            f"The range {low:.4g} to {high:.4g} reaches well past the sweep, which runs from {first:.4g} to "
            f"{with_unit(f'{last:.4g}', sweep)}; name a range inside it, or sweep further."
        )
    return low, high


def allowed_range(span: Range, prior: Prior | None) -> Range:
    """The part of ``span`` that the prior does not rule out."""
    (low, high), (least, most) = span, (prior or Prior()).support
    remote = (
        prior
        and prior.kind == "gaussian"
        and max(low - prior.theta[0], prior.theta[0] - high) > 4 * prior.theta[1]
    )
    if remote or max(low, least) >= min(high, most):
        raise InputError(f"The prior is zero from {low:.4g} to {high:.4g}; move it onto that range.")
    return max(low, least), min(high, most)


def choose_range(
    response: Response, named: Range | None, *, prior: Prior | None = None, preferred: Range | None = None
) -> Range:
    """The named range, or else the widest identifiable branch, on which the prior allows θ.

    Raises:
        InputError: If the response is flat, or the prior rules out the whole range.
    """
    response.require_signal()
    allowed = allowed_range(named or response.span, prior)
    if named:
        return allowed
    if prior and prior.kind == "gaussian":
        mean, width = prior.theta
        preferred = mean - width, mean + width
    return widest_branch(response, find_branches(response, allowed), preferred)
