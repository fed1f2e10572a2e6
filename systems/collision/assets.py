"""The assets that shapes hold, whose changes no column shows."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from serried.ecs import Asset, AssetTable, World
from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.plugin import INDEX_MASK, derived
from serried.kernels.records import Array
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.shapes.kinds import KINDS
from serried.systems.collision.shapes.routines import AssetShape, ShapeKind
from serried.systems.volumes.volume import Edits, Volume

_MOST_BOXES = 4096  # Past this many edits, a volume counts as changed all over.
_NO_INDICES, _NO_BOXES = np.zeros(0, np.int64), np.zeros((0, 2, 3), np.float32)


class _Version:
    """An asset holds one among what has been derived from it, and drops it when it changes."""


class _Held(NamedTuple):
    asset: Asset
    kind: ShapeKind
    shape: AssetShape
    kept: object  # What the shape's addresses lead to.
    version: weakref.ref[_Version]
    edits: Edits | None  # A volume's. A chunk that enters or leaves memory is no edit.


class ShapeAssets:
    """By number."""

    def __init__(self) -> None:
        self._held: dict[int, _Held] = {}
        self._named: dict[int, Asset] = {}  # A name may come to stand for another asset.
        self._changed: set[int] = set()
        # For the sleepers: the boxes in which each volume has been edited since the last step, or None for
        # all.
        self.edited: dict[int, list[Array] | None] = {}
        self.has_spare_volumes = False  # They are followed until a step, in case their holders come back.

    @property
    def has_volumes(self) -> bool:
        """Whether it follows any, or has edits of one."""
        return bool(self.edited) or any(held.edits for held in self._held.values())

    def copy(self) -> ShapeAssets:
        twin = ShapeAssets()
        twin._named, twin._changed = dict(self._named), set(self._changed)
        twin._held = {
            n: held._replace(version=twin._follow(n, held.asset), edits=None)
            for n, held in self._held.items()
        }
        return twin

    def _follow(self, number: int, asset: Asset) -> weakref.ref[_Version]:
        changed = self._changed
        return weakref.ref(derived(asset, _Version, _Version), lambda _: changed.add(number))

    def are_current(self, table: AssetTable) -> bool:
        for number, asset in self._named.items():
            if _found(table, number) is not asset:
                self._changed.add(number)
        return not self._changed

    def _hold(
        self, scene: CollisionScene, number: int, asset: Asset, kind: ShapeKind, edits: Edits | None
    ) -> None:
        assert kind.view_asset is not None
        if edits is None and isinstance(asset, Volume) and scene.is_simulated:
            edits = asset._watch_edits(with_loads=False)
        self._held[number] = held = _Held(
            asset, kind, *kind.view_asset(asset), self._follow(number, asset), edits
        )
        scene.assets[number] = held.shape.address

    def load_wanted(self, scene: CollisionScene, world: World) -> None:
        wanted = np.flatnonzero(scene.assets < 0)
        scene.assets[wanted], scene.has_spare_assets = 0, True
        for number in wanted.tolist():
            asset = world.assets[number]
            kinds = [kind for kind in KINDS if kind.asset and isinstance(asset, kind.asset)]
            if not kinds:
                raise InvalidValue(f"{number} is the number of {asset!r}, which no shape can hold")
            self._hold(scene, number, asset, kinds[0], None)
            if isinstance(world.assets.entry(number), str):
                self._named[number] = asset

    def refresh(self, scene: CollisionScene, table: AssetTable) -> Array:
        """Returns the indices of the entities whose assets have changed."""
        if len(scene.assets) < table.limit:
            scene.users.fit(table.limit)
            scene.extend(table.limit, "assets", blank=0)
        if self.are_current(table):
            return _NO_INDICES
        found = [_NO_INDICES]
        for number in self._changed & self._held.keys():
            held, holders = self._held[number], scene.shapes.holders[_users(scene, number)]
            is_same = _found(table, number) is held.asset
            if held.edits and (batches := self.edited.get(number, [])) is not None:
                batches = [*batches, held.edits.take()]
                self.edited[number] = (
                    batches if is_same and sum(map(len, batches)) + len(batches) <= _MOST_BOXES else None
                )
            if is_same:
                self._hold(scene, number, held.asset, held.kind, held.edits)
            else:
                self._drop(scene, number)
            found.append(holders & INDEX_MASK)
        self._changed.clear()
        return np.concatenate(found)

    def edits(self, scene: CollisionScene) -> Iterator[tuple[Array, Array, Array]]:
        """Holders whose volumes have changed all over; and others, each with the corners of an edit."""
        for number, batches in self.edited.items():
            holders, boxes = (
                scene.shapes.holders[_users(scene, number)],
                np.concatenate([_NO_BOXES, *(batches or ())], dtype=np.float32),
            )
            if batches is None or len(holders) * len(boxes) > _MOST_BOXES:
                yield holders, _NO_INDICES, _NO_BOXES
            else:
                yield _NO_INDICES, holders.repeat(len(boxes)), np.tile(boxes, (len(holders), 1, 1))

    def drop_unused(self, scene: CollisionScene, keeps_volumes: bool) -> None:
        numbers, scene.has_spare_assets, self.has_spare_volumes = (
            np.fromiter(self._held, np.int64),
            False,
            False,
        )
        for number in numbers[scene.users.heads[numbers] < 0].tolist():
            if keeps_volumes and self._held[number].edits:
                self.has_spare_volumes = True
            else:
                self._drop(scene, number)

    def _drop(self, scene: CollisionScene, number: int) -> None:
        scene.assets[number] = 0
        del self._held[number]
        self._named.pop(number, None)


def _users(scene: CollisionScene, number: int) -> Array:
    users = scene.users
    if (head := users.heads[number]) >= 0 and users.next[head] < 0:
        return np.array([head])
    return np.flatnonzero(users.keys[: scene.shapes.count] == number)


def _found(table: AssetTable, number: int) -> Asset | None:
    try:
        return table[number]
    except SerriedError:  # It is for a sync to report a name that cannot be found.
        return None
