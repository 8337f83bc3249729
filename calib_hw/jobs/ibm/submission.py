"""Sending one job, so that a crash at any instant leaves either no job or a tag by which to find it."""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Sequence

from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_ibm_runtime import Batch, IBMBackend
from qiskit_ibm_runtime.executor_sampler import Sampler

from calib_hw.job_file.backend import BackendTable
from calib_hw.jobs.ibm.budget import Quote
from calib_hw.jobs.ibm.client import Service, instance_of
from calib_hw.jobs.ibm.ledger import Ledger, State
from calib_hw.jobs.ibm.limits import sampler_options
from calib_hw.jobs.ibm.transport import ServiceFault, logged

_RATE_WINDOW_SECONDS = 61

log = logging.getLogger(__name__)


class Submitter:
    """Sends a burst of jobs. In batch mode they share one batch, which `close` closes to further jobs."""

    def __init__(self, ledger: Ledger, table: BackendTable, backend: IBMBackend) -> None:
        self._ledger, self._table, self._backend = ledger, table, backend
        self._instance: str = instance_of(backend)
        self._batch: Batch | None = None
        self.service = Service(backend.service, self._instance, table.limits)

    def submit(self, pubs: Sequence[SamplerPub], quote: Quote, *, attempt: int) -> None:
        self._keep_to_rate()
        tag = f"calib-hw-{uuid.uuid4().hex}"
        options = sampler_options(self._table, quote.order)
        options.max_execution_time, options.environment.job_tags = quote.cap, ["calib-hw", tag]
        sampler = Sampler(self._mode(), options)
        job = self._ledger.add(
            tag=tag,
            instance=self._instance,
            **vars(quote.order),
            attempt=attempt,
            estimate=quote.nominal,
            cap=quote.cap,
            state=State.INTENDED,
            sent=time.time(),
        )
        try:
            with self.service.guarded("submit a job") as transport:
                job_id = sampler.run(pubs).job_id()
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
            with logged(), self.service.guarded("close the batch"):
                self._batch.close()

    def _mode(self) -> Batch | IBMBackend:
        if self._table.mode == "batch" and not self._batch:
            with self.service.guarded("open a batch"):
                self._batch = Batch(self._backend)
        return self._batch or self._backend

    def _keep_to_rate(self) -> None:
        rate, jobs = self._table.limits.jobs_per_minute, self._ledger.jobs
        if len(jobs) >= rate and (wait := jobs[-rate].sent + _RATE_WINDOW_SECONDS - time.time()) > 0:
            log.info("Waiting %.0f s, because IBM takes %d jobs a minute.", wait, rate)
            time.sleep(min(wait, _RATE_WINDOW_SECONDS))
