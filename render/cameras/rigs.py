"""Components that move a camera, and their systems.

They run in the step, after physics. A frame then blends the camera and its target by the same fraction
between the same two steps, which is why neither jitters against the other.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs.field_types import EntityId, f32, u32, vec3
from serried.ecs.fields import field
from serried.ecs.ids import NO_ENTITY
from serried.ecs.query import Query
from serried.ecs.resources import Time
from serried.ecs.schema import component
from serried.ecs.system import Stage, system
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels.maths import look_rotation, rotate
from serried.kernels.records import Array
from serried.render.cameras.camera import Camera
from serried.render.cameras.screen import split_screen
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.rays import raycast
from serried.systems.input.controls import MouseButton
from serried.systems.input.input import Input
from serried.systems.input.player import Player
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import mark_teleported
from serried.systems.transform.propagation import world_transform

_STEEPEST = math.pi / 2 - 1e-3
_RADIANS_PER_PIXEL, _ZOOM_PER_NOTCH = 0.004, 0.88
_OUTWARD_HALF_LIFE = 0.15  # Of the way back out, once a wall has passed.
# Rays to the middle of the lens and around it, as right, up and back.
_FEELERS = np.array([(0, 0, 0), (1, 1, 0), (1, -1, 0), (-1, 1, 0), (-1, -1, 0)], np.float32)


@component
class _Rig:
    target: EntityId = NO_ENTITY  # If it dies, the camera stays.
    offset: vec3 = (0.0, 0.0, 0.0)
    half_life: f32 = field(0.0, min=0, max=1e6)  # The seconds in which it makes up half its lag.
    # Kept by the system. Clear `is_tracking` to cut to the target.
    is_tracking: bool = False
    goal: vec3 = (0.0, 0.0, 0.0)
    lag: vec3 = (0.0, 0.0, 0.0)


@component(requires=(Transform,))
class Follow(_Rig):
    """Keeps an entity that has no parent at `offset` from `target`."""

    turns_with_target: bool = False  # Whether the offset is in the target's frame.
    looks_at_target: bool = True


@component(requires=(Transform,))
class Orbit(_Rig):
    """Looks at the point `offset` from `target`, or from the origin, from `zoom` away. At 0 it is the eye."""

    yaw: f32 = field(0.0, min=-1e9, max=1e9)  # To the left, from -z.
    pitch: f32 = field(0.0, min=-1e9, max=1e9)  # Upward. It is held short of straight up and down.
    zoom: f32 = field(5.0, min=0, max=1e9)
    walls: u32 = ALL_LAYERS  # The layers that it keeps out of,
    clearance: f32 = field(0.2, min=0, max=1e9)  # and by how much.
    steered: bool = False  # Whether dragging or a locked pointer turns it, and the wheel zooms.
    pulled_in: f32 = 0.0  # By walls.


def _targets(world: World, rig: Any) -> tuple[Array, Array, Array]:
    is_alive = world.is_alive(rig.target)
    position, rotation = np.zeros((len(rig), 3), np.float32), np.tile(np.float32((0, 0, 0, 1)), (len(rig), 1))  # type: ignore[arg-type]
    if is_alive.any():
        pose = world_transform(world, rig.target[is_alive])
        position[is_alive], rotation[is_alive] = pose.position, pose.rotation
    return is_alive | (rig.target == NO_ENTITY), position, rotation


def _smoothed(world: World, ids: Array, rig: Any, goal: Array, is_known: Array, dt: float) -> Array:
    """Exact for a goal that moves steadily within a step, so the length of a step does not matter."""
    goal = np.where(is_known[:, None], goal, rig.goal)
    rate = (math.log(2) * dt / np.maximum(rig.half_life.astype(float), 1e-12))[:, None] + 1e-12
    lag = rig.lag * np.exp(-rate) + (goal - rig.goal) * np.expm1(-rate) / rate
    if not rig.is_tracking.all():
        mark_teleported(world, ids[~rig.is_tracking])
    rig.lag, rig.goal, rig.is_tracking = lag * rig.is_tracking[:, None], goal, True
    return goal + rig.lag


@system(stage=Stage.POST_UPDATE)
def seat_players(world: World, players: Query[Read[Player]]) -> None:
    if not players.count():
        return
    everyone = np.sort(players.ids())
    seats = world.read(everyone[np.argsort(world.read(everyone, Player).number, kind="stable")], Player)
    seated = world.is_alive(seats.camera)
    seated[seated] = world.has(seats.camera[seated], Camera)
    for window in np.unique(seats.window[seated]).tolist():
        here = seated & (seats.window == window)
        if (shares := here & (seats.viewport[:, 2] == 0)).any():
            seats.viewport[shares] = split_screen(int(shares.sum()))
        world.write(seats.camera[here], Camera(viewport=seats.viewport[here], window=window))
    seated &= seats.controlled != NO_ENTITY
    for rig in Follow, Orbit:
        rigged = world.has(seats.camera[seated], rig)
        world.write(seats.camera[seated][rigged], rig(target=seats.controlled[seated][rigged]))


@system(stage=Stage.POST_UPDATE, after=seat_players)
def follow(
    world: World, ids: EntityId, transform: Transform, rig: Follow, lens: Read[Camera] | None, time: Time
) -> None:
    is_known, position, rotation = _targets(world, rig)
    offset = np.where(np.reshape(rig.turns_with_target, (-1, 1)), rotate(rotation, rig.offset), rig.offset)
    transform.position = _smoothed(world, ids, rig, position + offset, is_known, time.dt)
    if (looks := is_known & rig.looks_at_target & offset.any(axis=1)).any():
        # To swivel after a target that has run ahead would shear an orthographic view.
        is_flat = np.reshape(lens is not None and lens.orthographic, (-1, 1))
        transform.rotation[looks] = look_rotation(np.where(is_flat, -offset, position - transform.position))[
            looks
        ]


@system(stage=Stage.POST_UPDATE, after=seat_players)
def orbit(
    world: World, ids: EntityId, transform: Transform, rig: Orbit, time: Time, devices: Input | None
) -> None:
    if devices is not None and np.any(rig.steered):
        _steer(rig, devices)
    rig.pitch = np.clip(rig.pitch, -_STEEPEST, _STEEPEST)
    is_known, position, _ = _targets(world, rig)
    pivot = _smoothed(world, ids, rig, position + rig.offset, is_known, time.dt)
    (sin_yaw, sin_pitch), (cos_yaw, cos_pitch) = (
        each(np.array([rig.yaw, rig.pitch]) / 2) for each in (np.sin, np.cos)
    )
    turn = np.column_stack(
        [cos_yaw * sin_pitch, sin_yaw * cos_pitch, -sin_yaw * sin_pitch, cos_yaw * cos_pitch]
    )
    rig.pulled_in = np.maximum(
        rig.pulled_in * 0.5 ** (time.dt / _OUTWARD_HALF_LIFE), _blocked(world, rig, pivot, turn)
    )
    back = np.outer(np.maximum(rig.zoom - rig.pulled_in, 0), np.float32((0, 0, 1)))  # type: ignore[arg-type]
    transform.position, transform.rotation = pivot + rotate(turn, back) if back.any() else pivot, turn


def _steer(rig: Any, devices: Input) -> None:
    x, y = devices.mouse_movement
    if devices.down(MouseButton.LEFT) and not (
        devices.is_pointer_locked or devices.started(MouseButton.LEFT)
    ):
        x, y = devices.mouse_position - devices._devices.earlier_position
    rig.yaw -= rig.steered * np.float32(x * _RADIANS_PER_PIXEL)
    rig.pitch -= rig.steered * np.float32(y * _RADIANS_PER_PIXEL)
    zoom = rig.zoom * _ZOOM_PER_NOTCH ** min(max(devices.wheel.y, -50), 50)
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

    def install(self, world: World) -> None:
        for each in seat_players, follow, orbit:
            world.add_system(each)
