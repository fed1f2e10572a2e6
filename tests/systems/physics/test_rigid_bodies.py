"""Tumbling bodies against closed forms, and on every sort of ground."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import serried as sr
from tests.systems.convex_oracle import gap_between, random_shape
from tests.systems.stage import (
    DT,
    G,
    ball,
    crate,
    flat_ground,
    floor,
    lattice,
    physics_world,
    position,
    room,
    rotation,
    run,
    solids,
    spin,
    velocity,
)

SLIPPERY = sr.Surface(friction=0)
KINDS = "sphere", "capsule", "box", "hull"
GROUNDS = "plane", "tiles", "hulls", "mesh", "heights", "voxels"
FLAT = sr.Locks(linear=(False, False, True), angular=(True, True, False))


def momenta(world, ids):
    """Linear and angular momentum about the origin, and kinetic energy."""
    (mass, centre, inertia), linear, angular = (
        sr.mass_properties(world, ids),
        velocity(world, ids),
        spin(world, ids),
    )
    turning = np.einsum("nij,nj->ni", inertia, angular)
    energy = 0.5 * (mass @ (linear**2).sum(axis=1) + (turning * angular).sum())
    return mass @ linear, mass @ np.cross(centre, linear) + turning.sum(axis=0), energy


def contains(shape, points):
    if type(shape.component) in (sr.Box, sr.Hull):
        from scipy.spatial import ConvexHull

        planes = ConvexHull(shape.points).equations
        return (points @ planes[:, :3].T + planes[:, 3] <= 0).all(axis=1)
    start, along = shape.points[0], shape.points[-1] - shape.points[0]
    share = np.clip((points - start) @ along / max(along @ along, 1e-30), 0, 1)
    return np.linalg.norm(points - start - share[:, None] * along, axis=1) <= shape.radius


@pytest.mark.parametrize("kinds", [*((each,) for each in KINDS), KINDS], ids="-".join)
def test_mass_lies_as_points_scattered_through_the_shapes_do(kinds):
    rng, world, inside = np.random.default_rng(1), sr.World(), []
    body = world.spawn(sr.Body(mass=7))
    points = rng.uniform(-2, 2, (400_000, 3))
    for kind in kinds:
        shape = random_shape(kind, rng).moved(rng.uniform(-0.4, 0.4, 3))
        shape.spawn(world, sr.Parent(body))
        inside.append(points[contains(shape, points)])
    world.spawn(sr.Transform((9, 0, 0)), sr.Box(), sr.Sensor(), sr.Parent(body))
    inside, found = np.concatenate(inside), sr.mass_properties(world, body)
    spread = np.cov(inside.T)
    assert found.centre == pytest.approx(inside.mean(axis=0), abs=0.02)
    assert found.inertia == pytest.approx(
        7 * (np.trace(spread) * np.eye(3) - spread), abs=0.03 * 7 * np.trace(spread)
    )


def test_a_thrown_box_flips_as_eulers_equations_say():
    world, start = physics_world((0, 0, 0)), np.array([0.3, 6, 0.1])
    body = world.spawn(sr.Box((0.1, 0.4, 0.8)), sr.Body(), sr.Velocity(angular=start))
    inertia, before = np.array([0.8, 0.65, 0.17]) / 3, momenta(world, [body])
    run(world, 120)
    exact = solve_ivp(lambda _, w: np.cross(inertia * w, w) / inertia, (0, 2), start, rtol=1e-9, atol=1e-9).y[
        :, -1
    ]
    assert exact[1] < -3
    assert Rotation.from_quat(rotation(world, body)).inv().apply(spin(world, body)) == pytest.approx(
        exact, abs=0.1
    )
    run(world, 1000)
    _, turning, energy = momenta(world, [body])
    assert turning == pytest.approx(before[1], abs=0.002) and energy == pytest.approx(before[2], rel=0.002)


@pytest.mark.parametrize("is_child", [False, True])
def test_a_body_turns_about_its_centre_of_mass(is_child):
    world = physics_world((0, 0, 0))
    parent = [sr.Parent(world.spawn(sr.Transform((1, 2, 3), sr.axis_angle((1, 1, 0), 1), 2)))] * is_child
    body = world.spawn(sr.Box(offset=(2, 0, 0)), sr.Body(), sr.Velocity((0, 1, 0), (0, 0, 3)), *parent)
    start, origin = sr.mass_properties(world, body).centre, sr.world_transform(world, body).position
    run(world, 60)
    assert sr.mass_properties(world, body).centre - start == pytest.approx((0, 1, 0), abs=1e-3)
    expected = start + (0, 1, 0) + Rotation.from_rotvec((0, 0, 3)).apply(origin - start)  # noqa: RUF005
    assert sr.world_transform(world, body).position == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("friction", "restitution"), [(0, 1), (0.6, 0), (0.4, 0.7)])
def test_a_crash_of_all_shapes_conserves_both_momenta_and_adds_no_energy(friction, restitution):
    world, rng = physics_world((0, 0, 0)), np.random.default_rng(2)
    places, size = lattice(27, 3.5, seed=2)
    ids = [
        random_shape(KINDS[at % 4], rng)
        .moved(place - size / 2)
        .spawn(
            world,
            sr.Body(rng.uniform(1, 4)),
            sr.Surface(friction, restitution),
            sr.Velocity(size / 2 - place + np.cross((0, 0.2, 0), place - size / 2), rng.normal(size=3)),
        )
        for at, place in enumerate(places)
    ]
    world.spawn_batch(4, sr.Transform((0, 0.7, 0)), sr.Box(0.3), sr.Parent(ids[:4]))
    before, speeds = momenta(world, ids), velocity(world, ids)
    run(world, 150)
    after = momenta(world, ids)
    assert np.abs(velocity(world, ids) - speeds).max() > 2
    assert after[0] == pytest.approx(before[0], abs=0.01)
    # A contact's arms are fixed for a step while its bodies slide, and an elastic crash has the most blows.
    assert np.linalg.norm(after[1] - before[1]) < (0.025 if restitution == 1 else 0.01) * np.linalg.norm(
        before[1]
    )
    assert (0.93 if restitution == 1 else 0) < after[2] / before[2] < 1.005


def test_a_rod_that_is_struck_at_its_end_spins_as_the_textbook_says():
    world, surface = physics_world((0, 0, 0)), sr.Surface(0, 1)
    rod = crate(world, (0, 0, 0), surface, half=(0.05, 1, 0.05), mass=3)
    shot = ball(world, (-0.5, 0.8, 0), surface, velocity=(4, 0, 0), radius=0.1)
    run(world, 12)
    inertia = 1 + 0.05**2
    impulse = 8 / (1 + 1 / 3 + 0.64 / inertia)
    assert velocity(world, [rod, shot])[:, 0] == pytest.approx((impulse / 3, 4 - impulse), abs=0.01)
    assert spin(world, rod) == pytest.approx((0, 0, -0.8 * impulse / inertia), abs=0.01)


@pytest.mark.parametrize(("degrees", "falls"), [(16, False), (21, True)])
def test_a_box_on_a_slope_tips_once_its_centre_is_past_its_edge(degrees, falls):
    world, tilt = physics_world(), sr.axis_angle((0, 0, 1), np.radians(degrees))
    world.spawn(sr.Transform(rotation=tilt), sr.Plane(), sr.Surface(friction=2))
    body = world.spawn(sr.Transform(sr.rotate(tilt, (0, 0.9, 0)), tilt), sr.Box((0.3, 0.9, 0.3)), sr.Body())
    run(world, 180)
    assert (abs(rotation(world, body) @ tilt) < 0.9) == falls


@pytest.mark.parametrize("ground", ["plane", "mesh"])
@pytest.mark.parametrize("kind", ["sphere", "capsule"])
def test_a_sliding_round_shape_ends_up_rolling(kind, ground):
    world, lying = physics_world(), sr.axis_angle((1, 0, 0), np.pi / 2)
    flat_ground(world, ground)
    shape = sr.Sphere(0.5) if kind == "sphere" else sr.Capsule(0.5, 1)
    body = world.spawn(sr.Transform((0, 0.5, 3), lying), shape, sr.Body(), sr.Velocity((7, 0, 0)))
    run(world, 90)
    share = 0.4 if kind == "sphere" else 0.75 * 0.5 + 0.25 * 0.4
    assert velocity(world, body) == pytest.approx((7 / (1 + share), 0, 0), abs=0.01)


def test_friction_stops_a_box_that_spins_on_the_spot():
    world = physics_world()
    floor(world)
    body = world.spawn(sr.Transform((0, 0.5, 0)), sr.Box(), sr.Body(), sr.Velocity(angular=(0, 10, 0)))
    run(world, 15)
    assert spin(world, body)[1] == pytest.approx(10 - 0.25 * 0.5 * G * np.sqrt(0.5) * 6, rel=0.02)


@pytest.mark.parametrize("ground", GROUNDS)
def test_shapes_dropped_anyhow_come_to_rest_on_the_ground(ground):
    world, rng = physics_world(), np.random.default_rng(3)
    flat_ground(world, ground, size=24)
    shapes = [
        random_shape(KINDS[at % 4], rng).moved((4 + at % 4 * 5, 3, 4 + at // 4 * 5)) for at in range(16)
    ]
    ids = [shape.spawn(world, sr.Body(), sr.Damping(0, 2)) for shape in shapes]
    run(world, 330)
    for shape, entity in zip(shapes, ids, strict=True):
        shape.position, shape.rotation = position(world, entity), Rotation.from_quat(rotation(world, entity))
        assert shape.points[:, 1].min() - shape.radius == pytest.approx(0, abs=0.002)
    assert world.has(ids, sr.Asleep).sum() >= 12


@pytest.mark.parametrize("ground", GROUNDS[1:])
@pytest.mark.parametrize(("speed", "drop"), [(0.3, 0), (5, 0), (5, 0.7), (20, 0.1)])
def test_nothing_catches_on_inner_edges(ground, speed, drop):
    world, steps = physics_world(), min(int(540 / speed), 150)
    flat_ground(world, ground, SLIPPERY)
    moving = sr.Body(), sr.Velocity((speed, 0, 0.6 * speed)), sr.Layers(member=2, mask=1)
    turns = [(0, 0, 0, 1), sr.axis_angle((0, 1, 0), 0.5)]
    ids = [
        world.spawn(sr.Transform((0.3, 0.5 + drop, 0.4), turn), each, *moving)
        for each in solids().values()
        for turn in turns
    ]
    ids.append(
        world.spawn(
            sr.Transform((0, 0.5 + drop, 0), sr.axis_angle((1, 0, 0), np.pi / 2)), sr.Capsule(), *moving
        )
    )
    world.add(ids[2:4], sr.Locks(angular=True))
    run(world, steps)
    assert velocity(world, ids) == pytest.approx(np.tile((speed, 0, 0.6 * speed), (9, 1)), abs=0.01 * speed)
    assert position(world, ids)[:, 1] == pytest.approx(np.full(9, 0.5), abs=0.003)
    assert np.abs(spin(world, ids)).max() < 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_a_body_steered_into_a_wall_of_voxels_slides_along_it(kind):
    world, voxels = physics_world(), sr.SparseVoxels()
    voxels[-2:3, -1:0, -2:14] = voxels[1:2, 0:3, -2:14] = 1
    world.spawn(sr.VoxelShape(voxels), SLIPPERY)
    hero = world.spawn(sr.Transform((0, 0.4, 0)), solids(0.4)[kind], sr.Body(), sr.Locks(angular=True))
    for _ in range(120):
        world.write(hero, sr.Velocity(linear=(5, -1, 5)))
        world.step(DT)
    assert position(world, hero) == pytest.approx((0.8 if kind == "capsule" else 0.6, 0.4, 10), abs=0.02)


def test_a_box_slides_over_a_row_of_loose_boxes():
    world = physics_world()
    floor(world)
    for at in range(8):
        crate(world, (at, 0.5, 0), mass=20)
    body = crate(world, (0, 1.3, 0), SLIPPERY, half=0.3, velocity=(2, 0, 0))
    run(world, 180)
    assert velocity(world, body) == pytest.approx((2, 0, 0), abs=0.03)


@pytest.mark.parametrize("sort", ["tower", "pyramid"])
def test_twenty_layers_of_boxes_stand_for_a_minute_and_sleep(sort):
    world = physics_world()
    floor(world)
    rows = [(at, across) for at in range(20) for across in range(20 - at if sort == "pyramid" else 1)]
    places = np.array(
        [(across + at / 2 * (sort == "pyramid") + 0.02 * (at % 2), at + 0.5, 0) for at, across in rows]
    )
    ids = world.spawn_batch(len(places), sr.Transform(places), sr.Box(), sr.Body())
    run(world, 300)
    assert world.has(ids, sr.Asleep).all()
    world.resource(sr.PhysicsSettings).sleep = False
    run(world, 3600)
    assert position(world, ids) == pytest.approx(places, abs=0.04)
    assert np.abs(velocity(world, ids)).max() < 0.01 and not world.has(ids, sr.Asleep).any()


@pytest.mark.parametrize("kind", ["box", "hull"])
def test_a_hundred_to_one_holds_off_centre(kind):
    world = physics_world(sleep=False)
    flat_ground(world, "mesh")
    places = np.array([(0.2, 0.5, 0.3), (0.3, 1.5, 0.35)])
    ids = world.spawn_batch(2, sr.Transform(places), solids()[kind], sr.Body([1, 100]))
    run(world, 600)
    assert position(world, ids) == pytest.approx(places, abs=0.025)


def test_a_mixed_pile_settles_with_little_overlap():
    world, rng = physics_world(), np.random.default_rng(4)
    places, size = lattice(125, 2.0, seed=4)
    room(world, size)
    shapes = [random_shape(KINDS[at % 4], rng).moved(place) for at, place in enumerate(places)]
    ids = [shape.spawn(world, sr.Body()) for shape in shapes]
    run(world, 400)
    by_id = dict(zip(ids, shapes, strict=True))
    for entity, shape in by_id.items():
        shape.position, shape.rotation = position(world, entity), Rotation.from_quat(rotation(world, entity))
    near = [
        (a, b)
        for at, a in enumerate(shapes)
        for b in shapes[:at]
        if np.linalg.norm(a.position - b.position) < 1.5
    ]
    assert (
        len(near) > 100 and min(gap_between(a.points, b.points, a.radius + b.radius) for a, b in near) > -0.01
    )
    assert np.median(np.linalg.norm(velocity(world, ids), axis=1)) < 0.01


@pytest.mark.parametrize("wall", ["box", "hull", "mesh", "voxels", "capsules"])
@pytest.mark.parametrize("is_struck", [False, True])
def test_nothing_passes_a_thin_wall_at_500_metres_a_second(wall, is_struck):
    world, rng, voxels = physics_world((0, 0, 0)), np.random.default_rng(5), sr.SparseVoxels()
    voxels[0:1, -20:20, -20:20] = 1
    thin = sr.Transform((0.05, 0, 0), scale=(0.1, 400, 400))
    square = sr.Triangles(
        [(0, -200, -200), (0, 200, -200), (0, 200, 200), (0, -200, 200)], [(0, 1, 2), (0, 2, 3)]
    )
    world.spawn(
        *{
            "box": (thin, sr.Box()),
            "hull": (thin, solids()["hull"]),
            "mesh": (sr.MeshShape(square),),
            "voxels": (sr.Transform(scale=(0.1, 10, 10)), sr.VoxelShape(voxels)),
            "capsules": (sr.Transform((40, 0, 0)), sr.Capsule(40, 100)),
        }[wall]
    )
    ids = []
    for at, shape in enumerate([*solids(0.025).values()] * 4):
        place = np.array([-0.5 if is_struck else rng.uniform(-12, -1), at - 8, 0])
        moving = sr.Velocity((0, 0, 0) if is_struck else (500, 0, 0), rng.normal(size=3) * 10)
        ids.append(world.spawn(sr.Transform(place, rng.normal(size=4)), shape, sr.Body(), moving))
        if is_struck:
            ids.append(ball(world, place - (1, 0, 0), velocity=(500, 0, 0), radius=0.025, mass=5))
    for _ in range(8):
        world.step(DT)
        x, y, z = position(world, ids).T
        assert ((x < 0) | (wall == "capsules") & (np.hypot(x - 40, z) > 40) | (np.hypot(y, z) > 99)).all()
    assert np.median(velocity(world, ids)[:, 0]) < 100


@pytest.mark.parametrize("has_contact", [False, True])
def test_a_force_and_a_torque_accelerate_as_newton_says(has_contact):
    world = physics_world()
    world.spawn(sr.Transform((0, 0 if has_contact else -99, 0)), sr.Plane(), SLIPPERY)
    body = crate(world, (0, 0.5, 0), sr.Force((6, 0, 0), (0, 1, 0)), mass=3)
    run(world, 60)
    assert velocity(world, body) == pytest.approx((2, 0 if has_contact else -G, 0), abs=1e-3)
    assert spin(world, body) == pytest.approx((0, 2, 0), abs=0.005)
    assert position(world, body)[0] == pytest.approx(1, abs=0.005)
    assert 2 * np.arcsin(rotation(world, body)[1]) == pytest.approx(1, abs=0.01)


def test_gravity_scale_and_damping_work_with_or_without_a_shape():
    world = physics_world()
    ids = [ball(world, (0, 0, 0), sr.GravityScale(-0.5)), world.spawn(sr.Body(), sr.GravityScale(2))]
    drifting = sr.GravityScale(0), sr.Damping(2, 1), sr.Velocity((8, 0, 0), (0, 3, 0))
    ids += [world.spawn(sr.Transform((9, 0, 0)), sr.Box(), sr.Body(), *drifting)]
    run(world, 60)
    expected = np.array([(0, G / 2, 0), (0, -2 * G, 0), (8 / np.e**2, 0, 0)])
    assert velocity(world, ids) == pytest.approx(expected, abs=1e-3)
    assert spin(world, ids[2])[1] == pytest.approx(3 / np.e, rel=1e-4)


def test_impulses_add_up_and_act_once():
    world = physics_world((0, 0, 0))
    a, b = crate(world, (0, 0, 0), mass=6), crate(world, (9, 0, 0), sr.Impulse((0, 0, 6), (1, 0, 0)), mass=6)
    sr.apply_impulse(world, [a, a], [(0, 3, 0), (0, 9, 0)], points=[(-0.5, 0, 0), (0.5, 0, 0)])
    run(world, 3)
    assert velocity(world, [a, b]) == pytest.approx(np.array([(0, 2, 0), (0, 0, 1)]), abs=1e-3)
    assert spin(world, [a, b]) == pytest.approx(np.array([(0, 0, 3), (1, 0, 0)]), abs=1e-3)
    world.add(b, FLAT)
    sr.apply_impulse(world, b, (6, 0, 6), angular=(1, 1, 1))
    assert [*velocity(world, b), *spin(world, b)] == pytest.approx((1, 0, 1, 1, 0, 1), abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (((np.nan, 0, 0),), "impulses"),
        ((np.ones((3, 3)),), "1 entities and 3 rows"),
        (((1e12, 0, 0),), "past 1e\\+06"),
    ],
)
def test_a_bad_impulse_is_refused(arguments, complaint):
    world = physics_world()
    body = crate(world, (0, 0, 0))
    with pytest.raises(sr.SerriedError, match=complaint):
        sr.apply_impulse(world, body, *arguments)
    with pytest.raises(sr.SerriedError, match="Body"):
        sr.apply_impulse(world, floor(world), (1, 0, 0))
    assert not velocity(world, body).any()


@pytest.mark.parametrize(
    ("component", "name"),
    [
        (sr.Force, "linear"),
        (sr.Force, "torque"),
        (sr.GravityScale, "factor"),
        (sr.Damping, "linear"),
        (sr.Impulse, "angular"),
        (sr.Capsule, "radius"),
        (sr.Cylinder, "half_height"),
    ],
)
def test_nan_made_by_a_system_is_named_and_nothing_moves(component, name):
    world = physics_world()
    floor(world)
    body = crate(world, (0, 0.5, 0), component())
    run(world, 2)
    for (view,) in world.query(component):
        getattr(view, name)[0] = np.nan
    before = world.state_hash()
    with pytest.raises(sr.SerriedError, match=f"{sr.entity_name(body)}: {component.__name__}.{name}"):
        world.step(DT)
    assert world.state_hash() == before


def test_locked_axes_make_a_game_in_a_plane():
    world, rng = physics_world(), np.random.default_rng(6)
    world.spawn(sr.Plane((0.1, 1, 0.3)))
    ids = []
    for at, shape in enumerate([*solids().values()] * 5):
        place = sr.Transform(
            (rng.uniform(-1, 1), 1 + 1.6 * at, rng.uniform(-0.1, 0.1)), sr.axis_angle((0, 0, 1), at)
        )
        ids.append(world.spawn(place, shape, sr.Body(), sr.Velocity((0, 0, 1), (1, 1, 1)), FLAT))
    before = position(world, ids)
    run(world, 240)
    after = position(world, ids)
    assert (after[:, 2] == before[:, 2]).all() and not rotation(world, ids)[:, :2].any()
    assert (after @ (0.1, 1, 0.3) > 0.2).all() and after[:, 1].max() < 5 and np.ptp(after[:, 0]) > 4


def test_an_aligned_box_ignores_its_rotation_and_does_not_tip():
    world = physics_world()
    world.spawn(sr.Transform((0, -0.5, 0)), sr.Box())
    turn = sr.axis_angle((1, 2, 3), 1)
    body = world.spawn(sr.Transform((0.9, 2, 0), turn), sr.Box(aligned=True), sr.Body())
    run(world, 120)
    assert position(world, body) == pytest.approx((0.9, 0.5, 0), abs=1e-3)
    assert rotation(world, body) == pytest.approx(tuple(turn))


@pytest.mark.parametrize("ground", ["mesh", "heights", "voxels", "plane"])
def test_moving_scenery_carries_a_box(ground):
    world = physics_world()
    flat_ground(world, ground, sr.Velocity((1, 0.5, 0)))
    rider = crate(world, (3, 0.5, 3))
    run(world, 90)
    assert velocity(world, rider) == pytest.approx((1, 0.5, 0), abs=2e-3)


@pytest.mark.parametrize("ground", ["heights", "voxels", "plane"])
def test_ground_lifts_out_a_body_that_is_spawned_half_in_it(ground):
    world = physics_world()
    flat_ground(world, ground)
    ids = [
        world.spawn(sr.Transform((2.3 * at, -0.2, 3.1)), each, sr.Body(), sr.Locks(angular=True))
        for at, each in enumerate(solids().values())
    ]
    highest = max((world.step(DT), position(world, ids)[:, 1].max())[1] for _ in range(60))
    assert position(world, ids)[:, 1] == pytest.approx([0.5] * 4, abs=0.002) and highest < 0.51


@pytest.mark.parametrize("kind", ["capsule", "hull"])
@pytest.mark.parametrize(("wall_at", "begins"), [(30, 1), (12, 0)])
def test_a_thin_sensor_of_triangles_sees_a_fast_body_that_gets_there(kind, wall_at, begins):
    world, seen = physics_world((0, 0, 0)), []
    gate = world.spawn(
        sr.MeshShape(sr.Triangles([(13, -5, -5), (13, 5, -5), (13, 0, 5)], [(0, 1, 2)])), sr.Sensor()
    )
    world.spawn(sr.Transform((wall_at, 0, 0)), sr.Box((0.05, 5, 5)))
    world.spawn(solids()[kind], sr.Body(), sr.Velocity((500, 0, 0)))
    world.subscribe(sr.ContactBegin, seen.append, entity=gate)
    run(world, 8)
    assert len(seen) == begins


def test_hulls_whose_edges_cross_meet_at_the_crossing():
    """The gentle ends of a hipped roof face up more than its sides, but only the sides have the ridge."""
    roof = np.array([(-1, 0, 0), (1, 0, 0), *((x, -1, z) for x in (-6, 6) for z in (-0.8, 0.8))])
    world = physics_world((0, 0, 0))
    world.spawn(sr.Hull(sr.Polyhedron(roof)))
    world.spawn(sr.Transform((0.2, -0.004, 0.3)), sr.Hull(sr.Polyhedron(-roof[:, ::-1])), sr.Body())
    world.step(DT)
    assert sr.contacts(world).point[0] == pytest.approx((0.2, -0.002, 0), abs=0.003)
