"""Making the pipelines that a game may come to need, before it is played.

It draws a small world of samples, since some drivers finish compiling a shader only when it is first drawn.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs import World
from serried.ecs.errors import SerriedError
from serried.kernels.progress import CompileProgress
from serried.render.components import Visual, Wireframe
from serried.render.geometry import Impostor
from serried.render.lights import Background, DirectionalLight, PointLight
from serried.render.passes.painter import Painter
from serried.render.sprites import Sprite
from serried.render.texture import CubeTexture, Texture
from serried.systems.collision import Box, Sphere, VoxelShape
from serried.systems.transform.components import Transform
from serried.systems.volumes import SparseVoxels, VoxelKinds

if TYPE_CHECKING:
    from serried.render.scene.looks import Look

_SIZE, _SHADOW_SIZE = (32, 32), 32
_PIXELS = np.full((2, 2, 4), 128, np.uint8)


def _flat_samples() -> list[Any]:
    return [(Sprite(),), (Sprite(Texture(_PIXELS)),), (Box(), Wireframe())]


def _lit_samples() -> list[Any]:
    voxels = SparseVoxels(VoxelKinds(colors=["white", "#fff8"], see_through=[2]))
    voxels[0, 0, 0], voxels[1, 0, 0] = 1, 2
    solids = (Box(),), (Sphere(),)
    tinted = [(*each, Visual(color=color)) for each in solids for color in ("white", "#fff8")]
    return [
        *tinted,
        (Visual(Impostor(1.0)),),
        (Visual(Impostor(1.0), color="#fff8"),),
        (VoxelShape(voxels), Visual()),
    ]


def _samples_of(look: Look) -> list[Any]:
    """Each level of detail, at a size that fits the picture."""
    size = Transform(scale=1 / max(look.radius, 1e-6))
    return [(Visual(level.geometry, look.override), size) for level in look.levels if level.geometry]


def warm_up(painter: Painter, window: int, cameras: list[int]) -> None:
    """For the engine's own looks, and for all that the world holds, in sight or not."""
    painter.paint(_SIZE, window, cameras, wait=False)
    flags, scene = painter.light_flags(), painter.scene
    is_lit = scene.looks.are_any_lit or bool(scene.scenery.volumes)
    samples = [each for look in dict(scene.looks.levels) for each in _samples_of(look)]
    done: set[Any] = painter.gpu.shared("warmed", set)
    if is_first := (setting := (flags, is_lit, painter.samples)) not in done:
        samples += _flat_samples() + (_lit_samples() if is_lit else [])
        done.add(setting)
    world = World(threads=1)
    for components in samples:
        world.spawn(*components)
    world.spawn(DirectionalLight(shadows="SHADOWED" in flags))
    if "SKYBOX" in flags:
        world.set_resource(Background(skybox=CubeTexture([_PIXELS] * 6)))
    small = Painter(world, painter.samples, _SHADOW_SIZE)

    def draw() -> None:
        painter.gpu.read_pixels(small.paint(_SIZE, 0, []).picture, np.uint8, 4)

    with (
        CompileProgress("shaders") as progress,
        contextlib.suppress(SerriedError),
    ):  # Raised when it is really drawn.
        draw()
        if is_lit:
            progress.advance(0.5)
            if is_first:
                progress.attend()
            world.spawn(PointLight(range=100))  # The first lamp in sight changes every lit shader.
            draw()
