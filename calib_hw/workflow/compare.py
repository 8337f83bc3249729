"""What changed between two runs of one sensor."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calib_hw.calibration.diagnostics.compare_runs import compare_runs
from calib_hw.calibration.diagnostics.run_differences import Comparison
from calib_hw.data.store.loading import check_copy, read_dataset
from calib_hw.data.store.origin import Origin
from calib_hw.data.store.records import IDENTITY, QUBITS
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.workflow.estimate import load_calibration
from calib_hw.workflow.run_folder.paths import calibration_file

_SENSOR_FIELDS = ("sensor.probe", "sensor.qubits", "sensor.excitations")


@dataclass(frozen=True, eq=False, repr=False)
class Compared:
    """A `Comparison`, after what sets the two runs apart besides their counts."""

    comparison: Comparison
    notes: tuple[str, ...]

    @property
    def changed(self) -> bool:
        return self.comparison.changed

    def summary(self) -> dict[str, Any]:
        return {**self.comparison.summary(), "notes": self.notes}

    def __repr__(self) -> str:
        return "\n".join((*self.notes, *self.comparison.verdict))


def compare(earlier: str | Path, later: str | Path, *, copy: int | None = None) -> Compared:
    """Compare two run folders, on the range of the earlier one's calibration."""
    with Store(earlier) as old, Store(later) as new:
        datasets = [read_dataset(store, copy=check_copy(store, copy)) for store in (old, new)]
        notes = [
            *dict.fromkeys(Origin.of(old).banners + Origin.of(new).banners),
            *_differences(old, new, copy or 0),
        ]
    saved = any(calibration_file(Path(earlier), index).is_file() for index in (None, copy))
    theta_range = load_calibration(earlier, copy=copy).domain if saved else None
    return Compared(compare_runs(*datasets, theta_range=theta_range), tuple(notes))


def _differences(old: Store, new: Store, copy: int) -> list[str]:
    before, after = old.read(IDENTITY), new.read(IDENTITY)
    if not before or not after:
        return []
    for field in _SENSOR_FIELDS:
        if before[field] != after[field]:
            raise InputError(f"The runs differ in {field}, so they are two sensors; compare runs of one.")
    for fields, store in ((before, old), (after, new)):
        fields["physical qubits"] = list(store.require(QUBITS)[copy])
    names = [name for name in before if name.startswith(("backend.", "physical"))]
    return [
        f"The runs differ in {name}: {before[name]}, then {after[name]}."
        for name in names
        if before[name] != after[name] and name not in ("backend.seed", "backend.qubits")
    ]
