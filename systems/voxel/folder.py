"""A chunk folder's database. docs/formats.md gives its tables.

A row of `chunks` is one state of one chunk, which holds from the revision `since` up to `until`. The newest
revision is open to writes. To keep it is to list it and open the next, so that costs nothing but what is
changed later.
"""

from __future__ import annotations

import contextlib
import datetime
import sqlite3
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from serried.ecs.errors import FileFailure, InvalidState, InvalidValue
from serried.ecs.files import on_disk
from serried.systems.voxel.chunk_files import ASIDE
from serried.systems.voxel.locks import FolderLock, turn
from serried.systems.voxel.stored import DIGEST_SIZE, Changes, Key, Shape, Stored, require_shape

APPLICATION, VERSION = 0x53524943, 2
_WAIT = 30.0  # Seconds, for a forked child's read.
_SNAPSHOTS_LAST = 7 * 24 * 3600  # Seconds.
_TABLES = (
    "world (size INTEGER, height INTEGER, digest BLOB, revision INTEGER)",
    "chunks (x INTEGER, z INTEGER, since INTEGER, until INTEGER, digest BLOB, length INTEGER, "
    "PRIMARY KEY (x, z, since)) WITHOUT ROWID",
    "streams (digest BLOB PRIMARY KEY, checksum INTEGER, stream BLOB)",
    "revisions (number INTEGER PRIMARY KEY, digest BLOB, reason TEXT, time REAL, UNIQUE (digest, reason))",
)
_UNUSED = (
    "until IS NOT NULL AND NOT EXISTS (SELECT 1 FROM revisions WHERE number >= since AND number < until)"
)


class Revision(NamedTuple):
    """A state of all the edits, which a folder keeps."""

    number: int
    time: datetime.datetime
    reason: str  # "replaced" by a load, a revert or a reset; or referred to by a "save" or a "snapshot".


def _blob(digest: int) -> bytes:
    return digest.to_bytes(DIGEST_SIZE, "little")


class Folder:
    """Each write is one transaction, so a kill or a full disk leaves the state before it."""

    def __init__(self, folder: Path, shape: Shape) -> None:
        self.path, self._shape = folder / "chunks.sqlite", shape
        self._lock = FolderLock.take(folder)
        self._is_read_only = self._lock is None
        self._digest = 0  # Of the present chunks, as this object last knew them.
        self._attempted = 0  # What its last write made that, unless it failed. Ctrl+C can hide which.

    @property
    def is_writable(self) -> bool:
        return self._lock is not None and self._lock.is_held

    @property
    def is_left(self) -> bool:
        """By `close` or a fork, after which nobody expects edits to be written."""
        return not (self.is_writable or self._is_read_only)

    def close(self) -> None:
        lock, self._lock, self._is_read_only = self._lock, None, False
        if lock and lock.is_held:
            lock.release()

    @contextlib.contextmanager
    def _transaction(self, action: str) -> Iterator[sqlite3.Connection]:
        """A connection for each, so that no thread or forked child shares one."""
        if action == "write" and not self.is_writable:
            raise InvalidState(
                f"cannot write {self.path}: it is read-only, these chunks are closed, or this process was "
                "forked from the one that owns it"
            )
        try:
            with (
                turn(),
                contextlib.closing(sqlite3.connect(self.path, _WAIT, isolation_level=None)) as database,
            ):
                database.execute("PRAGMA trusted_schema = OFF")
                database.execute("BEGIN IMMEDIATE" if action == "write" else "BEGIN")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise FileFailure(f"cannot {action} {self.path}: {error}") from None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[tuple[sqlite3.Connection, int]]:
        """With the number of the open revision."""
        with self._transaction("write") as database:
            digest, revision = database.execute("SELECT digest, revision FROM world").fetchone()
            if digest == _blob(self._attempted):
                self._digest = self._attempted
            if digest != _blob(self._digest):
                raise InvalidState(
                    f"{self.path} has been changed since these chunks opened it, as by another Chunks. "
                    "Their edits are still in memory, and a save takes them all"
                )
            yield database, revision

    def open(self) -> dict[Key, Stored]:
        """The present chunks. Their streams are not read."""
        with on_disk("read", self.path):
            if not (self.is_writable or self.path.exists()):
                return {}
        with self._transaction("write" if self.is_writable else "read") as database:
            application, version = (
                database.execute(f"PRAGMA {each}").fetchone()[0]
                for each in ("application_id", "user_version")
            )
            if not application and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                if self.is_writable:
                    self._create(database)
                return {}
            if application != APPLICATION:
                raise InvalidValue(f"{self.path} is another program's database")
            if version != VERSION:
                raise InvalidValue(
                    f"{self.path} has format version {version}, and this release reads version {VERSION}"
                )
            world = database.execute("SELECT size, height, digest FROM world").fetchone()
            chunks = self._listed(database, "until IS NULL", (), world and world[2])
            if database.execute("SELECT 1 FROM chunks").fetchone():
                require_shape(str(self.path), world[:2], self._shape)
            if self.is_writable:
                database.execute(
                    "UPDATE world SET size = ?1, height = ?2 WHERE (size, height) != (?1, ?2)", self._shape
                )
                self._drop(database, "reason = 'snapshot' AND time < ?", time.time() - _SNAPSHOTS_LAST)
        self._digest = self._attempted = int.from_bytes(world[2], "little")
        return chunks

    def _create(self, database: sqlite3.Connection) -> None:
        for table in _TABLES:
            database.execute(f"CREATE TABLE {table}")
        database.execute("INSERT INTO world VALUES (?, ?, ?, 1)", (*self._shape, _blob(0)))
        database.execute(f"PRAGMA application_id = {APPLICATION}")
        database.execute(f"PRAGMA user_version = {VERSION}")

    def _listed(
        self, database: sqlite3.Connection, condition: str, values: tuple[int, ...], digest: bytes | None
    ) -> dict[Key, Stored]:
        chunks, total, read = {}, 0, self.read
        rows = database.execute(f"SELECT x, z, digest, length FROM chunks WHERE {condition}", values)
        for x, z, own, length in rows:
            if tuple(map(type, (x, z, own, length))) == (int, int, bytes, int) and len(own) == DIGEST_SIZE:
                chunks[x, z] = stored = Stored((x, z), read, int.from_bytes(own, "little"), length)
                total ^= stored.digest
        if _blob(total) != digest:
            raise InvalidValue(f"{self.path}: its list of chunks is damaged")
        return chunks

    def read(self, key: Key, digest: int) -> bytes:
        with self._transaction("read") as database:
            row = database.execute(
                "SELECT checksum, stream FROM streams WHERE digest = ?", (_blob(digest),)
            ).fetchone()
        if row is None:
            raise InvalidValue(f"{self.path} no longer has chunk {key} as it was; open the folder again")
        checksum, stream = row
        if not (isinstance(stream, bytes) and stream and zlib.crc32(stream) == checksum):
            raise self.damage(key, is_imported=stream == b"")
        return stream

    def damage(self, key: Key, is_imported: bool) -> InvalidValue:
        origin = f", as {Path(ASIDE, f'{key[0]}_{key[1]}.chunk')} was" if is_imported else ""
        return InvalidValue(
            f"{self.path}: chunk {key} is damaged{origin}. Load a save that has it, or give up its edits "
            f"with reset{key}"
        )

    def write(self, changes: Changes) -> None:
        """Those that are written leave memory."""
        with self._writing() as (database, revision):
            total = self._digest
            for key, stored in changes.items():
                total ^= self._replace(database, revision, key, stored)
            database.execute("UPDATE world SET digest = ?", (_blob(total),))
            self._attempted = total
        self._digest = total
        for stored in filter(None, changes.values()):
            stored.contents = self.read

    def _replace(self, database: sqlite3.Connection, revision: int, key: Key, stored: Stored | None) -> int:
        """Returns the change to the digest of them all."""
        here, new = "x = ? AND z = ?", _blob(stored.digest if stored else 0)
        row = database.execute(f"SELECT digest FROM chunks WHERE {here} AND until IS NULL", key).fetchone()
        old = row[0] if row else _blob(0)
        if stored and not callable(stored.contents):  # Even over its like, which may be damaged.
            stream = stored.stream()
            database.execute(
                "INSERT OR REPLACE INTO streams VALUES (?, ?, ?)", (new, zlib.crc32(stream), stream)
            )
        if new != old:
            database.execute(f"UPDATE chunks SET until = ? WHERE {here} AND until IS NULL", (revision, *key))
            database.execute(f"DELETE FROM chunks WHERE {here} AND {_UNUSED}", key)
            if stored:
                values = *key, revision, new, stored.length
                database.execute("INSERT INTO chunks VALUES (?, ?, ?, NULL, ?, ?)", values)
            database.execute(
                "DELETE FROM streams WHERE digest = ? "
                f"AND digest NOT IN (SELECT digest FROM chunks WHERE {here})",
                (old, *key),
            )
        return int.from_bytes(old, "little") ^ int.from_bytes(new, "little")

    def keep(self, reason: str) -> int:
        """Keep the present chunks as a revision, and return their digest."""
        with self._writing() as (database, revision):
            database.execute(
                "INSERT INTO revisions VALUES (?, ?, ?, ?) "
                "ON CONFLICT (digest, reason) DO UPDATE SET time = excluded.time",
                (revision, _blob(self._digest), reason, time.time()),
            )
            database.execute("UPDATE world SET revision = revision + 1")
        return self._digest

    def revisions(self) -> list[Revision]:
        if not self.path.exists():
            return []
        with self._transaction("read") as database:
            rows = database.execute("SELECT number, time, reason FROM revisions ORDER BY time, number")
            return [
                Revision(number, datetime.datetime.fromtimestamp(at).astimezone(), why)
                for number, at, why in rows
            ]

    def chunks_of(self, *, number: int | None = None, digest: int = 0) -> dict[Key, Stored] | None:
        """Those of the revision with this number or this digest, if there is one."""
        if not self.path.exists():
            return None
        with self._transaction("read") as database:
            row = database.execute(
                "SELECT number, digest FROM revisions WHERE number = ? OR digest = ?",
                (number, _blob(digest) if number is None else None),
            ).fetchone()
            return row and self._listed(
                database, "since <= ? AND (until IS NULL OR until > ?)", row[:1] * 2, row[1]
            )

    def discard(self, number: int) -> bool:
        """Returns whether there was such a revision."""
        with self._writing() as (database, _):
            return self._drop(database, "number = ?", number)

    def _drop(self, database: sqlite3.Connection, condition: str, value: Any) -> bool:
        if was_any := database.execute(f"DELETE FROM revisions WHERE {condition}", (value,)).rowcount > 0:
            database.execute(f"DELETE FROM chunks WHERE {_UNUSED}")
            database.execute("DELETE FROM streams WHERE digest NOT IN (SELECT digest FROM chunks)")
        return was_any
