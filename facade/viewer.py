"""`serried view`: one model, framed, lit and playing a clip."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

import serried as sr
from serried.ecs.errors import Missing, NoDevice, suggest
from serried.kernels.records import Array
from serried.render.renderer import DEFAULT_SIZE

_FOV, _YAW, _PITCH = math.radians(35), 0.6, -0.33
_MARGIN = 1.12
_POSED_VERTICES = 2_000_000  # In all, to find what a clip sweeps through.


def _swept(model: sr.Model, clip: str | None, time: float) -> Array:
    points = model.to_mesh(clip, time).positions
    if clip is None:
        return points
    moments = np.linspace(0, model.clips[clip].duration, min(_POSED_VERTICES // max(len(points), 1), 24))
    return np.vstack([points, *(model.to_mesh(clip, each).positions for each in moments)])


def _stage(world: sr.World, model: sr.Model, points: Array) -> int:
    """The model goes in the unit sphere, whatever its units, so that one camera and one sun serve all."""
    points = points.astype(np.float64) if len(points) else np.zeros((1, 3))
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = float(np.linalg.norm(points - centre, axis=1).max()) or 1.0
    turn = sr.compose(sr.axis_angle((0, 1, 0), _YAW), sr.axis_angle((1, 0, 0), _PITCH))
    x, y, z = sr.rotate(sr.inverse(turn), (points - centre) / radius).T
    across = np.maximum(abs(x) * DEFAULT_SIZE[1] / DEFAULT_SIZE[0], abs(y))
    zoom = max(float((z + across * _MARGIN / math.tan(_FOV / 2)).max()), 1.5)
    world.spawn(
        sr.Camera(_FOV, near=0.01),
        sr.Transform(sr.rotate(turn, (0, 0, zoom)), turn),
        sr.Orbit(yaw=_YAW, pitch=_PITCH, zoom=zoom, walls=0, steered=True),
    )
    key = sr.DirectionalLight(intensity=0.95, shadow_distance=12, cascades=2)
    world.spawn(key, sr.Transform(rotation=sr.look_rotation((-0.2, -0.75, -0.65))))
    fill = sr.DirectionalLight(intensity=0.3, shadows=False)
    world.spawn(fill, sr.Transform(rotation=sr.look_rotation((-0.7, -0.1, 0.7))))
    world.set_resource(sr.AmbientLight(intensity=0.4))
    world.set_resource(sr.Background(color="#3a3f4a"))
    return world.spawn(sr.Visual(model), sr.Transform(-centre / radius, scale=1 / radius))


def _show(world: sr.World, window: sr.Window, shown: int, clips: list[str]) -> None:
    animator: Any = world.get(shown, sr.Animator)

    def obey_keys(devices: sr.Input) -> None:
        if devices.started(sr.Key.ESCAPE):
            window.close()
        if clips and devices.started(sr.Key.SPACE):
            animator.playing = not animator.playing
        if clips and devices.started(sr.Key.TAB):
            sr.play_clip(world, shown, clips[(clips.index(animator.clip) + 1) % len(clips)], fade=0.25)

    def caption(graphics: sr.Graphics) -> None:
        playing = f"{animator.clip}  {animator.time:.2f} s    Tab: next clip    Space: pause    "
        graphics.text(f"{playing if clips else ''}Drag: turn    Wheel: zoom", 8, 8, size=11)

    for plugin in window.input, sr.Cameras(), sr.Animations():
        world.install(plugin)
    world.add_system(obey_keys)
    sr.run(world, window, draw=caption)


def window_or_picture(file: str, screenshot: str | None) -> sr.Window | str:
    """A window, unless a picture was asked for or there is no screen."""
    try:
        return sr.Window(f"{Path(file).name} - Serried") if screenshot is None else screenshot
    except NoDevice as error:
        print(f"No window opened, so here is a picture: {error}")
        return f"{Path(file).stem}-view.png"


def view(file: str, clip: str | None, time: float, screenshot: str | None) -> None:
    model = sr.Assets().models.load("model", file).result()
    clips = list(model.clips)
    if clip is not None and clip not in clips:
        hint = suggest(clip, clips) or f" It has {', '.join(clips) or 'none'}."
        raise Missing(f"{file} has no clip '{clip}'.{hint}")
    clip = clip or next(iter(clips), None)
    duration = model.clips[clip].duration if clip else 0
    time = time % duration if duration and not 0 <= time <= duration else time
    world = sr.World()
    try:
        shown = _stage(world, model, _swept(model, clip, time))
    except sr.SerriedError as error:
        raise type(error)(f"{file}: {error}") from None
    triangles = sum(len(part.mesh.indices) for part in model.parts if part.mesh.indices.shape[1] == 3)
    print(f"{file}: {triangles:,} triangles, {len(model.nodes):,} nodes; clips: {', '.join(clips) or 'none'}")
    if isinstance(place := window_or_picture(file, screenshot), sr.Window):
        world.add(shown, sr.Animator(clip, time))
        return _show(world, place, shown, clips)
    world.add(shown, sr.Animator(clip, time, loop=False))
    sr.Renderer(world).render(DEFAULT_SIZE).save(place)
    print(f"Wrote {place}")
