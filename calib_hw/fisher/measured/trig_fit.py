"""Least-squares trigonometric polynomials, as weights on the measured points.

If the gaps between a generator's eigenvalues are whole numbers up to K, every outcome probability is a
trigonometric polynomial of degree K in the angle, whatever noise there is, so long as that noise does not
depend on the angle. Derivatives taken from the polynomial have no step-size bias and no noise floor.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq, minimize_scalar
from scipy.special import chdtrc

from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.trigonometric import trig_basis

# On part of a period the harmonics are nearly dependent. A margin: combinations this faint change no
# probability that counts could resolve.
_FAINT = 1e-8


def sweep_shifts(degree: int, *, surplus: bool = False) -> Floats:
    """The 2·degree + 1 evenly spaced shifts that fix the polynomial, zero first.

    The two surplus shifts lie between the others but a period away, so that they expose both a harmonic
    too many and a rotation that is larger than programmed.
    """
    steps = np.array([0, *range(1, degree + 1), *range(-degree, 0)], dtype=float)
    if surplus:
        steps = np.append(steps, [2 * degree + 0.5, -2 * degree - 0.5])
    return 2 * np.pi * steps / (2 * degree + 1)


class Residuals(NamedTuple):
    """How counts stray from a fit.

    Attributes:
        p_value: Of Pearson's test, in all directions.
        dispersion: χ² per degree of freedom along the score, where jitter of the angle shows. 1 is shot
            noise.
        freedom: That of the dispersion.
    """

    p_value: float
    dispersion: float
    freedom: int


class TrigFit:
    """The fit of a polynomial of ``degree`` to points at ``angles``, each weighted by its ``shots``."""

    def __init__(self, angles: ArrayLike, degree: int, shots: ArrayLike = 1) -> None:
        self.angles, self._degree = np.asarray(angles, dtype=float), degree
        root = np.sqrt(np.broadcast_to(shots, self.angles.shape))
        left, sizes, right = np.linalg.svd(root[:, None] * self._basis(self.angles), full_matrices=False)
        kept = sizes > _FAINT * sizes[0]
        self._known = right[kept]
        self._span = left[:, kept] / root[:, None]
        self._solution = (right[kept].T / sizes[kept]) @ (left[:, kept].T * root)

    @property
    def surplus(self) -> int:
        """How many more points there are than the fit needs."""
        return len(self.angles) - len(self._known)

    def weights(self, at: ArrayLike, derivative: int = 0) -> Floats:
        """Shape (..., points). Times the values at the points, they give this derivative of the fit."""
        return self._basis(at, derivative) @ self._solution

    def resolves(self, at: ArrayLike) -> Bools:
        """Where the points determine the slope. A grid that aliases one harmonic to another does not."""
        slope = self._basis(at, 1)
        return np.linalg.norm(slope - slope @ self._known.T @ self._known, axis=-1) < 1e-4

    def p_value(self, counts: Ints) -> float:
        """Pearson's test that counts of shape (points, outcomes) follow a polynomial of this degree."""
        statistic, freedom = self.chi_square(counts)
        return float(chdtrc(freedom, statistic)) if freedom else 1.0

    def residuals(self, counts: Ints) -> Residuals:
        """How counts of shape (points, outcomes) stray from the fit. Its dispersion is a sum over points.

        Each adds (Σ s r)² / Σ m s², for its fitted counts m, their residuals r, and scores s = m′/m.
        """
        merged, expected = self._fitted(counts)
        shots = counts.sum(axis=1, keepdims=True)
        # Through the coefficients, since the weights at every point would be a square of the points.
        slopes = shots * (self._basis(self.angles, 1) @ (self._solution @ (expected / shots)))
        # A count is added, so that no outcome near zero scores wildly.
        scores = slopes / (np.maximum(expected, merged / 2) + 1)
        squares = (scores * (merged - expected)).sum(axis=1) ** 2 / ((scores * slopes).sum(axis=1) + 1e-300)
        freedom = max(self.surplus, 1)
        return Residuals(self.p_value(counts), float(squares.sum() / freedom), freedom)

    def chi_square(self, counts: Ints) -> tuple[float, int]:
        """Σ (count − fit)²/fit and its degrees of freedom."""
        counts, expected = self._fitted(counts)
        freedom = self.surplus * (np.count_nonzero(counts.any(axis=0)) - 1)
        return float(np.sum((counts - expected) ** 2 / (np.maximum(expected, counts / 2) + 1))), int(freedom)

    def _fitted(self, counts: Ints) -> tuple[Ints, Floats]:
        """The counts, with outcomes under 5 counts a point merged, and what the fit expects of them."""
        rare = counts.sum(axis=0) < 5 * len(counts)
        if rare.any():
            counts = np.column_stack([counts[:, ~rare], counts[:, rare].sum(axis=1)])
        design = self._span * counts.sum(axis=1)[:, None]
        return counts, np.column_stack([_expected(design, column) for column in counts.T])

    def _basis(self, angles: ArrayLike, derivative: int = 0) -> Floats:
        return trig_basis(angles, np.arange(1, self._degree + 1), derivative)


def _expected(design: Floats, counts: Ints) -> Floats:
    """One outcome's fitted counts, by reweighted least squares. The added count guards a zero."""
    expected = counts.astype(float)
    for _ in range(2):
        spread = np.sqrt(np.maximum(expected, 0) + 1)
        expected = design @ np.linalg.lstsq(design / spread[:, None], counts / spread)[0]
    return expected


def fit_rate(
    theta: Floats, counts: Ints, degree: int, *, within: float, level: float, sigmas: float = 1.0
) -> tuple[float, float]:
    """The true rate r, and the upper limit at which χ² has risen by ``sigmas``², both in 1 ± ``within``.

    If the true angle is r·θ, the probabilities are a polynomial in r·θ, so r is found by minimising that
    fit's χ². This takes a sweep of about a turn or more: on less, any smooth curve fits.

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
