"""The face that a convex piece turns towards another, and the points at which two such faces meet."""

from __future__ import annotations

from serried.kernels.kernel import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import maximum, record_at, select
from serried.kernels.records import Array, Record, fixed
from serried.kernels.scalars import i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.convex import BLOCK, CLOUD, FLAT, Convex
from serried.systems.collision.facets import safe_scale
from serried.systems.collision.polyhedron import MOST_FACE_CORNERS, HullView
from serried.systems.collision.separation import widest

MOST_CLIPPED = 2 * MOST_FACE_CORNERS + 2


class Polygon(Record):
    """Of a core. A sphere's has one corner, a capsule's two, and a half space's none."""

    normal: Vec3
    count: i64
    corners = fixed(Vec3, MOST_CLIPPED)


@inline
def _tip(hull: HullView, direction: Vec3) -> Vec3:
    """The farthest corner, or the middle of the edge or the face that is farthest."""
    highest, total, count = -3e38, Vec3(0.0, 0.0, 0.0), 0.0
    for at in range(len(hull.corners)):
        highest = maximum(dot(hull.corners[at], direction), highest)
    level = highest - 1e-3 * hull.radius * length(direction)
    for at in range(len(hull.corners)):
        if dot(hull.corners[at], direction) >= level:
            total, count = total + hull.corners[at], count + 1.0
    return total / count


@inline
def _hull_face(convex: Convex, hull: HullView, direction: Vec3) -> tuple[Vec3, int]:
    """Of the faces around its tip, the one that is turned most that way.

    Where two edges cross, a face that had only one end of the edge would leave out the deepest point.
    """
    scale, local = safe_scale(convex.scale), rotate(inverse(convex.rotation), direction)
    tip = _tip(hull, local * scale)
    best, best_normal, best_score = 0, local, -9.0
    for at in range(len(hull.planes)):
        x, y, z, distance = hull.planes[at]
        normal = Vec3(x, y, z) / scale
        if dot(normal, local) > 0.0 or best_score < 0.0:
            normal = normalize(normal)
            score = dot(normal, local) - 2.0 * (distance - dot(Vec3(x, y, z), tip) > 1e-4 * hull.radius)
            if score > best_score:
                best, best_normal, best_score = at, normal, score
    return rotate(convex.rotation, best_normal), best


@inline
def facing(convex: Convex, hull: int, direction: Vec3) -> tuple[Vec3, int]:
    """The normal of the face towards a direction, or zero for a round piece; and for a hull, which it is."""
    if convex.form == CLOUD:
        return _hull_face(convex, record_at(HullView, hull), direction)
    if convex.form != BLOCK:
        return select(dot(convex.normal, direction) < 0.0, -convex.normal, convex.normal), 0
    local = rotate(inverse(convex.rotation), direction)
    axis = widest(abs(local))
    return rotate(convex.rotation, select(dot(axis, local) < 0.0, -axis, axis)) * (convex.count != 0), 0


@inline
def find_face(polygon: Polygon, convex: Convex, hull: int, direction: Vec3) -> None:
    normal, which = facing(convex, hull, direction)
    corners, centre, turn = polygon.corners, convex.centre, convex.rotation
    polygon.normal, polygon.count, corners[0] = normal, 0, centre
    if convex.form == CLOUD:
        view = record_at(HullView, hull)
        polygon.count = view.loop_starts[which + 1] - view.loop_starts[which]
        for at in range(polygon.count):
            corners[at] = centre + rotate(turn, view.loops[view.loop_starts[which] + at] * convex.scale)
    elif convex.form == FLAT:
        polygon.count = convex.count
        for at in range(convex.count):
            corners[at] = centre + convex.points[at]
    elif convex.form == BLOCK and not convex.count:
        along = rotate(turn, convex.half)
        polygon.count, corners[0], corners[1] = 1 + (convex.half.y > 0.0), centre - along, centre + along
    elif convex.form == BLOCK:
        x, y, z = widest(abs(rotate(inverse(turn), direction)))
        middle = centre + normal * dot(Vec3(x, y, z), convex.half)
        u, v = rotate(turn, Vec3(z, x, y) * convex.half), rotate(turn, Vec3(y, z, x) * convex.half)
        polygon.count, corners[0], corners[1] = 4, middle + (u + v), middle + (v - u)
        corners[2], corners[3] = middle - (u + v), middle + (u - v)


@inline
def cut(source: Array, count: int, target: Array, origin: Vec3, outward: Vec3, allowance: float) -> int:
    """Keep what is behind a plane, and return how many corners that has. Two corners are a segment."""
    kept, last = 0, source[count - 1]
    last_height = dot(last - origin, outward)
    for at in range(count):
        corner = source[at]
        height = dot(corner - origin, outward)
        crosses = min(height, last_height) < -allowance and max(height, last_height) > allowance
        if crosses and (count > 2 or at == 1) and kept < MOST_CLIPPED - 1:
            target[kept] = last + (corner - last) * (last_height / (last_height - height))
            kept += 1
        if height <= allowance and kept < MOST_CLIPPED:
            target[kept] = corner
            kept += 1
        last, last_height = corner, height
    return kept


@inline
def clip(incident: Polygon, reference: Polygon, normal: Vec3, spare: Array, allowance: float) -> None:
    """Cut `incident` down to what lies over `reference`, seen along `normal`."""
    sides, count, corners = reference.count, incident.count, reference.corners
    if sides < 2:
        return
    middle, source, target, is_in_spare = Vec3(0.0, 0.0, 0.0), incident.corners, spare, False
    for at in range(sides):
        middle += corners[at] - corners[0]
    middle, end = corners[0] + middle / sides, corners[sides - 1]
    for at in range(sides):
        start, end = end, corners[at]
        outward = end - start if sides == 2 else cross(end - start, normal)
        if dot(outward, outward) <= 1e-4 * allowance * allowance:  # The short side of a face with no width.
            outward = end - middle
        outward = select(dot(outward, end - middle) < 0.0, -outward, outward)
        highest, limit = -3e38, allowance * length(outward)
        for corner in range(count):
            highest = maximum(dot(source[corner] - end, outward), highest)
        if highest > limit:
            count = cut(source, count, target, end, outward, limit)
            source, target, is_in_spare = target, source, not is_in_spare
    for at in range(count if is_in_spare else 0):
        incident.corners[at] = spare[at]
    incident.count = count
