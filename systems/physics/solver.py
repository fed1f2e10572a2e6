"""One step of the solver, from the contacts and joints to new positions and velocities."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from serried.ecs.world import World
from serried.kernels.kernel import Kernel
from serried.kernels.primitives import LANES
from serried.kernels.records import Array, Bundle
from serried.kernels.team import Team
from serried.systems.collision.contacts import Contacts
from serried.systems.collision.narrow_phase import NarrowPhase, Needs
from serried.systems.collision.shapes import Shapes
from serried.systems.physics import (
    batches,
    bodies,
    graph,
    joint_passes,
    joint_tables,
    manifold_batches,
    manifold_passes,
    passes,
    rigid,
)
from serried.systems.physics.guard import Guard
from serried.systems.physics.inertia import Spreads
from serried.systems.physics.joint_tables import JointTables
from serried.systems.physics.movers import MoverTables
from serried.systems.physics.settings import PhysicsSettings, metre

_DAMPING_RATIO, _MANIFOLD_DAMPING_RATIO, _JOINT_DAMPING_RATIO = 10.0, 7.0, 2.0
_MANIFOLD_SHARE = 0.94  # Of the frequency. Stacks that can rock start to shake a little sooner than piles.
_JOINT_SPEED, _MOST_SPEED = 30.0, 2000.0  # In m/s.
# Bounces within a substep that set off others. Those still left are stopped without a bounce.
_BOUNCE_ROUNDS = 6
_BATCH_GRAIN, _MANIFOLD_GRAIN, _JOINT_GRAIN, _BODY_GRAIN, _CONTACT_GRAIN = 128, 32, 64, 4096, 2048


class _Work(NamedTuple):
    """One kind of batch: the module of its passes, their arguments, and ranges with a grain."""

    passes: Any
    bundles: tuple[Bundle, ...]
    stages: list[tuple[int, int, int]]

    def run(self, team: Team, job: Kernel) -> int:
        total = 0
        for begin, end, grain in self.stages:
            total += team.run(job, *self.bundles, begin=begin, end=end, grain=grain)
        return total


class Solver:
    """It keeps memory between steps, and nothing that affects a result."""

    def __init__(self) -> None:
        self._graph, self._bodies, self._batches = graph.Graph(), bodies.Bodies(), batches.Batches()
        self.spreads, self._rigids = Spreads(), rigid.Rigids()
        self._manifolds = manifold_batches.ManifoldBatches()
        self.joints, self._movers = JointTables(), MoverTables(self._bodies, self._rigids, self.spreads)
        self._guard = Guard(self.spreads, self._bodies, self._rigids)
        self.is_rigid = False  # Whether `spreads` is filled in, and the step has more than plain spheres.
        self._configured_for: tuple[Any, ...] = ()

    def solve(
        self, world: World, shapes: Shapes, narrow: NarrowPhase, contacts: Contacts, needs: Needs
    ) -> None:
        team, settings, solved = world._team, world.resource(PhysicsSettings), self._bodies
        points, manifolds, joints = narrow.points, narrow.manifolds.edges, self.joints
        if not (contacts.count or self._movers.query(world).count() or joints.is_in_use):
            return
        self._configure(settings, shapes.dt, shapes.slop)
        graph.begin(self._graph, points.count + manifolds.count + joints.edges.count, len(shapes.arms))
        stops = [
            graph.colour(self._graph, each, each is not points) for each in (points, manifolds, joints.edges)
        ]
        slots, slot_of = graph.slot_count(self._graph), self._graph.slot_of
        self._clear(team, slots, int(stops[0][-1]) * LANES if len(stops[0]) else 0)
        self._movers.load(world, slot_of, shapes.arms, self.is_rigid)
        rigged = self._rig_up(team, stops[2])
        if slots > 1:
            touching = [self._fill_manifolds(team, shapes, narrow, contacts, stops[1])]
            touching += [self._fill_points(team, narrow, contacts, stops[0])]
            self._substeps(team, settings.substeps, slots, rigged, touching, needs)
            self._guard.stop_at_walls(shapes, narrow.candidates, slot_of, slots, team)
            self._drain(team, shapes, narrow, contacts)
        if needs.crossings:
            self._guard.confirm_crossings(shapes, narrow.candidates, contacts, solved, slot_of, team)
        self._movers.store(world, slot_of, shapes.arms, self.is_rigid)
        joints.store(world)

    def _configure(self, settings: PhysicsSettings, dt: float, slop: float) -> None:
        substep, unit = dt / settings.substeps, metre(settings)
        given = (
            *settings.gravity,
            settings.contact_hertz,
            settings.max_push_speed,
            dt,
            substep,
            unit,
            self.is_rigid,
        )
        if given == self._configured_for:
            return
        self._configured_for = given
        self._bodies.update(gravity=settings.gravity, dt=dt, substep=substep)
        self._batches.update(
            **_spring(settings.contact_hertz, _DAMPING_RATIO, substep),
            max_push_speed=settings.max_push_speed * unit,
            slop=slop,
            # Slower than gravity brings in three steps, and a body would only chatter.
            bounce_threshold=max(0.05 * unit, 3 * dt * math.hypot(*settings.gravity)),
        )
        if self.is_rigid:
            hertz = _MANIFOLD_SHARE * min(settings.contact_hertz, 0.25 / substep)
            self._rigids.most_speed = _MOST_SPEED * unit
            self._manifolds.update(**_spring(hertz, _MANIFOLD_DAMPING_RATIO, substep))
            self.joints.rigging.update(
                **_spring(math.inf, _JOINT_DAMPING_RATIO, substep), max_speed=_JOINT_SPEED * unit
            )

    def _clear(self, team: Team, slots: int, lanes: int) -> None:
        self._batches.first_stand_in, room = slots, slots + batches.stand_in_for(lanes) + batches.STAND_INS
        self._bodies.reserve(room, "linear", "angular", "shift", "linear_before", "angular_before")
        team.run(bodies.clear, self._bodies, end=room, grain=_BODY_GRAIN)
        if self.is_rigid:
            self._rigids.reserve(slots, "responses", "turned", "turns")
            team.run(rigid.clear, self._rigids, end=slots, grain=_BODY_GRAIN)

    def _fill_points(self, team: Team, narrow: NarrowPhase, contacts: Contacts, stops: Array) -> _Work:
        packed = self._batches
        if len(stops):
            packed.reserve(int(stops[-1]), "normals", "frictions")
            # Only a colour's last batch can have empty lanes.
            packed.normals[stops - 1] = packed.frictions[stops - 1] = 0
            given = narrow.candidates, contacts, self._bodies, packed
            team.run(batches.fill, *given, end=narrow.points.count, grain=_CONTACT_GRAIN)
        return _Work(passes, (self._bodies, packed), _stages(stops, _BATCH_GRAIN))

    def _fill_manifolds(
        self, team: Team, shapes: Shapes, narrow: NarrowPhase, contacts: Contacts, stops: Array
    ) -> _Work:
        packed, edges = self._manifolds, narrow.manifolds.edges
        if len(stops):
            packed.reserve(int(stops[-1]), "patches", "grips")
            packed.patches[stops - 1] = packed.grips[stops - 1] = 0
            given = shapes, edges, contacts, self.spreads, self._bodies, self._rigids, packed
            team.run(manifold_batches.fill, *given, end=int(stops[-1]), grain=64)
        bundles = self._bodies, self._rigids, self._batches, packed
        return _Work(manifold_passes, bundles, _stages(stops, _MANIFOLD_GRAIN))

    def _rig_up(self, team: Team, stops: Array) -> _Work:
        joints, rigging = self.joints, self.joints.rigging
        if joints.edges.count:
            rigging.reserve(joints.edges.count, "rigs")
            rigging.by_place = joints.edges.by_place
            given = joints.fittings, joints.edges, self.spreads, self._bodies, rigging
            team.run(joint_tables.rig_up, *given, end=joints.edges.count, grain=512)
        return _Work(
            joint_passes, (self._bodies, self._rigids, rigging), _stages(stops * LANES, _JOINT_GRAIN)
        )

    def _substeps(
        self, team: Team, count: int, slots: int, joints: _Work, contacts: list[_Work], needs: Needs
    ) -> None:
        """Joints go before contacts in each pass, so that contacts have the last word."""
        moving, bundles = (
            (rigid, (self._bodies, self._rigids)) if self.is_rigid else (bodies, (self._bodies,))
        )

        def each_contact(name: str) -> int:
            return sum([work.run(team, getattr(work.passes, name)) for work in contacts if work.stages])

        team.run(moving.start, *bundles, end=slots, grain=_BODY_GRAIN)
        for substep in range(count):
            for _ in range(_BOUNCE_ROUNDS if needs.bounce else 0):
                if not each_contact("bounce"):
                    break
            team.run(bodies.accelerate, self._bodies, end=slots, grain=_BODY_GRAIN)
            if substep == 0:
                joints.run(team, joint_passes.follow)
                each_contact("warm_start")
            joints.run(team, joint_passes.pull_together)
            each_contact("push_apart")
            team.run(moving.move, *bundles, end=slots, grain=_BODY_GRAIN)
            joints.run(team, joint_passes.follow)
            joints.run(team, joint_passes.relax)
            each_contact("relax")
        if needs.untangle:
            each_contact("untangle")

    def _drain(self, team: Team, shapes: Shapes, narrow: NarrowPhase, contacts: Contacts) -> None:
        solved, joints, simple = self._bodies, self.joints, narrow.points.count
        team.run(
            batches.drain,
            narrow.candidates,
            contacts,
            solved,
            self._batches,
            end=simple,
            grain=_CONTACT_GRAIN,
        )
        given = shapes, narrow.manifolds.edges, contacts, solved, self._manifolds
        team.run(manifold_batches.drain, *given, begin=simple, end=contacts.count, grain=1024)
        fitted = joints.fittings, joints.edges, solved, self._rigids, joints.rigging
        team.run(joint_tables.unrig, *fitted, end=joints.edges.count, grain=512)


def _spring(hertz: float, damping_ratio: float, substep: float) -> dict[str, float]:
    """A soft constraint, as a spring and a damper over one substep."""
    omega = math.tau * min(hertz, 0.25 / substep)
    damping = 2 * damping_ratio + substep * omega
    stiffness = substep * omega * damping
    return {
        "bias_rate": omega / damping,
        "mass_scale": stiffness / (1 + stiffness),
        "impulse_scale": 1 / (1 + stiffness),
    }


def _stages(colour_stops: Array, grain: int) -> list[tuple[int, int, int]]:
    """Ranges of batches, with a grain. Colours too small to share out are run in order as one block."""
    stages: list[tuple[int, int, int]] = []
    done = start = 0
    for stop in colour_stops.tolist():
        if stop - start > grain:
            stages += [(done, start, start - done)] * (start > done) + [(start, stop, grain)]
            done = stop
        start = stop
    return stages + [(done, start, start - done)] * (start > done)
