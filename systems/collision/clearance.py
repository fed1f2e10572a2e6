"""How far a convex body is from a convex piece of the world."""

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot, length
from serried.kernels.primitives import invoke, record_at
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.convex import (
    BLOCK,
    CLOUD,
    FLAT,
    HALF_SPACE,
    Convex,
    beyond_block,
    beyond_polygon,
    set_block,
    set_cloud,
    support,
    turned,
)
from serried.systems.collision.gjk import Gap
from serried.systems.collision.polyhedron import HullView
from serried.systems.collision.shapes import BOX, CAPSULE, HULL, KIND_MASK, SPHERE, Shapes


@inline
def place_piece(piece: Convex, shapes: Shapes, index: int, centre: Vec3) -> None:
    """A shape that is not scenery, with its centre here."""
    shape = shapes.records[index]
    kind = shape.flags & KIND_MASK
    if kind == SPHERE:
        set_block(piece, centre, Quat(0.0, 0.0, 0.0, 1.0), Vec3(0.0, 0.0, 0.0), shape.radius)
        return
    box, detail = shapes.boxes[index], shapes.details[index]
    set_block(piece, centre, box.rotation, box.half_extents, 0.0)
    if kind == CAPSULE:
        radius = box.half_extents.x
        piece.half, piece.radius = Vec3(0.0, box.half_extents.y - radius, 0.0), radius
    elif kind == HULL:
        set_cloud(piece, centre, box.rotation, detail.scale, record_at(HullView, detail.address).corners)
    elif kind != BOX:
        piece.form, piece.normal = HALF_SPACE, detail.normal


@inline
def set_piece(piece: Convex, shapes: Shapes, index: int, origin: Vec3) -> None:
    """The same, relative to `origin`."""
    place_piece(piece, shapes, index, shapes.records[index].centre - origin)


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
def separate(piece: Convex, body: Convex, gap: Gap, cores: int, end: int) -> None:
    """The distance between their surfaces, the normal out of the piece, and `point_a` on it.

    In overlap the distance is negative, and if the cores overlap too the normal is zero. `cores` is the
    address of `measure_cores`, which a sphere needs only for a hull.
    """
    if piece.form == HALF_SPACE:
        lowest = body.centre + support(body, -piece.normal)
        gap.distance, gap.normal = dot(lowest - piece.centre, piece.normal), piece.normal
        gap.point_a = lowest - piece.normal * gap.distance
    elif body.form != BLOCK or piece.form == CLOUD or not _by_projection(piece, body, gap):
        invoke(cores, piece, body, gap, 0, 0)
    gap.distance -= piece.radius + body.radius
    gap.point_a += gap.normal * piece.radius
