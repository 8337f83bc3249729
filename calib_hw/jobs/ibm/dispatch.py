"""The loop on a device: follow the open jobs, submit what is missing and affordable, wait, and again."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing
from itertools import takewhile

from qiskit_ibm_runtime import IBMBackend

from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import Experiment
from calib_hw.data.store.records import HALT, RUNTIME, RuntimeSettings
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.ledger import Ledger, State
from calib_hw.jobs.ibm.limits import budget_for, check_job, pubs_of
from calib_hw.jobs.ibm.submission import Submitter
from calib_hw.jobs.ibm.tracking import Tracker
from calib_hw.jobs.ibm.transport import ServiceFault

log = logging.getLogger(__name__)


class Dispatcher:
    """Collects on a device. All that it knows between two rounds is in the store's ledger."""

    def __init__(
        self, store: Store, experiment: Experiment, table: BackendTable, backend: IBMBackend
    ) -> None:
        self._store, self._experiment, self._table, self._backend = store, experiment, table, backend
        self._settings, self._ledger = store.settings(), Ledger(store)
        limits = table.limits.model_dump()
        store.write(RUNTIME, RuntimeSettings(table.max_qpu_seconds, limits, experiment.qubits, table.mode))
        self._tracker = Tracker(self._ledger, backend.service)
        self._budget = budget_for(experiment, self._settings, table, backend)

    def run(self, report: Callable[[Ints], None], *, wait: bool) -> str:
        """Go on until nothing is left to wait for. Returns why shots may still be missing."""
        limits = self._table.limits
        # A cron job that calls every hour is not somebody who has read the reason and wants another try.
        if (halt := self._store.read(HALT)) and not wait:
            self._tracker.halt = f"{halt} Only a run without --no-wait submits again."
        elif halt:
            self._store.write(HALT, None)
        idle_rounds, fault_began, said = 0, None, set[str]()
        while True:
            stored = len(self._store.shards())
            faults = self._round()
            report(self._store.delivered())
            for message in {str(fault) for fault in faults} - said:
                log.warning("%s.", message)
            said = {str(fault) for fault in faults}
            if self._tracker.halt:
                return self._tracker.halt
            fault_began = (fault_began or time.monotonic()) if faults else None
            lasting = fault_began and time.monotonic() - fault_began > limits.outage_seconds
            if final := [fault for fault in faults if lasting or not wait or not fault.transient]:
                return final[0].explained
            if not wait or not (faults or self._worth_waiting()):
                return self._standing()
            idle_rounds = 0 if len(self._store.shards()) > stored else idle_rounds + 1
            time.sleep(limits.pause(idle_rounds, faulty=bool(faults)))

    def _round(self) -> list[ServiceFault]:
        faults = []
        try:
            faults = self._tracker.follow()
            self._tracker.cancel_surplus()
            if not self._tracker.halt:
                self._submit_missing()
        except ServiceFault as fault:
            faults.append(fault)
        except InputError as error:
            if not self._ledger.jobs:
                raise
            # The device or the account has changed under a run whose shots still deserve their report.
            self._tracker.halt = str(error)
        return faults

    def _submit_missing(self) -> None:
        with closing(Submitter(self._ledger, self._table, self._backend)) as submitter:
            while (missing := self._ledger.unordered()).any() and not self._held_back():
                if not (quote := self._budget.afford(missing, self._ledger.jobs, pilot=self._unproved())):
                    return
                check_job(self._experiment, self._settings, quote.order, self._table, self._backend)
                if submitter.service.exhausted():
                    self._tracker.halt = "The instance has used up its QPU time; run again when it has more."
                    return
                pubs = pubs_of(self._experiment, self._settings, quote.order)
                submitter.submit(pubs, quote, attempt=self._attempt())

    def _attempt(self) -> int:
        since_success = takewhile(lambda job: job.state is not State.STORED, reversed(self._ledger.jobs))
        return 1 + max((job.attempt for job in since_success if job.failed), default=0)

    def _unproved(self) -> bool:
        return self._table.pilot and not any(job.state is State.STORED for job in self._ledger.jobs)

    def _held_back(self) -> bool:
        """Jobs go one at a time until one has come back whole, at the start and after a failure."""
        unclear = any(job.state is State.INTENDED for job in self._ledger.jobs)
        return bool(self._ledger.open) and (unclear or self._unproved() or self._attempt() > 1)

    def _worth_waiting(self) -> bool:
        """For an open job; for budget that is only reserved; and briefly, for the last bills."""
        limits, jobs = self._table.limits, self._ledger.jobs
        if self._ledger.unordered().any():
            waits = [limits.doubt_seconds + limits.poll_seconds - job.age for job in jobs if job.reserved]
        else:
            waits = [2 * limits.poll_seconds - job.age for job in jobs if job.reserved and job.job_id]
        return bool(self._ledger.open) or max(waits, default=0) > 0

    def _standing(self) -> str:
        ledger, unsent = self._ledger, self._ledger.unordered().sum()
        if jobs := len(ledger.open):
            rest = f" and to submit the other {unsent:,} shots" if unsent else ""
            if unsent and self._unproved():
                rest += " (pilot = false under [backend] submits all at once)"
            some = "1 job is" if jobs == 1 else f"{jobs} jobs are"
            return f"{some} open on {self._table.device}; run again later to collect{rest}."
        return (
            f"The budget of {self._table.max_qpu_seconds:g} QPU seconds has no room for another job "
            f"({ledger.spent:.1f} billed, {ledger.reserved:g} awaiting a bill); "
            f"raise max_qpu_seconds to take the other {unsent:,} shots."
        )
