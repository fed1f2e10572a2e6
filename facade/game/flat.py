"""How an entity looks in 2D when it has no image: as its mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import component
from serried.game.masks import Mask, SphereMask
from serried.render.material import Material
from serried.render.mesh import Mesh

_REMEMBERED = 1024


@component
class ShownAsShape:
    """Marks an entity whose `Visual` stands in for an image."""


class FlatShapes:
    """Equal masks share a mesh, and so a draw call."""

    def __init__(self) -> None:
        self.material = Material(unlit=True, double_sided=True)
        self._meshes: dict[str, Mesh] = {}

    def mesh_of(self, mask: Mask) -> Mesh:
        if (key := repr(mask)) not in self._meshes:
            if len(self._meshes) >= _REMEMBERED:
                self._meshes.clear()
            corners = [_triangles(each) for each in getattr(mask, "masks", [mask])]
            self._meshes[key] = Mesh(np.concatenate(corners))
        return self._meshes[key]


def _triangles(mask: Any) -> Any:
    if isinstance(mask, SphereMask):
        unit, size = Mesh.circle(1), (mask.radius, mask.radius, 1)
    else:
        unit, size = Mesh.rectangle(2), tuple(mask.half_extents)
    return unit.positions[unit.indices.reshape(-1)] * size + tuple(mask.offset)
