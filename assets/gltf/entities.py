"""The entities that a glTF scene's nodes become.

A *rig* is a subtree that clips or skins move. It stays one `Model`, on the entity of its top node.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from serried.assets.gltf.colliders import Suffix, collider_of, suffix_of
from serried.assets.gltf.document import inside, member
from serried.assets.gltf.frames import (
    EntityFrame,
    child_of,
    matrices_of,
    nodes_for,
    transforms_in,
    with_shear,
)
from serried.assets.gltf.lights import ComponentValues, light_of, read_camera
from serried.assets.gltf.scene import InstancePoses, SceneGraph, is_hidden
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.animation.animator import Animator, BoneAttachment
from serried.render.animation.clip import Clip, Track
from serried.render.animation.hierarchy import Node
from serried.render.animation.model import Model
from serried.render.components import Visibility, Visual
from serried.systems.collision.components import Body

_ORIGIN = "@origin"
_ROOT = -1  # Stands for a node above all others, which a skin needs if its joints share no other.
_DEEPEST_EXTRAS = 32


class NodeEntities(NamedTuple):
    """One entity, or all the instances of a node, which have no name."""

    name: str | None
    node: int
    parent: int  # A place in the list, or -1.
    pose: tuple[Any, ...]  # Position, rotation and scale: for instances, a row for each.
    components: ComponentValues
    extras: dict[str, Any]


def extras_of(owner: dict[str, Any]) -> dict[str, Any]:
    if (extras := owner.get("extras")) is None:
        return {}
    level = [extras]
    for _ in range(_DEEPEST_EXTRAS):
        nested = (each for each in level if isinstance(each, dict | list))
        if not (level := [v for each in nested for v in (each.values() if isinstance(each, dict) else each)]):
            return extras if isinstance(extras, dict) else {"value": extras}
    raise InvalidValue(f"its `extras` are nested more than {_DEEPEST_EXTRAS} deep")


class EntityPlanner:
    """`planned` has each parent before its children."""

    def __init__(self, graph: SceneGraph, colliders: str | None, white_lux: float) -> None:
        self._graph, self._document, self._colliders, self._white_lux = (
            graph,
            graph.document,
            colliders,
            white_lux,
        )
        self._nodes = {at: node for at, node in graph.nodes.items() if at in graph.shown}
        self._parents = {
            at: up if (up := graph.parents.get(at)) in self._nodes else _ROOT for at in self._nodes
        }
        self._tracks: dict[int, list[tuple[str, Track]]] = collections.defaultdict(list)
        for name, clip in graph.clips.items():
            for track in clip.tracks:
                self._tracks[graph.number_of[track.node]].append((name, track))
        self._find_rigs()
        self.planned: list[NodeEntities] = []
        self._made = {_ROOT: (-1, EntityFrame())}  # By node: its place in the list, and its frame.
        self._in_rig: dict[int, Array] = {}  # By node: its matrix at rest, in the frame of its rig's top.
        if _ROOT in self._members:
            self._add_rig(_ROOT, Node("@rig"), {})
        for at, node in self._nodes.items():
            with inside(f"nodes[{at}]"), np.errstate(all="ignore"):
                self._add_node(at, node)

    def _common_ancestor(self, nodes: set[int]) -> int:
        line = [min(nodes, default=_ROOT)]
        while line[-1] != _ROOT:
            line.append(self._parents.get(line[-1], _ROOT))
        seen, heights, highest = set(line), {at: n for n, at in enumerate(line)}, 0
        for at in nodes:
            while at not in seen:
                seen.add(at)
                at = self._parents.get(at, _ROOT)
            highest = max(highest, heights.get(at, 0))
        return line[highest] if line[highest] in self._nodes else _ROOT

    def _find_rigs(self) -> None:
        tops, children = self._tracks.keys() & self._nodes.keys(), collections.Counter(self._parents.values())
        self._skinned: dict[int, int] = {}  # A node with a skin, and the top of its joints.
        common: dict[int, tuple[int, bool]] = {}
        for at in self._nodes:
            if skin := next((part.skin for part in self._graph.parts(at) if part.skin), None):
                if id(skin) not in common:
                    joints = {self._graph.number_of[name] for name in skin.joints}
                    common[id(skin)] = (top := self._common_ancestor(joints)), top in joints
                top, is_joint = common[id(skin)]
                above = self._parents.get(top, _ROOT)
                # A modeller's armature is the node above the first joint.
                is_armature = above != _ROOT and (above == self._parents[at] or children[above] == 1)
                self._skinned[at] = above if is_joint and is_armature else top
        tops = tops - self._skinned.keys() | set(self._skinned.values())
        self._rig_of = {_ROOT: _ROOT} if _ROOT in tops else {}
        for at in self._nodes:
            if self._parents[at] in self._rig_of or at in tops:
                self._rig_of[at] = self._rig_of.get(self._parents[at], at)
        self._members: dict[int, list[int]] = {top: [] for top in self._rig_of.values()}
        self._drawn: dict[int, list[int]] = {top: [] for top in self._members}
        for at in self._nodes:
            if at in self._rig_of:
                self._members[self._rig_of[at]].append(at)
            if (rig := self._rig_of.get(self._skinned.get(at, at))) is not None:
                self._drawn[rig].append(at)

    def _add(self, name: str | None, at: int, parent: int, *rest: Any) -> int:
        self.planned.append(NodeEntities(name, at, parent, *rest))
        return len(self.planned) - 1

    def _placed(self, at: int, node: Node) -> tuple[int, tuple[Any, ...], EntityFrame]:
        parent, frame = self._made[self._parents.get(at, _ROOT)]
        if frame.is_even or (frame.shear is None and not any(node.rotation[:3])):
            return parent, node[2:5], EntityFrame(frame.size * np.abs(node.scale))
        return parent, *child_of(frame, matrices_of(*node[2:5]))

    def _add_node(self, at: int, node: Node) -> None:
        given = self._document.item("nodes", at)
        mesh, camera = member(given, "mesh", int, None), member(given, "camera", int, None)
        extras = ({} if mesh is None else extras_of(self._document.item("meshes", mesh))) | extras_of(given)
        # What is at the node, wherever a clip takes it.
        carried = light_of(self._document, given, self._white_lux)
        carried |= {} if camera is None else self._document.made("cameras", camera, read_camera)
        is_plain = mesh is not None and at not in self._skinned and "prefab" not in extras
        suffix = suffix_of(node.name) or Suffix(self._colliders if is_plain else None)
        if at in self._rig_of:
            return self._add_to_rig(at, node, carried, suffix, extras)
        parent, pose, frame = self._placed(at, node)
        carried |= {Visibility: {"visible": False}} if is_hidden(self._document, given) else {}
        is_instanced = at not in self._skinned and self._graph.instances(at) is not None
        own = self._solid(at, suffix, None if is_instanced else frame.shear, is_drawn=at not in self._skinned)
        place = self._add(node.name, at, parent, pose, carried | ({} if is_instanced else own), extras)
        self._made[at] = place, frame
        if is_instanced:
            self._add_instances(at, place, frame, own, extras)

    def _add_instances(self, at: int, parent: int, frame: EntityFrame, *rest: Any) -> None:
        poses: Any = self._graph.instances(at)
        if not frame.is_even:
            poses = InstancePoses(*transforms_in(frame, matrices_of(*poses)))
        self._add(None, at, parent, poses, *rest)

    def _solid(self, at: int, suffix: Suffix, shear: Array, *, is_drawn: bool) -> ComponentValues:
        """A node's mesh and collider. Nodes that are alike share their assets."""
        is_drawn &= suffix.is_drawn
        model = self._still_model(at, shear) if is_drawn or suffix.shape else None
        components: ComponentValues = {Visual: {"model": model}} if model and is_drawn else {}
        if shape := suffix.shape:
            components |= self._document.once((model, shape), lambda: self._collider(model, shape))
        return components | ({Body: {}} if suffix.is_dynamic else {})

    def _collider(self, model: Model | None, shape: str) -> ComponentValues:
        for part in model.parts if model else ():
            self._document.spend(part.mesh.positions.nbytes + part.mesh.indices.nbytes)
        return collider_of(model, shape)

    def _still_model(self, at: int, shear: Array) -> Model | None:
        def make() -> Model:
            nodes = (
                [Node(_ORIGIN)]
                if shear is None
                else nodes_for(with_shear(shear, np.eye(4)[None])[0], _ORIGIN)
            )
            nodes[-1] = nodes[-1]._replace(weights=weights)
            if shear is None and not any(weights):
                return Model([part._replace(skin=None) for part in parts])
            return Model([part._replace(node=_ORIGIN, skin=None) for part in parts], nodes)

        if not (parts := self._graph.parts(at)):
            return None
        mesh, weights = self._document.item("nodes", at)["mesh"], self._nodes[at].weights
        return self._document.once(("model", mesh, weights, None if shear is None else shear.tobytes()), make)

    def _add_to_rig(
        self, at: int, node: Node, carried: ComponentValues, suffix: Suffix, extras: dict[str, Any]
    ) -> None:
        top, name = self._rig_of[at], node.name
        if at == top:
            self._add_rig(at, node, extras)
            self._in_rig[at] = np.eye(4)[None]
            name, extras = f"{name}/node", {}
        else:
            above = self._in_rig.get(self._parents[at], np.eye(4)[None])
            self._in_rig[at] = above @ matrices_of(*node[2:5])
        is_instanced = self._graph.instances(at) is not None
        if not (carried or extras or suffix.shape):
            return
        parent, frame = self._made[top]
        pose, frame = child_of(frame, self._in_rig[at])
        solid = self._solid(at, suffix._replace(is_dynamic=False), None, is_drawn=False)
        carried |= {Visibility: {"visible": False}} if at in self._graph.hidden else {}
        carried[BoneAttachment] = {"bone": node.name}
        place = self._add(name, at, parent, pose, carried | ({} if is_instanced else solid), extras)
        if is_instanced and solid:
            self._add_instances(at, place, frame, solid, {})

    def _add_rig(self, top: int, node: Node, extras: dict[str, Any]) -> None:
        # A node that a clip grows from nothing must not flatten its entity.
        rest = node._replace(scale=tuple(each or 1.0 for each in node.scale))
        parent, pose, frame = self._placed(top, rest)
        components: ComponentValues = {
            Visual: {"model": self._rig_model(top, rest, frame.shear)},
            Animator: {},
        }
        if top in self._graph.hidden:
            components[Visibility] = {"visible": False}
        self._made[top] = self._add(node.name, top, parent, pose, components, extras), frame

    def _rig_model(self, top: int, rest: Node, shear: Array) -> Model:
        """In its entity's frame. Clips place the top in its parent's frame, so nodes above it lead there."""
        graph, members = self._graph, self._members[top]
        origin = with_shear(shear, np.linalg.inv(matrices_of(*rest[2:5])))[0]
        nodes = {at: self._nodes[at] for at in members} if top != _ROOT else dict(graph.nodes)
        # A skinned mesh goes where its joints go, wherever its own node is.
        nodes |= {at: self._nodes[at]._replace(parent=None) for at in self._drawn[top] if at not in nodes}
        names = {node.name for node in nodes.values()}
        tree = [node if node.parent in names else node._replace(parent=_ORIGIN) for node in nodes.values()]
        hidden = graph.hidden if top not in graph.hidden else self._hidden_below(members)
        drawn = [
            at
            for at in self._drawn[top]
            if at not in hidden and (suffix_of(nodes[at].name) or Suffix(None)).is_drawn
        ]
        return graph.model([*nodes_for(origin, _ORIGIN), *tree], drawn, self._clips_of(nodes), {})

    def _hidden_below(self, members: list[int]) -> set[int]:
        hidden: set[int] = set()
        for at in members[1:]:
            if self._parents[at] in hidden or self._document.made("nodes", at, is_hidden):
                hidden.add(at)
        return hidden

    def _clips_of(self, nodes: Iterable[int]) -> dict[str, Clip]:
        """Each keeps its length, so that rigs which share a clip stay in step."""
        tracks: dict[str, list[Track]] = collections.defaultdict(list)
        for at in nodes:
            for name, track in self._tracks.get(at, ()):
                tracks[name].append(track)
        return {
            name: Clip(tracks[name], clip.duration)
            for name, clip in self._graph.clips.items()
            if name in tracks
        }
