"""Parts, the sockets that they fit, and the assemblies that they make.

An attached part is a child of its socket, so the hierarchy alone says what is where.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Parent, World, component, entity_name, f32, field, message
from serried.ecs.errors import InvalidState, InvalidValue
from serried.ecs.plugin import Addressed
from serried.kernels.maths import inverse, normalize, rotate
from serried.kernels.records import Array
from serried.systems.collision.components import Asleep, Body, Group
from serried.systems.things.ancestry import base_of
from serried.systems.things.impulses import velocities_at
from serried.systems.things.lookups import values_of
from serried.systems.things.swivels import Swivel
from serried.systems.transform.components import Transform, Velocity, WorldTransform
from serried.systems.transform.propagation import world_transform


@component(requires=(Transform,))
class Part:
    """A piece of an assembly. It goes into sockets that fit its `name`."""

    name: str = ""
    mass: f32 = field(1.0, min=1e-9, max=1e15)
    mate: EntityId = NO_ENTITY  # The socket of its own by which it is attached, if any.


@component(requires=(Transform,))
class Socket:
    """A place on its parent for the part that is called `fits` or, if that is empty, for any."""

    fits: str = ""


@message
class Detached(Addressed):
    """To a part that has come off."""

    base: EntityId = NO_ENTITY


def require_direct(world: World, call: str) -> None:
    if world.is_deferring:
        raise InvalidState(
            f"cannot {call} inside a loop over a query; use a system that takes no components or queries"
        )


def parents_of(world: World, ids: Array) -> Array:
    return values_of(world, ids, Parent, "entity", NO_ENTITY)


def free_sockets(world: World, entity: int, name: str | None = None) -> Array:
    """The empty sockets at or below an entity, by id; with `name`, those that fit such a part."""
    members = np.append(world.descendants(entity), entity)
    sockets, parts = members[world.is_enabled(members, Socket)], members[world.has(members, Part)]
    sockets = np.setdiff1d(sockets, np.append(parents_of(world, parts), world.read(parts, Part).mate))
    fits: Any = world.read(sockets, Socket).fits
    return sockets if name is None else sockets[(fits == name) | (fits == "")]


def attach(world: World, part: int, to: int) -> int:
    """Put a part, with all that is on it, into a socket, or into the first that fits at or below `to`.

    If the part has a socket for the socket's owner, the two are made to coincide. Returns the socket.
    """
    require_direct(world, "attach a part")
    name, own = world.get(part, Part).name, np.append(world.descendants(part), part)
    choices = np.setdiff1d(free_sockets(world, to, name), own)
    if world.has(to, Socket):
        choices = choices[choices == to]
    if not len(choices):
        raise InvalidValue(
            f"entity {entity_name(to)} has no free socket for entity {entity_name(part)}, a part '{name}'"
        )
    socket, former = int(choices[0]), base_of(world, part)
    world.write(part, Part(mate=NO_ENTITY))
    owner = values_of(world, parents_of(world, choices[:1]), Part, "name", None)[0]
    mates = np.intersect1d(free_sockets(world, part), world.children(part))
    mates = mates[np.equal(world.read(mates, Socket).fits, owner)]
    place = Transform(position=(0, 0, 0), rotation=(0, 0, 0, 1))
    if len(mates):
        world.write(part, Part(mate=int(mates[0])))
        plug = world.read(int(mates[0]), Transform)
        turn = inverse(normalize(plug.rotation))
        place = Transform(-rotate(turn, plug.position * world.read(part, Transform).scale), turn)
    mount(world, np.array([part]), socket, place)
    reweigh(world, np.array([former, base_of(world, part)]))
    return socket


def mount(world: World, ids: Array, parents: Any, place: Transform) -> None:
    """Make these ride on their parents, with no motion of their own."""
    world.remove(ids, Body, Velocity, Asleep, Group)
    world.add(ids, Parent(parents))
    world.write(ids, place)
    world.write(ids[world.has(ids, Swivel)], Swivel(angle=0))


def detach(world: World, parts: Any) -> None:
    """Make one part or many into bodies of their own, where they are and moving as they were."""
    require_direct(world, "detach a part")
    world.read(parts, Part)  # It names an entity that is no part.
    ids = np.unique(np.asarray(parts, np.int64))
    if len(stowed := ids[~world.is_enabled(ids, Part)]):
        raise InvalidState(
            f"cannot detach entity {entity_name(stowed[0])}: it is stowed, or its Part is disabled"
        )
    come_loose(world, ids)


def come_loose(world: World, ids: Array) -> None:
    ids = ids[world.has(ids, Parent)]
    if len(ids):
        bases = base_of(world, parents_of(world, ids))
        set_free(world, ids, bases, values_of(world, ids, Part, "mass", 1.0))
        world.send(Detached(base=bases), to=ids)


def set_free(world: World, ids: Array, bases: Array, masses: Array) -> None:
    """Take children off their bases. Those with no mass become static."""
    place = world_transform(world, ids)
    motion = velocities_at(world, bases, place.position), values_of(world, bases, Velocity, "angular", 0)
    world.remove(ids, Parent, WorldTransform)
    world.add(ids, Transform(place.position, place.rotation, place.scale))
    moves = masses > 0
    world.add(ids[moves], Body(masses[moves]), Velocity(motion[0][moves], motion[1][moves]))
    world.add(ids[~moves], Group)
    world.write(ids[world.has(ids, Part)], Part(mate=NO_ENTITY))
    reweigh(world, np.append(ids, bases))


def destroy(world: World, ids: Array) -> None:
    """Despawn these, and take their weight off the assemblies that they were parts of."""
    parts = ids[world.has(ids, Part)]
    bases = base_of(world, parts) if len(parts) else parts
    world.despawn(ids)
    if len(bases):
        reweigh(world, bases[world.is_alive(bases)])


def reweigh(world: World, bases: Array) -> None:
    """A dynamic base that is itself a part weighs what all its parts do."""
    bases = np.unique(bases[world.has(bases, Body) & world.has(bases, Part)])
    if len(bases):
        members = np.append(world.descendants(bases), bases)
        parts = members[world.is_enabled(members, Part)]
        owners = base_of(world, parts)
        counts = np.isin(owners, bases)
        masses = world.read(parts[counts], Part).mass
        total = np.bincount(np.searchsorted(bases, owners[counts]), masses, len(bases))
        world.write(bases, Body(mass=np.clip(total, 1e-9, 1e18)))
