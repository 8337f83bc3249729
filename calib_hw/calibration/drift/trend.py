"""Trends in a series of readings.

A reading at the time t is modelled as

    y(t) = a + b t + W(t) + e + shot noise

where W is a random walk, and e is noise that is new in every run. Devices wander, and a straight-line fit
that leaves W out finds a trend in most random walks. A short series cannot say how large W and e are, so
every result is an average over their sizes, weighted by the restricted likelihood from a Kalman filter.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from calib_hw.data.arrays import Floats

TREND_LEVEL = 0.05  # the rate of false trends, by convention, which all quantities of a series share
LEAST_READINGS = 4  # two fix the line, and one is needed for each kind of noise
# The standard deviations of W's step and of e that are tried, in units of the typical step between readings.
# They count equally, so the prior is flat in their square roots. `scripts/validate trends` checks it.
_SIZES = ((np.arange(20) + 0.5) / 12) ** 2


@dataclass(frozen=True, eq=False)
class Trends:
    """The posterior of m series, as a mixture over k sizes of the noise. Arrays have shape (k, m).

    Attributes:
        weights: Each column adds up to one.
        slopes: The estimate of b, per day.
        slope_variances: Its variance.
        walks: The variance that W gains in a day.
        scatters: The variance of e.
    """

    weights: Floats
    slopes: Floats
    slope_variances: Floats
    walks: Floats
    scatters: Floats

    @property
    def slope(self) -> Floats:
        return (self.weights * self.slopes).sum(axis=0)

    @property
    def stderr(self) -> Floats:
        return np.sqrt((self.weights * (self.slope_variances + (self.slopes - self.slope) ** 2)).sum(axis=0))

    @property
    def p_value(self) -> Floats:
        """Twice the chance that the slope has the other sign."""
        against = -np.sign(self.slope) * self.slopes / np.sqrt(self.slope_variances)
        return np.minimum(2 * (self.weights * ndtr(against)).sum(axis=0), 1)


def fit_trends(days: Floats, values: Floats, stderr: Floats) -> Trends:
    """From n readings of m series, each of shape (n, m) and in order of time. A short series ends in NaN."""
    steps = np.diff(days, axis=0)
    typical = np.sqrt(np.nanmean(np.diff(values, axis=0) ** 2 + stderr[1:] ** 2, axis=0)) + 1e-100
    walk_sizes, scatter_sizes = (sizes.reshape(-1, 1) * typical for sizes in np.meshgrid(_SIZES, _SIZES))
    walks, scatters = walk_sizes**2 / np.nanmean(steps, axis=0), scatter_sizes**2

    # The values and the times pass through one filter. Regressing one's innovations on the other's gives b.
    present = ~np.isnan(values)
    days, values, stderr, steps = map(np.nan_to_num, (days, values, stderr, steps))
    level, clock, variance = values[0], days[0], stderr[0] ** 2 + scatters
    yy, ty, tt, log_determinant = np.zeros((4, *walks.shape))
    for row in range(1, len(values)):
        variance = variance + walks * steps[row - 1]
        total = variance + scatters + stderr[row] ** 2
        y, t, weight = values[row] - level, days[row] - clock, present[row] / total
        yy, ty, tt = yy + weight * y * y, ty + weight * t * y, tt + weight * t * t
        log_determinant += present[row] * np.log(total)
        gain = variance * weight
        level, clock, variance = level + gain * y, clock + gain * t, variance * (1 - gain)
    weights = softmax(-(log_determinant + np.log(tt) + yy - ty**2 / tt) / 2, axis=0)
    return Trends(weights, ty / tt, 1 / tt, walks, scatters)
