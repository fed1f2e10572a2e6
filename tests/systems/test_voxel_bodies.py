import math

import numpy as np
import pytest

import serried as sr
from serried.ecs.schema.declarations import schema_of

Key, Mouse = sr.Key, sr.MouseButton


def stage(threads=None, **options):
    world, voxels = sr.World(threads=threads), sr.SparseVoxels(sr.VoxelKinds(non_solid=[9]))
    voxels[-40:40, -1, -40:40] = 1
    world.install(sr.VoxelWorld(voxels, **options))
    return world, voxels


def run(world, steps):
    for _ in range(steps):
        world.step()


def place(world, entity):
    return world.get(entity, sr.Transform).position


def count_inside_solids(world, ids, voxels):
    centre, half = (
        world.read(ids, sr.Transform).position.astype(float),
        world.read(ids, sr.VoxelBody).half_extents,
    )
    low, high = np.floor(centre - half)[:, None], np.ceil(centre + half)[:, None]
    cells = np.minimum(low + np.indices((4, 4, 4)).reshape(3, -1).T, high - 1)
    return np.count_nonzero(~np.isin(voxels.get(cells.reshape(-1, 3)), [0, 9]))


@pytest.mark.parametrize("offset", [0, -10_000, 1_000_000])
def test_a_swept_box_never_ends_inside_a_solid_or_outside_its_cell(offset):
    rng, (world, voxels) = np.random.default_rng(8), stage()
    room = np.pad(rng.choice([0, 2, 9], (20, 20, 20), p=[0.93, 0.04, 0.03]), 1, constant_values=1)
    voxels[offset - 11 : offset + 11, 10:32, -offset - 11 : -offset + 11] = room
    middle, n = np.array([offset, 21, -offset]), 400
    ids = world.spawn_batch(
        n,
        sr.Transform(position=middle + rng.uniform(-6, (6, 0, 6), (n, 3))),
        sr.VoxelBody(
            half_extents=rng.choice([0.05, 0.3, 0.4, 0.5, 0.9], (n, 3)), step_height=rng.choice([0, 1, 2], n)
        ),
    )
    for step in range(60):
        if step % 3 == 0:
            world.write(
                ids, sr.VoxelBody(velocity=rng.normal(size=(n, 3)) * rng.choice([1, 20, 2000], (n, 1)))
            )
        world.step()
        assert count_inside_solids(world, ids, voxels) == 0
        assert np.abs(world.read(ids, sr.Transform).position - middle).max() < 10


def test_a_fast_diagonal_does_not_go_around_a_pillar():
    world, voxels = stage(gravity=(0, 0, 0))
    voxels[5, 0:3, 5] = 1
    box = world.spawn(sr.Transform(position=(0.5, 1, 0.5)), sr.VoxelBody(velocity=(600, 0, 600)))
    world.step()
    assert min(place(world, box).x, place(world, box).z) < 5


def test_free_fall_is_exact_and_the_landing_is_reported_once():
    world, voxels = stage(gravity=(0, -10, 0))
    voxels[0, 0:3, 0] = 9
    box, heard = world.spawn(sr.Transform(position=(0.5, 20.9, 0.5)), sr.VoxelBody), []
    world.subscribe(sr.VoxelCollision, heard.append, entity=box)
    run(world, 60)
    assert place(world, box).y == pytest.approx(15.9, abs=1e-3) and not world.get(box, sr.VoxelBody).grounded
    run(world, 90)
    world.step(1e-5)
    assert place(world, box).y == pytest.approx(0.9) and world.get(box, sr.VoxelBody).grounded
    (landing,) = heard
    assert (*landing.voxel, *landing.normal, landing.id) == (0, -1, 0, 0, 1, 0, 1)
    assert landing.speed == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("k", [-30, -7, 3, 17])
def test_a_box_slides_over_seams_and_along_a_wall(k):
    world, voxels = stage()
    voxels[-40:40, 0:3, k - 1] = 1
    box = world.spawn(sr.Transform(position=(-30, 0.9, k + 0.4)), sr.VoxelBody(step_height=1))
    for _ in range(120):
        world.write(box, sr.VoxelBody(velocity=(30, -1, -5)))
        world.step()
        assert world.get(box, sr.VoxelBody).grounded
    assert np.allclose(place(world, box), (30, 0.9, k + 0.4), atol=1e-3)


@pytest.mark.parametrize(
    ("ledge", "step_height", "ceiling", "climbs"),
    [(1, 1, 9, True), (1, 0.9, 9, False), (2, 1, 9, False), (2, 2, 9, True), (1, 1, 2, False)],
)
def test_a_box_steps_up_only_what_it_can(ledge, step_height, ceiling, climbs):
    world, voxels = stage()
    voxels[2:30, 0:ledge, -3:3] = voxels[-5:2, ceiling, -3:3] = 1
    box = world.spawn(
        sr.Transform(position=(0, 0.9, 0)), sr.VoxelBody(step_height=step_height, velocity=(4, 0, 0))
    )
    run(world, 60)
    assert np.allclose(place(world, box), (4, 0.9 + ledge, 0) if climbs else (1.6, 0.9, 0), atol=1e-3)


def test_friction_stops_a_box_and_a_disabled_one_stays_put():
    world, _ = stage()
    box, idle = world.spawn_batch(
        2, sr.Transform(position=(0, 0.9, 0)), sr.VoxelBody(velocity=(6, 0, 0), friction=3)
    )
    world.disable(idle, sr.VoxelBody)
    run(world, 150)
    assert place(world, box).x == pytest.approx(6, abs=0.1) and place(world, idle).x == 0


def test_a_buried_box_comes_out_on_top():
    world, voxels = stage()
    voxels[-5:5, 0:9, -5:5] = 1
    box = world.spawn(sr.Transform(position=(0, 2, 0)), sr.VoxelBody)
    world.step()
    assert np.allclose(place(world, box), (0, 9.9, 0))


def test_nothing_falls_into_a_chunk_that_is_not_there():
    world, chunks = sr.World(), sr.Chunks(lambda cells, x, z: cells.reshape(8, 8, 8)[:, :1].fill(1), 8, 8)
    world.install(sr.VoxelWorld(chunks))
    world.install(sr.Physics())
    chunks.load((0, 0), (1, 1))
    far = world.spawn(sr.Transform(position=(100, 3, 0)), sr.VoxelBody)
    ball = world.spawn(sr.Transform(position=(100, 3, 4)), sr.Sphere, sr.Body)
    runner = world.spawn(sr.Transform(position=(4, 30, 4)), sr.VoxelBody(velocity=(50, 0, 0)))
    run(world, 60)
    assert place(world, far).y == place(world, ball).y == 3 and place(world, runner).x == pytest.approx(7.6)
    world.add(far, sr.RenderDistance(1))
    run(world, 40)
    assert place(world, far).y == pytest.approx(1.9) and place(world, ball).y < 2


def test_a_bad_value_names_its_entity():
    world, _ = stage()
    ids = world.spawn_batch(3, sr.VoxelBody)
    for (body,) in world.query(sr.VoxelBody):
        body.velocity[1, 0] = np.nan
    with pytest.raises(sr.SerriedError, match=f"entity {sr.entity_name(ids[1])}: a VoxelBody"):
        world.step()


def test_the_bits_are_the_same_at_any_thread_count_and_after_a_restore():
    hashes = set()
    for threads in 1, 3:
        rng, (world, voxels) = np.random.default_rng(9), stage(threads)
        points = rng.uniform((-20, 0, -20), (20, 5, 20), (9000, 3))
        world.spawn_batch(9000, sr.Transform(position=points), sr.VoxelBody(velocity=points[::-1]))
        snapshot = world.snapshot()
        for _ in range(2):
            world.restore(snapshot)
            run(world, 5)
            voxels.set(points[:900], 2)
            run(world, 5)
            hashes.add(world.state_hash())
    assert len(hashes) == 1


@pytest.fixture
def playing():
    world, voxels = stage()
    world.install(keys := sr.Input())
    keys.pointer_lock = True
    keys.tap(Mouse.LEFT)
    player = world.spawn(
        sr.Transform(position=(0.5, 0.9, 0.5)), sr.VoxelPlayer(camera=world.spawn(sr.Camera))
    )
    world.step()
    return world, voxels, keys, player


def test_the_player_walks_sprints_looks_and_jumps(playing):
    world, _, keys, player = playing
    assert np.allclose(world.get(player, sr.VoxelBody).half_extents * 2, (0.8, 1.8, 0.8))
    keys.press(Key.W)
    run(world, 60)
    assert np.allclose(place(world, player), (0.5, 0.9, -4), atol=1e-3)
    keys.move_mouse(math.pi / 2 / 0.003, 0)
    keys.press(Key.LEFT_SHIFT)
    keys.tap(Key.SPACE)
    highest = max(world.step() or place(world, player).y for _ in range(80))
    assert highest == pytest.approx(0.9 + 1.25, abs=0.01)
    assert np.allclose(place(world, player), (10.5, 0.9, -4), atol=1e-3)
    eye = world.get(world.get(player, sr.VoxelPlayer).camera, sr.Transform)
    assert np.allclose(
        [eye.position, sr.rotate(eye.rotation, (0, 0, -1))], [(10.5, 1.62, -4), (1, 0, 0)], atol=1e-3
    )


def test_the_player_picks_breaks_and_places_but_not_inside_itself(playing):
    world, voxels, keys, player = playing
    voxels[0, 1, -3], voxels[0, 1, -4], heard = 5, 6, []
    for kind in sr.VoxelPicked, sr.VoxelBroken, sr.VoxelPlaced:
        world.subscribe(kind, lambda m, kind=kind: heard.append((kind, m.voxel[2], m.id)), entity=player)
    for button in Mouse.MIDDLE, Mouse.LEFT, *[Mouse.RIGHT] * 5:
        keys.tap(button)
        run(world, 2)
    assert voxels[0, 1, -4:1].tolist() == [6, 5, 5, 5, 0]
    assert [each[1:] for each in heard if each[0] is sr.VoxelBroken] == [(-3, 5)]
    assert [each[1] for each in heard if each[0] is sr.VoxelPlaced] == [-3, -2, -1]
    assert [each[1] for each in heard if each[0] is sr.VoxelPicked] == [-3, -4, -3, -2, -1]


def test_no_column_stays_writable_after_a_step():
    """Each query would have to compare it."""
    (world := sr.World()).install(sr.VoxelWorld(sr.SparseVoxels()))
    world.spawn(sr.VoxelBody())
    world.step()
    watch = world._store.writes.watch(frozenset({schema_of(sr.Transform)}))
    assert watch.take().everything and watch.is_quiet()
