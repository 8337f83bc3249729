"""Collect what a job's folder lacks, then analyse it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.job_file.job import JobSource, read_job
from calib_hw.job_file.study import read_study

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService

    from calib_hw.workflow.run_folder.result import Result
    from calib_hw.workflow.study.result import StudyResult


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
    study = read_study(job)
    parsed = study.jobs[0] if study else read_job(job)
    # Imported only now, so that a mistake in the job file is reported at once.
    from calib_hw.jobs.ibm.connections import Connections
    from calib_hw.workflow.run_folder.dictionary_jobs import named_apart, study_named_apart
    from calib_hw.workflow.run_folder.experiment import UncompiledExperiment
    from calib_hw.workflow.run_folder.one_run import RunOptions, run_one

    options = RunOptions(Connections(service), wait, new, rebuild, progress)
    is_unnamed = isinstance(job, Mapping) and out is None
    if study:
        from calib_hw.workflow.study.run import run_study

        return run_study(study_named_apart(study) if is_unnamed else study, out, options)
    uncompiled = UncompiledExperiment.of(parsed)
    return run_one(named_apart(uncompiled) if is_unnamed else uncompiled, out, options)
