"""One query, and how it tries one convex shape.

A trial is a kernel `(scene, probe, index of the shape, unused)`. If the shape is within the probe's limit,
it fills in `probe.tried` and returns true. `Scene.trials` has their addresses, for the kinds in use alone.
"""

import math

from serried.ecs.ids import NO_ENTITY
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot, inverse, normalize
from serried.kernels.primitives import invoke, minimum, record_at, select, sqrt
from serried.kernels.records import Bundle, Record, span
from serried.kernels.scalars import f32, i64, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.clearance import set_piece
from serried.systems.collision.convex import FLAT, ZERO, Convex, box_reach, set_block, support, turned
from serried.systems.collision.descent import Sight, reciprocal
from serried.systems.collision.facets import safe_scale
from serried.systems.collision.gjk import Gap
from serried.systems.collision.polyhedron import HullView
from serried.systems.collision.shapes import (
    KIND_BITS,
    KIND_MASK,
    BoxShape,
    Shapes,
    group_of,
    is_finite,
    largest,
)
from serried.systems.collision.tree import Node

# What a probe asks of a shape: where a ray meets it, where a moving body does, how far it is from a body,
# and whether it contains a point.
RAY, SWEEP, GAP, INSIDE = range(4)
MISS = math.inf
_FARTHEST = 1e15  # Its square fits a float32.
_MOST_ADVANCES = 64


class Scene(Bundle):
    shapes: i64  # The address of the `Shapes`.
    nodes = span(Node)  # Empty if there are no shapes.
    is_forest: i64  # Whether they have a root for each world.
    live = span(i64)  # Ids by index. Empty if every shape is its entity's own.
    trials = span(i64)  # By question, and then kind.
    # Addresses of kernels.
    first: i64
    separate: i64
    cores: i64
    buried: i64


class Outcome(Record):
    distance: f32
    point: Vec3  # From the probe's origin.
    normal: Vec3


class Probe(Record):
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
    sight: Sight
    tried: Outcome
    body: Convex
    piece: Convex
    gap: Gap


@inline
def shapes_of(scene: Scene) -> Shapes:
    return record_at(Shapes, scene.shapes)


@inline
def part_of(scene: Scene, index: int) -> int:
    """The entity that has a shape's component."""
    shape = shapes_of(scene).records[index]
    return scene.live[shape.part >> KIND_BITS] if len(scene.live) else shape.entity


@inline
def root_for(scene: Scene, entity: int) -> int:
    """A query sees the world of the entity that asks, which is the one that it ignores."""
    return group_of(shapes_of(scene), entity) if scene.is_forest else 0


@inline
def aim(scene: Scene, probe: Probe, question: int) -> None:
    """Make ready for trials. With values that make no sense, nothing is within the limit."""
    sight, longest = probe.sight, largest(abs(probe.direction))
    probe.direction, rotation = normalize(probe.direction / max(longest, 1e-37)), normalize(probe.rotation)
    set_block(probe.body, ZERO, rotation, probe.half, probe.radius)
    sight.origin, sight.reach = probe.origin, box_reach(rotation, probe.half) + probe.radius
    sight.scale, sight.root = Vec3(1.0, 1.0, 1.0), root_for(scene, probe.ignore)
    sight.slowness, sight.is_swept = reciprocal(probe.direction), question <= SWEEP
    sight.limit = minimum(_FARTHEST if longest > 0.0 or question > SWEEP else 0.0, probe.limit)
    is_sane = is_finite(probe.origin + probe.direction) and dot(rotation, rotation) > 0.5
    if not (is_sane and largest(-probe.half) <= 0.0 <= probe.radius and largest(sight.reach) < _FARTHEST):
        sight.limit = -1.0
    probe.entity = probe.part = NO_ENTITY
    probe.distance, probe.point, probe.normal = MISS, ZERO, ZERO


@inline
def try_shape(scene: Scene, probe: Probe, question: int, index: int) -> bool:
    shape = shapes_of(scene).records[index]
    if not shape.member & probe.mask or shape.flags & probe.excluded or shape.entity == probe.ignore:
        return False
    return invoke(scene.trials[question << KIND_BITS | shape.flags & KIND_MASK], scene, probe, index, 0) > 0


@inline
def ray_hit(probe: Probe, distance: float, normal: Vec3) -> bool:
    """From inside, the normal is against the ray."""
    if not distance <= probe.sight.limit:
        return False
    probe.tried.distance, probe.tried.point = distance, probe.direction * distance
    probe.tried.normal = select(distance > 0.0, normal, -probe.direction)
    return True


@inline
def to_sphere(origin: Vec3, direction: Vec3, radius: float) -> float:
    """From the sphere's centre. Going by the nearest point keeps its precision from far away."""
    if dot(origin, origin) <= radius * radius:
        return 0.0
    along = -dot(origin, direction)
    nearest = origin + direction * along
    inside = radius * radius - dot(nearest, nearest)
    return max(along - sqrt(inside), 0.0) if along > 0.0 and inside >= 0.0 else MISS


@inline
def to_box(origin: Vec3, direction: Vec3, box: BoxShape) -> tuple[float, Vec3]:
    into_box = inverse(box.rotation)
    start, heading = turned(into_box, origin), turned(into_box, direction)
    enter, leave, face = 0.0, MISS, 0
    for axis in range(3):
        if heading[axis] == 0.0:
            leave = leave if abs(start[axis]) <= box.half_extents[axis] else -1.0
            continue
        half = select(heading[axis] > 0.0, box.half_extents[axis], -box.half_extents[axis])
        near = (-half - start[axis]) / heading[axis]
        enter, face = (near, axis) if near > enter else (enter, face)
        leave = min(leave, (half - start[axis]) / heading[axis])
    outward = Vec3(face == 0, face == 1, face == 2) * select(heading[face] > 0.0, -1.0, 1.0)
    return enter if enter <= leave else MISS, turned(box.rotation, outward)


@kernel
def ray_at_sphere(scene: Scene, probe: Probe, index: int, end: int) -> int:
    shape = shapes_of(scene).records[index]
    start = probe.origin - shape.centre
    distance = to_sphere(start, probe.direction, shape.radius)
    outward = normalize(start + probe.direction * distance) if shape.radius > 0.0 else -probe.direction
    return ray_hit(probe, distance, outward)


@kernel
def ray_at_box(scene: Scene, probe: Probe, index: int, end: int) -> int:
    shapes = shapes_of(scene)
    distance, normal = to_box(
        probe.origin - shapes.records[index].centre, probe.direction, shapes.boxes[index]
    )
    return ray_hit(probe, distance, normal)


@kernel
def ray_at_hull(scene: Scene, probe: Probe, index: int, end: int) -> int:
    shapes = shapes_of(scene)
    rotation, scale = shapes.boxes[index].rotation, safe_scale(shapes.details[index].scale)
    start = turned(inverse(rotation), probe.origin - shapes.records[index].centre) / scale
    heading = turned(inverse(rotation), probe.direction) / scale
    planes, enter, leave, face = record_at(HullView, shapes.details[index].address).planes, 0.0, MISS, scale
    for at in range(len(planes)):
        x, y, z, height = planes[at]
        above, rate = dot(Vec3(x, y, z), start) - height, dot(Vec3(x, y, z), heading)
        if rate >= 0.0 and above > 0.0:
            return False
        if rate > 0.0:
            leave = min(leave, -above / rate)
        elif rate < 0.0 and -above / rate > enter:
            enter, face = -above / rate, Vec3(x, y, z)
    return enter <= leave and ray_hit(probe, enter, turned(rotation, normalize(face / scale)))


@inline
def _face_or(probe: Probe, normal: Vec3, tolerance: float) -> Vec3:
    """A corner that lands on the seam between two facets has met their face, and not an edge."""
    piece, body = probe.piece, probe.body
    face = select(dot(piece.normal, probe.direction) > 0.0, -piece.normal, piece.normal)
    height = dot(body.centre + support(body, -face) - piece.points[0], face)
    return select(height >= -tolerance and dot(face, probe.direction) < -1e-3, face, normal)


@inline
def sweep_piece(scene: Scene, probe: Probe, origin: Vec3, limit: float) -> bool:
    """Try `probe.piece`, which is relative to a point `origin` from the probe's.

    Distance along a line is convex, so Newton's steps from the start never pass the first touch.
    """
    gap, direction, travelled, normal = probe.gap, probe.direction, 0.0, -probe.direction
    for turn in range(_MOST_ADVANCES):
        probe.body.centre = direction * travelled - origin
        invoke(scene.separate, probe.piece, probe.body, gap, scene.cores, 0)
        if gap.distance <= 0.0 and not turn:
            gap.point_a = -origin
            break
        # Cores that all but touch have no direction between them, and then the last plane stands.
        is_near = turn > 0 and gap.distance <= 1e-5 + 5e-7 * travelled
        if not is_near or gap.distance + probe.piece.radius + probe.body.radius > 1e-3:
            normal = gap.normal
        if is_near:
            break
        closing = -dot(normal, direction)
        if not (closing > 0.0 and gap.distance <= (limit - travelled) * closing):
            return False
        travelled = min(travelled + gap.distance / closing, limit)
    if probe.piece.form == FLAT and probe.body.radius == 0.0 and travelled > 0.0:
        normal = _face_or(probe, normal, 1e-4 + 2e-6 * travelled)
    probe.tried.distance, probe.tried.point, probe.tried.normal = travelled, gap.point_a + origin, normal
    return True


@inline
def measure_piece(scene: Scene, probe: Probe, limit: float) -> bool:
    """Try `probe.piece`. In overlap the distance, the point and the normal are zero."""
    gap, tried = probe.gap, probe.tried
    invoke(scene.separate, probe.piece, probe.body, gap, scene.cores, 0)
    if not gap.distance <= limit:
        return False
    tried.distance, is_outside = max(gap.distance, 0.0), gap.distance > 0.0
    tried.point, tried.normal = select(is_outside, gap.point_a, 0.0), select(is_outside, gap.normal, 0.0)
    return True


@kernel
def sweep_convex(scene: Scene, probe: Probe, index: int, end: int) -> int:
    set_piece(probe.piece, shapes_of(scene), index, probe.origin)
    return sweep_piece(scene, probe, ZERO, probe.sight.limit)


@kernel
def measure_convex(scene: Scene, probe: Probe, index: int, end: int) -> int:
    set_piece(probe.piece, shapes_of(scene), index, probe.origin)
    return measure_piece(scene, probe, probe.sight.limit)
