"""The multinomial likelihood along θ: its peak, and the interval about it, for many count vectors at once.

The log-likelihood at a set of nodes is one matrix product. A coarse set finds the neighbourhood of each
peak. Rows that share a neighbourhood then share a second product, on nodes that are fine there and coarse
elsewhere, so that a second peak nearby, which a probability that touches zero makes, is never missed.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from calib_hw.calibration.inference.priors import Prior
from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats, Ints

Z_95 = float(ndtri(0.975))
# Falls of the log-likelihood that bound the interval. The usual one covers only 85% where a count of zero
# is likely. At an end, where the response may turn, the calibration errs in two directions and not in one.
_DROP, _DROP_AT_ZERO, _DROP_AT_END = Z_95**2 / 2, 2.5, 3.0
_CELLS, _STEPS = 64, 32
_BLOCK_CELLS = 2_000_000


class Likelihood:
    """The likelihood of counts under a response, times a prior if one is given, on one range of θ."""

    def __init__(
        self, response: Response, theta_range: tuple[float, float], prior: Prior | None = None
    ) -> None:
        self._nodes = np.linspace(*theta_range, _CELLS * _STEPS + 1)
        self._logs = np.log(response.probabilities(self._nodes))
        self._excess = response.excess_variance(self._nodes)
        self._prior = None if prior is None else np.maximum(prior.log_density(self._nodes), -1e300)

    def peak(self, counts: Floats | Ints) -> Floats:
        """The most likely θ for each row of counts (n, D), shape (n,)."""
        theta = np.empty(len(counts))
        for rows, nodes, heights in self._profiles(counts):
            theta[rows] = _maximum(nodes, heights)[0]
        return theta

    def interval(self, counts: Ints) -> tuple[Floats, Floats, Floats]:
        """The peak, and the two ends of the 95% likelihood-ratio interval, each of shape (n,).

        The ratio is tempered to the shots that the counts are worth once the calibration's own error and the
        overdispersion are added to their shot noise. The interval spans every θ that passes, gaps included.
        """
        theta, low, high = np.empty((3, len(counts)))
        shots = counts.sum(axis=1)
        leading = self._logs.max(axis=0) > np.log(0.2)
        drops = np.where(counts[:, leading].all(axis=1), _DROP, _DROP_AT_ZERO)
        for rows, nodes, heights in self._profiles(counts):
            peak, top = _maximum(nodes, heights)
            drop = drops[rows] * (1 + shots[rows] * np.interp(peak, self._nodes, self._excess))
            inside = heights >= (top - drop)[:, None]
            falls = top[:, None] - heights[:, [0, -1]]
            inside[:, [0, -1]] |= falls <= _DROP_AT_END * (1 + np.outer(shots[rows], self._excess[[0, -1]]))
            theta[rows] = peak
            low[rows] = _lower_end(nodes, heights, inside, peak, top, drop)
            high[rows] = -_lower_end(-nodes[::-1], heights[:, ::-1], inside[:, ::-1], -peak, top, drop)
        return theta, low, high

    def _profiles(self, counts: Floats | Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Groups of rows, with the nodes (m,) that suit them and their log-likelihoods there (rows, m)."""
        coarse = np.arange(0, len(self._nodes), _STEPS)
        for block in blocks(*counts.shape):
            values = counts[block].astype(float)
            nearest = self._heights(values, coarse).argmax(axis=1)
            order = np.argsort(nearest.astype(np.uint8), kind="stable")
            cells, starts = np.unique(nearest[order], return_index=True)
            for cell, members in zip(cells, np.split(order, starts[1:]), strict=True):
                fine = np.arange(-3 * _STEPS // 2, 3 * _STEPS // 2 + 1) + coarse[cell]
                chosen = np.union1d(coarse, np.clip(fine, 0, coarse[-1]))
                yield block.start + members, self._nodes[chosen], self._heights(values[members], chosen)

    def _heights(self, counts: Floats, nodes: Ints) -> Floats:
        heights = counts @ self._logs[nodes].T
        return heights if self._prior is None else heights + self._prior[nodes]


def blocks(rows: int, outcomes: int) -> Iterator[slice]:
    """Runs of rows that are small enough to work on at once."""
    size = max(_BLOCK_CELLS // (outcomes + _CELLS), 1)
    return (slice(start, start + size) for start in range(0, rows, size))


def _maximum(nodes: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """The position and height of each row's maximum, by a parabola through the nodes about it."""
    rows, best = np.arange(len(heights)), heights.argmax(axis=1)
    middle = np.clip(best, 1, len(nodes) - 2)
    x0, x1, x2 = (nodes[middle + offset] for offset in (-1, 0, 1))
    y0, y1, y2 = (heights[rows, middle + offset] for offset in (-1, 0, 1))
    with np.errstate(all="ignore"):
        slope = (y1 - y0) / (x1 - x0)
        bend = ((y2 - y1) / (x2 - x1) - slope) / (x2 - x0)
        peak = np.clip((x0 + x1) / 2 - slope / (2 * bend), x0, x2)
        top = y0 + (peak - x0) * (slope + bend * (peak - x1))
    # Beside the edge of a prior there is a cliff, and no parabola.
    curved = (bend < 0) & (np.minimum(y0, y2) > -1e299)
    return np.where(curved, peak, nodes[best]), np.where(curved, top, heights[rows, best])


def _lower_end(
    nodes: Floats, heights: Floats, inside: np.ndarray, peak: Floats, top: Floats, drop: Floats
) -> Floats:
    """The least θ whose height is within ``drop`` of the top. The root of the fall is near linear in θ."""
    rows, first = np.arange(len(heights)), inside.argmax(axis=1)
    on_node = inside[rows, first] & (nodes[first] < peak)
    inner = np.where(on_node, nodes[first], peak)
    inner_root = np.sqrt(np.maximum(top - heights[rows, first], 0)) * on_node
    outer = np.maximum(np.where(on_node, first, np.searchsorted(nodes, peak)) - 1, 0)
    outer_root = np.sqrt(np.maximum(top - heights[rows, outer], drop))
    share = (np.sqrt(drop) - inner_root) / np.maximum(outer_root - inner_root, 1e-300)
    return inner + np.clip(share, 0, 1) * (nodes[outer] - inner)
