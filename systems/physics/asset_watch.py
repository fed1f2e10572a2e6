"""Noticing changes to the assets that shapes hold, which no column shows."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

import numpy as np

from serried.ecs.asset import Asset
from serried.ecs.errors import SerriedError
from serried.ecs.field_types import EntityId
from serried.ecs.ids import INDEX_MASK
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels.maths import normalize, rotate
from serried.kernels.records import Array
from serried.systems.collision.collector import ASSET_FIELDS
from serried.systems.transform.propagation import world_transform
from serried.systems.volumes.volume import Edits, Volume

_MOST_BOXES = 4096  # Past this many, a volume counts as changed all over.


class Changes(NamedTuple):
    """By the ids of the entities that hold the assets."""

    replaced: Array
    edited: Array
    boxes: Array  # For each of `edited`, a low and a high corner in its frame.


NO_CHANGES = Changes(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 2, 3), np.float32))


class _Watched(NamedTuple):
    asset: Asset | None
    version: int
    edits: Edits | None  # A volume's.


def _holdings(world: World) -> tuple[Array, Array]:
    """The entities that hold an asset, and its number."""
    tables = [
        (ids, getattr(shape, name))
        for kind, name in ASSET_FIELDS.items()
        for ids, shape in world.query(EntityId, Read[kind])  # type: ignore[misc, valid-type]
    ]
    ids, numbers = map(np.concatenate, zip(np.zeros((2, 0), np.int64), *tables, strict=True))
    return ids, numbers


def _asset(world: World, number: int) -> Asset | None:
    with contextlib.suppress(SerriedError):  # It is for a step to report a name that cannot be found.
        return world.assets[number]
    return None


class AssetWatch:
    """A chunk that enters or leaves memory is no change, so sleepers do not fall while it is away."""

    def __init__(self) -> None:
        self.stop()

    def stop(self) -> None:
        self._watched: dict[int, _Watched] = {}
        self._keys = np.zeros(0, np.int64)  # A holder's index, and then its asset's number.
        self.earlier = NO_CHANGES  # From before a save.

    def start(self, world: World) -> None:
        """From how things stand now."""
        ids, numbers = _holdings(world)
        keys = (ids & INDEX_MASK) << 32 | numbers
        in_use = list(self._watched) if np.array_equal(keys, self._keys) else np.unique(numbers).tolist()
        self._watched, self._keys = {}, keys
        for number in in_use:
            asset = _asset(world, number)
            edits = asset._watch(with_loads=False) if isinstance(asset, Volume) else None
            self._watched[number] = _Watched(asset, asset.version if asset is not None else 0, edits)

    def changes(self, world: World) -> Changes:
        """Since `start`."""
        ids, numbers = _holdings(world)
        keys, found = (ids & INDEX_MASK) << 32 | numbers, []
        if not np.array_equal(keys, self._keys):
            found.append(NO_CHANGES._replace(replaced=ids[~np.isin(keys, self._keys)]))
        for number, (asset, version, edits) in self._watched.items():
            is_same = _asset(world, number) is asset
            if is_same and (asset is None or asset.version == version):
                continue
            holders = ids[numbers == number]
            if is_same and edits is not None:
                boxes = np.concatenate([NO_CHANGES.boxes, *edits.batches], dtype=np.float32)
                if len(holders) * len(boxes) <= _MOST_BOXES:
                    edited = holders.repeat(len(boxes))
                    found.append(Changes(holders[:0], edited, np.tile(boxes, (len(holders), 1, 1))))
                    continue
            found.append(NO_CHANGES._replace(replaced=holders))
        if not found:
            return self.earlier
        replaced, edited, boxes = map(np.concatenate, zip(self.earlier, *found, strict=True))
        order = edited.argsort(stable=True)
        return Changes(np.unique(replaced), edited[order], boxes[order])


def edited_regions(world: World, changes: Changes) -> tuple[Array, Array]:
    """The centres and half sizes of boxes along the world's axes."""
    is_there = world.is_alive(changes.edited)
    frame, (low, high) = (
        world_transform(world, changes.edited[is_there]),
        changes.boxes[is_there].swapaxes(0, 1),
    )
    turn, half = normalize(frame.rotation), (high - low) / 2 * frame.scale
    reaches = sum(abs(rotate(turn, half * axis)) for axis in np.eye(3, dtype=np.float32))
    centres = frame.position + rotate(turn, (low + high) / 2 * frame.scale)
    return np.ascontiguousarray(centres, np.float32), np.ascontiguousarray(reaches, np.float32)
