"""How far the counts stray from a fitted model, and by what factor that raises each parameter's variance.

To first order a parameter's error is Σ a_i r_i, for the residuals r in standard errors and the parameter's
influence a. Three statistics have the mean 1 under shot noise, and the largest sets the factor:

- the scatter of all points about the curve;
- the lowest cosine components of a_i r_i along the sweep, which see a smooth misfit and a stray point (the
  equal-weighted cosine estimate of a long-run variance);
- the differences in the parameter between shards, or between rounds.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calib_hw.data.arrays import Bools, Floats
from calib_hw.likelihood.chi_square import ChiSquare, ShardResiduals, pearson, student_factor
from calib_hw.models.curve import Curve
from calib_hw.models.search import fisher_covariance

# A convention: shot noise alone widens one interval in a hundred for each statistic.
SIGNIFICANCE = 0.01
# More would average a smooth misfit away, and fewer would call for a large Student's t.
_COSINES = 6


@dataclass(frozen=True, eq=False)
class Misfit:
    """Of n points about one maximum.

    Attributes:
        expected: The fitted probabilities, shape (n,).
        residuals: In standard errors, shape (n,).
        leverage: The weight of each point in the fit there, from 0 to 1.
        covariance: Of the p coordinates, under shot noise alone.
        factors: By which each one's variance exceeds that, shape (p,).
        drift: Each one's standard deviation between shards, or zero where none is seen.
    """

    expected: Floats
    residuals: Floats
    leverage: Floats
    scatter: ChiSquare
    covariance: Floats
    factors: Floats
    drift: Floats

    @property
    def dispersion(self) -> float:
        """Chi-square per degree of freedom, where shot noise gives 1."""
        return _ratio(self.scatter)


def measure_misfit(curve: Curve, theta: Floats, fixed: Bools) -> Misfit:
    points = curve.points
    covariance, design = fisher_covariance(curve, theta, fixed)
    influence = design @ covariance
    [p] = curve.expected(theta[None])
    noise = np.sqrt(p * (1 - p) / points.shots)
    residuals = (points.shares - p) / noise
    size = int((~fixed).sum())
    scatter = pearson(points.counts, np.column_stack([1 - p, p]), size)
    factors = np.full(len(theta), max(_ratio(scatter), _factor(scatter)))
    drift = np.zeros(len(theta))
    orders = np.arange(1, min(_COSINES, len(p) - size) + 1)
    cosines = np.cos(np.pi * np.outer(np.arange(len(p)) + 0.5, orders) / len(p))

    def along(patterns: Floats) -> ChiSquare:
        """The score test of these patterns (n, k) in the residuals, beyond what the fit has taken up."""
        basis = np.linalg.qr(np.hstack([design[:, ~fixed], patterns]))[0][:, size:]
        return ChiSquare(((residuals @ basis) ** 2).sum(), basis.shape[1], 0)

    for j in np.flatnonzero(~fixed):
        factors[j] = max(factors[j], _factor(along(influence[:, [j]] * cosines)))
    if points.rounds is not None and not fixed[0]:
        test = along(design[:, [0]] * (points.rounds[:, None] == np.unique(points.rounds)[1:]))
        if test.p_value < SIGNIFICANCE:
            drift[0] = np.sqrt((test.value - test.freedom) * covariance[0, 0])
            factors[0] = max(factors[0], _factor(test))
    if len(points.shard_counts) > 1:
        directions = np.column_stack([-p, 1 - p]) / np.sqrt(p * (1 - p))[:, None]
        shards = ShardResiduals.of(points.shard_counts, directions)
        for j in np.flatnonzero(~fixed):
            test = shards.common(influence[:, j] / covariance[j, j] / np.sqrt(points.shots))
            if test.p_value < SIGNIFICANCE:
                drift[j] = max(drift[j], np.sqrt(max(test.value - test.freedom, 0) / test.gain))
                factors[j] = max(factors[j], _factor(test))
        # Pooling curves that differ blurs them: a frequency that drifts passes for a faster decay.
        if drift[0]:
            either_side = np.outer([-1, 1], np.eye(len(theta))[0] * drift)
            moved = curve.expected(curve.domain.confine(theta + either_side))
            bias = (moved.mean(axis=0) - p) / noise @ influence
            factors += bias**2 / np.where(fixed, np.inf, covariance.diagonal())
    leverage = (design * influence).sum(axis=1)
    return Misfit(p, residuals, leverage, scatter, covariance, np.maximum(factors, 1), drift)


def _ratio(test: ChiSquare) -> float:
    return float(test.value / test.freedom) if test.freedom >= 0.5 else 1.0


def _factor(test: ChiSquare) -> float:
    """χ² per degree of freedom if it is significant, times (t/z)² for Student's t of that freedom."""
    if test.p_value >= SIGNIFICANCE:
        return 1.0
    return _ratio(test) * student_factor(test.freedom)
