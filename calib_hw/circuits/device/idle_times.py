"""The gaps in a circuit's schedule as delays, in which a simulator lets the idle qubits decay."""

from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit.providers import BackendV2

from calib_hw.circuits.device.timeline import gaps_after, timeline

# Seconds. A gap this short is rounding error: no device's clock is finer than 0.1 ns.
NO_WAIT = 1e-13
# A key of a circuit's metadata, which `scheduled` leaves alone if it is False. A simulated shard records it
# in its provenance.
IDLE_DECAY = "idle_decay"


def has_idle_decay(circuit: QuantumCircuit) -> bool:
    return circuit.metadata.get(IDLE_DECAY, True)


def scheduled(circuit: QuantumCircuit, backend: BackendV2 | None) -> QuantumCircuit:
    """A compiled circuit with a delay wherever a qubit idles on the backend, and without its barriers.

    Gaps before a qubit's first gate are left out, since |0⟩ does not decay, as are those after it is read.
    """
    if backend is None or not has_idle_decay(circuit):
        return circuit
    padded, timed = circuit.copy_empty_like(), timeline(circuit, backend.target)
    for each, gaps in zip(timed, gaps_after(timed), strict=True):
        padded.append(each.step.instruction, copy=False)
        for qubit, gap in gaps.items():
            if (seconds := gap.item()) > NO_WAIT:
                padded.append(Delay(seconds, "s"), [qubit], copy=False)
    return padded
