import numpy as np
import pytest

import serried as sr


def chain(world, depth):
    ids = world.spawn_batch(depth)
    world.add(ids[1:], sr.Parent(ids[:-1]))
    return ids


def test_despawning_takes_descendants_ten_thousand_deep():
    world = sr.World()
    ids = chain(world, 10_000)
    world.restore(world.snapshot())
    assert world.descendants(ids[0]).tolist() == ids[1:].tolist()
    assert world.children(ids[0]).tolist() == [ids[1]]
    world.despawn(ids[2])
    assert len(world) == 2
    assert world.children(ids[1]).tolist() == []


@pytest.mark.parametrize("depth", [1, 2, 10_000])
def test_a_cycle_is_named_and_changes_nothing(depth):
    world = sr.World()
    ids = chain(world, depth)
    before = world.state_hash()
    with pytest.raises(ValueError, match="entity 0v1 its own ancestor"):
        world.add(ids[0], sr.Parent(ids[-1]))
    assert world.state_hash() == before
    assert len(world.descendants(ids[0])) == depth - 1


def test_a_cycle_made_by_one_bulk_write_is_refused():
    world = sr.World()
    root = world.spawn()
    ids = world.spawn_batch(3, sr.Parent(root))
    with pytest.raises(ValueError, match="own ancestor"):
        world.write(ids, sr.Parent(np.roll(ids, 1)))
    assert world.children(root).tolist() == ids.tolist()


def test_a_new_entity_does_not_inherit_the_links_of_its_index():
    world = sr.World()
    world.despawn(chain(world, 3)[0])
    world.despawn(world.spawn_batch(3)[0])
    assert len(world) == 2


def test_a_deferred_child_of_a_despawned_parent_is_never_born():
    world = sr.World()
    parent = world.spawn()
    for _ in world.query(sr.EntityId):
        world.despawn(parent)
        child = world.spawn(sr.Parent(parent))
    assert len(world) == 0
    assert not world.is_alive(child)


def test_parent_has_no_default():
    with pytest.raises(sr.SerriedError, match=r"Parent\.entity"):
        sr.World().spawn(sr.Parent)
    with pytest.raises(sr.SerriedError, match="cannot require Parent"):
        sr.component(requires=(sr.Parent,))(type("Child", (), {}))


def test_lineage_lists_each_ancestor_once():
    world = sr.World()
    ids = chain(world, 5)
    family, parents, asked = world.lineage(ids[[3, 1, 3]])
    assert family[asked].tolist() == ids[[3, 1, 3]].tolist()
    links = {child: family[at] if at >= 0 else None for child, at in zip(family, parents, strict=True)}
    assert len(family) == 4
    assert links == {ids[0]: None, ids[1]: ids[0], ids[2]: ids[1], ids[3]: ids[2]}
