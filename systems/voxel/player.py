"""Someone who walks, digs and builds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Read, World, component, f32, field, message, u8
from serried.kernels.records import Array
from serried.systems.input.input import Input
from serried.systems.input.player import Player
from serried.systems.transform.components import Transform
from serried.systems.volumes.grid import SOLID
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.components import Cell, RenderDistance, VoxelBody

ACTIONS: dict[str, list[Any]] = {
    "move": [{"up": "W", "down": "S", "left": "A", "right": "D"}, "Gamepad.LeftStick"],
    "turn": [{"up": "Up", "down": "Down", "left": "Left", "right": "Right"}, "Gamepad.RightStick"],
    "mouse_look": ["Mouse.Move"],
    "jump": ["Space", "Gamepad.A"],
    "sprint": ["LeftShift", "Gamepad.LeftThumb"],
    "break": ["Mouse.Left", "Gamepad.RightTrigger"],
    "place": ["Mouse.Right", "Gamepad.LeftTrigger"],
    "pick": ["Mouse.Middle", "Gamepad.X"],
}
_STEEPEST = math.pi / 2 - 1e-3
_TURN_RATE = 2.5  # Radians a second, by keys or a stick.
_EYE_HALF_LIFE = 0.05


@component(requires=(VoxelBody, RenderDistance))
class VoxelPlayer:
    """Steers its `VoxelBody` by the world's `Input`, or by its own devices if it has a `Player`."""

    camera: EntityId = NO_ENTITY  # An entity with no parent, which is kept at its eyes.
    yaw: f32 = field(0.0, min=-1e9, max=1e9)  # To the left, from -z.
    pitch: f32 = field(0.0, min=-1e9, max=1e9)
    sensitivity: f32 = field(0.003, min=-10, max=10)  # Radians for each pixel.
    walk_speed: f32 = field(4.5, min=0, max=1e4)
    sprint_speed: f32 = field(7.5, min=0, max=1e4)
    jump_height: f32 = field(1.25, min=0, max=1e4)
    eye_offset: f32 = field(0.72, min=-1e3, max=1e3)  # Above its centre.
    reach: f32 = field(6.0, min=0, max=1e4)
    holding: u8 = 1  # The id that it places; 0 places nothing.
    can_break: bool = True
    # Kept by the system: what it looks at, which with an id of 0 is nothing.
    target: Cell = (0, 0, 0)
    target_normal: Cell = (0, 0, 0)
    target_id: u8 = 0
    eye_level: f32 = 0.0  # It trails behind a step up.


@message
class _AboutVoxel:
    voxel: Cell = (0, 0, 0)
    normal: Cell = (0, 0, 0)
    id: u8 = 0


@message
class VoxelPicked(_AboutVoxel):
    """To a `VoxelPlayer`, when it comes to look at another voxel or face or, with an id of 0, at none."""


@message
class VoxelBroken(_AboutVoxel):
    """To a `VoxelPlayer` that has broken a voxel, with the id that it had."""


@message
class VoxelPlaced(_AboutVoxel):
    """To a `VoxelPlayer` that has placed a voxel."""


def _controls(world: World, entity: int, devices: Input) -> Any:
    """What to read actions from."""
    return devices.of(world.get(entity, Player)) if world.has(entity, Player) else devices


def bind_actions(devices: Input) -> None:
    """Those that the game has not bound itself."""
    for action, controls in ACTIONS.items():
        if action not in devices.bindings:
            devices.bindings.bind(action, *controls)


def steer(world: World, entity: int, devices: Input, gravity: float, dt: float) -> None:
    bind_actions(devices)
    player, body = world.get(entity, VoxelPlayer), world.get(entity, VoxelBody)
    reader = _controls(world, entity, devices)
    mouse = reader.vector("mouse_look") * player.sensitivity
    turn = reader.vector("turn") * (_TURN_RATE * dt)
    player.yaw = yaw = math.remainder(player.yaw - mouse.x - turn.x, math.tau)
    player.pitch = min(max(player.pitch + mouse.y + turn.y, -_STEEPEST), _STEEPEST)
    right, ahead = reader.vector("move")
    speed = (player.sprint_speed if reader.down("sprint") else player.walk_speed) / max(
        math.hypot(right, ahead), 1
    )
    rise = body.velocity.y
    if body.grounded and (reader.down("jump") or reader.started("jump")):
        rise = math.sqrt(2 * max(gravity * body.gravity_scale, 0) * player.jump_height)
    sin, cos = math.sin(yaw) * speed, math.cos(yaw) * speed
    body.velocity = right * cos - ahead * sin, rise, -right * sin - ahead * cos


def look_and_act(world: World, entity: int, voxels: Voxels, devices: Input | None, dt: float) -> None:
    player, body = world.get(entity, VoxelPlayer), world.get(entity, VoxelBody)
    x, y, z = world.get(entity, Transform).position
    lag = y + player.eye_offset - player.eye_level
    is_stepping = body.grounded and 0 < lag <= 2 * body.step_height
    player.eye_level = y + player.eye_offset - (lag * 0.5 ** (dt / _EYE_HALF_LIFE) if is_stepping else 0)
    eye, yaw, pitch = (x, player.eye_level, z), player.yaw, player.pitch
    if world.is_alive(player.camera):
        sy, cy, sp, cp = math.sin(yaw / 2), math.cos(yaw / 2), math.sin(pitch / 2), math.cos(pitch / 2)
        world.write(player.camera, Transform(position=eye, rotation=(cy * sp, sy * cp, -sy * sp, cy * cp)))
    ahead = -math.sin(yaw) * math.cos(pitch), math.sin(pitch), -math.cos(yaw) * math.cos(pitch)
    hit = voxels.raycast(eye, ahead, player.reach)
    if hit.id and devices is not None:
        reader = _controls(world, entity, devices)
        if reader.started("pick"):
            player.holding = int(hit.id)
        if reader.started("break") and player.can_break:
            voxels[hit.voxel] = 0
            world.send(VoxelBroken(voxel=hit.voxel, normal=hit.normal, id=hit.id), to=entity)
            hit = voxels.raycast(eye, ahead, player.reach)
        elif reader.started("place") and _has_room(
            world, voxels, cell := hit.voxel + hit.normal, player.holding
        ):
            voxels[cell] = player.holding
            world.send(VoxelPlaced(voxel=cell, normal=hit.normal, id=player.holding), to=entity)
            hit = voxels.raycast(eye, ahead, player.reach)
    if [*player.target, *player.target_normal, player.target_id] != [*hit.voxel, *hit.normal, hit.id]:
        player.target, player.target_normal, player.target_id = hit.voxel, hit.normal, int(hit.id)
        world.send(VoxelPicked(voxel=hit.voxel, normal=hit.normal, id=hit.id), to=entity)


def _has_room(world: World, voxels: Voxels, cell: Array, kind: int) -> bool:
    flags = voxels.kinds._flags
    if (
        not kind
        or (isinstance(voxels, Chunks) and not 0 <= cell[1] < voxels.height)
        or flags[voxels[cell]] & SOLID
    ):
        return False
    return not flags[kind] & SOLID or not any(
        (np.abs(transform.position - (cell + 0.5)) < body.half_extents.astype(np.float64) + 0.5)
        .all(axis=1)
        .any()
        for transform, body in list(world.query(Read[Transform], Read[VoxelBody]))
    )
