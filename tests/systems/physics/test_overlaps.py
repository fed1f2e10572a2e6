"""Bodies and sensors that are wholly inside something."""

import numpy as np
import pytest

import serried as sr
from tests.systems.stage import DT, physics_world, position, run, solids, velocity

CORNERS = 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1


def thick_ground(world, sort):
    """Its top is at y = 0 where x and z are zero. The hill slopes there."""
    if sort == "voxels":
        voxels = sr.SparseVoxels()
        voxels[-20:20, -9:0, -20:20] = 1
        return world.spawn(sr.VoxelShape(voxels))
    heights = np.outer(np.linspace(-1, 1, 41), np.ones(41)) * (sort == "hill")
    return world.spawn(sr.Transform((-20, 0, -20)), sr.HeightShape(sr.Heightmap(heights)))


@pytest.mark.parametrize("depth", [0.7, 2.5, 7])
@pytest.mark.parametrize("shape", solids())
@pytest.mark.parametrize("sort", ["flat", "hill", "voxels"])
def test_a_buried_body_is_lifted_out_and_not_thrown(sort, shape, depth):
    world = physics_world()
    thick_ground(world, sort)
    body = world.spawn(
        sr.Transform((0.3, -depth, 0.4)), solids(0.25)[shape], sr.Body(), sr.Surface(rolling=0.2)
    )
    heights = [(world.step(DT), position(world, body)[1])[1] for _ in range(240)]
    assert 0.1 < heights[-1] < 0.3 and max(heights) < 0.35
    assert position(world, body)[[0, 2]] == pytest.approx((0.3, 0.4), abs=0.5)


@pytest.mark.parametrize("sort", ["flat", "hill", "voxels"])
def test_a_buried_character_comes_out(sort):
    world = physics_world()
    world.install(sr.Characters())
    thick_ground(world, sort)
    hero = world.spawn(sr.Transform((0, -5, 0)), sr.Capsule(0.3, 0.6, offset=(0, 0.9, 0)), sr.Character())
    run(world, 60)
    x, y, z = position(world, hero)
    assert (
        y == pytest.approx(0.01, abs=0.01) and np.hypot(x, z) < 0.1 and world.get(hero, sr.Character).grounded
    )


def test_a_body_in_a_cliff_leaves_by_its_side_and_one_in_a_cave_stays():
    world, voxels = physics_world(), sr.SparseVoxels()
    voxels[-20:20, -9:0, -20:20] = voxels[0:20, 0:30, -20:20] = 1
    voxels[8:12, 3:6, -2:2] = 0
    world.spawn(sr.VoxelShape(voxels))
    bodies = world.spawn_batch(2, sr.Transform([(1.7, 2, 0), (10, 4, 0)]), sr.Box(0.25), sr.Body())
    run(world, 180)
    assert position(world, bodies) == pytest.approx(np.array([(-0.25, 0.25, 0), (10, 3.25, 0)]), abs=0.1)


def test_a_sleeper_rises_with_ground_that_is_built_over_it():
    world, voxels = physics_world(), sr.SparseVoxels()
    voxels[-9:9, -1:0, -9:9] = 1
    world.spawn(sr.VoxelShape(voxels))
    body = world.spawn(sr.Transform((0.5, 0.25, 0.5)), sr.Box(0.25), sr.Body())
    run(world, 60)
    assert world.has(body, sr.Asleep)
    voxels[-9:9, 0:4, -9:9] = 1
    run(world, 240)
    assert position(world, body) == pytest.approx((0.5, 4.25, 0.5), abs=0.02)


def test_what_is_beside_a_heightmap_or_far_below_it_falls():
    world = physics_world()
    thick_ground(world, "flat")
    bodies = world.spawn_batch(2, sr.Transform([(21, -3, 0), (0, -12, 0)]), sr.Sphere(), sr.Body())
    run(world, 60)
    assert velocity(world, bodies)[:, 1] == pytest.approx([-9.81] * 2, abs=1e-3)


def two_rooms():
    """One closed mesh of two cubes of 4 m, with 4 m between them along x."""
    cube = sr.Polyhedron(2 * CORNERS)
    return sr.Triangles(
        np.vstack([cube.corners[cube.triangles].reshape(-1, 3) + np.array((x, 0, 0)) for x in (-4, 4)])
    )


@pytest.mark.parametrize("shape", solids())
@pytest.mark.parametrize("sort", [(), (sr.Body(),)])
def test_a_closed_mesh_senses_what_is_inside_it(shape, sort):
    world, news = physics_world((0, 0, 0)), []
    zone = world.spawn(
        sr.Transform(scale=(2, 1, 1), rotation=sr.axis_angle((1, 0, 0), 0.3)),
        sr.MeshShape(two_rooms()),
        sr.Sensor(),
    )
    body = world.spawn(sr.Transform((-14, 0, 0)), solids(0.25)[shape], sr.Velocity((12, 0, 0)), *sort)
    for kind in sr.ContactBegin, sr.ContactEnd:
        world.subscribe(kind, lambda message: message.to == zone and news.append(type(message)))
    for _ in range(140):
        world.step(DT)
        inside = 4 - abs(abs(position(world, body)[0]) - 8)
        assert abs(inside) < 0.5 or len(sr.contacts(world)) == (inside > 0)
    assert news == [sr.ContactBegin, sr.ContactEnd] * 2


def test_only_a_closed_mesh_that_is_a_sensor_has_a_volume():
    closed = two_rooms()
    holed = sr.Triangles(closed.positions[3:])
    for triangles, more, is_volume in (
        (closed, [sr.Sensor()], True),
        (holed, [sr.Sensor()], False),
        (closed, [], False),
    ):
        world = physics_world((0, 0, 0))
        world.spawn(sr.MeshShape(triangles), *more)
        world.spawn(sr.Transform((4, 0, 0)), sr.Sphere(), *[sr.Sensor()] * (not more))
        world.step(DT)
        assert len(sr.contacts(world)) == is_volume
        assert len(sr.overlap_sphere(world, (4, 1, 1), 0.1, sensors=True).entity) == is_volume


@pytest.mark.parametrize("shape", solids())
def test_a_clump_on_a_thin_floor_presses_nothing_through_it(shape):
    world = physics_world()
    world.spawn(sr.Transform((0, -0.05, 0)), sr.Box((99, 0.05, 99)))
    clump = world.spawn_batch(150, sr.Transform((0, 0.5, 0)), solids()[shape], sr.Body())
    for _ in range(120):
        world.step(DT)
        assert position(world, clump)[:, 1].min() > 0.2
