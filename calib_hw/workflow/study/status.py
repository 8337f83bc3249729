"""Where a study stands, from its folder alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from calib_hw.jobs.lock import is_claimed
from calib_hw.wording import counted
from calib_hw.workflow.run_folder.paths import is_started, run_folders
from calib_hw.workflow.status import Status, status
from calib_hw.workflow.study.folder import StudyNote

_SUMS = ("delivered", "wanted", "shards", "open_jobs", "qpu_seconds", "reserved_qpu_seconds")


@dataclass(frozen=True, repr=False)
class StudyStatus(Status):
    """The sums over a study's runs.

    Attributes:
        runs: Each run by its name, or None if it has not started.
        failed: Why each run failed, when it was last tried.
    """

    runs: Mapping[str, Status | None] = field(default_factory=dict)
    failed: Mapping[str, str] = field(default_factory=dict)

    _WORD_COLUMNS = (0, 1)

    @property
    def _shots(self) -> str:
        return f"{self.delivered:,} shots in {counted(len(self.runs), 'run')}"

    def _table(self) -> list[list[str]]:
        return [["Run", "State", "Shots", "Open jobs", "QPU s"], *map(self._row, self.runs)]

    def _remarks(self) -> Iterator[str]:
        return (f"Failed, {name}: {reason}" for name, reason in self.failed.items())

    def _row(self, name: str) -> list[str]:
        if not (run := self.runs[name]):
            return [name, "failed" if name in self.failed else "not started", "", "", ""]
        state = "failed" if name in self.failed else "complete" if run.complete else "incomplete"
        return [
            name,
            state,
            f"{run.delivered:,} of {run.wanted:,}",
            str(run.open_jobs),
            f"{run.qpu_seconds:.1f}",
        ]


def study_status(folder: Path) -> StudyStatus:
    """Runs whose values the job file lists no more are shown too, since they spent from the same budget."""
    note = StudyNote.read(folder)
    names = dict.fromkeys([*note.runs, *(run.name for run in run_folders(folder))])
    runs = {name: status(folder / name) if is_started(folder / name) else None for name in names}
    started = [run for run in runs.values() if run]
    sums: dict[str, Any] = {name: sum(getattr(run, name) for run in started) for name in _SUMS}
    return StudyStatus(
        folder=folder,
        complete=not note.failed and all((run := runs[name]) and run.complete for name in note.runs),
        running=is_claimed(folder),
        max_qpu_seconds=note.max_qpu_seconds if note.on_device else None,
        jobs=tuple(job for run in started for job in run.jobs),
        measurements=(),
        runs=runs,
        failed=note.failed,
        **sums,
    )
