"""The last defence against tunnelling.

Contacts are planes chosen for a body's path at the start of the step, and a body that is struck or deflected
leaves that path. So each long move is checked afterwards against the walls, which are the static and
kinematic solids, and cut short at the first. The body keeps its velocity, and strikes in the next step.
"""

from __future__ import annotations

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, normalize, rotate
from serried.kernels.records import Array, Bundle, Record, allocate, span
from serried.kernels.scalars import f32, i32, u8, u32
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad_phase import STEP_PAIR_LIMIT, BroadPhase
from serried.systems.collision.contacts import CROSSING, NO_KEY, TOUCHING, WITH_MANIFOLDS, Contacts
from serried.systems.collision.narrow_phase import Candidates, meet
from serried.systems.collision.pair_buffer import Pair
from serried.systems.collision.pieces import CORE, MISSED, Pieces, find_planes, thickness_of
from serried.systems.collision.seams import MOST_SUNK
from serried.systems.collision.shapes import (
    BOX,
    DYNAMIC,
    KIND_MASK,
    KINEMATIC,
    RIGID,
    SENSOR,
    Shapes,
    redirect,
)
from serried.systems.physics.bodies import Bodies, vector_of
from serried.systems.physics.inertia import Spreads
from serried.systems.physics.rigid import Rigids
from serried.systems.transform.components import Transform

_LONG_MOVE = 0.5  # Of the least distance from a shape's centre to its surface.
_OTHER, _MOVER, _WALL = range(3)


class Stop(Record):
    """The first wall in a body's way."""

    share: f32  # How much of its move relative to the wall it keeps.
    wall_motion: Vec3
    wall: u32  # Its `part`, which settles a tie.


class Moves(Bundle):
    slot_of = span(i32)
    roles = span(u8)  # By shape.
    pairs = span(Pair)  # Of a mover and a wall, in either order.
    stops = span(Stop)  # By slot.


@inline
def _slot(shapes: Shapes, moves: Moves, index: int) -> int:
    shape = shapes.records[index]
    return moves.slot_of[shape.entity & INDEX_MASK] if shape.flags & (DYNAMIC | SENSOR) == DYNAMIC else i32(0)


@inline
def _is_long(shift: Vec3, thickness: float) -> bool:
    return dot(shift, shift) > _LONG_MOVE * _LONG_MOVE * thickness * thickness


@kernel
def _count_suspects(bodies: Bodies, begin: int, end: int) -> int:
    """A quick way to rule out most steps. A body's arm is its thickness, or less."""
    suspects = 0
    for slot in range(begin, end):
        suspects += _is_long(vector_of(bodies.shift[slot]), bodies.shift[slot].w)
    return suspects


@kernel
def _assign_roles(shapes: Shapes, bodies: Bodies, moves: Moves, begin: int, end: int) -> int:
    """Returns the number of movers, and gives them the paths that they took."""
    movers = 0
    for index in range(begin, end):
        shape, shift = shapes.records[index], vector_of(bodies.shift[_slot(shapes, moves, index)])
        moves.roles[index] = _OTHER if shape.flags & (DYNAMIC | SENSOR) else _WALL
        if not shape.flags & RIGID and _is_long(shift, shape.radius):
            redirect(shapes, index, shift)
            moves.roles[index], movers = _MOVER, movers + 1
    return movers


@inline
def _offer(stop: Stop, share: float, wall_motion: Vec3, wall: int) -> None:
    if share < stop.share or (share == stop.share and wall < stop.wall):
        stop.share, stop.wall_motion, stop.wall = share, wall_motion, wall


@kernel
def _cut_short(
    shapes: Shapes, candidates: Candidates, bodies: Bodies, moves: Moves, begin: int, end: int
) -> None:
    for at in range(begin, end):
        pair = moves.pairs[at]
        mover, wall = (pair.a, pair.b) if moves.roles[pair.a] == _MOVER else (pair.b, pair.a)
        slot, solid = _slot(shapes, moves, mover), shapes.records[wall]
        wall_motion = solid.velocity * shapes.dt
        if solid.flags & KINEMATIC:
            wall_motion += cross(shapes.spins[wall], shapes.records[mover].centre - solid.centre) * shapes.dt
        motion, stop = vector_of(bodies.shift[slot]) - wall_motion, moves.stops[slot]
        normal, gap, _, _ = meet(
            shapes, wall, mover, NO_KEY, motion, candidates.up, (1.0 + MOST_SUNK) * shapes.slop
        )
        closing, gap = -dot(normal, motion), max(gap, 0.0)
        if closing > gap + 2.0 * shapes.slop:
            _offer(stop, gap / closing, wall_motion, solid.part)


@kernel
def _follow_rigid(
    shapes: Shapes, spreads: Spreads, bodies: Bodies, rigids: Rigids, moves: Moves, begin: int, end: int
) -> int:
    """As `_assign_roles`, for the shapes that their bodies' turns carry along."""
    movers = 0
    for index in range(begin, end):
        shape, slot = shapes.records[index], _slot(shapes, moves, index)
        if shape.flags & RIGID and slot:
            arm = shape.centre - spreads.records[shape.entity & INDEX_MASK].centre
            shift = vector_of(bodies.shift[slot]) + (rotate(rigids.turns[slot], arm) - arm)
            if _is_long(shift, thickness_of(shapes, index)):
                redirect(shapes, index, shift)
                moves.roles[index], movers = _MOVER, movers + 1
    return movers


@kernel
def _cut_cores_short(shapes: Shapes, pieces: Pieces, moves: Moves, begin: int, end: int) -> None:
    """A shape that turns is stopped only once its core strikes, since its corners could have turned away."""
    for at in range(begin, end):
        pair = pieces.pairs[at]
        mover, wall = (pair.a, pair.b) if moves.roles[pair.a] == _MOVER else (pair.b, pair.a)
        motion = (shapes.records[pair.b].velocity - shapes.records[pair.a].velocity) * shapes.dt
        stop, solid = moves.stops[_slot(shapes, moves, mover)], shapes.records[wall]
        for which in range(pieces.starts[at], pieces.starts[at + 1]):
            piece = pieces.records[which]
            closing, gap = -dot(piece.normal, motion), max(piece.gap, 0.0)
            if piece.state < MISSED and closing > gap + _LONG_MOVE * CORE * thickness_of(shapes, mover):
                _offer(stop, gap / closing, solid.velocity * shapes.dt, solid.part)


@inline
def _motion(shapes: Shapes, bodies: Bodies, moves: Moves, index: int) -> Vec3:
    slot = _slot(shapes, moves, index)
    return vector_of(bodies.shift[slot]) if slot else shapes.records[index].velocity * shapes.dt


@kernel
def _confirm_crossings(
    shapes: Shapes,
    candidates: Candidates,
    contacts: Contacts,
    bodies: Bodies,
    moves: Moves,
    begin: int,
    end: int,
) -> None:
    for index in range(begin, end):
        load, pair = contacts.loads[index], candidates.pairs[index]
        if load.flags & CROSSING:
            motion = _motion(shapes, bodies, moves, pair.b) - _motion(shapes, bodies, moves, pair.a)
            contact = contacts.records[index]
            normal, gap = (
                contact.normal * (1.0 if shapes.records[pair.a].entity == contact.a else -1.0),
                contact.gap,
            )
            if not load.flags & WITH_MANIFOLDS:
                normal, gap, _, _ = meet(shapes, pair.a, pair.b, NO_KEY, motion, candidates.up, shapes.slop)
            load.flags |= TOUCHING * (gap + dot(normal, motion) <= 0.0)


class Guard:
    """Both jobs come after the substeps, when the bodies' moves are known."""

    def __init__(self, spreads: Spreads, bodies: Bodies, rigids: Rigids) -> None:
        self._moves, self._broad_phase = Moves(), BroadPhase(STEP_PAIR_LIMIT)
        self._spreads, self._bodies, self._rigids, self._pieces = (
            spreads,
            bodies,
            rigids,
            Pieces(is_sweep=True),
        )

    def stop_at_walls(
        self, shapes: Shapes, candidates: Candidates, slot_of: Array, slots: int, team: Team
    ) -> None:
        moves, bodies = self._moves, self._bodies
        if not (shapes.rigid_count or team.run(_count_suspects, bodies, end=slots, grain=8192)):
            return
        moves.slot_of = slot_of
        moves.reserve(shapes.count, "roles")
        count = team.run(_assign_roles, shapes, bodies, moves, end=shapes.count, grain=4096)
        if shapes.rigid_count:
            count += team.run(
                _follow_rigid,
                shapes,
                self._spreads,
                bodies,
                self._rigids,
                moves,
                end=shapes.count,
                grain=4096,
            )
        if not count:
            return
        movers, walls = (np.flatnonzero(moves.roles[: shapes.count] == role) for role in (_MOVER, _WALL))
        found = self._broad_phase.find_pairs_between(shapes, movers, walls, team)
        if found.count:
            self._stop(shapes, candidates, found.pairs[: found.count], slots, team)

    def _stop(self, shapes: Shapes, candidates: Candidates, pairs: Array, slots: int, team: Team) -> None:
        moves, flags = self._moves, shapes.records["flags"]
        either = flags[pairs["a"]] | flags[pairs["b"]]
        is_simple = (either & RIGID == 0) & (either & KIND_MASK <= BOX)
        moves.update(pairs=pairs[is_simple], stops=allocate(Stop, slots))
        moves.stops["share"] = 1
        if len(moves.pairs):
            _cut_short(shapes, candidates, self._bodies, moves, end=len(moves.pairs))
        if len(others := pairs[~is_simple]):
            find_planes(self._pieces, shapes, others, team)
            _cut_cores_short(shapes, self._pieces, moves, end=len(others))
        cut = np.flatnonzero(moves.stops["share"] < 1)
        share, carried = moves.stops["share"][cut, None], moves.stops["wall_motion"][cut]
        self._bodies.shift[cut, :3] = carried + (self._bodies.shift[cut, :3] - carried) * share
        if shapes.rigid_count:
            self._rigids.turns[cut] = normalize(
                self._rigids.turns[cut] * share + (1 - share) * np.array(Transform.rotation, np.float32)
            )

    def confirm_crossings(
        self,
        shapes: Shapes,
        candidates: Candidates,
        contacts: Contacts,
        bodies: Bodies,
        slot_of: Array,
        team: Team,
    ) -> None:
        """A body that was heading into a sensor touched it, unless something stopped the body short."""
        self._moves.slot_of = slot_of
        team.run(
            _confirm_crossings,
            shapes,
            candidates,
            contacts,
            bodies,
            self._moves,
            end=contacts.count,
            grain=2048,
        )
