"""How far a convex body is from a convex piece of the world."""

from serried.kernels.kernel import inline, kernel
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
def _by_projection(piece: Convex, body: Convex, gap: Gap) -> bool:
    """Project onto each in turn. Where they meet by a face or a rounded part, that ends at once."""
    point = body.centre - turned(body.rotation, Vec3(0.0, body.half.y, 0.0))
    for _ in range(3):
        if piece.form == FLAT:
            out = beyond_polygon(piece.points, piece.count, piece.normal, point - piece.centre)
        else:
            out = beyond_block(piece, point)
        back = -out if body.half == Vec3(0.0, 0.0, 0.0) else beyond_block(body, point - out)
        if dot(out + back, out + back) <= 1e-8 * dot(out, out) or dot(back, back) == 0.0:
            gap.distance, gap.point_a = length(out) * (dot(back, back) > 0.0), point - out
            gap.normal = out * (1.0 / gap.distance if gap.distance > 0.0 else 0.0)
            return True
        point -= out + back
    return False


@kernel
def separate(piece: Convex, body: Convex, gap: Gap, begin: int, end: int) -> None:
    """The distance between their surfaces, the normal out of the piece, and `point_a` on it.

    In overlap the distance is negative, and if the cores overlap too the normal is zero.
    """
    if piece.form == HALF_SPACE:
        lowest = body.centre + support(body, -piece.normal)
        gap.distance, gap.normal = dot(lowest - piece.centre, piece.normal), piece.normal
        gap.point_a = lowest - piece.normal * gap.distance
    elif body.form > BLOCK or piece.form in (CLOUD, CURVED) or not _by_projection(piece, body, gap):
        measure_cores(piece, body, gap)
    gap.distance -= piece.radius + body.radius
    gap.point_a += gap.normal * piece.radius
