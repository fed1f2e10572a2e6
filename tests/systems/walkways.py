"""Levels for the tests of navigation, and a judge of paths that asks only the collision queries."""

import itertools
import math

import numpy as np

import serried as sr

RADIUS = 0.4
PERSON = sr.Capsule(RADIUS, 0.5, offset=(0, 0.9, 0))


def block(world, low, high, *more):
    low, high = np.array(low, float), np.array(high, float)
    return world.spawn(sr.Transform((low + high) / 2), sr.Box((high - low) / 2), *more)


def yard(half=12, threads=None):
    world = sr.World(threads=threads)
    block(world, (-half, -1, -half), (half, 0, half))
    return world


def wall_with_door(world, width=1.2, depth=0.4):
    for side in -1, 1:
        near, far = sorted((side * width / 2, side * 13))
        block(world, (-depth / 2, 0, near), (depth / 2, 3, far))


def ramp(world, foot, top, half_width=1.5):
    """Along x, with its upper face through both points."""
    foot, top = np.array(foot, float), np.array(top, float)
    turn = sr.axis_angle((0, 0, 1), math.atan((top[1] - foot[1]) / (top[0] - foot[0])))
    half = np.linalg.norm(top - foot) / 2, 0.1, half_width
    return world.spawn(sr.Transform((foot + top) / 2, turn), sr.Box(half, offset=(0, -0.1, 0)))


def house():
    """Stairs lead to a bridge over the yard, at 3 m, and a ramp leads on to a roof, at 6 m."""
    world = yard()
    for step in range(12):
        block(world, (-8 + 0.35 * step, 0, -9), (-3, 0.25 * (step + 1), -7))
    block(world, (-3, 2.8, -9), (0, 3, 9))
    ramp(world, (0, 3, 7.5), (7, 6, 7.5))
    block(world, (7, 5.8, -9), (10, 6, 9))
    return world


def clutter(seed, count=30, half=12):
    """Every kind of convex shape, turned at random."""
    world, random = yard(half), np.random.default_rng(seed)
    for at in range(count):
        size, (x, z) = random.uniform(0.4, 1.1), random.uniform(-half, half, 2)
        shapes = (
            sr.Box((size * 3, 1.5, 0.2)),
            sr.Sphere(size + 0.4),
            sr.Capsule(size, 1),
            sr.Cylinder(size, 1.5),
            sr.Hull(
                sr.Polyhedron(
                    np.repeat(random.normal(size=(6, 3)) * (size, 0, size), 2, 0)
                    + [(0, -1, 0), (0, 2, 0)] * 6
                )
            ),
        )
        world.spawn(sr.Transform((x, 1, z), sr.axis_angle((0, 1, 0), random.uniform(0, 7))), shapes[at % 5])
    return world


def along(path, spacing=0.05):
    legs = itertools.pairwise(path)
    return np.concatenate([np.linspace(a, b, 2 + int(np.linalg.norm(b - a) / spacing)) for a, b in legs])


def length_of(path):
    return np.linalg.norm(np.diff(path, axis=0), axis=1).sum()


def is_blocked(world, feet, radius, above=0.35):
    """For an agent from the top of a step to 1.8 m."""
    centres = feet + np.array([0, (above + 1.8) / 2, 0])
    found = sr.overlap_capsule(world, centres, radius, max((1.8 - above) / 2 - radius, 0))
    return np.isin(np.arange(len(feet)), found.query)


def assert_walkable(world, path, radius=RADIUS):
    drops = sr.raycast(world, path + np.array([0, 0.5, 0]), (0, -1, 0)).distance - 0.5
    assert np.abs(drops).max() < 0.26
    points = along(path)
    drops = sr.raycast(world, points + np.array([0, 0.8, 0]), (0, -1, 0)).distance - 0.8
    assert np.abs(drops).max() < 0.56
    points[:, 1] -= drops
    assert not is_blocked(world, points, radius - 0.005, above=0.5).any()
