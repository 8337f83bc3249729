"""The three conditions under which the network of Nolan et al. does as well as the MLE, as plain advice."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.calibration.inference.priors import Prior
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats, Ints
from calib_hw.wording import about_shots, position

_DEFAULT_VECTORS = 50_000


def default_vector_shots(shots: Ints) -> int:
    """The m that ``direct`` uses for points with these shots.

    It is the square root of a point's shots, which gives as many vectors as each has shots, and the paper's
    1,000 at the paper's size. It is larger where that would make more than 50,000 vectors.
    """
    return int(max(np.sqrt(np.median(shots)), shots.sum() / _DEFAULT_VECTORS, 1))


def prior_information(prior: Prior, theta_range: tuple[float, float]) -> float:
    """∫ (∂P/∂θ)² / P dθ over the part of the range that the prior allows. A step's edges do not count."""
    least, most = prior.support
    theta = np.linspace(max(theta_range[0], least), min(theta_range[1], most), 4097)
    return float(4 * np.sum(np.diff(np.sqrt(prior.shares(theta))) ** 2) / (theta[1] - theta[0]) ** 2)


def prior_quantiles(prior: Prior, theta_range: tuple[float, float], shares: ArrayLike) -> Floats:
    """The values below which lie these shares of the prior, within the range."""
    edges = np.linspace(*theta_range, 4097)
    below = np.r_[0, np.cumsum(prior.shares((edges[1:] + edges[:-1]) / 2))]
    return np.interp(np.asarray(shares), below, edges)


def regime_advice(
    response: BaseResponse,
    theta: ArrayLike,
    shots: ArrayLike,
    *,
    theta_range: tuple[float, float],
    method: str,
    prior: Prior | None = None,
    vector_shots: int | None = None,
) -> tuple[str, ...]:
    """What Eq. 17, 19 and 20 say of a calibration, whether it is planned or done.

    Eq. 17 applies wherever there is a prior. The other two limit only ``direct``, which never sees an angle
    between the grid points.

    Args:
        response: The fitted response, or the predicted one.
        theta: The grid, increasing, shape (d,).
        shots: At each point, or one number for all.
        theta_range: The range of the estimates.
        method: The estimator's name.
        prior: Its prior.
        vector_shots: The m of ``direct``, if it was chosen.
    """
    grid = np.asarray(theta, dtype=float)
    counts = np.broadcast_to(shots, grid.shape)
    fisher = float(np.median(response.fisher(np.linspace(*theta_range, 101))))
    advice = list(_on_prior(prior, theta_range, fisher)) if prior else []
    used = (grid >= theta_range[0]) & (grid <= theta_range[1]) & (counts > 0)
    if method == "direct" and np.count_nonzero(used) > 1:
        advice += _on_grid(grid[used], vector_shots or default_vector_shots(counts[used]), fisher)
    return tuple(advice)


def _on_prior(prior: Prior, theta_range: tuple[float, float], fisher: float) -> Iterator[str]:
    if (worth := prior_information(prior, theta_range) / fisher) >= 1:
        yield (
            f"The prior is worth {about_shots(worth)} (Eq. 17 of Nolan et al.). An estimate from "
            "fewer mostly repeats the prior; take many times more for one that is unbiased."
        )
    least, most = prior.support
    if np.isfinite(least):
        yield (
            f"The prior rules out all below {position(least, most - least)} and above "
            f"{position(most, most - least)}. A true value there is "
            "estimated wrongly, however many shots are taken."
        )


def _on_grid(grid: Floats, vector_shots: int, fisher: float) -> Iterator[str]:
    step = float(np.median(np.diff(grid)))
    limit = 1 / (fisher * step**2)
    yield (
        f"The grid step of {step:.3g} lets 'direct' follow the MLE up to {about_shots(limit)} for one "
        "estimate (Eq. 19 of Nolan et al.). For more, add points, or use 'mlp', which has no such limit."
    )
    if vector_shots < limit:
        useful = round((grid[-1] - grid[0]) * np.sqrt(vector_shots * fisher)) + 1
        yield (
            f"Vectors of {vector_shots:,} shots cannot tell neighbouring points apart (Eq. 20), so more "
            f"than about {useful} points add nothing. This grid needs vectors of {about_shots(limit)}."
        )
