"""One step of the solver, from the contacts and joints to new positions and velocities."""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import driver, inline, kernel
from serried.kernels.primitives import LANES, clear_record, link_to, reserve, run
from serried.kernels.records import Workspace, pointer
from serried.kernels.scalars import i64
from serried.kernels.team import Pool
from serried.systems.collision.contacts.records import NEED_BITS, Contacts, Edges, index_keys
from serried.systems.collision.narrow.dispatch import NarrowPhase
from serried.systems.physics.bodies.runs import count_rows
from serried.systems.physics.bodies.state import Bodies, accelerate, clear_slots, move_bodies, start_substeps
from serried.systems.physics.bodies.transfer import load_bodies, store_bodies
from serried.systems.physics.ccd import Sweeps, confirm_crossings, stop_at_walls
from serried.systems.physics.joints.passes import follow_joints, pull_together, relax_joints
from serried.systems.physics.joints.store import Joints
from serried.systems.physics.joints.transfer import drain_joints, fill_joints, note_strains, place_joints
from serried.systems.physics.solver import manifold_passes, point_passes
from serried.systems.physics.solver.graph import (
    Graph,
    begin_graph,
    fill_lanes,
    place_edges,
    run_colours,
    slot_count,
)
from serried.systems.physics.solver.manifold_batches import ManifoldBatches, drain_manifolds, fill_manifolds
from serried.systems.physics.solver.point_batches import (
    STAND_INS,
    Batches,
    drain_points,
    fill_points,
    prepare_points,
    stand_in_for,
)

# Bounces within a substep that set off others. Those still left are stopped without a bounce.
_BOUNCE_ROUNDS = 6
_NEED = (1 << NEED_BITS) - 1
# In batches, or in slots and rows.
_POINT_GRAIN, _MANIFOLD_GRAIN, _JOINT_GRAIN = 32, 8, 8
_BODY_GRAIN, _RIGID_GRAIN = 4096, 256
SOLVED, UNUSABLE_BODY = range(2)


class Solver(Workspace):
    """It keeps memory between steps, and nothing that affects a result."""

    pool = pointer(Pool)
    graph = pointer(Graph)
    bodies = pointer(Bodies)
    narrow = pointer(NarrowPhase)
    joints = pointer(Joints)
    points = pointer(Batches)
    manifolds = pointer(ManifoldBatches)
    ccd = pointer(Sweeps)
    substeps: i64
    room: i64  # The slots, and the stand-ins after them.


@inline
def _each_contact(solver: Solver, of_manifolds: Any, of_points: Any) -> int:
    pool, bodies, narrow = solver.pool, solver.bodies, solver.narrow
    total = run_colours(pool, of_manifolds, bodies, solver.manifolds, narrow.manifolds, _MANIFOLD_GRAIN)
    return total + run_colours(pool, of_points, bodies, solver.points, narrow.points, _POINT_GRAIN)


@inline
def _each_joint(solver: Solver, job: Any) -> None:
    run_colours(solver.pool, job, solver.bodies, solver.joints.batches, solver.joints.edges, _JOINT_GRAIN)


@driver
def _substeps(solver: Solver, needs: int, unused: int) -> None:
    """Joints go before contacts in each pass, so that contacts have the last word."""
    pool, bodies, slots = solver.pool, solver.bodies, solver.bodies.slots
    grain = _BODY_GRAIN if slots > 4 * _BODY_GRAIN else 4 * _RIGID_GRAIN
    solver.points.is_prepared = needs & _NEED != 0
    run(
        pool,
        prepare_points,
        bodies,
        solver.points,
        end=_batch_count(solver.narrow.points) * solver.points.is_prepared,
        grain=256,
    )
    run(pool, start_substeps, bodies, end=slots, grain=grain)
    for substep in range(solver.substeps):
        for _ in range(_BOUNCE_ROUNDS if needs & _NEED else 0):
            if not _each_contact(solver, link_to(manifold_passes.bounce), link_to(point_passes.bounce)):
                break
        run(pool, accelerate, bodies, end=slots, grain=grain)
        if substep == 0:
            _each_joint(solver, link_to(follow_joints))
            _each_contact(solver, link_to(manifold_passes.warm_start), link_to(point_passes.warm_start))
        _each_joint(solver, link_to(pull_together))
        _each_contact(solver, link_to(manifold_passes.push_apart), link_to(point_passes.push_apart))
        run(pool, move_bodies, bodies, end=slots, grain=grain)
        _each_joint(solver, link_to(follow_joints))
        _each_joint(solver, link_to(relax_joints))
        _each_contact(solver, link_to(manifold_passes.relax), link_to(point_passes.relax))
    if needs >> NEED_BITS & _NEED:
        _each_contact(solver, link_to(manifold_passes.depenetrate), link_to(point_passes.depenetrate))


@driver
def _lay_out(solver: Solver, begin: int, end: int) -> None:
    """Slots for the bodies, and lanes for the edges. Only a colour's last batch can have empty lanes."""
    graph, bodies, joints, points, manifolds = (
        solver.graph,
        solver.bodies,
        solver.joints,
        solver.narrow.points,
        solver.narrow.manifolds,
    )
    graph.slot_of = bodies.slot_of
    begin_graph(graph, end=points.count + manifolds.count + joints.edges.count)
    place_joints(graph, joints)
    batches = place_edges(graph, manifolds, begin=True)
    reserve(solver.manifolds, batches, "normals", "frictions")
    for colour in range(manifolds.colour_count):
        clear_record(solver.manifolds.normals[manifolds.stops[colour] - 1])
        clear_record(solver.manifolds.frictions[manifolds.stops[colour] - 1])
    bodies.rigid_slots = fill_lanes(graph)
    batches = place_edges(graph, points, begin=False)
    reserve(solver.points, batches, "normals", "frictions")
    for colour in range(points.colour_count):
        clear_record(solver.points.normals[points.stops[colour] - 1])
        clear_record(solver.points.frictions[points.stops[colour] - 1])
    bodies.slots = slot_count(graph)
    room = solver.room = bodies.slots + (stand_in_for(batches * LANES) + STAND_INS if batches else 0)
    reserve(bodies, room, "linear", "angular", "shift", "linear_before", "angular_before")
    reserve(bodies, bodies.rigid_slots, "responses", "turned", "turns", "limits")


@kernel
def _lay_out_and_index(solver: Solver, contacts: Contacts, begin: int, end: int) -> None:
    """Two jobs that each take one thread. The second is for the next step."""
    if begin == 0:
        _lay_out(solver)
    if end == 2:
        index_keys(contacts)


@inline
def _batch_count(edges: Edges) -> int:
    return edges.stops[edges.colour_count - 1] if edges.colour_count else 0


@driver
def solve(solver: Solver, contacts: Contacts, needs: int, unused: int) -> int:
    """Unless it returns `SOLVED`, it has written nothing to the tables."""
    pool, bodies, narrow, joints = solver.pool, solver.bodies, solver.narrow, solver.joints
    shapes, candidates, manifolds, rows = (
        bodies.scene.shapes,
        narrow.candidates,
        narrow.manifolds,
        count_rows(bodies.moving),
    )
    if not (rows or contacts.count or joints.edges.count):
        return SOLVED
    run(pool, _lay_out_and_index, solver, contacts, end=2, grain=1 if contacts.count > 2048 else 2)
    run(pool, clear_slots, bodies, end=solver.room, grain=_BODY_GRAIN)
    if joints.edges.count:
        note_strains(bodies, joints, end=joints.edges.count)
    grain = _BODY_GRAIN if rows > 8 * _BODY_GRAIN else _RIGID_GRAIN
    if run(pool, load_bodies, bodies, end=rows, grain=grain):
        return UNUSABLE_BODY
    run(pool, fill_joints, bodies, joints, end=_batch_count(joints.edges), grain=16)
    run(
        pool,
        fill_manifolds,
        shapes,
        manifolds,
        contacts,
        bodies,
        solver.manifolds,
        end=_batch_count(manifolds),
        grain=32,
    )
    simple = narrow.points.count if narrow.points.colour_count else 0
    run(pool, fill_points, candidates, contacts, bodies, solver.points, end=simple, grain=2048)
    if simple or manifolds.colour_count or joints.edges.colour_count:
        _substeps(solver, begin=needs)
        stop_at_walls(bodies, candidates, solver.ccd)
    run(pool, drain_points, candidates, contacts, bodies, solver.points, end=simple, grain=2048)
    run(
        pool,
        drain_manifolds,
        shapes,
        manifolds,
        contacts,
        bodies,
        solver.manifolds,
        begin=narrow.points.count,
        end=contacts.count * (manifolds.count > 0),
        grain=512,
    )
    run(pool, drain_joints, bodies, joints, end=_batch_count(joints.edges), grain=32)
    if needs >> 2 * NEED_BITS:
        run(pool, confirm_crossings, bodies, candidates, contacts, end=contacts.count, grain=2048)
    run(pool, store_bodies, bodies, end=rows, grain=grain)
    return SOLVED
