"""From an entity's columns to its proxies: what each is, and where."""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, length, normalize, rotate
from serried.kernels.primitives import (
    address_of_record,
    atomic_add,
    clear_record,
    copy_record,
    extend,
    invoke,
    prefetch,
    record_at,
    run,
    scratch,
    select,
)
from serried.kernels.records import Record, offset_of
from serried.kernels.scalars import f32, i64, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.components import MAX_SIZE, Layers, Surface
from serried.systems.collision.geometry.convex import FLAT, HALF_SPACE, ZERO, is_finite, is_rotation
from serried.systems.collision.proxies import (
    ALIGNED,
    ASLEEP,
    BOX,
    BOXED,
    CHILD,
    DIRECTED,
    DYNAMIC,
    ELABORATE,
    FINISHED,
    GROUPED,
    KIND_BITS,
    KIND_MASK,
    KINEMATIC,
    MOVING,
    NOT_ROUND,
    OFF_CENTRE,
    PICKY,
    RIGID,
    SENSOR,
    SHAPE_FLAGS,
    SPHERE,
    STEERED,
    STILL,
    TURNING,
    UNMOVED,
    WEIGHED,
    Detail,
    Shape,
    Shapes,
    around_sweep,
    digest_of_shape,
    form_of,
    group_of,
    is_sane_speed,
    set_box,
)
from serried.systems.collision.scene import (
    OF_CONVEYOR,
    OF_LAYERS,
    OF_ONE_WAY,
    OF_SHAPES,
    OF_SURFACE,
    OF_TRANSFORM,
    OF_VELOCITY,
    STALE,
    SWEPT,
    TOUCHED,
    CollisionScene,
    blame,
    hashed,
    mixed,
)
from serried.systems.collision.shapes.kinds import DESCRIBERS, FORMS, WITH_ASSETS
from serried.systems.collision.shapes.routines import AssetShape, Description
from serried.systems.collision.tables import (
    TableLayouts,
    enabled_of,
    layout_of,
    own_pose,
    value_of,
    world_pose,
)
from serried.systems.transform.world_poses import Pose

_SIGNED_FLAGS = KIND_MASK | ALIGNED | KINEMATIC | SENSOR | ASLEEP
_SURFACE, _LAYERS = (Surface.friction, Surface.restitution), (Layers.member, Layers.mask)
_AHEAD = 8
# The parts of a `Description` that hold no address.
_SIZE_WORDS, _SCALE = offset_of(Description, "moments") // 4, offset_of(Detail, "scale")
_DETAIL_WORDS = (Detail.dtype.itemsize - _SCALE) // 4


class _ShapePose(Record):
    position: Vec3
    rotation: Quat
    scale: Vec3
    offset: Vec3
    friction: f32
    restitution: f32


@inline
def classify(shapes: Shapes, proxy: int) -> None:
    """Work out the flags that depend on its owner's other shapes."""
    shape, owned = shapes.records[proxy], shapes.owned
    flags = shape.flags & ~(GROUPED | RIGID)
    if shapes.holders[proxy] != shape.entity or owned.next[proxy] >= 0 or owned.previous[proxy] >= 0:
        flags |= GROUPED
    if flags & DYNAMIC and flags & (KIND_MASK | OFF_CENTRE | STEERED | GROUPED | FINISHED):
        flags |= RIGID
    shape.flags = flags
    shapes.arms[shape.entity & INDEX_MASK] = (
        shape.radius if flags & (DYNAMIC | RIGID) == DYNAMIC else NOT_ROUND
    )
    shapes.traits[proxy] = _traits(shape, ZERO)


@inline
def _traits(shape: Shape, motion: Vec3) -> int:
    flags, radius = shape.flags, shape.radius
    is_easy = (shape.member & shape.mask & 1 != 0) & (flags & (KIND_MASK | GROUPED | RIGID) == 0)
    is_easy &= (dot(motion, motion) <= 0.25 * radius * radius) & (radius > 1e-6)
    is_elaborate = (flags & KIND_MASK > BOX) | (flags & (RIGID | ASLEEP | TURNING | FINISHED) != 0)
    return (
        PICKY * (not is_easy)
        | UNMOVED * (flags & DYNAMIC == 0)
        | STILL * (flags & MOVING == 0)
        | BOXED * (flags & KIND_MASK != 0)
        | ELABORATE * is_elaborate
    )


@inline
def _giver(tables: TableLayouts, holder: int, owner: int, component: int) -> int:
    """A part takes a component that it lacks from its owner. It is -1 if neither has it."""
    if enabled_of(tables, holder) >> component & 1:
        return holder
    return owner if owner != holder and enabled_of(tables, owner) >> component & 1 else -1


@inline
def _describe_finish(scene: CollisionScene, proxy: int, holder: int, owner: int, rolling: float) -> bool:
    tables, shape, conveying, solid_side = scene.tables, scene.shapes.records[proxy], ZERO, ZERO
    conveyor, platform = _giver(tables, holder, owner, OF_CONVEYOR), _giver(tables, holder, owner, OF_ONE_WAY)
    if conveyor >= 0:
        conveying = value_of(Vec3, tables, conveyor, OF_CONVEYOR, 0)
    if platform >= 0:
        solid_side = value_of(Vec3, tables, platform, OF_ONE_WAY, 0)
    if rolling != 0.0 or max(conveyor, platform) >= 0:
        finish = scene.shapes.finishes[proxy]
        shape.flags |= FINISHED | DIRECTED * (max(conveyor, platform) >= 0)
        finish.rolling, finish.conveying, finish.solid_side = rolling, ZERO, ZERO
        finish.own_conveying, finish.own_solid_side = conveying, normalize(solid_side)
    return 0.0 <= rolling <= 1e3 and is_sane_speed(conveying) and is_finite(solid_side)


@inline
def describe_proxy(scene: CollisionScene, proxy: int) -> bool:
    """Read all but its pose. False if something is unusable."""
    shapes, tables, shape = scene.shapes, scene.tables, scene.shapes.records[proxy]
    holder, owner, kind = (
        shapes.holders[proxy] & INDEX_MASK,
        shape.entity & INDEX_MASK,
        shape.key & KIND_MASK,
    )
    found, number = scratch(Description, 1)[0], scene.users.keys[proxy]
    clear_record(found)
    scale = found.detail.scale = (
        world_pose(tables, holder) if shape.flags & CHILD else own_pose(tables, holder)
    )[2]
    found.asset = scene.assets[number] if number > 0 else 0
    column_table = layout_of(tables, holder).column_tables[OF_SHAPES + kind]
    is_usable = invoke(DESCRIBERS[kind], found, column_table, tables.places.row[holder]) > 0
    own = kind | FORMS[kind] << KIND_BITS | found.flags | OFF_CENTRE * (found.offset != ZERO)
    shape.flags, shape.radius, shapes.offsets[proxy] = (
        shape.flags & ~SHAPE_FLAGS | own,
        found.radius,
        found.offset * scale,
    )
    if kind != SPHERE:
        box, digest = shapes.boxes[proxy], record_at(AssetShape, found.asset).digest if found.asset else 1
        box.half_extents, box.rounding, box.thickness = found.half, found.rounding, found.thickness
        state = hashed(mixed(digest, own), address_of_record(found), _SIZE_WORDS)
        box.digest = (
            hashed(state, address_of_record(found.detail) + _SCALE, _DETAIL_WORDS) | 1 if digest else 0
        )
        if shape.flags & WEIGHED:
            copy_record(found.moments, shapes.moments[proxy])
    if kind > BOX:
        copy_record(found.detail, shapes.details[proxy])

    (shape.friction, shape.restitution), (shape.member, shape.mask) = _SURFACE, _LAYERS
    giver, rolling = _giver(tables, holder, owner, OF_SURFACE), 0.0
    if giver >= 0:
        shape.friction = value_of(f32, tables, giver, OF_SURFACE, 0)
        shape.restitution = value_of(f32, tables, giver, OF_SURFACE, 1)
        rolling = value_of(f32, tables, giver, OF_SURFACE, 2)
    is_usable &= _describe_finish(scene, proxy, holder, owner, rolling)
    giver = _giver(tables, holder, owner, OF_LAYERS)
    if giver >= 0:
        shape.member, shape.mask = (
            value_of(u32, tables, giver, OF_LAYERS, 0),
            value_of(u32, tables, giver, OF_LAYERS, 1),
        )
    if WITH_ASSETS >> kind & 1 and not found.asset:
        shape.member = shape.mask = 0
    classify(shapes, proxy)
    is_usable &= is_finite(scale) and 0.0 <= found.radius <= 2.0 * MAX_SIZE
    return is_usable and 0.0 <= shape.friction <= 1e6 and 0.0 <= shape.restitution <= 1.0


@inline
def _signature(shapes: Shapes, proxy: int, pose: Pose) -> int:
    """It is the same in any process, and does not depend on the bounds of voxels, which edits move."""
    shape, signed = shapes.records[proxy], scratch(_ShapePose, 1)[0]
    is_turned = shape.flags & (KIND_MASK | OFF_CENTRE) != 0
    # Adding zero turns -0.0 into 0.0.
    signed.position, signed.rotation, signed.scale = (
        pose[0] + 0.0,
        select(is_turned, pose[1] + 0.0, 0.0),
        pose[2],
    )
    signed.offset = shapes.offsets[proxy] * (form_of(shape.flags) != FLAT) + 0.0
    signed.friction, signed.restitution = shape.friction, shape.restitution
    state = mixed(mixed(digest_of_shape(shapes, proxy), shapes.holders[proxy]), shape.entity)
    state = mixed(mixed(state, shape.flags & _SIGNED_FLAGS), i64(shape.member) << 32 | shape.mask)
    if shape.flags & FINISHED:
        state = hashed(state, address_of_record(shapes.finishes[proxy]), 7)
    return hashed(state, address_of_record(signed), 15)


@kernel
def place_proxy(scene: CollisionScene, proxy: int, is_swept: int) -> int:
    """At rest, or along its path over the step. Returns whether its values are usable."""
    shapes, tables, shape = scene.shapes, scene.tables, scene.shapes.records[proxy]
    holder, owner, flags = shapes.holders[proxy] & INDEX_MASK, shape.entity & INDEX_MASK, shape.flags
    pose = world_pose(tables, holder) if flags & CHILD else own_pose(tables, holder)
    centre, turn, is_usable = pose[0], Quat(0.0, 0.0, 0.0, 1.0), True
    if flags & (KIND_MASK | OFF_CENTRE | DIRECTED):
        turn, is_usable = normalize(pose[1]), is_rotation(pose[1])
    if flags & DIRECTED:
        finish = shapes.finishes[proxy]
        finish.conveying, finish.solid_side = (
            rotate(turn, finish.own_conveying),
            rotate(turn, finish.own_solid_side),
        )
    if flags & OFF_CENTRE:
        centre += rotate(turn, shapes.offsets[proxy])
    velocity, margin, is_turning = ZERO, shapes.margin if is_swept else 0.0, False
    if is_swept and flags & (DYNAMIC | KINEMATIC):
        velocity = value_of(Vec3, tables, owner, OF_VELOCITY, 0)
        spin = shapes.spins[proxy] = value_of(Vec3, tables, owner, OF_VELOCITY, 1)
        is_usable &= is_sane_speed(spin) and not (flags & DYNAMIC and form_of(flags) >= HALF_SPACE)
        pivot, turn_size = ZERO, min(length(spin) * shapes.dt, 2.0)
        if flags & KINEMATIC:
            pivot = (pose[0] if owner == holder else world_pose(tables, owner)[0]) - centre
            velocity, margin = (
                velocity + cross(pivot, spin),
                margin + 0.5 * turn_size * turn_size * length(pivot),
            )
            is_turning = turn_size > 0.0 and (flags & KIND_MASK != 0 or pivot != ZERO)
        if flags & KIND_MASK:
            margin += shape.radius * min(turn_size, 1.0)
        shapes.pivots[proxy] = pivot
    shape.flags = flags & ~TURNING | TURNING * is_turning
    shape.centre, shape.velocity, shape.margin = centre, velocity, margin
    shapes.bounds[proxy] = around_sweep(centre, velocity * shapes.dt, shape.radius + margin)
    shapes.traits[proxy] = _traits(shape, velocity * shapes.dt)
    if flags & KIND_MASK:
        set_box(
            shapes,
            proxy,
            select(flags & ALIGNED != 0, Quat(0.0, 0.0, 0.0, 1.0), turn),
            shapes.boxes[proxy].half_extents,
        )
    if form_of(flags) >= HALF_SPACE:
        detail = shapes.details[proxy]
        detail.origin, detail.normal = pose[0], rotate(turn, detail.axis)
    if scene.is_simulated and (not flags & DYNAMIC or shapes.signatures[proxy]):
        signature = 0 if flags & DYNAMIC else _signature(shapes, proxy, pose)
        if signature != shapes.signatures[proxy]:
            atomic_add(scene.sums, owner, signature - shapes.signatures[proxy])
            shapes.signatures[proxy] = signature
            if not scene.marks[owner] & TOUCHED:
                scene.touched[atomic_add(scene.touched_count, 0, 1)] = owner
    return is_usable and is_finite(centre) and is_sane_speed(velocity)


@inline
def move_proxy(scene: CollisionScene, proxy: int) -> bool:
    """As `place_proxy` at rest, in a scene that is not simulated. It is quicker for a plain sphere."""
    shapes, shape = scene.shapes, scene.shapes.records[proxy]
    if shape.flags & (KIND_MASK | OFF_CENTRE | CHILD | MOVING | DIRECTED):
        return place_proxy(scene, begin=proxy, end=False) > 0
    centre = shape.centre = value_of(Vec3, scene.tables, shape.entity & INDEX_MASK, OF_TRANSFORM, 0)
    shapes.bounds[proxy] = around_sweep(centre, ZERO, shape.radius)
    return is_finite(centre)


@kernel
def _place_movers(scene: CollisionScene, begin: int, end: int) -> int:
    """Returns how many are parts of compound dynamic bodies, or more from bit 32 if some are unusable."""
    shapes, tables, proxies, tally = scene.shapes, scene.tables, scene.movers.items, 0
    is_swept = scene.motion == SWEPT
    dt, margin = shapes.dt if is_swept else 0.0, shapes.margin if is_swept else 0.0
    for at in range(begin, end):
        proxy = i64(proxies[at])
        prefetch(shapes.records, proxies[min(at + _AHEAD, end - 1)])
        shape = shapes.records[proxy]
        if shape.flags & (DYNAMIC | RIGID | CHILD) == DYNAMIC:  # The same as `place_proxy`, for the crowds.
            index = shape.entity & INDEX_MASK
            centre = shape.centre = value_of(Vec3, tables, index, OF_TRANSFORM, 0)
            velocity = shape.velocity = select(is_swept, value_of(Vec3, tables, index, OF_VELOCITY, 0), ZERO)
            shape.margin, shapes.traits[proxy] = margin, _traits(shape, velocity * dt)
            shapes.bounds[proxy] = around_sweep(centre, velocity * dt, shape.radius + margin)
            is_usable = is_finite(centre) & is_sane_speed(velocity)
        else:
            is_usable = place_proxy(scene, begin=proxy, end=is_swept) > 0
            tally += shape.flags & (DYNAMIC | GROUPED) == DYNAMIC | GROUPED
        if shapes.worlds and is_swept and shape.flags & DYNAMIC:
            is_usable &= group_of(shapes, shape.entity) > 0
        if not is_usable:
            tally |= blame(scene, shapes.holders[proxy]) << 32
    return tally


@driver
def place_movers(scene: CollisionScene, motion: int, unused: int) -> int:
    """`AT_REST` or `SWEPT`. It returns what `_place_movers` does."""
    count, scene.motion, scene.moving.is_valid = scene.movers.count, motion, False
    scene.version += 1
    extend(scene, scene.touched_count[0] + count, "touched")
    tally = run(scene.pool, _place_movers, scene, end=count, grain=256 if count < 8192 else 2048)
    if tally >> 32:
        scene.motion = STALE
    return tally
