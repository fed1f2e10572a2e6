"""What a kind of shape has to provide, and the routines that serve every convex kind.

A query's routine is a kernel `(shapes, query, proxy, unused)`. If the shape is within the query's limit, it
fills in `query.tried` and returns true.
"""

import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import schema_of
from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, length, normalize
from serried.kernels.primitives import minimum, record_at, select
from serried.kernels.records import Array, KernelArguments, Record
from serried.kernels.scalars import f32, i64, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.broad.traversal import TreeQuery, reciprocal
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.convex import (
    FLAT,
    ZERO,
    Convex,
    box_reach,
    is_finite,
    largest,
    set_block,
    support,
)
from serried.systems.collision.geometry.distance import separate
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.proxies import Detail, MassMoments, Shapes, group_of, set_part

# What a query asks of a shape: where a ray meets it, where a moving body does, how far it is from a body,
# and whether it contains a point.
RAY, SWEEP, GAP, INSIDE = range(4)
MISS = math.inf
_FARTHEST = 1e15  # Its square fits a float32.
_MOST_ADVANCES = 64


class AssetShape(KernelArguments):
    """What a shape needs of its asset, unscaled."""

    data: i64  # The address of a `HullView` or a `TriangleSource`.
    digest: i64  # Of its contents. Zero if it is edited in place.
    middle: Vec3
    half: Vec3
    radius: f32


class Description(Record):
    """A shape in its entity's frame, with the scale applied.

    Its kind is given zeros, the scale and the asset.
    """

    flags: u32
    radius: f32  # About its centre.
    offset: Vec3  # Not scaled.
    half: Vec3  # Of a box about its centre.
    rounding: f32
    thickness: f32
    moments: MassMoments
    detail: Detail
    asset: i64  # The address of an `AssetShape`, or 0.


class ShapeKind(NamedTuple):
    """A row of the table of routines."""

    component: type
    code: int  # Saves hold it, so it never changes.
    form: int
    describe: Kernel  # `(description, the component's column table, row)`, and whether the values are usable.
    ray_cast: Kernel
    shape_cast: Kernel
    distance: Kernel
    contains: Kernel
    # If the component's first field is an asset: its `AssetShape`, and what keeps that one's `data` alive.
    view_asset: Callable[[Any], tuple[AssetShape, object]] | None = None

    @property
    def asset(self) -> Any:
        """The class of that asset, or None."""
        return schema_of(self.component).fields[0].asset


def digest_of(array: Array) -> int:
    return int.from_bytes(hashlib.blake2b(array.tobytes(), digest_size=7).digest(), "little") | 1


class ShapeQueryResult(Record):
    distance: f32
    point: Vec3  # From the query's origin.
    normal: Vec3


class ShapeQuery(Record):
    # What is asked. The body is a box of `half`, rounded by `radius`.
    origin: Vec3
    direction: Vec3
    half: Vec3
    radius: f32
    rotation: Quat
    limit: f32
    mask: u32
    ignore: i64
    excluded: i64  # Flags that make a shape transparent.
    takes_any: i64  # Whether any hit will do, and not only the nearest.
    # The answer.
    entity: i64
    part: i64
    distance: f32
    point: Vec3
    normal: Vec3
    # Working memory, relative to `origin`.
    tree_query: TreeQuery
    tried: ShapeQueryResult
    body: Convex
    convex: Convex
    gap: Gap


@inline
def aim(shapes: Shapes, query: ShapeQuery, question: int) -> None:
    """A query sees the world of the entity that it ignores.

    With values that make no sense, nothing is within the limit.
    """
    tree_query, longest = query.tree_query, largest(abs(query.direction))
    query.direction, rotation = normalize(query.direction / max(longest, 1e-37)), normalize(query.rotation)
    set_block(query.body, ZERO, rotation, query.half, query.radius)
    tree_query.origin, tree_query.reach = query.origin, box_reach(rotation, query.half) + query.radius
    tree_query.scale, tree_query.root = Vec3(1.0, 1.0, 1.0), group_of(shapes, query.ignore)
    tree_query.slowness, tree_query.is_swept = reciprocal(query.direction), question <= SWEEP
    tree_query.limit = minimum(_FARTHEST if longest > 0.0 or question > SWEEP else 0.0, query.limit)
    is_sane = is_finite(query.origin + query.direction) and dot(rotation, rotation) > 0.5
    if not (
        is_sane and largest(-query.half) <= 0.0 <= query.radius and largest(tree_query.reach) < _FARTHEST
    ):
        tree_query.limit = -1.0
    query.entity = query.part = NO_ENTITY
    query.distance, query.point, query.normal = MISS, ZERO, ZERO


@inline
def ray_hit(query: ShapeQuery, distance: float, normal: Vec3) -> bool:
    """From inside, the normal is against the ray."""
    if not distance <= query.tree_query.limit:
        return False
    query.tried.distance, query.tried.point = distance, query.direction * distance
    query.tried.normal = select(distance > 0.0, normal, -query.direction)
    return True


@inline
def _face_or(query: ShapeQuery, normal: Vec3, tolerance: float) -> Vec3:
    """A corner that lands on the seam between two triangles has met their face, and not an edge."""
    part, body = query.convex, query.body
    face = select(dot(part.normal, query.direction) > 0.0, -part.normal, part.normal)
    height = dot(body.centre + support(body, -face) - part.points[0], face)
    return select(height >= -tolerance and dot(face, query.direction) < -1e-3, face, normal)


@inline
def sweep_part(query: ShapeQuery, origin: Vec3, limit: float) -> bool:
    """Try `query.convex`, which is relative to a point `origin` from the query's.

    Distance along a line is convex, so Newton's steps from the start never pass the first touch.
    """
    gap, direction, travelled, normal = query.gap, query.direction, 0.0, -query.direction
    for turn in range(_MOST_ADVANCES):
        query.body.centre = direction * travelled - origin
        separate(query.convex, query.body, gap)
        if gap.distance <= 0.0 and not turn:
            gap.point_a = -origin
            break
        # Cores that all but touch have no direction between them, and then the last plane stands.
        is_near = turn > 0 and gap.distance <= 1e-5 + 5e-7 * travelled
        if not is_near or gap.distance + query.convex.radius + query.body.radius > 1e-3:
            normal = gap.normal
        if is_near:
            break
        closing = -dot(normal, direction)
        if not (closing > 0.0 and gap.distance <= (limit - travelled) * closing):
            return False
        travelled = min(travelled + gap.distance / closing, limit)
    if query.convex.form == FLAT and query.body.radius == 0.0 and travelled > 0.0:
        normal = _face_or(query, normal, 1e-4 + 2e-6 * travelled)
    query.tried.distance, query.tried.point, query.tried.normal = travelled, gap.point_a + origin, normal
    return True


@inline
def measure_part(query: ShapeQuery, limit: float) -> bool:
    """Try `query.convex`. In overlap the distance, the point and the normal are zero."""
    gap, tried = query.gap, query.tried
    separate(query.convex, query.body, gap)
    if not gap.distance <= limit:
        return False
    tried.distance, is_outside = max(gap.distance, 0.0), gap.distance > 0.0
    tried.point, tried.normal = select(is_outside, gap.point_a, 0.0), select(is_outside, gap.normal, 0.0)
    return True


@kernel
def sweep_convex(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """A ray or a shape cast, by conservative advancement."""
    set_part(query.convex, shapes, index, query.origin)
    return sweep_part(query, ZERO, query.tree_query.limit)


@kernel
def measure_convex(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """The distance from the query's body."""
    set_part(query.convex, shapes, index, query.origin)
    return measure_part(query, query.tree_query.limit)


@inline
def is_size(value: float) -> bool:
    return 0.0 <= value <= MAX_SIZE


@inline
def fit_asset(shape: Description) -> None:
    """Take the address and the bounds of its asset, if it has one."""
    if shape.asset:
        asset, scale = record_at(AssetShape, shape.asset), abs(shape.detail.scale)
        shape.detail.address, shape.offset, shape.half = (
            asset.data,
            shape.offset + asset.middle,
            asset.half * scale,
        )
        shape.radius = minimum(asset.radius * largest(scale), length(shape.half))
