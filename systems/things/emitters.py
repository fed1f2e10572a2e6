"""Guns, thrusters and spawners. Each works by a field of its own, or by the action of its `Interactor`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType, Missing, SerriedError, suggest
from serried.ecs.field_types import EntityId, f32, i32, vec3
from serried.ecs.fields import field
from serried.ecs.ids import NO_ENTITY, entity_name
from serried.ecs.messages import Addressed
from serried.ecs.randomness import Random
from serried.ecs.resources import Time
from serried.ecs.schema import component, message, schema_of
from serried.ecs.system import system
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels.maths import normalize, rotate
from serried.kernels.records import Array
from serried.systems.things.actions import ROUNDING, Interactor
from serried.systems.things.conditions import any_with
from serried.systems.things.explosions import Explosive
from serried.systems.things.health import NO_TEAM, Team
from serried.systems.things.kin import base_of, holders_of, values_of
from serried.systems.things.projectiles import Projectile
from serried.systems.things.pushing import Pushes
from serried.systems.things.volleys import Volley, scatter_pellets
from serried.systems.things.weapons import Gun
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

_MOST_IN_A_STEP = 10_000  # From one emitter.
_FORWARD = np.array([0, 0, -1], np.float32)


@component(requires=(Transform,))
class Thruster:
    """Pushes its base along its own -z, from where it is. It burns in full while its action is under way."""

    force: f32 = field(100.0, min=0, max=1e18)
    throttle: f32 = field(0.0, min=0, max=1)
    fuel: f32 = field(np.inf, min=0, max=np.inf)  # Seconds at full throttle.


@component(requires=(Transform,))
class Spawner:
    """Makes a prefab `rate` times a second, and once for each action, on its own team."""

    prefab: str = ""
    rate: f32 = field(1.0, min=0, max=1e6)
    remaining: i32 = field(-1, min=-1)  # -1 for no end.
    limit: i32 = field(-1, min=-1)  # The most alive at once; -1 for any number.
    scatter: vec3 = field((0.0, 0.0, 0.0), min=0, max=1e9)  # The half extents of the box that they start in.
    wait: f32 = field(0.0, min=0)


@component
class Spawned:
    """On what a `Spawner` has made."""

    by: EntityId = NO_ENTITY


@message
class Fired(Addressed):
    """To a gun, for each shot, while anything subscribes."""

    position: vec3 = (0.0, 0.0, 0.0)
    direction: vec3 = (0.0, 0.0, -1.0)


class Catalogue:
    """A resource: where emitters find prefabs. It is an `sr.Prefabs`, or lists of components by name."""

    def __init__(self, prefabs: Any) -> None:
        if isinstance(prefabs, Mapping):
            prefabs = {name: _fields_by_class(name, parts) for name, parts in prefabs.items()}
        elif not hasattr(prefabs, "spawn_batch"):
            raise InvalidType(
                f"`prefabs` is an sr.Prefabs or a dict of lists of components, not {prefabs!r:.60}"
            )
        self._prefabs, self.volley = prefabs, Volley()

    def spawn(self, world: World, name: str, maker: int, count: int, *overrides: Any) -> Array:
        try:
            if not isinstance(self._prefabs, dict):
                return self._prefabs.spawn_batch(world, name, count, *overrides)
            if name not in self._prefabs:
                hint = suggest(name, self._prefabs) or " Give it to sr.things.Things(prefabs)."
                raise Missing(f"there is no prefab '{name}'.{hint}")
            merged = dict(self._prefabs[name])
            for each in overrides:
                merged[type(each)] = merged.get(type(each), {}) | vars(each)
            return world.spawn_batch(count, *(cls(**fields) for cls, fields in merged.items()))
        except SerriedError as error:
            raise type(error)(f"entity {entity_name(maker)}: {error}") from None


def _fields_by_class(name: Any, parts: Any) -> dict[type, dict[str, Any]]:
    if not isinstance(name, str) or not isinstance(parts, list | tuple):
        raise InvalidType(f"a prefab is a name and a list of components, not {name!r:.40} and {parts!r:.40}")
    given = [schema_of(each).cls() if isinstance(each, type) else each for each in parts]
    return {schema_of(type(each)).cls: dict(vars(each)) for each in given}


def _by_name(names: Any) -> Iterator[tuple[str, Array]]:
    distinct = sorted(set(names.tolist()))
    for name in distinct:
        yield name, np.flatnonzero(names == name) if len(distinct) > 1 else np.arange(len(names))


def _beats(wait: Array, rate: Array, dt: float) -> Array:
    """How many times something that is next due after `wait` falls due in this step."""
    return np.fmin(np.fmax(np.ceil((dt - ROUNDING - wait) * rate), 0), _MOST_IN_A_STEP).astype(np.int32)


def _rewind(wait: Array, beats: Array, rate: Array, dt: float) -> None:
    np.maximum(wait + beats / np.maximum(rate, 1e-9) - dt, 0, out=wait)


@system(when=any_with(Gun))
def fire_guns(world: World, catalogue: Catalogue, pushes: Pushes, time: Time, random: Random) -> None:
    firing = []
    for ids, gun, interactor in world.query(EntityId, Gun, Read[Interactor] | None):
        beats = _beats(gun.wait, gun.rate, time.dt)
        shots = beats * gun.trigger
        if interactor is not None:
            shots = np.maximum(shots, interactor.is_done & (beats > 0))
        is_counted = gun.ammunition >= 0
        shots = np.where(is_counted, np.minimum(shots, gun.ammunition), shots)
        gun.ammunition -= shots * is_counted
        _rewind(gun.wait, shots, gun.rate, time.dt)
        firing.append(np.repeat(ids, shots))
    if len(ids := np.concatenate(firing)):
        _shoot(world, catalogue, pushes, ids, random)


def _shoot(world: World, catalogue: Catalogue, pushes: Pushes, ids: Array, random: Random) -> None:
    gun, place, bases = world.read(ids, Gun), world_transform(world, ids), base_of(world, ids)
    teams = values_of(world, holders_of(world, ids, Team), Team, "number", NO_TEAM)
    shot = np.repeat(np.arange(len(ids)), gun.pellets.clip(1, 1000))
    volley = catalogue.volley
    volley.update(**vars(place), muzzle=gun.muzzle, spread=gun.spread, speed=gun.speed, shot=shot)
    volley.carried = values_of(world, bases, Velocity, "linear", 0) * gun.inherit[:, None]
    volley.chance = random.random((len(shot), 2), np.float32)
    volley.reserve(len(shot), "ahead", "velocity", "facing")
    scatter_pellets(volley, end=len(shot))
    muzzles, ahead = volley.muzzle, volley.ahead[: len(ids)]
    if gun.recoil.any():
        pushes.add(world, ids, ahead * -gun.recoil[:, None], muzzles)
    if world.has_subscribers(Fired):
        world.send(Fired(muzzles, ahead), to=ids)
    for name, pellets in _by_name(np.asarray(gun.projectile)[shot]):
        rows, velocities = shot[pellets], volley.velocity.take(pellets, axis=0)
        start = Transform(muzzles.take(rows, axis=0), volley.facing.take(pellets, axis=0))
        credit = {"source": bases[rows], "team": teams[rows]}
        if not name:
            world.spawn_batch(len(rows), start, Projectile(velocities, **credit))
            continue
        shots = catalogue.spawn(world, name, int(ids[rows[0]]), len(rows), start)
        kinds = world.components(int(shots[0]))
        if Projectile in kinds:
            world.write(shots, Projectile(velocities, **credit))
        else:
            world.add(shots, Velocity(velocities))
        if Explosive in kinds:
            world.write(shots, Explosive(**credit))


@system(when=any_with(Thruster))
def burn_thrusters(world: World, pushes: Pushes, time: Time) -> None:
    burning, sizes = [], []
    for ids, thruster, interactor in world.query(EntityId, Thruster, Read[Interactor] | None):
        throttle = np.maximum(thruster.throttle, 0 if interactor is None else interactor.is_active)
        burnt = np.minimum(throttle * np.float32(time.dt), thruster.fuel)
        thruster.fuel -= burnt
        burning.append(ids[burnt > 0])
        sizes.append((burnt * thruster.force)[burnt > 0])
    if len(ids := np.concatenate(burning)):
        place = world_transform(world, ids)
        ahead = rotate(normalize(place.rotation), _FORWARD)
        pushes.add(world, ids, ahead * np.concatenate(sizes)[:, None], place.position)


@system(when=any_with(Spawner))
def run_spawners(world: World, catalogue: Catalogue, time: Time, random: Random) -> None:
    due, makers = [], None
    for ids, spawner, interactor in world.query(EntityId, Spawner, Read[Interactor] | None):
        beats = _beats(spawner.wait, spawner.rate, time.dt)
        counts = beats + (0 if interactor is None else interactor.is_done)
        if (is_limited := spawner.limit >= 0)[counts > 0].any():
            if makers is None:
                makers = np.sort(world.read(world.query(Read[Spawned]).ids(), Spawned).by)
            alive = np.searchsorted(makers, ids, "right") - np.searchsorted(makers, ids)
            counts = np.where(is_limited, np.clip(spawner.limit - alive, 0, counts), counts)
        is_counted = spawner.remaining >= 0
        counts = np.where(is_counted, np.minimum(counts, spawner.remaining), counts).astype(np.int32)
        spawner.remaining -= counts * is_counted
        _rewind(spawner.wait, np.minimum(beats, counts), spawner.rate, time.dt)
        due.append(np.repeat(ids, counts))
    if not len(ids := np.concatenate(due)):
        return
    spawner, place, sides = (
        world.read(ids, Spawner),
        world_transform(world, ids),
        holders_of(world, ids, Team),
    )
    offsets = random.uniform(-1, 1, (len(ids), 3)) * spawner.scatter
    starts = place.position + rotate(normalize(place.rotation), offsets)
    for name, named in _by_name(spawner.prefab):
        for has_team in False, True:
            if len(rows := named[(sides[named] != NO_ENTITY) == has_team]):
                given = [Transform(starts[rows], place.rotation[rows]), Spawned(ids[rows])]
                if has_team:
                    side = world.read(sides[rows], Team)
                    given.append(Team(side.number, side.allies))
                catalogue.spawn(world, name, int(ids[rows[0]]), len(rows), *given)
