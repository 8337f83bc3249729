"""Adding imported counts to a store, so that none counts twice and no two sensors mix."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from calib_hw.data.arrays import Bools, Floats, Ints
from calib_hw.data.domain import Sweep
from calib_hw.data.formats.duplicate_shots import StoredShards, fingerprints, surprise
from calib_hw.data.formats.vectors import SAME_DIGITS, Vectors, check_grid
from calib_hw.data.outcomes import tidy_outcomes
from calib_hw.data.store.loading import SENSOR
from calib_hw.data.store.records import IDENTITY, SWEEP
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally, are_bitstrings, reduce_outcomes
from calib_hw.errors import InputError, naming

# Settings this close, relative to the sweep's span, are one: a spreadsheet keeps about ten digits.
_SAME_SETTING = 1e-8


@dataclass(frozen=True, eq=False)
class Source:
    """Count vectors with their settings, from one file, one job, or files that each hold part of a grid."""

    name: str
    vectors: Vectors
    provenance: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Merged:
    """What a store holds after an import.

    Attributes:
        span: The lowest and the highest setting.
        added_shots: The shots that were new.
        repeated_shots: The shots that were already there, and were left out.
    """

    sweep: Sweep
    span: tuple[float, float]
    points: int
    shards: int
    outcomes: int
    shots: int
    added_shots: int
    repeated_shots: int


@dataclass(frozen=True, eq=False)
class _NewShard:
    label: str
    time: datetime | None
    tally: Tally
    provenance: Mapping[str, Any]


def merge(
    store: Store, sources: Sequence[Source], said: Mapping[str, Any], *, bits: int | None = None
) -> Merged:
    """Store all that is new in ``sources``, in one transaction.

    Args:
        said: The fields of `Sweep` that the user gives. They replace stored ones, where that mixes nothing.
        bits: The width of outcomes that do not show theirs.
    """
    with store.transaction():
        if store.read(IDENTITY) is not None or store.circuits():
            raise InputError(f"{store.folder} holds a run of its own circuit; import into another folder.")
        contents = _Contents(store)
        widths = [_width(contents.outcomes)]
        for source in sources:
            with naming(source.name):
                widths.append(_width(tidy_outcomes(source.vectors.tally, bits=bits).outcomes))
        for source in sources:
            with naming(source.name):
                tally = tidy_outcomes(source.vectors.tally, bits=bits, least_bits=max(widths))
                contents.add(replace(source, vectors=replace(source.vectors, tally=tally)), said)
        return contents.write(store)


class _Contents:
    """What the store holds, and what is about to join it."""

    def __init__(self, store: Store) -> None:
        self.sweep = store.read(SWEEP)
        settings = store.settings()
        self.theta = np.array([setting.values[0] for setting in settings], dtype=float)
        self.shots = np.array([setting.shots for setting in settings], dtype=np.int64)
        self.labels = {shard.label for shard in store.shards()}
        self.prints: list[Ints] = []
        self.outcomes = np.array([], dtype=np.str_)
        for tally in store.tallies():
            self.prints.append(fingerprints(tally))
            self.outcomes = np.union1d(self.outcomes, tally.outcomes)
        self.new: list[_NewShard] = []
        self.added = self.repeated = 0

    def add(self, source: Source, said: Mapping[str, Any]) -> None:
        found = source.vectors
        self._accept_sweep(found, said)
        self._accept_outcomes(found.tally.outcomes)
        grid, repeats, tally = found.by_shard_and_point()
        rows = self._place(grid)
        shots = tally.shots.reshape(len(repeats), -1)
        prints = fingerprints(tally).reshape(shots.shape)
        fresh = self._unseen(tally, prints, rows) if self.prints else shots > 0
        check_grid(len(self.prints) + int(fresh.any(axis=1).sum()), len(self.theta))
        self.added += int(shots[fresh].sum())
        self.repeated += int(shots[~fresh].sum())
        np.add.at(self.shots, rows, (shots * fresh).sum(axis=0))
        for shard, part in self._split(tally, fresh, rows):
            label = self._free_label(repeats[shard], Path(source.name).stem)
            self.new.append(_NewShard(label, found.time_of(repeats[shard]), part, source.provenance))
            self.prints.append(np.zeros(len(self.theta), dtype=np.int64))
            np.add.at(self.prints[-1], rows, prints[shard] * fresh[shard])

    def write(self, store: Store) -> Merged:
        assert self.sweep is not None
        store.write(SWEEP, self.sweep)
        if self.new:
            # `Store.want` would take ten times as long to find that these settings are distinct.
            values = (f"[{theta!r}]" for theta in self.theta.tolist())
            store.put_settings(zip(count(), repeat(SENSOR), values, self.shots.tolist()))
        for position, shard in enumerate(self.new, len(self.prints) - len(self.new)):
            store.add_shard(
                f"import-{position}",
                [shard.tally],
                label=shard.label,
                time=shard.time,
                provenance=shard.provenance,
            )
        return Merged(
            self.sweep,
            span=(float(self.theta.min()), float(self.theta.max())),
            points=int(np.count_nonzero(self.shots)),
            shards=len(self.prints),
            outcomes=len(self.outcomes),
            shots=int(self.shots.sum()),
            added_shots=self.added,
            repeated_shots=self.repeated,
        )

    def _accept_sweep(self, found: Vectors, said: Mapping[str, Any]) -> None:
        sweep = found.describe(said)
        if self.sweep:
            stated = {
                key for fields in (found.sweep, said) for key, value in fields.items() if value is not None
            }
            # A file that says no more than "theta" takes the folder's name and unit.
            if sweep.name == "theta" and "unit" not in stated:
                stated.discard("name")
            for key in sorted(stated & {"name", "unit", "device"}):
                if getattr(self.sweep, key) not in (None, getattr(sweep, key)):
                    raise InputError(
                        f"Its {key} is {getattr(sweep, key)!r}, but that of the counts before it is "
                        f"{getattr(self.sweep, key)!r}; correct it, or use another folder."
                    )
            if (sweep.source == "simulated") != (self.sweep.source == "simulated"):
                raise InputError("Simulated counts would mix with others; import them into another folder.")
            sweep = replace(self.sweep, **{key: getattr(sweep, key) for key in stated})
        self.sweep = sweep

    def _accept_outcomes(self, outcomes: NDArray[np.str_]) -> None:
        assert self.sweep is not None
        both_bits = are_bitstrings(outcomes) and are_bitstrings(self.outcomes)
        alike = (
            _width(outcomes) == _width(self.outcomes) if both_bits else np.isin(outcomes, self.outcomes).any()
        )
        if self.outcomes.size and not alike:
            raise InputError(
                f"Its outcomes, such as {str(outcomes[-1])[:40]!r}, are not like those before it, such as "
                f"{str(self.outcomes[-1])[:40]!r}; import it into another folder."
            )
        self.outcomes = np.union1d(self.outcomes, outcomes)
        reduce_outcomes(self.outcomes, self.sweep.readout)

    def _place(self, grid: Floats) -> Ints:
        """The row of each setting. New ones join the end."""
        rows = np.full(len(grid), -1)
        if len(self.theta):
            order = np.argsort(self.theta)
            known = self.theta[order]
            nearest = order[np.searchsorted((known[1:] + known[:-1]) / 2, grid)]
            tolerance = _SAME_SETTING * max(np.ptp(known), np.ptp(grid)) + SAME_DIGITS * np.abs(grid)
            rows = np.where(np.abs(self.theta[nearest] - grid) <= tolerance, nearest, -1)
        new = rows < 0
        rows[new] = len(self.theta) + np.arange(new.sum())
        self.theta = np.append(self.theta, grid[new])
        self.shots = np.append(self.shots, np.zeros(new.sum(), dtype=np.int64))
        return rows

    def _unseen(self, tally: Tally, prints: Ints, rows: Ints) -> Bools:
        """Which points of which repeats are not stored yet, shape (repeats, points)."""
        known = np.zeros((len(self.prints), len(self.theta)), dtype=np.int64)
        for row, shard_prints in zip(known, self.prints, strict=True):
            row[: len(shard_prints)] = shard_prints
        stored = StoredShards(known, self.theta)
        evidence = surprise(tally.counts).reshape(prints.shape)
        fresh, alike = prints != 0, np.zeros(prints.shape, dtype=bool)
        for shard, filled in enumerate(prints != 0):
            overlap = stored.overlap(rows[filled], prints[shard, filled], evidence[shard, filled])
            if overlap.moved:
                raise InputError("These counts are already stored at other settings; use another folder.")
            if overlap.changed.any():
                setting = self.theta[rows[filled][overlap.changed][0]]
                raise InputError(
                    f"These counts are already stored, but differ at the setting {setting:g}; "
                    "import a corrected file into another folder."
                )
            fresh[shard, filled], alike[shard, filled] = ~overlap.stored, overlap.alike
        # Too few shots prove nothing point by point, but a source that brings nothing else is a copy.
        return fresh if (fresh & ~alike).any() else np.zeros_like(fresh)

    def _split(self, tally: Tally, fresh: Bools, rows: Ints) -> Iterator[tuple[int, Tally]]:
        """Each repeat that has fresh counts, with a row for every setting and only the outcomes it needs."""
        size = len(self.theta)
        destination = np.where(fresh, np.arange(len(fresh))[:, None] * size + rows, -1)
        placed = tally.regroup(destination.ravel(), rows=len(fresh) * size).counts
        # Outcomes that are named but never occur stay columns of the dataset, by way of the first shard.
        unseen = np.flatnonzero(tally.counts.sum(axis=0) == 0)
        for shard in np.flatnonzero(fresh.any(axis=1)).tolist():
            starts = placed.indptr[shard * size : (shard + 1) * size + 1]
            counts, column = (array[starts[0] : starts[-1]] for array in (placed.data, placed.indices))
            used = np.bincount(column, minlength=len(tally.outcomes)) > 0
            used[unseen], unseen = True, unseen[:0]
            entries = (counts, (used.cumsum() - 1)[column], starts - starts[0])
            yield shard, Tally(tally.outcomes[used], sparse.csr_array(entries, shape=(size, used.sum())))

    def _free_label(self, name: str, source: str) -> str:
        position = len(self.labels)
        choices = (name or str(position), f"{source}:{name or position}", f"{source}:{name}:{position}")
        label = next((label for label in choices if label not in self.labels), choices[-1])
        self.labels.add(label)
        return label


def _width(outcomes: NDArray[np.str_]) -> int:
    return len(outcomes[0]) if are_bitstrings(outcomes) else 1
