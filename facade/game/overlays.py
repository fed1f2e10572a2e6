"""The last step of a tick: entities draw on the overlay, and then the area."""

from __future__ import annotations

import numpy as np

from serried.game.area import Area
from serried.game.entity import Entity
from serried.kernels.maths import rotate
from serried.kernels.records import Array
from serried.render.cameras.camera import view_of
from serried.render.cameras.screen import projected
from serried.render.overlay.graphics import Graphics, set_matrix
from serried.systems.transform.interpolation import drawn_transform

_NUDGE = 0.01


def draw_overlays(area: Area, graphics: Graphics, size: tuple[int, int]) -> None:
    graphics.size, graphics.assets = (area.overlay_width, area.overlay_height), area.world.assets
    graphics.clear()
    drawing = area._roster.drawing()
    frames = _frames(area, [each for each in drawing if each._machine], graphics, size)
    for entity in drawing:
        if not entity._is_marked:
            with graphics.saved():
                entity._call(entity.state, "on_draw", graphics)
        machine = entity._machine
        if machine and machine.state is not None and entity.id in frames and not entity._is_marked:
            with graphics.saved():
                set_matrix(graphics, frames[entity.id])
                machine.call("draw", graphics)
    with graphics.saved():
        area._call("on_draw", graphics)


def _frames(
    area: Area, entities: list[Entity], graphics: Graphics, size: tuple[int, int]
) -> dict[int, Array]:
    """For those in front of the camera, the matrix from their own units to the overlay's."""
    if not entities or (camera := area._main_camera()) is None:
        return {}
    ids = [each.id for each in entities]
    pose, view = drawn_transform(area.world, ids), view_of(area.world, camera, size)
    axes = ((1, 0, 0), (0, -1, 0)) if area.is_2d else ((0, 0, -1), (1, 0, 0))
    origin = pose.position.astype(np.float64)
    points = projected(
        view, np.array([*(origin + rotate(pose.rotation, each) * _NUDGE for each in axes), origin])
    )
    scale, left, top = graphics.placement(size)
    forward, right, place = (points[..., :2] - (left, top)) / scale
    matrices = np.hstack([(forward - place) / _NUDGE, (right - place) / _NUDGE, place]).tolist()
    shown = (points[2, :, 2] > view.near).tolist()
    return {
        each: tuple(matrix) for each, matrix, is_shown in zip(ids, matrices, shown, strict=True) if is_shown
    }
