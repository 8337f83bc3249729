"""What the Executor is given for one job: a `QuantumProgram`, in a format that the service reads."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import RZGate, XGate
from qiskit.qpy import QPY_VERSION
from qiskit.transpiler import PassManager, Target
from qiskit.transpiler.passes import (
    ALAPScheduleAnalysis,
    PadDelay,
    PadDynamicalDecoupling,
    TimeUnitConversion,
)
from qiskit_ibm_runtime.json import SERVICE_MAX_SUPPORTED_QPY_VERSION
from qiskit_ibm_runtime.options_models import ExecutorOptions
from qiskit_ibm_runtime.quantum_program import CircuitItem, QuantumProgram, SamplexItem
from qiskit_ibm_runtime.quantum_program.converters import converters_2_0
from samplomatic import build
from samplomatic.transpiler import generate_boxing_pass_manager

from calib_hw.circuits.binding import bind, needs_binding
from calib_hw.data.arrays import Floats
from calib_hw.data.experiment import Experiment, Setting
from calib_hw.data.formats.runtime_json import FRAMES_FIRST
from calib_hw.interrupts import stopped_by_signals
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.faulty_parts import without_copies
from calib_hw.jobs.shards import Order, randomizations

# The axis of each π pulse of a decoupling sequence, as its angle from x.
_AXES: Mapping[bool | str, tuple[float, ...]] = {
    True: (0, 0),
    "xx": (0, 0),
    "xpxm": (0, np.pi),
    "xy4": (0, np.pi / 2, np.pi, -np.pi / 2),
}


def program_of(
    experiment: Experiment, settings: Sequence[Setting], order: Order, table: BackendTable, target: Target
) -> QuantumProgram:
    """The job's circuits, twirled and decoupled as the table asks. Parameter sets follow `Order.rows`.

    A twirled item's results have one more axis in front, for its random frames.
    """
    circuits = list(_bound_circuits(experiment, settings, order))
    if table.twirling:
        frames = randomizations(order.shots)
        items, shots = _twirled(circuits, frames, table), order.shots // frames
    else:
        items = [CircuitItem(circuit, circuit_arguments=angles) for circuit, angles in circuits]
        shots = order.shots
    if table.dynamical_decoupling:
        decoupling = _decoupling(_AXES[table.dynamical_decoupling], target)
        for item in items:
            item.circuit = decoupling.run(item.circuit)
    return QuantumProgram(shots, items, passthrough_data={FRAMES_FIRST: bool(table.twirling)})


def payload_bytes(program: QuantumProgram) -> int:
    """The size of the program as it is sent, which is compressed."""
    # The client builds its validators on first use, and turns a signal that lands there into its own error.
    with readable_qpy(), stopped_by_signals():
        return len(converters_2_0.quantum_program_to_2_0(program, ExecutorOptions()).model_dump_json())


_is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)
_clients_qpy_version = converters_2_0.get_qpy_version


def _qpy_version(highest_value: int | None = None) -> int:
    if _is_ours.get():
        return min(QPY_VERSION, SERVICE_MAX_SUPPORTED_QPY_VERSION)
    return _clients_qpy_version(highest_value)


# The Executor writes the newest QPY that Qiskit has, although the client knows that the service reads only
# older ones, and it has no option for this. Outside `readable_qpy` the client behaves as it always does.
converters_2_0.get_qpy_version = _qpy_version


@contextmanager
def readable_qpy() -> Iterator[None]:
    """Within this, the Executor writes circuits in a version of QPY that the service reads."""
    outer = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(outer)


def _bound_circuits(
    experiment: Experiment, settings: Sequence[Setting], order: Order
) -> Iterator[tuple[QuantumCircuit, Floats | None]]:
    """Each circuit to send, with the angles of shape (sets, parameters) that the device is to bind."""
    for name, rows in order.rows(settings).items():
        whole = experiment.circuits[name]
        circuit = without_copies(whole, experiment.qubits, order.left_out)
        kept = set(circuit.parameters)
        columns = [parameter in kept for parameter in whole.parameters]
        values = np.array([settings[row].values for row in rows], dtype=float)[:, columns]
        if kept and not needs_binding(circuit):
            yield _bare(circuit.copy()), values
            continue
        for point, repeats in groupby(values.tolist()):
            sets = len(list(repeats))
            bound = _bare(bind(circuit, point, keep_angles=sets > 1))
            if unbound := set(bound.parameters):
                angles = np.compress([parameter in unbound for parameter in circuit.parameters], point)
                yield bound, np.tile(angles, (sets, 1))
            else:
                # A circuit without parameters has no axis along which to repeat it.
                yield from [(bound, None)] * sets


def _bare(circuit: QuantumCircuit) -> QuantumCircuit:
    """The metadata is for this machine, and may be the user's own."""
    circuit.metadata = {}
    return circuit


def _twirled(
    circuits: Sequence[tuple[QuantumCircuit, Floats | None]], frames: int, table: BackendTable
) -> list[SamplexItem]:
    boxing = generate_boxing_pass_manager(
        enable_gates=table.twirls_gates,
        enable_measures=table.twirls_measurements,
        twirling_strategy="active_accum",  # as in IBM's Sampler
    )
    items = []
    for circuit, angles in circuits:
        template, samplex = build(boxing.run(circuit))
        arguments = {} if angles is None else {"parameter_values": angles}
        shape = (frames,) if angles is None else (frames, len(angles))
        items.append(SamplexItem(template, samplex, samplex_arguments=arguments, shape=shape))
    return items


def _decoupling(axes: Sequence[float], target: Target) -> PassManager:
    """Passes that fill every idle time with evenly spaced π pulses about these axes."""
    gates, spacing = [], []
    for axis in axes:
        pulse = [RZGate(axis), XGate(), RZGate(-axis)] if axis else [XGate()]
        gates += pulse
        spacing += [1 / len(axes), *np.zeros(len(pulse) - 1)]
    spacing[0] /= 2
    # Without skip_reset_qubits, every unused qubit of the chip is pulsed too, beside the sensor.
    padding = PadDynamicalDecoupling(
        target=target, dd_sequence=gates, spacing=[*spacing, spacing[0]], skip_reset_qubits=True
    )
    schedule = [TimeUnitConversion(target=target), ALAPScheduleAnalysis(target=target)]
    return PassManager([*schedule, padding, PadDelay(target=target)])
