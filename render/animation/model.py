"""Meshes and materials on a hierarchy of nodes, drawn as one entity."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from serried.ecs import World, checks
from serried.ecs.errors import InvalidValue, Missing, suggest
from serried.kernels.records import Array
from serried.render.animation.armature import Armature
from serried.render.animation.clip import BlendSpace, Clip
from serried.render.animation.hierarchy import Node, Part, Skin, checked_nodes, checked_parts
from serried.render.animation.poser import Poser
from serried.render.cameras.camera import axes_of
from serried.render.geometry import Draw, Geometry
from serried.render.material import Material
from serried.render.mesh import Mesh

Ball = tuple[Array, float]


def _by_name(subject: str, given: Any, cls: type) -> dict[str, Any]:
    return {
        checks.instance(f"a name in {subject}", name, str): checks.instance(f"{subject}['{name}']", each, cls)
        for name, each in checks.instance(subject, given, dict).items()
    }


class Model(Geometry):
    """Parts that hang from named nodes, and the clips that move them. An `Animator` poses it.

    >>> lamp = sr.Model(
    ...     [sr.Model.Part(sr.Mesh.cube(), node="shade")], [sr.Model.Node("shade", position=(0, 2, 0))]
    ... )
    >>> lamp.bounds[:, 1]
    array([1.5, 2.5], dtype=float32)
    """

    if TYPE_CHECKING:
        Node: ClassVar[Any]
        Part: ClassVar[Any]
        Skin: ClassVar[Any]
    else:
        Node, Part, Skin = Node, Part, Skin

    parts: Sequence[Any]
    nodes: Sequence[Any] = ()  # Stored with each parent before its children.
    clips: Mapping[str, Clip] = dataclasses.field(default_factory=dict)
    materials: Mapping[str, Material] = dataclasses.field(default_factory=dict)  # Names for the parts' own.

    def check(self) -> None:
        self.nodes = checked_nodes(self.nodes)
        self.parts = checked_parts(self.parts, {node.name for node in self.nodes})
        self.clips = _by_name("Model.clips", self.clips, Clip)
        self.materials = _by_name("Model.materials", self.materials, Material)
        self._mesh_versions = [part.mesh.version for part in self.parts]
        self._armature = Armature(self.nodes, self.parts)
        self._growth_reported = -1

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]} of {len(self.parts):,} parts and {len(self.nodes):,} nodes>"

    @property
    def bounds(self) -> Array:
        corners = self._points(None, 0)
        corners = corners if len(corners) else np.zeros((1, 3))
        return np.array([corners.min(axis=0), corners.max(axis=0)], np.float32)

    def node(self, name: str) -> Any:
        """The `Model.Node` of this name."""
        known = self._armature.number_of
        if checks.instance("a node's name", name, str) not in known:
            raise Missing(f"{self} has no node '{name}'.{suggest(name, known)}")
        return self.nodes[known[name]]

    def subtree(self, name: str, *, in_place: bool = False) -> Model:
        """A node and its descendants, which share their meshes and materials with this model.

        It is in the node's frame. With `in_place`, or if a skin has joints elsewhere, it is in this model's.
        """
        inside = {self.node(name).name}
        for node in self.nodes:
            if node.parent in inside:
                inside.add(node.name)
        parts = [part for part in self.parts if part.node in inside]
        joints = {joint for part in parts if part.skin for joint in part.skin.joints}
        if in_place or not joints <= inside:
            inside = self._with_ancestors(inside | joints)
            nodes = [node for node in self.nodes if node.name in inside]
            moving = inside
        else:
            moving = inside - {name}
            root = Node(name, weights=self.node(name).weights)
            nodes = [root, *(node for node in self.nodes if node.name in moving)]

        def cut(clip: Any) -> Any:
            if not isinstance(clip, Clip):
                return clip
            if isinstance(clip, BlendSpace):
                return dataclasses.replace(clip, clips=[*map(cut, clip.clips)])
            tracks = [t for t in clip.tracks if t.node in (inside if t.target == "weights" else moving)]
            return Clip(tracks, clip.duration, clip.events, clip.reference)

        clips = {key: cut(clip) for key, clip in self.clips.items()}
        used = {part.material for part in parts}
        return Model(parts, nodes, clips, {key: each for key, each in self.materials.items() if each in used})

    def _with_ancestors(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        for node in reversed(self.nodes):
            if node.name in found and node.parent is not None:
                found.add(node.parent)
        return found

    def to_mesh(self, clip: Clip | str | None = None, time: float = 0.0) -> Mesh:
        """All its triangles as one bare mesh, at rest or at a time in a clip: for a collider, say."""
        if isinstance(clip, str):
            if clip not in self.clips:
                raise Missing(f"{self} has no clip '{clip}'.{suggest(clip, self.clips)}")
            clip = self.clips[clip]
        clip = None if clip is None else checks.instance("`clip`", clip, Clip)
        if isinstance(clip, BlendSpace):
            raise InvalidValue("to_mesh takes one clip, not a BlendSpace")
        points = self._points(clip, time := checks.number("`time`", time, -1e12, 1e12))
        triangles, first = [np.zeros((0, 3), np.uint32)], 0
        for mesh, *_, is_mirrored, _ in self._draws_in(self._armature.palette_at(clip, time)):
            assert mesh is not None
            if mesh.indices.shape[1] == 3:
                triangles.append(mesh.indices[:, :: -1 if is_mirrored else 1] + first)
            first += len(mesh.positions)
        return Mesh(points, np.vstack(triangles))

    def _points(self, clip: Clip | None, time: float) -> Array:
        """Every vertex, where the vertex shader puts it."""
        draws, pieces = self._draws(), [np.zeros((0, 3))]
        palette = self._finite(self._armature.palette_at(clip, time)).astype(np.float64)
        for mesh, _, row, is_skinned, weights_row, *_ in draws:
            assert mesh is not None
            points = mesh.positions.astype(np.float64)
            if weights_row >= 0:
                weights = palette[weights_row:].reshape(-1)[: len(mesh.morph_positions)]
                points += np.tensordot(weights, mesh.morph_positions, 1)
            if is_skinned:
                rows = row + 3 * mesh.joints.astype(np.int64)[..., None] + np.arange(3)
                matrices: Array = sum(
                    palette[rows[:, at]] * mesh.weights[:, at, None, None] for at in range(4)
                )
                points = np.einsum("vij,vj->vi", matrices[..., :3], points) + matrices[..., 3]
            elif row >= 0:
                points = points @ palette[row : row + 3, :3].T + palette[row : row + 3, 3]
            pieces.append(points)
        return self._finite(np.vstack(pieces))

    def _finite(self, numbers: Any) -> Array:
        if not (np.abs(numbers) < 1e18).all():  # Their squares have to fit a float32.
            raise InvalidValue(f"{self} is too large to place: its nodes scale or move it beyond 1e18")
        return numbers

    def _follow_meshes(self) -> None:
        """A mesh that was changed may have other joints or morph targets."""
        if self._mesh_versions != [part.mesh.version for part in self.parts]:
            self.update()

    def _reach(self) -> tuple[Array, float]:
        self._follow_meshes()
        for clip in self.clips.values():
            self._armature.keys_of(clip)
        self._growth_reported = self._armature.growth
        if not self._armature.growth:
            points = self._points(None, 0)
            return _around(points, np.zeros(len(points)))
        with np.errstate(all="ignore"):
            centre, radius = _reach_of(self._armature, self.parts)
        self._finite([*centre, radius])
        return centre, radius

    def _report_growth(self) -> None:
        """A clip from elsewhere or a goal may take it further. A new version has the renderer ask again."""
        if 0 <= self._growth_reported < self._armature.growth:
            vars(self).update(version=self.version + 1, _growth_reported=-1)

    def _draws(self) -> Sequence[Draw]:
        self._follow_meshes()
        return self._draws_in(self._rest)

    def _draws_in(self, palette: Array) -> list[Draw]:
        armature, draws, can_mirror = self._armature, [], self._armature.can_mirror()
        matrices = palette[: len(armature.slots.binds)].astype(np.float64).reshape(-1, 3, 4)
        handedness = np.sign(np.linalg.det(matrices[..., :3]))
        for part, row in zip(self.parts, armature.matrix_rows, strict=True):
            is_skinned = part.skin is not None
            if is_skinned:
                is_mirrored = (handedness[row // 3 :][part.mesh.joints] * part.mesh.weights).sum() < 0
            else:
                is_mirrored = row >= 0 and handedness[row // 3] < 0
            draw = Draw(
                part.mesh, part.material, row, is_skinned, armature.weights_row(part), bool(is_mirrored)
            )
            draws.append(draw._replace(pose_can_mirror=can_mirror and row >= 0))
        return draws

    @functools.cached_property
    def _rest(self) -> Array:
        return self._finite(self._armature.palette_at(None, 0))

    def _rest_palette(self) -> Array:
        return self._rest

    def _pose(self, world: World, ids: Array) -> tuple[Array, Array]:
        return Poser.of(world).palettes(world, self, ids, self._armature.slots, drawn=True)


def _around(centres: Array, radii: Array) -> Ball:
    if not len(centres):
        return np.zeros(3), 0.0
    middle = ((centres - radii[:, None]).min(axis=0) + (centres + radii[:, None]).max(axis=0)) / 2
    return middle, float((np.linalg.norm(centres - middle, axis=1) + radii).max())


def _merged(balls: list[Ball]) -> Ball:
    return _around(np.array([centre for centre, _ in balls]), np.array([radius for _, radius in balls]))


def _balls_of(armature: Armature, part: Part) -> Iterator[tuple[int, Ball]]:
    """Each in the frame of a node, or with -1 of the model."""
    mesh, _, node, skin = part
    points, slack = mesh.positions.astype(np.float64), np.zeros(len(mesh.positions))
    if node is not None and mesh.morph_positions is not None:
        low, high = (each[armature.weight_rows[node]].reshape(-1) for each in (armature.low, armature.high))
        for offsets, least, most in zip(mesh.morph_positions, low, high, strict=False):
            points += offsets * ((least + most) / 2)
            slack += np.linalg.norm(offsets * ((most - least) / 2), axis=1)
    if skin is None:
        yield -1 if node is None else armature.number_of[node], _around(points, slack)
        return
    vertices, columns = np.nonzero(mesh.weights)
    joints = mesh.joints[vertices, columns]
    order = np.argsort(joints, kind="stable")
    used, starts = np.unique(joints[order], return_index=True)
    for joint, held in zip(used, np.split(vertices[order], starts[1:]), strict=False):
        bind = skin.inverse_binds[joint].astype(np.float64)
        local = points[held] @ bind[:3, :3].T + bind[:3, 3]
        yield (
            armature.number_of[skin.joints[joint]],
            _around(local, slack[held] * np.linalg.norm(bind[:3, :3], 2)),
        )


def _in_parent(ball: Ball, low: Array, high: Array) -> Ball:
    (position, rotation, scale), (shift, turn, stretch) = (low + high) / 2, (high - low) / 2
    centre, radius = ball
    radius = radius * (abs(scale) + stretch).max() + np.linalg.norm(centre * stretch[:3])
    centre = centre * scale[:3]
    if turn.any():
        centre, radius = np.zeros(3), radius + np.linalg.norm(centre)
    else:
        centre = np.array(axes_of(rotation)) @ centre
    return centre + position[:3], float(radius + np.linalg.norm(shift))


def _reach_of(armature: Armature, parts: Sequence[Part]) -> Ball:
    """A sphere that holds it in every pose that the armature has met, and in any blend of them.

    Spheres are carried from the leaves to the root. A node that turns sweeps its sphere around its origin. A
    skinned vertex is a mean of points that each move with one joint, so it stays inside too.
    """
    parents = armature.skeleton.parents.tolist()
    held: list[list[Ball]] = [[] for _ in range(len(parents) + 1)]
    for part in parts:
        for node, ball in _balls_of(armature, part):
            held[node].append(ball)
    low, high = armature.low, armature.high
    for node in reversed(range(len(parents))):
        if held[node]:
            rows = slice(3 * node, 3 * node + 3)
            held[parents[node]].append(_in_parent(_merged(held[node]), low[rows], high[rows]))
    return _merged(held[-1])
