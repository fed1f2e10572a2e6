"""One description for every convex piece: a core, and a radius by which it is rounded."""

from serried.kernels.kernel import inline
from serried.kernels.maths import cross, dot, inverse, rotate
from serried.kernels.primitives import maximum, minimum, select
from serried.kernels.records import Array, Record, span
from serried.kernels.scalars import f32, i32
from serried.kernels.vectors import Quat, Vec3

ZERO = Vec3(0.0, 0.0, 0.0)

# The forms of a core.
BLOCK = 0  # A box of `half`. A sphere's is a point, and a capsule's a stretch of its y axis.
CLOUD = 1  # The hull of `points`, times `scale`.
FLAT = 2  # The polygon of `points`, anticlockwise about `normal`. It is neither turned nor scaled.
HALF_SPACE = 3  # All that is behind `normal`. It has no support.


class Convex(Record):
    centre: Vec3
    radius: f32
    rotation: Quat
    half: Vec3
    form: i32
    scale: Vec3
    count: i32  # How many of `points` are in use.
    normal: Vec3
    points = span(Vec3)  # About `centre`.


@inline
def set_block(convex: Convex, centre: Vec3, rotation: Quat, half: Vec3, radius: float) -> None:
    convex.form, convex.centre, convex.rotation = BLOCK, centre, rotation
    convex.half, convex.radius = half, radius


@inline
def set_cloud(convex: Convex, centre: Vec3, rotation: Quat, scale: Vec3, points: Array) -> None:
    convex.form, convex.centre, convex.rotation, convex.radius = CLOUD, centre, rotation, 0.0
    convex.scale, convex.points, convex.count = scale, points, len(points)


@inline
def set_flat(convex: Convex, corners: Array, count: int, normal: Vec3) -> None:
    """It refers to `corners`, and does not copy them."""
    set_cloud(convex, Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0), Vec3(1.0, 1.0, 1.0), corners)
    convex.form, convex.count, convex.normal = FLAT, count, normal


@inline
def turned(rotation: Quat, vector: Vec3) -> Vec3:
    """Most things are not turned at all, and a branch is quicker than the arithmetic."""
    return vector if rotation.x == rotation.y == rotation.z == 0.0 else rotate(rotation, vector)


@inline
def box_reach(rotation: Quat, half: Vec3) -> Vec3:
    """Half the size of the axis-aligned box around a turned one."""
    if rotation.x == rotation.y == rotation.z == 0.0:
        return half
    across = abs(rotate(rotation, Vec3(half.x, 0.0, 0.0))) + abs(rotate(rotation, Vec3(0.0, half.y, 0.0)))
    return across + abs(rotate(rotation, Vec3(0.0, 0.0, half.z)))


@inline
def support(convex: Convex, direction: Vec3) -> Vec3:
    """The point of the core that is farthest along a direction, from `centre`."""
    local = turned(inverse(convex.rotation), direction)
    if convex.form == BLOCK:
        x, y, z = convex.half
        farthest = Vec3(
            select(local.x < 0.0, -x, x), select(local.y < 0.0, -y, y), select(local.z < 0.0, -z, z)
        )
    else:
        local *= convex.scale
        best, height = 0, dot(convex.points[0], local)
        for at in range(1, convex.count):
            this = dot(convex.points[at], local)
            best, height = at if this > height else best, maximum(this, height)
        farthest = convex.points[best] * convex.scale
    return turned(convex.rotation, farthest)


@inline
def beyond_block(convex: Convex, point: Vec3) -> Vec3:
    """From the nearest point of a `BLOCK` core to a point."""
    local = turned(inverse(convex.rotation), point - convex.centre)
    return turned(convex.rotation, local - maximum(minimum(local, convex.half), -convex.half))


@inline
def beyond_polygon(corners: Array, count: int, normal: Vec3, point: Vec3) -> Vec3:
    """From the nearest point of a convex polygon to a point."""
    end = corners[count - 1]
    nearest, least = normal * dot(point - end, normal), 3e38
    for at in range(count):
        start, end = end, corners[at]
        edge, offset = end - start, point - start
        if dot(cross(edge, offset), normal) <= 0.0:
            along, squared = dot(offset, edge), dot(edge, edge)
            # By cross products it stays square to a long edge.
            away = cross(edge, cross(offset, edge)) / squared
            away = select(along <= 0.0, offset, select(along >= squared, point - end, away))
            if dot(away, away) < least:
                nearest, least = away, dot(away, away)
    return nearest
