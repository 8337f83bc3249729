"""The store: one SQLite file that holds everything a run has collected.

A tally as bytes: a zip of .npy arrays, whose checksums expose damage. Nothing is pickled.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from calib_hw.data.arrays import Ints
from calib_hw.data.experiment import Setting, wanted_shots
from calib_hw.data.store.database import Database
from calib_hw.data.store.records import ROUNDS, Record, T
from calib_hw.data.tally import Tally

if TYPE_CHECKING:
    from calib_hw.data.tally import Tally


@dataclass(frozen=True)
class ShardRecord:
    """A stored shard, without its counts.

    Attributes:
        identity: Unique in the store, so that nothing counts twice.
        label: What reports call the shard.
        time: When the shots were taken (UTC), where known.
        shots: Delivered for each setting. Settings added later are missing from the end.
        provenance: Job id, QPU seconds, library versions, the device's reported errors, or a file's name.
    """

    identity: str
    label: str
    time: datetime | None
    shots: tuple[int, ...]
    provenance: Mapping[str, Any] = field(default_factory=dict)


# Every round of a long night reads all the earlier rounds' rows again, so each text is decoded only once.
@lru_cache(maxsize=2**16)
def _setting(circuit: str, values: str, shots: int, number: int) -> Setting:
    return Setting(circuit, tuple(json.loads(values)), shots, number)


@lru_cache(maxsize=2**10)
def _shots(text: str) -> tuple[tuple[int, ...], Ints]:
    return (shots := tuple(json.loads(text))), np.array(shots, dtype=np.int64)


class Store(Database):
    """The store of a run folder, as a context manager. Every write is one transaction."""

    def read(self, record: Record[T]) -> T | None:
        """A record's value, or None if the store has none."""
        rows = self.execute("SELECT json FROM records WHERE name = ? AND json != 'null'", record.name)
        with self.decoding():
            return record.decode(json.loads(rows[0][0])) if rows else None

    def require(self, record: Record[T]) -> T:
        """The value of a record that the store must have."""
        if (value := self.read(record)) is None:
            raise self._damaged(f"its record '{record.name}' is missing")
        return value

    def write(self, record: Record[T], value: T | None) -> None:
        text = json.dumps(None if value is None else record.encode(value))
        self.put("records", record.name, text)

    def circuits(self) -> dict[str, bytes]:
        """The compiled circuits by name, as QPY."""
        return dict(self.execute("SELECT name, qpy FROM circuits ORDER BY rowid"))

    def add_circuit(self, name: str, qpy: bytes) -> None:
        self.put("circuits", name, qpy)

    def settings(self) -> tuple[Setting, ...]:
        """Every setting ever asked for, in the order of a tally's rows."""
        rows = self.execute("SELECT circuit, parameter_values, shots FROM settings ORDER BY position")
        with self.decoding():
            numbered = zip(rows, chain(self.read(ROUNDS) or (), repeat(0)), strict=False)
            return tuple(_setting(*row, number) for row, number in numbered)

    def want(self, settings: Sequence[Setting]) -> tuple[Setting, ...]:
        """Make ``settings`` the ones wanted, and return all settings.

        Stored settings keep their positions and their counts. Those not named want no more shots.
        """
        with self.transaction():
            merged = {setting.key: replace(setting, shots=0) for setting in self.settings()}
            for setting in settings:
                known = merged.get(setting.key, replace(setting, shots=0))
                merged[setting.key] = replace(known, shots=known.shots + setting.shots)
            self.put_settings(
                (i, s.circuit, json.dumps(s.values), s.shots) for i, s in enumerate(merged.values())
            )
            if any(rounds := [setting.round for setting in merged.values()]):
                self.write(ROUNDS, rounds)
        return tuple(merged.values())

    def add_round(self, settings: Sequence[Setting]) -> None:
        """Want these new settings too."""
        with self.transaction():
            rounds = self.read(ROUNDS) or []
            self.put_settings(
                (i, s.circuit, json.dumps(s.values), s.shots) for i, s in enumerate(settings, len(rounds))
            )
            self.write(ROUNDS, rounds + [setting.round for setting in settings])

    def put_settings(self, rows: Iterable[tuple[int, str, str, int]]) -> None:
        """Write settings as the table holds them: position, circuit, values as JSON text, and shots."""
        with self.transaction():
            self._connection.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?, ?, ?)", rows)

    def add_shard(
        self,
        identity: str,
        tallies: Sequence[Tally],
        *,
        label: str | None = None,
        time: datetime | None = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> bool:
        """Store one tally for each copy, with a row for each setting. False if it is already there."""
        from calib_hw.data.store.store import to_blob  # Deferred: `status` has no time to import SciPy.

        with self.transaction():
            if self.execute("SELECT 1 FROM shards WHERE identity = ?", identity):
                return False
            [(position,)] = self.execute("SELECT coalesce(max(position) + 1, 0) FROM shards")
            self.put(
                "shards",
                position,
                identity,
                str(position) if label is None else label,
                time and time.isoformat(),
                json.dumps(tallies[0].shots.tolist()),
                json.dumps(provenance or {}),
            )
            for copy, tally in enumerate(tallies):
                self.put("counts", position, copy, to_blob(tally))
        return True

    def shards(self) -> tuple[ShardRecord, ...]:
        """In the order in which they were stored."""
        rows = self.execute("SELECT identity, label, time, shots, provenance FROM shards ORDER BY position")
        with self.decoding():
            return tuple(
                ShardRecord(
                    identity,
                    label,
                    time and datetime.fromisoformat(time),
                    _shots(shots)[0],
                    json.loads(provenance),
                )
                for identity, label, time, shots, provenance in rows
            )

    def wanted(self) -> Ints:
        """The shots asked for at each setting."""
        rows = self.execute("SELECT shots FROM settings ORDER BY position")
        return np.array([shots for (shots,) in rows], dtype=np.int64)

    def delivered(self) -> Ints:
        """The shots stored for each setting."""
        [(settings,)] = self.execute("SELECT count(*) FROM settings")
        total = np.zeros(settings, dtype=np.int64)
        for (shots,) in self.execute("SELECT shots FROM shards"):
            with self.decoding():
                row = _shots(shots)[1]
                total[: len(row)] += row
        return total

    def missing(self, settings: Sequence[Setting] | None = None, *, ordered: Ints | int = 0) -> Ints:
        """The shots that each setting wants and that are neither stored nor ``ordered``.

        Args:
            settings: By default, the stored ones.
            ordered: Shots on their way, for each stored setting.
        """
        held = self.delivered() + ordered
        if settings is None:
            return np.maximum(self.wanted() - held, 0)
        by_key = {setting.key: shots for setting, shots in zip(self.settings(), held, strict=True)}
        return np.maximum(wanted_shots(settings) - [by_key.get(each.key, 0) for each in settings], 0)

    def tallies(self, copy: int = 0, shards: Iterable[int] | None = None) -> Iterator[Tally]:
        """One copy's counts in each shard, or in those at these positions, with a row for every setting."""
        from calib_hw.data.store.store import from_blob

        [(settings,)] = self.execute("SELECT count(*) FROM settings")
        if shards is None:
            shards = [shard for (shard,) in self.execute("SELECT position FROM shards ORDER BY position")]
        for shard in shards:
            rows = self.execute("SELECT tally FROM counts WHERE copy = ? AND shard = ?", copy, shard)
            if not rows:
                raise self._damaged(f"shard {shard} has no counts for copy {copy}")
            with self.decoding():
                tally = from_blob(rows[0][0])
            tally.counts.resize((settings, len(tally.outcomes)))
            yield tally


def to_blob(tally: Tally) -> bytes:
    counts = tally.counts.sorted_indices()
    numbers = {"count": counts.data, "column": counts.indices, "row_start": counts.indptr}
    arrays = {name: array.astype(np.min_scalar_type(array.max(initial=0))) for name, array in numbers.items()}
    arrays["outcomes"] = np.strings.encode(tally.outcomes, "utf-8")
    buffer = io.BytesIO()
    # numpy.savez_compressed has no choice of level, and its default is five times slower.
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def from_blob(blob: bytes) -> Tally:
    with np.load(io.BytesIO(blob), allow_pickle=False) as arrays:
        outcomes = np.strings.decode(arrays["outcomes"], "utf-8")
        count, column, row_start = (
            arrays[name].astype(np.int64) for name in ("count", "column", "row_start")
        )
    counts = sparse.csr_array((count, column, row_start), shape=(len(row_start) - 1, len(outcomes)))
    counts.check_format()
    return Tally(outcomes, counts)
