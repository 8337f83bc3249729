"""What a job carries to IBM beside its circuits, so that a store that has lost it can take it back."""

from __future__ import annotations

import base64
import logging
import time
import zlib
from itertools import chain, repeat
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from calib_hw.data.experiment import Setting
from calib_hw.data.signal import Signal
from calib_hw.data.store.records import IDENTITY, RUNTIME, SIGNAL, Qubits
from calib_hw.data.store.store import Store
from calib_hw.errors import InputError
from calib_hw.jobs.ibm.budget import Quote
from calib_hw.jobs.ibm.client import Service
from calib_hw.jobs.ibm.ledger import Ledger, State
from calib_hw.jobs.shards import Order

_KEY = "calib_hw"

log = logging.getLogger(__name__)


class SentOrder(BaseModel):
    shots: int
    repeats: tuple[int, ...]
    left_out: dict[int, str] = {}


class Manifest(BaseModel):
    """All that the store knew of a job when it was sent. It travels in the program's passthrough data.

    Attributes:
        circuits: As stored, in QPY. Those that the service holds may be bound, twirled or decoupled.
        points: The circuit and the values of each stored setting, from position ``first`` on.
        round: That of the points. The earlier jobs carry the earlier rounds, or a night's would grow large.
        wanted: The shots of each point, in a run that has rounds. A sweep takes them from its job file.
    """

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    tag: str
    identity: dict[str, Any] | None
    circuits: dict[str, bytes]
    qubits: Qubits
    points: list[tuple[str, tuple[float, ...]]]
    order: SentOrder
    estimate: float
    cap: int
    first: int = 0
    round: int = 0
    wanted: tuple[int, ...] = ()
    signal: Signal | None = None

    @classmethod
    def of(cls, store: Store, quote: Quote, tag: str) -> Self:
        settings = store.settings()
        own = [setting for setting in settings if setting.round == settings[-1].round]
        return cls(
            tag=tag,
            identity=store.read(IDENTITY),
            circuits=store.circuits(),
            qubits=store.require(RUNTIME).qubits,
            points=[(setting.circuit, setting.values) for setting in own],
            order=SentOrder(
                shots=quote.order.shots,
                left_out=dict(quote.order.left_out),
                repeats=(quote.order.delivers(len(settings)) // quote.order.shots).tolist(),
            ),
            estimate=quote.nominal,
            cap=quote.cap,
            first=len(settings) - len(own),
            round=own[0].round,
            wanted=tuple(setting.shots for setting in own if setting.round),
            signal=store.read(SIGNAL),
        )

    @classmethod
    def fetch(cls, service: Service, job_id: str) -> Self:
        try:
            passed = service.passthrough_data(job_id)
            # Release 0.2.0 sent it through the Sampler, as the metadata of the first circuit.
            text = (passed if _KEY in passed else passed["post_processor"]["circuits_metadata"][0])[_KEY]
            return cls.model_validate_json(zlib.decompress(base64.b64decode(text)))
        except (LookupError, TypeError, zlib.error, ValidationError):
            raise InputError(
                f"Job {job_id} carries this run's tag, but not what calib-hw sent with it; "
                "remove its tags on IBM's dashboard."
            ) from None

    @property
    def settings(self) -> list[Setting]:
        points = zip(self.points, chain(self.wanted, repeat(0)), strict=False)
        return [Setting(circuit, values, shots, self.round) for (circuit, values), shots in points]

    def passthrough_data(self) -> dict[str, str]:
        return {_KEY: base64.b64encode(zlib.compress(self.model_dump_json().encode())).decode()}


def adopt_jobs(ledger: Ledger, service: Service, run_tag: str) -> int:
    """Enter the run's jobs that IBM holds and the ledger lacks, as one restored from a copy would.

    Returns how many there were.
    """
    store, before = ledger.store, len(ledger.jobs)
    known = {name for job in ledger.jobs if job.state is not State.VOID for name in (job.job_id, job.tag)}
    for listed in service.find(run_tag):
        if known & {listed.job_id, *listed.tags}:
            continue
        manifest, stored = Manifest.fetch(service, listed.job_id), store.settings()
        pairs = zip(stored[manifest.first :], manifest.settings, strict=False)
        if manifest.first > len(stored) or any(ours.key != theirs.key for ours, theirs in pairs):
            log.info("Job %s is left to a copy of this run that has other points.", listed.job_id)
            continue
        with store.transaction():
            store.want([*stored, *manifest.settings[len(stored) - manifest.first :]])
            ledger.add(
                tag=manifest.tag,
                instance=service.instance,
                order=Order.of(manifest.order.shots, manifest.order.repeats, manifest.order.left_out),
                attempt=1,
                estimate=manifest.estimate,
                cap=manifest.cap,
                # One that delivered nothing is entered for its bill alone.
                state=State.CANCELLED if listed.fruitless else State.SUBMITTED,
                sent=time.time(),
                job_id=listed.job_id,
            )
    if adopted := len(ledger.jobs) - before:
        log.warning(
            "%s lacked %d of the jobs that IBM holds for it; they are taken back.", store.path, adopted
        )
    return adopted
