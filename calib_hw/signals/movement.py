"""How much a signal moves from job to job, and where it will be in the next.

This is a random-effects model. The true values of the jobs are independent draws from N(μ, τ²), so their
estimates y have the covariance V = C + τ² I, where C is that of shot noise. With μ integrated out,

    −2 log L(τ) = log det V + log Σ V⁻¹ + (y − μ̂)ᵀ V⁻¹ (y − μ̂),        μ̂ = Σ V⁻¹ y / Σ V⁻¹.

Slow noise of the 1/f kind is close to that, for jobs that are about equally far apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from calib_hw.data.arrays import Floats
from calib_hw.signals.by_round import Path
from calib_hw.signals.quantities.base import Output
from calib_hw.values import Value

# The values of τ that are tried, in units of the jobs' own scale. Two jobs leave a long tail to large ones.
_SIZES = np.r_[0, np.geomspace(1e-3, 1e3, 120)]
# The fall of −2 log L by which a movement counts as seen. Shot noise gives it in under 5% of searches.
_SEEN = 2.71
# Keeps an interval that says nothing from overflowing.
_MOST_EXPONENT = 50


def with_movement(
    value: Value, output: Output, inputs: Sequence[Value], paths: Sequence[Path | None]
) -> Value:
    """An output's value with ``moved`` and the next job's interval, if several rounds measured it.

    Between rounds an output g has the covariance Σ_j D_j C_j D_j, from that of each input x_j that has a
    path. The diagonal matrix D_j holds ∂g/∂x_j in each round.
    """
    rounds = {len(path.values) for path in paths if path}
    if len(rounds) != 1 or rounds == {1}:
        return value
    columns = [path.values if path else steady.value for path, steady in zip(paths, inputs, strict=True)]
    table = np.column_stack(np.broadcast_arrays(*columns))
    by_round = np.array([output.formula(*row) for row in table])
    covariance = np.zeros((len(by_round), len(by_round)))
    for path, step in zip(paths, np.diag(1e-7 * (np.abs(table[-1]) + 1e-3)), strict=True):
        if path:
            slopes = (np.array([output.formula(*row + step) for row in table]) - by_round) / step.sum()
            covariance += np.outer(slopes, slopes) * path.covariance
    if output.unit == "s":
        # A time moves by factors, and stays positive.
        change, *ends = movement(np.log(by_round), covariance / np.outer(by_round, by_round))
        low, high = np.exp(np.clip(ends, -_MOST_EXPONENT, _MOST_EXPONENT)).tolist()
        return replace(value, moved=change * value.value, next_low=low, next_high=high)
    # A phase is taken on the turn that its value is on.
    by_round = value.value + np.array([output.wrapped(one - value.value) for one in by_round])
    change, low, high = movement(by_round, covariance)
    return replace(value, moved=change, next_low=low, next_high=high)


def movement(values: Floats, covariance: Floats) -> tuple[float, float, float]:
    """From R ≥ 2 jobs: the RMS change between two, and the ends of a 95% interval for a further one.

    The change is √2 τ at the maximum of L, or zero if shot noise explains the scatter. The interval is that
    of the mixture of N(μ̂, τ² + 1/Σ V⁻¹) over τ, with the weight L(τ)/√(τ² + σ²) for the least error σ of a
    job. Where the movement is far above shot noise, it is Student's with R − 1 degrees of freedom.
    """
    variances, axes = np.linalg.eigh(covariance)
    least_error = np.sqrt(covariance.diagonal().min())
    sizes = _SIZES * np.hypot(least_error, values.std())
    precisions = 1 / (np.maximum(variances, 1e-6 * least_error**2) + sizes[:, None] ** 2)
    ones = axes.sum(axis=0)
    rotated = (values - values.mean()) @ axes
    information = precisions @ ones**2
    means = precisions @ (ones * rotated) / information
    misfits = precisions @ rotated**2 - information * means**2
    costs = misfits + np.log(information) - np.log(precisions).sum(axis=1)
    change = np.sqrt(2) * sizes[costs.argmin()] if costs[0] - costs.min() > _SEEN else 0.0

    weights = np.exp((costs.min() - costs) / 2) * np.gradient(sizes) / np.hypot(sizes, least_error)
    spreads = np.sqrt(sizes**2 + 1 / information)

    def quantile(chance: float) -> float:
        def excess(end: float) -> float:
            return np.average(ndtr((end - means) / spreads), weights=weights) - chance

        reach = 3 * spreads[-1]
        return values.mean() + brentq(excess, -reach, reach, xtol=1e-3 * least_error)

    return float(change), float(quantile(0.025)), float(quantile(0.975))
