"""The phases of a step, each of which is one native call with the threads inside it."""

from __future__ import annotations

import math

import numpy as np

from serried.ecs import Time, World
from serried.ecs.plugin import schema_of
from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.maths import length
from serried.kernels.primitives import address_in, highest_bit, run
from serried.kernels.records import Workspace, pointer
from serried.kernels.scalars import f32, f64, i32, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.pair_search import (
    STEP_PAIR_LIMIT,
    PairSearch,
    new_pair_search,
    pairs_among,
    seek,
)
from serried.systems.collision.contacts.dormant import Dormant
from serried.systems.collision.contacts.records import LEVELS, Contacts, Edges
from serried.systems.collision.lists import Lists
from serried.systems.collision.narrow.dispatch import find_contacts, new_narrow_phase
from serried.systems.collision.placing import place_movers
from serried.systems.collision.scene import SWEPT, CollisionScene
from serried.systems.collision.sync import build_still_tree
from serried.systems.collision.tables import column
from serried.systems.physics.bodies.inertia import swing_parts
from serried.systems.physics.bodies.riders import Riders
from serried.systems.physics.bodies.runs import MovingTables
from serried.systems.physics.bodies.state import Bodies, Softness
from serried.systems.physics.ccd import new_sweeps
from serried.systems.physics.islands import Islands, settle
from serried.systems.physics.joints.store import new_joints
from serried.systems.physics.joints.transfer import exclude_jointed, read_joints, write_joints
from serried.systems.physics.settings import STRONGEST_GRAVITY, PhysicsSettings
from serried.systems.physics.solver.graph import Graph
from serried.systems.physics.solver.iterations import Extras
from serried.systems.physics.solver.levels import Levels
from serried.systems.physics.solver.manifold_batches import ManifoldBatches
from serried.systems.physics.solver.point_batches import Batches, Impacts
from serried.systems.physics.solver.substeps import SOLVED, Solver, solve
from serried.systems.physics.waking import Sleepers, follow_touched, wake_changed, wake_paired

_MARGIN = 0.01  # Each shape's, in metres, besides what gravity can move it in a step.
_SLOP = 0.005
_DAMPING_RATIO, _MANIFOLD_DAMPING_RATIO, _JOINT_DAMPING_RATIO = 10.0, 7.0, 2.0
_MANIFOLD_SHARE = 0.94  # Of the frequency. Stacks that can rock start to shake a little sooner than piles.
_FIRM, _MOST_SUBSTEPS = PhysicsSettings.contact_hertz, 256
_JOINT_GAP = 0.01  # In metres: the widest that is allowed.
_JOINT_SPEED, _MOST_SPEED = 30.0, 2000.0  # In m/s.
# What a phase leaves for Python to do.
DONE, REPORT_FAULT, CHECK_JOINTS, WAKE, REPORT_CROWDING, REMOVE_JOINTS = range(6)


class Pipeline(Workspace):
    """What one phase hands to the next."""

    scene = pointer(CollisionScene)
    search = pointer(PairSearch)
    solver = pointer(Solver)
    islands = pointer(Islands)
    sleepers = pointer(Sleepers)
    # The `ContactCache`'s.
    first = pointer(Contacts)
    second = pointer(Contacts)
    dormant = pointer(Dormant)
    is_second_latest: i64
    settings: i64  # The column table of `PhysicsSettings`.
    clock: i64  # That of `Time`.
    has_joints: i64
    first_still: i64  # The first pair that has a still shape.
    needs: i64


def new_pipeline(world: World, scene: CollisionScene) -> Pipeline:
    thread_pool, joints = world.thread_pool, new_joints(scene)
    bodies = Bodies(scene=scene, moving=MovingTables(tables=scene.tables))
    solver = Solver(
        pool=thread_pool.pool,
        graph=Graph(totals=np.zeros(3, np.int64)),
        bodies=bodies,
        narrow=new_narrow_phase(thread_pool),
        joints=joints,
        riders=Riders(edges=Edges()),
    )
    solver.update(
        points=Batches(strikes=Impacts(), extras=Extras()),
        manifolds=ManifoldBatches(strikes=Impacts(), extras=Extras()),
        ccd=new_sweeps(thread_pool, solver.narrow),
        levels=Levels(riders=solver.riders),
    )
    pipeline = Pipeline(scene=scene, search=new_pair_search(thread_pool), solver=solver)
    pipeline.update(
        islands=Islands(bodies=bodies, joints=joints, riders=solver.riders),
        sleepers=Sleepers(scene=scene, joints=joints, members=Lists()),
    )
    for name, schema in {
        "settings": schema_of(PhysicsSettings, "resource"),
        "clock": schema_of(Time, "resource"),
    }.items():
        setattr(pipeline, name, world.tables.resource_addresses(schema))
    return pipeline


@inline
def _contacts(pipeline: Pipeline) -> tuple[Contacts, Contacts]:
    """The latest, and the spare."""
    return (
        (pipeline.second, pipeline.first) if pipeline.is_second_latest else (pipeline.first, pipeline.second)
    )


@inline
def _soften(soft: Softness, hertz: float, damping_ratio: float, substep: float) -> None:
    omega = f64(math.tau) * min(hertz, 0.25 / substep)
    damping = 2.0 * damping_ratio + substep * omega
    stiffness = substep * omega * damping
    soft.bias_rate, soft.mass_scale, soft.impulse_scale = (
        omega / damping,
        stiffness / (1.0 + stiffness),
        1.0 / (1.0 + stiffness),
    )


@inline
def _configure(pipeline: Pipeline) -> None:
    solver, bodies, shapes, settings = (
        pipeline.solver,
        pipeline.solver.bodies,
        pipeline.scene.shapes,
        pipeline.settings,
    )
    gravity, hertz, dt = (
        column(Vec3, settings, 0)[0],
        f64(column(f32, settings, 3)[0]),
        f64(column(f64, pipeline.clock, 0)[0]),
    )
    solver.substeps, strength = column(i32, settings, 2)[0], length(gravity)
    unit, substep = max(column(f32, settings, 1)[0], strength / STRONGEST_GRAVITY), dt / solver.substeps
    shapes.dt, shapes.margin, shapes.slop = dt, _MARGIN * unit + 0.5 * strength * dt * dt, _SLOP * unit
    bodies.gravity, bodies.dt, bodies.substep, bodies.slop = gravity, dt, substep, shapes.slop
    bodies.most_speed, bodies.max_push_speed = _MOST_SPEED * unit, column(f32, settings, 4)[0] * unit
    # Slower than gravity brings in three steps, and a body would only chatter.
    bodies.bounce_threshold = max(0.05 * unit, 3.0 * bodies.dt * strength)
    shapes.up = solver.narrow.candidates.up = -gravity / (strength if strength else 1.0)
    solver.joints.batches.max_speed = _JOINT_SPEED * unit
    _soften(solver.points.soft, hertz, _DAMPING_RATIO, substep)
    _soften(
        solver.manifolds.soft, _MANIFOLD_SHARE * min(hertz, 0.25 / substep), _MANIFOLD_DAMPING_RATIO, substep
    )
    _soften(solver.joints.batches.soft, f64(math.inf), _JOINT_DAMPING_RATIO, substep)
    # Contacts that have been softened on purpose are left so.
    levels, rate = solver.levels, math.tau * min(hertz, 0.25 / substep)
    levels.highest = min(highest_bit(_MOST_SUBSTEPS // solver.substeps), LEVELS - 1) * (hertz >= _FIRM)
    levels.compliance, rate = 1.0 / (rate * rate), math.tau * 0.25 / substep
    levels.gravity, solver.joints.compliance = strength, 1.0 / (rate * rate * _JOINT_GAP * unit)
    islands = pipeline.islands
    islands.spin, islands.wait = column(f32, settings, 6)[0], column(f32, settings, 7)[0]
    islands.speed = islands.spin * unit


@inline
def _allows_sleep(pipeline: Pipeline) -> bool:
    return column(u8, pipeline.settings, 5)[0] != 0


@driver
def find_pairs(pipeline: Pipeline, begin: int, end: int) -> int:
    """After a sync. Unless it is `DONE`, it has to be called again once Python has done its part."""
    scene, sleepers, joints, search = (
        pipeline.scene,
        pipeline.sleepers,
        pipeline.solver.joints,
        pipeline.search,
    )
    shapes, found, latest, gravity = (
        scene.shapes,
        search.found,
        _contacts(pipeline)[0],
        column(Vec3, pipeline.settings, 0)[0],
    )
    _configure(pipeline)
    compounds = place_movers(scene, begin=SWEPT)
    if compounds >> 32:
        return REPORT_FAULT
    run(scene.pool, swing_parts, scene, end=scene.movers.count * (compounds > 0), grain=512)
    follow_touched(sleepers, begin=pipeline.has_joints)
    if joints.unchecked.count:
        return CHECK_JOINTS
    if pipeline.has_joints and not read_joints(joints):
        return REPORT_FAULT
    build_still_tree(scene, begin=True)
    wake_changed(
        sleepers, pipeline.dormant, latest, begin=gravity != sleepers.gravity or not _allows_sleep(pipeline)
    )
    sleepers.gravity = gravity
    if sleepers.woken_count:
        return WAKE
    found.count, found.limit = 0, STEP_PAIR_LIMIT + 16 * scene.proxy_count
    pairs_among(shapes, search, begin=address_in(scene.movers.items, 0), end=scene.movers.count)
    pipeline.first_still = found.count
    seek(shapes, search, scene.still, scene.movers.items, scene.movers.count, False)
    if found.count > found.limit:
        return REPORT_CROWDING
    if sleepers.count:
        wake_paired(sleepers, found, pipeline.dormant, latest, begin=pipeline.first_still, end=found.count)
    return WAKE if sleepers.woken_count else DONE


@driver
def make_contacts(pipeline: Pipeline, begin: int, end: int) -> None:
    """Into the spare contacts."""
    narrow, joints, (latest, spare) = pipeline.solver.narrow, pipeline.solver.joints, _contacts(pipeline)
    if joints.is_regrouped:
        exclude_jointed(joints, narrow)
    pipeline.needs = find_contacts(
        pipeline.scene.shapes, narrow, pipeline.search.found, spare, latest, begin=pipeline.first_still
    )


@driver
def move_all(pipeline: Pipeline, begin: int, end: int) -> int:
    """Unless there is a fault, the spare contacts are then the latest."""
    joints = pipeline.solver.joints
    if solve(pipeline.solver, _contacts(pipeline)[1], begin=pipeline.needs) != SOLVED:
        return REPORT_FAULT
    pipeline.is_second_latest ^= 1
    return (
        REMOVE_JOINTS
        if run(pipeline.scene.pool, write_joints, joints, end=joints.edges.count, grain=512)
        else DONE
    )


@driver
def find_falling(pipeline: Pipeline, begin: int, end: int) -> int:
    """Returns how many bodies are to sleep. `Worlds` stay awake, so that a reset has no islands to unpick."""
    if pipeline.scene.shapes.worlds or not _allows_sleep(pipeline):
        return 0
    return settle(
        pipeline.islands, pipeline.solver.narrow.candidates, _contacts(pipeline)[0], pipeline.dormant
    )
