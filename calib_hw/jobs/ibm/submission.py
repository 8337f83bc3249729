"""Sending one job, so that a crash at any instant leaves either no job or a tag by which to find it."""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Sequence
from dataclasses import astuple

from qiskit_ibm_runtime import Batch, IBMBackend
from qiskit_ibm_runtime.executor_sampler import Sampler

from calib_hw.data.experiment import Experiment
from calib_hw.data.store.records import TAGS
from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.budget import Quote
from calib_hw.jobs.ibm.client import Service
from calib_hw.jobs.ibm.ledger import DeviceJob, Ledger, State
from calib_hw.jobs.ibm.limits import check_job
from calib_hw.jobs.ibm.manifest import Manifest
from calib_hw.jobs.ibm.sampler_input import pubs_of, sampler_options
from calib_hw.jobs.ibm.transport import ServiceFault, logged

_RATE_WINDOW_SECONDS = 61

log = logging.getLogger(__name__)


class Submitter:
    """Sends a burst of jobs. In batch mode they share one batch, which `close` closes to further jobs."""

    def __init__(
        self,
        ledger: Ledger,
        experiment: Experiment,
        table: BackendTable,
        backend: IBMBackend,
        service: Service,
        other_jobs: Sequence[DeviceJob] = (),
    ) -> None:
        self._ledger, self._circuits, self._table = ledger, experiment.circuits, table
        self._backend, self._service, self._other_jobs = backend, service, other_jobs
        self._batch: Batch | None = None

    def submit(self, quote: Quote, *, attempt: int) -> None:
        """Send the job, unless the device as it is at this moment could not run it."""
        self._keep_to_rate()
        with self._service.guarded(f"read the calibration of {self._backend.name}"):
            self._backend.refresh()
        store, tag = self._ledger.store, f"calib-hw-{uuid.uuid4().hex}"
        pubs, tags = pubs_of(self._circuits, store.settings(), quote.order), ["calib-hw", tag]
        if run_tags := store.read(TAGS):
            pubs[0] = pubs[0][0], Manifest.of(store, quote, tag).attached(pubs[0][1])
            tags += astuple(run_tags)
        check_job(pubs, quote.order, self._table, self._backend)
        options = sampler_options(self._table, quote.order)
        options.max_execution_time, options.environment.job_tags = quote.cap, tags
        sampler = Sampler(self._mode(), options)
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
        try:
            with self._service.guarded("submit a job") as transport:
                job_id = sampler.run([pub for _, pub in pubs]).job_id()
        except ServiceFault as fault:
            unclear = transport.may_have_created_job
            self._ledger.update(job, state=State.INTENDED if unclear else State.VOID, reason=str(fault))
            raise
        self._ledger.update(job, state=State.SUBMITTED, job_id=job_id, status="queued")
        log.info(
            "Submitted job %s: %s shots, about %.0f QPU seconds and at most %d.",
            job_id,
            f"{quote.order.executions:,}",
            quote.seconds,
            quote.cap,
        )

    def close(self) -> None:
        if self._batch:
            # A batch that is left open costs nothing, and lapses by itself.
            with logged(), self._service.guarded("close the batch"):
                self._batch.close()

    def _mode(self) -> Batch | IBMBackend:
        if self._table.mode == "batch" and not self._batch:
            with self._service.guarded("open a batch"):
                self._batch = Batch(self._backend)
        return self._batch or self._backend

    def _keep_to_rate(self) -> None:
        rate = self._table.limits.jobs_per_minute
        times = sorted(job.sent for job in (*self._ledger.jobs, *self._other_jobs))
        if len(times) >= rate and (wait := times[-rate] + _RATE_WINDOW_SECONDS - time.time()) > 0:
            wait = min(wait, _RATE_WINDOW_SECONDS)  # It is longer only if the clock has gone back.
            log.info("Waiting %.0f s, because IBM takes %d jobs a minute.", wait, rate)
            time.sleep(wait)
