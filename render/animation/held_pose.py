"""The pose that an interrupted cross-fade leaves behind."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from serried.ecs.schema import component
from serried.ecs.world import World
from serried.kernels.records import Array
from serried.render.animation.rig import Rig


@component
class HeldPose:
    """What an `Animator` fades out of besides `previous`. However many fades were cut short, it is one pose.

    It is apart from the Animator so that only entities in such a fade pay for a column of objects.
    """

    # For each level of detail: its rig's fingerprint, as a uint32, and then its pose, as float32s.
    levels: bytes = b""


def _layout(rigs: Sequence[Rig]) -> np.dtype[np.void]:
    return np.dtype(
        [("", [("fingerprint", "<u4"), ("pose", "<f4", rig.skeleton.rest.shape)]) for rig in rigs]
    )


def packed(rigs: Sequence[Rig], poses: Sequence[Array]) -> Array:
    """The values of `HeldPose.levels`, from an array of poses for each rig."""
    records = np.zeros(len(poses[0]), _layout(rigs))
    for at, (rig, each) in enumerate(zip(rigs, poses, strict=True)):
        records[f"f{at}"]["fingerprint"], records[f"f{at}"]["pose"] = rig.fingerprint, each
    return records.view(f"V{records.itemsize}").astype(object)


def held_poses(world: World, ids: Array, rigs: Sequence[Rig], rig: Rig) -> tuple[Array, Array]:
    """The positions in `ids` of those that hold a pose for `rig`, which is one of `rigs`, and those poses.

    One that was held for another model does not count.
    """
    rows, layout = np.flatnonzero(world.has(ids, HeldPose)), _layout(rigs)
    stored: Array = world.read(ids[rows], HeldPose).levels
    fits = np.fromiter(map(len, stored), np.int64, len(rows)) == layout.itemsize
    records = np.frombuffer(b"".join(stored[fits]), layout)[f"f{rigs.index(rig)}"]
    is_own = records["fingerprint"] == rig.fingerprint
    return rows[fits][is_own], np.ascontiguousarray(records["pose"][is_own], np.float32)
