"""The `Physics` plugin, and its systems."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs.errors import SerriedError
from serried.ecs.ids import NO_ENTITY
from serried.ecs.resources import Time
from serried.ecs.system import Stage, system
from serried.ecs.terms import AnyOf, With, Without
from serried.ecs.world import World
from serried.systems.collision.broad_phase import STEP_PAIR_LIMIT, BroadPhase
from serried.systems.collision.collector import Collector
from serried.systems.collision.components import Asleep, Body, Force, GravityScale, Locks
from serried.systems.collision.contact_cache import ContactCache
from serried.systems.collision.narrow_phase import NarrowPhase, Needs
from serried.systems.collision.reports import send_contact_messages
from serried.systems.collision.shapes import BOX, Shapes
from serried.systems.physics import impulses, inertia
from serried.systems.physics.joint_tables import note_strains
from serried.systems.physics.settings import PhysicsSettings, is_worth_a_step, metre
from serried.systems.physics.sleep import Sleep
from serried.systems.physics.solver import Solver
from serried.systems.transform.propagation import Transforms

_MARGIN = 0.01  # Each shape's, in metres, besides what gravity can move it in a step.
_SLOP = 0.005
_AWAKE = With[Body], Without[Asleep]
_STEERED = *_AWAKE, AnyOf[Force, GravityScale, Locks]
_NO_PAIRS = np.zeros((0, 2), np.int64)


class Pipeline:
    """What one phase hands to the next within a step."""

    def __init__(self) -> None:
        self.collector, self.broad_phase = Collector(), BroadPhase(STEP_PAIR_LIMIT)
        self.narrow_phase, self.solver = NarrowPhase(), Solver()
        self.needs = Needs(False, False, False)
        # The last phase that finished. Each needs the one before it, so disabling one stops those after it.
        self.reached: Any = None
        self.is_idle = False  # The step is skipped, since everything sleeps.

    def collect(self, world: World, settings: PhysicsSettings, dt: float) -> Shapes:
        """The shapes, the joints and, unless all bodies are plain spheres, the inertias."""
        unit, fall, joints = metre(settings), 0.5 * math.hypot(*settings.gravity) * dt**2, self.solver.joints
        shapes = self.collector.collect(world, dt, _MARGIN * unit + fall, _SLOP * unit)
        joints.collect(world)
        is_rigid = shapes.rigid_count or shapes.present >> BOX + 1 or joints.edges.count
        self.solver.is_rigid = bool(is_rigid or world.query(*_STEERED).count())
        if self.solver.is_rigid:
            spreads = self.solver.spreads
            inertia.weigh(spreads, shapes, inertia.dynamic_shapes(shapes), world.index_limit, world._team)
            if joints.edges.count:
                note_strains(shapes, joints.fittings, spreads, joints.rigging, end=joints.edges.count)
        return shapes


def _is_idle(world: World, pipeline: Pipeline, sleep: Sleep, settings: PhysicsSettings) -> bool:
    """Whether the step would do just what the last did, which was nothing."""
    if world.query(*_AWAKE).count():
        sleep.vigil.forget()
        return False
    assets = [
        (asset.version, asset is world.assets[number]) for number, asset, *_ in pipeline.collector.assets
    ]
    return sleep.vigil.is_unchanged(world, (tuple(settings.gravity), settings.sleep, assets))


@system(stage=Stage.PHYSICS)
def broad_phase(
    world: World, pipeline: Pipeline, cache: ContactCache, sleep: Sleep, settings: PhysicsSettings, time: Time
) -> None:
    pipeline.reached, pipeline.is_idle = None, False
    if not is_worth_a_step(time.dt, "physics takes"):
        return
    impulses.check_damping(world)
    impulses.deal_impulses(world)
    if not sleep.is_needed(world, cache):
        sleep.stand_down()
        pipeline.broad_phase.find_pairs(pipeline.collect(world, settings, time.dt), world._team)
    elif _is_idle(world, pipeline, sleep, settings):
        pipeline.reached, pipeline.is_idle = solver, True
        return
    else:
        try:
            _search_and_wake(world, pipeline, cache, sleep, settings, time.dt)
        except SerriedError:
            sleep.vigil.forget()
            raise
    pipeline.reached = broad_phase


def _search_and_wake(
    world: World, pipeline: Pipeline, cache: ContactCache, sleep: Sleep, settings: PhysicsSettings, dt: float
) -> None:
    """Each time that bodies wake, it starts again, so that they take part in this very step."""
    shapes, joints = pipeline.collect(world, settings, dt), pipeline.solver.joints
    alarms = is_changed = sleep.note(world, shapes, joints, settings)
    while alarms is not None:
        if sleep.wake(world, cache, alarms):
            shapes = pipeline.collect(world, settings, dt)
        sleep.stir(world, shapes, is_changed)
        found = pipeline.broad_phase.find_pairs(shapes, world._team)
        alarms = sleep.disturbed(world, shapes, found.pairs[: found.count])


@system(stage=Stage.PHYSICS, after=broad_phase)
def narrow_phase(world: World, pipeline: Pipeline, cache: ContactCache, settings: PhysicsSettings) -> None:
    if pipeline.reached is broad_phase:
        pipeline.narrow_phase.candidates.up = -settings.gravity / (math.hypot(*settings.gravity) or 1.0)
        shapes, found, joints = pipeline.collector.shapes, pipeline.broad_phase.found, pipeline.solver.joints
        excluded = _NO_PAIRS
        if joints.edges.count:
            excluded = joints.pairs[
                (joints.rigging.ties["collide"] == 0) & (joints.rigging.ties["b"] != NO_ENTITY)
            ]
        pipeline.needs = pipeline.narrow_phase.find_contacts(
            shapes, found, excluded, cache.spare, cache.latest, world._team
        )
        pipeline.reached = narrow_phase


@system(stage=Stage.PHYSICS, after=narrow_phase)
def solver(world: World, pipeline: Pipeline, cache: ContactCache) -> None:
    if pipeline.reached is narrow_phase:
        shapes, pipeline.reached = pipeline.collector.shapes, None
        pipeline.solver.solve(world, shapes, pipeline.narrow_phase, cache.spare, pipeline.needs)
        impulses.damp(world, shapes.dt)
        cache.latest, cache.spare, pipeline.reached = cache.spare, cache.latest, solver


@system(stage=Stage.PHYSICS, after=solver)
def contact_messages(world: World, pipeline: Pipeline, cache: ContactCache) -> None:
    if pipeline.reached is solver:
        send_contact_messages(world, cache)


@system(stage=Stage.PHYSICS, after=contact_messages)
def fall_asleep(
    world: World, pipeline: Pipeline, cache: ContactCache, sleep: Sleep, settings: PhysicsSettings, time: Time
) -> None:
    is_due, pipeline.reached = pipeline.reached is solver and not pipeline.is_idle, None
    # `Worlds` stay awake, so that a reset has no islands to unpick and a step's cost is steady.
    if is_due and settings.sleep and not pipeline.collector.shapes.worlds and world.query(*_AWAKE).count():
        shapes, joints = pipeline.collector.shapes, pipeline.solver.joints
        if sleep.settle(world, cache, shapes, pipeline.broad_phase.found.pairs, joints):
            sleep.note(world, pipeline.collect(world, settings, time.dt), joints, settings)


class Physics:
    """The plugin that moves entities by their `Velocity`, and makes shapes collide.

    Its systems run in `Stage.PHYSICS`: "broad_phase", "narrow_phase", "solver", "contact_messages" and
    "fall_asleep". The arguments are the first values of the `PhysicsSettings` resource.

    >>> world = sr.World()
    >>> world.install(sr.Physics(gravity=(0, -10, 0)))
    >>> ball = world.spawn(sr.Sphere(), sr.Body())
    >>> world.step(0.5)
    >>> world.get(ball, sr.Velocity).linear
    Vec3(0.0, -5.0, 0.0)
    """

    def __init__(self, gravity: Any = PhysicsSettings.gravity, **settings: Any) -> None:
        self._settings = PhysicsSettings(gravity=gravity, **settings)

    def __repr__(self) -> str:
        return f"<physics with {self._settings!r}>"

    def install(self, world: World) -> None:
        world.set_resource(self._settings)
        world.set_resource(Pipeline())
        world.set_resource(ContactCache(world._team))
        world.set_resource(sleep := Sleep(world))
        world._store.after_restore.append(sleep.after_restore)
        for each in broad_phase, narrow_phase, solver, contact_messages, fall_asleep:
            world.add_system(each)
        if not world.has_plugin(Transforms):
            world.install(Transforms())
