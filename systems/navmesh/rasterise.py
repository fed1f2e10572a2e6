"""Every kind of shape, as faces for a heightfield."""

from __future__ import annotations

import math

from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, normalize
from serried.kernels.primitives import cos, extend, record_at, scratch, select, sin, sqrt, walking
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.traversal import Overlapping
from serried.systems.collision.geometry.convex import (
    BLOCK,
    CLOUD,
    CURVED,
    FLAT,
    HALF_SPACE,
    Convex,
    HullView,
    safe_scale,
    turned,
)
from serried.systems.collision.geometry.triangles import TriangleWalk
from serried.systems.collision.proxies import KIND_MASK, SOLID_BEHIND, Shapes, bounding_box, form_of, set_part
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.shapes import heightmap
from serried.systems.navmesh.changes import StaticShapes
from serried.systems.navmesh.heightfield import (
    FAR,
    GROUND,
    SHEET,
    SOLID,
    Heightfield,
    add_face,
    add_span,
    close_solid,
)

_HEIGHTMAP = heightmap.KIND.code
_MOST_SIDES = 128
_MOST_SPOKES = _MOST_SIDES + 1


@inline
def _origin(field: Heightfield) -> Vec3:
    return Vec3(f32(field.first_x), 0.0, f32(field.first_z)) * field.cell


@inline
def _in_cells(field: Heightfield, point: Vec3) -> Vec3:
    return point / Vec3(field.cell, 1.0, field.cell)


@inline
def _set_corner(field: Heightfield, part: Convex, at: int, local: Vec3) -> None:
    field.face[at] = _in_cells(field, part.centre + turned(part.rotation, local))


@inline
def _add_box(field: Heightfield, part: Convex) -> None:
    for side in range(6):
        axis = side >> 1
        outward = Vec3(axis == 0, axis == 1, axis == 2) * f32(2 * (side & 1) - 1)
        spoke = 1.0 - abs(outward)
        for at in range(4):
            _set_corner(field, part, at, (outward + spoke) * part.half)
            spoke = cross(outward, spoke)
        field.normal = turned(part.rotation, outward)
        add_face(field, begin=SOLID, end=4)


@inline
def _add_hull(field: Heightfield, part: Convex) -> None:
    hull = record_at(HullView, part.hull)
    for face in range(len(hull.planes)):
        first, count = i64(hull.loop_starts[face]), i64(hull.loop_starts[face + 1] - hull.loop_starts[face])
        extend(field, 3 * count, "face")
        for at in range(count):
            _set_corner(field, part, at, hull.loops[first + at] * part.scale)
        x, y, z, _ = hull.planes[face]
        field.normal = turned(part.rotation, normalize(Vec3(x, y, z) / safe_scale(part.scale)))
        add_face(field, begin=SOLID, end=count)


@inline
def _add_round(field: Heightfield, part: Convex) -> None:
    """A sphere, a capsule or a cylinder: a profile turned about y, a little outside the true surface."""
    radius = part.half.x if part.form == CURVED else part.radius
    quarter = min(2 + i64(2.0 * sqrt(min(radius / field.cell, 1e6))), _MOST_SIDES // 4)
    spokes, angle = scratch(Vec3, _MOST_SPOKES), 0.5 * math.pi / f32(quarter)
    for at in range(4 * quarter + 1):
        spokes[at] = Vec3(f32(cos(f32(at) * angle)), 0.0, f32(sin(f32(at) * angle)))
    radius /= f32(cos(0.5 * angle))
    arc = 1 if part.form == CURVED else quarter
    out, up = 0.0, 0.0
    for ring in range(2 * arc + 2):  # From the top down.
        last_out, last_up, spoke = out, up, spokes[min(ring, 2 * arc + 1 - ring) * (quarter // arc)]
        out = radius * spoke.z
        up = (part.half.y + part.radius * spoke.x) * (1.0 if ring <= arc else -1.0)
        if ring == 0 or (ring == arc + 1 and part.half.y == 0.0):
            continue
        above, below = Vec3(0.0, last_up, 0.0), Vec3(0.0, up, 0.0)
        for at in range(4 * quarter):
            a, b = spokes[at], spokes[at + 1]
            _set_corner(field, part, 0, above + a * last_out)
            _set_corner(field, part, 1, above + b * last_out)
            _set_corner(field, part, 2, below + b * out)
            _set_corner(field, part, 3, below + a * out)
            outward = normalize(a + b) * (last_up - up) + Vec3(0.0, out - last_out, 0.0)
            field.normal = turned(part.rotation, normalize(outward))
            add_face(field, begin=SOLID, end=4)


@inline
def _add_plane(field: Heightfield, centre: Vec3, normal: Vec3) -> None:
    extend(field, field.count + field.width * field.width, "spans")
    up = select(abs(normal.y) < 1e-6, 1e-6, normal.y)
    spread = 0.49 * field.cell * (abs(normal.x) + abs(normal.z)) / up
    for z in range(field.width):
        for x in range(field.width):
            offset = Vec3(f32(x) + 0.5, 0.0, f32(z) + 0.5) * field.cell - centre
            y = centre.y - (offset.x * normal.x + offset.z * normal.z) / up
            low, high = (-FAR, y + spread) if up > 0.0 else (y + spread, FAR)
            add_span(field, z * field.width + x, low, high, y if up >= field.least_up else -FAR)


@inline
def _add_surface(field: Heightfield, shapes: Shapes, proxy: int) -> None:
    detail, flags, (centre, reach) = (
        shapes.details[proxy],
        shapes.records[proxy].flags,
        bounding_box(shapes, proxy),
    )
    half = 0.5 * f32(field.width) * field.cell
    middle, box = Vec3(half, 0.0, half), Vec3(half + field.cell, abs(centre.y) + reach.y, half + field.cell)
    position, rotation = detail.origin - _origin(field) - middle, shapes.boxes[proxy].rotation
    for triangle in walking(TriangleWalk, detail.address, position, rotation, safe_scale(detail.scale), box):
        for at in range(triangle.count):
            field.face[at] = _in_cells(field, triangle.corners[at] + middle)
        field.normal, kind = triangle.normal, SHEET
        if flags & KIND_MASK == _HEIGHTMAP and triangle.normal.y > 0.0:
            kind = GROUND
        elif flags & SOLID_BEHIND and triangle.normal.y < 0.0:
            field.normal = triangle.normal * Vec3(1.0, 0.0, 1.0)  # Nobody stands on the underside of a voxel.
        add_face(field, begin=kind, end=i64(triangle.count))


@driver
def rasterise(scene: CollisionScene, statics: StaticShapes, field: Heightfield, begin: int, end: int) -> None:
    """Fill the heightfield afresh."""
    shapes, part, half = scene.shapes, scratch(Convex, 1)[0], 0.5 * f32(field.width) * field.cell
    field.count = 0
    for column in range(field.width * field.width):
        field.heads[column] = -1
    centre, reach = _origin(field) + Vec3(half, 0.0, half), Vec3(half + field.cell, FAR, half + field.cell)
    for proxy in walking(Overlapping, scene.still, centre, reach, min(shapes.worlds, 1)):
        form = form_of(shapes.records[proxy].flags)
        if not statics.shapes[proxy].digest:
            continue
        if form == FLAT:
            _add_surface(field, shapes, proxy)
            continue
        set_part(part, shapes, proxy, _origin(field))
        if form == HALF_SPACE:
            _add_plane(field, part.centre, part.normal)
            continue
        if form == BLOCK:
            _add_box(field, part)
        elif form == CLOUD:
            _add_hull(field, part)
        else:
            _add_round(field, part)
        close_solid(field)
