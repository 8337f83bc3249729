"""A training set: counts drawn from the response, each labelled by its maximum-likelihood estimate.

Under wander each draw has readout and gate errors of its own, and its label allows for them. A regressor then
learns the label's distance from the steady likelihood's peak, which is what that likelihood gets wrong.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from calib_hw.calibration.estimators.features import Features, steady_features
from calib_hw.calibration.estimators.methods import NetworkFallsShort
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.domain import Domain
from calib_hw.likelihood.likelihood import Likelihood
from calib_hw.likelihood.model import blocks
from calib_hw.likelihood.wander import Steadied
from calib_hw.values import Z_95

SHOT_RANGE = (10.0, 1e6)  # of the draws, which is that of the accuracies in a report
_NODES = 1025  # across a cell, at which the response's bends are found
_AT_BENDS = 0.15  # a convention: the share of the draws that go where the response bends
_BY_PRIOR = 0.4  # and the share that go where the prior expects θ
# A few of a device's jobs lie far beyond the usual wander, and a network does not extrapolate. So this share
# of the draws has its scale stretched,
_STRETCHED = 0.25
_STRETCH = 2.5  # by this much.
# A large correction need be right only to this share of itself, since its first order is no better.
_OF_CORRECTION = 0.03
# Bands of shots, about each number at which the estimator is held to the MLE.
_BANDS = (20, 50, 200, 2_000, 20_000, 200_000)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """n draws, at points all over a cell of the domain and numbers of shots all over `SHOT_RANGE`.

    Attributes:
        features: What turned the counts into ``inputs``.
        inputs: Shape (n, features).
        labels: The MLE of each draw, or its MAP given a prior. The true θ would be a far noisier label.
        origins: What a regressor's output is added to: the steady peak under wander, and otherwise zero.
        tolerances: The standard error of each label, with any other unknowns held fixed.
        theta: The true values. Like the three above, they have shape (n,) or (n, p).
        shots: Shape (n,).
        variances: The calibration's own variance at each draw, in units of one shot's.
        wandered: Whether the sensor had wandered.
    """

    features: Features
    inputs: Floats
    labels: Floats
    origins: Floats
    tolerances: Floats
    theta: Floats
    shots: Ints
    variances: Floats
    wandered: Bools

    def squared_errors(self, estimates: Floats) -> Floats:
        """The sums of squared errors of ``estimates`` and of the labels, in each band of shots: shape (2, b).

        Draws from a sensor that has wandered have bands of their own.
        Each error counts in standard errors. Both sums include the calibration's own error, whose share of
        an estimate's variance is ν v / (1 + ν v).
        """
        of_calibration = self.shots * self.variances / (1 + self.shots * self.variances)
        band = np.searchsorted(_BANDS, self.shots)
        groups = [
            (band == index + 1) & (self.wandered == wandered)
            for wandered in (False, True)
            for index in range(len(_BANDS))
        ]

        def summed(values: Floats) -> np.ndarray:
            squares = (((values - self.theta) / self.tolerances) ** 2).reshape(len(band), -1).mean(axis=1)
            return np.array(groups) @ (squares + of_calibration)

        return np.array([summed(estimates), summed(self.labels)])


def draw_training_set(
    response: BaseResponse, likelihood: Likelihood, cell: Domain, *, draws: int, rng: np.random.Generator
) -> TrainingSet:
    """About ``draws`` examples whose labels lie in ``cell``, which on a circle may pass the domain's ends."""
    domain, middle = likelihood.model.domain, cell.at(np.full((1, len(cell)), 0.5))
    theta = _true_values(response, likelihood, cell, draws, rng)
    # A prior acts most at few shots, so the examples then start lower, which keeps ten shots off their edge.
    with_prior = bool(np.ptp(likelihood.model.log_prior(theta)))
    shot_range = (SHOT_RANGE[0] / 2, SHOT_RANGE[1]) if with_prior else SHOT_RANGE
    features = Features.of(
        response,
        domain.confine(theta[:: draws // 256]),
        shot_range if with_prior or likelihood.wander else None,
        whole=cell.ranges == domain.ranges or len(cell) > 1,
    )
    shots = rng.permutation(np.geomspace(*shot_range, num=draws)).astype(np.int64)
    scales = np.zeros(draws)
    if likelihood.wander:
        scales = likelihood.wander.draw_scales(draws, rng)
        scales[rng.random(draws) < _STRETCHED] *= _STRETCH
    parts = []
    for block in blocks(draws, len(response.outcomes)):
        true = domain.confine(theta[block])
        probabilities = response.circuit_probabilities(true)
        if likelihood.wander:
            probabilities = likelihood.wander.draw(probabilities, scales[block], rng)
        counts = _plausible_counts(response, probabilities, shots[block], rng)
        parts.append(_labelled(counts, features, likelihood, cell))
    inputs, labels, origins, tolerances = map(np.concatenate, zip(*parts, strict=True))
    inside = (np.abs(labels - middle) <= cell.width * (0.5 + 1e-9)).reshape(draws, -1).all(axis=1)
    if inside.mean() < 0.5:
        raise NetworkFallsShort("the estimates lie far from the true values in part of the range")
    variances = response.calibration_variance(domain.confine(theta))
    kept: list[Any] = [
        values[inside]
        for values in (inputs, labels, origins, tolerances, theta, shots, variances, scales > 0)
    ]
    return TrainingSet(features, *kept)


def _labelled(counts: Ints, features: Features, likelihood: Likelihood, cell: Domain) -> tuple[Floats, ...]:
    """The inputs, labels, origins and tolerances of a `TrainingSet`."""
    domain, middle = likelihood.model.domain, cell.low + cell.width / 2
    inputs = features(counts)
    steady = likelihood.steady_peak(counts)
    steadied = likelihood.steadied(counts, steady)
    peaks = likelihood.peak(steadied) if likelihood.wander else steady
    labels = middle + domain.difference(peaks, middle)
    tolerances = _standard_errors(likelihood, steadied, peaks)
    if not likelihood.wander:
        return inputs, labels, np.zeros_like(labels), tolerances
    corrections = domain.difference(peaks, steady)
    inputs = np.hstack([inputs, steady_features(likelihood, counts, steady, cell)])
    return inputs, labels, labels - corrections, np.hypot(tolerances, _OF_CORRECTION * corrections)


def _true_values(
    response: BaseResponse, likelihood: Likelihood, cell: Domain, draws: int, rng: np.random.Generator
) -> Floats:
    """Points everywhere, with more where the prior expects them and where a probability touches zero."""
    if len(cell) == 1:
        points, nodes = np.linspace(*cell.ranges, 4 * draws), np.linspace(*cell.ranges, _NODES)
        chords = np.diff(np.sqrt(response.probabilities(likelihood.model.domain.confine(nodes))), axis=0)
        tangents = chords / (np.linalg.norm(chords, axis=1, keepdims=True) + 1e-12)
        turning = np.r_[0, np.linalg.norm(np.diff(tangents, axis=0), axis=1), 0] + 1e-12
        bends = np.interp(points, nodes, np.convolve(turning, np.hanning(_NODES // 20), mode="same"))
    else:
        points, bends = cell.at(rng.random((4 * draws, len(cell)))), np.ones(4 * draws)
    log_prior = likelihood.model.log_prior(points)
    belief = np.exp(log_prior - log_prior.max())
    density = (
        1 - _AT_BENDS - _BY_PRIOR + _AT_BENDS * bends / bends.mean() + _BY_PRIOR * belief / belief.mean()
    )
    return points[np.searchsorted(np.cumsum(density), (np.arange(draws) + 0.5) * density.sum() / draws)]


def _plausible_counts(
    response: BaseResponse, probabilities: Floats, shots: Ints, rng: np.random.Generator
) -> Ints:
    """Counts that the sensor may really give, shape (n, D), with the shots split evenly or very unevenly.

    Near zero the fit holds an outcome at its floor, where the sensor may give it far less often, or more.
    """
    circuits = list(response.circuits.values())
    split = shots[:, None]
    if len(circuits) > 1:
        evenness = rng.permutation(np.geomspace(0.3, 30, len(shots)))
        shares = rng.gamma(evenness[:, None] * np.ones(len(circuits)))
        split = rng.multinomial(shots, shares / shares.sum(axis=1, keepdims=True))
    counts = []
    for circuit, columns, taken in zip(circuits, response.columns, split.T, strict=True):
        shifts = rng.normal(size=(len(shots), len(circuit.outcomes))) + 1.5 * rng.normal(size=(len(shots), 1))
        shifted = np.maximum(probabilities[:, columns] + shifts * circuit.floor, 1e-12)
        counts.append(rng.multinomial(taken, shifted / shifted.sum(axis=1, keepdims=True)))
    return np.hstack(counts)


def _standard_errors(likelihood: Likelihood, counts: Steadied, peaks: Floats) -> Floats:
    if peaks.ndim > 1:
        return np.einsum("npp->np", np.linalg.inv(likelihood.covariance(counts, peaks))) ** -0.5
    peak, low, high = likelihood.interval(counts, peaks)
    return np.maximum(peak - low, high - peak) / Z_95 + 1e-7 * likelihood.model.domain.width
