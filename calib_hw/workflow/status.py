"""Where a run stands, from its folder alone. It needs no network, and imports nothing slow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from calib_hw.data.store.records import RUNTIME
from calib_hw.data.store.store import Store
from calib_hw.jobs.collect import Collection
from calib_hw.jobs.ibm.ledger import DeviceJob, Ledger, State
from calib_hw.jobs.lock import is_claimed
from calib_hw.notebook import as_html
from calib_hw.wording import aligned, counted
from calib_hw.workflow.run_folder.paths import is_started, is_study, measurement_folders
from calib_hw.workflow.run_folder.saved_checks import SavedCheck, saved_checks

_RECENT = 3
_JOB_HEADER = ("Job", "State", "Shots", "QPU s", "Since (UTC)", "")


@dataclass(frozen=True)
class JobStatus:
    """One job on a device, as last seen.

    Attributes:
        job_id: None while it is unclear whether the job exists. The tag finds it in any case.
        state: The service's word while the job waits or runs, and otherwise the ledger's.
        qpu_seconds: As billed, or None until the service has said.
        max_qpu_seconds: The job's cap.
        since: When its state last changed.
    """

    job_id: str | None
    tag: str
    state: str
    shots: int
    qpu_seconds: float | None
    max_qpu_seconds: int
    since: datetime
    reason: str

    @property
    def cells(self) -> tuple[str, ...]:
        """Its row in a table of jobs."""
        seconds = f"<= {self.max_qpu_seconds}" if self.qpu_seconds is None else f"{self.qpu_seconds:.1f}"
        since = f"{self.since:%Y-%m-%d %H:%M}"
        return self.job_id or self.tag, self.state, f"{self.shots:,}", seconds, since, self.reason


@dataclass(frozen=True, repr=False)
class Status:
    """A run's progress.

    Attributes:
        running: Whether a runner holds the folder.
        qpu_seconds: Billed so far.
        reserved_qpu_seconds: The caps of the jobs that are not yet billed.
        max_qpu_seconds: The budget, on a device.
        measurements: The same for each store that `measure` made in the folder.
        last_check: What the last of them to finish found.
    """

    folder: Path
    complete: bool
    running: bool
    delivered: int
    wanted: int
    shards: int
    open_jobs: int
    qpu_seconds: float
    reserved_qpu_seconds: float
    max_qpu_seconds: float | None
    jobs: tuple[JobStatus, ...]
    measurements: tuple[Status, ...]
    last_check: SavedCheck | None = None

    _WORD_COLUMNS: ClassVar[tuple[int, ...]] = (0, 1, 4, 5)

    def _repr_html_(self) -> str:
        facts = [("Folder", self.folder), ("State", self._state), ("Shots", self._shots)]
        facts += [("QPU seconds", self._seconds)] * (self.max_qpu_seconds is not None)
        facts += [("Measurements", len(self.measurements))] * bool(self.measurements)
        return as_html(facts, self._table(), *self._remarks())

    def _table(self) -> list[list[str]]:
        return [[*_JOB_HEADER], *([*job.cells] for job in self.jobs)] if self.jobs else []

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    @property
    def _state(self) -> str:
        return "running" if self.running else "complete" if self.complete else "incomplete"

    @property
    def _shots(self) -> str:
        return f"{self.delivered:,} of {self.wanted:,} shots in {counted(self.shards, 'shard')}"

    @property
    def _seconds(self) -> str:
        used = f"{self.qpu_seconds:.1f} billed and {self.reserved_qpu_seconds:g} reserved"
        return f"{used}, of {self.max_qpu_seconds:g}"

    @property
    def spending(self) -> tuple[str, ...]:
        """A line on the budget, if a device is used."""
        return () if self.max_qpu_seconds is None else (f"QPU seconds: {self._seconds}.",)

    def _lines(self) -> Iterator[str]:
        yield f"{self.folder}: {self._state}, {self._shots}."
        yield from self.spending
        yield from aligned(self._table(), left=self._WORD_COLUMNS)
        if self.open_jobs and not self.running:
            yield "States are as last seen; the command that submitted the jobs also collects them."
        # A year of nightly checks would bury the rest, so only the last few and the unfinished ones show.
        earlier = self.measurements[:-_RECENT]
        if finished := sum(each.complete for each in earlier):
            yield f"Not shown: {counted(finished, 'earlier measurement')}, complete."
        yield from (repr(each) for each in earlier if not each.complete)
        yield from map(repr, self.measurements[-_RECENT:])
        yield from self._remarks()

    def _remarks(self) -> Iterator[str]:
        if check := self.last_check:
            yield f"Last check, {check.time:%Y-%m-%d %H:%M} UTC: {check.statement}"


def status(folder: str | Path) -> Status:
    """The progress of a run and of its measurements. Job states are those that a runner last saw."""
    if is_study(folder := Path(folder)):
        from calib_hw.workflow.study.status import study_status

        return study_status(folder)
    with Store(folder) as store, store.snapshot():
        collection, ledger = Collection.of(store), Ledger(store)
        shards, runtime = len(store.shards()), store.read(RUNTIME)
        budget = runtime.budget if runtime else None
    return Status(
        folder=folder,
        complete=collection.complete and shards > 0,
        running=is_claimed(folder),
        delivered=collection.delivered,
        wanted=collection.wanted,
        shards=shards,
        open_jobs=len(ledger.open),
        qpu_seconds=ledger.spent,
        reserved_qpu_seconds=ledger.reserved,
        max_qpu_seconds=budget,
        jobs=tuple(_job_status(job) for job in ledger.jobs if job.state is not State.VOID),
        measurements=tuple(map(status, filter(is_started, measurement_folders(folder)))),
        last_check=next(reversed(saved_checks(folder)), None),
    )


def _job_status(job: DeviceJob) -> JobStatus:
    state = job.status if job.state is State.SUBMITTED and job.status else job.state.value
    since = datetime.fromtimestamp(int(job.changed), UTC)
    return JobStatus(
        job.job_id, job.tag, state, job.order.executions, job.seconds, job.cap, since, job.reason
    )
