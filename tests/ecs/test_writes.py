"""A watch must hear of every write, and of as little else as it can."""

import gc
import random

import numpy as np
import pytest

import serried as sr
from serried.ecs.ids import INDEX_MASK
from serried.ecs.scheduling.service import Service
from serried.ecs.schema.declarations import schema_of
from serried.ecs.storage.cells import row_count
from serried.ecs.tracking import writes
from serried.kernels.kernel import kernel
from serried.kernels.records import KernelArguments
from serried.kernels.scalars import i64


@sr.component
class Seen:
    number: sr.f64
    place: sr.vec3


@sr.component
class Unseen:
    target: sr.EntityId


@sr.component
class Mark:
    pass


SEEN = schema_of(Seen)
NUMBER, PLACE = SEEN.fields
WATCHED = frozenset({SEEN, schema_of(sr.Parent)})


@sr.system(compiled=True, every=sr.NEVER)
def bump(seen: Seen):
    seen.number += 1


@sr.system(compiled=True, every=sr.NEVER)
def bump_target(unseen: Unseen, others: sr.Lookup[Seen]):
    if unseen.target in others:
        others[unseen.target].place.y += 1


@pytest.fixture
def world():
    return sr.World()


@pytest.fixture
def ids(world):
    return world.spawn_batch(8, Seen(number=np.arange(8)))


@pytest.fixture
def watch(world, ids):
    watch = world._store.writes.watch(WATCHED)
    assert watch.take().everything
    return watch


def fields_in(written):
    return [field for _, field in written.columns] if written else []


def contents(world):
    """Of each watched cell, by entity index and field: its id, whether it is off, and its bytes."""
    store = world._store
    return {
        (entity & INDEX_MASK, field): (entity, bool(store.disabled.are_off(schema, entity)), cell.tobytes())
        for table in store.tables
        for schema in table.schemas & WATCHED
        for field in schema.fields
        for entity, cell in zip(table.ids.tolist(), table.expose(field), strict=True)
    }


class Meddler:
    """Changes a world in every way that there is."""

    def __init__(self, seed):
        self.world, self.random, self.aliases = sr.World(), random.Random(seed), []
        self.snapshot = self.world.snapshot()
        self.world.add_system(bump)
        self.world.add_system(bump_target)

    def some(self, *terms):
        found = self.world.query(sr.EntityId, *terms).ids().tolist()
        chosen = self.random.sample(found, min(len(found), self.random.randint(1, 3)))
        return chosen[0] if len(chosen) == 1 else np.array(chosen, np.int64)

    def any_component(self):
        target = np.append(self.some(), sr.NO_ENTITY)[0]
        return self.random.choice([Seen(self.random.random()), Unseen(target), Mark()])

    def spawn(self):
        self.world.spawn(self.any_component())
        self.world.spawn_batch(self.random.randint(0, 5), Seen(self.random.random()))

    def despawn(self):
        self.world.despawn(self.some())

    def add(self):
        self.world.add(self.some(), self.any_component())

    def remove(self):
        self.world.remove(self.some(), self.random.choice([Seen, Unseen, Mark, sr.Parent]))

    def adopt(self):
        self.world.add(self.some(), sr.Parent(self.world.spawn()))

    def defer(self):
        for _ in self.world.query(Mark):
            self.random.choice([self.spawn, self.despawn, self.add, self.remove])()

    def switch(self):
        everyone = self.world.query(sr.EntityId).ids()
        self.world.enable(everyone[self.world.has(everyone, Seen)][::2], Seen)
        self.world.disable(self.some(Seen), Seen)

    def enable_all(self):
        everyone = self.world.query(sr.EntityId).ids()
        self.world.enable(everyone[self.world.has(everyone, Seen)], Seen)

    def write(self):
        self.world.write(self.some(Seen), Seen(number=self.random.random()))

    def assign(self):
        for entity in np.atleast_1d(self.some(Seen)):
            self.world.get(entity, Seen).place.x += 1

    def loop(self):
        for seen, *_ in self.world.query(Seen, *self.random.choice([(), (Mark,)])):
            seen.number[:: self.random.randint(1, 4)] += 1

    def keep_alias(self):
        for (seen,) in self.world.query(Seen):
            if seen._rows is None:
                self.aliases.append(self.random.choice([seen.number[1:], seen.place.reshape(-1)]))

    def write_alias(self):
        for alias in self.aliases:
            alias[...] = self.random.random()

    def drop_aliases(self):
        self.aliases.clear()

    def run_compiled(self):
        self.world.run_system(self.random.choice([bump, bump_target]))

    def rewind(self):
        if self.random.random() < 0.2:
            self.world.restore(self.snapshot)
        self.snapshot = self.world.snapshot()

    def act(self):
        actions = [self.spawn, self.despawn, self.add, self.add, self.remove, self.adopt, self.defer]
        actions += [self.switch, self.enable_all, self.write, self.assign, self.loop, self.keep_alias]
        actions += [self.write_alias, self.drop_aliases, self.run_compiled, self.rewind]
        self.random.choice(actions)()


@pytest.mark.parametrize("seed", range(6))
def test_every_change_is_covered(seed):
    meddler = Meddler(seed)
    world, chance = meddler.world, meddler.random.random
    readers = [[world._store.writes.watch(WATCHED), {}] for _ in range(2)]
    for _ in range(500):
        meddler.act()
        for reader in readers:
            watch, before = reader
            if chance() < 0.1:
                watch = reader[0] = watch.copy()
            if chance() < 0.5:
                continue
            was_quiet, written = watch.is_quiet(), watch.take()
            assert was_quiet == (written is None)
            if written and chance() < 0.1:
                watch.put_back(written)
                continue
            now = reader[1] = contents(world)
            changed = {key for key in before.keys() | now.keys() if before.get(key) != now.get(key)}
            if written is None:
                assert not changed
            elif not written.everything:
                assert len(set(written.columns)) == len(written.columns)
                assert written.indices.dtype == np.int64 and written.indices.flags.c_contiguous
                in_columns = {(i, f) for t, f in written.columns for i in (t.ids & INDEX_MASK).tolist()}
                assert {index for index, _ in changed - in_columns} <= set(written.indices.tolist())


def test_reading_and_unwatched_changes_leave_a_watch_quiet(world, ids, watch):
    [(kept,)] = world.query(sr.Read[Seen])
    column = kept.number
    world.read(ids, Seen), world.get(ids[0], Seen).place.x, world.snapshot(), world.state_hash()
    world.add(ids[:3], Unseen)
    world.write(ids[:3], Unseen(ids[0]))
    world.get(ids[0], Unseen).target = ids[1]
    for _, unseen in world.query(Seen, Unseen):
        unseen.target = ids[2]
    world.despawn(world.spawn(Unseen))
    assert watch.take() is None and len(column) == 8


def test_a_finished_loop_or_system_is_reported_once(world, watch):
    def push(seen: Seen):
        seen.place += 1

    world.add_system(push)
    for _ in range(2):
        world.step()
        assert fields_in(watch.take()) == [PLACE]
        assert watch.take() is None
        for (seen,) in world.query(Seen):
            np.add(seen.number, 1, out=seen.number)
        assert fields_in(watch.take()) == [NUMBER]
        assert watch.take() is None


@pytest.mark.parametrize(
    "alias_of", [lambda a: a, lambda a: a[1:][::2], lambda a: a.reshape(2, -1).T, memoryview, np.from_dlpack]
)
def test_a_column_is_suspect_until_its_last_alias_has_gone(world, ids, alias_of):
    [(view,)] = world.query(Seen)
    alias = alias_of(view.number)
    watch = world._store.writes.watch(WATCHED)
    for entity in ids[:3]:
        assert fields_in(watch.take()) == [NUMBER]
        world.despawn(entity)
    del alias
    assert fields_in(watch.take()) == [NUMBER]
    assert watch.take() is None


def test_an_alias_of_memory_that_the_table_has_left_is_harmless(world, watch):
    [(view,)] = world.query(Seen)
    alias = view.number[:]
    world.spawn_batch(1000, Seen)
    watch.take()
    alias += 1
    assert watch.take() is None


def test_kept_views_and_arrays_work_across_takes(world, ids, watch):
    [(view,)] = world.query(Seen)
    column = view.number
    view.place = 1
    watch.take()
    view.place += 1
    assert view.number is column and set(fields_in(watch.take())) == {NUMBER, PLACE}
    assert world.read(ids[0], Seen).place.tolist() == [2, 2, 2]
    world.despawn(ids[0])
    with pytest.raises(ValueError, match="read-only"):
        column[0] = 1


def test_an_entity_that_carries_a_write_to_another_table_is_noted(world, ids, watch):
    for (seen,) in world.query(Seen):
        seen.number += 1
    world.add(ids[3], Mark)
    written = watch.take()
    assert written.indices.tolist() == [3]
    world.add(ids[4], Mark)
    watch.put_back(written)
    assert watch.take().everything


def test_other_despawns_are_noted_on_request(world, watch):
    others = world.spawn_batch(3, Mark)
    watch.all_despawns = True
    world.despawn(others[0])
    world.despawn(others[1:])
    assert sorted(watch.take().indices) == sorted(others & INDEX_MASK)


def test_a_reset_notes_the_entities_of_its_worlds():
    template = sr.World()
    template.spawn_batch(2, Seen)
    world, worlds = sr.World(), sr.Worlds(template, 4)
    world.install(worlds)
    watch = world._store.writes.watch(WATCHED)
    watch.take()
    worlds.reset([1])
    written = watch.take()
    everyone = world.query(Seen).ids()
    assert not written.everything
    assert set(written.indices.tolist()) == set(
        (everyone[world._store.directory.partition.world_of(everyone) == 1] & INDEX_MASK).tolist()
    )


@pytest.mark.parametrize("how_many", [1, 8])
def test_a_watch_that_nobody_reads_falls_back_to_everything(world, ids, how_many, monkeypatch):
    monkeypatch.setattr(writes, "_MAX_IDS", 100)
    watch = world._store.writes.watch(WATCHED)
    watch.take()
    for _ in range(300):
        world.write(ids[0] if how_many == 1 else ids, Seen(1))
    assert len(watch._log.ids) + len(watch._log.batches) <= 100
    assert watch.take().everything and watch.take() is None


def test_a_dropped_watch_is_forgotten(world, ids):
    world._store.writes.watch(WATCHED)
    gc.collect()
    assert not world._store.writes.logs and not world._store.tables[0].columns[NUMBER].logs


class Book(KernelArguments):
    address_of_book: i64


@kernel
def count_rows(column_table: Book, begin: int, end: int) -> int:
    return row_count(column_table.address_of_book)


def test_kernels_can_read_a_table_s_row_count():
    meddler = Meddler(0)
    for _ in range(200):
        meddler.act()
        for table in meddler.world._store.tables:
            assert count_rows(Book(address_of_book=table.column_table), end=0) == table.count


class Diary(Service):
    compiled_as = Book

    def __init__(self, world):
        self.calls, self.column_table = world.resource(list), Book()

    def refresh(self):
        self.calls.append("refresh")

    def finish(self):
        self.calls.append("finish")

    def for_compiled_code(self, names):
        return self.column_table


@pytest.mark.parametrize("compiled", [False, True])
def test_a_service_is_finished_after_each_run_even_one_that_raises(world, ids, compiled):
    def fail_later(seen: Seen, diary: Diary, time: sr.Time):
        if time.step:
            raise ValueError("too late")

    world.set_resource(calls := [])
    world.add_system(fail_later, compiled=compiled)
    world.step()
    with pytest.raises(ValueError, match="too late"):
        world.step()
    assert calls == ["refresh", "finish"] * 2
