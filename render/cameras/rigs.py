"""Components that move a camera, and their systems.

They run in the step, after physics. A frame then blends the camera and its target by the same fraction
between the same two steps, which is why neither jitters against the other.
"""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import (
    NO_ENTITY,
    EntityId,
    Query,
    Read,
    Stage,
    Time,
    With,
    World,
    component,
    f32,
    field,
    system,
    u32,
    vec3,
)
from serried.kernels.maths import rotate
from serried.kernels.records import Array
from serried.render.cameras.camera import Camera
from serried.render.cameras.screen import split_screen
from serried.render.cameras.tracking import CameraRigs, Followers, Orbiters, back_away, trail, turn_at_pivots
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.queries.rays.casts import raycast
from serried.systems.input.controls import MouseButton
from serried.systems.input.input import Input, devices_of
from serried.systems.input.player import Player
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import mark_teleported
from serried.systems.transform.propagation import world_transform

_RADIANS_PER_PIXEL, _ZOOM_PER_NOTCH = 0.004, 0.88
# Rays to the middle of the lens and around it, as right, up and back.
_FEELERS = np.array([(0, 0, 0), (1, 1, 0), (1, -1, 0), (-1, 1, 0), (-1, -1, 0)], np.float32)


@component
class _CameraRig:
    target: EntityId = NO_ENTITY  # If it dies, the camera stays.
    offset: vec3 = (0.0, 0.0, 0.0)
    half_life: f32 = field(0.0, min=0, max=1e6)  # The seconds in which it makes up half its lag.
    # Kept by the system. Clear `is_tracking` to cut to the target.
    is_tracking: bool = False
    goal: vec3 = (0.0, 0.0, 0.0)
    lag: vec3 = (0.0, 0.0, 0.0)


@component(requires=(Transform,))
class Follow(_CameraRig):
    """Keeps an entity that has no parent at `offset` from `target`."""

    turns_with_target: bool = False  # Whether the offset is in the target's frame.
    looks_at_target: bool = True
    # The corners of a box that it stays in, as for a 2D camera at the edge of a map.
    low: vec3 = (-1e30, -1e30, -1e30)
    high: vec3 = (1e30, 1e30, 1e30)


@component(requires=(Transform,))
class Orbit(_CameraRig):
    """Looks at the point `offset` from `target`, or from the origin, from `zoom` away. At 0 it is the eye."""

    yaw: f32 = field(0.0, min=-1e9, max=1e9)  # To the left, from -z.
    pitch: f32 = field(0.0, min=-1e9, max=1e9)  # Upward. It is held short of straight up and down.
    zoom: f32 = field(5.0, min=0, max=1e9)
    walls: u32 = ALL_LAYERS  # The layers that it keeps out of,
    clearance: f32 = field(0.2, min=0, max=1e9)  # and by how much.
    steered: bool = False  # Whether dragging or a locked pointer turns it, and the wheel zooms.
    pulled_in: f32 = 0.0  # By walls.


class _RigPose(NamedTuple):
    number: int
    player: int
    camera: int
    controlled: int
    window: int
    viewport: list[float]


def _bytes(flags: Any) -> Array:
    return flags.view(np.uint8)


def _rigs(world: World, ids: Array, transform: Any, rig: Any, dt: float) -> CameraRigs:
    if not rig.is_tracking.all():
        mark_teleported(world, ids[~rig.is_tracking])
    is_known = world.is_alive(rig.target)
    pose = world_transform(world, rig.target[is_known])
    position, rotation = pose.position, pose.rotation
    if len(position) < len(ids):
        position, rotation = np.zeros((len(ids), 3), np.float32), np.zeros((len(ids), 4), np.float32)
        rotation[:, 3] = 1
        position[is_known], rotation[is_known] = pose.position, pose.rotation
        is_known |= rig.target == NO_ENTITY
    return CameraRigs(
        dt=dt,
        position=transform.position,
        rotation=transform.rotation,
        is_known=_bytes(is_known),
        target_position=position,
        target_rotation=rotation,
        offset=rig.offset,
        half_life=rig.half_life,
        is_tracking=_bytes(rig.is_tracking),
        goal=rig.goal,
        lag=rig.lag,
    )


@system(stage=Stage.POST_UPDATE, when=With[Player])
def seat_players(world: World, players: Query[EntityId, Read[Player]]) -> None:
    """It goes camera by camera, as drawing does, since a window has room for so few."""
    seats: list[_RigPose] = []
    for ids, player in players:
        columns = player.number, ids, player.camera, player.controlled, player.window, player.viewport
        watching = np.flatnonzero(player.camera != NO_ENTITY)
        seats += map(_RigPose, *(each[watching].tolist() for each in columns))
    seats = sorted(each for each in seats if world.is_alive(each.camera) and world.has(each.camera, Camera))
    sharing = collections.Counter(each.window for each in seats if not each.viewport[2])
    shares = {window: iter(split_screen(count)) for window, count in sharing.items()}
    for seat in seats:
        camera: Any = world.get(seat.camera, Camera)
        camera.window, camera.viewport = (
            seat.window,
            seat.viewport if seat.viewport[2] else next(shares[seat.window]),
        )
        for rig in Follow, Orbit:
            if seat.controlled != NO_ENTITY and world.has(seat.camera, rig):
                world.get(seat.camera, rig).target = seat.controlled


@system(stage=Stage.POST_UPDATE, after=seat_players)
def follow(
    world: World, ids: EntityId, transform: Transform, rig: Follow, lens: Read[Camera] | None, time: Time
) -> None:
    followers = Followers(
        turns_with_target=_bytes(rig.turns_with_target), looks_at_target=_bytes(rig.looks_at_target)
    )
    followers.update(low=rig.low, high=rig.high)
    if lens is not None:
        followers.orthographic = _bytes(lens.orthographic)
    trail(_rigs(world, ids, transform, rig, time.dt), followers, end=len(ids))


@system(stage=Stage.POST_UPDATE, after=seat_players)
def orbit(
    world: World, ids: EntityId, transform: Transform, rig: Orbit, time: Time, devices: Input | None
) -> None:
    if devices is not None and np.count_nonzero(rig.steered):
        _steer(rig, devices)
    rigs = _rigs(world, ids, transform, rig, time.dt)
    orbiters = Orbiters(yaw=rig.yaw, pitch=rig.pitch, zoom=rig.zoom, pulled_in=rig.pulled_in)
    if turn_at_pivots(rigs, orbiters, end=len(ids)):
        lost = _blocked(world, rig, rigs.position, rigs.rotation)
        np.maximum(orbiters.pulled_in, lost, out=orbiters.pulled_in)
        back_away(rigs, orbiters, end=len(ids))


def _steer(rig: Any, devices: Input) -> None:
    x, y = devices.mouse_movement
    if devices.down(MouseButton.LEFT) and not (
        devices.is_pointer_locked or devices.started(MouseButton.LEFT)
    ):
        x, y = devices.mouse_position - devices_of(devices).earlier_position
    if x or y:
        rig.yaw -= rig.steered * np.float32(x * _RADIANS_PER_PIXEL)
        rig.pitch -= rig.steered * np.float32(y * _RADIANS_PER_PIXEL)
    if notches := devices.wheel.y:
        zoom = rig.zoom * _ZOOM_PER_NOTCH ** min(max(notches, -50), 50)
        rig.zoom = np.where(rig.steered, np.minimum(zoom, 1e9), rig.zoom)


def _blocked(world: World, rig: Any, pivot: Array, turn: Array) -> Array:
    """How much of its zoom each has to give up."""
    lost, rows = np.zeros(len(rig), np.float32), np.flatnonzero((rig.zoom > 0) & (rig.walls != 0))
    if len(rows):
        each = rows.repeat(len(_FEELERS))
        ends = np.tile(_FEELERS, (len(rows), 1)) * rig.clearance[each, None]
        ends[:, 2] = rig.zoom[each] + rig.clearance[each]
        lengths, ignored = np.linalg.norm(ends, axis=1), {"mask": rig.walls[each], "ignore": rig.target[each]}
        hits = raycast(world, pivot[each], rotate(turn[each], ends), lengths, **ignored)
        short = (1 - np.minimum(hits.distance / lengths, 1)) * ends[:, 2]
        lost[rows] = np.minimum(short.reshape(len(rows), -1).max(axis=1), rig.zoom[rows])
    return lost


class Cameras:
    """The plugin that runs `Follow` and `Orbit`, and seats each `Player`."""

    def __repr__(self) -> str:
        return "Cameras()"

    def install(self, world: World) -> None:
        for each in seat_players, follow, orbit:
            world.add_system(each)
