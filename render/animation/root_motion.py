"""Moving entities by the travel that `measure` finds in their clips."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, Stage, Time, With, World, entity_name, system
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, EntityLocations, Links, column_at, is_living
from serried.kernels.kernel import kernel
from serried.kernels.maths import inverse, normalize, rotate
from serried.kernels.primitives import span_at
from serried.kernels.records import KernelArguments, pointer, span
from serried.kernels.scalars import i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.render.animation.animator import Animator, RootMotion
from serried.render.animation.gathering import (
    ComponentAccess,
    WorldPlaces,
    columns_of,
    flag_at,
    id_at,
    places_of,
)
from serried.render.animation.poser import Poser, require_finite
from serried.render.animation.posing import Plays
from serried.render.components import Visual
from serried.systems.character.components import Character
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform
from serried.systems.transform.world_poses import local_pose, reflected

_MOVER, _VERTICAL = places_of(RootMotion, "mover vertical")
(_LINEAR,) = places_of(Velocity, "linear")
_WALKS, _IS_DRIVEN, _IS_PLACED = 1, 2, 4
_ACCESSED = {"roots": RootMotion, "characters": Character, "velocities": Velocity, "transforms": Transform}


class RootMovers(KernelArguments):
    """A resource, and nothing in it lasts from step to step."""

    roots = pointer(ComponentAccess)
    characters = pointer(ComponentAccess)
    velocities = pointer(ComponentAccess)
    transforms = pointer(ComponentAccess)
    ids = span(i64)  # In threes: the model's entity, the one that it moves, and that one's parent or itself.
    # What is to be written.
    writes = span(u8)
    velocity = span(Vec3)
    linear = span(Vec3)
    position = span(Vec3)
    rotation = span(Quat)


@kernel
def _find_movers(places: EntityLocations, links: Links, movers: RootMovers, begin: int, end: int) -> int:
    """Returns an entity whose mover will not do, or 0."""
    for at in range(begin, end):
        entity = movers.ids[3 * at]
        own, row = columns_of(places, movers.roots, entity)
        mover, index = id_at(own, _MOVER, row), entity & INDEX_MASK
        if mover == NO_ENTITY:
            parent = i64(links.parent[index]) if index < len(links.parent) else i64(-1)
            is_carried = parent >= 0 and movers.characters.tables[places.table[parent]] != 0
            mover = places.live[parent] if is_carried else entity
        index = mover & INDEX_MASK
        if not is_living(places, mover) or movers.transforms.tables[places.table[index]] == 0:
            return entity
        parent = i64(links.parent[index]) if index < len(links.parent) else i64(-1)
        movers.ids[3 * at + 1], movers.ids[3 * at + 2] = mover, places.live[parent] if parent >= 0 else mover
    return 0


@kernel
def _carry(
    places: EntityLocations, plays: Plays, placed: WorldPlaces, movers: RootMovers, begin: int, end: int
) -> None:
    for at in range(begin, end):
        play, mover = plays.plays[at], movers.ids[3 * at + 1]
        facing, size = normalize(placed.rotation[3 * at]), placed.scale[3 * at]
        axis = rotate(facing, Vec3(0.0, -play.turn.y if size.x * size.z < 0.0 else play.turn.y, 0.0))
        turn = Quat(axis.x, axis.y, axis.z, play.turn.w)
        lever = placed.position[3 * at + 1] - placed.position[3 * at]  # It turns about the model's origin.
        shift = rotate(facing, play.shift * size) + (rotate(turn, lever) - lever)
        movers.velocity[at] = movers.linear[at] = velocity = shift / plays.dt
        writes = _WALKS if columns_of(places, movers.characters, mover)[0] else 0
        driven, row = columns_of(places, movers.velocities, mover)
        if driven:
            own, own_row = columns_of(places, movers.roots, play.entity)
            if not flag_at(
                own, _VERTICAL, own_row
            ):  # It keeps its own rise and fall, so that a body can drop.
                rise = span_at(Vec3, column_at(driven, _LINEAR), row + 1)[row].y
                movers.linear[at] = Vec3(velocity.x, rise, velocity.z)
            writes |= _IS_DRIVEN
        if writes:
            shift = Vec3(0.0, 0.0, 0.0)
        elif movers.ids[3 * at + 2] != mover:
            shift, size = (
                rotate(inverse(normalize(placed.rotation[3 * at + 2])), shift),
                placed.scale[3 * at + 2],
            )
            shift = shift / size if size.x * size.y * size.z != 0.0 else Vec3(0.0, 0.0, 0.0)
        if movers.ids[3 * at + 2] != mover:
            axis = rotate(inverse(normalize(placed.rotation[3 * at + 2])), axis)
            turn = reflected(Quat(axis.x, axis.y, axis.z, turn.w), placed.scale[3 * at + 2])
        position, rotation, _ = local_pose(places, movers.transforms.tables, mover & INDEX_MASK)
        movers.position[at], movers.rotation[at] = position + shift, normalize(turn * rotation)
        movers.writes[at] = writes | (_IS_PLACED if play.turn.y != 0.0 or shift != Vec3(0.0, 0.0, 0.0) else 0)


@system(stage=Stage.PHYSICS, priority=-200, when=With[RootMotion])
def apply_root_motion(world: World, time: Time) -> None:
    """By what the Animator will play later in this step, so that the pose and the place agree."""
    ids = np.sort(world.query(With[RootMotion, Animator, Visual, Transform]).ids())
    if not ((count := len(ids)) and time.dt > 0):
        return
    (poser := Poser.of(world)).gather(world, ids, ahead=time.dt / 2)
    poser.measure(world, count)
    if not world.has_resource(RootMovers):
        world.set_resource(RootMovers(**{name: poser.access[cls] for name, cls in _ACCESSED.items()}))
    movers, places = world.resource(RootMovers), world.tables.locations
    movers.ids = ids.repeat(3)
    movers.reserve(count, "writes", "velocity", "linear", "position", "rotation")
    if entity := _find_movers(places, world.tables.links, movers, end=count):
        raise InvalidValue(
            f"entity {entity_name(entity)}: the mover of its RootMotion is gone, or has no Transform"
        )
    _carry(places, poser.plays, WorldPlaces(**vars(world_transform(world, movers.ids))), movers, end=count)
    require_finite(ids, movers.velocity[:count].sum(axis=1), "the velocity of its RootMotion")
    world.write(ids, RootMotion(velocity=movers.velocity[:count]))
    moved: Any = movers.ids[1::3]
    if len(rows := np.flatnonzero(movers.writes[:count] & _WALKS)):
        world.write(moved[rows], Character(walk=movers.velocity[rows]))
    if len(rows := np.flatnonzero(movers.writes[:count] & _IS_DRIVEN)):
        world.write(moved[rows], Velocity(linear=movers.linear[rows]))
    if len(rows := np.flatnonzero(movers.writes[:count] & _IS_PLACED)):
        world.write(moved[rows], Transform(position=movers.position[rows], rotation=movers.rotation[rows]))
