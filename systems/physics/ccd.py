"""Continuous collision: the last defence against tunnelling.

Contacts are planes chosen for a body's path at the start of the step, and a body that is struck or deflected
leaves that path. So each long move is checked afterwards against the walls, which are the static and
kinematic solids, and cut short at the first. One that has strayed far is checked against the other bodies
too. A body that is cut short keeps its velocity, and strikes in the next step.
"""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, length, lerp, normalize, rotate
from serried.kernels.primitives import address_in, reserve, run, span_at
from serried.kernels.records import Record, Workspace, pointer, span
from serried.kernels.scalars import f32, i32, i64, u8, u32
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.broad.output import Pair, pairs_in
from serried.systems.collision.broad.pair_search import PairSearch, fill_tree, new_pair_search, seek
from serried.systems.collision.contacts.records import CROSSING, NO_KEY, TOUCHING, WITH_MANIFOLDS, Contacts
from serried.systems.collision.geometry.convex import ZERO
from serried.systems.collision.narrow.convex_parts import (
    CORE,
    FRESH,
    MISSED,
    ConvexParts,
    find_planes,
    is_core,
    parts_of,
    put_in_order,
    take_pairs,
)
from serried.systems.collision.narrow.dispatch import NarrowPhase, is_excluded
from serried.systems.collision.narrow.points import Candidates, meet
from serried.systems.collision.narrow.tile_edges import MOST_SUNK
from serried.systems.collision.narrow.turning import swings_far
from serried.systems.collision.proxies import (
    BOX,
    DIRECTED,
    DYNAMIC,
    GROUPED,
    KIND_MASK,
    KINEMATIC,
    MOVING,
    PICKY,
    RIGID,
    SENSOR,
    TURNING,
    UNMOVED,
    Shape,
    Shapes,
    comes_within,
    motion_between,
    redirect,
    thickness_of,
    velocity_near,
)
from serried.systems.physics.bodies.state import Bodies, packed, vector_of

_LONG_MOVE = 0.5  # Of the least distance from a shape's centre to its surface.
_FAST_WALL = 2.5  # In slops a step.
_ROUNDS = 4  # In each, those that were cut short stop the ones behind them.
# How a shape has moved.
_SLOW, _FAST, _STRAYED = range(3)


class Stop(Record):
    """The first wall in a body's way."""

    share: f32  # How much of its move relative to the wall it keeps.
    wall_motion: Vec3
    wall: u32  # Its `key`, which settles a tie.


class Sweeps(Workspace):
    search = pointer(PairSearch)
    parts = pointer(ConvexParts)
    narrow = pointer(NarrowPhase)
    has_fast_spheres: i64
    paces = span(u8)  # By place among the moving proxies.
    fast = span(i32)
    walls = span(i32)
    stops = span(Stop)  # By slot.


def new_sweeps(thread_pool: ThreadPool, narrow: NarrowPhase) -> Sweeps:
    return Sweeps(
        narrow=narrow,
        search=new_pair_search(thread_pool),
        parts=ConvexParts(pool=thread_pool.pool, is_sweep=True),
    )


@inline
def _slot(bodies: Bodies, shape: Shape) -> int:
    return (
        bodies.slot_of[shape.entity & INDEX_MASK] if shape.flags & (DYNAMIC | SENSOR) == DYNAMIC else i32(0)
    )


@inline
def _is_long(shift: Vec3, thickness: float) -> bool:
    return dot(shift, shift) > _LONG_MOVE * _LONG_MOVE * thickness * thickness


@kernel
def _count_fast_spheres(bodies: Bodies, begin: int, end: int) -> int:
    """A quick way to rule out most steps of a crowd."""
    count = 0
    for slot in range(begin, end):
        count += _is_long(vector_of(bodies.shift[slot]), bodies.shift[slot].w) & (bodies.shift[slot].w > 0.0)
    return count


@inline
def _shift_of(bodies: Bodies, shape: Shape, slot: int) -> Vec3:
    shift = vector_of(bodies.shift[slot])
    if shape.flags & GROUPED and 0 < slot < bodies.rigid_slots and bodies.linear[slot].w:
        arm = shape.centre - bodies.inertias[shape.entity & INDEX_MASK].centre
        shift += rotate(bodies.turns[slot], arm) - arm
    return shift


@inline
def _is_fast_wall(shapes: Shapes, index: int) -> bool:
    shape = shapes.records[index]
    if shape.flags & MOVING != KINEMATIC:
        return False
    return (
        length(shape.velocity) + length(shapes.spins[index]) * shape.radius
    ) * shapes.dt > _FAST_WALL * shapes.slop


@kernel
def _find_fast(bodies: Bodies, sweeps: Sweeps, begin: int, end: int) -> int:
    """Returns the number of fast shapes, and gives the bodies among them the paths that they took."""
    shapes, count = bodies.scene.shapes, 0
    for at in range(begin, end):
        index, sweeps.paces[at] = i64(bodies.scene.movers.items[at]), _SLOW
        if not (sweeps.has_fast_spheres or shapes.traits[index] & (PICKY | UNMOVED)):
            continue
        count += _is_fast_wall(shapes, index)
        shape, thickness = shapes.records[index], thickness_of(shapes, index)
        slot, planned = _slot(bodies, shape), shape.velocity * shapes.dt
        shift = _shift_of(bodies, shape, slot)
        if slot and (_is_long(shift, thickness) or _is_long(planned, thickness)):
            redirect(shapes, index, shift)
        if slot and _is_long(shift, thickness):
            has_strayed = not comes_within(-shift, planned, thickness + 2.0 * shapes.margin)
            sweeps.paces[at], count = _STRAYED if has_strayed else _FAST, count + 1
            sweeps.stops[slot].share = 1.0
    return count


@inline
def _offer(stop: Stop, share: float, wall_motion: Vec3, wall: int) -> None:
    if share < stop.share or (share == stop.share < 1.0 and wall < stop.wall):
        stop.share, stop.wall_motion, stop.wall = share, wall_motion, wall


@kernel
def _cut_short(bodies: Bodies, sweeps: Sweeps, begin: int, end: int) -> int:
    """For plain spheres. The other pairs are moved to the front, and it returns how many they are."""
    shapes, pairs, others = bodies.scene.shapes, pairs_in(sweeps.search.found), 0
    for at in range(begin, end):
        mover, wall = i64(pairs[at].a), i64(pairs[at].b)
        body, solid = shapes.records[mover], shapes.records[wall]
        # A straight path says nothing of a wall that swings far.
        is_swung = solid.flags & TURNING and swings_far(shapes, mover, wall)
        if solid.flags & SENSOR or is_swung or is_excluded(sweeps.narrow, body, solid):
            continue
        if body.flags & RIGID or solid.flags & KIND_MASK > BOX or solid.flags & (TURNING | DIRECTED):
            pairs[others].a, pairs[others].b, others = mover, wall, others + 1
            continue
        slot, wall_motion = _slot(bodies, body), solid.velocity * shapes.dt
        motion, depth = vector_of(bodies.shift[slot]) - wall_motion, (1.0 + MOST_SUNK) * shapes.slop
        normal, gap, _, _ = meet(shapes, wall, mover, NO_KEY, motion, sweeps.narrow.candidates.up, depth)
        closing, gap = -dot(normal, motion), max(gap, 0.0)
        if closing > gap + 2.0 * shapes.slop:
            _offer(sweeps.stops[slot], gap / closing, wall_motion, solid.key)
    return others


@inline
def _overtakes(bodies: Bodies, one: Shape, other: Shape) -> bool:
    """Whether the first of two shapes is the one to cut short: of two bodies, the faster."""
    if not (_slot(bodies, one) and _slot(bodies, other)):
        return _slot(bodies, one) != 0
    lead = dot(one.velocity, one.velocity) - dot(other.velocity, other.velocity)
    return lead > 0.0 or (lead == 0.0 and one.key > other.key)


@kernel
def _cut_cores_short(bodies: Bodies, sweeps: Sweeps, begin: int, end: int) -> None:
    """A shape that turns is stopped only once its core strikes, since its corners could have turned away."""
    shapes, parts = bodies.scene.shapes, sweeps.parts
    for at in range(begin, end):
        pair = parts.pairs[at]
        is_a = _overtakes(bodies, shapes.records[pair.a], shapes.records[pair.b])
        mover, wall = (pair.a, pair.b) if is_a else (pair.b, pair.a)
        motion = motion_between(shapes, pair.a, pair.b)
        wall_motion = velocity_near(shapes, wall, shapes.records[mover].centre) * shapes.dt
        stop, solid = sweeps.stops[_slot(bodies, shapes.records[mover])], shapes.records[wall]
        depth = (
            _LONG_MOVE * CORE * thickness_of(shapes, pair.a if is_core(shapes, pair.a, pair.b) else pair.b)
        )
        first, last = parts_of(parts, at)
        for which in range(first, last):
            part = parts.records[which]
            closing, gap = -dot(part.normal, motion), max(part.gap, 0.0)
            if part.state < MISSED and closing > gap + depth and (gap > 0.0 or not solid.flags & DYNAMIC):
                _offer(stop, gap / closing, wall_motion, solid.key)


@driver
def _sweep_cores(bodies: Bodies, sweeps: Sweeps, begin: int, count: int) -> None:
    """For the first of the pairs that were found."""
    shapes, parts = bodies.scene.shapes, sweeps.parts
    take_pairs(shapes, parts, span_at(Pair, address_in(sweeps.search.found.packed, 0), count))
    for at in range(count):
        put_in_order(shapes, parts, at)
        parts.actions[at], parts.hints[at] = FRESH, ZERO
    find_planes(shapes, parts)
    _cut_cores_short(bodies, sweeps, end=count)


@kernel
def _apply_stops(bodies: Bodies, sweeps: Sweeps, begin: int, end: int) -> int:
    """To the bodies of the listed shapes. Returns whether any was cut short, and counts those as strayed."""
    scene, shapes, is_any = bodies.scene, bodies.scene.shapes, False
    for at in range(begin, end):
        is_any |= sweeps.stops[_slot(bodies, shapes.records[sweeps.fast[at]])].share < 1.0
    for at in range(scene.movers.count if is_any else 0):
        slot = _slot(bodies, shapes.records[scene.movers.items[at]])
        if sweeps.paces[at] and sweeps.stops[slot].share < 1.0:
            sweeps.paces[at] = _STRAYED
    for at in range(begin, end if is_any else 0):
        slot = _slot(bodies, shapes.records[sweeps.fast[at]])
        stop, shift = sweeps.stops[slot], bodies.shift[slot]
        if stop.share < 1.0:
            bodies.shift[slot] = packed(lerp(stop.wall_motion, vector_of(shift), stop.share), shift.w)
            if slot < bodies.rigid_slots:
                part_of_turn = bodies.turns[slot] * stop.share + Quat(0.0, 0.0, 0.0, 1.0 - stop.share)
                bodies.turns[slot] = normalize(part_of_turn)
            stop.share = 1.0
    return is_any


@kernel
def _keep_bodies(bodies: Bodies, sweeps: Sweeps, begin: int, end: int) -> int:
    """Keep the pairs of bodies that are to meet, if the one to cut short is fast.

    Returns how many they are.
    """
    shapes, pairs, count = bodies.scene.shapes, pairs_in(sweeps.search.found), 0
    for at in range(begin, end):
        a, b = pairs[at].a, pairs[at].b
        one, other = shapes.records[a], shapes.records[b]
        if one.flags & (DYNAMIC | SENSOR) == DYNAMIC and not is_excluded(sweeps.narrow, one, other):
            mover = a if _overtakes(bodies, one, other) else b
            if sweeps.paces[bodies.scene.movers.ranks[mover]]:
                pairs[count].a, pairs[count].b, count = a, b, count + 1
    return count


@kernel
def _find_overtaken(bodies: Bodies, sweeps: Sweeps, begin: int, end: int) -> None:
    """A slow body is fast to a wall that moves, which could squeeze it through against those behind it."""
    shapes, pairs = bodies.scene.shapes, pairs_in(sweeps.search.found)
    for at in range(begin, end):
        index, shape = i64(pairs[at].a), shapes.records[pairs[at].a]
        slot, rank = _slot(bodies, shape), bodies.scene.movers.ranks[index]
        shift, wall_motion = (
            _shift_of(bodies, shape, slot),
            velocity_near(shapes, pairs[at].b, shape.centre) * shapes.dt,
        )
        if slot and not sweeps.paces[rank] and _is_long(shift - wall_motion, thickness_of(shapes, index)):
            redirect(shapes, index, shift)
            sweeps.paces[rank], sweeps.stops[slot].share = _FAST, 1.0


@driver
def _stop(bodies: Bodies, sweeps: Sweeps, begin: int, count: int) -> None:
    """Once some shapes are known to be fast."""
    scene, shapes, search, fast, walls = bodies.scene, bodies.scene.shapes, sweeps.search, 0, 0
    reserve(sweeps, count + 1, "fast", "walls")
    for at in range(count):
        index = sweeps.walls[walls] = scene.movers.items[at]
        walls += shapes.traits[index] & UNMOVED != 0 and _is_fast_wall(shapes, index)
    search.found.count, search.found.limit = 0, 1 << 40
    if walls:
        fill_tree(shapes, search.tree, sweeps.walls, 0, walls)
        seek(shapes, search, search.tree, scene.movers.items, count, False)
        _find_overtaken(bodies, sweeps, end=search.found.count)
    walls = search.found.count = 0
    for at in range(count):
        index = sweeps.fast[fast] = sweeps.walls[walls] = scene.movers.items[at]
        fast += sweeps.paces[at] != _SLOW
        walls += shapes.records[index].flags & MOVING == KINEMATIC
    seek(shapes, search, scene.still, sweeps.fast, fast, False)
    if walls:
        fill_tree(shapes, search.tree, sweeps.walls, 0, walls)
        seek(shapes, search, search.tree, sweeps.fast, fast, False)
    others = _cut_short(bodies, sweeps, end=search.found.count)
    if others:
        _sweep_cores(bodies, sweeps, end=others)
    _apply_stops(bodies, sweeps, end=fast)
    for _ in range(_ROUNDS):
        strays = search.found.count = 0
        for at in range(count):
            if sweeps.paces[at] == _STRAYED:
                index = sweeps.walls[strays] = scene.movers.items[at]
                shape, sweeps.paces[at], strays = shapes.records[index], _FAST, strays + 1
                redirect(shapes, index, _shift_of(bodies, shape, _slot(bodies, shape)))
        if not strays:
            break
        fill_tree(shapes, search.tree, sweeps.walls, 0, strays)
        seek(shapes, search, search.tree, scene.movers.items, count, False)
        others = _keep_bodies(bodies, sweeps, end=search.found.count)
        if others:
            _sweep_cores(bodies, sweeps, end=others)
            _apply_stops(bodies, sweeps, end=fast)


@driver
def stop_at_walls(bodies: Bodies, sweeps: Sweeps, begin: int, end: int) -> None:
    """After the substeps, when the bodies' moves are known."""
    pool, count = bodies.scene.pool, bodies.scene.movers.count
    sweeps.has_fast_spheres = run(pool, _count_fast_spheres, bodies, end=bodies.slots, grain=8192)
    reserve(sweeps, count, "paces")
    reserve(sweeps, bodies.slots, "stops")
    if run(pool, _find_fast, bodies, sweeps, end=count, grain=2048):
        _stop(bodies, sweeps, end=count)


@inline
def _motion(bodies: Bodies, shape: Shape) -> Vec3:
    slot = _slot(bodies, shape)
    return vector_of(bodies.shift[slot]) if slot else shape.velocity * bodies.dt


@kernel
def confirm_crossings(
    bodies: Bodies, candidates: Candidates, contacts: Contacts, begin: int, end: int
) -> None:
    """A body that was heading into a sensor touched it, unless something stopped the body short."""
    shapes = bodies.scene.shapes
    for index in range(begin, end):
        load, pair, contact = contacts.loads[index], candidates.pairs[index], contacts.records[index]
        if load.flags & CROSSING:
            motion = _motion(bodies, shapes.records[pair.b]) - _motion(bodies, shapes.records[pair.a])
            normal, gap = (
                contact.normal * (1.0 if shapes.records[pair.a].entity == contact.a else -1.0),
                contact.gap,
            )
            if not load.flags & WITH_MANIFOLDS:
                normal, gap, _, _ = meet(shapes, pair.a, pair.b, NO_KEY, motion, candidates.up, shapes.slop)
            load.flags |= TOUCHING * (gap + dot(normal, motion) <= 0.0)
