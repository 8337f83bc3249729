"""The qubits that a circuit really uses. One that was compiled for a device is as wide as the device."""

from collections.abc import Collection, Sequence

from qiskit import QuantumCircuit


def active_qubits(circuit: QuantumCircuit) -> list[int]:
    """The numbers of the qubits that do more than wait, in increasing order."""
    used = {qubit for step in circuit.data if step.name not in ("barrier", "delay") for qubit in step.qubits}
    return sorted(circuit.find_bit(qubit).index for qubit in used)


def only_on(circuit: QuantumCircuit, qubits: Collection[int]) -> QuantumCircuit:
    """The part of a circuit that acts on ``qubits``, which keep their numbers."""
    part, kept = circuit.copy_empty_like(), {circuit.qubits[qubit] for qubit in qubits}
    for step in circuit.data:
        if inside := [qubit for qubit in step.qubits if qubit in kept]:
            if step.name == "barrier":
                part.barrier(inside)
            else:
                part.append(step, copy=False)
    return part


def restrict(circuit: QuantumCircuit, qubits: Sequence[int]) -> QuantumCircuit:
    """As `only_on`, with the qubits renumbered from 0 and the others gone. Classical bits stay."""
    part = QuantumCircuit(len(qubits), global_phase=circuit.global_phase)
    part.add_bits(circuit.clbits)
    for register in circuit.cregs:
        part.add_register(register)
    renumbered = {circuit.qubits[qubit]: renamed for qubit, renamed in zip(qubits, part.qubits, strict=True)}
    for step in only_on(circuit, qubits).data:
        part.append(step.operation, [renumbered[qubit] for qubit in step.qubits], step.clbits)
    return part


def without_idle_qubits(circuit: QuantumCircuit) -> QuantumCircuit:
    return restrict(circuit, active_qubits(circuit))
