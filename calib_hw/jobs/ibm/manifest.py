"""What a job carries to IBM beside its circuits, so that a store that lacks it can take it back."""

from __future__ import annotations

import base64
import logging
import zlib
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from calib_hw.data.experiment import Setting
from calib_hw.data.signal import Signal
from calib_hw.data.store.records import IDENTITY, QUBITS, RUNTIME, SIGNAL, Qubits
from calib_hw.data.store.store import Store
from calib_hw.jobs.ibm.budget import Quote
from calib_hw.jobs.ibm.client import Service
from calib_hw.jobs.ibm.ledger import Ledger, State
from calib_hw.jobs.ibm.listing import Charge, Standing
from calib_hw.jobs.shards import Order

_KEY = "calib_hw"

log = logging.getLogger(__name__)


class SentOrder(BaseModel):
    """As `Order`, with the repeats of every setting in the place of their positions."""

    shots: int
    repeats: tuple[int, ...]
    left_out: dict[int, str] = {}


class Manifest(BaseModel):
    """All that the store knew of a job when it was sent. It travels in the program's passthrough data.

    Attributes:
        circuits: As stored, in QPY. Those that the service holds may be bound, twirled or decoupled.
        points: The circuit and the values of each setting of the job's round, or of the whole sweep.
        first: Where the points begin among the order's repeats. Release 0.2.0 listed all earlier rounds too.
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
        order, stored = quote.order, store.settings()
        number = stored[order.positions[0]].round
        span = store.rounds().get(number, range(len(stored)))
        settings = stored[span.start : span.stop]
        repeats = order.delivers(len(stored))[span.start : span.stop] // order.shots
        return cls(
            tag=tag,
            identity=store.read(IDENTITY),
            circuits=store.circuits(),
            qubits=store.require(RUNTIME).qubits,
            points=[(setting.circuit, setting.values) for setting in settings],
            order=SentOrder(shots=order.shots, repeats=repeats.tolist(), left_out=dict(order.left_out)),
            estimate=quote.nominal,
            cap=quote.cap,
            round=number,
            wanted=tuple(setting.shots for setting in settings if number),
            signal=store.read(SIGNAL),
        )

    @classmethod
    def fetch(cls, charge: Charge, service: Service) -> Self | None:
        """None if the job has none, as those of release 0.1.0 have not."""
        passed = service.under(charge.instance).passthrough_data(str(charge.job_id))
        try:
            # Release 0.2.0 sent it through the Sampler, as the metadata of the first circuit.
            text = (passed if _KEY in passed else passed["post_processor"]["circuits_metadata"][0])[_KEY]
            return cls.model_validate_json(zlib.decompress(base64.b64decode(text)))
        except (LookupError, TypeError, zlib.error, ValidationError):
            return None

    @property
    def settings(self) -> list[Setting]:
        points = zip(self.points, chain(self.wanted, repeat(0)), strict=False)
        return [Setting(circuit, values, shots, self.round) for (circuit, values), shots in points]

    def passthrough_data(self) -> dict[str, str]:
        return {_KEY: base64.b64encode(zlib.compress(self.model_dump_json().encode())).decode()}


def adopt_jobs(ledger: Ledger, charges: Sequence[Charge], service: Service) -> list[Charge]:
    """Enter jobs of its run that a ledger lacks, as a restored one does. Returns those it cannot take."""
    store, refused = ledger.store, []
    fetched = [(charge, Manifest.fetch(charge, service)) for charge in charges]
    # A store keeps its rounds in order, whatever the clocks said when their jobs were sent.
    for charge, manifest in sorted(fetched, key=lambda pair: pair[1].round if pair[1] else 0):
        with store.transaction():
            if not (manifest and (order := _order_in(store, manifest))):
                log.warning(
                    "Job %s counts against the budget, but its shots do not fit this run.", charge.job_id
                )
                refused.append(charge)
                continue
            ledger.add(
                tag=manifest.tag,
                instance=charge.instance,
                order=order,
                attempt=1,
                estimate=manifest.estimate,
                cap=manifest.cap,
                # One that delivered nothing is entered for its bill alone.
                state=State.CANCELLED if charge.standing is Standing.FRUITLESS else State.SUBMITTED,
                sent=charge.sent,
                job_id=charge.job_id,
            )
    if adopted := len(charges) - len(refused):
        log.warning(
            "%s lacked %d of the jobs that IBM holds for it; they are taken back.", store.path, adopted
        )
    return refused


def _order_in(store: Store, manifest: Manifest) -> Order | None:
    """The job's order by this store's positions, once the store has been given any settings that it lacks.

    None if it ran on other qubits, or if the store has chosen that round otherwise, or has gone past it.
    """
    if manifest.qubits != (store.read(QUBITS) or manifest.qubits):
        return None
    if not manifest.round:
        store.want([*store.settings(), *manifest.settings])
    elif manifest.round > max(store.rounds(), default=0):
        store.add_round(manifest.settings)
    stored = store.settings()
    span = store.rounds().get(manifest.round, ()) if manifest.round else range(len(stored))
    position_of = {stored[position].key: position for position in span}
    sent = Order.of(manifest.order.shots, np.array(manifest.order.repeats[manifest.first :]))
    keys = [setting.key for setting in manifest.settings]
    if any(keys[place] not in position_of for place in sent.positions):
        return None
    positions = tuple(position_of[keys[place]] for place in sent.positions)
    return Order(sent.shots, positions, sent.repeats, manifest.order.left_out)
