"""The exact outcome probabilities of a circuit whose measurements all come last, from Aer."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveDensityMatrix, SaveProbabilities, SaveStatevector
from qiskit_aer.library import SetDensityMatrix as SetDensity
from qiskit_aer.library import SetStatevector as SetVector
from qiskit_aer.noise import NoiseModel
from scipy import sparse

from calib_hw.circuits.simulation.spectrum import spectrum
from calib_hw.data.arrays import Floats
from calib_hw.errors import CalibError

MAX_MIXED_QUBITS = 12
MAX_PURE_QUBITS = 22
_MAX_DEGREE = 100
_TABLE_ENTRIES = 2**26
_BATCH_ENTRIES = 2**22


def is_exact(circuit: QuantumCircuit, *, noisy: bool) -> bool:
    """Whether `Distribution` can take the circuit: narrow enough, and nothing follows a measurement."""
    measured: set[Any] = set()
    for instruction in circuit.data:
        if instruction.name == "barrier":
            continue
        if instruction.is_control_flow() or measured.intersection(instruction.qubits):
            return False
        if instruction.name == "measure":
            measured.update(instruction.qubits)
    limit = MAX_MIXED_QUBITS if noisy or _has_channels(circuit) else MAX_PURE_QUBITS
    return circuit.num_qubits <= limit and len(measured) > 0


class Distribution:
    """P(outcome | parameter values). Column j is the outcome whose bits spell j, ``clbits[0]`` lowest.

    Args:
        circuit: On the qubits in use only.
        clbits: The positions of the classical bits that make the outcome.
        noise: Gate noise.
        readout: P(read | true) for each qubit, shape (qubits, 2, 2).
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        clbits: Sequence[int],
        noise: NoiseModel | None = None,
        readout: Floats | None = None,
    ) -> None:
        self.bits = len(clbits)
        self._circuit, self._noise, self._readout = circuit, noise, readout
        self._mixed = noise is not None or _has_channels(circuit)
        source = {
            circuit.find_bit(step.clbits[0]).index: circuit.find_bit(step.qubits[0]).index
            for step in circuit.data
            if step.name == "measure"
        }
        self._qubit_of_bit = {bit: source[clbit] for bit, clbit in enumerate(clbits) if clbit in source}
        self._known: dict[bytes, Floats] = {}
        found = spectrum(circuit)
        fits = found and found.degree <= _MAX_DEGREE and len(found.nodes) << self.bits <= _TABLE_ENTRIES
        self._spectrum = found if fits else None

    def __call__(self, values: Floats, merge: sparse.csr_array | None = None) -> Floats:
        """Shape (n, 2**bits) for values of shape (n, parameters), or (n, D) after a (2**bits, D) merge."""
        if self._spectrum:
            table = self._at_nodes if merge is None else self._at_nodes @ merge
            probabilities = self._spectrum.weights(values[:, 0]) @ table
        else:
            batches = [self._remembered(batch) for batch in self.batches(values)]
            probabilities = np.vstack([batch if merge is None else batch @ merge for batch in batches])
        # Rounding must not decide whether an outcome can occur, or seeded draws would not repeat.
        probabilities[probabilities < 1e-14] = 0
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def batches(self, values: Floats) -> list[Floats]:
        """``values`` in pieces whose states fit in memory together."""
        size = max(1, _BATCH_ENTRIES >> self._circuit.num_qubits * (2 if self._mixed else 1))
        return [values[start : start + size] for start in range(0, len(values), size)]

    @cached_property
    def _at_nodes(self) -> Floats:
        assert self._spectrum
        nodes = self._spectrum.nodes[:, None]
        table = np.empty((len(nodes), 1 << self.bits))
        for rows in self.batches(np.arange(len(nodes))):  # type: ignore[arg-type]
            table[rows] = self._simulate(nodes[rows])  # type: ignore[index]
        return table

    def _remembered(self, values: Floats) -> Floats:
        """Every shard asks for the same points, so keep them while they fit."""
        if len(self._known) << self.bits > _TABLE_ENTRIES:
            self._known.clear()
        if new := {row.tobytes(): row for row in values if row.tobytes() not in self._known}:
            self._known.update(zip(new, self._simulate(np.array(list(new.values()))), strict=True))
        return np.array([self._known[row.tobytes()] for row in values])

    @cached_property
    def _remainder(self) -> QuantumCircuit:
        """The circuit from its first varying gate on, starting in the state that is simulated once."""
        steps = [step for step in self._circuit.data if step.name not in ("measure", "barrier")]
        first = next((index for index, step in enumerate(steps) if step.is_parameterized()), 0)
        head, tail = (QuantumCircuit(self._circuit.qubits) for _ in range(2))
        if first:
            for step in steps[:first]:
                head.append(step)
            save, load = (SaveDensityMatrix, SetDensity) if self._mixed else (SaveStatevector, SetVector)
            head.append(save(head.num_qubits, label="state"), head.qubits)
            tail.append(load(self._run(head).data()["state"]), tail.qubits)
        for step in steps[first:]:
            tail.append(step)
        measured = list(self._qubit_of_bit.values())
        tail.append(SaveProbabilities(len(measured)), measured)
        return tail

    def _simulate(self, values: Floats) -> Floats:
        circuit = self._remainder
        columns = dict(zip(self._circuit.parameters, values.T.tolist(), strict=True))
        binds = [{parameter: columns[parameter] for parameter in circuit.parameters}]
        result = self._run(circuit, parameter_binds=binds if circuit.parameters else None)
        table = np.array([result.data(index)["probabilities"] for index in range(len(result.results))])
        for bit in range(self.bits):
            table = table.reshape(len(table), -1, 2 if bit in self._qubit_of_bit else 1, 1 << bit)
            if bit not in self._qubit_of_bit:
                table = np.concatenate([table, np.zeros_like(table)], axis=2)
            elif self._readout is not None:
                table = self._readout[self._qubit_of_bit[bit]].T @ table
        return np.broadcast_to(table.reshape(len(table), -1), (len(values), 1 << self.bits))

    def _run(self, circuit: QuantumCircuit, **options: Any) -> Any:
        method = "density_matrix" if self._mixed else "statevector"
        return run_aer(AerSimulator(method=method, noise_model=self._noise), circuit, shots=1, **options)


def run_aer(simulator: AerSimulator, circuit: QuantumCircuit, **options: Any) -> Any:
    """Aer's result, or an error: Aer itself only logs a failure."""
    result = simulator.run(circuit, **options).result()
    if not result.success:
        raise CalibError(f"Aer could not simulate the circuit ({' '.join(result.status.split())}).")
    return result


def _has_channels(circuit: QuantumCircuit) -> bool:
    return any(
        step.name not in ("measure", "barrier", "delay") and not isinstance(step.operation, Gate)
        for step in circuit.data
    )
