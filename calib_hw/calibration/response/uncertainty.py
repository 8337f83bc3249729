"""How well a fitted response is known: by its models' own account, and by points left out of the fit.

With scores s and Fisher information F, an error δp in the response moves an estimate by −Σ s δp / F, and
the Fisher information by Σ (2 s δp′ − s² δp). Variances are in units of one shot's: Var(Σ s δp) / F.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import PchipInterpolator

from calib_hw.calibration.response.overdispersion import Covariates
from calib_hw.calibration.response.regression import Observations, Posterior
from calib_hw.data.arrays import Floats

# Leaving a point out doubles a step of the grid. At a corner, the worst case, that doubles the error too.
_HALF = 0.5
# A margin on the variance that only the prior supplies, since the prior is itself fitted to the points.
_PRIOR_MARGIN = 3.0
# A margin on the difference in F between two curves through the same points. The study `coarse_grids` checks
# it.
_SHAPE_MARGIN = 2.5
# Equal parts of the sweep, between which the correlation of F's errors is kept. The file holds its square.
STRETCHES = 32


@dataclass(frozen=True, eq=False)
class CheckedPoints:
    """The d points of a sweep, each checked against a fit to the others.

    Attributes:
        theta: Shape (d,).
        probabilities: The response there, shape (d, D).
        hat: From `Posterior.leave_one_out`, as is ``moves``. Both are taken towards the next point.
    """

    theta: Floats
    probabilities: Floats
    hat: Floats
    moves: Floats

    @classmethod
    def of(cls, fit: Posterior, observed: Observations, probabilities: Floats) -> CheckedPoints:
        chords = np.pad(np.diff(probabilities, axis=0), ((0, 1), (0, 0)), mode="edge")
        return cls(observed.points, probabilities, *fit.leave_one_out(observed, chords))


def model_variances(fit: Posterior, grid: Floats, table: Floats, at: Covariates) -> tuple[Floats, Floats]:
    """One model's variances of the response and of F on the grid (2, g), and F's covariance by stretch.

    Each is the posterior variance plus the squared distance from ``table``, the average of all models.
    """
    step = 1e-4 / fit.model.basis.highest_frequency
    values, slopes = fit.columns(grid), (fit.columns(grid + step) - fit.columns(grid - step)) / (2 * step)
    gap, squares = fit.curves(grid) - table, at.scores**2
    fisher_gap = (2 * at.scores * np.gradient(gap, grid, axis=0) - squares * gap).sum(axis=1)
    parallel = fit.variance((values, at.directions)) + (at.directions * gap).sum(axis=1) ** 2
    of_fisher = (values, -squares), (slopes, 2 * at.scores)
    means = stretch_means(len(grid))
    covariance = fit.covariance_of_sums(means, *of_fisher) + np.outer(means @ fisher_gap, means @ fisher_gap)
    return np.array([parallel, fit.variance(*of_fisher) + fisher_gap**2]), covariance


def stretch_means(nodes: int) -> Floats:
    """The matrix (`STRETCHES`, g) that takes values on a grid to their mean over each stretch."""
    members = np.arange(nodes) * STRETCHES // nodes == np.arange(STRETCHES)[:, None]
    return members / members.sum(axis=1, keepdims=True)


def widen_between_points(
    variances: Floats, grid: Floats, fisher: Floats, points: CheckedPoints
) -> tuple[Floats, Floats]:
    """The models' two ``variances`` (2, g), widened where the sweep is too coarse to check them.

    On a grid with points to spare, none of the four corrections matters. The study `coarse_grids` in
    scripts/validation tries them on grids without.
    """
    theta = points.theta
    step = np.clip(np.searchsorted(theta, grid) - 1, 0, len(theta) - 2)
    width = np.diff(theta)[step]

    # 1. What the variance gains between the points, or past them, no count has checked.
    unchecked = np.maximum(variances[0] - np.interp(grid, theta, np.interp(theta, grid, variances[0])), 0)
    factor = 1 + (_PRIOR_MARGIN - 1) * unchecked / (variances[0] + 1e-300)

    # 2. The prior takes the response to be equally lively everywhere, so it smooths a narrow feature too
    # much. That matters as far as the terms use up the points, which the mean hat value measures. The
    # slope, and so F, rests on the prior more than the value does. The powers are conventions.
    speeds = (np.diff(np.sqrt(points.probabilities), axis=0) ** 2).sum(axis=1) / np.diff(theta) ** 2
    nearby = sliding_window_view(np.pad(speeds, 1), 3).max(axis=1)
    liveliness = nearby / (np.average(speeds, weights=np.diff(theta)) + 1e-300)
    used_up = points.hat.mean() ** np.array([2, 1])
    factor = factor * (1 + np.outer(used_up, np.maximum(liveliness[step] - 1, 0)))

    # 3. Midway between two points, the curve errs by up to half of what leaving them out shows. Leaving out
    # an end shows only the error of extrapolating, so its neighbour speaks for it.
    def midway(moves: Floats) -> Floats:
        squares = np.pad((_HALF * moves[1:-1]) ** 2, 1, mode="edge")
        return (squares[step] + squares[step + 1]) / 2

    arch = np.sin(np.pi * np.clip((grid - theta[step]) / width, 0, 1))
    # A move spreads over 1 / hat steps, which gives its slope, and an error δ in the slope moves F by 2 √F δ.
    left_out = (
        midway(points.moves) * arch,
        4 * fisher * midway(points.moves * points.hat) * (np.pi / width) ** 2,
    )
    parallel, of_fisher = np.maximum(variances * factor, left_out)

    # 4. A narrow line that falls midway between two points looks smooth, and passes the check above. A
    # monotone cubic through the same points shows how far F rests on the choice of curve. As in 2, that
    # counts where the response is lively and the terms use up the points.
    slopes = PchipInterpolator(theta, np.sqrt(points.probabilities))(np.clip(grid, theta[0], theta[-1]), 1)
    doubt = _SHAPE_MARGIN * points.hat.mean() ** 2 * (1 - 1 / np.maximum(liveliness[step], 1))
    return parallel, np.maximum(of_fisher, (doubt * (fisher - 4 * (slopes**2).sum(axis=1))) ** 2)
