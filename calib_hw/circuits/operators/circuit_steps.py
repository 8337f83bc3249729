"""Read a Qiskit circuit, and the noise on it, as linear steps."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Clbit, IfElseOp, ParameterExpression
from qiskit.circuit.library import CXGate, HamiltonianGate, PauliEvolutionGate, UnitaryGate
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp, SuperOp
from scipy import sparse

from calib_hw.circuits.gate_angles import Placed, placed
from calib_hw.circuits.operators.channels import (
    DEPHASING,
    RESET,
    Channels,
    check_channel_width,
    superoperator,
)
from calib_hw.circuits.operators.linear_steps import Channel, Evolution, Fixed, Rotation, Step, Wires
from calib_hw.data.arrays import Bools, Complexes, Floats
from calib_hw.errors import InputError

_DENSE_GENERATOR_QUBITS = 6
_SPARSE_ENTRIES = 2**25


class Condition(NamedTuple):
    """Wires that keep results, and for each number they can spell, whether a branch is taken."""

    wires: Wires
    holds: Bools


class CircuitSteps:
    """A circuit as steps on numbered wires.

    A measurement in mid-circuit is copied to a further wire, which keeps the result until the end.

    Attributes:
        steps: In time order. Wires are the circuit's qubits, then the wires that keep results.
        angles: The expression for each angle that the steps refer to by number.
        measurements: The wire that each classical bit is read from at the end.
        noisy: Whether the noise model had an error for any instruction.
    """

    def __init__(self, circuit: QuantumCircuit, channels: Channels):
        self.steps: list[Step | Channel] = []
        self.angles: list[ParameterExpression | float] = []
        self.measurements: dict[int, int] = {}
        self.noisy = False
        self.wires = circuit.num_qubits
        self._circuit, self._channels = circuit, channels
        self._conditions: list[Condition] = []
        self._touched: set[int] = set()
        self._measured: set[int] = set()
        for gate in placed(circuit):
            self._read(gate, noisy=True)

    def _read(self, gate: Placed, *, noisy: bool) -> None:
        instruction, qubits, _ = gate
        if instruction.is_directive() and instruction.name.startswith(("set_", "store")):
            raise InputError(
                f"The instruction '{instruction.name}' is not supported; use gates and channels."
            )
        if instruction.is_directive() or not qubits:
            return
        if instruction.name == "measure":
            self._read_measurement(qubits[0], gate.clbits[0])
            return
        if instruction.name == "delay":
            error = self._channels.during(instruction.operation, qubits[0])
        else:
            error = self._channels.after(instruction.label or instruction.name, qubits) if noisy else None
        self.noisy |= error is not None
        if instruction.is_standard_gate():
            self._read_standard(gate)
        else:
            self._read_other(gate, noisy=noisy and error is None)
        if error is not None:
            self._add(Channel(qubits, error))

    def _read_standard(self, gate: Placed) -> None:
        instruction, qubits, _ = gate
        if not instruction.is_parameterized():
            self._add(Fixed(qubits, instruction.matrix))
        elif gate.is_rotation or instruction.name in ("crx", "cry", "crz"):
            self._add(Rotation(qubits, *_generator(instruction.name), self._angle(instruction.params[0])))
        else:
            for part in gate.parts():
                self._read(part, noisy=False)

    def _read_other(self, gate: Placed, *, noisy: bool) -> None:
        operation, qubits = gate.instruction.operation, gate.qubits
        if operation.num_qubits != len(qubits):
            raise InputError(
                f"The {operation.num_qubits}-qubit instruction '{operation.name}' was appended to "
                f"{len(qubits)} qubits at once; append it to each in turn."
            )
        if operation.name == "delay":
            return
        if operation.name == "reset":
            # Resetting a fresh qubit, as `initialize` does, must not cost a density matrix.
            if qubits[0] in self._touched:
                self._add(Channel(qubits, RESET))
        elif operation.name in ("kraus", "quantum_channel"):
            check_channel_width(len(qubits))
            self._add(Channel(qubits, SuperOp(operation).data))
        elif isinstance(operation, IfElseOp):
            self._read_branches(gate)
        elif isinstance(operation, UnitaryGate):
            self._add(Fixed(qubits, operation.to_matrix()))
        elif isinstance(operation, HamiltonianGate):
            self._add_evolution(qubits, sparse.csr_array(operation.params[0]), operation.params[1])
        elif isinstance(operation, PauliEvolutionGate):
            self._read_evolution(operation, qubits)
        else:
            for part in gate.parts():
                self._read(part, noisy=noisy)

    def _read_evolution(self, gate: PauliEvolutionGate, qubits: Wires) -> None:
        """exp(−itH) itself, as ``Statevector`` has it, whatever product formula the gate carries."""
        terms = gate.operator if isinstance(gate.operator, list) else [gate.operator]
        hamiltonian = SparsePauliOp.sum(
            [SparsePauliOp.from_sparse_observable(t) if isinstance(t, SparseObservable) else t for t in terms]
        )
        crossings = hamiltonian.paulis.x.astype(int) @ hamiltonian.paulis.z.T
        if ((crossings + crossings.T) % 2).any():
            if len(hamiltonian) * 2 ** len(qubits) > _SPARSE_ENTRIES:
                raise InputError(
                    f"A Hamiltonian of {len(hamiltonian)} terms on {len(qubits)} qubits is too large to "
                    "evolve exactly; decompose the gate into its product formula."
                )
            self._add_evolution(qubits, sparse.csr_array(hamiltonian.to_matrix(sparse=True)), gate.time)
        else:
            for part in placed(PauliEvolutionGate(hamiltonian, gate.time).definition, qubits):
                self._read(part, noisy=False)

    def _add_evolution(
        self, qubits: Wires, generator: sparse.csr_array, time: ParameterExpression | float
    ) -> None:
        if len(qubits) > _DENSE_GENERATOR_QUBITS:
            self._add(Evolution(qubits, generator, self._angle(time)))
        else:
            spectrum, basis = np.linalg.eigh(generator.toarray())
            self._add(Rotation(qubits, basis, spectrum, self._angle(time)))

    def _angle(self, expression: ParameterExpression | float) -> int:
        self.angles.append(expression)
        return len(self.angles) - 1

    def _add(self, step: Step | Channel) -> None:
        for qubit in sorted(self._measured.intersection(step.wires)):
            self._keep_result(qubit)
        self._touched.update(step.wires)
        for condition in self._conditions:
            step = _conditioned(step, condition)
        self.steps.append(step)

    def _read_measurement(self, qubit: int, clbit: int) -> None:
        if self._conditions:
            raise InputError(
                "A measurement inside an 'if' block is not supported; measure before or after it."
            )
        self.measurements[clbit] = qubit
        self._measured.add(qubit)

    def _keep_result(self, qubit: int) -> None:
        """A measured qubit, or its result, is about to be used, so the result moves to a wire of its own."""
        self._measured.remove(qubit)
        error = self._channels.after("measure", (qubit,))
        self.steps.append(Channel((qubit,), DEPHASING if error is None else DEPHASING @ error))
        for clbit in [clbit for clbit, wire in self.measurements.items() if wire == qubit]:
            misreading = np.zeros((4, 4), dtype=complex)
            misreading[::3, ::3] = self._channels.readout(qubit).T
            self.steps += [
                Fixed((qubit, self.wires), CXGate().to_matrix()),
                Channel((self.wires,), misreading),
            ]
            self.measurements[clbit] = self.wires
            self.wires += 1

    def _read_branches(self, gate: Placed) -> None:
        operation = gate.instruction.operation
        if not isinstance(operation.condition, tuple):
            raise InputError(
                f"The condition {operation.condition} is not supported; test one bit or register."
            )
        target, value = operation.condition
        inner = dict(zip(gate.instruction.clbits, gate.clbits, strict=True))
        bits = [target] if isinstance(target, Clbit) else list(target)
        clbits = [inner[bit] if bit in inner else self._circuit.find_bit(bit).index for bit in bits]
        # A bit that was never written reads 0.
        written = {place: clbit for place, clbit in enumerate(clbits) if clbit in self.measurements}
        for clbit in written.values():
            if self.measurements[clbit] in self._measured:
                self._keep_result(self.measurements[clbit])
        numbers = np.zeros(1, dtype=int)
        for place in written:
            numbers = np.concatenate([numbers, numbers + 2**place])
        wires = tuple(self.measurements[clbit] for clbit in written.values())
        for body, holds in zip(operation.blocks, (numbers == value, numbers != value), strict=False):
            self._conditions.append(Condition(wires, holds))
            for part in placed(body, gate.qubits, gate.clbits):
                self._read(part, noisy=True)
            self._conditions.pop()


def _conditioned(step: Step | Channel, condition: Condition) -> Step | Channel:
    """The step on its own wires and the condition's, doing nothing unless the condition holds."""
    wires = step.wires + condition.wires
    if len(set(wires)) < len(wires) or len(wires) > 5:
        raise InputError("This 'if' block depends on too many bits, or twice on one; test single bits.")
    kron: Callable[..., Any] = np.kron
    on, off, idle = np.diag(condition.holds), np.diag(~condition.holds), np.eye(2 ** len(step.wires))
    if isinstance(step, Rotation):
        return Rotation(wires, kron(on | off, step.basis), kron(condition.holds, step.spectrum), step.angle)
    assert not isinstance(step, Evolution), "an evolution has more wires than a condition allows"
    if isinstance(step, Fixed):
        return Fixed(wires, kron(on, step.matrix) + kron(off, idle))
    taken = np.einsum("ae,bf,ijkl->aibjekfl", on, on, step.matrix.reshape(idle.shape * 2))
    skipped = superoperator(kron(off, idle)[None])
    return Channel(wires, taken.reshape(skipped.shape) + skipped)


@cache
def _generator(name: str) -> tuple[Complexes, Floats]:
    """Eigenvectors and eigenvalues of G, for a standard gate exp(−iθG) with one angle."""
    target = name.removeprefix("c")
    one = np.diag([0.0, 1.0])
    generator = -one if target in ("p", "u1") else Pauli(target[:0:-1].upper()).to_matrix() / 2
    spectrum, basis = np.linalg.eigh(generator if target == name else np.kron(generator, one))
    return basis.astype(complex), spectrum


def on_density_matrix(steps: Sequence[Step | Channel], qubits: int) -> Iterator[Step]:
    """The same steps for ρ, row by row: wire q is qubit q's column bit, ``qubits + q`` its row bit."""
    for step in steps:
        columns, rows = step.wires, tuple(qubits + wire for wire in step.wires)
        if isinstance(step, Channel):
            yield Fixed(rows + columns, step.matrix)
        elif isinstance(step, Fixed):
            yield Fixed(rows, step.matrix)
            yield Fixed(columns, step.matrix.conj())
        elif isinstance(step, Rotation):
            yield step._replace(wires=rows)
            yield Rotation(columns, step.basis.conj(), -step.spectrum, step.angle)
        else:
            yield step._replace(wires=rows)
            yield Evolution(columns, -step.generator.conj(), step.angle)
