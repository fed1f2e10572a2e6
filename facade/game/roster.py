"""The lives of an area's entities: indexes over the tables, for calling their states in order."""

from __future__ import annotations

import collections
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs.fields import field
from serried.ecs.schema import component
from serried.game.entity import Entity
from serried.game.states import EntityState, blame, introduce, overrides
from serried.kernels.records import Array
from serried.systems.transform.components import Transform

if TYPE_CHECKING:
    from serried.game.area import Area

_ORDER, _FIRST = operator.attrgetter("_order"), operator.itemgetter(0)


@component(requires=(Transform,))
class Scripted:
    """Marks an entity that has a state. A snapshot keeps it by reference, and a save leaves it out."""

    entity: object = field(saved=False)


_IDLE = EntityState()


class Roster:
    """Each dict is by id, in the order of creation."""

    def __init__(self, area: Area) -> None:
        self._area, self._world = area, area.world
        self.known: dict[int, Entity] = {}
        self.started: dict[int, Entity] = {}
        self.by_tag: dict[str, dict[int, Entity]] = {}
        self.drawing: dict[int, Entity] = {}
        self._steps: dict[int, Any] = {}
        self._pending: collections.deque[Entity] = collections.deque()
        self._marked: list[Entity] = []
        self._starting: Entity | None = None
        self._created, self._is_unordered, self.was_restored = 0, False, False

    def create(self, state: EntityState, row: int | None = None) -> Entity:
        entity = Entity(self._area, row or 0, state, self._created)
        if row is None:
            entity.id = self._world.spawn(Scripted(entity))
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
                self._remove(entity)
                continue
            entity._has_started = True
            self._enrol(entity)
            introduce(entity.state, entity=entity)
            self._starting = entity
            try:
                entity._call(entity.state, "on_create", entity)
            finally:
                self._starting = None
                self._enrol(entity)

    def _enrol(self, entity: Entity) -> None:
        """Again after `on_create`, which may have given its state tags or methods."""
        if entity._is_marked:
            return
        tags = entity.state.tags
        self._untag(entity)
        self.started[entity.id], entity._tags = entity, frozenset([tags] if isinstance(tags, str) else tags)
        for tag in entity._tags:
            self.by_tag.setdefault(tag, {})[entity.id] = entity
        self._list_callbacks(entity)

    def _list_callbacks(self, entity: Entity) -> None:
        if entity._machine or overrides(entity.state, "on_step"):
            self._steps[entity.id] = entity._machine._stepper if entity._machine else entity.state
        if entity._machine or overrides(entity.state, "on_draw"):
            self.drawing[entity.id] = entity

    def _untag(self, entity: Entity) -> None:
        for tag in entity._tags:
            if (bearers := self.by_tag.get(tag, {})).pop(entity.id, None) and not bearers:
                del self.by_tag[tag]

    def note_machine(self, entity: Entity) -> None:
        # The newest is last in any case, and is listed again when its `on_create` returns.
        self._is_unordered |= entity._has_started and entity is not self._starting

    def _reorder(self) -> None:
        self._is_unordered, self._steps, self.drawing = False, {}, {}
        for entity in self.started.values():
            self._list_callbacks(entity)

    def mark(self, entity: Entity) -> None:
        if not entity._is_marked and entity.id in self.known:
            entity._is_marked = True
            self._marked.append(entity)
            self.started.pop(entity.id, None)
            self._untag(entity)
            if entity.id in self._steps:
                self._steps[entity.id] = _IDLE  # Its key stays, since a loop over them may be running.

    def destroy_marked(self) -> None:
        """Also those that a system has despawned, or that went with a parent."""
        while True:
            if self._world.query(Scripted).count() != len(self.known):
                ids = np.fromiter(self.known, np.int64)
                for each in ids[~self._world.is_alive(ids)].tolist():
                    self.mark(self.known[each])
            due = sorted(
                (each for each in self._marked if each._has_started and each.id in self.known), key=_ORDER
            )
            if not due:
                self._marked = [each for each in self._marked if each.id in self.known]
                return
            for entity in due:
                self._finish(entity)

    def _finish(self, entity: Entity) -> None:
        try:
            if entity._machine:
                entity._machine.swap(None)
            for trigger in entity.triggers:
                entity.remove_trigger(trigger)
            entity._call(entity.state, "on_destroy")
        finally:
            self._remove(entity)

    def _remove(self, entity: Entity) -> None:
        for index in self.known, self._steps, self.drawing:
            index.pop(entity.id, None)
        for trigger in entity.triggers:
            entity.remove_trigger(trigger)
        self._area._entity_timers.forget(entity.id)
        entity._release_mask()
        entity._is_marked = True
        if self._world.is_alive(entity.id):
            self._world.despawn(entity.id)

    def fire_timers(self, fired: Array) -> None:
        book, known = self._area._entity_timers, self.known
        book.touched.clear()
        owners, indices = fired[fired[:, 1].argsort()].T.tolist()
        found = zip(map(known.get, owners), indices, strict=True)
        due = sorted([(each._order, each, index) for each, index in found if each], key=_FIRST)
        try:
            for at, (_, entity, index) in enumerate(due):  # noqa: B007
                if entity._is_marked or (book.touched and (entity.id, index) in book.touched):
                    continue
                if entity._has_started:
                    entity.state.on_timer(index)
                else:
                    book.postpone(entity.id, index)
        except Exception as error:
            blame(error, entity.state, "on_timer", entity.id, self._area.game.ticks)
            for _, entity, index in due[at + 1 :]:
                book.postpone(entity.id, index)
            raise

    def step(self) -> None:
        if self._is_unordered:
            self._reorder()
        try:
            for stepper in (steppers := iter(self._steps.values())):
                stepper.on_step()
        except Exception as error:
            if isinstance(stepper, EntityState):  # A machine names its own culprit.
                entity = list(self._steps)[-1 - operator.length_hint(steppers)]
                blame(error, stepper, "on_step", entity, self._area.game.ticks)
            raise

    def save_state(self) -> dict[str, Array]:
        return {}

    def load_state(self, state: dict[str, Array]) -> None:
        self.was_restored = True

    def reindex(self) -> None:
        """After a restore, the entities are those in the tables. What their states hold is not rewound."""
        self.was_restored, ids = False, self._world.query(Scripted).ids()
        found: Array = self._world.read(ids, Scripted).entity
        is_ours = np.array([isinstance(each, Entity) and each.area is self._area for each in found], np.bool_)
        self._world.remove(ids[~is_ours], Scripted)
        earlier, self.known = self.known, {each.id: each for each in sorted(found[is_ours], key=_ORDER)}
        for entity in earlier.values():
            entity._is_marked = True
            if self.known.get(entity.id) is not entity:
                for trigger in entity.triggers:
                    self._area._triggers.forget(trigger)
        self.started, self.by_tag, self.drawing, self._steps, self._marked = {}, {}, {}, {}, []
        self._pending = collections.deque(each for each in self.known.values() if not each._has_started)
        for entity in self.known.values():
            entity._is_marked, entity._mask = False, None
            if entity._has_started:
                self._enrol(entity)
