"""Quick least-squares looks at a sweep, which suggest the frequencies and corners worth a full fit."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.optimize import minimize_scalar

from calib_hw.calibration.response.bases import SmoothBasis, waves
from calib_hw.calibration.response.regression import Observations
from calib_hw.data.arrays import Floats, Ints

_MAX_HARMONICS = 32


class HarmonicCount(NamedTuple):
    """A fundamental frequency and how many of its harmonics are strong. They sort by their rough cost."""

    cost: float
    strong: int
    frequency: float


def sample_outcomes(theta: Floats, counts: Ints, size: int) -> Observations:
    """Up to ``size`` outcomes that stand for all, and the rest as one.

    They are spaced evenly through the signal. The strongest alone would all be of one kind, such as the
    bitstrings of one excitation number, and would teach a prior that suits no other.
    """
    occurred = counts.any(axis=0)
    counts = counts[:, occurred] if occurred.sum() > 1 else counts[:, np.argsort(~occurred)[:2]]
    seen = Observations.of(theta, counts)
    if counts.shape[1] <= size + 1:
        return seen
    order = np.argsort(-seen.signal, kind="stable")
    marks = (np.arange(size) + 0.5) / size * seen.signal.sum()
    chosen = counts[:, np.unique(order[np.searchsorted(seen.signal[order].cumsum(), marks)])]
    return Observations.of(theta, np.column_stack([chosen, counts.sum(axis=1) - chosen.sum(axis=1)]))


def count_harmonics(seen: Observations, frequency: float) -> HarmonicCount:
    """How many harmonics of this frequency it takes to draw the sweep's main features."""
    points = len(seen.theta)
    orders = np.arange(1, np.clip((points - 2) // 2, 1, _MAX_HARMONICS) + 1)
    leftovers = _leftovers(seen, waves(seen.theta - seen.theta[0], frequency * orders))
    # What is left below a hundredth of the signal is the business of the weak terms.
    noise = points * (len(seen.mean) - 1) + leftovers[0] / 100
    costs = points * np.log(leftovers[2::2] + noise) + 2 * orders * np.log(points)
    return HarmonicCount(float(costs.min()), int(orders[costs.argmin()]), frequency)


def tune_frequency(seen: Observations, guess: float) -> HarmonicCount:
    """`count_harmonics` at the best frequency near a guess."""
    orders, theta = np.arange(1, count_harmonics(seen, guess).strong + 1), seen.theta - seen.theta[0]
    reach = min(1.5 / theta[-1], guess / 3)
    best = _least(
        lambda trial: _leftovers(seen, waves(theta, trial * orders))[-1], guess - reach, guess + reach
    )
    return count_harmonics(seen, best)


def periodogram(seen: Observations, low: float, high: float) -> tuple[Floats, Floats]:
    """Frequencies from ``low`` to ``high``, and the chi-square that one sinusoid of each explains.

    This is the Lomb-Scargle periodogram with a free mean, so grids and totals may be uneven. Points are
    moved to the nearest of many bins, a tenth of a radian at most, so that its sums are Fourier transforms.
    """
    width = np.ptp(seen.theta)
    step = min(0.2 / high, width / 64)
    length = next_fast_len(int(8 * width / step), real=True)
    wanted = np.arange(
        max(int(low * step * length / (2 * np.pi)), 1), int(high * step * length / (2 * np.pi)) + 1
    )
    bins = np.rint((seen.theta - seen.theta[0]) / step).astype(int)

    def transform(values: Floats, multiple: int = 1) -> np.ndarray:
        return rfft(np.bincount(bins, values), length)[multiple * wanted]

    share = seen.shots[:, 0] / seen.shots.sum()
    mean = transform(share)
    spread, skew = 1 - np.abs(mean) ** 2, transform(share, 2) - mean**2
    # Turn each wave until its real and imaginary parts are orthogonal, so that their gains add up.
    turn, gains = np.exp(-0.5j * np.angle(skew)), np.zeros(len(wanted))
    for column in _whitened(seen).T:
        overlap = transform(np.sqrt(share) * column) * turn
        gains += 2 * overlap.real**2 / (spread + np.abs(skew) + 1e-3)
        gains += 2 * overlap.imag**2 / (spread - np.abs(skew) + 1e-3)
    return 2 * np.pi * wanted / (step * length), gains


def find_corner(seen: Observations) -> float | None:
    """The corner that helps a smooth curve most, if it helps clearly more than as many smooth terms."""
    if len(seen.theta) < 10:
        return None
    span, size = (seen.theta[0], seen.theta[-1]), int(np.clip(len(seen.theta) // 8, 1, 6))

    def leftover(corner: float) -> float:
        return _leftovers(seen, SmoothBasis(span, size, corner).columns(seen.theta))[-1]

    trials = np.linspace(seen.theta[2], seen.theta[-3], 25)
    best = int(np.clip(np.argmin([leftover(trial) for trial in trials]), 1, len(trials) - 2))
    corner = _least(leftover, trials[best - 1], trials[best + 1])
    without = _leftovers(seen, SmoothBasis(span, size + 2).columns(seen.theta))[-1]
    return corner if leftover(corner) < without * (1 - 6 / seen.cells) else None


def _whitened(seen: Observations) -> Floats:
    """Deviations (d, D) in rough standard errors, with one weight a row so that outcomes share a design."""
    return np.sqrt(seen.shots) * seen.deviations / np.sqrt(seen.mean + 1 / seen.shots.sum())


def _leftovers(seen: Observations, columns: Floats) -> Floats:
    """The rough chi-square after fitting the first 1, 2, ... columns."""
    values, basis = _whitened(seen), np.linalg.qr(np.sqrt(seen.shots) * columns)[0]
    parts = basis.T @ values
    gains = (parts**2).sum(axis=1)
    return ((values - basis @ parts) ** 2).sum() + np.r_[np.cumsum(gains[:0:-1])[::-1], 0]


def _least(cost: Callable[[float], float], low: float, high: float) -> float:
    """Where the cost is least. The search runs on [0, 1], since its tolerance is relative to the argument."""
    share = minimize_scalar(lambda x: cost(low + x * (high - low)), bounds=(0, 1), options={"xatol": 1e-4}).x
    return float(low + share * (high - low))
