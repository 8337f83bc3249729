"""Trends in a series of readings, and how long a drifting calibration will last.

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
_PATHS, _STEPS, _COMPONENTS = 2000, 150, 5
_REACH = 3  # a forecast ends at this many times the length of the series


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


@dataclass(frozen=True)
class Lifetime:
    """The days from the newest calibration until its bias first exceeds the tolerance.

    Attributes:
        earliest: It lasts at least this long, with 95% confidence.
        median: It is as likely as not to last this long.
        latest: It has failed by then, with 95% confidence.
        horizon: How far the forecast reaches. A time beyond it is infinite.
    """

    earliest: float
    median: float
    latest: float
    horizon: float


def fit_trends(days: Floats, values: Floats, stderr: Floats) -> Trends:
    """From n readings of m series, each of shape (n, m) and in order of time. A short series ends in NaN."""
    steps = np.diff(days, axis=0)
    typical = np.sqrt(np.nanmean(np.diff(values, axis=0) ** 2 + stderr[1:] ** 2, axis=0)) + 1e-100
    walk_sizes, scatter_sizes = (each.reshape(-1, 1) * typical for each in np.meshgrid(_SIZES, _SIZES))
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


def forecast_lifetime(days: Floats, bias: Floats) -> Lifetime:
    """How long the newest calibration will last, from paths that continue the series.

    Args:
        days: When each of n calibrations was made, in rising order.
        bias: The bias that one fixed calibration would have had on each of those days, at m points and in
            units of the tolerance, shape (n, m). Its principal components are taken to drift independently.
    """
    _, _, shapes = np.linalg.svd(np.diff(bias, axis=0), full_matrices=False)
    amounts = bias @ shapes[:_COMPONENTS].T
    trends = fit_trends(np.broadcast_to(days[:, None], amounts.shape), amounts, np.zeros_like(amounts))
    horizon, rng = _REACH * np.ptp(days), np.random.default_rng(0)
    ahead = np.append(0, np.geomspace(np.ptp(days) / len(days) / 10, horizon, _STEPS))

    paths = np.empty((_PATHS, len(ahead), amounts.shape[1]))
    for column, weights in enumerate(trends.weights.T):
        drawn = rng.choice(len(weights), (_PATHS, 1), p=weights), column
        slope = rng.normal(trends.slopes[drawn], np.sqrt(trends.slope_variances[drawn]))
        walk = rng.normal(0, np.sqrt(trends.walks[drawn] * np.diff(ahead, prepend=0))).cumsum(axis=1)
        # The newest calibration has its own run's noise, and so has the run that uses it.
        paths[..., column] = slope * ahead + walk + rng.normal(0, np.sqrt(2 * trends.scatters[drawn]))
    failed = np.abs(paths @ shapes[:_COMPONENTS]).max(axis=2) > 1
    ends = np.where(failed.any(axis=1), ahead[failed.argmax(axis=1)], np.inf)
    earliest, median, latest = np.quantile(ends, [0.05, 0.5, 0.95], method="lower").tolist()
    return Lifetime(earliest, median, latest, float(horizon))
