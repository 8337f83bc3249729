"""Barriers that keep Qiskit's optimiser off the gates that a user wrote.

A sensor may repeat a gate on purpose, to amplify its error, and the optimiser would cancel the repeats. So no
gate on several qubits is merged with another, and the device's own single-qubit pulses are left as they are.
Only the other single-qubit gates are merged, into as few pulses as they need.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import combinations

from qiskit import QuantumCircuit
from qiskit.circuit import Barrier, CircuitInstruction, Operation, Qubit
from qiskit.circuit.library import IGate
from qiskit.transpiler import PassManager, Target
from qiskit.transpiler.passes import FilterOpNodes, Optimize1qGatesDecomposition

from calib_hw.circuits.binding import is_swept
from calib_hw.circuits.lowering import rewritten

_FENCE = "calib-hw fence"


class Fences:
    """Puts the barriers in, for a device with the ``native`` gates, and takes them out again."""

    def __init__(self, native: Collection[str]) -> None:
        # An rz is a change of frame, with no pulse and no error.
        self._pulses = set(native) - {"rz"}
        self._held: dict[str, Operation] = {}

    def put_up(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """A barrier before each measurement and each further gate on a pair, and one in place of each pulse.

        Swept delays and repetitions, which the compiler cannot take, give way to a barrier too.
        """
        coupled: set[frozenset[Qubit]] = set()

        def fenced(result: QuantumCircuit, step: CircuitInstruction) -> None:
            if step.name == "u" and step.params == [0, 0, 0] and "id" in self._pulses:
                step = step.replace(operation=IGate(), params=[])  # This is how OpenQASM's id is read.
            width = len(step.qubits)
            if is_swept(step) or (width == 1 and step.is_standard_gate() and step.name in self._pulses):
                self._held[label := f"{_FENCE} {len(self._held)}"] = step.operation
                result.append(Barrier(width, label), step.qubits)
                return
            pairs = set() if step.name == "barrier" else set(map(frozenset, combinations(step.qubits, 2)))
            if step.name == "measure" or pairs & coupled:
                result.append(Barrier(width, _FENCE), step.qubits)
            coupled.update(pairs)
            result.append(step, copy=False)

        return rewritten(circuit, fenced)

    @staticmethod
    def merging_passes(target: Target) -> PassManager:
        """To follow the optimiser: they merge the single-qubit gates that only a fence kept apart."""
        unfence = FilterOpNodes(lambda node: node.label != _FENCE)
        return PassManager([unfence, Optimize1qGatesDecomposition(target=target)])

    def take_down(
        self, circuit: QuantumCircuit, convert: Callable[[Operation, Sequence[int]], Operation] | None = None
    ) -> QuantumCircuit:
        """The circuit with what was held put back, after ``convert`` has seen it with its qubits' numbers."""

        def restored(result: QuantumCircuit, step: CircuitInstruction) -> None:
            if (held := self._held.get(step.label)) is not None:
                qubits = [result.find_bit(qubit).index for qubit in step.qubits]
                result.append(convert(held, qubits) if convert else held, qubits)
            elif step.label != _FENCE:
                result.append(step, copy=False)

        return rewritten(circuit, restored)
