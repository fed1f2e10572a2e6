"""How each kind of collision shape is drawn, as a solid and as an outline.

Most are one mesh at many sizes. A capsule has a mesh for each proportion, in steps of 4%, and a shape
with an asset has one made of that. Their numbers are all below `FIRST`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from serried.ecs import World
from serried.ecs.plugin import derived
from serried.kernels.maths import compose, look_rotation, rotate
from serried.kernels.records import Array
from serried.render import solids
from serried.render.geometry import Geometry, Impostor, LevelsOfDetail
from serried.render.mesh import Mesh
from serried.systems.collision import (
    Box,
    Capsule,
    Cylinder,
    HeightShape,
    Hull,
    MeshShape,
    Plane,
    Polyhedron,
    Sphere,
    Triangles,
    VoxelShape,
)
from serried.systems.collision.shapes.kinds import SHAPES
from serried.systems.transform.interpolation import drawn_transform
from serried.systems.volumes import Heightmap

Columns = dict[str, Any]
FIRST = -(1 << 30)
_SPHERE, _BOX, _CYLINDER, _PLANE, _FIRST_CAPSULE, _FIRST_ASSET = *range(5), 512
_STEPS_PER_DOUBLING = 16
_PLANE_REACH, _GRID_LINES = 500.0, 101
_MOST_HEIGHT_LINES = 129


def _sphere_columns(world: World, shape: Any, placed: Columns) -> Columns:
    return {"shape": _SPHERE, "offset": shape.offset, "radius": shape.radius}


def _box_columns(world: World, shape: Any, placed: Columns) -> Columns:
    columns = {"shape": _BOX, "half_extents": shape.half_extents}
    if not shape.aligned.any():
        return columns | {"offset": shape.offset}
    # These are not turned as their entities are, so their poses have to be blended first.
    pose = drawn_transform(world, placed["entity"])
    position = pose.position + rotate(pose.rotation, shape.offset * pose.scale)
    pose.rotation[shape.aligned] = 0, 0, 0, 1
    return columns | {"position": position, "rotation": pose.rotation, "is_blended": True}


def _upright_columns(world: World, shape: Any, placed: Columns, is_capsule: bool) -> Columns:
    """A cylinder or a capsule, which stays round whatever its scale."""
    scale, code = abs(placed["scale"]), _CYLINDER
    with np.errstate(all="ignore"):  # The kernel reports bad values.
        radius, height = shape.radius * scale[:, ::2].max(axis=1), shape.half_height * scale[:, 1]
        if is_capsule:
            reach = radius + height
            steps = np.rint(np.log2(np.nan_to_num(reach / radius).clip(1, 1e6)) * _STEPS_PER_DOUBLING)
            code, height = _FIRST_CAPSULE + steps, reach / 2 ** (steps / _STEPS_PER_DOUBLING)
        half = np.where(scale == 0, 0, np.column_stack([radius, height, radius]) / scale)
    return {"shape": code, "offset": shape.offset, "half_extents": half.astype(np.float32)}


def _plane_columns(world: World, shape: Any, placed: Columns) -> Columns:
    pose = drawn_transform(world, placed["entity"])
    facing = look_rotation(-shape.normal * pose.scale / np.maximum(pose.scale**2, 1e-30))
    turn, scale = compose(pose.rotation, facing).astype(np.float32), np.ones_like(pose.scale)
    return {"shape": _PLANE, "position": pose.position, "rotation": turn, "scale": scale, "is_blended": True}


def _of_assets(numbers: Array) -> Columns:
    return {"shape": np.where(numbers != 0, _FIRST_ASSET + numbers, -1)}


# For each kind, the columns that draw a table of it. "shape" holds the code of a mesh, or -1 for none.
_COLUMNS: dict[type, Callable[[World, Any, Columns], Columns]] = {
    Sphere: _sphere_columns,
    Box: _box_columns,
    Capsule: partial(_upright_columns, is_capsule=True),
    Cylinder: partial(_upright_columns, is_capsule=False),
    Plane: _plane_columns,
    Hull: lambda world, shape, placed: _of_assets(shape.polyhedron) | {"offset": shape.offset},
    MeshShape: lambda world, shape, placed: _of_assets(shape.triangles),
    HeightShape: lambda world, shape, placed: _of_assets(shape.heightmap),
    VoxelShape: lambda world, shape, placed: _of_assets(shape.voxels),
}
if _undrawn := [kind.__name__ for kind in SHAPES if kind not in _COLUMNS]:
    raise ImportError(f"nothing draws {', '.join(_undrawn)}: add a row to the table in {__name__}")


def shape_columns(world: World, kind: type, shape: Any, placed: Columns, is_outline: bool) -> Columns:
    """The columns that draw a table's shapes, given those that place its entities."""
    columns = _COLUMNS[kind](world, shape, placed)
    codes = np.atleast_1d(columns["shape"]).astype(np.int64)
    return placed | columns | {"shape": ((FIRST - 2 * codes - is_outline) * (codes >= 0)).astype(np.int32)}


class ShapeMeshes:
    """It makes each mesh once."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._made: dict[int, Geometry] = {}

    def __getitem__(self, number: int) -> Geometry:
        code, is_outline = divmod(FIRST - number, 2)
        if code >= _FIRST_ASSET:
            asset = self._world.assets[code - _FIRST_ASSET]
            maker = _outline_of if is_outline else _solid_of
            return derived(asset, maker, lambda: maker(asset))
        if number not in self._made and code in _MAKERS:
            self._made[number] = _MAKERS[code][is_outline]()
        elif number not in self._made:
            half_height = 2 ** ((code - _FIRST_CAPSULE) / _STEPS_PER_DOUBLING) - 1
            self._made[number] = _wire_capsule(half_height) if is_outline else Mesh.capsule(1.0, half_height)
        return self._made[number]


# By code, what makes the solid and what makes the outline.
_MAKERS: dict[int, tuple[Callable[[], Geometry], ...]] = {
    _SPHERE: (
        lambda: LevelsOfDetail([Mesh.sphere(1.0), Impostor(1.0)], [12]),
        lambda: Mesh(**solids.wire_sphere()),
    ),
    _BOX: (lambda: Mesh.cube(2.0), lambda: Mesh(**solids.wire_box())),
    _CYLINDER: (lambda: Mesh.cylinder(1.0, 2.0), lambda: Mesh(**solids.wire_cylinder())),
    _PLANE: (lambda: _plane(is_outline=False), lambda: _plane(is_outline=True)),
}


def _grid_lines(points: Array) -> Mesh:
    at = np.arange(points.size // 3).reshape(points.shape[:2])
    pairs = [np.stack([each[:-1], each[1:]], axis=-1).reshape(-1, 2) for each in (at, at.T)]
    return Mesh(points.reshape(-1, 3), np.concatenate(pairs))


def _plane(is_outline: bool) -> Mesh:
    """Facing z."""
    if not is_outline:
        return Mesh(
            np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * _PLANE_REACH, [0, 1, 2, 0, 2, 3]
        )
    x, y = np.indices((_GRID_LINES, _GRID_LINES)) - _GRID_LINES // 2
    return _grid_lines(np.stack([x, y, 0 * x], axis=-1))


def _wire_capsule(half_height: float) -> Mesh:
    """The outline of a sphere at each end, less the inner halves, and four lines between."""
    sphere, rim = solids.wire_sphere(), np.array([(1, 0, 0), (-1, 0, 0), (0, 0, 1), (0, 0, -1)])
    lines = sphere["positions"][sphere["indices"]]
    top, up = lines[lines[..., 1].min(axis=1) > -1e-6] + (0, half_height, 0), (0, half_height, 0)
    ends = np.concatenate([top, -top, np.stack([rim + up, rim - up], axis=1)]).reshape(-1, 3)
    return Mesh(ends, np.arange(len(ends)).reshape(-1, 2))


def _solid_of(asset: Any) -> Mesh:
    if isinstance(asset, Polyhedron):
        return Mesh(asset.corners, asset.triangles)
    return Mesh(asset.positions, np.concatenate([asset.indices, asset.indices[:, ::-1]]))  # It has two sides.


def _outline_of(asset: Any) -> Mesh:
    if isinstance(asset, Polyhedron | Triangles):
        points, triangles = (
            (asset.corners, asset.triangles)
            if isinstance(asset, Polyhedron)
            else (asset.positions, asset.indices)
        )
        edges = np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
        return Mesh(points, np.unique(edges, axis=0))
    if isinstance(asset, Heightmap):
        sides = asset.heights.shape
        z, x = np.meshgrid(
            *(np.linspace(0, n - 1, min(n, _MOST_HEIGHT_LINES)).astype(int) for n in sides), indexing="ij"
        )
        return _grid_lines(np.stack([x * asset.spacing, asset.heights[z, x], z * asset.spacing], axis=-1))
    box, (low, high) = solids.wire_box(), asset.bounds
    return Mesh(np.where(box["positions"] > 0, high, low), box["indices"])
