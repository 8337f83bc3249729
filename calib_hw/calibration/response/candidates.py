"""The bases that are worth fitting to a sweep, from what is stated about it and from a quick look."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from calib_hw.calibration.response.curve_bases import HarmonicBasis, SmoothBasis, SweepBasis
from calib_hw.calibration.response.frequency_search import (
    HarmonicCount,
    count_harmonics,
    find_beat,
    find_corner,
    periodogram,
    sample_outcomes,
    tune_frequency,
)
from calib_hw.calibration.response.limits import max_columns
from calib_hw.calibration.response.regression import Observations
from calib_hw.data.dataset import Dataset


def candidate_bases(data: Dataset, observed: Observations) -> Iterator[tuple[SweepBasis, float]]:
    """Harmonics of the stated period, a smooth curve, and harmonics of a fitted one, steady or decaying.

    Each comes with the highest frequency that can be trusted in it: the Nyquist frequency, unless a stated
    period vouches for more.
    """
    span, width = (float(data.theta[0]), float(data.theta[-1])), float(np.ptp(data.theta))
    nyquist, stated = nyquist_frequency(data), stated_frequency(data)
    ceiling = np.inf if data.sweep.period else nyquist

    def steady(count: HarmonicCount, *, fitted: bool = False) -> HarmonicBasis:
        return HarmonicBasis(span, count.frequency, count.strong, count.strong + 2, fitted=fitted)

    if known := _undersampled_fringe(data, observed):
        # Only what is known beforehand tells this fringe from its slower aliases, so the search stays near.
        yield steady(known), ceiling
        frequencies, gains = periodogram(observed, 0.9 * known.frequency, 1.1 * known.frequency)
        peak = float(frequencies[(gains * (1 - np.abs(frequencies / known.frequency - 1))).argmax()])
        fundamentals = [peak]
    else:
        if stated:
            whole = min(
                count_harmonics(observed, stated * k, ceiling) for k in (1, 2) if stated * k < nyquist
            )
            yield steady(whole), ceiling
            # An amplitude turns by half the angle.
            if data.sweep.period is None and (half := count_harmonics(observed, stated / 2, ceiling)) < whole:
                yield steady(half), ceiling
        frequencies, gains = periodogram(observed, 1.5 / width, nyquist)  # from a quarter period a sweep
        peak = float(frequencies[gains.argmax()])
        fundamentals, ceiling = [peak, peak / 2, peak / 3], nyquist
        # This size reaches 1.7 times the peak's frequency.
        yield (
            SmoothBasis(span, int(np.clip(0.8 * peak * width, 12, max_columns(len(data.outcomes)) // 2 - 1))),
            ceiling,
        )
        if (corner := find_corner(observed)) is not None:
            yield SmoothBasis(span, 12, corner), ceiling
        if peak * width > 4 * np.pi and (beat := find_beat(observed, peak, nyquist)):
            yield beat, ceiling
    if len(data.theta) < 6:  # a fitted fringe has four parameters, and needs points to spare
        return
    best = min(tune_frequency(observed, fundamental, ceiling) for fundamental in fundamentals)
    yield steady(best, fitted=True), ceiling
    # A decay or a chirp looks like harmonics of a slower frequency, so the peak gets a try of its own.
    for frequency, strong in [(best.frequency, best.strong), (peak, 1)][: 1 + (best.strong > 1)]:
        if frequency * width > 2 * np.pi and strong <= 4 and frequency * strong <= max(ceiling, frequency):
            yield HarmonicBasis(span, frequency, strong, strong + 1, envelope=4, fitted=True), ceiling


def nyquist_frequency(data: Dataset) -> float:
    """π / step, for the median step. A tight cluster of points may shorten it to an eighth of the mean."""
    steps = np.diff(data.theta)
    return float(np.pi / np.clip(np.median(steps), steps.mean() / 8, steps.mean()))


def stated_frequency(data: Dataset) -> float | None:
    """That of the stated period. Failing one, an angle may have the period 2π, if the grid can show it."""
    if data.sweep.period is not None:
        return 2 * np.pi / data.sweep.period
    return 1.0 if data.sweep.unit == "rad" and nyquist_frequency(data) > 1 else None


def _undersampled_fringe(data: Dataset, observed: Observations) -> HarmonicCount | None:
    """The fringe that the period and the noiseless circuit foretell, if it has under four points a period."""
    if data.sweep.period is None:
        return None
    stated, limit = 2 * np.pi / data.sweep.period, nyquist_frequency(data) / 2
    # A fringe of full contrast has the frequency √F.
    if (table := data.ideal_response) and (fastest := np.sqrt(table.fisher.max())) > limit:
        ideal = sample_outcomes(table.theta, np.rint(1e9 * table.probabilities).astype(np.int64))
        return min(count_harmonics(ideal, stated * k) for k in range(1, round(fastest / stated) + 2))
    return count_harmonics(observed, stated) if stated > limit else None
