"""Colliders for a level's nodes, and the endings of names that ask for them, which are Godot's."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from serried.assets.gltf.lights import ComponentValues
from serried.ecs.errors import InvalidValue
from serried.render.animation.model import Model
from serried.systems.collision import Box, Hull, MeshShape, Polyhedron, Triangles

SHAPES = "mesh", "hull", "box"


class Suffix(NamedTuple):
    shape: str | None
    is_drawn: bool = True
    is_dynamic: bool = False


_SUFFIXES = {
    "col": Suffix("mesh"),
    "colonly": Suffix("mesh", is_drawn=False),
    "convcol": Suffix("hull"),
    "convcolonly": Suffix("hull", is_drawn=False),
    "boxcol": Suffix("box"),
    "boxcolonly": Suffix("box", is_drawn=False),
    "rigid": Suffix("hull", is_dynamic=True),
    "nocol": Suffix(None),
}
_ENDING = re.compile(
    rf"-({'|'.join(_SUFFIXES)})(\.\d+){{0,2}}\s*$", re.IGNORECASE | re.ASCII
)  # "Wall-col.001" too.


def suffix_of(name: str) -> Suffix | None:
    return _SUFFIXES[found[1].lower()] if (found := _ENDING.search(name)) else None


def collider_of(model: Model | None, shape: str) -> ComponentValues:
    """With no model it is two units wide, as an empty is drawn in a modeller. Lines and points get none."""
    if model is None:
        return {Box: {"half_extents": (1, 1, 1)}}
    if not len((mesh := model.to_mesh()).indices):
        return {}
    if shape == "box":
        low, high = mesh.bounds
        return {Box: {"half_extents": (high - low) / 2, "offset": (high + low) / 2}}
    if shape == "hull":
        with contextlib.suppress(InvalidValue):  # A flat mesh has no hull, and keeps its triangles.
            return {Hull: {"polyhedron": Polyhedron(mesh)}}
    return {MeshShape: {"triangles": Triangles(mesh)}}
