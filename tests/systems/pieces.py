"""Every kind of shape as rounded clouds of points, measured in float64 by least squares."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import trimesh
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

import serried as sr
from tests.systems.convex_oracle import cylinder_points

KINDS = "sphere", "box", "capsule", "hull", "plane", "mesh", "heights", "voxels", "cylinder"
CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


def between(a, b):
    """The shortest `b - a` of two hulls, as a least-squares mix of all the differences."""
    differences = (b[:, None].astype(float) - a).reshape(-1, 3)
    weights = nnls(np.vstack([differences.T, np.ones(len(differences))]), [0, 0, 0, 1], maxiter=9999)[0]
    return differences.T @ weights / weights.sum()


@dataclass
class Figure:
    """The union of some hulls, rounded by a radius; or all that is behind a plane."""

    components: tuple
    clouds: np.ndarray
    radius: float = 0.0
    normal: np.ndarray | None = None

    def distance_to(self, cloud, radius=0.0):
        """Zero in overlap."""
        cloud = np.atleast_2d(cloud).astype(float)
        if self.normal is not None:
            return max(((cloud - self.clouds[0, 0]) @ self.normal).min() - radius, 0)
        outside = np.maximum(
            self.clouds.min(axis=1) - cloud.max(axis=0), cloud.min(axis=0) - self.clouds.max(axis=1)
        )
        bounds, least = np.linalg.norm(np.maximum(outside, 0), axis=1), np.inf
        for at in bounds.argsort():
            if bounds[at] < least - 1e-9:
                least = min(least, np.linalg.norm(between(self.clouds[at], cloud)))
        return max(least - self.radius - radius, 0)

    def pieces(self):
        """The convex ones, of which it is the union."""
        return [replace(self, clouds=cloud[None]) for cloud in self.clouds]

    def distance_from(self, other):
        if other.normal is not None:
            return 0 if self.normal is not None else other.distance_from(self)
        return min(self.distance_to(cloud, other.radius) for cloud in other.clouds)


def figure(kind, rng, spread=1.0):
    """About two metres across, and placed, turned, stretched and mirrored at random."""
    position, turn = rng.uniform(-spread, spread, 3), Rotation.random(rng=rng)
    turn = turn if rng.random() < 0.7 else Rotation.identity()
    scale, radius, normal = rng.uniform(0.6, 1.3, 3) * rng.choice([1, 1, -1], 3), 0.0, None
    if kind == "sphere":
        shape, clouds, radius = sr.Sphere(0.8), np.zeros((1, 1, 3)), 0.8 * abs(scale).max()
    elif kind == "box":
        shape, clouds = sr.Box(half := rng.uniform(0.1, 1.2, 3)), [CUBE * half]
    elif kind == "capsule":
        shape, clouds, radius = (
            sr.Capsule(0.4, 0.9),
            [[(0, -0.9, 0), (0, 0.9, 0)]],
            0.4 * abs(scale[::2]).max(),
        )
    elif kind == "cylinder":
        shape, clouds = (
            sr.Cylinder(0.6, 0.8),
            [cylinder_points(0.6 * abs(scale[::2]).max(), 0.8 * scale[1]) / scale],
        )
    elif kind == "hull":
        shape, clouds = sr.Hull(sr.Polyhedron(points := rng.uniform(-1, 1.4, (9, 3)))), [points]
    elif kind == "plane":
        shape, clouds, normal = (
            sr.Plane(slope := rng.normal(size=3)),
            np.zeros((1, 1, 3)),
            turn.apply(slope / scale),
        )
        normal /= np.linalg.norm(normal)
    elif kind == "mesh":
        mesh = trimesh.creation.torus(1, 0.45, 6, 3)
        shape, clouds = sr.MeshShape(sr.Triangles(mesh)), mesh.triangles
    elif kind == "heights":
        heights = rng.uniform(-0.5, 0.5, (4, 5))
        shape = sr.HeightShape(sr.Heightmap(heights, 0.6))
        cells = [((x, z), (x + 1, z + 1), (x + 1, z), (x, z + 1)) for x in range(4) for z in range(3)]
        clouds = [
            [(x * 0.6, heights[z, x], z * 0.6) for x, z in (c[half], *c[2:])]
            for c in cells
            for half in (0, 1)
        ]
    else:
        cells, voxels = np.unique(rng.integers(-2, 2, (24, 3)), axis=0), sr.SparseVoxels()
        voxels.set(cells, 1)
        shape, clouds, scale = sr.VoxelShape(voxels), cells[:, None] + 0.5 + CUBE / 2, scale * 0.6
    placed = (np.array(clouds) * scale) @ turn.as_matrix().T + position
    return Figure((sr.Transform(position, turn.as_quat(), scale), shape), placed, radius, normal)


def scene(seed, spread=5.0, copies=2, threads=None):
    """A world with every kind in it, and the figures by entity. One plane lies beneath the rest."""
    rng, world = np.random.default_rng(seed), sr.World(threads=threads)
    figures = [figure(kind, rng, spread) for kind in KINDS * copies if kind != "plane"]
    ground = sr.Transform(position=(0, -spread, 0)), sr.Plane()
    figures.append(Figure(ground, np.array([[(0, -spread, 0)]]), 0.0, np.array([0.0, 1, 0])))
    return world, {world.spawn(*each.components): each for each in figures}
