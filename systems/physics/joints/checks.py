"""Refusing joints that cannot be, and taking away those that are over."""

from __future__ import annotations

import numpy as np

from serried.ecs import NO_ENTITY, World, entity_name
from serried.ecs.errors import InvalidValue, StaleEntityError
from serried.ecs.plugin import Rejection, schema_of
from serried.kernels.records import Array
from serried.systems.physics.joints.components import (
    JOINTS,
    JointBroken,
    JointEffort,
    JointMemory,
    JointState,
)
from serried.systems.physics.joints.store import Joints

_KEPT = JointState, JointMemory, JointEffort


def _named(definitions: Array, is_bad: Array) -> str:
    definition = definitions[is_bad.argmax()]
    return f"entity {entity_name(definition['entity'])}: {JOINTS[definition['kind']].__name__}"


def _check_values(world: World, definitions: Array) -> None:
    """A system may have written anything in place."""
    for kind in *JOINTS, *_KEPT:
        if not len(ids := definitions["entity"][world.has(definitions["entity"], kind)]):
            continue
        values = world.read(ids, kind)
        try:
            for field in schema_of(kind).fields:
                field.convert(getattr(values, field.name), len(ids))
        except Rejection as rejection:
            raise rejection.about_entities(ids) from None
    faults = {
        "ties an entity to itself": definitions["a"] == definitions["b"],
        "has an `axis` of zero": ~(abs(definitions["axis"]) > 1e-15).any(axis=1),
        "has an `up` of zero": ~(abs(definitions["up"]) > 1e-15).any(axis=1),
        "has `low` above `high`": (definitions["low"] > definitions["high"])
        | (definitions["low"] > 1e30)
        | (definitions["high"] < -1e30),
    }
    for reason, is_bad in faults.items():
        if is_bad.any():
            raise InvalidValue(f"{_named(definitions, is_bad)} {reason}")


def check_joints(world: World, joints: Joints) -> None:
    """Those that are new or have changed. It raises for one that cannot be, until that is put right."""
    definitions = joints.records["definition"][joints.unchecked.items[: joints.unchecked.count]]
    definitions = definitions[definitions["entity"].argsort()]
    has_several = np.sum([world.is_enabled(definitions["entity"], kind) for kind in JOINTS], axis=0) > 1
    if has_several.any():
        entity = entity_name(definitions["entity"][has_several.argmax()])
        raise InvalidValue(f"entity {entity} has several joints; give each an entity of its own")
    _check_values(world, definitions)
    memory = world.read(definitions["entity"], JointMemory)
    is_new = (
        ~world.read(definitions["entity"], JointState).attached
        | (memory.a != definitions["a"])
        | (memory.b != definitions["b"])
    )
    for end in "ab":
        if (is_bad := is_new & ~world.is_alive(definitions[end]) & (definitions[end] != NO_ENTITY)).any():
            dead = entity_name(definitions[end][is_bad.argmax()])
            raise StaleEntityError(
                f"{_named(definitions, is_bad)}.{end} is {dead}, which is not a living entity"
            )
    joints.unchecked.count = 0


def remove_broken(world: World, joints: Joints) -> None:
    places = np.flatnonzero(joints.data["is_broken"][: joints.edges.count])
    definitions = joints.records["definition"][joints.active.items[places]]
    order = definitions["entity"].argsort()
    definitions, states = definitions[order], joints.data[places[order]]
    world.send(
        JointBroken(ids := definitions["entity"], definitions["b"], states["force"], states["torque"]),
        to=definitions["a"],
    )
    world.remove(ids, *JOINTS, *_KEPT)
    for table, which, _ in list(world.tables.group(ids)):
        if not table.schemas:
            world.despawn(ids[which])
