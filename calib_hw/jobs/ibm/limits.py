"""What a device accepts and what it charges. The Runtime client checks neither before it sends a job."""

import io
from collections import Counter
from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.exceptions import QiskitError
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.executor_sampler.prepare import prepare
from qiskit_ibm_runtime.quantum_program import QuantumProgram
from qiskit_ibm_runtime.utils.utils import is_isa_circuit, is_valid_rzz_pub
from samplomatic.exceptions import BuildError

from calib_hw.circuits.binding import needs_binding
from calib_hw.circuits.device.timeline import duration, timeline
from calib_hw.circuits.gate_angles import placed
from calib_hw.data.arrays import Floats
from calib_hw.data.bit_arrays import MAX_LABEL_BITS
from calib_hw.data.experiment import Experiment, Setting, wanted_shots
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.budget import Budget, fixed_shot_seconds
from calib_hw.jobs.ibm.sampler_input import pubs_of, sampler_options
from calib_hw.jobs.shards import MAX_SHARDS, SHOTS_PER_FRAME, Order

MAX_PAYLOAD_BYTES = 50 * 10**6
MAX_INSTRUCTIONS = 26_800_000
# Control-system instructions for each operation. Any other is a two-qubit gate, or costs no more than one.
_INSTRUCTIONS = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_TWO_QUBIT_INSTRUCTIONS, _INITIAL_INSTRUCTIONS = 5, 50


def budget_for(
    experiment: Experiment, settings: Sequence[Setting], table: BackendTable, backend: IBMBackend
) -> Budget:
    """The rules for sizing this experiment's jobs on this device."""
    if not np.isfinite([value for setting in settings for value in setting.values]).all():
        raise InputError("A parameter value is not finite; give numbers that a device can run.")
    wanted = wanted_shots(settings)
    bits = max(circuit.num_clbits for circuit in experiment.circuits.values())
    # A result too large to decode would be found out only after it was paid for.
    most = min(table.limits.executions_per_job, MAX_LABEL_BITS // bits)
    if table.twirling:
        # Each random frame is a circuit of its own to the control system.
        order, pubs = longest_pubs(experiment, settings)
        program = _prepared(pubs, order, table, backend)
        longest = max(max(_instructions(item.circuit).values()) for item in program.items)
        most = min(most, SHOTS_PER_FRAME * (MAX_INSTRUCTIONS // longest))
    if wanted.sum() > most * MAX_SHARDS:
        raise InputError(f"{wanted.sum():,} shots would take over {MAX_SHARDS:,} jobs; ask for fewer.")
    return Budget(table, wanted, shot_seconds(experiment, settings, table, backend), most)


def longest_pubs(
    experiment: Experiment, settings: Sequence[Setting]
) -> tuple[Order, list[tuple[str, SamplerPub]]]:
    """One shot of each circuit at its largest values, where a swept repetition count makes it longest."""
    by_value = sorted(settings, key=lambda setting: setting.values)
    largest = list({setting.circuit: setting for setting in by_value if setting.shots}.values())
    order = Order.of(1, [1] * len(largest))
    return order, pubs_of(experiment.circuits, largest, order)


def check_job(
    pubs: Sequence[tuple[str, SamplerPub]], order: Order, table: BackendTable, backend: IBMBackend
) -> None:
    """Refuse a job that the service would refuse, or would bill and then fail."""
    low, high = getattr(backend.configuration(), "rep_delay_range", (0, np.inf))
    if table.rep_delay is not None and not low <= table.rep_delay <= high * (1 + 1e-9):
        raise InputError(
            f"rep_delay = {table.rep_delay:g} is out of range on {backend.name}; "
            f"give seconds from {low:g} to {high:g}."
        )
    program = _prepared(pubs, order, table, backend)
    instructions: Counter[int] = Counter()
    payload = io.BytesIO()
    for (_, pub), item in zip(pubs, program.items, strict=True):
        instructions.update({qubit: n * item.size() for qubit, n in _instructions(item.circuit).items()})
        qpy.dump(item.circuit, payload)
        payload.write(pub.parameter_values.as_array().tobytes() + str(pub.circuit.metadata).encode())
    if max(instructions.values()) > MAX_INSTRUCTIONS or payload.tell() > MAX_PAYLOAD_BYTES:
        raise InputError(
            f"A job of {max(instructions.values()):,} instructions on one qubit and {payload.tell():,} bytes "
            f"exceeds IBM's limits of {MAX_INSTRUCTIONS:,} and {MAX_PAYLOAD_BYTES:,}; "
            "use fewer points or a shorter circuit."
        )


def _prepared(
    pubs: Sequence[tuple[str, SamplerPub]], order: Order, table: BackendTable, backend: IBMBackend
) -> QuantumProgram:
    """What the client would send, with its twirling and decoupling applied."""
    # A circuit's longest form holds every gate of its shorter ones.
    for name, pub in dict(sorted(pubs, key=lambda named: len(named[1].circuit))).items():
        _check_circuit(name, pub, table, backend)
    try:
        return prepare([pub for _, pub in pubs], sampler_options(table, order), backend=backend)[0]
    except (QiskitError, BuildError) as error:
        cause = str(getattr(error, "message", error)).partition("\n")[0].rstrip(".")
        raise InputError(
            f"The options do not suit the circuit ({cause}); turn twirling or dynamical_decoupling off."
        ) from None


def shot_seconds(
    experiment: Experiment, settings: Sequence[Setting], table: BackendTable, backend: IBMBackend
) -> Floats:
    """The nominal QPU time of one shot at each setting: the fixed part, and the circuit's duration."""
    seconds = np.full(len(settings), fixed_shot_seconds(table, backend))
    for name, circuit in experiment.circuits.items():
        if rows := [row for row, setting in enumerate(settings) if setting.shots and setting.circuit == name]:
            # Angles take no time, so one setting stands for all unless a delay or a repetition is swept.
            timed = rows if needs_binding(circuit) else rows[:1]
            points = [dict(zip(circuit.parameters, settings[row].values, strict=True)) for row in timed]
            seconds[rows] += duration(timeline(circuit, backend.target, points))
    return seconds


def _check_circuit(name: str, pub: SamplerPub, table: BackendTable, backend: IBMBackend) -> None:
    circuit, target = pub.circuit, backend.target
    # Despite their names, the client's two checks return the problem in words, or nothing.
    if problem := faulty_part(circuit, backend) or is_isa_circuit(circuit, target) or is_valid_rzz_pub(pub):
        raise InputError(
            f"{backend.name} cannot run the circuit '{name}' as compiled ({problem.rstrip('.')}); "
            "wait for the device to recover, or give another --out to run on other qubits."
        )
    if table.twirls_gates and {"rx", "rzz"} & set(circuit.count_ops()):
        raise InputError(f"The circuit '{name}' has fractional gates; set twirling to 'measure' or false.")


def faulty_part(circuit: QuantumCircuit, backend: IBMBackend) -> str:
    """In words, a qubit or coupler of the circuit that the device reports as faulty, if there is one."""
    try:
        backend.check_faulty(circuit)
    except ValueError as error:
        return f"it uses {str(error).rpartition('operating on ')[2].rstrip('.')}"
    # IBM seldom marks a part as not operational. Its usual sign is an error of 1.
    target = backend.target
    for step, qubits, _ in placed(circuit):
        if step.name in target and (getattr(target[step.name].get(qubits), "error", None) or 0) >= 1:
            part = f"qubit {qubits[0]}" if len(qubits) == 1 else "coupler {}-{}".format(*qubits)
            return f"IBM reports an error of 1 for {step.name} on the faulty {part}"
    return ""


def _instructions(circuit: QuantumCircuit) -> Counter[int]:
    counts = Counter(dict.fromkeys(range(circuit.num_qubits), _INITIAL_INSTRUCTIONS))
    for step, qubits, _ in placed(circuit):
        for qubit in qubits:
            counts[qubit] += _INSTRUCTIONS.get(step.name, _TWO_QUBIT_INSTRUCTIONS)
    return counts
