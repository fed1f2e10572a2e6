"""How far apart two shapes are, and along which normal, for each pair of kinds.

A `meet` function takes the motion of B relative to A over the step, and gives a plane between them: its
normal from A to B, the gap along it at the start (negative in overlap), and the fraction of the step at
which they are nearest or first touch. The plane is chosen at that moment and not at the start. One from the
start would stop shapes that only pass each other, and would trip them on the seams of a flush floor.

Overlapping shapes that are level in z are never pressed apart along z, so a 2D game stays in its plane.
"""

from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import maximum, minimum, select, sqrt
from serried.kernels.records import Record
from serried.kernels.scalars import f32, i64, u64
from serried.kernels.splitmix import scrambled
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import largest, turned

CREEP = 0.0002  # Closing by less in a step does not call for a look along the path.
_STEPS_AHEAD = 4.0  # How far a sphere looks along its path at a box.


class BoxShape(Record):
    """What every kind but a sphere has. It is one cache line."""

    rotation: Quat
    half_extents: Vec3
    reach: Vec3  # Half the size of an axis-aligned box around its sweep, about the centre of its bounds.
    rounding: f32  # The radius about its core.
    thickness: f32  # The least distance from a convex shape's centre to its surface.
    digest: i64  # Of its kind and size. Zero if it can be edited in place.
    padding: i64


@inline
def arbitrary_direction(seed: int) -> Vec3:
    """Different for each pair, so that spheres spawned at one point spread out and do not form a line."""
    bits = i64(scrambled(u64(seed)) >> u64(1))
    return normalize(Vec3(bits & 255, bits >> 8 & 255, 127.5) - 127.5)


@inline
def spheres_meet(offset: Vec3, radii: Any, motion: Vec3) -> tuple[Vec3, Any, Any]:
    """For one pair, or for lanes of them. Their centres must be apart."""
    distance, closing, speed = length(offset), -dot(offset, motion), dot(motion, motion)
    # Unless they would close the gap, and by a motion worth the name, the start is moment enough.
    looks_ahead = (closing > maximum(distance - radii, CREEP) * distance) & (distance > radii)
    nearest_at = closing / speed
    missed_by = offset + motion * nearest_at
    time = minimum(nearest_at - sqrt(maximum(radii * radii - dot(missed_by, missed_by), 0.0) / speed), 1.0)
    between, normal = offset + motion * time, offset * (1.0 / distance)
    normal = select(looks_ahead & (dot(between, between) > 1e-20), normalize(between), normal)
    return normal, select(looks_ahead, dot(offset, normal), distance) - radii, select(looks_ahead, time, 0.0)


@inline
def point_to_box(point: Vec3, half: Vec3) -> tuple[Vec3, float]:
    """In the box's frame: the outward normal, and the distance, which is negative inside."""
    outside = point - maximum(minimum(point, half), -half)
    distance = length(outside)
    if distance > 1e-12:
        return outside / distance, distance
    beyond = abs(point) - half
    nearest = max(beyond.x, beyond.y) if point.z == 0.0 else largest(beyond)
    if beyond.y == nearest:
        return Vec3(0.0, select(point.y < 0.0, -1.0, 1.0), 0.0), nearest
    if beyond.x == nearest:
        return Vec3(select(point.x < 0.0, -1.0, 1.0), 0.0, 0.0), nearest
    return Vec3(0.0, 0.0, select(point.z < 0.0, -1.0, 1.0)), nearest


@inline
def _before_face(start: Vec3, path: Vec3, half: Vec3) -> tuple[Vec3, float, bool]:
    """The normal of a face and the distance to it; and whether no other part is nearest all along a path."""
    beyond = abs(start) - half
    axis = Vec3(
        select(beyond.x > 0.0, 1.0, 0.0), select(beyond.y > 0.0, 1.0, 0.0), select(beyond.z > 0.0, 1.0, 0.0)
    )
    stays = largest((abs(start + path) - half) * (1.0 - axis)) <= 0.0
    normal = axis * select(dot(axis, start) < 0.0, -1.0, 1.0)
    return normal, largest(beyond), stays & (dot(axis, axis) == 1.0)


@inline
def _lands_on_top(
    start: Vec3, path: Vec3, half: Vec3, radius: float, time: float, up: Vec3, slop: float
) -> Vec3:
    """The box's upper face, if the sphere comes in over its edge at a shallow angle; else zero.

    The next tile of a flush floor would stop that fall first, so the edge is not really there to be struck.
    """
    face = point_to_box(up, up * 0.0 + largest(abs(up)))[0]
    across = path - face * dot(path, face)
    beyond = abs(start + path * time + normalize(across) * radius) - half
    is_above = dot(start, face) - dot(abs(face), half) > radius - slop
    comes_over = largest(beyond - abs(face) * dot(beyond, abs(face))) <= 0.0
    return face * (is_above and comes_over and dot(up, face) > 0.5 and length(across) > abs(dot(path, face)))


@inline
def box_meets_sphere(
    box: BoxShape, offset: Vec3, radius: float, motion: Vec3, up: Vec3, slop: float
) -> tuple[Vec3, float, float]:
    into_box = inverse(box.rotation)
    start, path = turned(into_box, offset), turned(into_box, motion)
    normal, distance, keeps_to_face = _before_face(start, path * _STEPS_AHEAD, box.half_extents)
    if not keeps_to_face:
        normal, distance = point_to_box(start, box.half_extents)
    time, struck = 0.0, max(radius - slop, 0.5 * radius)
    if not keeps_to_face and distance > struck and -dot(normal, path) > max(distance - radius, CREEP):
        # Distance along a line is convex, so the first moment of striking or receding can be bisected.
        # It may lie a few steps ahead: a graze that is still closing would give a tilted normal.
        step = 0.5 * _STEPS_AHEAD
        for _ in range(16):
            later_normal, later_distance = point_to_box(start + path * (time + step), box.half_extents)
            if later_distance > struck and dot(later_normal, path) < 0.0:
                normal, distance, time = later_normal, later_distance, time + step
            step *= 0.5
        face = _lands_on_top(start, path, box.half_extents, radius, time, rotate(into_box, up), slop)
        if dot(face, face) > 0.0:
            normal, distance, time = face, dot(start, face) - dot(abs(face), box.half_extents), 0.0
    gap, closing = distance - radius - dot(normal, path) * time, -dot(normal, path)
    return turned(box.rotation, normal), gap, gap / closing if 0.0 < gap < closing else 0.0


@inline
def _pick(index: int, x: Vec3, y: Vec3, z: Vec3) -> Vec3:
    return select(index == 0, x, select(index == 1, y, z))


@inline
def boxes_meet(
    a: BoxShape, b: BoxShape, offset: Vec3, motion: Vec3, up: Vec3, slop: float
) -> tuple[Vec3, float, float]:
    """By the fifteen separating axes. In place of a time it gives the gap along the axis that has the widest.

    Of the axes that separate or graze, any keeps the boxes apart, so it takes the one that hinders the motion
    least. It leans to `up`, so that a box that lands by a seam does not strike the next tile's side.
    """
    into_a = inverse(a.rotation)
    turn, start, path = into_a * b.rotation, rotate(into_a, offset), rotate(into_a, motion)
    ax, ay, az, up = Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0), Vec3(0.0, 0.0, 1.0), rotate(into_a, up)
    bx, by, bz = rotate(turn, ax), rotate(turn, ay), rotate(turn, az)
    normal, gap, least_hindrance, widest = ay, -3e38, 3e38, -3e38
    enters, leaves, entry, leaving = 0.0, 1.0, ay, ay
    for index in range(6 if max(abs(turn.x), abs(turn.y), abs(turn.z)) < 1e-6 else 15):
        if index < 6:
            axis = _pick(index, ax, ay, az) if index < 3 else _pick(index - 3, bx, by, bz)
        else:
            axis = cross(_pick(index % 3, ax, ay, az), _pick(index // 3 - 2, bx, by, bz))
            if dot(axis, axis) < 1e-8:
                continue
            axis = normalize(axis)
        axis = select(dot(axis, start) < 0.0, -axis, axis)
        across_b = abs(Vec3(dot(axis, bx), dot(axis, by), dot(axis, bz)))
        this_gap = dot(axis, start) - dot(abs(axis), a.half_extents) - dot(across_b, b.half_extents)
        widest = max(widest, this_gap)
        if axis.x == axis.y == start.z == path.z == 0.0:
            continue
        # Along each axis they overlap for an interval of the path: keep the last start and first end.
        rate = dot(axis, path)
        if this_gap > 0.0 > rate and this_gap > -rate * enters:
            enters, entry = this_gap / -rate, axis / -rate
        way_out = select(rate > 0.0, -this_gap, 2.0 * dot(axis, start) - this_gap)
        if 0.0 < way_out < abs(rate) * leaves:
            leaves, leaving = way_out / abs(rate), axis / rate
        hindrance = 3e38
        if this_gap > -slop:
            hindrance = max(-max(this_gap, 0.0) - rate, 0.0) * (1.01 - abs(dot(axis, up)))
        # A later axis must win clearly, or rounding would flip a face's normal to an edge's.
        if hindrance < 0.99 * least_hindrance or (hindrance <= least_hindrance and this_gap > gap + 1e-5):
            normal, gap, least_hindrance = axis, this_gap, hindrance
    if leaves + 1e-4 < enters and least_hindrance > 0.0:
        # B passes by an edge, and no one axis stays clear. This blend of two does, being square to the path.
        normal, gap = normalize(entry + leaving), (enters - leaves) / length(entry + leaving)
    return rotate(a.rotation, normal), gap, widest


@inline
def _nearest_in_box(box: BoxShape, point: Vec3) -> Vec3:
    local = rotate(inverse(box.rotation), point)
    return rotate(box.rotation, maximum(minimum(local, box.half_extents), -box.half_extents))


@inline
def point_between_boxes(a: BoxShape, b: BoxShape, offset: Vec3) -> Vec3:
    """Where they touch, from A's centre, by projecting onto each in turn from the smaller one's centre."""
    point = offset if largest(b.half_extents) < largest(a.half_extents) else offset * 0.0
    for _ in range(8):
        before, point = point, offset + _nearest_in_box(b, _nearest_in_box(a, point) - offset)
        if dot(point - before, point - before) < 1e-10:
            break
    return (point + _nearest_in_box(a, point)) * 0.5
