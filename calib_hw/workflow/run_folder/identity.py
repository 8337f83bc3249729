"""What makes two jobs the same run, so that their counts may be pooled."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Clbit, ParameterExpression
from qiskit.circuit.classical import expr

from calib_hw.circuits.device.properties import device_errors, has_own_noise
from calib_hw.circuits.sensors import Sensor
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.job_file.job import Tables
from calib_hw.kinds.signal.build import UncompiledSignal

_DIGEST = "sha256:"
_WORDS = {"circuits": "list of circuits, which the probe, [grid] and fisher.methods decide,"}


def identity(
    tables: Tables,
    sensors: Mapping[str, Sensor],
    circuits: Mapping[str, QuantumCircuit],
    signal: UncompiledSignal | None = None,
) -> dict[str, Any]:
    """The fields that may not change, by their names in the job file.

    A built-in probe counts by its name, so that a run outlives a release with a shorter circuit for it.
    A user's circuit counts by its gates, so that its file may move.
    """
    fields: dict[str, Any] = {}
    if table := tables.sensor:
        gates = (step for _, own in sorted(sensors.items()) for step in _steps(own.circuit, own.circuit))
        fields["sensor.probe"] = table.built_in or _digest(list(gates))
        fields["sensor.qubits"] = max(sensor.circuit.num_qubits for sensor in sensors.values())
        fields |= {f"sensor.{key}": getattr(table, key) for key in ("excitations", "copies", "spacing")}
    if signal:
        fields |= {f"signal.{key}": signal.table.limits()[key] for key in ("quantity", "range", "longest")}
        fields["signal.qubits"] = signal.table.targets(signal.width) or "all"
        if signal.sensor:
            # A probe's calibration is taken once, with its share of the shots.
            fields |= {f"signal.{key}": signal.table.limits()[key] for key in ("shots", "rounds")}
        if (process := signal.process) is not None:
            fields["signal.quantity"] = _digest(list(_steps(process, process)))
    fields |= {
        **{f"backend.{key}": value for key, value in tables.backend.identity().items()},
        "backend.noise": _noise_digest(tables.backend),
        "circuits": sorted(circuits),
    }
    return json.loads(json.dumps(fields))


def refuse_change(stored: Mapping[str, Any] | None, wanted: Mapping[str, Any], folder: Path) -> None:
    """Name the first of the stored fields that differs."""
    if stored is None:
        raise InputError(f"{folder} holds imported counts, which no job continues; give another --out.")
    # Only some runs have the last three fields.
    for field in (*stored, "sensor.probe", "signal.quantity", "backend.planted"):
        if wanted.get(field) != (before := stored.get(field)):
            change = f"was {json.dumps(before)} and is now {json.dumps(wanted.get(field))}"
            raise InputError(
                f"{folder} holds another experiment: its {_WORDS.get(field, field)} "
                f"{'has changed' if _DIGEST in change else change}. Change it back, or give another --out."
            )


def _noise_digest(table: BackendTable) -> str | None:
    """A simulator that a user built is known by its noise, as its name says nothing of it."""
    backend = table.name
    if isinstance(backend, str) or not table.simulated or table.device.startswith("fake_"):
        return None
    if not has_own_noise(backend):
        return _digest(device_errors(backend.target, range(backend.num_qubits)))
    errors = backend.options.noise_model.to_dict(serializable=True)["errors"]
    return _digest([{key: value for key, value in error.items() if key != "id"} for error in errors])


def _digest(value: Any) -> str:
    return _DIGEST + hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


def _steps(circuit: QuantumCircuit, whole: QuantumCircuit) -> Iterator[Any]:
    """What a circuit does, in terms that do not depend on names or on Qiskit's decompositions."""
    for step in circuit.data:
        operation = step.operation
        yield step.name, [circuit.find_bit(bit).index for bit in (*step.qubits, *step.clbits)]
        yield [_value(value, whole) for value in step.params], getattr(operation, "unit", None)
        if step.is_control_flow():
            if (test := getattr(operation, "condition", getattr(operation, "target", None))) is not None:
                lift = expr.lift_legacy_condition if isinstance(test, tuple) else expr.lift
                yield _test(lift(test), circuit)
            yield [labels for labels, _ in getattr(operation, "cases_specifier", tuple)()]
        elif not step.is_standard_gate() and step.name not in ("unitary", "kraus") and operation.definition:
            yield list(_steps(operation.definition, whole))


def _test(node: Any, circuit: QuantumCircuit) -> Any:
    """A classical expression, with each bit by its position."""
    if isinstance(node, expr.Var):
        bits = [node.var] if isinstance(node.var, Clbit) else node.var
        return node.name or [circuit.find_bit(bit).index for bit in bits]
    parts = [
        getattr(node, name) for name in ("left", "right", "operand", "target", "index") if hasattr(node, name)
    ]
    return [str(getattr(node, "op", getattr(node, "value", ""))), *(_test(part, circuit) for part in parts)]


def _value(value: Any, whole: QuantumCircuit) -> Any:
    if isinstance(value, QuantumCircuit):
        return list(_steps(value, whole))
    if isinstance(value, ParameterExpression):
        # An angle is known by its values at two points, whatever its parameters are called.
        rank = {parameter: position for position, parameter in enumerate(whole.parameters)}
        points = [
            {each: base + 0.1 / (1 + rank.get(each, 0)) for each in value.parameters} for base in (0.3, 0.7)
        ]
        value = [complex(value.bind(point)) for point in points]
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iufc":
        return str(value)
    # Another machine may round the last digit another way.
    return [f"{number + 0j:z.10g}" for number in numbers.ravel()]
