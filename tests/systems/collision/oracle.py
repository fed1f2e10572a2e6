"""Slow float64 geometry that shares no code or method with the engine's."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog
from scipy.spatial.transform import Rotation

import serried as sr


@dataclass
class Solid:
    """A sphere if it has a radius, else a box."""

    centre: np.ndarray
    radius: float | None = None
    half: np.ndarray | None = None
    rotation: tuple = (0, 0, 0, 1)

    @property
    def axes(self):
        return Rotation.from_quat(self.rotation).as_matrix()

    @property
    def bound(self):
        return self.radius if self.half is None else float(np.linalg.norm(self.half))

    def spawn(self, world, *more, shift=(0, 0, 0)):
        shape = sr.Sphere(radius=self.radius) if self.half is None else sr.Box(half_extents=self.half)
        return world.spawn(sr.Transform(position=self.centre + shift, rotation=self.rotation), shape, *more)

    def distance_to(self, points):
        """Negative inside."""
        if self.half is None:
            return np.linalg.norm(points - self.centre, axis=-1) - self.radius
        beyond = np.abs((points - self.centre) @ self.axes) - self.half
        return np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(axis=-1), 0)


def random_solids(seed, count, spread, sizes=(0.1, 2.0), box_share=0.4):
    rng = np.random.default_rng(seed)

    def size(*shape):
        return np.exp(rng.uniform(*np.log(sizes), shape)).astype(np.float32).astype(float)

    def solid():
        centre = rng.uniform(-spread, spread, 3).astype(np.float32).astype(float)
        if rng.random() >= box_share:
            return Solid(centre, float(size()))
        turn = tuple(Rotation.random(rng=rng).as_quat()) if rng.random() < 0.6 else (0, 0, 0, 1)
        return Solid(centre, half=size(3), rotation=turn)

    return [solid() for _ in range(count)]


def clearance(a, b):
    """Positive if they are apart, negative if they overlap. For two boxes only its sign is exact."""
    if (apart := np.linalg.norm(a.centre - b.centre) - a.bound - b.bound) > 0.01:
        return apart
    if a.half is None or b.half is None:
        ball, other = (a, b) if a.half is None else (b, a)
        return float(other.distance_to(ball.centre)) - ball.radius
    # How far all twelve faces must move outward for some point to be within them all.
    normals = np.vstack([sign * box.axes.T for box in (a, b) for sign in (1, -1)])
    limits = np.concatenate([box.half + sign * box.axes.T @ box.centre for box in (a, b) for sign in (1, -1)])
    return linprog([0, 0, 0, 1], np.c_[normals, -np.ones(12)], limits, bounds=(None, None)).fun


def ray_distance(solid, origin, direction):
    """By a ternary search for the deepest point and bisection up to it. Also gives how near a graze it is."""
    low, high = 0.0, np.linalg.norm(origin - solid.centre) + solid.bound
    if solid.distance_to(origin) <= 0:
        return 0.0, -solid.distance_to(origin)
    along = max(np.dot(solid.centre - origin, direction), 0)
    if np.linalg.norm(origin + direction * along - solid.centre) > solid.bound + 0.01:
        return np.inf, np.inf
    for _ in range(4):
        samples = np.linspace(low, high, 129)
        gaps = solid.distance_to(origin + samples[:, None] * direction)
        best = int(gaps.argmin())
        low, high = samples[max(best - 1, 0)], samples[min(best + 1, 128)]
    if gaps[best] > 0:
        return np.inf, gaps[best]
    low, high = 0.0, samples[best]
    for _ in range(4):
        samples = np.linspace(low, high, 129)
        inside = int((solid.distance_to(origin + samples[:, None] * direction) <= 0).argmax())
        low, high = samples[max(inside - 1, 0)], samples[inside]
    return high, -gaps[best]


def sphere_pairs(positions, radii):
    """Rows (i, j) with i < j, by testing every pair."""
    positions, radii = positions.astype(float), radii.astype(float)
    found = []
    for i in range(len(positions)):
        squared = ((positions[i + 1 :] - positions[i]) ** 2).sum(axis=1)
        found += [(i, i + 1 + j) for j in np.flatnonzero(squared <= (radii[i + 1 :] + radii[i]) ** 2)]
    return found
