"""Islands of bodies at rest, which fall asleep whole.

An island is the dynamic bodies that joints and pairs link.
"""

from __future__ import annotations

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import reserve, run, walking
from serried.kernels.records import Workspace, pointer, span
from serried.kernels.scalars import f32, i32, i64, u8
from serried.systems.collision.contacts.dormant import Dormant, set_aside
from serried.systems.collision.contacts.records import APART, NO_KEY, SENSED, WITH_MANIFOLDS, Contacts
from serried.systems.collision.geometry.convex import ZERO
from serried.systems.collision.narrow.points import Candidates
from serried.systems.collision.proxies import KINEMATIC, Shapes, conveying_of, may_touch
from serried.systems.physics.bodies.riders import Riders, has_riders
from serried.systems.physics.bodies.runs import Runs, count_rows
from serried.systems.physics.bodies.state import Bodies, vector_of
from serried.systems.physics.joints.store import Joints
from serried.systems.physics.solver.levels import root_of

_ADRIFT = 0.01  # The share of `sleep_speed` that counts as rest for an island that nothing holds.
# How far a body is at rest. An island takes the least of its bodies'.
_NONE, _RESTLESS, _CALM, _STILL = range(4)


class Islands(Workspace):
    bodies = pointer(Bodies)
    joints = pointer(Joints)
    riders = pointer(Riders)
    speed: f32
    spin: f32
    wait: f32
    # By entity index.
    calm = span(i64)  # The id, while it is calm, and else `NO_ENTITY`.
    calm_for = span(f32)
    rests = span(u8)  # All `_NONE` between steps.
    is_held = span(u8)
    roots = span(i32)  # The lowest index in the island, or an index on the way there.
    # By row of the moving tables: the entity's index and then two bits of rest, or `_NONE`.
    rows = span(i64)
    # Those that are to sleep, and their islands.
    falling = span(i64)
    names = span(i64)


@inline
def _is_disturbed(islands: Islands, entity: int) -> bool:
    """Whether a slow body has a rider, or is being moved out of an overlap, which gives it no speed."""
    bodies = islands.bodies
    shift = vector_of(bodies.shift[bodies.slot_of[entity & INDEX_MASK]]) / (2.0 * islands.speed * bodies.dt)
    return dot(shift, shift) > 1.0 or has_riders(islands.riders, entity)


@kernel
def _time(islands: Islands, begin: int, end: int) -> int:
    """Returns how many bodies have been calm for long enough."""
    ready, dt = 0, islands.bodies.dt
    for at in range(begin, end):
        islands.rows[at] = _NONE
    for movers in walking(Runs, islands.bodies.moving, begin, end):
        for row in range(len(movers.mass)):
            entity, linear, angular = (
                movers.entity[row],
                movers.linear[row] / islands.speed,
                movers.angular[row] / islands.spin,
            )
            index, motion, rest = (
                entity & INDEX_MASK,
                max(dot(linear, linear), dot(angular, angular)),
                _RESTLESS,
            )
            if motion > 1.0 or _is_disturbed(islands, entity):
                islands.calm[index] = NO_ENTITY
            elif islands.calm[index] != entity:
                islands.calm[index], islands.calm_for[index] = entity, 0.0
            elif islands.calm_for[index] < islands.wait:
                islands.calm_for[index] += dt
            elif not len(movers.force) or (movers.force[row] == ZERO and movers.torque[row] == ZERO):
                rest, ready = _STILL if motion <= _ADRIFT * _ADRIFT else _CALM, ready + 1
            islands.rows[movers.first + row] = index << 2 | rest
    return ready


@inline
def is_moving(shapes: Shapes, index: int) -> bool:
    shape, spin = shapes.records[index], shapes.spins[index]
    return shape.flags & KINEMATIC != 0 and dot(shape.velocity, shape.velocity) + dot(spin, spin) > 0.0


@inline
def _join(islands: Islands, a: int, b: int, holds: bool, is_driven: bool) -> None:
    """Two entity indices."""
    a, b = a if a >= 0 and islands.rests[a] else -1, b if b >= 0 and islands.rests[b] else -1
    if is_driven and max(a, b) >= 0:
        islands.rests[max(a, b)] = _RESTLESS
    if min(a, b) >= 0:
        a, b = root_of(islands.roots, a), root_of(islands.roots, b)
        islands.roots[max(a, b)] = min(a, b)
    elif max(a, b) >= 0 and holds:
        islands.is_held[max(a, b)] = True


@kernel
def _join_all(islands: Islands, candidates: Candidates, contacts: Contacts, begin: int, end: int) -> None:
    """Afterwards each body has its island's root, and that has the island's rest."""
    shapes, joints, rests, roots = islands.bodies.scene.shapes, islands.joints, islands.rests, islands.roots
    for at in range(end):
        if islands.rows[at]:
            index = islands.rows[at] >> 2
            rests[index], roots[index], islands.is_held[index] = islands.rows[at] & 3, index, False
    for at in range(contacts.count):
        pair, contact, flags = candidates.pairs[at], contacts.records[at], contacts.loads[at].flags
        is_contact = contacts.keys[at] != NO_KEY and not flags & APART
        if not flags & SENSED and (is_contact or flags & APART or may_touch(shapes, pair.a, pair.b)):
            a, b = contact.a & INDEX_MASK, contact.b & INDEX_MASK
            is_driven = not (rests[a] and rests[b]) and (
                is_moving(shapes, pair.a) or is_moving(shapes, pair.b)
            )
            for index in pair.a, pair.b:
                is_driven |= (
                    flags & WITH_MANIFOLDS != 0 and is_contact and conveying_of(shapes, index) != ZERO
                )
            _join(islands, a, b, is_contact, is_driven)
    for at in range(joints.edges.count):
        joint, ends = joints.records[joints.active.items[at]], joints.data[at].ends
        if not joint.is_orphan:
            is_driven = joint.definition.motor_force > 0.0 and joint.definition.motor_speed != ZERO
            is_driven |= joint.effort != 0.0
            is_driven |= (
                abs(ends[0].linear) + abs(ends[0].angular) + abs(ends[1].linear) + abs(ends[1].angular)
                != ZERO
            )
            b = joint.owners[1] & INDEX_MASK if joint.is_dynamic[1] else -1
            _join(islands, joint.owners[0] & INDEX_MASK if joint.is_dynamic[0] else -1, b, True, is_driven)
    for at in range(end):
        if islands.rows[at]:
            index = islands.rows[at] >> 2
            root = roots[index] = root_of(roots, index)
            rests[root], islands.is_held[root] = (
                min(rests[root], rests[index]),
                islands.is_held[root] | islands.is_held[index],
            )


@inline
def _island_of(islands: Islands, index: int) -> int:
    """Its name, if the entity at an index is to sleep; else `NO_ENTITY`."""
    if not islands.rests[index]:
        return NO_ENTITY
    root = islands.roots[index]
    return islands.calm[root] if islands.rests[root] + islands.is_held[root] >= _STILL else NO_ENTITY


@driver
def settle(
    islands: Islands, candidates: Candidates, latest: Contacts, dormant: Dormant, begin: int, end: int
) -> int:
    """After a step: list the bodies that are to sleep, and set their contacts aside. Returns how many."""
    rows, count = count_rows(islands.bodies.moving), 0
    reserve(islands, rows, "rows", "falling", "names")
    if not run(islands.bodies.scene.pool, _time, islands, end=rows, grain=4096):
        return 0
    _join_all(islands, candidates, latest, end=rows)
    for at in range(rows):
        if islands.rows[at] and _island_of(islands, islands.rows[at] >> 2) != NO_ENTITY:
            islands.falling[count], islands.names[count] = (
                islands.calm[islands.rows[at] >> 2],
                _island_of(islands, islands.rows[at] >> 2),
            )
            count += 1
    for row in range(latest.count if count else 0):
        if latest.keys[row] != NO_KEY and not latest.loads[row].flags & (SENSED | APART):
            contact = latest.records[row]
            island = max(
                _island_of(islands, contact.a & INDEX_MASK), _island_of(islands, contact.b & INDEX_MASK)
            )
            if island != NO_ENTITY:
                set_aside(latest, dormant, begin=row, end=island)
    for at in range(count):
        islands.calm[islands.falling[at] & INDEX_MASK] = NO_ENTITY
    for at in range(rows):
        islands.rests[islands.rows[at] >> 2] = _NONE
    return count
