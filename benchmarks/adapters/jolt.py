"""Jolt, through `culverin`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import culverin
import numpy as np

from benchmarks.scenes import DT, RADIUS, Array, Rays, Room
from benchmarks.trial import Answer, Trial
from benchmarks.workloads import stacks

# The first two fields of each record that `raycast_batch` returns. Handle 0 is a miss.
HIT = np.dtype({"names": ["handle", "fraction"], "formats": ["u8", "f4"], "itemsize": 48})


def _room(room: Room, threads: int) -> tuple[Any, dict[str, float]]:
    count = len(room.position)
    world = _world(count, room.gravity, threads)
    surface = {"friction": room.friction, "restitution": room.restitution}
    for centre, half in room.walls():
        world.create_body(
            pos=centre, size=half, shape=culverin.SHAPE_BOX, motion=culverin.MOTION_STATIC, **surface
        )
    return world, surface


def simulation(room: Room, threads: int) -> Trial:
    world, surface = _room(room, threads)
    handles = [
        world.create_body(pos=tuple(position), size=RADIUS, shape=culverin.SHAPE_SPHERE, mass=1.0, **surface)
        for position in room.position.tolist()
    ]
    return _stepping(world, handles, room)


def tumbling(heap: stacks.Heap, threads: int) -> Trial:
    world, surface = _room(heap.room, threads)
    shapes = (
        {"shape": culverin.SHAPE_SPHERE, "size": stacks.SPHERE_RADIUS},
        {"shape": culverin.SHAPE_CAPSULE, "size": (stacks.CAPSULE_HALF_HEIGHT, stacks.CAPSULE_RADIUS)},
        {"shape": culverin.SHAPE_BOX, "size": (stacks.BOX_HALF,) * 3},
    )
    placed = zip(heap.room.position.tolist(), heap.rotation.tolist(), heap.kind, strict=True)
    handles = [
        world.create_body(pos=tuple(position), rot=tuple(rotation), mass=1.0, **shapes[kind], **surface)
        for position, rotation, kind in placed
    ]
    return _stepping(world, handles, heap.room)


def _stepping(world: Any, handles: list[int], room: Room) -> Trial:
    world.step(0.0)  # inserts the bodies and optimises the broad phase
    for handle, velocity in zip(handles, room.velocity.tolist(), strict=True):
        world.set_linear_velocity(handle, *velocity)
    rows = np.array([world.get_index(handle) for handle in handles])

    def wake_sleepers() -> None:
        # The binding cannot forbid sleep, and a sleeping body would cost nothing.
        awake = np.frombuffer(world.get_active_indices(), np.uint32)
        for sleeper in np.flatnonzero(~np.isin(rows, awake)):
            world.activate(handles[sleeper])

    def state() -> Answer:
        real = np.float64 if culverin.USE_DOUBLE_PRECISION else np.float32
        return {
            "position": np.frombuffer(world.positions, real).reshape(-1, 4)[rows, :3],
            "rotation": np.frombuffer(world.rotations, np.float32).reshape(-1, 4)[rows],
            "velocity": np.frombuffer(world.velocities, np.float32).reshape(-1, 4)[rows, :3],
        }

    return Trial(lambda: world.step(DT), state, prepare=wake_sleepers)


def rays(scene: Rays, threads: int) -> Trial:
    world = _world(len(scene.centre), 0.0, threads)
    for centre in scene.centre.tolist():
        world.create_body(
            pos=tuple(centre), size=RADIUS, shape=culverin.SHAPE_SPHERE, motion=culverin.MOTION_STATIC
        )
    world.step(0.0)
    origins, directions = np.array_split(scene.origin, threads), np.array_split(scene.direction, threads)
    # A batch runs on one thread but releases the GIL, so each thread takes a share of the rays.
    pool = ThreadPoolExecutor(threads)

    def cast(origin: Array, direction: Array) -> bytes:
        return bytes(world.raycast_batch(origin, direction, scene.max_distance))

    def distances(batches: list[bytes]) -> Answer:
        hits = np.frombuffer(b"".join(batches), HIT)
        return {"distance": np.where(hits["handle"] != 0, hits["fraction"] * scene.max_distance, np.inf)}

    return Trial.of_query(lambda: list(pool.map(cast, origins, directions)), distances)


def _world(count: int, gravity: float, threads: int) -> Any:
    # Jolt drops contacts beyond these limits; a pile has about four for each sphere.
    return culverin.PhysicsWorld(
        settings={
            "gravity": (0.0, gravity, 0.0),
            "max_bodies": count + 64,
            "max_pairs": 16 * count + 1024,
            "max_contact_constraints": 6 * count + 1024,
            "temp_allocator_size": 2**25 + 8192 * count,
            "num_threads": threads,
        }
    )
