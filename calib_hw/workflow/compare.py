"""What changed between two runs of one sensor, or across many runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calib_hw.calibration.drift.compare_runs import Comparison, compare_runs
from calib_hw.calibration.saved_file import calibration_file
from calib_hw.data.store.loading import Origin, check_copy, read_dataset, sensor_circuit
from calib_hw.data.store.records import IDENTITY, QUBITS
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.verdict import Shown, Verdict
from calib_hw.workflow.estimate import load_calibration
from calib_hw.workflow.run_folder.paths import SUMMARY, has_store, read_note, run_folders

if TYPE_CHECKING:
    from calib_hw.workflow.series.series import Series

_SENSOR_FIELDS = ("sensor.probe", "sensor.qubits", "sensor.excitations")


@dataclass(frozen=True, eq=False, repr=False)
class Compared(Shown):
    """A `Comparison`, after what sets the two runs apart besides their counts."""

    comparison: Comparison
    notes: tuple[str, ...]

    @property
    def changed(self) -> bool:
        return self.comparison.changed

    def summary(self) -> dict[str, Any]:
        return {**self.comparison.summary(), "notes": self.notes}

    @property
    def banners(self) -> tuple[str, ...]:
        return self.notes

    @property
    def findings(self) -> Verdict:
        headline, *details = self.comparison.verdict
        return Verdict(headline, notes=tuple(details))


def compare(
    earlier: str | Path | Iterable[str | Path],
    later: str | Path | None = None,
    *more: str | Path,
    copy: int | None = None,
    against: str | Sequence[str] | None = None,
    out: str | Path | None = None,
) -> Compared | Series:
    """Compare run folders, given one by one or as a list. A folder of run folders stands for them all.

    Two sweeps are tested for a change, shot by shot, unless both were fitted or ``against`` is given. Any
    other folders give a `Series`, from the results that each run saved.

    Args:
        copy: Which copy of the sensor, where several ran.
        against: "time", or keys of the job such as "sensor.qubits". By default they are those that vary among
            size, probe, device and a study's own keys, and the time if none does.
        out: The folder in which a series writes comparison.html and comparison.json.
    """
    given = [earlier] if isinstance(earlier, str | Path) else earlier
    folders = [Path(folder) for folder in (*given, later, *more) if folder is not None]
    is_pair = len(folders) == 2 and not against and not any(map(_is_no_sweep, folders))
    if is_pair and not all(map(_is_fitted, folders)):
        return _compare_two(folders[0], folders[1], copy)
    series = _series(folders, against, copy)
    if is_pair:
        series = series.with_changes()
    return series.written(Path(out)) if out else series


def _is_no_sweep(folder: Path) -> bool:
    """Whether it holds other run folders, or a run that has no sweep, such as a signal's."""
    if not has_store(folder):
        return bool(run_folders(folder))
    with Store(folder) as store:
        return not any(sensor_circuit(setting.circuit) for setting in store.settings())


def _is_fitted(folder: Path) -> bool:
    """Whether its last analysis was the fit of a physical model, and no calibration."""
    summary = read_note(folder / SUMMARY)
    if not isinstance(summary, dict) or summary.get("calibration"):
        return False
    return bool(summary.get("fit") or summary.get("fits"))


def _series(folders: list[Path], against: str | Sequence[str] | None, copy: int | None) -> Series:
    # Imported only now, since two folders need neither pandas nor matplotlib.
    from calib_hw.workflow.series.against_job import against_job
    from calib_hw.workflow.series.against_time import against_time
    from calib_hw.workflow.series.saved_run import read_runs
    from calib_hw.workflow.series.series import require_some
    from calib_hw.workflow.study.folder import StudyNote

    skipped: dict[Path, str] = {}
    runs = read_runs(folders, skipped)
    require_some(runs, skipped)
    of_qubits = {any(value.qubits for value in run.values): run.folder for run in runs}
    if len(of_qubits) > 1 and not against:
        raise InputError(
            f"{of_qubits[True]} measured a signal and {of_qubits[False]} did not, so they have no number in "
            "common; give folders of one kind."
        )
    keys = [key.strip() for key in against.split(",")] if isinstance(against, str) else against
    jobs = [run.job for run in runs if "backend.name" in run.job]
    studied = (key for folder in folders for key in StudyNote.read(folder).keys)
    candidates = (*_SENSOR_FIELDS, "backend.name", *studied)
    keys = keys or [key for key in candidates if len({job.get(key) for job in jobs}) > 1]
    if not keys and not any(run.time for run in runs):
        keys = ["name"]
    if varied := [key for key in dict.fromkeys(keys) if key != "time"]:
        return against_job(runs, varied, skipped, copy)
    return against_time(runs, skipped, copy)


def _compare_two(earlier: Path, later: Path, copy: int | None) -> Compared:
    """On the range of the earlier run's calibration."""
    with Store(earlier) as old, Store(later) as new:
        datasets = [read_dataset(store, copy=check_copy(store, copy)) for store in (old, new)]
        notes = [
            *dict.fromkeys(Origin.of(old).banners + Origin.of(new).banners),
            *_differences(old, new, copy or 0),
        ]
    saved = any(calibration_file(earlier, index).is_file() for index in (None, copy))
    theta_range = load_calibration(earlier, copy=copy, updated=False).domain if saved else None
    return Compared(compare_runs(*datasets, theta_range=theta_range), tuple(notes))


def _differences(old: Store, new: Store, copy: int) -> list[str]:
    before, after = old.read(IDENTITY), new.read(IDENTITY)
    if not before or not after:
        return []
    for field in _SENSOR_FIELDS:
        if before[field] != after[field]:
            raise InputError(
                f"The runs differ in {field}, so they are two sensors; compare runs of one, or add --against "
                f"{field}."
            )
    for fields, store in ((before, old), (after, new)):
        fields["physical qubits"] = list(store.require(QUBITS)[copy])
    names = [name for name in before if name.startswith(("backend.", "physical"))]
    return [
        f"The runs differ in {name}: {before[name]}, then {after[name]}."
        for name in names
        if before[name] != after[name] and name not in ("backend.seed", "backend.qubits")
    ]
