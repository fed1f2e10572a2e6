"""What bodies that are more than plain spheres add to `transfer`: inertia, turns and forces."""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import axis_angle, clamp_length, dot, length, rotate
from serried.kernels.primitives import scratch, walking
from serried.kernels.records import Array
from serried.kernels.scalars import i32
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision.geometry.convex import ZERO, is_rotation, largest
from serried.systems.collision.proxies import is_sane_speed
from serried.systems.collision.scene import blame
from serried.systems.collision.tables import world_pose
from serried.systems.physics.bodies.inertia import (
    MOST_TUMBLE,
    Inertia,
    inverted,
    times,
    tumbled,
    weigh,
    wobbles,
)
from serried.systems.physics.bodies.runs import Movers, Runs
from serried.systems.physics.bodies.state import (
    Bodies,
    Response,
    advance_row,
    is_plain,
    note_gyroscope,
    packed,
    slot_in,
    substep_of,
    vector_of,
)

_MOST_TURN = 1.5  # In radians a substep. Past it, a joint's rows no longer point the right way.
_GYROSCOPIC_TURN = 0.1  # In radians a step. Under it, the inertia is turned once, after the substeps.


@inline
def free_axes(locks: Array, row: int) -> Vec3:
    if not len(locks):
        return Vec3(1.0, 1.0, 1.0)
    return Vec3(locks[3 * row] == 0, locks[3 * row + 1] == 0, locks[3 * row + 2] == 0)


@inline
def _brace(inertia: Inertia, limits: Vec4, turnable: Vec3, mass: float, substep: float) -> None:
    """A taut joint turns a body like a spring, and one too stiff for a substep would shake it ever harder.

    So the body gets the inertia to bear it (Andrews et al., "Geometric stiffness for real-time constrained
    multibody dynamics", 2017).
    """
    needed = max(4.0 * limits.z / mass * substep * substep, limits.w)
    if needed > 0.0:
        ease = largest(inverted(inertia.diagonal, inertia.products, turnable)[0])
        inertia.diagonal += max(needed - (1.0 / ease if ease else 0.0), 0.0)


@inline
def _respond(response: Response, inertia: Inertia, movers: Movers, bodies: Bodies, row: int) -> None:
    per_kilogram, free = 1.0 / movers.mass[row], free_axes(movers.linear_locks, row)
    turnable = free_axes(movers.angular_locks, row) * (inertia.is_aligned == 0)
    diagonal, products = inverted(inertia.diagonal, inertia.products, turnable)
    response.linear = free * per_kilogram
    response.diagonal, response.products = diagonal * per_kilogram, products * per_kilogram
    pull = bodies.gravity * (movers.gravity_scale[row] if len(movers.gravity_scale) else 1.0)
    response.acceleration, response.spin_up = pull * free, Vec3(0.0, 0.0, 0.0)
    if len(movers.force):
        response.acceleration += movers.force[row] * response.linear
        response.spin_up = times(response.diagonal, response.products, movers.torque[row])


@inline
def _can_tumble(inertia: Inertia, turnable: Vec3) -> bool:
    x, y, z = inertia.diagonal
    is_even = x == y == z and inertia.products == ZERO
    return dot(turnable, turnable) == 3.0 and not (inertia.is_aligned or is_even)


@kernel
def load_rigid(bodies: Bodies, begin: int, end: int) -> int:
    """Returns how many rows are unusable."""
    unusable, spare, scene = 0, scratch(Response, 1), bodies.scene
    for movers in walking(Runs, bodies.moving, begin, end):
        for row in range(len(movers.mass)):
            entity, slot = movers.entity[row], slot_in(bodies, movers, row)
            is_round, slot = (
                is_plain(bodies, movers, row, slot),
                slot if slot < bodies.rigid_slots else i32(0),
            )
            if is_round and not slot:
                continue
            inertia, mass, origin = (
                bodies.inertias[entity & INDEX_MASK],
                movers.mass[row],
                movers.position[row],
            )
            if movers.is_child:
                origin = world_pose(scene.tables, entity & INDEX_MASK)[0]
            weigh(scene.shapes, inertia, entity, origin)
            limits, turnable, inertia.arm = (
                bodies.limits[slot],
                free_axes(movers.angular_locks, row),
                inertia.centre - origin,
            )
            _brace(inertia, limits, turnable, mass, substep_of(bodies, slot))
            response = bodies.responses[slot] if slot else spare[0]
            _respond(response, inertia, movers, bodies, row)
            gain, spin_gain = response.acceleration * bodies.dt, response.spin_up * bodies.dt
            if not (is_sane_speed(gain) and is_sane_speed(spin_gain) and is_rotation(movers.rotation[row])):
                unusable += blame(scene, entity)
            if is_round or not slot:
                continue
            most_speed = max(length(movers.linear[row]) + length(gain), bodies.most_speed)
            most_spin = max(length(movers.angular[row]) + length(spin_gain), _MOST_TURN / bodies.substep)
            bodies.limits[slot] = Vec4(most_speed, most_spin, limits.z, limits.w)
            bodies.linear[slot] = packed(movers.linear[row] * free_axes(movers.linear_locks, row), 1.0 / mass)
            # Single points must not find it easier to turn than its joints do.
            ease = min(bodies.angular[slot].w, largest(response.diagonal))
            bodies.angular[slot], response.index = (
                packed(movers.angular[row] * turnable, ease),
                entity & INDEX_MASK,
            )
            is_fast = length(movers.angular[row]) * bodies.dt > _GYROSCOPIC_TURN
            if is_fast and _can_tumble(inertia, turnable) and most_spin * bodies.substep < MOST_TUMBLE:
                note_gyroscope(bodies, slot, inertia)
    return unusable


@kernel
def store_rigid(bodies: Bodies, begin: int, end: int) -> None:
    """One with a slot has been turned substep by substep."""
    response, dt = scratch(Response, 1)[0], bodies.dt
    for movers in walking(Runs, bodies.moving, begin, end):
        for row in range(len(movers.mass)):
            slot, inertia = slot_in(bodies, movers, row), bodies.inertias[movers.entity[row] & INDEX_MASK]
            if is_plain(bodies, movers, row, slot):
                continue
            turnable, slot = (
                free_axes(movers.angular_locks, row),
                slot if slot < bodies.rigid_slots else i32(0),
            )
            if slot:
                shift, gain, limits = vector_of(bodies.shift[slot]), ZERO, bodies.limits[slot]
                velocity, spin = vector_of(bodies.linear[slot]), vector_of(bodies.angular[slot])
                if dot(velocity, velocity) > limits.x * limits.x or dot(spin, spin) > limits.y * limits.y:
                    velocity, spin = clamp_length(velocity, limits.x), clamp_length(spin, limits.y)
            else:
                _respond(response, inertia, movers, bodies, row)
                velocity, gain = (
                    movers.linear[row] * free_axes(movers.linear_locks, row),
                    response.spin_up * (0.5 * dt),
                )
                shift = velocity * dt + response.acceleration * (dt * 0.5 * (dt + bodies.substep))
                velocity, spin = velocity + response.acceleration * dt, movers.angular[row] * turnable + gain
            turn = bodies.turns[slot]
            if not bodies.turned[slot].w and _can_tumble(inertia, turnable) and wobbles(inertia, spin, dt):
                free_turn, spin = tumbled(inertia, spin, dt)
                turn = turn if slot else free_turn
            elif not slot and spin != ZERO:
                turn = axis_angle(spin, length(spin) * dt)
            movers.linear[row], movers.angular[row] = velocity, spin + gain
            if inertia.arm != ZERO:
                shift += inertia.arm - rotate(turn, inertia.arm)
            advance_row(bodies, movers, row, shift, turn, turn.x != 0.0 or turn.y != 0.0 or turn.z != 0.0)
