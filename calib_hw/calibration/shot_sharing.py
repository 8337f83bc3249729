"""How to share the shots of one estimate among a sensor's circuits.

On a ladder the top rung gives the precision, and the others need only enough shots to choose its fringe. The
Fisher information cannot see a wrong fringe, so the shares minimise the Ziv-Zakai expression for the error,

    MSE = ∫ h ⟨P_err(θ, θ + h)⟩ dh,    P_err ≈ Q(√(2 Σ n_c D_c)),    D_c = −ln Σ √(P_c(θ) P_c(θ + h)).

P_err is the chance of confusing two angles, Q the normal tail, n_c circuit c's shots and D_c its
Bhattacharyya distance. Where no distant angles are confused, it is the Cramér-Rao bound 1/Σ n_c F_c.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, softmax

from calib_hw.calibration.response.base import BaseResponse
from calib_hw.data.arrays import Floats
from calib_hw.data.domain import Domain

_ANGLES = 23  # of the mean over θ. Being prime, they meet a fringe at many phases.
_SEPARATIONS = 1500  # of the integral over h, which resolve a fringe's peak up to about 10⁴ shots


@dataclass(frozen=True)
class ShotShares:
    """The ``shots`` of each circuit, with the predicted RMS error of that split and of an equal one."""

    shots: dict[str, int]
    rms_error: float
    equal_rms_error: float


def share_among_circuits(response: BaseResponse, domain: Domain, totals: list[int]) -> list[ShotShares]:
    """The best split of each total, for one unknown that is equally likely anywhere in the domain."""
    weights, distances = _confusions(response, domain)

    def log_error(logits: Floats, total: int) -> tuple[float, Floats]:
        shares = softmax(logits)
        z = np.sqrt(2 * total * distances @ shares)
        error = weights @ ndtr(-z)
        by_share = -total * (weights * np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * z)) @ distances / error
        return np.log(error), shares * (by_share - shares @ by_share)

    def rms(shots: Floats) -> float:
        return float(np.sqrt(weights @ ndtr(-np.sqrt(2 * distances @ shots))))

    splits, count = [], len(response.circuits)
    for total in totals:
        shares = softmax(minimize(log_error, np.zeros(count), (total,), method="L-BFGS-B", jac=True).x)
        shots = np.diff(np.rint(total * np.cumsum([0, *shares])))
        named = dict(zip(response.circuits, map(int, shots), strict=True))
        splits.append(ShotShares(named, rms(shots), rms(np.full(count, total / count))))
    return splits


def _confusions(response: BaseResponse, domain: Domain) -> tuple[Floats, Floats]:
    """For k pairs of angles: each one's weight in the integral, shape (k,), and its D_c, shape (k, C)."""
    [axis] = domain.axes
    # The steps shrink towards h = 0, where the peak is narrowest.
    edges = (axis.width / 2 if axis.circular else axis.width) * np.linspace(0, 1, _SEPARATIONS + 1) ** 1.5
    h, theta = (edges[1:] + edges[:-1]) / 2, domain.centres([_ANGLES])
    first, step = np.nonzero((theta[:, None] + h <= axis.high) | axis.circular)
    others = domain.confine(theta[first] + h[step])
    overlaps = [
        np.sqrt(circuit.probabilities(theta)[first] * circuit.probabilities(others)).sum(axis=1)
        for circuit in response.circuits.values()
    ]
    return (h * np.diff(edges))[step] / _ANGLES, np.maximum(-np.log(np.transpose(overlaps)), 1e-16)
