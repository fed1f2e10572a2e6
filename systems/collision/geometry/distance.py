"""How far a convex body is from a convex part of the world."""

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, length
from serried.kernels.vectors import Vec3
from serried.systems.collision.geometry.convex import (
    BLOCK,
    CLOUD,
    CURVED,
    FLAT,
    HALF_SPACE,
    Convex,
    beyond_block,
    beyond_polygon,
    support,
    turned,
)
from serried.systems.collision.geometry.gjk import Gap, measure_cores


@inline
def _by_projection(part: Convex, body: Convex, gap: Gap) -> bool:
    """Project onto each in turn. Where they meet by a face or a rounded part, that ends at once."""
    point = body.centre - turned(body.rotation, Vec3(0.0, body.half.y, 0.0))
    for _ in range(3):
        if part.form == FLAT:
            out = beyond_polygon(part.points, part.count, part.normal, point - part.centre)
        else:
            out = beyond_block(part, point)
        back = -out if body.half == Vec3(0.0, 0.0, 0.0) else beyond_block(body, point - out)
        if dot(out + back, out + back) <= 1e-8 * dot(out, out) or dot(back, back) == 0.0:
            gap.distance, gap.point_a = length(out) * (dot(back, back) > 0.0), point - out
            gap.normal = out * (1.0 / gap.distance if gap.distance > 0.0 else 0.0)
            return True
        point -= out + back
    return False


@kernel
def separate(part: Convex, body: Convex, gap: Gap, begin: int, end: int) -> None:
    """The distance between their surfaces, the normal out of the part, and `point_a` on it.

    In overlap the distance is negative, and if the cores overlap too the normal is zero.
    """
    if part.form == HALF_SPACE:
        lowest = body.centre + support(body, -part.normal)
        gap.distance, gap.normal = dot(lowest - part.centre, part.normal), part.normal
        gap.point_a = lowest - part.normal * gap.distance
    elif body.form > BLOCK or part.form in (CLOUD, CURVED) or not _by_projection(part, body, gap):
        measure_cores(part, body, gap)
    gap.distance -= part.radius + body.radius
    gap.point_a += gap.normal * part.radius
