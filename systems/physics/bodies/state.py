"""The bodies as the solver has them, by slot. One with no contact and no joint never leaves its table."""

from __future__ import annotations

from typing import Any

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import clamp_length, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import (
    LANES,
    clear_record,
    gather,
    lane_bits,
    lowest_bit,
    maximum,
    scatter,
    scratch,
    select,
)
from serried.kernels.records import Array, Record, Workspace, pointer, span, wide
from serried.kernels.scalars import f32, i32, i64, u8
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.components import MAX_SPEED
from serried.systems.collision.contacts.records import LEVELS, Link
from serried.systems.collision.proxies import SHAPELESS, is_sane_speed
from serried.systems.collision.scene import OF_BODY, CollisionScene
from serried.systems.collision.tables import TableLayouts, enabled_of, value_of
from serried.systems.physics.bodies.inertia import (
    MOST_ROUNDS,
    TURN_PER_PIECE,
    Inertia,
    inverted,
    is_unsettled,
    times,
    tumbled,
    turn_with,
)
from serried.systems.physics.bodies.runs import Movers, MovingTables
from serried.systems.transform.world_poses import reflected


class Response(Record):
    """How a body answers an impulse, fixed for the step. It is all zeros for one that is not dynamic."""

    linear: Vec3  # The inverse mass along each axis.
    diagonal: Vec3  # Of the inverse inertia.
    products: Vec3
    acceleration: Vec3
    spin_up: Vec3
    index: i32  # Of its entity.


class Gyroscopes(Record):
    """The inertias of `LANES` slots, and their inverses. Only the lanes that spin fast are filled in."""

    diagonal = wide(Vec3)
    products = wide(Vec3)
    over_diagonal = wide(Vec3)
    over_products = wide(Vec3)


class Bodies(Workspace):
    """Each array by slot is a vector and a number, which one load brings into lanes.

    They are apart so that a pass streams through only what it needs.
    """

    scene = pointer(CollisionScene)
    moving = pointer(MovingTables)
    linear = span(Vec4)  # Velocity, and inverse mass.
    angular = span(Vec4)  # Spin, and inverse inertia: the same about every axis, or zero.
    shift = span(Vec4)  # How far it has moved in this step, and the distance from its centre to a contact.
    linear_before = span(Vec4)  # At the start of the substep.
    angular_before = span(Vec4)
    strikes = span(u8)  # How many bounces it has in this round, up to two.
    is_in_clump = span(u8)  # Whether it has an initial overlap.
    slots: i64
    # Where the rigid slots of each level start, and then where the others of each do; and one more.
    level_starts = span(i64)
    level: i64  # That is being solved.
    rescale: f32
    is_for_walls: i64  # Whether `depenetrate` is to take only the contacts with an end that hardly gives.
    # The slots of the bodies that have manifolds or joints come first, and have these too.
    rigid_slots: i64  # A multiple of `LANES`.
    responses = span(Response)
    # The sum of the substeps' small turns, by which contacts follow their gaps. Then 1 if it spins so fast
    # that its inertia has to turn with it in every substep.
    turned = span(Vec4)
    turns = span(Quat)  # Their product.
    gyroscopes = span(Gyroscopes)
    # The speed and spin that constraints which cannot all be met may bring it to, where zero is no limit.
    # Then the most that a joint pulled in the last step times its lever, and the least inertia that its
    # joints need.
    limits = span(Vec4)
    # By entity index.
    slot_of = span(i32)  # Zero for one that has none.
    inertias = span(Inertia)
    gravity: Vec3
    dt: f32
    substep: f32
    slop: f32
    most_speed: f32
    max_push_speed: f32
    bounce_threshold: f32


# An island gets extra substeps once it has given way, and the stiffer springs would then throw it. So there a
# constraint pushes only as hard as it already does, and closes the rest of its error at this rate a second.
RECOVERY_RATE = 5.0


class Softness(Record):
    """A soft constraint, as a spring and a damper over one substep."""

    bias_rate: f32
    mass_scale: f32
    impulse_scale: f32


@inline
def vector_of(packed: Vec4) -> Vec3:
    return Vec3(packed.x, packed.y, packed.z)


@inline
def packed(vector: Vec3, number: float) -> Vec4:
    return Vec4(vector.x, vector.y, vector.z, number)


@inline
def slot_in(bodies: Bodies, movers: Movers, row: int) -> int:
    return bodies.slot_of[movers.entity[row] & INDEX_MASK] if len(movers.mass) else i32(0)


@inline
def substep_of(bodies: Bodies, slot: int) -> float:
    """For a rigid slot, outside the substeps."""
    level = 0
    while slot >= bodies.level_starts[level + 1] and level < LEVELS - 1:
        level += 1
    return bodies.substep / f32(1 << level)


@inline
def is_plain(bodies: Bodies, movers: Movers, row: int, slot: int) -> bool:
    """Whether it needs no inertia tensor: it is kinematic, a sphere with no joint, or a mere point."""
    arm = bodies.scene.shapes.arms[movers.entity[row] & INDEX_MASK]
    if arm >= 0.0:
        return not (slot < bodies.rigid_slots and bodies.limits[slot].w > 0.0)
    return not len(movers.mass) or (arm == SHAPELESS and not (slot or movers.is_steered))


@inline
def mass_of(tables: TableLayouts, index: int) -> float:
    """It is huge for what is not dynamic, as a body may have become since the step began."""
    is_body = index >= 0 and enabled_of(tables, index) >> OF_BODY & 1 != 0
    return maximum(value_of(f32, tables, index, OF_BODY, 0), 1e-9) if is_body else 1e30


@inline
def inverse_masses(tables: TableLayouts, link: Link) -> float:
    return 1.0 / mass_of(tables, link.a) + 1.0 / mass_of(tables, link.b)


@inline
def _damped(velocity: Vec3, rate: float, dt: float) -> Vec3:
    """By the inverse of a series for exp."""
    x = min(rate * dt, 1e6)
    return velocity / (1.0 + x * (1.0 + x * (0.5 + x / 6.0)))


@inline
def advance_row(bodies: Bodies, movers: Movers, row: int, shift: Vec3, turn: Quat, is_turned: bool) -> None:
    """Move it in the world's frame, and damp its new velocities."""
    if movers.is_child:
        inertia = bodies.inertias[movers.entity[row] & INDEX_MASK]
        x, y, z = rotate(inverse(inertia.frame), shift) / inertia.frame_scale
        sizes = inertia.frame_scale
        turn = reflected(inverse(inertia.frame) * (turn * inertia.frame), sizes)
        shift = Vec3(x if sizes.x else 0.0, y if sizes.y else 0.0, z if sizes.z else 0.0)
    movers.position[row] += shift
    if is_turned:
        movers.rotation[row] = normalize(turn * movers.rotation[row])
    # A steady force or torque must not bring it to a speed that the next step would refuse.
    if not (is_sane_speed(movers.linear[row]) & is_sane_speed(movers.angular[row])):
        movers.linear[row] = clamp_length(movers.linear[row], 0.99 * MAX_SPEED)
        movers.angular[row] = clamp_length(movers.angular[row], 0.99 * MAX_SPEED)
    if len(movers.linear_damping) and len(movers.mass):
        movers.linear[row] = _damped(movers.linear[row], movers.linear_damping[row], bodies.dt)
        movers.angular[row] = _damped(movers.angular[row], movers.angular_damping[row], bodies.dt)


@kernel
def clear_slots(bodies: Bodies, begin: int, end: int) -> None:
    """To bodies at rest, with no mass."""
    for slot in range(begin, end):
        bodies.linear[slot] = bodies.angular[slot] = bodies.shift[slot] = Vec4(0.0, 0.0, 0.0, 0.0)
        bodies.strikes[slot] = bodies.is_in_clump[slot] = 0
    for slot in range(max(begin, bodies.slots), end):
        bodies.linear_before[slot] = bodies.angular_before[slot] = Vec4(0.0, 0.0, 0.0, 0.0)
    for slot in range(begin, min(end, bodies.rigid_slots)):
        clear_record(bodies.responses[slot])
        bodies.turned[slot], bodies.limits[slot], bodies.turns[slot] = 0.0, 0.0, Quat(0.0, 0.0, 0.0, 1.0)


@kernel
def start_substeps(bodies: Bodies, begin: int, end: int) -> None:
    """As if the last substep had brought only gravity and forces; the warm start adds what contacts did."""
    for slot in range(begin, min(end, bodies.rigid_slots)):
        response = bodies.responses[slot]
        bodies.linear_before[slot] = bodies.linear[slot] - packed(response.acceleration * bodies.substep, 0.0)
        bodies.angular_before[slot] = bodies.angular[slot] - packed(response.spin_up * bodies.substep, 0.0)
    for slot in range(max(begin, bodies.rigid_slots), end):
        linear = bodies.linear[slot]
        bodies.linear_before[slot] = linear - packed(
            bodies.gravity * (bodies.substep if linear.w else 0.0), 0.0
        )
        bodies.angular_before[slot] = bodies.angular[slot]


@inline
def _repeat_change(now: Array, before: Array, slot: int) -> None:
    value = now[slot]
    now[slot], before[slot] = value + (value - before[slot]), value


@kernel
def accelerate(bodies: Bodies, begin: int, end: int) -> None:
    """Apply gravity and the contacts' impulses so far.

    Together they are just what the last substep did to each body, so this takes the place of a pass over
    the contacts.
    """
    for slot in range(begin, end):
        _repeat_change(bodies.linear, bodies.linear_before, slot)
        _repeat_change(bodies.angular, bodies.angular_before, slot)


class _BodySlots(Record):
    lanes = wide(i32)


@inline
def _limited(now: Array, before: Array, slots: Any, most: Any) -> Any:
    """The change goes into `before` too, since the next substep must not repeat it."""
    velocity, number = gather(now, slots)
    is_past = (most > 0.0) & (most * most < dot(velocity, velocity))
    if lane_bits(is_past):
        change, (earlier, other) = velocity * (most / length(velocity) - 1.0), gather(before, slots)
        velocity = select(is_past, velocity + change, velocity)
        scatter(now, slots, velocity, number)
        scatter(before, slots, select(is_past, earlier + change, earlier), other)
    return velocity


@kernel
def _tumble(bodies: Bodies, slot: int, unused: int) -> None:
    """Turn a body through a substep as if it were free, so that it keeps its angular momentum."""
    turn, before, inertia = (
        bodies.turns[slot],
        bodies.angular[slot],
        bodies.inertias[bodies.responses[slot].index],
    )
    more, spin = tumbled(inertia, rotate(inverse(turn), vector_of(before)), bodies.substep)
    change = packed(rotate(turn, spin) - vector_of(before), 0.0)
    bodies.turns[slot], bodies.angular[slot] = normalize(turn * more), before + change
    bodies.angular_before[slot] += change


@inline
def note_gyroscope(bodies: Bodies, slot: int, inertia: Inertia) -> None:
    lanes, lane = bodies.gyroscopes[slot // LANES], slot & LANES - 1
    lanes.diagonal[lane], lanes.products[lane] = inertia.diagonal, inertia.products
    lanes.over_diagonal[lane], lanes.over_products[lane] = inverted(
        inertia.diagonal, inertia.products, Vec3(1.0, 1.0, 1.0)
    )
    bodies.turned[slot] = Vec4(0.0, 0.0, 0.0, 1.0)


@kernel
def _tumble_lanes(bodies: Bodies, slots: _BodySlots, first: int, unused: int) -> None:
    """As `_tumble`, for all the gyroscopes among some slots. One that turns too far is passed on to that."""
    lanes, turn = bodies.gyroscopes[first // LANES], turns_of(bodies, slots.lanes)
    (before, ease), is_gyroscope = (
        gather(bodies.angular, slots.lanes),
        gather(bodies.turned, slots.lanes)[1] > 0.0,
    )
    is_due = is_gyroscope & (length(before) * bodies.substep < TURN_PER_PIECE)
    spin = rotate(inverse(turn), before)
    later = momentum = times(lanes.diagonal, lanes.products, spin)
    piece, is_left = turn, is_due
    for _ in range(MOST_ROUNDS):
        tried, better = turn_with(lanes.over_diagonal, lanes.over_products, momentum, later, bodies.substep)
        piece, later, is_left = (
            select(is_left, tried, piece),
            select(is_left, better, later),
            is_left & is_unsettled(better, later),
        )
        if not lane_bits(is_left):
            break
    spin += times(lanes.over_diagonal, lanes.over_products, later - momentum)
    after = select(is_due, rotate(turn * piece, spin), before)
    x, y, z, w = select(is_due, normalize(turn * piece), turn)
    earlier, number = gather(bodies.angular_before, slots.lanes)
    scatter(bodies.turns, slots.lanes, Vec3(x, y, z), w)
    scatter(bodies.angular, slots.lanes, after, ease)
    scatter(bodies.angular_before, slots.lanes, earlier + (after - before), number)
    rest = lane_bits(is_gyroscope) & ~lane_bits(is_due)
    while rest:
        _tumble(bodies, begin=first + lowest_bit(rest))
        rest &= rest - 1


@kernel
def _move_rigid(bodies: Bodies, begin: int, end: int) -> None:
    """`LANES` slots at a time."""
    batch = scratch(_BodySlots, 1)[0]
    for first in range(begin, end, LANES):
        for lane in range(LANES):
            batch.lanes[lane] = first + lane
        slots = batch.lanes
        limits, (shift, arm), (turned, is_gyroscope) = (
            gather(bodies.limits, slots)[0],
            gather(bodies.shift, slots),
            gather(bodies.turned, slots),
        )
        velocity = _limited(bodies.linear, bodies.linear_before, slots, limits.x)
        half = _limited(bodies.angular, bodies.angular_before, slots, limits.y) * (0.5 * bodies.substep)
        scatter(bodies.shift, slots, shift + velocity * bodies.substep, arm)
        scatter(bodies.turned, slots, turned + half * 2.0, is_gyroscope)
        # 1 - x²/3 is x / tan(x), nearly.
        turn, gyroscopes = turns_of(bodies, slots), lane_bits(is_gyroscope > 0.0)
        later = normalize(Quat(half.x, half.y, half.z, 1.0 - dot(half, half) / 3.0) * turn)
        x, y, z, w = select(is_gyroscope > 0.0, turn, later)
        scatter(bodies.turns, slots, Vec3(x, y, z), w)
        if gyroscopes:
            _tumble_lanes(bodies, batch, begin=first)


@inline
def turns_of(bodies: Bodies, slots: Any) -> Any:
    (x, y, z), w = gather(bodies.turns, slots)
    return Quat(x, y, z, w)


@kernel
def move_bodies(bodies: Bodies, begin: int, end: int) -> None:
    """Through one substep."""
    if begin < bodies.rigid_slots:
        _move_rigid(bodies, begin=begin, end=min(end, bodies.rigid_slots))
    for slot in range(max(begin, bodies.rigid_slots), end):
        bodies.shift[slot] += packed(vector_of(bodies.linear[slot]) * bodies.substep, 0.0)
