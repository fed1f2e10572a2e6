"""A short cut for tiles that hold nothing but a level plane or the top of a box. Most of a floor does."""

from __future__ import annotations

from serried.kernels.kernel import driver
from serried.kernels.primitives import clear_record, extend, walking
from serried.kernels.scalars import f32
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.traversal import Overlapping
from serried.systems.collision.geometry.convex import largest
from serried.systems.collision.proxies import BOX, KIND_MASK
from serried.systems.collision.scene import CollisionScene
from serried.systems.navmesh.changes import StaticShapes
from serried.systems.navmesh.heightfield import FAR, TILE, Heightfield
from serried.systems.navmesh.trapezoids import TileCover

_LEVEL = Vec3(1.0, 0.0, 1.0)


@driver
def cover_open_ground(
    scene: CollisionScene, statics: StaticShapes, field: Heightfield, cover: TileCover, begin: int, end: int
) -> int:
    """Returns whether it could."""
    shapes, count, only = scene.shapes, 0, 0
    low = Vec3(f32(field.first_x), 0.0, f32(field.first_z)) * field.cell
    high = low + _LEVEL * (f32(field.width) * field.cell)
    for proxy in walking(
        Overlapping,
        scene.still,
        (low + high) * 0.5,
        Vec3(high.x - low.x, FAR, high.z - low.z),
        min(shapes.worlds, 1),
    ):
        shape = statics.shapes[proxy]
        if (
            shape.digest
            and max(largest((shape.low - high) * _LEVEL), largest((low - shape.high) * _LEVEL)) <= 0.0
        ):
            count, only = count + 1, proxy
    if count != 1:
        return False
    centre, box = shapes.records[only].centre, shapes.boxes[only]
    if statics.shapes[only].is_plane:
        y, is_open = centre.y, shapes.details[only].normal == Vec3(0.0, 1.0, 0.0)
    elif (
        shapes.records[only].flags & KIND_MASK == BOX
        and box.rotation.x == box.rotation.y == box.rotation.z == 0.0
    ):
        y = centre.y + box.half_extents.y
        is_open = (
            largest((abs((low + high) * 0.5 - centre) + (high - low) * 0.5 - box.half_extents) * _LEVEL)
            <= 0.0
        )
    else:
        return False
    up = Vec3(0.0, y, 0.0)
    if not is_open or max(largest(field.low - low - up), largest(high + up - field.high)) > 0.0:
        return False
    extend(cover, 1, "polygons")
    polygon, x, z, cover.count = (
        cover.polygons[0],
        field.first_x + field.border,
        field.first_z + field.border,
        1,
    )
    clear_record(polygon)
    polygon.z0, polygon.z1, polygon.low, polygon.high = f32(z) * field.cell, f32(z + TILE) * field.cell, y, y
    polygon.left0 = polygon.left1 = f32(x) * field.cell
    polygon.right0 = polygon.right1 = f32(x + TILE) * field.cell
    return True
