"""What voxels and heightmaps have in common: they are edited in place, and others follow the edits."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.plugin import forget_derived
from serried.kernels.records import Array

_MOST_BATCHES, _MOST_BOXES = 1024, 16_384


def around(boxes: Array) -> Array:
    return np.array([[boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)]])


class Edits:
    """The boxes in which a volume has changed, as low and high corners in its own frame."""

    def __init__(self, with_loads: bool) -> None:
        self.with_loads = with_loads  # Whether chunks that come and go count.
        self.batches: list[Array] = []

    def note(self, boxes: Array) -> None:
        if len(boxes):
            self.batches.append(boxes)
        if len(self.batches) > _MOST_BATCHES:  # Nobody is reading, so merge the boxes that are near.
            boxes = self.take()
            _, group = np.unique(boxes[:, 0] // 8, axis=0, return_inverse=True)
            merged = np.empty((group.max() + 1, 2, 3), boxes.dtype)
            merged[group] = boxes
            np.minimum.at(merged[:, 0], group, boxes[:, 0])
            np.maximum.at(merged[:, 1], group, boxes[:, 1])
            self.batches = [merged if len(merged) < _MOST_BOXES or not self.with_loads else around(merged)]

    def take(self) -> Array:
        """Those since the last call, with shape (n, 2, 3)."""
        batches, self.batches = self.batches, []
        return np.concatenate(batches) if batches else np.zeros((0, 2, 3), np.int64)


class Volume(Asset):
    """`Voxels` or a `Heightmap`. Its edits are in the snapshots and saves of each world that holds it."""

    def check(self) -> None:
        if type(self) is Volume:
            raise InvalidType("Volume is a base class; make a Heightmap, a SparseVoxels or a Chunks")
        self._watchers: weakref.WeakSet[Edits] = weakref.WeakSet()

    def update(self, **fields: Any) -> None:
        raise InvalidValue(f"{type(self).__name__}.{min(fields, default='')} is fixed once it is made")

    @property
    def bounds(self) -> Array:
        """The lowest and the highest corner of a box that holds it."""
        raise NotImplementedError

    @property
    def state_version(self) -> int:
        """It rises with each edit, so a `WorldHistory` copies the volume only then."""
        return self.version

    def _kernel_view(self) -> Any:
        """The argument struct that kernels take. Ask again once `version` has risen."""
        raise NotImplementedError

    def _watch_edits(self, with_loads: bool = True) -> Edits:
        """It collects the edits from now on, for as long as the caller keeps it."""
        self._watchers.add(edits := Edits(with_loads))
        return edits

    def _announce(self, boxes: Array, is_load: bool = False) -> None:
        vars(self)["version"] = self.version + 1
        forget_derived(self)
        for edits in self._watchers:
            if edits.with_loads or not is_load:
                edits.note(boxes)


def watch_edits(volume: Volume) -> Edits:
    """For the renderer."""
    return volume._watch_edits()


def rows_of(subject: str, value: Any, width: int) -> tuple[Array, bool]:
    """One point or many, as float64 rows, and whether it was one."""
    try:
        is_one = np.ndim(value) == 1 and len(value) > 0
    except ValueError:
        is_one = False
    return checks.frozen_array(subject, [value] if is_one else value, np.float64, None, width), is_one


def checked_rays(origins: Any, directions: Any, max_distance: Any) -> tuple[Array, Array, Array, bool]:
    """Origins, unit or zero directions, the reach of each, and whether there was one ray."""
    starts, one_start = rows_of("origins", origins, 3)
    ways, one_way = rows_of("directions", directions, 3)
    if not (one_start or one_way or len(starts) == len(ways)):
        raise InvalidValue(f"there are {len(starts):,} origins and {len(ways):,} directions")
    if np.abs(starts).max(initial=0) > 1e12:
        raise InvalidValue("a ray must start within 1e12 of the origin")
    largest = np.abs(ways).max(axis=1, keepdims=True, initial=0)
    ways = ways / np.where(largest > 0, largest, 1)
    ways /= np.maximum(np.linalg.norm(ways, axis=1, keepdims=True), 1)
    is_one = one_start and one_way and np.ndim(max_distance) == 0
    try:
        reach = np.minimum(np.asarray(max_distance, np.float64), 1e30).reshape(-1, 1)
        if not (reach >= 0).all():
            raise InvalidValue(f"max_distance must be at least 0, not {reach[~(reach >= 0)][0]}")
        starts, ways, reach = (np.array(each, order="C") for each in np.broadcast_arrays(starts, ways, reach))
    except (TypeError, ValueError) as error:
        problem = f"max_distance takes one number, or one for each ray, not {max_distance!r:.60}"
        raise error if isinstance(error, InvalidValue) else InvalidValue(problem) from None
    return starts, ways, reach[:, 0].copy(), is_one


def zero_for_misses(values: Array, distances: Array) -> Array:
    return np.where(np.isfinite(distances)[:, None], values, 0)


def points_along(starts: Array, ways: Array, distances: Array) -> Array:
    return zero_for_misses(starts + ways * np.nan_to_num(distances, posinf=0)[:, None], distances)
