"""Physics whose right answer is known, at the default settings."""

import numpy as np
import pytest

import serried as sr
from tests.systems.stage import DT, G, floor, physics_world, position, run, velocity

X, Y, Z = np.eye(3)


def add_character(world, feet, radius, half_height, walk=(0, 0, 0)):
    world.install(sr.Characters())
    capsule = sr.Capsule(radius, half_height, offset=(0, radius + half_height, 0))
    return world.spawn(sr.Transform(feet), capsule, sr.Character(walk=walk))


def add_walls(world, owner, inside, thickness):
    """Six boxes around a space with the half extents `inside`, as parts of `owner`."""
    sides, inside = np.array([X, Y, Z, -X, -Y, -Z]), np.array(inside)
    boxes = sr.Box(np.where(sides != 0, thickness / 2, inside + thickness))
    world.spawn_batch(6, sr.Transform(sides * (inside + thickness / 2)), boxes, sr.Parent(owner))


def trace(world, steps, measure):
    """What `measure` gives after each step."""
    values = []
    for _ in range(steps):
        run(world, 1)
        values.append(measure())
    return np.array(values)


def matrix(rotation):
    return np.array([sr.rotate(rotation, axis) for axis in (X, Y, Z)], float).T


def axes(world, entity):
    """The entity's own axes, as columns."""
    return matrix(world.read(entity, sr.Transform).rotation)


def degrees_between(a, b):
    return np.degrees(np.arccos(np.clip(np.dot(a, b), -1, 1)))


def ring(sides, radius, y):
    angles = np.arange(sides) * 2 * np.pi / sides
    return np.column_stack([radius * np.cos(angles), np.full(sides, y), radius * np.sin(angles)])


def kinetic_energy(world, ids):
    masses, moving = sr.mass_properties(world, ids), world.read(ids, sr.Velocity)
    turning = np.einsum("ni,nij,nj", moving.angular, masses.inertia, moving.angular)
    return (masses.mass @ (moving.linear**2).sum(axis=1) + turning) / 2


def test_a_gyroscope_precesses_and_stays_level():
    """A wheel on a level axle precesses and stays level: it nods 2.5 degrees in closed form, 7 in Rapier."""
    world = physics_world()
    wheel = world.spawn(sr.Transform(0.2 * X), sr.Box((0.05, 0.5, 0.5)), sr.Body())
    world.add(wheel, sr.Velocity(angular=20 * X), sr.BallJoint(anchor=-0.2 * X))
    axle = trace(world, 300, lambda: axes(world, wheel) @ X)
    tilt = np.degrees(np.arcsin(np.abs(axle[:, 1]).max()))
    assert tilt < 10, f"expected a tilt under 10 degrees, got {tilt:.1f}"
    turned = np.unwrap(np.arctan2(-axle[:, 2], axle[:, 0]))[-1]
    expected = 5 * G * 0.2 / (20 / 6)  # Time, times torque over angular momentum.
    assert abs(turned / expected - 1) < 0.15, f"expected {expected:.2f} rad of precession, got {turned:.2f}"


def test_a_fast_top_keeps_its_lean():
    """A fast top keeps its lean of 6 degrees (Lagrange's top); in Rapier it leans 11 after 10 s."""
    world = physics_world()
    floor(world)
    cone = sr.Polyhedron([(0, 0, 0), *ring(16, 0.3, 0.2)])
    lean = sr.axis_angle(Z, 0.1)
    spin = sr.Velocity(angular=80 * matrix(lean) @ Y)
    top = world.spawn(sr.Transform(rotation=lean), sr.Hull(cone), sr.Body(), spin)
    tilt = trace(world, 600, lambda: degrees_between(axes(world, top) @ Y, Y)).max()
    assert tilt < 15, f"expected a lean under 15 degrees, got {tilt:.1f}"


def test_a_box_spun_about_its_middle_axis_flips_at_eulers_rate():
    """A box spun about its middle axis flips 15 times in 30 s (Euler's equations in float64; Rapier 13)."""
    world = physics_world((0, 0, 0))
    box = world.spawn(sr.Box((0.1, 0.3, 0.5)), sr.Body(), sr.Velocity(angular=(0.1, 10, 0.1)))
    start = kinetic_energy(world, [box])
    upward = trace(world, 1800, lambda: axes(world, box)[1, 1] > 0)
    flips = np.count_nonzero(np.diff(upward))
    assert abs(flips - 15) <= 3, f"expected 15 flips, give or take 3, got {flips}"
    kept = kinetic_energy(world, [box]) / start
    assert abs(kept - 1) < 0.01, f"expected all of the energy to be kept, got {kept:.3f} of it"


def test_a_steady_torque_does_not_stop_the_step():
    """A steady torque on one small body does not stop the step: another falls g t^2 / 2 all the same."""
    world = physics_world()
    world.spawn(sr.Box(0.05), sr.Body(0.1), sr.Force(torque=100 * Y))
    other = world.spawn(sr.Transform(10 * X), sr.Sphere(), sr.Body())
    try:
        run(world, 180)
    except sr.SerriedError as error:
        raise AssertionError(f"expected 180 steps, got: {error}") from error
    fall, expected = -position(world, other)[1], G * 3**2 / 2
    assert abs(fall / expected - 1) < 0.01, f"expected a fall of {expected:.2f} m, got {fall:.2f}"


def test_a_reset_leaves_a_hinges_limits_where_they_were():
    """A hinge's limit is the template's, 0.5 rad, in whatever pose an episode starts."""
    template = sr.World()
    hinge = sr.HingeJoint(anchor=-0.5 * X, axis=Z, low=-0.5, high=0.5, motor_speed=2, motor_torque=50)
    arm = template.spawn(sr.Transform(0.5 * X), sr.Box((0.5, 0.05, 0.05)), sr.Body(), hinge)
    world, worlds = physics_world((0, 0, 0)), sr.Worlds(template, 1)
    world.install(worlds)
    run(world, 10)
    worlds.reset()
    start = sr.axis_angle(Z, 0.4)
    worlds.write(arm, sr.Transform(0.5 * matrix(start) @ X, start))
    run(world, 90)
    x, y, _ = worlds.read(arm, sr.Transform).position[0]
    angle = np.arctan2(y, x)
    assert abs(angle - 0.5) < 0.02, f"expected the arm to stop at 0.5 rad, got {angle:.3f}"


def test_small_grains_pack_as_large_ones_do():
    """Rigid spheres have no scale of their own, so 5 cm ones pour to the same packing as 1 m ones."""

    def packing(diameter):
        world = physics_world()
        world.spawn(sr.Plane())
        for side in (X, -X, Z, -Z):
            world.spawn(sr.Transform(-4 * diameter * side), sr.Plane(side))
        cells = np.indices((6, 28, 6)).reshape(3, -1).T + np.array((-2.5, 0.6, -2.5))
        places = (1.3 * cells + np.random.default_rng(0).uniform(-0.14, 0.14, cells.shape)) * diameter
        grains = world.spawn_batch(len(places), sr.Transform(places), sr.Sphere(diameter / 2), sr.Body())
        run(world, 400)
        depth = 2 * position(world, grains)[:, 1].mean() / diameter
        return len(grains) * np.pi / 6 / (8 * 8 * depth)

    large, small = packing(1), packing(0.05)
    assert abs(small - large) < 0.025, f"expected a packing of {large:.3f}, as at 1 m, got {small:.3f}"


def test_a_symmetric_hit_comes_out_symmetric():
    """An elastic ball sends two touching ones off at 0.693 of its speed (symmetry, momentum, energy)."""
    world = physics_world((0, 0, 0))
    ball = sr.Sphere(0.5), sr.Body(), sr.Surface(friction=0, restitution=1)
    world.spawn(sr.Transform(-3 * X), sr.Velocity(5 * X), *ball)
    pair = world.spawn_batch(2, sr.Transform([0.5 * Z, -0.5 * Z]), *ball)
    run(world, 60)
    speeds = np.linalg.norm(velocity(world, pair), axis=1) / 5
    assert np.allclose(speeds, 2 * 3**0.5 / 5, atol=0.035), f"expected 0.693 each, got {speeds.round(3)}"


@pytest.mark.parametrize(("rate", "shape"), [(2.5, sr.Sphere(0.05)), (8, sr.Sphere(0.05)), (4, sr.Box(0.05))])
def test_no_ball_leaves_a_turning_drum(rate, shape):
    """No ball leaves a turning mesh drum: none passes through a kinematic shape (docs/physics.md)."""
    world = physics_world()
    inside = np.array((1.4, 1.4, 0.5))
    solid = sr.Polyhedron((2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1) * inside)
    mesh = sr.Triangles(solid.corners, solid.triangles)
    drum = world.spawn(sr.MeshShape(mesh), sr.Velocity(angular=rate * Z))
    places = (np.indices((4, 4, 4)).reshape(3, -1).T - 1.5) * 0.11
    places += np.random.default_rng(0).uniform(-0.002, 0.002, places.shape)
    balls = world.spawn_batch(64, sr.Transform(places), shape, sr.Body())
    run(world, 600)
    lost = (np.abs(position(world, balls) @ axes(world, drum)) > inside).any(axis=1).sum()
    assert lost == 0, f"expected no ball outside, got {lost} of 64"


@pytest.mark.parametrize(("speed", "side"), [(5, 1), (5, -1), (25, 1), (25, -1)])
def test_a_jump_in_a_moving_room_lands_where_it_began(speed, side):
    """A jump beside a wall of a steadily moving room lands where it began (Galilean relativity)."""
    world = physics_world()
    room = world.spawn(sr.Transform(2 * Y), sr.Velocity(speed * X))
    add_walls(world, room, (3, 2, 3), 0.2)
    hero = add_character(world, 0.01 * Y, radius=0.4, half_height=0.5, walk=3 * side * X)
    world.get(hero, sr.Character).drift = speed * X
    run(world, 70)
    world.get(hero, sr.Character).walk = (0, 0, 0)
    run(world, 20)
    start = position(world, hero) - position(world, room)
    world.get(hero, sr.Character).jump = 5
    moved = trace(world, 90, lambda: position(world, hero) - position(world, room) - start)
    assert moved[:, 1].max() > 1, f"expected a jump of 1.27 m, got {moved[:, 1].max():.2f}"
    miss = np.linalg.norm(moved[-1])
    assert miss < 0.1, f"expected to land within 0.1 m of the start, got {miss:.2f}"


@pytest.mark.parametrize("speed", [3, 25, 300])
def test_a_fast_wall_shoves_a_character(speed):
    """A wall that moves into a character shoves it (docs/characters.md), at any speed."""
    world = physics_world()
    floor(world)
    wall = world.spawn(sr.Transform((-3, 2, 0)), sr.Box((0.05, 2, 3)), sr.Velocity(speed * X))
    hero = add_character(world, 0.01 * Y, radius=0.3, half_height=0.6)
    run(world, 90 if speed < 9 else 30)
    lead = position(world, hero)[0] - position(world, wall)[0]
    assert lead > 0.3, f"expected the character 0.35 m or more ahead of the wall, got {lead:.2f}"


def test_a_box_bounces_as_high_on_a_seam():
    """A box dropped flat from 3 m on the seam of two flush boxes rises to e^2 h = 0.75 m, as on one box."""
    world = physics_world()
    world.spawn_batch(2, sr.Transform([(-2, -0.5, 0), (2, -0.5, 0)]), sr.Box((2, 0.5, 2)))
    box = world.spawn(sr.Transform(3.25 * Y), sr.Box(0.25), sr.Body(), sr.Surface(restitution=0.5))
    run(world, 52)  # It lands in step 47.
    rise = trace(world, 40, lambda: position(world, box)[1]).max() - 0.25
    assert abs(rise - 0.75) < 0.15, f"expected a bounce of 0.75 m, got {rise:.2f}"


@pytest.mark.parametrize("rate", [15, 60, 120])
@pytest.mark.parametrize("sort", ["kinematic", "held at one end", "dynamic"])
def test_a_bat_sends_a_ball_off_at_its_own_speed(sort, rate):
    """Wherever the ball waits (inelastic impact). A second touch may add a little."""
    bat = sr.Box((0.5, 0.03, 0.03), offset=0.5 * X) if sort == "held at one end" else sr.Box((1, 0.03, 0.03))
    for angle in np.arange(0.3, 3, 0.3):
        world = physics_world((0, 0, 0))
        world.spawn(bat, sr.Velocity(angular=rate * Z), *[sr.Body(100)] * (sort == "dynamic"))
        outward, onward, _ = matrix(sr.axis_angle(Z, angle)).T
        ball = world.spawn(sr.Transform(0.8 * outward), sr.Sphere(0.05), sr.Body(0.1))
        run(world, int(angle / rate / DT) + 2)
        assert 0.9 < velocity(world, ball) @ onward / (rate * 0.8) < 1.3


@pytest.mark.parametrize("speed", [20, 100, 400])
@pytest.mark.parametrize("is_loose", [True, False])
@pytest.mark.parametrize("shape", [sr.Sphere(0.1), sr.Box(0.1), sr.Capsule(0.08, 0.1)])
def test_solids_on_one_line_keep_their_order(shape, is_loose, speed):
    world = physics_world((0, 0, 0))
    striker = world.spawn(sr.Transform(-3 * X), shape, sr.Body(5), sr.Velocity(speed * X))
    struck = world.spawn(shape, sr.Body(1))
    plate = world.spawn(sr.Transform(0.3 * X), sr.Box((0.025, 1, 1)), *[sr.Body(50)] * is_loose)
    assert trace(world, 30, lambda: np.diff(position(world, [striker, struck, plate])[:, 0])).min() > 0.05


def test_a_light_box_holds_up_a_heavy_one():
    """A box of 1 kg holds up one of 1,000 kg: rigid bodies at rest stay where they are (statics)."""
    world = physics_world()
    floor(world)
    light = world.spawn(sr.Transform(0.25 * Y), sr.Box(0.25), sr.Body(1))
    heavy = world.spawn(sr.Transform(Y), sr.Box(0.5), sr.Body(1000))
    run(world, 240)
    sunk = (0.25, 1) - position(world, [light, heavy])[:, 1]
    assert np.abs(sunk).max() < 0.05, f"expected neither to sink 0.05 m, got {sunk.round(3)}"


def test_a_keg_that_is_walked_into_tips():
    """A keg pushed 0.4 m up tips over, as friction times that height is over its radius (statics)."""
    world = physics_world()
    floor(world)
    shape = sr.Polyhedron([*ring(16, 0.15, -0.24), *ring(16, 0.15, 0.24)])
    keg = world.spawn(sr.Transform((2, 0.24, 0)), sr.Hull(shape), sr.Body(20))
    add_character(world, 0.01 * Y, radius=0.4, half_height=0.5, walk=1.5 * X)
    tilt = trace(world, 240, lambda: degrees_between(axes(world, keg) @ Y, Y)).max()
    slid = np.linalg.norm(position(world, keg) - (2, 0.24, 0))
    assert tilt > 10, f"expected the keg to tip over 10 degrees, got {tilt:.1f} in a slide of {slid:.1f} m"


def test_contradictory_joints_come_to_rest():
    """Two welded boxes with too short a rope come to rest: inner forces give no angular momentum."""
    world = physics_world((0, 0, 0))
    a, b = world.spawn_batch(2, sr.Transform([-0.5 * X, 0.5 * X]), sr.Box((0.3, 0.1, 0.2)), sr.Body())
    world.spawn(sr.FixedJoint(a, b))
    world.spawn(sr.DistanceJoint(a, b, anchor=0.1 * Y, other_anchor=0.2 * Z, stiffness=0, high=0.9))
    run(world, 300)
    energy = trace(world, 60, lambda: kinetic_energy(world, [a, b])).mean()
    assert energy < 0.5, f"expected no kinetic energy after 5 s, or under 0.5 J, got {energy:.1f}"


@pytest.mark.parametrize(
    ("count", "size", "sleep"), [(40, 1, True), (40, 1, False), (80, 1, True), (20, 0.1, False)]
)
def test_a_tall_tower_stands(count, size, sleep):
    """Each box is up to a tenth of its size off centre (statics)."""
    world = physics_world(sleep=sleep)
    floor(world)
    places = np.outer(np.arange(count) + 0.5, Y)
    places[:, [0, 2]] = np.random.default_rng(0).uniform(-0.1, 0.1, (count, 2))
    boxes = world.spawn_batch(count, sr.Transform(places * size), sr.Box(0.5 * size), sr.Body())
    run(world, 1200)
    assert np.linalg.norm(position(world, boxes) / size - places, axis=1).max() < 0.1


def test_extra_substeps_leave_other_islands_alone_and_survive_a_restore():
    def scene(has_load, threads):
        world, rng = physics_world(threads=threads, sleep=False), np.random.default_rng(1)
        floor(world)
        loose = world.spawn_batch(
            600, sr.Transform(rng.uniform((9, 1, 0), (19, 9, 9), (600, 3))), sr.Box(0.3), sr.Body()
        )
        if has_load:
            world.spawn_batch(
                2, sr.Transform([0.25 * Y, Y]), sr.Box([[0.25] * 3, [0.5] * 3]), sr.Body([1, 500])
            )
            world.spawn_batch(2, sr.Transform([(0, 0.1, 5), (0, 0.3, 5)]), sr.Sphere(0.1), sr.Body([1, 300]))
            link = world.spawn(sr.Transform((-5, 5, 0)), sr.Box(0.1), sr.Body(), sr.BallJoint(anchor=0.5 * Y))
            world.spawn(
                sr.Transform((-5, 4, 0)), sr.Box(0.2), sr.Body(900), sr.BallJoint(b=link, anchor=0.5 * Y)
            )
        run(world, 30)
        return world, loose

    (alone, loose), (loaded, _), (shared, _) = scene(False, 1), scene(True, 1), scene(True, 3)
    assert (position(alone, loose) == position(loaded, loose)).all()
    snapshot = loaded.snapshot()
    run(loaded, 9)
    loaded.restore(snapshot)
    for each in loaded, shared:
        run(each, 30)
    assert loaded.state_hash() == shared.state_hash()


def test_a_light_chain_holds_a_heavy_load():
    world = physics_world()
    masses = [1] * 9 + [1000]
    links = world.spawn_batch(
        10, sr.Transform(np.outer(-0.5 - np.arange(10), Y)), sr.Box(0.2), sr.Body(masses)
    )
    world.spawn_batch(10, sr.BallJoint(links, [sr.NO_ENTITY, *links[:-1]], anchor=0.5 * Y))
    assert trace(world, 240, lambda: position(world, links[-1])[1]).min() > -9.5 - 0.2


@pytest.mark.parametrize("mirror", [(-1, 1, 1), (2, -2, 2), (-1, -1, 1), (-1, -1, -1)])
def test_a_child_of_a_mirrored_parent_is_mirrored(mirror):
    """Under a mirrored parent, a child's world pose is the product of the matrices, which has no shear."""
    world = sr.World()
    world.install(sr.Transforms())
    outer, inner = sr.axis_angle(Y, 0.5), sr.axis_angle((1, 2, 3), 0.7)
    parent = world.spawn(sr.Transform((1, 2, 3), outer, mirror))
    child = world.spawn(sr.Transform((1, 1, 0), inner), sr.Parent(parent))
    pose = sr.world_transform(world, child)
    frame = matrix(outer) * mirror
    expected = np.column_stack([frame @ matrix(inner), frame @ (1, 1, 0) + (1, 2, 3)])
    got = np.column_stack([matrix(pose.rotation) * pose.scale, pose.position])
    assert np.allclose(got, expected, atol=1e-4), f"expected\n{expected.round(3)}\ngot\n{got.round(3)}"


def test_a_body_under_a_mirrored_parent_turns_the_way_that_it_spins():
    world = physics_world((0, 0, 0))
    parent = world.spawn(sr.Transform(scale=(-1, 1, 1)))
    child = world.spawn(sr.Sphere(), sr.Body(), sr.Velocity(angular=Z), sr.Parent(parent))
    run(world, 30)
    assert matrix(sr.world_transform(world, child).rotation) @ Y == pytest.approx(
        (-np.sin(0.5), np.cos(0.5), 0), abs=1e-4
    )


@pytest.mark.parametrize("speed", [1, 6, 40])
def test_a_character_is_not_crushed_through_a_wall(speed):
    world = physics_world()
    floor(world)
    world.spawn(sr.Transform((1, 2, 0)), sr.Box((0.05, 2, 3)))
    world.spawn(sr.Transform((-2, 2, 0)), sr.Box((1, 2, 3)), sr.Velocity(speed * X))
    hero = add_character(world, 0.01 * Y, radius=0.3, half_height=0.6)
    assert trace(world, 180 // speed + 9, lambda: position(world, hero)[0]).max() < 0.7


@pytest.mark.parametrize("mass", [2, 10, 100, 1000])
@pytest.mark.parametrize(("shape", "count"), [(sr.Box, 1), (sr.Box, 3), (sr.Sphere, 1)])
def test_a_load_that_is_dropped_on_light_bodies_stops_dead(shape, count, mass):
    """There is no restitution, so it neither rebounds nor sinks."""
    floor(world := physics_world())
    world.spawn_batch(count, sr.Transform(np.outer(0.25 + 0.5 * np.arange(count), Y)), shape(0.25), sr.Body())
    load = world.spawn(sr.Transform((2.5 + 0.5 * count) * Y), shape(0.5), sr.Body(mass))
    heights = trace(world, 120, lambda: position(world, load)[1])
    assert abs(heights[40:] - (0.5 + 0.5 * count)).max() < 0.01
