"""From a world's tables to the columns that the gathering kernels take."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Parent, Read, World
from serried.kernels.records import Array, Span, dtype_of
from serried.render.components import DebugView, Line, Visibility, Visual, Wireframe
from serried.render.mesh import Mesh
from serried.render.scene import looks
from serried.render.scene.inheritance import inherited_visibility, inherited_wireframe
from serried.render.scene.instances import DrawRows
from serried.render.scene.shape_looks import Columns, shape_columns
from serried.render.sprites import Sprite
from serried.render.voxels.scenery import TerrainInstances
from serried.systems.collision import HeightShape, VoxelShape
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.contacts.cache import ContactCache
from serried.systems.collision.contacts.events import contacts
from serried.systems.collision.shapes.kinds import SHAPES
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import drawn_transform

_PLACED = EntityId, Read[Transform], Read[Parent] | None, Read[Visibility] | None
_SOLIDS = [
    kind for kind in SHAPES if kind not in (HeightShape, VoxelShape)
]  # `TerrainInstances` draws those two.
_READ: Any = Read  # For classes that a type checker cannot know.
_VISUALS = Read[Visual], *_PLACED, *(_READ[kind] | None for kind in _SOLIDS)
_SPRITES = Read[Sprite], *_PLACED
_CONTACT_COLOR = 1.0, 0.25, 0.2, 1.0


def _number(value: int) -> Array:
    return np.array([value], np.int32)


_DEFAULTS: Columns = {
    name: np.zeros(0, dtype_of(kind.kind)) for name, kind in DrawRows.kinds.items() if isinstance(kind, Span)
} | {
    "only_bare": False,
    "is_blended": False,
    "model": _number(0),
    "material": _number(looks.UNLIT),
    "color": np.ones((1, 4), np.float32),
    "casts_shadow": np.zeros(1, np.uint8),
    "layers": np.array([ALL_LAYERS], np.uint32),
    "max_distance": np.array([np.inf], np.float32),
}


def sources(world: World, lines: Mesh, scenery: TerrainInstances, has_limits: bool) -> Iterator[Columns]:
    for patches in scenery.sources():
        yield _DEFAULTS | patches | {"is_blended": True}  # Their poses are blended already.
    for visual, ids, transform, parent, visibility, *shapes in world.query(*_VISUALS):
        columns = _placed(world, has_limits, ids, transform, parent, visibility)
        columns.update(model=visual.model, material=visual.material, color=visual.color)
        columns["casts_shadow"] = visual.casts_shadow.view(np.uint8)
        if with_models := np.count_nonzero(visual.model):
            yield columns
        for kind, shape in zip(_SOLIDS, shapes, strict=True):
            if shape is not None and with_models < len(ids):
                yield shape_columns(world, kind, shape, columns, is_outline=False) | {"only_bare": True}
    for sprite, *place in world.query(*_SPRITES):
        columns = _placed(world, has_limits, *place)
        columns.update(
            {name: getattr(sprite, name) for name in ("frame", "size", "anchor", "color", "order")}
        )
        columns.update(
            {name: getattr(sprite, name).view(np.uint8) for name in ("flip_x", "flip_y", "billboard")}
        )
        yield columns | {"model": sprite.image, "material": _number(looks.AS_SPRITE)}
    debug = world.resource(DebugView)
    if debug.shapes or world.query(Wireframe).count():
        yield from _outlines(world, debug.shapes)
    if _update_lines(world, debug, lines):
        pose = {
            name: np.array([getattr(Transform, name)], "f4") for name in ("position", "rotation", "scale")
        }
        yield _DEFAULTS | pose | {"entity": np.array([NO_ENTITY]), "shape": _number(looks.LINES)}


def _placed(world: World, has_limits: bool, ids: Array, transform: Any, parent: Any, limits: Any) -> Columns:
    pose = transform if parent is None else drawn_transform(world, ids)
    columns = _DEFAULTS | {"entity": ids, "is_blended": parent is not None}
    columns.update(position=pose.position, rotation=pose.rotation, scale=pose.scale)
    if parent is not None and has_limits:
        columns["layers"], columns["max_distance"] = inherited_visibility(world, ids)
    elif limits is not None:
        columns.update(layers=limits.layers * limits.visible, max_distance=limits.max_distance)
    return columns


def _outlines(world: World, of_all: bool) -> Iterator[Columns]:
    for kind in SHAPES:
        terms = _READ[kind], Read[Wireframe] | None, *_PLACED[:3]
        for shape, wireframe, ids, transform, parent in world.query(*terms):
            if not of_all and wireframe is None and parent is None:
                continue
            colors = np.tile(np.array(Wireframe.color, np.float32), (len(ids), 1))
            outlined, own_colors = inherited_wireframe(world, ids)
            colors[outlined] = own_colors
            placed = _placed(world, False, ids, transform, parent, None) | {"color": colors}
            columns = shape_columns(world, kind, shape, placed, is_outline=True)
            yield columns | {"shape": (outlined | of_all) * columns["shape"]}


def _update_lines(world: World, debug: DebugView, mesh: Mesh) -> bool:
    """Returns whether there are any."""
    if not (debug.contacts or world.count_pending(Line)):
        return False
    sent = world.pending(Line)
    starts, ends, colors = sent.start, sent.end, sent.color
    if debug.contacts and world.has_resource(ContactCache):
        touching = contacts(world)
        starts = np.concatenate([starts, touching.point])
        ends = np.concatenate([ends, touching.point + touching.normal * debug.normal_length])
        colors = np.concatenate([colors, np.broadcast_to(np.float32(_CONTACT_COLOR), (len(touching), 4))])  # type: ignore[arg-type]
    if not len(starts):
        return False
    positions, colors = np.stack([starts, ends], axis=1).reshape(-1, 3), colors.repeat(2, axis=0)
    if not (np.array_equal(positions, mesh.positions) and np.array_equal(colors, mesh.colors)):
        mesh.update(positions=positions, colors=colors, indices=np.arange(len(positions)).reshape(-1, 2))
    return True
