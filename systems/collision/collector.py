"""From a world's tables to `Shapes`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from serried.ecs.field_types import EntityId
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import INDEX_MASK
from serried.ecs.query import Query
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels.kernel import Kernel
from serried.kernels.records import Array
from serried.systems.collision.components import Body, Box, Group, Layers, Sensor, Sphere, Surface
from serried.systems.collision.diagnosis import fault_among
from serried.systems.collision.parts import Owners
from serried.systems.collision.shapes import (
    DYNAMIC,
    GROUPED,
    KINEMATIC,
    SEEKING,
    SENSOR,
    Shapes,
    Source,
    collect_boxes,
    collect_spheres,
)
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

GRAIN = 4096
KERNELS: dict[Any, Kernel] = {Box: collect_boxes, Sphere: collect_spheres}
_CONTEXT = (
    *(EntityId, Read[Transform], Read[Velocity] | None, Read[Body] | None, Read[Surface] | None),
    *(Read[Layers] | None, Read[Sensor] | None, Read[Group] | None, Read[Parent] | None),
)
_TERMS = {
    Box: (Read[Box], Read[Sphere] | None, *_CONTEXT),
    Sphere: (Read[Sphere], Read[Box] | None, *_CONTEXT),
}
DEFAULTS: dict[str, Array] = {
    "scale": np.ones((1, 3), np.float32),
    "offset": np.zeros((1, 3), np.float32),
    "linear": np.zeros((1, 3), np.float32),
    "angular": np.zeros((1, 3), np.float32),
    "friction": np.array([Surface.friction], np.float32),
    "restitution": np.array([Surface.restitution], np.float32),
    "member": np.array([Layers.member], np.uint32),
    "mask": np.array([Layers.mask], np.uint32),
}
_NO_PARTS = np.zeros(0, np.uint8)


@functools.cache
def flags_for_all(flags: int) -> Array:
    """The same array each time, which a bundle need not check again."""
    return np.array([flags], np.uint32)


class Collector:
    """It serves one world."""

    def __init__(self) -> None:
        self._queries: dict[type, Query[Any]] = {}
        self.shapes = Shapes()
        self._sources: list[Source] = []  # One per table, kept because most of its fields stay the same.

    def collect(self, world: World, dt: float = 0.0, margin: float = 0.0, slop: float = 0.0) -> Shapes:
        """With no `dt` the shapes are at rest and all seek each other, as a query wants."""
        shapes = self.shapes
        self._queries = self._queries or {kind: world.query(*terms) for kind, terms in _TERMS.items()}
        chunks = [
            (kind, self._columns(world, kind, dt > 0, *views))
            for kind, query in self._queries.items()
            for views in query
        ]
        shapes.update(
            count=sum(len(columns["entity"]) for _, columns in chunks),
            box_count=sum(len(columns["entity"]) for kind, columns in chunks if kind is Box),
            dt=dt,
            margin=margin,
            slop=slop,
        )
        shapes.reserve(shapes.count, "bounds", "pickiness", "records", "spins")
        shapes.reserve(shapes.box_count, "boxes")
        shapes.reserve(world.index_limit if dt > 0 else 0, "arms")
        has_parts = self._has_parts(world, [columns for _, columns in chunks])
        self._sources += [Source() for _ in range(len(chunks) - len(self._sources))]
        first = 0
        for source, (kind, columns) in zip(self._sources, chunks, strict=False):
            source.update(first=first, has_parts=has_parts, **columns)
            if world.team.run(KERNELS[kind], source, shapes, end=len(source.entity), grain=GRAIN):
                raise fault_among(world, source.entity)
            first += len(source.entity)
        del self._sources[len(chunks) :]
        return shapes

    def _columns(self, world: World, kind: type, in_step: bool, *views: Any) -> dict[str, Array]:
        shape, other_shape, ids, transform, velocity, body, surface, layers, sensor, group, parent = views
        size = "radius" if kind is Sphere else "half_extents"
        columns = DEFAULTS | {"entity": ids, "owner": ids, "offset": shape.offset, size: getattr(shape, size)}
        pose = transform if parent is None else world_transform(world, ids)
        columns.update(position=pose.position, rotation=pose.rotation, scale=pose.scale)
        flags = 0 if other_shape is None else GROUPED
        flags |= SENSOR | SEEKING if sensor is not None else 0 if in_step else SEEKING
        if in_step and velocity is not None:
            flags |= SEEKING | (KINEMATIC if body is None else DYNAMIC)
            columns.update(linear=velocity.linear, angular=velocity.angular)
        if surface is not None:
            columns.update(friction=surface.friction, restitution=surface.restitution)
        if layers is not None:
            columns.update(member=layers.member, mask=layers.mask)
        columns["flags"] = flags_for_all(flags)
        if parent is not None and group is None and not world.has(int(ids[0]), Velocity):
            lacking = [each for each, view in ((Surface, surface), (Layers, layers)) if view is None]
            columns |= Owners(world, parent.entity).inherited(columns, lacking, in_step)
        return columns

    def _has_parts(self, world: World, chunks: list[dict[str, Array]]) -> Array:
        parented = [columns for columns in chunks if columns["owner"] is not columns["entity"]]
        flags = np.zeros(world.index_limit, np.uint8) if parented else _NO_PARTS
        for columns in parented:
            flags[columns["owner"][columns["owner"] != columns["entity"]] & INDEX_MASK] = 1
        return flags
