"""Circuits that read a state in other bases than its own: along chosen axes, or in its generators' bases."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from calib_hw.circuits.gate_angles import GateAngles, placed
from calib_hw.data.arrays import Floats

# The axis that a rotation's generator has on each of its qubits, where that is not z.
_AXES = {"rx": "x", "ry": "y", "rxx": "xx", "ryy": "yy", "rzx": "zx"}


def along_axes(state: QuantumCircuit) -> QuantumCircuit:
    """``state``, with each qubit read along an axis. Its parameters are the state's, then `axis_angles`."""
    state_angles = state.num_parameters
    values = ParameterVector("value", state_angles + 2 * state.num_qubits)
    circuit = state.assign_parameters(values[:state_angles])
    circuit.barrier()
    for qubit in range(state.num_qubits):
        circuit.u(-values[state_angles + 2 * qubit], 0, -values[state_angles + 2 * qubit + 1], qubit)
    circuit.measure_all()
    return circuit


def axis_angles(axes: Floats) -> Floats:
    """The polar angle and azimuth of each qubit's axis in turn, from unit vectors of shape (qubits, 3)."""
    x, y, z = axes.T
    return np.column_stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)]).ravel()


def before_layer(gates: GateAngles, layer: int) -> tuple[QuantumCircuit, list[tuple[list[int], bool]]]:
    """The circuit up to one layer of rotations, read in the eigenbasis of their generators (Eq. 31, 32).

    Returns:
        The circuit, which keeps the earlier layers' parameters. And for each of the layer's rotations, the
        bits that show its generator, and whether that is a controlled phase's |11⟩⟨11|, not half a Pauli.
    """
    circuit = QuantumCircuit(gates.circuit.num_qubits)
    layers = iter(gates.layers)
    stopped: set[int] = set()
    rotations = []
    for instruction, qubits, _ in placed(gates.circuit):
        if instruction.is_parameterized() and next(layers) == layer:
            rotations.append((instruction.name, qubits))
            stopped.update(qubits)
        elif stopped.intersection(qubits):
            stopped.update(qubits)
        else:
            circuit.append(instruction.operation, qubits)
    circuit.barrier()
    for name, qubits in rotations:
        for axis, qubit in zip(_AXES.get(name, ""), qubits, strict=False):
            if axis == "y":
                circuit.sdg(qubit)
            if axis != "z":
                circuit.h(qubit)
    circuit.measure_all()
    return circuit, [(list(qubits), name in ("cp", "cu1")) for name, qubits in rotations]
