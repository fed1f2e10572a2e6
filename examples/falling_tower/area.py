"""The tower and its charges."""

from typing import Any

import numpy as np

import serried as sr
from examples.voxel_world.art import Kind, voxel_kinds

SCALE = 0.5  # Metres to a voxel.
CHARGES = [(4, 3, 4), (4, 3, -4), (5, 3, 0), (-1, 3, 4), (-1, 3, -4), (-4, 1, 0)]


def blast(voxels: sr.Voxels, centre: Any, radius: float) -> None:
    offsets = np.mgrid[-8:9, -8:9, -8:9].reshape(3, -1).T
    points = np.add(centre, offsets[np.linalg.norm(offsets, axis=1) <= radius])
    voxels.set(points[points[:, 1] > 0], 0)


def build() -> sr.SparseVoxels:
    voxels = sr.SparseVoxels(voxel_kinds())
    voxels[-40:70, 0, -40:40] = Kind.GRASS
    voxels[-4:5, 1:36, -4:5] = Kind.BRICK
    voxels[-3:4, 1:35, -3:4] = 0
    voxels[-5:6, 36, -5:6] = Kind.STONE
    voxels.set(
        [(x, 37, z) for x in range(-5, 6, 2) for z in range(-5, 6, 2) if 5 in (abs(x), abs(z))], Kind.STONE
    )
    for y in range(10, 34, 8):
        voxels[-1:2, y : y + 3, 4] = voxels[4, y : y + 3, -1:2] = Kind.GLASS
    return voxels


class Demolition(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        world, self.voxels, self.charges = area.world, build(), list(CHARGES)
        world.install(sr.Physics())
        world.install(sr.Terrains())
        world.spawn(
            sr.Transform(scale=SCALE), sr.Terrain(self.voxels), sr.Crumbling(), sr.Surface(friction=0.8)
        )
        world.subscribe(sr.Crumbled, self.on_crumble)
        area.camera.components.add(
            sr.Orbit(offset=(6, 8, 0), pitch=-0.25, yaw=0.25, zoom=30, walls=0, steered=True)
        )
        world.set_resource(sr.Background(color="#a9cdf2"))
        area.set_timer(0, 6, looping=True)

    def on_crumble(self, piece: sr.Crumbled) -> None:
        print(f"{piece.count:,} voxels came loose")

    def on_timer(self, index: int) -> None:
        if self.charges:
            blast(self.voxels, self.charges.pop(0), 3.6)

    def on_step(self) -> None:
        if self.game.input.started(sr.MouseButton.RIGHT):
            world, keys = self.area.world, self.game.input
            ray = sr.screen_to_ray(world, self.area.camera.id, keys.mouse_position, keys.screen_size)
            hits = sr.raycast(world, [ray[0]], [ray[1]])
            if np.isfinite(hits.distance[0]):
                pose = sr.world_transform(world, hits.entity[0])
                local = sr.rotate(sr.inverse(pose.rotation), hits.point[0] - pose.position) / SCALE
                data = world.get(hits.entity[0], sr.Terrain).data
                blast(world.assets.resolve(data, sr.Voxels), np.floor(local), 3)
