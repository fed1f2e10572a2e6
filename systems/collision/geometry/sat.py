"""The axis along which two convex parts are farthest apart, or overlap least, for each sort of pair.

Each is a kernel of its own, so a program compiles only those that its shapes need. In place
of a range they take `is_level`: the two are level in z, and are then never pressed apart along it.
"""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import maximum, minimum, select, sqrt
from serried.kernels.records import Record
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.geometry.convex import BLOCK, Convex, beyond_polygon, largest, support
from serried.systems.collision.geometry.speculative import arbitrary_direction, point_to_box


class Separation(Record):
    # Given.
    tolerance: f32  # By which an edge's axis must beat a face's.
    seed: i64  # Picks a direction where any would do.
    hint: Vec3  # A normal that was good a moment ago, or zero.
    # Found.
    normal: Vec3  # From a to b.
    gap: f32  # Negative in overlap.
    witness: Vec3  # If b is a capsule: the nearest point of its core, from its centre.


@inline
def gap_along(a: Convex, b: Convex, normal: Vec3) -> float:
    cores = (b.centre - a.centre) + support(b, -normal) - support(a, normal)
    return dot(cores, normal) - (a.radius + b.radius)


@inline
def clamped(value: float, limit: float) -> float:
    return max(min(value, limit), -limit)


@kernel
def of_rounds(a: Convex, b: Convex, found: Separation, is_level: int, unused: int) -> None:
    """Spheres and capsules, by the nearest points of two segments."""
    up, offset = Vec3(0.0, 1.0, 0.0), b.centre - a.centre
    along_a, along_b = rotate(a.rotation, up), rotate(b.rotation, up)
    cosine, across = dot(along_a, along_b), cross(along_a, along_b)
    on_a, on_b, sine = dot(offset, along_a), dot(offset, along_b), dot(across, across)
    s = clamped(dot(cross(offset, along_b), across) / sine if sine > 1e-12 else on_a, a.half.y)
    t = clamped(s * cosine - on_b, b.half.y)
    between = offset + along_b * t - along_a * clamped(t * cosine + on_a, a.half.y)
    distance = length(between)
    if distance > 1e-5 * (a.half.y + b.half.y) + 1e-10:
        found.normal, found.gap = between / distance, distance - (a.radius + b.radius)
    else:  # The cores meet. Go square to both, or to one where that would leave the plane.
        anyhow = arbitrary_direction(found.seed)
        normal = cross(along_a, Vec3(0.0, 0.0, 1.0)) if a.half.y > 0.0 else anyhow
        if b.half.y > 0.0 and sine > 1e-8 and not (is_level and abs(across.z) > 0.999 * sqrt(sine)):
            normal = across
        normal = normalize(normal) if dot(normal, normal) > 1e-8 else anyhow
        found.normal = select(dot(normal, offset) < 0.0, -normal, normal)
        found.gap = gap_along(a, b, found.normal)
    found.witness = along_b * t


@kernel
def of_sphere(a: Convex, b: Convex, found: Separation, is_level: int, unused: int) -> None:
    """With a box or a triangle."""
    offset = b.centre - a.centre
    if a.form <= BLOCK:
        normal, distance = point_to_box(rotate(inverse(a.rotation), offset), a.half)
        normal = rotate(a.rotation, normal)
    else:
        away = beyond_polygon(a.points, a.count, a.normal, offset)
        distance = length(away)
        normal = away / distance if distance > 1e-12 else a.normal
    found.normal, found.gap = normal, distance - b.radius


@kernel
def of_half_space(a: Convex, b: Convex, found: Separation, is_level: int, unused: int) -> None:
    """A half space and any convex part. Only its normal can part them."""
    found.normal, found.witness = a.normal, support(b, -a.normal)
    found.gap = dot(b.centre - a.centre + found.witness, a.normal) - b.radius


@inline
def widest(gaps: Vec3) -> Vec3:
    """The unit vector of the largest part."""
    is_y = (gaps.y >= gaps.x) & (gaps.y >= gaps.z)
    is_x = (not is_y) & (gaps.x >= gaps.z)
    return Vec3(is_x, is_y, not (is_x | is_y))


@inline
def _unless(is_out: Vec3, gaps: Vec3) -> Vec3:
    """Rule out the parts in which `is_out` is positive."""
    return gaps - Vec3(is_out.x > 0.0, is_out.y > 0.0, is_out.z > 0.0) * 1e30


@inline
def _across_edges(edge: Vec3, half: Vec3, apart: Vec3, others: Vec3, forbidden: Vec3) -> Vec3:
    """The gaps along the cross products of an edge with the axes of the box in whose frame all this is.

    The other part lies at `apart`, and `others` from there, both times the lengths of those products.
    """
    x, y, z = abs(edge)
    own = Vec3(half.y * z + half.z * y, half.x * z + half.z * x, half.x * y + half.y * x)
    squared, leaning = Vec3(y * y + z * z, x * x + z * z, x * x + y * y), cross(edge, forbidden)
    gaps = (abs(apart) - own - others) / sqrt(maximum(squared, 1e-12))
    return _unless(maximum(1e-5 - squared, leaning * leaning - 0.99 * squared), gaps)


@kernel
def of_boxes(a: Convex, b: Convex, found: Separation, is_level: int, unused: int) -> None:
    """By the fifteen separating axes, in A's frame."""
    into_a = inverse(a.rotation)
    turn, offset, half = into_a * b.rotation, rotate(into_a, b.centre - a.centre), b.half
    x, y = rotate(turn, Vec3(1.0, 0.0, 0.0)), rotate(turn, Vec3(0.0, 1.0, 0.0))
    z, forbidden = cross(x, y), rotate(into_a, Vec3(0.0, 0.0, is_level != 0))
    gaps = abs(offset) - a.half - (abs(x) * half.x + abs(y) * half.y + abs(z) * half.z)
    gaps = _unless(abs(forbidden) - 0.995, gaps)
    normal, gap = widest(gaps), largest(gaps)
    reach = Vec3(dot(abs(x), a.half), dot(abs(y), a.half), dot(abs(z), a.half))
    gaps = abs(Vec3(dot(x, offset), dot(y, offset), dot(z, offset))) - reach - half
    gaps = _unless(abs(Vec3(dot(x, forbidden), dot(y, forbidden), dot(z, forbidden))) - 0.995, gaps)
    if largest(gaps) > gap + 0.5 * found.tolerance:
        normal, gap = rotate(turn, widest(gaps)), largest(gaps)
    to_beat = gap + found.tolerance
    for _ in range(3):
        gaps = _across_edges(x, a.half, cross(x, offset), abs(z) * half.y + abs(y) * half.z, forbidden)
        if largest(gaps) > to_beat:
            normal = normalize(cross(widest(gaps), x))
            gap = to_beat = largest(gaps)
        x, y, z, half = y, z, x, Vec3(half.y, half.z, half.x)
    found.normal, found.gap = rotate(a.rotation, select(dot(normal, offset) < 0.0, -normal, normal)), gap


@inline
def _beyond(point: Vec3, half: Vec3) -> Vec3:
    return point - maximum(minimum(point, half), -half)


@kernel
def of_box_and_capsule(a: Convex, b: Convex, found: Separation, is_level: int, unused: int) -> None:
    """Along the core, the slope of the squared distance rises, and is straight between the box's planes."""
    into_a, reach = inverse(a.rotation), b.half.y
    offset, along = rotate(into_a, b.centre - a.centre), rotate(into_a * b.rotation, Vec3(0.0, 1.0, 0.0))
    low, high, entries, exits = -reach, reach, (-a.half - offset) / along, (a.half - offset) / along
    low_slope = dot(_beyond(offset - along * reach, a.half), along)
    high_slope = dot(_beyond(offset + along * reach, a.half), along)
    for _ in range(6 if low_slope < 0.0 < high_slope else 0):
        at = minimum(maximum(entries.x, low), high)
        slope = dot(_beyond(offset + along * at, a.half), along)
        low, low_slope = select(slope < 0.0, at, low), select(slope < 0.0, slope, low_slope)
        high, high_slope = select(slope < 0.0, high, at), select(slope < 0.0, high_slope, slope)
        entries, exits = Vec3(entries.y, entries.z, exits.x), Vec3(exits.y, exits.z, 0.0)
    at = low if low_slope >= 0.0 else high
    if low_slope < 0.0 < high_slope:
        at = low - (high - low) * low_slope / (high_slope - low_slope)
    away = _beyond(offset + along * at, a.half)
    gap = length(away)
    normal = away / gap
    if gap <= found.tolerance:  # The core is inside, and separating axes say how far.
        forbidden = rotate(into_a, Vec3(0.0, 0.0, is_level != 0))
        gaps = _unless(abs(forbidden) - 0.995, abs(offset) - a.half - abs(along) * reach)
        edges = _across_edges(along, a.half, cross(along, offset), along * 0.0, forbidden)
        is_edge = largest(edges) > largest(gaps) + found.tolerance
        normal = normalize(cross(widest(edges), along)) if is_edge else widest(gaps)
        normal, gap = select(dot(normal, offset) < 0.0, -normal, normal), largest(edges if is_edge else gaps)
    found.normal, found.gap = rotate(a.rotation, normal), gap - b.radius
    found.witness = rotate(a.rotation, along * at)


@kernel
def of_triangle_and_box(a: Convex, b: Convex, found: Separation, is_level: int, unused: int) -> None:
    """By separating axes, in the box's frame."""
    into_b, offset, none = inverse(b.rotation), a.centre - b.centre, Vec3(0.0, 0.0, 0.0)
    p, q = rotate(into_b, a.points[0] + offset), rotate(into_b, a.points[1] + offset)
    r, s = rotate(into_b, a.points[2] + offset), rotate(into_b, a.points[3] + offset)
    normal = rotate(into_b, a.normal)
    normal, gap = (
        select(dot(normal, p) > 0.0, -normal, normal),
        abs(dot(normal, p)) - dot(abs(normal), b.half),
    )
    to_beat = gap + found.tolerance
    high, low = maximum(maximum(p, q), maximum(r, s)), -maximum(maximum(-p, -q), maximum(-r, -s))
    gaps = maximum(low, -high) - b.half
    if largest(gaps) > to_beat:
        normal, gap = widest(gaps) * (-1.0 if dot(widest(gaps), low + high) > 0.0 else 1.0), largest(gaps)
        to_beat = gap + found.tolerance
    for _ in range(2 if a.count == 4 else 4):  # A quad's edges are in parallel pairs.
        edge = normalize(q - p)
        near, far = cross(edge, p), cross(edge, r if r != q else s)  # A triangle has one corner twice.
        gaps = _across_edges(edge, b.half, (near + far) * 0.5, abs(far - near) * 0.5, none)
        if largest(gaps) > to_beat:
            side = -1.0 if dot(widest(gaps), near + far) > 0.0 else 1.0
            normal = normalize(cross(widest(gaps), edge)) * side
            gap = to_beat = largest(gaps)
        p, q, r, s = q, r, s, p
    found.normal, found.gap = rotate(b.rotation, normal), gap
