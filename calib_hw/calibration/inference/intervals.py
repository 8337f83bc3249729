"""Estimates with their error bars. These come from the likelihood, whichever estimator gave θ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from calib_hw.calibration.inference.aliases import find_aliases
from calib_hw.calibration.inference.branches import find_branches, twins_on_branches
from calib_hw.calibration.inference.goodness_of_fit import FLAG_LEVEL, misfit_p_value
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.domain import Domain, Sweep
from calib_hw.likelihood.likelihood import Z_95, Likelihood, blocks
from calib_hw.likelihood.model import Density
from calib_hw.notebook import MOST_ROWS, as_html

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """θ for each of n count vectors. The first five arrays have shape (n,), or (n, p) for p unknowns.

    Attributes:
        theta: The estimate, inside the calibrated range.
        stderr: Its standard error, from shot noise, the calibration's own error and overdispersion together.
        low: The lower end of the 95% interval. On a circle it may pass the range's, so that low ≤ theta.
        high: The upper end.
        truncated: Whether an end of the range cuts the interval short, so that θ may lie beyond that end.
        covariance: Shape (n, p, p).
        flagged: Whether the counts fit no point in the range, shape (n,). The other numbers then mean
            nothing.
        p_value: The chance that sound counts fit this badly.
        names: Of the unknowns.
    """

    theta: Floats
    stderr: Floats
    low: Floats
    high: Floats
    truncated: Bools
    covariance: Floats
    flagged: Bools
    p_value: Floats
    _find_aliases: Callable[[Floats], Floats] | None = None
    names: tuple[str, ...] = ("theta",)

    @cached_property
    def aliases(self) -> Floats:
        """Other angles that would fit as well, shape (n, k), in rising order and NaN last.

        There are none on a circle, and none are listed for several unknowns.
        """
        return self._find_aliases(self.theta) if self._find_aliases else np.empty((len(self.theta), 0))

    def to_frame(self) -> DataFrame:
        """A row for each count vector, with a column for each array but ``covariance``.

        For several unknowns, one named ``a`` has the columns ``a``, ``a_stderr``, ``a_low`` and so on.
        """
        from pandas import DataFrame

        columns, several = {}, len(self.names) > 1
        for index, name in enumerate(self.names):
            for field in ("theta", "stderr", "low", "high", "truncated"):
                heading = f"{name}_{field}".removesuffix("_theta") if several else field
                columns[heading] = getattr(self, field).reshape(-1, len(self.names))[:, index]
        return DataFrame(columns | {"flagged": self.flagged, "p_value": self.p_value})

    def _repr_html_(self) -> str:
        return as_html(self.to_frame())

    def __repr__(self) -> str:
        return self.to_frame().to_string(max_rows=MOST_ROWS, show_dimensions=len(self.theta) > MOST_ROWS)


class ErrorBars:
    """Intervals and flags on one domain of one response.

    For one unknown they rest on the counts alone. For several they take in the prior, which is how a user
    says what is known of a nuisance.
    """

    def __init__(self, response: BaseResponse, domain: Domain, sweep: Sweep, prior: Density | None) -> None:
        self._response, self._domain = response, domain
        self._likelihood = Likelihood(response, domain, prior if len(domain) > 1 else None)
        on_a_line = len(domain) == 1 and not domain.circular[0]
        self._folds = find_branches(response, domain.ranges) if on_a_line else []
        self._aliases = partial(find_aliases, response, sweep) if on_a_line else None

    def around(self, predict: Callable[[Ints], Floats], counts: Ints, unseen: Ints) -> Estimate:
        """The estimates that ``predict`` makes of counts (n, D), beside ``unseen`` (n,) other shots."""
        domain, unknowns = self._domain, len(self._domain)
        theta, low, high = np.empty((3, len(counts), unknowns) if unknowns > 1 else (3, len(counts)))
        covariance, p_value = np.empty((len(counts), unknowns, unknowns)), np.empty(len(counts))
        spread = self._interval if unknowns == 1 else self._ellipse
        for rows in blocks(*counts.shape):
            theta[rows] = predict(counts[rows])
            peak, below, above, variance = spread(counts[rows], theta[rows])
            # An estimator that strays from the peak, as 'direct' does between its points, errs by that too.
            stray = domain.difference(theta[rows], peak)
            low[rows] = theta[rows] - np.maximum(below + stray, 0)
            high[rows] = theta[rows] + np.maximum(above - stray, 0)
            stray = stray.reshape(-1, unknowns)
            covariance[rows] = (
                variance.reshape(-1, unknowns, unknowns) + stray[:, :, None] * stray[:, None, :]
            )
            free = ((peak > domain.low) & (peak < domain.high)).reshape(-1, unknowns).sum(axis=1)
            p_value[rows] = misfit_p_value(self._response, counts[rows], unseen[rows], peak, fitted=free)
        # Rounding must not hide an interval that reaches an end.
        first, last = (domain.low + 1e-12 * domain.width, domain.high - 1e-12 * domain.width)
        cut_below, cut_above = (low <= first) & ~domain.circular, (high >= last) & ~domain.circular
        low, high = np.where(cut_below, domain.low, low), np.where(cut_above, domain.high, high)
        stderr = np.sqrt(np.einsum("npp->np", covariance)).reshape(theta.shape)
        flagged = p_value < FLAG_LEVEL
        return Estimate(
            theta,
            stderr,
            low,
            high,
            cut_below | cut_above,
            covariance,
            flagged,
            p_value,
            self._aliases,
            domain.names,
        )

    def _interval(self, counts: Ints, theta: Floats) -> tuple[Floats, ...]:
        """For one unknown: the peak, the interval's reach below and above it, and a variance."""
        first, last = self._domain.ranges
        peak, low, high = self._likelihood.interval(counts, theta)
        if len(self._folds) > 1:
            # The user has drawn the range across a fold, so the interval takes in its mirror images.
            twins, reach = (
                twins_on_branches(self._response, self._folds, peak),
                np.maximum(peak - low, high - peak),
            )
            low = np.maximum(np.fmin(low, np.fmin.reduce(twins, axis=1) - reach), first)
            high = np.minimum(np.fmax(high, np.fmax.reduce(twins, axis=1) + reach), last)
        # An end of the range cuts the interval short, and not the error.
        cut = ((low <= first) | (high >= last)) & ~self._domain.circular
        half = np.where(cut, np.maximum(peak - low, high - peak), (high - low) / 2)
        return peak, peak - low, high - peak, (half / Z_95) ** 2

    def _ellipse(self, counts: Ints, theta: Floats) -> tuple[Floats, ...]:
        """The same for several unknowns, where each reaches 1.96 of its standard errors to either side."""
        peak = self._likelihood.peak(counts)
        covariance = self._likelihood.covariance(counts, peak)
        reach = Z_95 * np.sqrt(np.einsum("npp->np", covariance))
        return peak, reach, reach, covariance
