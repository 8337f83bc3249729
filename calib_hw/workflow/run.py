"""Collect what a job's folder lacks, then analyse it."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.data.store.store import Store
from calib_hw.job_file.job import JobSource, read_job
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.collect import collect
from calib_hw.jobs.cost import plan_shards
from calib_hw.jobs.lock import claim
from calib_hw.workflow.run_folder.paths import current_folder, has_open_jobs, next_folder

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService

    from calib_hw.workflow.run_folder.result import Result

log = logging.getLogger(__name__)


def run(
    job: JobSource,
    out: str | Path | None = None,
    *,
    service: QiskitRuntimeService | None = None,
    wait: bool = True,
    new: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """Run a job, or resume it, and write its calibration, summary and report.

    A run that stops short, as at its budget, returns a partial result whose ``complete`` is False.

    Args:
        job: A job file, or a dictionary of its tables, in which circuits and backends may be objects.
        out: The run folder. By default it is ``runs/<job name>``, or the newest dated folder beside it.
        service: For an IBM device, in place of the saved account.
        wait: On a device, False submits what it may and returns. A later call collects.
        new: Start a dated folder, on the circuits and qubits of the last run if there is one.
        progress: Called with the shots stored and the shots wanted.
    """
    parsed = read_job(job)
    # Imported only now, so that a mistake in the job file is reported at once.
    from calib_hw.workflow.run_folder.experiment import UncompiledExperiment, needs_backend

    uncompiled, table = UncompiledExperiment.of(parsed), parsed.tables.backend
    last = current_folder(parsed.name, out)
    if new and has_open_jobs(last):
        log.warning("%s has jobs in flight, so this continues it. Start the new run once they are in.", last)
        new = False
    folder, stream = next_folder(parsed.name, out) if new else (last, 0)
    experiment = uncompiled.continuing(last)
    backend = None
    if experiment is None or needs_backend(folder, uncompiled):
        backend = open_backend(table, service=service)
    if experiment is None:
        experiment = uncompiled.compiled(backend)
        # What the device would refuse is refused before there is a folder to bind the job to its mistake.
        for note in plan_shards(experiment, table, backend).notes:
            log.warning("%s", note)
    with claim(folder), Store(folder, create=True) as store:
        uncompiled.record(store, experiment, backend, stream)
        if new:
            log.warning("Started %s. To resume it, run the job without --new.", folder)
        collection = collect(store, experiment, table, backend, wait=wait, progress=progress)
        from calib_hw.workflow.replay import analyse_store

        result = analyse_store(store, reason=collection.reason)
        result.write()
    return result
