"""A circuit on fewer qubits than it was written for."""

from collections.abc import Sequence

from qiskit import QuantumCircuit


def restrict(circuit: QuantumCircuit, qubits: Sequence[int]) -> QuantumCircuit:
    """The part of a compiled circuit that acts on ``qubits``, renumbered from 0. Classical bits stay."""
    part = QuantumCircuit(len(qubits), global_phase=circuit.global_phase)
    part.add_bits(circuit.clbits)
    for register in circuit.cregs:
        part.add_register(register)
    renumbered = {circuit.qubits[qubit]: own for qubit, own in zip(qubits, part.qubits, strict=True)}
    for instruction in circuit.data:
        if inside := [renumbered[qubit] for qubit in instruction.qubits if qubit in renumbered]:
            if instruction.name == "barrier":
                part.barrier(inside)
            else:
                part.append(instruction.operation, inside, instruction.clbits)
    return part


def without_idle_qubits(circuit: QuantumCircuit) -> QuantumCircuit:
    """A circuit that was compiled for a device is as wide as the device. Keep the qubits that it uses."""
    used = {qubit for step in circuit.data if step.name not in ("barrier", "delay") for qubit in step.qubits}
    return restrict(circuit, [index for index, qubit in enumerate(circuit.qubits) if qubit in used])
