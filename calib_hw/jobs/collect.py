"""The one way by which shots reach a store."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import FIRST_READING, Experiment, Setting
from calib_hw.data.store.records import LATER_SHOTS
from calib_hw.data.store.store import Store
from calib_hw.jobs.backends import open_backend
from calib_hw.jobs.ibm.ledger import Ledger
from calib_hw.jobs.shards import check_shard_count

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_ibm_runtime import QiskitRuntimeService

    from calib_hw.job_file.backend import BackendTable
    from calib_hw.jobs.ibm.budget import SharedBudget
    from calib_hw.jobs.ibm.dispatch import Dispatcher

# Cron starts a command a little early or late, and that must not cost a reading.
_EARLY_SECONDS, _EARLY_SHARE = 30.0, 0.1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Collection:
    """How far a store is from holding what is wanted.

    Attributes:
        delivered: Shots stored, over all settings. Twirling and earlier, larger runs can exceed ``wanted``.
        wanted: Shots asked for, over all settings, with an estimate of the rounds that are yet to be chosen.
        missing: Shots still to come. Surplus at one setting does not make up for another.
        reason: Why collecting stopped short, and what to do about it. Empty when complete.
    """

    delivered: int
    wanted: int
    missing: int
    reason: str = ""

    @classmethod
    def of(cls, store: Store, reason: str = "") -> Collection:
        later = store.read(LATER_SHOTS) or 0
        wanted, missing = store.wanted().sum() + later, int(store.missing().sum()) + later
        return cls(int(store.delivered().sum()), int(wanted), missing, reason if missing else "")

    @property
    def complete(self) -> bool:
        return not self.missing


@dataclass(frozen=True)
class Rounds:
    """How a job that chooses its own settings goes on.

    Attributes:
        choose: From the counts so far to the next round's settings, or none if the job is done; and about
            how many shots will be wanted after those.
        every: The seconds from one reading to the next.
    """

    choose: Callable[[Store], tuple[Sequence[Setting], int]]
    every: float = 0.0


def collect(store: Store, *arguments: Any, **options: Any) -> Collection:
    """`collecting` to its end, sleeping through its pauses."""
    turns = collecting(store, *arguments, **options)
    try:
        while True:
            time.sleep(next(turns))
    except StopIteration as end:
        return end.value


def collecting(
    store: Store,
    experiment: Experiment,
    table: BackendTable,
    backend: BackendV2 | None = None,
    *,
    rounds: Rounds | None = None,
    service: QiskitRuntimeService | None = None,
    wait: bool = True,
    buy: bool = True,
    progress: Callable[[int, int], None] | None = None,
    shared: SharedBudget | None = None,
) -> Generator[float, None, Collection]:
    """Take the shots that the experiment wants and the store lacks. The caller holds the folder's `claim`.

    A sweep is one round. A signal's next round is chosen when the one before it is stored, and is itself
    stored before any of its shots is ordered, so that a resume continues the same round.

    It yields the seconds of each pause, in which a study serves its other runs.

    Args:
        backend: From `open_backend`, if it is open already. Otherwise it is opened only to take shots.
        rounds: What chooses the settings, if the experiment's own are not all.
        service: For an IBM device, in place of the saved account.
        wait: On a device, False submits what may be submitted, stores what has finished, and returns.
        buy: On a device, False only stores what has finished.
        progress: Called with the wanted shots that are stored, and all that are wanted, as shards land.
        shared: The other runs that spend from the table's budget.
    """

    # Each path is imported on demand: neither should wait for the other's libraries.
    @cache
    def dispatcher() -> Dispatcher:
        from calib_hw.jobs.ibm.dispatch import Dispatcher

        return Dispatcher(store, experiment, table, backend, service, wait=wait, shared=shared)

    def take_round() -> Generator[float, None, str]:
        """Take the stored settings' missing shots. Returns why any may still be missing."""
        missing, report = store.missing(), _announce_round(store, table, progress)
        if table.simulated and missing.any():
            from calib_hw.jobs.aer import simulate

            simulate(store, experiment, table, backend or open_backend(table), report)
        elif missing.any() or Ledger(store).reserved:
            return (yield from dispatcher().run(report, buy=buy))
        return ""

    start_collecting(store, experiment, rounds)
    if shared:
        # No run of a study may buy until all of them know what they have spent.
        dispatcher().catch_up()
        yield 0
    reason = yield from take_round()
    if rounds is None:
        return Collection.of(store, reason)
    while not store.missing().any():
        settings, later = rounds.choose(store)
        store.write(LATER_SHOTS, later + sum(setting.shots for setting in settings))
        if not (settings and buy):
            # A search that has reached its precision needs none of the shots that were still expected.
            _announce_round(store, table, progress)
            return Collection.of(store)
        must_be_due = settings[0].round >= FIRST_READING and not table.simulated
        if must_be_due and (reason := (yield from _await_reading(store, rounds.every, wait))):
            break
        # A store that was restored from a copy may lack rounds that were bought. Those come first.
        if table.simulated or not dispatcher().catch_up():
            _order_round(store, settings, later)
        reason = yield from take_round()
    return Collection.of(store, reason)


def start_collecting(store: Store, experiment: Experiment, rounds: Rounds | None) -> None:
    """Store the settings that are wanted first. A job that is under way keeps the rounds that it has."""
    if rounds is None:
        store.want(experiment.settings)
    elif not store.wanted().size:
        _order_round(store, *rounds.choose(store))


def _order_round(store: Store, settings: Sequence[Setting], later: int) -> None:
    """Add a round's settings to those that are wanted, with about how many shots will follow them."""
    with store.transaction():
        store.add_round(settings)
        store.write(LATER_SHOTS, later)


def _await_reading(store: Store, every: float, wait: bool) -> Generator[float, None, str]:
    """Pause until ``every`` has passed since the last job was sent, or else say when that will be.

    A reading that is late is taken at once, and those that were missed are not made up in a burst.
    """
    left = min(Ledger(store).jobs[-1].sent + every - time.time(), every)
    due = f"The next reading is due at {datetime.fromtimestamp(time.time() + left, UTC):%H:%M:%S} UTC"
    if not wait:
        return f"{due}; run again then." if left > min(_EARLY_SECONDS, _EARLY_SHARE * every) else ""
    log.info("%s.", due)
    yield max(left, 0)
    return ""


def _announce_round(
    store: Store, table: BackendTable, progress: Callable[[int, int], None] | None
) -> Callable[[Ints], None]:
    """Log what the round lacks. Returns what to call with each setting's stored shots, as shards land."""
    wanted, missing, later = store.wanted(), store.missing(), store.read(LATER_SHOTS) or 0
    check_shard_count(missing, table.shard_shots)

    def report(delivered: Ints) -> None:
        if progress:
            progress(int(np.minimum(delivered, wanted).sum()), int(wanted.sum()) + later)

    report(wanted - missing)
    if missing.any():
        log.info(
            "%s of %s shots are to come from %s.", f"{missing.sum():,}", f"{wanted.sum():,}", table.device
        )
    return report
