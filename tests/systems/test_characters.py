import math

import numpy as np
import pytest
import trimesh

import serried as sr
from tests.systems.pieces import scene
from tests.systems.stage import DT, G, position, run

RADIUS, TALL, SKIN = 0.4, 0.9, 0.01  # TALL is from the centre to the foot.
GROUNDS = "boxes", "mesh", "voxels"


def stage(physics=False, threads=None):
    world = sr.World(threads=threads)
    world.install(sr.Characters())
    if physics:
        world.install(sr.Physics())
    return world


def hero(world, foot=(0, 0, 0), **fields):
    """Its Transform is at its foot."""
    shape = sr.Capsule(RADIUS, TALL - RADIUS, offset=(0, TALL, 0))
    return world.spawn(sr.Transform(position=np.add(foot, (0, SKIN, 0))), shape, sr.Character(**fields))


def blocks(world, kind, *boxes, cell=0.25):
    """Boxes from a low to a high corner."""
    lows, highs = np.array(boxes, float).swapaxes(0, 1)
    if kind == "boxes":
        return world.spawn_batch(
            len(lows), sr.Transform(position=(lows + highs) / 2), sr.Box((highs - lows) / 2)
        )
    if kind == "mesh":
        joined = trimesh.util.concatenate([trimesh.creation.box(bounds=each) for each in boxes])
        return world.spawn(sr.MeshShape(sr.Triangles(joined)))
    voxels = sr.SparseVoxels()
    for low, high in zip(np.rint(lows / cell), np.rint(highs / cell), strict=True):
        voxels[tuple(map(slice, low, high))] = 1
    return world.spawn(sr.Transform(scale=cell), sr.VoxelShape(voxels))


FLOOR = (-4, -1, -4), (12, 0, 12)


def track(world, entity, steps):
    """Its position and whether it is grounded, after each step."""
    places, grounded = [], []
    for _ in range(steps):
        world.step(DT)
        places.append(position(world, entity))
        grounded.append(world.get(entity, sr.Character).grounded)
    return np.array(places), np.array(grounded)


def test_it_falls_as_a_stone_does_lands_and_is_then_quite_still():
    world = stage()
    ground, me = world.spawn(sr.Plane()), hero(world, (0, 5, 0))
    places, grounded = track(world, me, 90)
    assert places[:60, 1] == pytest.approx(5 + SKIN - 0.5 * G * (np.arange(1, 61) * DT) ** 2, abs=1e-3)
    assert not grounded[:60].any() and grounded[61:].all()
    assert places[-1] == pytest.approx((0, SKIN, 0), abs=2e-3) and (places[62:] == places[-1]).all()
    state = world.get(me, sr.Character)
    assert (state.ground, state.ground_normal, state.drift) == (ground, (0, 1, 0), (0, 0, 0))


def test_a_jump_reaches_its_height_needs_the_ground_and_stops_at_a_ceiling():
    world = stage()
    roof = blocks(world, "boxes", FLOOR, ((4, 2.3, -1), (6, 3, 1)))[1]
    ids = [hero(world), hero(world, (5, 0, 0))]
    world.step(DT)
    tops, struck = np.zeros(2), set()
    for step in range(70):
        world.write(ids, sr.Character(jump=5 * (step in (0, 10))))
        world.step(DT)
        tops = np.maximum(tops, position(world, ids)[:, 1])
        struck.add(world.get(ids[1], sr.Character).obstacle)
    assert tops == pytest.approx([25 / (2 * G) + SKIN, 0.5 - SKIN], abs=5e-3)
    assert world.read(ids, sr.Character).grounded.all() and struck == {roof, sr.NO_ENTITY}


@pytest.mark.parametrize("kind", GROUNDS)
@pytest.mark.parametrize("speed", [0.2, 4])
def test_it_slides_along_a_tiled_wall_on_a_tiled_floor_without_catching(kind, speed):
    world = stage()
    tiles = [((x, -1, -1), (x + 1, 0, 2)) for x in range(-1, 10)]
    blocks(world, kind, *tiles, *[((x, 0, 1), (x + 1, 3, 2)) for x in range(-1, 10)])
    me = hero(world, (0.8, 0, 1 - RADIUS - SKIN), walk=(speed, 0, speed / 2))
    places, grounded = track(world, me, 120)
    assert np.diff(places[:, 0]) == pytest.approx(speed * DT, rel=2e-3) and grounded.all()
    assert np.ptp(places[:, 1]) < 1e-3 and np.ptp(places[:, 2]) < 3e-3
    assert world.get(me, sr.Character).obstacle_normal == pytest.approx((0, 0, -1), abs=0.02)


@pytest.mark.parametrize("angle", [30, 90, 130])
def test_it_comes_to_rest_in_a_corner(angle):
    world, half = stage(), math.radians(angle / 2)
    world.spawn(sr.Plane())
    for side in -1, 1:
        world.spawn(sr.Transform(position=(5, 0, 0)), sr.Plane((-math.sin(half), 0, side * math.cos(half))))
    places, _ = track(world, hero(world, (0, 0, 0.3), walk=(5, 0, 0.3)), 120)
    assert places[-1] == pytest.approx((5 - (RADIUS + SKIN) / math.sin(half), SKIN, 0), abs=0.03)
    assert np.ptp(places[-20:], axis=0).max() < 1e-3


@pytest.mark.parametrize("kind", GROUNDS)
@pytest.mark.parametrize(
    ("height", "limit"), [(0.25, 0.3), (0.25, 0.2), (0.5, 0.3), (0.5, 0.5), (0.25, 0), (1, 1.05)]
)
@pytest.mark.parametrize("speed", [0.2, 6])
def test_it_climbs_a_step_up_to_its_limit_and_no_higher(kind, height, limit, speed):
    world = stage()
    blocks(world, kind, FLOOR, ((0.5, 0, -1), (12, height, 3)))
    me = hero(world, walk=(speed, 0, speed / 10), step_height=limit)
    places, grounded = track(world, me, int(1 / speed / DT))
    assert grounded.all() and places[-1, 1] == pytest.approx(height * (height <= limit) + SKIN, abs=3e-3)
    assert (places[-1, 0] > 0.9) == (height <= limit)


@pytest.mark.parametrize("speed", [0.5, 4])
@pytest.mark.parametrize("height", [0.2, 0.29, 0.4])
@pytest.mark.parametrize("kind", ["hull", "mesh", "round"])
def test_it_climbs_a_bevelled_or_round_step_up_to_its_limit_and_no_higher(kind, height, speed):
    world = stage()
    world.spawn(sr.Plane())
    if kind == "round":  # A half-buried pipe, whose side is too steep up to `height`.
        radius = height / math.cos(math.radians(50)) * 0.9
        world.spawn(sr.Transform((1.2, 0, 0), sr.axis_angle((1, 0, 0), math.pi / 2)), sr.Cylinder(radius, 3))
    else:
        outline = (0.6, 0), (0.6 + height / math.tan(math.radians(58)), height), (9, height), (9, 0)
        corners = [(x, y, z) for x, y in outline for z in (-3, 3)]
        mesh = sr.Triangles(trimesh.convex.convex_hull(corners))
        world.spawn(sr.MeshShape(mesh) if kind == "mesh" else sr.Hull(sr.Polyhedron(corners)))
    places, grounded = track(world, hero(world, walk=(speed, 0, 0)), int(1.2 / speed / DT))
    assert grounded.all() and (places[-1, 0] > 1.0) == (height <= 0.3)
    assert height <= 0.3 or places[:, 1].max() < 2 * SKIN


@pytest.mark.parametrize("kind", GROUNDS)
def test_it_keeps_its_footing_and_speed_up_and_down_stairs(kind):
    world = stage()
    blocks(
        world, kind, FLOOR, *[((1 + at / 4, at / 4, -1), (7 - at / 4, at / 4 + 0.25, 1)) for at in range(8)]
    )
    places, grounded = track(world, hero(world, walk=(3, 0, 0)), 160)
    assert grounded.all() and places[:, 1].max() == pytest.approx(2 + SKIN, abs=3e-3)
    assert places[-1] == pytest.approx((8, SKIN, 0), abs=0.05)


def test_it_does_not_step_into_a_gap_too_low_for_it():
    world = stage()
    blocks(world, "boxes", FLOOR, ((1, 0, -1), (5, 0.25, 1)), ((0, 1.9, -1), (5, 3, 1)))
    places, _ = track(world, hero(world, walk=(3, 0, 0)), 60)
    assert places[-1, 0] < 0.8 and places[:, 1].max() < 0.1


def ramp(world, kind, degrees):
    """Level up to x = 1, and then rising."""
    rise = math.tan(math.radians(degrees))
    if kind == "heights":
        heights = np.tile(np.maximum(np.arange(-5, 20), 0) * rise, (9, 1))
        world.spawn(sr.Transform(position=(-4, 0, -4)), sr.HeightShape(sr.Heightmap(heights)))
    else:
        world.spawn(sr.Plane())
        wedge = [(x, y, z) for x, y in ((1, 0), (20, 0), (20, 19 * rise)) for z in (-4, 4)]
        world.spawn(sr.Hull(sr.Polyhedron(wedge)))
    return rise


@pytest.mark.parametrize("kind", ["heights", "hull"])
@pytest.mark.parametrize("degrees", [20, 48, 52, 75])
def test_it_walks_up_and_stands_on_a_slope_within_its_limit_and_slides_off_a_steeper_one(kind, degrees):
    world = stage()
    rise = ramp(world, kind, degrees)
    climber, dropped = hero(world, walk=(3, 0, 0)), hero(world, (2, rise + 1.5, 2))
    places, grounded = track(world, climber, 120)
    assert grounded.all() and world.get(dropped, sr.Character).grounded
    if degrees < 50:
        assert places[-1, 0] == pytest.approx(6, abs=0.01) and position(world, dropped)[0] == pytest.approx(2)
        world.write(climber, sr.Character(walk=(-12, 0, 0)))
        assert track(world, climber, 30)[1].all()
    else:
        assert places[:, 1].max() < 2 * SKIN and position(world, dropped)[1] < 2 * SKIN


@pytest.mark.parametrize("kind", ["heights", "hull"])
@pytest.mark.parametrize("degrees", [15, 30, 45])
@pytest.mark.parametrize("height", [0.27, 0.36])
def test_a_step_on_a_slope_is_measured_from_its_own_foot(kind, degrees, height):
    world = stage()
    top = 2 * ramp(world, kind, degrees) + height
    blocks(world, "boxes", ((3, 0, -2), (6, top, 2)))
    places, grounded = track(world, hero(world, walk=(3, 0, 0)), 90)
    assert grounded.all() and (places[-1, 0] > 3) == (height <= 0.3)


def test_jumping_does_not_climb_a_steep_slope():
    world = stage()
    ramp(world, "heights", 60)
    me, top = hero(world, walk=(5, 0, 0)), 0
    for _ in range(200):
        world.write(me, sr.Character(jump=4))
        world.step(DT)
        top = max(top, position(world, me)[1])
    assert top < 16 / (2 * G) + 0.05


WEDGES = {
    "groove": [(3, 1, 0), (-3, 1, 0)],
    "narrow groove": [(10, 1, 0), (-10, 1, 0)],
    "overhang": [(1, -0.1, 0), (-2, 1, 0)],
    "narrow overhang": [(1, -0.5, 0), (-1, 0.7, 0)],
    "pit": [(4, 1, 0), (-2, 1, 3), (-2, 1, -3)],
}


@pytest.mark.parametrize("name", WEDGES)
def test_one_wedged_between_steep_slopes_is_grounded_still_and_clear_of_them(name):
    world, normals = stage(), sr.normalize(np.array(WEDGES[name], float))
    world.spawn_batch(len(normals), sr.Plane(normals))
    places, grounded = track(world, hero(world, (0.2, 6, 0)), 200)
    assert grounded[-60:].all() and (places[-60:] == places[-1]).all()
    gaps = normals @ (places[-1] + (0, TALL, 0)) - abs(normals[:, 1]) * (TALL - RADIUS) - RADIUS
    assert gaps == pytest.approx(SKIN, abs=0.15 * SKIN)


@pytest.mark.parametrize(("drop", "snap", "is_kept"), [(0.25, 0.3, True), (0.25, 0, False), (1, 0.3, False)])
def test_it_snaps_down_a_small_drop_and_falls_down_a_large_one(drop, snap, is_kept):
    world = stage()
    blocks(world, "boxes", FLOOR, ((-1, 0, -1), (1, drop, 1)))
    places, grounded = track(world, hero(world, (0, drop, 0), walk=(4, 0, 0), snap=snap), 90)
    assert grounded.all() == is_kept and grounded[-1] and places[-1, 1] == pytest.approx(SKIN, abs=2e-3)


@pytest.mark.parametrize("by_velocity", [True, False])
@pytest.mark.parametrize("way", [(3, 0, 1), (1, 6, 0), (0, -12, 2)])
def test_it_rides_a_platform_however_that_is_moved(by_velocity, way):
    world = stage(physics=True)
    lift = world.spawn(sr.Transform(position=(0, -0.1, 0)), sr.Box((1, 0.1, 1)))
    me = hero(world)
    world.step(DT)
    if by_velocity:
        world.add(lift, sr.Velocity(linear=way))
    for _ in range(60):
        if not by_velocity:
            world.get(lift, sr.Transform).position += np.multiply(way, DT).tolist()
        world.step(DT)
        assert world.get(me, sr.Character).ground == lift
    assert position(world, me) == pytest.approx(np.add(way, (0, SKIN, 0)), abs=3e-3)
    assert world.get(me, sr.Character).velocity == pytest.approx(way, abs=0.01)


def test_it_goes_round_with_a_turntable_and_lands_where_it_jumped_on_a_train():
    world = stage(physics=True)
    spots = [(0, -0.5, 0), (0, -0.5, 20)]
    ids = world.spawn_batch(2, sr.Transform(position=spots), sr.Box((3, 0.5, 3)), sr.Velocity())
    rider, jumper = hero(world, (2, 0, 0)), hero(world, (0, 0, 20))
    world.step(DT)
    world.write(ids, sr.Velocity(linear=[(0, 0, 0), (8, 0, 0)], angular=[(0, math.pi / 2, 0), (0, 0, 0)]))
    run(world, 5)
    world.write(jumper, sr.Character(jump=4))
    assert not track(world, jumper, 55)[1].all()
    assert position(world, rider) == pytest.approx((0, SKIN, -2), abs=0.01)
    assert position(world, jumper) == pytest.approx((8, SKIN, 20), abs=0.15)


def test_a_moving_wall_shoves_it_and_it_falls_when_its_ground_is_gone():
    world = stage(physics=True)
    ground, me = world.spawn(sr.Plane()), hero(world)
    world.spawn(sr.Transform(position=(-2, 1, 0)), sr.Box(1), sr.Velocity(linear=(6, 0, 0)))
    run(world, 60)
    assert position(world, me) == pytest.approx((5 + RADIUS + SKIN, SKIN, 0), abs=5e-3)
    world.despawn(ground)
    assert not track(world, me, 5)[1].any()


@pytest.mark.parametrize(("mass", "force", "moves"), [(10, 500, True), (500, 500, False), (10, 0, False)])
def test_it_pushes_a_body_as_far_as_its_strength_goes(mass, force, moves):
    world = stage(physics=True)
    blocks(world, "boxes", FLOOR)
    crate = world.spawn(sr.Transform(position=(1.5, 0.5, 0)), sr.Box(), sr.Body(mass))
    me = hero(world, push_force=force)
    run(world, 60)
    world.write(me, sr.Character(walk=(2, 0, 0)))
    run(world, 120)
    x = position(world, crate)[0]
    assert 4 < x < 5 if moves else x == pytest.approx(1.5, abs=0.01)
    assert x - position(world, me)[0] == pytest.approx(0.5 + RADIUS, abs=0.06)


def test_characters_block_each_other_unless_their_layers_differ_and_sensors_block_none():
    world = stage()
    world.spawn(sr.Plane(), sr.Layers(member=3))
    world.spawn(sr.Transform(position=(0, 1, 5)), sr.Box(), sr.Sensor())
    ids = [hero(world, (-2 * way, 0, z), walk=(4 * way, 0, 0)) for z in (0, 5) for way in (1, -1)]
    world.add(ids[3], sr.Layers(member=2, mask=2))
    stacked = [hero(world, (0, 0, 10)) for _ in range(3)]
    run(world, 60)
    assert position(world, ids)[:, 0] == pytest.approx([-RADIUS, RADIUS, 2, -2], abs=0.02)
    assert np.diff(np.sort(position(world, stacked)[:, 0])).min() > 2 * RADIUS - 0.01


@pytest.mark.parametrize("kind", GROUNDS)
def test_it_does_not_tunnel_and_gets_out_of_ground_that_it_was_put_in(kind):
    world = stage()
    blocks(world, kind, ((-4, -3, -4), (12, 0, 12)), ((6, 0, -4), (6.25, 4, 4)))
    ids = [
        hero(world, walk=(500, 0, 0)),
        hero(world, (0, 30, 8), drift=(0, -500, 0)),
        hero(world, (3, -0.8, 8)),
    ]
    run(world, 10)
    expected = [(6 - RADIUS - SKIN, SKIN, 0), (0, SKIN, 8), (3, SKIN, 8)]
    assert position(world, ids) == pytest.approx(np.array(expected), abs=5e-3)


def test_it_walks_on_more_triangles_than_it_can_hold_at_once():
    world = stage()
    heights = np.tile((np.arange(150) > 100) * 2.0, (60, 1))
    world.spawn(sr.Transform(position=(-1, 0, -1)), sr.HeightShape(sr.Heightmap(heights, 0.04)))
    places, grounded = track(world, hero(world, walk=(4, 0, 0)), 50)
    assert grounded.all() and places[-1] == pytest.approx((3 - RADIUS, SKIN, 0), abs=0.02)


def test_up_is_against_gravity_and_the_skin_follows_the_units():
    world = stage()
    world.set_resource(sr.PhysicsSettings(gravity=(0, 0, -900), units_per_metre=100))
    world.spawn(sr.Plane((0, 0, 1)))
    me = world.spawn(sr.Transform(position=(0, 0, 200)), sr.Capsule(40, 50), sr.Character(walk=(0, 100, 0)))
    run(world, 60)
    assert position(world, me) == pytest.approx((0, 100, 91), abs=0.2)


def wanderers(threads, seed=5):
    (world, figures), rng = scene(seed, spread=3, threads=threads), np.random.default_rng(0)
    world.install(sr.Characters())
    starts = rng.uniform((-4, 7, -4), (4, 30, 4), (150, 3))
    ids = world.spawn_batch(150, sr.Transform(position=starts), sr.Capsule(0.3, 0.4), sr.Character())
    world.add(ids[30:], sr.Layers(member=2, mask=1))
    return world, figures, ids


def wander(world, ids, step):
    rng = np.random.default_rng(step // 15)
    walks = rng.normal(size=(len(ids), 3)) * 3 - position(world, ids) * 0.7
    world.write(ids, sr.Character(walk=walks, jump=6.0 * (rng.random(len(ids)) < 0.3)))
    world.step(DT)


@pytest.mark.parametrize("seed", [5, 7, 15])  # The last two have narrow overhangs.
def test_among_every_kind_of_shape_it_never_ends_a_step_inside_one(seed):
    world, figures, ids = wanderers(None, seed)
    world.add(ids, sr.Layers(member=2, mask=1))
    touched = set()
    for step in range(600):
        wander(world, ids, step)
        state = world.read(ids, sr.Character)
        touched |= {*state.ground.tolist(), *state.obstacle.tolist()}
        assert len(sr.overlap_capsule(world, position(world, ids), 0.3, 0.4, mask=1).entity) == 0
    for centre in position(world, ids[:20]):
        axis = centre + np.array([(0, -0.4, 0), (0, 0.4, 0)])
        assert min(each.distance_to(axis, 0.3) for each in figures.values()) > 0
    assert touched >= set(figures)


def test_the_same_bits_at_any_thread_count_and_after_a_restore():
    hashes = set()
    for threads in 1, 2:
        world, _, ids = wanderers(threads)
        for step in range(150):
            wander(world, ids, step)
        middle = world.snapshot()
        for _ in range(2):
            for step in range(150, 200):
                wander(world, ids, step)
            hashes.add(world.state_hash())
            world.restore(middle)
    assert len(hashes) == 1


def test_a_disabled_character_stays_put_and_the_rest_of_its_table_moves():
    world = stage()
    ids = [hero(world, (3 * at, 0, 0), walk=(0, 0, 60), gravity_scale=0) for at in range(3)]
    world.disable(ids[0], sr.Character)
    world.disable(ids[1], sr.Capsule)
    world.step(DT)
    assert position(world, ids)[:, 2] == pytest.approx([0, 0, 1])


def test_a_sensor_reports_it_and_a_ball_bounces_off_it():
    world = stage(physics=True)
    world.spawn(sr.Plane())
    zone, me = world.spawn(sr.Box(2), sr.Sensor()), hero(world)
    thrown = sr.Transform(position=(-3, 1, 0)), sr.Velocity(linear=(20, 0, 0)), sr.Surface(restitution=1)
    ball = world.spawn(sr.Sphere(0.2), sr.Body(), *thrown)
    run(world, 20)
    touching = sr.contacts(world)
    assert (zone, me) in zip(touching.a, touching.b, strict=True)
    assert position(world, ball)[0] < -2 and position(world, me) == pytest.approx((0, SKIN, 0), abs=1e-3)


@pytest.mark.parametrize("dt", [1e-8, DT, 10])
def test_extreme_settings_end_and_give_no_nan(dt):
    world, rng, count = scene(3, copies=1)[0], np.random.default_rng(0), 300
    world.install(sr.Characters())

    def among(*values, parts=()):
        return rng.choice(values, (count, *parts))

    settings = {name: among(0, 0.3, 1e6) for name in ("step_height", "snap", "jump")}
    ids = world.spawn_batch(
        count,
        sr.Transform(position=among(0, 1, -4, 1e9, 1e30, parts=[3]), scale=among(1, 1, 0, -2, parts=[3])),
        sr.Capsule(among(0, 0.4, 100), among(0, 0.5, 100)),
        sr.Character(among(0, 1e-20, 3, -1e6, parts=[3]), max_slope=among(0, 1, 1.5), **settings),
    )
    run(world, 4, dt)
    state = world.read(ids, sr.Character)
    assert np.isfinite([position(world, ids), state.drift, state.ground_normal, state.velocity]).all()


def test_misuse_is_named_and_moves_nothing():
    world = stage()
    fine, me = hero(world, (5, 0, 0)), hero(world)
    for extra, complaint in (sr.Velocity(), "a Velocity or a Body"), (sr.Parent(fine), "a Parent"):
        world.add(me, extra)
        with pytest.raises(sr.SerriedError, match=f"entity {sr.entity_name(me)} .* cannot have {complaint}"):
            world.step(DT)
        world.remove(me, type(extra))
    for (character,) in world.query(sr.Character):
        character.walk[1, 0] = np.nan
    with pytest.raises(sr.SerriedError, match=f"entity {sr.entity_name(me)}.*Character.walk"):
        world.step(DT)
    assert position(world, fine) == pytest.approx((5, SKIN, 0))
