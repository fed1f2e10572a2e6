"""Half spaces."""

from serried.ecs import component, field, vec3
from serried.kernels.kernel import kernel
from serried.kernels.maths import dot, normalize
from serried.kernels.primitives import maximum
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.convex import HALF_SPACE, largest
from serried.systems.collision.proxies import ALIGNED
from serried.systems.collision.shapes.routines import Description, ShapeKind, measure_convex, sweep_convex
from serried.systems.collision.tables import column
from serried.systems.transform.components import Transform

_REACH = 1e7  # Of the box that stands for it in a search.


@component(requires=(Transform,))
class Plane:
    """All that is behind a plane through the entity's origin."""

    normal: vec3 = field((0.0, 1.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@kernel
def _describe(shape: Description, column_table: int, row: int) -> int:
    """Scaling tilts its normal the opposite way to its points."""
    scale, shape.half, shape.radius = shape.detail.scale, Vec3(_REACH, _REACH, _REACH), 1.7320508 * _REACH
    slope = column(Vec3, column_table, 0)[row] * scale / maximum(scale * scale, 1e-30)
    shape.flags, shape.detail.axis = ALIGNED, normalize(slope / largest(abs(slope)))
    return dot(shape.detail.axis, shape.detail.axis) > 0.5


KIND = ShapeKind(Plane, 4, HALF_SPACE, _describe, sweep_convex, sweep_convex, measure_convex, measure_convex)
