"""From a store to the counts that analyses read."""

from collections.abc import Iterator, Sequence
from itertools import tee
from pathlib import Path

import numpy as np

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.dataset import SENSOR, Dataset, check_cells
from calib_hw.data.experiment import choose_copy
from calib_hw.data.outcomes import in_order
from calib_hw.data.store.angle_tolerance import read_sweep
from calib_hw.data.store.records import IDEAL_RESPONSE, QUBITS
from calib_hw.data.store.store import ShardRecord, Store
from calib_hw.data.tally import Tally
from calib_hw.errors import IncompleteError, InputError


def load(folder: str | Path, *, copy: int = 0) -> Dataset:
    """The sweep stored in a run folder, for one copy of the sensor, with outcomes merged by its readout."""
    with Store(folder) as store:
        return read_dataset(store, copy=copy)


def read_dataset(store: Store, *, copy: int = 0) -> Dataset:
    """As `load`, from a store that is open. The sweep is the settings of the circuit named `SENSOR`."""
    shards = stored_shards(store)
    if (sweep := read_sweep(store)) is None:
        raise InputError(
            f"{store.folder} holds a Fisher job, which has no sweep; use 'replay' to analyse it."
        )
    check_copy(store, copy)
    rows, theta = sweep_rows(store)
    if not len(rows):
        raise IncompleteError(
            f"{store.folder} holds no counts of the sweep yet; run its job to collect them."
        )
    # Jobs on a device can finish in any order, and drift is read along the shards.
    order = list(range(len(shards)))
    if sweep.source == "measured":
        order.sort(key=lambda position: str(shards[position].time))

    def reduced() -> Iterator[Tally]:
        return (tally.select(rows).reduce(sweep.readout) for tally in store.tallies(copy))

    # Bitstrings are read twice, so that only one shard's are in memory at a time.
    first, second = (reduced(), reduced()) if sweep.readout == "bitstring" else tee(reduced())
    outcomes = in_order({outcome for tally in first for outcome in tally.outcomes.tolist()})
    check_cells(shape := (len(shards), len(rows), len(outcomes)))
    shard_counts = np.zeros(shape, dtype=np.int64)
    for place, tally in zip(np.argsort(order), second, strict=True):
        shard_counts[place] = tally.over(outcomes).toarray()
    return Dataset(
        theta=theta,
        outcomes=tuple(outcomes),
        shard_counts=shard_counts,
        shard_labels=tuple(shards[position].label for position in order),
        shard_times=tuple(shards[position].time for position in order),
        sweep=sweep,
        ideal_response=store.read(IDEAL_RESPONSE),
    )


def stored_shards(store: Store) -> tuple[ShardRecord, ...]:
    """The shards of a store that must have some."""
    if not (shards := store.shards()):
        raise IncompleteError(f"{store.folder} holds no counts yet; run its job to collect them.")
    return shards


def sweep_rows(store: Store) -> tuple[Ints, Floats]:
    """The positions of the sweep's settings that have shots, and their θ, in increasing θ."""
    settings = store.settings()
    rows = np.flatnonzero(store.delivered() * [setting.circuit == SENSOR for setting in settings])
    theta = np.array([settings[row].values[0] for row in rows])
    return rows[np.argsort(theta)], np.sort(theta)


def check_copy(store: Store, copy: int | None) -> int:
    """`choose_copy` among the copies that ran."""
    return choose_copy(copy, range(count_copies(store)), store.folder)


def pooled_tally(store: Store, *, copy: int = 0, shards: Sequence[int] | None = None) -> Tally:
    """The sum of all shards, or of those at the given stored positions, with a row for each setting."""
    pooled = Tally.from_entries([], [], [], rows=len(store.settings()))
    for position, tally in enumerate(store.tallies(copy)):
        if shards is None or position in shards:
            outcomes = np.union1d(pooled.outcomes, tally.outcomes)
            pooled = Tally(outcomes, pooled.over(outcomes) + tally.over(outcomes))
    return pooled


def count_copies(store: Store) -> int:
    """How many copies of the sensor ran side by side."""
    return len(store.read(QUBITS) or [None])
