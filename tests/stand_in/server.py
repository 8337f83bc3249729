"""The stand-in's REST service, with faults that a test can script."""

import base64
import json
import math
import re
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qs, urlsplit

import numpy as np
from qiskit_ibm_runtime import QiskitRuntimeService

from tests.stand_in.device import execute, read_program
from tests.stand_in.isolation import CRN, OTHER_CRN, TOKEN
from tests.stand_in.rules import Refusal, check_request, samples_waited, why_it_fails

PAGE = 20
DEVICES = ("manila", "guadalupe", "torino", "fez", "kingston")
ROUTES = {
    "token": "POST /identity/token",
    "instances": "POST /v3/resources/search",
    "plan": "GET /plan",
    "devices": "GET /api/v1/backends",
    "configuration": r"GET /api/v1/backends/ibm_(\w+)/configuration",
    "properties": r"GET /api/v1/backends/ibm_(\w+)/properties",
    "device_status": r"GET /api/v1/backends/\w+/status",
    "usage": "GET /api/v1/instances/usage",
    "submit": "POST /api/v1/jobs",
    "search": "GET /api/v1/jobs",
    "look": r"GET /api/v1/jobs/([\w-]+)",
    "result": r"GET /api/v1/jobs/([\w-]+)/results",
    "bill": r"GET /api/v1/jobs/([\w-]+)/metrics",
    "cancel": r"POST /api/v1/jobs/([\w-]+)/cancel",
    "open_batch": "POST /api/v1/sessions",
    "batch": r"GET /api/v1/sessions/([\w-]+)",
    "close_batch": r"PATCH /api/v1/sessions/([\w-]+)",
}


@dataclass
class Fault:
    """What becomes of one request in place of its answer.

    Attributes:
        status: The HTTP status. None drops the connection.
        acts: How many times the request takes effect all the same.
        body: The text sent, or a function of the true answer's text.
        stall: Seconds before anything is sent.
    """

    status: int | None = None
    acts: int = 0
    body: object = "a scripted fault"
    stall: float = 0


@dataclass
class Fate:
    """What becomes of one job.

    Attributes:
        waits: The states that it shows, one for each look, before it ends.
        end: Its final state, with the reason's ``code``.
        reason: Its words for that end.
        results: The text of its results, if it fails.
        unlisted: How many searches for its tag miss it.
        listed_after: The seconds before any search finds it.
    """

    waits: tuple = ()
    end: str = "Completed"
    code: int | None = None
    unlisted: int = 0
    reason: str | None = None
    results: str = ""
    listed_after: float = 0


@dataclass
class Job:
    id: str
    instance: str
    request: dict
    fate: Fate
    executions: int
    bits: int
    arrived: datetime
    status: str = "Queued"
    code: int | None = None
    seconds: float = 0
    waiting: float = 0  # The seconds that its shots spend in delays.
    created: float = field(default_factory=time.monotonic)
    properties: dict | None = field(default=None, repr=False)
    looks: int = 0
    searches: int = 0
    ended: datetime | None = None
    result: str = field(default="", repr=False)

    @property
    def open(self):
        return self.ended is None

    @property
    def is_lost(self):
        return not self.instance


class StandIn:
    """Serves ibm_manila (5 qubits), ibm_guadalupe (16), ibm_torino (133), ibm_fez and ibm_kingston (156).

    It refuses or fails a job by the rules in rules.py, and bills in whole seconds.
    A job ends when it is first looked at, unless its fate or ``held`` keeps it waiting.

    Attributes:
        jobs: Every job created, by id.
        first_number: In the first job's id.
        faults: For each name in ROUTES, what its next requests meet. None lets one through.
        fates: For the next jobs created.
        held: Whether the queue stands still.
        pace: How many times slower than nominal the device is.
        billing: Whether bills are ready.
        time_fields: Whether bills give seconds beside resource units, as IBM will cease to.
        units_per_second: The resource units that a QPU second costs.
        jobs_per_minute: The most that are taken. IBM's is 5, which a test needs a false clock to wait for.
        retired: Devices, such as "manila", that are served no more.
        misread: The chances of reading 1 for 0, and 0 for 1.
        planted: The device's errors, as {"detuning": {0: 2e4}, "zz": {(0, 1): 3e4}} and likewise "sx_angle"
            and "cz_phase", in Hz and radians. Or a function that gives them from the time at which a job
            runs.
        clock: A function that gives the time at which a job runs, for a test to replace.
        properties: Reported calibrations by device, such as "manila", for a test to change.
        requests: The name of every request received.
    """

    def __init__(self):
        self.jobs, self.faults, self.fates, self.requests = {}, defaultdict(deque), deque(), []
        self.held, self.pace, self.billing, self.usage, self.token_seconds = False, 1, True, {}, 3600
        self.properties, self.batches, self.access_tokens = {}, {}, []
        self.retired, self.misread = set(), (0, 0)
        self.first_number, self.planted, self.clock = 0, {}, lambda: datetime.fromtimestamp(time.time(), UTC)
        self.time_fields, self.units_per_second, self.jobs_per_minute = True, 1 / 60, math.inf
        self._lock, self._rng = threading.Lock(), np.random.default_rng(0)
        self._batch_devices = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def service(self):
        """The real client. Call this only within `redirected`."""
        return QiskitRuntimeService(
            channel="ibm_quantum_platform",
            token=TOKEN,
            instance=CRN,
            url_resolver=lambda *_: f"{self.url}/api/v1",
        )

    def save_account(self):
        """Into the temporary home. Call this only within `redirected`."""
        QiskitRuntimeService.save_account(token=TOKEN, instance=CRN, overwrite=True)

    def lose(self, job):
        """As if it had been deleted. Its bill stands."""
        job.instance = ""

    def break_qubit(self, device, qubit, *, operational=True):
        """From now on the device reports an error of 1 for the qubit's sx, or that it is not operational."""
        properties = self.properties[device] = snapshot(device, "props")
        entries = properties["qubits"][qubit]
        entries.append(entries[0] | {"name": "operational", "unit": "", "value": int(operational)})
        [gate] = [gate for gate in properties["gates"] if (gate["gate"], gate["qubits"]) == ("sx", [qubit])]
        next(entry for entry in gate["parameters"] if entry["name"] == "gate_error")["value"] = 1

    @property
    def paid(self):
        """The jobs that were billed, or that will be if nobody cancels them."""
        return [job for job in self.jobs.values() if job.seconds or job.open]

    def answer(self, method, target, body, instance):
        """The status and text for a request. A status of None drops the connection."""
        url = urlsplit(target)
        matches = {name: re.fullmatch(pattern, f"{method} {url.path}") for name, pattern in ROUTES.items()}
        [(name, match)] = [(name, match) for name, match in matches.items() if match]
        with self._lock:
            self.requests.append(name)
            if "/jobs/" in url.path and getattr(self.jobs.get(match[1]), "instance", None) != instance:
                return 404, "no such job"
            fault = self.faults[name].popleft() if self.faults[name] else None
            status, text = 200, ""
            for _ in range(fault.acts if fault else 1):
                request = {"query": parse_qs(url.query), "body": body, "instance": instance}
                try:
                    reply = getattr(self, f"_{name}")(*match.groups(), **request)
                except Refusal as refusal:
                    return refusal.args
                status, text = (reply, "") if isinstance(reply, int) else (200, reply)
                text = text if isinstance(text, str) else json.dumps(text)
        if not fault:
            return status, text
        time.sleep(fault.stall)
        return fault.status, fault.body(text) if callable(fault.body) else fault.body

    def _token(self, **_):
        claims = {"iat": int(time.time()), "exp": int(time.time()) + self.token_seconds}
        parts = (json.dumps(part).encode() for part in ({"alg": "RS256"}, claims, "signature"))
        self.access_tokens.append(".".join(base64.urlsafe_b64encode(p).decode().rstrip("=") for p in parts))
        return {"access_token": self.access_tokens[-1]}

    def _instances(self, **_):
        plan = {"tags": [], "service_plan_unique_id": "plan", "doc": {"extensions": {"allocated": True}}}
        return {
            "items": [plan | {"crn": CRN, "name": "stand-in"}, plan | {"crn": OTHER_CRN, "name": "second"}]
        }

    def _plan(self, **_):
        return {"overview_ui": {"en": {"display_name": "open"}}, "metadata": {"pricing": {"type": "free"}}}

    def _devices(self, **_):
        names = [name for name in DEVICES if name not in self.retired]
        return {"devices": [{"name": f"ibm_{name}"} for name in names]}

    def _configuration(self, name, **_):
        return snapshot_text(name, "conf") if name not in self.retired else 404

    def _properties(self, name, query, **_):
        if name in self.retired:
            return 404
        properties = self.properties.get(name)
        if "updated_before" in query:
            when = datetime.fromisoformat(query["updated_before"][0])
            properties = next((job.properties for job in self.jobs.values() if job.ended == when), properties)
        return properties or snapshot_text(name, "props")

    def _device_status(self, **_):
        return {"state": True, "status": "active", "length_queue": 0}

    def _usage(self, **_):
        return self.usage

    def _submit(self, body, instance, **_):
        request = json.loads(body)
        devices = [f"ibm_{name}" for name in DEVICES if name not in self.retired]
        check_request(request, len(body), devices, self.batches)
        if (
            sum((self.clock() - job.arrived).total_seconds() < 60 for job in self.jobs.values())
            >= self.jobs_per_minute
        ):
            raise Refusal(429, "too many jobs in a minute")
        program, name = read_program(request["params"]), request["backend"].removeprefix("ibm_")
        executions = program.shots * sum(item.size() for item in program.items)
        fate = self.fates.popleft() if self.fates else Fate()
        if failure := why_it_fails(request, program, configuration(name), self.properties.get(name)):
            fate = replace(fate, end="Failed", code=failure[0], reason=failure[1])
        job = Job(
            f"job-{self.first_number + len(self.jobs)}",
            instance,
            request,
            fate,
            executions,
            program.items[0].circuit.num_clbits,
            self.clock(),
        )
        job.waiting = samples_waited(program) * sample_seconds(name)
        self.jobs[job.id] = job
        return {"id": job.id, "backend": request["backend"]}

    def _search(self, query, instance, **_):
        own = [job for job in self.jobs.values() if job.instance == instance]
        tagged = [job for job in own if set(query.get("tags", ())) <= set(job.request["tags"])]
        for job in tagged:
            job.searches += 1
        old = [job for job in tagged if time.monotonic() - job.created >= job.fate.listed_after]
        listed = [describe(job) for job in old if job.searches > job.fate.unlisted]
        start, most = int(query.get("offset", [0])[0]), min(int(query["limit"][0]), PAGE)
        return {"jobs": listed[start : start + most], "count": len(listed)}

    def _look(self, job_id, query, **_):
        job = self.jobs[job_id]
        if "exclude_params" not in query:
            return describe(job) | {"params": job.request["params"]}
        if job.open and not self.held:
            if job.looks < len(job.fate.waits):
                job.status = job.fate.waits[job.looks]
            else:
                self.finish(job)
            job.looks += 1
        return describe(job)

    def finish(self, job):
        job.status, job.code, job.ended = job.fate.end, job.fate.code, self.clock()
        job.properties = self.properties.get(job.request["backend"].removeprefix("ibm_"))
        if job.status == "Completed":
            job.seconds = math.ceil(2 + self.pace * (0.00035 * job.executions + job.waiting))
            if job.seconds > (cap := job.request.get("cost", np.inf)):
                job.status, job.code, job.seconds = "Cancelled", 1305, cap
            else:
                planted = self.planted(job.ended) if callable(self.planted) else self.planted
                dt = sample_seconds(job.request["backend"].removeprefix("ibm_"))
                params = job.request["params"]
                job.result = execute(params, job.ended, job.seconds, self._rng, self.misread, planted, dt)

    def _result(self, job_id, **_):
        return self.jobs[job_id].result or self.jobs[job_id].fate.results or 204

    def _bill(self, job_id, **_):
        job = self.jobs[job_id]
        if job.open or not self.billing:
            return {"usage": {"status": "pending", "qpu_charge_time_seconds": 0}, "timestamps": {}}
        units = {"value": job.seconds * self.units_per_second, "unit": "resource_units"}
        usage = {
            "status": "complete",
            **units,
            "details": [units | {"metric": {"id": "qpu", "value": job.seconds}}],
        }
        if self.time_fields:
            usage["qpu_charge_time_seconds"] = job.seconds
        return {"usage": usage, "timestamps": {"running": job.ended.isoformat()}}

    def _cancel(self, job_id, **_):
        job = self.jobs[job_id]
        if not job.open:
            return 409
        job.status, job.ended = "Cancelled", datetime.now(UTC)
        return 204

    def _open_batch(self, body, **_):
        self.batches[batch := f"batch-{len(self.batches)}"] = "open"
        self._batch_devices[batch] = json.loads(body)["backend"]
        return {"id": batch}

    def _batch(self, batch, **_):
        if batch not in self.batches:
            return 404
        state = {"state": self.batches[batch], "accepting_jobs": self.batches[batch] == "open"}
        return {"id": batch, "mode": "batch", "backend_name": self._batch_devices[batch], **state}

    def _close_batch(self, batch, **_):
        self.batches[batch] = "closed"
        return 204


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        length = int(self.headers.get("Content-Length", 0))
        # A client that is killed leaves half a request, or nobody to answer.
        with suppress(ConnectionError):
            if len(body := self.rfile.read(length)) < length:
                return
            status, text = self.server.stand_in.answer(
                self.command, self.path, body, self.headers["Service-CRN"]
            )
            if status is not None:
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *_):
        pass


def describe(job):
    reason = {"reason": "a scripted failure", "reason_code": job.code} if job.code else {}
    if job.fate.reason and not job.open:
        reason["reason"] = job.fate.reason
    return {
        "id": job.id,
        "backend": job.request["backend"],
        "program": {"id": job.request["program_id"]},
        "tags": job.request.get("tags", []),
        "cost": job.request.get("cost", 10_800),
        "created": job.arrived.isoformat(),
        "state": {"status": job.status, **reason},
    }


@cache
def configuration(name):
    return snapshot(name, "conf")


def sample_seconds(name):
    return 1e-9 * configuration(name)["dt"]


@cache
def snapshot_text(name, kind):
    return json.dumps(snapshot(name, kind))


def snapshot(name, kind):
    """A fake device's bundled "conf" or "props", under a real device's name."""
    path = files("qiskit_ibm_runtime.fake_provider.backends") / name / f"{kind}_{name}.json"
    return json.loads(path.read_text()) | {"backend_name": f"ibm_{name}"}
