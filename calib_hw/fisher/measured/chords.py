"""Bounds on the information from the distances between measured points, for an angle that may be distorted.

The probabilities trace a curve whose length is ∫√I dφ ≤ √F ∫dφ in the true angle φ. Between any two of its
points p and q, and for any score s, let a = Σ s (q − p) and b = Σ s² (p + q)/2. Then a/√b is at most the
chord, and so at most the curve's length. A fit to the training counts supplies s, and the held-out counts
give a and b directly. A poor fit therefore weakens these bounds, but cannot break them.
"""

from itertools import product, starmap

import numpy as np

from calib_hw.data.arrays import Floats, Ints
from calib_hw.fisher.measured.classical import Sample, padded_probabilities, smoothed_frequencies
from calib_hw.fisher.measured.trig_fit import TrigFit


def chord_information(fit: TrigFit, training: Sample, held_out: Sample) -> tuple[float, float]:
    """A lower bound on the greatest I against the fit's angles, and its standard error.

    It is the mean of 2a/Δθ − b over the chords in a window, which the training counts choose. The angles
    must increase.
    """
    steps, middles = np.diff(fit.angles), (fit.angles[1:] + fit.angles[:-1]) / 2
    scores, _ = _scores(fit, training, middles)
    through_a, through_b = 2 * scores / steps[:, None], scores**2 / 2
    fitted = np.vstack([fit.weights(block) @ training.frequencies for block in _blocks(fit.angles)])

    def weights(centre: float, width: float) -> Floats:
        # A window with sloping sides spreads the shot noise of its ends over many points.
        window = (steps * np.maximum(1 - np.abs(middles - centre) / width, 0))[:, None]
        by_row = np.zeros(fitted.shape)
        by_row[1:] += window * (through_a - through_b)
        by_row[:-1] -= window * (through_a + through_b)
        return by_row / window.sum()

    def promise(by_row: Floats) -> float:
        # Noise can raise a narrow window in the counts, and a misfit can raise one in the fit.
        least = min(np.sum(by_row * fitted), np.sum(by_row * training.frequencies))
        return least - 2 * _stderr(training, by_row)

    # About 64 centres and 8 widths, by convention. The choice affects only how tight the bound is.
    windows = product(
        middles[:: 1 + len(middles) // 64], np.geomspace(np.median(steps), np.ptp(fit.angles), 8)
    )
    best = max(starmap(weights, windows), key=promise)
    return float(np.sum(best * held_out.frequencies)), _stderr(held_out, best)


def polygon_length(fit: TrigFit, training: Sample, held_out: Sample, corners: Ints) -> tuple[float, float]:
    """A lower bound on the length of any closed curve through the rows ``corners``, and its standard error.

    Each side counts as 2a/(1 + b) ≤ a/√b, with s scaled to put b near 1.
    """
    angles, ahead = fit.angles[corners], np.roll(corners, -1)
    middles = (angles + np.append(angles[1:], angles[0] + 2 * np.pi)) / 2
    scores, probabilities = _scores(fit, training, middles)
    scores /= np.sqrt(np.sum(probabilities * scores**2, axis=1, keepdims=True) + np.finfo(float).tiny)
    start, end = held_out.frequencies[corners], held_out.frequencies[ahead]
    a = np.sum(scores * (end - start), axis=1, keepdims=True)
    # Shot noise in b would raise the mean of 1/(1 + b), were b allowed to fall below its expected value.
    b = np.maximum(np.sum(scores**2 * (start + end) / 2, axis=1, keepdims=True), 1)
    # The length's derivative with respect to each held-out frequency, for the delta method.
    through_a, through_b = 2 * scores / (1 + b), a * (scores / (1 + b)) ** 2 * (b > 1)
    gradient = np.zeros(held_out.counts.shape)
    gradient[ahead] += through_a - through_b
    gradient[corners] -= through_a + through_b
    return float(np.sum(2 * a / (1 + b))), _stderr(held_out, gradient)


def _scores(fit: TrigFit, training: Sample, angles: Floats) -> tuple[Floats, Floats]:
    """∂p/p and p, each of shape (angles, outcomes)."""
    blocks = _blocks(angles)
    probabilities = np.vstack([padded_probabilities(training, fit.weights(block)) for block in blocks])
    slopes = np.vstack([fit.weights(block, derivative=1) @ training.frequencies for block in blocks])
    return slopes / probabilities, probabilities


def _blocks(angles: Floats) -> list[Floats]:
    """A fit's weights have a row for each angle and a column for each point, so they are taken in parts."""
    return np.array_split(angles, 1 + len(angles) // 256)


def _stderr(sample: Sample, weights: Floats) -> float:
    """Of Σ weights × frequencies, for multinomial rows."""
    frequencies = smoothed_frequencies(sample.counts)
    variances = np.sum(frequencies * weights**2, axis=1) - np.sum(frequencies * weights, axis=1) ** 2
    return float(np.sqrt(np.sum(np.maximum(variances, 0) / sample.shots)))
