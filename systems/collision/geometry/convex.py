"""One description for every convex part: a core, and a radius by which it is rounded."""

from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, rotate
from serried.kernels.primitives import invoke, least_lane, maximum, minimum, record_at, scratch, select
from serried.kernels.records import Array, KernelArguments, Record, fixed, span, wide
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Quat, Vec3, Vec4

ZERO = Vec3(0.0, 0.0, 0.0)

# The forms of a core.
POINT, SEGMENT, BLOCK = range(3)  # A box of `half`: a sphere's core, a capsule's along y, or any.
CLOUD = 3  # The hull of `points`, times `scale`.
CURVED = 4  # What the routines `support` and `face` make of `half`.
HALF_SPACE = 5  # All that is behind `normal`. It has no support.
FLAT = 6  # The polygon of `points`, anticlockwise about `normal`. It is neither turned nor scaled.


MOST_FACE_CORNERS = 16  # That a contact uses. Of a face with more, it takes this many, evenly spread.


class WidePlanes(Record):
    """`LANES` of a hull's corners, or of its planes. The last repeats to fill the lanes."""

    vector = wide(Vec3)
    distance = wide(f32)
    number = wide(f32)


class HullView(KernelArguments):
    """Unscaled, and about the centroid."""

    corners = span(Vec3)
    planes = span(Vec4)  # A face's outward normal, and its distance.
    wide_corners = span(WidePlanes)
    wide_planes = span(WidePlanes)
    loops = span(Vec3)  # The corners of each face in turn, anticlockwise from outside.
    loop_starts = span(i32)  # By face, and one more.
    centroid: Vec3
    reach: Vec3  # The farthest corner along each axis.
    radius: f32
    thickness: f32  # The distance to the nearest face.
    volume: f32
    variances: Vec3  # Of its solid.
    covariances: Vec3  # yz, xz and xy.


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
    hull: i64  # The address of the `HullView` that they are from, or 0.
    support: i64  # Links to kernels that take a `Convex` and a `Polygon`, in the core's own frame.
    face: i64


class Polygon(Record):
    """A face of a core. A sphere's has one corner, a capsule's two, and a half space's none.

    A shape's routines are given a direction in `normal`. Its support point is the first corner.
    """

    normal: Vec3
    count: i64
    corners = fixed(Vec3, 2 * MOST_FACE_CORNERS + 2)


@inline
def each(column: Array, row: int) -> Array:
    return column[min(row, len(column) - 1)]


@inline
def largest(vector: Vec3) -> float:
    return max(vector.x, vector.y, vector.z)


@inline
def is_finite(vector: Vec3) -> bool:
    return dot(vector * 0.0, vector) == 0.0


@inline
def is_rotation(rotation: Quat) -> bool:
    return 1e-12 < dot(rotation, rotation) < 1e12


@inline
def set_block(convex: Convex, centre: Vec3, rotation: Quat, half: Vec3, radius: float) -> None:
    convex.form, convex.centre, convex.rotation = BLOCK, centre, rotation
    convex.half, convex.radius = half, radius


@inline
def set_cloud(convex: Convex, centre: Vec3, rotation: Quat, scale: Vec3, points: Array) -> None:
    convex.form, convex.centre, convex.rotation, convex.radius = CLOUD, centre, rotation, 0.0
    convex.scale, convex.points, convex.count = scale, points, len(points)
    convex.hull = 0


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
def number_of_highest(heights: Any, numbers: Any) -> int:
    """Of lanes that tie, the lowest number."""
    return i64(least_lane(select(heights >= -least_lane(-heights), numbers, 1e6))) % 1_000_000


@inline
def farthest_corner(hull: HullView, direction: Vec3) -> int:
    corners = hull.wide_corners
    heights, numbers = dot(corners[0].vector, direction), corners[0].number
    for at in range(1, len(corners)):
        these = dot(corners[at].vector, direction)
        heights, numbers = maximum(these, heights), select(these > heights, corners[at].number, numbers)
    return number_of_highest(heights, numbers)


@inline
def support(convex: Convex, direction: Vec3) -> Vec3:
    """The point of the core that is farthest along a direction, from `centre`."""
    local = turned(inverse(convex.rotation), direction)
    if convex.form <= BLOCK:
        x, y, z = convex.half
        farthest = Vec3(
            select(local.x < 0.0, -x, x), select(local.y < 0.0, -y, y), select(local.z < 0.0, -z, z)
        )
    elif convex.form == CURVED:
        asked = scratch(Polygon, 1)[0]
        asked.normal = local
        invoke(convex.support, convex, asked, 0, 0)
        farthest = asked.corners[0]
    else:
        local, best = local * convex.scale, 0
        if convex.hull:
            best = farthest_corner(record_at(HullView, convex.hull), local)
        else:
            height = dot(convex.points[0], local)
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


@inline
def safe_scale(scale: Vec3) -> Vec3:
    """One that can be divided by."""
    size = maximum(abs(scale), 1e-9)
    return Vec3(
        select(scale.x < 0.0, -size.x, size.x),
        select(scale.y < 0.0, -size.y, size.y),
        select(scale.z < 0.0, -size.z, size.z),
    )
