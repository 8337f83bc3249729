"""Whether counts fit the response at all, at the angle that suits them best."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Bools, Floats, Ints

FLAG_LEVEL = 0.004
_LOG_COUNTS = np.linspace(-12, 5, 137)


def misfit_p_value(
    response: Response, counts: Ints | Floats, unseen: Ints, theta: Floats, *, fitted: Bools | bool
) -> Floats:
    """The chance that sound counts stray this far from the response at θ, shape (n,).

    The deviance is tempered by the calibration's error and the scatter. It is then set against its own mean
    and variance, which differ from a chi-square's wherever an outcome expects only a few counts.

    Args:
        counts: Shape (n, D).
        unseen: Each row's shots on outcomes that the calibration never saw.
        theta: The angle to test each row at.
        fitted: Whether θ was fitted to the row, which takes a degree of freedom.
    """
    shots = np.maximum(counts.sum(axis=1), 1)
    variance = response.calibration_variance(theta)
    temper = 1 / (1 + shots * (variance + response.overdispersion.overall))
    expected = shots[:, None] * response.probabilities(theta)
    # The calibration places no probability more finely than a count or two of those that it is worth.
    blur = (2 * shots * variance + 1e-9)[:, None]
    deviance = 2 * np.einsum("no,no->n", counts + blur, np.log((counts + blur) / (expected + blur)))
    allowed = (shots + unseen) * response.unseen
    deviance += 2 * (xlogy(unseen, unseen / allowed) - unseen + allowed) * (unseen > allowed)

    position = (np.log(expected * temper[:, None]) - _LOG_COUNTS[0]) / (_LOG_COUNTS[1] - _LOG_COUNTS[0])
    entry = np.clip(position + 0.5, 0, len(_LOG_COUNTS) - 1).astype(np.intp)
    mean, variance = (moment[entry].sum(axis=1) for moment in _deviance_moments())
    # With no freedom left, as for two outcomes, only counts beyond the response's reach have any deviance.
    mean = np.maximum(mean - 1 - fitted, 1)
    stretch = np.clip((variance - 2 - 2 * fitted) / (2 * mean), 1, None)
    p_value = chdtrc(mean / stretch, np.maximum(deviance * temper, 0) / stretch)
    # A row with no known outcome fits no angle.
    return np.where(counts.any(axis=1), p_value, 0.0)


@cache
def _deviance_moments() -> tuple[Floats, Floats]:
    """The mean and variance of one Poisson count's deviance, for each expected count in the table."""
    expected, count = np.exp(_LOG_COUNTS)[:, None], np.arange(300)
    chance = np.exp(count * _LOG_COUNTS[:, None] - expected - gammaln(count + 1))
    deviance = 2 * (xlogy(count, count / expected) - count + expected)
    mean = (chance * deviance).sum(axis=1)
    return mean, (chance * deviance**2).sum(axis=1) - mean**2
