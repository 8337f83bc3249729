"""The basis of trigonometric polynomials, in which simulation, Fisher sweeps and the response all expand."""

import numpy as np
from numpy.typing import ArrayLike

from calib_hw.data.arrays import Floats


def trig_basis(theta: ArrayLike, frequencies: ArrayLike, derivative: int = 0) -> Floats:
    """1, cos ω₁θ, sin ω₁θ, cos ω₂θ, ..., or a derivative of each in θ. Shape (..., 1 + 2K) for K of ω."""
    omega = np.asarray(frequencies, dtype=float)
    phase = np.multiply.outer(np.asarray(theta, dtype=float), omega) + derivative * np.pi / 2
    columns = np.full((*phase.shape[:-1], 1 + 2 * len(omega)), float(derivative == 0))
    columns[..., 1::2], columns[..., 2::2] = np.cos(phase), np.sin(phase)
    if derivative:
        columns[..., 1:] *= np.repeat(omega**derivative, 2)
    return columns
