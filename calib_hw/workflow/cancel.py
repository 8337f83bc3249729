"""Cancelling a run's open jobs, while keeping what has finished."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

from calib_hw.data.store.records import RUNTIME
from calib_hw.data.store.store import Store
from calib_hw.job_file.backend import Limits
from calib_hw.jobs.ibm.ledger import Ledger
from calib_hw.jobs.lock import claim
from calib_hw.workflow.status import Status, status

if TYPE_CHECKING:
    from qiskit_ibm_runtime import QiskitRuntimeService

_ROUNDS = 5


def cancel(folder: str | Path, *, service: QiskitRuntimeService | None = None) -> Status:
    """Cancel the open jobs of a run and of its measurements. Running again orders their shots anew.

    A job that has already finished, or that finishes before the service can stop it, is stored.
    """
    before = status(folder)
    for part in (before, *before.measurements):
        if any(job.qpu_seconds is None for job in part.jobs):
            with claim(part.folder), Store(part.folder) as store:
                _cancel_jobs(Ledger(store), service)
    return status(folder)


def _cancel_jobs(ledger: Ledger, service: QiskitRuntimeService | None) -> None:
    from calib_hw.jobs.ibm.client import open_service, resumable
    from calib_hw.jobs.ibm.tracking import Tracker

    limits = Limits(**ledger.store.require(RUNTIME).limits)
    with resumable():
        tracker = Tracker(ledger, service or open_service(ledger.jobs[-1].instance, limits))
        # A search may turn up a job to cancel, and a cancellation takes a moment to show.
        tracker.follow()
        for idle_rounds in range(_ROUNDS):
            if not ledger.open:
                return
            faults = tracker.cancel_all()
            time.sleep(limits.pause(idle_rounds))
            faults += tracker.follow()
        if faults and ledger.open:
            raise faults[0]
