"""A simulated device's noise as matrices and rates, from the model that Aer itself would apply."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit.providers import BackendV2, QubitProperties
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors

from calib_hw.circuits.binding import seconds_in
from calib_hw.circuits.device.noise import has_own_noise, is_noisy
from calib_hw.circuits.linear.channels import STANDARD_GATES, Channels
from calib_hw.data.arrays import Complexes

# Seconds. Aer runs these delays under a user's noise model: the first gives the rates, the second checks
# them.
_TRIAL_DELAYS = (1e-7, 1e-6)


class DeviceChannels(Channels):
    """The channels of a simulator's own model, or of the errors that a device reports. No backend, no error.

    Aer takes seconds to model a whole chip, so a reported error is modelled only when it is asked for.
    """

    def __init__(self, backend: BackendV2 | None, qubits: Collection[int]) -> None:
        model = backend.options.noise_model if backend and has_own_noise(backend) else None
        delays = QuantumCircuit(max(qubits, default=0) + 1)
        for seconds in _TRIAL_DELAYS if model else ():
            delays.delay(seconds, list(qubits), "s")
        super().__init__(delays, model)
        self._target = backend.target if backend and is_noisy(backend) and not model else None
        errors = basic_device_readout_errors(target=self._target) if self._target else ()
        self._readout |= {qubit: error.probabilities for (qubit,), error in errors}

    def after(self, name: str, qubits: tuple[int, ...]) -> Complexes | None:
        if not self._target:
            return super().after(name, qubits)
        if not (reported := self._target[name].get(qubits) if name in self._target else None):
            return None
        return _reported_noise(name, reported.duration, reported.error, tuple(map(self._lifetimes, qubits)))

    def during(self, delay: Delay, qubit: int) -> Complexes | None:
        if not (self._target and (rates := self.rates(qubit))):
            return super().during(delay, qubit)
        return _relaxation(delay.duration * seconds_in(delay.unit, self._target.dt), *rates)

    def rates(self, qubit: int) -> tuple[float, float] | None:
        """1/T1 and 1/T2, per second. None if a delay does something other than relax the qubit to |0⟩."""
        if self._target:
            decay, dephasing = (1 / (lifetime or np.inf) for lifetime in self._lifetimes(qubit))
            return decay, max(dephasing, decay / 2)
        found = (self.during(Delay(seconds, "s"), qubit) for seconds in _TRIAL_DELAYS)
        matrices = [np.eye(4) if matrix is None else matrix for matrix in found]
        decay, dephasing = -np.log(np.abs(matrices[0].diagonal()[[3, 1]]).clip(1e-300, 1)) / _TRIAL_DELAYS[0]
        expected = [_relaxation(seconds, decay, dephasing) for seconds in _TRIAL_DELAYS]
        return (decay, dephasing) if np.allclose(matrices, expected, rtol=0, atol=1e-9) else None

    def _lifetimes(self, qubit: int) -> tuple[float | None, float | None]:
        assert self._target
        reported = self._target.qubit_properties[qubit]
        return reported.t1, reported.t2


def _relaxation(seconds: float, decay: float, dephasing: float) -> Complexes:
    """The superoperator of a qubit that relaxes to |0⟩ at the rates 1/T1 and 1/T2."""
    matrix = np.diag(np.exp(-seconds * np.array([0, dephasing, dephasing, decay], dtype=complex)))
    matrix[0, 3] = 1 - matrix[3, 3]
    return matrix


@lru_cache(maxsize=4096)
def _reported_noise(
    name: str, duration: float | None, error: float | None, lifetimes: Sequence[tuple[float, float]]
) -> Complexes | None:
    """Aer's error for a gate that is reported so. It takes milliseconds, and every round asks again."""
    qubits = tuple(range(len(lifetimes)))
    target = Target(qubit_properties=[QubitProperties(*each) for each in lifetimes])
    target.add_instruction(STANDARD_GATES[name], {qubits: InstructionProperties(duration, error)})
    model = NoiseModel()
    for *_, found in basic_device_gate_errors(target=target):
        model.add_quantum_error(found, name, qubits)
    return Channels(QuantumCircuit(), model).after(name, qubits)
