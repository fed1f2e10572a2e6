"""Joints on their way from the tables to the solver's batches, and back."""

from __future__ import annotations

from typing import Any

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK, is_living
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import axis_angle, cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import (
    LANES,
    address_in,
    gather,
    highest_bit,
    lane_of,
    prefetch,
    reserve,
    run,
    scratch,
    select,
    span_at,
)
from serried.kernels.records import Record, wide
from serried.kernels.scalars import f32, i64, u8
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.broad.sorting import sort_keys
from serried.systems.collision.contacts.records import (
    CRUSHED,
    DRIVEN,
    LEVEL_SHIFT,
    LEVELS,
    SUNK,
    UNCOLORED,
    UNSOLVED,
)
from serried.systems.collision.geometry.convex import ZERO
from serried.systems.collision.narrow.dispatch import NarrowPhase, place_among_excluded
from serried.systems.collision.scene import blame
from serried.systems.collision.tables import column, layout_of, value_of
from serried.systems.physics.bodies.state import Bodies, inverse_masses, packed, turns_of
from serried.systems.physics.joints.attaching import first_pose
from serried.systems.physics.joints.components import BALL, DISTANCE, IGNORING, MOST_ROWS, SLIDER, WHEEL
from serried.systems.physics.joints.passes import joint_impulse, joint_velocity
from serried.systems.physics.joints.rows import HAS_MOTOR, JOINT_KIND, STRUCTURES, twist_axis, twist_of
from serried.systems.physics.joints.store import (
    OF_MEMORY,
    OF_STATE,
    End,
    Joint,
    JointData,
    JointDef,
    Joints,
    is_attached,
    read_end,
    refresh_joint,
)
from serried.systems.physics.solver.graph import Graph, color_edges, lay_out_colors

# A jointed body turns as if its mass lay at least this share of its lever from its centre.
_LEAST_SIZE = 0.05


class _Raw(Record):
    """What a batch is worked out from."""

    turn_a = wide(Quat)
    turn_b = wide(Quat)
    rest = wide(Quat)
    anchor_a = wide(Vec3)
    anchor_b = wide(Vec3)
    centre_a = wide(Vec3)
    centre_b = wide(Vec3)
    axis = wide(Vec3)
    up = wide(Vec3)
    steering = wide(Quat)


@inline
def _turning_x_onto(way: Any) -> Any:
    x, y, z = normalize(way)
    return normalize(select(x > -0.999999, Quat(0.0, -z, y, 1.0 + x), Quat(0.0, 1.0, 0.0, 0.0)))


@inline
def _attach(definition: JointDef, state: JointData) -> None:
    a, b, state.position = state.ends[0], state.ends[1], 0.0
    state.anchor, state.rest, state.length = first_pose(
        (a.position, a.rotation, a.scale),
        (b.position, b.rotation, b.scale),
        definition.anchor,
        definition.other_anchor,
    )
    for load in range(MOST_ROWS):
        state.loads[load] = 0.0


@inline
def _lever(end: End, anchor: Vec3) -> float:
    arm = anchor * end.scale
    return length(arm if end.owner_at == ZERO else rotate(normalize(end.rotation), arm) - end.owner_at)


@kernel
def _read_joints(joints: Joints, begin: int, end: int) -> int:
    """Returns how many have no dynamic end, or one that sleeps. Bit 32 is for an unusable end."""
    tables, tally = joints.tables, 0
    for at in range(begin, end):
        joint, state, link = (
            joints.records[joints.active.items[at]],
            joints.data[at],
            joints.edges.links[at],
        )
        definition, index = joint.definition, joint.definition.entity & INDEX_MASK
        state.position, state.is_broken = value_of(f32, tables, index, OF_STATE, 0), joint.is_orphan
        state.force, state.torque = (
            value_of(Vec3, tables, index, OF_STATE, 1),
            value_of(Vec3, tables, index, OF_STATE, 2),
        )
        link.a = joint.owners[0] & INDEX_MASK if joint.is_dynamic[0] else DRIVEN
        link.b = joint.owners[1] & INDEX_MASK if joint.is_dynamic[1] else DRIVEN
        is_solved = link.a != link.b and not joint.is_orphan
        link.color = UNSOLVED if not is_solved else UNCOLORED if joints.is_regrouped else joint.color
        joints.edges.keys[at], tally = (
            definition.entity,
            tally + (not is_solved or max(joint.signed[0], joint.signed[1]) >= 0),
        )
        state.velocity, state.stretch, state.level, joints.doubts[at] = 0.0, 0.0, 0, 0
        if joint.is_orphan:
            continue
        for side in range(2):
            entity = definition.b if side else definition.a
            if not read_end(
                joints.scene.tables, state.ends[side], entity, joint.owners[side], joint.is_dynamic[side] != 0
            ):
                tally |= blame(joints.scene, entity) << 32
        state.was_attached = is_attached(tables, definition)
        if state.was_attached:
            state.anchor, state.rest = (
                value_of(Vec3, tables, index, OF_MEMORY, 2),
                value_of(Quat, tables, index, OF_MEMORY, 3),
            )
            state.length, loads = (
                value_of(f32, tables, index, OF_MEMORY, 4),
                column(f32, layout_of(tables, index).column_tables[OF_MEMORY], 5),
            )
            for load in range(MOST_ROWS):
                state.loads[load] = loads[tables.places.row[index] * MOST_ROWS + load]
            state.level = min(value_of(u8, tables, index, OF_MEMORY, 6), LEVELS - 1) * is_solved
            state.stretch = (
                length(state.force) * inverse_masses(joints.scene.tables, link) * joints.compliance
            )
            doubts = (
                SUNK * (state.stretch > 1.0) | CRUSHED * (state.stretch > 5.0) | state.level << LEVEL_SHIFT
            )
            joints.doubts[at] = doubts >> 8
        else:
            _attach(definition, state)
            joints.doubts[at] = SUNK >> 8  # It has yet to show what it bears.
        state.levers[0] = _lever(state.ends[0], definition.anchor)
        state.levers[1] = _lever(
            state.ends[1], select(definition.kind == DISTANCE, definition.other_anchor, state.anchor)
        )
        state.levers[1] += abs(state.position) if definition.kind == SLIDER else 0.0
        if definition.kind == IGNORING:
            state.levers[0], state.levers[1] = 0.0, 0.0
    return tally


@driver
def read_joints(joints: Joints, begin: int, end: int) -> int:
    """At the start of a step. Returns whether their ends are usable."""
    edges, active = joints.edges, joints.active
    for is_again in range(2):
        edges.count = active.count
        reserve(joints, active.count, "data", "doubts")
        reserve(edges, active.count, "links", "keys")
        tally = run(joints.scene.pool, _read_joints, joints, end=active.count, grain=256)
        if tally >> 32 or is_again:
            return not tally >> 32
        # Those may have no more to do, and what moves at one end disturbs a sleeper at the other.
        for at in range(active.count - 1 if tally else -1, -1, -1):
            joint = joints.records[active.items[at]]
            if edges.links[at].color == UNSOLVED or max(joint.signed[0], joint.signed[1]) >= 0:
                refresh_joint(joints, begin=joint.definition.entity & INDEX_MASK)
        if edges.count == active.count:
            break
    return True


@driver
def exclude_jointed(joints: Joints, narrow: NarrowPhase, begin: int, end: int) -> None:
    """Tell the narrow phase which entities are not to meet."""
    size = 4 << highest_bit(joints.active.count + 1)
    reserve(narrow, size, "excluded")
    for at in range(size):
        narrow.excluded[at] = 0
    narrow.excluded_mask, count = size - 1, 0
    for at in range(joints.active.count):
        joint = joints.records[joints.active.items[at]]
        if not (joint.definition.collide or joint.is_orphan) and joint.owners[1] != NO_ENTITY:
            place, key = place_among_excluded(
                narrow, joint.owners[0] & INDEX_MASK, joint.owners[1] & INDEX_MASK
            )
            narrow.excluded[place], count = key, count + 1
    narrow.excluded_mask *= count > 0


@inline
def _deal(graph: Graph, joints: Joints, colors: int, is_listing: bool) -> None:
    """Each colour starts a new batch for each structure. `next_place` is its cursor."""
    edges, cursors, structures = joints.edges, graph.next_place, graph.last_place
    for at in range(edges.count):
        index = joints.sorter.order[at]
        color, structure = edges.links[index].color, joints.sorter.keys[index]
        if color != UNSOLVED:
            place = cursors[color] + (-cursors[color] % LANES if structures[color] != structure else 0)
            cursors[color], structures[color] = place + 1, structure
            if is_listing:
                edges.by_place[place], joints.records[joints.active.items[index]].color = (
                    index,
                    color % colors,
                )


@driver
def place_joints(graph: Graph, joints: Joints, begin: int, end: int) -> None:
    """Colours and lanes follow from the joints and their levels alone, so they last until those change."""
    edges, count = joints.edges, joints.edges.count
    for at in range(count if graph.top or joints.top else 0):
        joint, level = joints.records[joints.active.items[at]], i64(edges.levels[at]) if graph.top else 0
        joints.is_regrouped, joint.level = joints.is_regrouped | (joint.level != level), level
    joints.top = graph.top
    if not count:
        joints.is_regrouped = lay_out_colors(graph, edges, 0)
    elif joints.is_regrouped:
        colors = color_edges(graph, edges)
        reserve(joints.sorter, count, "keys")
        for at in range(count):
            joint = joints.records[joints.active.items[at]]
            joints.sorter.keys[at], joint.level = joint.definition.structure, joint.level * (graph.top > 0)
        sort_keys(joints.sorter, begin=STRUCTURES, end=count)
        for color in range(colors * (graph.top + 1)):
            graph.next_place[color] = 0
        _deal(graph, joints, colors, False)
        for color in range(colors * (graph.top + 1)):
            graph.sizes[color] = graph.next_place[color]
        lanes = LANES * lay_out_colors(graph, edges, colors)
        reserve(edges, lanes, "by_place")
        reserve(joints.batches, lanes // LANES, "records")
        for place in range(lanes):
            edges.by_place[place] = -1
        _deal(graph, joints, colors, True)
        joints.is_regrouped = False


@kernel
def note_strains(bodies: Bodies, joints: Joints, begin: int, end: int) -> None:
    """On one thread, since a body may have many joints."""
    for at in range(begin, end):
        link, state = joints.edges.links[at], joints.data[at]
        force = length(state.force) if state.was_attached else 0.0
        for side in range(2 if link.color != UNSOLVED else 0):
            slot, lever = link.b if side else link.a, state.levers[side]
            limits, size = bodies.limits[slot], max(_LEAST_SIZE * lever, bodies.slop)
            bodies.limits[slot] = Vec4(0.0, 0.0, max(limits.z, lever * force), max(limits.w, size * size))


@inline
def _centre(bodies: Bodies, joint: Joint, end: End, side: int, slot: int) -> Vec3:
    """From the entity's origin to its centre of mass. A kinematic one's slot learns its motion here."""
    if joint.is_dynamic[side]:
        # One that has been despawned since the step began has not been weighed.
        return end.owner_at + (
            bodies.inertias[joint.owners[side] & INDEX_MASK].arm if bodies.linear[slot].w else ZERO
        )
    bodies.linear[slot], bodies.angular[slot] = packed(end.linear, 0.0), packed(end.angular, 0.0)
    return end.owner_at


@kernel
def fill_joints(bodies: Bodies, joints: Joints, begin: int, end: int) -> None:
    """By batch: copy each lane in, and then work out the rest for all at once."""
    raw, by_place, last = scratch(_Raw, 1)[0], joints.edges.by_place, end * LANES - 1
    for at in range(begin, end):
        batch = joints.batches.records[at]
        for lane in range(LANES):
            ahead = max(by_place[min(at * LANES + lane + LANES, last)], 0)
            prefetch(joints.data, ahead)
            prefetch(joints.records, joints.active.items[ahead])
            is_used = by_place[at * LANES + lane] >= 0
            index = by_place[at * LANES + lane * is_used]
            joint, state, link = (
                joints.records[joints.active.items[index]],
                joints.data[index],
                joints.edges.links[index],
            )
            definition, a, b, slot_a, slot_b = (
                joint.definition,
                state.ends[0],
                state.ends[1],
                link.a * is_used,
                link.b * is_used,
            )
            one, other, batch.a[lane], batch.b[lane] = (
                bodies.responses[slot_a],
                bodies.responses[slot_b],
                slot_a,
                slot_b,
            )
            batch.linear_a[lane], batch.diagonal_a[lane], batch.products_a[lane] = (
                one.linear,
                one.diagonal,
                one.products,
            )
            batch.linear_b[lane], batch.diagonal_b[lane], batch.products_b[lane] = (
                other.linear,
                other.diagonal,
                other.products,
            )
            raw.turn_a[lane], raw.turn_b[lane], raw.rest[lane], raw.axis[lane] = (
                a.rotation,
                b.rotation,
                state.rest,
                definition.axis,
            )
            raw.anchor_a[lane] = definition.anchor * a.scale
            raw.anchor_b[lane] = (
                select(definition.kind == DISTANCE, definition.other_anchor, state.anchor) * b.scale
            )
            raw.centre_a[lane], raw.centre_b[lane] = (
                _centre(bodies, joint, a, 0, link.a),
                _centre(bodies, joint, b, 1, link.b),
            )
            batch.apart[lane], batch.position[lane], batch.structure = (
                a.position - b.position,
                state.position,
                definition.structure,
            )
            impulses = span_at(f32, address_in(batch.impulses, 0), MOST_ROWS * LANES)
            for load in range(MOST_ROWS):
                impulses[load * LANES + lane] = state.loads[load] * bodies.substep
            if definition.kind == WHEEL:
                raw.up[lane], raw.steering[lane] = definition.up, axis_angle(definition.up, definition.steer)
            if definition.structure > JOINT_KIND:
                batch.free.error[lane] = joint.effort * bodies.substep * is_used
                batch.motor_speed[lane], batch.motor_force[lane] = (
                    definition.motor_speed,
                    definition.motor_force,
                )
                batch.target[lane] = (
                    state.length
                    if definition.kind == DISTANCE and definition.target < 0.0
                    else definition.target
                )
                batch.stiffness[lane], batch.damping[lane] = definition.stiffness, definition.damping
                batch.low[lane], batch.high[lane], batch.swing[lane] = (
                    definition.low,
                    definition.high,
                    definition.swing,
                )
        turn_a, turn_b, onto_axis = normalize(raw.turn_a), normalize(raw.turn_b), _turning_x_onto(raw.axis)
        batch.arm_a, batch.arm_b = (
            rotate(turn_a, raw.anchor_a) - raw.centre_a,
            rotate(turn_b, raw.anchor_b) - raw.centre_b,
        )
        batch.apart += raw.centre_a - raw.centre_b
        if batch.structure & JOINT_KIND == WHEEL:
            batch.track, turn_b = turn_b * _turning_x_onto(raw.up), turn_b * raw.steering
        batch.frame_a, batch.frame_b = turn_a * onto_axis, turn_b * normalize(raw.rest) * onto_axis
        if batch.structure & (JOINT_KIND | HAS_MOTOR) == BALL | HAS_MOTOR:
            batch.motor_speed = rotate(inverse(onto_axis), batch.motor_speed)
        batch.count = batch.held = batch.is_laid_out = 0


@kernel
def drain_joints(bodies: Bodies, joints: Joints, begin: int, end: int) -> None:
    """By batch: the forces that they bore."""
    per_second = 1.0 / bodies.substep
    for at in range(begin, end):
        batch = joints.batches.records[at]
        for lane in range(LANES if at + 1 < end else 0):
            prefetch(joints.data, max(joints.edges.by_place[(at + 1) * LANES + lane], 0))
        impulse, moment, _ = joint_impulse(batch)
        if batch.structure == BALL:
            frame_a, frame_b = (
                turns_of(bodies, batch.a) * batch.frame_a,
                turns_of(bodies, batch.b) * batch.frame_b,
            )
            batch.position = twist_of(inverse(frame_b) * frame_a, batch.position)
            spin = gather(bodies.angular, batch.a)[0] - gather(bodies.angular, batch.b)[0]
            velocity = dot(twist_axis(frame_a, frame_b), spin)
        else:
            velocity = joint_velocity(bodies, batch)
        torque = (moment - cross(rotate(turns_of(bodies, batch.a), batch.arm_a), impulse)) * per_second
        impulses = span_at(f32, address_in(batch.impulses, 0), MOST_ROWS * LANES)
        for lane in range(LANES):
            if joints.edges.by_place[at * LANES + lane] >= 0:
                state = joints.data[joints.edges.by_place[at * LANES + lane]]
                state.position, state.force, state.torque = (
                    batch.position[lane],
                    lane_of(impulse, lane) * per_second,
                    lane_of(torque, lane),
                )
                state.velocity = velocity[lane]
                for load in range(MOST_ROWS):
                    state.loads[load] = impulses[load * LANES + lane] * per_second


@kernel
def write_joints(joints: Joints, begin: int, end: int) -> int:
    """Keep their states. Returns how many have broken, or lost an end."""
    tables, broken = joints.tables, 0
    for at in range(begin, end):
        definition, state = joints.records[joints.active.items[at]].definition, joints.data[at]
        # A system between the phases may have despawned it.
        if not (
            is_living(tables.places, definition.entity)
            and layout_of(tables, definition.entity & INDEX_MASK).column_tables[OF_STATE]
        ):
            state.is_broken = False
        elif not state.is_broken:
            column_tables, row = (
                layout_of(tables, definition.entity & INDEX_MASK).column_tables,
                tables.places.row[definition.entity & INDEX_MASK],
            )
            report, memory = column_tables[OF_STATE], column_tables[OF_MEMORY]
            column(f32, report, 0)[row], column(u8, report, 3)[row] = state.position, True
            column(Vec3, report, 1)[row], column(Vec3, report, 2)[row] = state.force, state.torque
            if not state.was_attached:
                column(i64, memory, 0)[row], column(i64, memory, 1)[row] = definition.a, definition.b
                column(Vec3, memory, 2)[row], column(Quat, memory, 3)[row] = state.anchor, state.rest
                column(f32, memory, 4)[row] = state.length
            for load in range(MOST_ROWS):
                column(f32, memory, 5)[row * MOST_ROWS + load] = state.loads[load]
            column(f32, report, 4)[row], column(u8, memory, 6)[row] = state.velocity, state.level
            state.is_broken = (
                length(state.force) > definition.break_force or length(state.torque) > definition.break_torque
            )
        broken += state.is_broken
    return broken
