"""How far a sensor really turned for each programmed radian, judged from when its counts repeat.

If the true angle is r·θ, the probabilities are a trigonometric polynomial in r·θ. So the rate r is found by
minimising that fit's χ². This takes a sweep of about a turn or more: on less, any smooth curve fits.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from calib_hw.data.arrays import Floats, Ints
from calib_hw.fisher.measured.trig_fit import TrigFit


def fit_rate(
    theta: Floats, counts: Ints, degree: int, *, within: float, level: float, sigmas: float = 1.0
) -> tuple[float, float]:
    """The rate r, and the upper limit at which χ² has risen by ``sigmas``², both in 1 ± ``within``.

    Several rates can fit, as when eight fringes may be seven that come too fast. The highest whose p-value
    reaches ``level`` is then taken, because it leaves the least information for each true radian.
    """
    shots = counts.sum(axis=1)

    @cache
    def chi_square(rate: float) -> float:
        return TrigFit(rate * theta, degree, shots).chi_square(counts)[0]

    # From one rate to the next, the fastest harmonic slips by one radian over the whole sweep.
    rates = np.linspace(1 - within, 1 + within, 3 + int(2 * within * degree * np.ptp(theta)))
    scan = np.array([chi_square(rate) for rate in rates])
    padded = np.pad(scan, 1, constant_values=np.inf)
    dips = np.flatnonzero((scan <= padded[:-2]) & (scan <= padded[2:]))
    minima = [_minimum(chi_square, rates[max(dip - 1, 0) : dip + 2]) for dip in dips]
    fitting = [rate for rate in minima if TrigFit(rate * theta, degree, shots).p_value(counts) >= level]
    rate = max(fitting) if fitting else min(minima, key=chi_square)

    limit = chi_square(rate) + sigmas**2
    beyond = rates[(rates > rate) & (scan > limit)]
    if not beyond.size:
        return rate, 1 + within
    return rate, brentq(lambda trial: chi_square(trial) - limit, rate, beyond[0], xtol=1e-7)


def _minimum(chi_square: Callable[[float], float], rates: Floats) -> float:
    return float(minimize_scalar(chi_square, bounds=(rates[0], rates[-1]), options={"xatol": 1e-7}).x)
