"""A glTF file as a `Model`: its nodes, skins and animations."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from serried.assets.gltf.accessors import read_accessor
from serried.assets.gltf.document import GltfDocument, inside, member, members
from serried.assets.gltf.materials import image_of, read_material, read_texture
from serried.assets.gltf.meshes import read_mesh
from serried.ecs import checks
from serried.ecs.errors import InvalidValue, Missing, suggest
from serried.render.animation.clip import WIDTHS, Clip, Track
from serried.render.animation.hierarchy import MAX_NODES, MAX_PARTS, Node, Part, Skin, decomposed
from serried.render.animation.model import Model
from serried.render.texture import Texture

_TARGETS = {"translation": "position", "rotation": "rotation", "scale": "scale", "weights": "weights"}
_INTERPOLATIONS = {"STEP": "step", "LINEAR": "linear", "CUBICSPLINE": "cubic"}


def read_gltf(path: Path, scene: int | str | None) -> tuple[Model, dict[str, Texture]]:
    """The model, and its textures by the names of their images."""
    document = GltfDocument(path)
    checks.whole_number("the number of nodes", len(document.all("nodes")), 0, MAX_NODES)
    if not document.all("nodes"):  # A file may be a store of meshes with no scene.
        stand_ins = [{"mesh": at, "name": name} for at, name in enumerate(document.names("meshes"))]
        document.all("nodes").extend(stand_ins)
    parents = _parents(document)
    nodes = [
        document.made("nodes", at, _node)._replace(
            name=_node_name(document, at), parent=_node_name(document, parents[at]) if at in parents else None
        )
        for at in range(len(document.all("nodes")))
    ]
    parts: list[Part] = []
    for at in _shown(document, scene):
        parts += [part._replace(node=nodes[at].name) for part in document.made("nodes", at, _parts)]
        checks.whole_number("the number of parts", len(parts), 0, MAX_PARTS)
    clips = {
        name: document.made("animations", at, _clip) for at, name in enumerate(document.names("animations"))
    }
    materials = {
        name: document.made("materials", at, read_material).material
        for at, name in enumerate(document.names("materials"))
    }
    textures, images = {}, document.names("images")
    for at, given in enumerate(document.all("textures")):
        if (texture := document.made("textures", at, read_texture)) is not None:
            textures[images[image_of(given) or 0]] = texture
    return Model(parts, nodes, clips, materials), textures


def _node_name(document: GltfDocument, index: int) -> str:
    document.item("nodes", index)
    return document.once("the nodes' names", lambda: document.names("nodes"))[index]


def _parents(document: GltfDocument) -> dict[int, int]:
    parents: dict[int, int] = {}
    for at, node in enumerate(document.all("nodes")):
        with inside(f"nodes[{at}]"):
            for child in members(node, "children", int):
                document.item("nodes", child)
                if parents.setdefault(child, at) != at:
                    raise InvalidValue(f"its child, nodes[{child}], has another parent")
    return parents


def _shown(document: GltfDocument, scene: int | str | None) -> list[int]:
    """The nodes of a scene, or with no scenes all of them."""
    names = document.names("scenes")
    if scene is None and not names:
        return list(range(len(document.all("nodes"))))
    if isinstance(scene, str):
        if scene not in names:
            raise Missing(f"it has no scene '{scene}'.{suggest(scene, names)}")
        scene = names.index(scene)
    index = member(document.root if scene is None else {"scene": scene}, "scene", int, 0)
    waiting, shown = members(document.item("scenes", index), "nodes", int), set()
    while waiting:
        if (at := waiting.pop()) not in shown:
            shown.add(at)
            waiting += members(document.item("nodes", at), "children", int)
    return sorted(shown)


def _node(document: GltfDocument, node: dict[str, Any]) -> Node:
    index = member(node, "mesh", int, None)
    mesh = {} if index is None else document.item("meshes", index)
    weights = members(node, "weights", float) or members(mesh, "weights", float)
    keys = "translation", "rotation", "scale"
    place = [members(node, key, float) or default for key, default in zip(keys, Node("")[2:5], strict=True)]
    if numbers := members(node, "matrix", float):
        matrix = checks.frozen_array("`matrix`", numbers, np.float64, 16).reshape(4, 4).T
        if not np.array_equal(matrix, np.eye(4)):
            place = [each[0] for each in decomposed(matrix[None])]
    return Node("", None, place[0], place[1], place[2], weights)


def _parts(document: GltfDocument, node: dict[str, Any]) -> list[Part]:
    mesh, index = member(node, "mesh", int, None), member(node, "skin", int, None)
    if mesh is None:
        return []
    skin = None if index is None else document.made("skins", index, _skin)
    pieces = document.made("meshes", mesh, read_mesh)
    return [Part(each, material, None, None if each.joints is None else skin) for each, material in pieces]


def _skin(document: GltfDocument, skin: dict[str, Any]) -> Skin:
    joints = [_node_name(document, each) for each in members(skin, "joints", int)]
    if skin.get("inverseBindMatrices") is None:
        return Skin(joints, np.tile(np.eye(4), (len(joints), 1, 1)))
    columns = read_accessor(document, skin, "inverseBindMatrices", 16)
    return Skin(joints, columns[: len(joints)].reshape(-1, 4, 4).transpose(0, 2, 1))


def _clip(document: GltfDocument, animation: dict[str, Any]) -> Clip:
    samplers, tracks = members(animation, "samplers", dict), []
    for at, channel in enumerate(members(animation, "channels", dict)):
        with inside(f"channels[{at}]"):
            aim = member(channel, "target", dict)
            # Any other channel belongs to an extension.
            if aim.get("node") is not None and (target := _TARGETS.get(member(aim, "path", str))):
                if (index := member(channel, "sampler", int)) >= len(samplers):
                    raise InvalidValue(f"it refers to samplers[{index}], and there are {len(samplers)}")
                node = _node_name(document, member(aim, "node", int))
                tracks.append(_track(document, samplers[index], node, target))
    return Clip(tracks)


def _track(document: GltfDocument, sampler: dict[str, Any], node: str, target: str) -> Track:
    given = checks.choice("`interpolation`", member(sampler, "interpolation", str, "LINEAR"), _INTERPOLATIONS)
    times = read_accessor(document, sampler, "input", 1)[:, 0]
    values = read_accessor(document, sampler, "output", WIDTHS[target] or 1)
    shape = (len(times), 3) if given == "CUBICSPLINE" else (len(times),)
    keys = int(np.prod(shape))
    if not (keys and len(values)) or len(values) % keys or (target != "weights" and len(values) != keys):
        raise InvalidValue(f"its sampler has {len(values):,} values for {len(times):,} times")
    return Track(node, target, times, values.reshape(*shape, -1), _INTERPOLATIONS[given])
