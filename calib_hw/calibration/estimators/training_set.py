"""A training set: counts drawn from the response, each labelled by its maximum-likelihood estimate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from calib_hw.calibration.estimators.features import Features
from calib_hw.calibration.estimators.methods import NetworkFallsShort
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import Domain
from calib_hw.likelihood.likelihood import Likelihood, blocks
from calib_hw.values import Z_95

SHOT_RANGE = (10.0, 1e6)  # of the draws, which is that of the accuracies in a report
_NODES = 1025  # across a cell, at which the response's bends are found
_AT_BENDS = 0.15  # a convention: the share of the draws that go where the response bends
_BY_PRIOR = 0.4  # and the share that go where the prior expects θ
# Bands of shots, about each number at which the estimator is held to the MLE.
_BANDS = (20, 50, 200, 2_000, 20_000, 200_000)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """n draws, at points all over a cell of the domain and numbers of shots all over `SHOT_RANGE`.

    Attributes:
        features: What turned the counts into ``inputs``.
        inputs: Shape (n, features).
        labels: The MLE of each draw, or its MAP given a prior. The true θ would be a far noisier label.
        tolerances: The standard error of each label, with any other unknowns held fixed.
        theta: The true values. Like the two above, they have shape (n,) or (n, p).
        shots: Shape (n,).
        variances: The calibration's own variance at each draw, in units of one shot's.
    """

    features: Features
    inputs: Floats
    labels: Floats
    tolerances: Floats
    theta: Floats
    shots: Ints
    variances: Floats

    def squared_errors(self, estimates: Floats) -> Floats:
        """The sums of squared errors of ``estimates`` and of the labels, in each band of shots: shape (2, b).

        Each error counts in standard errors. Both sums include the calibration's own error, whose share of
        an estimate's variance is ν v / (1 + ν v).
        """
        of_calibration = self.shots * self.variances / (1 + self.shots * self.variances)
        band = np.searchsorted(_BANDS, self.shots)

        def summed(values: Floats) -> np.ndarray:
            squares = (((values - self.theta) / self.tolerances) ** 2).reshape(len(band), -1).mean(axis=1)
            return np.bincount(band, squares + of_calibration, len(_BANDS) + 1)[1:]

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
        shot_range if with_prior else None,
        whole=cell.ranges == domain.ranges or len(cell) > 1,
    )
    shots = rng.permutation(np.geomspace(*shot_range, num=draws)).astype(np.int64)
    parts = []
    for block in blocks(draws, len(response.outcomes)):
        counts = _plausible_counts(response, domain.confine(theta[block]), shots[block], rng)
        peaks = likelihood.peak(counts)
        parts.append((features(counts), peaks, _standard_errors(likelihood, counts, peaks)))
    inputs, peaks, tolerances = map(np.concatenate, zip(*parts, strict=True))
    labels = middle + domain.difference(peaks, middle)
    inside = (np.abs(labels - middle) <= cell.width * (0.5 + 1e-9)).reshape(draws, -1).all(axis=1)
    if inside.mean() < 0.5:
        raise NetworkFallsShort("the estimates lie far from the true values in part of the range")
    variances = response.calibration_variance(domain.confine(theta))
    kept: list[Any] = [values[inside] for values in (inputs, labels, tolerances, theta, shots, variances)]
    return TrainingSet(features, *kept)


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


def _plausible_counts(response: BaseResponse, theta: Floats, shots: Ints, rng: np.random.Generator) -> Ints:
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
    for circuit, taken in zip(circuits, split.T, strict=True):
        shifts = rng.normal(size=(len(theta), len(circuit.outcomes))) + 1.5 * rng.normal(size=(len(theta), 1))
        shifted = np.maximum(circuit.probabilities(theta) + shifts * circuit.floor, 1e-12)
        counts.append(rng.multinomial(taken, shifted / shifted.sum(axis=1, keepdims=True)))
    return np.hstack(counts)


def _standard_errors(likelihood: Likelihood, counts: Ints, peaks: Floats) -> Floats:
    if peaks.ndim > 1:
        return np.einsum("npp->np", np.linalg.inv(likelihood.covariance(counts, peaks))) ** -0.5
    peak, low, high = likelihood.interval(counts, peaks)
    return np.maximum(peak - low, high - peak) / Z_95 + 1e-7 * likelihood.model.domain.width
