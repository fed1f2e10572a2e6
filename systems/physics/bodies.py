"""Bodies on their way from the tables to the solver and back. One with no contact never leaves its table."""

from __future__ import annotations

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import axis_angle, dot, length, normalize
from serried.kernels.primitives import prefetch
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.components import MAX_SPEED
from serried.systems.collision.shapes import is_finite, is_rotation, is_sane_speed

_AHEAD = 16


class Bodies(Bundle):
    """By slot. Each array is a vector and a number, which one load brings into lanes.

    They are apart so that a pass streams through only what it needs.
    """

    linear = span(Vec4)  # Velocity, and inverse mass.
    angular = span(Vec4)  # Spin, and inverse inertia: the same about every axis, or zero.
    shift = span(Vec4)  # How far it has moved in this step, and the distance from its centre to a contact.
    linear_before = span(Vec4)  # At the start of the substep.
    angular_before = span(Vec4)
    gravity: Vec3
    dt: f32
    substep: f32


class Movers(Bundle):
    """One table's rows."""

    entity = span(i64)
    position = span(Vec3)
    rotation = span(Quat)
    linear = span(Vec3)
    angular = span(Vec3)
    mass = span(f32)  # Empty if they are kinematic.
    slot_of = span(i32)
    arms = span(f32)


@inline
def vector_of(packed: Vec4) -> Vec3:
    return Vec3(packed.x, packed.y, packed.z)


@inline
def packed(vector: Vec3, number: float) -> Vec4:
    return Vec4(vector.x, vector.y, vector.z, number)


@inline
def slot_in(movers: Movers, row: int) -> int:
    index = movers.entity[row] & INDEX_MASK
    return movers.slot_of[index] if len(movers.mass) and index < len(movers.slot_of) else i32(0)


@inline
def _fetch(bodies: Bodies, slot: int) -> None:
    prefetch(bodies.linear, slot)
    prefetch(bodies.angular, slot)
    prefetch(bodies.shift, slot)


@kernel
def clear(bodies: Bodies, begin: int, end: int) -> None:
    for slot in range(begin, end):
        bodies.linear[slot] = bodies.angular[slot] = bodies.shift[slot] = Vec4(0.0, 0.0, 0.0, 0.0)
        bodies.linear_before[slot] = bodies.angular_before[slot] = Vec4(0.0, 0.0, 0.0, 0.0)


@kernel
def load(movers: Movers, bodies: Bodies, begin: int, end: int) -> int:
    """Returns how many rows are unusable."""
    unusable = 0
    for row in range(begin, end):
        _fetch(bodies, slot_in(movers, min(row + _AHEAD, end - 1)))
        linear, angular = movers.linear[row], movers.angular[row]
        mass = movers.mass[row] if len(movers.mass) else 1.0
        is_usable = is_sane_speed(linear) & is_sane_speed(angular) & is_finite(movers.position[row])
        if dot(angular, angular) > 0.0:
            is_usable &= is_rotation(movers.rotation[row])
        unusable += not (is_usable and 1e-9 <= mass <= 1e18)
        slot = slot_in(movers, row)
        if slot:
            arm = movers.arms[movers.entity[row] & INDEX_MASK]
            arm = arm if arm > 1e-6 else 0.0
            bodies.linear[slot] = packed(linear, 1.0 / mass)
            bodies.angular[slot] = packed(angular, 2.5 / (mass * arm * arm) if arm else 0.0)
            bodies.shift[slot] = Vec4(0.0, 0.0, 0.0, arm)
    return unusable


@kernel
def start(bodies: Bodies, begin: int, end: int) -> None:
    """As if the last substep had brought only gravity; the warm start adds what contacts did."""
    for slot in range(begin, end):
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


@kernel
def move(bodies: Bodies, begin: int, end: int) -> None:
    for slot in range(begin, end):
        bodies.shift[slot] += packed(vector_of(bodies.linear[slot]) * bodies.substep, 0.0)


@inline
def _turn(half: Vec3) -> Quat:
    """By twice this vector, and not of unit length. For a small one, a series for x / tan(x) is exact."""
    squared = dot(half, half)
    if squared > 0.09:
        return axis_angle(half, 2.0 * length(half))
    return Quat(half.x, half.y, half.z, 1.0 - squared * (1 / 3 + squared * (1 / 45 + squared * (2 / 945))))


@inline
def store_row(movers: Movers, bodies: Bodies, row: int) -> None:
    gain = bodies.gravity * (bodies.dt if len(movers.mass) else 0.0)
    # What the substeps would add up to, so that coming near another body does not change a path.
    fall = gain * (0.5 * (bodies.dt + bodies.substep))
    slot = slot_in(movers, row)
    if slot:
        movers.position[row] += vector_of(bodies.shift[slot])
        movers.linear[row] = vector_of(bodies.linear[slot])
        spin = movers.angular[row] = vector_of(bodies.angular[slot])
        if not is_sane_speed(spin):  # A speck that rolls.
            movers.angular[row] = normalize(spin) * (0.99 * MAX_SPEED)
    else:
        movers.position[row] += movers.linear[row] * bodies.dt + fall
        movers.linear[row] += gain
    spin = movers.angular[row]
    if dot(spin, spin) > 0.0:
        movers.rotation[row] = normalize(_turn(spin * (0.5 * bodies.dt)) * movers.rotation[row])


@kernel
def store(movers: Movers, bodies: Bodies, begin: int, end: int) -> None:
    for row in range(begin, end):
        _fetch(bodies, slot_in(movers, min(row + _AHEAD, end - 1)))
        store_row(movers, bodies, row)
