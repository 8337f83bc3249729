"""The loop on a device: follow the open jobs, submit what is missing and affordable, wait, and again."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

import numpy as np
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService

from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import Experiment, only_round
from calib_hw.data.store.records import HALT, LATER_SHOTS, RUNTIME, TAGS, RuntimeSettings
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.budget import SharedBudget
from calib_hw.jobs.ibm.client import Service, instance_of, load_device, service_for
from calib_hw.jobs.ibm.faulty_parts import faulty_parts, without_copies
from calib_hw.jobs.ibm.ledger import Ledger, State
from calib_hw.jobs.ibm.limits import budget_for, left_out_now
from calib_hw.jobs.ibm.manifest import adopt_jobs
from calib_hw.jobs.ibm.spared_options import sparing
from calib_hw.jobs.ibm.submission import Submitter, close_batch
from calib_hw.jobs.ibm.tracking import Tracker
from calib_hw.jobs.ibm.transport import ServiceFault, logged

# A large device's calibration is a megabyte, and changes a few times a day.
_POLLS_BETWEEN_CHECKS = 20

log = logging.getLogger(__name__)


class Dispatcher:
    """Collects on a device. All that it knows between two polls is in the store's ledger.

    The device is opened only to submit, so that finished jobs are collected though it has been retired.
    """

    def __init__(
        self,
        store: Store,
        experiment: Experiment,
        table: BackendTable,
        backend: IBMBackend | None,
        service: QiskitRuntimeService | None,
        *,
        wait: bool,
        shared: SharedBudget | None = None,
    ) -> None:
        self._store, self._ledger, self._experiment, self._wait = store, Ledger(store), experiment, wait
        self._table, self._left_off = sparing(table, experiment)
        self._backend, self._service = backend, backend.service if backend else service
        self._shared = shared or SharedBudget()
        self._shared.jobs[store.folder] = self._ledger.jobs
        self._halt = ""  # Why no more is submitted for now.
        self._seconds_left = math.inf  # The instance's QPU time.
        self._compared = False  # Whether IBM's list of the run's jobs was compared with the ledger.
        self._next_check = -math.inf
        self._said_left_out: set[int] = set()
        earlier = store.read(RUNTIME) if self._ledger.jobs else None
        runtime = RuntimeSettings(
            budget=table.max_qpu_seconds,
            limits=table.limits.model_dump(),
            qubits=experiment.qubits,
            mode=table.mode,
            left_off=earlier.left_off if earlier else self._left_off,
        )
        store.write(RUNTIME, runtime)

    def run(self, report: Callable[[Ints], None], *, buy: bool = True) -> Generator[float, None, str]:
        """Go on until nothing is left to wait for, yielding each pause. Returns why shots may be missing."""
        limits = self._table.limits
        if not buy:
            self._halt = "Nothing was bought; run the job again to collect the rest."
        # A cron job that calls every hour is not somebody who has read the reason and wants another try.
        elif (halt := self._store.read(HALT)) and not self._wait:
            self._halt = f"{halt} Only a run without --no-wait submits again."
        elif halt:
            self._store.write(HALT, None)
        idle_polls, fault_began, said = 0, None, set[str]()
        while True:
            stored = len(self._store.shards())
            faults = self._poll()
            report(self._store.delivered())
            for message in {str(fault) for fault in faults} - said:
                log.warning("%s.", message)
            said = {str(fault) for fault in faults}
            if self._halt:
                log.info("Stopped: %s", self._halt)
                return self._halt
            # An outage is waited out for shots, and not for a bill alone.
            patient = self._wait and bool(self._ledger.open or self._store.missing().any())
            fault_began = (fault_began or time.monotonic()) if faults else None
            lasting = fault_began and time.monotonic() - fault_began > limits.outage_seconds
            if final := [fault for fault in faults if lasting or not patient or not fault.transient]:
                return final[0].explained
            if not self._wait or not (faults or self._worth_waiting()):
                return self._standing()
            idle_polls = 0 if len(self._store.shards()) > stored else idle_polls + 1
            yield limits.pause(idle_polls, faulty=bool(faults))

    def catch_up(self) -> bool:
        """Take back any jobs that IBM holds and a restored store lacks. Returns whether there were any.

        A failure is left for `run` to meet again, since it submits nothing until this has succeeded.
        """
        later = self._store.read(LATER_SHOTS)
        if not (later or self._ledger.unordered().any()):
            return False
        with logged(), suppress(InputError):
            return self._adopt(self._open_device()[1])
        return False

    @cached_property
    def _account(self) -> QiskitRuntimeService:
        return service_for(self._table, self._service)

    def _open_device(self) -> tuple[IBMBackend, Service]:
        self._backend = self._backend or load_device(self._table, self._account)
        return self._backend, Service(self._account, instance_of(self._backend), self._table.limits)

    def _adopt(self, service: Service) -> bool:
        """Whether IBM's list of the run's jobs adds any to the ledger. The list is asked for only once."""
        if self._compared or not (tags := self._store.read(TAGS)):
            return False
        adopted = adopt_jobs(self._ledger, service, tags.run)
        self._compared = True
        return adopted > 0

    def _poll(self) -> list[ServiceFault]:
        faults = []
        try:
            faults = self._follow()
            if not self._halt and self._ledger.unordered().any():
                backend, service = self._open_device()
                if self._adopt(service):
                    faults += self._follow()
                self._submit_missing(backend, service)
            if not self._halt:
                self._stop_if_stalled()
        except ServiceFault as fault:
            faults.append(fault)
        except InputError as error:
            if not self._ledger.jobs:
                raise
            # The device or the account has changed under a run whose shots still deserve their report.
            self._halt = str(error)
        return faults

    def _follow(self) -> list[ServiceFault]:
        tracker = Tracker(self._ledger, self._account)
        faults = tracker.follow()
        self._halt = self._halt or tracker.halt
        if tracker.doomed or self._has_turned_faulty():
            return faults + tracker.cancel_all(only_queued=True) + tracker.follow()
        return faults + tracker.cancel_surplus()

    def _has_turned_faulty(self) -> bool:
        """Whether the queued jobs would run on a part that has failed since they were sent."""
        queued = [job for job in self._ledger.open if job.status == "queued"]
        if not queued or time.monotonic() < self._next_check:
            return False
        self._put_off_check()
        try:
            backend = load_device(self._table, self._account)
        except (ServiceFault, InputError) as error:
            log.info("The queued jobs' qubits could not be checked: %s", error)
            return False
        if left_out := left_out_now(self._experiment, backend):
            # The jobs keep their place in the queue, and what they bring for those copies is not used.
            self._say_left_out(left_out)
            for job in queued:
                self._ledger.update(
                    job, order=replace(job.order, left_out={**left_out, **job.order.left_out})
                )
            return False
        for circuit in self._experiment.circuits.values():
            for _, cause in faulty_parts(circuit, backend):
                self._halt = (
                    f"{backend.name} has changed ({cause}), so the queued jobs are cancelled; "
                    "run again when it has recovered, or give another --out to run on other qubits."
                )
                return True
        return False

    def _put_off_check(self) -> None:
        self._next_check = time.monotonic() + _POLLS_BETWEEN_CHECKS * self._table.limits.poll_seconds

    def _submit_missing(self, backend: IBMBackend, service: Service) -> None:
        if self._store.require(RUNTIME).left_off != self._left_off:
            raise InputError(
                f"The stored shots were taken with {self._left_off}, which changes what is measured, "
                "and cannot be pooled with shots that are not; start another run with --new."
            )
        with service.guarded(f"read the calibration of {backend.name}"):
            backend.refresh()
        left_out = self._leave_out(backend)
        if not self._ledger.unordered().any():
            return
        settings = self._store.settings()
        budget = budget_for(self._experiment, only_round(settings, settings[-1].round), self._table, backend)
        others, later = self._shared.others(self._store.folder), self._shared.unsent_shots(self._store.folder)
        budget = replace(budget, other_jobs=others, other_shots=later)
        submitter = Submitter(self._ledger, self._experiment, self._table, backend, service, others)
        while (missing := self._ledger.unordered()).any() and not self._halt and not self._held_back():
            self._seconds_left = service.seconds_left(self._ledger.jobs)
            quote = budget.afford(
                missing, self._ledger.jobs, self._seconds_left, pilot=self._unproved(), wait=self._wait
            )
            if not quote:
                return
            submitter.submit(
                replace(quote, order=replace(quote.order, left_out=left_out)), attempt=self._attempt()
            )
            self._put_off_check()
        if not missing.any() and not self._store.read(LATER_SHOTS):
            close_batch(self._store, service)

    def _leave_out(self, backend: IBMBackend) -> dict[int, str]:
        """The copies that need a faulty part, and why. A circuit that measures no other copy is given up."""
        experiment, left_out = self._experiment, left_out_now(self._experiment, backend)
        if not left_out:
            return left_out
        self._say_left_out(left_out)
        emptied = {
            name
            for name, circuit in experiment.circuits.items()
            if not any(step.clbits for step in without_copies(circuit, experiment.qubits, left_out).data)
        }
        settings, lacking = self._store.settings(), np.flatnonzero(self._ledger.unordered()).tolist()
        self._store.give_up(position for position in lacking if settings[position].circuit in emptied)
        return left_out

    def _say_left_out(self, left_out: Mapping[int, str]) -> None:
        for copy in sorted(left_out.keys() - self._said_left_out):
            qubits = ", ".join(map(str, self._experiment.qubits[copy]))
            log.warning("The others go on without the qubits [%s]. %s", qubits, left_out[copy])
        self._said_left_out |= left_out.keys()

    def _stop_if_stalled(self) -> None:
        """IBM keeps the jobs of an instance that has no time left in the queue, for weeks if need be."""
        if (jobs := self._ledger.open) and all(job.status == "queued" for job in jobs):
            self._seconds_left = Service(self._account, jobs[-1].instance, self._table.limits).seconds_left(
                self._ledger.jobs
            )
            if not self._seconds_left:
                self._halt = (
                    "The instance has used up its QPU time, so IBM holds the open jobs until it has more; "
                    "run again then, or give them up with 'calib-hw cancel'."
                )

    def _attempt(self) -> int:
        since_success = takewhile(lambda job: job.state is not State.STORED, reversed(self._ledger.jobs))
        return 1 + max((job.attempt for job in since_success if job.failed), default=0)

    def _unproved(self) -> bool:
        """Whether a pilot is wanted, and has yet to come back. Nobody who leaves would send the rest."""
        wanted = self._wait if self._table.pilot is None else self._table.pilot
        return wanted and not any(job.state is State.STORED for job in self._ledger.jobs)

    def _held_back(self) -> bool:
        """Jobs go one at a time until one has come back whole, at the start and after a failure."""
        unclear = any(job.state is State.INTENDED for job in self._ledger.jobs)
        return bool(self._ledger.open) and (unclear or self._unproved() or self._attempt() > 1)

    def _worth_waiting(self) -> bool:
        """For an open job; for budget that is only reserved; and briefly, for the last bills."""
        limits, jobs, folder = self._table.limits, self._ledger.jobs, self._store.folder
        if is_short := self._ledger.unordered().any():
            jobs = jobs + self._shared.others(folder, only_active=True)
        unbilled = [job for job in jobs if job.reserved]
        if is_short or self._shared.unsent_shots(folder):
            waits = [limits.doubt_seconds + limits.poll_seconds - job.age for job in unbilled]
        else:
            waits = [2 * limits.poll_seconds - job.age for job in unbilled if job.job_id]
        return any(job.open for job in jobs) or max(waits, default=0) > 0

    def _standing(self) -> str:
        ledger, budget = self._ledger, self._table.max_qpu_seconds or 0
        unsent = ledger.unordered().sum()
        if jobs := len(ledger.open):
            rest = f" and to submit the other {unsent:,} shots" if unsent else ""
            if unsent and self._unproved():
                rest += ", which wait for the pilot"
            some = "1 job is" if jobs == 1 else f"{jobs} jobs are"
            return f"{some} open on {self._table.device}; run again later to collect{rest}."
        others = self._shared.others(self._store.folder)
        if any(job.open for job in others):
            return "Its jobs wait for those of the study's other runs to be billed; run again later."
        spent = ledger.spent + sum(job.seconds or 0 for job in others)
        reserved = ledger.reserved + sum(job.reserved for job in others)
        if self._seconds_left < budget - spent:
            return (
                f"The instance has used up its QPU time, but for {self._seconds_left:.0f} s; "
                f"run again when it has more, to take the other {unsent:,} shots."
            )
        return (
            f"The budget of {budget:g} QPU seconds has no room for another job "
            f"({spent:.1f} billed, {reserved:g} awaiting a bill); "
            f"raise max_qpu_seconds to take the other {unsent:,} shots."
        )
