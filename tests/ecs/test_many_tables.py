"""Systems and queries over many tables, some of which come and go."""

import gc
import itertools
import sys

import numba
import numpy as np
import pytest

import serried as sr
from serried.ecs.ids import INDEX_MASK, entity_name
from serried.ecs.schema.declarations import schema_of


@sr.component
class Cargo:
    weight: sr.f64
    centre: sr.vec3
    slots: sr.array(sr.f32, 2)
    label: sr.i32


@sr.component
class Extra:
    weight: sr.f64 = 10.0


@sr.message
class Report:
    sender: sr.EntityId
    roll: sr.f64


TAGS = [sr.component(type(f"Tag{bit}", (), {})) for bit in range(6)]
CARGO = schema_of(Cargo)


def spread(world, sizes):
    """A table for each size. Returns the ids by table."""
    tags = ([tag for bit, tag in enumerate(TAGS) if number >> bit & 1] for number in itertools.count())
    return [world.spawn_batch(size, Cargo, *next(tags)) for size in sizes]


def lines_run_by(action):
    """A measure of Python's work that does not depend on the machine."""
    lines, previous = itertools.count(), sys.gettrace()

    def trace(*_):
        next(lines)
        return trace

    # A collection would run the finalizers of other tests' garbage, and their lines would count.
    gc.disable()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(previous)
        gc.enable()
    return next(lines)


def load(cargo: Cargo, extra: Extra | None):
    cargo.weight += 1 if extra is None else extra.weight


@pytest.mark.parametrize("parallel", [False, True])
def test_a_compiled_system_follows_tables_that_grow_empty_and_appear(parallel):
    world, expected = sr.World(threads=2), {}
    tables = spread(world, [1, 3000, 7, 2048, 1, 5000])
    world.add_system(load, compiled=True, parallel=parallel)
    changes = [
        lambda: None,
        lambda: world.spawn_batch(9000, Cargo),
        lambda: world.despawn(tables[1]),
        lambda: world.add(tables[3][::2], Extra),
        lambda: world.disable(tables[5][::3], Cargo),
        lambda: world.enable(tables[5], Cargo),
        lambda: world.spawn(Cargo, TAGS[0]),
        lambda: world.restore(world.snapshot()),
    ]
    for change in changes:
        change()
        world.step()
        everyone = world._store.directory.live[world._store.directory.live > 0]
        gains = np.where(world.has(everyone, Extra), 10, 1) * world.is_enabled(everyone, Cargo)
        expected = {id: expected.get(id, 0) + gain for id, gain in zip(everyone, gains, strict=True)}
        assert world.read(everyone, Cargo).weight.tolist() == list(expected.values())


def test_commands_keep_the_query_s_order_and_draws_their_entity_at_any_thread_count():
    def report(me: sr.EntityId, cargo: Cargo, rng: sr.Random, commands: sr.Commands):
        commands.send(Report(me, rng.random()))

    def outcome(threads, parallel, sizes):
        world = sr.World(threads=threads)
        spread(world, sizes)
        world.add_system(report, compiled=True, parallel=parallel)
        world.step()
        sent = world.pending(Report)
        assert sent.sender.tolist() == world.query(Cargo).ids().tolist()
        return sent.roll[np.argsort(sent.sender)].tolist()

    sizes = [1, 2047, 2048, 2049, *range(1, 60)]
    assert outcome(1, False, [sum(sizes)]) == outcome(1, False, sizes)
    assert outcome(1, False, sizes) == outcome(1, True, sizes) == outcome(2, True, sizes)


@pytest.mark.parametrize(("threads", "parallel"), [(1, False), (1, True), (2, True)])
def test_the_first_entity_to_fail_is_the_one_that_is_named(threads, parallel):
    def check(cargo: Cargo):
        if cargo.label:
            raise ValueError("labelled")
        cargo.weight = 1

    world = sr.World(threads=threads)
    spread(world, [300] * 20)
    order = world.query(Cargo).ids()
    world.write(order[[2500, 2900, 5000]], Cargo(label=1))
    world.add_system(check, compiled=True, parallel=parallel)
    with pytest.raises(ValueError, match="labelled") as raised:
        world.step()
    assert f"for entity {entity_name(order[2500])}" in raised.value.__notes__
    weights = world.read(order, Cargo).weight
    assert weights[:2500].all() and not weights[2500 : 4096 if parallel else None].any()


@pytest.mark.parametrize("parallel", [False, True])
def test_a_compiled_system_runs_no_python_for_each_table_even_when_watched(parallel):
    def lines(sizes):
        world = sr.World(threads=1)
        spread(world, sizes)
        watch = world._store.writes.watch(frozenset({CARGO}))
        world.add_system(load, compiled=True, parallel=parallel)

        def step():
            world.step()
            assert len(watch.take().columns) == len(sizes)

        step()
        world.spawn(Cargo)
        return lines_run_by(step)

    assert lines([2] * 64) == lines([128])


def test_an_emptied_table_runs_no_python():
    def by_columns(cargo: Cargo):
        cargo.weight += 1

    def lines(emptied, left):
        world = sr.World()
        world.add_system(load, compiled=True)
        world.add_system(by_columns)
        for ids in spread(world, [1] * (left + emptied))[left:]:
            world.despawn(ids)

        def step():
            world.step()
            assert world.query(Cargo).count() == len(world) == left

        step()
        return lines_run_by(step)

    assert lines(60, 1) == lines(0, 1) and lines(60, 0) == lines(0, 0)


def test_a_query_sees_a_table_empty_and_fill_again():
    world = sr.World()
    query = world.query(Cargo, sr.Without[Extra])
    for _ in range(2):
        assert query.count() == 0 and not list(query) and query._is_idle()
        entity = world.spawn(Cargo)
        assert query.ids().tolist() == [entity] and not query._is_idle()
        world.add(entity, Extra)
        assert query.count() == 0
        world.despawn(entity)


def relabel(cargo):
    cargo.label = 1


@numba.njit
def fill_slot(cargo):
    cargo.slots[1] = 1


def only_reads(cargo: Cargo, extra: Extra):
    extra.weight = cargo.weight + cargo.centre.x


def assigns_a_part(cargo: Cargo):
    cargo.centre.y += cargo.weight


def assigns_through_an_array(cargo: Cargo):
    slots = cargo.slots
    slots[0] = cargo.weight


def assigns_in_a_function(cargo: Cargo):
    relabel(cargo)


def assigns_in_numba_s_function(cargo: Cargo):
    fill_slot(cargo)


def assigns_through_a_lookup(me: sr.EntityId, others: sr.Lookup[Cargo]):
    others[me].weight = others[me].label


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (only_reads, []),
        (assigns_a_part, ["centre"]),
        (assigns_through_an_array, ["slots"]),
        (assigns_in_a_function, ["label"]),
        (assigns_in_numba_s_function, ["slots"]),
        (assigns_through_a_lookup, ["weight"]),
    ],
)
def test_a_watch_hears_only_of_fields_that_the_code_assigns(function, names):
    world = sr.World()
    world.spawn(Cargo, Extra)
    watch = world._store.writes.watch(frozenset({CARGO}))
    watch.take()
    world.add_system(function, compiled=True)
    world.step()
    written = watch.take()
    assert ([field.name for _, field in written.columns] if written else []) == names


def test_a_system_that_visits_a_few_rows_notes_those_and_not_the_column():
    def weigh(cargo: Cargo, report: Report):
        cargo.weight = report.roll

    world = sr.World()
    ids = world.spawn_batch(100, Cargo)
    watch = world._store.writes.watch(frozenset({CARGO}))
    watch.take()
    world.add_system(weigh, compiled=True)
    world.send(Report(roll=2), to=ids[7])
    world.step()
    written = watch.take()
    assert written.indices.tolist() == [ids[7] & INDEX_MASK] and not written.columns
