"""Reaching IBM Runtime: the account, a device, and jobs by id or tag."""

from __future__ import annotations

import logging
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

from qiskit.transpiler import Target
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountNotFoundError, InvalidAccountError
from qiskit_ibm_runtime.exceptions import IBMInputValueError
from qiskit_ibm_runtime.ibm_backend import IBMRetiredBackend
from qiskit_ibm_runtime.utils.backend_converter import convert_to_target

from calib_hw.data.parsing import utc_time
from calib_hw.errors import IncompleteError, InputError, suggest
from calib_hw.job_file.backend import BackendTable, Limits
from calib_hw.jobs.ibm.budget import MAX_CAP_SECONDS
from calib_hw.jobs.ibm.ledger import DeviceJob
from calib_hw.jobs.ibm.listing import Charge
from calib_hw.jobs.ibm.transport import ServiceFault, Transport, guarded, scrub

_SAVE = "QiskitRuntimeService.save_account(token=..., instance=...) from qiskit_ibm_runtime"
# With the pauses of `Limits.pause`, these take about a minute.
_OPENING_RETRIES = 6
# The jobs asked for in one request. The service may give fewer.
_PAGE = 100
# IBM fixes no rate. This one, from its guide to resource units, serves until a bill shows another.
_UNITS_PER_SECOND = 1 / 60

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bill:
    """What a job was charged. Either figure is None if the service does not give it."""

    seconds: float | None
    resource_units: float | None


@dataclass(frozen=True)
class JobReport:
    """What the service says of a job. ``status`` is in lower case, and may be a word that we do not know.

    Attributes:
        cap: Its ``max_execution_time``, or the greatest that there is if the service does not say.
        created: In seconds since the epoch.
    """

    job_id: str
    status: str
    code: int | None
    reason: str
    device: str
    tags: tuple[str, ...]
    cap: int
    created: float | None

    @classmethod
    def of(cls, job: dict[str, Any], secret: str) -> Self:
        state = job["state"]
        code = state.get("reason_code") or state.get("reasonCode")
        reason = state.get("reason") or ""
        status = scrub(state["status"]).lower()
        tags = tuple(job.get("tags") or ())
        cap = job.get("cost") or MAX_CAP_SECONDS
        created = utc_time(job["created"]).timestamp() if job.get("created") else None
        return cls(
            job["id"], status, code and int(code), scrub(reason, secret), job["backend"], tags, cap, created
        )

    @property
    def attempt_tag(self) -> str | None:
        """The tag that is unique to the attempt that sent it."""
        return next((tag for tag in self.tags if re.fullmatch("calib-hw-[0-9a-f]{32}", tag)), None)

    @property
    def fruitless(self) -> bool:
        """Whether it has ended without a result."""
        return self.status.startswith(("failed", "cancelled"))


class Service:
    """The jobs of one instance. Each method tries once, and raises `ServiceFault` if that fails.

    It talks to the client's REST layer, because the public calls will not do. The public job object hides
    the reason code, trusts a cached state after a cancellation, and cannot be had without asking for its
    device's configuration. The public search never ends when the service miscounts.
    """

    def __init__(self, service: QiskitRuntimeService, instance: str | None, limits: Limits) -> None:
        self.runtime = service
        self.instance = instance or service.active_instance()
        self.limits = limits
        self._secret = (service.active_account() or {}).get("token", "")
        try:
            self._client = service._get_api_client(instance)
        except IBMInputValueError:
            raise InputError(
                f"This run has jobs under the instance {instance}, which the account in use has not opened; "
                "set instance to it under [backend]."
            ) from None

    def under(self, instance: str) -> Service:
        """The same account's jobs under that instance."""
        return self if instance == self.instance else Service(self.runtime, instance, self.limits)

    def guarded(self, doing: str) -> AbstractContextManager[Transport]:
        return guarded(doing, deadline=self.limits.request_seconds, secret=self._secret)

    def find(self, tag: str) -> list[JobReport]:
        """The jobs that carry a tag, oldest first."""
        listed: dict[str, dict[str, Any]] = {}
        with self.guarded(f"search for the tag {tag}"):
            while True:
                page = self._client.jobs_get(limit=_PAGE, skip=len(listed), job_tags=[tag], descending=False)
                if page["count"] and not (page["jobs"] or listed):
                    raise ServiceFault(f"IBM counts {page['count']} jobs with the tag {tag}, but lists none")
                new = {job["id"]: job for job in page["jobs"] if job["id"] not in listed}
                listed |= new
                if not new or len(listed) >= page["count"]:
                    return [JobReport.of(job, self._secret) for job in listed.values() if tag in job["tags"]]

    def look(self, job_id: str) -> JobReport:
        with self.guarded(f"read the state of job {job_id}"):
            return JobReport.of(self._client.job_get(job_id), self._secret)

    def passthrough_data(self, job_id: str) -> Any:
        """What the job was sent with beside its circuits."""
        with self.guarded(f"read the input of job {job_id}"):
            return self.runtime.job(job_id).inputs["quantum_program"].passthrough_data

    def cause_of_failure(self, job_id: str) -> str:
        """A failed job's results hold its error, perhaps as the last line of a traceback."""
        with self.guarded(f"read why job {job_id} failed"):
            return scrub(self._client.job_results(job_id).strip().rpartition("\n")[2], self._secret)

    def result(self, job_id: str) -> str:
        """The raw text, which may be cut short."""
        with self.guarded(f"fetch the result of job {job_id}"):
            if not (raw := self._client.job_results(job_id)):
                raise ServiceFault(f"IBM sent an empty result for job {job_id}")
            return raw

    def calibration_at(self, job_id: str, when: datetime | None) -> tuple[Target, datetime | None]:
        """What a job's device reported at that time, and when it had last been calibrated then.

        A job may be collected hours after it ran.
        """
        with self.guarded(f"read the device's calibration for job {job_id}") as transport:
            if isinstance(backend := self.runtime.job(job_id).backend(), IBMRetiredBackend):
                raise transport.fault("the device may have been retired")
            properties = backend.properties(datetime=when)
            target = convert_to_target(backend.configuration(), properties)
            return target, properties and properties.last_update_date.astimezone(UTC)

    def bill(self, job_id: str) -> Bill | None:
        """What was charged, or None while the service is still counting."""
        with self.guarded(f"read the usage of job {job_id}"):
            usage = self._client.job_metadata(job_id).get("usage") or {}
            if usage.get("status", "pending") == "pending":
                return None
            seconds, units = usage.get("qpu_charge_time_seconds"), usage.get("value")
            # IBM will remove the field in seconds. The metric behind a QPU job's units is its seconds too.
            if seconds is None and (usage.get("details") or units == 0):
                seconds = sum(detail["metric"]["value"] for detail in usage.get("details") or ())
            return Bill(seconds, units)

    def cancel(self, job_id: str) -> None:
        """Ask for a job to stop. It may finish first, so only `look` tells what became of it."""
        try:
            with self.guarded(f"cancel job {job_id}"):
                self._client.job_cancel(job_id)
        except ServiceFault as fault:
            if fault.status not in (404, 409):
                raise

    def close_batch(self, batch_id: str) -> None:
        """The jobs that it has still run."""
        with self.guarded("close the batch"):
            self._client.close_session(batch_id)

    def seconds_left(self, jobs: Sequence[DeviceJob | Charge] = ()) -> float:
        """The instance's QPU time, which is infinite if it has no limit. The client submits regardless.

        A quota in resource units is converted at the dearest rate at which any of ``jobs`` was billed.
        """
        with self.guarded("read the instance's usage"):
            if self.runtime.active_instance() != self.instance:
                self.runtime.backends(instance=self.instance)  # The public way to make an instance active.
            usage = self.runtime.usage()
        if usage.get("usage_limit_reached"):
            return 0
        if "usage_remaining_seconds" in usage:
            return usage["usage_remaining_seconds"]
        rates = [job.resource_units / job.seconds for job in jobs if job.resource_units and job.seconds]
        return usage.get("usage_remaining_ru", math.inf) / max(rates, default=_UNITS_PER_SECOND)


def open_service(instance: str | None, limits: Limits) -> QiskitRuntimeService:
    """The user's saved account."""
    with guarded("reach IBM Runtime", deadline=limits.request_seconds) as transport:
        try:
            service = QiskitRuntimeService(instance=instance)
        except AccountNotFoundError:
            raise InputError(f"No IBM Quantum account is saved; save one in Python with {_SAVE}.") from None
        except InvalidAccountError as error:
            # The client blames the key for any failure of IBM's identity and search services.
            status = getattr(error.__cause__, "status_code", None)
            if error.__cause__ is None or status in (400, 401, 403):
                raise InputError(
                    f"IBM does not accept the saved account; save it again with {_SAVE}."
                ) from None
            raise ServiceFault(f"Could not sign in to IBM ({status or 'no answer'})") from None
        except IBMInputValueError:
            raise InputError(
                f"The saved account has no instance {instance or 'that matches its own settings'}; "
                "give the name or CRN of one of yours."
            ) from None
        # The client passes over an instance that did not answer, which could move a run to a paid one.
        if transport.outages:
            raise transport.fault()
        return service


def service_for(table: BackendTable, service: QiskitRuntimeService | None) -> QiskitRuntimeService:
    """That of the table's backend object, or the one given, or else the saved account."""
    if not isinstance(table.name, str):
        return table.name.service
    return service or open_service(table.instance, table.limits)


def billed_service(table: BackendTable, runtime: QiskitRuntimeService) -> Service:
    """That of the instance which the table's jobs go to, or the active one if the device is gone."""
    active = Service(runtime, None, table.limits)
    if not isinstance(table.name, str):
        return active.under(instance_of(table.name))
    with suppress(InputError), active.guarded(f"open {table.device}") as transport:
        return active.under(instance_of(_named(table, runtime, transport)))
    return active


def patiently(call: Callable[[], T], limits: Limits) -> T:
    """For a request before the work begins: an outage is waited out for about a minute."""
    with resumable():
        for attempt in range(_OPENING_RETRIES):
            try:
                return call()
            except ServiceFault as fault:
                if not fault.transient:
                    raise
                log.warning("%s; trying again.", fault)
                time.sleep(limits.pause(attempt))
        return call()


def instance_of(backend: IBMBackend) -> str:
    """The CRN that the backend's jobs are billed to. The client has no public call for it."""
    return backend._instance


@contextmanager
def resumable() -> Iterator[None]:
    """Add the remedy to a fault that ends a command."""
    try:
        yield
    except ServiceFault as fault:
        raise IncompleteError(fault.explained) from None


def fetch_finished(job_id: str, *, service: QiskitRuntimeService | None = None) -> tuple[str, str]:
    """The raw result of a finished job, and the name of its device."""
    if not re.fullmatch(r"[\w-]+", job_id):
        raise InputError(f"{job_id!r} is not a job id; copy the id from the IBM Quantum dashboard.")
    with resumable():
        service = service or open_service(None, Limits())
        try:
            # Only this call looks in every instance of the account. It leaves the right one active.
            with Service(service, None, Limits()).guarded(f"find job {job_id}"):
                service.job(job_id)
        except ServiceFault as fault:
            if fault.status == 404:
                raise InputError(f"IBM knows no job {job_id}; check the id and the instance.") from None
            raise
        jobs = Service(service, None, Limits())
        if (remote := jobs.look(job_id)).status != "completed":
            raise InputError(f"Job {job_id} is {remote.status}, so it has no result; give a completed job.")
        return jobs.result(job_id), remote.device


def load_device(table: BackendTable, service: QiskitRuntimeService) -> IBMBackend:
    """The device, with its present calibration."""
    given = None if isinstance(table.name, str) else table.name
    with Service(service, None, table.limits).guarded(f"open {table.device}") as transport:
        backend = given or _named(table, service, transport)
        # In job mode the client looks the device up again by name, and bills the first instance with it.
        if (given or table.instance) and table.mode == "job":
            billed = instance_of(service.backend(table.device))
            if billed != instance_of(backend):
                raise InputError(
                    f"This service would send the jobs to the instance {billed}; "
                    f"make it with QiskitRuntimeService(instance='{instance_of(backend)}')."
                )
        if given:
            backend.refresh()
        backend.properties()
        return backend


def _named(table: BackendTable, service: QiskitRuntimeService, transport: Transport) -> IBMBackend:
    try:
        if devices := service.backends(table.device, instance=table.instance):
            return devices[0]
    except IBMInputValueError:
        raise InputError(f"The account has no instance {table.instance}; give one of yours.") from None
    # The client takes a failed request for an absent device.
    names = [backend.name for backend in service.backends(instance=table.instance)]
    if transport.outages or not names or table.device in names:
        raise transport.fault("IBM listed no devices")
    raise InputError(f"Your account has no device '{table.device}'; {suggest(table.device, names)}")
