"""The classical Fisher matrix I = Σ ∂p ∂pᵀ / p from counts (Meyer, Eq. 15).

Putting frequencies into that formula overstates I, without limit as shots get fewer. Neither estimator here
does. Both take counts of shape (settings, outcomes), and weights that turn the settings' frequencies into
the probabilities at the point of interest (``level``, shape (settings,)) and into their derivatives
(``slope``, shape (parameters, settings)). Values and standard errors have shape (p, p).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calib_hw.data.arrays import Floats, Ints, Seed
from calib_hw.data.resampling import deal
from calib_hw.data.tally import Readout, Tally

_MAX_CELLS = 10_000_000


class Bound(NamedTuple):
    """A lower bound on I, its standard error, and an estimate of how far its mean lies below I."""

    value: Floats
    stderr: Floats
    slack: Floats


@dataclass(frozen=True, eq=False)
class Sample:
    """Counts of shape (settings, outcomes read), and the map that undoes their readout errors, if any.

    Attributes:
        unfolding: What a shot of each outcome read adds to each true outcome's count.
        calibration_errors: How `frequencies` change with one standard error in each calibrated error rate.
    """

    counts: Ints
    unfolding: Floats | None = None
    calibration_errors: Sequence[Floats] = ()

    @cached_property
    def shots(self) -> Ints:
        return self.counts.sum(axis=1)

    @cached_property
    def frequencies(self) -> Floats:
        """The mean of what a shot adds to each true outcome. It is unbiased, and so can be negative."""
        return self._moment(1)

    @cached_property
    def squares(self) -> Floats:
        """The mean square of the same."""
        return self._moment(2)

    def _moment(self, power: int) -> Floats:
        read = self.counts / self.shots[:, None]
        return read if self.unfolding is None else read @ self.unfolding**power


def dense_counts(tally: Tally, readout: Readout) -> Ints:
    """Counts by the sensor's readout. Past a size limit the rarest merge, which only loses information."""
    counts = tally.reduce(readout).counts
    order = np.argsort(-counts.sum(axis=0), kind="stable")
    kept, rest = np.split(order, [_MAX_CELLS // counts.shape[0]])
    common = counts[:, np.sort(kept)].toarray()
    return np.column_stack([common, counts[:, rest].sum(axis=1)]) if rest.size else common


def rare_outcomes(counts: Ints) -> list[str]:
    """A note where outcomes that vary with the parameters have almost no counts at the centre, row 0."""
    rare = (counts[0] < 5) & (counts[1:].max(axis=0) > 2 * counts[0] + 5)
    if not rare.any():
        return []
    return [
        f"{rare.sum()} of {len(rare)} outcomes all but vanish at this point, so the information that they "
        "carry is understated; take more shots, or move 'at'."
    ]


def debiased_information(counts: Ints, centre: int, slope: Floats) -> tuple[Floats, Floats]:
    """An estimate of I where row ``centre`` is the point itself, and the slope uses only other rows.

    The shot noise of the slope is subtracted from its square, and 1/p is smoothed to (n + 1)/(count + 1).
    The mean is then exactly I, less the share of outcomes too rare to be seen at the centre.
    """
    shots = counts.sum(axis=1)
    frequencies = counts / shots[:, None]
    inverse = (shots[centre] + 1) / (counts[centre] + 1)
    derivatives = slope @ frequencies
    noise = frequencies * (1 - frequencies) * inverse / (shots[:, None] - 1)
    score = derivatives * inverse
    level = (np.arange(len(counts)) == centre).astype(float)
    _, variance = _payoff(Sample(counts), score, level, slope)
    # Where a slope happens to come out near zero, the square of its noise still scatters.
    squared_noise = slope**2 @ noise
    variance = np.maximum(variance, 2 * squared_noise @ squared_noise.T)
    return score @ derivatives.T - (slope * noise.sum(axis=1)) @ slope.T, np.sqrt(variance)


def split_shots(counts: Ints, *, seed: Seed) -> tuple[Sample, Sample]:
    """Training counts and held-out counts for `information_bound`. Every setting needs two shots or more.

    A poor score costs in proportion to outcomes/shots and the error bar to 1/√shots, so the best share for
    training falls as the fourth root. Its prefactor and limits are conventions, which affect only how
    tight the bound is. Using each part in both roles would tie their errors together.
    """
    shots = counts.sum(axis=1)
    share = np.clip(1.5 * (counts.shape[1] / shots.mean()) ** 0.25, 0.1, 0.5)
    training = deal(counts, np.ceil(share * shots).astype(np.int64), np.random.default_rng(seed))
    return Sample(training), Sample(counts - training)


def information_bound(training: Sample, held_out: Sample, level: Floats, slope: Floats) -> Bound:
    """A matrix whose mean is at most I, however few the shots.

    For any score s, B = Σ (∂p sᵀ + s ∂pᵀ − p s sᵀ) falls short of I by Σ p (s − ∂p/p)². The training counts
    supply the score, and may also choose the point. B is then linear in the held-out counts.
    """
    score = _score(training, level, slope)
    mean, variance = _payoff(held_out, score, level, slope)
    shots = training.shots + held_out.shots
    frequencies = sum(part.frequencies * (part.shots / shots)[:, None] for part in (training, held_out))
    probabilities = np.maximum(level @ frequencies, np.sum(level**2 / shots))
    miss = slope @ frequencies / probabilities - score
    return Bound(mean, np.sqrt(variance), (miss * probabilities) @ miss.T)


def most_promising(sample: Sample, levels: Floats, slopes: Floats) -> int:
    """Which row of ``levels`` and ``slopes``, shape (candidates, settings), promises the highest limit."""
    shots = sample.shots
    derivatives, noise = slopes @ sample.frequencies, (slopes**2 / shots) @ sample.squares
    padded = padded_probabilities(sample, levels)
    squares = (derivatives / padded) ** 2
    spread = 4 * slopes**2 * (squares @ sample.squares.T) + levels**2 * (squares**2 @ sample.squares.T)
    promise = np.sum((derivatives**2 - 2 * noise) / padded, axis=1) - 2 * np.sqrt(spread @ (1 / shots))
    return int(np.argmax(promise))


def padded_probabilities(sample: Sample, level: Floats) -> Floats:
    """Probabilities raised by their standard error and two shots, so that no rare outcome scores wildly."""
    per_shot = level**2 / sample.shots
    error = np.sqrt(per_shot @ sample.squares)
    return np.maximum(level @ sample.frequencies, 0) + error + 2 * per_shot.sum(axis=-1, keepdims=True)


def _score(sample: Sample, level: Floats, slope: Floats) -> Floats:
    """∂p/p, shape (parameters, outcomes), shrunk as far as it is shot noise."""
    derivatives, padded = slope @ sample.frequencies, padded_probabilities(sample, level)
    seen = derivatives**2 @ (1 / padded)
    noise = (slope**2 / sample.shots) @ (sample.squares - sample.frequencies**2) @ (1 / padded)
    signal = np.maximum(1 - noise / np.maximum(seen, np.finfo(float).tiny ** 0.5), 0.05)
    return signal[:, None] * derivatives / padded


def smoothed_frequencies(counts: Ints) -> Floats:
    """Frequencies for error bars, with half a shot added to each outcome so that unseen ones count too."""
    return (counts + 0.5) / np.sum(counts + 0.5, axis=-1, keepdims=True)


def _payoff(sample: Sample, score: Floats, level: Floats, slope: Floats) -> tuple[Floats, Floats]:
    """B for a given score, and its variance from shot noise and from the calibration of the readout."""

    def payoff(frequencies: Floats) -> Floats:
        cross = slope @ frequencies @ score.T
        return cross + cross.T - (score * (level @ frequencies)) @ score.T

    variance = sum((payoff(change) ** 2 for change in sample.calibration_errors), np.zeros(2 * [len(score)]))
    if sample.unfolding is not None:
        linear, square = score @ sample.unfolding.T, (score[:, None] * score) @ sample.unfolding.T
    for smoothed, shots, weight, gradient in zip(
        smoothed_frequencies(sample.counts), sample.shots, level, slope.T, strict=True
    ):
        if sample.unfolding is None:
            # A shot pays u sᵀ + s uᵀ, for its outcome's score s and lever u. That form needs no third axis.
            lever = gradient[:, None] - weight * score / 2
            first = (lever * smoothed) @ score.T
            second = (lever**2 * smoothed) @ (score**2).T + (lever * score * smoothed) @ (lever * score).T
            variance += (second + second.T - (first + first.T) ** 2) / shots
        else:
            paid = gradient[:, None, None] * linear + gradient[:, None] * linear[:, None] - weight * square
            variance += (paid**2 @ smoothed - (paid @ smoothed) ** 2) / shots
    return payoff(sample.frequencies), np.maximum(variance, 0)
