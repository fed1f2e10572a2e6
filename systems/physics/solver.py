"""One step of the solver, from the contacts to new positions and velocities."""

from __future__ import annotations

import math

from serried.ecs.world import World
from serried.kernels.kernel import Kernel
from serried.kernels.records import Array
from serried.kernels.team import Team
from serried.systems.collision.contacts import Contacts
from serried.systems.collision.narrow_phase import Candidates, Needs
from serried.systems.collision.shapes import Shapes
from serried.systems.physics import batches, bodies, graph, passes
from serried.systems.physics.guard import Guard
from serried.systems.physics.movers import MoverTables
from serried.systems.physics.settings import PhysicsSettings, metre

_DAMPING_RATIO = 10.0
# Bounces within a substep that set off others. Those still left are stopped without a bounce.
_BOUNCE_ROUNDS = 6
_BATCH_GRAIN, _BODY_GRAIN, _CONTACT_GRAIN = 128, 4096, 2048


class Solver:
    """It keeps memory between steps, and nothing that affects a result."""

    def __init__(self) -> None:
        self._graph, self._bodies, self._batches = graph.Graph(), bodies.Bodies(), batches.Batches()
        self._movers, self._guard = MoverTables(), Guard()

    def solve(
        self, world: World, shapes: Shapes, candidates: Candidates, contacts: Contacts, needs: Needs
    ) -> None:
        team, settings, solved = world.team, world.resource(PhysicsSettings), self._bodies
        self._configure(settings, shapes.dt, shapes.slop)
        slots, colour_stops = graph.colour(self._graph, candidates, contacts, len(shapes.arms))
        slot_of = self._graph.slot_of
        solved.reserve(slots, "linear", "angular", "shift", "linear_before", "angular_before")
        for column in solved.linear, solved.angular, solved.shift:
            column[:slots] = 0
        self._movers.load(world, solved, slot_of, shapes.arms)
        if len(colour_stops):
            self._fill(team, candidates, contacts, colour_stops)
            self._substeps(team, settings.substeps, slots, _stages(colour_stops), needs)
            self._guard.stop_at_walls(shapes, candidates, solved, slot_of, slots, team)
            results = candidates, contacts, solved, self._batches
            team.run(batches.drain, *results, end=contacts.count, grain=_CONTACT_GRAIN)
        if needs.crossings:
            self._guard.confirm_crossings(shapes, candidates, contacts, solved, slot_of, team)
        self._movers.store(world, solved, slot_of, shapes.arms)

    def _configure(self, settings: PhysicsSettings, dt: float, slop: float) -> None:
        substep, unit = dt / settings.substeps, metre(settings)
        self._bodies.update(gravity=settings.gravity, dt=dt, substep=substep)
        omega = math.tau * min(settings.contact_hertz, 0.25 / substep)
        damping = 2 * _DAMPING_RATIO + substep * omega
        stiffness = substep * omega * damping
        self._batches.update(
            bias_rate=omega / damping,
            mass_scale=stiffness / (1 + stiffness),
            impulse_scale=1 / (1 + stiffness),
            max_push_speed=settings.max_push_speed * unit,
            slop=slop,
            # Slower than gravity brings in three steps, and a body would only chatter.
            bounce_threshold=max(0.05 * unit, 3 * dt * math.hypot(*settings.gravity)),
        )

    def _fill(self, team: Team, candidates: Candidates, contacts: Contacts, colour_stops: Array) -> None:
        packed = self._batches
        packed.reserve(int(colour_stops[-1]), "normals", "frictions")
        # Only a colour's last batch can have empty lanes.
        packed.normals[colour_stops - 1] = packed.frictions[colour_stops - 1] = 0
        team.run(
            batches.fill, candidates, contacts, self._bodies, packed, end=contacts.count, grain=_CONTACT_GRAIN
        )

    def _substeps(
        self, team: Team, count: int, slots: int, stages: list[tuple[int, int, int]], needs: Needs
    ) -> None:
        def each_body(job: Kernel) -> None:
            team.run(job, self._bodies, end=slots, grain=_BODY_GRAIN)

        def each_batch(job: Kernel) -> int:
            return sum(
                team.run(job, self._bodies, self._batches, begin=b, end=e, grain=g) for b, e, g in stages
            )

        each_body(bodies.start)
        for substep in range(count):
            for _ in range(_BOUNCE_ROUNDS if needs.bounce else 0):
                if not each_batch(passes.bounce):
                    break
            each_body(bodies.accelerate)
            if substep == 0:
                each_batch(passes.warm_start)
            each_batch(passes.push_apart)
            each_body(bodies.move)
            each_batch(passes.relax)
        if needs.untangle:
            each_batch(passes.untangle)


def _stages(colour_stops: Array) -> list[tuple[int, int, int]]:
    """Ranges of batches, with a grain. Colours too small to share out are run in order as one block."""
    stages: list[tuple[int, int, int]] = []
    done = start = 0
    for stop in colour_stops.tolist():
        if stop - start > _BATCH_GRAIN:
            stages += [(done, start, start - done)] * (start > done) + [(start, stop, _BATCH_GRAIN)]
            done = stop
        start = stop
    return stages + [(done, start, start - done)] * (start > done)
