"""A device's noise on just the qubits in use. Aer takes seconds to model a whole chip."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from qiskit.circuit import Operation
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_readout_errors

from calib_hw.data.arrays import Floats
from calib_hw.errors import InputError


def device_noise(backend: BackendV2, qubits: Sequence[int]) -> NoiseModel:
    """Aer's model of the gates on ``qubits``, numbered as by `restrict`. It has no readout error."""
    return NoiseModel.from_backend(_Patch(backend, qubits), readout_error=False)


def readout_matrices(backend: BackendV2, qubits: Sequence[int]) -> Floats:
    """P(read | true) as Aer models it, shape (qubit, true, read)."""
    matrices = np.tile(np.eye(2), (len(qubits), 1, 1))
    for (qubit,), error in basic_device_readout_errors(target=_Patch(backend, qubits).target):
        matrices[qubit] = error.probabilities
    return matrices


def has_own_noise(backend: BackendV2 | None) -> bool:
    """Whether this is a user's simulator whose noise is a model of its own, and not its reported errors."""
    return isinstance(backend, AerSimulator) and backend.options.noise_model is not None


class _Patch(BackendV2):
    """Some qubits of a device, posing as a small device so that Aer builds its usual noise model."""

    def __init__(self, backend: BackendV2, qubits: Sequence[int]) -> None:
        if has_own_noise(backend):
            raise InputError("This simulator has a noise model of its own; pass that model as the noise.")
        super().__init__(name=backend.name)
        whole = backend.target
        position = {qubit: index for index, qubit in enumerate(qubits)}
        properties = whole.qubit_properties and [whole.qubit_properties[qubit] for qubit in qubits]
        self._target = Target(num_qubits=len(qubits), dt=whole.dt, qubit_properties=properties)
        for name, instances in whole.items():
            kept = {
                tuple(position[qubit] for qubit in on): reported
                for on, reported in instances.items()
                if on and reported and all(qubit in position for qubit in on)
            }
            if kept and isinstance(operation := whole.operation_from_name(name), Operation):
                self._target.add_instruction(operation, kept, name=name)

    @property
    def target(self) -> Target:
        return self._target

    @property
    def max_circuits(self) -> None:
        return None

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("A patch only describes a device.")
