"""Whether counts fit the response at all, at the angle that suits them best."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Bools, Floats, Ints

# A convention, which keeps false flags under 2% where the approximations below are poorest.
FLAG_LEVEL = 0.004
_LOG_COUNTS = np.linspace(-12, 5, 137)


def misfit_p_value(
    response: BaseResponse, counts: Ints | Floats, unseen: Ints, theta: Floats, *, fitted: Ints | Bools | int
) -> Floats:
    """The chance that sound counts stray this far from the response at θ, shape (n,).

    Each circuit's deviance 2 Σ n log(n / expected) is divided by 1 + ν (v + o), for its calibration variance
    v and overdispersion o, averaged over the directions in which its counts can move. Their sum is set
    against its own mean and variance, which differ from a chi-square's wherever an outcome expects only a few
    counts.

    Args:
        counts: Shape (n, D).
        unseen: Each row's shots on outcomes that the calibration never saw.
        theta: The point to test each row at.
        fitted: How many unknowns were fitted to the row. Each takes a degree of freedom.
    """
    deviance, mean, variance, allowed, shots = np.zeros((5, len(counts)))
    tempers, start = [], 0
    for circuit in response.circuits.values():
        own = counts[:, start : (start := start + len(circuit.outcomes))]
        taken = own.sum(axis=1)
        error = circuit.calibration_variance(theta)
        # The fitted θ takes up a lone circuit's jitter, but not jitters that differ between circuits.
        parallel = circuit.excess_variance(theta) - error if len(response.circuits) > 1 else 0
        overdispersion = np.maximum(circuit.overdispersion.overall, parallel / (len(circuit.outcomes) - 1))
        tempers.append(temper := 1 / (1 + taken * (error + overdispersion)))
        # Jitter falls on one of the circuit's directions, so the deviance varies more than its mean implies.
        variance += 2 * np.maximum(temper * (1 + taken * (error + parallel)) - 1, 0) ** 2
        expected = np.maximum(taken, 1e-30)[:, None] * circuit.probabilities(theta)
        # The calibration places no probability more finely than a count or two of those that it is worth.
        blur = (2 * taken * error + 1e-9)[:, None]
        deviance += 2 * temper * np.einsum("no,no->n", own + blur, np.log((own + blur) / (expected + blur)))
        position = (np.log(expected * temper[:, None]) - _LOG_COUNTS[0]) / (_LOG_COUNTS[1] - _LOG_COUNTS[0])
        entry = np.clip(position + 0.5, 0, len(_LOG_COUNTS) - 1).astype(np.intp)
        # The circuit's total is given, which takes a degree of freedom.
        mean += _deviance_moments()[0][entry].sum(axis=1) - (taken > 0)
        variance += _deviance_moments()[1][entry].sum(axis=1) - 2 * (taken > 0)
        allowed += (taken + unseen) * circuit.unseen
        shots += taken
    surplus = 2 * (xlogy(unseen, unseen / (allowed + 1e-300)) - unseen + allowed) * (unseen > allowed)
    deviance += surplus * np.min(tempers, axis=0)
    # With no freedom left, as for two outcomes, only counts beyond the response's reach have any deviance.
    mean = np.maximum(mean - fitted, 1)
    stretch = np.clip((variance - 2 * fitted) / (2 * mean), 1, None)
    # A row with no known outcome fits no point.
    return np.where(shots > 0, chdtrc(mean / stretch, np.maximum(deviance, 0) / stretch), 0.0)


@cache
def _deviance_moments() -> tuple[Floats, Floats]:
    """The mean and variance of one Poisson count's deviance, for each expected count in the table."""
    expected, count = np.exp(_LOG_COUNTS)[:, None], np.arange(300)
    chance = np.exp(count * _LOG_COUNTS[:, None] - expected - gammaln(count + 1))
    deviance = 2 * (xlogy(count, count / expected) - count + expected)
    mean = (chance * deviance).sum(axis=1)
    return mean, (chance * deviance**2).sum(axis=1) - mean**2
