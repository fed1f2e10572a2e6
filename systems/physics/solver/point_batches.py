"""Contacts of one colour, side by side in lanes.

This kind of batch is for single points between bodies that are round or do not turn, where the normal
impulse has no torque. Manifolds and joints are other kinds, over the same bodies and colours.
"""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import LANES, gather, lane_of, prefetch, select
from serried.kernels.records import Record, Workspace, pointer, span, wide
from serried.kernels.scalars import f32, i32, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.collision.contacts.records import (
    CARRIED,
    INITIAL_OVERLAP,
    TOUCHING,
    UNSOLVED,
    WAS_TOUCHING,
    Contacts,
)
from serried.systems.collision.narrow.points import Candidates
from serried.systems.physics.bodies.state import Bodies, Softness, packed
from serried.systems.physics.solver.graph import LASTING_COLORS
from serried.systems.physics.solver.iterations import Extras

STAND_INS = 32  # To each 1,024 lanes.


class Normals(Record):
    """What every pass reads. A lane with no contact is all zeros, and then does nothing."""

    a = wide(i32)
    b = wide(i32)
    normal = wide(Vec3)
    gap = wide(f32)  # As of the bodies' last move.
    mass = wide(f32)
    normal_impulse = wide(f32)  # The impulse of a substep, on b.


class Frictions(Record):
    """What only the passes after a move read."""

    first_gap = wide(f32)
    friction = wide(f32)
    mass = wide(f32)
    friction_impulse = wide(Vec3)  # The friction impulse of a substep, on b.
    total = wide(f32)  # Of the normal impulses in this step.
    restitution = wide(f32)
    initial_overlap = wide(f32)  # An overlap that is hidden from the spring, for `depenetrate` to undo.


class Impact(Record):
    """The bounces of a batch in one round. A lane with none has no `mass`."""

    target = wide(f32)  # The speed at which they are to part.
    mass = wide(f32)
    impulse = wide(f32)
    delay = wide(f32)  # From the start of the substep.
    is_shared = wide(f32)  # Whether one of its bodies has another.
    point = wide(Vec3)  # Of a manifold.


class Impacts(Workspace):
    """By batch. A step with no restitution leaves them alone."""

    records = span(Impact)
    # A bit for each lane.
    struck = span(u8)
    shared = span(u8)


class Batches(Workspace):
    extras = pointer(Extras)
    strikes = pointer(Impacts)
    normals = span(Normals)
    frictions = span(Frictions)
    soft: Softness
    is_prepared: i64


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
        if link.color == UNSOLVED:
            continue
        contact, load, lane = contacts.records[index], contacts.loads[index], link.place & (LANES - 1)
        normals, frictions = batches.normals[link.place // LANES], batches.frictions[link.place // LANES]
        if lane == 0:
            fetch(batches, link.place // LANES + 1)
        a, b, stand_in, overlap = (
            link.a,
            link.b,
            bodies.slots + stand_in_for(link.place),
            -contact.gap * (load.flags & INITIAL_OVERLAP != 0),
        )
        if load.flags & CARRIED and bodies.linear[a].w + bodies.linear[b].w > 0.0:
            bodies.linear[a if bodies.linear[a].w == 0.0 else b] = packed(
                contacts.surface_velocities[index], 0.0
            )
        normal, gap, friction, restitution = (
            contact.normal,
            contact.gap + overlap,
            contact.friction,
            contact.restitution,
        )
        normal_force, friction_force = load.normal_force, load.friction_force
        normals.a[lane], normals.b[lane], normals.normal[lane] = (
            a if a else stand_in,
            b if b else stand_in,
            normal,
        )
        normals.normal_impulse[lane], frictions.friction_impulse[lane] = normal_force, friction_force
        frictions.first_gap[lane], frictions.initial_overlap[lane] = gap, overlap
        frictions.friction[lane], frictions.restitution[lane] = friction, restitution


@inline
def prepare_batch(bodies: Bodies, normals: Normals, frictions: Frictions) -> None:
    """Work out the rest, and turn the last step's forces into impulses."""
    arm_a, arm_b = gather(bodies.shift, normals.a)[1], gather(bodies.shift, normals.b)[1]
    inverse_mass, force = (
        gather(bodies.linear, normals.a)[1] + gather(bodies.linear, normals.b)[1],
        frictions.friction_impulse,
    )
    turning = (
        gather(bodies.angular, normals.a)[1] * arm_a * arm_a
        + gather(bodies.angular, normals.b)[1] * arm_b * arm_b
    )
    normals.mass = select(inverse_mass > 0.0, 1.0 / inverse_mass, 0.0)
    frictions.mass = select(inverse_mass > 0.0, 1.0 / (inverse_mass + turning), 0.0)
    normals.gap, normals.normal_impulse, frictions.total = (
        frictions.first_gap,
        normals.normal_impulse * bodies.substep,
        0.0,
    )
    frictions.friction_impulse = (force - normals.normal * dot(force, normals.normal)) * bodies.substep


@kernel
def prepare_points(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """For a step with bounces. In any other the warm start comes first, and does this on its way."""
    for batch in range(begin, end):
        fetch(batches, batch + 4)
        prepare_batch(bodies, batches.normals[batch], batches.frictions[batch])


@kernel
def drain_points(
    candidates: Candidates, contacts: Contacts, bodies: Bodies, batches: Batches, begin: int, end: int
) -> None:
    """By contact: keep the forces for the next step."""
    per_second = 1.0 / bodies.substep
    for index in range(begin, end):
        link = candidates.links[index]
        if link.color == UNSOLVED:
            continue
        load, lane = contacts.loads[index], link.place & (LANES - 1)
        normals, frictions = batches.normals[link.place // LANES], batches.frictions[link.place // LANES]
        if lane == 0:
            fetch(batches, link.place // LANES + 1)
        load.normal_force, load.friction_force = (
            normals.normal_impulse[lane] * per_second,
            lane_of(frictions.friction_impulse, lane) * per_second,
        )
        load.impulse, load.color = frictions.total[lane], min(link.color, LASTING_COLORS)
        # A resting contact that lifts by a hair has not ended.
        lingers = (load.flags & WAS_TOUCHING != 0) & (
            max(frictions.first_gap[lane], normals.gap[lane]) < bodies.slop
        )
        load.flags |= TOUCHING * ((load.impulse > 0.0) | lingers)
