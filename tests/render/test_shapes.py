"""Collision shapes are drawn where rays find them."""

import numpy as np
import pytest

import serried as sr

SIZE, DISTANCE = 96, 8.0
CORNERS = np.random.default_rng(0).normal(size=(12, 3))
SHAPES = {
    "capsule": lambda: sr.Capsule(0.6, 1.1, offset=(0.5, 0.2, 0)),
    "cylinder": lambda: sr.Cylinder(0.9, 1.1, offset=(0.5, 0.2, 0)),
    "aligned box": lambda: sr.Box((1.5, 0.7, 0.5), offset=(0.5, 0.2, 0), aligned=True),
    "hull": lambda: sr.Hull(sr.Polyhedron(CORNERS), offset=(0.5, 0.2, 0)),
    "mesh": lambda: sr.MeshShape(
        sr.Triangles([(-2, 0, -2), (2, 1, 0), (0, 2, 1), (0, -2, 0)], [0, 1, 2, 0, 1, 3])
    ),
    "plane": lambda: sr.Plane((0.5, 1, -0.3)),
    "heights": lambda: sr.HeightShape(sr.Heightmap(np.eye(3))),
}


def drawn_and_hit(shape, look):
    """The pixels that the entity changes, and those whose rays meet it."""
    world = sr.World()
    camera = world.spawn(sr.Transform((0, 0, DISTANCE)), sr.Camera())
    renderer = sr.Renderer(world)
    empty = renderer.render((SIZE, SIZE)).color.astype(int)
    world.spawn(sr.Transform((0, -0.5, 0), sr.axis_angle((1, 0, 1), 0.6), (1.3, 0.9, 1)), shape, look)
    drawn = np.abs(renderer.render((SIZE, SIZE)).color - empty).max(axis=2) > 8
    y, x = ((np.indices((SIZE, SIZE)).reshape(2, -1) + 0.5) / SIZE * 2 - 1) * np.tan(
        world.get(camera, sr.Camera).fov / 2
    )
    hits = sr.raycast(world, (0, 0, DISTANCE), np.column_stack([x, -y, -np.ones_like(x)]), 400)
    return drawn, np.isfinite(hits.distance).reshape(SIZE, SIZE)


@pytest.mark.parametrize("name", list(SHAPES)[:-1])
def test_a_visual_covers_its_shape(gpu, name):
    drawn, hit = drawn_and_hit(SHAPES[name](), sr.Visual(color=(1, 0, 1)))
    assert 200 < hit.sum() < 0.9 * SIZE**2 and (drawn != hit).sum() < 0.2 * hit.sum()


@pytest.mark.parametrize("name", SHAPES)
def test_a_wireframe_lies_on_its_shape(gpu, name):
    drawn, hit = drawn_and_hit(SHAPES[name](), sr.Wireframe())
    near = np.any([np.roll(hit, (y, x), (0, 1)) for y in range(-2, 3) for x in range(-2, 3)], axis=0)
    assert drawn.sum() > 50 and (drawn & ~near).sum() < 0.02 * drawn.sum()
