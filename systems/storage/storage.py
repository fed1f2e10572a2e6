"""Values by name, in a file that lasts.

The file is a SQLite database, whose transactions survive a kill and a full disk, and whose locks let several
running copies share it. Values are JSON, in the tagged form that saves use.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from serried.ecs import World, checks
from serried.ecs.errors import FileFailure, InvalidType, InvalidValue, Missing, suggest
from serried.ecs.files import PathLike, on_disk
from serried.ecs.plugin import NotPlainData, decode, encode
from serried.kernels.vectors import Vector
from serried.systems.storage.held_writes import HeldWrites, StorageWrite

APPLICATION, VERSION = 0x53524944, 1
MAX_VALUE_SIZE = 900_000_000  # Under SQLite's own limit.
_WAIT = 30.0  # Seconds, for another copy's write.
NO_DEFAULT: Any = object()
_TABLE = "CREATE TABLE entries (space TEXT, key TEXT, value, PRIMARY KEY (space, key))"


def missing_key(where: str, key: object, known: list[Any]) -> Missing:
    return Missing(f"{where} has no {key!r:.80}.{suggest(str(key), map(str, known))}")


def _made_plain(value: Any) -> Any:
    return encode(tuple(value)) if isinstance(value, Vector) else None


def data_file(title: str, folder: PathLike | None) -> Path:
    """In `folder`, or else a folder named for the game in `SERRIED_DATA_DIR` or in the user's data folder."""
    import platformdirs

    name = re.sub(r"[^\w -]+", "_", title).strip()[:64] or "_"
    if folder is None and (root := os.environ.get("SERRIED_DATA_DIR")):
        folder = Path(root, name)
    with on_disk("`data_folder`", folder or platformdirs.user_data_dir(name, False)) as path:
        return path / "storage.sqlite"


class Storage:
    """Plain data by name, in a file. When `set` returns, the value is on the disk.

    A value is None, a number, text, bytes, an array of numbers, or a list, tuple, set or dict of those.
    A vector comes back as a tuple. Installed as a plugin, it is a resource that systems can take.
    """

    def __init__(self, path: PathLike) -> None:
        with on_disk("open", path) as given:
            self.path: Path = given.absolute()
        self._space, self._writes = "", HeldWrites(self._write)

    def __repr__(self) -> str:
        return f"<storage in {self.path}>"

    def install(self, world: World) -> None:
        world.set_resource(self)

    def _within(self, *names: str) -> Storage:
        (inner := Storage(self.path))._space = json.dumps(names)
        inner._writes = self._writes
        return inner

    @contextlib.contextmanager
    def _opened(self, action: str) -> Iterator[sqlite3.Connection]:
        """A connection for each call, so that no thread or forked child shares one."""
        is_reading = action == "read"
        with on_disk(action, self.path):
            if not is_reading:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            target = self.path if self.path.exists() or not is_reading else ":memory:"
        try:
            with contextlib.closing(sqlite3.connect(target, timeout=_WAIT, isolation_level=None)) as database:
                database.execute("PRAGMA trusted_schema = OFF")
                database.execute("BEGIN" if is_reading else "BEGIN IMMEDIATE")
                self._check(database, is_reading)
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise FileFailure(f"cannot {action} {self.path}: {error}") from None
        except UnicodeEncodeError as error:
            raise InvalidValue(f"a name in storage must be text that UTF-8 can hold: {error}") from None

    def _check(self, database: sqlite3.Connection, is_reading: bool) -> None:
        application, version = (
            database.execute(f"PRAGMA {each}").fetchone()[0] for each in ("application_id", "user_version")
        )
        if not application and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.execute(_TABLE.replace("TABLE", "TEMP TABLE") if is_reading else _TABLE)
            if not is_reading:
                database.execute(f"PRAGMA application_id = {APPLICATION}")
                database.execute(f"PRAGMA user_version = {VERSION}")
        elif application != APPLICATION:
            raise InvalidValue(f"{self.path} is another program's database")
        elif version != VERSION:
            raise InvalidValue(f"{self.path} has version {version}, and this release reads version {VERSION}")

    def _entry(self, key: str) -> tuple[str, str]:
        return self._space, checks.instance("a name in storage", key, str)

    def set(self, key: str, value: Any) -> None:
        """Keep plain data under a key. It is on the disk when this returns."""
        try:
            stored = value if type(value) is bytes else json.dumps(encode(value, _made_plain))
        except (NotPlainData, ValueError) as error:
            raise InvalidType(f"storage takes plain data, and '{key}' holds {error}") from None
        checks.whole_number(f"the size of '{key}'", len(stored), 0, MAX_VALUE_SIZE)
        self._writes.add(StorageWrite(*self._entry(key), stored))

    def _write(self, writes: Iterable[StorageWrite]) -> None:
        with self._opened("write") as database:
            for space, key, stored in writes:
                if key is None:
                    database.execute("DELETE FROM entries WHERE space = ?", (space,))
                elif stored is None:
                    database.execute("DELETE FROM entries WHERE space = ? AND key = ?", (space, key))
                else:
                    database.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", (space, key, stored))

    def _row(self, key: str, wanted: str) -> tuple[Any] | None:
        entry = self._entry(key)
        for write in reversed(self._writes.within(self._space)):
            if write.key in (None, key):
                return None if write.stored is None else (write.stored,)
        with self._opened("read") as database:
            return database.execute(
                f"SELECT {wanted} FROM entries WHERE space = ? AND key = ?", entry
            ).fetchone()

    def get(self, key: str, default: Any = NO_DEFAULT) -> Any:
        """A copy of the value. A missing key raises, unless there is a `default`."""
        row = self._row(key, "value")
        if row is None:
            if default is NO_DEFAULT:
                raise missing_key(str(self.path), key, self.names())
            return default
        try:
            return row[0] if isinstance(row[0], bytes) else decode(json.loads(row[0]), [])
        except (ValueError, TypeError, LookupError, RecursionError):
            raise InvalidValue(f"{self.path}: the value of '{key}' is damaged") from None

    def has(self, key: str) -> bool:
        """Whether the key is set."""
        return self._row(key, "1") is not None

    def delete(self, key: str) -> None:
        """Remove a key, if it is there."""
        self._writes.add(StorageWrite(*self._entry(key), None))

    def clear(self) -> None:
        """Delete every key."""
        self._writes.add(StorageWrite(self._space, None, None))

    def names(self) -> list[str]:
        """The keys, sorted."""
        with self._opened("read") as database:
            keys = {
                key for (key,) in database.execute("SELECT key FROM entries WHERE space = ?", (self._space,))
            }
        for _, key, stored in self._writes.within(self._space):
            keys = set() if key is None else keys - {key} if stored is None else keys | {key}
        return sorted(keys)


def held_writes_of(storage: Storage | None) -> HeldWrites:
    """For a network game. They include those of the storage's profiles."""
    return storage._writes if storage else HeldWrites(lambda writes: None)
