"""A world's particles on the GPU: one draw for each style, and an upload of what was born since the
last frame.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import Time, World
from serried.render.drawing import layouts
from serried.render.drawing.buffers import Mirror
from serried.render.drawing.commands import PassCommands
from serried.render.drawing.pipelines import PICTURE, PassKind, plain_pipeline
from serried.render.gpu import Gpu
from serried.render.particles.plugin import Particles
from serried.render.particles.pools import TICKS, Pool
from serried.render.particles.style import MAX_KEYS, ParticleStyle
from serried.render.sprites import texture_and_frames
from serried.systems.colors import to_linear
from serried.systems.transform.interpolation import Interpolation

_TRAIL_SEGMENTS = 6  # As in particles.wgsl.


class ParticleCloud:
    def __init__(self, gpu: Gpu, pool: Pool) -> None:
        self._gpu, self._pool = gpu, pool
        self._particles, self._rows = Mirror(gpu, "the particles"), Mirror(gpu, "a style of particles")
        self._numbers = Mirror(gpu, "the particles' clock", "UNIFORM")
        self._sent, self._versions = (-1, 0), dict[str, Any]()
        self._groups: dict[Any, Any] = {}
        self._texture: Any = None

    def update(self, now: int) -> None:
        pool, style, ring = self._pool, self._pool.style, self._pool.ring.particles
        self.position, self.order, self.count = pool.position, style.order, pool.tail - pool.head
        is_new = self._particles.fit(ring.nbytes) or self._sent[0] != pool.rewrites
        first = pool.head if is_new else max(self._sent[1], pool.head)
        start, count = first & (len(ring) - 1), pool.tail - first
        for begin, end in (start, min(start + count, len(ring))), (0, start + count - len(ring)):
            if end > begin:
                self._gpu.write(self._particles.buffer, ring[begin:end].view(np.uint8), begin * ring.itemsize)
        self._sent = pool.rewrites, pool.tail
        self._numbers.send(
            np.array([now & 0xFFFFFFFF, pool.head & (len(ring) - 1), len(ring) - 1, 0], np.uint32)
        )
        self._texture, frames = (
            texture_and_frames(style.image) if style.image else (None, np.array([[0, 0, 1, 1]]))
        )
        versions = {"style": style.version, "image": style.image and style.image.version}
        if versions != self._versions:
            self._rows.send(_style_rows(style, frames, self._texture.size if self._texture else (1, 1)))
            self._versions = versions

    def record(self, into: PassCommands, kind: PassKind, depth: Any) -> None:
        if kind.output != PICTURE:
            return
        gpu, style, texture = self._gpu, self._pool.style, self._texture
        image = gpu.sampled(texture, is_2d=True) if texture else layouts.blank_map(gpu)
        buffers = self._numbers.buffer, self._particles.buffer, self._rows.buffer
        if (bound := (*buffers, *image, depth or layouts.blank_surfaces(gpu))) not in self._groups:
            self._groups = dict(list(self._groups.items())[-8:])  # One for each camera's depth.
            self._groups[bound] = gpu.bind(layouts.group_layout(gpu, layouts.BILLBOARDS), *bound)
        into.set_pipeline(particle_pipeline(gpu, style, kind))
        into.set_bind_group(1, self._groups[bound])
        into.draw(self.count * 6 * (_TRAIL_SEGMENTS if style.trail else 1))


def particle_pipeline(gpu: Gpu, style: ParticleStyle, kind: PassKind) -> Any:
    wanted = {"TRAIL": style.trail, "IMAGE": style.image, "SOFT": style.softness, "ADD": style.additive}
    flags = (name for name, is_wanted in wanted.items() if is_wanted)
    return plain_pipeline(gpu, "particles.wgsl", kind, "ADD" if style.additive else "BLEND", *flags)


def _style_rows(style: ParticleStyle, frames: Any, size: tuple[int, int]) -> Any:
    """`Style` of particles.wgsl."""
    rows = np.zeros((4 + 2 * MAX_KEYS + len(frames), 4), np.float32)
    rows[0], rows[1] = (*style.gravity, style.drag), (*style.spin, style.trail, style.softness)
    rows[2], rows[3, 0] = (
        (len(style.sizes), len(style.colors), len(frames), style.random_frame),
        style.brightness,
    )
    rows[3, 1:3] = size
    rows[4 : 4 + len(style.sizes), 0] = style.sizes
    rows[4 + MAX_KEYS :][: len(style.colors)] = to_linear(style.colors)
    rows[4 + 2 * MAX_KEYS :] = frames
    return rows


class ParticleLayer:
    def __init__(self, gpu: Gpu, world: World) -> None:
        self._gpu, self._world, self._by_pool = gpu, world, dict[Pool, ParticleCloud]()
        self.clouds: list[ParticleCloud] = []
        self.are_any_soft = False

    def update(self) -> None:
        world = self._world
        if not world.has_resource(Particles) or not (
            (plugin := world.resource(Particles))._pools or self.clouds
        ):
            return
        known, pools = self._by_pool, plugin._pools.values()
        self._by_pool = {pool: known.get(pool) or ParticleCloud(self._gpu, pool) for pool in pools}
        self.clouds, self.are_any_soft = (
            list(self._by_pool.values()),
            any(pool.style.softness for pool in pools),
        )
        seconds = plugin._seconds - Interpolation.of(world).past(world).lag * world.resource(Time).dt
        for cloud in self.clouds:
            cloud.update(round(seconds * TICKS))
