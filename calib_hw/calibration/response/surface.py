"""The response of one circuit to several unknowns: a response surface."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from calib_hw.calibration.response.base import BaseResponse
from calib_hw.calibration.response.frequency_search import sample_outcomes
from calib_hw.calibration.response.limits import check_fit_size, max_columns
from calib_hw.calibration.response.overdispersion import Covariates, Overdispersion, fit_overdispersion
from calib_hw.calibration.response.product_basis import ProductBasis
from calib_hw.calibration.response.regression import (
    LinearModel,
    Observations,
    Regression,
    normalised,
    positive_with_scores,
)
from calib_hw.data.arrays import Floats
from calib_hw.data.dataset import SENSOR, Dataset
from calib_hw.data.domain import Domain
from calib_hw.errors import InputError

_DEGREES, _MOST_COLUMNS = (2, 4, 6, 8, 11, 15, 20), 500
_TABLE_NODES = 2500  # at which the variances are tabulated
_SCREENING = 8  # outcomes, which choose the degree and the prior for all
_ARRAYS = ("coefficients", "floor", "log_variances")


@dataclass(frozen=True, eq=False)
class ResponseSurface(BaseResponse):
    """Probabilities that are a sum over a `ProductBasis`.

    Attributes:
        model: The basis, with its prior.
        coefficients: Shape (K, D).
        floor: The probability given to each outcome where its surface touches zero, shape (D,).
        log_variances: Of `calibration_variance` and `excess_variance`, on a grid that spans the domain.
        terms: The effective number of fitted terms of the outcome that needs most.
        overdispersion: What varies beyond shot noise, along the unknown for which it is largest.
        unseen: The chance that a shot gives none of ``outcomes`` (the Good-Turing estimate).
    """

    outcomes: tuple[str, ...]
    model: LinearModel = field(repr=False)
    coefficients: Floats = field(repr=False)
    floor: Floats = field(repr=False)
    log_variances: Floats = field(repr=False)
    description: str = "an exact table"
    terms: float = 0.0
    overdispersion: Overdispersion = field(default_factory=Overdispersion)
    unseen: float = 1e-12

    @property
    def circuits(self) -> Mapping[str, Any]:
        return {SENSOR: self}

    @property
    def domain(self) -> Domain:
        return self.model.basis.domain

    @property
    def flat(self) -> bool:
        """Whether the surface is within three of its own standard errors of a constant."""
        points = self.domain.centres([5] * len(self.domain))
        spread = 4 * np.sqrt(self.probabilities(points)).var(axis=0).sum()
        return bool(spread < 9 * (len(self.outcomes) - 1) * self.calibration_variance(points).mean())

    def probabilities(self, theta: ArrayLike) -> Floats:
        return normalised(self._columns(theta) @ self.coefficients, self.floor)

    def with_scores(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        both = (self._columns(theta) @ self._with_slopes).reshape(
            -1, len(self.domain) + 1, len(self.outcomes)
        )
        probabilities, scores = positive_with_scores(both[:, :1], both[:, 1:], self.floor)
        return probabilities[:, 0], scores.transpose(0, 2, 1)

    def calibration_variance(self, theta: ArrayLike) -> Floats:
        return self._interpolated(self.log_variances[0], theta)

    def excess_variance(self, theta: ArrayLike) -> Floats:
        return self._interpolated(self.log_variances[1], theta)

    def refit(self, data: Dataset) -> ResponseSurface:
        return _fit(data.measured(), self.model)

    def to_json(self) -> dict[str, Any]:
        return (
            {name: getattr(self, name) for name in ("outcomes", "description", "terms", "unseen")}
            | {name: getattr(self, name).tolist() for name in _ARRAYS}
            | {"model": asdict(self.model), "overdispersion": vars(self.overdispersion)}
        )

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> ResponseSurface:
        basis, hyperparameters, dispersion = (
            fields["model"][key] for key in ("basis", "hyperparameters", "dispersion")
        )
        basis = ProductBasis(Domain.from_json(basis["domain"]["axes"]), basis["degree"])
        typed: dict[str, Any] = {name: np.array(fields[name], dtype=float) for name in _ARRAYS} | {
            "outcomes": tuple(fields["outcomes"]),
            "model": LinearModel(basis, tuple(hyperparameters), dispersion),
            "overdispersion": Overdispersion.from_json(fields["overdispersion"]),
        }
        return cls(**fields | typed)

    @classmethod
    def from_table(
        cls, domain: Domain, points: Floats, probabilities: Floats, outcomes: tuple[str, ...]
    ) -> ResponseSurface:
        """A response known exactly, from probabilities (g, D) at a thousand or more points (g, p)."""
        basis = _bases(domain, outcomes=1)[-1]  # it holds no covariances, so no memory limit applies
        coefficients = np.linalg.lstsq(basis.columns(points), probabilities)[0].astype(float)
        error = np.abs(basis.columns(points) @ coefficients - probabilities).max(axis=0)
        exact = np.full((2,) * (len(domain) + 1), np.log(1e-15))
        return cls(tuple(outcomes), LinearModel(basis, ()), coefficients, error + 1e-9, exact)

    @cached_property
    def _with_slopes(self) -> Floats:
        """The coefficients of the surfaces, then of their slopes along each axis, shape (K, (1 + p) D)."""
        slopes = (self.model.basis.derivative(axis) @ self.coefficients for axis in range(len(self.domain)))
        return np.hstack([self.coefficients, *slopes])

    def _columns(self, theta: ArrayLike) -> Floats:
        return self.model.basis.columns(self._points(theta))

    def _points(self, theta: ArrayLike) -> Floats:
        points = np.atleast_2d(np.asarray(theta, dtype=float))
        if points.shape[1:] != (len(self.domain),):
            raise InputError(
                f"The points have shape {np.shape(theta)}; give a column for each of "
                f"{', '.join(self.domain.names)}."
            )
        return points

    def _interpolated(self, table: Floats, theta: ArrayLike) -> Floats:
        shares = (self._points(theta) - self.domain.low) / self.domain.width
        return np.exp(map_coordinates(table, shares.T * (len(table) - 1), order=1, mode="nearest"))


def fit_surface(data: Dataset, domain: Domain) -> ResponseSurface:
    """Fit P(outcome | θ) on ``domain`` to a dataset that has shots at every point.

    The degree grows for as long as that adds to the evidence. A degree that is too high costs little, because
    the prior that is learnt with it fades the terms that the counts do not call for.
    """
    observed = sample_outcomes(data.theta, data.counts, _SCREENING)
    first, *larger = _bases(domain, len(data.outcomes))
    best = Regression(first, observed).learn()
    for basis in larger:
        observed = observed.reweighted(best)
        # The weights have changed, so the smaller basis is judged again.
        smaller = Regression(best.model.basis, observed).solve(best.model)
        best = Regression(basis, observed).learn(replace(best.model, dispersion=1.0))
        if best.evidence < smaller.evidence + 3:
            break
    return _fit(data, best.model)


def _bases(domain: Domain, outcomes: int) -> list[ProductBasis]:
    """Those of `_DEGREES` that have few enough columns, from the second if there is one."""
    bases = [
        ProductBasis(domain, degree) for degree in _DEGREES if degree ** len(domain) < 10 * _MOST_COLUMNS
    ]
    check_fit_size(outcomes, columns=len(bases[0].indices))
    allowed = [basis for basis in bases if len(basis.indices) <= max_columns(outcomes, _MOST_COLUMNS)]
    return allowed[1:] or allowed


def _fit(data: Dataset, model: LinearModel) -> ResponseSurface:
    domain, total = model.basis.domain, data.shots.sum()
    observed = Observations.of(data.theta, data.counts)
    for _ in range(2):
        observed = observed.reweighted(Regression(model.basis, observed).solve(model))
    fit = Regression(model.basis, observed).solve(model)
    coefficients = (fit.scale * fit.coefficients).T
    coefficients[0] += fit.mean
    floor = np.maximum(fit.least_errors(data.theta), 0.5 / total)
    surface = ResponseSurface(data.outcomes, model, coefficients, floor, np.empty(0))

    def along_each_axis(points: Floats) -> list[Covariates]:
        probabilities, scores = surface.with_scores(points)
        flat = np.ones((len(points), 1))
        return [Covariates(probabilities, along, np.maximum(fit.mean, floor), flat) for along in scores.T.mT]

    sides = [round(_TABLE_NODES ** (1 / len(domain)))] * len(domain)
    grid = domain.at(np.indices(sides).reshape(len(sides), -1).T / (sides[0] - 1))
    columns, variances, extra, fitted = fit.columns(grid), [], [], []
    for at_points, on_grid in zip(along_each_axis(data.theta), along_each_axis(grid), strict=True):
        hat, _ = fit.leave_one_out(observed, at_points.probabilities * at_points.scores)
        fitted.append(fit_overdispersion(data.shard_counts, at_points, hat, fit.terms))
        variances.append(fit.variance((columns, on_grid.directions)))
        extra.append(fitted[-1].at(on_grid))
    variance = np.mean(variances, axis=0)
    # One shard's estimates are not shrunk, so their largest is too large unless it is significant.
    alone = [
        own for own, each in zip(extra, fitted, strict=True) if each.significant or len(data.shard_counts) > 1
    ]
    excess = variance + np.max([np.mean(extra, axis=0), *alone], axis=0)
    return replace(
        surface,
        log_variances=np.log([variance, excess]).reshape(2, *sides),
        description=f"a smooth surface of {fit.terms:.0f} effective terms",
        terms=fit.terms,
        overdispersion=max(fitted, key=lambda each: each.parallel),
        unseen=float((np.count_nonzero(data.counts.sum(axis=0) == 1) + 1) / total),
    )
