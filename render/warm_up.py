"""Making the pipelines that a game may come to need, before it is played.

It draws a small world of samples, since some drivers finish compiling a shader only when it is first drawn.
"""

from __future__ import annotations

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs import Read, World
from serried.ecs.errors import SerriedError
from serried.kernels.progress import CompileProgress
from serried.render.cameras.camera import Camera
from serried.render.components import Visual, Wireframe
from serried.render.drawing.painter import FrameRequest, Painter
from serried.render.drawing.pipelines import PassKind
from serried.render.geometry import Impostor
from serried.render.labels import WorldBar
from serried.render.lights import Background, DirectionalLight, EnvironmentLight, PointLight
from serried.render.panorama import Panorama
from serried.render.particles import ParticleEmitter, Particles, ParticleStyle, emit_particles
from serried.render.passes import AmbientOcclusion, Vignette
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
    return [(Sprite(),), (Sprite(Texture(_PIXELS)),), (Box(), Wireframe()), (WorldBar(),)]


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


def _world_like(painter: Painter, kind: PassKind, samples: list[Any]) -> World:
    """One in which a camera sees the samples, by the same kind of pass."""
    world = World(threads=1)
    for components in samples:
        world.spawn(*components)
    world.spawn(DirectionalLight(shadows="SHADOWED" in kind.flags))
    effects = [Vignette()] * kind.is_hdr + [AmbientOcclusion()] * ("OCCLUSION" in kind.flags)
    world.spawn(Transform((0, 0, 6)), Camera(), *effects)
    if "SKYBOX" in kind.flags:
        world.set_resource(Background(skybox=CubeTexture([_PIXELS] * 6)))
    if "ENVIRONMENT" in kind.flags:
        world.set_resource(
            EnvironmentLight(
                painter.world.assets.resolve(painter.world.resource(EnvironmentLight).panorama, Panorama)
            )
        )
    if painter.world.has_resource(Particles):
        world.install(Particles())
        for style in _styles_in(painter.world):
            emit_particles(world, dataclasses.replace(style, bounce=None), 1, (0, 0, 0))
    return world


def _styles_in(world: World) -> list[ParticleStyle]:
    numbers = {
        number
        for (emitter,) in world.query(Read[ParticleEmitter])
        for number in np.unique(emitter.style).tolist()
    }
    usual = [
        ParticleStyle(additive=additive, trail=trail) for additive in (False, True) for trail in (0, 0.1)
    ]
    return [*usual, *(world.assets[number] for number in numbers - {0})]


def warm_up(painter: Painter, window: int) -> None:
    """For the engine's own looks, and for all that the world holds, in sight or not."""
    painter.paint(FrameRequest(_SIZE, window, wait=False))
    kind, scene = painter.screen.frames[-1].kind, painter.scene  # type: ignore[attr-defined]
    is_lit = scene.looks.are_any_lit or bool(scene.scenery.volumes)
    samples = [each for look in dict(scene.looks.levels) for each in _samples_of(look)]
    done: set[Any] = painter.gpu.shared("warmed", set)
    if is_first := (kind, is_lit) not in done:
        samples += _flat_samples() + (_lit_samples() if is_lit else [])
        done.add((kind, is_lit))
    world = _world_like(painter, kind, samples)
    small = Painter(world, kind.samples, _SHADOW_SIZE, 1)

    def draw() -> None:
        painter.gpu.read_pixels(small.paint(FrameRequest(_SIZE)).picture, np.uint8, 4)

    with (
        CompileProgress("shaders") as progress,
        contextlib.suppress(SerriedError),
    ):  # Raised when it is really drawn.
        draw()
        # The first lamp in sight changes every lit shader, as does the first that casts shadows.
        for shadows in [False, True][: is_lit * (1 + painter.lights.any_lamp_casts)]:
            progress.advance(0.5 + 0.25 * shadows)
            if is_first:
                progress.attend()
            world.spawn(PointLight(range=100, shadows=shadows))
            draw()
