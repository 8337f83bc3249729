"""Starting values for the fit of a fringe that was sampled on a ladder of lengths.

A periodogram would have to cover thousands of fringes. Here the short lengths are searched first, and each
longer set only near the peaks that the shorter ones left. It is robust phase estimation (Kimmel, Low and
Yoder 2015) with several candidates kept in place of one.
"""

from __future__ import annotations

import numpy as np

from calib_hw.data.arrays import Floats
from calib_hw.models.formulas import TURN
from calib_hw.models.points import Points

_GROWTH = 3.0  # of the greatest length, from one stage to the next
_NEAR = np.linspace(-2, 2, 41)  # where a stage looks beside each peak, in fringes at its greatest length
# Margins. A peak is dropped when it explains this much less χ² than the best, or when too many are better.
_HOPELESS, _MOST_PEAKS = 40.0, 6
# No length counts for more shots than this, so that a rough decay time cannot spoil the ranking.
_MOST_SHOTS = 150


def likely_fringes(points: Points, low: float, high: float) -> dict[str, Floats]:
    """A few trials of ``frequency`` from low to high, each with its decay time, offset and amplitude."""
    weights = np.minimum(points.shots, _MOST_SHOTS * points.shots / _shots_at_length(points))
    longest, reach = points.x.max(), 1 / (high - low)
    peaks, times = np.array([(low + high) / 2]), longest * 2.5 ** -np.arange(-2.0, 8)
    while True:
        reach = min(_GROWTH * reach, longest)
        tried = np.clip(peaks[:, None] + _NEAR / reach, low, high)
        gains, amplitudes, offsets = _regression(points, weights * (points.x <= reach), tried.ravel(), times)
        best = gains.max(axis=1).reshape(tried.shape)
        beside = np.pad(best, [(0, 0), (1, 1)])
        summits = np.flatnonzero((best >= beside[:, :-2]) & (best >= beside[:, 2:]))
        summits = summits[np.argsort(-best.flat[summits], kind="stable")]
        # Two peaks' neighbourhoods may overlap, and then both hold the same summit.
        close = np.abs(tried.flat[summits] - tried.flat[summits][:, None]) * reach < 0.25
        kept = ~np.tril(close, -1).any(axis=1) & (best.flat[summits] >= best.max() - _HOPELESS)
        summits = summits[kept][:_MOST_PEAKS]
        peaks = tried.flat[summits]
        if reach == longest:
            at = summits, gains[summits].argmax(axis=1)
            levels = {"offset": offsets[at], "amplitude": amplitudes[at]}
            return {"frequency": peaks, "decay_time": times[at[1]]} | levels


def _shots_at_length(points: Points) -> np.ndarray:
    """The shots of all points within about a sixth of each one's length, shape (n,)."""
    band = np.unique(np.floor(3 * np.log(points.x + 1e-9)), return_inverse=True)[1]
    return np.bincount(band, points.shots)[band]


def _regression(
    points: Points, weights: Floats, frequencies: Floats, times: Floats
) -> tuple[Floats, Floats, Floats]:
    """Of the shares on a decaying fringe: the χ² explained, the amplitude and the offset, each (f, t).

    The variance of a shot is taken as 1/4, and the amplitude as positive.
    """
    used = weights > 0
    x, w, y = points.x[used], weights[used], points.shares[used]
    fringes, envelopes = (
        np.cos(TURN * np.outer(frequencies, x) - points.phases[used]),
        np.exp(-np.outer(x, 1 / times)),
    )
    total = w.sum() + 1e-9
    mean, centres = w @ y / total, (fringes * w) @ envelopes / total
    overlap = (fringes * w * (y - mean)) @ envelopes
    norm = (fringes**2 * w) @ envelopes**2 - total * centres**2
    amplitudes = np.clip(overlap / (norm + 1e-9), 0, 0.5)
    return 4 * amplitudes * (2 * overlap - amplitudes * norm), amplitudes, mean - amplitudes * centres
