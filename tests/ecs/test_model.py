"""The world against a model made of plain dicts."""

import contextlib
import copy
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import serried as sr


@sr.component
class Count:
    value: sr.i32 = 7


@sr.component
class Place:
    value: sr.vec3 = (7, 7, 7)


@sr.component
class Label:
    value: str = "7"


@sr.component
class Mark:
    pass


CLASSES = Count, Place, Label, Mark
DEFAULT = 7
WATCHES = [(kind, cls) for kind in (sr.Added, sr.Changed, sr.Removed) for cls in (Count, Place, Mark)]

classes = st.sampled_from(CLASSES)
class_sets = st.lists(classes, unique=True, max_size=4)
numbers = st.integers(0, 9)
pick = st.integers(0, 99)
picks = st.one_of(pick, st.lists(pick, max_size=12))
changes = st.one_of(
    st.tuples(st.just("spawn"), st.one_of(st.none(), st.integers(0, 9)), class_sets, numbers),
    st.tuples(st.just("add"), picks, class_sets, numbers),
    st.tuples(st.just("remove"), picks, class_sets, numbers),
    st.tuples(st.just("despawn"), picks, st.just([]), numbers),
)


def made(cls, number):
    """Each component stands for one number; an array gives one for each entity."""
    if cls is Mark:
        return Mark()
    if cls is Place:
        return Place(np.stack([number] * 3, axis=-1))
    return Count(number) if cls is Count else Label(np.asarray(number).astype(str).tolist())


def numbers_in(cls, component, count):
    if cls is Mark:
        return [DEFAULT] * count
    if cls is Place:
        assert (component.value == component.value[:, :1]).all()
    return [int(each) for each in (component.value[:, 2] if cls is Place else component.value)]


def listed(ids):
    return np.atleast_1d(ids).tolist()


@dataclass
class Model:
    entities: dict = field(default_factory=dict)  # By id, a dict from class to number.
    off: set = field(default_factory=set)
    parents: dict = field(default_factory=dict)
    dead: set = field(default_factory=set)
    unseen: dict = field(default_factory=lambda: {watch: set() for watch in WATCHES})

    def note(self, kind, cls, entity):
        self.unseen.get((kind, cls), set()).add(entity)

    def has(self, entity, cls):
        return cls in self.entities[entity] and (entity, cls) not in self.off

    def put(self, entity, cls, number):
        number, own = DEFAULT if cls is Mark else number, self.entities[entity]
        if cls not in own:
            self.note(sr.Added, cls, entity)
        if own.get(cls) != number:
            self.note(sr.Changed, cls, entity)
        own[cls] = number

    def take(self, entity, cls):
        if self.entities[entity].pop(cls, None) is not None:
            self.off.discard((entity, cls))
            self.note(sr.Removed, cls, entity)

    def despawn(self, entity):
        for child in [child for child, parent in self.parents.items() if parent == entity]:
            self.despawn(child)
        for cls in CLASSES:
            self.take(entity, cls)
        self.parents.pop(entity, None)
        del self.entities[entity]
        self.dead.add(entity)

    def ancestors(self, entity):
        return [entity, *self.ancestors(self.parents[entity])] if entity in self.parents else [entity]

    def apply(self, action, ids, kinds, values):
        for entity, number in zip(ids, values, strict=True):
            if action == "spawn":
                assert entity not in self.entities
                assert entity not in self.dead
                self.entities[entity] = {}
            if entity not in self.entities:
                continue
            if action == "despawn":
                self.despawn(entity)
            for cls in kinds:
                self.take(entity, cls) if action == "remove" else self.put(entity, cls, number)


class WorldMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.model, self.saved = sr.World(), Model(), None
        self.watchers = {(kind, cls): self.world.query(sr.EntityId, kind[cls]) for kind, cls in WATCHES}
        self.change(("spawn", 5, [Count, Place], 1))
        self.change(("spawn", 4, [Count, Label, Mark], 2))
        for watch in WATCHES:
            self.look(watch)

    def chosen(self, choice, among):
        among = sorted(among)
        if isinstance(choice, int) and among:
            return among[choice % len(among)]
        return np.array([among[each % len(among)] for each in choice] if among else [], np.int64)

    def values_for(self, ids, number):
        """One for each entity where that is unambiguous."""
        is_distinct = np.ndim(ids) and len(set(listed(ids))) == len(ids)
        return (number + np.arange(len(ids))) % 10 if is_distinct else number

    def request(self, editor, change, among):
        """Make the call, and return what the model must do once it takes effect."""
        action, choice, kinds, number = change
        if action == "spawn" and choice is None:
            values, ids = number, editor.spawn(*(made(cls, number) for cls in kinds))
        elif action == "spawn":
            values = (number + np.arange(choice)) % 10
            ids = editor.spawn_batch(choice, *(made(cls, values) for cls in kinds))
        else:
            ids = self.chosen(choice, among)
            values = self.values_for(ids, number)
            given = [made(cls, values) for cls in kinds] if action == "add" else kinds
            getattr(editor, action)(ids, *given)
        return action, listed(ids), kinds, np.broadcast_to(values, np.size(ids)).tolist()

    def requests(self, editor, batch):
        among, effects = set(self.model.entities), []
        for change in batch:
            effects.append(self.request(editor, change, among))
            among.update(effects[-1][1])
        return effects

    @rule(change=changes)
    def change(self, change):
        self.model.apply(*self.request(self.world, change, self.model.entities))

    @precondition(lambda self: self.model.entities)
    @rule(batch=st.lists(changes, max_size=6))
    def change_inside_a_loop(self, batch):
        effects, visited = None, []
        for (ids,) in self.world.query(sr.EntityId):
            effects = self.requests(self.world, batch) if effects is None else effects
            visited += ids.tolist()
        assert sorted(visited) == sorted(self.model.entities)
        for effect in effects:
            self.model.apply(*effect)

    @rule(batch=st.lists(changes, max_size=6), fails=st.booleans())
    def change_through_commands(self, batch, fails):
        effects = []

        def edit(commands: sr.Commands):
            effects.extend(self.requests(commands, batch))
            assert len(self.world) == len(self.model.entities)
            if fails:
                raise ZeroDivisionError

        system = self.world.add_system(edit)
        with pytest.raises(ZeroDivisionError) if fails else contextlib.nullcontext():
            self.world.step()
        self.world.remove_system(system)
        for effect in [] if fails else effects:
            self.model.apply(*effect)

    def holders(self, cls):
        return [entity for entity, own in self.model.entities.items() if cls in own]

    @rule(choice=picks, cls=classes, number=numbers)
    def write(self, choice, cls, number):
        ids = self.chosen(choice, self.holders(cls))
        values = self.values_for(ids, number)
        self.world.write(ids, made(cls, values))
        self.model.apply("add", listed(ids), [cls], np.broadcast_to(values, np.size(ids)).tolist())

    @rule(without=classes.filter(lambda cls: cls is not Count))
    def write_through_views(self, without):
        for (count,) in self.world.query(Count, sr.Without[without]):
            count.value += 1
        for entity, own in self.model.entities.items():
            if self.model.has(entity, Count) and not self.model.has(entity, without):
                self.model.put(entity, Count, own[Count] + 1)

    @rule(choice=picks, cls=classes, off=st.booleans())
    def switch(self, choice, cls, off):
        ids = self.chosen(choice, self.holders(cls))
        (self.world.disable if off else self.world.enable)(ids, cls)
        pairs = {(entity, cls) for entity in listed(ids)}
        self.model.off = self.model.off | pairs if off else self.model.off - pairs

    @precondition(lambda self: self.model.entities)
    @rule(choice=picks, parent=pick)
    def adopt(self, choice, parent):
        ids, parent = self.chosen(choice, self.model.entities), self.chosen(parent, self.model.entities)
        if set(listed(ids)) & set(self.model.ancestors(parent)):
            self.refused(lambda: self.world.add(ids, Count(1), sr.Parent(parent)))
        else:
            self.world.add(ids, sr.Parent(parent))
            self.model.parents |= dict.fromkeys(listed(ids), parent)

    @rule(choice=picks)
    def set_free(self, choice):
        ids = self.chosen(choice, self.model.entities)
        self.world.remove(ids, sr.Parent)
        for entity in listed(ids):
            self.model.parents.pop(entity, None)

    def refused(self, call):
        before = self.world.state_hash()
        with pytest.raises(sr.SerriedError):
            call()
        assert self.world.state_hash() == before

    @rule(which=st.integers(0, 7))
    def make_a_mistake(self, which):
        world, ids = self.world, sorted(self.model.entities)
        stale = [*ids, min(self.model.dead, default=sr.NO_ENTITY)]
        mistakes = [
            lambda: world.despawn(stale),
            lambda: world.add(stale, Mark),
            lambda: world.remove(stale, Count),
            lambda: world.add(ids, Mark, Count(np.zeros(len(ids) + 2, int))),
            lambda: world.spawn(Place((1, 2, 3)), Count(0.5)),
            lambda: world.spawn_batch(2, Count(1), Place([(0, 0, 0), (0, np.nan, 0)])),
            lambda: world.spawn(Count(1), sr.Parent(stale[-1])),
            lambda: world.write(stale, Count(3)),
        ]
        self.refused(mistakes[which])

    @rule(needed=class_sets, optional=classes, without=class_sets, any_of=class_sets)
    def query(self, needed, optional, without, any_of):
        without, has = [cls for cls in without if cls not in needed], self.model.has
        filters = {sr.With: needed, sr.Without: without, sr.AnyOf: any_of}
        terms = [kind[tuple(given)] for kind, given in filters.items() if given]
        query = self.world.query(sr.EntityId, optional | None, *terms)
        found = []
        for ids, view in query:
            values = [None] * len(ids) if view is None else numbers_in(optional, view, len(ids))
            found += zip(ids.tolist(), values, strict=True)
        assert dict(found) == {
            entity: own[optional] if has(entity, optional) else None
            for entity, own in self.model.entities.items()
            if all(has(entity, cls) for cls in needed)
            and not any(has(entity, cls) for cls in without)
            and (not any_of or any(has(entity, cls) for cls in any_of))
        }
        assert query.count() == len(found) == len(dict(found))

    @rule(watch=st.sampled_from(WATCHES))
    def look(self, watch):
        (kind, cls), model = watch, self.model
        expected, model.unseen[watch] = model.unseen[watch], set()
        if kind is not sr.Removed:
            expected = {each for each in expected if each in model.entities and model.has(each, cls)}
        found = {entity for (ids,) in self.watchers[watch] for entity in ids.tolist()}
        assert found == expected

    @rule()
    def snapshot(self):
        self.saved = self.world.snapshot(), self.world.state_hash(), copy.deepcopy(self.model)

    @precondition(lambda self: self.saved)
    @rule()
    def restore(self):
        snapshot, digest, model = self.saved
        self.world.restore(snapshot)
        self.model = copy.deepcopy(model)
        assert self.world.state_hash() == digest

    @invariant()
    def agrees(self):
        world, model = self.world, self.model
        assert len(world) == len(model.entities)
        assert not world.is_alive(list(model.dead)).any()
        # A change is found by comparison, so this pins down each one before it can be undone.
        self.watchers[sr.Changed, Count].count()
        self.watchers[sr.Changed, Place].count()
        for cls in CLASSES:
            ids = self.holders(cls)
            assert numbers_in(cls, world.read(ids, cls), len(ids)) == [model.entities[e][cls] for e in ids]
            assert world.is_enabled(ids, cls).tolist() == [model.has(entity, cls) for entity in ids]
        for entity, own in model.entities.items():
            assert set(world.components(entity)) == {*own, *[sr.Parent] * (entity in model.parents)}
            assert Count not in own or world.get(entity, Count).value == own[Count]
        for parent in set(model.parents.values()):
            children = sorted(child for child, its in model.parents.items() if its == parent)
            assert world.children(parent).tolist() == children


TestWorldAgainstModel = WorldMachine.TestCase
TestWorldAgainstModel.settings = settings(
    max_examples=80,
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
