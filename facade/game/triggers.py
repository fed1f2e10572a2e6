"""Calling back when entities overlap."""

from __future__ import annotations

import collections
import copy
import operator
from collections.abc import Container
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.ecs.schema.declarations import component
from serried.ecs.schema.fields import field
from serried.ecs.storage.hierarchy import Parent
from serried.game.masks import Mask, mask_in_tables
from serried.game.objects import Object
from serried.game.states import introduce
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import Group, Sensor
from serried.systems.collision.contacts.events import contacts
from serried.systems.transform.components import Transform, Velocity

if TYPE_CHECKING:
    from serried.game.area import Area
    from serried.game.entity import Entity
    from serried.game.game import Game


_RANK = operator.attrgetter("rank")


@component
class TriggerVolume:
    """Marks the child that holds a trigger's own mask."""


@component
class HasTriggers:
    """An entity's watches, for snapshots."""

    watches: object = field(saved=False)


class Collision(NamedTuple):
    """Where a trigger's mask meets another, and how deeply."""

    point: Vec3
    normal: Vec3  # Away from the other entity.
    depth: float


class Trigger:
    """Hears of what overlaps its `mask` or, with none, its owner's. Extend it, for `Entity.add_trigger`."""

    mask: Mask | None = None
    owner: Entity
    area: Area
    game: Game

    def __init__(self, mask: Mask | None = None) -> None:
        if mask is not None:
            self.mask = mask

    def enter(self, other: Entity, collision: Collision) -> None:
        """Called in the tick in which an overlap begins."""

    def action(self, other: Entity, collision: Collision) -> None:
        """In every tick of the overlap, the first included."""

    def exit(self, other: Entity) -> None:
        """Also when either is destroyed, or the trigger is removed."""


class _Watch:
    def __init__(self, trigger: Trigger, owner: Entity, sensor: int, rank: int) -> None:
        self.trigger, self.owner, self.rank = trigger, owner, rank
        self.sensor = sensor  # The entity whose contacts it hears.
        self.inside: dict[int, Entity] = {}


class Triggers:
    """An area's. They are told in the order in which they were added."""

    def __init__(self, area: Area) -> None:
        self._area = area
        self._watches: dict[int, _Watch] = {}  # By the trigger's identity.
        self._by_sensor: dict[int, list[_Watch]] = {}
        self._occupied: set[_Watch] = set()
        self._added = 0

    def add(self, owner: Entity, trigger: Trigger) -> None:
        if (other := self._watches.get(id(trigger))) is not None:
            raise InvalidValue(f"this {type(trigger).__name__} already belongs to {other.owner}")
        sensor, mask = owner.id, getattr(trigger, "mask", None)
        if mask is None:
            owner.components._set_tag(True, Velocity)  # Two shapes that are both static make no contact.
        else:
            is_shared = checks.instance("a trigger's mask", mask, Mask) is getattr(
                type(trigger), "mask", None
            )
            mask = copy.copy(mask) if is_shared else mask._unattached()
            sensor = self._area.world.spawn(Transform, Group, Sensor, TriggerVolume, Parent(owner.id))
            mask._attach(owner, Object(self._area, sensor))
            object.__setattr__(trigger, "mask", mask)
        self._added += 1
        self._list(_Watch(trigger, owner, sensor, self._added))
        self._record(owner)

    def _list(self, watch: _Watch) -> None:
        introduce(watch.trigger, owner=watch.owner, area=self._area, game=self._area.game)
        self._watches[id(watch.trigger)] = watch
        self._by_sensor.setdefault(watch.sensor, []).append(watch)
        watch.owner._triggers += (watch.trigger,)

    def _record(self, owner: Entity) -> None:
        if not owner._is_marked:
            owner.components.add(HasTriggers(tuple(self._watches[id(each)] for each in owner._triggers)))

    def _is_listed(self, watch: _Watch) -> bool:
        return self._watches.get(id(watch.trigger)) is watch

    def remove(self, trigger: Trigger) -> None:
        watch = self._watches.pop(id(trigger))
        owner = watch.owner
        owner._triggers = tuple(each for each in owner._triggers if each is not trigger)
        self._record(owner)
        self._occupied.discard(watch)
        if others := [each for each in self._by_sensor.pop(watch.sensor) if each is not watch]:
            self._by_sensor[watch.sensor] = others
        if watch.sensor != owner.id:
            if trigger.mask is not None:
                trigger.mask._release()
            if self._area.world.is_alive(watch.sensor):
                self._area.world.despawn(watch.sensor)
        self._exit(watch, list(watch.inside))

    def _exit(self, watch: _Watch, leaving: list[int]) -> None:
        for entity in leaving:
            if entity in watch.inside:
                watch.owner._call(watch.trigger, "exit", watch.inside.pop(entity))

    def take_leave_of(self, gone: Container[int]) -> None:
        """While their rows are still there, for `exit` to use."""
        for watch in sorted(self._occupied, key=_RANK) if gone else ():
            self._exit(watch, [each for each in watch.inside if each in gone])

    def keep(self) -> dict[_Watch, dict[int, Any]]:
        """What is inside each."""
        return {watch: dict(watch.inside) for watch in self._occupied}

    def reindex(self, known: dict[int, Entity], kept: dict[_Watch, dict[int, Any]] | None) -> None:
        """After a restore, entities have the triggers that they had then. Nothing is called."""
        world, earlier = self._area.world, self._watches
        self._watches, self._by_sensor = {}, {}
        for watch in earlier.values():
            watch.owner._triggers = ()
        owners = world.query(HasTriggers).ids()
        held: Any = world.read(owners, HasTriggers).watches
        for watch in (each for watches in held for each in watches):
            self._list(watch)
            if watch.sensor != watch.owner.id and earlier.get(id(watch.trigger)) is not watch:
                volume = mask_in_tables(Object(self._area, watch.sensor))
                object.__setattr__(watch.trigger, "mask", volume)
        for watch in earlier.values():
            if not self._is_listed(watch):
                watch.inside.clear()
                if id(watch.trigger) not in self._watches and watch.trigger.mask is not None:
                    watch.trigger.mask._unbind()
            for entity, other in list(watch.inside.items()):
                if known.get(entity, other) is not other or other.is_destroyed:
                    del watch.inside[entity]
        if kept is not None:
            for watch in self._occupied | kept.keys():
                watch.inside.clear()
                watch.inside.update(kept.get(watch, {}))
        self._occupied = {each for each in (*self._occupied, *(kept or ())) if each.inside}
        world.despawn(
            [each for each in world.query(TriggerVolume).ids().tolist() if each not in self._by_sensor]
        )

    def run(self) -> None:
        if not self._watches:
            return
        touching = self._touching()
        for watch in sorted(touching.keys() | self._occupied, key=_RANK):
            if self._is_listed(watch):
                self._tell(watch, touching.get(watch, {}))

    def _touching(self) -> dict[_Watch, dict[int, Collision]]:
        world = self._area.world
        found: dict[_Watch, dict[int, Collision]] = collections.defaultdict(dict)
        listed = contacts(world, of=np.fromiter(self._by_sensor, np.int64))
        columns = listed.a, listed.b, listed.point, listed.normal, listed.depth
        for a, b, point, (x, y, z), depth in zip(*(each.tolist() for each in columns), strict=True):
            for sensor, other, normal in (a, b, (0.0 - x, 0.0 - y, 0.0 - z)), (b, a, (x, y, z)):
                if (
                    sensor in self._by_sensor
                    and world.is_alive(other)
                    and not world.has(other, TriggerVolume)
                ):
                    for watch in self._by_sensor[sensor]:
                        if other != watch.owner.id:
                            found[watch][other] = Collision(Vec3(*point), Vec3(*normal), depth)
        return found

    def _tell(self, watch: _Watch, touching: dict[int, Collision]) -> None:
        owner, inside = watch.owner, watch.inside
        self._occupied.add(watch)
        self._exit(watch, [each for each in inside if each not in touching])
        for entity in sorted(touching):
            if not (owner._has_started and self._area.world.is_alive(entity)):
                continue
            other = self._area.entity(entity)
            for method in ("action",) if entity in inside else ("enter", "action"):
                if (
                    self._is_listed(watch)
                    and other._has_started
                    and not (owner._is_marked or other.is_destroyed)
                ):
                    inside[entity] = other
                    owner._call(watch.trigger, method, other, touching[entity])
        if not inside:
            self._occupied.discard(watch)
