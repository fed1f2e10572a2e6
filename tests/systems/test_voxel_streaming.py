"""What happens in a voxel world does not depend on which chunks a thread has made, or on a restore."""

import numpy as np
import pytest

import serried as sr
from serried import things
from serried.systems.voxel.streaming import Streamer

SIZE = 8


def flat(cells, x, z):
    cells.reshape(SIZE, 16, SIZE)[:, :4] = 1


def bumpy(cells, x, z):
    flat(cells, x, z)
    cells.reshape(SIZE, 16, SIZE)[x % 7, 4 : 5 + x % 2, z % 5 :: 3] = 2


def start(generator=flat, workers=0, distance=1):
    world = sr.World()
    world.install(sr.VoxelWorld(chunks := sr.Chunks(generator, SIZE, 16), workers=workers))
    for plugin in sr.Physics(), sr.Characters(), sr.Cars():
        world.install(plugin)
    return world, chunks, world.spawn(sr.RenderDistance(distance))


def go(world, viewer, x, steps):
    world.write(viewer, sr.Transform(position=(x, 0, 0)))
    for _ in range(steps):
        world.step()
    return world.state_hash()


def place(world, entity):
    return sr.world_transform(world, entity).position


def character(world, position, **fields):
    return world.spawn(
        sr.Transform(position), sr.Capsule(0.4, 0.5, offset=(0, 0.9, 0)), sr.Character(**fields)
    )


def car(world, position):
    body = world.spawn(sr.Transform(position), sr.Box((0.8, 0.2, 2)), sr.Body(1000), sr.Car())
    return body, sr.add_wheels(world, body, [(x, -0.3, z) for z in (-1.3, 1.3) for x in (-0.9, 0.9)])


def vehicle(world, position):
    world.install(things.Things())
    body = world.spawn(sr.Transform(position), sr.Box((1, 0.3, 2)), sr.Body(900), things.Vehicle())
    corners = sr.Transform([(x, 0, z) for z in (-1.5, 1.5) for x in (-1, 1)])
    world.spawn_batch(4, corners, things.Wheel(), sr.Parent(body))
    return body


def walker(world, position, *more):
    world.install(things.Things())
    return world.spawn(
        sr.Transform(position), sr.Sphere(), sr.Body(), sr.Locks(angular=True), things.Walker(legs=0.6), *more
    )


KINDS = {
    "character": character,
    "car": lambda world, position: car(world, position)[0],
    "vehicle": vehicle,
    "walker": walker,
    "hoverer": lambda world, position: walker(world, position, things.Hover()),
    "voxel body": lambda world, position: world.spawn(sr.Transform(position), sr.VoxelBody()),
    "child": lambda world, position: world.spawn(
        sr.Transform(np.subtract(position, (200, 0, 0))),
        sr.Box(),
        sr.Body(),
        sr.Parent(world.spawn(sr.Transform((200, 0, 0)))),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_waits_for_its_ground_and_then_goes_on(kind):
    world, _, viewer = start()
    entity = KINDS[kind](world, (3, 6, 3))
    go(world, viewer, 0, 5)
    left_at = place(world, entity)
    go(world, viewer, 200, 60)
    assert np.array_equal(place(world, entity), left_at)
    go(world, viewer, 0, 120)
    assert 4 <= place(world, entity)[1] < 5.1 and np.allclose(place(world, entity)[::2], 3, atol=0.1)


def test_a_character_that_walks_out_of_the_loaded_chunks_stops_and_keeps_its_components_as_they_were():
    world, _, viewer = start(distance=0)
    villager = character(world, (3, 4.01, 3), walk=(20, 0, 0))
    world.add(villager, sr.Body())  # For when it turns into a ragdoll.
    world.disable(villager, sr.Body, sr.Velocity)
    go(world, viewer, 0, 90)
    assert np.allclose(place(world, villager), (16.2, 4, 3), atol=0.2)
    assert world.query(sr.Character).count() == 1 and world.get(villager, sr.Character).velocity == (0, 0, 0)
    go(world, viewer, 16, 30)
    assert np.allclose(place(world, villager), (26.2, 4, 3), atol=0.3)


def test_a_car_that_drives_out_of_the_loaded_chunks_stops_whole_and_keeps_its_speed():
    world, _, viewer = start()
    body, wheels = car(world, (3, 4.65, 3))
    world.write(body, sr.Car(throttle=1))
    go(world, viewer, 0, 240)
    parts = np.append(wheels, body)
    speeds = world.read(parts, sr.Velocity).linear[:, 2]
    assert not world.is_enabled(parts, sr.Body).any() and speeds.max() < -10 and np.ptp(speeds) < 0.5
    world.write(viewer, sr.RenderDistance(5))
    go(world, viewer, 0, 20)
    assert world.get(body, sr.Car).speed > -speeds[-1] and place(world, body)[1] == pytest.approx(
        4.65, abs=0.1
    )


def crowded(workers):
    world, chunks, viewer = start(bumpy, workers, distance=4)
    rng = np.random.default_rng(2)
    places, speeds = rng.uniform((-50, 7, -50), (70, 9, 50), (3, 12, 3)), rng.normal(0, 15, (3, 12, 3))
    world.spawn_batch(
        12, sr.Transform(places[0]), sr.Box(rng.uniform(0.3, 2, (12, 3))), sr.Body(), sr.Velocity(speeds[0])
    )
    world.spawn_batch(12, sr.Transform(places[1]), sr.VoxelBody(velocity=speeds[1] * (4, 1, 4)))
    world.spawn_batch(12, sr.Transform(places[2]), sr.Character(walk=speeds[2]))
    world.spawn(sr.Transform((20, 6, -20)), sr.Box((14, 0.5, 0.5)), sr.Body())
    world.add(world.resource(sr.VoxelWorld).entity, sr.Crumbling(density=10))
    return world, chunks, viewer


def play(world, chunks, viewer, step):
    if step % 40 == 10:
        chunks[-20, 4:12, step // 10] = chunks[-20:10, 11, step // 10] = 2
    if step % 40 == 12:
        chunks[-20, 8, step // 10] = 0
    return go(world, viewer, 9 * (step // 15 % 4) + 200 * (60 <= step < 64), 1)


def test_threads_that_never_deliver_change_no_result(monkeypatch):
    prompt = crowded(0)
    expected = [play(*prompt, step) for step in range(150)]
    monkeypatch.setattr(Streamer, "_start_jobs", lambda self, count: None)
    late = crowded(1)
    assert [play(*late, step) for step in range(150)] == expected
    assert set(late[1].loaded) < set(prompt[1].loaded) and prompt[0].query(sr.Crumbling, sr.Body).count()


@pytest.mark.parametrize("workers", [0, 1])
def test_restores_and_loads_at_random_change_no_result(tmp_path, workers):
    straight, rng = crowded(0), np.random.default_rng(6)
    expected = [play(*straight, step) for step in range(150)]
    game, step, past = crowded(workers), 0, []
    while step < 150:
        assert play(*game, step) == expected[step]
        past.append((step := step + 1, game[0].snapshot()))
        if (luck := rng.random()) < 0.1:
            go(game[0], game[2], -300, 1)
            step, snapshot = past[-rng.integers(1, min(len(past), 9) + 1)]
            game[0].restore(snapshot)
        elif luck < 0.15:
            game[0].save(tmp_path / "a.save")
            (game := crowded(workers))[0].load(tmp_path / "a.save")


@pytest.mark.parametrize("has_viewer", [True, False])
def test_a_restore_brings_back_the_chunks_that_rays_met(has_viewer):
    world, chunks, viewer = start()
    go(world, viewer, 0, 1)
    go(world, viewer, 9, 1)  # That leaves a ring which is kept, and would not be loaded.
    if not has_viewer:
        world.remove(viewer, sr.RenderDistance)
    chunks.load((30, 0), (31, 1))
    starts = [(x, 20, 3) for x in range(-100, 400, 4)]
    snapshot, before = world.snapshot(), sr.raycast(world, starts, (0, -1, 0)).distance
    go(world, viewer, 300, 1)
    chunks.load((-10, 0), (-9, 1))
    world.restore(snapshot)
    assert np.array_equal(sr.raycast(world, starts, (0, -1, 0)).distance, before)
    assert np.isfinite(before).sum() == 2 * 7


@pytest.mark.parametrize("when", ["before the save", "after the load"])
@pytest.mark.parametrize("x", [3, 803])
def test_an_edit_is_searched_for_debris_across_a_save_and_far_away(tmp_path, when, x):
    world, chunks, viewer = start()
    world.add(world.resource(sr.VoxelWorld).entity, sr.Crumbling)
    chunks[x, 4:9, 3] = 2
    go(world, viewer, 0, 1)
    if when == "before the save":
        chunks[x, 5, 3] = 0
    world.save(tmp_path / "a.save")
    world, chunks, viewer = start()
    world.load(tmp_path / "a.save")
    chunks[x, 5, 3] = 0
    world.step()
    assert world.pending(sr.Crumbled).count.tolist() == [3]


@pytest.mark.parametrize("is_restored", [False, True])
def test_new_rules_crumble_a_tree_with_or_without_a_restore(is_restored):
    (world := sr.World()).install(sr.Terrains())
    (tree := sr.SparseVoxels())[0, 3:6, 0] = 1
    entity = world.spawn(sr.Terrain(tree), sr.Crumbling(ground_level=3))
    world.step()
    world.write(entity, sr.Crumbling(ground_level=0))
    if is_restored:
        world.restore(world.snapshot())
    world.step()
    assert world.pending(sr.Crumbled).count.tolist() == [3]


def test_the_grounds_entity_is_found_again_in_a_save_that_has_it_elsewhere(tmp_path):
    (earlier := sr.World()).spawn(sr.Terrain(sr.SparseVoxels()))
    earlier.install(saved := sr.VoxelWorld(sr.Chunks()))
    earlier.save(tmp_path / "a.save")
    (world := sr.World()).install(ground := sr.VoxelWorld(sr.Chunks()))
    assert ground.entity != saved.entity
    world.load(tmp_path / "a.save")
    assert ground.entity == saved.entity
