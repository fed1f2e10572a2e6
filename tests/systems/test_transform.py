import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import serried as sr


def matrix(position, rotation, scale):
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = Rotation.from_quat(rotation).as_matrix() * scale, position
    return result


@pytest.fixture
def world():
    world = sr.World()
    world.install(sr.Transforms())
    return world


def test_propagation_matches_products_of_matrices(world):
    rng, count = np.random.default_rng(2), 200
    # Rotations that are not of unit length too. Even scales, since a matrix would shear.
    local = rng.normal(size=(count, 3)), rng.normal(size=(count, 4)), rng.uniform(0.8, 1.2, (count, 1))
    ids = rng.permutation(world.spawn_batch(count))
    world.add(ids, sr.Transform(*local))
    parents = rng.integers(0, np.arange(3, count))
    world.add(ids[3:], sr.Parent(ids[parents]))
    world.remove(ids[5], sr.Transform)
    expected = [np.eye(4) if at == 5 else matrix(*pose) for at, pose in enumerate(zip(*local, strict=True))]
    for child, parent in enumerate(parents, 3):
        expected[child] = expected[parent] @ expected[child]
    world.step()
    for rows, pose in [
        (slice(None), sr.world_transform(world, ids)),
        (slice(6, None), world.read(ids[6:], sr.WorldTransform)),
    ]:
        found = [matrix(*each) for each in zip(pose.position, pose.rotation, pose.scale, strict=True)]
        np.testing.assert_allclose(found, expected[rows], atol=1e-4)


def test_an_uneven_scale_stretches_a_child_s_offset(world):
    parent = world.spawn(sr.Transform(scale=(2, 3, -1)))
    child = world.spawn(sr.Transform(position=(1, 1, 1), scale=2), sr.Parent(parent))
    pose = sr.world_transform(world, child)
    assert (pose.position.tolist(), pose.scale.tolist()) == ([2, 3, -1], [4, 6, -2])


def test_a_chain_ten_thousand_deep(world):
    ids = world.spawn_batch(10_000, sr.Transform(position=(1, 0, 0)))
    world.add(ids[:-1], sr.Parent(ids[1:]))
    world.step()
    assert world.read(ids[:-1], sr.WorldTransform).position[:, 0].tolist() == list(range(10_000, 1, -1))


def test_a_child_follows_in_the_same_step_and_stops_when_set_free(world):
    def drive(transform: sr.Transform, velocity: sr.Velocity):
        transform.position += velocity.linear

    world.add_system(drive)
    car = world.spawn(sr.Transform(), sr.Velocity(linear=(1, 0, 0)))
    aerial = world.spawn(sr.Transform(position=(0, 2, 0)), sr.Parent(car))
    world.step()
    assert world.get(aerial, sr.WorldTransform).position == (1, 2, 0)
    world.remove(aerial, sr.Parent)
    world.step()
    assert world.get(aerial, sr.WorldTransform).position == (0, 2, 0)


def test_no_entities_give_empty_columns_and_a_stale_one_an_error(world):
    world.despawn(dead := world.spawn(sr.Parent(world.spawn())))
    assert sr.world_transform(world, []).position.shape == (0, 3)
    with pytest.raises(sr.StaleEntityError):
        sr.world_transform(world, dead)


def test_shallow_and_deep_hierarchies_are_placed_with_the_same_bits():
    world, rng = sr.World(), np.random.default_rng(0)
    chain = [world.spawn(sr.Transform())]
    for depth in range(24):
        place = sr.Transform(rng.normal(size=3), rng.normal(size=4), rng.uniform(0.5, 2, 3))
        chain.append(world.spawn(*([place] if depth != 5 else []), sr.Parent(chain[-1])))
    shallow, whole = sr.world_transform(world, chain[:17]), sr.world_transform(world, chain)
    assert shallow == sr.Transform(whole.position[:17], whole.rotation[:17], whole.scale[:17])


def test_world_transforms_follow_a_few_writes_among_many_still_children():
    world, rng = sr.World(), np.random.default_rng(0)
    world.install(sr.Physics((0, 0, 0)))
    roots = np.append(
        world.spawn_batch(20, sr.Transform(rng.random((20, 3)))), world.spawn(sr.Velocity(linear=(1, 0, 0)))
    )
    world.add(roots[-1], sr.Transform())
    children = world.spawn_batch(210, sr.Transform(rng.random((210, 3))), sr.Parent(roots.repeat(10)))
    leaves = world.spawn_batch(210, sr.Transform(rng.random((210, 3))), sr.Parent(children))
    acts = [
        lambda: world.write(rng.choice(roots), sr.Transform(rng.random(3), scale=rng.random() + 0.5)),
        lambda: world.write(rng.choice(children), sr.Transform(rng.random(3))),
        lambda: world.add(rng.choice(children), sr.Parent(rng.choice(roots))),
        lambda: world.remove(rng.choice(leaves, 1), sr.Parent),
        lambda: world.restore(start),
    ]
    world.step()
    world.step()
    start, ids = world.snapshot(), np.append(children, leaves)
    for turn in rng.integers(len(acts), size=40):
        acts[turn]()
        world.step()
        kept = ids[world.has(ids, sr.WorldTransform)]
        assert (
            world.read(kept, sr.WorldTransform).position == sr.world_transform(world, kept).position
        ).all()
