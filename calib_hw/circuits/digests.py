"""Digests by which a circuit is known again, whatever its file and its parameters are called.

They are in the tags of IBM's jobs. A change to any of them makes users pay for their runs again.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Clbit, ParameterExpression
from qiskit.circuit.classical import expr

from calib_hw.circuits.rotation_vector import is_free_rotation

DIGEST = "sha256:"


def circuits_digest(circuits: Iterable[QuantumCircuit]) -> str:
    return digest([step for circuit in circuits for step in _steps(circuit, circuit)])


def digest(value: Any) -> str:
    return DIGEST + hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


def _steps(circuit: QuantumCircuit, whole: QuantumCircuit) -> Iterator[Any]:
    """What a circuit does, in terms that do not depend on names or on Qiskit's decompositions."""
    for step in circuit.data:
        operation = step.operation
        yield step.name, [circuit.find_bit(bit).index for bit in (*step.qubits, *step.clbits)]
        yield [_value(value, whole) for value in step.params], getattr(operation, "unit", None)
        if step.is_control_flow():
            if (test := getattr(operation, "condition", getattr(operation, "target", None))) is not None:
                lift = expr.lift_legacy_condition if isinstance(test, tuple) else expr.lift
                yield _test(lift(test), circuit)
            yield [labels for labels, _ in getattr(operation, "cases_specifier", tuple)()]
        elif is_free_rotation(step):
            continue
        elif not step.is_standard_gate() and step.name not in ("unitary", "kraus") and operation.definition:
            yield list(_steps(operation.definition, whole))


def _test(node: Any, circuit: QuantumCircuit) -> Any:
    """A classical expression, with each bit by its position."""
    if isinstance(node, expr.Var):
        bits = [node.var] if isinstance(node.var, Clbit) else node.var
        return node.name or [circuit.find_bit(bit).index for bit in bits]
    parts = [
        getattr(node, name) for name in ("left", "right", "operand", "target", "index") if hasattr(node, name)
    ]
    return [str(getattr(node, "op", getattr(node, "value", ""))), *(_test(part, circuit) for part in parts)]


def _value(value: Any, whole: QuantumCircuit) -> Any:
    if isinstance(value, QuantumCircuit):
        return list(_steps(value, whole))
    if isinstance(value, ParameterExpression):
        # An angle is known by its values at two points, whatever its parameters are called.
        rank = {parameter: position for position, parameter in enumerate(whole.parameters)}
        points = [
            {parameter: base + 0.1 / (1 + rank.get(parameter, 0)) for parameter in value.parameters}
            for base in (0.3, 0.7)
        ]
        value = [complex(value.bind(point)) for point in points]
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iufc":
        return str(value)
    # Another machine may round the last digit another way.
    return [f"{number + 0j:z.10g}" for number in numbers.ravel()]
