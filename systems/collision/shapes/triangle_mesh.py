"""The asset behind a `MeshShape`: triangles, and the tree over them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array, KernelArguments, allocate, span
from serried.kernels.scalars import i64
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.bvh import BvhNode, build_tree, new_tree
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.speculative import BoxShape
from serried.systems.collision.lists import Lists
from serried.systems.collision.proxies import BOXED, Shapes
from serried.systems.collision.shapes.routines import digest_of

MOST_TRIANGLES = 1 << 24


class MeshView(KernelArguments):
    corners = span(Vec3)  # Three for each triangle that has an area.
    nodes = span(BvhNode)
    is_closed: i64


class Triangles(Asset):
    """A surface to collide with, from either side: arrays, or anything like an `sr.Mesh` or a trimesh.

    Without `indices`, each three positions are a triangle. Those with no area are passed over.

    >>> sr.Triangles([(0, 0, 0), (1, 0, 0), (0, 2, 0)]).bounds[1]
    array([1., 2., 0.], dtype=float32)
    """

    positions: Any
    indices: Any = None

    def check(self) -> None:
        given, indices = self.positions, self.indices
        for points, faces in ("positions", "indices"), ("vertices", "faces"):
            if hasattr(self.positions, points):
                given = getattr(self.positions, points)
                indices = getattr(self.positions, faces, None) if indices is None else indices
        self.positions = checks.frozen_array("Triangles.positions", given, np.float32, None, 3)
        count, farthest = len(self.positions), float(abs(self.positions).max(initial=0))
        checks.number("the farthest of Triangles.positions", farthest, 0, MAX_SIZE)
        indices = np.arange(count) if indices is None else indices
        if isinstance(indices, np.ndarray | list | tuple) and len(indices) and np.isscalar(indices[0]):
            indices = checks.frozen_array("Triangles.indices", indices, np.int32, None)
            if len(indices) % 3:
                raise InvalidValue(
                    f"Triangles takes three corners for each triangle, not {len(indices)} in all"
                )
            indices = indices.reshape(-1, 3)
        self.indices = checks.frozen_array("Triangles.indices", indices, np.int32, None, 3)
        checks.whole_number("the number of Triangles", len(self.indices), 1, MOST_TRIANGLES)
        if len(bad := np.flatnonzero(((self.indices < 0) | (self.indices >= count)).any(axis=1))):
            row = self.indices[bad[0]].tolist()
            raise InvalidValue(
                f"Triangles.indices has {row} in row {bad[0]}, and there are {count} positions"
            )
        corners = self.positions[self.indices]
        self._corners = corners[_double_areas(corners.astype(np.float64)) > 1e-18]
        if not len(self._corners):
            raise InvalidValue("none of these Triangles has an area")
        self._bounds = np.array([self._corners.min(axis=(0, 1)), self._corners.max(axis=(0, 1))])
        self._bounds.flags.writeable = False

    @property
    def bounds(self) -> Array:
        """The low and high corners of the box around it."""
        return self._bounds

    @functools.cached_property
    def _built(self) -> MeshView:
        corners = self._corners.reshape(-1, 3)
        return MeshView(corners=corners, is_closed=_is_closed(corners), nodes=_nodes(self._corners))

    @functools.cached_property
    def _digest(self) -> int:
        return digest_of(self._corners)

    def _kernel_view(self) -> MeshView:
        return self._built


def _double_areas(corners: Array) -> Array:
    vectors = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return np.linalg.norm(vectors, axis=1)


def _nodes(corners: Array) -> Array:
    """The tree that serves shapes, over a box for each triangle."""
    count, (a, b, c) = len(corners), corners.swapaxes(0, 1)
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    centres, reaches = (low + high) / 2, (high - low) / 2
    reaches += 1e-6 * (abs(centres) + reaches.max(axis=1, keepdims=True))
    boxes, built = np.zeros(count, BoxShape.dtype), new_tree(ThreadPool(1))
    boxes["reach"], built.members = reaches, np.arange(count, dtype=np.int32)
    bounds = np.column_stack([centres, np.linalg.norm(reaches, axis=1)])
    shapes = Shapes(
        count=count, boxes=boxes, bounds=bounds, traits=np.full(count, BOXED, np.uint8), owned=Lists()
    )
    build_tree(shapes, built, begin=True, end=count)
    nodes = allocate(BvhNode, built.node_count)
    nodes[:] = built.nodes[: len(nodes)]
    return nodes


def _welded(points: Array) -> Array:
    """A number for each point, the same for equal ones."""
    order = np.lexsort(points.T)
    ranked, numbers = points[order], np.zeros(len(points), np.int64)
    numbers[order[1:]] = (ranked[1:] != ranked[:-1]).any(axis=1).cumsum()
    return numbers


def _is_closed(corners: Array) -> bool:
    """Whether the surface has no rim: an even number of triangles share each edge."""
    starts = _welded(corners).reshape(-1, 3)
    ends = np.roll(starts, -1, axis=1)
    edges = np.sort(np.minimum(starts, ends) << 32 | np.maximum(starts, ends), axis=None)
    return np.array_equal(edges[::2], edges[1::2])
