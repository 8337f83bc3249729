"""`run` for a job with a ``[study]``: every combination under one budget, and then their comparison."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.data.store.store import Store
from calib_hw.errors import CalibError, InputError
from calib_hw.job_file.job import Job
from calib_hw.job_file.study import Study
from calib_hw.jobs.collect import Collection
from calib_hw.jobs.ibm.ledger import Ledger
from calib_hw.jobs.lock import claim
from calib_hw.parallel import spread
from calib_hw.workflow.run import analysed, check_rebuild, run_one
from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
from calib_hw.workflow.run_folder.keep_replayed import analysed_tables
from calib_hw.workflow.run_folder.paths import (
    STUDY,
    SUMMARY,
    current_folder,
    is_started,
    join_series,
    may_follow,
    next_folder,
    read_note,
    run_folders,
)
from calib_hw.workflow.series.saved_run import SavedRun
from calib_hw.workflow.study.folder import (
    Outcome,
    Runs,
    StudyNote,
    attempted,
    check_continues,
    note_on_device,
)
from calib_hw.workflow.study.result import StudyResult

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService

log = logging.getLogger(__name__)


def run_study(
    study: Study,
    out: str | Path | None,
    *,
    service: QiskitRuntimeService | None,
    wait: bool,
    new: bool,
    rebuild: bool,
    progress: Callable[[int, int], None] | None,
) -> StudyResult:
    """The arguments are those of `run`."""
    if rebuild:
        check_rebuild(new=new, simulated=all(job.tables.backend.simulated for job in study.jobs))
    last = current_folder(study.name, out)
    check_continues(last, study.keys)
    new = new and may_follow(last)
    folder = next_folder(study.name, out) if new else last
    runs, outcomes = _prepared(study, folder, check_stores=not rebuild)
    tally = _Tally(runs, progress)
    left = {path: each for path, each in runs.items() if path not in outcomes}
    if on_device := {path: each for path, each in left.items() if not each.job.tables.backend.simulated}:
        from calib_hw.workflow.study.on_device import accounts, collect_together, refuse_bought

        services = accounts(on_device, service)
        if out is None and not (new or rebuild or run_folders(folder)):
            refuse_bought(on_device, services)
    with claim(folder), _under_way(study, folder):
        if new:
            join_series(folder)
            log.warning("Started %s. To resume it, run the job without --new.", folder)
        if on_device and rebuild:
            for path, each in on_device.items():
                outcomes[path] = attempted(path, _rebuilt, each.job, path, services[path])
        elif on_device:
            ended = collect_together(
                on_device, services, study=folder, previous=last, wait=wait, progress=tally
            )
            outcomes |= {outcome.folder: outcome for outcome in ended}
        unfinished = {
            path: each.job
            for path, each in left.items()
            if path not in on_device or (not rebuild and _awaits_analysis(outcomes[path]))
        }
        reasons = [outcomes[path].reason if path in on_device else "" for path in unfinished]
        for outcome in _finished(unfinished, reasons):
            outcomes[outcome.folder] = outcome
            tally.update(outcome.folder)
        return StudyResult.written(study, folder, tuple(outcomes[folder / job.name] for job in study.jobs))


@contextmanager
def _under_way(study: Study, folder: Path) -> Iterator[None]:
    """Note the study in its folder. Until the block ends, ``--new`` continues it and starts no other."""
    names, budget = [job.name for job in study.jobs], study.max_qpu_seconds
    StudyNote.update(folder, keys=study.keys, runs=names, max_qpu_seconds=budget, unreported=True)
    try:
        yield
    except InputError:
        # As for a single run, a refusal counts as a report.
        StudyNote.update(folder, unreported=False)
        raise
    StudyNote.update(folder, unreported=False)


def _prepared(study: Study, folder: Path, *, check_stores: bool) -> tuple[Runs, dict[Path, Outcome]]:
    """The runs whose circuits can be built, and the outcomes of those that cannot, or are done already."""
    runs, outcomes = {}, {}

    def prepare(job: Job, path: Path) -> Outcome | None:
        runs[path] = UncompiledExperiment.of(job)
        is_done = check_stores and runs[path].continuing(path) and _is_done(job, path)
        return Outcome(path, "complete") if is_done else None

    for job in study.jobs:
        if outcome := attempted(path := folder / job.name, prepare, job, path):
            outcomes[path] = outcome
    if sum(each.state == "failed" for each in outcomes.values()) == len(study.jobs):
        first = next(iter(outcomes.values()))
        raise InputError(f"No run of the study can start. {first.folder.name}: {first.reason}")
    return runs, outcomes


def _is_done(job: Job, folder: Path) -> bool:
    """Whether the folder's results are for this very job, and no bill is outstanding."""
    try:
        saved = SavedRun.read(folder).summary["provenance"]["job"]
    except (CalibError, ValueError, LookupError, TypeError):
        return False
    with Store(folder) as store:
        return analysed_tables(saved) == analysed_tables(job.stored().tables) and not Ledger(store).reserved


def _awaits_analysis(collected: Outcome) -> bool:
    """A partial run is analysed too, as a tracked signal is all night, but only when it has new shots."""
    if collected.state != "partial" or not is_started(collected.folder):
        return collected.state == "complete"
    summary = read_note(collected.folder / SUMMARY)
    with Store(collected.folder) as store:
        return Collection.of(store).delivered > (summary["shots"]["delivered"] if summary else 0)


def _finished(jobs: Mapping[Path, Job], reasons: Sequence[str]) -> Iterator[Outcome]:
    """Simulate and analyse the runs, in parallel where that pays. ``reasons`` say why any lacks shots."""
    pieces = spread(_finish, list(jobs.values()), [path.resolve() for path in jobs], reasons)
    for (path, job), reason, outcome in zip(jobs.items(), reasons, pieces, strict=True):
        if outcome is None:
            log.warning("A worker cannot see %s, so this run is made here.", path.parent)
            outcome = _finish(job, path, reason)
        assert outcome
        yield replace(outcome, folder=path)


def _finish(job: Job, folder: Path, reason: str) -> Outcome | None:
    """None on a worker that does not share the runner's files."""
    if not (folder.parent / STUDY).exists():
        return None

    def work() -> Outcome:
        if job.tables.backend.simulated:
            run_one(job, folder)
        else:
            with claim(folder), Store(folder) as store:
                analysed(store, reason)
        return Outcome(folder, "complete")

    outcome = attempted(folder, work)
    # A run that lacks shots is still to be continued, whatever its analysis made of those that it has.
    return Outcome(folder, "partial", reason) if reason else outcome


def _rebuilt(job: Job, folder: Path, service: QiskitRuntimeService) -> Outcome:
    result = run_one(job, folder, service=service, wait=False, rebuild=True)
    note_on_device(folder)
    return Outcome(folder, "complete" if result.complete else "partial", result.collection.reason)


class _Tally:
    """Adds up the runs' progress, for the study's."""

    def __init__(self, runs: Runs, progress: Callable[[int, int], None] | None) -> None:
        self._progress = progress
        self._shots = {
            path: (0, sum(setting.shots for setting in run.settings)) for path, run in runs.items()
        }
        for path in runs:
            self._read(path)

    def __call__(self, folder: Path, stored: int, wanted: int) -> None:
        self._shots[folder] = stored, wanted
        if self._progress:
            self._progress(*map(sum, zip(*self._shots.values(), strict=True)))

    def update(self, folder: Path) -> None:
        self._read(folder)
        self(folder, *self._shots[folder])

    def _read(self, folder: Path) -> None:
        with suppress(CalibError), Store(folder) as store:
            shots = Collection.of(store)
            self._shots[folder] = shots.wanted - shots.missing, shots.wanted
