"""Changes that are large enough for several threads, against arrays that are kept by hand."""

import numpy as np
import pytest

import serried as sr


@sr.component
class Mixed:
    """A field for each way in which a cell is copied."""

    byte: sr.u8 = 0
    word: sr.i32 = 0
    pair: sr.f64 = 0.0
    three: sr.vec3 = 0.0
    four: sr.vec4 = 0.0
    odd: sr.array(sr.u8, 7) = 0
    many: sr.array(sr.i32, 5) = 0
    note: object = None


@sr.component
class Flag:
    pass


def mixed(numbers):
    columns = {"byte": numbers % 251, "word": numbers, "pair": numbers / 3, "note": numbers.astype(object)}
    rows = {
        name: numbers[:, None] % 200 + np.arange(n) for name, n in [("three", 3), ("four", 4), ("odd", 7)]
    }
    return Mixed(**columns, **rows, many=np.asfortranarray(numbers[:, None] * np.arange(5, dtype=np.int32)))


@pytest.mark.parametrize("threads", [1, 3])
def test_every_field_follows_its_entity_through_large_changes(threads):
    world, rng = sr.World(threads=threads), np.random.default_rng(threads)
    numbers = np.arange(30_000, dtype=np.int32)
    ids, flagged = world.spawn_batch(len(numbers), mixed(numbers)), np.zeros(len(numbers), bool)
    for _ in range(3):
        gaining, losing, doomed = (rng.integers(len(ids), size=size) for size in (20_000, 9000, 6000))
        world.add(ids[gaining], Flag)
        world.remove(ids[losing], Flag)
        flagged[gaining], flagged[losing] = True, False
        changed = rng.permutation(len(ids))[:9000]
        numbers[changed] += 7
        world.write(ids[changed], mixed(numbers[changed]))
        world.despawn(ids[doomed])
        assert not world.is_alive(ids[doomed]).any()
        ids, numbers, flagged = (np.delete(each, doomed) for each in (ids, numbers, flagged))
        assert world.read(ids[::-1], Mixed) == mixed(numbers[::-1])
        assert np.array_equal(world.has(ids, Flag), flagged)
        for found, view in world.query(sr.EntityId, Mixed):
            assert np.array_equal(view.word, numbers[ids.searchsorted(found)])


def test_the_first_entity_that_is_dead_or_lacks_the_component_is_named():
    world = sr.World(threads=2)
    ids = world.spawn_batch(20_000, Mixed)
    world.remove(ids[[15_000, 19_000]], Mixed)
    for call in lambda: world.read(ids, Mixed), lambda: world.write(ids, Mixed(word=1)):
        with pytest.raises(KeyError, match="entity 15000v1 has no Mixed"):
            call()
    assert not world.read(ids[:15_000], Mixed).word.any()
    for wrong in ids[0] + (1 << 32), ids[0] + 10**9, -1, 0:
        with pytest.raises(sr.StaleEntityError):
            world.read(np.r_[ids[:9000], wrong], Mixed)


def test_a_query_follows_its_table_into_new_memory():
    world = sr.World()
    ids = [world.spawn(Mixed)]
    for count in 1, 100, 10_000:
        for (view,) in world.query(Mixed):
            view.word += 1
        ids.append(world.spawn_batch(count, Mixed)[0])
    assert world.read(ids, Mixed).word.tolist() == [3, 2, 1, 0]
