import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import serried as sr
from tests.systems.collision.oracle import Solid, clearance, random_solids, sphere_pairs

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32)


def pair_set(world):
    pairs = sr.overlapping_pairs(world)
    found = set(map(tuple, pairs.tolist()))
    assert pairs.dtype == np.int64 and pairs.shape == (len(found), 2)
    return found


def layouts(rng, n):
    cube, small, rows = rng.uniform(-1, 1, (n, 3)), rng.uniform(0.3, 0.5, n), np.arange(n)
    is_dust = small < 0.45
    return {
        "uniform": (cube * 8, small),
        "mixed": (cube * 15, np.exp(rng.uniform(np.log(0.05), np.log(3), n))),
        "clusters": (rng.uniform(-5000, 5000, (5, 3))[rows % 5] + cube * 3, small),
        "plane": (cube * (25, 0, 25), small),
        "wall": (cube * (0, 25, 25), small),
        "line": (cube * (0, 0, 400), small),
        "lattice": (np.stack(np.unravel_index(rows, (13, 13, 13)), 1) - 6.0, np.full(n, 0.5)),
        "dust and boulders": (cube * np.where(is_dust, 0.6, 60)[:, None], np.where(is_dust, 0.03, 5)),
        "one giant": (cube * 30 + (rows == 0)[:, None] * (400, 0, 0), np.where(rows == 0, 400, small)),
        "many giants": (cube * 40, np.where(rows % 9 == 0, 12, small / 4)),
        "points": (np.round(cube * 4), np.zeros(n)),
    }


LAYOUTS = list(layouts(np.random.default_rng(0), 1))


@pytest.mark.parametrize("name", LAYOUTS)
@settings(quick, max_examples=8)
@given(seed=seeds, n=st.sampled_from([0, 1, 2, 9, 70, 600, 2100]))
def test_sphere_pairs_are_those_that_brute_force_finds(name, seed, n):
    positions, radii = (each.astype(np.float32) for each in layouts(np.random.default_rng(seed), n)[name])
    world = sr.World()
    ids = world.spawn_batch(n, sr.Transform(position=positions), sr.Sphere(radius=radii))
    assert pair_set(world) == {(ids[i], ids[j]) for i, j in sphere_pairs(positions, radii)}


@quick
@given(seed=seeds, count=st.integers(2, 40))
def test_pairs_of_spheres_and_turned_boxes_agree_with_the_oracle(seed, count):
    solids, world = random_solids(seed, count, spread=4), sr.World()
    ids = [solid.spawn(world) for solid in solids]
    found = pair_set(world)
    for i, j in itertools.combinations(range(count), 2):
        if abs(gap := clearance(solids[i], solids[j])) > 1e-4:
            assert ((ids[i], ids[j]) in found) == (gap < 0)


@quick
@given(seed=seeds, shift=st.tuples(*[st.integers(-4000, 4000)] * 3))
def test_pairs_depend_on_neither_translation_nor_the_order_of_spawning(seed, shift):
    solids = random_solids(seed, 120, spread=7)
    for solid in solids:
        solid.centre = np.round(solid.centre * 64) / 64  # So that the shifted positions are exact too.

    def numbered_pairs(order, shift):
        world = sr.World()
        number = {solids[at].spawn(world, shift=shift): at for at in order}
        return {frozenset((number[a], number[b])) for a, b in pair_set(world)}

    expected = numbered_pairs(range(120), (0, 0, 0))
    assert expected and numbered_pairs(range(119, -1, -1), shift) == expected


@pytest.mark.parametrize("first", [sr.Sphere(), sr.Box()])
@pytest.mark.parametrize("second", [sr.Sphere(), sr.Box()])
def test_touching_counts_as_colliding(first, second):
    world = sr.World()
    a, b = world.spawn(first), world.spawn(sr.Transform(position=(1, 0, 0)), second)
    assert pair_set(world) == {(a, b)}
    world.get(b, sr.Transform).position.x = 1.0001
    assert pair_set(world) == set()


def test_shapes_of_no_size_and_coincident_centres_overlap():
    world = sr.World()
    ids = [world.spawn(shape) for shape in (sr.Sphere(0), sr.Sphere(0), sr.Box(0), sr.Box((1, 0, 1)))]
    assert pair_set(world) == set(itertools.combinations(ids, 2))


@pytest.mark.parametrize("far", [1e9, 1e30, -3e38])
def test_a_body_absurdly_far_away_does_not_disturb_the_rest(far):
    positions = np.random.default_rng(0).uniform(0, 12, (900, 3)).astype(np.float32)
    world = sr.World()
    ids = world.spawn_batch(900, sr.Transform(position=positions), sr.Sphere())
    before, hits = pair_set(world), sr.raycast(world, positions + 1, (1, 2, 3))
    world.spawn(sr.Transform(position=(far, -far, 0)), sr.Sphere())
    world.spawn(sr.Transform(position=(0, far, far)), sr.Box())
    assert pair_set(world) == before != set()
    assert np.array_equal(sr.raycast(world, positions + 1, (1, 2, 3)).entity, hits.entity)
    assert set(sr.contains_point(world, positions).entity) == set(ids)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["position", "scale", "rotation"])
def test_a_bad_number_written_in_place_is_named(poison, name):
    world = sr.World()
    ids = world.spawn_batch(50, sr.Box())
    for (transform,) in world.query(sr.Transform):
        getattr(transform, name)[7, 1] = poison
    with pytest.raises(sr.SerriedError, match=f"entity {sr.entity_name(ids[7])}: Transform.{name}"):
        sr.overlapping_pairs(world)


def test_too_many_pairs_are_refused_by_name():
    world = sr.World()
    world.install(sr.Physics())
    ids = world.spawn_batch(100_000, sr.Sphere(), sr.Body())
    with pytest.raises(sr.SerriedError, match=r"100,000 shapes make more than .* at \(0, 0, 0\)"):
        world.step(1 / 60)
    assert not world.read(ids, sr.Velocity).linear.any()


def test_layers_must_accept_each_other():
    world = sr.World()
    red = world.spawn(sr.Sphere(), sr.Layers(member=2, mask=4 | 1))
    blue = world.spawn(sr.Sphere(), sr.Layers(member=4, mask=2))
    plain = world.spawn(sr.Sphere())
    ghost = world.spawn(sr.Sphere(), sr.Layers(member=1, mask=0))
    assert pair_set(world) == {(red, blue), (red, plain)}
    assert sr.contains_point(world, (0, 0, 0), mask=1).entity.tolist() == [plain, ghost]


def test_offsets_turn_and_scale_with_the_entity():
    world = sr.World()
    quarter = sr.axis_angle((0, 0, 1), np.pi / 2)
    arm = world.spawn(
        sr.Transform(rotation=quarter, scale=(2, 1, 1)), sr.Box((1, 0.1, 0.1), offset=(3, 0, 0))
    )
    points = [(0, 3.9, 0), (0, 4.1, 0), (0, 7.9, 0), (0, 8.1, 0), (6, 0, 0)]
    assert sr.contains_point(world, points).query.tolist() == [1, 2]
    world.add(arm, sr.Sphere(radius=1))
    assert sr.contains_point(world, [(0, 0, 1.9), (0, 0, 2.1)]).query.tolist() == [0]


def test_a_group_is_one_entity_however_many_parts_overlap():
    world = sr.World()
    group = world.spawn(sr.Transform(position=(10, 0, 0)), sr.Group())
    joint = world.spawn(sr.Transform(position=(0, 1, 0)), sr.Parent(group))
    world.spawn_batch(3, sr.Transform(position=np.eye(3) / 4), sr.Sphere(), sr.Parent(joint))
    other = world.spawn(sr.Transform(position=(10, 1, 0)), sr.Box(), sr.Sphere())
    assert pair_set(world) == {(group, other)}
    assert sr.overlap_sphere(world, (10, 1, 0), 0.1).entity.tolist() == [group, other]
    world.remove(group, sr.Group)
    assert len(pair_set(world)) == 6


def test_a_disabled_shape_meets_nothing():
    world = sr.World()
    a, b, c = world.spawn_batch(3, sr.Sphere()).tolist()
    world.disable(b, sr.Sphere)
    assert pair_set(world) == {(a, c)}


@quick
@given(seed=seeds)
def test_overlap_queries_agree_with_the_oracle(seed):
    solids, world = random_solids(seed, 80, spread=8), sr.World()
    ids = [solid.spawn(world) for solid in solids]
    balls, boxes = random_solids(seed + 1, 20, 8, box_share=0), random_solids(seed + 2, 3, 8, box_share=1)
    points = [Solid(ball.centre, 0.0) for ball in balls]

    def column(probes, name):
        return [getattr(probe, name) for probe in probes]

    for probes, result in (
        (balls, sr.overlap_sphere(world, column(balls, "centre"), column(balls, "radius"))),
        (
            boxes,
            sr.overlap_box(
                world, column(boxes, "centre"), column(boxes, "half"), rotations=column(boxes, "rotation")
            ),
        ),
        (points, sr.contains_point(world, column(points, "centre"))),
    ):
        found = list(zip(result.query.tolist(), result.entity.tolist(), strict=True))
        assert found == sorted(set(found))
        for (row, probe), (entity, solid) in itertools.product(
            enumerate(probes), zip(ids, solids, strict=True)
        ):
            if abs(gap := clearance(probe, solid)) > 1e-4:
                assert ((row, entity) in found) == (gap < 0)


def test_queries_skip_sensors_unless_asked():
    world = sr.World()
    zone = world.spawn(sr.Box(), sr.Sensor())
    assert len(sr.contains_point(world, (0, 0, 0)).entity) == 0
    assert sr.contains_point(world, (0, 0, 0), sensors=True).entity.tolist() == [zone]


def test_no_queries_and_no_shapes_give_empty_answers():
    world = sr.World()
    assert len(sr.overlap_sphere(world, (0, 0, 0), 1).entity) == 0
    world.spawn(sr.Box())
    assert (
        len(sr.overlap_box(world, np.zeros((0, 3)), 1).entity) == len(sr.contains_point(world, []).query) == 0
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (((0, 0, 0), -1), "`radii` must be from 0"),
        (([(0, 0, 0), (0, np.nan, 0)], 1), "row 1: overlap_sphere: `centres` must be finite"),
        ((np.zeros((4, 3)), np.ones(3)), r"`radii` takes .* \(4,\) for each, not shape \(3,\)"),
        (((0, 0), 1), "`centres` takes shape"),
        (("here", 1), "`centres`"),
    ],
)
def test_a_bad_argument_is_named(arguments, complaint):
    with pytest.raises(sr.SerriedError, match=complaint):
        sr.overlap_sphere(sr.World(), *arguments)
