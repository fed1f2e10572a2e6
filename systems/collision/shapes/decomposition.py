"""Concave meshes as convex parts, by CoACD (Wei et al., 2022), so that they can be dynamic bodies."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.ecs.extras import require
from serried.systems.collision.shapes.polyhedron import Polyhedron
from serried.systems.collision.shapes.triangle_mesh import Triangles

_MOST_TRIANGLES = 1_000_000


def convex_parts(mesh: Any, *, tolerance: float = 0.05, most_parts: int = 32) -> list[Polyhedron]:
    """Convex solids that together fill a mesh, to within `tolerance` of its size. It needs serried[concave].

    `mesh` is an `sr.Triangles`, or what one can be made of. Give each part to an `sr.Hull` on a child of the
    body. It can take seconds, so do it once: a save keeps the parts.
    """
    triangles = mesh if isinstance(mesh, Triangles) else Triangles(mesh)
    tolerance = checks.number("tolerance", tolerance, 0.01, 1)
    most_parts = checks.whole_number("most_parts", most_parts, 1, 1024)
    checks.whole_number("the number of triangles", len(triangles.indices), 1, _MOST_TRIANGLES)
    # Corners that are split for shading would read as holes.
    points, corners = np.unique(triangles._corners.reshape(-1, 3) + 0.0, axis=0, return_inverse=True)
    Polyhedron(points, most_corners=4)  # It refuses a flat mesh.
    require("coacd", extra="concave")
    import coacd

    coacd.set_log_level("off")
    solid = coacd.Mesh(points.astype(np.float64), corners.reshape(-1, 3))
    effort = {"mcts_nodes": 10, "mcts_iterations": 40, "mcts_max_depth": 2, "resolution": 1000}
    parts = []
    for vertices, _ in coacd.run_coacd(
        solid, threshold=tolerance, max_convex_hull=most_parts, seed=0, **effort
    ):
        with contextlib.suppress(InvalidValue):  # A sliver with no volume.
            parts.append(Polyhedron(vertices))
    return parts
