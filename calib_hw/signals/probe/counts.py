"""The counts of a signal job that has a probe. They are stored as one copy, with a bit for each qubit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from calib_hw.data.arrays import Ints
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Sweep
from calib_hw.data.signal import APART, PROBE, Signal, circuit_name, target_name
from calib_hw.data.store.store import ShardRecord, Store
from calib_hw.data.tally import Tally
from calib_hw.models.formulas import TURN
from calib_hw.signals.counts import Round, count_table, read_rounds
from calib_hw.signals.probe.baseline import PHASES
from calib_hw.signals.scans import Slots


@dataclass(frozen=True, eq=False)
class ProbeRound:
    """One round of both sensors.

    Attributes:
        whole: With all its shots and shards.
        unentangled: With the shots of the unentangled qubits alone.
        slots: The probe's lengths and programmed angles.
        tallies: The probe's counts in each shard, with a row for each slot.
        apart: The misses and hits of each qubit at the baseline's phases, shape (n, 4, 2). Only the first
            round has any.
    """

    whole: Round
    unentangled: Round
    slots: Slots
    tallies: Sequence[Tally]
    apart: Ints

    def sweep(self, signal: Signal, *, process: bool) -> Dataset:
        """Of the first round, with the process or without it."""
        assert signal.probe is not None
        outcomes, rows = Tally.stack(self.tallies).outcomes, (self.slots.lengths > 0) == process
        return Dataset(
            self.slots.phases[rows],
            tuple(outcomes.tolist()),
            np.array([tally.over(outcomes).toarray()[rows] for tally in self.tallies]),
            tuple(shard.label for shard in self.whole.shards),
            tuple(shard.time for shard in self.whole.shards),
            Sweep(period=TURN, readout=signal.probe.readout),
        )


def read_probe_rounds(
    store: Store, signal: Signal, *, after: int = 0, shards: Sequence[int] | None = None
) -> Iterator[ProbeRound]:
    """As `read_rounds`."""
    assert signal.probe is not None
    settings, stored = store.settings(), store.shards()
    position = {shard.identity: index for index, shard in enumerate(stored)}
    for alone in read_rounds(cast(Store, _QubitByQubit(store)), signal, after=after, shards=shards):
        own = [position[shard.identity] for shard in alone.shards]
        rows = np.flatnonzero([(each.circuit, each.round) == (PROBE, alone.number) for each in settings])
        tallies = [
            tally.select(rows).reduce(signal.probe.readout) for tally in store.tallies(0, own) if len(rows)
        ]
        whole = replace(alone, shots=sum(sum(stored[k].shots) for k in own), shards=[stored[k] for k in own])
        slots = Slots(*np.reshape([settings[row].values for row in rows], (-1, 2)).T)
        apart = np.zeros((len(signal.targets), len(PHASES), 2), dtype=np.int64)
        for index, group in enumerate(signal.probe.groups if alone.number == 1 else ()):
            at = [row for row, each in enumerate(settings) if each.circuit == circuit_name(APART, index)]
            for target in group:
                for tally in _QubitByQubit(store).tallies(target, own):
                    apart[target] += tally.over(["0", "1"])[at].toarray()
        yield ProbeRound(whole, alone, slots, tallies, apart)


def probe_count_table(store: Store, signal: Signal) -> pd.DataFrame:
    """`count_table` of the unentangled qubits, then a row for each shard, slot and outcome of the probe."""
    rounds = list(read_probe_rounds(store, signal))
    alone = count_table(signal, [each.unentangled for each in rounds])
    length_column = "wait (us)" if "wait (us)" in alone else "repetitions"
    rows = (
        {
            "qubits": target_name(sum(signal.targets, ())),
            "scan": "probe",
            "round": each.whole.number,
            "time": shard.time,
        }
        | {
            length_column: length,
            "theta (rad)": theta,
            "outcome": outcome,
            "shots": sum(counts),
            "hits": hits,
        }
        for each in rounds
        for shard, tally in zip(each.whole.shards, each.tallies, strict=False)
        for length, theta, counts in zip(
            each.slots.lengths, each.slots.phases, tally.counts.toarray(), strict=True
        )
        for outcome, hits in zip(tally.outcomes, counts, strict=True)
    )
    apart = (
        {"qubits": target_name(target), "scan": APART, "round": 1, length_column: signal.longest}
        | {"analysis phase (rad)": phase, "shots": misses + hits, "hits": hits}
        for target, counts in zip(signal.targets, rounds[0].apart.tolist(), strict=True)
        for phase, (misses, hits) in zip(PHASES, counts, strict=True)
    )
    return pd.concat([alone, pd.DataFrame(apart), pd.DataFrame(rows)], ignore_index=True)


class _QubitByQubit:
    """The store as an ordinary signal job would have it: a copy for each qubit, and no shots of the probe."""

    def __init__(self, store: Store) -> None:
        self._store, self.settings = store, store.settings

    def shards(self) -> list[ShardRecord]:
        kept = np.array([not setting.circuit.startswith((PROBE, APART)) for setting in self.settings()])
        return [
            replace(each, shots=tuple((kept[: len(each.shots)] * each.shots).tolist()))
            for each in self._store.shards()
        ]

    def tallies(self, copy: int, shards: Sequence[int]) -> Iterator[Tally]:
        for tally in self._store.tallies(0, shards):
            yield tally.relabel([outcome[-1 - copy] for outcome in tally.outcomes])
