"""The frequencies with which a one-parameter circuit's outcome probabilities can vary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression

from calib_hw.circuits.lowering import REPEAT, to_plain_gates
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
    gaps = []
    for instruction in circuit.data:
        if not instruction.is_parameterized():
            continue
        if instruction.name not in _GAPS:
            return None
        for angle in instruction.params:
            if (rate := constant_rate(angle)) is None:
                return None
            if rate:
                gaps.append([rate * gap for gap in _GAPS[instruction.name]])
    base = common_rate([smallest for smallest, _ in gaps])
    return Spectrum(base, round(sum(largest for _, largest in gaps) / base)) if base else None


def spectrum_in(circuit: QuantumCircuit, name: str) -> Spectrum | None:
    """The `spectrum` in one of several parameters, unless the others change it."""
    varying = QuantumCircuit(circuit.qubits)
    for step in circuit.data:
        if step.is_control_flow() or step.name == REPEAT:
            return None
        if step.is_parameterized():
            varying.append(step)
    plain = to_plain_gates(varying)
    others = [parameter for parameter in plain.parameters if parameter.name != name]
    # Two values in no special relation to anything, and whole, as a delay in samples must be.
    one, other = (spectrum(plain.assign_parameters(dict.fromkeys(others, value))) for value in (7, 13))
    return one if one == other else None


def constant_rate(angle: ParameterExpression | float) -> float | None:
    """|d(angle)/dθ| of an expression in one parameter θ. None if that depends on θ, or there are others."""
    if not isinstance(angle, ParameterExpression) or not angle.parameters:
        return 0.0
    if len(angle.parameters) > 1:
        return None
    try:
        rate = angle.gradient(*angle.parameters)
    except RuntimeError:  # Qiskit has no derivative for sign(θ).
        return None
    return None if isinstance(rate, ParameterExpression) and rate.parameters else abs(complex(rate))


def common_rate(rates: Sequence[float]) -> float | None:
    """The largest number of which all these positive rates are whole multiples, if they are commensurate."""
    if not rates:
        return None
    relative = np.array(rates) / min(rates)
    ratios = [Fraction(ratio).limit_denominator(16) for ratio in relative]
    if not np.allclose(np.array(ratios, dtype=float), relative, rtol=1e-13, atol=0):
        return None
    return min(rates) / math.lcm(*(ratio.denominator for ratio in ratios))
