"""Capsules."""

from serried.ecs import component, field, vec3
from serried.kernels.kernel import kernel
from serried.kernels.scalars import f32, f64
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.convex import SEGMENT
from serried.systems.collision.shapes.routines import Description, ShapeKind, measure_convex, sweep_convex
from serried.systems.collision.shapes.sphere import SPHERE_VOLUME
from serried.systems.collision.tables import column
from serried.systems.transform.components import Transform


@component(requires=(Transform,))
class Capsule:
    """Along y; `half_height` is without the caps. The larger of the scales in x and z applies to `radius`."""

    radius: f32 = field(0.5, min=0, max=MAX_SIZE)
    half_height: f32 = field(0.5, min=0, max=MAX_SIZE)
    offset: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@kernel
def _describe(shape: Description, column_table: int, row: int) -> int:
    """A segment, rounded."""
    scale, shape.offset = abs(shape.detail.scale), column(Vec3, column_table, 2)[row]
    r, h = (
        column(f32, column_table, 0)[row] * max(scale.x, scale.z),
        column(f32, column_table, 1)[row] * scale.y,
    )
    shape.half, shape.radius, shape.rounding, shape.thickness = Vec3(r, h + r, r), h + r, r, r
    caps = r / max(r + 1.5 * h, 1e-20)  # Their share of the volume.
    across = r * r * (0.25 - 0.05 * caps)
    along = (1.0 - caps) * h * h / 3.0 + caps * (h * h + 0.75 * h * r + 0.2 * r * r)
    shape.moments.volume = SPHERE_VOLUME * f64(r) * r * (r + 1.5 * h)
    shape.moments.variances = Vec3(across, along, across)
    return r >= 0.0 and h >= 0.0


KIND = ShapeKind(Capsule, 2, SEGMENT, _describe, sweep_convex, sweep_convex, measure_convex, measure_convex)
