"""Circuits that measure the overlap of a parametrised state with itself at other values.

Each takes a circuit with p parameters, ignores its final measurements and its idle qubits, and returns one
with 2p parameters: ``a[0..p-1]`` and then ``b[0..p-1]``, each in the order of ``circuit.parameters``. Compile
the result before binding it. Barriers then keep the compiler from cancelling one half against the other, so
the noise is the same at every shift.
"""

from qiskit import QuantumCircuit
from qiskit.circuit import Gate, ParameterVector

from calib_hw.circuits.active_qubits import without_idle_qubits
from calib_hw.errors import InputError


def compute_and_reverse(circuit: QuantumCircuit) -> QuantumCircuit:
    """U(a), then U(b) undone, on n qubits. The probability of reading all zeros is |⟨ψ(b)|ψ(a)⟩|²."""
    overlap, second = _two_copies(circuit)
    for instruction in second.data:
        if not isinstance(instruction.operation, Gate) and instruction.name not in ("barrier", "delay"):
            raise InputError(
                f"A circuit with '{instruction.name}' cannot be reversed; use the SWAP test, or only gates "
                "(such as prepare_state)."
            )
    overlap.barrier()
    overlap.compose(second.inverse(), inplace=True)
    overlap.measure_all()
    return overlap


def swap_test(circuit: QuantumCircuit) -> QuantumCircuit:
    """Two copies and an ancilla, on 2n + 1 qubits. The one bit has P(0) − P(1) = Tr ρ(a)ρ(b)."""
    test, width = _side_by_side(circuit, ancillas=1)
    ancilla = 2 * width
    test.h(ancilla)
    for qubit in range(width):
        test.cswap(ancilla, qubit, width + qubit)
    test.h(ancilla)
    measured = QuantumCircuit(test.num_qubits, 1).compose(test)
    measured.measure(ancilla, 0)
    return measured


def bell_test(circuit: QuantumCircuit) -> QuantumCircuit:
    """The SWAP test with no ancilla and n two-qubit gates, on 2n qubits.

    Bits k and n + k are both 1 when pair k is in the singlet. The mean of (−1)^singlets is Tr ρ(a)ρ(b).
    """
    test, width = _side_by_side(circuit, ancillas=0)
    for qubit in range(width):
        test.cx(qubit, width + qubit)
        test.h(qubit)
    test.measure_all()
    return test


def _side_by_side(circuit: QuantumCircuit, *, ancillas: int) -> tuple[QuantumCircuit, int]:
    first, second = _two_copies(circuit)
    width = first.num_qubits
    both = QuantumCircuit(2 * width + ancillas)
    both.compose(first, range(width), inplace=True)
    both.compose(second, range(width, 2 * width), inplace=True)
    both.barrier()
    return both, width


def _two_copies(circuit: QuantumCircuit) -> tuple[QuantumCircuit, QuantumCircuit]:
    unmeasured = circuit.remove_final_measurements(inplace=False)
    state = QuantumCircuit(unmeasured.qubits)
    for instruction in unmeasured.data:
        if instruction.clbits:
            raise InputError("An overlap needs a circuit that measures only at its end; remove the others.")
        state.append(instruction)
    if state.num_parameters < circuit.num_parameters:
        state.global_phase = circuit.global_phase
    state = without_idle_qubits(state)
    first, second = (state.assign_parameters(ParameterVector(name, state.num_parameters)) for name in "ab")
    return first, second
