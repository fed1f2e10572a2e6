"""What the solver adds to `bodies` once a world has more than plain spheres: inertia, turns and forces."""

from __future__ import annotations

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import axis_angle, clamp_length, dot, length, normalize, rotate
from serried.kernels.primitives import scratch
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import f32, u8
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.shapes import is_rotation, is_sane_speed, largest
from serried.systems.physics.bodies import Bodies, Movers, packed, slot_in, store_row, vector_of
from serried.systems.physics.inertia import (
    ROUND,
    SHAPELESS,
    TURNING,
    Spread,
    Spreads,
    inverted,
    times,
    tumbled,
)

SHAPELESS_INERTIA = 0.1  # Of one kilogram: that of the default sphere.
_MOST_TURN = 1.5  # In radians a substep. Past it, a joint's rows no longer point the right way.


class Response(Record):
    """How a body answers an impulse, fixed for the step. It is all zeros for one that is not dynamic."""

    linear: Vec3  # The inverse mass along each axis.
    diagonal: Vec3  # Of the inverse inertia.
    products: Vec3
    acceleration: Vec3
    spin_up: Vec3
    # What constraints that cannot all be met may bring it to. Zero is no limit.
    most_speed: f32
    most_spin: f32


class Rigids(Bundle):
    """By slot."""

    responses = span(Response)
    turned = span(Vec4)  # The sum of the substeps' small turns, by which contacts follow their gaps.
    turns = span(Quat)  # Their product.
    most_speed: f32


class Steering(Bundle):
    """More of a table's columns. Each is empty if the table lacks it."""

    origin = span(Vec3)  # In the world's frame.
    linear_locks = span(u8)  # In threes.
    angular_locks = span(u8)
    gravity_scale = span(f32)
    force = span(Vec3)
    torque = span(Vec3)


@inline
def free_axes(locks: Array, row: int) -> Vec3:
    if not len(locks):
        return Vec3(1.0, 1.0, 1.0)
    return Vec3(locks[3 * row] == 0, locks[3 * row + 1] == 0, locks[3 * row + 2] == 0)


@inline
def _brace(spread: Spread, turnable: Vec3, mass: float, substep: float) -> None:
    """A taut joint turns a body like a spring, and one too stiff for a substep would shake it ever harder.

    So the body gets the inertia to bear it (Andrews et al., "Geometric stiffness for real-time constrained
    multibody dynamics", 2017).
    """
    needed = max(4.0 * spread.strain / mass * substep * substep, spread.least_inertia)
    if needed > 0.0:
        ease = largest(inverted(spread.diagonal, spread.products, turnable)[0])
        spread.diagonal += max(needed - (1.0 / ease if ease else 0.0), 0.0)


@inline
def _respond(
    response: Response, spread: Spread, movers: Movers, steering: Steering, bodies: Bodies, row: int
) -> None:
    per_kilogram, free = 1.0 / movers.mass[row], free_axes(steering.linear_locks, row)
    turnable = free_axes(steering.angular_locks, row) * (spread.is_aligned == 0)
    diagonal, products = inverted(spread.diagonal, spread.products, turnable)
    response.linear = free * per_kilogram
    response.diagonal, response.products = diagonal * per_kilogram, products * per_kilogram
    pull = bodies.gravity * (steering.gravity_scale[row] if len(steering.gravity_scale) else 1.0)
    response.acceleration, response.spin_up = pull * free, Vec3(0.0, 0.0, 0.0)
    if len(steering.force):
        response.acceleration += steering.force[row] * response.linear
        response.spin_up = times(response.diagonal, response.products, steering.torque[row])


@kernel
def clear(rigids: Rigids, begin: int, end: int) -> None:
    for slot in range(begin, end):
        response = rigids.responses[slot]
        response.linear = response.diagonal = response.products = Vec3(0.0, 0.0, 0.0)
        response.acceleration = response.spin_up = Vec3(0.0, 0.0, 0.0)
        response.most_speed = response.most_spin = 0.0
        rigids.turned[slot], rigids.turns[slot] = 0.0, Quat(0.0, 0.0, 0.0, 1.0)


@kernel
def load(
    movers: Movers, steering: Steering, spreads: Spreads, bodies: Bodies, rigids: Rigids, begin: int, end: int
) -> int:
    """After `bodies.load`. Returns how many rows are unusable."""
    unusable, spare = 0, scratch(Response, 1)
    for row in range(begin, end):
        index, slot = movers.entity[row] & INDEX_MASK, slot_in(movers, row)
        spread, is_shapeless = spreads.records[index], spreads.sorts[index] == SHAPELESS
        if is_shapeless:
            spread.centre, spread.diagonal, spread.products = steering.origin[row], SHAPELESS_INERTIA, 0.0
            spread.is_aligned = 0
            if not slot:  # Only a joint gives it one.
                spread.strain = spread.least_inertia = 0.0
        _brace(spread, free_axes(steering.angular_locks, row), movers.mass[row], bodies.substep)
        spread.arm = spread.centre - steering.origin[row]
        response = rigids.responses[slot] if slot else spare[0]
        _respond(response, spread, movers, steering, bodies, row)
        is_usable = is_sane_speed(response.acceleration * bodies.dt) and is_sane_speed(
            response.spin_up * bodies.dt
        )
        unusable += not (is_usable and is_rotation(movers.rotation[row]))
        if spreads.sorts[index] != ROUND:
            speed, spin = length(movers.linear[row]), length(movers.angular[row])
            response.most_speed = max(speed + length(response.acceleration) * bodies.dt, rigids.most_speed)
            response.most_spin = max(spin + length(response.spin_up) * bodies.dt, _MOST_TURN / bodies.substep)
        if slot and (is_shapeless or len(steering.linear_locks)):
            linear = movers.linear[row] * free_axes(steering.linear_locks, row)
            bodies.linear[slot], bodies.shift[slot] = packed(linear, 1.0 / movers.mass[row]), 0.0
            bodies.angular[slot] = packed(movers.angular[row] * free_axes(steering.angular_locks, row), 0.0)
        if slot:  # Single points must not find it easier to turn than its joints do.
            ease = bodies.angular[slot].w
            ease = min(ease, largest(response.diagonal)) if spread.least_inertia else ease
            bodies.angular[slot] = packed(vector_of(bodies.angular[slot]), ease)
    return unusable


@kernel
def start(bodies: Bodies, rigids: Rigids, begin: int, end: int) -> None:
    """In place of `bodies.start`."""
    for slot in range(begin, end):
        response = rigids.responses[slot]
        bodies.linear_before[slot] = bodies.linear[slot] - packed(response.acceleration * bodies.substep, 0.0)
        bodies.angular_before[slot] = bodies.angular[slot] - packed(response.spin_up * bodies.substep, 0.0)


@inline
def _limit(now: Array, before: Array, slot: int, most: float) -> None:
    """The change goes into `before` too, since the next substep must not repeat it."""
    velocity = vector_of(now[slot])
    if 0.0 < most * most < dot(velocity, velocity):
        change = packed(velocity * (most / length(velocity) - 1.0), 0.0)
        now[slot], before[slot] = now[slot] + change, before[slot] + change


@kernel
def move(bodies: Bodies, rigids: Rigids, begin: int, end: int) -> None:
    """In place of `bodies.move`."""
    for slot in range(begin, end):
        _limit(bodies.linear, bodies.linear_before, slot, rigids.responses[slot].most_speed)
        _limit(bodies.angular, bodies.angular_before, slot, rigids.responses[slot].most_spin)
        bodies.shift[slot] += packed(vector_of(bodies.linear[slot]) * bodies.substep, 0.0)
        half = vector_of(bodies.angular[slot]) * (0.5 * bodies.substep)
        rigids.turned[slot] += packed(half * 2.0, 0.0)
        # 1 - x²/3 is x / tan(x), nearly.
        piece = Quat(half.x, half.y, half.z, 1.0 - dot(half, half) / 3.0)
        rigids.turns[slot] = normalize(piece * rigids.turns[slot])


@kernel
def store(
    movers: Movers, steering: Steering, spreads: Spreads, bodies: Bodies, rigids: Rigids, begin: int, end: int
) -> None:
    """In place of `bodies.store`. A plain sphere gets the same bits from either."""
    response, dt = scratch(Response, 1)[0], bodies.dt
    is_steered = len(steering.linear_locks) + len(steering.gravity_scale) + len(steering.force) > 0
    for row in range(begin, end):
        index, slot = movers.entity[row] & INDEX_MASK, slot_in(movers, row)
        sort, spread = spreads.sorts[index], spreads.records[index]
        if sort == ROUND or not (sort == TURNING or slot or is_steered):
            store_row(movers, bodies, row)
            continue
        turnable = free_axes(steering.angular_locks, row)
        if slot:
            shift, velocity = vector_of(bodies.shift[slot]), vector_of(bodies.linear[slot])
            spin, gain = vector_of(bodies.angular[slot]), Vec3(0.0, 0.0, 0.0)
            velocity = clamp_length(velocity, rigids.responses[slot].most_speed)
            spin = clamp_length(spin, rigids.responses[slot].most_spin)
        else:
            _respond(response, spread, movers, steering, bodies, row)
            velocity, gain = (
                movers.linear[row] * free_axes(steering.linear_locks, row),
                response.spin_up * (0.5 * dt),
            )
            shift = velocity * dt + response.acceleration * (dt * 0.5 * (dt + bodies.substep))
            velocity, spin = velocity + response.acceleration * dt, movers.angular[row] * turnable + gain
        if dot(turnable, turnable) == 3.0 and not spread.is_aligned:
            turn, spin = tumbled(spread, spin, dt)
        else:
            turn = axis_angle(spin, length(spin) * dt)
        turn = rigids.turns[slot] if slot else turn
        movers.linear[row], movers.angular[row] = velocity, spin + gain
        movers.position[row] += shift + (spread.arm - rotate(turn, spread.arm))
        if turn.x != 0.0 or turn.y != 0.0 or turn.z != 0.0:
            movers.rotation[row] = normalize(turn * movers.rotation[row])
