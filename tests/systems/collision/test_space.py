"""Asking one thing at a time, in Python and from compiled systems."""

import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import serried as sr
from tests.systems.pieces import scene

TILT = 0.6, 0.0, 0.0, 0.8


@sr.component(requires=(sr.Transform,))
class Scout:
    way: sr.vec3
    distances: sr.array(sr.f32, 5)
    is_blocked: bool
    entity: sr.EntityId
    point: sr.vec3


def how_far(hit):
    return hit.distance if hit else -1


def look(scout: Scout, transform: sr.Transform, space: sr.Space) -> None:
    here, way = transform.position, scout.way
    scout.distances[0] = how_far(space.raycast(here, way, 6))
    scout.distances[1] = how_far(space.sphere_cast(here, way, 0.3, max_distance=6.0))
    scout.distances[2] = how_far(space.capsule_cast(here, way, 0.2, 0.4, 6, rotation=TILT))
    scout.distances[3] = how_far(space.box_cast(here, (0, -1, 0), (0.1, 0.2, 0.3), 2))
    scout.distances[4] = how_far(space.closest_point(here, 1, mask=1, ignore=sr.NO_ENTITY, sensors=True))
    scout.is_blocked = space.raycast_any(here, way, 6)
    hit = space.raycast(here, way, 6)
    if hit is not None:
        scout.entity, scout.point = hit.entity, hit.point + hit.normal


def test_a_parallel_system_python_and_the_bulk_queries_agree():
    world, rng = scene(4, threads=2)[0], np.random.default_rng(0)
    here, ways = np.float32(rng.uniform(-5, 5, (2, 5000, 3)))
    ids = world.spawn_batch(5000, sr.Transform(position=here), Scout(way=ways))
    world.add_system(look, parallel=True)
    world.step()
    bulk = (
        sr.raycast(world, here, ways, 6),
        sr.sphere_cast(world, here, ways, 0.3, 6),
        sr.capsule_cast(world, here, ways, 0.2, 0.4, 6, rotations=TILT),
        sr.box_cast(world, here, (0, -1, 0), (0.1, 0.2, 0.3), 2),
        sr.closest_point(world, here, 1),
    )
    expected, scouts = np.nan_to_num([hits.distance for hits in bulk], posinf=-1).T, world.read(ids, Scout)
    assert np.allclose(scouts.distances, expected, atol=1e-4) and (expected > 0).any(axis=0).all()
    assert (scouts.entity == bulk[0].entity).all() and (scouts.is_blocked == (expected[:, 0] >= 0)).all()
    assert np.allclose(scouts.point, bulk[0].point + bulk[0].normal, atol=1e-3)
    space = sr.Space(world)
    for row in range(100):
        scout = Scout(way=ways[row], distances=np.zeros(5))
        look(scout, sr.Transform(position=here[row]), space)
        assert scout.distances.tolist() == scouts.distances[row].tolist()
        assert scout.is_blocked == scouts.is_blocked[row]


def test_a_space_holds_still_until_it_is_refreshed_and_a_system_gets_a_fresh_one():
    world, seen = sr.World(), []

    def watch(space: sr.Space) -> None:
        seen.append(space.raycast((0, 0, 0), (1, 0, 0)))

    world.add_system(watch)
    world.step()
    wall = world.spawn(sr.Transform(position=(5, 0, 0)), sr.Box())
    space = sr.Space(world)
    world.step()
    world.despawn(wall)
    world.step()
    assert seen == [None, (wall, 4.5, (4.5, 0, 0), (-1, 0, 0), wall), None]
    assert (
        space.raycast((0, 0, 0), (1, 0, 0)).entity == sr.raycast(space, (0, 0, 0), (1, 0, 0)).entity == wall
    )
    space.refresh()
    assert space.raycast((0, 0, 0), (1, 0, 0)) is None


def test_a_space_outlives_edits_to_the_assets_that_it_holds():
    world, voxels, mesh = sr.World(), sr.SparseVoxels(), sr.Triangles(np.eye(3) * -4)
    voxels[4, 0, 0] = 1
    ids = [world.spawn(sr.VoxelShape(voxels)), world.spawn(sr.MeshShape(mesh))]
    space = sr.Space(world)
    voxels[4:60, -30:30, -30:30] = 1
    mesh.positions = np.eye(3)
    world.despawn(ids)
    assert space.sphere_cast((0, 0.5, 0.5), (1, 0, 0), 0.25).distance == 3.75
    assert space.raycast((0, -1, -1), (-1, 0, 0)).distance == pytest.approx(2)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda s: s.raycast((0, np.nan, 0), (1, 0, 0)), "`origins` must be finite"),
        (lambda s: s.raycast((0, 0), (1, 0, 0, 0)), "`origins`"),
        (lambda s: s.raycast(np.zeros((3, 3)), (1, 0, 0)), "one value each"),
        (lambda s: s.raycast((0, 0, 0), (1, 0, 0), -1), "`max_distance`"),
        (lambda s: s.raycast((0, 0, 0), (1, 0, 0), mask="walls"), "`mask`"),
        (lambda s: s.sphere_cast((0, 0, 0), (1, 0, 0), -1), "`radii`"),
        (lambda s: s.box_cast((0, 0, 0), (1, 0, 0), (1, 2)), "`half_extents`"),
    ],
)
def test_a_bad_question_is_named(call, complaint):
    with pytest.raises(sr.SerriedError, match=complaint):
        call(sr.Space(sr.World()))


def misspelt(space: sr.Space) -> None:
    space.ray_cast((0, 0, 0), (1, 0, 0))


def flat(space: sr.Space) -> None:
    space.raycast((0, 0), (1, 0, 0))


def walrus(space: sr.Space, scout: Scout) -> None:
    if hit := space.raycast((0, 0, 0), (1, 0, 0)):
        scout.entity = hit.entity


def greedy(flock: sr.Neighbours[Scout], scout: Scout) -> None:
    for other in flock.nearest((0, 0, 0), 1000):
        scout.entity = other.entity


def unlucky(space: sr.Space, scout: Scout) -> None:
    scout.entity = space.raycast((np.nan, 0, 0), (1, 0, 0)).entity


def test_a_mistake_in_compiled_code_is_shown_at_the_users_line():
    for function, kind, complaint in (
        (misspelt, sr.CompileError, r"test_space.py:\d+: .* no attribute 'ray_cast'.* raycast, raycast_any"),
        (flat, sr.CompileError, r"test_space.py:\d+: .*holds a Vec3, and cannot take a tuple of 2"),
        (walrus, sr.CompileError, "assign on a line of its own"),
        (greedy, sr.SerriedError, "`k` must be from 0 to 256"),
        (unlucky, TypeError, "None"),
    ):
        world = sr.World()
        world.spawn(Scout(), sr.Box())
        world.add_system(function, compiled=True)
        with pytest.raises(kind, match=complaint):
            world.step()


def test_a_program_loads_only_the_kernels_for_its_shapes():
    program = """if True:
        import serried as sr
        from serried.kernels import machine_code
        load = machine_code.load
        machine_code.load = lambda unit: print(unit.name.split(".")[-1]) or load(unit)
        world = sr.World()
        world.spawn_batch(2, sr.Sphere())
        sr.raycast(world, (0, 0, 0), (1, 0, 0)), sr.overlapping_pairs(world)
        print("then")
        world.spawn(sr.HeightShape(sr.Heightmap([[0, 0], [0, 0]])))
        sr.sphere_cast(world, (0, 0, 0), (1, 0, 0), 1)
    """
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=os.environ)
    first, second = (set(each.split()) for each in output.stdout.split("then\n"))
    assert "ray_at_sphere" in first and not first & {"separate", "try_further", "_convex_overlaps"}
    assert {"sweep_cells", "_list_ground"} <= second
    assert not (first | second) & {"measure_cores", "_list_faces", "body_at_mesh", "measure_cells"}


@sr.component(requires=(sr.Transform,))
class Sheep:
    seen: sr.i64
    ids: sr.i64
    drift: sr.vec3
    second: sr.EntityId


def count_sheep(me: sr.EntityId, sheep: Sheep, transform: sr.Transform, flock: sr.Neighbours[Sheep]) -> None:
    for other in flock.within(transform.position, 1.5, ignore=me):
        sheep.seen += 1
        sheep.ids += other.entity
        sheep.drift += other.offset * other.distance + other.velocity
    for other in flock.nearest(transform.position, k=2, ignore=me):
        sheep.second = other.entity
    transform.position += (100, 0, 0)  # The others are still seen where they were.


def crowd(layout, count, rng):
    points = rng.uniform(-8, 8, (count, 3))
    if layout == "flat":
        points *= (3, 0, 3)
    elif layout == "line":
        points *= (0, 0, 30)
    elif layout == "clumps":
        points = points * 0.2 + rng.uniform(-3000, 3000, (9, 3))[rng.integers(0, 9, count)]
    elif layout == "one point":
        points[: count // 2 + 1] = 1
    elif layout == "outlier":
        points[0] = 1e15
    return np.float32(points)


@pytest.mark.parametrize("count", [1, 100, 1500])
@pytest.mark.parametrize("layout", ["cube", "flat", "line", "clumps", "one point", "outlier"])
def test_neighbours_by_position_agree_with_brute_force(layout, count):
    rng, world = np.random.default_rng(count), sr.World()
    points = crowd(layout, count, rng)
    ids = world.spawn_batch(count, sr.Transform(position=points), Sheep)
    world.spawn_batch(5, sr.Transform())
    world.add(ids[::3], sr.Velocity)
    asked = np.float32(
        points[rng.integers(0, count, 60)] + rng.normal(size=(60, 3)) * np.tile([[0], [1], [300]], (20, 1))
    )
    radii, exact = rng.choice([0, 0.5, 3, 12, 400], 60), cdist(asked, points)
    found = sr.neighbours(world, asked, radii, among=Sheep)
    got = np.zeros(exact.shape, int)
    np.add.at(got, (found.query, found.entity - ids[0]), 1)
    assert ((got == (exact <= radii[:, None])) | ((exact > 0) & np.isclose(exact, radii[:, None]))).all()
    assert np.allclose(found.distance, exact[found.query, found.entity - ids[0]], rtol=1e-5)
    assert (np.lexsort((found.entity, found.distance, found.query)) == np.arange(len(found.query))).all()
    for k, limit in (1, np.inf), (7, 2), (256, np.inf):
        expected = np.sort(np.pad(exact, ((0, 0), (0, k)), constant_values=np.inf), axis=1)[:, :k]
        near = sr.nearest(world, asked, k, limit, among=Sheep)
        assert np.allclose(near.distance, np.where(expected <= limit, expected, np.inf), rtol=1e-5)
        rows, places = np.nonzero(near.entity != sr.NO_ENTITY)
        assert np.allclose(exact[rows, near.entity[rows, places] - ids[0]], expected[rows, places], rtol=1e-5)
    flock = sr.Neighbours(world, Sheep)
    assert sorted(e.entity for e in flock.within(asked[0], radii[0])) == sorted(
        found.entity[found.query == 0]
    )
    assert [each.entity for each in flock.nearest(asked[1], 256)] == near.entity[1, :count].tolist()


def test_a_parallel_system_sees_its_neighbours_as_they_were_at_any_thread_count():
    rng, hashes = np.random.default_rng(0), set()
    points, velocities = np.float32(rng.uniform(-8, 8, (2, 2500, 3)))
    for threads in 1, 2:
        world = sr.World(threads=threads)
        ids = world.spawn_batch(2500, Sheep, sr.Transform(position=points), sr.Velocity(linear=velocities))
        world.add_system(count_sheep, parallel=True)
        before = world.snapshot()
        for _ in range(2):
            world.restore(before)
            world.step()
            hashes.add(world.state_hash())
    distances, sheep = cdist(points, points) + np.eye(2500) * 99, world.read(ids, Sheep)
    near = distances <= 1.5
    assert (sheep.seen == near.sum(axis=1)).all() and (sheep.ids == near @ ids).all()
    drift = (near * distances) @ points - points * (near * distances).sum(axis=1)[:, None] + near @ velocities
    assert np.allclose(sheep.drift, drift, atol=1e-3)
    assert (sheep.second == ids[distances.argpartition(1, axis=1)[:, 1]]).all() and len(hashes) == 1


def flocks(count, shared, rng):
    """Worlds of 40 sheep at the same coordinates, and some sheep that are in none."""
    template, world = sr.World(), sr.World()
    sheep = template.spawn_batch(40, Sheep, sr.Velocity)
    common = world.spawn_batch(shared, Sheep, sr.Transform(position=rng.uniform(-4, 4, (shared, 3))))
    world.install(worlds := sr.Worlds(template, count))
    return worlds, sheep, common


@pytest.mark.parametrize("shared", [0, 5, 300])
def test_a_search_by_position_sees_the_shared_entities_and_the_world_of_the_one_that_it_ignores(shared):
    rng = np.random.default_rng(shared)
    worlds, sheep, common = flocks(6, shared, rng)
    worlds.write(sheep, sr.Transform(position=rng.uniform(-4, 4, (6, 40, 3))))
    world, ids = worlds.world, np.concatenate([common, worlds.ids(sheep).ravel()])
    ids = rng.permutation(ids)
    world.despawn(ids[:30])
    ids = np.sort(ids[30:])
    points, clocks = world.read(ids, sr.Transform).position, worlds.index_of(ids)
    is_seen = ((clocks == clocks[:, None]) | (clocks < 0)) & (ids != ids[:, None])
    exact = np.where(is_seen, cdist(points, points), np.inf)
    for radius in 2, 99:
        found = sr.neighbours(world, points, radius, among=Sheep, ignore=ids)
        rows, columns = np.nonzero(exact <= radius)
        assert sorted(zip(found.query, found.entity, strict=True)) == list(
            zip(rows, ids[columns], strict=True)
        )
    for k in 3, 60:
        near = sr.nearest(world, points, k, among=Sheep, ignore=ids)
        assert np.allclose(near.distance, np.sort(exact, axis=1)[:, :k], rtol=1e-5)
    assert len(sr.Neighbours(world, Sheep).within((0, 0, 0), 99)) == (clocks < 0).sum()
    world.add_system(count_sheep, parallel=True)
    world.step()
    assert (world.read(ids, Sheep).ids == (exact <= 1.5) @ ids).all()


def test_a_sum_over_neighbours_has_the_same_bits_whatever_the_other_worlds_hold():
    sums, points = [], np.random.default_rng(0).uniform(-1, 1, (40, 3))
    for count, index in (1, 0), (9, 8):
        worlds, sheep, _ = flocks(count, 200, np.random.default_rng(1))
        worlds.write(sheep, sr.Transform(position=points), which=index)
        worlds.world.despawn(worlds.ids(sheep)[:index, ::3].ravel())  # This moves the last world's rows.
        worlds.world.add_system(count_sheep, parallel=True)
        worlds.world.step()
        sums.append(worlds.world.read(worlds.ids(sheep)[index], Sheep).drift)
    assert np.array_equal(*sums) and sums[0].all()


def test_neighbours_are_in_the_worlds_frame_and_a_bad_position_is_named():
    world = sr.World()
    assert sr.Neighbours(world, Sheep).nearest((0, 0, 0)) == []
    lamb = world.spawn(
        Sheep, sr.Transform(position=(1, 0, 0)), sr.Parent(world.spawn(sr.Transform(position=(0, 2, 0))))
    )
    world.disable(world.spawn(Sheep), Sheep)
    assert [(each.entity, each.offset) for each in sr.Neighbours(world, Sheep).within((0, 0, 0), 9)] == [
        (lamb, (1, 2, 0))
    ]
    for (transform,) in world.query(sr.Transform, sr.With[Sheep]):
        transform.position[0, 0] = np.nan
    with pytest.raises(sr.SerriedError, match=f"entity {sr.entity_name(lamb)}.*position"):
        sr.neighbours(world, (0, 0, 0), 1, among=Sheep)


def test_queries_do_not_keep_a_world_alive():
    world = sr.World()
    world.spawn(Sheep, sr.Sphere())
    sr.raycast(world, (0, 0, 0), (1, 0, 0)), sr.nearest(world, (0, 0, 0), among=Sheep)
    watched = weakref.ref(world)
    del world
    assert watched() is None


def test_ignoring_an_entity_that_has_left_hides_no_other():
    world = sr.World()
    shorn, dead, stays = world.spawn_batch(3, sr.Transform(), Sheep()).tolist()
    flock = sr.Neighbours(world, Sheep)
    world.remove(shorn, Sheep)
    world.despawn(dead)
    heir = world.spawn(sr.Transform(), Sheep())
    assert heir != dead and heir & 0xFFFFFFFF == dead & 0xFFFFFFFF
    flock.refresh()
    for ignored in shorn, dead, stays, heir, sr.NO_ENTITY:
        seen = {other.entity for other in flock.within((0, 0, 0), 1, ignore=ignored)}
        assert seen == {stays, heir} - {ignored}
