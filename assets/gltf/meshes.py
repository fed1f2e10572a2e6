"""glTF's meshes, each as a `Mesh` and a `Material` for every primitive."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.assets.gltf.accessors import read_accessor
from serried.assets.gltf.document import VARIANTS, GltfDocument, extension, inside, member, members
from serried.assets.gltf.draco import decode_draco
from serried.assets.gltf.materials import MaterialOptions, read_material
from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.material import Material
from serried.render.mesh import MAX_MORPH_TARGETS, Mesh
from serried.systems.colors import to_srgb

_POINTS, _LINES, _LINE_LOOP, _LINE_STRIP, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = range(7)


def read_mesh(document: GltfDocument, mesh: dict[str, Any]) -> list[tuple[Mesh, Material]]:
    pieces, plain = [], document.once("the default material", lambda: read_material(document, {}))
    for at, primitive in enumerate(members(mesh, "primitives", dict)):
        with inside(f"primitives[{at}]"):
            if "POSITION" in member(primitive, "attributes", dict):
                index = _material_of(primitive, document.variant)
                finish = plain if index is None else document.made("materials", index, read_material)
                pieces.append((_primitive(document, primitive, finish), finish.material))
    return pieces


def _material_of(primitive: dict[str, Any], variant: int | None) -> int | None:
    for mapping in members(extension(primitive, VARIANTS) or {}, "mappings", dict):
        if variant in members(mapping, "variants", int):
            return member(mapping, "material", int)
    return member(primitive, "material", int, None)


def _elements(order: Array, mode: int) -> Array:
    """Rows of one, two or three vertices. Any that are left over are dropped, as a GPU drops them."""
    if mode in (_POINTS, _LINES, _TRIANGLES):
        width = {_POINTS: 1, _LINES: 2, _TRIANGLES: 3}[mode]
        return order[: len(order) // width * width].reshape(-1, width)
    if mode in (_LINE_LOOP, _LINE_STRIP):
        return np.column_stack([order, np.roll(order, -1)])[: None if mode == _LINE_LOOP else -1]
    at = np.arange(len(order) - 2)
    corners = (at, at + 1 + at % 2, at + 2 - at % 2) if mode == _TRIANGLE_STRIP else (at + 1, at + 2, at * 0)
    return order[np.column_stack(corners)]


def _primitive(document: GltfDocument, primitive: dict[str, Any], finish: MaterialOptions) -> Mesh:
    attributes, unpacked = primitive["attributes"], decode_draco(document, primitive)
    positions = read_accessor(document, attributes, "POSITION", 3, unpacked=unpacked.get("POSITION"))
    count = len(positions)

    def optional(key: str, *widths: int, owner: dict[str, Any] = attributes) -> Array:
        if key not in owner:
            return None
        given = unpacked.get(key) if owner is attributes else None
        return read_accessor(document, owner, key, *widths, count=count, lenient=True, unpacked=given)

    mode = checks.whole_number("`mode`", member(primitive, "mode", int, _TRIANGLES), _POINTS, _TRIANGLE_FAN)
    if "indices" in unpacked:  # Draco gives a strip as its triangles.
        order, mode = unpacked["indices"][:, 0], _TRIANGLES
    elif primitive.get("indices") is not None:
        order = read_accessor(document, primitive, "indices", 1)[:, 0]
    else:
        order = np.arange(count)
    columns = {"normals": optional("NORMAL", 3), "uvs": optional("TEXCOORD_0", 2)}
    for name, number in zip(("uvs", "second_uvs"), finish.uv_sets, strict=False):
        columns[name] = optional(f"TEXCOORD_{number}", 2)
    if (colors := optional("COLOR_0", 3, 4)) is not None:
        has_alpha = finish.material.transparency in ("cutout", "blend")
        columns["colors"] = to_srgb(colors if has_alpha else colors[:, :3])
    joints: list[Array] = []
    weights = []
    while f"JOINTS_{len(joints)}" in attributes:
        key = f"WEIGHTS_{len(joints)}"
        weights.append(read_accessor(document, attributes, key, 4, count=count, unpacked=unpacked.get(key)))
        joints.append(optional(f"JOINTS_{len(joints)}", 4))
    if joints:
        columns["joints"], columns["weights"] = _heaviest_four(np.hstack(joints), np.hstack(weights))
    if targets := members(primitive, "targets", dict):
        if len(targets) > MAX_MORPH_TARGETS:
            raise InvalidValue(f"it has {len(targets)} morph targets, and the limit is {MAX_MORPH_TARGETS}")
        has_normals = columns["normals"] is not None and any("NORMAL" in each for each in targets)
        for name, key in [("morph_positions", "POSITION"), ("morph_normals", "NORMAL")][: 1 + has_normals]:
            document.spend(len(targets) * count * 12)
            offsets = columns[name] = np.zeros((len(targets), count, 3), np.float32)
            for at, target in enumerate(targets):
                offsets[at] = optional(key, 3, owner=target) if key in target else 0
    return Mesh(positions, _elements(order, mode), **columns)


def _heaviest_four(joints: Array, weights: Array) -> tuple[Array, Array]:
    """With weights that add up to 1. A joint with no weight may be any number in the file, and becomes 0."""
    weights = np.maximum(weights.astype(np.float64), 0)
    kept = np.argsort(-weights, axis=1, kind="stable")[:, :4]
    joints, weights = np.take_along_axis(joints, kept, 1), np.take_along_axis(weights, kept, 1)
    joints = joints * (weights > 0)
    weights[~weights.any(axis=1), 0] = 1
    return joints, weights / weights.sum(axis=1, keepdims=True)
