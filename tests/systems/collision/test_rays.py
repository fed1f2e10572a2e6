import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import serried as sr
from serried.systems.collision.queries.rays import grid as ray_grid
from tests.systems.collision.oracle import random_solids, ray_distance


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), count=st.sampled_from([1, 8, 9, 100]), rays=st.sampled_from([3, 40]))
def test_rays_agree_with_the_oracle(seed, count, rays):
    solids, world, rng = random_solids(seed, count, spread=6), sr.World(), np.random.default_rng(seed)
    by_id = {solid.spawn(world): solid for solid in solids}
    origins = rng.uniform(-8, 8, (rays, 3)).astype(np.float32)
    directions = np.array([solids[at].centre for at in rng.integers(0, count, rays)]) - origins
    directions += rng.normal(size=(rays, 3))
    hits = sr.raycast(world, origins, directions, max_distance=9.0)
    for row, direction in enumerate(directions / np.linalg.norm(directions, axis=1)[:, None]):
        distances, margins = np.array([ray_distance(solid, origins[row], direction) for solid in solids]).T
        if margins.min() < 1e-3:
            continue
        expected = distances.min() if distances.min() <= 9 else np.inf
        assert hits.distance[row] == pytest.approx(expected, abs=1e-3)
        if 0 < expected < np.inf:
            solid, point = by_id[hits.entity[row]], hits.point[row]
            assert point == pytest.approx(origins[row] + direction * expected, abs=1e-3)
            assert solid.distance_to(point + hits.normal[row] * 0.5) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("threads", [1, 2])
def test_many_rays_among_many_spheres_agree_with_brute_force(threads):
    rng, world = np.random.default_rng(5), sr.World(threads=threads)
    centres, radii = rng.uniform(0, 40, (5000, 3)).astype(np.float32), rng.uniform(0.1, 0.8, 5000)
    ids = world.spawn_batch(5000, sr.Transform(position=centres), sr.Sphere(radius=radii))
    origins, directions = rng.uniform(-5, 45, (5000, 3)), sr.normalize(rng.normal(size=(5000, 3)))
    hits = sr.raycast(world, origins, directions)
    agreed = 0
    for row in range(0, 5000, 5):
        along = (centres - origins[row]) @ directions[row]
        inside = radii**2 - ((centres - origins[row]) ** 2).sum(axis=1) + along**2
        half_chord = np.sqrt(np.maximum(inside, 0))
        distances = np.where(
            (inside >= 0) & (along + half_chord >= 0), np.maximum(along - half_chord, 0), np.inf
        )
        expected = ids[distances.argmin()] if distances.min() < np.inf else sr.NO_ENTITY
        assert hits.distance[row] == pytest.approx(distances.min(), abs=2e-3)
        agreed += hits.entity[row] == expected
    assert agreed == 1000


@pytest.mark.parametrize("shape", [sr.Sphere(), sr.Box()])
def test_degenerate_rays(shape):
    world = sr.World()
    target = world.spawn(shape)
    cases = {
        "from inside": ((0.1, 0, 0), (1, 0, 0), 5, 0),
        "from the surface, outward": ((0.5, 0, 0), (1, 0, 0), 5, 0),
        "along a face or a tangent": ((-2, 0.5, 0), (1, 0, 0), 5, 2 if isinstance(shape, sr.Sphere) else 1.5),
        "just beside it": ((-2, 0.5001, 0), (1, 0, 0), 5, np.inf),
        "no length, inside": ((0, 0, 0), (1, 0, 0), 0, 0),
        "no length, outside": ((-2, 0, 0), (1, 0, 0), 0, np.inf),
        "no direction, inside": ((0, 0, 0), (0, 0, 0), 5, 0),
        "no direction, outside": ((-2, 0, 0), (0, 0, 0), 5, np.inf),
        "ending on it": ((-2, 0, 0), (1, 0, 0), 1.5, 1.5),
        "a tiny direction": ((-2, 0, 0), (1e-30, 0, 0), 5, 1.5),
        "a huge direction": ((-2, 0, 0), (1e30, 0, 0), 5, 1.5),
        "from far away": ((-4096, 0, 0), (1, 0, 0), np.inf, 4095.5),
        "from absurdly far, aimed aside": ((3e38, -3e38, 0), (0, 0, 1), np.inf, np.inf),
    }
    origins, directions, lengths, expected = zip(*cases.values(), strict=True)
    hits = sr.raycast(world, origins, directions, lengths)
    assert dict(zip(cases, hits.distance.tolist(), strict=True)) == dict(zip(cases, expected, strict=True))
    assert hits.entity.tolist() == [target if each < np.inf else sr.NO_ENTITY for each in expected]
    assert np.isfinite(hits.point).all() and np.isfinite(hits.normal).all()
    assert hits.normal[0].tolist() == [-1, 0, 0]


def test_rays_pass_through_what_is_masked_ignored_or_a_sensor():
    world = sr.World()
    extras = [(sr.Sensor(),), (), (sr.Layers(member=2),), (sr.Layers(member=4),)]
    sensor, plain, second, third = (
        world.spawn(sr.Transform(position=(2 * at + 2, 0, 0)), sr.Sphere(), *more)
        for at, more in enumerate(extras)
    )
    masks, ignored = [7, 7, 4, 8], [sr.NO_ENTITY, plain, sr.NO_ENTITY, sr.NO_ENTITY]
    hits = sr.raycast(world, (0, 0, 0), (1, 0, 0), mask=masks, ignore=ignored)
    assert hits.entity.tolist() == [plain, second, third, sr.NO_ENTITY]
    assert sr.raycast(world, (0, 0, 0), (1, 0, 0), sensors=True).entity[0] == sensor


def test_rays_see_every_change_made_since_the_last_cast():
    world = sr.World()
    ids = world.spawn_batch(
        200, sr.Transform(position=np.arange(600).reshape(200, 3) * (1, 0, 0)), sr.Sphere()
    )

    def first():
        return sr.raycast(world, np.tile((-5, 0, 0), (50, 1)), (1, 0, 0)).entity[0]

    assert first() == ids[0]
    for (transform,) in world.query(sr.Transform):
        transform.position[0, 1] = 9
    assert first() == ids[1]
    world.despawn(ids[1])
    assert first() == ids[2]
    world.add(ids[2], sr.Sensor())
    assert first() == ids[3]


def test_an_empty_world_and_no_rays():
    world = sr.World()
    assert sr.raycast(world, (0, 0, 0), (1, 0, 0)).distance.tolist() == [np.inf]
    world.spawn(sr.Box())
    assert sr.raycast(world, np.zeros((0, 3)), np.zeros((0, 3))).point.shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((np.zeros((2, 3)), np.ones((3, 3))), "`directions` takes"),
        (((0, 0, 0), (np.inf, 0, 0)), "`directions` must be finite"),
        (((0, 0, 0), (1, 0, 0), -1), "`max_distance` must be zero or more"),
        (((0, 0, 0), (1, 0, 0), np.nan), "`max_distance` must be a number"),
        ((0, (1, 0, 0)), "`origins` takes vectors"),
    ],
)
def test_a_bad_argument_is_named(arguments, complaint):
    with pytest.raises(sr.SerriedError, match=complaint):
        sr.raycast(sr.World(), *arguments)


@pytest.mark.parametrize("layout", ["cube", "flat", "lattice", "far", "clumped"])
def test_a_great_many_rays_give_the_same_bits_as_a_few_at_a_time(layout, monkeypatch):
    """So many go through a grid, unless the spheres do not suit one."""
    rng, world, count, used = np.random.default_rng(1), sr.World(), 6000, []
    centres, radii = (
        rng.uniform(0, 40, (count, 3)),
        rng.choice([0, 0.3, 0.5, 0.5, 3], count, p=[0.1, 0.3, 0.3, 0.29, 0.01]),
    )
    centres = {
        "flat": centres * (3, 0, 3),
        "lattice": np.rint(centres / 2) * 2,
        "far": centres + 4096,
        "clumped": centres * np.where(np.arange(count) % 3, 0.05, 9)[:, None],
    }.get(layout, centres)
    ids = world.spawn_batch(count, sr.Transform(position=centres), sr.Sphere(radii))
    world.add(ids[::7], sr.Layers(member=2))
    world.add(ids[::11], sr.Sensor)
    world.add(ids[:50], sr.Parent(world.spawn(sr.Group)))
    world.spawn_batch(30, sr.Transform(position=centres[:30]), sr.Capsule(), sr.Box())
    world.spawn(sr.Transform(position=(1e6, 0, 0)), sr.Sphere())
    directions = np.where(
        rng.random((count, 1)) < 0.5, rng.normal(size=(count, 3)), rng.integers(-1, 2, (count, 3))
    )
    origins = rng.permutation(centres) + 0.5 * rng.integers(-2, 3, (count, 3))
    origins -= directions * rng.choice([0, 3, 200], (count, 1))
    origins[:3] = [(3e38, 0, 0), (-3e38, 3e38, 3e38), (1e12, 5, 5)]
    given = {"origins": origins, "directions": directions, "max_distance": rng.choice([2, 30, np.inf], count)}
    given |= {"mask": rng.integers(1, 4, count), "ignore": ids}
    cast = ray_grid.cast
    monkeypatch.setattr(ray_grid, "cast", lambda *arguments: used.append(cast(*arguments)))
    together = sr.raycast(world, **given)
    halves = [sr.raycast(world, **{k: v[part] for k, v in given.items()}) for part in np.s_[:3000, 3000:]]
    for name, column in vars(together).items():
        assert np.array_equal(column, np.concatenate([getattr(half, name) for half in halves])), name
    assert len(used) == (layout != "clumped") and (together.distance < np.inf).mean() > 0.1
    assert (sr.raycast_any(world, **given) == (together.distance < np.inf)).all()


def test_a_great_many_rays_stay_in_their_own_worlds():
    template, world, rng = sr.World(), sr.World(), np.random.default_rng(0)
    eye, ball = template.spawn(), template.spawn(sr.Sphere())
    world.install(worlds := sr.Worlds(template, 5000))
    places = rng.uniform(0, 40, (5000, 3))
    worlds.write(ball, sr.Transform(position=places))
    hits = sr.raycast(world, places - (30, 0, 0), (1, 0, 0), ignore=worlds.ids(eye))
    assert (hits.entity == worlds.ids(ball)).all()
