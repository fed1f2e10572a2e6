import itertools

import numpy as np
import pytest

import serried as sr
from serried.systems.terrain.colliders import merged_boxes


def physical(threads=None):
    world = sr.World(threads=threads)
    world.install(sr.Physics())
    world.install(sr.Terrains())
    return world


def run(world, steps):
    for _ in range(steps):
        world.step()


def cells(voxels, corner=0):
    return frozenset(map(tuple, np.rint(voxels.items()[0] + corner).astype(int).tolist()))


@pytest.mark.parametrize("dimensions", [2, 3])
def test_noise_is_seeded_smooth_bounded_and_without_pattern(dimensions):
    points = np.random.default_rng(10).uniform(-300, 300, (dimensions, 50_000))
    noise = sr.Noise(1)
    values = noise(*points)
    assert np.array_equal(values, sr.Noise(1)(*points)) and noise(*points[:, 0]) == values[0]
    assert 0.6 < np.abs(values).max() <= 1 and abs(values.mean()) < 0.01 and not noise(*points.round()).any()
    for other in (
        sr.Noise(2)(*points),
        noise(*points + 256),
        noise(*-points),
        noise(*points[::-1]),
        noise(*points + 1e9),
    ):
        assert abs(np.corrcoef(values, other)[0, 1]) < 0.03
    edges = np.vstack([points[:1].round(), points[1:]])
    assert np.abs(noise(*edges + 1e-4) - noise(*edges - 1e-4)).max() < 1e-3
    assert np.allclose(sr.Noise(1, scale=8)(*points * 8), values)
    # What a second octave adds is noise of half the size and strength, which is zero on its own lattice.
    halves = (points * 2).round() / 2
    assert np.allclose(sr.Noise(1, octaves=2)(*halves) * 1.5, noise(*halves), atol=1e-6)
    assert (sr.Noise(1, octaves=2)(*points) * 1.5 - values).std() == pytest.approx(values.std() / 2, rel=0.05)
    with pytest.raises(sr.SerriedError, match="finite"):
        noise(*[np.nan] * dimensions)


def test_bodies_rest_on_each_terrain_and_rays_meet_them():
    world, hut = physical(), sr.SparseVoxels()
    hut[-3:3, 0:2, -3:3] = 1
    ground = sr.Heightmap(np.full((20, 20), 1.5))
    hill = world.spawn(sr.Transform(position=(40, 0, -10)), sr.Terrain(ground))
    huts = world.spawn_batch(
        2, sr.Transform(position=[(0, 0, 0), (20, 5, 0)], scale=[[1], [0.5]]), sr.Terrain(hut)
    )
    above = np.array([(0.2, 8, 0.1), (20, 8, 0), (50.3, 8, 0.4)])
    world.step()
    hits = sr.raycast(world, above, (0, -1, 0))
    assert hits.entity.tolist() == [*huts, hill] and np.allclose(hits.point[:, 1], [2, 6, 1.5])
    things = [
        *world.spawn_batch(3, sr.Transform(position=above), sr.Box(half_extents=0.3), sr.Body),
        *world.spawn_batch(3, sr.Transform(position=above + np.eye(3)[0]), sr.Sphere(0.3), sr.Body),
    ]
    run(world, 180)
    assert np.allclose(world.read(things, sr.Transform).position[:, 1], [2.3, 6.3, 1.8] * 2, atol=0.02)
    hut[-3:3, 1, -3:3], ground[:] = 0, 1
    run(world, 90)
    assert np.allclose(world.read(things, sr.Transform).position[:, 1], [1.3, 5.8, 1.3] * 2, atol=0.02)


def test_bodies_and_rays_meet_chunks():
    world = sr.World()
    world.install(sr.Physics())
    world.install(
        ground := sr.VoxelWorld(sr.Chunks(lambda cells, x, z: cells.reshape(6, 9, 6)[:, :3].fill(1), 6, 9))
    )
    ball = world.spawn(sr.Transform(position=(-600, 5, -6)), sr.Sphere, sr.Body, sr.RenderDistance(1))
    run(world, 90)
    assert world.get(ball, sr.Transform).position.y == pytest.approx(3.5, abs=0.02)
    hits = sr.raycast(world, [(-603.5, 20, -2.5)], (0, -1, 0))
    assert hits.entity[0] == ground.entity and hits.distance[0] == pytest.approx(17)


def test_merged_boxes_fill_the_solid_voxels_exactly():
    tree = sr.SparseVoxels(sr.VoxelKinds(non_solid=[3]))
    tree[-9:3, -2:8, 5:16] = np.random.default_rng(11).choice(4, (12, 10, 11), p=[0.05, 0.5, 0.4, 0.05])
    centres, halves = np.hsplit(merged_boxes(tree), 2)
    points, ids = tree.items()
    covers = (np.abs(points[:, None] + 0.5 - centres) < halves).all(axis=2).sum(axis=1)
    assert np.array_equal(covers, ids != 3) and (8 * halves.prod(axis=1)).sum() == covers.sum() > 4 * len(
        halves
    )


def pieces_by_brute_force(solid):
    solid, pieces = set(solid), []
    while solid:
        pieces.append(piece := [solid.pop()])
        for x, y, z in piece:
            near = solid & {
                (x + 1, y, z),
                (x - 1, y, z),
                (x, y + 1, z),
                (x, y - 1, z),
                (x, y, z + 1),
                (x, y, z - 1),
            }
            solid -= near
            piece += near
    return set(map(frozenset, pieces))


@pytest.mark.parametrize("seed", range(3))
def test_exactly_the_pieces_that_lose_the_ground_come_off(seed):
    rng, world, tree = np.random.default_rng(seed), sr.World(), sr.SparseVoxels()
    world.install(sr.Terrains())
    tree[-5:5, 0:12, -5:5] = rng.random((10, 12, 10)) < 0.55
    ruin = world.spawn(sr.Terrain(tree), sr.Crumbling(density=2))
    for _ in range(8):
        before = pieces_by_brute_force(cells(tree))
        loose = {piece for piece in before if min(y for _, y, _ in piece) > 0}
        world.step()
        fallen = world.pending(sr.Crumbled)
        found = {
            cells(world.get(e, sr.Terrain).data, world.get(e, sr.Transform).position) for e in fallen.debris
        }
        assert found == loose and pieces_by_brute_force(cells(tree)) == before - loose
        assert (
            np.array_equal(world.read(fallen.debris, sr.Body).mass, 2 * fallen.count)
            and (fallen.to == ruin).all()
        )
        tree.set(rng.integers((-5, 0, -5), (5, 12, 5), (130, 3)), 0)
    assert world.query(sr.Body).count() > 10


def test_chunks_crumble_where_they_are_edited_and_keep_their_floating_islands():
    def generate(cells, x, z):
        cells.reshape(8, 16, 8)[:, 0] = cells.reshape(8, 16, 8)[3, 12, 3] = 1

    world, chunks = sr.World(), sr.Chunks(generate, 8, 16)
    world.install(ground := sr.VoxelWorld(chunks, workers=0))
    world.add(ground.entity, sr.Crumbling)
    world.spawn(sr.RenderDistance(2))
    world.step()
    chunks[0, 1:6, 0] = chunks[-3:3, 5, 0] = 2
    world.step()
    assert world.query(sr.Body).count() == 0
    chunks[0, 2, 0] = 0
    world.step()
    assert world.pending(sr.Crumbled).count.tolist() == [8] and chunks[3, 12, 3] == 1 and chunks[0, 5, 0] == 0


def tower(world):
    tree = sr.SparseVoxels()
    tree[-20:20, 0, -20:20] = 1
    tree[0:3, 1:14, 0:3] = 2
    world.spawn(sr.Terrain(tree), sr.Crumbling)
    world.step()
    tree[0:3, 1:3, 0:3] = 0
    tree[0, 1, 0:3] = 2
    return tree


def test_a_tower_topples_when_its_base_is_blown_away():
    world = physical()
    tower(world)
    run(world, 400)
    (fallen,) = world.query(sr.Body).ids()
    pose = world.get(fallen, sr.Transform)
    centre = pose.position + sr.rotate(pose.rotation, (1.5, 5.5, 1.5))
    assert abs(sr.rotate(pose.rotation, (0, 1, 0)).y) < 0.2 and 2.4 < centre.y < 3.2 and centre.x > 4


def test_debris_gives_the_same_bits_after_a_restore_or_a_load(tmp_path):
    world, other = physical(1), physical(2)
    tower(world)
    for _ in range(2):
        snapshot = world.snapshot()
        world.save(tmp_path / "tower.save")
        run(world, 45)
        digest = world.state_hash()
        world.restore(snapshot)
        other.load(tmp_path / "tower.save")
        for each in world, other:
            run(each, 45)
            assert each.state_hash() == digest


def test_a_vehicle_of_voxels_drives_and_breaks_in_two():
    world, cart = physical(), sr.SparseVoxels()
    cart[0:9, 0, 0:2] = 1
    world.spawn(
        sr.Transform(position=(0, -0.5, 0)), sr.Box(half_extents=(50, 0.5, 50)), sr.Surface(friction=0)
    )
    vehicle = world.spawn(
        sr.Terrain(cart), sr.Body(mass=16), sr.Velocity(linear=(0, 0, 2)), sr.Crumbling(density=1)
    )
    run(world, 30)
    cart[6, 0, 0:2] = 0
    run(world, 30)
    bodies = world.query(sr.Body).ids()
    assert sorted(world.read(bodies, sr.Body).mass) == [4, 12] and world.get(vehicle, sr.Body).mass == 12
    assert np.allclose(world.read(bodies, sr.Transform).position[:, 1:], (0, 2), atol=0.03)


def test_routes_are_the_shortest():
    rng, names = np.random.default_rng(12), "abcdefghijkl"
    places = dict(zip(names, rng.uniform(-50, 50, (12, 3)), strict=True))
    paths = [pair for pair in itertools.combinations(names[:-1], 2) if rng.random() < 0.3]
    land, best = sr.Overworld(places, paths), np.where(np.eye(12), 0, np.inf)
    for a, b in paths:
        best[names.index(a), names.index(b)] = best[names.index(b), names.index(a)] = sr.distance(
            places[a], places[b]
        )
    for via in range(12):
        best = np.minimum(best, best[:, via, None] + best[via])
    assert np.allclose([[land.distance(a, b) for b in names] for a in names], best)
    for a, b in itertools.product(names[:-1], repeat=2):
        points = land.points(a, b)
        assert np.allclose(points, [places[each] for each in land.route(a, b)])
        assert sr.distance(points[1:], points[:-1]).sum() == pytest.approx(land.distance(a, b))
    with pytest.raises(sr.SerriedError, match="no route leads from 'a' to 'l'"):
        land.route("a", "l")
    with pytest.raises(sr.SerriedError, match="Did you mean 'mill'"):
        sr.Overworld({"inn": (0, 0, 0), "mill": (1, 0, 0)}, [("inn", "mil")])


def test_a_curve_goes_smoothly_through_its_points():
    arc = [(10 * np.cos(turn), 0, 10 * np.sin(turn)) for turn in np.linspace(0, np.pi, 9)]
    ends = {"a": arc[0], "b": arc[-1]}
    curve, lines = (sr.Overworld(ends, [("b", "a", arc[-2:0:-1], style)]) for style in ("curve", "line"))
    assert np.allclose(lines.points("a", "b"), arc) and np.allclose(curve.points("a", "b")[::32], arc)
    assert np.allclose(sr.length(curve.points("a", "b")[32:-32]), 10, atol=0.02)


def test_travellers_keep_their_speed_on_the_ground_and_report_each_landmark(tmp_path):
    ground = sr.Heightmap.from_noise(sr.Noise(scale=30), (60, 60), height=6)
    places = {"a": (5, 5), "b": (30, 10), "twin": (30, 10), "c": (50, 50), "island": (1, 50)}
    land = sr.Overworld(places, [("a", "b", [(15, 20)]), ("twin", "b"), ("c", "twin")], ground)
    world, heard = sr.World(), []
    world.install(sr.Travel())
    ids = world.spawn_batch(3, sr.Traveller(land, at=[0, 3, 0], goal=[3, 0, 4], speed=6))
    world.subscribe(sr.Arrived, lambda each: heard.append((each.landmark, each.is_goal)), entity=ids[0])
    steps = int(land.distance("a", "c") / 0.1)
    trail = np.array([world.step() or world.read(ids, sr.Transform).position for _ in range(steps)])
    strides = sr.distance(trail[1:], trail[:-1])
    assert np.allclose(np.percentile(strides[:, :2], [1, 100]), 0.1, rtol=0.01) and not strides[:, 2].any()
    assert np.allclose(trail[..., 1], ground.height_at(trail[..., 0], trail[..., 2]), atol=0.02)
    facing = sr.rotate(world.get(ids[0], sr.Transform).rotation, (0, 0, -1))
    assert np.allclose(facing, sr.normalize((20, 0, 40)), atol=1e-3) and heard == [(1, False), (2, False)]
    world.save(tmp_path / "land.save")
    world.load(tmp_path / "land.save")
    run(world, 2)
    assert heard[2:] == [(3, True)] and np.allclose(
        world.get(ids[1], sr.Transform).position, land.position("a")
    )
    world.write(ids[0], sr.Traveller(goal=5))
    with pytest.raises(sr.SerriedError, match="5 landmarks"):
        world.step()


def test_the_collider_follows_the_data_and_the_body():
    world, tree = sr.World(), sr.SparseVoxels()
    world.install(sr.Terrains())
    tree[0, 0, 0] = tree[5, 0, 0] = 1
    entity = world.spawn(sr.Terrain(sr.Heightmap(np.eye(2))))

    def collider():
        world.step()
        return (
            world.has(entity, sr.HeightShape),
            world.has(entity, sr.VoxelShape),
            len(world.children(entity)),
        )

    assert collider() == (True, False, 0)
    world.write(entity, sr.Terrain(tree))
    assert collider() == (False, True, 0)
    world.add(entity, sr.Body)
    assert collider() == (False, False, 2)
    world.remove(entity, sr.Body)
    assert collider() == (False, True, 0)
    world.remove(entity, sr.Terrain)
    assert collider() == (False, False, 0)
