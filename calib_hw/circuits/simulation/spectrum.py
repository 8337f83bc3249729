"""The frequencies with which a one-parameter circuit's outcome probabilities can vary."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression

from calib_hw.data.arrays import Floats
from calib_hw.data.trigonometric import trig_basis

# For each angle of a gate: the smallest and the largest gap between its generator's eigenvalues.
_GAPS = {
    **dict.fromkeys(
        ["rx", "ry", "rz", "p", "u", "u1", "u2", "u3", "cp", "rxx", "ryy", "rzz", "rzx"], (1.0, 1.0)
    ),
    **dict.fromkeys(["crx", "cry", "crz"], (0.5, 1.0)),
}


@dataclass(frozen=True)
class Spectrum:
    """Probabilities are trigonometric polynomials of this degree in ``base``·θ, with or without noise."""

    base: float
    degree: int

    @property
    def nodes(self) -> Floats:
        """The 2·degree + 1 values of θ that determine the polynomial."""
        count = 2 * self.degree + 1
        return 2 * np.pi / self.base * np.arange(count) / count

    def weights(self, theta: Floats) -> Floats:
        """Shape (n, nodes). Times the values at the nodes, they give the values at ``theta``."""
        harmonics = self.base * np.arange(1, self.degree + 1)
        return trig_basis(theta, harmonics) @ np.linalg.inv(trig_basis(self.nodes, harmonics))


def spectrum(circuit: QuantumCircuit) -> Spectrum | None:
    """None unless there is one parameter, which drives known rotations at commensurate, constant rates."""
    if circuit.num_parameters != 1:
        return None
    (parameter,) = circuit.parameters
    gaps = []
    for instruction in circuit.data:
        if not instruction.is_parameterized():
            continue
        if instruction.name not in _GAPS:
            return None
        for angle in instruction.params:
            if isinstance(angle, ParameterExpression) and angle.parameters:
                rate = angle.gradient(parameter)
                if isinstance(rate, ParameterExpression) and rate.parameters:
                    return None
                gaps.append(abs(complex(rate)) * np.array(_GAPS[instruction.name]))
    if not (gaps := [gap for gap in gaps if gap[0]]):
        return None
    smallest, largest = np.transpose(gaps)
    ratios = [Fraction(ratio).limit_denominator(16) for ratio in smallest / smallest.min()]
    if not np.allclose(np.array(ratios, dtype=float), smallest / smallest.min(), rtol=1e-13, atol=0):
        return None
    base = float(smallest.min()) / math.lcm(*(ratio.denominator for ratio in ratios))
    return Spectrum(base, round(largest.sum() / base))
