"""The pose from which a joint measures its angles and its travel."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import inverse, length, normalize, rotate
from serried.kernels.primitives import maximum
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.physics.joints.components import IGNORING, JOINTS, JointMemory, JointState
from serried.systems.transform.propagation import world_transform
from serried.systems.transform.world_poses import Pose


@inline
def first_pose(a: Pose, b: Pose, anchor: Vec3, other_anchor: Vec3) -> tuple[Vec3, Quat, float]:
    """The `anchor`, `rest` and `length` of a `JointMemory`."""
    turn_a, turn_b = normalize(a[1]), normalize(b[1])
    from_b = (a[0] - b[0]) + rotate(turn_a, anchor * a[2])
    in_b = rotate(inverse(turn_b), from_b) * b[2] / maximum(b[2] * b[2], 1e-30)
    return in_b, inverse(turn_b) * turn_a, length(from_b - rotate(turn_b, other_anchor * b[2]))


class _Ends(KernelArguments):
    # Those of every `a`, and then of every `b`.
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)
    # By joint. The first becomes the answer.
    anchor = span(Vec3)
    other_anchor = span(Vec3)
    rest = span(Quat)
    length = span(f32)


@kernel
def _measure(ends: _Ends, begin: int, end: int) -> None:
    """`first_pose`, for many."""
    for a in range(begin, end):
        b = a + len(ends.rest)
        ends.anchor[a], ends.rest[a], ends.length[a] = first_pose(
            (ends.position[a], ends.rotation[a], ends.scale[a]),
            (ends.position[b], ends.rotation[b], ends.scale[b]),
            ends.anchor[a],
            ends.other_anchor[a],
        )


def _attach(world: World, ids: Array, kind: type) -> None:
    joint: Any = world.read(ids, kind)
    both, count = np.concatenate([np.where(joint.a == NO_ENTITY, ids, joint.a), joint.b]), len(ids)
    poses = {"position": [0, 0, 0], "rotation": [0, 0, 0, 1], "scale": [1, 1, 1]}
    columns = {name: np.full((2 * count, len(value)), value, np.float32) for name, value in poses.items()}
    is_entity = both != NO_ENTITY
    for name, column in vars(world_transform(world, both[is_entity])).items():
        columns[name][is_entity] = column
    found = {
        "anchor": joint.anchor,
        "rest": np.zeros((count, 4), np.float32),
        "length": np.zeros(count, np.float32),
    }
    _measure(
        _Ends(**columns, **found, other_anchor=getattr(joint, "other_anchor", 0 * joint.anchor)), end=count
    )
    world.write(ids, JointMemory(both[:count], both[count:], **found), JointState(attached=True))


@contextlib.contextmanager
def joints_attached(world: World) -> Iterator[None]:
    """Meanwhile, the joints that have yet to take their pose have it as things stand."""
    with contextlib.ExitStack() as undo:
        for kind in JOINTS[:IGNORING]:
            ids = world.query(kind, JointState, JointMemory).ids()
            joint: Any = world.read(ids, kind)
            is_due = ~world.read(ids, JointState).attached
            for end in joint.a, joint.b:  # It is for a step to report a dead one.
                is_due &= world.is_alive(end) | (end == NO_ENTITY)
            if len(ids := ids[is_due]):
                undo.callback(world.write, ids, world.read(ids, JointState), world.read(ids, JointMemory))
                _attach(world, ids, kind)
        yield
