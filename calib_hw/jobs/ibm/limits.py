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
from qiskit_ibm_runtime.options_models import SamplerOptions
from qiskit_ibm_runtime.utils.utils import is_isa_circuit, is_valid_rzz_pub
from samplomatic.exceptions import BuildError

from calib_hw.data.arrays import Floats
from calib_hw.data.bit_arrays import MAX_LABEL_BITS
from calib_hw.data.experiment import Experiment, Setting, wanted_shots
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.budget import Budget
from calib_hw.jobs.shards import MAX_SHARDS, Order, randomizations

MAX_PAYLOAD_BYTES = 50 * 10**6
MAX_INSTRUCTIONS = 26_800_000
# Control-system instructions for each operation. Any other is a two-qubit gate, or costs no more than one.
_INSTRUCTIONS = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_TWO_QUBIT_INSTRUCTIONS, _INITIAL_INSTRUCTIONS = 5, 50
# IBM's rule of thumb is 350 µs a shot at a repetition delay of 250 µs.
_USUAL_REP_DELAY, _SHOT_OVERHEAD = 250e-6, 100e-6
_SEQUENCES: dict[bool | str, str] = {"xpxm": "XpXm", "xy4": "XY4"}


def pubs_of(experiment: Experiment, settings: Sequence[Setting], order: Order) -> list[SamplerPub]:
    """The job's pubs, each with its parameter sets along one axis."""
    pubs = []
    for rows in order.pubs(settings):
        circuit = experiment.circuits[settings[rows[0]].circuit]
        pubs.append(
            SamplerPub.coerce((circuit, np.array([settings[row].values for row in rows])), order.shots)
        )
    return pubs


def sampler_options(table: BackendTable, order: Order) -> SamplerOptions:
    return SamplerOptions(
        execution={"rep_delay": table.rep_delay},
        dynamical_decoupling={
            "enable": bool(table.dynamical_decoupling),
            "sequence_type": _SEQUENCES.get(table.dynamical_decoupling, "XX"),
        },
        twirling={
            "enable_gates": table.twirling in (True, "gates"),
            "enable_measure": table.twirling in (True, "measure"),
            # Left to itself, the client gives a small job one frame, which is no twirl at all.
            "num_randomizations": randomizations(order.shots),
        },
    )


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
    if wanted.sum() > most * MAX_SHARDS:
        raise InputError(f"{wanted.sum():,} shots would take over {MAX_SHARDS:,} jobs; ask for fewer.")
    return Budget(table, wanted, _shot_seconds(experiment, settings, table, backend), most)


def check_job(
    experiment: Experiment,
    settings: Sequence[Setting],
    order: Order,
    table: BackendTable,
    backend: IBMBackend,
) -> None:
    """Refuse a job that the service would refuse, or would bill and then fail."""
    low, high = getattr(backend.configuration(), "rep_delay_range", (0, np.inf))
    if table.rep_delay is not None and not low <= table.rep_delay <= high * (1 + 1e-9):
        raise InputError(
            f"rep_delay = {table.rep_delay:g} is out of range on {backend.name}; "
            f"give seconds from {low:g} to {high:g}."
        )
    pubs = pubs_of(experiment, settings, order)
    for rows, pub in zip(order.pubs(settings), pubs, strict=True):
        _check_circuit(settings[rows[0]].circuit, pub, table, backend)
    try:
        program, _ = prepare(pubs, sampler_options(table, order), backend=backend)
    except (QiskitError, BuildError) as error:
        cause = str(getattr(error, "message", error)).partition("\n")[0].rstrip(".")
        raise InputError(
            f"The options do not suit the circuit ({cause}); turn twirling or dynamical_decoupling off."
        ) from None
    instructions: Counter[int] = Counter()
    payload = io.BytesIO()
    for pub, item in zip(pubs, program.items, strict=True):
        instructions.update({qubit: n * item.size() for qubit, n in _instructions(item.circuit).items()})
        qpy.dump(item.circuit, payload)
        payload.write(pub.parameter_values.as_array().tobytes())
    if max(instructions.values()) > MAX_INSTRUCTIONS or payload.tell() > MAX_PAYLOAD_BYTES:
        raise InputError(
            f"A job of {max(instructions.values()):,} instructions on one qubit and {payload.tell():,} bytes "
            f"exceeds IBM's limits of {MAX_INSTRUCTIONS:,} and {MAX_PAYLOAD_BYTES:,}; "
            "use fewer points or a shorter circuit."
        )


def _shot_seconds(
    experiment: Experiment, settings: Sequence[Setting], table: BackendTable, backend: IBMBackend
) -> Floats:
    """The nominal QPU time of one shot at each setting."""
    delay = table.rep_delay
    if delay is None:
        delay = getattr(backend.configuration(), "default_rep_delay", _USUAL_REP_DELAY)
    # The largest values give the longest delays, where a delay is what is swept.
    largest = {setting.circuit: setting.values for setting in sorted(settings, key=lambda s: s.values)}
    durations = {
        name: _duration(circuit.assign_parameters(largest[name]), backend)
        for name, circuit in experiment.circuits.items()
        if name in largest
    }
    return np.array([delay + _SHOT_OVERHEAD + durations.get(setting.circuit, 0) for setting in settings])


def _check_circuit(name: str, pub: SamplerPub, table: BackendTable, backend: IBMBackend) -> None:
    circuit = pub.circuit
    problem = is_isa_circuit(circuit, backend.target) or is_valid_rzz_pub(pub)
    try:
        backend.check_faulty(circuit)
    except ValueError as error:
        problem = f"it uses {str(error).rpartition('operating on ')[2]}"
    if problem:
        raise InputError(
            f"{backend.name} cannot run the circuit '{name}' as compiled ({problem.rstrip('.')}); "
            "wait for the device to recover, or start a run in a new folder."
        )
    if table.twirling in (True, "gates") and {"rx", "rzz"} & set(circuit.count_ops()):
        raise InputError(f"The circuit '{name}' has fractional gates; set twirling to 'measure' or false.")


def _instructions(circuit: QuantumCircuit) -> Counter[int]:
    counts = Counter(dict.fromkeys(range(circuit.num_qubits), _INITIAL_INSTRUCTIONS))
    for step in circuit.data:
        for qubit in step.qubits:
            counts[circuit.find_bit(qubit).index] += _INSTRUCTIONS.get(step.name, _TWO_QUBIT_INSTRUCTIONS)
    return counts


def _duration(circuit: QuantumCircuit, backend: IBMBackend) -> float:
    """Seconds, without the steps that the device gives no time for: branches, and gates that it lacks."""
    target, timed = backend.target, circuit.copy_empty_like()
    for step in circuit.data:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        properties = target[step.name].get(qubits) if step.name in target else None
        if step.name in ("barrier", "delay") or getattr(properties, "duration", None) is not None:
            timed.append(step)
    return timed.estimate_duration(target)
