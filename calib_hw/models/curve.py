"""A model on a sweep, as a response whose unknowns are the model's parameters.

The counts of n points are one count vector of 2n outcomes, each with the probability (ν_i / Σν) · P_i or
(ν_i / Σν) · (1 − P_i). Up to a constant, its multinomial likelihood is the product of the points'
binomial ones.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from calib_hw.data.arrays import Bools, Floats
from calib_hw.data.domain import Axis, Domain
from calib_hw.likelihood.model import Model
from calib_hw.likelihood.scoring import last_step
from calib_hw.models.formulas import PhysicalModel, Ranges
from calib_hw.models.points import Points

_STEP = 1e-8  # of a finite difference, as a share of the range: about the root of the machine's precision
_NEGLIGIBLE = 0.01  # a change of the deviance: a tenth of a standard error


@dataclass(frozen=True, eq=False)
class Curve:
    """θ (m, p) holds the coordinates that are fitted: each unknown, or its reciprocal.

    Attributes:
        ranges: Of every unknown, in its own unit. One whose ends are equal is held there.
    """

    model: PhysicalModel
    points: Points
    ranges: Ranges

    @cached_property
    def names(self) -> list[str]:
        return [name for name, (low, high) in self.ranges.items() if low < high]

    @property
    def has_levels(self) -> bool:
        """Whether an offset and an amplitude are fitted. A built-in formula is linear in those."""
        return {"offset", "amplitude"} <= {*self.names} - {*self.model.leading}

    @cached_property
    def reciprocal(self) -> Bools:
        return np.array([self.model.unknowns[name].reciprocal for name in self.names])

    @cached_property
    def domain(self) -> Domain:
        ends = np.sort(self.convert(np.array([self.ranges[name] for name in self.names]).T), axis=0)
        periods = [self.model.unknowns[name].period for name in self.names]
        return Domain(tuple(Axis(a, b, period=period) for a, b, period in zip(*ends, periods, strict=True)))

    def convert(self, theta: Floats) -> Floats:
        """From coordinates to the unknowns' values, or back."""
        return np.divide(1, theta, out=theta.astype(float), where=self.reciprocal)

    def formula(self, theta: Floats, settings: Floats, phases: Floats) -> Floats:
        """Shape (m, n), as the formula gives it."""
        values = {
            name: np.full((len(theta), 1), low) for name, (low, high) in self.ranges.items() if low == high
        }
        values |= dict(zip(self.names, self.convert(theta).T[:, :, None], strict=True))
        # A user's formula may overflow or be undefined in a corner of its ranges, which then fits badly.
        with np.errstate(all="ignore"):
            p = self.model.formula(*settings.T, analysis_phase=phases, **values)
        return np.clip(np.where(np.isnan(p), -1, p), -10, 10)

    def expected(self, theta: Floats) -> Floats:
        """P at the points, shape (m, n). It bends smoothly, to stay a tenth of a count from 0 and 1."""
        p = self.formula(theta, self.points.settings, self.points.phases)
        bend = (0.2 / np.maximum(self.points.shots, 100)) ** 2
        return np.clip((1 + np.sqrt(p**2 + bend) - np.sqrt((1 - p) ** 2 + bend)) / 2, 1e-15, 1 - 1e-15)

    def with_slopes(self, theta: Floats) -> tuple[Floats, Floats]:
        """P, and ∂P/∂θ, shape (m, n, p). Differences are taken towards the middle of each range."""
        size = len(self.names)
        width = self.domain.width
        wanted = np.where(theta < self.domain.low + width / 2, _STEP, -_STEP) * width
        steps = (theta + wanted) - theta  # as rounding leaves them
        nudged = theta[:, None] + np.eye(size + 1, size, -1) * steps[:, None]
        p = self.expected(nudged.reshape(-1, size)).reshape(len(theta), size + 1, -1)
        return p[:, 0], ((p[:, 1:] - p[:, :1]) / steps[:, :, None]).transpose(0, 2, 1)

    def deviance(self, p: Floats) -> Floats:
        """2 (log L of the frequencies themselves − log L of P), for P of shape (..., n)."""
        others, hits = self.points.counts.T
        shares = self.points.shares
        return 2 * (xlogy(hits, shares / p) + xlogy(others, (1 - shares) / (1 - p))).sum(axis=-1)

    def with_levels(self, theta: Floats) -> tuple[Floats, Floats]:
        """θ with the offset and the amplitude that fit best by least squares, and the mean square misfit."""
        points = self.points
        weights = points.shots / points.shots.sum()
        mean = weights @ points.shares
        levels = [self.names.index("offset"), self.names.index("amplitude")]
        theta = theta.copy()
        theta[:, levels] = 0, 1
        p = self.formula(theta, points.settings, points.phases)
        middle = p @ weights
        centred = p - middle[:, None]
        amplitude = centred @ (weights * points.shares) / (centred**2 @ weights + 1e-30)
        amplitude = np.clip(amplitude, *self.ranges["amplitude"])
        theta[:, levels] = np.column_stack([mean - amplitude * middle, amplitude])
        return theta, (mean + amplitude[:, None] * centred - points.shares) ** 2 @ weights

    def maximise(self, starts: Floats, fixed: Bools) -> tuple[Floats, Floats]:
        """The local maximum of the likelihood above each start, and its deviance."""
        counts = np.tile(self.points.counts.T.ravel().astype(float), (len(starts), 1))
        ends = np.array(last_step(self._likelihood, counts, starts, fixed))
        before, after = self.deviance(self.expected(np.concatenate(ends))).reshape(2, -1)
        # Along a flat valley that curves, a step that is short in standard errors can leave the valley.
        overshot = after > before + _NEGLIGIBLE
        return np.where(overshot[:, None], ends[0], ends[1]), np.where(overshot, before, after)

    @cached_property
    def _likelihood(self) -> Model:
        return Model((_AsResponse(self, ("",) * self.points.counts.size),), self.domain)


@dataclass(frozen=True)
class _AsResponse:
    """A curve as the likelihood reads a response. A formula is known exactly, so both variances are zero."""

    curve: Curve
    outcomes: tuple[str, ...]

    def with_scores(self, theta: Floats) -> tuple[Floats, Floats]:
        """Probabilities (m, 2n) and ∂ log P / ∂θ (m, 2n, p)."""
        p, slopes = self.curve.with_slopes(theta)
        share = self.curve.points.shots / self.curve.points.shots.sum()
        scores = np.hstack([slopes / (p - 1)[:, :, None], slopes / p[:, :, None]])
        return np.hstack([share * (1 - p), share * p]), scores

    def probabilities(self, theta: Floats) -> Floats:
        return self.with_scores(theta)[0]

    def calibration_variance(self, theta: Floats) -> Floats:
        return np.zeros(len(theta))

    excess_variance = calibration_variance
