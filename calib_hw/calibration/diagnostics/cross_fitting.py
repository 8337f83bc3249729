"""Two-fold cross-fitting: halving the shots, fitting to one half, and cutting test vectors from the other."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from calib_hw.calibration.calibration import Calibration
from calib_hw.calibration.diagnostics.accuracy import SHOTS, vectors_to_test
from calib_hw.calibration.diagnostics.tested_points import circuit_columns, middle, split_shots
from calib_hw.calibration.estimators.base import Estimator
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Domain
from calib_hw.data.resampling import cut_vectors, deal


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
    half: Dataset, response: Response, domain: Domain, *, shots: int, rng: np.random.Generator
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
    circuits = list(zip(circuit_columns(response), split_shots(response, shots)[1], strict=True))

    def capacity(counts: Ints) -> Ints:
        """How many vectors each row of counts (..., D) can give."""
        return np.min([counts[..., own].sum(axis=-1) // each for own, each in circuits if each], axis=0)

    (points,), rows, most = np.nonzero(usable), half.shard_counts, vectors_to_test(len(half.outcomes)) // 2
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
        cut_vectors(source[:, own], shots=each, vectors=vectors[chosen], rng=rng) for own, each in circuits
    ]
    return np.hstack([counts for counts, _ in cuts]), half.theta[points[point[cuts[0][1]]]]
