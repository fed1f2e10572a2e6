"""What the renderer asks of anything that a `Visual` can show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from serried.ecs import Asset, World, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.material import Material

if TYPE_CHECKING:
    from serried.render.mesh import Mesh

_NO_PALETTE = np.zeros((0, 4), np.float32)


class Draw(NamedTuple):
    """One mesh of a geometry. Rows are those of a palette; -1 is none."""

    mesh: Mesh | None  # None for an impostor.
    material: Material | None = None
    matrix_row: int = -1  # Of its node's matrix or, if it is skinned, of the first joint's.
    is_skinned: bool = False
    weights_row: int = -1  # Of its first four morph weights.
    is_mirrored: bool = False  # Whether the node's matrix turns it inside out, at rest.
    pose_can_mirror: bool = False  # Whether a clip may change that.


class Geometry(Asset):
    """A `Mesh`, a `Model`, an `Impostor` or `LevelsOfDetail`.

    A pose is a palette: rows of four floats, three for each affine matrix and one for each four weights.
    """

    @property
    def bounds(self) -> Array:
        """The lowest and the highest corner of the box around it, at rest."""
        raise NotImplementedError

    def _reach(self) -> tuple[Array, float]:
        """The centre and radius of a sphere that holds it in any pose."""
        low, high = self.bounds.astype(np.float64)
        return (low + high) / 2, float(np.linalg.norm(high - low)) / 2

    def _draws(self) -> Sequence[Draw]:
        raise NotImplementedError

    def _rest_palette(self) -> Array:
        return _NO_PALETTE

    def _pose(self, world: World, ids: Array) -> tuple[Array, Array]:
        """The positions in `ids` of those that are not at rest in the moment being drawn, and their palettes.

        It is asked only if there is a rest palette, and only about entities that may be in sight.
        """
        raise NotImplementedError


class Impostor(Geometry):
    """A perfect sphere that costs one triangle: each of its pixels casts a ray."""

    radius: float = 0.5

    def check(self) -> None:
        self.radius = checks.number("Impostor.radius", self.radius, 0, 1e9)

    @property
    def bounds(self) -> Array:
        return np.array([[-self.radius] * 3, [self.radius] * 3], np.float32)

    def _reach(self) -> tuple[Array, float]:
        return np.zeros(3), self.radius

    def _draws(self) -> Sequence[Draw]:
        return [Draw(None)]


class LevelsOfDetail(Geometry):
    """Geometries from the finest to the coarsest, and the distance from the camera at which each ends.

    With no distance for the last, it never ends. Distances grow with the entity's scale.

    >>> ball = sr.LevelsOfDetail([sr.Mesh.sphere(), sr.Impostor()], distances=[20])
    """

    levels: Sequence[Geometry]
    distances: Array

    def check(self) -> None:
        self.levels = tuple(checks.instance("a level of detail", each, Geometry) for each in self.levels)
        self.distances = checks.frozen_array("LevelsOfDetail.distances", self.distances, np.float32, None)
        if not self.levels or any(isinstance(each, LevelsOfDetail) for each in self.levels):
            raise InvalidValue("LevelsOfDetail takes one or more meshes, models or impostors")
        is_rising = (np.diff(self.distances, prepend=0) > 0).all()
        if not is_rising or len(self.levels) - len(self.distances) not in (0, 1):
            raise InvalidValue(
                "LevelsOfDetail takes a rising distance for each level, or for all but the last"
            )

    @property
    def bounds(self) -> Array:
        corners = np.concatenate([each.bounds for each in self.levels])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def _reach(self) -> tuple[Array, float]:
        spheres = [each._reach() for each in self.levels]
        centre = spheres[0][0]
        return centre, max(float(np.linalg.norm(middle - centre)) + radius for middle, radius in spheres)
