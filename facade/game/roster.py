"""The lives of an area's entities: indexes over the tables, for calling their states in order."""

from __future__ import annotations

import collections
import operator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs import World, component, field
from serried.game.entity import Entity
from serried.game.states import EntityState, as_tags, overrides
from serried.kernels.records import Array
from serried.systems.callbacks.handles import Handles, blame, introduce
from serried.systems.transform.components import Transform

if TYPE_CHECKING:
    from serried.game.area import Area

_ORDER, _FIRST = operator.attrgetter("_order"), operator.itemgetter(0)
# The entities that are yet to start, and those that are about to go, with the last pose of any whose row has.
Unsettled = tuple[list[Entity], dict[Entity, Any]]


@component(requires=(Transform,))
class Scripted:
    """Marks an entity that has a state. A snapshot keeps it by reference, and a save leaves it out."""

    entity: object = field(saved=False)


_IDLE = EntityState()


def _stepper(entity: Entity) -> Any:
    """What has the `on_step` to call."""
    return SimpleNamespace(on_step=entity._step_with_machine) if entity._machine else entity.state


class EntityHandles(Handles):
    """In an area, triggers and states see each entity as an `Entity`."""

    is_plain = False

    def __init__(self, area: Area) -> None:
        super().__init__(area.world)
        self._area = area

    def handle(self, entity: int) -> Entity:
        return self._area._roster.known.get(entity) or self._area.entity(entity)

    def remembered(self, entity: int) -> Entity:
        return self._area._roster.known.get(entity) or Entity(self._area, entity, None, -1)

    def introduce(self, target: object, name: str, handle: Entity) -> None:
        introduce(target, **{name: handle}, area=self._area, game=self._area.game)

    def has_started(self, handle: Entity) -> bool:
        return handle._has_started

    def is_leaving(self, handle: Entity) -> bool:
        return handle.is_destroyed

    def call(self, handle: Entity, target: object, method: str, *arguments: Any) -> None:
        handle._call(target, method, *arguments)


class Roster:
    """Each dict is by id, in the order of creation."""

    def __init__(self, area: Area) -> None:
        self._area, self._world = area, area.world
        self.known: dict[int, Entity] = {}
        self.started: dict[int, Entity] = {}
        self.by_tag: dict[str, dict[int, Entity]] = {}
        self._drawing: dict[int, Entity] = {}  # In no order.
        self._pausing: dict[int, Entity] = {}  # Likewise. They have an `on_paused_step`.
        self._steps: dict[int, Any] = {}
        self._pending: collections.deque[Entity] = collections.deque()
        self._marked: list[Entity] = []
        self._finished: dict[int, Entity] = {}  # They have had their calls, and still have their rows.
        self._latecomers: dict[int, Any] = {}  # They have got a machine, and had no `on_step`.
        self._created = 0
        self._seated: Unsettled | None = None  # Of a saved game that is being loaded.
        self._world.on_remove(Scripted, self._note_despawned)

    def create(self, state: EntityState, *parts: Any, row: int | None = None) -> Entity:
        entity = Entity(self._area, row or 0, state, self._created)
        if row is None:
            entity.id = self._world.spawn(Scripted(entity), *parts)
        else:
            self._world.add(row, Scripted(entity))
        self.known[entity.id], self._created = entity, self._created + 1
        self._pending.append(entity)
        introduce(state, entity=entity, area=self._area, game=self._area.game)
        return entity

    def start_pending(self) -> None:
        for _ in range(len(self._pending)):
            entity = self._pending.popleft()
            if not self._world.is_alive(entity.id):
                entity._is_marked = True
                self._remove([entity])
                continue
            entity._has_started = True
            if entity._is_marked:
                self._marked.append(entity)
            introduce(entity.state, entity=entity)
            self._enrol(entity)
            try:
                entity._call(entity.state, "on_create", entity)
            finally:
                self._enrol(entity)

    def _enrol(self, entity: Entity) -> None:
        """Again after `on_create`, which may have given its state tags or methods."""
        self._untag(entity)
        entity._tags = as_tags(entity.state.tags)
        if not entity._is_marked:
            self.started[entity.id] = entity
            for tag in entity._tags:
                self.by_tag.setdefault(tag, {})[entity.id] = entity
            self._list_callbacks(entity)

    def _list_callbacks(self, entity: Entity) -> None:
        if entity._machine or overrides(entity.state, "on_step"):
            self._steps[entity.id] = _stepper(entity)
        if entity._machine or overrides(entity.state, "on_draw"):
            self._drawing[entity.id] = entity
        if overrides(entity.state, "on_paused_step"):
            self._pausing[entity.id] = entity

    def relist_callbacks(self) -> None:
        """A reload may have given a class a callback, or taken one away."""
        self._steps, self._drawing, self._pausing, self._latecomers = {}, {}, {}, {}
        for entity in self.started.values():
            self._list_callbacks(entity)

    def _untag(self, entity: Entity, tags: frozenset[str] | None = None) -> None:
        for tag in entity._tags if tags is None else tags:
            if (bearers := self.by_tag.get(tag, {})).pop(entity.id, None) and not bearers:
                del self.by_tag[tag]

    def retag(self, entity: Entity) -> None:
        old, entity._tags = frozenset(entity._tags), as_tags(entity.state.tags)
        if entity.id not in self.started:
            return
        self._untag(entity, old - entity._tags)
        for tag in entity._tags - old:
            tagged = sorted([*self.by_tag.get(tag, {}).values(), entity], key=_ORDER)
            self.by_tag[tag] = {each.id: each for each in tagged}

    def note_machine(self, entity: Entity) -> None:
        if entity.id in self.started:
            stepper = _stepper(entity)
            self._drawing[entity.id] = entity
            if entity.id in self._steps:
                self._steps[entity.id] = stepper
            else:  # A loop over them may be running.
                self._latecomers[entity.id] = stepper

    def _admit_latecomers(self) -> None:
        new, self._latecomers = self._latecomers, {}
        if not new.keys() <= self._steps.keys():
            steps = self._steps | new
            self._steps = {each: steps[each] for each in self.started if each in steps}

    def drawing(self) -> list[Entity]:
        return sorted((each for each in self._drawing.values() if not each._is_marked), key=_ORDER)

    def mark(self, entity: Entity) -> None:
        if not entity._is_marked and entity.id in self.known:
            entity._is_marked = True
            self._marked.append(entity)
            self.started.pop(entity.id, None)
            self._untag(entity)
            if entity.id in self._steps:
                self._steps[entity.id] = _IDLE  # Its key stays, since a loop over them may be running.

    def _note_despawned(self, world: World, ids: Array) -> None:
        """Their rows are about to go, by other means than `destroy`. `on_destroy` may yet ask where."""
        for entity in filter(None, map(self.known.get, ids.tolist())):
            self.mark(entity)
            entity._release_mask()
            pose = self._world.get(entity.id, Transform)
            parts = {name: getattr(pose, name) for name in ("position", "rotation", "scale")}
            entity._transform = SimpleNamespace(**{name: type(each)(*each) for name, each in parts.items()})

    def destroy_marked(self) -> None:
        """No row goes until all have had their calls, so those may still use each other."""
        finished = self._finished
        while self._marked or finished:
            self._marked = [each for each in self._marked if each._has_started and each.id not in finished]
            for entity in sorted(set(self._marked), key=_ORDER):
                self._finish(entity)
            if not self._marked:
                self._area._triggers.exit_from_all(finished)
                self._mark_descendants()
            if not self._marked:
                self._finished = {}
                return self._remove(list(finished.values()))

    def destroy_all(self) -> None:
        """Those that have not started, or that an `on_destroy` makes, never start."""
        for entity in list(self.known.values()):
            self.mark(entity)
        self.destroy_marked()
        for entity in self._pending:
            entity._is_marked = True
        never_started, self._pending = list(self._pending), collections.deque()
        self._remove(never_started)

    def _finish(self, entity: Entity) -> None:
        for trigger in entity.triggers:
            entity.remove_trigger(trigger)
        if entity._machine:
            entity._machine.swap(None)
        self._finished[entity.id] = entity
        entity._call(entity.state, "on_destroy")

    def _mark_descendants(self) -> None:
        """Only now, since a parent's `on_destroy` may set a child free."""
        if self._world.tables.has_hierarchy and self._finished:
            ids = np.fromiter(self._finished, np.int64)
            below = self._world.descendants(ids[self._world.is_alive(ids)])
            for entity in filter(None, map(self.known.get, below.tolist())):
                self.mark(entity)

    def _remove(self, entities: list[Entity]) -> None:
        for entity in entities:
            self._area._machines.forget(entity.id)  # It may have been given a state, and never have started.
            for trigger in entity.triggers:
                entity.remove_trigger(trigger)
            for index in self.known, self._steps, self._drawing, self._pausing:
                index.pop(entity.id, None)
            self._area._entity_timers.forget(entity.id)
            entity._release_mask()
            entity._transform = None
        if living := [each.id for each in entities if self._world.is_alive(each.id)]:
            self._world.despawn(living if len(living) > 1 else living[0])

    def fire_timers(self, fired: Array) -> None:
        timers, known = self._area._entity_timers, self.known
        timers.touched.clear()
        if not len(fired):
            return
        owners, indices = fired[fired[:, 1].argsort()].T.tolist()
        found = zip(map(known.get, owners), indices, strict=True)
        due = sorted([(each._order, each, index) for each, index in found if each], key=_FIRST)
        try:
            for at, (_, entity, index) in enumerate(due):  # noqa: B007
                if entity._is_marked or (timers.touched and (entity.id, index) in timers.touched):
                    continue
                if entity._has_started:
                    entity.state.on_timer(index)
                else:
                    timers.postpone(entity.id, index)
        except Exception as error:
            blame(error, entity.state, "on_timer", entity.id, self._area.game.ticks)
            for _, entity, index in due[at + 1 :]:
                timers.postpone(entity.id, index)
            raise

    def step(self) -> None:
        if self._latecomers:
            self._admit_latecomers()
        try:
            for stepper in (steppers := iter(self._steps.values())):
                stepper.on_step()
        except Exception as error:
            if isinstance(stepper, EntityState):  # A machine names its own culprit.
                entity = list(self._steps)[-1 - operator.length_hint(steppers)]
                blame(error, stepper, "on_step", entity, self._area.game.ticks)
            raise

    def step_paused(self) -> None:
        for entity in sorted(self._pausing.values(), key=_ORDER):
            if not entity._is_marked:
                entity._call(entity.state, "on_paused_step")

    def seat(self, entities: dict[int, Entity], leaving: dict[Entity, Any]) -> None:
        """Those of a saved game, numbered from 0. `reindex` follows."""
        self.known, self._created = dict(entities), len(entities)
        self._seated = [each for each in entities.values() if not each._has_started], leaving

    def keep(self) -> Unsettled:
        leaving = (each for each in self._pending if each._is_marked)
        return list(self._pending), {each: each._transform for each in (*self._marked, *leaving)}

    def reindex(self, kept: Unsettled | None) -> None:
        """After a restore, the entities are those in the tables, and those that are owed an `on_destroy`."""
        kept, self._seated = kept or self._seated, None
        waiting, leaving = (set(kept[0]), kept[1]) if kept else (set(), {})
        world = self._world
        ids = world.query(Scripted).ids()
        found: Array = world.read(ids, Scripted).entity
        is_ours = np.array([isinstance(each, Entity) and each.area is self._area for each in found], np.bool_)
        rowless = [each for each in leaving if not world.is_alive(each.id)]
        present = sorted([*found[is_ours], *rowless], key=_ORDER)
        earlier, self.known = self.known, {each.id: each for each in present}
        world.remove(ids[~is_ours], Scripted)
        for entity in earlier.values():
            entity._is_marked = True
            if entity._mask is not None and self.known.get(entity.id) is not entity:
                entity._mask._unbind()
        self.started, self.by_tag, self._drawing, self._steps, self._finished = {}, {}, {}, {}, {}
        self._marked, self._latecomers, self._pausing = [], {}, {}
        for entity in self.known.values() if kept else ():
            entity._has_started = entity not in waiting
        self._pending = collections.deque(each for each in self.known.values() if not each._has_started)
        for entity in self.known.values():
            entity._is_marked, entity._mask, entity._transform = False, None, None
            if entity._has_started:
                self._enrol(entity)
        for entity in rowless:
            entity._transform = leaving[entity]
        for entity in sorted(leaving, key=_ORDER):
            self.mark(entity)
