"""The edited chunks: compressed in memory or, if there is a folder, written to it by a thread."""

from __future__ import annotations

import contextlib
import logging
import threading
import weakref
from pathlib import Path

from serried.ecs.errors import InvalidState, SerriedError
from serried.ecs.files import PathLike, on_disk
from serried.systems.volumes.blocks import Blocks
from serried.systems.voxel import chunk_files
from serried.systems.voxel.folder import Folder
from serried.systems.voxel.locks import has_turn, turn
from serried.systems.voxel.stored import Changes, Key, Stored
from serried.systems.voxel.workers import ChunkJob, Workers

_log = logging.getLogger("serried")
# Like the files, this belongs to the process. An area that has been left may not have been collected yet,
# and its last edits must reach the folder before the next area reads it.
_OPEN: weakref.WeakSet[Archive] = weakref.WeakSet()


class Archive:
    def __init__(self, blocks: Blocks, folder: PathLike | None) -> None:
        self._blocks, self.shape, self.volume = blocks, (blocks.grid.size, blocks.grid.height), blocks.volume
        self.stored: dict[Key, Stored] = {}
        self.edited: set[int] = set()  # The slots whose cells are newer than what is stored.
        self.folder: Folder | None = None
        # The digest of a revision in the folder, or 0 for no edits; and what it has where this may differ.
        self.base = 0
        self.in_base: Changes = {}
        self._digest = 0
        self._counted: dict[Key, int] = {}  # What `_digest` has for the chunks that have changed since.
        self._unwritten: Changes = {}
        self._lock = threading.RLock()  # Of `_unwritten`, which the writer empties.
        self._writer = Workers(1)
        self._job: ChunkJob[None] | None = None
        self._has_warned = False
        if folder is not None:
            with on_disk("keep chunks in", folder) as given:
                given.mkdir(parents=True, exist_ok=True)
                self._open(given.resolve())

    def _open(self, path: Path) -> None:
        for earlier in list(_OPEN):
            if earlier.folder and earlier.folder.is_writable and earlier.folder.path.parent == path:
                with contextlib.suppress(InvalidState):  # It has been overtaken, and says so itself.
                    earlier.flush()
        self.folder = Folder(path, self.shape)
        try:
            self.stored = self.folder.open()
            self.in_base, self._counted = dict.fromkeys(self.stored), dict.fromkeys(self.stored, 0)
            self._import(chunk_files.files_in(path))
        except BaseException:
            self.folder.close()
            raise
        _OPEN.add(self)

    def _import(self, files: dict[Path, Key]) -> None:
        """The files are moved only once their chunks are safe, so a kill between the two repeats it."""
        found = chunk_files.read_files(files, self.shape)
        changes: Changes = {key: each for key, each in found.items() if each.length or key not in self.stored}
        self.keep_before(changes)
        self.put(changes)
        if self.is_writable:
            self.flush()
            for path in files:
                chunk_files.move_aside(path)
        else:
            self._unwritten.clear()

    @property
    def is_writable(self) -> bool:
        return self.folder is not None and self.folder.is_writable

    def take(self, slots: set[int] | None = None) -> None:
        """Copy the chunks that have been edited, among these or among all."""
        if slots := set(self.edited) if slots is None else slots & self.edited:
            keys = {slot: tuple(self._blocks.keys[slot, ::2].tolist()) for slot in slots}
            self.put({key: Stored(key, self._blocks.cells[slot].copy()) for slot, key in keys.items()})
            self.edited -= slots

    def put(self, changes: Changes) -> None:
        """They reach the folder together."""
        for key, stored in changes.items():
            old = self.stored.pop(key, None)
            self.in_base.setdefault(key, old)
            if key not in self._counted:
                self._counted[key] = old.digest if old else 0
            if stored:
                self.stored[key] = stored
        with self._lock:
            self._unwritten |= changes

    def digest_at(self, key: Key) -> int:
        return self.stored[key].digest if key in self.stored else 0

    def changes_to(self, chunks: dict[Key, Stored]) -> Changes:
        self.take()
        changes: Changes = dict.fromkeys(self.stored.keys() - chunks.keys())
        return changes | {key: each for key, each in chunks.items() if each.digest != self.digest_at(key)}

    def digest(self) -> int:
        self.take()
        while self._counted:
            key, old = self._counted.popitem()
            self._digest ^= old ^ self.digest_at(key)
        return self._digest

    def keep(self, reason: str) -> None:
        """Have the folder keep the present state as a revision, which becomes the base."""
        assert self.folder is not None
        self.flush()
        self.base, self.in_base = self.folder.keep(reason), {}

    def keep_before(self, changes: Changes) -> None:
        """Keep a revision if these would replace any edit."""
        self.take()
        is_lost = (self.digest_at(key) not in (0, new and new.digest) for key, new in changes.items())
        if self.folder and self.folder.is_writable and any(is_lost):
            self.flush()
            self.folder.keep("replaced")

    def forget_base(self) -> None:
        self.base, self.in_base = 0, dict.fromkeys(self.stored)

    def _write(self) -> None:
        """Any thread may, since each writes the newest there is."""
        for each in filter(None, self._unwritten.copy().values()):
            each.compress()
        with turn():
            with self._lock:
                batch = self._unwritten.copy()
            if batch and self.folder:
                self.folder.write(batch)
            with self._lock:
                for key, stored in batch.items():
                    if self._unwritten[key] is stored:
                        del self._unwritten[key]

    def write_behind(self) -> None:
        """Start on what has been taken. It raises the last write's error, and the next call tries again."""
        if self.folder and self.folder.is_left:
            self._warn()
        elif self._job and self._job.is_ready():
            job, self._job = self._job, None
            if self._unwritten:  # Or else a flush has made up for any failure.
                job.result()
        elif self._unwritten and not self._job:
            self._job = self._writer.start(self._write)

    def _warn(self) -> None:
        if self.folder and (self._unwritten or self.edited) and not self._has_warned:
            self._has_warned = True
            _log.warning("this process cannot write %s, so its edits stay in memory", self.folder.path)

    def flush(self) -> None:
        """On this thread, since no other can be given work once the program is ending."""
        self.take()
        self._write()

    def close(self) -> None:
        if self.folder:
            if not self.folder.is_left:
                self.flush()
            self.folder.close()

    def abandon(self) -> None:
        """For the garbage collector, which may call it in the middle of a transaction, and cannot raise."""
        if has_turn():
            threading.Thread(target=self.abandon, daemon=False).start()
        elif self.folder:
            try:
                self.close()
            except SerriedError as error:
                _log.error("the last edits to some chunks are lost: %s", error)
                self.folder.close()
