"""Cancelling a run's open jobs, while keeping what has finished."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.data.store.records import LATER_SHOTS, RUNTIME
from calib_hw.data.store.store import Store
from calib_hw.errors import CalibError
from calib_hw.job_file.backend import Limits
from calib_hw.jobs.ibm.ledger import Ledger
from calib_hw.jobs.lock import StoppedError, busy_error, claim, is_claimed
from calib_hw.workflow.run_folder.paths import is_started, is_study, measurement_folders, run_folders
from calib_hw.workflow.status import Status, status

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService

_POLLS = 6


def cancel(folder: str | Path, *, service: QiskitRuntimeService | None = None) -> Status:
    """Cancel the open jobs of a run or a study, and of its measurements. Running again orders them anew.

    A job that has already finished, or that finishes before the service can stop it, is stored.
    """
    failures = []
    runs = run_folders(Path(folder)) if is_study(Path(folder)) else [Path(folder)]
    for part in (part for run in runs for part in (run, *measurement_folders(run))):
        try:
            if is_started(part):
                _cancel_in(part, service)
        except StoppedError:
            raise
        except CalibError as error:
            # The other stores' jobs must be stopped all the same.
            failures.append(error)
    if failures:
        raise failures[0]
    return status(folder)


def _cancel_in(folder: Path, service: QiskitRuntimeService | None) -> None:
    with Store(folder) as store:
        if store.read(RUNTIME) and store.read(LATER_SHOTS) and is_claimed(folder):
            # Between two readings no job is open, so there is nothing to cancel, and yet more will be bought.
            raise busy_error(folder)
        if Ledger(store).reserved:
            with claim(folder):
                _cancel_jobs(Ledger(store), service)


def _cancel_jobs(ledger: Ledger, service: QiskitRuntimeService | None) -> None:
    from calib_hw.jobs.ibm.client import open_service, resumable
    from calib_hw.jobs.ibm.tracking import Tracker

    limits = Limits(**ledger.store.require(RUNTIME).limits)
    with resumable():
        tracker = Tracker(ledger, service or open_service(ledger.jobs[-1].instance, limits))
        # Cancelling comes first, since a job may start while results are fetched. A search may then turn up
        # another to cancel, and a cancellation takes a moment to show.
        for idle_polls in range(_POLLS):
            faults = tracker.cancel_all() + tracker.follow()
            if not ledger.open:
                return
            time.sleep(limits.pause(idle_polls))
        if faults:
            raise faults[0]
