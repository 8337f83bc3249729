"""Planted ZZ as phases on single qubits, for a wide circuit that it would put out of reach.

A ZZ phase is exp(iφ n_a n_b), where n = (1 − Z)/2. In the mean field, each qubit takes the phase φ⟨n⟩ from
its neighbour. That is exact if either qubit is in |0⟩ or |1⟩, or if they agree or disagree for certain, as in
a GHZ state. Otherwise it leaves out a rotation about Z_a Z_b, which changes the state with the chance (φ/4)².
"""

from collections import defaultdict

from qiskit import QuantumCircuit
from qiskit.circuit.library import RZGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Pauli, StabilizerState

from calib_hw.circuits.active_qubits import active_qubits
from calib_hw.circuits.gate_angles import placed
from calib_hw.circuits.simulation.planted_circuit import PLANTED_LABEL

# The most that those chances may add up to. It is about the error of one two-qubit gate.
_MOST_LEFT_OUT = 2e-3


def with_mean_field_zz(circuit: QuantumCircuit) -> QuantumCircuit | None:
    """⟨n⟩ is that of the circuit without errors, and without its parameters' turns about z.

    Returns:
        None if there is no planted ZZ, if that circuit is not Clifford, or if too much would be left out.
    """
    if not any(step.label == PLANTED_LABEL for step in circuit.get_instructions("cp")):
        return None
    wire = {qubit: position for position, qubit in enumerate(active_qubits(circuit))}
    ideal = Clifford(QuantumCircuit(len(wire)))
    result = circuit.copy_empty_like()
    left_out: dict[tuple[int, ...], float] = defaultdict(float)
    # Qiskit may compile a Clifford gate as x between two turns about z that are not Clifford. So turns wait.
    turns: dict[int, float] = defaultdict(float)
    for step, qubits, _ in placed(circuit):
        if step.label == PLANTED_LABEL and step.name == "cp":
            phase = float(step.params[0])
            for qubit, neighbour in (qubits, qubits[::-1]):
                excited = _excited(ideal, wire[neighbour])
                result.append(RZGate(phase * excited, label=PLANTED_LABEL), [qubit])
            # A product of Zs is certain just if it commutes with every stabiliser.
            first, second = (ideal.stab_x[:, wire[qubit]] for qubit in qubits)
            if first.any() and second.any() and (first != second).any():
                left_out[qubits] += abs(phase) / 4
            continue
        result.append(step, copy=False)
        if step.label == PLANTED_LABEL or step.name in ("delay", "barrier", "measure"):
            continue
        if step.name == "rz":
            turns[qubits[0]] += 0.0 if step.is_parameterized() else float(step.params[0])
            continue
        try:
            for qubit in turns.keys() & qubits:
                if step.name == "x":
                    turns[qubit] *= -1
                else:
                    ideal = ideal.compose(RZGate(turns.pop(qubit)), [wire[qubit]])
            ideal = ideal.compose(step.operation, [wire[qubit] for qubit in qubits])
        except (QiskitError, TypeError):
            return None
    return result if sum(angle**2 for angle in left_out.values()) <= _MOST_LEFT_OUT else None


def _excited(state: Clifford, wire: int) -> float:
    if state.stab_x[:, wire].any():
        return 0.5
    return (1 - StabilizerState(state, validate=False).expectation_value(Pauli("Z"), [wire]).real) / 2
