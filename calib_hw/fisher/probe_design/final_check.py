"""Looking between the few points at which a probe was tuned, for dips in its information and for aliases."""

import numpy as np
from scipy.stats.qmc import Halton

from calib_hw.data.arrays import Floats
from calib_hw.data.tally import Readout
from calib_hw.fisher.exact.circuit_model import CircuitModel
from calib_hw.fisher.exact.matrices import outcome_derivatives
from calib_hw.fisher.probe_design.cost import RangeCost, root_probabilities

# Conventions: the points that are added, the pairs of them that are followed up, and the steps for each pair.
_POINTS, _PAIRS, _STEPS = 1000, 100, 4


def filled_in(grid: Floats) -> Floats:
    """The points of a grid (n, s), and then many more that are spread evenly among them."""
    low, width = grid.min(axis=0), np.ptp(grid, axis=0)
    shares = Halton(len(low), rng=0).random(_POINTS if width.any() else 0)
    return np.vstack([grid, low + width * shares])


def worst_pair_cost(model: CircuitModel, readout: Readout, points: Floats, weight: Floats) -> float:
    """The highest cost, as in `RangeCost`, of two distant points in the box that ``points`` (n, s) fill.

    With several unknowns, no point need lie near another's alias. So in each of the pairs that are most
    alike, one point takes Gauss-Newton steps towards the other's probabilities.
    """
    low, high = points.min(axis=0), points.max(axis=0)
    probabilities, _ = outcome_derivatives(model, points, readout=readout)
    cost = RangeCost(points, weight)
    if not len(of_pairs := cost.of_pairs(probabilities)):
        return 0.0
    first, second = cost.pairs[np.argsort(of_pairs)[-_PAIRS:]].T
    moved, wanted = points[second], root_probabilities(probabilities[first])
    for _ in range(_STEPS):
        reached, slopes = outcome_derivatives(model, moved, readout=readout)
        roots = root_probabilities(reached)
        jacobian = slopes.mT * (high - low) / (2 * roots[..., None])
        shares = np.matvec(np.linalg.pinv(jacobian), wanted - roots)
        moved = np.clip(moved + shares * (high - low), low, high)
    reached, _ = outcome_derivatives(model, moved, readout=readout)
    together = RangeCost(np.vstack([points, moved]), weight)
    return float(together.of_pairs(np.vstack([probabilities, reached])).max())
