"""The part of Serried's adapter for the workloads `worlds` and `snapshot`."""

import collections
from collections.abc import Iterator

import serried as sr
from benchmarks.scenes import DT, RADIUS, Array, Room
from benchmarks.timing import seconds
from benchmarks.trial import Answer, Trial
from benchmarks.workloads.worlds import Trays

_SNAPSHOTS_KEPT = 4


def _walled(room: Room) -> tuple[sr.World, sr.Surface]:
    world, surface = sr.World(), sr.Surface(friction=room.friction, restitution=room.restitution)
    world.install(sr.Physics(gravity=(0, room.gravity, 0), sleep=False))
    for centre, half in room.walls():
        world.spawn(sr.Transform(position=centre), sr.Box(half_extents=half), surface)
    return world, surface


def many_worlds(scene: Trays, threads: int, runs: int) -> Iterator[tuple[float, Array]]:
    room, template = scene.room, sr.World()
    world, surface = _walled(room)
    balls = template.spawn_batch(room.position.shape[1], sr.Sphere(RADIUS), sr.Body(), surface)
    world.install(worlds := sr.Worlds(template, len(room.position)))

    def run() -> None:
        worlds.reset()
        worlds.write(balls, sr.Transform(position=room.position), sr.Velocity(linear=room.velocity))
        for _ in range(scene.steps):
            world.step(DT)

    for _ in range(runs):
        yield seconds(run), worlds.read(balls, sr.Transform).position


def rewinding(room: Room, steps: int) -> dict[str, Trial]:
    world, surface = _walled(room)
    moving = sr.Transform(position=room.position), sr.Velocity(linear=room.velocity)
    ids = world.spawn_batch(len(room.position), *moving, sr.Sphere(RADIUS), sr.Body(), surface)
    for _ in range(steps):
        world.step(DT)
    past: collections.deque[bytes] = collections.deque(maxlen=_SNAPSHOTS_KEPT)

    def two_steps_on() -> Array:
        world.step(DT)
        world.step(DT)
        return world.read(ids, sr.Transform).position

    def replayed() -> Answer:
        world.step(DT)
        present, first = world.snapshot(), two_steps_on()
        world.restore(present)
        return {"first": first, "again": two_steps_on()}

    return {
        "snapshot": Trial(lambda: past.append(world.snapshot()), dict, prepare=world.step),
        "restore": Trial(lambda: world.restore(past[0]), replayed, prepare=world.step),
    }
