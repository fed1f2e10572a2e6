"""The pose that an interrupted cross-fade leaves behind."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from serried.ecs import World, component
from serried.kernels.records import Array
from serried.render.animation.armature import Armature


@component
class HeldPose:
    """What an `Animator` fades out of besides `previous`. However many fades were cut short, it is one pose.

    It is apart from the Animator so that only entities in such a fade pay for a column of objects.
    """

    # For each level of detail: its armature's fingerprint, as a uint32, and then its pose, as float32s.
    levels: bytes = b""


def _layout(armatures: Sequence[Armature]) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("", [("fingerprint", "<u4"), ("pose", "<f4", armature.skeleton.rest.shape)])
            for armature in armatures
        ]
    )


def packed(armatures: Sequence[Armature], poses: Sequence[Array]) -> Array:
    """The values of `HeldPose.levels`, from an array of poses for each armature."""
    records = np.zeros(len(poses[0]), _layout(armatures))
    for at, (armature, each) in enumerate(zip(armatures, poses, strict=True)):
        records[f"f{at}"]["fingerprint"], records[f"f{at}"]["pose"] = armature.fingerprint, each
    return records.view(f"V{records.itemsize}").astype(object)


def held_poses(
    world: World, ids: Array, armatures: Sequence[Armature], armature: Armature
) -> tuple[Array, Array]:
    """The positions in `ids` of those with a pose for `armature`, one of `armatures`, and those poses.

    One that was held for another model does not count.
    """
    rows, layout = np.flatnonzero(world.has(ids, HeldPose)), _layout(armatures)
    stored: Array = world.read(ids[rows], HeldPose).levels
    fits = np.fromiter(map(len, stored), np.int64, len(rows)) == layout.itemsize
    records = np.frombuffer(b"".join(stored[fits]), layout)[f"f{armatures.index(armature)}"]
    is_own = records["fingerprint"] == armature.fingerprint
    return rows[fits][is_own], np.ascontiguousarray(records["pose"][is_own], np.float32)
