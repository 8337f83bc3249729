"""An estimator's accuracy as measured by two-fold cross-fitting.

The shots are halved, the estimator is fitted again to one half, and it is tested on count vectors that are
cut from the other.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from calib_hw.calibration.accuracy.accuracy import SHOTS, Accuracy, excess_doubt, vectors_to_test
from calib_hw.calibration.accuracy.tested_points import (
    diagonal,
    information,
    middle,
    relative_fisher_error,
    split_shots,
)
from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.estimators.base import Estimator
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Domain, Range
from calib_hw.data.resampling import cut_vectors, deal

_MAX_BINS = 25  # of neighbouring points, which are the dots of a figure
_LEAST_IN_A_BIN = 8  # estimates. The standard errors allow for so few.
_BY_ANGLE = ("theta", "bias", "bias_stderr", "ratio", "ratio_stderr", "fisher", "fisher_stderr")


def halve(data: Dataset, rng: np.random.Generator) -> tuple[str, tuple[Dataset, ...]]:
    """What each half is, in words, and two halves that share no shot.

    They are whole shards where each half then covers the grid, so that the test includes drift.
    """
    if np.median(data.shots) < 2 * SHOTS[0]:
        alternate = (np.arange(len(data.theta)) % 2)[:, None]
        odd = data.counts * alternate
        return "alternate grid points", (_holding(data, odd), _holding(data, data.counts - odd))
    halves = tuple(_holding(data, data.shard_counts[first::2]) for first in (0, 1))
    # By convention, a half that holds under 30% of some point's shots is too lopsided to use.
    if all((half.shots >= 0.3 * data.shots).all() for half in halves):
        return "alternate shards", halves
    rows = data.shard_counts.reshape(-1, len(data.outcomes))
    half = (rows.sum(axis=1) + rng.integers(2, size=len(rows))) // 2
    dealt = deal(rows, half, rng)
    return "a random half of each point's shots", (_holding(data, dealt), _holding(data, rows - dealt))


def _holding(data: Dataset, counts: Ints) -> Dataset:
    """The same sweep with other counts, which fill one or more shards."""
    shards = counts.reshape(-1, *data.counts.shape)
    labels = tuple(map(str, range(len(shards))))
    return replace(data, shard_counts=shards, shard_labels=labels, shard_times=(None,) * len(shards))


def refit(calibration: Calibration, half: Dataset) -> Estimator:
    """The calibration's estimator, learnt again from some of its counts."""
    response = calibration.response.refit(half)
    estimator = clone(calibration.estimator).set_params(response=response, theta_range=calibration.domain)
    if "layers" in estimator.get_params(deep=False):
        # As with the response's form, the size that was chosen stays, and every weight is learnt anew.
        estimator.set_params(layers=calibration.estimator.network_.hidden_layer_sizes)
    return estimator.fit(half.counts, half.theta)


def held_out_vectors(
    half: Dataset, response: BaseResponse, domain: Domain, *, shots: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Vectors of ``shots`` shots, spread evenly over the points in range, and the θ of each.

    A point so near an end that the end would limit its error is left out. A vector comes from one shard, as
    a user's own would come from one job. Shards too small for that are pooled only if they show no scatter,
    which pooling would hide. Several circuits share a vector's shots as they shared the calibration's.
    """
    usable = middle(half.theta, domain)
    if len(domain) == 1:
        clearance = np.minimum(half.theta - domain.low, domain.high - half.theta)
        usable |= clearance * np.sqrt(shots * response.fisher(half.theta)) >= 2
    circuits = list(zip(response.columns, split_shots(response, shots)[1], strict=True))

    def capacity(counts: Ints) -> Ints:
        """How many vectors each row of counts (..., D) can give."""
        return np.min(
            [counts[..., columns].sum(axis=-1) // share for columns, share in circuits if share], axis=0
        )

    points = np.flatnonzero(usable)
    rows = half.shard_counts
    most = vectors_to_test(len(half.outcomes)) // 2
    steady = not any(circuit.overdispersion.significant for circuit in response.circuits.values())
    if steady and 2 * capacity(rows).sum() < capacity(half.counts).sum():
        rows = half.counts[None]
    available = capacity(rows)[:, points].ravel()
    # The same number from every row, as far as each can give it; a random few rows if even one is too many.
    vectors = np.minimum(available, max(most // max(int(np.count_nonzero(available)), 1), 1))
    chosen = rng.permutation(np.flatnonzero(vectors))[:most]
    shard, point = np.divmod(chosen, max(len(points), 1))
    source = rows[shard, points[point]]
    # The order of the cuts depends only on how many each row gives, so the circuits' cuts line up.
    cuts = [
        cut_vectors(source[:, columns], shots=share, vectors=vectors[chosen], rng=rng)
        for columns, share in circuits
    ]
    return np.hstack([counts for counts, _ in cuts]), half.theta[points[point[cuts[0][1]]]]


def measured_accuracy(
    name: str,
    estimates: Floats,
    truth: Floats,
    *,
    shots: int,
    response: BaseResponse,
    theta_range: Domain | Range,
) -> Accuracy:
    """From n estimates of known values, each made from ``shots`` shots.

    The score is the mean of ν eᵀFe / p over the errors e at values in the `middle`.
    """
    domain = Domain.of(theta_range)
    errors = domain.difference(estimates, truth).reshape(len(truth), -1)
    points, point = np.unique(truth, axis=0, return_inverse=True)
    fisher, central = shots * information(response, points)[point], middle(truth, domain)
    ratios = np.einsum("np,npq,nq->n", errors, fisher, errors) / len(domain)
    near, where = truth[central], point[central]
    # All estimates share the calibration's error, which is twice as large in one from half the shots.
    doubt = shots * excess_doubt(response, near, 2 * response.calibration_variance(near)).mean()
    shared = doubt / max(ratios[central].mean(), 1)
    with_fisher = np.hypot(shared, relative_fisher_error(response, near))
    score, score_stderr = _mean_square(ratios[central], where, bound=1, shared=with_fisher)
    bounds = diagonal(np.linalg.inv(fisher[central] + np.diag(domain.width**-2))).mean(axis=0)
    by_unknown = [
        _mean_square(squares, where, bound=bound, shared=shared)
        for squares, bound in zip(errors[central].T ** 2, bounds, strict=True)
    ]
    mse, mse_stderr = np.transpose(by_unknown)
    by_angle = [np.empty(0)] * len(_BY_ANGLE)
    if len(domain) == 1:
        by_angle = _by_angle(errors[:, 0], ratios, truth, _bins(point), shots=shots, response=response)
    result = Accuracy(name, shots, True, int(central.sum()), score, score_stderr, mse, mse_stderr, *by_angle)
    return result if len(domain) == 1 else replace(result, errors=errors[central], truths=near)


def _mean_square(squares: Floats, point: Ints, *, bound: float, shared: float) -> tuple[float, float]:
    """The mean of n squared errors, and its standard error.

    Args:
        point: The grid point of each. Estimates from one point may err together, as a cluster.
        bound: The mean that an estimator at the CRB has. A lucky sample must not shrink its own error bar,
            so that is at least the one of normal errors, √(2/n) times the larger of the mean and this.
        shared: A relative error that all of the squares share.
    """
    mean = squares.mean()
    clustered = (np.bincount(point, squares - mean) ** 2).sum() / len(squares)
    variance = max(clustered, squares.var(ddof=1), 2 * max(mean, bound) ** 2) / len(squares)
    return float(mean), float(np.sqrt(variance + (shared * mean) ** 2))


def _by_angle(
    errors: Floats, ratios: Floats, truth: Floats, bins: Ints, *, shots: int, response: BaseResponse
) -> list[Floats]:
    """For one unknown: the fields `_BY_ANGLE` of an `Accuracy`, with an entry for each bin."""
    sizes = np.bincount(bins)

    def mean(values: Floats) -> Floats:
        return np.bincount(bins, values) / sizes

    def variance(values: Floats) -> Floats:
        return mean((values - mean(values)[bins]) ** 2) * sizes / np.maximum(sizes - 1, 1)

    theta, bias, spread = mean(truth), mean(errors), variance(errors)
    # With the variance of Student's t, since a bin may hold only a few estimates.
    bias_stderr = np.sqrt(spread / sizes * (sizes - 1) / np.maximum(sizes - 3, 1))
    sampled = np.sqrt(np.maximum(variance(ratios), 2 * np.maximum(mean(ratios), 1) ** 2) / sizes)
    ratio_stderr = np.hypot(sampled, shots * mean(errors**2) * response.fisher_stderr(theta))
    slope, slope_stderr = _slopes(theta, bias, bias_stderr)
    # The inverse of a sample variance is too large by (n - 1) / (n - 3) on average.
    precision = np.maximum(sizes - 3, 1) / np.maximum((sizes - 1) * shots * spread, 1e-300) * (spread > 0)
    achieved = slope**2 * precision
    # The relative error of a variance is √((kurtosis - 1) / n), and normal errors have a kurtosis of 3.
    tails = np.maximum(variance((errors - bias[bins]) ** 2) / (spread**2 + 1e-300), 2)
    achieved_stderr = np.hypot(achieved * np.sqrt(tails / sizes), 2 * slope * slope_stderr * precision)
    return [theta, bias, bias_stderr, mean(ratios), ratio_stderr, achieved, achieved_stderr]


def _bins(point: Ints) -> Ints:
    """Runs of neighbouring points with about equally many estimates each, as a bin for every estimate."""
    sizes = np.bincount(point)
    count = np.clip(len(point) // _LEAST_IN_A_BIN, 1, _MAX_BINS)
    position = (np.cumsum(sizes) - sizes / 2) / len(point)
    return np.unique((position * count).astype(np.int64), return_inverse=True)[1][point]


def _slopes(theta: Floats, bias: Floats, bias_stderr: Floats) -> tuple[Floats, Floats]:
    """∂⟨Θ⟩/∂θ from each bin's two neighbours, with its standard error. There are at least two bins."""
    index = np.arange(len(theta))
    left, right = np.maximum(index - 1, 0), np.minimum(index + 1, index[-1])
    run = theta[right] - theta[left]
    return 1 + (bias[right] - bias[left]) / run, np.hypot(bias_stderr[left], bias_stderr[right]) / run
