"""esper, with slotted components. Its world is module state, so each trial starts by clearing it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import esper
import numpy as np

from benchmarks.scenes import DT, Array, Crowd
from benchmarks.trial import Answer, Cycle, Trial


@dataclass(slots=True)
class Position:
    x: float
    y: float
    z: float


@dataclass(slots=True)
class Velocity:
    x: float
    y: float
    z: float


@dataclass(slots=True)
class Fuel:
    litres: float


class Advance(esper.Processor):
    def process(self, dt: float) -> None:
        for _, (position, velocity) in esper.get_components(Position, Velocity):
            position.x += velocity.x * dt
            position.y += velocity.y * dt
            position.z += velocity.z * dt


class Refuel(esper.Processor):
    def process(self, dt: float) -> None:
        for _, fuel in esper.get_component(Fuel):
            fuel.litres += 1.0


def move(crowd: Crowd) -> Trial:
    population = _Cycle(crowd)
    population.spawn()
    esper.add_processor(Advance())

    def positions() -> Answer:
        points = (esper.component_for_entity(entity, Position) for entity in population.ids)
        return {"position": np.array([(point.x, point.y, point.z) for point in points])}

    return Trial(lambda: esper.process(DT), positions)


def cycle(crowd: Crowd, bulk: bool) -> Cycle:
    """esper has no bulk calls, so both styles are the same loops."""
    return _Cycle(crowd)


class _Cycle(Cycle):
    def __init__(self, crowd: Crowd) -> None:
        esper.clear_database()
        self.rows = list(zip(crowd.position.tolist(), crowd.velocity.tolist(), strict=True))
        self.chosen = crowd.chosen.tolist()

    def spawn(self) -> None:
        spawn = esper.create_entity
        self.ids = [spawn(Position(*position), Velocity(*velocity)) for position, velocity in self.rows]

    def add(self) -> None:
        self.half = [self.ids[row] for row in self.chosen]
        for entity in self.half:
            esper.add_component(entity, Fuel(1.0))

    def remove(self) -> None:
        for entity in self.half:
            esper.remove_component(entity, Fuel)

    def despawn(self) -> None:
        for entity in self.ids:
            esper.delete_entity(entity, immediate=True)

    def census(self) -> tuple[int, float, float]:
        # Not by query: esper would cache the result, and free it on the next phase's time.
        alive = list(esper.get_entities())
        moving = sum(esper.has_components(entity, Position, Velocity) for entity in alive)
        holders = [entity for entity in alive if esper.has_component(entity, Fuel)]
        litres = sum(esper.component_for_entity(entity, Fuel).litres for entity in holders)
        return moving, litres, sum(esper.component_for_entity(entity, Position).x for entity in holders)


def field_reads(litres: Array, order: Array) -> dict[str, Trial]:
    esper.clear_database()
    ids = np.array([esper.create_entity(Fuel(value)) for value in litres.tolist()])[order].tolist()
    held = [esper.component_for_entity(entity, Fuel) for entity in ids]
    ways: dict[str, Callable[[], list[float]]] = {
        "field": lambda: [esper.component_for_entity(entity, Fuel).litres for entity in ids],
        "field, held reference": lambda: [fuel.litres for fuel in held],
    }
    return {row: Trial.of_query(way, lambda read: {"litres": np.array(read)}) for row, way in ways.items()}


def idle_systems(count: int) -> dict[str, Trial]:
    esper.clear_database()
    esper.create_entity(Position(0.0, 0.0, 0.0))
    for _ in range(count):
        esper.add_processor(Refuel())

    def wake() -> Answer:
        tank = Fuel(0.0)
        esper.create_entity(tank)
        esper.process(DT)
        return {"litres": np.array(tank.litres)}

    return {"idle": Trial(lambda: esper.process(DT), wake)}


def level(crowd: Crowd, folder: Path) -> Trial:
    """esper has no level format, so this is the standard library's JSON, with nothing checked."""
    fuelled, ids = set(crowd.chosen.tolist()), dict[str, int]()
    numbers = np.hstack([crowd.position, crowd.velocity]).tolist()
    rows = [[float(f"{each:.9g}") for each in row] for row in numbers]
    records = [
        {"name": f"Vehicle {at}", "lorry": at in fuelled, "position": row[:3], "linear": row[3:]}
        for at, row in enumerate(rows)
    ]
    (folder / "level.json").write_text(json.dumps(records))

    def load() -> None:
        for record in json.loads((folder / "level.json").read_text()):
            entity = esper.create_entity(Position(*record["position"]), Velocity(*record["linear"]))
            ids[record["name"]] = entity
            if record["lorry"]:
                esper.add_component(entity, Fuel(40.0))

    def fields() -> Answer:
        def vectors(cls: type[Position | Velocity]) -> Array:
            found = (esper.component_for_entity(entity, cls) for entity in ids.values())
            return np.array([(each.x, each.y, each.z) for each in found])

        tanks = [esper.try_component(entity, Fuel) for entity in ids.values()]
        litres = np.array([tank.litres if tank else 0.0 for tank in tanks])
        return {"position": vectors(Position), "velocity": vectors(Velocity), "litres": litres}

    return Trial(load, fields, prepare=esper.clear_database)
