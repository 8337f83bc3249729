"""When a circuit's gates run, and so how long each qubit waits for the others and decays."""

from collections import defaultdict
from collections.abc import Callable

from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit.providers import BackendV2
from qiskit.utils import apply_prefix

from calib_hw.circuits.gate_angles import Placed, placed

# Seconds. A gap this short is rounding error: no device's clock is finer than 0.1 ns.
NO_WAIT = 1e-13
# In a simulated shard's provenance: whether idle qubits decayed. False in a circuit's metadata turns that
# off.
IDLE_DECAY = "idle_decay"


def has_idle_decay(circuit: QuantumCircuit) -> bool:
    return circuit.metadata.get(IDLE_DECAY, True)


def scheduled(circuit: QuantumCircuit, backend: BackendV2 | None) -> QuantumCircuit:
    """A compiled circuit with a delay wherever a qubit idles, by the durations that the backend reports.

    An instruction with no reported duration, such as an ``if`` block, takes no time.
    """
    if backend is None or not has_idle_decay(circuit):
        return circuit
    target = backend.target

    def seconds(step: Placed) -> float:
        name = step.instruction.name
        reported = target[name].get(step.qubits) if name in target else None
        return getattr(reported, "duration", None) or delay_seconds(step, target.dt)

    return with_idle_delays(circuit, seconds)


def delay_seconds(step: Placed, dt: float | None) -> float:
    """The length of a delay. Zero for any other instruction, and for a delay whose length is not known."""
    if step.instruction.name != "delay" or not isinstance(length := step.instruction.params[0], int | float):
        return 0.0
    unit = step.instruction.operation.unit
    return length * (dt or 0.0) if unit == "dt" else apply_prefix(length, unit)


def with_idle_delays(circuit: QuantumCircuit, seconds: Callable[[Placed], float]) -> QuantumCircuit:
    """The circuit with every instruction as late as possible, as IBM runs it, and the gaps as delays.

    Gaps before a qubit's first gate are left out, since |0⟩ does not decay, as are those after it is read.
    """
    steps = list(placed(circuit))
    # Times are counted back from the end. A classical bit is a wire too, here with a negative number.
    busy_from: dict[int, float] = defaultdict(float)
    gaps_after = []
    for step in reversed(steps):
        wires = [*step.qubits, *(~clbit for clbit in step.clbits)]
        end = max((busy_from[wire] for wire in wires), default=0.0)
        gaps_after.append([end - busy_from[qubit] for qubit in step.qubits])
        busy_from.update(dict.fromkeys(wires, end + seconds(step)))

    last = {qubit: step for step in steps if step.instruction.name != "barrier" for qubit in step.qubits}
    padded, decaying = circuit.copy_empty_like(), set()
    for step, gaps in zip(steps, reversed(gaps_after), strict=True):
        padded.append(step.instruction, copy=False)
        for qubit, gap in zip(step.qubits, gaps, strict=True):
            if step.instruction.name == "measure" and step is last[qubit]:
                decaying.discard(qubit)
            elif step.instruction.name != "barrier":
                decaying.add(qubit)
            if qubit in decaying and gap > NO_WAIT:
                padded.append(Delay(gap, "s"), [qubit])
    return padded
