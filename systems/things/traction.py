"""Sharing a vehicle's weight, engine and brakes among its wheels."""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import clamp_length, cross, dot
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec3
from serried.systems.things.work_lists import WorkList

# The share of a wheel's slip that one step takes out. All of it would overshoot, since the body also turns.
BITE = 0.4


class _Patch(Record):
    """What a wheel has found. A gain is an impulse over its share of the mass."""

    entity: i64
    vehicle: i64
    ground: i64  # `NO_ENTITY` in the air.
    top: Vec3
    point: Vec3
    normal: Vec3
    ahead: Vec3
    holding: Vec3  # The gain that would keep it from rolling or sliding.
    lift: f32
    grip: f32
    driven: i32
    # Of its vehicle.
    tracked: i32
    mass: f32
    most: f32  # The gain that the engine can give.
    pace: f32  # The speed that the throttle asks for.
    brake: f32
    impulse: Vec3  # The outcome.


class ContactPatches(WorkList, KernelArguments):
    used = span(i64)
    records = span(_Patch)
    by_vehicle = span(_Patch)


@inline
def _drive_vehicle(patches: ContactPatches, first: int, stop: int) -> None:
    count, driven, rolling = f32(stop - first), 0, 0.0
    for at in range(first, stop):
        patch = patches.by_vehicle[at]
        driven, rolling = driven + patch.driven, rolling + dot(patch.holding, patch.ahead) / count
    for at in range(first, stop):
        patch = patches.by_vehicle[at]
        holding, side, driving = dot(patch.holding, patch.ahead), cross(patch.ahead, patch.normal), 0.0
        if patch.driven and (patch.tracked or patch.pace != 0.0):
            # Between wheels there is a differential, so they may roll at different speeds.
            wanted, most = (
                (holding if patch.tracked else rolling) + patch.pace * BITE,
                patch.most * count / f32(driven),
            )
            driving = min(max(wanted, -most), most)
        friction = patch.ahead * (driving + (holding - driving) * patch.brake) + side * dot(
            patch.holding, side
        )
        gain = patch.normal * patch.lift + clamp_length(friction, patch.grip * patch.lift)
        patch.impulse = gain * (patch.mass / count)


@kernel
def drive_wheels(patches: ContactPatches, first: int, end: int) -> None:
    for stop in range(first + 1, end + 1):
        if stop == end or patches.by_vehicle[stop].vehicle != patches.by_vehicle[first].vehicle:
            _drive_vehicle(patches, first, stop)
            first = stop
