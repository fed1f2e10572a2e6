"""Triangles, lines or points, with what each vertex carries."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.plugin import asset_fields
from serried.kernels.maths import normalize
from serried.kernels.records import Array
from serried.render import solids
from serried.render.geometry import Draw, Geometry

MAX_MORPH_TARGETS = 256
_PER_VERTEX = {"normals": 3, "uvs": 2, "second_uvs": 2, "colors": 4, "joints": 4, "weights": 4}


class Mesh(Geometry):
    """Arrays with a row for each vertex. They are read-only; assign new ones, or call `update`.

    `indices` has three columns for triangles, which are anticlockwise from the front, two for lines and one
    for points. Without it, each three positions are a triangle. Without `normals`, faces are flat.

    >>> sr.Mesh([(0, 0, 0), (1, 0, 0), (0, 2, 0)]).bounds[1]
    array([1., 2., 0.], dtype=float32)
    """

    positions: Array
    indices: Array = None
    normals: Array = None
    uvs: Array = None
    colors: Array = None  # sRGB from 0 to 1, with or without alpha.
    second_uvs: Array = None
    joints: Array = None  # Four of a skin's joints for each vertex, and
    weights: Array = None  # how much each moves it.
    morph_positions: Array = None  # Offsets, of shape (targets, vertices, 3).
    morph_normals: Array = None

    def check(self) -> None:
        self.positions = checks.frozen_array("Mesh.positions", self.positions, np.float32, None, 3)
        count = len(self.positions)
        self._check_indices(count)
        if self.colors is not None:
            colors = checks.frozen_array("Mesh.colors", self.colors, np.float32, count, None)
            if colors.size and not 0 <= colors.min() <= colors.max() <= 1:
                raise InvalidValue("Mesh.colors must be from 0 to 1")
            self.colors = np.column_stack([colors, np.ones(count)]) if colors.shape[1] == 3 else colors
        for name, width in _PER_VERTEX.items():
            if (given := getattr(self, name)) is not None:
                dtype = np.uint16 if name == "joints" else np.float32
                setattr(self, name, checks.frozen_array(f"Mesh.{name}", given, dtype, count, width))
        if (self.joints is None) != (self.weights is None):
            raise InvalidValue("a Mesh takes `joints` and `weights` together")
        targets = None
        for name in "morph_positions", "morph_normals":
            if (given := getattr(self, name)) is not None:
                setattr(self, name, checks.frozen_array(f"Mesh.{name}", given, np.float32, targets, count, 3))
                targets = checks.whole_number("a Mesh's morph targets", len(given), 1, MAX_MORPH_TARGETS)
        if self.morph_normals is not None and self.morph_positions is None:
            raise InvalidValue("Mesh.morph_normals needs `morph_positions`")

    def _check_indices(self, count: int) -> None:
        given = np.arange(count) if self.indices is None else self.indices
        if not isinstance(given, list | tuple) or not len(given) or np.isscalar(given[0]):
            given = np.asarray(given)
            if given.ndim == 1 and len(given) % 3:
                raise InvalidValue(f"a Mesh needs three vertices for each triangle, and has {len(given)}")
            given = given.reshape(-1, 3) if given.ndim == 1 else given
        self.indices = checks.frozen_array("Mesh.indices", given, np.uint32, None, None)
        if self.indices.shape[1] not in (1, 2, 3):
            raise InvalidValue(f"Mesh.indices must have 3, 2 or 1 columns, not {self.indices.shape[1]}")
        if self.indices.size and self.indices.max() >= count:
            raise InvalidValue(f"Mesh.indices names vertex {self.indices.max()}, and there are {count}")

    def __repr__(self) -> str:
        kind = ("points", "lines", "triangles")[self.indices.shape[1] - 1]
        return f"{super().__repr__()[:-1]} of {len(self.indices):,} {kind}>"

    @functools.cached_property
    def bounds(self) -> Array:
        corners = self.positions if len(self.positions) else np.zeros((1, 3), np.float32)
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def _reach(self) -> tuple[Array, float]:
        centre = self.bounds.astype(np.float64).mean(axis=0)
        return centre, float(np.linalg.norm(self.positions - centre, axis=1).max(initial=0))

    def _draws(self) -> Sequence[Draw]:
        return [Draw(self)]

    def smoothed(self) -> Mesh:
        """A copy whose normals are the means of the faces around each vertex, weighted by area."""
        if self.indices.shape[1] != 3:
            raise InvalidValue("only a Mesh of triangles can be smoothed")
        a, b, c = self.positions.astype(np.float64)[self.indices.T]
        normals = np.zeros((len(self.positions), 3))
        np.add.at(normals, self.indices, np.cross(b - a, c - a)[:, None])
        return Mesh(**asset_fields(self) | {"normals": normalize(normals)})

    @staticmethod
    def from_trimesh(source: Any, smooth: bool = False) -> Mesh:
        """The vertices, faces, uvs and colours of a `trimesh.Trimesh`."""
        if not hasattr(source, "faces"):
            raise InvalidType(f"from_trimesh takes a trimesh.Trimesh, not {source!r:.60}")
        visual, faces = source.visual, np.asarray(source.faces)
        columns = {"positions": source.vertices, "normals": source.vertex_normals if smooth else None}
        if getattr(visual, "uv", None) is not None and len(visual.uv) == len(source.vertices):
            columns["uvs"] = visual.uv * (1, -1) + (0, 1)  # Its v runs upward.
        if visual.kind == "vertex":
            columns["colors"] = visual.vertex_colors / 255
        if visual.kind == "face":
            corners = {name: each[faces.reshape(-1)] for name, each in columns.items() if each is not None}
            return Mesh(**corners, colors=np.repeat(visual.face_colors / 255, 3, axis=0))
        return Mesh(indices=faces, **columns)

    @staticmethod
    def cube(size: Any = 1.0) -> Mesh:
        """A box with sides of `size`: one number, or three. All of these are centred on the origin."""
        return Mesh(**solids.cuboid(solids.lengths("size", size, 3)))

    @staticmethod
    def sphere(radius: float = 0.5, segments: int = 32) -> Mesh:
        """About the origin, with `segments` around its equator."""
        return Mesh(**solids.capsule(radius, 0, segments))

    @staticmethod
    def capsule(radius: float = 0.5, half_height: float = 0.5, segments: int = 32) -> Mesh:
        """Along y. `half_height` leaves out the caps."""
        return Mesh(**solids.capsule(radius, half_height, segments))

    @staticmethod
    def cylinder(radius: float = 0.5, height: float = 1.0, segments: int = 32) -> Mesh:
        """Along y, about the origin."""
        return Mesh(**solids.frustum(radius, radius, height, segments))

    @staticmethod
    def cone(radius: float = 0.5, height: float = 1.0, segments: int = 32) -> Mesh:
        """With its tip up."""
        return Mesh(**solids.frustum(0, radius, height, segments))

    @staticmethod
    def torus(radius: float = 0.5, tube_radius: float = 0.2, segments: int = 32) -> Mesh:
        """Around y."""
        return Mesh(**solids.torus(radius, tube_radius, segments))

    @staticmethod
    def plane(size: Any = 1.0) -> Mesh:
        """A floor, facing up, with sides of `size` along x and z."""
        return Mesh(**solids.floor(solids.lengths("size", size, 2)))

    @staticmethod
    def rectangle(size: Any = 1.0) -> Mesh:
        """A flat shape in x and y, facing +z, as are `circle` and `polygon`."""
        return Mesh.polygon(solids.SQUARE * solids.lengths("size", size, 2))

    @staticmethod
    def circle(radius: float = 0.5, segments: int = 48) -> Mesh:
        """A flat disc, for 2D."""
        return Mesh(**solids.disc(radius, segments))

    @staticmethod
    def polygon(corners: Any) -> Mesh:
        """From (x, y) corners in either order. It may be concave, and must not cross itself."""
        return Mesh(**solids.polygon(checks.frozen_array("corners", corners, np.float64, None, 2)))
