"""The other values of one unknown that would give the same counts as an estimate."""

from __future__ import annotations

import numpy as np

from calib_hw.calibration.inference.branches import find_branches, twins_on_branches
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Range, Sweep
from calib_hw.likelihood.likelihood import blocks

# A margin: where the Fisher information is below this share of its peak, the response is taken to turn.
_TURNING = 0.05


def find_aliases(response: BaseResponse, sweep: Sweep, theta: Floats) -> Floats:
    """Shape (n, k), in rising order and padded with NaN.

    Within the sweep they are read from the fitted response. Beyond it they follow from the period and the
    mirror symmetry, where those are known, and are listed for one period to either side of each estimate.
    """
    span = response.domain.ranges
    branches = find_branches(response, span)
    within = np.empty((len(theta), len(branches)))
    for block in blocks(len(theta), len(response.outcomes)):
        within[block] = twins_on_branches(response, branches, theta[block])
    aliases = within
    if period := sweep.least_period or sweep.period:
        images = [theta - period, theta + period]
        if (mirror := _mirror(response, sweep, branches)) is not None:
            reflected = theta + (2 * mirror - 2 * theta) % period
            images += [reflected - period, reflected]
        beyond = np.column_stack(images)
        aliases = np.hstack([within, np.where((beyond < span[0]) | (beyond > span[1]), beyond, np.nan)])
    aliases = np.sort(aliases, axis=1)
    return aliases[:, ~np.isnan(aliases).all(axis=0)]


def _mirror(response: BaseResponse, sweep: Sweep, branches: list[Range]) -> float | None:
    """Where the response turns back. The device's own turn may lie a little off the ideal circuit's."""
    ends = np.array([branches[0][0], branches[-1][1]])
    cuts = np.array([low for low, _ in branches[1:]])
    least = _TURNING * response.fisher(np.linspace(ends[0], ends[1], 129)).max()
    seen, at_ends = (theta[response.fisher(theta) < least].tolist() for theta in (cuts, ends))
    return next((mirror for mirror in (*seen, sweep.mirror, *at_ends) if mirror is not None), None)
