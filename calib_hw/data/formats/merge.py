"""Adding imported counts to a store, so that none counts twice and no two sensors mix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from calib_hw.data.arrays import Floats, Ints
from calib_hw.data.formats.duplicate_shots import fingerprints, unseen_points
from calib_hw.data.formats.vectors import Vectors, check_grid
from calib_hw.data.outcomes import tidy_outcomes
from calib_hw.data.store.loading import SENSOR
from calib_hw.data.store.records import IDENTITY, SWEEP
from calib_hw.data.store.store import Store
from calib_hw.data.tally import Tally, are_bitstrings, reduce_outcomes
from calib_hw.errors import InputError, naming

# A spreadsheet saves about ten digits. A setting this near a stored one, as a share of the span, was rounded.
_SAVED_PRECISION = 1e-8


@dataclass(frozen=True, eq=False)
class Source:
    """Count vectors with their settings, from one file, one job, or files that each hold part of a grid."""

    name: str
    vectors: Vectors
    provenance: Mapping[str, Any] = field(default_factory=dict)


class Merge:
    """What a store holds, and the shards that are about to join it. Nothing is stored until `write`.

    Attributes:
        theta: The settings, in the store's order.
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
        self.theta = np.array([setting.values[0] for setting in settings], dtype=float)
        self.shots = np.array([setting.shots for setting in settings], dtype=np.int64)
        self.prints = np.zeros((len(settings), len(shards)), dtype=np.int64)
        self.outcomes = np.array([], dtype=np.str_)
        for shard, tally in enumerate(store.tallies() if store else ()):
            self.prints[:, shard] = fingerprints(tally)
            self.outcomes = np.union1d(self.outcomes, tally.outcomes)
        self.added = self.repeated = 0
        self._labels = {shard.label for shard in shards}
        self._new: list[tuple[Tally, dict[str, Any]]] = []

    def add(self, sources: Sequence[Source], said: Mapping[str, Any], *, bits: int | None = None) -> Self:
        """Take in whatever is new in ``sources``.

        Args:
            said: The fields of `Sweep` that the user gives. They replace stored ones if that mixes nothing.
            bits: The width of outcomes that do not show theirs.
        """
        width = _width(self.outcomes)
        for source in sources:
            with naming(source.name):
                width = max(width, _width(tidy_outcomes(source.vectors.tally, bits=bits).outcomes))
        for source in sources:
            with naming(source.name):
                tally = tidy_outcomes(source.vectors.tally, bits=bits, least_bits=width)
                self._accept_sweep(source.vectors, said)
                self._accept_outcomes(tally.outcomes)
                self._add_shards(source, replace(source.vectors, tally=tally))
        return self

    def write(self, store: Store) -> None:
        store.write(SWEEP, self.sweep)
        if self._new:
            # `Store.want` would take ten times as long to find that these settings are distinct.
            values = (f"[{theta!r}]" for theta in self.theta.tolist())
            store.put_settings(zip(count(), repeat(SENSOR), values, self.shots.tolist()))
        for position, (tally, record) in enumerate(self._new, self.prints.shape[1] - len(self._new)):
            store.add_shard(f"import-{position}", [tally], **record)

    def _add_shards(self, source: Source, found: Vectors) -> None:
        grid, repeats, tally = found.by_shard_and_point()
        rows = self._place(grid)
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
        for position, shard in enumerate(shards):
            counts = placed.counts[position * size : (position + 1) * size]
            used = np.bincount(counts.indices, minlength=len(never)).astype(bool) | (never & (position == 0))
            part = Tally(tally.outcomes[used], counts if used.all() else counts[:, used])
            label = self._free_label(repeats[shard], Path(source.name).stem)
            record = {"label": label, "time": found.time_of(repeats[shard]), "provenance": source.provenance}
            self._new.append((part, record))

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
            tolerance = _SAVED_PRECISION * (max(np.ptp(known), np.ptp(grid)) or np.abs(grid))
            rows = np.where(np.abs(self.theta[nearest] - grid) <= tolerance, nearest, -1)
        new = rows < 0
        rows[new] = len(self.theta) + np.arange(new.sum())
        self.theta = np.append(self.theta, grid[new])
        self.shots = np.pad(self.shots, (0, new.sum()))
        self.prints = np.pad(self.prints, ((0, new.sum()), (0, 0)))
        return rows

    def _free_label(self, name: str, source: str) -> str:
        position = len(self._labels)
        choices = (name or str(position), f"{source}:{name or position}", f"{source}:{name}:{position}")
        label = next((label for label in choices if label not in self._labels), choices[-1])
        self._labels.add(label)
        return label


def _width(outcomes: NDArray[np.str_]) -> int:
    return len(outcomes[0]) if are_bitstrings(outcomes) else 1
