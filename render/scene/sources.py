"""From a world's tables to the columns that the gathering kernels take."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Parent, Read, World
from serried.ecs.plugin import Table, schema_of
from serried.kernels.records import Array, Span, dtype_of
from serried.render.animation.animator import Animator
from serried.render.components import DebugView, Line, Visibility, Visual, Wireframe
from serried.render.mesh import Mesh
from serried.render.scene import looks
from serried.render.scene.inheritance import inherited_color, inherited_visibility
from serried.render.scene.instances import DrawRows
from serried.render.scene.shape_looks import Columns, shape_columns
from serried.render.sprites import Sprite
from serried.render.voxels.scenery import TerrainInstances
from serried.systems.collision import HeightShape, VoxelShape
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.contacts.cache import ContactCache
from serried.systems.collision.contacts.events import contacts
from serried.systems.collision.shapes.kinds import SHAPES
from serried.systems.terrain.components import Terrain
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import drawn_transform

SOLIDS = [kind for kind in SHAPES if kind not in (HeightShape, VoxelShape)]  # Terrain draws those two.
_READ: Any = Read  # For classes that a type checker cannot know.
_CONTACT_COLOR = 1.0, 0.25, 0.2, 1.0


def _number(value: int) -> Array:
    return np.array([value], np.int32)


_DEFAULTS: Columns = {
    name: np.zeros(0, dtype_of(kind.kind)) for name, kind in DrawRows.kinds.items() if isinstance(kind, Span)
} | {
    "only_bare": False,
    "is_blended": False,
    "is_animated": False,
    "hidden": np.zeros(1, np.uint8),
    "model": _number(0),
    "material": _number(looks.UNLIT),
    "color": np.ones((1, 4), np.float32),
    "casts_shadow": np.zeros(1, np.uint8),
    "layers": np.array([ALL_LAYERS], np.uint32),
    "max_distance": np.array([np.inf], np.float32),
}
del _DEFAULTS["stamps"]


class TableColumns:
    """One component's columns in a table, as attributes."""

    def __init__(self, table: Table, cls: type) -> None:
        self._table, self._fields = table, table.by_class[cls].by_name

    def __getattr__(self, name: str) -> Array:
        return self._table.expose(self._fields[name])


def hidden_in(world: World, table: Table, *classes: type) -> Array:
    """By row, or one for all: whether any of these components is disabled."""
    hidden = _DEFAULTS["hidden"]
    for cls in classes if world.tables.disabled else ():
        if table.by_class[cls] in world.tables.disabled:
            hidden = hidden | ~world.is_enabled(table.ids, cls)
    return hidden


def placement(world: World, table: Table, earlier: Columns | None = None, stale: Array = None) -> Columns:
    """The columns that place a table's entities. Given `earlier` ones, only `stale` rows are worked out."""
    ids, is_child = table.ids, Parent in table.by_class
    columns: Columns = _DEFAULTS | {
        "entity": ids,
        "is_blended": is_child,
        "is_animated": Animator in table.by_class,
    }
    has_limits = Visibility in table.by_class or (is_child and world.query(Visibility).may_match())
    if not is_child and not (has_limits and schema_of(Visibility) in world.tables.disabled):
        pose = TableColumns(table, Transform)
        columns.update(position=pose.position, rotation=pose.rotation, scale=pose.scale)
        if has_limits:
            limits = TableColumns(table, Visibility)
            columns.update(layers=limits.layers * limits.visible, max_distance=limits.max_distance)
        return columns
    names = "position", "rotation", "scale", *(("layers", "max_distance") if has_limits else ())
    is_partial = earlier is not None and earlier.get("worked_out") == names
    chosen = ids[stale] if is_partial else ids
    drawn = drawn_transform(world, chosen)
    values = drawn.position, drawn.rotation, drawn.scale
    for name, value in zip(
        names, (*values, *(inherited_visibility(world, chosen) if has_limits else ())), strict=True
    ):
        columns[name] = earlier[name] if earlier and is_partial else value
        if is_partial:
            columns[name][stale] = value
    return columns | {"is_blended": True, "worked_out": names}


def sources_in(world: World, table: Table, placed: Columns) -> dict[type, Columns]:
    """By the component that they show."""
    found: dict[type, Columns] = {}
    if Visual in table.by_class:
        visual = TableColumns(table, Visual)
        columns = placed | {"model": visual.model, "material": visual.material, "color": visual.color}
        columns["casts_shadow"] = visual.casts_shadow.view(np.uint8)
        shapes = [kind for kind in SOLIDS if kind in table.by_class]
        if with_models := np.count_nonzero(visual.model):
            found[Visual] = columns | {"hidden": hidden_in(world, table, Transform, Visual)}
        for kind in shapes if with_models < table.count else ():
            found[kind] = shape_columns(world, kind, TableColumns(table, kind), columns, is_outline=False)
            found[kind].update(only_bare=True, hidden=hidden_in(world, table, Transform, Visual, kind))
    if Sprite in table.by_class:
        sprite = TableColumns(table, Sprite)
        columns = found[Sprite] = placed | {"model": sprite.image, "material": _number(looks.AS_SPRITE)}
        columns |= {name: getattr(sprite, name) for name in ("frame", "size", "anchor", "color", "order")}
        columns |= {name: getattr(sprite, name).view(np.uint8) for name in ("flip_x", "flip_y", "billboard")}
        columns["hidden"] = hidden_in(world, table, Transform, Sprite)
    return found


def loose_test(world: World, scenery: TerrainInstances) -> Callable[[], object]:
    """A quick way to tell that `loose_sources` would give nothing, as in most frames."""
    kinds, debug = (Terrain, HeightShape, VoxelShape, Wireframe), world.resource(DebugView)
    holders, tables = world.tables.matching(lambda t: not t.by_class.keys().isdisjoint(kinds)), world.tables
    return lambda: (
        holders()
        or scenery.volumes
        or debug.shapes
        or debug.contacts
        or (tables.has_messages and world.count_pending(Line))
    )


def loose_sources(world: World, lines: Mesh, scenery: TerrainInstances) -> Iterator[Columns]:
    """What is not a table's rows: the patches of heightmaps, and debug drawings."""
    for patches in scenery.sources():
        yield _DEFAULTS | patches | {"is_blended": True}  # Their poses are blended already.
    debug = world.resource(DebugView)
    if debug.shapes or world.query(Wireframe).may_match():
        yield from _outlines(world, debug.shapes)
    if _update_lines(world, debug, lines):
        pose = {
            name: np.array([getattr(Transform, name)], "f4") for name in ("position", "rotation", "scale")
        }
        yield _DEFAULTS | pose | {"entity": np.array([NO_ENTITY]), "shape": _number(looks.LINES)}


def _outlines(world: World, of_all: bool) -> Iterator[Columns]:
    for kind in SHAPES:
        terms = _READ[kind], Read[Wireframe] | None, EntityId, Read[Transform], Read[Parent] | None
        for shape, wireframe, ids, transform, parent in world.query(*terms):
            if not of_all and wireframe is None and parent is None:
                continue
            colors = np.tile(np.array(Wireframe.color, np.float32), (len(ids), 1))
            outlined, own_colors = inherited_color(world, ids, Wireframe)
            colors[outlined] = own_colors
            pose = transform if parent is None else drawn_transform(world, ids)
            placed = _DEFAULTS | {"entity": ids, "is_blended": parent is not None, "color": colors}
            placed.update(position=pose.position, rotation=pose.rotation, scale=pose.scale)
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
