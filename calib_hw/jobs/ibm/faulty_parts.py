"""Qubits and couplers that the device reports as faulty, and running the copies that do not need them.

A copy is one of a sensor's copies, or one of a signal's targets. With c copies and b classical bits, copy k
is measured into bits k·b/c to (k+1)·b/c. One that is left out keeps its bits, which then stay zero.
"""

from collections.abc import Collection, Iterator, Sequence

import rustworkx
from qiskit import QuantumCircuit
from qiskit.circuit import Barrier
from qiskit_ibm_runtime import IBMBackend

from calib_hw.circuits.gate_angles import placed
from calib_hw.data.experiment import Experiment
from calib_hw.jobs.ibm.spared_options import written_out

Copies = Sequence[Sequence[int]]


def faulty_parts(circuit: QuantumCircuit, backend: IBMBackend) -> Iterator[tuple[int, str]]:
    """For each operation on a part that the device reports as faulty: one of its qubits, and why in words."""
    properties, target = backend.properties(), backend.target
    dead: set[tuple[int, ...]] = set()
    if properties:
        dead |= {(qubit,) for qubit in properties.faulty_qubits()}
        dead |= {tuple(gate.qubits) for gate in properties.faulty_gates() if len(gate.qubits) > 1}
    operations = dict.fromkeys((step.name, qubits) for step, qubits, _ in placed(written_out(circuit, 1)))
    for name, qubits in operations:
        if name == "barrier":
            continue
        if parts := [part for part in (*((qubit,) for qubit in qubits), qubits) if part in dead]:
            yield qubits[0], f"IBM reports that the faulty {_named(parts[0])} is not operational"
        # IBM seldom marks a part as not operational. Its usual sign is an error of 1.
        elif name in target and (getattr(target[name].get(qubits), "error", None) or 0) >= 1:
            yield qubits[0], f"IBM reports an error of 1 for {name} on the faulty {_named(qubits)}"


def copies_to_leave_out(experiment: Experiment, backend: IBMBackend) -> dict[int, str]:
    """Why each copy that needs a faulty part cannot run now, by its number."""
    reasons: dict[int, str] = {}
    for circuit in experiment.circuits.values():
        faults = list(faulty_parts(circuit, backend))
        for qubits, copies in _independent_parts(circuit, experiment.qubits) if faults else ():
            if causes := [cause for qubit, cause in faults if qubit in qubits]:
                reasons = dict.fromkeys(copies, f"{causes[0]}.") | reasons
    return dict(sorted(reasons.items()))


def without_copies(circuit: QuantumCircuit, copies: Copies, left_out: Collection[int]) -> QuantumCircuit:
    """The circuit without any operation of those copies."""
    if not left_out:
        return circuit
    parts = _independent_parts(circuit, copies)
    idle = {qubit for qubits, measured in parts if not measured.isdisjoint(left_out) for qubit in qubits}
    result = circuit.copy_empty_like()
    for step, qubits, _ in placed(circuit):
        kept = [qubit for qubit in qubits if qubit not in idle]
        if len(kept) == len(qubits):
            result.append(step, copy=False)
        elif kept:
            result.append(Barrier(len(kept)), kept)  # Only a barrier spans several parts.
    return result


def _independent_parts(circuit: QuantumCircuit, copies: Copies) -> list[tuple[set[int], set[int]]]:
    """The sets of qubits that gates or a copy's bits join, each with the copies that it measures."""
    width, bits = circuit.num_qubits, circuit.num_clbits // len(copies)
    edges = set()  # Node `width + k` stands for copy k.
    for step, qubits, clbits in placed(circuit):
        if step.name != "barrier" and qubits:
            measured = {bit // bits for bit in clbits}
            edges |= {(qubits[0], qubit) for qubit in qubits}
            edges |= {(qubit, width + copy) for copy in measured for qubit in (qubits[0], *copies[copy])}
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list(sorted(edges))
    return [
        ({node for node in nodes if node < width}, {node - width for node in nodes if node >= width})
        for nodes in rustworkx.connected_components(graph)
    ]


def _named(qubits: Sequence[int]) -> str:
    return f"qubit {qubits[0]}" if len(qubits) == 1 else "coupler {}-{}".format(*qubits)
