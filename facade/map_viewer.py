"""`serried view`, for a Tiled or LDtk map."""

from __future__ import annotations

import dataclasses

import numpy as np

import serried as sr
from serried.kernels.records import Array
from serried.render.renderer import DEFAULT_SIZE
from serried.render.tiles.components import assets_of
from serried.render.tiles.grid import NUMBER_MASK, corners_of
from serried.viewer import window_or_picture

_LONGEST_SIDE = 4096
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2
_MARK = 4  # Pixels, for an object that is a point.


def _in_world(world: sr.World, entity: int, points: Array) -> Array:
    pose, local = sr.world_transform(world, entity), np.column_stack([points, np.zeros(len(points))])
    return np.asarray(sr.rotate(pose.rotation, local * np.asarray(pose.scale))) + np.asarray(pose.position)


def _extent(world: sr.World, level: sr.Level) -> tuple[Array, Array]:
    """The map's own rectangle, and any tiles that stand out of it."""
    points = [np.reshape(level.bounds, (2, 2))]
    for layer in world.query(sr.TileLayer, sr.MapObject).ids().tolist():
        grid, tileset, _ = assets_of(world, layer)
        numbers = grid.tiles & NUMBER_MASK
        if len((places := np.nonzero((numbers > 0) & (numbers <= len(tileset))))[0]):
            sizes, offsets = (each[numbers[places] - 1] for each in (tileset.sizes, tileset.offsets))
            corners = corners_of(grid, places[-1] + grid.first[0], places[-2] + grid.first[1])
            feet = corners + offsets + (0, grid.cell_size[1])
            box = np.array([(feet - sizes * (0, 1)).min(axis=0), (feet + sizes * (1, 0)).max(axis=0)])
            points.append(_in_world(world, layer, box * (1, -1))[:, :2])
    low, high = np.floor(np.vstack(points).min(axis=0)), np.ceil(np.vstack(points).max(axis=0))
    return low, np.maximum(high, low + 1)


def _outlines(world: sr.World, level: sr.Level) -> Array:
    """Lines around the objects that have no picture."""
    ids, lines = level.entities, [np.zeros((0, 2, 3))]
    pictured = world.query(sr.TileLayer, sr.Parent).ids()
    is_bare = ~np.isin(ids, world.read(pictured, sr.Parent).entity) & world.has(ids, sr.MapObject)
    for cls in sr.Sprite, sr.TileLayer, sr.Visibility:
        is_bare &= ~world.has(ids, cls)
    for entity in ids[is_bare].tolist():
        own = world.read(entity, sr.MapObject)
        points = (
            np.array(own.points + own.points[: own.closed])
            if own.points
            else _SQUARE * np.maximum(own.size, _MARK)
        )
        corners = np.add(_in_world(world, entity, points), (0, 0, 1))
        lines.append(np.stack([corners[:-1], corners[1:]], axis=1))
    return np.concatenate(lines)


def _show(world: sr.World, window: sr.Window, camera: int) -> None:
    lens, pose = world.get(camera, sr.Camera), world.get(camera, sr.Transform)

    last = np.zeros(2)

    def obey(devices: sr.Input) -> None:
        if devices.started(sr.Key.ESCAPE):
            window.close()
        lens.height = min(max(lens.height * 0.85**devices.wheel.y, 8), 1e6)
        if devices.down(sr.MouseButton.LEFT) and not devices.started(sr.MouseButton.LEFT):
            x, y = (devices.mouse_position - last) * lens.height / max(devices.screen_size[1], 1)
            pose.position += (-x, y, 0)
        last[:] = devices.mouse_position

    for plugin in window.input, sr.Animations():
        world.install(plugin)
    world.add_system(obey)
    sr.run(world, window, draw=lambda graphics: graphics.text("Drag: move    Wheel: zoom", 8, 8, size=11))


def view(file: str, options: sr.MapOptions, time: float, screenshot: str | None) -> None:
    world = sr.World()
    level = sr.Level(world, file, options=dataclasses.replace(options, pixels_per_unit=1))
    (low, high), lines = _extent(world, level), _outlines(world, level)
    layers, objects = world.query(sr.TileLayer, sr.MapObject).count(), world.query(sr.MapObject).count()
    across, down = high - low
    print(f"{file}: {across:,.0f} x {down:,.0f} pixels, {layers:,} layers, {objects - layers:,} objects")

    def outline() -> None:
        world.send(sr.Line(lines[:, 0], lines[:, 1], "#ffd23f"), count=len(lines))

    if len(lines):
        world.add_system(outline)
    world.set_resource(sr.Background(color=level.background or "#3a3f4a"))
    height = max(down, across * DEFAULT_SIZE[1] / DEFAULT_SIZE[0])
    lens = sr.Camera(orthographic=True, height=height, tone_mapping=sr.ToneMapping.NONE)
    camera = world.spawn(sr.Transform((*(low + high) / 2, 10)), lens)
    if isinstance(place := window_or_picture(file, screenshot), sr.Window):
        level.watch()
        return _show(world, place, camera)
    world.write(camera, sr.Camera(height=down))
    world.write(world.query(sr.TileLayer).ids(), sr.TileLayer(parallax=1))
    world.install(sr.Animations())
    world.step(max(time, 0))
    width, height = np.ceil((high - low) * min(_LONGEST_SIDE / (high - low).max(), 1)).astype(int).tolist()
    sr.Renderer(world, samples=1).render((width, height)).save(place)
    print(f"Wrote {place}")
