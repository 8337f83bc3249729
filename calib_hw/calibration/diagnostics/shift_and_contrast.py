"""The commonest changes of a sensor: a shift δ of each unknown, and a relative change c of contrast.

The changed response is P̄ + (1 + c) (P(θ + δ) - P̄), where P̄ is the mean of P over the sweep. All circuits
share δ and c.
"""

import numpy as np

from calib_hw.calibration.diagnostics.tested_points import circuit_columns
from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats, Ints

# Added to P in the weights, as a share of P̄, so that a few counts near a zero do not decide the fit. It is
# a convention: it moves the fit's power a little, and the variances hold for any value.
_WEIGHT_FLOOR = 0.05
# The contrast is left out if shifts mimic all but this share of it, as where it is one of the unknowns.
_DISTINCT = 0.01


def circuit_probabilities(response: BaseResponse, theta: Floats) -> Floats:
    """Shape (n, D), where each circuit's add up to one."""
    return np.hstack([circuit.probabilities(theta) for circuit in response.circuits.values()])


def circuit_totals(response: BaseResponse, values: np.ndarray) -> np.ndarray:
    """Each entry along the last axis, replaced by the sum over its circuit's outcomes."""
    totals = np.empty_like(values)
    for columns in circuit_columns(response):
        totals[..., columns] = values[..., columns].sum(axis=-1, keepdims=True)
    return totals


class ShiftAndContrast:
    """Weighted least squares for (δ, c), to first order about a response at d points θ.

    Attributes:
        slopes: ∂P/∂δ = ∂P/∂θ and ∂P/∂c = P - P̄, shape (p + 1, d, D).
        scores: The slopes over P, with the floor above, shape (p + 1, d, D).
    """

    def __init__(self, response: BaseResponse, theta: Floats, mean: Floats) -> None:
        self.response, self.probabilities = response, circuit_probabilities(response, theta)
        scores = response.scores(theta).reshape(*self.probabilities.shape, -1).transpose(2, 0, 1)
        self.slopes = np.array([*(self.probabilities * scores), self.probabilities - mean])
        self.scores = self.slopes / (self.probabilities + _WEIGHT_FLOOR * mean)

    def influence(self, counts: Ints) -> Floats:
        """How far each count moves δ and c, shape (p + 1, d, D). NaN for what these shots cannot tell.

        It is A⁻¹u, for the scores u and A = Σ shots u slopesᵀ. So (δ, c) = Σ influence (counts - shots P).
        """
        normal = np.einsum("mio,nio->mn", self.scores * circuit_totals(self.response, counts), self.slopes)
        scale = np.sqrt(np.diag(normal)) + 1e-150
        correlation = normal / np.outer(scale, scale)
        influence, of_shifts = np.full(self.scores.shape, np.nan), np.linalg.det(correlation[:-1, :-1])
        if of_shifts > 1e-9:
            known = slice(None if np.linalg.det(correlation) > _DISTINCT * of_shifts else -1)
            influence[known] = np.tensordot(np.linalg.inv(normal[known, known]), self.scores[known], 1)
        return influence

    def fit(self, counts: Ints, expected: Floats) -> tuple[Floats, Floats]:
        """(δ, c) from counts (d, D) against expected frequencies (d, D), and their shot-noise variances."""
        influence, due = self.influence(counts), circuit_totals(self.response, counts) * expected
        centred = influence - circuit_totals(self.response, influence * expected)
        return (influence * (counts - due)).sum(axis=(1, 2)), (centred**2 * due).sum(axis=(1, 2))
