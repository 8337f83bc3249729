"""Collect what a job's folder lacks, then analyse it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calib_hw.data.store.records import TAGS, UNREPORTED
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.job import JobSource, read_job
from calib_hw.job_file.study import read_study
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.collect import Collection, collect
from calib_hw.jobs.cost import plan_shards
from calib_hw.jobs.lock import claim
from calib_hw.workflow.run_folder.earlier_runs import EarlierRuns, lost_store_error
from calib_hw.workflow.run_folder.paths import (
    current_folder,
    join_series,
    may_follow,
    next_folder,
    random_stream,
    refuse_study,
    save_tags,
    was_used,
)

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_ibm_runtime import QiskitRuntimeService

    from calib_hw.data.experiment import Experiment
    from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
    from calib_hw.workflow.run_folder.result import Result
    from calib_hw.workflow.study.result import StudyResult

log = logging.getLogger(__name__)


def run(
    job: JobSource,
    out: str | Path | None = None,
    *,
    service: QiskitRuntimeService | None = None,
    wait: bool = True,
    new: bool = False,
    rebuild: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Result | StudyResult:
    """Run a job, or resume it, and write its calibration, summary and report.

    A run that stops short, as at its budget, returns a partial result whose ``complete`` is False.
    A job with a ``[study]`` runs every combination, and returns a `StudyResult`.

    Args:
        job: A job file, or a dictionary of its tables, in which circuits and backends may be objects.
        out: The run folder. By default it is ``runs/<job name>``, or the newest dated folder beside it.
        service: For an IBM device, in place of the saved account.
        wait: On a device, False submits what it may and returns. A later call collects.
        new: Start a dated folder, on the circuits and qubits of the last run if there is one.
        rebuild: Make a lost or damaged store anew from the jobs that IBM holds. Nothing is bought.
        progress: Called with the shots stored and the shots wanted.
    """
    options: dict[str, Any] = {"service": service, "wait": wait, "new": new, "rebuild": rebuild}
    if study := read_study(job):
        from calib_hw.workflow.run_folder.dictionary_jobs import study_named_apart
        from calib_hw.workflow.study.run import run_study

        if isinstance(job, Mapping) and out is None:
            study = study_named_apart(study)
        return run_study(study, out, progress=progress, **options)
    return run_one(job, out, progress=progress, **options)


def run_one(
    job: JobSource,
    out: str | Path | None,
    *,
    service: QiskitRuntimeService | None = None,
    wait: bool = True,
    new: bool = False,
    rebuild: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """`run`, for a job with no ``[study]``."""
    parsed = read_job(job)
    # Imported only now, so that a mistake in the job file is reported at once.
    from calib_hw.workflow.run_folder.dictionary_jobs import named_apart
    from calib_hw.workflow.run_folder.experiment import UncompiledExperiment

    uncompiled, table = UncompiledExperiment.of(parsed), parsed.tables.backend
    if isinstance(job, Mapping) and out is None:
        uncompiled = named_apart(uncompiled)
    if rebuild:
        check_rebuild(new=new, simulated=table.simulated)
    with ExitStack() as held:
        with nullcontext() if table.simulated else EarlierRuns.held(uncompiled) as earlier:
            if earlier and rebuild:
                from calib_hw.jobs.ibm.client import patiently, service_for
                from calib_hw.workflow.run_folder.rebuild import rebuild_store

                service = patiently(lambda: service_for(table, service), table.limits)
                with claim(folder := current_folder(uncompiled.job.name, out)):
                    rebuild_store(folder, uncompiled, earlier, service)
            store, experiment, backend = held.enter_context(started(uncompiled, out, earlier, service, new))
        collection = collect(
            store,
            experiment,
            table,
            backend,
            rounds=uncompiled.rounds(experiment),
            service=service,
            wait=wait,
            buy=not rebuild,
            progress=progress,
        )
        return analysed(store, collection.reason)


def check_rebuild(*, new: bool, simulated: bool) -> None:
    if new or simulated:
        raise InputError(
            "--rebuild fetches a run's jobs from an IBM device; give it such a job, without --new."
        )


def analysed(store: Store, reason: str = "") -> Result:
    """Analyse a run's shots, and write the results in its folder. ``reason`` says why any are missing."""
    from calib_hw.workflow.replay import analyse_store
    from calib_hw.workflow.run_folder.keep_replayed import write_beside_replayed

    result = analyse_store(store, reason=reason)
    write_beside_replayed(result, store)
    return result


@contextmanager
def started(
    uncompiled: UncompiledExperiment,
    out: str | Path | None,
    earlier: EarlierRuns | None,
    service: QiskitRuntimeService | None,
    new: bool,
    like: Path | None = None,
) -> Iterator[tuple[Store, Experiment, BackendV2 | None]]:
    """Choose the folder, hold it, and record the job in its store. ``earlier`` is None on a simulator.

    A run that starts afresh takes the circuits and qubits of the one in ``like``, if there is one.
    """
    name, table = uncompiled.job.name, uncompiled.job.tables.backend
    last = current_folder(name, out)
    refuse_study(last)
    new = new and may_follow(last)
    folder = next_folder(name, out) if new else last
    experiment, backend = uncompiled.continuing(last), None
    if experiment is None:
        if earlier and not new and was_used(folder):
            raise lost_store_error(folder)
        backend = open_backend(table, service=service)
        if earlier and not new and out is None:
            earlier.refuse_another(backend, table.limits)
        experiment = (like and uncompiled.continuing(like)) or uncompiled.compiled(backend)
    elif new:
        backend = open_backend(table, service=service)
    if new or not was_used(folder):
        # What the device would refuse is refused before there is a folder to bind the job to its mistake.
        for note in plan_shards(experiment, table, backend).notes:
            log.warning("%s", note)
    with claim(folder), Store(folder, create=True) as store:
        if new:
            join_series(folder)
        if backend is None and uncompiled.needs_backend(store):
            backend = open_backend(table, service=service)
        if earlier:
            earlier.add(folder)
        with store.transaction():
            uncompiled.record(store, experiment, backend, random_stream(folder))
            if earlier:
                store.write(TAGS, earlier.tags_for(folder, store.read(TAGS)))
                store.write(UNREPORTED, not Collection.of(store).complete or bool(store.read(UNREPORTED)))
        if earlier:
            save_tags(folder, store.require(TAGS))
        if new:
            log.warning("Started %s. To resume it, run the job without --new.", folder)
        try:
            yield store, experiment, backend
        except InputError:
            # A refusal counts as a report. Otherwise one night's dead sensor would block every later --new.
            store.write(UNREPORTED, None)
            raise
        store.write(UNREPORTED, None)
