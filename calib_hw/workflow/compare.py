"""What changed between two runs of one sensor, or across many runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.kinds import kinds_in
from calib_hw.kinds.base import SENSOR_KEYS
from calib_hw.workflow.run_folder.paths import has_store, run_folders

if TYPE_CHECKING:
    from calib_hw.kinds.sweep.comparison import Compared
    from calib_hw.workflow.series.series import Series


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
    is_pair = len(folders) == 2 and not against and not any(map(_holds_runs, folders))
    if is_pair:
        with Store(folders[0]) as old, Store(folders[1]) as new:
            for kind in kinds_in(old):
                if kind.is_in(new) and (compared := kind.compare_counts(old, new, copy)):
                    return compared
    series = _series(folders, against, copy)
    if is_pair:
        series = series.with_changes()
    return series.written(Path(out)) if out else series


def _holds_runs(folder: Path) -> bool:
    return not has_store(folder) and bool(run_folders(folder))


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
    candidates = (*SENSOR_KEYS, "backend.name", *studied)
    keys = keys or [key for key in candidates if len({job.get(key) for job in jobs}) > 1]
    if not keys and not any(run.time for run in runs):
        keys = ["name"]
    if varied := [key for key in dict.fromkeys(keys) if key != "time"]:
        return against_job(runs, varied, skipped, copy)
    return against_time(runs, skipped, copy)
