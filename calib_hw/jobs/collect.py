"""The one way by which shots reach a store."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import Experiment, wanted_shots
from calib_hw.data.store.store import Store
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.ibm.ledger import Ledger
from calib_hw.jobs.shards import check_shard_count

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_ibm_runtime import QiskitRuntimeService

    from calib_hw.job_file.backend import BackendTable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Collection:
    """How far a store is from holding what is wanted.

    Attributes:
        delivered: Shots stored, over all settings. Twirling and earlier, larger runs can exceed ``wanted``.
        wanted: Shots asked for, over all settings.
        missing: Shots still to come. Surplus at one setting does not make up for another.
        reason: Why collecting stopped short, and what to do about it. Empty when complete.
    """

    delivered: int
    wanted: int
    missing: int
    reason: str = ""

    @classmethod
    def of(cls, store: Store, reason: str = "") -> Collection:
        wanted, missing = store.wanted().sum(), int(store.missing().sum())
        return cls(int(store.delivered().sum()), int(wanted), missing, reason if missing else "")

    @property
    def complete(self) -> bool:
        return not self.missing


def collect(
    store: Store,
    experiment: Experiment,
    table: BackendTable,
    backend: BackendV2 | None = None,
    *,
    service: QiskitRuntimeService | None = None,
    wait: bool = True,
    buy: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> Collection:
    """Take the shots that the experiment wants and the store lacks. The caller holds the folder's `claim`.

    Args:
        backend: From `open_backend`, if it is open already. Otherwise it is opened only to take shots.
        service: For an IBM device, in place of the saved account.
        wait: On a device, False submits what may be submitted, stores what has finished, and returns.
        buy: On a device, False only stores what has finished.
        progress: Called with the wanted shots that are stored, and all that are wanted, as shards land.
    """
    wanted, missing = wanted_shots(store.want(experiment.settings)), store.missing()
    check_shard_count(missing, table.shard_shots)

    def report(delivered: Ints) -> None:
        if progress:
            progress(int(np.minimum(delivered, wanted).sum()), int(wanted.sum()))

    report(wanted - missing)
    if missing.any():
        log.info(
            "%s of %s shots are to come from %s.", f"{missing.sum():,}", f"{wanted.sum():,}", table.device
        )
    reason = ""
    # Each path is imported on demand: neither should wait for the other's libraries.
    if table.simulated and missing.any():
        from calib_hw.jobs.aer import simulate

        simulate(store, experiment, table, backend or open_backend(table), report)
    elif missing.any() or Ledger(store).reserved:
        from calib_hw.jobs.ibm.dispatch import Dispatcher

        reason = Dispatcher(store, experiment, table, backend, service, wait=wait).run(report, buy=buy)
    return Collection.of(store, reason)
