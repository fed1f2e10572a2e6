"""A concave mesh as a body, by its convex parts."""

import numpy as np
import pytest
import trimesh

import serried as sr
from tests.systems.stage import ball, floor, physics_world, position, run


@pytest.fixture(scope="module")
def ring():
    mesh = trimesh.creation.torus(1, 0.25, major_sections=16, minor_sections=8)
    return mesh, sr.convex_parts(mesh, tolerance=0.1)


def spawn(world, parts, place):
    body = world.spawn(sr.Transform(place, sr.axis_angle((1, 0, 0), np.pi / 2)), sr.Body(10))
    world.spawn_batch(len(parts), sr.Hull(parts), sr.Parent(body))
    return body


def test_the_parts_have_the_volume_and_the_inertia_of_the_mesh(ring):
    mesh, parts = ring
    assert 4 <= len(parts) <= 32 and sum(part.volume for part in parts) == pytest.approx(
        mesh.volume, rel=0.25
    )
    world = sr.World()
    found = sr.mass_properties(world, spawn(world, parts, (0, 0, 0)))
    expected = mesh.moment_inertia.diagonal()[[0, 2, 1]] * 10 / mesh.mass
    assert found.inertia.diagonal() == pytest.approx(expected, rel=0.15) and abs(found.centre).max() < 0.06


def test_a_ring_falls_over_a_post_and_a_ball_falls_into_it(ring):
    floor(world := physics_world())
    world.spawn(sr.Transform((0, 1, 0)), sr.Cylinder(0.1, 1))
    body, marble = spawn(world, ring[1], (0, 3, 0)), ball(world, (0.35, 5, 0), radius=0.1)
    run(world, 180)
    assert position(world, body) == pytest.approx((0, 0.25, 0), abs=0.05)
    assert position(world, marble)[1] == pytest.approx(0.1, abs=0.01)


def test_meshes_with_split_corners_or_holes_are_taken_and_flat_ones_refused():
    (part,) = sr.convex_parts(cube := sr.Mesh.cube())
    assert part.volume == pytest.approx(1, rel=0.01)
    assert (
        len(sr.convex_parts(sr.Triangles(cube.positions, cube.indices[:-2]), tolerance=0.3, most_parts=5))
        <= 5
    )
    with pytest.raises(sr.SerriedError, match="one plane"):
        sr.convex_parts([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0), (1, 0, 0), (0, 1, 0)])
