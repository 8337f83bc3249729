"""Overdispersion beyond shot noise: between shards, and of the points about the fitted curve.

It is modelled as a beta-binomial would have it: ν shots have the variance of 1/(1/ν + excess) ideal shots.
So it does not shrink with more shots, and it counts only once it is significant, since the noise in its
estimate would otherwise swamp the intervals of large ν.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from calib_hw.data.arrays import Floats, Ints

_SIGNIFICANCE = 0.005


@dataclass(frozen=True)
class Overdispersion:
    """Variances beyond shot noise, in units of one shot's.

    Attributes:
        parallel: In the direction in which θ moves the probabilities. It widens intervals.
        overall: Averaged over all directions. It makes the flags more lenient.
        fisher: The mean Fisher information of the points at which it was measured.
        dispersion: Chi-square per degree of freedom of the points about the curve. 1 is shot noise.
    """

    parallel: float = 0.0
    overall: float = 0.0
    fisher: float = 1.0
    dispersion: float = 1.0

    @property
    def significant(self) -> bool:
        """Whether shot noise alone is ruled out, parallel to the score."""
        return self.parallel > 0

    def parallel_at(self, fisher: Floats) -> Floats:
        """`along` where the Fisher information is ``fisher``: the larger of two readings of it.

        Noise in the probabilities is the same everywhere, and jitter in θ grows with the information.
        """
        return self.parallel * np.maximum(fisher / self.fisher, 1)


@dataclass(frozen=True)
class ChiSquare:
    """A statistic whose mean under shot noise is ``freedom``, and ``freedom + leverage · excess`` in general.

    Attributes:
        sparsity: What small expected counts add to its variance.
    """

    value: float
    freedom: float
    leverage: float
    sparsity: float = 0.0

    @property
    def p_value(self) -> float:
        if self.freedom < 0.5:
            return 1.0
        stretch = 1 + self.sparsity / (2 * self.freedom)
        return float(chdtrc(self.freedom / stretch, max(self.value, 0) / stretch))

    @property
    def excess(self) -> float:
        """The variance beyond shot noise, or zero if chance would explain it."""
        return (self.value - self.freedom) / self.leverage if self.p_value < _SIGNIFICANCE else 0.0


def fit_overdispersion(
    shard_counts: Ints, probabilities: Floats, scores: Floats, terms: float
) -> Overdispersion:
    """The scatter that a new count vector should expect.

    Args:
        shard_counts: Shape (s, d, D).
        probabilities: The fit at each point, shape (d, D).
        scores: Its d log p / dθ, shape (d, D).
        terms: The fit's effective number of terms for each outcome.
    """
    counts = shard_counts.sum(axis=0)
    shots = counts.sum(axis=1)
    fisher = (probabilities * scores**2).sum(axis=1) + 1e-300
    spare = max(1 - terms / len(shots), 0)
    squares = (counts * scores).sum(axis=1) ** 2 / (shots * fisher)
    kurtosis = (probabilities * (scores / np.sqrt(fisher)[:, None]) ** 4).sum(axis=1)
    along = ChiSquare(squares.sum(), spare * len(shots), spare * shots.sum(), (kurtosis / shots).sum()).excess

    pearson = _pearson(counts, shots[:, None] * probabilities, spare)
    overall = pearson.excess
    if len(shard_counts) > 1:
        centred, frequencies = centre_scores(shard_counts, scores)
        moves = np.array([(shard * centred).sum(axis=1) for shard in shard_counts])
        shard_shots = shard_counts.sum(axis=2)
        information = shard_shots * (frequencies * centred**2).sum(axis=1)
        between = max(_by_row(moves, information, shard_shots).excess, _by_shard(moves, information, shots))
        # The calibration averages the shards' own scatter, but not away.
        margin = 1 + 1 / len(shard_counts)
        along, overall = max(along, margin * between), max(overall, margin * homogeneity(shard_counts).excess)
    dispersion = pearson.value / pearson.freedom if pearson.freedom >= 1 else 1
    return Overdispersion(*map(float, (along, overall, np.average(fisher, weights=shots), dispersion)))


def _pearson(counts: Ints, expected: Floats, spare: float) -> ChiSquare:
    """The points against the curve, on the cells that expect a count. ``spare`` is the share not fitted."""
    filled, shots = expected >= 1, counts.sum(axis=1)
    cells = (filled * (1 - expected / shots[:, None])).sum(axis=1)
    value = ((counts - expected)[filled] ** 2 / expected[filled]).sum()
    return ChiSquare(value, spare * cells.sum(), spare * cells @ shots, (1 / expected[filled]).sum())


def centre_scores(shard_counts: Ints, scores: Floats) -> tuple[Floats, Floats]:
    """Scores (..., d, D) for judging each shard against the pooled frequencies, and those frequencies (d, D).

    An outcome that a shard seldom holds is played down: one such count would pass for a large move.
    """
    counts = shard_counts.sum(axis=0)
    frequencies = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    damped = scores * counts / (counts + len(shard_counts))
    return damped - (frequencies * damped).sum(axis=-1, keepdims=True), frequencies


def homogeneity(shard_counts: Ints) -> ChiSquare:
    """Pearson's test that, at every point, all shards drew from one distribution. It needs no fit."""
    counts, shots = shard_counts.sum(axis=0), shard_counts.sum(axis=2)
    totals = np.maximum(shots.sum(axis=0), 1)
    inverse = (counts > 0) / np.maximum(counts, 1)
    squares = np.array([(shard.astype(float) ** 2 * inverse).sum(axis=1) for shard in shard_counts])
    value = (totals * ((squares / np.maximum(shots, 1)).sum(axis=0) - 1))[counts.any(axis=1)].sum()
    outcomes, shards = (
        np.maximum(count - 1, 0) for count in ((counts > 0).sum(axis=1), (shots > 0).sum(axis=0))
    )
    # The exact mean given the margins. Rare outcomes raise the variance only if the shards are unequal.
    freedom = outcomes * shards * totals / np.maximum(totals - 1, 1)
    imbalance = totals * ((shots > 0) / np.maximum(shots, 1)).sum(axis=0) - (shards + 1) ** 2
    return ChiSquare(
        float(value),
        freedom.sum(),
        outcomes @ _spread_shots(shots),
        np.maximum(imbalance, 0) @ inverse.sum(axis=1),
    )


def _by_row(moves: Floats, information: Floats, shots: Ints) -> ChiSquare:
    """Overdispersion that is independent from point to point."""
    taken = information > 1e-200
    totals = shots.sum(axis=0)
    freedom = np.maximum(taken.sum(axis=0) - 1, 0) * totals / np.maximum(totals - 1, 1)
    return ChiSquare(
        (moves[taken] ** 2 / information[taken]).sum(), freedom.sum(), _spread_shots(shots * taken).sum()
    )


def _by_shard(moves: Floats, information: Floats, shots: Ints) -> float:
    """The excess from a shift of θ that is common to a whole shard, which a test by row is slow to see."""
    move, weight = moves.sum(axis=1), information.sum(axis=1)
    taken = weight > 1e-200
    test = ChiSquare((move[taken] ** 2 / weight[taken]).sum(), taken.sum() - 1, float(_spread_shots(weight)))
    return test.excess * weight.sum() / shots.sum()


def _spread_shots(shots: Floats | Ints) -> Floats:
    """How strongly a variance between the rows of ``shots`` shows about their weighted mean."""
    totals = shots.sum(axis=0)
    return totals - (shots.astype(float) ** 2).sum(axis=0) / np.maximum(totals, 1e-300)
