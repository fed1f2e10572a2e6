"""How far apart two shapes are, and along which normal, for each pair of kinds.

A `meet` function takes the motion of B relative to A over the step, and gives a plane between them: its
normal from A to B, the gap along it at the start (negative in overlap), and the fraction of the step at
which they are nearest or first touch. The plane is chosen at that moment and not at the start. One from the
start would stop shapes that only pass each other, and would trip them on the seams of a flush floor.
"""

from serried.kernels.kernel import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import maximum, minimum, select, sqrt
from serried.kernels.vectors import Vec3
from serried.systems.collision.shapes import BoxShape, largest

# An overlap this shallow counts as grazing. A resting body sinks in by less.
SLOP = 0.005


@inline
def spheres_meet(offset: Vec3, radii: float, motion: Vec3, fallback: Vec3) -> tuple[Vec3, float, float]:
    """`fallback` is the normal for centres that coincide."""
    squared, closing, time = dot(offset, offset), -dot(offset, motion), 0.0
    distance = sqrt(squared)
    if distance > radii and closing > (distance - radii) * distance:
        speed = dot(motion, motion)
        missed_by = offset + motion * (closing / speed)
        time = min(closing / speed - sqrt(max(radii * radii - dot(missed_by, missed_by), 0.0) / speed), 1.0)
    between = offset + motion * time
    if dot(between, between) > 1e-20:
        normal = normalize(between)
    else:
        normal = offset / distance if distance > 1e-10 else fallback
    return normal, dot(offset, normal) - radii, time


@inline
def point_to_box(point: Vec3, half: Vec3) -> tuple[Vec3, float]:
    """In the box's frame: the outward normal, and the distance, which is negative inside."""
    outside = point - maximum(minimum(point, half), -half)
    distance = length(outside)
    if distance > 1e-12:
        return outside / distance, distance
    beyond = abs(point) - half
    nearest = largest(beyond)
    if beyond.y == nearest:
        return Vec3(0.0, select(point.y < 0.0, -1.0, 1.0), 0.0), nearest
    if beyond.x == nearest:
        return Vec3(select(point.x < 0.0, -1.0, 1.0), 0.0, 0.0), nearest
    return Vec3(0.0, 0.0, select(point.z < 0.0, -1.0, 1.0)), nearest


@inline
def box_meets_sphere(box: BoxShape, offset: Vec3, radius: float, motion: Vec3) -> tuple[Vec3, float, float]:
    into_box = inverse(box.rotation)
    start, path = rotate(into_box, offset), rotate(into_box, motion)
    normal, distance = point_to_box(start, box.half_extents)
    time = 0.0
    if distance > radius and distance + dot(normal, path) < radius:
        # Distance along a line is convex, so the first moment of striking or receding can be bisected.
        struck, step = max(radius - SLOP, 0.5 * radius), 0.5
        for _ in range(14):
            later_normal, later_distance = point_to_box(start + path * (time + step), box.half_extents)
            if later_distance > struck and dot(later_normal, path) < 0.0:
                normal, distance, time = later_normal, later_distance, time + step
            step *= 0.5
    return rotate(box.rotation, normal), distance - radius - dot(normal, path) * time, time


@inline
def _pick(index: int, x: Vec3, y: Vec3, z: Vec3) -> Vec3:
    return select(index == 0, x, select(index == 1, y, z))


@inline
def boxes_meet(a: BoxShape, b: BoxShape, offset: Vec3, motion: Vec3, up: Vec3) -> tuple[Vec3, float, float]:
    """By the fifteen separating axes. In place of a time it gives the gap along the axis that has the widest.

    Of the axes that separate or graze, any keeps the boxes apart, so it takes the one that hinders the motion
    least. It leans to `up`, so that a box that lands by a seam does not strike the next tile's side.
    """
    into_a = inverse(a.rotation)
    turn, start, path = into_a * b.rotation, rotate(into_a, offset), rotate(into_a, motion)
    ax, ay, az, up = Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0), Vec3(0.0, 0.0, 1.0), rotate(into_a, up)
    bx, by, bz = rotate(turn, ax), rotate(turn, ay), rotate(turn, az)
    normal, gap, least_hindrance, widest = ay, -3e38, 3e38, -3e38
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
        hindrance = 3e38
        if this_gap > -SLOP:
            hindrance = max(-max(this_gap, 0.0) - dot(axis, path), 0.0) * (1.01 - abs(dot(axis, up)))
        # A later axis must win clearly, or rounding would flip a face's normal to an edge's.
        if hindrance < 0.99 * least_hindrance or (hindrance <= least_hindrance and this_gap > gap + 1e-5):
            normal, gap, least_hindrance = axis, this_gap, hindrance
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
        point = offset + _nearest_in_box(b, _nearest_in_box(a, point) - offset)
    return (point + _nearest_in_box(a, point)) * 0.5
