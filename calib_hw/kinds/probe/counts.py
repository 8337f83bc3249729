"""The counts of a signal job that has a probe. They are stored as one copy, with a bit for each qubit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.dataset import Dataset
from calib_hw.data.domain import Sweep
from calib_hw.data.signal import APART, PROBE, Probe, Signal, circuit_name, target_name
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally
from calib_hw.kinds.probe.baseline import PHASES
from calib_hw.models.formulas import TURN
from calib_hw.signals.counts import Round, count_table, length_heading, stored_rounds


def tallies_of_qubit(store: Store, qubit: int, shards: Sequence[int], *, rows: range) -> Iterator[Tally]:
    """The counts of the probe's qubit at this position, as if it were a copy of its own."""
    for tally in store.tallies(0, shards, rows=rows):
        yield tally.relabel([outcome[-1 - qubit] for outcome in tally.outcomes])


@dataclass(frozen=True, eq=False)
class ProbeRound:
    """The probe's K settings in one round.

    Attributes:
        whole: The round, with the shots of all its circuits.
        lengths: Shape (K,).
        angles: The programmed θ, shape (K,).
        tallies: For each shard, with a row for each of the settings.
    """

    whole: Round
    lengths: Floats
    angles: Floats
    tallies: Sequence[Tally]

    @classmethod
    def read(cls, store: Store, probe: Probe, taken: Round) -> ProbeRound:
        rows = store.rounds()[taken.number]
        settings = store.settings()[rows.start : rows.stop]
        at = np.flatnonzero([setting.circuit == PROBE for setting in settings])
        lengths, angles = np.reshape([settings[row].values for row in at], (-1, 2)).T
        # A probe that showed no fringe takes no readings.
        stored = store.tallies(0, taken.positions, rows=rows) if len(at) else ()
        tallies = [tally.select(at).reduce(probe.readout) for tally in stored]
        shots = sum(sum(shard.shots) for shard in taken.shards)
        return cls(replace(taken, shots=shots), lengths, angles, tallies)

    def sweep(self, probe: Probe, *, with_process: bool) -> Dataset:
        """One of the two sweeps of the first round."""
        outcomes = Tally.stack(self.tallies).outcomes
        rows = (self.lengths > 0) == with_process
        return Dataset(
            self.angles[rows],
            tuple(outcomes.tolist()),
            np.array([tally.over(outcomes).toarray()[rows] for tally in self.tallies]),
            tuple(shard.label for shard in self.whole.shards),
            tuple(shard.time for shard in self.whole.shards),
            Sweep(period=TURN, readout=probe.readout),
        )


def counts_apart(store: Store, probe: Probe, first: Round) -> Ints:
    """The misses and hits of each qubit at the baseline's phases, in the first round, shape (n, 4, 2)."""
    rows = store.rounds()[first.number]
    circuits = np.array([setting.circuit for setting in store.settings()[rows.start : rows.stop]])
    counts = np.zeros((sum(map(len, probe.groups)), len(PHASES), 2), dtype=np.int64)
    for index, group in enumerate(probe.groups):
        for qubit in group:
            for tally in tallies_of_qubit(store, qubit, first.positions, rows=rows):
                counts[qubit] += tally.over(["0", "1"]).toarray()[circuits == circuit_name(APART, index)]
    return counts


def probe_count_table(store: Store, signal: Signal) -> pd.DataFrame:
    """`count_table` of the unentangled qubits, then a row for each of the probe's counts."""
    assert signal.probe is not None
    rounds = [ProbeRound.read(store, signal.probe, taken) for taken in stored_rounds(store, signal)]
    first = rounds[0].whole
    apart = (
        {
            "qubits": target_name(target),
            "scan": APART,
            "round": first.number,
            length_heading(signal): signal.longest,
            "analysis phase (rad)": phase,
            "shots": misses + hits,
            "hits": hits,
        }
        for target, counts in zip(signal.targets, counts_apart(store, signal.probe, first), strict=True)
        for phase, (misses, hits) in zip(PHASES, counts.tolist(), strict=True)
    )
    entangled = (
        {
            "qubits": target_name(sum(signal.targets, ())),
            "scan": "probe",
            "round": taken.whole.number,
            "time": shard.time,
            length_heading(signal): length,
            "theta (rad)": angle,
            "outcome": outcome,
            "shots": sum(counts),
            "hits": hits,
        }
        for taken in rounds
        for shard, tally in zip(taken.whole.shards, taken.tallies, strict=False)
        for length, angle, counts in zip(taken.lengths, taken.angles, tally.counts.toarray(), strict=True)
        for outcome, hits in zip(tally.outcomes, counts, strict=True)
    )
    together = count_table(store, signal, tallies_of_qubit)
    return pd.concat([together, pd.DataFrame(apart), pd.DataFrame(entangled)], ignore_index=True)
