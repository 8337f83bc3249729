"""A transpiler pass that undoes the phases which measured detunings give to idle qubits."""

from __future__ import annotations

import json
from collections.abc import Mapping
from math import isfinite, pi
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.dagcircuit import DAGCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target, TransformationPass
from qiskit.utils import apply_prefix

from calib_hw.circuits.device.idle_times import NO_WAIT
from calib_hw.circuits.device.timeline import timeline
from calib_hw.circuits.gate_angles import Placed
from calib_hw.circuits.lowering import REPEAT
from calib_hw.errors import InputError, naming


class CancelDetunings(TransformationPass):
    """Follow each idle time t of a qubit that is detuned by δ with RZ(2πδt), which takes no time.

    Run it last, on a circuit that is transpiled for the device. Idle times are the delays, and the gaps that
    remain when every gate runs as late as possible, as on IBM's devices.

    Args:
        detunings: Hz by physical qubit; or the result of a ``[signal]`` job, its table or its run folder, of
            which each qubit's last detuning that is marked ok counts. Other qubits are left as they are.
        device: Whose gate times apply. None is the ideal simulator, on which only delays take time.
    """

    def __init__(self, detunings: Any, device: BackendV2 | Target | None) -> None:
        super().__init__()
        self.detunings = _by_qubit(detunings)
        self._target = getattr(device, "target", device)

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        circuit = dag_to_circuit(dag)
        self._check(circuit)
        # Two far-apart points show whether a gap depends on a parameter.
        points = [{each: scale * (k + 1) for k, each in enumerate(circuit.parameters)} for scale in (1, 1e5)]
        timed = timeline(circuit, self._target, points)
        # What follows a qubit's last gate cannot be seen, unless the circuit is a part of a longer one.
        is_part = all(each.name != "measure" for each in timed)
        last_gate = {
            qubit: each
            for each in timed
            if each.name not in ("delay", "measure")
            for qubit in each.step.qubits
        }
        begun = set(range(circuit.num_qubits)) if is_part else set()
        start, finish = np.min([[0, 0], *(each.start for each in timed)], axis=0), np.zeros(2)
        corrected, free_since, later = circuit.copy_empty_like(), {}, iter(timed)

        def cancel(qubit: int, seconds: Any) -> None:
            if qubit in begun and self.detunings.get(qubit) and seconds != 0:
                corrected.rz(2 * pi * self.detunings[qubit] * seconds, qubit)

        for instruction in circuit.data:
            if instruction.name == "barrier":
                corrected.append(instruction)
                continue
            each = next(later)
            for qubit in each.step.qubits:
                cancel(qubit, _gap(free_since.get(qubit, start), each.start))
                free_since[qubit] = each.end
            corrected.append(instruction)
            if each.name == "delay":
                cancel(qubit, self._seconds(each.step))
            else:
                begun.update(each.step.qubits)
                begun -= {
                    qubit for qubit in each.step.qubits if not is_part and each is last_gate.get(qubit, each)
                }
        for qubit, since in free_since.items():
            cancel(qubit, _gap(since, finish))
        # An earlier scheduling pass has times only for the gates that it saw.
        self.property_set.pop("node_start_time", None)
        return circuit_to_dag(corrected)

    def _seconds(self, delay: Placed) -> Any:
        """A number, or an expression in the circuit's parameters."""
        unit = delay.instruction.operation.unit
        size = getattr(self._target, "dt", None) if unit == "dt" else unit != "expr" and apply_prefix(1, unit)
        if not size:
            raise InputError(f"The length of a delay in {unit} is not known here; give it in us or ns.")
        return delay.instruction.params[0] * size

    def _check(self, circuit: QuantumCircuit) -> None:
        if unknown := [step.name for step in circuit.data if step.is_control_flow() or step.name == REPEAT]:
            raise InputError(f"No device reports how long '{unknown[0]}' takes; correct its body by itself.")
        if self._target is None or self._target.build_coupling_map() is None:
            return
        foreign = set(circuit.count_ops()) - {"barrier", *self._target.operation_names}
        if foreign or circuit.num_qubits != self._target.num_qubits:
            raise InputError(
                "The circuit is not on the device's own qubits and gates; transpile it first, and then "
                "cancel the detunings."
            )


def _gap(start: np.ndarray, end: np.ndarray) -> float:
    if np.ptp(gap := end - start) > NO_WAIT:
        raise InputError(
            "A qubit idles for a time that depends on a parameter; assign the delays' lengths first."
        )
    return float(gap[0]) * (gap[0] > NO_WAIT)


def _by_qubit(source: Any) -> dict[int, float]:
    if isinstance(source, Mapping):
        for qubit, value in source.items():
            if not (isinstance(qubit, Integral) and isinstance(value, Real) and isfinite(value)):
                raise InputError(f"{qubit!r}: {value!r} is no detuning; give Hz by qubit, as in {{5: 2e4}}.")
        return {int(qubit): float(value) for qubit, value in source.items()}
    table = getattr(getattr(source, "signal", source), "table", source)
    rows = (
        _stored_rows(Path(source))
        if isinstance(source, str | Path)
        else getattr(table, "to_dict", lambda _: [])("records")
    )
    found = {
        int(row["qubits"]): float(row["value"])
        for row in rows
        if row.get("quantity") == "detuning" and row["ok"] and str(row["qubits"]).isdecimal()
    }
    if not found:
        raise InputError(
            'No qubit has a detuning that is marked ok; measure them with [signal] quantity = "detuning".'
        )
    return found


def _stored_rows(folder: Path) -> list[dict[str, Any]]:
    with naming(folder):
        try:
            return (json.loads((folder / "summary.json").read_bytes()).get("signal") or {}).get("table", [])
        except (OSError, ValueError):
            raise InputError(
                "It has no readable summary.json; give a run folder, or replay it first."
            ) from None
