import itertools

import numpy as np
import pytest

import serried as sr
from tests.systems.convex_oracle import CONVEX, gap, overlap_along, random_shape
from tests.systems.stage import flat_ground


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations_with_replacement(CONVEX, 2)))
def test_convex_shapes_agree_with_the_oracle(first, second):
    rng, world = np.random.default_rng(3), sr.World()
    placed = [
        (random_shape(first, rng), random_shape(second, rng).moved(rng.normal(size=3) * 0.8))
        for _ in range(8)
    ]
    a, b = np.array([[each.spawn(world) for each in pair] for pair in placed]).T
    found, back = sr.shape_distance(world, a, b), sr.shape_distance(world, b, a)
    assert found.distance == pytest.approx([gap(*pair) for pair in placed], abs=2e-3)
    assert back.distance == pytest.approx(found.distance, abs=2e-3)
    assert found.point_b - found.point_a == pytest.approx(found.normal * found.distance[:, None], abs=1e-5)
    for (one, other), (distance, point_a, point_b, normal) in zip(
        placed, zip(*found, strict=True), strict=True
    ):
        assert -overlap_along(one, other, normal) == pytest.approx(distance, abs=5e-3)
        for shape, point in (one, point_a), (other, point_b):
            alone = sr.World()
            shape.spawn(alone)
            assert sr.closest_point(alone, point).distance[0] < 5e-3


@pytest.mark.parametrize("ground", ["plane", "mesh", "heights", "voxels"])
@pytest.mark.parametrize("height", [-0.2, 0.3, 40])
def test_scenery_is_measured_from_either_side(ground, height):
    world = sr.World()
    scenery = flat_ground(world, ground)
    body = world.spawn(sr.Transform((3.3, 0.5 + height, 4.6)), sr.Capsule(0.25, 0.25))
    found = sr.shape_distance(world, [scenery, body], [body, scenery])
    assert found.distance == pytest.approx([height] * 2, abs=1e-4)
    assert found.normal == pytest.approx(np.array([(0, 1, 0), (0, -1, 0)]), abs=1e-4)
    assert found.point_a == pytest.approx(np.array([(3.3, 0, 4.6), (3.3, height, 4.6)]), abs=1e-3)


@pytest.mark.parametrize("ground", ["plane", "mesh", "heights", "voxels"])
def test_scenery_is_measured_from_a_mesh(ground):
    world, spike = sr.World(), sr.Triangles([(1, 2, 1), (5, 9, 1), (1, 8, 6)])
    scenery, mesh = flat_ground(world, ground), world.spawn(sr.Transform((0.5, 0, 0.25)), sr.MeshShape(spike))
    found = sr.shape_distance(world, [scenery, mesh], [mesh, scenery])
    assert found.distance == pytest.approx([2, 2], abs=1e-4)
    assert found.point_b == pytest.approx(np.array([(1.5, 2, 1.25), (1.5, 0, 1.25)]), abs=1e-3)


def test_planes_groups_and_entities_with_no_shape():
    world = sr.World()
    ground, wall = world.spawn(sr.Plane()), world.spawn(sr.Plane((1, 0, 0)))
    roof, group = world.spawn(sr.Transform((0, 9, 0)), sr.Plane((0, -1, 0))), world.spawn(sr.Group)
    parts = world.spawn_batch(2, sr.Transform([(0, 2, 0), (0, 5, 0)]), sr.Sphere(), sr.Parent(group))
    found = sr.shape_distance(world, ground, [roof, wall, group, parts[1], world.spawn()])
    assert found.distance.tolist() == [9, -np.inf, 1.5, 4.5, np.inf]
    assert len(sr.shape_distance(world, [], ground).distance) == 0
    with pytest.raises(ValueError, match="2 entities for `a` and 3"):
        sr.shape_distance(world, parts, [ground] * 3)
    world.despawn(wall)
    with pytest.raises(sr.SerriedError):
        sr.shape_distance(world, ground, wall)
