"""The `Physics` plugin, and its systems."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, Stage, Time, World
from serried.ecs.plugin import INDEX_MASK, Table, schema_of
from serried.kernels.kernel import Kernel
from serried.kernels.records import Array
from serried.systems.collision.broad.pair_search import overcrowded
from serried.systems.collision.components import Asleep, Impulse
from serried.systems.collision.contacts.cache import ContactCache
from serried.systems.collision.contacts.events import send_contact_messages
from serried.systems.collision.world import CollisionWorld
from serried.systems.physics.bodies.impulses import apply_impulse_components
from serried.systems.physics.joints.checks import check_joints, remove_broken
from serried.systems.physics.joints.components import JointMemory, JointState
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

_JOINT_RESULTS = *_JOINT.fields, *schema_of(JointMemory).fields


def _can_move(table: Table) -> bool:
    return table.schemas >= {_TRANSFORM, _VELOCITY}


class Stepper:
    """The systems of physics. Each calls a phase of the `Pipeline`, and sees to what only Python can do."""

    def __init__(self, world: World) -> None:
        self._world, self._tables = weakref.proxy(world), world.tables
        self._time = world.resource(Time)
        self._collision, self.cache = CollisionWorld.of(world), ContactCache(world.thread_pool)
        self._collision.simulate(frozenset(JOINT_SCHEMAS))
        self._pipeline = pipeline = new_pipeline(world, self._collision.scene)
        self.sleep = Sleep(world, pipeline.islands, pipeline.sleepers)
        self._struck = self._tables.matching(lambda table: _IMPULSE in table.schemas)
        self._jointed = self._tables.matching(lambda table: _JOINT in table.schemas)
        self._arguments = (ctypes.c_int64 * 1)(pipeline.address)
        self._layout: tuple[Any, ...] = ()
        # The last phase that finished. Each needs the one before it, so disabling one stops those after it.
        self._reached: Kernel | None = None
        self._movable = self._tables.matching(_can_move)
        self._awake = self._tables.matching(lambda t: _can_move(t) and _ASLEEP not in t.schemas)
        self._moving: Sequence[Table] | None = None
        self._empty_steps = 0  # In a row, with nothing to collide or to move.

    def _call(self, phase: Kernel) -> int:
        outcome = phase.entry.call(self._arguments, 0, 0)
        return outcome if outcome >= 0 else phase.checked(outcome)

    def _look_at_tables(self) -> None:
        """Make room for every entity, and find the tables that move. Most steps have nothing to do here."""
        tables, pipeline, cache = self._tables, self._pipeline, self.cache
        layout = len(tables.all), self._world.index_limit, cache.dormant
        moving = (self._movable if _ASLEEP in tables.disabled else self._awake)()
        if moving is not self._moving:
            self._moving, numbers = moving, np.array([table.number for table in moving], np.int64)
            pipeline.solver.bodies.moving.numbers = numbers
        if layout == self._layout and self._collision.watch.is_quiet():
            return
        self._collision.look_at_tables()
        bodies, joints, islands, limit = (
            pipeline.solver.bodies,
            pipeline.solver.joints,
            pipeline.islands,
            len(self._collision.scene.sums),
        )
        if layout[:1] != self._layout[:1]:
            pipeline.has_joints = self._collision.watch.all_despawns = any(
                _JOINT in t.schemas for t in tables.all
            )
        if len(bodies.slot_of) < limit:
            for owner, name, blank in (
                (bodies, "slot_of", 0),
                (joints, "slot_of", -1),
                (islands, "calm", NO_ENTITY),
                (pipeline.sleepers, "seen", 0),
            ):
                owner.extend(limit, name, blank=blank)
            islands.extend(limit, "calm_for", "rests", "is_held", "roots", blank=0)
            pipeline.sleepers.extend(limit, "volumes_seen", blank=0)
            bodies.reserve(limit, "inertias")
            pipeline.sleepers.members.fit(limit, limit)
        cache.dormant.ends.fit(limit)
        joints.tables.look_at(tables, JOINT_SCHEMAS)
        if layout[2:] != self._layout[2:]:
            pipeline.update(
                first=cache.latest, second=cache.spare, dormant=cache.dormant, is_second_latest=False
            )
        self._layout = layout

    def set_riders(self, **columns: Array) -> None:
        """The `Riders` for the steps to come."""
        solver = self._pipeline.solver
        solver.riders.update(**columns, shift=np.zeros_like(columns["lever"]))
        solver.narrow.riding = columns["keys"]

    def broad_phase(self) -> None:
        world, collision, pipeline, sleep = self._world, self._collision, self._pipeline, self.sleep
        self._reached, collision.is_in_step = None, False
        if not is_worth_a_step(self._time.dt, "physics takes"):
            return
        # Twice over, so that both lists of contacts are empty too.
        is_empty = not (collision.scene.proxy_count or self._movable() or pipeline.has_joints)
        self._empty_steps = self._empty_steps + 1 if is_empty and collision.is_current() else 0
        if self._empty_steps > 2:
            return
        if self._struck():
            apply_impulse_components(world)
        if collision.borrowers:
            collision.release_borrowers()
        # Each time that bodies wake it starts again, so that they take part in this very step.
        while True:
            self._look_at_tables()
            collision.sync()
            if has_edits := collision.assets.edited or sleep.has_earlier:
                sleep.find_edited_boxes()
            if (outcome := self._call(find_pairs)) == REPORT_FAULT:
                raise collision.fault()
            if outcome == CHECK_JOINTS:
                check_joints(world, pipeline.solver.joints)
                continue
            if has_edits:
                sleep.forget_edits()
            if outcome == DONE:
                break
            if outcome == REPORT_CROWDING:
                raise overcrowded(collision.scene.shapes, pipeline.search.found)
            sleepers = pipeline.sleepers
            woken, sleepers.woken_count = np.sort(sleepers.woken[: sleepers.woken_count]), 0
            world.remove(woken, Asleep)
        if collision.assets.has_spare_volumes:
            collision.assets.drop_unused(collision.scene, keeps_volumes=False)
        self._reached, collision.is_in_step = find_pairs, True

    def narrow_phase(self) -> None:
        if self._reached is find_pairs:
            self._reached = None
            self._call(make_contacts)
            self._reached = make_contacts

    def solver(self) -> None:
        if self._reached is make_contacts:
            collision, cache, self._reached = self._collision, self.cache, None
            if collision.borrowers:
                collision.release_borrowers()
            self._look_at_tables()
            try:
                outcome = self._call(move_all)
            finally:
                collision.note_step(self._moving or ())
                if self._pipeline.has_joints and self._pipeline.solver.joints.edges.count:
                    collision.watch.report(self._jointed(), _JOINT_RESULTS)
            if outcome == REPORT_FAULT:
                raise collision.fault()
            cache.latest, cache.spare, self._reached = cache.spare, cache.latest, move_all
            if outcome == REMOVE_JOINTS:
                remove_broken(self._world, self._pipeline.solver.joints)

    def contact_messages(self) -> None:
        if self._reached is move_all and self._world.tables.has_messages:
            send_contact_messages(self._world, self.cache)

    def fall_asleep(self) -> None:
        is_due, self._reached, self._collision.is_in_step = self._reached is move_all, None, False
        if not is_due:
            return
        self._look_at_tables()
        if count := self._call(find_falling):
            world, pipeline, islands = self._world, self._pipeline, self._pipeline.islands
            order = (islands.falling[:count] & INDEX_MASK).argsort()
            world.write(ids := islands.falling[order], Velocity(0, 0))
            world.add(ids, Asleep(islands.names[order]))
            world.enable(ids, Asleep)
            self._look_at_tables()
            self._collision.sync()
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
        world.hooks.after_restore.append(stepper.sleep.after_restore)
        last: Any = ()
        for each in (
            stepper.broad_phase,
            stepper.narrow_phase,
            stepper.solver,
            stepper.contact_messages,
            stepper.fall_asleep,
        ):
            last = world.add_system(each, stage=Stage.PHYSICS, after=last)
        if not world.has_plugin(Transforms):
            world.install(Transforms())
