"""PyBullet. It holds the GIL, so each thread's share of the worlds runs in a process of its own."""

import dataclasses
import multiprocessing
from collections.abc import Iterator

import numpy as np
import pybullet

from benchmarks.scenes import DT, RADIUS, Array
from benchmarks.timing import seconds
from benchmarks.workloads.worlds import Trays


def _run_share(scene: Trays) -> tuple[float, Array]:
    """Only the steps are timed. Maximal coordinates make plain rigid bodies, which are its fastest."""
    room = scene.room
    pybullet.connect(pybullet.DIRECT)
    pybullet.setGravity(0, room.gravity, 0)
    pybullet.setPhysicsEngineParameter(fixedTimeStep=DT, deterministicOverlappingPairs=0)

    def body(mass: float, shape: int, centre: tuple[float, ...]) -> int:
        made = pybullet.createMultiBody(mass, shape, basePosition=centre, useMaximalCoordinates=True)
        # It multiplies two surfaces' frictions.
        pybullet.changeDynamics(
            made, -1, lateralFriction=room.friction**0.5, linearDamping=0, angularDamping=0
        )
        return made

    def run() -> None:
        for _ in range(scene.steps):
            pybullet.stepSimulation()

    for centre, half in room.walls():
        body(0, pybullet.createCollisionShape(pybullet.GEOM_BOX, halfExtents=half), centre)
    sphere = pybullet.createCollisionShape(pybullet.GEOM_SPHERE, radius=RADIUS)
    balls, total, ends = [body(1, sphere, at) for at in room.position[0].tolist()], 0.0, []
    for positions, velocities in zip(room.position.tolist(), room.velocity.tolist(), strict=True):
        for ball, position, velocity in zip(balls, positions, velocities, strict=True):
            pybullet.resetBasePositionAndOrientation(ball, position, (0, 0, 0, 1))
            pybullet.resetBaseVelocity(ball, velocity, (0, 0, 0))
        total += seconds(run)
        ends.append([pybullet.getBasePositionAndOrientation(ball)[0] for ball in balls])
    pybullet.disconnect()
    return total, np.array(ends)


def many_worlds(scene: Trays, threads: int, runs: int) -> Iterator[tuple[float, Array]]:
    room, count = scene.room, len(scene.room.position)
    shares = [
        Trays(
            dataclasses.replace(room, position=room.position[rows], velocity=room.velocity[rows]), scene.steps
        )
        for rows in np.array_split(np.arange(count), min(threads, count))
    ]
    with multiprocessing.get_context("spawn").Pool(len(shares)) as pool:
        for _ in range(runs):
            times, ends = zip(*pool.map(_run_share, shares, chunksize=1), strict=True)
            yield max(times), np.concatenate(ends)
