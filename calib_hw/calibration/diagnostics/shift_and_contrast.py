"""The two commonest changes of a sensor: a shift δ of θ, and a relative change c of contrast.

The changed response is P̄ + (1 + c) (P(θ + δ) - P̄), where P̄ is the mean of P over the sweep.
"""

import numpy as np

from calib_hw.calibration.response.response import Response
from calib_hw.data.arrays import Floats, Ints

# Added to P in the weights, as a share of P̄, so that a few counts near a zero do not decide the fit. It is
# a convention: it moves the fit's power a little, and the variances hold for any value.
_WEIGHT_FLOOR = 0.05


class ShiftAndContrast:
    """Weighted least squares for (δ, c), to first order about a response at the points θ (d,).

    Attributes:
        slopes: ∂P/∂δ = ∂P/∂θ and ∂P/∂c = P - P̄, shape (2, d, D).
        scores: The slopes over P, with the floor above, shape (2, d, D).
    """

    def __init__(self, response: Response, theta: Floats, mean: Floats) -> None:
        self.probabilities = response.probabilities(theta)
        self.slopes = np.array([response.derivatives(theta), self.probabilities - mean])
        self.scores = self.slopes / (self.probabilities + _WEIGHT_FLOOR * mean)

    def influence(self, shots: Ints) -> Floats:
        """How far each count moves δ and c, shape (2, d, D). NaN if these shots cannot tell the two apart.

        It is A⁻¹u, for the scores u and A = Σ shots u slopesᵀ. So (δ, c) = Σ influence (counts - shots P).
        """
        normal = np.einsum("i,mio,nio->mn", shots, self.scores, self.slopes)
        if np.linalg.det(normal) <= 1e-9 * normal[0, 0] * normal[1, 1]:
            return np.full(self.scores.shape, np.nan)
        return np.tensordot(np.linalg.inv(normal), self.scores, 1)

    def fit(self, counts: Ints, expected: Floats) -> tuple[Floats, Floats]:
        """(δ, c) from counts (d, D) against expected frequencies (d, D), and their shot-noise variances."""
        shots = counts.sum(axis=1, keepdims=True)
        influence = self.influence(shots[:, 0])
        centred = influence - (influence * expected).sum(axis=2, keepdims=True)
        change = (influence * (counts - shots * expected)).sum(axis=(1, 2))
        return change, (centred**2 * expected * shots).sum(axis=(1, 2))
