"""The `Physics` plugin, and its four systems."""

from __future__ import annotations

import math
from typing import Any

from serried.ecs.errors import InvalidValue
from serried.ecs.resources import Time
from serried.ecs.system import Stage, system
from serried.ecs.world import World
from serried.systems.collision.broad_phase import STEP_PAIR_LIMIT, BroadPhase
from serried.systems.collision.collector import Collector
from serried.systems.collision.contacts import ContactCache
from serried.systems.collision.narrow_phase import NarrowPhase, Needs
from serried.systems.collision.reports import send_contact_messages
from serried.systems.physics.settings import PhysicsSettings, metre
from serried.systems.physics.solver import Solver
from serried.systems.transform.propagation import Transforms

_MARGIN = 0.01  # Each shape's, in metres, besides what gravity can move it in a step.
_SLOP = 0.005
_SHORTEST_STEP, _LONGEST_STEP = 1e-9, 10.0


class Pipeline:
    """What one phase hands to the next within a step."""

    def __init__(self) -> None:
        self.collector, self.broad_phase = Collector(), BroadPhase(STEP_PAIR_LIMIT)
        self.narrow_phase, self.solver = NarrowPhase(), Solver()
        self.needs = Needs(False, False, False)
        # The last phase that finished. Each needs the one before it, so disabling one stops those after it.
        self.reached: Any = None


@system(stage=Stage.PHYSICS)
def broad_phase(world: World, pipeline: Pipeline, settings: PhysicsSettings, time: Time) -> None:
    pipeline.reached = None
    if time.dt > _LONGEST_STEP:
        raise InvalidValue(f"physics takes steps of at most {_LONGEST_STEP:g} s, not {time.dt:g}")
    if time.dt >= _SHORTEST_STEP:
        unit, fall = metre(settings), 0.5 * math.hypot(*settings.gravity) * time.dt**2
        shapes = pipeline.collector.collect(world, time.dt, _MARGIN * unit + fall, _SLOP * unit)
        pipeline.broad_phase.find_pairs(shapes, world.team)
        pipeline.reached = broad_phase


@system(stage=Stage.PHYSICS, after=broad_phase)
def narrow_phase(world: World, pipeline: Pipeline, cache: ContactCache, settings: PhysicsSettings) -> None:
    if pipeline.reached is broad_phase:
        pipeline.narrow_phase.candidates.up = -settings.gravity / (math.hypot(*settings.gravity) or 1.0)
        shapes, found = pipeline.collector.shapes, pipeline.broad_phase.found
        pipeline.needs = pipeline.narrow_phase.find_contacts(
            shapes, found, cache.spare, cache.latest, world.team
        )
        pipeline.reached = narrow_phase


@system(stage=Stage.PHYSICS, after=narrow_phase)
def solver(world: World, pipeline: Pipeline, cache: ContactCache) -> None:
    if pipeline.reached is narrow_phase:
        pipeline.reached = None
        pipeline.solver.solve(
            world, pipeline.collector.shapes, pipeline.narrow_phase.candidates, cache.spare, pipeline.needs
        )
        cache.latest, cache.spare, pipeline.reached = cache.spare, cache.latest, solver


@system(stage=Stage.PHYSICS, after=solver)
def contact_messages(world: World, pipeline: Pipeline, cache: ContactCache) -> None:
    if pipeline.reached is solver:
        pipeline.reached = None
        send_contact_messages(world, cache.latest, cache.spare)


class Physics:
    """The plugin that moves entities by their `Velocity`, and makes shapes collide.

    Its systems run in `Stage.PHYSICS`: "broad_phase", "narrow_phase", "solver" and "contact_messages".
    The arguments are the first values of the `PhysicsSettings` resource.

    >>> world = sr.World()
    >>> world.install(sr.Physics(gravity=(0, -10, 0)))
    >>> ball = world.spawn(sr.Sphere(), sr.Body())
    >>> world.step(0.5)
    >>> world.get(ball, sr.Velocity).linear
    Vec3(0.0, -5.0, 0.0)
    """

    def __init__(self, gravity: Any = PhysicsSettings.gravity, **settings: Any) -> None:
        self._settings = PhysicsSettings(gravity=gravity, **settings)

    def install(self, world: World) -> None:
        world.set_resource(self._settings)
        world.set_resource(Pipeline())
        world.set_resource(ContactCache())
        for each in broad_phase, narrow_phase, solver, contact_messages:
            world.add_system(each)
        if not world.has_plugin(Transforms):
            world.install(Transforms())
