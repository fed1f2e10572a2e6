"""Who may use a chunk folder: one process, and in it one thread at a time."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from serried.ecs.errors import FileFailure

_WAIT = 1.0  # Seconds, for a copy of the program that is just ending.
_TURN, _THREAD = threading.RLock(), threading.local()
if hasattr(os, "register_at_fork"):  # A child would inherit a transaction that nobody ends.
    os.register_at_fork(before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release)
_HELD: weakref.WeakValueDictionary[Path, FolderLock] = weakref.WeakValueDictionary()


def has_turn() -> bool:
    return getattr(_THREAD, "has_turn", False)


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """This thread's turn at the folders."""
    earlier, _THREAD.has_turn = has_turn(), True
    try:
        with _TURN:
            yield
    finally:
        _THREAD.has_turn = earlier


class FolderLock:
    """An open transaction on an empty database. SQLite locks a file on every system, and a kill frees it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._process, self._users = folder, os.getpid(), 0
        path, database = folder / "lock", None
        try:
            database = sqlite3.connect(path, _WAIT, isolation_level=None, check_same_thread=False)
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if database:
                database.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise FileFailure(
                    f"another running program keeps its chunks in {folder}; close it, or use another folder"
                ) from None
            if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                raise PermissionError from None  # On Windows, `os.access` passes every folder.
            raise FileFailure(f"cannot lock {path}: {error}") from None
        self._database = database

    @classmethod
    def take(cls, folder: Path) -> FolderLock | None:
        """None for a read-only folder.

        All in one process share it, since an area that has been left may not have been collected yet.
        """
        if not os.access(folder, os.W_OK):
            return None
        with turn():
            if (lock := _HELD.get(folder)) is None or not lock.is_held:
                try:
                    lock = _HELD[folder] = cls(folder)
                except PermissionError:
                    return None
            lock._users += 1
            return lock

    @property
    def is_held(self) -> bool:
        """It is not in a forked child."""
        return self._users > 0 and self._process == os.getpid()

    def release(self) -> None:
        with turn():
            self._users -= 1
            if not self._users:
                self._database.close()
