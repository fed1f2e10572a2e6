"""The convex parts within a character's reach for one step.

They are gathered once and swept many times. If they do not all fit, each sweep gathers them again, a batch
at a time. Nothing may depend on their order, which is the tree's.
"""

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, length
from serried.kernels.primitives import maximum
from serried.kernels.records import Record, Workspace, fixed, pointer, span
from serried.kernels.scalars import f32, i64, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.character.components import Character, CharacterFooting
from serried.systems.collision.broad.sorting import has_pair
from serried.systems.collision.broad.traversal import TreeQuery
from serried.systems.collision.geometry.convex import FLAT, ZERO, Convex, set_flat
from serried.systems.collision.geometry.distance import separate
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.geometry.triangles import TriangleWalk
from serried.systems.collision.proxies import (
    HAS_BODY,
    KINEMATIC,
    SENSOR,
    UNMOVED,
    Shapes,
    form_of,
    group_of,
    set_part,
)
from serried.systems.collision.scene import OF_VELOCITY, CollisionScene, SceneTraversal
from serried.systems.collision.shapes.capsule import Capsule
from serried.systems.collision.shapes.surfaces import is_in_solid, way_out
from serried.systems.collision.tables import TableLayouts, enabled_of, value_of, world_pose
from serried.systems.transform.components import Transform

# An entity's role.
CHARACTER, BODY = 1, 2
COMPONENTS = Transform, Character, CharacterFooting, Capsule  # What makes a character.
_ALL_COMPONENTS = (1 << len(COMPONENTS)) - 1
_BATCH = 96


class MoverContext(Workspace):
    """What all characters share in a step."""

    dt: f32
    gravity: f32
    up: Vec3
    upright: Quat  # It turns y to `up`.
    skin: f32  # The gap that a character keeps.
    top_speed: f32
    wall_travel: f32  # The farthest that any point of a kinematic shape has moved in this step.
    ignored = span(i64)  # Sorted, for `has_pair`: the entities that are not to meet, both ways round.
    scene = pointer(CollisionScene)
    tables = pointer(TableLayouts)  # For `COMPONENTS`.


class NearbyPart(Record):
    convex: Convex
    corners = fixed(Vec3, 4)
    # With its centre at c, the character is at least `gap + dot(normal, c)` away.
    normal: Vec3
    gap: f32
    shape: i64


class SweepHit(Record):
    fraction: f32  # Of the motion, up to the skin.
    normal: Vec3
    point: Vec3
    shape: i64


class Mover(Record):
    """One character in one step.

    Places are from `tree_query.origin`, where its surroundings were gathered.
    """

    entity: i64
    member: u32
    mask: u32
    at: Vec3  # Of the capsule's centre.
    body: Convex
    tip: Convex  # A point that feels for the top of a ledge.
    floor: f32  # The cosine of the steepest slope that it can stand on.
    is_on_foot: bool
    is_new: bool  # It has neither moved nor stood on anything.
    ground: i64  # In the last step.
    burial: f32  # How far it has to rise, at least, to get out of a heightmap or voxels.
    hit: SweepHit
    gap: Gap
    # Gathering.
    tree_query: TreeQuery
    range: f32
    count: i64
    is_whole: i64  # This batch is all that there is.
    is_last: i64
    surface: i64  # The shape whose triangles are being listed, or -1.
    parts = fixed(NearbyPart, _BATCH)
    traversal: SceneTraversal
    triangles: TriangleWalk


@inline
def shapes_on(context: MoverContext) -> Shapes:
    return context.scene.shapes


@inline
def role_of(context: MoverContext, shape: int) -> int:
    record = shapes_on(context).records[shape]
    is_character = enabled_of(context.tables, record.entity & INDEX_MASK) == _ALL_COMPONENTS
    return CHARACTER if is_character else BODY * (record.flags & HAS_BODY != 0)


@inline
def velocity_of(context: MoverContext, shape: int, point: Vec3) -> Vec3:
    """Of a kinematic shape, at a point of the world. Any other counts as still."""
    record, tables = shapes_on(context).records[shape], context.scene.tables
    if not record.flags & KINEMATIC:
        return ZERO
    owner = record.entity & INDEX_MASK
    linear, spin = (
        value_of(Vec3, tables, owner, OF_VELOCITY, 0),
        value_of(Vec3, tables, owner, OF_VELOCITY, 1),
    )
    return linear if spin == ZERO else linear + cross(spin, point - world_pose(tables, owner)[0])


@driver
def measure_walls(context: MoverContext, begin: int, end: int) -> None:
    """Work out `wall_travel`."""
    scene, fastest = context.scene, 0.0
    for at in range(scene.movers.count):
        index = scene.movers.items[at]
        if (
            scene.shapes.traits[index] & UNMOVED
            and scene.shapes.records[index].flags & (KINEMATIC | SENSOR) == KINEMATIC
        ):
            shape = scene.shapes.records[index]
            spin = value_of(Vec3, scene.tables, shape.entity & INDEX_MASK, OF_VELOCITY, 1)
            fastest = maximum(
                length(velocity_of(context, index, shape.centre)) + length(spin) * shape.radius, fastest
            )
    context.wall_travel = min(fastest, context.top_speed) * context.dt


@inline
def measure(context: MoverContext, mover: Mover, part: NearbyPart, body: Convex, centre: Vec3) -> Gap:
    body.centre = centre
    separate(part.convex, body, mover.gap)
    return mover.gap


@kernel
def gather(context: MoverContext, mover: Mover, is_first: int, end: int) -> None:
    """The next batch."""
    shapes, scene, tree_query = shapes_on(context), context.scene, mover.tree_query
    if is_first:
        mover.surface, mover.burial = -1, 0.0
        tree_query.root = group_of(shapes, mover.entity)
        mover.traversal.start(scene, tree_query)
    mover.count, mover.is_last = 0, False
    while mover.count < _BATCH:
        part, index, is_new = mover.parts[mover.count], mover.surface, mover.surface < 0
        if is_new:
            is_found, index = mover.traversal.advance(scene, tree_query)
            if not is_found:
                mover.is_last = True
                break
            shape = shapes.records[index]
            if (
                shape.entity == mover.entity
                or shape.flags & SENSOR
                or has_pair(context.ignored, mover.entity, shape.entity)
            ):
                continue
            if not (shape.member & mover.mask and shape.mask & mover.member):
                continue
        if form_of(shapes.records[index].flags) < FLAT:
            set_part(part.convex, shapes, index, tree_query.origin)
        elif not _next_triangle(context, mover, part, index, is_new):
            continue
        gap = measure(context, mover, part, mover.body, ZERO)
        part.normal, part.gap, part.shape = gap.normal, gap.distance, index
        mover.count += gap.distance <= mover.range
    mover.is_whole = is_first and mover.is_last


@inline
def _next_triangle(context: MoverContext, mover: Mover, part: NearbyPart, index: int, is_new: bool) -> bool:
    shapes = shapes_on(context)
    detail, rotation, reach = shapes.details[index], shapes.boxes[index].rotation, mover.tree_query.reach
    position = detail.origin - mover.tree_query.origin
    if is_new:
        mover.triangles.start(detail.address, position, rotation, detail.scale, reach)
        lift = way_out(shapes, index, -position - context.up * mover.body.half.y, context.up)
        # One that has made its own way under a heightmap meets it from below.
        is_solid = is_in_solid(shapes, index, -position - context.up * mover.body.half.y)
        if lift != ZERO and (is_solid or mover.is_new or mover.ground == shapes.records[index].entity):
            mover.burial = max(
                mover.burial, max(dot(lift, context.up), 0.0) + max(mover.body.radius, context.skin)
            )
    is_found, triangle = mover.triangles.advance(detail.address, position, rotation, detail.scale, reach)
    mover.surface = index if is_found else -1
    for at in range(4):
        part.corners[at] = triangle.corners[at]
    set_flat(part.convex, part.corners, triangle.count, triangle.normal)
    return is_found


class NearbyParts(Record):
    """`for part in walking(NearbyParts, context, mover)`."""

    at: i64

    @inline
    def start(self, context: MoverContext, mover: Mover) -> None:
        self.at = 0
        if not mover.is_whole:
            gather(context, mover, begin=1)

    @inline
    def advance(self, context: MoverContext, mover: Mover) -> tuple[bool, NearbyPart]:
        while self.at == mover.count:
            if mover.is_last:
                return False, mover.parts[0]
            self.at = 0
            gather(context, mover, begin=0)
        self.at += 1
        return True, mover.parts[self.at - 1]
