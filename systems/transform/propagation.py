"""From transforms in a parent's frame to transforms in the world.

Scales multiply axis by axis, so a turned child of an unevenly scaled parent is not sheared.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, Commands, EntityId, Parent, Query, Stage, With, Without, World, system
from serried.ecs.plugin import as_ids, schema_of
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.transform.components import Fixture, Transform, WorldTransform
from serried.systems.transform.world_poses import within, world_poses


class Poses(KernelArguments):
    """A set of entities that includes the ancestors of each."""

    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)
    parent = span(i32)  # A position in these arrays, or -1 once the pose is in the world's frame.
    path = span(i32)


@kernel
def _compose(poses: Poses, begin: int, end: int) -> None:
    for start in range(begin, end):
        depth, at = 0, start
        while poses.parent[at] >= 0:
            poses.path[depth] = at
            depth, at = depth + 1, poses.parent[at]
        while depth > 0:
            depth -= 1
            child = poses.path[depth]
            parent = poses.parent[child]
            poses.position[child], poses.rotation[child], poses.scale[child] = within(
                (poses.position[parent], poses.rotation[parent], poses.scale[parent]),
                (poses.position[child], poses.rotation[child], poses.scale[child]),
            )
            poses.parent[child] = -1


def world_transform(world: World, entities: Any) -> Transform:
    """The place in the world of one entity or many, as the columns stand now.

    An entity or an ancestor with no `Transform` counts as having the default one.

    >>> world = sr.World()
    >>> ship = world.spawn(sr.Transform(position=(10, 0, 0), scale=2))
    >>> flag = world.spawn(sr.Transform(position=(0, 1, 0)), sr.Parent(ship))
    >>> sr.world_transform(world, flag).position
    array([10.,  2.,  0.], dtype=float32)
    """
    table = world.tables.of(entities) if type(entities) is int else None
    if table and Transform in table.by_class and Parent not in table.by_class:
        return world.read(entities, Transform)
    ids = world.tables.living(entities) if type(entities) is int else as_ids(entities)
    if (placed := world_poses(world, ids)) is not None:
        return placed
    family, parents, asked = world.lineage(entities)
    return composed(local_poses(world, family, parents), asked)


def local_poses(world: World, family: Array, parents: Array) -> Poses:
    poses = Poses(parent=parents, path=np.empty(len(family), np.int32))
    placed = world.has(family, Transform)
    everywhere = bool(placed.all())
    local = world.read(family if everywhere else family[placed], Transform)
    for name in "position", "rotation", "scale":
        column: Array = getattr(local, name)
        if not everywhere:
            column = np.tile(np.array(getattr(Transform, name), np.float32), (len(family), 1))
            column[placed] = getattr(local, name)
        setattr(poses, name, column)
    return poses


def composed(poses: Poses, asked: Any) -> Transform:
    if (poses.parent >= 0).any():
        _compose(poses, end=len(poses.parent))
    return Transform(
        *(column.take(asked, axis=0) for column in (poses.position, poses.rotation, poses.scale))
    )


@system(stage=Stage.POST_UPDATE, when=With[Parent])
def equip_children(
    children: Query[EntityId, With[Parent, Transform], Without[WorldTransform], Without[Fixture]],
    commands: Commands,
) -> None:
    for (ids,) in children:
        commands.add(ids, WorldTransform)


class _Propagation:
    def __init__(self, world: World) -> None:
        self.watch = world.tables.watch(map(schema_of, (Transform, Parent, WorldTransform)))

    def stale(self, world: World, followers: Any) -> Array:
        """Those that were written, or whose ancestors were. If that may be most of them, all."""
        if (written := self.watch.take()) is None:
            return np.zeros(0, np.int64)
        tables = {table for table, _ in written.columns}
        if (
            written.everything
            or len(written.indices) + sum(each.count for each in tables) > followers.count() // 4
        ):
            return followers.ids()
        ids = np.unique(
            np.concatenate([world.tables.live.take(written.indices), *(each.ids for each in tables)])
        )
        ids = np.append(ids := ids[ids != NO_ENTITY], world.descendants(ids))
        return ids[world.is_enabled(ids, WorldTransform)]


@system(stage=Stage.POST_UPDATE, after=equip_children, when=With[WorldTransform])
def propagate_transforms(world: World, followers: Query[EntityId, With[WorldTransform]]) -> None:
    if not world.has_resource(_Propagation):
        world.set_resource(_Propagation(world))
    if len(ids := (propagation := world.resource(_Propagation)).stale(world, followers)):
        try:
            world.write(ids, WorldTransform(**vars(world_transform(world, ids))))
        except BaseException:
            world.set_resource(_Propagation(world))  # Its first take has everything.
            raise
        propagation.watch.take()  # Its own writes.


class Transforms:
    """The plugin that keeps each child's `WorldTransform` up to date. `Physics` includes it."""

    def __repr__(self) -> str:
        return "Transforms()"

    def install(self, world: World) -> None:
        world.add_system(equip_children)
        world.add_system(propagate_transforms)
