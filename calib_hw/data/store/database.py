"""The SQLite file under a store: its format, its transactions, and the checksums that expose damage.

SQLite checks its own structure, but not the values in it. So each table has a checksum, the sum of the CRC-32
of its rows. A sum can follow a write without reading the other rows, and it also shows a row that is gone.
"""

from __future__ import annotations

import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from calib_hw.errors import CalibError, IncompleteError, InputError

FILE_NAME = "counts.sqlite"
FORMAT_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"CLHW")
# All but the raw results, which have zlib's checksum, and on which nothing depends once they are decoded.
_CHECKED_TABLES = ("records", "circuits", "settings", "shards", "counts", "jobs")
# What takes a store from each format version to the next.
_MIGRATIONS = {
    1: (
        "ALTER TABLE jobs ADD COLUMN uptime REAL NOT NULL DEFAULT 0",
        "CREATE TABLE checksums (name TEXT PRIMARY KEY, total INTEGER NOT NULL)",
    ),
    2: (
        "ALTER TABLE shards ADD COLUMN first_setting INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE jobs ADD COLUMN positions TEXT",
        "ALTER TABLE jobs ADD COLUMN left_out TEXT NOT NULL DEFAULT '{}'",
        "ALTER TABLE jobs ADD COLUMN resource_units REAL",
    ),
}


class EmptyStoreError(InputError):
    """The file has no tables. A command that is killed as it starts leaves it so, as does a failed copy."""


class DamagedStoreError(InputError):
    """The file does not hold what was written to it."""


def refuse_folder_of_runs(folder: Path) -> None:
    """For a folder that lacks what one run would have, as a study's does."""
    if not (folder / FILE_NAME).exists() and (stores := sorted(folder.glob(f"*/{FILE_NAME}"))):
        raise InputError(f"{folder} holds run folders; give one of them, such as {stores[0].parent}.")


class Database:
    """A run folder's file, as a context manager. Opening it checks all of it, and changes nothing."""

    def __init__(self, folder: str | Path, *, create: bool = False) -> None:
        self.folder = Path(folder)
        self.path = self.folder / FILE_NAME
        if create:
            self.folder.mkdir(parents=True, exist_ok=True)
        elif not self.path.is_file():
            refuse_folder_of_runs(self.folder)
            raise InputError(f"{self.folder} holds no {FILE_NAME}; give a folder made by 'run' or 'import'.")
        with self._explained():
            self._connection = sqlite3.connect(self.path, isolation_level=None, timeout=60)
        try:
            self._connection.create_function("row_crc", -1, _row_crc, deterministic=True)
            self.execute("PRAGMA temp_store = MEMORY")
            # Without this, the row that INSERT OR REPLACE removes would stay in the checksum.
            self.execute("PRAGMA recursive_triggers = ON")
            if not self.execute("SELECT 1 FROM sqlite_master"):
                self._start(create)
            with self.snapshot():
                self._verify()
        except BaseException:
            self._connection.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Around every write, so that the enclosed ones land together or not at all. Transactions nest."""
        nested = self._connection.in_transaction
        with self._explained(), nullcontext() if nested else self._connection:
            if not nested:
                self._connection.execute("BEGIN IMMEDIATE")
            if not self.execute("SELECT 1 FROM sqlite_temp_master"):
                self._migrate()
                self._follow_writes()
            yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make the enclosed reads see one moment, though a runner is writing. Keep it brief: writes wait."""
        with self._explained(), self._connection:
            self._connection.execute("BEGIN")
            yield

    def execute(self, statement: str, *values: Any) -> list[Any]:
        """Run one SQL statement and return its rows."""
        with self._explained():
            return self._connection.execute(statement, values).fetchall()

    def put(self, table: str, *row: Any) -> None:
        """Add a row, in place of any with the same key."""
        with self.transaction():
            self.execute(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Around code that decodes stored values, whose failure means that the file is damaged."""
        try:
            yield
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise self._damaged(f"a value cannot be decoded: {type(error).__name__}") from error

    def _start(self, create: bool) -> None:
        if not create:
            raise EmptyStoreError(
                f"{self.path} is empty, so it is damaged or its command was killed as it started; "
                "run that command again."
            )
        schema = files("calib_hw.data.store").joinpath("schema.sql").read_text(encoding="utf-8")
        pragmas = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        with self._explained():
            self._connection.executescript(f"BEGIN; {schema} {pragmas} COMMIT;")

    def _verify(self) -> None:
        [(version,)] = self.execute("PRAGMA user_version")
        if self.execute("PRAGMA application_id") != [(_APPLICATION_ID,)] or version < 1:
            raise self._damaged("it is not a calib-hw store")
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} has format version {version}; upgrade calib-hw to open it.")
        if self.execute("PRAGMA integrity_check(1)") != [("ok",)]:
            raise self._damaged("its pages and indexes disagree")
        if version > 1:
            stored = dict(self.execute("SELECT name, total FROM checksums"))
            for table in _CHECKED_TABLES:
                if self._checksum(table) != stored.get(table):
                    raise self._damaged(f"its {table} do not match their checksum")

    def _migrate(self) -> None:
        [(stored,)] = self.execute("PRAGMA user_version")
        if stored == FORMAT_VERSION:
            return
        for version in range(stored, FORMAT_VERSION):
            for statement in _MIGRATIONS[version]:
                self.execute(statement)
        self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for table in _CHECKED_TABLES:
            self.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?)", table, self._checksum(table))

    def _follow_writes(self) -> None:
        """Keep the checksums by triggers of this connection alone, so that another program's edit shows."""
        for table in _CHECKED_TABLES:
            added, removed = f"+ {self._crc_of(table, 'NEW')}", f"- {self._crc_of(table, 'OLD')}"
            for event, change in (("INSERT", added), ("DELETE", removed), ("UPDATE", added + removed)):
                self.execute(
                    f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON {table} BEGIN "
                    f"UPDATE checksums SET total = total {change} WHERE name = '{table}'; END"
                )

    def _checksum(self, table: str) -> int:
        return self.execute(f"SELECT coalesce(sum({self._crc_of(table, table)}), 0) FROM {table}")[0][0]

    def _crc_of(self, table: str, row: str) -> str:
        """The SQL for the checksum of a row of the table."""
        columns = self.execute("SELECT name FROM pragma_table_info(?)", table)
        return "row_crc({})".format(", ".join(f'{row}."{name}"' for (name,) in columns))

    def _damaged(self, cause: object) -> InputError:
        return DamagedStoreError(
            f"{self.path} is damaged ({cause}); restore it from a copy. "
            "If its shots came from IBM, 'calib-hw run JOB --rebuild' fetches them again."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a failure of the disk or of the database into an error that users can act on."""
        try:
            yield
        except sqlite3.IntegrityError:
            raise
        # SQLite's message quotes a damaged schema, which need not be text any more.
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            # The low byte is the kind of error; extended codes add detail above it.
            kind = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if kind in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise IncompleteError(
                    f"Cannot write {self.path} ({error}); stored shots are safe, so free space and run again."
                ) from error
            if kind in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                raise CalibError(
                    f"Cannot use {self.path} ({error}); check its permissions, and close what holds it."
                ) from error
            raise self._damaged(error) from error


def _row_crc(*row: Any) -> int:
    """The CRC-32 of a row as Python writes a tuple in ASCII. A blob is always last, and goes in as it is."""
    if isinstance(row[-1], bytes):
        return zlib.crc32(row[-1], _row_crc(*row[:-1]))
    return zlib.crc32(ascii(row).encode())
