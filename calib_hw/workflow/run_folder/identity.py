"""What makes two jobs the same run, so that their counts may be pooled."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from calib_hw.circuits.device.properties import device_errors, edits, has_own_noise
from calib_hw.circuits.digests import DIGEST, circuits_digest, digest
from calib_hw.data.planted import NOTHING
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.job_file.job import Job
from calib_hw.jobs.measured_device import Survey
from calib_hw.kinds.base import Part

_WORDS = {"circuits": "list of circuits, which the probe, [grid] and fisher.methods decide,"}


def identity(job: Job, parts: Iterable[Part], circuits: Iterable[str]) -> dict[str, Any]:
    """The fields that may not change, by their names in the job file.

    A built-in probe counts by its name, so that a run outlives a release with a shorter circuit for it.
    A user's circuit counts by its gates, so that its file may move.
    """
    fields: dict[str, Any] = {}
    tables, sensors = job.tables, job.sensors
    if table := tables.sensor:
        fields["sensor.probe"] = table.built_in or circuits_digest(
            sensors[name].circuit for name in sorted(sensors)
        )
        fields["sensor.qubits"] = max(sensor.circuit.num_qubits for sensor in sensors.values())
        if table.qubits == "best":
            # The best size changes with the device's errors, and a run keeps the one that it began with.
            fields["sensor.qubits"] = table.qubits
        fields |= {f"sensor.{key}": getattr(table, key) for key in ("excitations", "copies", "spacing")}
    for part in parts:
        fields |= part.identity()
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
    # Only some runs have the last four fields.
    for field in (*stored, "sensor.probe", "signal.quantity", "backend.planted", "backend.wander"):
        if wanted.get(field) != (before := stored.get(field)):
            change = f"was {json.dumps(before)} and is now {json.dumps(wanted.get(field))}"
            raise InputError(
                f"{folder} holds another experiment: its {_WORDS.get(field, field)} "
                f"{'has changed' if DIGEST in change else change}. Change it back, or give another --out."
            )


def _noise_digest(table: BackendTable) -> str | None:
    """A simulator that a user built or edited is known by its noise, as its name does not tell that.

    So is one that a survey describes. On a real device a survey only places the circuits, once.
    """
    surveyed = Survey.read(table.measured).errors if table.simulated and table.measured else NOTHING
    measured = getattr(table.name, "measured", NOTHING).overlaid(surveyed)
    reported = _reported_digest(table)
    return reported if measured == NOTHING else digest([reported, measured.provenance()])


def _reported_digest(table: BackendTable) -> str | None:
    backend = getattr(table.name, "snapshot", table.name)
    if isinstance(backend, str) or not table.simulated:
        return None
    if table.device.startswith("fake_"):
        return digest(edited) if (edited := edits(backend)) else None
    if not has_own_noise(backend):
        return digest(device_errors(backend.target, range(backend.num_qubits)))
    errors = backend.options.noise_model.to_dict(serializable=True)["errors"]
    return digest([{key: value for key, value in error.items() if key != "id"} for error in errors])
