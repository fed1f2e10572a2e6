"""Where entities were before the last step."""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, normalize
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Quat, Vec3

SETTLING = 10  # The steps over which a rollback's correction is drawn.


class EarlierPose(Record):
    entity: i64  # Anything else here means that there is no earlier pose.
    position: Vec3
    rotation: Quat
    # From where a rollback put it to where it had been drawn. That dwindles to nothing by the step `settled`.
    offset: Vec3
    turn: Quat
    settled: i64


class Past(KernelArguments):
    poses = span(EarlierPose)  # By entity index, and in the parent's frame.
    lag: f32  # How far back toward them to draw, from 0 to 1.
    step: i64


@inline
def unsettled(past: Past, pose: EarlierPose, lag: float) -> float:
    """The share of its correction that is still to be drawn."""
    return min(max((f32(pose.settled - past.step) + lag) / SETTLING, 0.0), 1.0)


@inline
def blended(past: Past, entity: int, position: Vec3, rotation: Quat) -> tuple[Vec3, Quat]:
    """What has not moved keeps its bits, so that it is not uploaded again."""
    index = entity & INDEX_MASK
    if past.lag > 0.0 and index < len(past.poses) and past.poses[index].entity == entity:
        earlier = past.poses[index]
        position += (earlier.position - position) * past.lag
        nearer = earlier.rotation * (1.0 if dot(earlier.rotation, rotation) >= 0.0 else -1.0)
        rotation += (nearer - rotation) * past.lag
        if earlier.settled >= past.step:
            share = unsettled(past, earlier, past.lag)
            position += earlier.offset * share
            rotation += earlier.turn * (share if dot(earlier.rotation, rotation) >= 0.0 else -share)
    return position, rotation if abs(dot(rotation, rotation) - 1.0) < 1e-6 else normalize(rotation)
