"""Point masses that ride on bodies for a step, as a character does on what it stands on.

The solver takes a body and its riders as one. A mere force would fling a light body, since it has no inertia.
"""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, rotate
from serried.kernels.primitives import reserve
from serried.kernels.records import Workspace, pointer, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.sorting import first_not_below
from serried.systems.collision.contacts.records import FIXED, UNCOLORED, Edges
from serried.systems.collision.geometry.convex import ZERO
from serried.systems.physics.bodies.inertia import Inertia, inverted, times
from serried.systems.physics.bodies.state import Bodies, note_gyroscope, packed, vector_of


class Riders(Workspace):
    edges = pointer(Edges)  # One from each body to nowhere, which gets it a slot and a level.
    keys = span(i64)  # Sorted: the body's index from bit 32 up, and then the rider's.
    mass = span(f32)
    gravity_scale = span(f32)
    lever = span(Vec3)  # From the body's origin.
    shift = span(Vec3)  # How far it has moved the centre of mass, within a step.


@inline
def has_riders(riders: Riders, entity: int) -> bool:
    at = first_not_below(riders.keys, (entity & INDEX_MASK) << 32)
    return at < len(riders.keys) and riders.keys[at] >> 32 == entity & INDEX_MASK


@driver
def link_riders(riders: Riders, begin: int, end: int) -> None:
    """Fill in `edges`."""
    riders.edges.count = len(riders.keys)
    reserve(riders.edges, len(riders.keys), "links")
    for at in range(len(riders.keys)):
        link = riders.edges.links[at]
        link.a, link.b, link.color = riders.keys[at] >> 32, FIXED, UNCOLORED


@inline
def _ones_where_positive(vector: Vec3) -> Vec3:
    return Vec3(vector.x > 0.0, vector.y > 0.0, vector.z > 0.0)


@inline
def _add_point(inertia: Inertia, arm: Vec3, share: float) -> None:
    inertia.diagonal += (dot(arm, arm) - arm * arm) * share
    inertia.products -= Vec3(arm.y * arm.z, arm.x * arm.z, arm.x * arm.y) * share


@kernel
def seat_riders(bodies: Bodies, riders: Riders, begin: int, end: int) -> None:
    """Once the bodies are loaded."""
    for at in range(begin, end):
        index, riders.shift[at] = riders.keys[at] >> 32, ZERO
        slot = bodies.slot_of[index]
        velocity, spin = bodies.linear[slot], bodies.angular[slot]
        own = 1.0 / (1.0 + riders.mass[at] * velocity.w)  # The body's share of the whole mass.
        bodies.linear[slot] = packed(vector_of(velocity), velocity.w * own)
        if not velocity.w:  # It has stopped being a body since the step began.
            continue
        response, inertia = bodies.responses[slot], bodies.inertias[index]
        free, pull = _ones_where_positive(response.linear), bodies.gravity * riders.gravity_scale[at]
        fall = response.acceleration * own
        response.linear, response.acceleration = response.linear * own, fall + pull * free * (1.0 - own)
        if bodies.scene.shapes.arms[index] >= 0.0:  # A plain sphere's contacts take its centre for granted.
            continue
        # Along a locked axis the centre stays, since that is where the lock holds it.
        arm = riders.lever[at] - inertia.arm
        shift = riders.shift[at] = arm * free * (1.0 - own)
        torque = times(inertia.diagonal, inertia.products, response.spin_up) * own
        torque += cross(arm - shift, pull) * (1.0 - own) - cross(shift, fall)
        inertia.centre, inertia.arm = inertia.centre + shift, inertia.arm + shift
        inertia.diagonal, inertia.products = inertia.diagonal * own, inertia.products * own
        _add_point(inertia, shift, own)
        _add_point(inertia, arm - shift, 1.0 - own)
        diagonal, products = inverted(
            inertia.diagonal, inertia.products, _ones_where_positive(response.diagonal)
        )
        response.diagonal, response.products = diagonal * (velocity.w * own), products * (velocity.w * own)
        response.spin_up = times(diagonal, products, torque)
        if bodies.turned[slot].w:
            note_gyroscope(bodies, slot, inertia)
        bodies.linear[slot] += packed(cross(vector_of(spin), shift) * free, 0.0)


@kernel
def unseat_riders(bodies: Bodies, riders: Riders, begin: int, end: int) -> None:
    """Before the bodies are stored: each velocity is that of the body's own centre of mass again."""
    for at in range(begin, end):
        if riders.shift[at] != ZERO:
            slot = bodies.slot_of[riders.keys[at] >> 32]
            swing = cross(vector_of(bodies.angular[slot]), rotate(bodies.turns[slot], riders.shift[at]))
            bodies.linear[slot] -= packed(swing * _ones_where_positive(bodies.responses[slot].linear), 0.0)
