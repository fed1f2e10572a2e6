"""An endless world of voxels, made a chunk at a time."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Collection
from dataclasses import InitVar
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue, Missing
from serried.ecs.files import PathLike
from serried.kernels.records import Array
from serried.systems.volumes.blocks import MAX_BYTES
from serried.systems.volumes.grid import MAX_COORDINATE
from serried.systems.volumes.volume import around
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.archive import Archive
from serried.systems.voxel.folder import Folder, Revision
from serried.systems.voxel.saved_form import SavedForm
from serried.systems.voxel.stored import MAX_SIDE, Changes, Key, Stored

MAX_CHUNKS = 1 << 16  # In memory at once.
_BATCH = 32


class Chunks(Voxels):
    """Columns of `size` x `height` x `size` voxels, from y = 0 up. Above and below them is air.

    `generator(cells, x, z)` fills the chunk whose corner is (x * size, 0, z * size). `cells` starts as air,
    and is a flat uint8 array indexed `x + size * (y + height * z)`. It runs on any thread, in any order, and
    again whenever an unedited chunk comes back. Edited chunks are kept, and written to `folder` if given.

    >>> def flat(cells, x, z):
    ...     cells.reshape(16, 64, 16)[:, :10, :] = 1
    >>> chunks = sr.Chunks(flat, size=16, height=64)
    >>> chunks[-1000, 8:12, 77].tolist()
    [1, 1, 0, 0]
    """

    generator: Callable[[Array, int, int], object] | None = None
    size: int = 32
    height: int = 128
    kinds: Any = None
    folder: InitVar[PathLike | None] = None  # No field, so that a save cannot choose where files are written.

    def __post_init__(self, folder: PathLike | None) -> None:
        vars(self)["folder"] = self._folder = folder
        super().__post_init__()

    def check(self) -> None:
        if self.generator is not None and not callable(self.generator):
            raise InvalidType(f"a generator is a function of (cells, x, z), not {self.generator!r:.60}")
        self.size = checks.whole_number("Chunks.size", self.size, 1, MAX_SIDE)
        self.height = checks.whole_number("Chunks.height", self.height, 1, MAX_SIDE)
        super().check()
        self._most = min(MAX_CHUNKS, MAX_BYTES // self._blocks.volume)
        self._slots: dict[Key, int] = {}
        # The blocks to draw, nearest first. With nobody to stream for, it is all.
        self._shown: dict[tuple[int, int, int], None] | None = None
        self._archive = Archive(self._blocks, self._folder)
        self._saved = SavedForm(self._archive)
        self._coming: set[Key] = set()  # Those that are active, and that a thread has yet to make.
        self._active_bounds = np.zeros((0, 2, 3), np.int64)  # One box, or none.
        if self._folder is not None:
            weakref.finalize(self, self._archive.abandon)

    def _block_shape(self) -> tuple[int, int]:
        return self.size, self.height

    @property
    def loaded(self) -> list[tuple[int, int]]:
        """The x and z of each chunk in memory, in the order in which they came."""
        return list(self._slots)

    def load(self, low: Any, high: Any) -> None:
        """Bring in now the chunks from the (x, z) `low` up to, and not including, `high`."""
        (x0, z0), (x1, z1) = (
            checks.frozen_array("a chunk's x and z", each, np.int32, 2).tolist() for each in (low, high)
        )
        if max(map(abs, (x0, z0, x1, z1))) * self.size > MAX_COORDINATE:
            raise InvalidValue(f"a voxel's coordinates must be within {MAX_COORDINATE:,} of 0")
        if x0 < x1 and z0 < z1:
            self._require_room((x1 - x0) * (z1 - z0))
            self._bring([(x, z) for z in range(z0, z1) for x in range(x0, x1)])

    def flush(self) -> None:
        """Write every edit to `folder` before returning. That also happens when the program ends."""
        self._archive.flush()

    def close(self) -> None:
        """Flush, and leave `folder` free for another process. Later edits stay in memory."""
        self._archive.close()

    @property
    def revisions(self) -> list[Revision]:
        """The earlier states that `folder` keeps, oldest first, each with `number`, `time` and `reason`."""
        return self._archive.folder.revisions() if self._archive.folder else []

    def revert(self, number: int) -> None:
        """Put every chunk as it was in one of the `revisions`. What that replaces becomes one too."""
        if (chunks := self._folder_with(number).chunks_of(number=number)) is None:
            raise Missing(f"{self._folder} has no revision {number}")
        self._replace(self._archive.changes_to(chunks), is_edit=True)

    def discard(self, number: int) -> None:
        """Free the room that one of the `revisions` takes. A save that refers to it will no longer load."""
        folder = self._folder_with(number)
        self.flush()  # A restore may have taken chunks from it.
        self._archive.forget_base()
        if not folder.discard(number):
            raise Missing(f"{self._folder} has no revision {number}")

    def _folder_with(self, revision: int) -> Folder:
        checks.whole_number("a revision's number", revision, 1, 1 << 62)
        if self._archive.folder is None:
            raise InvalidState("only chunks with a `folder` have revisions")
        return self._archive.folder

    def reset(self, x: int, z: int) -> None:
        """Give up the edits to one chunk, which the generator then makes again."""
        most = MAX_COORDINATE // self.size + 1
        x, z = (checks.whole_number("a chunk's x or z", each, -most, most) for each in (x, z))
        self._replace({(x, z): None}, is_edit=True)

    def _require_room(self, count: int) -> None:
        if count > (most := self._most):
            raise InvalidValue(
                f"that needs {count:,} chunks in memory, and {most:,} of this size is the limit"
            )

    def _make(self, key: Key, stored: Stored | None) -> Array:
        """A chunk's cells. Any thread may ask."""
        if stored is not None:
            return stored.cells(self._blocks.volume)
        cells = np.zeros(self._blocks.volume, np.uint8)
        try:
            result = self.generator(cells, *key) if self.generator else None
        except Exception as error:
            raise InvalidState(
                f"the generator failed on chunk {key}: {type(error).__name__}: {error}"
            ) from error
        if isinstance(result, np.ndarray) and not np.may_share_memory(result, cells):
            raise InvalidType(
                f"the generator returned a new array for chunk {key}; fill the one that it is given"
            )
        return cells.reshape(-1)

    def _bring(self, keys: Collection[Key]) -> None:
        if absent := [key for key in keys if key not in self._slots]:
            self._require_room(len(self._slots) + len(absent))
            for start in range(0, len(absent), _BATCH):
                batch = absent[start : start + _BATCH]
                self._insert({key: self._make(key, self._archive.stored.get(key)) for key in batch})

    def _activate(self, keys: set[Key]) -> None:
        self._coming = keys - self._slots.keys()
        corners = self._boxes(np.insert(np.array(list(keys), np.int64).reshape(-1, 2), 1, 0, axis=1))
        self._active_bounds = around(corners) if keys else corners
        self._announce(corners[:0], is_load=True)

    def _collider_bounds(self) -> Array:
        """Contacts are measured from its centre, so it takes in the chunks that are still coming."""
        boxes = np.concatenate([self._active_bounds, self.bounds[None][: len(self._slots)]])
        return around(boxes)[0] if len(boxes) else self.bounds

    def _hasten(self, squares: Array) -> bool:
        if not (self._coming and len(squares)):
            return False
        coming, squares = np.array(sorted(self._coming)), np.unique(squares, axis=0)[:, None]
        is_met = ((squares[..., 0, :] <= coming) & (coming <= squares[..., 1, :])).all(axis=2).any(axis=0)
        self._bring(list(map(tuple, coming[is_met].tolist())))
        return bool(is_met.any())

    def _boxes(self, keys: Array) -> Array:
        return (keys[:, None] + [[0], [1]]) * self._blocks.shape

    def _insert(self, made: dict[Key, Array]) -> None:
        keys = np.array([(x, 0, z) for x, z in made], np.int64)
        self._blocks.add(keys)
        for (key, cells), slot in zip(made.items(), self._blocks.find(keys).tolist(), strict=True):
            self._blocks.cells[slot], self._slots[key] = cells, slot
        self._coming.difference_update(made)
        self._announce(self._boxes(keys), is_load=True)

    def _unload(self, keys: Collection[Key]) -> None:
        if keys:
            slots = [self._slots.pop(key) for key in keys]
            self._archive.take(set(slots))
            self._blocks.remove(np.array(slots))
            self._announce(self._boxes(self._blocks.keys[slots]), is_load=True)

    def _slot(self, x: int, y: int, z: int) -> int:
        return -1 if y else self._slots.get((x, z), -1)

    def _before_reading(self, keys: Array) -> None:
        absent = keys[(self._blocks.find(keys) < 0) & (keys[:, 1] == 0)]
        if len(absent):
            places = np.unique(absent[:, 0] + 1j * absent[:, 2])
            self._require_room(len(self._slots) + len(places))
            self._bring([(int(each.real), int(each.imag)) for each in places.tolist()])

    def _before_writing(self, keys: Array, ids: Array, low: int, high: int) -> None:
        if (low < 0 or high > self.height) and ids.any():
            y = low if low < 0 else high - 1
            raise InvalidValue(f"y = {y} is outside these chunks, which run from 0 to {self.height - 1}")
        self._before_reading(keys)

    def _after_writing(self, slots: Array) -> None:
        self._archive.edited.update(slots.tolist())

    def _replace(self, changes: Changes, *, is_edit: bool = False, is_rewind: bool = False) -> None:
        """All that can fail comes first."""
        made = {key: self._make(key, stored) for key, stored in changes.items() if key in self._slots}
        if not is_rewind:
            self._archive.keep_before(changes)
        self._archive.put(changes)
        boxes = [self._altered(key, cells) for key, cells in sorted(made.items())] if is_edit else []
        if made:
            self._insert(made)
        if boxes:
            self._announce(np.concatenate(boxes))

    def _altered(self, key: Key, cells: Array) -> Array:
        """The box around where a chunk in memory differs from these cells, if anywhere."""
        differs = (self._blocks.cells[self._slots[key]] != cells).reshape(self.size, self.height, self.size)
        points = np.argwhere(differs.T) + np.array([key[0], 0, key[1]]) * self.size
        return (
            np.array([[points.min(axis=0), points.max(axis=0) + 1]])
            if len(points)
            else points.reshape(0, 2, 3)
        )

    def save_state(self) -> dict[str, Array]:
        """Every edit, since chunks that a load makes have no folder."""
        return self._saved.for_save(math.inf)

    def snapshot_state(self) -> dict[str, Array]:
        """The edits or, with a large folder, those since one of its revisions."""
        return self._saved.for_snapshot()

    def hash_state(self) -> dict[str, Array]:
        """A digest of the edits, for which nothing is read."""
        return self._saved.for_hash()

    def load_state(self, state: dict[str, Array]) -> None:
        """The folder follows. A save that knows nothing of chunks leaves them as they are."""
        if state:
            self._replace(self._saved.differences(state), is_rewind=self._saved.is_rewind(state))
