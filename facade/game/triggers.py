"""Calling back when entities overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.ecs.hierarchy import Parent
from serried.ecs.schema import component
from serried.game.masks import Mask
from serried.game.objects import Object
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import Group, Sensor
from serried.systems.collision.reports import contacts
from serried.systems.transform.components import Transform, Velocity

if TYPE_CHECKING:
    from serried.game.area import Area
    from serried.game.entity import Entity


@component
class TriggerVolume:
    """Marks the child that holds a trigger's own mask."""


class Collision(NamedTuple):
    """Where a trigger's mask meets another, and how deeply."""

    point: Vec3
    normal: Vec3  # Away from the other entity.
    depth: float


class Trigger:
    """Hears of what overlaps its `mask` or, with none, its owner's. Extend it, for `Entity.add_trigger`."""

    mask: Mask | None = None
    owner: Entity

    def __init__(self, mask: Mask | None = None) -> None:
        if mask is not None:
            self.mask = mask

    def enter(self, other: Entity, collision: Collision) -> None:
        """Called in the tick in which an overlap begins."""

    def action(self, other: Entity, collision: Collision) -> None:
        """In every tick of the overlap, the first included."""

    def exit(self, other: Entity) -> None:
        """Also when either is destroyed, or the trigger is removed."""


class _Watch(NamedTuple):
    trigger: Trigger
    sensor: int  # The entity whose contacts it hears.
    inside: dict[int, Entity]


class Triggers:
    """An area's, in the order in which they were added."""

    def __init__(self, area: Area) -> None:
        self._area = area
        self._watches: dict[int, _Watch] = {}  # By the trigger's identity.
        self._by_sensor: dict[int, list[Trigger]] = {}
        self._occupied: set[int] = set()
        self._ranks: dict[int, int] = {}
        self._added = 0

    def add(self, owner: Entity, trigger: Trigger) -> None:
        if id(trigger) in self._watches:
            raise InvalidValue(f"this {type(trigger).__name__} already belongs to {trigger.owner}")
        sensor = owner.id
        if trigger.mask is None:
            owner.components._need(Velocity)  # Two shapes that are both static make no contact.
        else:
            trigger.mask = checks.instance("a trigger's mask", trigger.mask, Mask)._unattached()
            sensor = self._area.world.spawn(Transform, Group, Sensor, TriggerVolume, Parent(owner.id))
            trigger.mask._attach(owner, Object(self._area, sensor))
        trigger.owner, self._added = owner, self._added + 1
        self._watches[id(trigger)], self._ranks[id(trigger)] = _Watch(trigger, sensor, {}), self._added
        self._by_sensor.setdefault(sensor, []).append(trigger)

    def forget(self, trigger: Trigger) -> _Watch | None:
        if (watch := self._watches.pop(id(trigger), None)) is not None:
            del self._ranks[id(trigger)]
            self._occupied.discard(id(trigger))
            if others := [each for each in self._by_sensor.pop(watch.sensor) if each is not trigger]:
                self._by_sensor[watch.sensor] = others
        return watch

    def remove(self, trigger: Trigger) -> None:
        if (watch := self.forget(trigger)) is None:
            return
        if (
            trigger.mask is not None
            and watch.sensor != trigger.owner.id
            and self._area.world.is_alive(watch.sensor)
        ):
            trigger.mask._release()
            self._area.world.despawn(watch.sensor)
        while watch.inside:
            trigger.owner._call(trigger, "exit", watch.inside.pop(next(iter(watch.inside))))

    def run(self) -> None:
        if not self._watches:
            return
        touching = self._touching()
        for key in sorted(touching.keys() | self._occupied, key=self._ranks.__getitem__):
            if (watch := self._watches.get(key)) is not None:
                self._tell(watch, touching.get(key, {}))

    def _touching(self) -> dict[int, dict[int, Collision]]:
        world, sensors = self._area.world, np.fromiter(self._by_sensor, np.int64)
        listed, found = contacts(world, of=sensors), {}  # type: ignore[var-annotated]
        for own, other, sign in ((listed.a, listed.b, -1), (listed.b, listed.a, 1)) if len(listed) else ():
            rows = np.flatnonzero(np.isin(own, sensors) & world.is_alive(other))
            rows = rows[~world.has(other[rows], TriggerVolume)]
            columns = (
                own[rows],
                other[rows],
                listed.point[rows],
                listed.normal[rows] * sign + 0,
                listed.depth[rows],
            )
            for sensor, entity, point, normal, depth in zip(
                *(each.tolist() for each in columns), strict=True
            ):
                for trigger in self._by_sensor[sensor]:
                    if entity != trigger.owner.id:
                        found.setdefault(id(trigger), {})[entity] = Collision(
                            Vec3(*point), Vec3(*normal), depth
                        )
        return found

    def _tell(self, watch: _Watch, touching: dict[int, Collision]) -> None:
        trigger, owner, inside = watch.trigger, watch.trigger.owner, watch.inside
        self._occupied.add(id(trigger))
        for entity in [each for each in inside if each not in touching]:
            if entity in inside:
                owner._call(trigger, "exit", inside.pop(entity))
        for entity in sorted(touching):
            if not (owner._has_started and self._area.world.is_alive(entity)):
                continue
            other = self._area.entity(entity)
            for method in ("action",) if entity in inside else ("enter", "action"):
                is_live = id(trigger) in self._watches and not (owner.is_destroyed or other.is_destroyed)
                if is_live and other._has_started:
                    inside[entity] = other
                    owner._call(trigger, method, other, touching[entity])
        if not inside:
            self._occupied.discard(id(trigger))
