"""The `Physics` plugin, and its systems."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from serried.ecs.ids import INDEX_MASK, NO_ENTITY
from serried.ecs.occupancy import TableSelection
from serried.ecs.resources import Time
from serried.ecs.schema import schema_of
from serried.ecs.system import Stage, system
from serried.ecs.world import World
from serried.kernels.kernel import Kernel
from serried.systems.collision.broad.pair_search import overcrowded
from serried.systems.collision.components import Asleep, Impulse
from serried.systems.collision.contacts.cache import ContactCache
from serried.systems.collision.contacts.events import send_contact_messages
from serried.systems.collision.world import CollisionWorld
from serried.systems.physics.bodies.impulses import deal_impulses
from serried.systems.physics.joints.checks import check_joints, remove_broken
from serried.systems.physics.joints.components import JointState
from serried.systems.physics.joints.store import JOINT_SCHEMAS
from serried.systems.physics.pipeline import (
    CHECK_JOINTS,
    DONE,
    REMOVE_JOINTS,
    REPORT_CROWDING,
    REPORT_FAULT,
    find_falling,
    find_pairs,
    make_contacts,
    move_all,
    new_pipeline,
)
from serried.systems.physics.settings import PhysicsSettings, is_worth_a_step
from serried.systems.physics.sleep import Sleep
from serried.systems.physics.waking import follow_touched, note_fallen
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import Transforms

_TRANSFORM, _VELOCITY, _ASLEEP, _IMPULSE, _JOINT = map(
    schema_of, (Transform, Velocity, Asleep, Impulse, JointState)
)


class Stepper:
    """The Python side of the `Pipeline`: it sees to what only Python can do."""

    def __init__(self, world: World) -> None:
        store = self._store = world._store
        self.collision, self.cache = CollisionWorld.of(world), ContactCache(world._team)
        self.collision.simulate(frozenset(JOINT_SCHEMAS))
        self.pipeline = pipeline = new_pipeline(world, self.collision.scene)
        self.sleep = Sleep(world, pipeline.islands, pipeline.sleepers)
        self.struck = TableSelection(store.occupancy, lambda table: _IMPULSE in table.schemas)
        # The last phase that finished. Each needs the one before it, so disabling one stops those after it.
        self.reached: Any = None
        self._arguments = (ctypes.c_int64 * 1)(pipeline.address)
        self._layout: tuple[Any, ...] = ()

    def call(self, phase: Kernel) -> int:
        return phase.checked(phase.entry.call(self._arguments, 0, 0))

    def look_at_tables(self) -> None:
        """Make room for every entity, and find the tables that move. Most steps have nothing to do here."""
        store, pipeline, cache = self._store, self.pipeline, self.cache
        layout = len(store.tables), store.directory.used, _ASLEEP in store.switches.off, cache.dormant
        if layout == self._layout and self.collision.watch.is_quiet():
            return
        self.collision.look_at_tables()
        bodies, joints, islands, limit = (
            pipeline.solver.bodies,
            pipeline.solver.joints,
            pipeline.islands,
            len(self.collision.scene.sums),
        )
        if layout[::2] != self._layout[::2]:
            moving = (
                t
                for t in store.tables
                if t.schemas >= {_TRANSFORM, _VELOCITY} and (layout[2] or _ASLEEP not in t.schemas)
            )
            bodies.moving.numbers = np.array([table.number for table in moving], np.int64)
            pipeline.has_joints = self.collision.watch.all_despawns = any(
                _JOINT in t.schemas for t in store.tables
            )
        if len(bodies.slot_of) < limit:
            for owner, name, blank in (
                (bodies, "slot_of", 0),
                (joints, "slot_of", -1),
                (islands, "calm", NO_ENTITY),
                (pipeline.sleepers, "seen", 0),
            ):
                owner.extend(limit, name, blank=blank)
            islands.extend(limit, "calm_for", "moods", "is_held", "roots", blank=0)
            bodies.reserve(limit, "spreads")
            pipeline.sleepers.members.fit(limit, limit)
        cache.dormant.ends.fit(limit)
        joints.tables.look_at(store, JOINT_SCHEMAS)
        if layout[3:] != self._layout[3:]:
            pipeline.update(
                first=cache.latest, second=cache.spare, dormant=cache.dormant, is_second_latest=False
            )
        self._layout = layout

    def sync(self) -> None:
        self.look_at_tables()
        self.collision.sync()


@system(stage=Stage.PHYSICS)
def broad_phase(world: World, stepper: Stepper, time: Time) -> None:
    collision, pipeline = stepper.collision, stepper.pipeline
    stepper.reached, collision.is_in_step = None, False
    if not is_worth_a_step(time.dt, "physics takes"):
        return
    if stepper.struck.tables():
        deal_impulses(world)
    if collision.borrowers:
        collision.release_borrowers()
    # Each time that bodies wake it starts again, so that they take part in this very step.
    while True:
        stepper.sync()
        if collision.assets.edited:
            stepper.sleep.find_edited_boxes()
        if (outcome := stepper.call(find_pairs)) == REPORT_FAULT:
            raise collision.fault()
        if outcome == CHECK_JOINTS:
            check_joints(world, pipeline.solver.joints)
            continue
        if collision.assets.edited:
            stepper.sleep.forget_edits()
        if outcome == REPORT_CROWDING:
            raise overcrowded(collision.scene.shapes, pipeline.search.found)
        if outcome == DONE:
            break
        sleepers = pipeline.sleepers
        woken, sleepers.woken_count = np.sort(sleepers.woken[: sleepers.woken_count]), 0
        world.remove(woken, Asleep)
    stepper.reached, collision.is_in_step = broad_phase, True


@system(stage=Stage.PHYSICS, after=broad_phase)
def narrow_phase(stepper: Stepper) -> None:
    if stepper.reached is broad_phase:
        stepper.reached = None
        stepper.call(make_contacts)
        stepper.reached = narrow_phase


@system(stage=Stage.PHYSICS, after=narrow_phase)
def solver(world: World, stepper: Stepper) -> None:
    if stepper.reached is narrow_phase:
        collision, cache, stepper.reached = stepper.collision, stepper.cache, None
        if collision.borrowers:
            collision.release_borrowers()
        stepper.look_at_tables()
        try:
            outcome = stepper.call(move_all)
        finally:
            collision.note_step()
        if outcome == REPORT_FAULT:
            raise collision.fault()
        cache.latest, cache.spare, stepper.reached = cache.spare, cache.latest, solver
        if outcome == REMOVE_JOINTS:
            remove_broken(world, stepper.pipeline.solver.joints)


@system(stage=Stage.PHYSICS, after=solver)
def contact_messages(world: World, stepper: Stepper) -> None:
    if stepper.reached is solver:
        send_contact_messages(world, stepper.cache)


@system(stage=Stage.PHYSICS, after=contact_messages)
def fall_asleep(world: World, stepper: Stepper) -> None:
    is_due, stepper.reached = stepper.reached is solver, None
    if is_due:
        stepper.look_at_tables()
    if is_due and (count := stepper.call(find_falling)):
        pipeline, islands = stepper.pipeline, stepper.pipeline.islands
        order = (islands.falling[:count] & INDEX_MASK).argsort()
        world.write(ids := islands.falling[order], Velocity(0, 0))
        world.add(ids, Asleep(islands.names[order]))
        world.enable(ids, Asleep)
        stepper.sync()
        follow_touched(pipeline.sleepers, begin=pipeline.has_joints)
        note_fallen(pipeline.sleepers, islands, end=count)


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
        stepper = Stepper(world)
        for resource in stepper, stepper.cache, stepper.sleep:
            world.set_resource(resource)
        world._store.after_restore.append(stepper.sleep.after_restore)
        for each in broad_phase, narrow_phase, solver, contact_messages, fall_asleep:
            world.add_system(each)
        if not world.has_plugin(Transforms):
            world.install(Transforms())
