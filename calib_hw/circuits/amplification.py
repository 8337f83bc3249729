"""The circuit of an engineered likelihood, which amplifies a Pauli expectation value (Meyer, section 7.1)."""

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit.library import PhaseGate

from calib_hw.errors import InputError


def amplified_circuit(ansatz: QuantumCircuit, pauli: str, angles: ArrayLike = ()) -> QuantumCircuit:
    """Prepare |A⟩, apply exp(−ixP) and then exp(−ix′(2|A⟩⟨A| − 1)) for each layer, and measure P.

    Args:
        ansatz: Prepares |A⟩ with gates whose parameters are bound.
        pauli: P, as a letter I, X, Y or Z for each qubit, with qubit 0 on the right.
        angles: (x, x′) for each layer, shape (layers, 2). With none, this is plain sampling.

    Returns:
        A circuit whose bits have even parity when P reads +1.
    """
    prepare = ansatz.remove_final_measurements(inplace=False)
    width = prepare.num_qubits
    letters = pauli.upper()[::-1]
    if len(letters) != width or set(letters) - set("IXYZ") or set(letters) == {"I"}:
        raise InputError(f"{pauli!r} is no Pauli observable here; give {width} of I, X, Y, Z, not all I.")
    if prepare.num_parameters or {"measure", "reset", "initialize"} & set(prepare.count_ops()):
        raise InputError("The ansatz must be reversible and have no free parameter; give it as bound gates.")
    if np.size(angles) % 2:
        raise InputError(f"There are {np.size(angles)} angles; give two angles for each layer.")
    *others, last = support = [qubit for qubit, letter in enumerate(letters) if letter != "I"]
    to_z = QuantumCircuit(width)
    for qubit in support:
        if letters[qubit] == "Y":
            to_z.sdg(qubit)
        if letters[qubit] != "Z":
            to_z.h(qubit)
    to_parity = to_z.copy()
    for control, target in zip(others, support[1:], strict=True):
        to_parity.cx(control, target)

    circuit = QuantumCircuit(width, len(support)).compose(prepare)
    for about_pauli, about_state in np.reshape(angles, (-1, 2)):
        circuit.compose(to_parity, inplace=True)
        circuit.rz(2 * about_pauli, last)
        circuit.compose(to_parity.inverse().compose(prepare.inverse()), inplace=True)
        circuit.x(range(width))
        phase = PhaseGate(-2 * about_state)
        circuit.append(phase.control(width - 1) if width > 1 else phase, [*range(1, width), 0])
        circuit.x(range(width))
        circuit.compose(prepare, inplace=True)
        # Every layer then keeps its gates, and so its noise, whatever its angles.
        circuit.barrier()
    circuit.compose(to_z, inplace=True)
    circuit.measure(support, range(len(support)))
    return circuit
