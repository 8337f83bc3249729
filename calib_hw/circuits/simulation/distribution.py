"""The exact outcome probabilities of a circuit whose measurements all come last, from Aer."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate
from qiskit.circuit.library import IGate
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveDensityMatrix, SaveProbabilities, SaveStatevector
from qiskit_aer.library import SetDensityMatrix as SetDensity
from qiskit_aer.library import SetStatevector as SetVector

from calib_hw.circuits.active_qubits import active_qubits
from calib_hw.circuits.binding import bind, needs_binding
from calib_hw.circuits.device.idle_times import scheduled
from calib_hw.circuits.device.noise import device_noise, is_noisy, readout_confusion
from calib_hw.circuits.gate_angles import placed
from calib_hw.circuits.linear.pure_states import MAX_BATCHED_QUBITS, pure_populations
from calib_hw.circuits.lowering import REPEAT
from calib_hw.circuits.simulation.readout import OutcomeMap
from calib_hw.circuits.simulation.spectrum import spectrum
from calib_hw.circuits.size_limits import walk
from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.tally import Readout, bitstrings_of
from calib_hw.errors import CalibError, InputError
from calib_hw.interrupts import ended_by_interrupt

MAX_MIXED_QUBITS = 12
MAX_PURE_QUBITS = 22
# Past this degree, a grid usually has fewer points than the polynomial has nodes.
_MAX_DEGREE = 100
# Probabilities at the nodes (512 MB) and kept for single points (2 GB), and amplitudes in a batch (64 MB).
_NODE_ENTRIES, _KEPT_ENTRIES, _BATCH_ENTRIES = 2**26, 2**28, 2**22
# Updates of an amplitude that take Aer about a second.
_QUICK_UPDATES = 1e8


def is_exact(circuit: QuantumCircuit, backend: BackendV2 | None) -> bool:
    """Whether `Distribution` can take the circuit: narrow enough, and nothing follows a measurement."""
    measured: set[Any] = set()
    for instruction in circuit.data:
        if instruction.name == "barrier":
            continue
        if instruction.is_control_flow() or measured.intersection(instruction.qubits):
            return False
        if instruction.name == "measure":
            measured.update(instruction.qubits)
    limit = MAX_MIXED_QUBITS if _is_mixed(circuit, backend) else MAX_PURE_QUBITS
    return len(active_qubits(circuit)) <= limit and len(measured) > 0


class Distribution:
    """P(outcome | parameter values). Outcomes are those of the written bits, numbered as by `OutcomeMap`.

    Args:
        circuit: One copy's instructions, on their physical qubits. Aer leaves the other qubits out.
        clbits: The positions of the classical bits that make the outcome, the least significant first.
        backend: Whose noise applies, the decay of idle qubits included. None for no noise.
    """

    def __init__(self, circuit: QuantumCircuit, clbits: Sequence[int], backend: BackendV2 | None) -> None:
        # Every copy of the sensor has a distribution, and they share the memory.
        self._width, self._room = len(clbits), _KEPT_ENTRIES * len(clbits) // circuit.num_clbits
        self._circuit, self._backend, self._qubits = circuit, backend, active_qubits(circuit)
        self._noise, self._mixed = device_noise(backend, self._qubits), _is_mixed(circuit, backend)
        source = {s.clbits[0]: s.qubits[0] for s in placed(circuit) if s.instruction.name == "measure"}
        self._written = [place for place, clbit in enumerate(clbits) if clbit in source]
        self._measured = [source[clbits[place]] for place in self._written]
        self.bits = len(self._written)
        self._confusion = readout_confusion(self._noise)
        self._spectrum = spectrum(circuit)
        self._at_nodes: dict[Readout, Floats] = {}
        self._known: dict[tuple[Readout, bytes], Floats] = {}

    def __call__(self, values: Floats, readout: Readout = "bitstring") -> Floats:
        """Shape (n, outcomes) for values of shape (n, parameters)."""
        found, outcomes = self._spectrum, 1 << self.bits if readout == "bitstring" else self.bits + 1
        if found and found.degree <= _MAX_DEGREE and len(found.nodes) * outcomes <= _NODE_ENTRIES:
            if readout not in self._at_nodes:
                self._at_nodes[readout] = self._simulate(found.nodes[:, None], readout)
            probabilities = found.weights(values[:, 0]) @ self._at_nodes[readout]
        else:
            probabilities = self._remembered(values, readout)
        # Rounding must not decide whether an outcome can occur, or seeded draws would not repeat.
        probabilities[probabilities < 1e-14] = 0
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def bitstrings(self, outcomes: Ints) -> np.ndarray:
        """The labels of these numbered outcomes. A bit that is never written reads 0."""
        digits = np.full((len(outcomes), self._width), "0")
        written = bitstrings_of(outcomes, self.bits).view("U1").reshape(-1, self.bits)
        digits[:, ::-1][:, self._written] = written[:, ::-1]
        return digits.view(f"U{self._width}").ravel()

    def _remembered(self, values: Floats, readout: Readout) -> Floats:
        """Every shard asks for the same points, so keep them while they fit."""
        keys = [(readout, row.tobytes()) for row in values]
        fresh: dict[tuple[Readout, bytes], Floats] = {}
        if new := {key: row for key, row in zip(keys, values, strict=True) if key not in self._known}:
            fresh.update(zip(new, self._simulate(np.array([*new.values()]), readout), strict=True))
            if sum(map(len, [*self._known.values(), *fresh.values()])) <= self._room:
                self._known |= fresh
        return np.array([fresh[key] if key in fresh else self._known[key] for key in keys])

    def _simulate(self, values: Floats, readout: Readout) -> Floats:
        confusions = [self._confusion.get(qubit, self._confusion[None]) for qubit in self._measured]
        outcomes = OutcomeMap(self.bits, range(self.bits), confusions, readout)
        size = max(1, _BATCH_ENTRIES >> len(self._qubits) * (2 if self._mixed else 1))
        table = np.empty((len(values), outcomes.size))
        for first in range(0, len(values), size):
            table[first : first + size] = outcomes.forward(self._populations(values[first : first + size]))
        return table

    def _populations(self, values: Floats) -> Floats:
        if needs_binding(self._circuit):
            bound = (self._ending(self._steps(bind(self._circuit, row))) for row in values)
            return np.array([self._run(circuit).data()["probabilities"] for circuit in bound])
        if self._circuit.num_parameters > 1 and not self._mixed and len(self._qubits) <= MAX_BATCHED_QUBITS:
            unread = [qubit for qubit in self._qubits if qubit not in self._measured]
            with suppress(InputError):  # Only Aer takes an angle that has no derivative, such as sign(θ).
                populations = pure_populations(self._circuit, [*self._measured, *unread], values)
                return populations.reshape(len(values), -1, 1 << self.bits).sum(axis=1)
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


def _is_mixed(circuit: QuantumCircuit, backend: BackendV2 | None) -> bool:
    return is_noisy(backend) or any(
        step.name not in ("measure", "barrier", "delay", REPEAT) and not isinstance(step.operation, Gate)
        for step in walk(circuit)
    )
