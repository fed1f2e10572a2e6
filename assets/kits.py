"""Parts, sockets and hitboxes, from the names of a model's nodes."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from serried.assets.library import Assets
from serried.ecs import Parent, World, checks
from serried.ecs.errors import InvalidValue, Missing, SerriedError, suggest
from serried.kernels.maths import compose, inverse, rotate
from serried.kernels.records import Array
from serried.render.animation.hierarchy import Node
from serried.render.animation.model import Model
from serried.render.components import Visual
from serried.systems.collision import Box, Capsule, Hull, Polyhedron, Sphere
from serried.systems.collision.components import Body, Group
from serried.systems.things.parts import Part, Socket, attach, require_direct
from serried.systems.transform.components import Transform

_SHAPES = "box", "sphere", "capsule", "hull"
_ORIGIN = "@origin"
_COPY_NUMBER = re.compile(r"(\.\d+)+$")  # As in Blender's "Wheel.001".
# Turns that bring y onto x, y and z.
_ONTO = np.array([(0, 0, -(0.5**0.5), 0.5**0.5), (0, 0, 0, 1), (0.5**0.5, 0, 0, 0.5**0.5)])


class _NodeFrame(NamedTuple):
    position: Array
    rotation: Array
    scale: Array

    def seen_from(self, other: _NodeFrame) -> _NodeFrame:
        """A part's entity has no scale, which stays in its model."""
        back = inverse(other.rotation)
        return _NodeFrame(
            rotate(back, self.position - other.position), compose(back, self.rotation), self.scale
        )


def _frames(model: Model) -> dict[Any, _NodeFrame]:
    frames: dict[Any, _NodeFrame] = {None: _NodeFrame(np.zeros(3), np.array([0.0, 0, 0, 1]), np.ones(3))}
    for node in model.nodes:
        above = frames[node.parent]
        frames[node.name] = _NodeFrame(
            above.position + rotate(above.rotation, above.scale * node.position),
            compose(above.rotation, np.array(node.rotation)),
            above.scale * node.scale,
        )
    return frames


def _words(name: str, keyword: str, parts: Collection[str]) -> list[str]:
    """What a node's name says besides the keyword. The longest name of a part is taken first."""
    words: list[str] = []
    rest = name.replace(keyword, ".", 1)
    is_dotted = "." in _COPY_NUMBER.sub("", name)
    while rest := rest.lstrip("._- "):
        ends = r"(?=\.|$)" if is_dotted else r"(?![a-z])"
        known = [part for part in parts if re.match(re.escape(part) + ends, rest)]
        word = max(known, key=len, default=re.findall(r"^[^.]+" if is_dotted else r"^.[^A-Z._\- ]*", rest)[0])
        rest = rest[len(word) :]
        if not known and word.isdecimal():
            continue
        # With no dots, neighbouring words that name no part are one name, such as "LeftArm".
        is_name = not known and not is_dotted and word.lower() not in (*_SHAPES, "fixed")
        if is_name and words and words[-1] not in parts and words[-1].lower() not in (*_SHAPES, "fixed"):
            words[-1] += word
        else:
            words.append(word)
    return words


class Kit:
    """The parts in a model: a whole body, or a loose set. `name` goes before the names of their models.

    `parts` is a dict of each part's own model, or None. `missing` lists what sockets name and it lacks.
    """

    def __init__(self, model: Model, name: str = "kit") -> None:
        self.name: str = checks.instance("a Kit's name", name, str)
        self._model, self._frames = checks.instance("a Kit's model", model, Model), _frames(model)
        marks = [node.name for node in model.nodes if "Socket" in node.name or "Hitbox" in node.name]
        joints = {joint for part in model.parts if part.skin for joint in part.skin.joints}
        drawn, above = {part.node for part in model.parts}, {node.parent for node in model.nodes}
        others = [
            n.name for n in model.nodes if n.name not in marks and (n.name in drawn or n.name not in joints)
        ]
        self._sockets: dict[str, list[tuple[str, Transform]]] = {part: [] for part in others}
        self._hitboxes: dict[str, list[tuple[Any, ...]]] = {part: [] for part in others}
        for mark in marks:
            try:
                self._read_socket(mark) if "Socket" in mark else self._read_hitbox(mark)
            except SerriedError as error:
                raise type(error)(f"{name}: node '{mark}': {error}") from None
        self.parts: dict[str, Model | None] = {
            part: self._model_of(part) if part in drawn else None
            for part in others
            if part in drawn or part not in above or self._sockets[part] or self._hitboxes[part]
        }
        if not self.parts:
            raise InvalidValue(f"{name}: it has no node that is a part")
        named = {fits for sockets in self._sockets.values() for fits, _ in sockets}
        self.missing: list[str] = sorted(named - {*self.parts, ""})

    @classmethod
    def load(cls, assets: Assets, file: Any) -> Kit:
        """Read a file, or a name on `assets.models`, and shelve each part's model there as "file/Part"."""
        shelf = checks.instance("the first argument of Kit.load", assets, Assets).models
        name = file if isinstance(file, str) and file in shelf else PurePath(file).stem
        if name is not file:
            shelf.load(name, file)
        kit = cls(shelf.get(name), name)
        for part, model in kit.parts.items():
            if model is not None:
                shelf.save(f"{name}/{part}", model)
        return kit

    def _read_socket(self, node: str) -> None:
        names = [
            w for w in _words(node, "Socket", self._sockets) if w in self._sockets or w.lower() != "fixed"
        ]
        if len(names) > 2 or len(set(names)) < len(names):
            raise InvalidValue(
                f"a socket names one part or two, and may say Fixed; this has {', '.join(names)}"
            )
        if not any(name in self._sockets for name in names):
            raise Missing(f"it names no part of this file.{suggest(''.join(names[:1]), self._sockets)}")
        for own, other in zip(names, names[::-1] if len(names) > 1 else [""], strict=True):
            if own in self._sockets:
                place = self._frames[node].seen_from(self._frames[own])
                self._sockets[own].append((other, Transform(place.position, place.rotation)))

    def _read_hitbox(self, node: str) -> None:
        part, *rest = _words(node, "Hitbox", self._hitboxes) or [""]
        if part not in self._hitboxes:
            raise Missing(f"it names no part of this file.{suggest(part, self._hitboxes)}")
        shape = checks.choice("its shape", ".".join(rest).lower() or "box", _SHAPES)
        place = self._frames[node].seen_from(self._frames[part])
        meshes = [each.mesh.positions for each in self._model.parts if each.node == node]
        # With no mesh it is two units wide, as an empty is drawn in a modeller.
        points = np.vstack(meshes or [np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1]) * place.scale
        self._hitboxes[part].append(_fitted(shape, points, place))

    def _model_of(self, part: str) -> Model:
        model, own = self._model, self._frames[part]
        pieces = [each for each in model.parts if each.node == part]
        materials = {
            key: each for key, each in model.materials.items() if any(p.material is each for p in pieces)
        }
        if not any(each.skin for each in pieces):
            return Model(
                pieces, [Node(part, scale=own.scale, weights=model.node(part).weights)], {}, materials
            )
        whole, back = model.subtree(part, in_place=True), self._frames[None].seen_from(own)
        nodes = [node._replace(parent=node.parent or _ORIGIN) for node in whole.nodes]
        return Model(
            pieces, [Node(_ORIGIN, None, back.position, back.rotation), *nodes], whole.clips, materials
        )

    def spawn_part(self, world: World, part: str, *components: Any, mass: float = 1.0) -> int:
        """One part, with its sockets and hitboxes as children. It is static unless it is given a `Body`."""
        require_direct(world, "spawn from a kit")
        if checks.instance("a part's name", part, str) not in self.parts:
            raise Missing(f"{self.name} has no part '{part}'.{suggest(part, self.parts)}")
        model = self.parts[part]
        entity = world.spawn(Part(part, mass), *components)
        if model is not None:
            (world.write if world.has(entity, Visual) else world.add)(entity, Visual(model))
        for fits, place in self._sockets[part]:
            world.spawn(Socket(fits), place, Parent(entity))
        for hitbox in self._hitboxes[part] or ([_around(model)] if model else []):
            world.spawn(*hitbox, Parent(entity))
        if not world.has(entity, Body):
            world.add(entity, Group)
        return entity

    def spawn(
        self, world: World, *components: Any, base: str | None = None, mass: float = 1.0
    ) -> dict[str, int]:
        """`base`, by default the first part, and all that sockets join to it. Returns their ids by name.

        The components go on the base, and each part weighs `mass`.
        """
        base = next(iter(self.parts)) if base is None else base
        made = {base: self.spawn_part(world, base, *components, mass=mass)}
        for part in (waiting := [base]):
            for fits, _ in self._sockets[part]:
                if fits in self.parts and fits not in made:
                    made[fits] = self.spawn_part(world, fits, mass=mass)
                    attach(world, made[fits], made[part])
                    waiting.append(fits)
        return made


def _around(model: Model) -> tuple[Any, ...]:
    return _fitted("box", model.bounds, _NodeFrame(np.zeros(3), _ONTO[1], np.ones(3)))


def _fitted(shape: str, points: Array, place: _NodeFrame) -> tuple[Any, ...]:
    """The components of a collider that fills the points' box, or is their hull."""
    if shape == "hull":
        return Transform(place.position, place.rotation), Hull(Polyhedron(points))
    low, high = points.min(axis=0), points.max(axis=0)
    centre, half = place.position + rotate(place.rotation, (low + high) / 2), (high - low) / 2
    if shape != "capsule":
        return Transform(centre, place.rotation), Box(half) if shape == "box" else Sphere(half.max())
    _, radius, longest = np.sort(half)
    return Transform(centre, compose(place.rotation, _ONTO[half.argmax()])), Capsule(radius, longest - radius)
