"""What a probe is tuned to minimise: its worst Cramér-Rao cost over a range, aliases included.

Tuning sees a few points. `filled_in` and `worst_pair_cost` then look between them, for dips in the
information and for aliases.
"""

import numpy as np
from scipy.special import logsumexp
from scipy.stats.qmc import Halton

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Readout
from calib_hw.fisher.exact.circuit_model import CircuitModel
from calib_hw.fisher.exact.matrices import outcome_derivatives

# Once the shots resolve this share of the range, they must also tell apart any two points further apart.
RESOLUTION = 0.1
# Information that rests on outcomes rarer than this would not show in any affordable number of shots.
_RARE = 1e-7
# The points that the last check adds. More would find narrower dips, at a cost that grows as their square.
_POINTS = 1000
# The pairs of them that are most alike, and are followed towards an alias.
_PAIRS = 100
# Gauss-Newton steps for each pair. They converge quickly where there is an alias to reach.
_STEPS = 4


def _root_probabilities(probabilities: Floats) -> Floats:
    """√p, kept clear of zero. The Hellinger distance is the plain distance of these, over √2."""
    return np.sqrt(np.maximum(probabilities, 0) + _RARE)


class RangeCost:
    """The cost of a response at ``points`` (n, s), for a ``weight`` (s, s).

    Each point costs Tr(W I⁻¹) (Meyer's Eq. 62). A Fisher matrix is local, and cannot see that two distant
    points give the same counts. So each distant pair costs δ²/8H², where H² is the squared Hellinger
    distance of its two distributions and δ is `RESOLUTION` of the range. For points only δ apart that would
    be the Cramér-Rao cost of their separation, so a pair matters only if it is harder to tell apart.
    """

    def __init__(self, points: Floats, weight: Floats) -> None:
        self._weight = weight
        separations = points[:, None] - points
        squared = np.einsum("abi,ij,abj->ab", separations, weight, separations)
        self._resolved = RESOLUTION**2 * squared.max()
        self._distant = np.triu(squared > 4 * self._resolved)

    @property
    def pairs(self) -> Ints:
        """The positions of each two distant points, shape (m, 2)."""
        return np.argwhere(self._distant)

    def of_pairs(self, probabilities: Floats) -> Floats:
        """The cost of each of the `pairs`, from probabilities (n, D)."""
        roots = _root_probabilities(probabilities)
        hellinger = np.maximum(roots[0] @ roots[0] - roots @ roots.T, 0)[self._distant] + 1e-14
        return self._resolved / (8 * hellinger)

    def __call__(self, table: Floats, sharpness: float) -> tuple[float, float, Floats]:
        """The worst cost, a smooth stand-in for its logarithm, and that stand-in's gradient in ``table``.

        Args:
            table: The probabilities and then their derivatives, shape (1 + s, n, D).
            sharpness: The stand-in is the log of the costs' p-norm, with this p.
        """
        probabilities = np.maximum(table[0], 0) + _RARE
        scores = table[1:] / probabilities
        fisher = np.einsum("ink,jnk->nij", scores, table[1:])
        inverse = np.linalg.inv(fisher + 1e-10 * (fisher.max() + 1e-10) * np.eye(len(scores)))
        local = np.einsum("ij,nji->n", self._weight, inverse)
        roots, of_pairs = np.sqrt(probabilities), self.of_pairs(table[0])

        logs = np.log(np.r_[local, of_pairs])
        smooth = logsumexp(sharpness * logs) / sharpness
        shares = np.exp(sharpness * (logs - smooth))

        by_fisher = -inverse @ self._weight @ inverse * (shares[: len(local)] / local)[:, None, None]
        by_slope = 2 * np.einsum("nij,jnk->ink", by_fisher, scores)
        by_overlap = np.zeros(self._distant.shape)
        by_overlap[self._distant] = shares[len(local) :] * 8 * of_pairs / self._resolved
        by_probability = ((by_overlap + by_overlap.T) @ roots / roots - (by_slope * scores).sum(axis=0)) / 2
        return float(np.exp(logs.max())), float(smooth), np.concatenate([by_probability[None], by_slope])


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
    moved, wanted = points[second], _root_probabilities(probabilities[first])
    for _ in range(_STEPS):
        reached, slopes = outcome_derivatives(model, moved, readout=readout)
        roots = _root_probabilities(reached)
        jacobian = slopes.mT * (high - low) / (2 * roots[..., None])
        shares = np.matvec(np.linalg.pinv(jacobian), wanted - roots)
        moved = np.clip(moved + shares * (high - low), low, high)
    reached, _ = outcome_derivatives(model, moved, readout=readout)
    together = RangeCost(np.vstack([points, moved]), weight)
    return float(together.of_pairs(np.vstack([probabilities, reached])).max())
