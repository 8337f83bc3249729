"""The counts of a signal job, round by round, and the settings that ask for the next round.

The circuit of scan ``echo`` for group 2 is named ``echo/2``. Its parameters are the length of each of the
group's targets, and then each target's analysis phase.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from calib_hw.data.arrays import Ints
from calib_hw.data.domain import Axis
from calib_hw.data.experiment import FIRST_READING, Setting, setting_key
from calib_hw.data.signal import Signal, circuit_name, target_name
from calib_hw.data.store.store import ShardRecord, Store
from calib_hw.models.points import Points
from calib_hw.signals.quantities import quantity_of
from calib_hw.signals.scans import Scan, Slots


@dataclass(frozen=True, eq=False)
class Batch:
    """One scan in one round: the same number of slots for each target, and the shots of a slot."""

    slots: Sequence[Slots]
    shots: int


@dataclass(frozen=True, eq=False)
class Round:
    """The counts of one round.

    Attributes:
        shots: Taken for each target, over all scans.
        taken: For each target, by scan: the K slots, and by shard the counts of its outcomes, shape (s, K,
            D).
    """

    number: int
    shots: int
    taken: Sequence[Mapping[str, tuple[Slots, Ints]]]
    shards: Sequence[ShardRecord] = ()

    @property
    def is_reading(self) -> bool:
        return self.number >= FIRST_READING

    def of_target(self, target: int) -> Round:
        return Round(self.number, self.shots, [self.taken[target]])


def points_of(rounds: Sequence[Round], name: str, scan: Scan) -> tuple[Points, Ints]:
    """One scan from the rounds of one target, and the counts of any further outcomes at its n points.

    Slots of a round that are alike become one point.
    """
    parts = [(each.number, *each.taken[0][name]) for each in rounds]
    rows = np.vstack(
        [np.c_[slots.lengths, slots.phases, [number] * len(slots)] for number, slots, _ in parts]
    )
    distinct, point = np.unique(rows, axis=0, return_inverse=True)
    merged = np.split(
        np.eye(len(distinct), dtype=np.int64)[point], np.cumsum([len(each[1]) for each in parts])[:-1]
    )
    counts = np.concatenate([into.T @ counts for into, (*_, counts) in zip(merged, parts, strict=True)])
    axis = Axis(0, scan.longest, *(("wait", "µs") if scan.waits else ("repetitions", "")))
    lengths, phases, numbers = distinct.T
    points = Points((axis,), lengths[:, None], phases, counts[..., :2], scan.outcomes[1], numbers.astype(int))
    return points.measured(), counts.sum(axis=0)[points.shots > 0, 2:]


def settings_of(signal: Signal, batches: Mapping[str, Batch], number: int) -> tuple[Setting, ...]:
    """The settings of one round. A shot lasts as long as its longest wait, so like lengths share one."""
    settings = []
    for name, batch in batches.items():
        for index, group in enumerate(signal.groups):
            own = [batch.slots[target] for target in group]
            table = np.array(
                [np.array([s.lengths, s.phases])[:, np.lexsort([s.phases, s.lengths])] for s in own]
            )
            rows = np.c_[table[:, 0].T, table[:, 1].T]
            alike = Counter(tuple(map(setting_key, row)) for row in rows.tolist())
            settings += [
                Setting(circuit_name(name, index), row, n * batch.shots, number) for row, n in alike.items()
            ]
    return tuple(settings)


def read_rounds(
    store: Store, signal: Signal, *, after: int = 0, shards: Sequence[int] | None = None
) -> list[Round]:
    """The rounds after number ``after`` that have counts, in all shards or in those at these positions."""
    settings, stored, scans = store.settings(), store.shards(), quantity_of(signal).scans
    numbers, names = (
        np.array(column) for column in zip(*((s.round, s.circuit) for s in settings), strict=True)
    )
    # A round is ordered only when the one before it is complete, so a shard belongs to one round.
    number_of = {k: stored[k].round for k in shards or range(len(stored))}
    rounds = []
    for number in sorted({each for each in number_of.values() if each > after}):
        own, taken = [k for k in number_of if number_of[k] == number], {}
        for index, group in enumerate(signal.groups):
            rows = {
                name: np.flatnonzero((numbers == number) & (names == circuit_name(name, index)))
                for name in scans
            }
            values = {
                name: np.array([settings[row].values for row in at]) for name, at in rows.items() if len(at)
            }
            for place, target in enumerate(group):
                tallies = list(store.tallies(target, own))
                taken[target] = {
                    name: (
                        Slots(table[:, place], table[:, place - len(group)]),
                        np.array(
                            [tally.over(scans[name].outcomes)[rows[name]].toarray() for tally in tallies]
                        ),
                    )
                    for name, table in values.items()
                }
        shots = sum(sum(stored[k].shots) for k in own) // len(signal.groups)
        rounds.append(
            Round(number, shots, [taken[target] for target in sorted(taken)], [stored[k] for k in own])
        )
    return rounds


def count_table(signal: Signal, rounds: Sequence[Round]) -> pd.DataFrame:
    """A row for each target, scan, shard and slot, with the shots that were kept and those that were hits."""
    scans = quantity_of(signal).scans
    return pd.DataFrame(
        {
            "qubits": target_name(target),
            "scan": name,
            "round": each.number,
            "time": shard.time,
            "wait (us)" if scans[name].waits else "repetitions": length,
            "analysis phase (rad)": phase,
            "shots": misses + hits,
            "hits": hits,
        }
        for each in rounds
        for target, taken in zip(signal.targets, each.taken, strict=True)
        for name, (slots, counts) in taken.items()
        for shard, own in zip(each.shards, counts.tolist(), strict=True)
        for length, phase, (misses, hits, *_) in zip(slots.lengths, slots.phases, own, strict=True)
    )


def mean_time(shards: Sequence[ShardRecord]) -> datetime:
    """When the shots of these shards ran, on average, to the millisecond."""
    seconds, shots = zip(
        *((shard.time.timestamp(), sum(shard.shots)) for shard in shards if shard.time), strict=True
    )
    return datetime.fromtimestamp(round(np.average(seconds, weights=shots), 3), UTC)
