"""The face that a convex part turns towards another, and the points at which two such faces meet."""

from __future__ import annotations

from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import (
    LANES,
    invoke,
    lane_bits,
    lowest_bit,
    maximum,
    record_at,
    scratch,
    select,
)
from serried.kernels.records import Array
from serried.kernels.vectors import Vec3
from serried.systems.collision.geometry.convex import (
    BLOCK,
    CLOUD,
    CURVED,
    FLAT,
    MOST_FACE_CORNERS,
    ZERO,
    Convex,
    HullView,
    Polygon,
    farthest_corner,
    number_of_highest,
    safe_scale,
)
from serried.systems.collision.geometry.sat import widest

MOST_CLIPPED = 2 * MOST_FACE_CORNERS + 2


@inline
def _tip(hull: HullView, direction: Vec3) -> Vec3:
    """The farthest corner, or the middle of the edge or the face that is farthest."""
    highest = dot(hull.corners[farthest_corner(hull, direction)], direction)
    level, total, count = highest - 1e-3 * hull.radius * length(direction), ZERO, 0.0
    for at in range(len(hull.wide_corners)):
        bits = lane_bits(dot(hull.wide_corners[at].vector, direction) >= level)
        bits &= (1 << min(len(hull.corners) - at * LANES, LANES)) - 1
        while bits:
            total, count, bits = (
                total + hull.corners[at * LANES + lowest_bit(bits)],
                count + 1.0,
                bits & bits - 1,
            )
    return total / count


@inline
def _hull_face(convex: Convex, hull: HullView, direction: Vec3) -> tuple[Vec3, int]:
    """Of the faces around its tip, the one that is turned most that way.

    Where two edges cross, a face that had only one end of the edge would leave out the deepest point.
    """
    scale, local = safe_scale(convex.scale), rotate(inverse(convex.rotation), direction)
    tip, planes = _tip(hull, local * scale), hull.wide_planes
    shrink = 1.0 / scale
    scores, numbers = planes[0].number * 0.0 - 9.0, planes[0].number
    for at in range(len(planes)):
        is_away = planes[at].distance - dot(planes[at].vector, tip) > 1e-4 * hull.radius
        if lane_bits(is_away) == (1 << LANES) - 1 and at:
            continue
        normals = planes[at].vector * shrink
        these = dot(normals, local) / length(normals) - select(is_away, 2.0, 0.0)
        scores, numbers = maximum(these, scores), select(these > scores, planes[at].number, numbers)
    best = number_of_highest(scores, numbers)
    x, y, z, _ = hull.planes[best]
    return rotate(convex.rotation, normalize(Vec3(x, y, z) / scale)), best


@inline
def _curved_face(polygon: Polygon, convex: Convex, direction: Vec3) -> Vec3:
    polygon.normal = rotate(inverse(convex.rotation), direction)
    invoke(convex.face, convex, polygon, 0, 0)
    return rotate(convex.rotation, polygon.normal)


@inline
def facing(convex: Convex, direction: Vec3) -> tuple[Vec3, int]:
    """The normal of the face towards a direction, or zero for a round part; and for a hull, which it is."""
    if convex.form == CLOUD:
        return _hull_face(convex, record_at(HullView, convex.hull), direction)
    if convex.form == CURVED:
        return _curved_face(scratch(Polygon, 1)[0], convex, direction), 0
    if convex.form > BLOCK:
        return select(dot(convex.normal, direction) < 0.0, -convex.normal, convex.normal), 0
    local = rotate(inverse(convex.rotation), direction)
    axis = widest(abs(local))
    return rotate(convex.rotation, select(dot(axis, local) < 0.0, -axis, axis)) * (convex.form == BLOCK), 0


@inline
def find_face(polygon: Polygon, convex: Convex, direction: Vec3) -> None:
    normal, which = facing(convex, direction)
    corners, centre, turn = polygon.corners, convex.centre, convex.rotation
    polygon.normal, polygon.count, corners[0] = normal, 0, centre
    if convex.form == CLOUD:
        view = record_at(HullView, convex.hull)
        polygon.count = view.loop_starts[which + 1] - view.loop_starts[which]
        for at in range(polygon.count):
            corners[at] = centre + rotate(turn, view.loops[view.loop_starts[which] + at] * convex.scale)
    elif convex.form == CURVED:
        polygon.normal = _curved_face(polygon, convex, direction)
        for at in range(polygon.count):
            corners[at] = centre + rotate(turn, corners[at])
    elif convex.form == FLAT:
        polygon.count = convex.count
        for at in range(convex.count):
            corners[at] = centre + convex.points[at]
    elif convex.form < BLOCK:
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
