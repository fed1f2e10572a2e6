"""A world's tile layers on the GPU."""

from __future__ import annotations

from typing import Any

from serried.ecs import World
from serried.render.gpu import Gpu
from serried.render.scene.changes import Changes

WATCHED: tuple[type, ...] = ()


class TileDraws:
    def __init__(self, gpu: Gpu, world: World, changes: Changes) -> None:
        self.clouds: list[Any] = []

    def update(self) -> None:
        pass

    def spheres(self) -> list[Any]:
        """Pairs of centres and radii, of spheres around what is shown."""
        return []
