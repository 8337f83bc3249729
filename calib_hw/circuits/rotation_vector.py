"""Qiskit's ``RVGate`` with free parameters, which Qiskit itself can neither decompose nor compile.

The gate is exp(−i v·σ/2): a turn by |v| about v, as a field with the components v makes.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, ParameterExpression
from qiskit.circuit.library import RVGate

Angle: TypeAlias = ParameterExpression | float

# Radians, added to a divisor so that a component may be zero. The component errs by this much. With any less,
# the information at zero field would pass for a rounding error beside the angles' derivatives.
_TINY = 2e-6


def is_free_rotation(step: CircuitInstruction) -> bool:
    return step.name == "rv" and isinstance(step.operation, RVGate) and step.is_parameterized()


def about_its_axis(vector: Sequence[Angle]) -> QuantumCircuit:
    """The same rotation: the axis is turned onto z, the qubit turns about z, and the axis is turned back."""
    x, y, z = vector
    azimuth, radius = _polar(x, y)
    tilt, length = _polar(z, radius)
    circuit = QuantumCircuit(1)
    circuit.u(-tilt, length, -azimuth, 0)
    circuit.u(tilt, azimuth, 0, 0)
    return circuit


def _polar(along: Angle, across: Angle) -> tuple[Angle, Angle]:
    """The angle and the radius. The radius has the sign of ``along``, so that a plain arctangent serves."""
    # Qiskit cannot store an expression that is multiplied by zero.
    if across == 0:
        return 0.0, along
    if along == 0:
        return np.pi / 2, across
    slope = across / (along + _TINY)
    angle = np.arctan(slope)
    # A projection on the radius's direction needs no square root, which older Qiskit differentiates wrongly.
    return angle, (along + _TINY) * np.cos(angle) + across * np.sin(angle)
