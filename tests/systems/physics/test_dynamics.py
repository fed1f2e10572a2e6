"""The solver against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import serried as sr
from tests.systems.stage import (
    DT,
    G,
    ball,
    crate,
    floor,
    lattice,
    physics_world,
    position,
    room,
    run,
    velocity,
)

SLIPPERY, ELASTIC = sr.Surface(friction=0), sr.Surface(friction=0, restitution=1)
UPRIGHT = sr.Locks(angular=True)


def test_free_fall_follows_the_parabola():
    world = physics_world()
    body = ball(world, (0, 0, 0), velocity=(3, 4, 0))
    run(world, 120)
    assert velocity(world, body) == pytest.approx((3, 4 - 2 * G, 0), abs=1e-3)
    assert position(world, body) == pytest.approx((6, 8 - 2 * G, 0), abs=0.05)


def test_a_kinematic_body_keeps_its_velocity_and_turns():
    world = physics_world()
    mover = world.spawn(sr.Transform(), sr.Velocity(linear=(1, 0, 0), angular=(0, np.pi / 2, 0)))
    run(world, 60)
    assert position(world, mover) == pytest.approx((1, 0, 0), abs=1e-5)
    assert tuple(sr.rotate(world.get(mover, sr.Transform).rotation, (1, 0, 0))) == pytest.approx(
        (0, 0, -1), abs=1e-5
    )


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize("restitution", [0.3, 0.8, 1.0])
def test_a_bounce_reaches_the_height_that_restitution_gives(make, restitution):
    world = physics_world()
    floor(world)
    body = make(world, (0, 5.5, 0), sr.Surface(restitution=restitution))
    run(world, 64)
    heights = [(world.step(DT), position(world, body)[1] - 0.5)[1] for _ in range(70)]
    assert max(heights) == pytest.approx(5 * restitution**2, rel=0.02)


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize("restitution", [0, 0.7])
def test_a_dropped_body_comes_to_rest_on_the_floor(make, restitution):
    world = physics_world()
    floor(world)
    body = make(world, (0, 3, 0), sr.Surface(restitution=restitution))
    run(world, 360)
    assert position(world, body) == pytest.approx((0, 0.5, 0), abs=1e-3)
    assert np.abs(velocity(world, body)).max() < 1e-3
    assert sr.contacts(world).impulse == pytest.approx([G * DT], rel=1e-3)


@pytest.mark.parametrize(("heavy", "restitution"), [(1, 1), (3, 1), (3, 0.5), (10, 0)])
def test_a_head_on_collision_has_the_textbook_outcome(heavy, restitution):
    world, surface = physics_world((0, 0, 0)), sr.Surface(restitution=restitution)
    a, b = ball(world, (0, 0, 0), surface, velocity=(4, 0, 0), mass=heavy), ball(world, (2.03, 0, 0), surface)
    run(world, 60)
    after_b = (1 + restitution) * heavy * 4 / (heavy + 1)
    assert velocity(world, [a, b])[:, 0] == pytest.approx((4 - after_b / heavy, after_b), abs=1e-3)
    assert position(world, b)[0] == pytest.approx(2.03 + after_b * (1 - 1.03 / 4), abs=5e-3)


def test_newtons_cradle_passes_the_blow_to_the_last_ball():
    world = physics_world((0, 0, 0))
    row = [ball(world, (-2, 0, 0), ELASTIC, velocity=(3, 0, 0))]
    row += [ball(world, (1.001 * at, 0, 0), ELASTIC) for at in range(4)]
    run(world, 60)
    assert velocity(world, row)[:, 0] == pytest.approx((0, 0, 0, 0, 3), abs=1e-4)


def test_spheres_that_only_pass_each_other_are_not_deflected():
    world = physics_world((0, 0, 0))
    a, b = ball(world, (-3.3, 1.01, 0), velocity=(40, 0, 0)), ball(world, (0, 0, 0))
    run(world, 20)
    assert velocity(world, [a, b]) == pytest.approx(np.array([(40, 0, 0), (0, 0, 0)]), abs=1e-3)


@pytest.mark.parametrize(("seed", "mixed"), [(1, False), (2, True)])
def test_an_elastic_gas_keeps_its_energy_and_stays_in_its_room(seed, mixed):
    world, rng = physics_world((0, 0, 0)), np.random.default_rng(seed)
    positions, size = lattice(1000, 1.7, seed)
    room(world, size, ELASTIC)
    masses, radii = (
        (rng.uniform(0.5, 5, 1000), rng.uniform(0.2, 0.7, 1000)) if mixed else (np.ones(1000), 0.5)
    )
    moving = sr.Velocity(linear=5 * sr.normalize(rng.normal(size=(1000, 3))))
    ids = world.spawn_batch(1000, sr.Transform(positions), moving, sr.Sphere(radii), sr.Body(masses), ELASTIC)
    run(world, 600)
    assert masses @ (velocity(world, ids) ** 2).sum(axis=1) == pytest.approx(25 * masses.sum(), rel=0.002)
    assert (np.abs(position(world, ids) - size / 2) < size / 2).all()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), friction=st.floats(0, 1), restitution=st.floats(0, 1))
def test_collisions_conserve_momentum_and_never_add_energy(seed, friction, restitution):
    world, rng = physics_world((0, 0, 0)), np.random.default_rng(seed)
    positions, size = lattice(64, 1.3, seed)
    masses, speeds = rng.uniform(0.2, 5, 64), (size / 2 - positions) + rng.normal(size=(64, 3)) + (1, 2, 3)
    placed = sr.Transform(positions), sr.Velocity(speeds), sr.Body(masses), sr.Surface(friction, restitution)
    ids = world.spawn_batch(64, *placed)
    world.add(ids[:48], sr.Sphere())
    world.add(ids[48:], sr.Box(0.4))
    run(world, 90)
    after, spins = velocity(world, ids), world.read(ids, sr.Velocity).angular
    assert np.abs(after - speeds).max() > 1
    assert masses @ after == pytest.approx(masses @ speeds, abs=0.01)
    assert masses @ position(world, ids) == pytest.approx(masses @ (positions + speeds * 90 * DT), abs=0.02)
    assert masses @ (after**2 + 0.1 * spins**2).sum(axis=1) <= 1.001 * masses @ (speeds**2).sum(axis=1)


def test_a_glancing_blow_with_friction_conserves_angular_momentum():
    world = physics_world((0, 0, 0))
    ids = [ball(world, (-2, 0.6, 0), velocity=(3, 0, 0), mass=2), ball(world, (0, 0, 0))]
    run(world, 60)
    spins, masses = world.read(ids, sr.Velocity).angular, np.array([2, 1])
    assert abs(spins[1, 2]) > 0.5
    total = masses @ (np.cross(position(world, ids), velocity(world, ids)) + 0.1 * spins)
    assert total == pytest.approx((0, 0, -3.6), abs=0.02)


def test_a_sliding_ball_ends_up_rolling_at_five_sevenths_of_its_speed():
    world = physics_world()
    floor(world)
    body = ball(world, (0, 0.5, 0), velocity=(7, 0, 0))
    run(world, 120)
    assert velocity(world, body)[0] == pytest.approx(5, rel=1e-3)
    assert world.get(body, sr.Velocity).angular.z == pytest.approx(-10, rel=1e-3)
    assert abs(world.get(body, sr.Transform).rotation.z) > 0.01


def test_a_sliding_box_stops_where_friction_says():
    world = physics_world()
    floor(world, sr.Surface(friction=0.8))
    body = crate(world, (0, 0.5, 0), sr.Surface(friction=0.2), velocity=(3, 0, 4))
    run(world, 120)
    assert position(world, body)[::2] == pytest.approx(np.array([0.6, 0.8]) * 25 / (2 * 0.4 * G), rel=0.01)


@pytest.mark.parametrize(("make", "degrees"), [(crate, 24), (crate, 30), (ball, 20)])
def test_a_slope_holds_a_box_up_to_the_slip_angle_and_rolls_a_ball(make, degrees):
    world, angle = physics_world(), np.radians(degrees)
    tilt = sr.axis_angle((0, 0, 1), angle)
    world.spawn(sr.Transform(rotation=tilt), sr.Box((50, 0.5, 5)))
    body = make(world, sr.rotate(tilt, (0, 1, 0)))
    world.get(body, sr.Transform).rotation = tilt
    run(world, 120)
    pull = 5 / 7 * np.sin(angle) if make is ball else max(np.sin(angle) - 0.5 * np.cos(angle), 0)
    assert np.linalg.norm(velocity(world, body)) == pytest.approx(2 * G * pull, rel=0.01, abs=1e-3)


@pytest.mark.parametrize("make", [ball, crate])
def test_a_heavy_body_does_not_sink_into_a_light_one(make):
    world = physics_world()
    floor(world)
    stack = [make(world, (0, 0.5, 0)), make(world, (0, 1.5, 0), mass=100)]
    run(world, 300)
    assert position(world, stack)[:, 1] == pytest.approx((0.5, 1.5), abs=0.025)
    assert np.abs(velocity(world, stack)).max() < 0.01


def test_a_tower_of_boxes_stands():
    world = physics_world()
    floor(world)
    tower = [crate(world, (0.02 * (at % 2), 0.5 + at, 0)) for at in range(20)]
    run(world, 300)
    assert position(world, tower)[:, 1] == pytest.approx(np.arange(20) + 0.5, abs=0.04)
    assert np.abs(velocity(world, tower)).max() < 0.01


def test_a_pile_settles_with_little_overlap():
    world = physics_world()
    positions, size = lattice(1000, 1.1, seed=3)
    room(world, size)
    ids = world.spawn_batch(1000, sr.Transform(positions), sr.Sphere(), sr.Body())
    run(world, 400)
    final = position(world, ids)
    distances = np.linalg.norm(final[:, None] - final, axis=2) + np.eye(1000)
    assert distances.min() > 0.98 and final.min() > 0.49
    assert (velocity(world, ids) ** 2).sum(axis=1).mean() < 0.01


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize("surface", [SLIPPERY, ELASTIC])
@pytest.mark.parametrize("direction", [(1, 0, 0), (1, 1, 1), (3, -2, 0.5)])
def test_a_fast_small_body_stays_within_thin_walls(make, surface, direction):
    world = physics_world((0, 0, 0))
    room(world, 4, surface, thickness=0.1)
    size = {"radius" if make is ball else "half": 0.025}
    body = make(world, (1.3, 2, 2.4), surface, velocity=sr.normalize(direction) * 500, **size)
    for _ in range(60):
        world.step(DT)
        assert (np.abs(position(world, body) - 2) < 2).all()
    assert np.linalg.norm(velocity(world, body)) <= 500.5
    if surface is ELASTIC and direction == (1, 0, 0):
        assert np.linalg.norm(velocity(world, body)) == pytest.approx(500, rel=1e-3)


def test_two_fast_bodies_meet():
    world = physics_world((0, 0, 0))
    pair = [ball(world, (side * 11, 0, 0), velocity=(side * -400, 0, 0), radius=0.05) for side in (-1, 1)]
    run(world, 5)
    assert position(world, pair)[:, 0] == pytest.approx((-0.05, 0.05), abs=0.01)


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize("speed", [0.1, 2, 25])
@pytest.mark.parametrize("drop", [0, 0.7])
def test_nothing_catches_on_the_seams_of_a_flush_floor(make, speed, drop):
    world = physics_world()
    tiles = np.stack(np.meshgrid(np.arange(-1, 60), [-0.5], np.arange(-1, 60)), axis=-1).reshape(-1, 3)
    world.spawn_batch(len(tiles), sr.Transform(tiles), sr.Box(), SLIPPERY)
    body = make(world, (-0.1, 0.5 + drop, -0.05), velocity=(speed, 0, speed * 0.6))
    run(world, 120)
    assert velocity(world, body) == pytest.approx((speed, 0, speed * 0.6), rel=0.01, abs=2e-3)
    assert position(world, body)[1] == pytest.approx(0.5, abs=2e-3)


@pytest.mark.parametrize(("make", "count"), [(ball, 2), (crate, 2), (ball, 150), (crate, 12)])
def test_bodies_spawned_at_one_point_ease_apart(make, count):
    world = physics_world((0, 0, 0))
    ids = [make(world, (0, 0, 0)) for _ in range(count)]
    fastest = max((world.step(DT), np.linalg.norm(velocity(world, ids), axis=1).max())[1] for _ in range(400))
    assert fastest < (0.01 if count == 2 else 0.6)
    assert sr.contacts(world).depth.max(initial=0) < 0.02


def test_a_giant_among_small_bodies_carries_them():
    world = physics_world()
    floor(world)
    slab = crate(world, (0, 0.5, 0), half=(25, 0.5, 25), mass=500)
    spots = np.stack(np.meshgrid(np.arange(-10, 10), [1.05], np.arange(-10, 10)), axis=-1).reshape(-1, 3)
    ids = world.spawn_batch(400, sr.Transform(spots), sr.Sphere(0.025), sr.Body(0.1))
    run(world, 90)
    assert position(world, slab)[1] == pytest.approx(0.5, abs=1e-3)
    assert position(world, ids)[:, 1] == pytest.approx(np.full(400, 1.025), abs=2e-3)


def test_a_moving_platform_carries_a_box_and_is_not_moved_by_it():
    world = physics_world()
    platform = world.spawn(sr.Box((5, 0.5, 5)), sr.Velocity(linear=(1, 0.5, 0)))
    rider = crate(world, (0, 1, 0), mass=1000)
    run(world, 120)
    assert velocity(world, rider) == pytest.approx((1, 0.5, 0), abs=1e-3)
    assert position(world, platform) == pytest.approx((2, 1, 0), abs=1e-4)


def test_a_turntable_takes_a_box_round():
    world = physics_world()
    world.spawn(sr.Box((5, 0.5, 5)), sr.Velocity(angular=(0, 0.5, 0)))
    rider = crate(world, (2, 0.6, 0), half=0.1, velocity=(0, 0, -1))
    run(world, 188)
    assert position(world, rider) == pytest.approx((0, 0.6, -2), abs=0.05)


def test_a_group_rests_on_its_lowest_part():
    world = physics_world()
    ground = floor(world)
    table = world.spawn(sr.Transform(position=(0, 3, 0), scale=2), sr.Body(), sr.Box((1, 0.1, 1)))
    feet = world.spawn_batch(
        2, sr.Transform([(-1, -0.5, 0), (1, -0.5, 0)]), sr.Sphere(0.25), sr.Parent(table)
    )
    run(world, 120)
    assert position(world, table) == pytest.approx((0, 1.5, 0), abs=1e-3)
    assert world.get(int(feet[0]), sr.WorldTransform).position.y == pytest.approx(0.5, abs=1e-3)
    touching = sr.contacts(world)
    assert (touching.a.tolist(), touching.b.tolist()) == ([ground], [table])
    assert touching.impulse[0] == pytest.approx(G * DT, rel=1e-3)


def test_a_body_with_a_parent_falls_along_the_worlds_axes():
    world = physics_world()
    floor(world)
    level = world.spawn(sr.Transform((3, 4, 0), sr.axis_angle((1, 2, 3), 1.0), scale=2))
    body = ball(world, (0.5, 0.2, 0), sr.Parent(level), radius=0.25)
    x, _, z = sr.world_transform(world, body).position
    run(world, 120)
    assert sr.world_transform(world, body).position == pytest.approx((x, 0.5, z), abs=1e-3)


def test_a_body_falls_when_its_support_goes_and_a_teleport_leaves_nothing_behind():
    world = physics_world()
    support = floor(world)
    resting, moved = ball(world, (0, 0.5, 0)), ball(world, (0, 1.5, 0), mass=50)
    run(world, 60)
    world.write(moved, sr.Transform(position=(9, 50, 0)))
    run(world, 6)
    assert velocity(world, moved) == pytest.approx((0, -0.1 * G, 0), abs=0.02)
    assert position(world, resting)[1] == pytest.approx(0.5, abs=0.01)
    world.despawn(support)
    run(world, 60)
    assert velocity(world, resting)[1] == pytest.approx(-G, abs=0.1)


def test_a_resting_body_is_not_shaken_by_a_changing_step():
    world = physics_world()
    floor(world)
    body = ball(world, (0, 0.5, 0))
    run(world, 30)
    for dt in (1 / 240, 1 / 30, 0, 1 / 1000, 1 / 60) * 5:
        world.step(dt)
        assert position(world, body)[1] == pytest.approx(0.5, abs=1e-3)


def test_disabling_the_body_makes_it_kinematic_and_gravity_can_change():
    world = physics_world()
    held, free = ball(world, (0, 0, 0)), ball(world, (5, 0, 0))
    world.disable(held, sr.Body)
    world.resource(sr.PhysicsSettings).gravity = (0, 0, 2)
    run(world, 60)
    assert velocity(world, [held, free]) == pytest.approx(np.array([(0, 0, 0), (0, 0, 2)]), abs=1e-4)


@pytest.mark.parametrize(
    ("component", "name", "value"),
    [
        (sr.Transform, "position", np.nan),
        (sr.Velocity, "linear", np.inf),
        (sr.Velocity, "linear", 1e30),
        (sr.Velocity, "angular", np.nan),
        (sr.Sphere, "radius", -1),
        (sr.Body, "mass", 0),
        (sr.Surface, "restitution", 2),
    ],
)
def test_a_bad_value_made_by_a_system_is_named_and_nothing_moves(component, name, value):
    world = physics_world()
    floor(world)
    ids = [ball(world, (at, 0.5, 0), sr.Surface(), velocity=(0, 0, 1)) for at in range(5)]
    run(world, 3)
    good = world.read(ids, component)
    for column, _ in world.query(component, sr.Read[sr.Layers] | None, sr.With[sr.Body]):
        getattr(column, name)[3] = value
    before = world.state_hash()
    with pytest.raises(
        sr.SerriedError, match=f"step 3: entity {sr.entity_name(ids[3])}: {component.__name__}.{name}"
    ):
        world.step(DT)
    assert world.state_hash() == before
    world.write(ids, good)
    world.step(DT)


@pytest.mark.parametrize(
    "bad", [sr.Sphere(radius=-1), sr.Box(half_extents=(1, -1, 1)), sr.Body(mass=0), sr.Surface(friction=-1)]
)
def test_an_impossible_shape_or_body_is_refused(bad):
    world = sr.World()
    with pytest.raises(sr.SerriedError, match=type(bad).__name__):
        world.spawn(bad)
    assert len(world) == 0


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize("surface", [SLIPPERY, ELASTIC])
@pytest.mark.parametrize("striker", [sr.Body(50), sr.Body(1)])
def test_a_resting_body_that_is_struck_hard_stays_before_a_thin_wall(make, surface, striker):
    world = physics_world((0, 0, 0))
    world.spawn(sr.Transform((1, 0, 0)), sr.Box((0.02, 50, 50)))
    target = make(world, (0, 0, 0), surface, **{"radius" if make is ball else "half": 0.1})
    shot = ball(world, (-1, 0, 0), surface, velocity=(300, 0, 0), radius=0.1, mass=striker.mass)
    for _ in range(30):
        world.step(DT)
        assert position(world, [target, shot])[:, 0].max() < 1


def test_a_ball_struck_inside_a_fast_carriage_stays_in_it():
    world, speed = physics_world((0, 0, 0)), np.array([200, 0, 0])
    for side in -1, 1:
        for axis in 0, 1:
            half = np.where(np.arange(3) == axis, 0.05, 3)
            world.spawn(sr.Transform(np.eye(3)[axis] * side * 2), sr.Box(half), sr.Velocity(linear=speed))
    target = ball(world, (0, 0, 0), ELASTIC, velocity=speed, radius=0.1)
    ball(world, (0, -0.5, 0), ELASTIC, velocity=np.add(speed, (0, 300, 0)), radius=0.1)
    for step in range(1, 30):
        world.step(DT)
        assert np.abs(position(world, target) - speed * step * DT).max() < 2


def tiles(world, count, size, depth, along=(1, 0, 0), start=(0, -0.5, 0)):
    places = (np.arange(count)[:, None] * along + start) * size
    world.spawn_batch(count, sr.Transform(places), sr.Box((size / 2, size / 2, depth)), SLIPPERY)


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize("depth", [0, 0.5, 16])
@pytest.mark.parametrize("speed", [20, 300])
def test_a_platformer_in_pixels_runs_over_its_tiles(make, depth, speed):
    world = physics_world((0, -1000, 0))
    tiles(world, 40, 32, depth)
    size = {"radius": 12} if make is ball else {"half": (8, 12, depth)}
    hero = make(world, (0, 80, 0), *[UPRIGHT] * (make is crate), velocity=(speed, 0, 0), **size)
    run(world, 180)
    assert position(world, hero) == pytest.approx((3 * speed, 12, 0), rel=0.01)


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize(("unit", "speed"), [(1, 3), (1, 15), (32, 5), (32, 15)])
def test_a_body_steered_into_a_tiled_wall_slides_along_it(make, unit, speed):
    world = physics_world((0, 0, 0), units_per_metre=unit)
    tiles(world, 40, unit, unit, along=(0, 1, 0), start=(1, 0, 0))
    hero = make(world, (0, 0, 0), **{"radius" if make is ball else "half": 0.4 * unit})
    for _ in range(120):
        world.write(hero, sr.Velocity(linear=(speed * unit, speed * unit, 0)))
        world.step(DT)
    assert position(world, hero) / unit == pytest.approx((0.1, 2 * speed, 0), rel=0.01, abs=0.02)


@pytest.mark.parametrize("make", [ball, crate])
def test_in_pixels_a_heavy_body_rests_on_a_light_one(make):
    world, size = physics_world((0, -1000, 0)), {"radius" if make is ball else "half": 16}
    world.spawn(sr.Transform((0, -250, 0)), sr.Box(250))
    stack = [make(world, (0, 16, 0), **size), make(world, (0, 48, 0), mass=50, **size)]
    run(world, 300)
    assert position(world, stack)[:, 1] == pytest.approx((16, 48), abs=1.5)


@pytest.mark.parametrize("first", [ball, crate])
@pytest.mark.parametrize("second", [ball, crate])
@pytest.mark.parametrize("apart", [0, 3])
def test_overlapping_bodies_in_one_plane_part_within_it(first, second, apart):
    world, sizes = (
        physics_world((0, 0, 0), units_per_metre=32),
        {ball: {"radius": 16}, crate: {"half": (16, 16, 1)}},
    )
    ids = [first(world, (0, 0, 0), **sizes[first]), second(world, (apart, 0, 0), **sizes[second])]
    if first is second is crate:
        world.add(ids, UPRIGHT)
    run(world, 40)
    a, b = position(world, ids)
    assert a[2] == b[2] == 0 and np.linalg.norm(a - b) > 31.5


@pytest.mark.parametrize(
    ("scale", "height"), [((-1, -1, -1), 1), ((1, -2, 1), 2), ((3, 0.5, -1), 0.5), ((1, 0, 1), 0), (0, 0)]
)
def test_a_box_with_an_odd_scale_rests_on_its_lower_face(scale, height):
    world = physics_world()
    floor(world)
    body = world.spawn(sr.Transform((0, 4, 0), scale=scale), sr.Box(1, offset=(0, 0.25, 0)), sr.Body())
    run(world, 120)
    shifted = 0.25 * np.broadcast_to(scale, 3)[1]
    assert position(world, body) == pytest.approx((0, height - shifted, 0), abs=2e-3)


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize("offset", [0, 0.5])
def test_a_body_pressed_against_a_tiled_wall_falls_freely(make, offset):
    world = physics_world()
    tiles(world, 12, 1, 0.5, along=(0, -1, 0), start=(1, 1, 0))
    hero = make(world, (0, offset, 0))
    for _ in range(60):
        world.get(hero, sr.Velocity).linear.x = 6
        world.step(DT)
    assert velocity(world, hero)[1] == pytest.approx(-G, rel=0.01)
