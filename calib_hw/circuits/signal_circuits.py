"""The circuits of a signal job, in a device's own gates and on its physical qubits.

Each target has its own length, a wait in µs or a number of repetitions, and in a Ramsey sequence its own
analysis phase φ. If the sequence's middle acts as RZ(γ), the qubit reads 1 with chance (1 + cos(γ − φ))/2.
The other sequences end with an RZ(φ), which changes no count: a device repeats a circuit only if it has an
angle.
"""

from collections.abc import Callable, Mapping, Sequence
from math import pi

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2
from qiskit.quantum_info import Operator

from calib_hw.circuits.binding import on_clock, repeated
from calib_hw.circuits.device.compilation import compile_circuits
from calib_hw.circuits.lowering import REPEAT
from calib_hw.circuits.size_limits import walk
from calib_hw.data.signal import Target, circuit_name, target_name
from calib_hw.errors import InputError

# Adds one target's gates to a circuit, given its length and its analysis phase.
Sequencer = Callable[[QuantumCircuit, Target, Parameter, Parameter], None]
_MOST_CHECKED_QUBITS = 10


def signal_circuits(
    scans: Mapping[str, Sequencer],
    targets: Sequence[Target],
    groups: Sequence[Sequence[int]],
    backend: BackendV2 | None,
    *,
    bits: int,
) -> dict[str, QuantumCircuit]:
    """One circuit for each scan and group. Each target's first ``bits`` qubits are read into its own bits."""
    circuits, size = {}, backend.num_qubits if backend else 1 + max(map(max, targets))
    for scan, sequence in scans.items():
        for index, group in enumerate(groups):
            circuit = QuantumCircuit(size, bits * len(targets), name=circuit_name(scan, index))
            parameters = ParameterVector("length", len(group)), ParameterVector("phase", len(group))
            for k, length, phase in zip(group, *parameters, strict=True):
                sequence(circuit, targets[k], length, phase)
                circuit.measure(targets[k][:bits], range(bits * k, bits * (k + 1)))
            circuits[circuit.name] = on_clock(circuit, backend.target) if backend else circuit
    return circuits


def built_in_scans(quantity: str, backend: BackendV2 | None) -> dict[str, Sequencer]:
    """By the names that signals/quantities.py gives them."""
    needed = {"sx", "x", "rz", *["cz"] * (quantity == "cz_phase")}
    if backend and (lacking := needed - set(backend.target.operation_names)):
        raise InputError(
            f"{backend.name} has no {min(lacking)} gate, which {quantity} needs; choose another device."
        )

    def cz(circuit: QuantumCircuit, pair: Target, count: Parameter) -> None:
        backwards = backend and not backend.target.instruction_supported("cz", pair)
        circuit.append(repeated(_block(2, "cz"), count), pair[::-1] if backwards else pair)

    scans: dict[str, dict[str, Sequencer]] = {
        "detuning": {"ramsey": _ramsey(lambda circuit, qubits, wait: circuit.delay(wait, qubits, "us"))},
        "t1": {"decay": _relaxation},
        "zz": {"echo": _ramsey(_echo)},
        "sx_angle": {"sx": _gate_train(turn=0), "tilt": _gate_train(turn=pi / 2)},
        "cz_phase": {
            "first": _ramsey(cz),
            "conditional": _ramsey(cz, excited=True),
            "second": _ramsey(cz, sensing=1),
        },
    }
    return scans[quantity]


def own_circuit_scans(
    process: QuantumCircuit, backend: BackendV2 | None, *, seed: int
) -> dict[str, Sequencer]:
    """A user's circuit, repeated within a Ramsey sequence on its first qubit. Its others start in |0⟩."""
    alone = QuantumCircuit(process.num_qubits)
    _refuse_unless_phase(process)
    alone.append(repeated(process, Parameter("n")), alone.qubits)

    def repeat(circuit: QuantumCircuit, qubits: Target, count: Parameter) -> None:
        compiled, [placed] = compile_circuits({"": alone}, backend, qubits=qubits, seed=seed)
        if backend and placed != qubits:
            raise InputError(
                f"The circuit's gates do not fit the couplers of qubits {target_name(qubits)} in that order; "
                f"give others, such as {list(placed)}."
            )
        [step] = compiled[""].get_instructions(REPEAT)
        circuit.append(repeated(step.params[1], count), qubits)

    return {"circuit": _ramsey(repeat)}


def _refuse_unless_phase(block: QuantumCircuit) -> None:
    """Any other rotation of the first qubit would pass for a phase, or hide one."""
    if any(step.name in ("measure", "reset") or step.clbits for step in walk(block)):
        raise InputError(
            "A signal's circuit is repeated as it stands, and a measurement or a reset cannot be; take "
            "them out. The job adds the measurement that it needs."
        )
    if block.num_parameters:
        raise InputError("A signal's circuit has no free parameter; assign its parameters first.")
    if block.num_qubits > _MOST_CHECKED_QUBITS:
        return
    try:
        matrix = Operator(block).data
    except QiskitError:
        raise InputError("A signal's circuit must be gates and delays; take out the rest.") from None
    if np.abs(matrix[::2, 1::2]).max() > 1e-6:
        raise InputError(
            "The circuit changes the population of its first qubit, so it has no one phase; give a circuit "
            "that acts on that qubit as a wait, an rz or a control does."
        )


def _ramsey(
    middle: Callable[[QuantumCircuit, Target, Parameter], object], *, sensing: int = 0, excited: bool = False
) -> Sequencer:
    """Between two pulses on the target's qubit ``sensing``. Its partner may be ``excited`` first."""

    def sequence(circuit: QuantumCircuit, qubits: Target, length: Parameter, phase: Parameter) -> None:
        if excited:
            circuit.x(qubits[1])
        circuit.sx(qubits[sensing])
        middle(circuit, qubits, length)
        circuit.rz(-phase, qubits[sensing])
        circuit.sx(qubits[sensing])

    return sequence


def _echo(circuit: QuantumCircuit, pair: Target, wait: Parameter) -> None:
    """Flipping both qubits midway cancels the first one's detuning, and leaves RZ(−πζt) of the coupling."""
    circuit.barrier(pair)
    circuit.delay(wait / 2, pair, "us")
    circuit.x(pair)
    circuit.delay(wait / 2, pair, "us")
    circuit.barrier(pair)
    circuit.rz(pi, pair[0])


def _relaxation(circuit: QuantumCircuit, qubits: Target, wait: Parameter, phase: Parameter) -> None:
    circuit.x(qubits)
    circuit.delay(wait, qubits, "us")
    circuit.rz(phase, qubits)


def _gate_train(turn: float) -> Sequencer:
    """``sx`` again and again, with an RZ(turn) after each."""
    block = _block(1, "sx")
    if turn:
        block.rz(turn, 0)

    def sequence(circuit: QuantumCircuit, qubits: Target, count: Parameter, phase: Parameter) -> None:
        circuit.append(repeated(block, count), qubits)
        circuit.rz(phase, qubits)

    return sequence


def _block(width: int, gate: str) -> QuantumCircuit:
    block = QuantumCircuit(width)
    getattr(block, gate)(*range(width))
    return block
