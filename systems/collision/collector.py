"""From a world's tables to `Shapes`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.asset import Asset
from serried.ecs.errors import InvalidValue
from serried.ecs.field_types import EntityId
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import INDEX_MASK, entity_name
from serried.ecs.query import Query
from serried.ecs.terms import Read, any_of, read_if_present
from serried.ecs.world import World
from serried.kernels.kernel import Kernel
from serried.kernels.records import Array
from serried.systems.collision.components import (
    Asleep,
    Body,
    Box,
    Capsule,
    Force,
    GravityScale,
    Group,
    Hull,
    Layers,
    Locks,
    Sensor,
    Sphere,
    Surface,
)
from serried.systems.collision.diagnosis import fault_among
from serried.systems.collision.facets import surface_of
from serried.systems.collision.gathering import (
    Source,
    collect_assets,
    collect_boxes,
    collect_capsules,
    collect_planes,
    collect_spheres,
)
from serried.systems.collision.parts import Owners
from serried.systems.collision.scenery import SHAPES, HeightShape, MeshShape, Plane, VoxelShape
from serried.systems.collision.shapes import (
    ASLEEP,
    BOX,
    CAPSULE,
    DYNAMIC,
    GROUPED,
    HEIGHTS,
    HULL,
    KINEMATIC,
    MESH,
    PLANE,
    RIGID,
    SEEKING,
    SENSOR,
    SPHERE,
    VOXELS,
    Shapes,
)
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

_GRAIN = 4096
ASSET_FIELDS = {Hull: "polyhedron", MeshShape: "triangles", HeightShape: "heightmap", VoxelShape: "voxels"}
_KERNELS: dict[Any, Kernel] = dict.fromkeys(ASSET_FIELDS, collect_assets) | {
    Box: collect_boxes,
    Capsule: collect_capsules,
    Plane: collect_planes,
    Sphere: collect_spheres,
}
_KINDS = dict(zip(SHAPES, (BOX, CAPSULE, HULL, PLANE, MESH, HEIGHTS, VOXELS, SPHERE), strict=True))
_SIZES: dict[Any, Any] = {Box: ("half_extents", "offset"), Capsule: ("radius", "half_height", "offset")}
_SIZES |= {Plane: ("normal",), Sphere: ("radius", "offset")}
_CONTEXT = Velocity, Body, Surface, Layers, Sensor, Group, Parent, Asleep, Locks, Force, GravityScale
_TERMS = EntityId, Read[Transform], any_of(*SHAPES), *read_if_present(*SHAPES, *_CONTEXT)
_DEFAULTS: dict[str, Array] = {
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
def _flags_for_all(flags: int) -> Array:
    """The same array each time, which a bundle need not check again."""
    return np.array([flags], np.uint32)


class Collector:
    """It serves one world."""

    def __init__(self) -> None:
        self._query: Query[Any] | None = None
        self.shapes = Shapes(worlds=0)
        self.has_parts = False  # Whether a shape may belong to an ancestor.
        self._sources: list[Source] = []  # One per table, kept because most of its fields stay the same.
        # The assets in use, each with its number, the entities that hold it and what keeps its address good.
        self.assets: list[tuple[int, Asset, Array, object]] = []

    def collect(self, world: World, dt: float = 0.0, margin: float = 0.0, slop: float = 0.0) -> Shapes:
        """With no `dt` the shapes are at rest and all seek each other, as a query wants."""
        shapes, self.assets = self.shapes, []
        self._query = self._query or world.query(*_TERMS)
        chunks = [chunk for views in self._query for chunk in self._chunks(world, dt > 0, *views)]
        chunks.sort(key=lambda chunk: SHAPES.index(chunk[0]))
        shapes.update(
            count=sum(len(columns["entity"]) for _, columns in chunks),
            box_count=sum(len(columns["entity"]) for kind, columns in chunks if kind is not Sphere),
            present=sum({1 << _KINDS[kind] for kind, _ in chunks}),
            has_sleepers=any(np.bitwise_or.reduce(columns["flags"]) & ASLEEP for _, columns in chunks),
            dt=dt,
            margin=margin,
            slop=slop,
        )
        if (partition := world._store.directory.partition).worlds:
            shapes.first_in_worlds, shapes.world_size, shapes.worlds = partition
        shapes.reserve(shapes.count, "bounds", "pickiness", "records", "spins")
        shapes.reserve(shapes.box_count, "boxes", "details")
        shapes.reserve(world.index_limit if dt > 0 else 0, "arms")
        has_parts = self._has_parts(world, [columns for _, columns in chunks])
        self.has_parts = len(has_parts) > 0
        self._sources += [Source() for _ in range(len(chunks) - len(self._sources))]
        first = rigid = 0
        for source, (kind, columns) in zip(self._sources, chunks, strict=False):
            source.update(first=first, has_parts=has_parts, **columns)
            tally = world._team.run(_KERNELS[kind], source, shapes, end=len(source.entity), grain=_GRAIN)
            if tally & 0xFFFFFFFF:
                raise fault_among(world, source.entity)
            first, rigid = first + len(source.entity), rigid + (tally >> 32)
        shapes.rigid_count = rigid
        del self._sources[len(chunks) :]
        return shapes

    def _chunks(self, world: World, in_step: bool, ids: Array, transform: Any, *views: Any) -> Iterator[Any]:
        """A kind of shape and the fields of a `Source`, for each shape that a table has."""
        present = [(kind, view) for kind, view in zip(SHAPES, views, strict=False) if view is not None]
        velocity, body, surface, layers, sensor, group, parent, asleep, *steering = views[len(SHAPES) :]
        columns = _DEFAULTS | {"entity": ids, "owner": ids}
        pose = transform if parent is None else world_transform(world, ids)
        columns.update(position=pose.position, rotation=pose.rotation, scale=pose.scale)
        flags = GROUPED if len(present) > 1 else 0
        flags |= SENSOR | SEEKING if sensor is not None else 0 if in_step else SEEKING
        if in_step and asleep is not None:
            flags |= ASLEEP
        elif in_step and velocity is not None:
            is_steered = any(view is not None for view in steering)
            flags |= SEEKING | (KINEMATIC if body is None else DYNAMIC | RIGID * is_steered)
            columns.update(linear=velocity.linear, angular=velocity.angular)
        if surface is not None:
            columns.update(friction=surface.friction, restitution=surface.restitution)
        if layers is not None:
            columns.update(member=layers.member, mask=layers.mask)
        columns["flags"] = _flags_for_all(flags)
        if parent is not None and group is None and not world.has(int(ids[0]), Velocity):
            lacking = [each for each, view in ((Surface, surface), (Layers, layers)) if view is None]
            columns |= Owners(world, parent.entity).inherited(columns, lacking, in_step)
        for kind, shape in present:
            if _KINDS[kind] >= PLANE and (is_dynamic := columns["flags"] & DYNAMIC).any():
                raise InvalidValue(
                    f"entity {entity_name(ids[is_dynamic.argmax()])}: a {kind.__name__} cannot be part of a "
                    "dynamic body; use a Hull, or a group of convex shapes"
                )
            if kind in ASSET_FIELDS:
                own = self._asset_columns(world, kind, shape, ids)
                yield kind, columns | own | {"flags": columns["flags"] | _KINDS[kind]}
            else:
                own = {name: getattr(shape, name) for name in _SIZES[kind]}
                yield (
                    kind,
                    columns | own | ({"aligned": shape.aligned.view(np.uint8)} if kind is Box else {}),
                )

    def _asset_columns(self, world: World, kind: type, shape: Any, ids: Array) -> dict[str, Array]:
        numbers, rows = np.unique(getattr(shape, ASSET_FIELDS[kind]), return_inverse=True)
        addresses, radii = np.zeros(len(numbers), np.int64), np.zeros(len(numbers), np.float32)
        middles, halves = np.zeros((2, len(numbers), 3), np.float32)
        holders = np.split(ids[rows.argsort(kind="stable")], np.bincount(rows).cumsum())
        for at, number in enumerate(numbers.tolist()):
            if (asset := world.assets[number]) is None:
                continue
            if kind is Hull:
                view = asset._view
                middles[at], halves[at], radii[at] = view.centroid, view.reach, view.radius
            else:
                view = surface_of(asset)
                low, high = np.array([view.low, view.high], np.float64)
                middles[at], halves[at], radii[at] = (low + high) / 2, (high - low) / 2 * 1.000001, np.inf
            addresses[at] = view.address
            self.assets.append((number, asset, holders[at], view))
        offset = middles[rows] + shape.offset if kind is Hull else middles[rows]
        return {
            "asset": addresses[rows],
            "half_extents": halves[rows],
            "radius": radii[rows],
            "offset": offset,
        }

    def _has_parts(self, world: World, chunks: list[dict[str, Array]]) -> Array:
        parented = [columns for columns in chunks if columns["owner"] is not columns["entity"]]
        flags = np.zeros(world.index_limit, np.uint8) if parented else _NO_PARTS
        for columns in parented:
            flags[columns["owner"][columns["owner"] != columns["entity"]] & INDEX_MASK] = 1
        return flags
