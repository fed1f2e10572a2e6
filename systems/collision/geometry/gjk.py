"""The distance between two convex cores, by the method of Gilbert, Johnson and Keerthi (1988)."""

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, length
from serried.kernels.primitives import scratch, sqrt
from serried.kernels.records import Array, Record
from serried.kernels.scalars import f32
from serried.kernels.vectors import Vec3
from serried.systems.collision.geometry.convex import Convex, support

_ROUNDING = 2e-7  # Relative to the size of the simplex.
_MOST_ROUNDS, _MOST_STALLS = 48, 3


class Gap(Record):
    distance: f32
    normal: Vec3  # From a to b. It is zero if the cores overlap.
    point_a: Vec3
    point_b: Vec3


class _Corner(Record):
    """Of the simplex, which lies within the set of all `b - a`."""

    difference: Vec3
    on_a: Vec3
    weight: f32


@inline
def _nearest_on_segment(a: Vec3, b: Vec3) -> tuple[Vec3, float]:
    """To the origin, and the weight of `b`."""
    edge = b - a
    along, squared = -dot(a, edge), dot(edge, edge)
    if along <= 0.0:
        return a, 0.0
    if along >= squared:
        return b, 1.0
    return cross(edge, cross(a, edge)) / squared, along / squared


@inline
def _nearest_on_triangle(a: Vec3, b: Vec3, newest: Vec3) -> tuple[Vec3, float, float, float]:
    """And the three weights. The answer is never on the old edge alone, which was left for being too far."""
    normal = cross(a - newest, b - newest)
    squared = dot(normal, normal)
    of_a, of_b = dot(cross(b - newest, newest), normal), dot(cross(newest, a - newest), normal)
    if of_a > 0.0 and of_b > 0.0 and of_a + of_b < squared:
        of_a, of_b = of_a / squared, of_b / squared
        return normal * (dot(normal, newest) / squared), of_a, of_b, 1.0 - of_a - of_b
    (by_a, of_a), (by_b, of_b) = _nearest_on_segment(newest, a), _nearest_on_segment(newest, b)
    if dot(by_a, by_a) <= dot(by_b, by_b):
        return by_a, of_a, 0.0, 1.0 - of_a
    return by_b, 0.0, of_b, 1.0 - of_b


@inline
def _reduce(simplex: Array, count: int) -> tuple[Vec3, bool]:
    """Weigh the corners for the point nearest the origin, and say whether the origin is enclosed."""
    newest, nearest, least, faces_within = simplex[count], simplex[count].difference, 3e38, 0
    for face in range(3 if count == 3 else 1):
        first, second = simplex[face], simplex[face + 1 if face + 1 < count else 0]
        a, b, c = first.difference, second.difference, newest.difference
        if count == 3:
            normal = cross(a - c, b - c)
            faces_within += dot(normal, c) * dot(normal, simplex[(face + 2) % 3].difference - c) < 0.0
        point, of_a, of_b, of_newest = _nearest_on_triangle(a, b, c)
        if dot(point, point) < least:
            nearest, least = point, dot(point, point)
            simplex[0].weight = simplex[1].weight = simplex[2].weight = 0.0
            second.weight = of_b
            first.weight, newest.weight = of_a, of_newest
    return nearest, faces_within == 3


@kernel
def measure_cores(a: Convex, b: Convex, gap: Gap, has_guess: int, unused: int) -> int:
    """The radii play no part.

    It may start from a guess at the normal, in `gap`. Returns the simplex's size.
    """
    simplex, offset = scratch(_Corner, 4), b.centre - a.centre
    nearest = offset if dot(offset, offset) > 1e-20 else Vec3(0.0, 1.0, 0.0)
    nearest = gap.normal if has_guess else nearest
    count, stalls, size, least = 0, 0, 0.0, 3e38
    for _ in range(_MOST_ROUNDS):
        on_a = support(a, nearest)
        difference = offset + support(b, -nearest) - on_a
        size, clearance = max(size, length(difference)), dot(difference, nearest) / length(nearest)
        is_final = count > 0 and (length(nearest) - clearance <= _ROUNDING * size or stalls == _MOST_STALLS)
        for at in range(count):
            is_final |= simplex[at].difference == difference
        if is_final:
            break
        corner = simplex[count]
        corner.difference, corner.on_a, corner.weight = difference, on_a, 1.0
        nearest, is_enclosed = _reduce(simplex, count) if count else (difference, False)
        kept, witness = 0, Vec3(0.0, 0.0, 0.0)
        for at in range(count + 1):
            source, target = simplex[at], simplex[kept]
            if source.weight > 0.0:
                witness += source.on_a * source.weight
                target.difference, target.on_a, kept = source.difference, source.on_a, kept + 1
        count, distance = min(kept, 3), sqrt(dot(nearest, nearest))
        # A plane between them outweighs a simplex so flat that it seems to enclose anything.
        if (is_enclosed and clearance <= 0.0) or not distance > _ROUNDING * size:
            gap.distance, gap.normal = 0.0, Vec3(0.0, 0.0, 0.0)
            gap.point_a = gap.point_b = a.centre + witness
            return 0
        stalls += distance >= least
        # Among distances equal but for rounding, a later simplex has the truer direction.
        if distance <= least + _ROUNDING * size:
            gap.distance, gap.normal = distance, nearest / distance
            gap.point_a, gap.point_b = a.centre + witness, a.centre + witness + nearest
        least = min(least, distance)
    return count
