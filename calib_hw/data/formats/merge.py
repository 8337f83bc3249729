"""Adding imported counts to a store, so that none counts twice and no two sensors mix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.domain import SENSOR, Axis, Sweep
from calib_hw.data.formats.duplicate_shots import fingerprints, unseen_points
from calib_hw.data.formats.vectors import Vectors, check_circuits, check_grid, distinct_points
from calib_hw.data.outcomes import tidy_outcomes
from calib_hw.data.store.loading import sensor_circuit, stored_name
from calib_hw.data.store.records import IDENTITY, SWEEP
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally, are_bitstrings, reduce_outcomes
from calib_hw.errors import InputError, naming

# A spreadsheet saves about ten digits. A setting this near a stored one, as a share of the span, was rounded.
_SAVED_PRECISION = 1e-8
_NONE = np.array([], dtype=np.str_)


@dataclass(frozen=True, eq=False)
class Source:
    """Count vectors with their settings, from one file, one job, or files that each hold part of a grid."""

    name: str
    vectors: Vectors
    provenance: Mapping[str, Any] = field(default_factory=dict)


class Merge:
    """What a store holds, and the shards that are about to join it. Nothing is stored until `write`.

    Attributes:
        theta: The point of each setting, in the store's order, shape (settings, p).
        rows: The position of each setting, by its circuit and its point.
        outcomes: Of each circuit.
        shots: At each setting, new shots included.
        prints: The fingerprint of each setting's counts in each shard, shape (settings, shards).
        added: The shots that are new.
        repeated: The shots that were already there, and are left out.
    """

    def __init__(self, store: Store | None) -> None:
        if store and (store.read(IDENTITY) is not None or store.circuits()):
            raise InputError(f"{store.folder} holds a run of its own circuit; import into another folder.")
        settings, shards = (store.settings(), store.shards()) if store else ((), ())
        self.sweep = store.read(SWEEP) if store else None
        self.theta = np.array([setting.values for setting in settings], dtype=float)
        circuits = [sensor_circuit(setting.circuit) or SENSOR for setting in settings]
        self.rows = {
            (name, stored.values): row
            for row, (name, stored) in enumerate(zip(circuits, settings, strict=True))
        }
        self.shots = np.array([setting.shots for setting in settings], dtype=np.int64)
        self.prints = np.zeros((len(settings), len(shards)), dtype=np.int64)
        self.outcomes: dict[str, NDArray[np.str_]] = {}
        own_rows = {name: np.flatnonzero(np.equal(circuits, name)) for name in dict.fromkeys(circuits)}
        for shard, tally in enumerate(store.tallies() if store else ()):
            self.prints[:, shard] = fingerprints(tally)
            for name, rows in own_rows.items():
                self.outcomes[name] = np.union1d(self.outcomes.get(name, _NONE), tally.select(rows).outcomes)
        self.added = self.repeated = 0
        self._labels = {shard.label for shard in shards}
        self._new: list[tuple[Tally, dict[str, Any]]] = []

    def add(self, sources: Sequence[Source], said: Mapping[str, Any], *, bits: int | None = None) -> Self:
        """Take in whatever is new in ``sources``.

        Args:
            said: The fields of `Sweep` that the user gives. They replace stored ones if that mixes nothing.
            bits: The width of outcomes that do not show theirs.
        """
        widths, split = {name: _width(outcomes) for name, outcomes in self.outcomes.items()}, []
        for source in sources:
            with naming(source.name):
                split.append(source.vectors.by_circuit())
                for name, part in split[-1].items():
                    outcomes = tidy_outcomes(part.tally, bits=bits).outcomes
                    widths[name] = max(widths.get(name, 1), _width(outcomes))
        for source, parts in zip(sources, split, strict=True):
            with naming(source.name):
                self._accept_sweep(source.vectors, said)
                for name, part in parts.items():
                    tally = tidy_outcomes(part.tally, bits=bits, least_bits=widths[name])
                    parts[name] = replace(part, tally=tally)
                    self._accept_outcomes(name, tally.outcomes)
                self._add_shards(source, parts)
        return self

    def write(self, store: Store) -> None:
        store.write(SWEEP, self.sweep)
        if self._new:
            # `Store.want` would take ten times as long to find that these settings are distinct.
            rows = zip(self.rows, self.shots.tolist(), strict=True)
            store.put_settings(
                (row, stored_name(name), repr([*point]), shots)
                for row, ((name, point), shots) in enumerate(rows)
            )
        for position, (tally, record) in enumerate(self._new, self.prints.shape[1] - len(self._new)):
            store.add_shard(f"import-{position}", [tally], **record)

    def _add_shards(self, source: Source, parts: Mapping[str, Vectors]) -> None:
        rows, point = np.zeros(0, dtype=np.int64), []
        for name, part in parts.items():
            grid, position = distinct_points(part.points)
            check_grid(1, len(rows) + len(grid))
            point.append(len(rows) + position)
            rows = np.append(rows, self._place(name, grid))
        vectors, *others = parts.values()
        if others:
            numbers = [part.repeat for part in parts.values() if part.repeat is not None]
            repeat = np.hstack(numbers) if numbers else None
            vectors = replace(
                vectors, tally=Tally.stack([part.tally for part in parts.values()]), repeat=repeat
            )
        repeats, tally = vectors.by_shard_and_point(np.concatenate(point), len(rows))
        shots = tally.shots.reshape(len(repeats), -1)
        fresh = unseen_points(tally, self.prints, rows, self.theta) if self.prints.size else shots > 0
        shards = np.flatnonzero(fresh.any(axis=1)).tolist()
        check_grid(self.prints.shape[1] + len(shards), len(self.theta))
        self.added += int(shots[fresh].sum())
        self.repeated += int(shots[~fresh].sum())
        np.add.at(self.shots, rows, (shots * fresh).sum(axis=0))
        size = len(self.theta)
        destination = np.where(fresh, (fresh.any(axis=1).cumsum() - 1)[:, None] * size + rows, -1)
        placed = tally.regroup(destination.ravel(), rows=len(shards) * size)
        self.prints = np.hstack([self.prints, fingerprints(placed).reshape(-1, size).T])
        # A shard keeps only its own outcomes, but the first also those that are named and never occur.
        never = tally.counts.sum(axis=0) == 0
        for place, shard in enumerate(shards):
            counts = placed.counts[place * size : (place + 1) * size]
            used = np.bincount(counts.indices, minlength=len(never)).astype(bool) | (never & (place == 0))
            kept = Tally(tally.outcomes[used], counts if used.all() else counts[:, used])
            label = self._free_label(repeats[shard], Path(source.name).stem)
            record = {
                "label": label,
                "time": vectors.time_of(repeats[shard]),
                "provenance": source.provenance,
            }
            self._new.append((kept, record))

    def _accept_sweep(self, vectors: Vectors, said: Mapping[str, Any]) -> None:
        sweep = vectors.describe(said)
        if self.sweep and (sweep.axes or self.sweep.axes):
            sweep = replace(sweep, axes=_widened(self.sweep, sweep))
            said = {key: value for key, value in said.items() if key not in ("unit", "period")}
        if self.sweep:
            stated = {
                key for fields in (vectors.sweep, said) for key, value in fields.items() if value is not None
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

    def _accept_outcomes(self, circuit: str, outcomes: NDArray[np.str_]) -> None:
        assert self.sweep is not None
        if len(circuits := {*self.outcomes, circuit}) > 1 and SENSOR in circuits:
            raise InputError(
                "Counts that name their circuit would mix with counts that do not; give every file a column "
                "'circuit', or leave it out with --columns circuit=ignore."
            )
        check_circuits(circuits)
        before = self.outcomes.get(circuit, _NONE)
        both_bits = are_bitstrings(outcomes) and are_bitstrings(before)
        alike = _width(outcomes) == _width(before) if both_bits else np.isin(outcomes, before).any()
        if before.size and not alike:
            raise InputError(
                f"Its outcomes, such as {str(outcomes[-1])[:40]!r}, are not like those before it, such as "
                f"{str(before[-1])[:40]!r}; import it into another folder."
            )
        self.outcomes[circuit] = np.union1d(before, outcomes)
        reduce_outcomes(self.outcomes[circuit], self.sweep.readout)

    def _place(self, circuit: str, grid: Floats) -> Ints:
        """The row of each of a circuit's points. New ones join the end."""
        if known := len(self.rows):
            grid = np.column_stack([_unrounded(*values) for values in zip(grid.T, self.theta.T, strict=True)])
        rows = [self.rows.setdefault((circuit, (*point,)), len(self.rows)) for point in grid.tolist()]
        self.theta = np.array([point for _, point in self.rows])
        self.shots = np.pad(self.shots, (0, len(self.rows) - known))
        self.prints = np.pad(self.prints, ((0, len(self.rows) - known), (0, 0)))
        return np.array(rows)

    def _free_label(self, name: str, source: str) -> str:
        position = len(self._labels)
        choices = (name or str(position), f"{source}:{name or position}", f"{source}:{name}:{position}")
        label = next((label for label in choices if label not in self._labels), choices[-1])
        self._labels.add(label)
        return label


def _unrounded(values: Floats, stored: Floats) -> Floats:
    """``values``, with the stored one in place of each that a spreadsheet rounded."""
    known = np.unique(stored)
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, values)]
    tolerance = _SAVED_PRECISION * (max(np.ptp(known), np.ptp(values)) or np.abs(values))
    return np.where(np.abs(nearest - values) <= tolerance, nearest, values)


def _widened(before: Sweep, after: Sweep) -> tuple[Axis, ...]:
    """The axes that hold the points of both sweeps, which must be of the same quantities."""
    if len({tuple((axis.name, axis.unit) for axis in sweep.axes) for sweep in (before, after)}) > 1:
        raise InputError(
            f"It sweeps {', '.join(after.names)}, and the counts before it {', '.join(before.names)}; "
            "give the same quantities in the same units, with --name in that order, or use another folder."
        )
    return tuple(
        replace(new.over(min(old.low, new.low), max(old.high, new.high)), period=new.period or old.period)
        for old, new in zip(before.axes, after.axes, strict=True)
    )


def _width(outcomes: NDArray[np.str_]) -> int:
    return len(outcomes[0]) if are_bitstrings(outcomes) else 1
