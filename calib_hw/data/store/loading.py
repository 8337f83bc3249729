"""From a store to the counts that analyses read."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, tee
from pathlib import Path

import numpy as np

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.dataset import Dataset, check_cells
from calib_hw.data.domain import SENSOR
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
    """As `load`, from a store that is open."""
    shards = stored_shards(store)
    if (sweep := read_sweep(store)) is None:
        raise InputError(
            f"{store.folder} holds a signal or a Fisher job, which has no sweep; use 'replay' to analyse it."
        )
    check_copy(store, copy)
    circuits = circuit_rows(store)
    if not circuits or not all(len(rows) for rows, _ in circuits.values()):
        lacking = "every circuit" if len(circuits) > 1 else "the sweep"
        raise IncompleteError(
            f"{store.folder} holds no counts of {lacking} yet; run its job to collect them."
        )
    # Jobs on a device can finish in any order, and drift is read along the shards.
    order = list(range(len(shards)))
    if sweep.source == "measured":
        order.sort(key=lambda position: str(shards[position].time))

    def reduced() -> Iterator[list[Tally]]:
        for tally in store.tallies(copy):
            yield [tally.select(rows).reduce(sweep.readout) for rows, _ in circuits.values()]

    # Bitstrings are read twice, so that only one shard's are in memory at a time.
    first, second = (reduced(), reduced()) if sweep.readout == "bitstring" else tee(reduced())
    seen: list[set[str]] = [set() for _ in circuits]
    for parts in first:
        for labels, part in zip(seen, parts, strict=True):
            labels.update(part.outcomes.tolist())
    outcomes = [in_order(labels) for labels in seen]
    theta, point = np.unique(np.concatenate([at for _, at in circuits.values()]), axis=0, return_inverse=True)
    points = np.split(point, np.cumsum([len(rows) for rows, _ in circuits.values()])[:-1])
    columns = [0, *accumulate(map(len, outcomes))]
    check_cells(shape := (len(shards), len(theta), columns[-1]))
    shard_counts = np.zeros(shape, dtype=np.int64)
    for place, parts in zip(np.argsort(order), second, strict=True):
        for index, part in enumerate(parts):
            own = slice(columns[index], columns[index + 1])
            shard_counts[place, points[index], own] = part.over(outcomes[index]).toarray()
    names = [name for name, labels in zip(circuits, outcomes, strict=True) for _ in labels]
    return Dataset(
        theta=theta if sweep.axes else theta[:, 0],
        outcomes=tuple(chain(*outcomes)),
        shard_counts=shard_counts,
        shard_labels=tuple(shards[position].label for position in order),
        shard_times=tuple(shards[position].time for position in order),
        sweep=sweep,
        ideal_response=store.read(IDEAL_RESPONSE),
        circuits=tuple(names) if len(circuits) > 1 else (),
    )


def stored_shards(store: Store) -> tuple[ShardRecord, ...]:
    """The shards of a store that must have some."""
    if not (shards := store.shards()):
        raise IncompleteError(f"{store.folder} holds no counts yet; run its job to collect them.")
    return shards


def stored_name(circuit: str) -> str:
    """A sensor's circuit in a store: ``sensor`` if it is the only one, and else ``sensor:NAME``."""
    return SENSOR if circuit == SENSOR else f"{SENSOR}:{circuit}"


def sensor_circuit(stored: str) -> str | None:
    """The inverse of `stored_name`. None for a circuit of a Fisher job."""
    kind, _, name = stored.partition(":")
    return (name or SENSOR) if kind == SENSOR else None


def circuit_rows(store: Store) -> dict[str, tuple[Ints, Floats]]:
    """For each circuit of the sensor, its settings that have shots: positions, and sorted points (d, p)."""
    settings, delivered = store.settings(), store.delivered().tolist()
    positions: dict[str, list[int]] = {}
    for position, setting in enumerate(settings):
        if name := sensor_circuit(setting.circuit):
            positions.setdefault(name, []).extend([position] if delivered[position] else [])
    for rows in positions.values():
        rows.sort(key=lambda row: settings[row].values)
    return {
        name: (np.array(rows, dtype=np.int64), np.array([settings[row].values for row in rows], dtype=float))
        for name, rows in positions.items()
    }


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
