"""Sending one job, so that a crash at any instant leaves either no job or a tag by which to find it."""

from __future__ import annotations

import logging
import time
import uuid
from dataclasses import astuple

from qiskit_ibm_runtime import Batch, Executor, IBMBackend
from qiskit_ibm_runtime.options_models import ExecutorOptions

from calib_hw.data.experiment import Experiment
from calib_hw.data.store.records import BATCH, TAGS
from calib_hw.data.store.store import Store
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.budget import Quote
from calib_hw.jobs.ibm.client import Service
from calib_hw.jobs.ibm.ledger import Ledger, State
from calib_hw.jobs.ibm.limits import check_payload, checked_program
from calib_hw.jobs.ibm.listing import Charge, note_job
from calib_hw.jobs.ibm.manifest import Manifest
from calib_hw.jobs.ibm.program import readable_qpy
from calib_hw.jobs.ibm.transport import ServiceFault, logged

log = logging.getLogger(__name__)


class Submitter:
    """Sends a burst of jobs. In batch mode they join the run's batch, for as long as it takes jobs."""

    def __init__(
        self,
        ledger: Ledger,
        experiment: Experiment,
        table: BackendTable,
        backend: IBMBackend,
        service: Service,
    ) -> None:
        self._ledger = ledger
        self._experiment = experiment
        self._table = table
        self._backend = backend
        self._service = service
        self._batch: Batch | None = None

    def submit(self, quote: Quote, *, attempt: int) -> None:
        """Send the job, unless the device could not run it."""
        store = self._ledger.store
        tag = f"calib-hw-{uuid.uuid4().hex}"
        run_tags = store.require(TAGS)
        program = checked_program(self._experiment, store.settings(), quote.order, self._table, self._backend)
        program.passthrough_data |= Manifest.of(store, quote, tag).passthrough_data()
        check_payload(program)
        options = ExecutorOptions(
            max_execution_time=quote.cap,
            environment={"job_tags": ["calib-hw", tag, *astuple(run_tags)]},
            execution={"rep_delay": self._table.rep_delay},
        )
        executor = Executor(self._mode(is_retry=attempt > 1), options)
        job = self._ledger.add(
            tag=tag,
            instance=self._service.instance,
            order=quote.order,
            attempt=attempt,
            estimate=quote.nominal,
            cap=quote.cap,
            state=State.INTENDED,
            sent=time.time(),
        )
        note_job(Charge.of_job(job, run_tags))
        try:
            with self._service.guarded("submit a job") as transport, readable_qpy():
                job_id = executor.run(program).job_id()
        except ServiceFault as fault:
            unclear = transport.may_have_created_job
            self._ledger.update(job, state=State.INTENDED if unclear else State.VOID, reason=str(fault))
            note_job(Charge.of_job(job, run_tags))
            if self._batch and not unclear and not self._takes_jobs(self._batch):
                fault.transient = True  # The batch lapsed a moment ago, and the next job opens another.
            raise
        self._ledger.update(job, state=State.SUBMITTED, job_id=job_id, status="queued")
        note_job(Charge.of_job(job, run_tags))
        log.info(
            "Submitted job %s: %s shots, about %.0f QPU seconds and at most %d.",
            job_id,
            f"{quote.order.executions:,}",
            quote.seconds,
            quote.cap,
        )

    def _mode(self, *, is_retry: bool) -> Batch | IBMBackend:
        """A job that failed may have failed because its batch expired, so its retry opens another."""
        if self._table.mode == "job":
            return self._backend
        store = self._ledger.store
        if is_retry:
            close_batch(store, self._service)
            self._batch = None
        if not self._batch and (stored := store.read(BATCH)):
            # After an outage, another batch costs no more than the place in the queue.
            with logged(), self._service.guarded("find the run's batch"):
                batch = Batch.from_id(stored, self._backend.service)
                self._batch = batch if self._takes_jobs(batch) else None
        if not self._batch:
            with self._service.guarded("open a batch"):
                self._batch = Batch(self._backend)
            store.write(BATCH, self._batch.session_id)
        return self._batch

    def _takes_jobs(self, batch: Batch) -> bool:
        with self._service.guarded("read the state of the batch"):
            details = batch.details()
            return details["accepting_jobs"] and details["state"] != "closed"


def close_batch(store: Store, service: Service) -> None:
    """Close the run's batch to further jobs, if it has one. Left open, it costs nothing and lapses."""
    if batch := store.read(BATCH):
        with logged():
            service.close_batch(batch)
        store.write(BATCH, None)
