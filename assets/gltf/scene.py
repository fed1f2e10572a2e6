"""A glTF file as a `Model`: its nodes, skins and animations."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from serried.assets.decoder_process import DecoderProcess
from serried.assets.gltf.accessors import read_accessor
from serried.assets.gltf.document import GltfDocument, extension, inside, member, members
from serried.assets.gltf.materials import image_of, read_material, read_texture
from serried.assets.gltf.meshes import read_mesh
from serried.ecs import checks
from serried.ecs.errors import InvalidValue, Missing, suggest
from serried.kernels.records import Array
from serried.render.animation.clip import WIDTHS, Clip, Track, unit_rotations
from serried.render.animation.hierarchy import (
    MAX_NODES,
    MAX_PARTS,
    Node,
    Part,
    Skin,
    checked_nodes,
    decomposed,
)
from serried.render.animation.model import Model
from serried.render.material import Material
from serried.render.texture import Texture

_TARGETS = {"translation": "position", "rotation": "rotation", "scale": "scale", "weights": "weights"}
_INTERPOLATIONS = {"STEP": "step", "LINEAR": "linear", "CUBICSPLINE": "cubic"}
_BYTES_AN_INSTANCE = 512  # As an entity, while a level is loaded.


class InstancePoses(NamedTuple):
    position: Array
    rotation: Array
    scale: Array


class SceneGraph:
    """All of a file's nodes, by their numbers in it, and what one of its scenes shows."""

    def __init__(self, document: GltfDocument, scene: int | str | None) -> None:
        self.document = document
        checks.whole_number("the number of nodes", len(document.all("nodes")), 0, MAX_NODES)
        if not document.all("nodes"):  # A file may be a store of meshes with no scene.
            stand_ins = [{"mesh": at, "name": name} for at, name in enumerate(document.names("meshes"))]
            document.all("nodes").extend(stand_ins)
        self.parents, names = _parents(document), document.names("nodes")
        self.number_of = {name: at for at, name in enumerate(names)}
        given = [
            document.made("nodes", at, _node)._replace(
                name=name, parent=names[self.parents[at]] if at in self.parents else None
            )
            for at, name in enumerate(names)
        ]
        # Each parent before its children.
        self.nodes = {self.number_of[node.name]: node for node in checked_nodes(given)}
        self.scene, self.shown = _shown(document, scene)
        self.hidden: set[int] = set()
        for at in self.nodes:
            if self.parents.get(at) in self.hidden or document.made("nodes", at, is_hidden):
                self.hidden.add(at)
        self.clips = {
            name: document.made("animations", at, _clip)
            for at, name in enumerate(document.names("animations"))
        }

    def parts(self, at: int) -> list[Part]:
        """They are on no node yet."""
        return self.document.made("nodes", at, _parts)

    def instances(self, at: int) -> InstancePoses | None:
        return self.document.made("nodes", at, _instances)

    def model(
        self, nodes: list[Node], drawn: Iterable[int], clips: dict[str, Clip], materials: dict[str, Material]
    ) -> Model:
        """Each instance of a node's mesh gets a node of its own, such as "tree#0"."""
        nodes, parts, copies = list(nodes), list[Part](), dict[str, list[str]]()
        for at in drawn:
            node, pieces = self.nodes[at], self.parts(at)
            names = [node.name]
            if pieces and (poses := self.instances(at)):
                if len(nodes) + len(poses.position) > MAX_NODES:
                    raise InvalidValue(
                        f"with the instances of '{node.name}' it has over {MAX_NODES:,} nodes; "
                        "load it as a GltfLevel"
                    )
                names = copies[node.name] = [f"{node.name}#{n}" for n in range(len(poses.position))]
                nodes += [
                    Node(name, node.name, *pose)._replace(weights=node.weights)
                    for name, *pose in zip(names, *poses, strict=True)
                ]
            checks.whole_number("the number of parts", len(parts) + len(names) * len(pieces), 0, MAX_PARTS)
            parts += [part._replace(node=name) for name in names for part in pieces]
        if copies:
            clips = {name: _with_copies(clip, copies) for name, clip in clips.items()}
        return Model(parts, nodes, clips, materials)


def _with_copies(clip: Clip, copies: dict[str, list[str]]) -> Clip:
    morphs = (track for track in clip.tracks if track.target == "weights")
    more = [each._replace(node=name) for each in morphs for name in copies.get(each.node, ())]
    return Clip([*clip.tracks, *more], clip.length)


def read_gltf(path: Path, scene: int | str | None, variant: str | None) -> tuple[Model, dict[str, Texture]]:
    """The model, and its textures by the names of their images."""
    with DecoderProcess() as decoder:
        graph = SceneGraph(document := GltfDocument(path, decoder, variant), scene)
        materials = {
            name: document.made("materials", at, read_material).material
            for at, name in enumerate(document.names("materials"))
        }
        textures, images = {}, document.names("images")
        for at, given in enumerate(document.all("textures")):
            if (texture := document.made("textures", at, read_texture)) is not None:
                textures[images[image_of(document, given) or 0]] = texture
        drawn = sorted(graph.shown - graph.hidden)
        return graph.model(list(graph.nodes.values()), drawn, graph.clips, materials), textures


def is_hidden(document: GltfDocument, node: dict[str, Any]) -> bool:
    return not member(extension(node, "KHR_node_visibility") or {}, "visible", bool, True)


def _instances(document: GltfDocument, node: dict[str, Any]) -> InstancePoses | None:
    attributes = member(extension(node, "EXT_mesh_gpu_instancing") or {}, "attributes", dict, {})
    if not attributes or node.get("mesh") is None:
        return None
    count = len(read_accessor(document, attributes, next(iter(attributes)), 1, 2, 3, 4, 16))
    document.spend(count * _BYTES_AN_INSTANCE)
    position, rotation, scale = (
        read_accessor(document, attributes, key, len(default), count=count).astype(np.float32)
        if key in attributes
        else np.tile(np.float32(default), (count, 1))
        for key, default in zip(("TRANSLATION", "ROTATION", "SCALE"), Node("")[2:5], strict=True)
    )
    return InstancePoses(position, unit_rotations("an instance", rotation), scale)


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


def _shown(document: GltfDocument, scene: int | str | None) -> tuple[dict[str, Any], set[int]]:
    """A scene and its nodes, or with no scenes all the nodes."""
    names = document.names("scenes")
    if scene is None and not names:
        return {}, set(range(len(document.all("nodes"))))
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
    return document.item("scenes", index), shown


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
