"""Convex shapes as point sets with a radius, measured in float64 by Qhull and by least squares."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.transform import Rotation

import serried as sr

SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
CONVEX = "sphere", "capsule", "box", "aligned", "hull", "cylinder"


def cylinder_points(radius, half_height):
    """A prism whose sides stray from the cylinder's, in and out, by 0.015% of the radius."""
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    rim = np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)]) * 2 / (1 + np.cos(angles[1] / 2))
    return np.vstack([rim * radius + (0, y, 0) for y in (-half_height, half_height)])


@dataclass
class Placed:
    component: object
    core: np.ndarray  # Scaled, and not yet turned.
    radius: float
    scale: np.ndarray
    rotation: Rotation
    position: np.ndarray

    @property
    def points(self):
        is_aligned = getattr(self.component, "aligned", False)
        return self.position + (self.core if is_aligned else self.rotation.apply(self.core))

    def moved(self, shift, turn=None):
        if turn is None:
            return replace(self, position=self.position + shift)
        return replace(self, position=turn.apply(self.position) + shift, rotation=turn * self.rotation)

    def spawn(self, world, *more):
        return world.spawn(
            sr.Transform(self.position, self.rotation.as_quat(), self.scale), self.component, *more
        )


def random_shape(kind, rng, is_degenerate=False):
    """A degenerate one has round sizes, some of them zero, and is turned by right angles."""
    size, scale = rng.uniform(0.2, 0.8, 3), rng.uniform(0.6, 1.4, 3) * rng.choice([-1, 1, 1], 3)
    rotation, radius = Rotation.random(rng=rng), 0.0
    if is_degenerate:
        size, scale = rng.choice([0.25, 0.5, 0.5, 0], 3) + np.array([0.25, 0, 0]), np.ones(3)
        rotation = Rotation.from_euler("xyz", rng.integers(0, 4, 3) * 90, degrees=True)
    if kind == "sphere":
        component, core, radius = sr.Sphere(size[0]), np.zeros((1, 3)), size[0] * abs(scale).max()
    elif kind == "capsule":
        component, core = sr.Capsule(size[0], size[1]), np.array([(0, -1, 0), (0, 1, 0)]) * size[1]
        radius = size[0] * abs(scale[::2]).max()
    elif kind == "cylinder":
        component = sr.Cylinder(size[0], size[1])
        core = cylinder_points(size[0] * abs(scale[::2]).max(), size[1] * scale[1]) / scale
    elif kind == "hull":
        core = (
            SIGNS * (size + 0.25) if is_degenerate else rng.normal(size=(rng.integers(4, 24), 3)) * size * 0.6
        )
        component = sr.Hull(sr.Polyhedron(core))
    elif kind == "triangle":
        core = np.array([(-1.0, 0, -1), (1, 0, -1), (0, 0, 1)]) if is_degenerate else rng.normal(size=(3, 3))
        component = sr.MeshShape(sr.Triangles(core, [(0, 1, 2)]))
    else:
        component, core = sr.Box(size, aligned=kind == "aligned"), SIGNS * size
    return Placed(component, core * scale, radius, scale, rotation, np.zeros(3))


def gap_between(a, b, radii=0.0):
    """Between the hulls of two point sets: the distance, or minus the least move that parts them."""
    differences = (a[:, None] - b).reshape(-1, 3)
    weights = nnls(np.vstack([differences.T, np.full(len(differences), 1e3)]), [0, 0, 0, 1e3], maxiter=9999)[
        0
    ]
    distance = np.linalg.norm(weights @ differences / weights.sum())
    if distance < 1e-7:
        try:
            distance = ConvexHull(differences).equations[:, 3].max()
        except QhullError:  # It is flat.
            distance = 0.0
    return distance - radii


def gap(a, b):
    return gap_between(a.points, b.points, a.radius + b.radius)


def overlap_along(a, b, normal):
    return (a.points @ normal).max() - (b.points @ normal).min() + a.radius + b.radius
