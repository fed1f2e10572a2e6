"""One busy scene must give the same bits however it is run."""

import numpy as np
import pytest

import serried as sr
from serried.kernels import records
from tests.systems.stage import DT, ball, floor, lattice, physics_world, position, room, run

COUNT = 6000  # Enough that every phase is shared between threads.


@sr.component
class Bystander:
    number: sr.i32


def busy_world(threads=None):
    world, rng = physics_world(threads=threads), np.random.default_rng(7)
    positions, size = lattice(COUNT, 1.02, seed=7)
    room(world, size)
    moving = sr.Velocity(linear=rng.normal(size=(COUNT, 3)) * 3)
    surface = sr.Surface(rng.uniform(0, 1, COUNT), rng.choice([0, 0.6], COUNT))
    ids = world.spawn_batch(
        COUNT, sr.Transform(positions), moving, sr.Body(rng.uniform(1, 3, COUNT)), surface
    )
    world.add(ids[200:], sr.Sphere(rng.uniform(0.35, 0.5, COUNT - 200)))
    world.add(ids[:200], sr.Box(0.4))
    world.spawn_batch(20, sr.Transform((0, 0.4, 0)), sr.Sphere(0.2), sr.Parent(ids[:20]))
    world.spawn(sr.Transform((size / 2, 1, size / 2)), sr.Box((4, 1, 0.2)), sr.Velocity(angular=(0, 2, 0)))
    world.spawn(sr.Transform((3, 3, 3)), sr.Sphere(3), sr.Sensor())
    world.subscribe(sr.ContactBegin)
    world.subscribe(sr.ContactEnd)
    return world, ids


def motion(world, ids):
    parts = [*vars(world.read(ids, sr.Transform)).values(), *vars(world.read(ids, sr.Velocity)).values()]
    return np.hstack(parts).tobytes()


@pytest.fixture(scope="module")
def reference():
    world, ids = busy_world(threads=1)
    run(world, 25)
    halfway = world.snapshot()
    run(world, 25)
    assert len(sr.contacts(world)) > COUNT / 2
    return halfway, world.state_hash(), motion(world, ids)


@pytest.mark.parametrize("threads", [2, 3])
def test_the_same_bits_at_any_thread_count(reference, threads):
    world, _ = busy_world(threads)
    run(world, 50)
    assert world.state_hash() == reference[1]


def test_the_same_bits_after_a_restore(reference):
    world, _ = busy_world()
    run(world, 3)
    world.restore(reference[0])
    run(world, 25)
    assert world.state_hash() == reference[1]


def test_the_same_bits_after_a_save_and_a_load(reference, tmp_path):
    world, ids = busy_world()
    run(world, 25)
    world.save(tmp_path / "halfway")
    other = physics_world(gravity=(0, 0, 0))
    other.load(tmp_path / "halfway")
    assert np.array_equal(sr.contacts(other).impulse, sr.contacts(world).impulse)
    run(other, 25)
    assert motion(other, ids) == reference[2]


def test_the_same_bits_whatever_other_components_the_entities_have(reference):
    world, ids = busy_world()
    rng = np.random.default_rng(0)
    for _ in range(50):
        world.add(rng.choice(ids, 500), Bystander())
        world.remove(rng.choice(ids, 500), Bystander)
        world.step(DT)
    assert motion(world, ids) == reference[2]


def test_the_same_bits_whatever_happens_elsewhere(reference):
    world, ids = busy_world()
    positions, _ = lattice(9000, 4.1, seed=1)
    world.spawn_batch(9000, sr.Transform(positions + 500), sr.Sphere(2.1), sr.Body(), sr.Surface(0, 1))
    run(world, 50)
    assert motion(world, ids) == reference[2]


def test_a_save_with_physics_is_refused_by_a_world_without(tmp_path):
    world = physics_world()
    floor(world)
    ball(world, (0, 0.5, 0))
    world.save(tmp_path / "game")
    with pytest.raises(sr.SerriedError, match="Install the same plugins"):
        sr.World().load(tmp_path / "game")


@pytest.mark.parametrize("poison", [0xFF, 0x7E])
def test_the_same_bits_whatever_fresh_memory_holds(reference, monkeypatch, poison):
    def poisoned(dtypes, length, allocate=records.allocate_together):
        arrays = allocate(dtypes, length)
        for array in arrays:
            array.view(np.uint8)[...] = poison
        return arrays

    monkeypatch.setattr(records, "allocate_together", poisoned)
    world, ids = busy_world()
    run(world, 50)
    assert world.state_hash() == reference[1]
    assert sr.raycast(world, position(world, ids), (1, 2, 3)).distance.max() == 0


def test_the_same_bits_whichever_search_finds_the_pairs():
    def outcome(far_statics, far_bodies):
        world, rng = physics_world(), np.random.default_rng(1)
        positions, size = lattice(60, 1.2, seed=1)
        room(world, size, thickness=0.1)
        speeds = sr.Velocity(linear=rng.normal(size=(60, 3)) * 30)
        ids = world.spawn_batch(60, sr.Transform(positions), speeds, sr.Body(), sr.Surface(0.3, 0.8))
        world.add(ids[:40], sr.Sphere())
        world.add(ids[40:], sr.Box(0.3))
        for count, more, shift in (far_statics, (), 100), (far_bodies, (sr.Body(),), 200):
            world.spawn_batch(count, sr.Transform(lattice(count, 2, 0)[0] + shift), sr.Sphere(), *more)
        run(world, 40)
        return motion(world, ids)

    assert outcome(1, 1) == outcome(6000, 1) == outcome(1, 500)


def test_the_same_bits_whatever_the_order_of_rows_when_a_static_shape_becomes_a_body():
    def outcome(moved):
        world = physics_world(sleep=False)
        hub = world.spawn(sr.Transform(), sr.Sphere(2))
        ways = sr.normalize(np.array([(0.3, 1, 0), (-0.3, 1, 0.1), (0, 1, 0.35), (0.05, 1, -0.3)]))
        ids = world.spawn_batch(4, sr.Transform(ways * 2.2), sr.Sphere(0.2), sr.Body([1, 2, 3, 4]))
        run(world, 3)
        world.add(ids[moved], Bystander())
        world.add(hub, sr.Body(), sr.Velocity((0, 3, 0)))
        run(world, 3)
        return motion(world, ids)

    assert len({outcome([each]) for each in range(4)}) == 1
