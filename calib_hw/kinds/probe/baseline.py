"""The probe's qubits one by one, each while its neighbours rest, at the probe's length.

ZZ shifts and dephases unentangled qubits that run together. Run apart, they are the fair measure of what
entanglement gains, and the difference of their phases from those of running together is that of ZZ.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from calib_hw.data.arrays import Complexes, Floats, Ints
from calib_hw.models.formulas import TURN
from calib_hw.models.result import Fit

PHASES = TURN / 4 * np.arange(4)
# The chance of saying that neighbours shift each other when they do not. It is a convention.
_LEVEL = 0.001
# Radians, RMS. A smaller shift is tolerated even if it is significant, or many shots would refuse any probe.
_HARMLESS = 0.1


@dataclass(frozen=True, eq=False)
class Baseline:
    """Each qubit's fringe b + a cos(γ − φ), from its misses and hits at the analysis `PHASES` φ.

    Attributes:
        fringe: a exp(iγ), shape (n,).
        variance: Of its real part, and of its imaginary part.
    """

    offset: Floats
    fringe: Complexes
    variance: Floats

    @classmethod
    def of(cls, counts: Ints) -> Baseline:
        """From counts of shape (n, 4, 2)."""
        shots = counts.sum(axis=2)
        shares = (counts[..., 1] + 0.5) / (shots + 1)
        variance = (shares * (1 - shares) / np.maximum(shots, 1)).mean(axis=1) / 2
        return cls(shares.mean(axis=1), shares @ np.exp(1j * PHASES) / 2, variance)

    def fisher(self, heights_at_zero: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """Σ a²/(b (1 − b)) over the qubits, and its variance, at these shares of the probe's length.

        Below that length the height a is taken to decay exponentially, from what it is at length zero. The
        measured a² is less its bias 2v, for the variance v of each part, and Var a² = 4v (a² + v).
        """
        squares = np.maximum(np.abs(self.fringe) ** 2 - 2 * self.variance, self.variance)
        relative = 4 * self.variance * (squares + self.variance) / squares**2
        powers = shares[:, None]
        information = (
            heights_at_zero ** (2 - 2 * powers) * squares**powers / (self.offset * (1 - self.offset))
        )
        return information.sum(axis=1), (powers * information) ** 2 @ relative

    def differs_from(self, together: Sequence[Fit], length: float) -> bool:
        """Whether the qubits gather other phases than in these fits, for which they all ran together."""
        phases, variances = [], []
        for fit in together:
            weights = {"frequency": TURN * length, "phase": 1.0}
            gradient = np.array([weights.get(name, 0.0) for name in fit.parameters])
            phases.append(sum(weight * fit.parameters[name].value for name, weight in weights.items()))
            variances.append(gradient @ np.nan_to_num(fit.covariance) @ gradient)
        shifts = np.angle(self.fringe * np.exp(-1j * np.array(phases)))
        squares = shifts**2 / (self.variance / (np.abs(self.fringe) ** 2 + 1e-12) + variances)
        return bool(chdtrc(len(shifts), squares.sum()) < _LEVEL and np.mean(shifts**2) > _HARMLESS**2)
