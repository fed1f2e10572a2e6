"""Which shapes a mesh is baked from, and a digest of those in each tile.

A tile is baked again when its digest differs, so a restore costs only the tiles that it changes.
"""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK, EntityLocations
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import (
    address_of_record,
    clear_record,
    floor_to_int,
    maximum,
    minimum,
    scratch,
)
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import BLOCK, FLAT, HALF_SPACE
from serried.systems.collision.proxies import (
    ASLEEP,
    FREE,
    HAS_BODY,
    KIND_MASK,
    MOVING,
    WEIGHED,
    Shapes,
    bounding_box,
    digest_of_shape,
    form_of,
    group_of,
)
from serried.systems.collision.scene import CollisionScene, hashed, mixed
from serried.systems.navmesh.graph import NavGraph
from serried.systems.navmesh.heightfield import TILE


class StaticShape(Record):
    digest: i64  # Of its geometry, or 0 if it is not baked.
    holder: i64
    low: Vec3
    high: Vec3
    volume: i64  # The number of its heightmap or its voxels, or -1.
    is_plane: i64


class StaticShapes(KernelArguments):
    mask: i64
    seen: i64  # The scene's version at the last look, or -1.
    margin: f32  # How far outside a tile a shape can matter to it.
    characters = span(i64)  # Column tables.
    ignored = span(i64)
    noted = span(u8)  # By entity index: whether it may have gained or lost one of those.
    shapes = span(StaticShape)  # By proxy.
    digests = span(i64)  # By tile.


class _ShapeFrame(Record):
    origin: Vec3
    rotation: Quat
    scale: Vec3
    normal: Vec3


@inline
def _digest(shapes: Shapes, proxy: int) -> int:
    """That of voxels leaves out their bounds, which an edit can move."""
    placed, form, detail = (
        scratch(_ShapeFrame, 1)[0],
        form_of(shapes.records[proxy].flags),
        shapes.details[proxy],
    )
    clear_record(placed)
    placed.origin = detail.origin if form == FLAT else shapes.records[proxy].centre
    if shapes.records[proxy].flags & KIND_MASK:
        placed.rotation = shapes.boxes[proxy].rotation
    if form > BLOCK:
        placed.scale = detail.scale
    if form == HALF_SPACE:
        placed.normal = detail.normal
    state = mixed(digest_of_shape(shapes, proxy), shapes.records[proxy].flags & KIND_MASK)
    return hashed(state, address_of_record(placed), 13) | 1


@inline
def _is_left_out(places: EntityLocations, statics: StaticShapes, index: int) -> bool:
    return statics.characters[places.table[index]] != 0 or statics.ignored[places.table[index]] != 0


@kernel
def review_shapes(
    scene: CollisionScene, places: EntityLocations, statics: StaticShapes, begin: int, end: int
) -> int:
    """Returns how many have changed."""
    shapes, changes = scene.shapes, 0
    for proxy in range(begin, end):
        known, digest = statics.shapes[proxy], 0
        if proxy < shapes.count and shapes.traits[proxy] != FREE:
            shape, holder = shapes.records[proxy], shapes.holders[proxy]
            index, owner = holder & INDEX_MASK, shape.entity & INDEX_MASK
            is_noted = statics.noted[index] != 0 or statics.noted[owner] != 0
            if known.holder == holder and scene.stamps[index] <= statics.seen and not is_noted:
                continue
            known.holder = holder
            if not (
                shape.flags & (MOVING | ASLEEP | HAS_BODY | WEIGHED)
                or not shape.member & statics.mask
                or group_of(shapes, holder) > 1
                or _is_left_out(places, statics, index)
                or _is_left_out(places, statics, owner)
            ):
                digest, (centre, reach) = _digest(shapes, proxy), bounding_box(shapes, proxy)
                volume = i64(scene.users.keys[proxy]) if scene.volumes[index] else -1
                changes += (
                    known.low != centre - reach or known.high != centre + reach or known.volume != volume
                )
                known.low, known.high, known.volume = centre - reach, centre + reach, volume
                known.is_plane = form_of(shape.flags) == HALF_SPACE
        changes += known.digest != digest
        known.digest = digest
    return changes


@kernel
def sum_digests(graph: NavGraph, statics: StaticShapes, begin: int, end: int) -> None:
    """Add each shape's to the tiles that it may reach."""
    size = f32(TILE) * graph.cell
    for proxy in range(begin, end):
        shape = statics.shapes[proxy]
        if not shape.digest:
            continue
        low = minimum(maximum((shape.low - statics.margin) / size, -1e9), 1e9)
        high = minimum(maximum((shape.high + statics.margin) / size, -1e9), 1e9)
        west, east = floor_to_int(low.x) - graph.first_x, floor_to_int(high.x) - graph.first_x
        north, south = floor_to_int(low.z) - graph.first_z, floor_to_int(high.z) - graph.first_z
        for z in range(max(north, 0), min(south + 1, graph.rows)):
            for x in range(max(west, 0), min(east + 1, graph.columns)):
                statics.digests[z * graph.columns + x] += shape.digest
