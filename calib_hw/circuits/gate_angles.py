"""A circuit's parameters seen as the angles of single rotations.

Shift rules and generator variances (Meyer's Eq. 31 to 34) hold only where a parameter drives one gate
whose generator has two eigenvalues. Any circuit can be rewritten so that this is true of its gate angles;
a Fisher matrix F of the angles then becomes JᵀFJ, with J = ∂(angles)/∂(parameters).
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import CircuitInstruction, ForLoopOp, Parameter, ParameterExpression, ParameterVector
from qiskit.exceptions import QiskitError

from calib_hw.circuits.binding import evaluated, refuse_unless_angles
from calib_hw.circuits.lowering import loop_turns
from calib_hw.circuits.rotation_vector import about_its_axis, is_free_rotation
from calib_hw.data.arrays import Floats, Ints
from calib_hw.errors import InputError

# Gates exp(−iθG) whose generator has two eigenvalues, 1 apart.
ROTATIONS = frozenset({"rx", "ry", "rz", "p", "u1", "rxx", "ryy", "rzz", "rzx", "cp", "cu1"})


class Placed(NamedTuple):
    """An instruction, with the numbers that its bits have in the outermost circuit."""

    instruction: CircuitInstruction
    qubits: tuple[int, ...]
    clbits: tuple[int, ...]

    @property
    def is_rotation(self) -> bool:
        return self.instruction.name in ROTATIONS and self.instruction.is_standard_gate()

    def parts(self) -> Iterator[Placed]:
        """The instructions that make up this one, up to a global phase."""
        return placed(_definition(self.instruction), self.qubits, self.clbits)


def placed(
    circuit: QuantumCircuit, qubits: Sequence[int] | None = None, clbits: Sequence[int] | None = None
) -> Iterator[Placed]:
    """The circuit's instructions, its bits being numbered as given or else from 0."""
    qubit = dict(zip(circuit.qubits, qubits or range(circuit.num_qubits), strict=True))
    clbit = dict(zip(circuit.clbits, clbits or range(circuit.num_clbits), strict=True))
    for step in circuit.data:
        yield Placed(step, tuple([qubit[q] for q in step.qubits]), tuple([clbit[c] for c in step.clbits]))


def _definition(instruction: CircuitInstruction) -> QuantumCircuit:
    operation = instruction.operation
    if is_free_rotation(instruction):
        return about_its_axis(instruction.params)
    if (definition := getattr(operation, "definition", None)) is not None:
        return definition
    if instruction.name == "box":
        return operation.body
    body = QuantumCircuit(operation.num_qubits, operation.num_clbits)
    if instruction.name == "u" and instruction.is_standard_gate():
        theta, phi, lam = instruction.params
        body.rz(lam, 0)
        body.ry(theta, 0)
        body.rz(phi, 0)
    elif isinstance(operation, ForLoopOp):
        return loop_turns(operation)
    elif instruction.is_control_flow():
        raise InputError(
            f"Fisher information cannot be followed through the circuit's '{instruction.name}' block; "
            "write it with controlled gates."
        )
    else:
        body.append(operation, body.qubits, body.clbits)
        try:
            return transpile(body, basis_gates=["u", "cx"], optimization_level=0, qubits_initially_zero=False)
        except QiskitError as error:
            raise InputError(
                f"The instruction '{instruction.name}' has no definition in terms of gates; "
                "define it, or replace it with standard gates."
            ) from error
    return body


class AngleMap:
    """Gate angles as functions of parameters, with their derivatives.

    Attributes:
        pairs: The (angle, parameter) positions at which the Jacobian may be other than zero.
    """

    def __init__(self, expressions: Sequence[ParameterExpression | float], parameters: Sequence[Parameter]):
        self.parameters = tuple(parameters)
        self.size = len(expressions)
        self.pairs: list[tuple[int, int]] = []
        position = {parameter: index for index, parameter in enumerate(self.parameters)}
        offsets, slopes = np.zeros(self.size), []
        # Nearly every angle is linear, and those are evaluated for all points at once.
        self._curved: list[tuple[int, ParameterExpression, int, list[ParameterExpression | float]]] = []
        for angle, expression in enumerate(expressions):
            if not isinstance(expression, ParameterExpression):
                offsets[angle] = expression
                continue
            used = sorted(expression.parameters, key=position.__getitem__)
            gradients = [_gradient(expression, parameter) for parameter in used]
            if any(isinstance(gradient, ParameterExpression) for gradient in gradients):
                self._curved.append((angle, expression, len(self.pairs), gradients))
                slopes += [0.0] * len(used)
            else:
                offsets[angle] = evaluated(expression, dict.fromkeys(used, 0.0))
                slopes += gradients
            self.pairs += [(angle, position[parameter]) for parameter in used]
        self._offsets, self._slopes = offsets, np.array(slopes, dtype=float)
        self._angle, self._parameter = np.array(self.pairs, dtype=np.int64).reshape(-1, 2).T

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """At points of shape (n, p): the angles (n, m), and the Jacobian's entries (n, len(pairs))."""
        slopes = np.tile(self._slopes, (len(points), 1))
        angles = self._offsets + self.change(slopes, points)
        for row, point in enumerate(points if self._curved else ()):
            values = dict(zip(self.parameters, point.tolist(), strict=True))
            for angle, expression, first, gradients in self._curved:
                angles[row, angle] = evaluated(expression, values)
                slopes[row, first : first + len(gradients)] = [evaluated(rate, values) for rate in gradients]
        return angles, slopes

    def change(self, slopes: Floats, steps: Floats) -> Floats:
        """How far the angles move, to first order, for steps (n, p) in the parameters. Shape (n, m)."""
        change = np.zeros((len(steps), self.size))
        np.add.at(change.T, self._angle, (slopes * steps[:, self._parameter]).T)
        return change

    def reach(self, slopes: Floats) -> Floats:
        """Σ|∂angle/∂θ| for each parameter, shape (n, p). Its derivatives are large or small next to this."""
        reach = np.zeros((len(slopes), len(self.parameters)))
        np.add.at(reach.T, self._parameter, np.abs(slopes).T)
        return reach

    def jacobian(self, slopes: Floats) -> Floats:
        """The full Jacobians, shape (n, m, p), from the entries that `evaluate` gives."""
        jacobian = np.zeros((len(slopes), self.size, len(self.parameters)))
        jacobian[:, self._angle, self._parameter] = slopes
        return jacobian


@cache
def _powers_lack_the_chain_rule() -> bool:
    """As in Qiskit before 2.6. The derivative of (2x + 1)³ at x = 0 is 6."""
    x = Parameter("x")
    return evaluated(((2 * x + 1) ** 3).gradient(x), {x: 0.0}) != 6


def _gradient(expression: ParameterExpression, parameter: Parameter) -> ParameterExpression | float:
    if re.search(r"\)\*\*|\*\*\(", str(expression)) and _powers_lack_the_chain_rule():
        raise InputError(
            f"This release of Qiskit gives a wrong derivative for the power in the angle {expression}; "
            "install Qiskit 2.6 or later."
        )
    try:
        return expression.gradient(parameter)
    except RuntimeError as error:
        raise InputError(
            f"The angle {expression} has no derivative; write it with smooth functions."
        ) from error


@dataclass(frozen=True, eq=False)
class GateAngles:
    """A circuit rewritten with one parameter for each varying rotation.

    Attributes:
        circuit: The same state up to a global phase. Parameter k drives one gate of `ROTATIONS`.
        layers: Shape (m,). Rotations of one layer do not act on each other's results (Eq. 32).
    """

    circuit: QuantumCircuit
    layers: Ints
    _map: AngleMap

    def angles(self, values: ArrayLike) -> Floats:
        """The gate angles, shape (..., m), for the original parameters' values, shape (..., p)."""
        points = np.asarray(values, dtype=float)
        angles, _ = self._map.evaluate(points.reshape(-1, points.shape[-1]))
        return angles.reshape(*points.shape[:-1], self._map.size)

    def jacobian(self, values: ArrayLike) -> Floats:
        """∂(angles)/∂(parameters), shape (..., m, p)."""
        points = np.asarray(values, dtype=float)
        _, slopes = self._map.evaluate(points.reshape(-1, points.shape[-1]))
        return self._map.jacobian(slopes).reshape(*points.shape[:-1], self._map.size, points.shape[-1])


def separate_angles(circuit: QuantumCircuit) -> GateAngles:
    """Rewrite a circuit so that each varying angle is a parameter of its own, in order of appearance.

    Instructions without parameters, barriers and measurements among them, stay as they are. A
    ``PauliEvolutionGate`` becomes its product formula, which is what a device runs.
    """
    refuse_unless_angles(circuit)
    gates = list(_opened(placed(circuit)))
    varying = [gate for gate in gates if gate.instruction.is_parameterized()]
    fresh = iter(ParameterVector("angle", len(varying)))
    rewritten = circuit.copy_empty_like()
    rewritten.global_phase = 0
    varies = [gate.instruction.is_parameterized() for gate in gates]
    for (instruction, qubits, clbits), rotation in zip(gates, varies, strict=True):
        operation = instruction.operation
        rewritten.append(operation.base_class(next(fresh)) if rotation else operation, qubits, clbits)
    layers = layers_of(zip([gate.qubits for gate in gates], varies, strict=True))
    expressions = [gate.instruction.params[0] for gate in varying]
    angle_map = AngleMap(expressions, circuit.parameters)
    return GateAngles(rewritten, np.array(layers, dtype=np.int64)[varies], angle_map)


def layers_of(gates: Iterable[tuple[Sequence[int], bool]]) -> list[int]:
    """The longest chain of varying gates before each gate, given as its qubits and whether it varies."""
    layers, reached = [], Counter[int]()
    for qubits, varies in gates:
        layers.append(max((reached[qubit] for qubit in qubits), default=0))
        for qubit in qubits:
            reached[qubit] = layers[-1] + varies
    return layers


def _opened(gates: Iterator[Placed]) -> Iterator[Placed]:
    for gate in gates:
        if gate.is_rotation or not gate.instruction.is_parameterized():
            yield gate
        else:
            yield from _opened(gate.parts())
