"""Cancelling a run's open jobs, while keeping what has finished."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.data.store.store import Store
from calib_hw.errors import CalibError
from calib_hw.jobs.ibm.account import Account
from calib_hw.jobs.ibm.connections import Connections
from calib_hw.jobs.ibm.ledger import DeviceJob, Ledger
from calib_hw.jobs.ibm.listing import jobs_tagged
from calib_hw.jobs.lock import StoppedError
from calib_hw.workflow.run_folder.budgets import account_in
from calib_hw.workflow.run_folder.open_jobs import cancel_run, cancel_unheld, service_in
from calib_hw.workflow.run_folder.paths import is_started, is_study, measurement_folders, runs_in
from calib_hw.workflow.run_folder.status import Status
from calib_hw.workflow.status import status

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService

log = logging.getLogger(__name__)


def cancel(folder: str | Path, *, service: QiskitRuntimeService | None = None) -> Status:
    """Cancel the open jobs of a run or a study, and of its measurements. Running again orders them anew.

    IBM is asked for them, so those that the folder has no record of are stopped too. A job that has already
    finished, or that finishes before the service can stop it, is stored.
    """
    folder = Path(folder)
    connections = Connections(service)
    failures: list[CalibError] = []
    held: list[DeviceJob] = []
    places = [place for run in runs_in(folder) for place in measurement_folders(run)]
    account = account_in(folder)
    with _deferred(failures):
        _cancel_budget(folder, account, connections, held, failures)
    for place in places:
        with _deferred(failures):
            # A year of finished checks need not be asked for one by one: the search below covers them.
            if is_started(place) and not _is_settled(place):
                _cancel_budget(place, account_in(place), connections, held, failures)
    if account:
        with _deferred(failures):
            _cancel_other_measurements(account, connections, held)
    if failures:
        raise failures[0]
    return status(folder)


@contextmanager
def _deferred(failures: list[CalibError]) -> Iterator[None]:
    """Whatever fails, the other jobs must be stopped all the same."""
    try:
        yield
    except StoppedError:
        raise
    except CalibError as error:
        failures.append(error)


def _is_settled(run: Path) -> bool:
    with Store(run) as store:
        return not Ledger(store).reserved


def _cancel_budget(
    folder: Path,
    account: Account | None,
    connections: Connections,
    held: list[DeviceJob],
    failures: list[CalibError],
) -> None:
    """``held`` gains the jobs that the budget's stores follow."""
    runs = runs_in(folder)
    if account is None and all(_is_settled(run) for run in runs if is_started(run)):
        return
    service = service_in(folder, account, connections)
    if account:
        with _deferred(failures):
            connections.patiently(account.reconcile, service)
    for run in runs:
        with _deferred(failures):
            if is_started(run):
                with Store(run) as store:
                    held += Ledger(store).jobs
                cancel_run(run, account, service)
    if account:
        # One run of a study shares its budget with the others, whose jobs are not its own to cancel.
        own_runs = {tags.run for tags in account.runs.values()}
        unheld = [job for job in account.beyond(held) if is_study(folder) or job.tags.run in own_runs]
        if still_open := [job for job in unheld if job.open]:
            cancel_unheld(still_open, service)
            connections.patiently(account.reconcile, service)
        for job in unheld:
            if job.job_id is None:
                log.warning("IBM may yet list a job tagged %s; cancel again in a few minutes.", job.tag)
        account.save()


def _cancel_other_measurements(account: Account, connections: Connections, held: list[DeviceJob]) -> None:
    """Those whose stores are lost, or that were begun after the copy that this folder is."""
    service = service_in(account.folder, account, connections)
    ids = {job.job_id for job in held}
    for tags in account.runs.values():
        jobs = connections.patiently(partial(jobs_tagged, tags.of_measurements), service)
        cancel_unheld([job for job in jobs if job.open and job.job_id not in ids], service)
