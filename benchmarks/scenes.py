"""Seeded scenes as plain arrays, so that every engine is given the same numbers.

Units are metres and seconds, y is up, spheres weigh 1 kg, and rows are in no spatial order.
Each scene adds its own constant to the seed, so that no two share a random stream.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DT = 1 / 60
RADIUS = 0.5
GAS_SPEED = 5.0
PILE_LAYERS = 20
PILE_PITCH = 1.1


@dataclass(frozen=True)
class Shapes:
    """Spheres and axis-aligned boxes. A pair numbers the spheres first, then the boxes."""

    position: Array
    radius: Array
    box_centre: Array
    box_half_extents: Array


@dataclass(frozen=True)
class Room:
    """Equal spheres shut in the box from the origin to `extent`."""

    position: Array
    velocity: Array
    extent: Array
    gravity: float
    friction: float
    restitution: float

    def walls(self) -> list[tuple[tuple[float, ...], tuple[float, ...]]]:
        """The centre and half extents of six slabs, which overlap so that the edges are sealed."""
        half_thickness = 2.0
        slabs = []
        for axis in range(3):
            for offset in (-half_thickness, self.extent[axis] + half_thickness):
                centre, half = self.extent / 2, self.extent / 2 + 2 * half_thickness
                centre[axis], half[axis] = offset, half_thickness
                slabs.append((tuple(centre.tolist()), tuple(half.tolist())))
        return slabs


@dataclass(frozen=True)
class Rays:
    """Unit rays among equal spheres, with no walls. An origin may lie inside a sphere."""

    centre: Array
    origin: Array
    direction: Array
    max_distance: float = 200.0


@dataclass(frozen=True)
class Crowd:
    """Entities with no shape. `chosen` is a random half of the rows."""

    position: Array
    velocity: Array
    chosen: Array


def shapes(kind: str, count: int, seed: int) -> Shapes:
    """Spheres that may overlap.

    uniform:   equal spheres that fill a tenth of a cube.
    mixed:     radii from 0.1 to 2, log-uniform, and ten large boxes.
    clustered: ten cubes at 30% fill, spread over 10 km.
    """
    rng = np.random.default_rng(seed + 1)
    radius: Array = np.full(count, RADIUS)
    if kind == "mixed":
        radius = np.exp(rng.uniform(math.log(0.1), math.log(2.0), count))
    volume = float(np.sum(4 / 3 * math.pi * radius**3))
    side = _cube_side(volume, fill=0.1)
    position = rng.uniform(0, side, (count, 3))

    boxes = 10 if kind == "mixed" else 0
    box_centre = rng.uniform(0, side, (boxes, 3))
    box_half_extents = rng.uniform(0.05 * side, 0.2 * side, (boxes, 3))

    if kind == "clustered":
        corners = rng.uniform(-5000, 5000, (10, 3))
        cluster = rng.integers(0, 10, count)
        position = corners[cluster] + rng.uniform(0, _cube_side(volume / 10, fill=0.3), (count, 3))
    return Shapes(_single(position), _single(radius), _single(box_centre), _single(box_half_extents))


def gas(count: int, seed: int) -> Room:
    """Elastic, frictionless spheres at 10% fill, all at one speed, that start apart."""
    rng = np.random.default_rng(seed + 2)
    side = _cube_side(count * 4 / 3 * math.pi * RADIUS**3, fill=0.1)
    per_axis = math.ceil(count ** (1 / 3) - 1e-9)
    pitch = side / per_axis
    site = np.column_stack(np.unravel_index(rng.permutation(per_axis**3)[:count], (per_axis,) * 3))
    play = (pitch - 2.02 * RADIUS) / 2
    position = (site + 0.5) * pitch + play * rng.uniform(-1, 1, (count, 3))
    velocity = GAS_SPEED * directions(rng, count)
    extent = np.full(3, side)
    return Room(_single(position), _single(velocity), extent, gravity=0.0, friction=0.0, restitution=1.0)


def pile(count: int, seed: int) -> Room:
    """Twenty loose layers of rough spheres, dropped from rest. They have landed by step 150."""
    rng = np.random.default_rng(seed + 3)
    per_axis = math.ceil(math.sqrt(count / PILE_LAYERS))
    layer, row, column = np.unravel_index(rng.permutation(count), (PILE_LAYERS, per_axis, per_axis))
    position = (np.column_stack([row, layer, column]) + 0.5) * PILE_PITCH
    position += rng.uniform(-0.045, 0.045, (count, 3))
    # Each layer slides sideways, or the spheres would balance in columns.
    slide = rng.uniform(0, PILE_PITCH / 2, (PILE_LAYERS, 3))
    slide[:, 1] = 0
    position += slide[layer]
    width = (per_axis + 0.5) * PILE_PITCH
    extent = np.array([width, PILE_LAYERS * PILE_PITCH + 8, width])
    at_rest = np.zeros((count, 3), np.float32)
    return Room(_single(position), at_rest, extent, gravity=-9.81, friction=0.5, restitution=0.0)


def rays(count: int, seed: int) -> Rays:
    """As many rays as spheres, from anywhere in the gas at its start, in any direction."""
    room = gas(count, seed)
    rng = np.random.default_rng(seed + 4)
    direction = directions(rng, count)
    origin = rng.uniform(0, room.extent[0], (count, 3))
    return Rays(room.position, _single(origin), _single(direction))


def crowd(count: int, seed: int) -> Crowd:
    """Points in a 100 m cube, each with a velocity."""
    rng = np.random.default_rng(seed + 5)
    position = rng.uniform(0, 100, (count, 3))
    velocity = GAS_SPEED * directions(rng, count)
    return Crowd(_single(position), _single(velocity), chosen=rng.permutation(count)[: count // 2])


def _cube_side(volume: float, fill: float) -> float:
    return math.cbrt(volume / fill)


def directions(rng: np.random.Generator, count: int) -> Array:
    """Random unit vectors."""
    vectors = rng.normal(size=(count, 3))
    unit: Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit


def _single(values: Array) -> Array:
    return values.astype(np.float32)
