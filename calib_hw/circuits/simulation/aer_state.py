"""Exact outcome probabilities from a whole state vector or density matrix.

Aer computes the state, except for a narrow, noiseless circuit of several parameters. A Fisher job runs such
a circuit at thousands of points, which are some twenty times quicker when they are propagated together.
"""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction
from qiskit.circuit.library import IGate
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveDensityMatrix, SaveProbabilities, SaveStatevector
from qiskit_aer.library import SetDensityMatrix as SetDensity
from qiskit_aer.library import SetStatevector as SetVector
from qiskit_aer.noise import NoiseModel

from calib_hw.circuits.active_qubits import active_qubits
from calib_hw.circuits.binding import bind, needs_binding
from calib_hw.circuits.device.properties import device_noise
from calib_hw.circuits.device.timeline import scheduled
from calib_hw.circuits.gate_angles import AngleMap
from calib_hw.circuits.operators.channels import Channels, DeviceChannels
from calib_hw.circuits.operators.circuit_steps import CircuitSteps
from calib_hw.circuits.operators.linear_steps import Channel, Fixed, Rotation
from calib_hw.circuits.operators.propagation import CACHE_SIZE, Propagator
from calib_hw.circuits.operators.readout import OutcomeMap
from calib_hw.data.arrays import Floats
from calib_hw.data.tally import Readout
from calib_hw.errors import CalibError, InputError
from calib_hw.interrupts import ended_by_interrupt

# Amplitudes in a batch (64 MB).
_BATCH_ENTRIES = 2**22
# Updates of an amplitude that take Aer about a second.
_QUICK_UPDATES = 1e8
# Past this width the arithmetic outweighs Aer's cost for each point, and Aer's threads do it better.
_MAX_BATCHED_QUBITS = 12


class AerState:
    """A circuit whose measurements all come last. Aer leaves out the qubits that it does not use.

    Args:
        measured: The qubit that each bit of the outcome is read from, the least significant first.
        mixed: Whether the state needs a density matrix.
    """

    def __init__(
        self, circuit: QuantumCircuit, measured: Sequence[int], backend: BackendV2 | None, *, mixed: bool
    ) -> None:
        self._circuit, self._measured, self._backend, self._mixed = circuit, measured, backend, mixed
        self._qubits = active_qubits(circuit)

    @cached_property
    def _noise(self) -> NoiseModel | None:
        return device_noise(self._backend, self._qubits)

    def probabilities(self, values: Floats, readout: Readout) -> Floats:
        """Shape (n, outcomes) for values of shape (n, parameters)."""
        channels = DeviceChannels(self._backend, self._qubits)
        bits = len(self._measured)
        outcomes = OutcomeMap(bits, range(bits), list(map(channels.readout, self._measured)), readout)
        size = max(1, _BATCH_ENTRIES >> len(self._qubits) * (2 if self._mixed else 1))
        table = np.empty((len(values), outcomes.size))
        for first in range(0, len(values), size):
            table[first : first + size] = outcomes.forward(self._populations(values[first : first + size]))
        return table

    def _populations(self, values: Floats) -> Floats:
        if needs_binding(self._circuit):
            bound = (self._ending(self._steps(bind(self._circuit, row))) for row in values)
            return np.array([self._run(circuit).data()["probabilities"] for circuit in bound])
        if self._circuit.num_parameters > 1 and not self._mixed and len(self._qubits) <= _MAX_BATCHED_QUBITS:
            unread = [qubit for qubit in self._qubits if qubit not in self._measured]
            with suppress(InputError):  # Only Aer takes an angle that has no derivative, such as sign(θ).
                populations = _pure_populations(self._circuit, [*self._measured, *unread], values)
                return populations.reshape(len(values), -1, 1 << len(self._measured)).sum(axis=1)
        circuit = self._remainder
        columns = dict(zip(self._circuit.parameters, values.T.tolist(), strict=True))
        binds = [{parameter: columns[parameter] for parameter in circuit.parameters}]
        result = self._run(circuit, parameter_binds=binds if circuit.parameters else None)
        return np.array([result.data(index)["probabilities"] for index in range(len(result.results))])

    @cached_property
    def _remainder(self) -> QuantumCircuit:
        """The circuit from its first varying gate on, starting in the state that is simulated once."""
        steps = self._steps(self._circuit)
        if not (first := next((index for index, step in enumerate(steps) if step.is_parameterized()), 0)):
            return self._ending(steps)
        save, load = (SaveDensityMatrix, SetDensity) if self._mixed else (SaveStatevector, SetVector)
        head = QuantumCircuit.from_instructions(steps[:first], qubits=self._circuit.qubits)
        head.append(save(len(self._qubits), label="state"), self._qubits)
        start = head.data[-1].replace(operation=load(self._run(head).data()["state"]))
        return self._ending([start, *steps[first:]])

    def _steps(self, circuit: QuantumCircuit) -> list[CircuitInstruction]:
        timed = scheduled(circuit, self._backend)
        return [step for step in timed.data if step.name not in ("measure", "barrier")]

    def _ending(self, steps: list[CircuitInstruction]) -> QuantumCircuit:
        """These steps, and then the saving of the measured qubits' populations."""
        circuit = QuantumCircuit.from_instructions(steps, qubits=self._circuit.qubits)
        if self._noise and "measure" in self._noise.noise_instructions:
            # Aer finds errors by label, so this brings in those that the model puts before a measurement.
            circuit.append(IGate(label="measure"), [self._measured])
        circuit.append(SaveProbabilities(len(self._measured)), self._measured)
        return circuit

    def _run(self, circuit: QuantumCircuit, **options: Any) -> Any:
        method = "density_matrix" if self._mixed else "statevector"
        return run_aer(AerSimulator(method=method, noise_model=self._noise), circuit, shots=1, **options)


def run_aer(simulator: AerSimulator, circuit: QuantumCircuit, **options: Any) -> Any:
    """Aer's result, or an error: Aer itself only logs a failure."""
    # Aer holds Python's lock while it runs. At most, it updates a density matrix for each gate of each shot.
    size = (4.0 if simulator.options.noise_model else 2.0) ** len(active_qubits(circuit))
    is_long = size * len(circuit) * options["shots"] > _QUICK_UPDATES
    with ended_by_interrupt() if is_long else nullcontext():
        result = simulator.run(circuit, **options).result()
    if not result.success:
        raise CalibError(f"Aer could not simulate the circuit ({' '.join(result.status.split())}).")
    return result


def _pure_populations(circuit: QuantumCircuit, wires: Sequence[int], values: Floats) -> Floats:
    """Shape (n, 2**len(wires)) for values (n, parameters) and a circuit of gates and final measurements.

    Args:
        wires: Every qubit that the circuit uses, the least significant first.
    """
    linear = CircuitSteps(circuit, Channels(circuit))
    angles, _ = AngleMap(linear.angles, circuit.parameters).evaluate(values)
    constant = (angles == angles[0]).all(axis=0)
    steps = []
    for step in linear.steps:
        # The first half of an overlap circuit is the same at every point, and is then run only once.
        if isinstance(step, Rotation) and constant[step.angle]:
            phases = np.exp(-1j * angles[0, step.angle] * step.spectrum)
            step = Fixed(step.wires, step.basis * phases @ step.basis.conj().T)
        assert not isinstance(step, Channel)
        steps.append(step._replace(wires=tuple(map(wires.index, step.wires))))
    propagator = Propagator(steps, len(wires), (), 0)
    size = max(1, CACHE_SIZE >> len(wires))
    states = (
        propagator.run(angles[first : first + size], None)[:, 0] for first in range(0, len(values), size)
    )
    return np.vstack([batch.real**2 + batch.imag**2 for batch in states])
