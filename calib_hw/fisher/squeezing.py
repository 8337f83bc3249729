"""Spin squeezing: the Wineland parameter ξ² = N·Var(J⊥)/|⟨J⟩|², beside the Fisher information it bounds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Statevector

from calib_hw.data.arrays import Complexes, Floats
from calib_hw.errors import InputError
from calib_hw.fisher.states import PAULIS, checked_state, state_fisher

# Either state then takes 64 MB.
_MAX_PURE_QUBITS = 22
_MAX_MIXED_QUBITS = 11


@dataclass(frozen=True, eq=False)
class Squeezing:
    """A state's squeezing, and the axes that show it.

    Attributes:
        parameter: ξ². It is 1 for a coherent spin state, less for a squeezed one, and infinite where the
            mean spin vanishes, as for twin-Fock and GHZ states.
        implied_fisher: N/ξ², which is at most ``fisher``.
        fisher: The quantum Fisher information for a collective rotation about ``rotation_axis``.
        mean_axis: The direction of the mean spin.
        squeezed_axis: The direction at right angles to it in which the spin varies least.
        rotation_axis: At right angles to both.
    """

    parameter: float
    implied_fisher: float
    fisher: float
    mean_axis: Floats
    squeezed_axis: Floats
    rotation_axis: Floats


def spin_squeezing(probe: QuantumCircuit | ArrayLike) -> Squeezing:
    """The exact squeezing of a circuit with bound parameters, a state vector or a density matrix."""
    state = checked_state(_simulated(probe) if isinstance(probe, QuantumCircuit) else probe)
    qubits = len(state).bit_length() - 1
    if len(state) != 2**qubits:
        raise InputError(f"A state of dimension {len(state)} is not one of qubits; give a power of 2.")

    def expected(applied: Complexes) -> float:
        # Rounding makes the choice among equally good axes repeatable.
        return round((np.vdot(state, applied) if state.ndim == 1 else np.trace(applied)).real, 10) + 0.0

    mean = np.array([expected(_spin(axis, state)) for axis in np.eye(3)])
    plane = np.linalg.svd(mean[None]).Vh[1:]
    moments = [[expected(_spin(one, _spin(other, state))) for one in plane] for other in plane]
    variances, directions = np.linalg.eigh(moments)
    squeezed, rotation = directions.T @ plane
    moved = -1j * _spin(rotation, state)
    fisher = state_fisher(state, moved if state.ndim == 1 else moved + moved.conj().T)
    length = float(np.linalg.norm(mean))
    parameter = float(qubits * variances[0] / length**2) if length > 1e-8 else np.inf
    axis = mean / length if length > 1e-8 else np.cross(squeezed, rotation)
    return Squeezing(parameter, qubits / parameter, fisher.item(), axis, squeezed, rotation)


def _simulated(circuit: QuantumCircuit) -> Complexes:
    bare = circuit.remove_final_measurements(inplace=False)
    if bare.num_parameters or "measure" in bare.count_ops():
        raise InputError("The probe has a free parameter or measures midway; give a circuit with neither.")
    pure = not {"reset", "kraus", "quantum_channel"} & set(bare.count_ops())
    if bare.num_qubits > (limit := _MAX_PURE_QUBITS if pure else _MAX_MIXED_QUBITS):
        raise InputError(f"The probe's {bare.num_qubits} qubits are too many to simulate; use up to {limit}.")
    return Statevector(bare).data if pure else DensityMatrix(bare).data


def _spin(axis: Floats, state: Complexes) -> Complexes:
    """The collective spin along ``axis``, applied to a vector or to each column of a matrix."""
    half = np.tensordot(axis, PAULIS, 1) / 2
    total = np.zeros_like(state)
    for qubit in range(len(state).bit_length() - 1):
        total += (half @ state.reshape(2**qubit, 2, -1)).reshape(state.shape)
    return total
