"""Rows move; ids, views and references must never lead to the wrong one."""

import numpy as np
import pytest

import serried as sr


@sr.component
class Pair:
    left: sr.i64
    right: sr.i64


@sr.component
class Copied:
    value: sr.i64


@sr.component(requires=(Pair,))
class Needy:
    pass


@pytest.fixture
def world():
    return sr.World()


@pytest.fixture
def ids(world):
    return world.spawn_batch(6, Pair(left=np.arange(6), right=-np.arange(6)))


@pytest.mark.parametrize("change", ["spawn", "grow", "despawn", "add", "restore"])
def test_a_view_and_its_arrays_refuse_writes_once_rows_have_moved(world, ids, change):
    [(view,)] = world.query(Pair)
    column = view.left
    {
        "spawn": lambda: world.spawn(Pair),
        "grow": lambda: world.spawn_batch(1000, Pair),
        "despawn": lambda: world.despawn(ids[0]),
        "add": lambda: world.add(ids[:2], Copied),
        "restore": lambda: world.restore(world.snapshot()),
    }[change]()
    with pytest.raises(sr.SerriedError, match="Run the query again"):
        view.left = 99
    with pytest.raises(ValueError, match="read-only"):
        column[0] = 99


def test_ids_from_a_query_can_be_kept(world, ids):
    [(kept,)] = world.query(sr.EntityId)
    world.despawn(kept[:2])
    assert kept.tolist() == ids.tolist()
    assert world.is_alive(ids).tolist() == [False] * 2 + [True] * 4


def test_values_may_be_views_of_the_columns_that_the_call_changes(world, ids):
    [(view,)] = world.query(Pair)
    world.write(ids, Pair(left=view.right, right=view.left))
    assert world.read(ids, Pair).right.tolist() == [0, 1, 2, 3, 4, 5]
    world.add(ids[:2], Copied(view.right[:2]))
    assert world.read(ids[:2], Copied).value.tolist() == [0, 1]


def test_a_reference_follows_its_entity(world, ids):
    pair = world.get(ids[5], Pair)
    world.despawn(ids[0])
    world.add(ids[5], Copied)
    pair.left += 10
    assert world.read(ids[1:], Pair).left.tolist() == [1, 2, 3, 4, 15]
    world.remove(ids[5], Pair)
    with pytest.raises(KeyError, match="entity 5v1 has no Pair; it has Copied"):
        pair.left = 1


def test_writing_part_of_a_vector_is_not_lost(world):
    one = world.spawn(sr.Transform())
    world.get(one, sr.Transform).position.x += 1
    world.get(one, sr.Transform).position[2] += 3
    assert world.read(one, sr.Transform).position.tolist() == [1, 0, 3]


def test_a_recycled_index_never_answers_for_the_dead(world):
    dead = world.spawn(Pair(1))
    held = world.get(dead, Pair)
    world.step()
    world.despawn(dead)
    assert world.spawn(Pair(2)) & 0xFFFFFFFF == dead & 0xFFFFFFFF
    for call in lambda: held.left, lambda: world.read(dead, Pair), lambda: world.despawn([dead]):
        with pytest.raises(sr.StaleEntityError, match="entity 0v1 was despawned in step 1"):
            call()


@pytest.mark.parametrize("bad", [0, -1, -(1 << 32), 1 << 70, 9 << 32, 1.0, None, "a", True, [[1]], [0.5]])
def test_what_is_not_an_id_is_refused(world, ids, bad):
    for call in world.get, world.read, world.add, world.remove, world.has, world.disable:
        with pytest.raises(sr.SerriedError):
            call(bad, Pair)


def test_an_id_listed_twice_counts_once(world, ids):
    world.add(ids[[1, 1, 2]], Copied(4))
    world.despawn(ids[[0, 0, 5, 0]])
    assert world.read(ids[1:5], Pair).left.tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="1v1 is listed twice"):
        world.write(ids[[1, 1]], Pair(left=[1, 2]))


def test_a_cached_query_finds_tables_made_after_it(world, ids):
    query = world.query(Pair)
    assert query.count() == 6
    world.spawn(Pair, Copied)
    assert query.count() == 7


def test_changes_inside_a_loop_apply_when_it_is_left_early(world, ids):
    for (found,) in world.query(sr.EntityId):
        world.despawn(found)
        assert len(world) == 6
        break
    assert len(world) == 0


def test_a_deferred_call_keeps_the_values_that_it_was_given(world, ids):
    values = np.arange(6)
    for _ in world.query(Pair):
        world.add(ids, Copied(values))
        values[:] = 0
    assert world.read(ids, Copied).value.tolist() == [0, 1, 2, 3, 4, 5]


def test_one_entity_gets_add_remove_and_despawn_in_one_batch(world, ids):
    def edit(commands: sr.Commands):
        commands.add(ids[0], Copied)
        commands.remove(ids[0], Pair)
        for _ in range(10):
            commands.despawn(ids[0])
        commands.add(ids[:2], Copied(3))

    world.add_system(edit)
    world.step()
    assert world.query(Copied).ids().tolist() == [ids[1]]
    assert world.read(ids[1:], Pair).left.tolist() == [1, 2, 3, 4, 5]


def test_commands_serve_only_while_their_system_runs(world):
    kept = []

    def keep(commands: sr.Commands):
        kept.append(commands)

    world.add_system(keep)
    world.step()
    before = world.state_hash()
    with pytest.raises(sr.SerriedError, match="only while it runs"):
        kept[0].spawn(Pair)
    assert world.state_hash() == before


def test_a_change_that_overtakes_its_spawn_is_reported(world, ids):
    def mixed(pair: Pair, commands: sr.Commands, world: sr.World):
        world.add(commands.spawn(), Copied)

    world.add_system(mixed)
    with pytest.raises(sr.SerriedError, match="waits in a system's Commands"):
        world.step()


def test_a_required_component_comes_along_and_cannot_leave_first(world):
    one = world.spawn(Needy)
    assert world.has(one, Pair)
    for _ in world.query(Pair):
        with pytest.raises(ValueError, match="Needy requires Pair"):
            world.remove(one, Pair)
        world.remove(one, Needy)
        world.remove(one, Pair)
    assert world.components(one) == []


def test_read_only_and_frozen_components_refuse_writes(world, ids):
    for (pair,) in world.query(sr.Read[Pair]):
        with pytest.raises(sr.SerriedError, match="marked Read"):
            pair.left = 1
    with pytest.raises(sr.SerriedError, match="frozen"):
        world.get(world.spawn(sr.Parent(ids[0])), sr.Parent).entity = ids[1]


def test_a_system_is_not_woken_by_its_own_writes(world, ids):
    @sr.system(where=sr.Changed[Pair])
    def bump(pair: Pair):
        pair.left += 10

    world.add_system(bump)
    world.step()
    world.get(ids[1], Pair).right = 5
    world.step()
    world.step()
    assert world.read(ids[:3], Pair).left.tolist() == [10, 21, 12]


def test_hashing_is_not_a_look(world, ids):
    changed = world.query(sr.Changed[Pair])
    changed.ids()
    world.write(ids[0], Pair(left=9))
    world.state_hash()
    world.write(ids[0], Pair(left=0))
    assert changed.count() == 0


def test_a_loop_cannot_step_or_restore(world, ids):
    snapshot = world.snapshot()
    for _ in world.query(Pair):
        for call in world.step, world.snapshot, lambda: world.restore(snapshot):
            with pytest.raises(sr.SerriedError, match="inside a loop"):
                call()
