"""The errors of an Aer noise model as matrices, looked up by Aer's own rules."""

from __future__ import annotations

from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Choi, Pauli, SuperOp

from calib_hw.circuits.linear.linear_steps import widen
from calib_hw.data.arrays import Complexes, Floats
from calib_hw.errors import InputError

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

STANDARD_GATES = get_standard_gate_name_mapping()
RESET = np.outer([1, 0, 0, 0], [1, 0, 0, 1]).astype(complex)
DEPHASING = np.diag([1, 0, 0, 1]).astype(complex)
_WIDEST = 5
_BELL_PAIR = np.outer([1, 0, 0, 1], [1, 0, 0, 1]) / 2


def superoperator(kraus: Complexes) -> Complexes:
    """Σ K* ⊗ K for operators of shape (..., k, d, d). It acts on ρ with its columns stacked, as in Qiskit."""
    size = kraus.shape[-1] ** 2
    return np.einsum("...kab,...kcd->...acbd", kraus.conj(), kraus).reshape(*kraus.shape[:-3], size, size)


class Channels:
    """What follows each instruction of ``circuit`` under a noise model. With no model, nothing does."""

    def __init__(self, circuit: QuantumCircuit, model: NoiseModel | None = None):
        self._circuit, self._model = circuit, model
        self._relaxations: dict[tuple[int, float, str], Complexes] = {}
        self._errors: dict[tuple[str, tuple[int, ...] | None], dict[str, Any]] = {}
        self._matrices: dict[str, Complexes] = {}
        self._readout: dict[int | None, Floats] = {None: np.eye(2)}
        # An error whose qubits are None holds for all that have none of their own.
        for error in model.to_dict()["errors"] if model else ():
            qubits = tuple(error["gate_qubits"][0]) if "gate_qubits" in error else None
            if error["type"] != "roerror":
                self._errors[error["operations"][0], qubits] = error
            elif len(error["probabilities"]) == 2:
                self._readout[qubits[0] if qubits else None] = np.array(error["probabilities"])
            else:
                raise InputError(
                    "The noise model has a readout error on several qubits at once, which is not supported; "
                    "give one for each qubit."
                )

    def after(self, name: str, qubits: tuple[int, ...]) -> Complexes | None:
        """The superoperator for the instruction of this label or name. A local error hides a general one."""
        error = self._errors.get((name, qubits)) or self._errors.get((name, None))
        if error is None:
            return None
        if error["id"] not in self._matrices:
            self._matrices[error["id"]] = _matrix(error, len(qubits))
        return self._matrices[error["id"]]

    def during(self, delay: Delay, qubit: int) -> Complexes | None:
        """The superoperator for a delay, or None if nothing happens in it."""
        if self._model is None:
            return None
        if (key := (qubit, delay.duration, delay.unit)) not in self._relaxations:
            self._probe_delays(qubit, delay)
        matrix = self._relaxations[key]
        return None if np.allclose(matrix, np.eye(4), rtol=0, atol=1e-14) else matrix

    def _probe_delays(self, qubit: int, delay: Delay) -> None:
        """Ask Aer what this delay, and the qubit's others, do to one half of a Bell pair.

        A device's model keeps relaxation in a compiler pass that it does not publish.
        """
        from qiskit_aer import AerSimulator
        from qiskit_aer.library import SaveDensityMatrix, SetDensityMatrix

        own = self._circuit.qubits[qubit]
        others = [step.operation for step in self._circuit.get_instructions("delay") if own in step.qubits]
        delays = {(qubit, d.duration, d.unit): d for d in (delay, *others)}
        pair, probe = [qubit, qubit + 1], QuantumCircuit(qubit + 2)
        for key, each in delays.items():
            probe.append(SetDensityMatrix(_BELL_PAIR), pair)
            probe.append(each, [qubit])
            probe.append(SaveDensityMatrix(2, label=str(key)), pair)
        simulator = AerSimulator(method="density_matrix", noise_model=self._model)
        states = simulator.run(probe, shots=1).result().data()
        self._relaxations |= {key: SuperOp(Choi(2 * np.asarray(states[str(key)]))).data for key in delays}

    def readout(self, qubit: int) -> Floats:
        """P(read | true), indexed [true, read]."""
        return self._readout.get(qubit, self._readout[None])

    def confusion(self, qubit: int) -> Floats:
        """The same for a final measurement, with any error that the model puts before it."""
        error = self.after("measure", (qubit,))
        if error is None:
            return self.readout(qubit)
        if np.abs(error[::3, 1:3]).max() > 1e-12:
            raise InputError(
                "The noise model turns the qubit before it is measured, which is not supported; "
                "put that error on a gate."
            )
        return error[::3, ::3].real.T @ self.readout(qubit)


def check_channel_width(qubits: int) -> None:
    if qubits > _WIDEST:
        raise InputError(
            f"A channel on {qubits} qubits is over the limit of {_WIDEST}; use smaller channels."
        )


def _matrix(error: dict[str, Any], qubits: int) -> Complexes:
    check_channel_width(qubits)
    terms = (_sequence(term, qubits) for term in error["instructions"])
    if error["type"] == "qerror":
        return reduce(np.add, map(np.multiply, error["probabilities"], terms))
    # A Pauli-Lindblad error: each of its Paulis strikes independently.
    chances = (1 - np.exp(-2 * np.array(error["rates"]))) / 2
    return reduce(
        np.matmul, (p * term + (1 - p) * np.eye(4**qubits) for p, term in zip(chances, terms, strict=True))
    )


def _sequence(instructions: list[dict[str, Any]], qubits: int) -> Complexes:
    total = np.eye(4**qubits, dtype=complex)
    for each in instructions:
        name, params, on = each["name"], each.get("params", []), each["qubits"]
        matrix = superoperator(np.array(params)) if name in ("kraus", "unitary") else _named(name, *params)
        total = widen(matrix, (*on, *(qubits + qubit for qubit in on)), 2 * qubits) @ total
    return total


@lru_cache(maxsize=256)
def _named(name: str, *params: str | float) -> Complexes:
    if name == "reset":
        return RESET
    gate = Pauli(*params) if name == "pauli" else STANDARD_GATES[name].base_class(*params)
    return superoperator(gate.to_matrix()[None])
