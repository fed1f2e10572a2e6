"""Joints on their way from the tables to the solver and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs.editor import rejected
from serried.ecs.errors import InvalidValue, StaleEntityError
from serried.ecs.field_types import EntityId
from serried.ecs.fields import Rejection
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, entity_name
from serried.ecs.query import Query
from serried.ecs.schema import schema_of
from serried.ecs.terms import Read, any_of, read_if_present
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, inverse, length, normalize, rotate
from serried.kernels.primitives import maximum, select
from serried.kernels.records import Array, Bundle, Record, fixed, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.components import Asleep, Body, Group
from serried.systems.collision.contacts import UNCOLOURED, UNSOLVED, Edges, Link
from serried.systems.collision.diagnosis import fault_among
from serried.systems.collision.parts import Owners
from serried.systems.collision.shapes import Shapes
from serried.systems.physics.bodies import Bodies, packed
from serried.systems.physics.inertia import ROUND, TURNING, Spreads
from serried.systems.physics.joint_passes import Rigging, total
from serried.systems.physics.joint_rows import Tie
from serried.systems.physics.joints import (
    BALL,
    DISTANCE,
    JOINTS,
    MOST_ROWS,
    SLIDER,
    JointBroken,
    JointMemory,
    JointState,
)
from serried.systems.physics.rigid import Rigids
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

# A jointed body turns as if its mass lay at least this share of its lever from its centre.
_LEAST_SIZE = 0.05
_KEPT = JointState, JointMemory
_TERMS = EntityId, Read[JointState], Read[JointMemory], any_of(*JOINTS), *read_if_present(*JOINTS)
_RENAMED = {"motor_torque": "motor_force", "length": "target"}
_ABSENT = {"axis": (1, 0, 0), "low": -math.inf, "high": math.inf, "swing": math.inf}


class End(Record):
    """One of a joint's two entities, in the world's frame."""

    position: Vec3
    rotation: Quat
    scale: Vec3
    linear: Vec3  # If it is kinematic.
    angular: Vec3
    owner_at: Vec3  # From it to its owner, if it is a part.
    index: i32  # The owner's, or -1 unless it is dynamic and awake.


class Kept(Record):
    """A `JointState` and a `JointMemory`."""

    a: i64
    b: i64
    position: f32
    force: Vec3
    torque: Vec3
    attached: i32
    anchor: Vec3
    rest: Quat
    length: f32
    loads = fixed(f32, MOST_ROWS)


class Fittings(Bundle):
    ends = span(End)  # Two for each joint.
    states = span(Kept)


@inline
def _arm(spreads: Spreads, bodies: Bodies, end: End, slot: int) -> Vec3:
    """From the entity's origin to its centre of mass. A kinematic one's slot learns its motion here."""
    if end.index >= 0:
        return end.owner_at + spreads.records[end.index].arm
    bodies.linear[slot], bodies.angular[slot] = packed(end.linear, 0.0), packed(end.angular, 0.0)
    return end.owner_at


@kernel
def rig_up(
    fittings: Fittings, edges: Edges, spreads: Spreads, bodies: Bodies, rigging: Rigging, begin: int, end: int
) -> None:
    for index in range(begin, end):
        tie, state, rig, link = (
            rigging.ties[index],
            fittings.states[index],
            rigging.rigs[index],
            edges.links[index],
        )
        a, b = fittings.ends[2 * index], fittings.ends[2 * index + 1]
        turn_a, turn_b = normalize(a.rotation), normalize(b.rotation)
        anchor_a, other = rotate(turn_a, tie.anchor * a.scale), rotate(turn_b, tie.other_anchor * b.scale)
        if not state.attached:
            from_b = (a.position - b.position) + anchor_a
            state.anchor = rotate(inverse(turn_b), from_b) * b.scale / maximum(b.scale * b.scale, 1e-30)
            state.rest, state.length, state.position = inverse(turn_b) * turn_a, length(from_b - other), 0.0
            state.a, state.b, state.attached = tie.a, tie.b, 1
            for load in range(MOST_ROWS):
                state.loads[load] = 0.0
        if link.colour == UNSOLVED:
            continue
        centre_a, centre_b = _arm(spreads, bodies, a, link.a), _arm(spreads, bodies, b, link.b)
        anchor_b = other if tie.kind == DISTANCE else rotate(turn_b, state.anchor * b.scale)
        rig.a, rig.b, rig.arm_a, rig.arm_b = link.a, link.b, anchor_a - centre_a, anchor_b - centre_b
        rig.apart = (a.position - b.position) + (centre_a - centre_b)
        x, y, z = normalize(tie.axis)
        onto_axis = normalize(select(x > -0.999999, Quat(0.0, -z, y, 1.0 + x), Quat(0.0, 1.0, 0.0, 0.0)))
        rig.frame_a, rig.frame_b = turn_a * onto_axis, turn_b * normalize(state.rest) * onto_axis
        rig.motor_speed = rotate(inverse(onto_axis), tie.motor_speed) if tie.kind == BALL else tie.motor_speed
        rig.target = state.length if tie.kind == DISTANCE and tie.target < 0.0 else tie.target
        rig.position, rig.count, rig.held = state.position, 0, 0
        for load in range(MOST_ROWS):
            rig.impulses[load] = state.loads[load] * bodies.substep


@inline
def _lever(fittings: Fittings, tie: Tie, at: int) -> float:
    """From the origin of an end's owner to where the joint pulls."""
    side, a, state = fittings.ends[at], fittings.ends[at & ~1], fittings.states[at >> 1]
    anchor = select(at & 1 == 0, tie.anchor, select(tie.kind == DISTANCE, tie.other_anchor, state.anchor))
    arm = rotate(normalize(side.rotation), anchor * side.scale)
    if at & 1 and tie.kind != DISTANCE and not state.attached:
        arm = a.position - side.position + rotate(normalize(a.rotation), tie.anchor * a.scale)
    travel = abs(state.position) if tie.kind == SLIDER and at & 1 and state.attached else 0.0
    return length(arm - side.owner_at) + travel


@kernel
def note_strains(
    shapes: Shapes, fittings: Fittings, spreads: Spreads, rigging: Rigging, begin: int, end: int
) -> None:
    """On one thread. It also has jointed spheres turned substep by substep."""
    for at in range(2 * end):
        if fittings.ends[at].index >= 0:
            spread = spreads.records[fittings.ends[at].index]
            spread.strain = spread.least_inertia = 0.0
    for at in range(2 * end):
        side, state = fittings.ends[at], fittings.states[at >> 1]
        if side.index >= 0:
            lever = _lever(fittings, rigging.ties[at >> 1], at)
            spread, sort = spreads.records[side.index], spreads.sorts[side.index]
            spread.strain = max(spread.strain, lever * length(state.force) if state.attached else 0.0)
            least_size = max(_LEAST_SIZE * lever, shapes.slop)
            spread.least_inertia = max(spread.least_inertia, least_size * least_size)
            spreads.sorts[side.index] = TURNING if sort == ROUND else sort


@kernel
def unrig(
    fittings: Fittings, edges: Edges, bodies: Bodies, rigids: Rigids, rigging: Rigging, begin: int, end: int
) -> None:
    for index in range(begin, end):
        if edges.links[index].colour != UNSOLVED:
            state, rig = fittings.states[index], rigging.rigs[index]
            impulse, moment, _ = total(rig, rig.impulses)
            state.position, state.force = rig.position, impulse / bodies.substep
            state.torque = (moment - cross(rotate(rigids.turns[rig.a], rig.arm_a), impulse)) / bodies.substep
            for load in range(MOST_ROWS):
                state.loads[load] = rig.impulses[load] / bodies.substep


class JointTables:
    """A step's joints, in no order. It keeps nothing that affects a result."""

    def __init__(self) -> None:
        self._query: Query[Any] | None = None
        self.rigging, self.fittings, self.edges = Rigging(), Fittings(), Edges(count=0)
        self._orphans: list[tuple[Array, Array]] = []  # Ties and states that have lost an end.
        # What each joint's two entities move with, as (n, 2): themselves, or for parts, their owners.
        self.pairs = np.zeros((0, 2), np.int64)
        self._sound = b""  # The ties that last passed the checks.

    @property
    def is_in_use(self) -> bool:
        return bool(self.edges.count or self._orphans)

    def collect(self, world: World) -> None:
        """It raises for a joint that cannot be, and changes nothing."""
        self._query = self._query or world.query(*_TERMS)
        chunks, self._orphans = [_chunk(*views) for views in self._query], []
        if chunks or self.edges.count:
            ties, states = (
                np.concatenate([np.zeros(0, np.uint8), *(each[at].view(np.uint8) for each in chunks)]).view(
                    kind.dtype
                )
                for at, kind in enumerate((Tie, Kept))
            )
            # Past the two ids, a state is floats, and a flag that reads as one.
            numbers = states.view(np.float32).reshape(-1, Kept.dtype.itemsize // 4)[:, 4:]
            if (raw := ties.tobytes()) != self._sound or not np.isfinite(numbers).all():
                _check_values(world, ties)
                self._sound = raw
            is_whole = _have_both_ends(world, ties, states)
            if not is_whole.all():
                self._orphans = [(ties[~is_whole], states[~is_whole])]
                ties, states = ties[is_whole], states[is_whole]
            self.rigging.ties, self.fittings.states, self.edges.count = ties, states, len(ties)
            self._find_ends(world)

    def _find_ends(self, world: World) -> None:
        """Where each joint's entities are, and which of them it can move."""
        self.pairs = np.stack([self.rigging.ties["a"], self.rigging.ties["b"]], axis=1)
        ids = self.pairs.reshape(-1)
        ends = self.fittings.ends = np.zeros(len(ids), End.dtype)
        ends["rotation"], ends["scale"], ends["index"] = Transform.rotation, 1, -1
        rows = np.flatnonzero(ids != NO_ENTITY)
        ids = ids[rows]
        for name, column in vars(world_transform(world, ids)).items():
            if not np.isfinite(column).all():
                raise fault_among(world, ids)
            ends[name][rows] = column
        if (
            is_part := world.has(ids, Parent) & ~world.has(ids, Velocity) & ~world.is_enabled(ids, Group)
        ).any():
            ids[is_part] = Owners(world, ids[is_part]).of(ids[is_part])
            self.pairs.reshape(-1)[rows] = ids
            ends["owner_at"][rows] = world_transform(world, ids).position - ends["position"][rows]
        moves = (
            world.is_enabled(ids, Velocity)
            & world.is_enabled(ids, Transform)
            & ~world.is_enabled(ids, Asleep)
        )
        is_dynamic = moves & world.is_enabled(ids, Body)
        ends["index"][rows[is_dynamic]] = ids[is_dynamic] & INDEX_MASK
        if (is_kinematic := moves & ~is_dynamic).any():
            for name, column in vars(world.read(ids[is_kinematic], Velocity)).items():
                ends[name][rows[is_kinematic]] = column
        links = np.zeros(self.edges.count, Link.dtype)
        links["a"], links["b"] = ends["index"][::2], ends["index"][1::2]
        links["colour"] = np.where(links["a"] != links["b"], UNCOLOURED, UNSOLVED)
        self.edges.update(links=links, keys=self.rigging.ties["entity"].copy())

    def store(self, world: World) -> None:
        """Keep the joints' states, and take away those that broke or lost an end."""
        ties, states = self.rigging.ties, self.fittings.states
        if len(ties):
            is_there = world.is_alive(ties["entity"])  # A system between the phases may have despawned one.
            is_there[is_there] = world.has(ties["entity"][is_there], JointState)
            ties, states = (ties, states) if is_there.all() else (ties[is_there], states[is_there])
            fields = {name: states[name] for name in Kept.kinds} | {"attached": states["attached"] != 0}
            reported = JointState(*(fields.pop(each.name) for each in schema_of(JointState).fields))
            world.write(ties["entity"], reported, JointMemory(**fields))
            force, torque = (
                np.linalg.norm(states[name].astype(np.float64), axis=1) for name in ("force", "torque")
            )
            if (breaks := (force > ties["break_force"]) | (torque > ties["break_torque"])).any():
                self._orphans.append((ties[breaks], states[breaks]))
        while self._orphans:
            _remove(world, *self._orphans.pop())


def _remove(world: World, ties: Array, states: Array) -> None:
    order = ties["entity"].argsort()
    order = order[world.is_alive(ties["entity"][order])]
    ties, states = ties[order], states[order]
    ids = ties["entity"]
    world.send(JointBroken(ids, ties["b"], states["force"], states["torque"]), to=ties["a"])
    world.remove(ids, *JOINTS, *_KEPT)
    world.despawn(np.intersect1d(ids, _bare(world)))


def _bare(world: World) -> Array:
    """The entities with no component at all."""
    return np.concatenate([np.zeros(0, np.int64), *(t.ids for t in world._store.tables if not t.schemas)])


def _chunk(ids: Array, state: Any, memory: Any, *joints: Any) -> tuple[Array, Array]:
    (kind, joint), *others = ((kind, view) for kind, view in enumerate(joints) if view is not None)
    if others:
        raise InvalidValue(f"entity {entity_name(ids[0])} has several joints; give each an entity of its own")
    ties, states = np.zeros(len(ids), Tie.dtype), np.zeros(len(ids), Kept.dtype)
    ties["entity"], ties["kind"] = ids, kind
    for name, value in _ABSENT.items():
        ties[name] = value
    for field in schema_of(JOINTS[kind]).fields:
        column, target = getattr(joint, field.name), ties[_RENAMED.get(field.name, field.name)]
        target[...] = column if column.ndim == target.ndim else column[:, None]
    for view in state, memory:
        for field in view.__schema__.fields:
            states[field.name] = getattr(view, field.name)
    ties["a"] = np.where(ties["a"] == NO_ENTITY, ids, ties["a"])
    states["attached"] &= (states["a"] == ties["a"]) & (states["b"] == ties["b"])
    return ties, states


def _named(ties: Array, is_bad: Array) -> str:
    tie = ties[is_bad.argmax()]
    return f"entity {entity_name(tie['entity'])}: {JOINTS[tie['kind']].__name__}"


def _check_values(world: World, ties: Array) -> None:
    """A system may have written anything in place."""
    for kind in *JOINTS, *_KEPT:
        ids = ties["entity"][world.has(ties["entity"], kind)]
        values = world.read(ids, kind)
        try:
            for field in schema_of(kind).fields:
                field.convert(getattr(values, field.name), len(ids))
        except Rejection as rejection:
            raise rejected(rejection, ids) from None
    faults = {
        "ties an entity to itself": ties["a"] == ties["b"],
        "has an `axis` of zero": ~(abs(ties["axis"]) > 1e-15).any(axis=1),
        "has `low` above `high`": (ties["low"] > ties["high"])
        | (ties["low"] > 1e30)
        | (ties["high"] < -1e30),
    }
    for reason, is_bad in faults.items():
        if is_bad.any():
            raise InvalidValue(f"{_named(ties, is_bad)} {reason}")


def _have_both_ends(world: World, ties: Array, states: Array) -> Array:
    is_alive = {"a": world.is_alive(ties["a"]), "b": world.is_alive(ties["b"]) | (ties["b"] == NO_ENTITY)}
    for end, alive in is_alive.items():
        if (is_bad := ~alive & (states["attached"] == 0)).any():
            dead = entity_name(ties[end][is_bad.argmax()])
            raise StaleEntityError(f"{_named(ties, is_bad)}.{end} is {dead}, which is not a living entity")
    return is_alive["a"] & is_alive["b"]
