"""One step of the solver, from the contacts and joints to new positions and velocities."""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import LANES, clear_record, link_to, reserve, run
from serried.kernels.records import Workspace, pointer
from serried.kernels.scalars import f32, i64
from serried.kernels.thread_pool import JobBoard
from serried.systems.collision.contacts.records import (
    BOUNCES,
    CROSSINGS,
    LEVELS,
    OVERLAPS,
    STRAINS,
    Contacts,
    index_keys,
    is_needed,
)
from serried.systems.collision.narrow.dispatch import NarrowPhase
from serried.systems.physics.bodies.riders import Riders, link_riders, seat_riders, unseat_riders
from serried.systems.physics.bodies.runs import count_rows
from serried.systems.physics.bodies.state import Bodies, accelerate, clear_slots, move_bodies, start_substeps
from serried.systems.physics.bodies.transfer import load_bodies, store_bodies
from serried.systems.physics.ccd import Sweeps, confirm_crossings, stop_at_walls
from serried.systems.physics.joints.passes import follow_joints, pull_together, relax_joints, rescale_joints
from serried.systems.physics.joints.store import Joints
from serried.systems.physics.joints.transfer import drain_joints, fill_joints, note_strains, place_joints
from serried.systems.physics.solver import manifold_passes, point_passes
from serried.systems.physics.solver.bounces import (
    deal_manifold_strikes,
    deal_point_strikes,
    find_manifold_strikes,
    find_point_strikes,
    share_manifold_strikes,
    share_point_strikes,
)
from serried.systems.physics.solver.graph import (
    Graph,
    assign_slots,
    batches_before,
    begin_graph,
    fill_lanes,
    place_edges,
    run_colors,
    slot_count,
)
from serried.systems.physics.solver.iterations import MOST_ITERATIONS, allow_iterations
from serried.systems.physics.solver.levels import Levels, choose_levels
from serried.systems.physics.solver.manifold_batches import ManifoldBatches, drain_manifolds, fill_manifolds
from serried.systems.physics.solver.overlaps import spread_overlaps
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
_SHARING_ITERATIONS = 24
# In batches, or in slots and rows.
_POINT_GRAIN, _MANIFOLD_GRAIN, _JOINT_GRAIN = 32, 8, 8
_BODY_GRAIN, _RIGID_GRAIN = 4096, 256
SOLVED, UNUSABLE_BODY = range(2)


class Solver(Workspace):
    """It keeps memory between steps, and nothing that affects a result."""

    pool = pointer(JobBoard)
    graph = pointer(Graph)
    levels = pointer(Levels)
    bodies = pointer(Bodies)
    narrow = pointer(NarrowPhase)
    joints = pointer(Joints)
    points = pointer(Batches)
    manifolds = pointer(ManifoldBatches)
    ccd = pointer(Sweeps)
    riders = pointer(Riders)
    substeps: i64
    room: i64  # The slots, and the stand-ins after them.


@inline
def _each_contact(solver: Solver, of_manifolds: Any, of_points: Any) -> int:
    pool, bodies, narrow = solver.pool, solver.bodies, solver.narrow
    total = run_colors(pool, of_manifolds, bodies, solver.manifolds, narrow.manifolds, _MANIFOLD_GRAIN)
    return total + run_colors(pool, of_points, bodies, solver.points, narrow.points, _POINT_GRAIN)


@inline
def _each_joint(solver: Solver, job: Any) -> None:
    run_colors(solver.pool, job, solver.bodies, solver.joints.batches, solver.joints.edges, _JOINT_GRAIN)


@inline
def _each_body(solver: Solver, job: Any) -> None:
    bodies = solver.bodies
    for at in bodies.level, LEVELS + bodies.level:
        first, stop = bodies.level_starts[at], bodies.level_starts[at + 1]
        grain = _BODY_GRAIN if stop - first > 4 * _BODY_GRAIN else 4 * _RIGID_GRAIN
        if stop > first:
            run(solver.pool, job, bodies, begin=first, end=stop, grain=grain)


@driver
def _rescale(solver: Solver, level: int, is_finer: int) -> None:
    """Into the shorter substeps of a level, or back. Springs stiffen with the rate."""
    bodies = solver.bodies
    factor = bodies.rescale = 1.0 / f32(1 << level) if is_finer else f32(1 << level)
    bodies.substep *= factor
    for soft in solver.points.soft, solver.manifolds.soft, solver.joints.batches.soft:
        soft.bias_rate /= factor
    _each_joint(solver, link_to(rescale_joints))
    run_colors(
        solver.pool, link_to(manifold_passes.rescale), bodies, solver.manifolds, solver.narrow.manifolds, 256
    )
    if not is_finer:  # They start as forces.
        run_colors(
            solver.pool, link_to(point_passes.rescale), bodies, solver.points, solver.narrow.points, 256
        )


@driver
def _bounce(solver: Solver, begin: int, end: int) -> None:
    """Round after round, until nothing more strikes."""
    for _ in range(_BOUNCE_ROUNDS):
        if not _each_contact(solver, link_to(find_manifold_strikes), link_to(find_point_strikes)):
            break
        for _ in range(_SHARING_ITERATIONS):
            if not _each_contact(solver, link_to(share_manifold_strikes), link_to(share_point_strikes)):
                break
        _each_contact(solver, link_to(deal_manifold_strikes), link_to(deal_point_strikes))


@driver
def _iterate(solver: Solver, begin: int, end: int) -> None:
    """Until the contacts that have extra iterations agree."""
    for done in range(MOST_ITERATIONS + 1):
        if not _each_contact(solver, link_to(manifold_passes.iterate), link_to(point_passes.iterate)):
            if not done:
                return
            break
    _each_contact(solver, link_to(manifold_passes.end_iterations), link_to(point_passes.end_iterations))


@driver
def _substeps(solver: Solver, needs: int, unused: int) -> None:
    """Those of one level. Joints go before contacts in each pass, so that contacts have the last word."""
    bodies, points, can_bounce = solver.bodies, solver.narrow.points, is_needed(needs, BOUNCES)
    solver.points.is_prepared = can_bounce
    if can_bounce:
        first, stop = batches_before(points, bodies.level), batches_before(points, bodies.level + 1)
        run(solver.pool, prepare_points, bodies, solver.points, begin=first, end=stop, grain=256)
    _each_body(solver, link_to(start_substeps))
    for substep in range(solver.substeps << bodies.level):
        if can_bounce:
            _bounce(solver)
        _each_body(solver, link_to(accelerate))
        if substep == 0:
            _each_joint(solver, link_to(follow_joints))
            _each_contact(solver, link_to(manifold_passes.warm_start), link_to(point_passes.warm_start))
        _each_joint(solver, link_to(pull_together))
        _each_contact(solver, link_to(manifold_passes.push_apart), link_to(point_passes.push_apart))
        _each_body(solver, link_to(move_bodies))
        _each_joint(solver, link_to(follow_joints))
        _each_joint(solver, link_to(relax_joints))
        _each_contact(solver, link_to(manifold_passes.relax), link_to(point_passes.relax))
        if solver.levels.has_uneven:
            _iterate(solver)
    # Walls have the last word, or a clump would press its own through them.
    for is_for_walls in range(2 * is_needed(needs, OVERLAPS)):
        bodies.is_for_walls = is_for_walls
        _each_contact(solver, link_to(manifold_passes.depenetrate), link_to(point_passes.depenetrate))


@driver
def _give_slots(solver: Solver, begin: int, end: int) -> None:
    """Level by level: first to the bodies with joints or manifolds, and then to the others."""
    graph, bodies, joints, narrow = solver.graph, solver.bodies, solver.joints.edges, solver.narrow
    graph.slot_of, graph.top, riders = bodies.slot_of, solver.levels.top, solver.riders.edges
    begin_graph(graph, end=narrow.points.count + narrow.manifolds.count + joints.count + riders.count)
    reserve(bodies, 2 * LEVELS + 1, "level_starts")
    bodies.level_starts[0] = 0
    for at in range(2 * LEVELS):
        graph.level = at % LEVELS
        if graph.level <= graph.top and at < LEVELS:
            assign_slots(graph, joints, end=joints.count)
            assign_slots(graph, narrow.manifolds, end=narrow.manifolds.count)
            assign_slots(graph, riders, end=riders.count)
            bodies.rigid_slots = fill_lanes(graph)
        elif graph.level <= graph.top:
            assign_slots(graph, narrow.points, end=narrow.points.count)
        bodies.slots = bodies.level_starts[at + 1] = slot_count(graph)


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
    _give_slots(solver)
    place_joints(graph, joints)
    batches = place_edges(graph, manifolds, begin=True)
    reserve(solver.manifolds, batches, "normals", "frictions")
    reserve(solver.manifolds, batches, "finishes")
    reserve(solver.manifolds, batches, "is_finished")
    solver.manifolds.pairs = solver.narrow.candidates.pairs
    reserve(solver.manifolds.strikes, batches, "records", "struck", "shared")
    for color in range(manifolds.color_count):
        clear_record(solver.manifolds.normals[manifolds.stops[color] - 1])
        clear_record(solver.manifolds.frictions[manifolds.stops[color] - 1])
    batches = place_edges(graph, points, begin=False)
    reserve(solver.points, batches, "normals", "frictions")
    reserve(solver.points.strikes, batches, "records", "struck", "shared")
    for color in range(points.color_count):
        clear_record(solver.points.normals[points.stops[color] - 1])
        clear_record(solver.points.frictions[points.stops[color] - 1])
    if solver.levels.has_uneven:
        allow_iterations(solver.manifolds.extras, manifolds)
        allow_iterations(solver.points.extras, points)
    room = solver.room = bodies.slots + (stand_in_for(batches * LANES) + STAND_INS if batches else 0)
    reserve(
        bodies,
        room,
        "linear",
        "angular",
        "shift",
        "linear_before",
        "angular_before",
        "strikes",
        "is_in_clump",
    )
    reserve(bodies, bodies.rigid_slots, "responses", "turned", "turns", "limits")
    reserve(bodies, bodies.rigid_slots // LANES, "gyroscopes")


@kernel
def _lay_out_and_index(solver: Solver, contacts: Contacts, begin: int, end: int) -> None:
    """Two jobs that each take one thread. The second is for the next step."""
    if begin == 0:
        _lay_out(solver)
    if end == 2:
        index_keys(contacts)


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
    link_riders(solver.riders)
    choose_levels(solver.levels, bodies.moving, narrow, contacts, joints, begin=is_needed(needs, STRAINS))
    run(pool, _lay_out_and_index, solver, contacts, end=2, grain=1 if contacts.count > 2048 else 2)
    run(pool, clear_slots, bodies, end=solver.room, grain=_BODY_GRAIN)
    if is_needed(needs, OVERLAPS):
        spread_overlaps(bodies, narrow, contacts)
    if joints.edges.count:
        note_strains(bodies, joints, end=joints.edges.count)
    grain = _BODY_GRAIN if rows > 8 * _BODY_GRAIN else _RIGID_GRAIN
    if run(pool, load_bodies, bodies, end=rows, grain=grain):
        return UNUSABLE_BODY
    seat_riders(bodies, solver.riders, end=len(solver.riders.keys))
    run(pool, fill_joints, bodies, joints, end=batches_before(joints.edges, LEVELS), grain=16)
    run(
        pool,
        fill_manifolds,
        shapes,
        manifolds,
        contacts,
        bodies,
        solver.manifolds,
        end=batches_before(manifolds, LEVELS),
        grain=32,
    )
    simple = narrow.points.count if narrow.points.color_count else 0
    run(pool, fill_points, candidates, contacts, bodies, solver.points, end=simple, grain=2048)
    if simple or manifolds.color_count or joints.edges.color_count or solver.riders.edges.count:
        for level in range(solver.levels.top + 1):
            bodies.level = level
            if level:
                _rescale(solver, begin=level, end=True)
            _substeps(solver, begin=needs)
            if level:
                _rescale(solver, begin=level, end=False)
        stop_at_walls(bodies, solver.ccd)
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
    run(pool, drain_joints, bodies, joints, end=batches_before(joints.edges, LEVELS), grain=32)
    if is_needed(needs, CROSSINGS):
        run(pool, confirm_crossings, bodies, candidates, contacts, end=contacts.count, grain=2048)
    unseat_riders(bodies, solver.riders, end=len(solver.riders.keys))
    run(pool, store_bodies, bodies, end=rows, grain=grain)
    return SOLVED
