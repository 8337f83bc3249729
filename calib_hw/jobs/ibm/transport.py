"""How the Runtime client's requests travel: each once, within a deadline, and with faults told apart.

Left alone, the client sends POST /jobs again after a server error, so that one call can buy six jobs, and
most of its requests can wait for ever. It has no option for either.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from qiskit.exceptions import QiskitError
from qiskit_ibm_runtime.api.session import RetrySession
from requests import PreparedRequest, RequestException, Response, Session
from requests.adapters import BaseAdapter, HTTPAdapter

from calib_hw.errors import InputError
from calib_hw.interrupts import raise_if_interrupted

_TOKEN = re.compile(r"eyJ[\w.=-]+|(?<=Bearer )\S+|(?<=apikey )\S+")
# Characters of the service's words that are shown. An error page may have thousands.
_MAX_MESSAGE = 300

log = logging.getLogger(__name__)


class ServiceFault(Exception):
    """A request failed.

    Attributes:
        status: The HTTP status, or None if no answer came, or none that could be read.
        transient: Whether waiting may cure it.
    """

    def __init__(self, message: str, status: int | None = None, *, transient: bool = True) -> None:
        super().__init__(message)
        self.status = status
        self.transient = transient

    @property
    def explained(self) -> str:
        """The cause and the remedy, for a fault that ends a command."""
        if self.status == HTTPStatus.GONE:
            return f"{self}; IBM has withdrawn this version of its API, so upgrade calib-hw and run again."
        if self.transient:
            return f"{self}; nothing is lost, so try again later."
        return f"{self}; nothing is lost, so check the account, its instance and the options, then try again."


class Transport(HTTPAdapter):
    """Sends each request once, and remembers how the last one fared.

    Attributes:
        status: The HTTP status of the last request, or None if it had no answer.
        failure: What went wrong with the last request.
        outages: The failures that may pass, of all requests. Some of the client's calls swallow them.
        may_have_created_job: Whether POST /jobs went out and was not plainly refused.
    """

    def __init__(self, doing: str, deadline: float, secret: str) -> None:
        super().__init__(max_retries=0)
        self._doing = doing
        self._deadline = deadline
        self._secret = secret
        self._token_outage = False
        self.status: int | None = None
        self.failure = ""
        self.outages: list[str] = []
        self.may_have_created_job = False

    def send(self, request: PreparedRequest, *args: Any, **options: Any) -> Response:
        submitting = request.method == "POST" and request.path_url.endswith("/jobs")
        self.may_have_created_job |= submitting
        # The client falls back on the API key when it cannot renew its access token.
        self._token_outage = str(request.headers.get("Authorization")).startswith("apikey")
        self.status = None
        self.failure = "no answer from IBM"
        try:
            response = super().send(request, *args, **{**options, "timeout": self._deadline})
            self.status = response.status_code
            self.failure = "" if response.ok else f"HTTP {self.status}: {response.text or response.reason}"
            if self._token_outage and self.status == 401:
                self.failure = "the access token could not be renewed"
        finally:
            if self.failure and not self.refused:
                self.outages.append(self.failure)
        if submitting and 400 <= self.status < 500 and self.status not in (408, 499):
            self.may_have_created_job = False
        return response

    @property
    def refused(self) -> bool:
        """Whether the last request was answered in a way that waiting will not change."""
        waitable = [408, 409, 429, 499]
        if self._token_outage:
            waitable.append(401)
        return self.status is not None and 400 <= self.status < 500 and self.status not in waitable

    def fault(self, symptom: str = "") -> ServiceFault:
        """Why the work failed: a request that failed, or else the ``symptom``."""
        cause = scrub(self.failure or next(iter(self.outages), symptom), self._secret)
        return ServiceFault(f"Could not {self._doing} ({cause})", self.status, transient=not self.refused)


_transport: ContextVar[Transport | None] = ContextVar("transport", default=None)


def _get_adapter(session: RetrySession, url: str) -> BaseAdapter:
    return _transport.get() or Session.get_adapter(session, url)


# On the class, because the service opens sessions of its own accord, the first within its constructor.
# Outside `guarded`, as in the user's own calls and threads, the client behaves as it always does.
RetrySession.get_adapter = _get_adapter


@contextmanager
def guarded(doing: str, *, deadline: float, secret: str = "") -> Iterator[Transport]:
    """Send the enclosed calls' requests through a `Transport`, and raise their failures as `ServiceFault`."""
    transport = Transport(doing, deadline, secret)
    outer = _transport.set(transport)
    try:
        yield transport
    except InputError:
        raise
    # An answer of the wrong shape surfaces from the client as one of the last four.
    except (QiskitError, RequestException, ValueError, LookupError, TypeError, AttributeError) as error:
        raise_if_interrupted()
        raise transport.fault(f"{type(error).__name__}: {error}") from None
    finally:
        _transport.reset(outer)
        transport.close()


@contextmanager
def logged() -> Iterator[None]:
    """Around a request that the run can do without. Its failure goes to the run's log."""
    try:
        yield
    except ServiceFault as fault:
        log.info("%s.", fault)


def scrub(text: str, secret: str = "") -> str:
    """Words from the service as one short line, without any credential that it echoed."""
    text = _TOKEN.sub("[hidden]", text.replace(secret, "[hidden]") if secret else text)
    return " ".join(text.split())[:_MAX_MESSAGE].rstrip(".")
