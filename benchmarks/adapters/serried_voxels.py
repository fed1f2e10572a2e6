"""Serried's side of the voxel workloads."""

import contextlib
import time
from typing import Any

import numpy as np

import serried as sr
from benchmarks.scenes import DT, Array
from benchmarks.trial import Answer, Trial
from serried.systems.voxel.mesher import Mesher, Quads, unpacked
from serried.systems.voxel.meshes import Meshes

SIZE, HEIGHT = 32, 128


def voxel_mesh(ids: Array) -> Trial:
    chunks = sr.Chunks(None, len(ids), len(ids))
    chunks[tuple(slice(0, side) for side in ids.shape)] = ids
    mesher = Mesher(chunks._blocks, chunks._blocks.shape)

    def answer(quads: Quads) -> Answer:
        faces = unpacked(quads.opaque)
        return {
            "areas": np.bincount(faces.face, faces.extent.prod(axis=1)),
            "triangles": np.array(2 * len(faces.id)),
        }

    return Trial.of_query(lambda: mesher.mesh(*mesher.piece((0, 0, 0))), answer)


class Landscape:
    """Hills from a NumPy generator, around one viewer."""

    def __init__(self, seed: int, threads: int, distance: int) -> None:
        self._noise = sr.Noise(seed, scale=90, octaves=4)
        self.world, self.chunks = sr.World(threads=threads), sr.Chunks(self._generate, SIZE, HEIGHT)
        self.world.install(ground := sr.VoxelWorld(self.chunks))
        self._ground, self._viewer = ground, self.world.spawn(sr.RenderDistance(distance))
        self._streaming = self.world.systems["stream_chunks"]
        self._painter: Any = None
        self._meshes: Any = None

    def heights(self, x: Array, z: Array) -> Array:
        return (60 + 45 * self._noise(x, z)).astype(np.int8)

    def _generate(self, cells: Array, x: int, z: int) -> None:
        along = np.arange(SIZE)
        ground = self.heights(along + x * SIZE, along[:, None, None] + z * SIZE)
        depth = ground - np.arange(HEIGHT, dtype=np.int8)[:, None]
        voxels = cells.reshape(depth.shape)
        for layer in 0, 1, 4:
            voxels += (depth > layer).view(np.uint8)

    def show(self) -> None:
        """From now on, frames mesh the chunks and upload them. With no adapter they only mesh them."""
        with contextlib.suppress(sr.SerriedError):
            self._painter = sr.Renderer(self.world)._painter
        self._meshes = None if self._painter else Meshes(self.chunks, self._ground._workers)

    def frame(self, x: float, wait: bool = False) -> float:
        """A step, and all that a frame does for chunks but draw them: a software adapter would take both
        cores for that. It returns the seconds spent on loading, unloading, meshing and uploading.
        """
        self.world.write(self._viewer, sr.Transform(position=(x, 100, x / 3)))
        self.world.step(DT)
        if wait:
            self._ground.wait()
        before = time.perf_counter()
        (self._painter.update_scene if self._painter else self._meshes.update)(wait)
        spent = time.perf_counter() - before + self._streaming.last_seconds
        if self._painter:
            self._painter.gpu.queue.submit([])
        return spent

    def shown(self) -> int:
        return len(
            next(iter(self._painter.voxels._residents.values())).rows if self._painter else self._meshes._made
        )


def voxel_bodies(count: int, seed: int, threads: int) -> Trial:
    """A crowd that walks over the hills, and turns a right angle every half second."""
    land, rng, side = Landscape(seed, threads, 0), np.random.default_rng(seed), 16 * SIZE
    world = land.world
    world.despawn(land._viewer)
    land.chunks.load((0, 0), (16, 16))
    x, z = rng.uniform(8, side - 8, (2, count))
    start, velocity = np.column_stack([x, land.heights(x, z) + 3.0, z]), rng.normal(0, 3, (count, 3))
    ids = world.spawn_batch(
        count, sr.Transform(position=start), sr.VoxelBody(velocity=velocity, step_height=1)
    )

    def steer() -> None:
        way = velocity[:, ::2] @ np.linalg.matrix_power([[0, 1], [-1, 0]], world.resource(sr.Time).step // 30)
        for (body,) in world.query(sr.VoxelBody):
            body.velocity[:, ::2] = way

    def answer() -> Answer:
        position = world.read(ids, sr.Transform).position
        corners = position[:, None] + (np.indices((2, 3, 2)).reshape(3, -1).T - [0.5, 1, 0.5]) * (
            0.799,
            0.899,
            0.799,
        )
        return {
            "inside": np.array(np.count_nonzero(land.chunks.get(corners.reshape(-1, 3)))),
            "grounded": np.array(world.read(ids, sr.VoxelBody).grounded).mean(),
            "moved": np.linalg.norm((position - start)[:, ::2], axis=1).mean(),
        }

    return Trial(lambda: world.step(DT), answer, steer)
