"""Scenes that games hold, as plain arrays: heaps of mixed shapes, scenery, joints and stacks.

Bodies weigh 1 kg and start at rest. The last five layouts follow the benchmark scenes of Box3D.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from benchmarks.scenes import Array

GRAVITY = (0.0, -9.81, 0.0)
WORLD = -1  # in place of a joint's second body


class Shape(NamedTuple):
    """A sphere (radius), capsule (radius, half height), box (half extents), hull (points) or mesh
    (points, triangles), with those as its `size`."""

    kind: str
    size: tuple[Any, ...]


class Batch(NamedTuple):
    """Copies of one shape."""

    shape: Shape
    position: Array
    rotation: Array


class Joint(NamedTuple):
    """A ball joint at a point in the world. Bodies are numbered through the batches in order."""

    a: int
    b: int
    point: Array


def _flat(position: Array) -> Array:
    return np.zeros(len(position))


@dataclass(frozen=True)
class Layout:
    """What is in a scene at its start."""

    bodies: Sequence[Batch]
    statics: Sequence[Batch]
    joints: Sequence[Joint] = ()
    sleep: bool = False
    floor: Callable[[Array], Array] | None = _flat  # the ground's height under each position
    stands: bool = False  # whether every body should stay where it is

    @property
    def position(self) -> Array:
        """Of every body."""
        return np.concatenate([batch.position for batch in self.bodies])


CRATE = Shape("box", ((0.4, 0.4, 0.4),))
CUBE = Shape("box", ((0.5, 0.5, 0.5),))
BALL = Shape("sphere", (0.5,))
MIXED = CRATE, BALL, Shape("capsule", (0.3, 0.35))


def heap(count: int, seed: int, layers: int = 5, shapes: Sequence[Shape] = MIXED) -> Layout:
    """Loose layers of bodies, turned at random, that drop onto open ground."""
    rng = np.random.default_rng(seed + 1)
    position = _lattice(rng, count, layers, 1.6)[rng.permutation(count)]
    rotation, kinds = _unit(rng.normal(size=(count, 4))), len(shapes)
    bodies = [Batch(shape, position[n::kinds], rotation[n::kinds]) for n, shape in enumerate(shapes)]
    return Layout(bodies, [_ground()])


def rocks(count: int, seed: int) -> Layout:
    """A heap of four kinds of hull, of 20 corners each."""
    return heap(count, seed, shapes=[_hull(20, 0.65, seed + kind) for kind in range(4)])


def on_hills(count: int, seed: int, cells: int = 200) -> Layout:
    """A heap on a mesh, which has two triangles to each square metre."""
    x, z = np.meshgrid(*[np.arange(cells + 1) - cells / 2] * 2, indexing="ij")
    points = np.column_stack([x.ravel(), np.zeros(x.size), z.ravel()])
    points[:, 1] = _hills(points)
    corner = (np.arange(cells)[:, None] * (cells + 1) + np.arange(cells)).reshape(-1, 1)
    halves = np.array([(0, 1, cells + 1), (1, cells + 2, cells + 1)])
    mesh = Shape("mesh", (points, np.concatenate([corner + half for half in halves])))
    return replace(heap(count, seed, layers=2), statics=[_upright(mesh, [(0, 0, 0)])], floor=_hills)


def town(props: int, movers: int, seed: int) -> Layout:
    """A small heap in a clearing among static props."""
    position = np.random.default_rng(seed + 2).uniform(-290, 290, (props, 3))
    position[:, 1] = 0.5
    outside = position[abs(position).max(axis=1) > 20]
    return replace(heap(movers, seed, layers=2), statics=[_ground(), _upright(CUBE, outside)])


def mostly_asleep(count: int, seed: int) -> Layout:
    """Crates at rest, and one pendulum that never is."""
    position = _lattice(np.random.default_rng(seed + 3), count, 1, 1.6)
    position[:, 1] = 0.4
    bodies = [_upright(Shape("sphere", (0.3,)), [(5, 20, 0)]), _upright(CRATE, position)]
    return Layout(bodies, [_ground()], [Joint(0, WORLD, np.array([0.0, 20, 0]))], sleep=True)


def chains(count: int, seed: int, links: int = 12) -> Layout:
    """Jointed capsules that fall on each other, as ragdolls do."""
    feet = _lattice(np.random.default_rng(seed + 4), count, 1, 2.5)
    position = (feet[:, None] + np.arange(links)[:, None] * (0.02, 0.7, 0.01)).reshape(-1, 3)
    joints = [Joint(n, n - 1, (position[n] + position[n - 1]) / 2) for n in range(len(position)) if n % links]
    return Layout([_upright(Shape("capsule", (0.15, 0.17)), position)], [_ground()], joints)


def many_pyramids(across: int = 14) -> Layout:
    """A square field of pyramids, each of ten layers."""
    places = [(-76 + 11 * x, 0, -76 + z * 152 / 13) for z in range(across) for x in range(across)]
    position = (np.array(places)[:, None] + _pyramid(10)).reshape(-1, 3)
    return Layout([_upright(CUBE, position)], [_ground(77)], stands=True)


def large_pyramid(layers: int = 100) -> Layout:
    position = _pyramid(layers) - ((layers - 1) / 2, 0, 0)
    return Layout([_upright(CUBE, position)], [_ground(400)], stands=True)


def convex_pile(seed: int, across: int = 8, layers: int = 80) -> Layout:
    """Columns of one large hull, which collapse."""
    x, z, y = np.indices((across, across, layers)).reshape(3, -1)
    position = np.column_stack([4 * x - 2 * across, 2 + 4 * y, 4 * z - 2 * across])
    return Layout([_upright(_hull(32, 2, seed + 42), position)], [_ground(250)], sleep=True)


def joint_grid(rows: int = 100, columns: int = 100) -> Layout:
    """A net of spheres that hangs by its top row."""
    row, column = np.indices((rows, columns)).reshape(2, -1)
    net = _upright(Shape("sphere", (0.4,)), np.column_stack([column, -row, 0 * row]))
    left, above = net.position - (0.5, 0, 0), net.position + np.array([0, 0.5, 0])
    joints = [Joint(n, n - 1, left[n]) for n in range(len(row)) if column[n]]
    joints += [Joint(n, n - columns if row[n] else WORLD, above[n]) for n in range(len(row))]
    return Layout([net], [], joints, floor=None)


def large_world(across: int = 1000) -> Layout:
    """A floor of static tiles, 10 m each, and 99 balls that drop onto it far apart."""
    z, x = 10.0 * np.indices((across, across)).reshape(2, -1) - 5 * (across - 1)
    tiles = _upright(Shape("box", ((5, 0.25, 5),)), np.column_stack([x, 0 * x, z]))
    z, x = (800 * np.array(np.divmod(np.arange(99), 10)) - 3600) * across / 1000
    balls = _upright(BALL, np.column_stack([x, np.full(99, 1.5), z]))
    return Layout([balls], [tiles], floor=lambda position: _flat(position) + 0.25)


def _upright(shape: Shape, position: Any) -> Batch:
    return Batch(shape, np.asarray(position, float), np.broadcast_to([0.0, 0, 0, 1], (len(position), 4)))


def _ground(half_width: float = 300) -> Batch:
    return _upright(Shape("box", ((half_width, 1, half_width),)), [(0, -1, 0)])


def _hills(position: Array) -> Array:
    return np.sin(position[:, 0] / 4) * np.cos(position[:, 2] / 5) - 1.5


def _hull(corners: int, radius: float, seed: int) -> Shape:
    return Shape("hull", (radius * _unit(np.random.default_rng(seed).normal(size=(corners, 3))),))


def _pyramid(layers: int) -> Array:
    return np.array([(up / 2 + n, up + 0.5, 0) for up in range(layers) for n in range(layers - up)])


def _lattice(rng: np.random.Generator, count: int, layers: int, pitch: float) -> Array:
    across = int(np.ceil(np.sqrt(count / layers)))
    y, x, z = np.unravel_index(np.arange(count), (layers, across, across))
    sites = np.column_stack([(x - across / 2) * pitch, y * pitch + 1, (z - across / 2) * pitch])
    return sites + rng.uniform(-0.05, 0.05, (count, 3))


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
