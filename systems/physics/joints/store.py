"""The record that is kept of each joint, and which of them a step has to look at."""

from __future__ import annotations

import math

import numpy as np

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK, column_at, copy_cell, is_living, schema_of
from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import (
    address_of_record,
    clear_record,
    copy_record,
    extend,
    lowest_bit,
    scratch,
    walking,
)
from serried.kernels.records import Record, Workspace, fixed, offset_of, pointer, span
from serried.kernels.scalars import f32, i32, i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.broad.sorting import Sorter
from serried.systems.collision.components import MAX_FORCE
from serried.systems.collision.contacts.records import Edges
from serried.systems.collision.geometry.convex import ZERO, is_finite, is_rotation
from serried.systems.collision.lists import Nodes, SparseSet, is_listed, link, set_listed, unlink
from serried.systems.collision.scene import (
    OF_ASLEEP,
    OF_BODY,
    OF_VELOCITY,
    CollisionScene,
    hashed,
    is_awake_mover,
    is_carried,
    mixed,
    owner_of,
    touch,
)
from serried.systems.collision.tables import TableLayouts, column, enabled_of, layout_of, value_of, world_pose
from serried.systems.physics.joints.components import JOINTS, MOST_ROWS, JointEffort, JointMemory, JointState
from serried.systems.physics.joints.rows import (
    HAS_EFFORT,
    HAS_LIMIT,
    HAS_MOTOR,
    HAS_SPRING,
    HAS_SWING,
    IS_ROD,
    UNLIMITED,
    JointBatches,
)
from serried.systems.transform.components import Transform

# What `Joints.tables` numbers. The kinds of joint follow.
JOINT_SCHEMAS = tuple(map(schema_of, (Transform, JointState, JointMemory, JointEffort, *JOINTS)))
OF_STATE, OF_MEMORY, _OF_EFFORT, _OF_JOINTS = 1, 2, 3, 4
_RENAMED = {"motor_torque": "motor_force", "length": "target"}
_MOST_FIELDS = 18


class JointDef(Record):
    """A joint of any kind, as its component has it."""

    entity: i64
    a: i64
    b: i64
    kind: i32
    collide: i32
    anchor: Vec3
    other_anchor: Vec3
    axis: Vec3
    low: f32
    high: f32
    swing: f32
    up: Vec3
    steer: f32
    motor_speed: Vec3  # All but a ball joint use x alone.
    motor_force: f32
    stiffness: f32
    damping: f32
    target: f32
    break_force: f32
    break_torque: f32
    structure: i32


class Joint(Record):
    definition: JointDef
    digest: i64  # Of the definition that last passed the checks.
    owners = fixed(i64, 2)  # What its two entities move with, or `NO_ENTITY`.
    is_dynamic = fixed(i32, 2)  # Whether each is dynamic and awake.
    signed = fixed(i32, 2)  # The index of each owner that is asleep, or -1.
    signature: i64  # What it has added to their `CollisionScene.sums`.
    effort: f32
    color: i32
    level: i32  # For which its lane was chosen.
    is_orphan: i32  # One of its entities is gone.


class End(Record):
    """One of a joint's two entities, in the world's frame."""

    position: Vec3
    rotation: Quat
    scale: Vec3
    linear: Vec3  # If it is kinematic.
    angular: Vec3
    owner_at: Vec3  # From it to its owner, if it is a part.


class JointData(Record):
    """A joint within a step: its ends, its `JointState` and its `JointMemory`."""

    ends = fixed(End, 2)
    levers = fixed(f32, 2)  # From the origin of each end's owner to where the joint pulls.
    position: f32
    velocity: f32
    force: Vec3
    torque: Vec3
    was_attached: i32
    anchor: Vec3
    rest: Quat
    length: f32
    loads = fixed(f32, MOST_ROWS)
    is_broken: i32
    stretch: (
        f32  # How far its last force would open it with no extra substeps, as a share of what is allowed.
    )
    level: i32


_DEFINITION_WORDS, _END_WORDS = JointDef.dtype.itemsize // 4, End.dtype.itemsize // 4


class _Reading(Record):
    """How to read one kind of joint: the defaults, and each field's size and its offset in a `JointDef`."""

    blank: JointDef
    count: i64
    offsets = fixed(i32, _MOST_FIELDS)
    sizes = fixed(i32, _MOST_FIELDS)


class Joints(Workspace):
    """It keeps nothing that affects a result."""

    scene = pointer(CollisionScene)
    tables = pointer(TableLayouts)
    readings = span(_Reading)
    slot_of = span(i32)  # By entity index, or -1.
    records = span(
        Joint
    )  # By slot. The nodes of `CollisionScene.attached` are twice these, plus one for `b`.
    slot_count: i64
    spare = pointer(SparseSet)
    unchecked = pointer(SparseSet)  # Those that Python has to check before a step.
    active = pointer(SparseSet)  # Those with an end that can move, or that are yet to be attached.
    is_regrouped: i64  # Whether those have to be coloured again.
    top: i64  # The highest level in the last step.
    compliance: f32  # `JointData.stretch` for each unit of acceleration that it bears.
    # By place among the active ones.
    data = span(JointData)
    doubts = span(u8)  # The high byte of the flags that a contact in its state would have.
    edges = pointer(Edges)
    sorter = pointer(Sorter)
    batches = pointer(JointBatches)


def new_joints(scene: CollisionScene) -> Joints:
    readings = np.zeros(len(JOINTS), _Reading.dtype)
    unlimited = dict.fromkeys(("high", "swing", "break_force", "break_torque"), math.inf)
    for name, value in {"axis": (1, 0, 0), "up": (0, 1, 0), "low": -math.inf, **unlimited}.items():
        readings["blank"][name] = value
    for reading, kind in zip(readings, JOINTS, strict=True):
        reading["count"] = len(fields := schema_of(kind).fields)
        reading["offsets"][: len(fields)] = [
            offset_of(JointDef, _RENAMED.get(each.name, each.name)) for each in fields
        ]
        reading["sizes"][: len(fields)] = [each.type.size for each in fields]
    joints = Joints(
        scene=scene,
        tables=TableLayouts(),
        readings=readings,
        spare=SparseSet(),
        unchecked=SparseSet(),
        active=SparseSet(),
    )
    joints.update(edges=Edges(), sorter=Sorter(), batches=JointBatches())
    return joints


@inline
def _structure(definition: JointDef) -> int:
    if definition.stiffness > UNLIMITED:
        return definition.kind | IS_ROD
    structure = (
        definition.kind
        | HAS_SPRING * (definition.stiffness + definition.damping > 0.0)
        | HAS_MOTOR * (definition.motor_force > 0.0)
    )
    return (
        structure
        | HAS_LIMIT * (definition.low > -UNLIMITED or definition.high < UNLIMITED)
        | HAS_SWING * (definition.swing < math.pi)
    )


@inline
def _read_definition(joints: Joints, definition: JointDef, index: int, kind: int) -> None:
    tables, reading = joints.tables, joints.readings[kind]
    column_table, row = layout_of(tables, index).column_tables[_OF_JOINTS + kind], tables.places.row[index]
    copy_record(reading.blank, definition)
    for at in range(reading.count):
        size = i64(reading.sizes[at])
        copy_cell(
            column_at(column_table, at) + row * size,
            address_of_record(definition) + reading.offsets[at],
            size,
        )
    definition.entity, definition.kind = tables.places.live[index], kind
    definition.a, definition.structure = (
        definition.entity if definition.a == NO_ENTITY else definition.a,
        _structure(definition) | HAS_EFFORT * (enabled_of(tables, index) >> _OF_EFFORT & 1),
    )


@inline
def is_attached(tables: TableLayouts, definition: JointDef) -> bool:
    index = definition.entity & INDEX_MASK
    is_same = (
        value_of(i64, tables, index, OF_MEMORY, 0) == definition.a
        and value_of(i64, tables, index, OF_MEMORY, 1) == definition.b
    )
    return is_same and value_of(u8, tables, index, OF_STATE, 3) != 0


@inline
def read_end(tables: TableLayouts, end: End, entity: int, owner: int, is_dynamic: bool) -> bool:
    """Returns whether it is usable."""
    index, owner, end.linear, end.angular, end.owner_at = (
        entity & INDEX_MASK,
        owner & INDEX_MASK,
        ZERO,
        ZERO,
        ZERO,
    )
    if entity == NO_ENTITY:
        end.position, end.rotation, end.scale = ZERO, Quat(0.0, 0.0, 0.0, 1.0), Vec3(1.0, 1.0, 1.0)
        return True
    end.position, end.rotation, end.scale = world_pose(tables, index)
    if owner != index:
        end.owner_at = world_pose(tables, owner)[0] - end.position
    if not is_dynamic and is_awake_mover(enabled_of(tables, owner)):
        end.linear, end.angular = (
            value_of(Vec3, tables, owner, OF_VELOCITY, 0),
            value_of(Vec3, tables, owner, OF_VELOCITY, 1),
        )
    return is_finite(end.position + end.scale) and is_rotation(end.rotation)


@inline
def _is_state_finite(tables: TableLayouts, index: int) -> bool:
    total = (
        value_of(Vec3, tables, index, OF_STATE, 1) * 0.0 + value_of(Vec3, tables, index, OF_STATE, 2) * 0.0
    )
    total += (
        value_of(Vec3, tables, index, OF_MEMORY, 2) * 0.0 + value_of(f32, tables, index, OF_STATE, 0) * 0.0
    )
    rest, loads = (
        value_of(Quat, tables, index, OF_MEMORY, 3),
        column(f32, layout_of(tables, index).column_tables[OF_MEMORY], 5),
    )
    for load in range(MOST_ROWS):
        total += loads[tables.places.row[index] * MOST_ROWS + load] * 0.0
    return is_finite(total + dot(rest, rest) + value_of(f32, tables, index, OF_MEMORY, 4))


@inline
def _sign(scene: CollisionScene, joint: Joint, factor: int) -> None:
    for side in range(2):
        if joint.signed[side] >= 0:
            scene.sums[joint.signed[side]] += factor * joint.signature
            touch(scene, joint.signed[side])


@inline
def _look_at_ends(joints: Joints, joint: Joint, slot: int) -> bool:
    """Returns whether one of them can move."""
    scene, tables, end, can_move = joints.scene, joints.scene.tables, scratch(End, 1)[0], False
    for side in range(2):
        entity, owner, enabled = joint.definition.b if side else joint.definition.a, NO_ENTITY, 0
        if is_living(tables.places, entity):
            link(scene.attached, entity & INDEX_MASK, 2 * slot + side)
            owner = tables.places.live[owner_of(tables, entity & INDEX_MASK)]
            enabled, can_move = (
                enabled_of(tables, owner & INDEX_MASK),
                can_move or is_carried(tables, entity & INDEX_MASK),
            )
        joint.is_orphan |= owner == NO_ENTITY and entity != NO_ENTITY
        is_dynamic = is_awake_mover(enabled) and enabled >> OF_BODY & 1 != 0
        joints.is_regrouped |= joint.owners[side] != owner or joint.is_dynamic[side] != is_dynamic
        joint.owners[side], joint.is_dynamic[side] = owner, is_dynamic
        joint.signed[side] = owner & INDEX_MASK if enabled >> OF_ASLEEP & 1 else -1
    for side in range(2 if max(joint.signed[0], joint.signed[1]) >= 0 and not joint.is_orphan else 0):
        read_end(
            tables,
            end,
            joint.definition.b if side else joint.definition.a,
            joint.owners[side],
            joint.is_dynamic[side] != 0,
        )
        joint.signature = hashed(
            mixed(joint.signature, joint.is_dynamic[side]), address_of_record(end), _END_WORDS
        )
    return can_move


@driver
def refresh_joint(joints: Joints, index: int, unused: int) -> None:
    """Make the record of the entity at an index agree with the tables, whether it has a joint or not."""
    scene, tables, slot = joints.scene, joints.tables, i64(joints.slot_of[index])
    enabled = enabled_of(tables, index)
    kinds = enabled >> _OF_JOINTS if enabled >> OF_STATE & enabled >> OF_MEMORY & 1 else 0
    if slot >= 0:
        _sign(scene, joints.records[slot], -1)
        unlink(scene.attached, 2 * slot)
        unlink(scene.attached, 2 * slot + 1)
    elif kinds:
        slot = i64(joints.spare.items[joints.spare.count - 1]) if joints.spare.count else joints.slot_count
        joints.slot_count = max(joints.slot_count, slot + 1)
        extend(joints, slot + 1, "records")
        extend(scene.attached, 2 * slot + 2, "keys", "next", "previous")
        clear_record(joints.records[slot])
        scene.attached.keys[2 * slot] = scene.attached.keys[2 * slot + 1] = -1
    else:
        return
    joint, definition, is_active, is_doubtful = (
        joints.records[slot],
        joints.records[slot].definition,
        False,
        False,
    )
    joints.slot_of[index], scene.stamps[index] = slot if kinds else -1, scene.version + 1
    if kinds:
        before = definition.entity, definition.structure, definition.collide, joint.is_orphan
        _read_definition(joints, definition, index, lowest_bit(kinds))
        digest, is_new = (
            hashed(1, address_of_record(definition), _DEFINITION_WORDS),
            not is_attached(tables, definition),
        )
        joint.signature, joint.is_orphan, joint.effort = mixed(digest, is_new), False, 0.0
        if definition.structure & HAS_EFFORT:
            joint.effort = value_of(f32, tables, index, _OF_EFFORT, 0)
            joint.signature = mixed(joint.signature, value_of(i32, tables, index, _OF_EFFORT, 0))
        is_active = _look_at_ends(joints, joint, slot) or is_new or joint.is_orphan != 0
        joint.signature *= joint.is_orphan == 0
        _sign(scene, joint, 1)
        is_doubtful = digest != joint.digest or kinds & kinds - 1 != 0 or (is_new and joint.is_orphan != 0)
        is_doubtful |= not abs(joint.effort) <= MAX_FORCE
        is_doubtful |= not _is_state_finite(tables, index) or is_listed(joints.unchecked, slot)
        joints.is_regrouped |= before != (
            definition.entity,
            definition.structure,
            definition.collide,
            joint.is_orphan,
        )
        joint.digest = digest
    set_listed(joints.spare, slot, not kinds)
    set_listed(joints.unchecked, slot, is_doubtful)
    joints.is_regrouped |= set_listed(joints.active, slot, is_active)


@inline
def refresh_joints_of(joints: Joints, index: int) -> None:
    """In a driver: an entity's own joint, and those that it is an end of."""
    attached, tables = joints.scene.attached, joints.tables
    if joints.slot_of[index] >= 0 or enabled_of(tables, index) >> _OF_JOINTS:
        refresh_joint(joints, begin=index)
    count = 0
    for node in walking(Nodes, attached, index):
        extend(joints.sorter, count + 1, "keys")
        joints.sorter.keys[count], count = joints.records[node >> 1].definition.entity & INDEX_MASK, count + 1
    for at in range(count):
        refresh_joint(joints, begin=joints.sorter.keys[at])
