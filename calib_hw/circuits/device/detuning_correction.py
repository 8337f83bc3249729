"""Undoing the phases that measured detunings give to idle qubits, as a function and as a transpiler pass."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from math import isfinite, pi
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.dagcircuit import DAGCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target, TransformationPass
from qiskit.transpiler.basepasses import MetaPass

from calib_hw.circuits.active_qubits import active_qubits
from calib_hw.circuits.binding import needs_binding, on_clock, seconds_in
from calib_hw.circuits.device.timeline import NO_WAIT, duration, timeline
from calib_hw.circuits.gate_angles import placed
from calib_hw.circuits.lowering import REPEAT
from calib_hw.data.arrays import Floats
from calib_hw.errors import InputError

Device: TypeAlias = BackendV2 | Target | None

# In a corrected circuit's metadata: the qubits whose detunings it cancels.
_CANCELLED = "detunings_cancelled"


def cancel_detunings(circuit: QuantumCircuit, detunings: Any, device: Device) -> QuantumCircuit:
    """The circuit with an RZ(−2πδt), which takes no time, after each idle time t of a qubit detuned by δ.

    Idle times are the delays, and the gaps that remain when every gate runs as late as possible, as on IBM's
    devices. A circuit without measurements counts as a part of a longer one, and is corrected to both ends.

    Args:
        circuit: Transpiled for the device. Its layout is kept.
        detunings: Hz by physical qubit; or the result of a ``[signal]`` job, its table or its run folder, of
            which each qubit's last detuning that is marked ok counts. Other qubits are left as they are.
        device: Whose gate times apply. None is the ideal simulator, on which only delays take time. A result
            or a run folder must come from this device, or from the one of which it is a snapshot.
    """
    target = getattr(device, "target", device)
    hertz = _by_qubit(detunings, device)
    _check(circuit, target)
    units = {step.operation.unit for step in circuit.get_instructions("delay")}
    if target and units - {"dt"} and not needs_binding(circuit):
        # A device rounds a delay to its clock, and the phase is that of the rounded one.
        circuit = on_clock(circuit, target)
    is_part = "measure" not in circuit.count_ops()
    seen = set(range(circuit.num_qubits) if is_part else active_qubits(circuit))
    hertz = {qubit: value for qubit, value in hertz.items() if qubit in seen and value}
    cancelled = circuit.metadata.get(_CANCELLED, [])
    if twice := hertz.keys() & cancelled:
        raise InputError(
            f"The circuit already cancels the detuning of qubit {min(twice)}; give the uncorrected circuit."
        )
    corrected = circuit.copy_empty_like()
    corrected.metadata = circuit.metadata | {_CANCELLED: sorted([*cancelled, *hertz])}
    for event in _with_idle_times(circuit, target, is_part=is_part):
        if isinstance(event, CircuitInstruction):
            corrected.append(event)
            continue
        qubit, seconds = event
        if qubit in hertz and seconds != 0:
            corrected.rz(-2 * pi * hertz[qubit] * seconds, qubit)
    return corrected


class _TakingTables(MetaPass):
    """Qiskit compares a pass's arguments with ``==``, which a data frame refuses. So it gets a dictionary."""

    def __call__(cls, detunings: Any, device: Device) -> Any:
        return super().__call__(_by_qubit(detunings, device), device)


class CancelDetunings(TransformationPass, metaclass=_TakingTables):
    """`cancel_detunings` as the last pass of a pass manager, such as its ``post_scheduling``."""

    def __init__(self, detunings: Any, device: Device) -> None:
        super().__init__()
        self.detunings = detunings
        self._target = getattr(device, "target", device)

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        # An earlier scheduling pass has times only for the gates that it saw.
        self.property_set.pop("node_start_time", None)
        return circuit_to_dag(cancel_detunings(dag_to_circuit(dag), self.detunings, self._target))


def _with_idle_times(
    circuit: QuantumCircuit, target: Target | None, *, is_part: bool
) -> Iterator[CircuitInstruction | tuple[int, Any]]:
    """The instructions, and after each idle time its qubit and its seconds, which may be an expression."""
    # Two points that lie far apart show whether a gap depends on a parameter.
    points = [
        {parameter: scale * (k + 1) for k, parameter in enumerate(circuit.parameters)} for scale in (1, 1e5)
    ]
    timed = timeline(circuit, target, points)
    start = -duration(timed)
    free_since: dict[int, Floats] = {}
    times = iter(timed)
    for step in placed(circuit):
        if step.instruction.name != "barrier":
            span = next(times)
            for qubit in step.qubits:
                yield qubit, _gap(span.start - free_since.get(qubit, start if is_part else span.start))
                free_since[qubit] = span.end
        yield step.instruction
        if step.instruction.name == "delay":
            yield step.qubits[0], _delay_seconds(step.instruction, target)
    if is_part:
        yield from ((qubit, _gap(-since)) for qubit, since in free_since.items())


def _gap(seconds: Floats) -> float:
    if np.ptp(seconds) > NO_WAIT:
        raise InputError("A qubit idles for a time that depends on a parameter; assign the delays first.")
    return float(seconds[0]) if seconds[0] > NO_WAIT else 0.0


def _delay_seconds(delay: CircuitInstruction, target: Target | None) -> Any:
    unit = delay.operation.unit
    if not (unit_seconds := seconds_in(unit, getattr(target, "dt", None))):
        raise InputError(f"The length of a delay in {unit} is not known here; give it in us or ns.")
    return delay.params[0] * unit_seconds


def _check(circuit: QuantumCircuit, target: Target | None) -> None:
    if unknown := [step.name for step in circuit.data if step.is_control_flow() or step.name == REPEAT]:
        raise InputError(f"No device reports how long '{unknown[0]}' takes; correct its body by itself.")
    if target is None or target.build_coupling_map() is None:
        return
    if circuit.num_qubits != target.num_qubits or circuit.count_ops().keys() - {"barrier", *target}:
        raise InputError("The circuit is not on the device's own qubits and gates; transpile it first.")


def _by_qubit(source: Any, device: Device) -> dict[int, float]:
    if not isinstance(source, Mapping):
        rows, measured_on = _read(source)
        _check_same_chip(measured_on, getattr(device, "name", ""))
        good = (row for row in rows if row.get("quantity") == "detuning" and row["ok"])
        # A probe's row is of several qubits together, and says nothing of each.
        source = {int(row["qubits"]): row["value"] for row in good if str(row["qubits"]).isdecimal()}
        if not source:
            raise InputError(
                'No qubit has a detuning that is marked ok; measure quantity = "detuning" first.'
            )
    for qubit, value in source.items():
        if not (isinstance(qubit, Integral) and isinstance(value, Real) and isfinite(value)):
            raise InputError(f"{qubit!r}: {value!r} is no detuning; give Hz by qubit, as in {{5: 2e4}}.")
    return {int(qubit): float(value) for qubit, value in source.items()}


def _read(source: Any) -> tuple[list[dict[str, Any]], str | None]:
    """The rows of a table, or the ``values`` of a result or a run folder with the name of its device."""
    if hasattr(source, "columns"):
        return source.to_dict("records"), None
    if hasattr(source, "origin"):
        return [value.row() for value in source.values], source.origin.device
    if not isinstance(source, str | Path):
        return [], None
    if Path(source).is_file():
        raise InputError(f"{source} is a file; give the run folder that holds it, or Hz by qubit.")
    try:
        summary = json.loads(Path(source, "summary.json").read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{source} has no readable summary.json; give a run folder, or replay it.") from None
    if "values" not in summary:
        raise InputError(
            f"{source} was analysed by a release that gave detunings the other sign; run "
            f"'calib-hw replay {source}' first."
        )
    return summary["values"], summary.get("device")


def _check_same_chip(measured_on: str | None, device: str) -> None:
    """What was measured on a device also serves its snapshot. What a snapshot simulated serves no device."""
    if not measured_on or not (chip := _chip_name(device)):
        return
    if _chip_name(measured_on) not in (chip, chip.replace("fake", "ibm", 1)):
        raise InputError(
            f"These detunings are from {measured_on}, and do not hold on {device}; measure them there."
        )


def _chip_name(backend: str) -> str | None:
    """Such as ``fakefez`` for FakeFez, fake_fez or Aer's copy of it. None if it names no IBM chip."""
    match = re.search(r"(fake|ibm)\w+", backend.lower().replace("_", ""))
    return match[0] if match else None
