"""Calling back when entities overlap."""

from __future__ import annotations

import collections
import operator
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import Parent, Stage, With, World, component, entity_name, field, system
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue
from serried.kernels.records import Array
from serried.kernels.vectors import Vec3
from serried.systems.callbacks.handles import ChosenHandles, Handles
from serried.systems.collision.components import Group, Sensor
from serried.systems.collision.contacts.events import contacts
from serried.systems.physics.plugin import Physics
from serried.systems.transform.components import Transform, Velocity

_RANK = operator.attrgetter("rank")


@component
class TriggerVolume:
    """Marks the child that holds a trigger's own shape."""


@component
class HasTriggers:
    """An entity's `TriggerLink`s, for snapshots."""

    watches: object = field(saved=False)


class Collision(NamedTuple):
    """Where a trigger's shape meets another, and how deeply."""

    point: Vec3
    normal: Vec3  # Away from the other entity.
    depth: float


class TriggerLink:
    """A trigger on an entity."""

    def __init__(self, handles: Handles, trigger: Any, entity: int, rank: int) -> None:
        self.handles, self.trigger, self.rank = handles, trigger, rank
        self.entity, self.owner = entity, handles.handle(entity)
        self.sensor = entity  # The entity whose contacts it hears.
        self.inside: dict[int, Any] = {}  # With their handles.


def _check(trigger: Any) -> None:
    if isinstance(trigger, type) or not all(hasattr(trigger, each) for each in ("enter", "action", "exit")):
        raise InvalidType(f"expected an instance of sr.Trigger, not {trigger!r:.60}")


class Triggers:
    """The plugin that tells triggers what overlaps them, in `Stage.POST_UPDATE`. It needs `sr.Physics`.

    A trigger has `enter`, `action` and `exit`, as `sr.Trigger`. It is given `owner` and `world`, and sees
    entities as ids. They are told in the order of adding. Every area of a `Game` has this plugin already.
    """

    def __init__(self) -> None:
        self._links: dict[int, TriggerLink] = {}  # By the trigger's identity.
        self._by_sensor: dict[int, list[TriggerLink]] = {}
        self._by_entity: dict[int, tuple[TriggerLink, ...]] = {}
        self._occupied: set[TriggerLink] = set()
        self._added = 0
        self._seated: dict[TriggerLink, dict[int, Any]] = {}  # Those of a saved game that is being loaded.

    def __repr__(self) -> str:
        return "Triggers()"

    def install(self, world: World) -> None:
        if not (world.has_plugin(Physics) or world.has_resource(ChosenHandles)):
            raise InvalidState("Triggers needs sr.Physics; install that first")
        self._handles = Handles.of(self, world)
        world.set_resource(self)
        world.hooks.rewind(self._keep, self._rewind)
        world.add_system(triggers)
        if self._handles.is_plain:
            world.on_remove(HasTriggers, self._end)

    def add(self, entity: int, trigger: Any, *shape: Any) -> int:
        """Tell a trigger what overlaps an entity's shapes or, if given, these components on a new child.

        Returns the entity whose overlaps it hears of.
        """
        handles = Handles.installed(self)
        _check(trigger)
        if (other := self._links.get(id(trigger))) is not None:
            name = entity_name(other.entity)
            raise InvalidValue(f"this {type(trigger).__name__} already belongs to entity {name}")
        if not shape and getattr(trigger, "mask", None) is not None:
            raise InvalidValue(
                "a trigger's `mask` is for Entity.add_trigger; here, pass a shape such as sr.Sphere(3)"
            )
        link, world = TriggerLink(handles, trigger, entity, self._added + 1), handles.world
        if shape:
            has_pose = any(each is Transform or isinstance(each, Transform) for each in shape)
            parts = [each for each in shape if each is not Group] + [Transform] * (not has_pose)
            link.sensor = world.spawn(*parts, Group, Sensor, TriggerVolume, Parent(entity))
        else:  # Two shapes that are both static make no contact.
            world.defer(entity, lambda: None if world.has(entity, Velocity) else world.add(entity, Velocity))
        self._added += 1
        self._list(link)
        self._record(link)
        return link.sensor

    def remove(self, trigger: Any) -> None:
        """Take a trigger off, if it is on. It gets an `exit` for each entity that was inside."""
        if (link := self._links.pop(id(trigger), None)) is None:
            return
        if others := tuple(each for each in self._by_entity.pop(link.entity) if each is not link):
            self._by_entity[link.entity] = others
        if fellows := [each for each in self._by_sensor.pop(link.sensor) if each is not link]:
            self._by_sensor[link.sensor] = fellows
        self._record(link)
        self._occupied.discard(link)
        if link.sensor != link.entity and not Handles.is_leaving(self._handles, link.sensor):
            self._handles.world.despawn(link.sensor)
        self._exit(link, list(link.inside))

    def of(self, entity: int) -> tuple[Any, ...]:
        """An entity's triggers, in the order in which they were added."""
        return tuple(each.trigger for each in self._by_entity.get(entity, ()))

    def exit_from_all(self, entities: Container[int]) -> None:
        """Call `exit` now for those of these that are inside a trigger, as they are about to be despawned."""
        for link in sorted(self._occupied, key=_RANK) if entities else ():
            self._exit(link, [each for each in link.inside if each in entities])

    def _end(self, world: World, ids: Array) -> None:
        for trigger in [each for entity in ids.tolist() for each in self.of(entity)]:
            self.remove(trigger)

    def _list(self, link: TriggerLink) -> None:
        self._handles.introduce(link.trigger, "owner", link.owner)
        self._links[id(link.trigger)] = link
        self._by_sensor.setdefault(link.sensor, []).append(link)
        self._by_entity[link.entity] = (*self._by_entity.get(link.entity, ()), link)

    def _record(self, link: TriggerLink) -> None:
        if not self._handles.is_leaving(link.owner):
            self._handles.world.add(link.entity, HasTriggers(self._by_entity.get(link.entity, ())))

    def _is_listed(self, link: TriggerLink) -> bool:
        return self._links.get(id(link.trigger)) is link

    def _exit(self, link: TriggerLink, leaving: list[int]) -> None:
        for entity in leaving:
            if entity in link.inside:
                self._handles.call(link.owner, link.trigger, "exit", link.inside.pop(entity))

    def _keep(self) -> dict[TriggerLink, dict[int, Any]]:
        """What is inside each."""
        return {link: dict(link.inside) for link in sorted(self._occupied, key=_RANK)}

    def _rewind(self, kept: dict[TriggerLink, dict[int, Any]] | None) -> None:
        """Entities have the triggers that they had then, unless that was elsewhere. Nothing is called."""
        handles, world, earlier = self._handles, self._handles.world, self._links
        self._links, self._by_sensor, self._by_entity = {}, {}, {}
        kept, self._seated = self._seated or kept, {}
        owners = world.query(HasTriggers).ids()
        held: Any = world.read(owners, HasTriggers).watches
        is_ours = np.array(
            [each is not None and all(link.handles is handles for link in each) for each in held], np.bool_
        )
        world.remove(owners[~is_ours], HasTriggers)
        for link in (each for links in held[is_ours] for each in links):
            self._list(link)
        for link in kept or ():  # In an area, an owner may lose its row before its triggers have exited.
            if not (handles.is_plain or world.is_alive(link.entity) or self._is_listed(link)):
                self._list(link)
        for link in earlier.values():
            is_listed = self._is_listed(link)
            link.inside = {
                id_: other
                for id_, other in link.inside.items()
                if is_listed and not handles.is_leaving(other)
            }
        if kept is not None:
            for link in self._occupied | kept.keys():
                link.inside = dict(kept.get(link, {}))
        self._occupied = {each for each in (*self._occupied, *(kept or ())) if each.inside}
        world.despawn(
            [each for each in world.query(TriggerVolume).ids().tolist() if each not in self._by_sensor]
        )

    def _touching(self) -> dict[TriggerLink, dict[int, Collision]]:
        world = self._handles.world
        found: dict[TriggerLink, dict[int, Collision]] = collections.defaultdict(dict)
        listed = contacts(world, of=np.fromiter(self._by_sensor, np.int64))
        columns = listed.a, listed.b, listed.point, listed.normal, listed.depth
        for a, b, point, (x, y, z), depth in zip(*(each.tolist() for each in columns), strict=True):
            for sensor, other, normal in (a, b, (0.0 - x, 0.0 - y, 0.0 - z)), (b, a, (x, y, z)):
                if (
                    sensor in self._by_sensor
                    and world.is_alive(other)
                    and not world.has(other, TriggerVolume)
                ):
                    for link in self._by_sensor[sensor]:
                        if other != link.entity:
                            found[link][other] = Collision(Vec3(*point), Vec3(*normal), depth)
        return found

    def _tell(self, link: TriggerLink, touching: dict[int, Collision]) -> None:
        handles, owner, inside = self._handles, link.owner, link.inside
        self._occupied.add(link)
        self._exit(link, [each for each in inside if each not in touching])
        for entity in sorted(touching):
            if not (handles.has_started(owner) and handles.world.is_alive(entity)):
                continue
            other = handles.handle(entity)
            for method in ("action",) if entity in inside else ("enter", "action"):
                are_here = not (handles.is_leaving(owner) or handles.is_leaving(other))
                if self._is_listed(link) and handles.has_started(other) and are_here:
                    inside[entity] = other
                    handles.call(owner, link.trigger, method, other, touching[entity])
        if not inside:
            self._occupied.discard(link)


def seat_trigger(plugin: Triggers, entity: int, trigger: Any, sensor: int, inside: list[int]) -> None:
    """Put a trigger back, once a load has filled the tables and before the plugin rewinds."""
    _check(trigger)
    handles, plugin._added = plugin._handles, plugin._added + 1
    world, link = handles.world, TriggerLink(handles, trigger, entity, plugin._added)
    link.sensor = sensor
    if world.is_alive(entity) and world.has(entity, HasTriggers):
        held: Any = world.get(entity, HasTriggers)
        held.watches = (*held.watches, link)
    plugin._seated[link] = {each: handles.remembered(each) for each in inside}


def links_of(plugin: Triggers) -> list[TriggerLink]:
    return list(plugin._links.values())


@system(stage=Stage.POST_UPDATE, when=With[HasTriggers])
def triggers(plugin: Triggers) -> None:
    touching = plugin._touching() if plugin._links else {}
    for link in sorted(touching.keys() | plugin._occupied, key=_RANK):
        if plugin._is_listed(link):
            plugin._tell(link, touching.get(link, {}))
