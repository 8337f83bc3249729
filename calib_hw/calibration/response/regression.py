"""Bayesian linear regression of frequencies on a form, with probabilities that add up to one.

Each outcome is a weighted least-squares problem of its own, with the Poisson variance p/n. Conditioning
on the sum of the curves turns that into the multinomial fit, at a cost that is linear in the outcomes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from calib_hw.calibration.response.bases import Basis, PriorFeature
from calib_hw.data.arrays import Floats, Ints

# Past this, the normal equations lose the prior to rounding. It is a frequency known to 3e-6.
_MAX_WEIGHT = 1e11
# A cell's variance is never taken for less than this many counts.
_LEAST_COUNT = 0.1


@dataclass(frozen=True, eq=False)
class Observations:
    """Frequencies at d points over D outcomes, and what they are believed to scatter about.

    Attributes:
        theta: Shape (d,).
        frequencies: Shape (d, D).
        shots: Shape (d, 1).
        expected: The best guess so far of the probabilities, which sets the weights. Shape (d, D).
    """

    theta: Floats
    frequencies: Floats
    shots: Floats
    expected: Floats

    @classmethod
    def of(cls, theta: Floats, counts: Ints) -> Observations:
        """Before any fit, small counts are drawn to their outcome's mean: a zero is no certainty."""
        shots = counts.sum(axis=1, keepdims=True).astype(float)
        typical = shots * (counts.sum(axis=0) + 0.5) / shots.sum()
        pull = np.minimum(1, 2 / typical)
        return cls(theta, counts / shots, shots, (counts + pull * typical) / (shots * (1 + pull)))

    def expecting(self, probabilities: Floats) -> Observations:
        return replace(self, expected=probabilities)

    @cached_property
    def weights(self) -> Floats:
        return np.minimum(self.shots / np.maximum(self.expected, _LEAST_COUNT / self.shots), _MAX_WEIGHT)

    @cached_property
    def mean(self) -> Floats:
        return (self.frequencies * self.shots).sum(axis=0) / self.shots.sum()

    @cached_property
    def deviations(self) -> Floats:
        return self.frequencies - self.mean

    @cached_property
    def power(self) -> Floats:
        """How far each outcome moves beyond shot noise, as a variance. Its prior variances scale with it."""
        points, total = len(self.theta), self.shots.sum()
        noise = (self.mean + 1 / total) * points / total
        seen = (self.shots * self.deviations**2).sum(axis=0) / total
        return np.maximum(seen - noise, 0) + noise / np.sqrt(2 * points)

    @cached_property
    def signal(self) -> Floats:
        """How much each outcome tells about θ, up to a common factor."""
        return self.power / (self.mean + 1 / self.shots.sum())

    @cached_property
    def cells(self) -> float:
        """How many independent numbers could show scatter. A cell that expects no count shows none."""
        shown = np.minimum(self.expected * self.shots / _LEAST_COUNT, 1).sum()
        return max(shown - len(self.theta), 1.0)


@dataclass(frozen=True)
class LinearModel:
    """A form with its prior.

    Attributes:
        hyperparameters: The overall amplitude, then a weight for each of the form's traits.
        dispersion: The variance of the frequencies about the curve, in units of shot noise.
    """

    form: Basis
    hyperparameters: tuple[float, ...]
    dispersion: float = 1.0

    def loosened(self, factor: float) -> LinearModel:
        """With every prior variance multiplied by ``factor``."""
        amplitude, *others = self.hyperparameters
        return replace(self, hyperparameters=(amplitude + float(np.log(factor)), *others))


@dataclass(frozen=True, eq=False)
class Posterior:
    """What the counts say of a model's coefficients, each in units of its prior standard deviation.

    Attributes:
        scale: Those units, shape (K,).
        mean: The probabilities about which the curves move, shape (D,).
        coefficients: Shape (D, K).
        covariances: Of each outcome before the sum is imposed, shape (D, K, K).
        coupling: The inverse of their sum, shape (K, K).
        use: The share of each column that the counts settle, averaged over the outcomes, shape (K,).
        terms: The effective number of terms of the outcome that needs most.
        chi_square: Of the residuals, in units of shot noise.
        evidence: The logarithm of the marginal likelihood, up to a constant of the observations.
    """

    model: LinearModel
    scale: Floats
    mean: Floats
    coefficients: Floats
    covariances: Floats
    coupling: Floats
    use: Floats
    terms: float
    chi_square: float
    evidence: float

    def curves(self, theta: Floats) -> Floats:
        """The fitted probabilities, shape (n, D). They add up to one, but may dip below zero."""
        return self.mean + self._columns(theta) @ self.coefficients.T

    def least_errors(self, theta: Floats) -> Floats:
        """The smallest standard error that each outcome's curve has at any of these θ, shape (D,)."""
        columns = self._columns(theta)
        variances = [((columns @ covariance) * columns).sum(axis=1).min() for covariance in self.covariances]
        return np.sqrt(np.abs(variances))

    def variance(self, theta: Floats, of_values: Floats, of_slopes: Floats) -> Floats:
        """The variance of Σ (of_values · p + of_slopes · dp/dθ) at each θ. Both factors are (n, D)."""
        step = 1e-4 / self.model.form.highest_frequency
        values = self._columns(theta)
        slopes = (self._columns(theta + step) - self._columns(theta - step)) / (2 * step)
        separate, shared = np.zeros(len(theta)), np.zeros_like(values)
        for covariance, value, slope in zip(self.covariances, of_values.T, of_slopes.T, strict=True):
            direction = value[:, None] * values + slope[:, None] * slopes
            response = direction @ covariance
            separate += (response * direction).sum(axis=1)
            shared += response
        return np.maximum(separate - ((shared @ self.coupling) * shared).sum(axis=1), 0)

    def _columns(self, theta: Floats) -> Floats:
        return self.model.form.columns(theta) * self.scale


class Regression:
    """One form against one set of observations, ready to be solved under many priors."""

    def __init__(self, form: Basis, seen: Observations) -> None:
        self.form, self.seen = form, seen
        self._columns = form.columns(seen.theta)
        self._grams = np.array([(self._columns.T * weights) @ self._columns for weights in seen.weights.T])
        self._projections = (seen.weights * seen.deviations).T @ self._columns
        traits = [PriorFeature(np.ones(self._columns.shape[1]), 0, 3), *form.prior_features()]
        self._traits, self._expected, self._spread = map(np.array, zip(*traits, strict=True))

    def solve(self, model: LinearModel) -> Posterior:
        """The posterior under the prior of ``model``, whose own form is set aside for this one."""
        seen, dispersion, weights = self.seen, model.dispersion, np.array(model.hyperparameters)
        power, size = seen.power, self._columns.shape[1]
        scale = np.exp(np.clip(weights @ self._traits, -60, 8) / 2)
        scale[0] *= 5
        precisions = self._grams * (np.outer(scale, scale) / dispersion)
        precisions[:, np.arange(size), np.arange(size)] += 1 / power[:, None]
        covariances = np.linalg.inv(precisions)
        coupling = np.linalg.inv(covariances.sum(axis=0))
        separate = np.linalg.solve(precisions, (self._projections * scale / dispersion)[..., None])[..., 0]
        coefficients = separate - covariances @ (coupling @ separate.sum(axis=0))

        residuals = seen.deviations - self._columns @ (scale * coefficients).T
        chi_square = float((seen.weights * residuals**2).sum())
        variances = np.einsum("okk->ok", covariances) - ((covariances @ coupling) * covariances).sum(axis=2)
        use = 1 - (1 / power) @ variances / (len(power) - 1)
        terms = float(size - (np.einsum("okk->o", covariances) / power).min())
        volume = (
            np.linalg.slogdet(precisions)[1].sum()
            - np.linalg.slogdet(coupling)[1]
            + size * (np.log(power).sum() - np.log(power.sum()))
        )
        misfit = chi_square / dispersion + (seen.cells + 2) * np.log(dispersion)
        surprise = (coefficients**2 / power[:, None]).sum()
        oddity = (((weights - self._expected) / self._spread) ** 2).sum()
        evidence = -(misfit + surprise + volume + oddity) / 2
        model = replace(model, form=self.form)
        return Posterior(
            model,
            scale,
            seen.mean,
            coefficients,
            covariances,
            coupling,
            use,
            terms,
            chi_square,
            float(evidence),
        )

    def learn(self, start: LinearModel | None = None) -> Posterior:
        """The posterior under the prior and dispersion that make the observations most likely."""
        seen, freedom = self.seen, len(self.seen.power) - 1
        if start is None:
            start = LinearModel(self.form, tuple(self._expected))
            start = replace(start, dispersion=max(self.solve(start).chi_square / seen.cells, 1))
        # Steps are taken in rough standard errors, which spares the optimiser most of its iterations.
        units = np.r_[1 / np.sqrt(freedom * (self._traits**2).mean(axis=1) + 0.1), np.sqrt(2 / seen.cells)]

        def solve(point: Floats) -> Posterior:
            *weights, log_dispersion = (point * units).tolist()
            return self.solve(LinearModel(self.form, tuple(weights), float(np.exp(log_dispersion))))

        def cost(point: Floats) -> tuple[float, Floats]:
            fit = solve(point)
            by_column = (1 / seen.power) @ fit.coefficients**2 - freedom * fit.use
            by_trait = self._traits @ by_column / 2
            by_trait -= (fit.model.hyperparameters - self._expected) / self._spread**2
            by_dispersion = fit.chi_square / fit.model.dispersion + freedom * fit.use.sum() - seen.cells - 2
            return -fit.evidence, -np.r_[by_trait, by_dispersion / 2] * units

        limits = np.array([(-30, 8), *[(-60, 0)] * (len(units) - 2), (0, 40)]) / units[:, None]
        first = np.r_[start.hyperparameters, np.log(start.dispersion)] / units
        options = {"gtol": 0.1, "ftol": 1e-5, "maxfun": 40}
        return solve(minimize(cost, first, jac=True, method="L-BFGS-B", bounds=limits, options=options).x)


def keep_positive(curves: Floats, floor: Floats) -> Floats:
    """Curves lifted smoothly clear of zero: to ``floor`` where they touch it, and hardly at all far above.

    Counts cannot tell a probability from zero more finely than its standard error, which is the floor.
    """
    lifted = (np.abs(curves) + np.sqrt(curves**2 + 4 * floor**2)) / 2
    return np.where(curves >= 0, lifted, floor**2 / lifted)


def fitted_probabilities(fit: Posterior, theta: Floats) -> Floats:
    """The posterior's curves, kept positive."""
    return keep_positive(fit.curves(theta), fit.least_errors(theta) + 1e-15)
