"""Contacts of one colour, side by side in lanes.

This kind of batch is for single points between bodies that are round or do not turn, where the normal
impulse has no torque. Manifolds and joints are other kinds, over the same bodies and colours.
"""

from __future__ import annotations

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot
from serried.kernels.primitives import LANES, lane_of, prefetch
from serried.kernels.records import Record, Workspace, span, wide
from serried.kernels.scalars import f32, i32
from serried.kernels.vectors import Vec3
from serried.systems.collision.contacts.records import (
    CARRIED,
    TANGLED,
    TOUCHING,
    UNSOLVED,
    WAS_TOUCHING,
    Contacts,
)
from serried.systems.collision.narrow.points import Candidates
from serried.systems.physics.bodies.state import Bodies, Softness, packed
from serried.systems.physics.solver.graph import LASTING_COLOURS

STAND_INS = 32  # To each 1,024 lanes.


class Normals(Record):
    """What every pass reads. A lane with no contact is all zeros, and then does nothing."""

    a = wide(i32)
    b = wide(i32)
    normal = wide(Vec3)
    gap = wide(f32)  # As of the bodies' last move.
    mass = wide(f32)
    push = wide(f32)  # The impulse of a substep, on b.


class Frictions(Record):
    """What only the passes after a move read."""

    first_gap = wide(f32)
    friction = wide(f32)
    mass = wide(f32)
    drag = wide(Vec3)  # The friction impulse of a substep, on b.
    total = wide(f32)  # Of the normal impulses in this step.
    restitution = wide(f32)
    tangle = wide(f32)  # An overlap that is hidden from the spring, for `untangle` to undo.


class Batches(Workspace):
    normals = span(Normals)
    frictions = span(Frictions)
    soft: Softness


@inline
def stand_in_for(place: int) -> int:
    """A body at rest, for a lane's fixed end. Passes write it back as it was, so lanes may share one.

    Were they all to use slot 0, each batch would wait for the last, and threads would fight over its line.
    """
    return (place >> 10) * STAND_INS + (place & STAND_INS - 1)


@inline
def fetch(batches: Batches, batch: int) -> None:
    """The processor does not see it coming: the records are long, and there are as many runs as colours."""
    prefetch(batches.normals, batch)
    prefetch(batches.frictions, batch)


@kernel
def fill_points(
    candidates: Candidates, contacts: Contacts, bodies: Bodies, batches: Batches, begin: int, end: int
) -> None:
    """By contact: copy each into its lane."""
    for index in range(begin, end):
        link = candidates.links[index]
        if link.colour == UNSOLVED:
            continue
        contact, load, lane = contacts.records[index], contacts.loads[index], link.place & (LANES - 1)
        normals, frictions = batches.normals[link.place // LANES], batches.frictions[link.place // LANES]
        if lane == 0:
            fetch(batches, link.place // LANES + 1)
        inverse_mass = bodies.linear[link.a].w + bodies.linear[link.b].w
        if load.flags & CARRIED:
            carrier = link.a if bodies.linear[link.a].w == 0.0 else link.b
            if inverse_mass > 0.0:
                bodies.linear[carrier] = packed(contacts.surface_velocities[index], 0.0)
        arm_a, arm_b = bodies.shift[link.a].w, bodies.shift[link.b].w
        turning = bodies.angular[link.a].w * arm_a * arm_a + bodies.angular[link.b].w * arm_b * arm_b
        normal = contact.normal
        stand_in, normals.normal[lane] = bodies.slots + stand_in_for(link.place), normal
        normals.a[lane], normals.b[lane] = link.a if link.a else stand_in, link.b if link.b else stand_in
        tangle = frictions.tangle[lane] = -contact.gap if load.flags & TANGLED else 0.0
        normals.gap[lane] = frictions.first_gap[lane] = contact.gap + tangle
        normals.mass[lane] = 1.0 / inverse_mass if inverse_mass > 0.0 else 0.0
        normals.push[lane] = load.push * bodies.substep
        frictions.mass[lane] = 1.0 / (inverse_mass + turning) if inverse_mass > 0.0 else 0.0
        frictions.drag[lane] = (load.drag - normal * dot(load.drag, normal)) * bodies.substep
        frictions.friction[lane], frictions.restitution[lane] = contact.friction, contact.restitution
        frictions.total[lane] = 0.0


@kernel
def drain_points(
    candidates: Candidates, contacts: Contacts, bodies: Bodies, batches: Batches, begin: int, end: int
) -> None:
    """By contact: keep the forces for the next step."""
    per_second = 1.0 / bodies.substep
    for index in range(begin, end):
        link = candidates.links[index]
        if link.colour == UNSOLVED:
            continue
        load, lane = contacts.loads[index], link.place & (LANES - 1)
        normals, frictions = batches.normals[link.place // LANES], batches.frictions[link.place // LANES]
        if lane == 0:
            fetch(batches, link.place // LANES + 1)
        load.push, load.drag = normals.push[lane] * per_second, lane_of(frictions.drag, lane) * per_second
        load.impulse, load.colour = frictions.total[lane], min(link.colour, LASTING_COLOURS)
        # A resting contact that lifts by a hair has not ended.
        lingers = (load.flags & WAS_TOUCHING != 0) & (
            max(frictions.first_gap[lane], normals.gap[lane]) < bodies.slop
        )
        load.flags |= TOUCHING * ((load.impulse > 0.0) | lingers)
