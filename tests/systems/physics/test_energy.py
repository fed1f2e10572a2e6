"""With no motor and no restitution, nothing gains energy, whatever extra substeps its island is given."""

import numpy as np
import pytest

import serried as sr
from tests.systems.physics.test_known_answers import Y, kinetic_energy, trace
from tests.systems.stage import G, floor, physics_world, position, solids


def assert_no_gain(world, ids, steps):
    """It never has more than at first, to a fiftieth of what changes hands."""
    masses = world.read(ids, sr.Body).mass

    def energies():
        return kinetic_energy(world, ids), G * masses @ position(world, ids)[:, 1]

    first, (kinetic, potential) = sum(energies()), trace(world, steps, energies).T
    assert (kinetic + potential).max() - first < 0.02 * kinetic.max()


@pytest.mark.parametrize("height", [1, 3])
@pytest.mark.parametrize("kind", [sr.BallJoint, sr.HingeJoint, sr.FixedJoint])
def test_a_jointed_column_that_lands_on_its_end(kind, height):
    floor(world := physics_world())
    places = np.outer(np.arange(12), (0.02, 0.7, 0.01)) + height * Y
    ids = world.spawn_batch(12, sr.Transform(places), sr.Capsule(0.15, 0.17), sr.Body())
    world.spawn_batch(11, kind(ids[1:], ids[:-1], anchor=(-0.01, -0.35, -0.005)))
    assert_no_gain(world, ids, 120)


@pytest.mark.parametrize("load", [1, 30, 300])
@pytest.mark.parametrize("joint", [sr.BallJoint, sr.DistanceJoint])
def test_a_chain_that_is_jerked(joint, load):
    world, places = physics_world(), np.outer(-1 - np.arange(10), Y)
    ids = world.spawn_batch(
        10, sr.Transform(places), sr.Box(0.2), sr.Body([1] * 9 + [load]), sr.Velocity(-6 * Y)
    )
    rope = {"anchor": 0.5 * Y} if joint is sr.BallJoint else {"stiffness": 0, "high": 1}
    world.spawn_batch(10, joint(ids, [sr.NO_ENTITY, *ids[:-1]], **rope))
    assert_no_gain(world, ids, 120)


@pytest.mark.parametrize(("count", "half"), [(12, 0.5), (12, 0.1), (30, 0.25)])
@pytest.mark.parametrize("shape", [sr.Box, sr.Sphere])
def test_a_stack_that_is_dropped_whole(shape, count, half):
    floor(world := physics_world())
    places = np.outer(1 + half + 2 * half * np.arange(count), Y)
    assert_no_gain(world, world.spawn_batch(count, sr.Transform(places), shape(half), sr.Body()), 100)


@pytest.mark.parametrize("seed", range(20))
def test_a_jumble_of_sizes_masses_and_joints(seed):
    world, rng = physics_world(), np.random.default_rng(seed)
    floor(world)
    size, ids = rng.choice([0.05, 0.2, 0.5]), []
    for level in range(rng.integers(3, 25)):
        place = (np.array((0, 1 + 3 * level, 0)) + rng.uniform(-0.3, 0.3, 3)) * size + Y
        shape = list(solids(size).values())[rng.integers(4)]
        ids.append(world.spawn(sr.Transform(place), shape, sr.Body(10 ** rng.uniform(0, 3))))
        if level and rng.random() < 0.4:
            kind = (sr.BallJoint, sr.HingeJoint, sr.FixedJoint, sr.DistanceJoint)[rng.integers(4)]
            world.spawn(kind(ids[-1], ids[-2], anchor=-1.5 * size * Y))
    assert_no_gain(world, ids, 180)
