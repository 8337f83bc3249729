"""Estimates with their error bars."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from calib_hw.calibration.inference.branches import Range, find_aliases, find_branches
from calib_hw.calibration.inference.goodness_of_fit import FLAG_LEVEL, misfit_p_value
from calib_hw.calibration.inference.likelihood import Z_95, Likelihood, blocks
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Estimate:
    """θ for each of n count vectors. Every array has shape (n,).

    Attributes:
        theta: The estimate, inside the calibrated range.
        stderr: Its standard error, from shot noise, the calibration's own error and scatter together.
        low: The lower end of the 95% interval.
        high: The upper end.
        flagged: Whether the counts fit no angle in the range. The other numbers then mean nothing.
        p_value: The chance that sound counts fit this badly.
    """

    theta: Floats
    stderr: Floats
    low: Floats
    high: Floats
    flagged: Bools
    p_value: Floats
    _find_aliases: Callable[[Floats], Floats] = field(repr=False)

    @cached_property
    def aliases(self) -> Floats:
        """Other angles of the sweep that would fit as well, shape (n, k), in rising order and NaN last."""
        aliases = np.sort(self._find_aliases(self.theta), axis=1)
        return aliases[:, ~np.isnan(aliases).all(axis=0)]


class ErrorBars:
    """Intervals and flags on one range of one response. They come from the likelihood, whatever gave θ."""

    def __init__(self, response: Response, theta_range: Range) -> None:
        self.response, self.theta_range = response, theta_range
        self._likelihood = Likelihood(response, theta_range)
        self._folds = find_branches(response, theta_range)

    def around(self, predict: Callable[[Ints], Floats], counts: Ints, unseen: Ints) -> Estimate:
        """The estimates that ``predict`` makes of counts (n, D), beside ``unseen`` (n,) other shots."""
        theta, stderr, low, high, p_value = columns = np.empty((5, len(counts)))
        for block in blocks(*counts.shape):
            columns[:, block] = self._block(predict(counts[block]), counts[block], unseen[block])
        return Estimate(theta, stderr, low, high, p_value < FLAG_LEVEL, p_value, self._aliases)

    def _block(self, theta: Floats, counts: Ints, unseen: Ints) -> tuple[Floats, ...]:
        first, last = self.theta_range
        peak, low, high = self._likelihood.interval(counts)
        if len(self._folds) > 1:
            low, high = self._across_folds(peak, low, high)
        # An end of the range cuts the interval short, and not the error.
        cut = (low <= first) | (high >= last)
        stderr = np.where(cut, np.maximum(peak - low, high - peak), (high - low) / 2) / Z_95
        # An estimator that strays from the peak, as 'direct' does between its points, errs by that too.
        stderr = np.hypot(stderr, theta - peak)
        p_value = misfit_p_value(self.response, counts, unseen, peak, fitted=(peak > first) & (peak < last))
        return theta, stderr, np.minimum(low, theta), np.maximum(high, theta), p_value

    def _across_folds(self, peak: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The interval widened to its mirror images, on a range that the user has drawn across a fold."""
        twins = find_aliases(self.response, self._folds, peak)
        reach = np.maximum(peak - low, high - peak)
        low = np.fmin(low, np.fmin.reduce(twins, axis=1) - reach)
        high = np.fmax(high, np.fmax.reduce(twins, axis=1) + reach)
        return np.maximum(low, self.theta_range[0]), np.minimum(high, self.theta_range[1])

    def _aliases(self, theta: Floats) -> Floats:
        branches = find_branches(self.response, self.response.span)
        aliases = np.empty((len(theta), len(branches)))
        for block in blocks(len(theta), len(self.response.outcomes)):
            aliases[block] = find_aliases(self.response, branches, theta[block])
        return aliases
