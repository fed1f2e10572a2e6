"""The published strategies draw what they say, and `shape_distance` keeps its laws on all of it."""

import numpy as np
import pytest
from hypothesis import example, find, given, settings

import serried as sr
from serried import testing

quick = settings(max_examples=300, derandomize=True, database=None, deadline=None)


@quick
@given(testing.poses(3), testing.shapes(0.2, 0.5))
def test_a_shape_is_solid_and_of_the_size_that_was_asked_for(pose, shape):
    (world := sr.World()).spawn(pose, shape)
    assert abs(np.array(pose.position)).max() <= 3 and np.linalg.norm(pose.rotation) == pytest.approx(1)
    rays = sr.raycast(world, pose.position + 9 * np.eye(3), -np.eye(3))
    assert (rays.distance < 9 - 0.1).all() and (rays.distance > 9 - 1.001).all()


@quick
@example(
    sr.Transform(rotation=sr.axis_angle((0, 1, 1), 1)),
    sr.Cylinder(1, 2),
    sr.Transform((0, 0, 0)),
    sr.Sphere(1),
)
@given(testing.poses(), testing.shapes(), testing.poses(), testing.shapes())
def test_a_move_by_the_distance_brings_two_shapes_into_touch(pose_a, shape_a, pose_b, shape_b):
    world = sr.World()
    a, b = world.spawn(pose_a, shape_a), world.spawn(pose_b, shape_b)
    gap, back = sr.shape_distance(world, [a], [b]), sr.shape_distance(world, [b], [a])
    tolerance = 2e-3 + 0.01 * max(-gap.distance.item(), 0)
    assert back.distance[0] == pytest.approx(gap.distance[0], abs=tolerance)
    world.get(b, sr.Transform).position = pose_b.position - gap.normal[0] * gap.distance[0]
    assert abs(sr.shape_distance(world, [a], [b]).distance[0]) < tolerance


@pytest.mark.parametrize("kind", [sr.Sphere, sr.Box, sr.Capsule, sr.Cylinder, sr.Hull])
def test_every_kind_is_drawn(kind):
    assert isinstance(find(testing.shapes(), lambda shape: isinstance(shape, kind), settings=quick), kind)


def test_sizes_that_make_no_sense_are_refused():
    with pytest.raises(sr.SerriedError, match="largest"):
        testing.shapes(2, 1)
