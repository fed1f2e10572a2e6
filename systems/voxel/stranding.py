"""Making what moves independent of the threads that make chunks.

What is outside the active chunks waits. For what is inside, the chunks that it could reach in this step are
made at once if they have yet to arrive.
"""

from __future__ import annotations

import math
from typing import Any, cast

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Parent, Read, With, Without, World
from serried.kernels.kernel import kernel
from serried.kernels.primitives import floor_to_int
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32, f64, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.character.components import Character
from serried.systems.collision.components import Body, Stranded
from serried.systems.collision.proxies import FREE, HAS_BODY, MOVING
from serried.systems.collision.world import CollisionWorld
from serried.systems.physics.joints.components import JOINTS, IgnoreCollision
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform
from serried.systems.volumes.grid import VoxelGrid, block_of, slot_of
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.components import VoxelBody
from serried.systems.voxel.player import VoxelPlayer
from serried.systems.voxel.sweep import MAX_POSITION

_SLACK = 2.0  # In voxels: for contacts ahead of time, moves out of the ground, and what forces add in a step.
_FARTHEST = 2e4
_JOINT_TERMS = [cast(Any, Read)[kind] for kind in JOINTS if kind is not IgnoreCollision]
_NOBODY = np.zeros(0, np.int64)


class _BodyPositions(KernelArguments):
    position = span(Vec3)
    reach = span(f32)  # One for each, or one for all.
    lacks_ground = span(u8)
    squares = span(i64)  # For each that does: the first chunk's x and z, and the last's.


@kernel
def _find_ground(grid: VoxelGrid, places: _BodyPositions, begin: int, end: int) -> None:
    for row in range(begin, end):
        x, z = f64(places.position[row].x), f64(places.position[row].z)
        reach, lacks = places.reach[min(row, len(places.reach) - 1)], False
        # It is for their own systems to name any others.
        if abs(x) <= MAX_POSITION and abs(z) <= MAX_POSITION and 0.0 <= reach <= _FARTHEST:
            x0, _, z0 = block_of(grid, floor_to_int(x - reach), 0, floor_to_int(z - reach))
            x1, _, z1 = block_of(grid, floor_to_int(x + reach), 0, floor_to_int(z + reach))
            for at in range((x1 - x0 + 1) * (z1 - z0 + 1)):
                if slot_of(grid, x0 + at % (x1 - x0 + 1), 0, z0 + at // (x1 - x0 + 1)) < 0:
                    lacks = True
                    places.squares[4 * row], places.squares[4 * row + 1] = x0, z0
                    places.squares[4 * row + 2], places.squares[4 * row + 3] = x1, z1
                    break
        places.lacks_ground[row] = lacks


def _lacking_ground(world: World, chunks: Chunks, positions: Array, reach: Any = 0.0) -> Array:
    """Which have a chunk within reach that is not active. Those that are active are in memory afterwards."""
    count = len(positions)
    places = _BodyPositions(
        position=np.ascontiguousarray(positions), reach=np.array(reach, np.float32, ndmin=1)
    )
    places.update(lacks_ground=np.empty(count, np.uint8), squares=np.empty(4 * count, np.int64))
    while True:
        world.thread_pool.run(_find_ground, chunks._kernel_view(), places, end=count, grain=8192)
        lacks = places.lacks_ground != 0
        if not (chunks._coming and chunks._hasten(places.squares.reshape(-1, 2, 2)[lacks])):
            return lacks


def _jointed(world: World, ids: Array, is_chosen: Array) -> Array:
    """Those that are chosen, and all that joints tie to them through these ids, which are sorted."""
    pairs = [np.zeros((2, 0), np.int64)]
    for term in _JOINT_TERMS:
        for holders, joint in world.query(EntityId, term):
            pairs.append(np.stack([np.where(joint.a == NO_ENTITY, holders, joint.a), joint.b]))
    rows = ids.searchsorted(ends := np.hstack(pairs)).clip(max=len(ids) - 1)
    rows, labels = rows[:, (ids[rows] == ends).all(axis=0)], np.arange(len(ids))
    while np.not_equal(
        *(roots := labels[rows])
    ).any():  # Hooking and shortcutting, after Shiloach and Vishkin.
        np.minimum.at(labels, roots.max(axis=0), roots.min(axis=0))
        while (labels != (higher := labels[labels])).any():
            labels = higher
    return np.isin(labels, labels[is_chosen]) if rows.size else is_chosen


def hold_stranded(world: World, chunks: Chunks) -> None:
    kinds = (
        (With[Body],),
        (With[Character], Without[Body]),
        (With[Stranded], Without[Body], Without[Character]),
    )
    movers, lacking = [_NOBODY], [np.zeros(0, np.bool_)]
    for terms in kinds:
        for ids, transform, parent in world.query(EntityId, Read[Transform], Read[Parent] | None, *terms):
            pose = transform if parent is None else world_transform(world, ids)
            movers.append(ids)
            lacking.append(_lacking_ground(world, chunks, pose.position))
    if not (any(each.any() for each in lacking) or world.query(Stranded).count()):
        return
    order = (ids := np.concatenate(movers)).argsort()
    # A wheel that stopped alone would be an anchor to its car.
    is_held = _jointed(world, ids := ids[order], np.concatenate(lacking)[order]) if len(ids) else order > 0
    was_held = world.has(ids, Stranded)
    if len(lost := ids[is_held & (~was_held | world.is_enabled(ids, Body))]):
        world.add(lost, Stranded)
        world.write(lost[world.is_enabled(lost, Character)], Character(velocity=(0, 0, 0)))
        world.disable(lost[world.is_enabled(lost, Body)], Body, Velocity)
    if len(found := ids[was_held & ~is_held]):
        bodies = found[~world.is_enabled(found, Character)]  # A character's own body is off by choice.
        for each in Body, Velocity:
            world.enable(bodies[world.has(bodies, each)], each)
        world.remove(found, Stranded)


def _fastest(velocities: Array) -> Array:
    return np.abs(velocities[:, ::2]).max(axis=1)


def hasten_ground(world: World, chunks: Chunks, gravity: Any, dt: float) -> None:
    fall = math.hypot(gravity.x, gravity.z) * dt
    for transform, body, player in world.query(Read[Transform], Read[VoxelBody], Read[VoxelPlayer] | None):
        travel = (_fastest(body.velocity) + fall * abs(body.gravity_scale)) * dt
        reach = _fastest(body.half_extents) + travel + _SLACK + (0 if player is None else player.reach)
        _lacking_ground(world, chunks, transform.position, reach)
    walkers = world.query(Character, Without[Stranded]).ids()
    if not (len(walkers) or world.query(Velocity).count()):
        return
    orders = world.read(walkers, Character)
    speeds = [_fastest(orders.walk) + _fastest(orders.drift)]
    speeds += [_fastest(velocity.linear) for (velocity,) in world.query(Read[Velocity])]
    # A blow can give any of them twice the speed of the fastest.
    travel = min(2 * np.nan_to_num(np.concatenate(speeds)).max(initial=0).item() * dt, _FARTHEST / 2)
    shapes = CollisionWorld.of(world).at_rest().scene.shapes
    records = shapes.records[: shapes.count]
    moves = (records["flags"] & (MOVING | HAS_BODY) != 0) | np.isin(records["entity"], walkers)
    rows = np.flatnonzero(moves & (shapes.traits[: shapes.count] != FREE))
    _lacking_ground(world, chunks, records["centre"][rows], records["radius"][rows] + travel + _SLACK)
