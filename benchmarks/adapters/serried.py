"""Serried, through its public API at its default settings. NUMBA_NUM_THREADS gives it its threads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import serried as sr
from benchmarks.adapters.serried_archetypes import after_despawning, tagged_bodies, tagged_movers  # noqa: F401
from benchmarks.adapters.serried_battle import battle  # noqa: F401
from benchmarks.adapters.serried_draw import instanced_frames, object_frames  # noqa: F401
from benchmarks.adapters.serried_facade import mask_tests, stepping_entities, waiting_entities  # noqa: F401
from benchmarks.adapters.serried_gui import gui_frames  # noqa: F401
from benchmarks.adapters.serried_ordinary import ordinary  # noqa: F401
from benchmarks.adapters.serried_resting import acts_at_rest, ray_at_rest  # noqa: F401
from benchmarks.adapters.serried_sound import lateness, mixing, sound_steps  # noqa: F401
from benchmarks.adapters.serried_voxels import Landscape, voxel_bodies, voxel_mesh  # noqa: F401
from benchmarks.adapters.serried_worlds import many_worlds, rewinding  # noqa: F401
from benchmarks.scenes import DT, RADIUS, Array, Crowd, Rays, Room, Shapes
from benchmarks.trial import Answer, Cycle, Movable, Trial
from benchmarks.workloads import mixed_gas, stacks


@sr.component
class Fuel:
    """What is left in the tank."""

    litres: sr.f32 = 0.0


@sr.system(compiled=True)
def advance(transform: sr.Transform, velocity: sr.Velocity, time: sr.Time) -> None:
    transform.position += velocity.linear * time.dt


@sr.system
def refuel(fuel: Fuel) -> None:
    fuel.litres += 1.0


@sr.system(compiled=True)
def refuel_compiled(fuel: Fuel) -> None:
    fuel.litres += 1.0


def pairs(scene: Shapes, threads: int) -> Movable:
    world = sr.World()
    balls = sr.Sphere(radius=scene.radius)  # type: ignore[arg-type]
    spheres = world.spawn_batch(len(scene.position), sr.Transform(position=scene.position), balls)
    boxes = [
        world.spawn(sr.Transform(position=centre), sr.Box(half_extents=half))
        for centre, half in zip(scene.box_centre, scene.box_half_extents, strict=True)
    ]
    ids = np.append(spheres, np.array(boxes, np.int64))

    def as_rows(found: Array) -> Answer:
        order = np.argsort(ids)
        return {"pairs": order[np.searchsorted(ids, found, sorter=order)]}

    def place(position: Array) -> None:
        world.write(spheres, sr.Transform(position=position))

    return Trial.of_query(lambda: sr.overlapping_pairs(world), as_rows), place


def simulation(room: Room, threads: int, box_half: float = 0, capsule_at: Array | None = None) -> Trial:
    """A pile has to stay awake; a gas runs at the default settings.

    With `box_half` the bodies are boxes. `capsule_at` adds one capsule, which the answer leaves out.
    """
    world = sr.World()
    world.install(sr.Physics(gravity=(0, room.gravity, 0), sleep=room.gravity == 0))
    surface = sr.Surface(friction=room.friction, restitution=room.restitution)
    for centre, half in room.walls():
        world.spawn(sr.Transform(position=centre), sr.Box(half_extents=half), surface)
    ids = world.spawn_batch(
        len(room.position),
        sr.Transform(position=room.position),
        sr.Velocity(linear=room.velocity),
        sr.Box(box_half) if box_half else sr.Sphere(radius=RADIUS),
        sr.Body(mass=1),
        surface,
    )
    if capsule_at is not None:
        capsule = sr.Capsule(mixed_gas.CAPSULE_RADIUS, mixed_gas.CAPSULE_HALF_HEIGHT)
        world.spawn(sr.Transform(position=capsule_at), capsule, sr.Body(mass=1), surface)

    def state() -> Answer:
        return {
            "position": world.read(ids, sr.Transform).position,
            "velocity": world.read(ids, sr.Velocity).linear,
        }

    return Trial(lambda: world.step(DT), state)


def _heap(heap: stacks.Heap, sleep: bool) -> tuple[sr.World, Trial]:
    world, room = sr.World(), heap.room
    world.install(sr.Physics(gravity=(0, room.gravity, 0), sleep=sleep))
    surface = sr.Surface(friction=room.friction, restitution=room.restitution)
    for centre, half in room.walls():
        world.spawn(sr.Transform(position=centre), sr.Box(half_extents=half), surface)
    ids = world.spawn_batch(
        len(heap.kind), sr.Transform(room.position, heap.rotation), sr.Body(mass=1), surface
    )
    world.add(ids[heap.kind == stacks.SPHERE], sr.Sphere(stacks.SPHERE_RADIUS))
    world.add(ids[heap.kind == stacks.CAPSULE], sr.Capsule(stacks.CAPSULE_RADIUS, stacks.CAPSULE_HALF_HEIGHT))
    world.add(ids[heap.kind == stacks.BOX], sr.Box(stacks.BOX_HALF))

    def state() -> Answer:
        pose, velocity = world.read(ids, sr.Transform), world.read(ids, sr.Velocity).linear
        asleep = np.asarray(world.has(ids, sr.Asleep))
        return {"position": pose.position, "rotation": pose.rotation, "velocity": velocity, "asleep": asleep}

    return world, Trial(lambda: world.step(DT), state)


def tumbling(heap: stacks.Heap, threads: int) -> Trial:
    return _heap(heap, sleep=False)[1]


def sleeping(heap: stacks.Heap) -> tuple[Trial, Trial]:
    world, trial = _heap(heap, sleep=True)

    def throw_a_ball() -> None:
        if world.query(sr.With[sr.Body], sr.Without[sr.Asleep]).count() == 0:
            world.spawn(sr.Transform(position=(0, 50, 0)), sr.Sphere(), sr.Body())

    return trial, Trial(trial.run, trial.answer, prepare=throw_a_ball)


def rays(scene: Rays, threads: int) -> Trial:
    world = sr.World()
    world.spawn_batch(len(scene.centre), sr.Transform(position=scene.centre), sr.Sphere(radius=RADIUS))
    return Trial.of_query(
        lambda: sr.raycast(world, scene.origin, scene.direction, max_distance=scene.max_distance),
        lambda hits: {"distance": np.array(hits.distance)},
    )


def move(crowd: Crowd) -> Trial:
    world = sr.World()
    world.add_system(advance)
    ids = world.spawn_batch(
        len(crowd.position), sr.Transform(position=crowd.position), sr.Velocity(linear=crowd.velocity)
    )
    return Trial(lambda: world.step(DT), lambda: {"position": world.read(ids, sr.Transform).position})


def cycle(crowd: Crowd, bulk: bool) -> Cycle:
    return _BulkCycle(crowd) if bulk else _SingleCycle(crowd)


class _BulkCycle(Cycle):
    def __init__(self, crowd: Crowd) -> None:
        self.world = sr.World()
        self.crowd = crowd

    def spawn(self) -> None:
        position, velocity = self.crowd.position, self.crowd.velocity
        self.ids = self.world.spawn_batch(
            len(position), sr.Transform(position=position), sr.Velocity(linear=velocity)
        )

    def add(self) -> None:
        self.half = self.ids[self.crowd.chosen]
        self.world.add(self.half, Fuel(litres=1.0))

    def remove(self) -> None:
        self.world.remove(self.half, Fuel)

    def despawn(self) -> None:
        self.world.despawn(self.ids)

    def census(self) -> tuple[int, float, float]:
        return _census(self.world)


class _SingleCycle(Cycle):
    def __init__(self, crowd: Crowd) -> None:
        self.world = sr.World()
        self.rows = [
            (tuple(position), tuple(velocity))
            for position, velocity in zip(crowd.position.tolist(), crowd.velocity.tolist(), strict=True)
        ]
        self.chosen = crowd.chosen.tolist()

    def spawn(self) -> None:
        spawn = self.world.spawn
        self.ids = [
            spawn(sr.Transform(position=position), sr.Velocity(linear=velocity))
            for position, velocity in self.rows
        ]

    def add(self) -> None:
        self.half = [self.ids[row] for row in self.chosen]
        for entity in self.half:
            self.world.add(entity, Fuel(litres=1.0))

    def remove(self) -> None:
        for entity in self.half:
            self.world.remove(entity, Fuel)

    def despawn(self) -> None:
        for entity in self.ids:
            self.world.despawn(entity)

    def census(self) -> tuple[int, float, float]:
        return _census(self.world)


def _census(world: sr.World) -> tuple[int, float, float]:
    moving = sum(len(transform.position) for transform, _ in world.query(sr.Transform, sr.Velocity))
    litres = x = 0.0
    for transform, fuel in world.query(sr.Transform, Fuel):
        litres += float(np.sum(fuel.litres, dtype=np.float64))
        x += float(np.sum(transform.position[:, 0], dtype=np.float64))
    return moving, litres, x


def field_reads(litres: Array, order: Array) -> dict[str, Trial]:
    world = sr.World()
    ids = world.spawn_batch(len(litres), Fuel(litres=litres))[order].tolist()
    held = [world.get(entity, Fuel) for entity in ids]
    ways: dict[str, Callable[[], list[Any]]] = {
        "field": lambda: [world.get(entity, Fuel).litres for entity in ids],
        "field, held reference": lambda: [fuel.litres for fuel in held],
        "field, world.read": lambda: [world.read(entity, Fuel).litres for entity in ids],
    }
    return {row: Trial.of_query(way, lambda read: {"litres": np.array(read)}) for row, way in ways.items()}


def idle_systems(count: int) -> dict[str, Trial]:
    return {"idle": _idle(refuel, count), "idle, compiled": _idle(refuel_compiled, count)}


def _idle(system: Any, count: int) -> Trial:
    world = sr.World()
    world.spawn(sr.Transform())
    for number in range(count):
        world.add_system(system, name=f"refuel_{number}")

    def wake() -> Answer:
        tank = world.spawn(Fuel(litres=0.0))
        world.step(DT)
        return {"litres": np.array(world.read(tank, Fuel).litres)}

    return Trial(lambda: world.step(DT), wake)


def level(crowd: Crowd, folder: Path) -> Trial:
    prefabs = "Cart : Vehicle\n\tTransform\n\tVelocity\nLorry : [Cart]\n\tFuel\n\t\tlitres 40\n"
    (folder / "prefabs.txt").write_text(prefabs)
    kinds = np.full(len(crowd.position), "Cart", object)
    kinds[crowd.chosen] = "Lorry"
    vector = "%.9g %.9g %.9g"
    block = f"Vehicle %d : [%s]\n\tTransform\n\t\tposition {vector}\n\tVelocity\n\t\tlinear {vector}\n\n"
    rows = zip(kinds, np.hstack([crowd.position, crowd.velocity]).tolist(), strict=True)
    with (folder / "level.txt").open("w") as file:
        file.writelines(block % (number, kind, *numbers) for number, (kind, numbers) in enumerate(rows))

    def load() -> sr.Level:
        prefabs = sr.Prefabs(folder / "prefabs.txt", aliases={"Fuel": Fuel})
        return sr.Level(sr.World(), folder / "level.txt", prefabs)

    def fields(loaded: sr.Level) -> Answer:
        world, ids = loaded.world, loaded.entities
        litres, is_fuelled = np.zeros(len(ids)), world.has(ids, Fuel)
        litres[is_fuelled] = world.read(ids[is_fuelled], Fuel).litres
        position, velocity = world.read(ids, sr.Transform).position, world.read(ids, sr.Velocity).linear
        return {"position": position, "velocity": velocity, "litres": litres}

    return Trial.of_query(load, fields)


@sr.component
class Agent:
    """One of a flock."""

    sight: sr.f32
    seen: sr.i32 = 0


@sr.system(compiled=True, parallel=True)
def steer(
    me: sr.EntityId,
    agent: Agent,
    transform: sr.Transform,
    velocity: sr.Velocity,
    others: sr.Neighbours[Agent],
    time: sr.Time,
) -> None:
    apart = alike = together = sr.Vec3(0, 0, 0)
    seen = 0
    for other in others.within(transform.position, agent.sight, ignore=me):
        apart -= other.offset / (sr.dot(other.offset, other.offset) + 0.01)
        alike += other.velocity
        together += other.offset
        seen += 1
    if seen:
        pull = (2 * apart + 3 * alike + together) / seen - 3 * velocity.linear
        velocity.linear = 5 * sr.normalize(velocity.linear + pull * time.dt)
    transform.position += velocity.linear * time.dt
    agent.seen = seen


def flock(positions: Array, velocities: Array, sight: float) -> Trial:
    world = sr.World()
    world.add_system(steer)
    start = sr.Transform(position=positions), sr.Velocity(linear=velocities)
    ids = world.spawn_batch(len(positions), Agent(sight=sight), *start)

    def look() -> Answer:
        before = world.read(ids, sr.Transform).position
        world.step(DT)
        return {"position": before, "seen": np.array(world.read(ids, Agent).seen)}

    return Trial(lambda: world.step(DT), look)


def characters(heights: Array, spots: Array, walks: Array, crates: Array) -> Trial:
    world, ground = sr.World(), sr.Heightmap(heights)
    world.install(sr.Characters())
    world.spawn(sr.HeightShape(ground))

    def above(places: Array, height: float) -> Array:
        return np.insert(places, 1, ground.height_at(*places.T) + height, axis=1)

    turns = sr.axis_angle((0, 1, 0), np.arange(len(crates), dtype=float))
    on_ground = sr.Transform(position=above(crates, 0), rotation=turns)
    tops = np.resize([0.15, 1.0], len(crates))
    world.spawn_batch(
        len(crates), on_ground, sr.Box(np.insert(np.full((len(tops), 2), 0.5), 1, tops, axis=1))
    )
    body = sr.Capsule(0.4, 0.5), sr.Character(walk=walks), sr.Layers(member=2)
    ids = world.spawn_batch(len(spots), sr.Transform(position=above(spots, 1.1)), *body)

    def state() -> Answer:
        ends, character = np.array(world.read(ids, sr.Transform).position), world.read(ids, sr.Character)
        return {
            "travel": np.linalg.norm(ends[:, ::2] - spots, axis=1),
            "grounded": np.array(character.grounded),
            "blocked": np.array(character.obstacle) != sr.NO_ENTITY,
            "clearance": ends[:, 1] - 0.9 - ground.height_at(ends[:, 0], ends[:, 2]),
            "overlaps": sr.overlap_capsule(world, ends, 0.4, 0.5, mask=1).entity,
        }

    return Trial(lambda: world.step(DT), state)
