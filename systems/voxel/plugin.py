"""The `VoxelWorld` plugin, and its systems."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from serried.ecs import NO_ENTITY, EntityId, Parent, Read, Stage, Time, World, checks, entity_name, system
from serried.ecs.errors import InvalidState, InvalidValue
from serried.ecs.plugin import NotPlainData
from serried.kernels.records import Array
from serried.systems.collision.shapes.voxels import VoxelShape
from serried.systems.input.input import Input
from serried.systems.terrain.components import Terrain
from serried.systems.terrain.plugin import Terrains
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform
from serried.systems.volumes.volume import Volume
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.bodies import move_boxes
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.components import MAX_DISTANCE, RenderDistance, VoxelBody, VoxelSettings
from serried.systems.voxel.player import VoxelPlayer, bind_actions, look_and_act, steer
from serried.systems.voxel.stranding import hasten_ground, hold_stranded
from serried.systems.voxel.streaming import Streamer, Viewer
from serried.systems.voxel.sweep import MAX_POSITION
from serried.systems.voxel.workers import Workers

_VIEWERS = EntityId, Read[Transform], Read[RenderDistance], Read[Parent] | None


def _bind_early(world: World, players: Array) -> None:
    """Before the first step, by when a network game has listed the actions that travel."""
    if len(players) and world.has_resource(Input):
        bind_actions(world.resource(Input))


class VoxelWorld:
    """The plugin that makes some voxels a world's ground: it streams chunks, and moves each `VoxelBody`.

    It is a resource too. `workers` is the number of threads that make and mesh chunks, by default one
    fewer than the world's. With 0, a step waits for every chunk that it wants, so that even far rays do not
    depend on timing. A save holds all the edits, unless they are in a folder and take over `save_limit`
    bytes there; it then refers to the folder. With None there is no limit.

    >>> world, ground = sr.World(), sr.SparseVoxels()
    >>> ground[-4:4, -1, -4:4] = 1
    >>> world.install(sr.VoxelWorld(ground))
    >>> box = world.spawn(sr.Transform(position=(0, 3, 0)), sr.VoxelBody(half_extents=0.5))
    >>> world.step(1.0)
    >>> world.get(box, sr.Transform).position.y, world.get(box, sr.VoxelBody).grounded
    (0.5, True)
    """

    def __init__(
        self,
        voxels: Voxels,
        *,
        gravity: Any = VoxelSettings.gravity,
        workers: int | None = None,
        save_limit: int | None = 8 << 20,
    ) -> None:
        self.voxels: Any = checks.instance("a VoxelWorld's voxels", voxels, Voxels)
        self.entity: int = NO_ENTITY  # The `Terrain` that holds them, once it is installed.
        self._settings = VoxelSettings(gravity=gravity)
        self._count = None if workers is None else checks.whole_number("workers", workers, 0, 256)
        self._save_limit = (
            math.inf if save_limit is None else checks.whole_number("save_limit", save_limit, 0, 1 << 62)
        )
        self._world: World | None = None
        self._streamer: Streamer | None = None

    def __repr__(self) -> str:
        return f"VoxelWorld({self.voxels!r})"

    def __saved_as__(self) -> tuple[dict[str, Any], None]:
        """For a saved game: empty voxels of the same kind. The edits and the gravity are the world's."""
        if getattr(self.voxels, "folder", None) is not None:  # A file must not choose where to write.
            raise NotPlainData("one whose chunks have a folder")
        empty = dataclasses.replace(self.voxels, kinds=dataclasses.replace(self.voxels.kinds))
        limit = None if self._save_limit == math.inf else self._save_limit
        return {"voxels": empty, "workers": self._count, "save_limit": limit}, None

    def install(self, world: World) -> None:
        if self.voxels.name == "voxel world":
            raise InvalidState("these voxels are already the ground of a world")
        world.set_resource(self._settings)
        world.set_resource(self)
        self._world = world
        self._workers = Workers(max(world.thread_pool.threads - 1, 1) if self._count is None else self._count)
        world.assets.adopt("voxel world", self.voxels)
        if isinstance(self.voxels, Chunks):
            self._streamer = Streamer(self.voxels, self._workers)
            world.add_system(stream_chunks)
        for each in steer_voxel_players, move_voxel_bodies, use_voxel_players:
            world.add_system(each)
        if not world.has_plugin(Terrains):
            world.install(Terrains())
        self.entity = world.spawn(Terrain(self.voxels), VoxelShape(self.voxels))
        world.hooks.after_restore.append(self._find_entity)
        world.on_add(VoxelPlayer, _bind_early)
        _bind_early(world, world.query(VoxelPlayer).ids())

    def _find_entity(self) -> None:
        """A save may come from a program that spawned things in another order."""
        assert self._world is not None
        number = self._world.assets.number_of(self.voxels, Volume)
        tables = self._world.query(EntityId, Read[Terrain])
        holders = [entity for ids, terrain in tables for entity in ids[terrain.data == number].tolist()]
        if holders and self.entity not in holders:
            self.entity = min(holders)

    def wait(self) -> None:
        """Return once every chunk within a render distance is loaded, as behind a loading screen."""
        if self._world is None:
            raise InvalidState("install the VoxelWorld first")
        if self._streamer:
            self._streamer.update(self._viewers(self._world), wait=True)

    def _viewers(self, world: World) -> list[Viewer]:
        viewers, size = set(), self.voxels.size
        for ids, transform, reach, parent in world.query(*_VIEWERS):
            positions = (transform if parent is None else world_transform(world, ids)).position.tolist()
            for entity, (x, y, z), distance in zip(
                ids.tolist(), positions, reach.chunks.tolist(), strict=True
            ):
                if not (abs(x) <= MAX_POSITION and abs(z) <= MAX_POSITION):
                    raise InvalidValue(
                        f"entity {entity_name(entity)} has a RenderDistance, so it must be within "
                        f"{MAX_POSITION:g} of the origin, and it is at {x, y, z}"
                    )
                viewers.add((int(x // size), int(z // size), min(max(distance, 0), MAX_DISTANCE)))
        return sorted(viewers)

    def _loaded(self, is_snapshot: bool) -> dict[str, Array]:
        assert self._world is not None and self._streamer is not None
        has_viewers = self._world.query(RenderDistance).count() > 0
        return self._streamer.state(has_viewers=has_viewers, is_snapshot=is_snapshot)

    def save_state(self) -> dict[str, Array]:
        if self._streamer is None:
            return self.voxels.save_state()
        return self.voxels._saved.for_save(self._save_limit) | self._loaded(is_snapshot=False)

    def snapshot_state(self) -> dict[str, Array]:
        """The edits, and just which chunks are in memory."""
        if self._streamer is None:
            return self.voxels.save_state()
        return self.voxels.snapshot_state() | self._loaded(is_snapshot=True)

    def hash_state(self) -> dict[str, Array]:
        """To read a chunk brings it into memory, and must not change the hash."""
        return self.voxels.hash_state() if self._streamer else self.voxels.save_state()

    def load_state(self, state: dict[str, Array]) -> None:
        if state:
            loaded = self._streamer.checked(state) if self._streamer else []
            self.voxels.load_state(state)
            if self._streamer and loaded:
                self._streamer.restore(*loaded)


def _players(world: World) -> list[int]:
    return sorted(entity for ids, _ in world.query(EntityId, Read[VoxelPlayer]) for entity in ids.tolist())


@system(stage=Stage.PHYSICS - 2)
def stream_chunks(world: World, ground: VoxelWorld, settings: VoxelSettings, time: Time) -> None:
    assert ground._streamer is not None
    ground._streamer.update(ground._viewers(world), wait=False)
    hold_stranded(world, ground.voxels)
    if ground.voxels._coming:
        hasten_ground(world, ground.voxels, settings.gravity, time.dt)


@system(stage=Stage.PRE_UPDATE)
def steer_voxel_players(world: World, devices: Input | None, settings: VoxelSettings, time: Time) -> None:
    if devices is not None:
        for entity in _players(world):
            steer(world, entity, devices, -settings.gravity.y, time.dt)


@system(stage=Stage.PHYSICS)
def move_voxel_bodies(world: World, ground: VoxelWorld, settings: VoxelSettings, time: Time) -> None:
    if time.dt > 1e-9 and world.query(VoxelBody).count():
        move_boxes(world, ground.voxels, settings.gravity, time.dt)


@system(stage=Stage.PHYSICS, after=move_voxel_bodies)
def use_voxel_players(world: World, ground: VoxelWorld, devices: Input | None, time: Time) -> None:
    for entity in _players(world):
        look_and_act(world, entity, ground.voxels, devices, time.dt)


def workers_of(plugin: VoxelWorld) -> Workers:
    """For the renderer, as is the next."""
    return plugin._workers


def viewers_of(plugin: VoxelWorld) -> Any:
    """Those that chunks are streamed around; None if the voxels are not streamed."""
    return plugin._streamer and plugin._streamer.viewers
