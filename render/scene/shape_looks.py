"""The geometry of the collision shapes that are not one mesh at many sizes.

A capsule has a mesh for each proportion, in steps of 4%, and a shape with an asset has one made of that.
Their numbers are all below `FIRST`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.asset import derived
from serried.ecs.world import World
from serried.kernels.maths import compose, look_rotation, rotate
from serried.kernels.records import Array
from serried.render import solids
from serried.render.mesh import Mesh
from serried.systems.collision.shapes.box import Box
from serried.systems.collision.shapes.capsule import Capsule
from serried.systems.collision.shapes.heightmap import HeightShape
from serried.systems.collision.shapes.hull import Hull
from serried.systems.collision.shapes.mesh import MeshShape
from serried.systems.collision.shapes.plane import Plane
from serried.systems.collision.shapes.polyhedron import Polyhedron
from serried.systems.collision.shapes.triangle_mesh import Triangles
from serried.systems.collision.shapes.voxels import VoxelShape
from serried.systems.transform.interpolation import drawn_transform
from serried.systems.volumes import Heightmap

FIRST = -(1 << 30)
_PLANE, _FIRST_CAPSULE, _FIRST_ASSET = 0, 1, 512
_STEPS_PER_DOUBLING = 16
_PLANE_REACH, _GRID_LINES = 500.0, 101
_MOST_HEIGHT_LINES = 129
_ASSET_FIELDS = {Hull: "polyhedron", MeshShape: "triangles", HeightShape: "heightmap", VoxelShape: "voxels"}


def _numbers(codes: Array, is_outline: bool) -> Array:
    return (FIRST - (2 * codes.astype(np.int64) + is_outline)).astype(np.int32)


def sized(world: World, kind: type, shape: Any, columns: dict[str, Any], is_outline: bool) -> dict[str, Any]:
    """The columns that draw a table's shapes, past those of a plain box or sphere."""
    if kind is Capsule:
        scale = abs(columns["scale"])
        with np.errstate(all="ignore"):  # The kernel reports bad values.
            radius = shape.radius * scale[:, ::2].max(axis=1)
            reach = radius + shape.half_height * scale[:, 1]
            steps = np.rint(np.log2(np.nan_to_num(reach / radius).clip(1, 1e6)) * _STEPS_PER_DOUBLING)
            half = np.column_stack([radius, reach / 2 ** (steps / _STEPS_PER_DOUBLING), radius])
            half = np.where(scale == 0, 0, half / scale).astype(np.float32)
        return {
            "shape": _numbers(_FIRST_CAPSULE + steps, is_outline),
            "offset": shape.offset,
            "half_extents": half,
        }
    if kind in _ASSET_FIELDS:
        assets = getattr(shape, _ASSET_FIELDS[kind])
        numbers = {"shape": _numbers(_FIRST_ASSET + assets, is_outline) * (assets != 0)}
        return numbers | ({"offset": shape.offset} if kind is Hull else {})
    if kind is not Plane and not (kind is Box and shape.aligned.any()):
        return {}
    # These are not turned as their entities are, so their poses have to be blended first.
    pose = drawn_transform(world, columns["entity"])
    if kind is Box:
        position = pose.position + rotate(pose.rotation, shape.offset * pose.scale)
        pose.rotation[shape.aligned] = 0, 0, 0, 1
        return {
            "position": position,
            "rotation": pose.rotation,
            "offset": shape.offset[:0],
            "is_blended": True,
        }
    facing = look_rotation(-shape.normal * pose.scale / np.maximum(pose.scale**2, 1e-30))
    turn = compose(pose.rotation, facing).astype(np.float32)
    placed = {
        "position": pose.position,
        "rotation": turn,
        "scale": np.ones_like(pose.scale),
        "is_blended": True,
    }
    return placed | {"shape": _numbers(np.array([_PLANE]), is_outline)}


class ShapeMeshes:
    """It makes each mesh once."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._made: dict[int, Mesh] = {}

    def __getitem__(self, number: int) -> Mesh:
        code, is_outline = divmod(FIRST - number, 2)
        if code >= _FIRST_ASSET:
            asset = self._world.assets[code - _FIRST_ASSET]
            maker = _outline_of if is_outline else _solid_of
            return derived(asset, maker, lambda: maker(asset))
        if number not in self._made:
            half_height = 2 ** ((code - _FIRST_CAPSULE) / _STEPS_PER_DOUBLING) - 1
            if code == _PLANE:
                self._made[number] = _plane(bool(is_outline))
            else:
                self._made[number] = (
                    _wire_capsule(half_height) if is_outline else Mesh.capsule(1.0, half_height)
                )
        return self._made[number]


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
