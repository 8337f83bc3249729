"""What a circuit may hold. Each check costs little, however large the circuit would be when written out."""

from collections.abc import Iterator
from math import isfinite

from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate, Instruction

from calib_hw.errors import InputError

# Margins over what devices have and can run: 156 qubits, and thousands of gates before only noise is left.
_LIMITS = {
    "qubits": 2_000,
    "bits": 4_096,
    "operations": 100_000,
    "statements": 100_000,
    "levels of nesting": 50,
}
MAX_FILE_BYTES = 20_000_000


def refuse_over_limit(what: str, count: float) -> None:
    """Refuse more of something than a circuit may have. ``what`` is a key of `_LIMITS`."""
    if count > _LIMITS[what]:
        written_out = " once its loops and gate definitions are written out" if what == "operations" else ""
        raise InputError(f"The circuit has over {_LIMITS[what]:,} {what}{written_out}; use a smaller one.")


def check_circuit(circuit: QuantumCircuit) -> None:
    """Refuse a circuit that is too large, may never end, or holds an angle that is not finite."""
    refuse_over_limit("qubits", circuit.num_qubits)
    refuse_over_limit("bits", circuit.num_clbits)
    _operations(circuit, depth=0)


def _operations(circuit: QuantumCircuit, depth: int) -> int:
    refuse_over_limit("levels of nesting", depth)
    total = 0
    for step in circuit.data:
        if step.name == "while_loop":
            raise InputError("A 'while' loop may never end; write it as a 'for' loop with an 'if' inside.")
        if not all(isfinite(value) for value in step.params if isinstance(value, float)):
            raise InputError(f"The circuit has {step.name}{tuple(step.params)}; give finite numbers.")
        count = sum(_operations(part, depth + 1) for part in _parts(step)) or 1
        if step.name == "for_loop":
            # A range may be too long for len(), so it is cut first.
            count *= len(step.params[0][: _LIMITS["operations"] + 1])
        elif step.name == "unitary":
            count = 4 ** len(step.qubits)
        refuse_over_limit("operations", total := total + count)
    return total


def walk(circuit: QuantumCircuit) -> Iterator[CircuitInstruction]:
    """Every instruction, and after each those in its blocks or in the definition that its author gave it."""
    for step in circuit.data:
        yield step
        for part in _parts(step):
            yield from walk(part)


def is_composite(step: CircuitInstruction) -> bool:
    """Whether the instruction is a sub-circuit that the user named, and not one of Qiskit's gates."""
    if step.is_standard_gate() or step.name == "delay":
        return False
    return type(step.operation) in (Gate, Instruction) and step.operation.definition is not None


def _parts(step: CircuitInstruction) -> list[QuantumCircuit]:
    if is_composite(step):
        return [step.operation.definition]
    return [value for value in step.params if isinstance(value, QuantumCircuit)]
