"""How much room something takes as it is drawn."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue
from serried.game.objects import Object
from serried.kernels.maths import normalize, rotate
from serried.kernels.records import Array
from serried.render.components import Visual
from serried.render.geometry import Geometry
from serried.render.sprites import Sprite, texture_and_frames
from serried.render.texture import Picture
from serried.systems.transform.propagation import world_transform


def extent_of(thing: Any) -> tuple[Array, Array, float]:
    """The centre and half extents of the upright box around it, and its radius from that centre."""
    if not isinstance(thing, Object | Geometry):
        raise InvalidType(f"a mask fits an entity, an object, a mesh or a model, not {thing!r:.60}")
    pieces = [_points_of(thing)] if isinstance(thing, Geometry) else list(_drawn_points(thing))
    if not pieces:
        raise InvalidValue(f"{thing} shows no model or picture for a mask to fit")
    points = np.concatenate(pieces).astype(np.float64)
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    return centre, points.max(axis=0) - centre, float(np.linalg.norm(points - centre, axis=1).max())


def _points_of(geometry: Any) -> Array:
    return geometry.positions if len(getattr(geometry, "positions", ())) else _corners(geometry.bounds)


def _corners(bounds: Array) -> Array:
    return np.array(list(itertools.product(*bounds.T)))


def _drawn_points(thing: Object) -> Iterator[Array]:
    world = thing.area.world
    for entity in thing.id, *world.descendants(thing.id).tolist():
        local = []
        if world.has(entity, Visual) and (model := world.get(entity, Visual).model) is not None:
            local.append(_points_of(world.assets.resolve(model, Geometry)))
        if world.has(entity, Sprite):
            sprite = world.read(entity, Sprite)
            size, pixels = sprite.size, np.ones(2)
            if sprite.image is not None:
                frames = texture_and_frames(world.assets.resolve(sprite.image, Picture))[1]
                pixels = frames[sprite.frame % len(frames), 2:]
            size = size if size.all() else pixels * ((size / pixels).sum() or 1)
            size = np.where([sprite.flip_x, sprite.flip_y], -size, size)
            local.append(_corners(np.pad(([[0], [1]] - sprite.anchor) * size, ((0, 0), (0, 1)))))
        if local:
            pose = world_transform(world, entity)
            yield rotate(normalize(pose.rotation), np.concatenate(local) * pose.scale) + pose.position
