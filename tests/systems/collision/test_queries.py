"""Every query against every kind of shape, by brute force."""

import itertools

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import serried as sr
from serried.systems.collision.queries import results
from tests.systems.pieces import CUBE, KINDS, figure, scene

NEAR = 2e-4
COUNT = 40
SEEDS = range(2)
# Seeds with a cast that stops in a crease, where backing away from one facet does not clear the next.
IN_A_CREASE = {
    ("mesh", "ray"): [4],
    ("heights", "sphere"): [7],
    ("voxels", "capsule"): [18],
    ("voxels", "box"): [7],
}
BODIES = "ray", "sphere", "capsule", "box"


def bodies(name, rng, count=COUNT):
    """A query's own arguments, and each body as points about its centre and a radius."""
    radii, turns = rng.uniform(0.05, 0.6, count), Rotation.random(count, rng=rng).as_quat()
    turns[::3], halves = (0, 0, 0, 1), rng.uniform(0.05, 0.6, (count, 3))
    if name in ("ray", "sphere"):
        return (
            ({"radii": radii} if name == "sphere" else {}),
            np.zeros((count, 1, 3)),
            radii * (name != "ray"),
        )
    if name == "capsule":
        given, local = (
            {"radii": radii, "half_heights": halves[:, 1]},
            halves[:, None] * [(0, -1, 0), (0, 1, 0)],
        )
    else:
        given, local, radii = {"half_extents": halves}, halves[:, None] * CUBE, radii * 0
    return given | {"rotations": turns}, local @ Rotation.from_quat(turns).as_matrix().swapaxes(1, 2), radii


def alone(kind, seed):
    rng, world = np.random.default_rng([seed, KINDS.index(kind)]), sr.World()
    shape = figure(kind, rng)
    return rng, world, shape, world.spawn(*shape.components)


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_cast_stops_where_the_body_first_touches(kind, body):
    outcomes = set()
    for seed in *SEEDS, *IN_A_CREASE.get((kind, body), ()):
        rng, world, shape, entity = alone(kind, seed)
        given, clouds, radii = bodies(body, rng)
        origins = rng.normal(size=(COUNT, 3)) * rng.choice([1, 3], (COUNT, 1))
        ways = sr.normalize(rng.normal(size=(COUNT, 3)) + shape.clouds.mean(axis=(0, 1)) - origins)
        ways[::8] = np.eye(3)[rng.integers(0, 3, 5)] * -np.sign(origins[::8])
        cast = sr.raycast if body == "ray" else getattr(sr, f"{body}_cast")
        hits = cast(world, origins, ways * 3, max_distance=7, **given)
        for row, (cloud, radius, way, distance) in enumerate(
            zip(clouds, radii, ways, hits.distance, strict=True)
        ):
            start = cloud + origins[row]
            outcomes.add("miss" if distance == np.inf else "hit" if distance else "inside")
            assert hits.entity[row] == (entity if distance < np.inf else sr.NO_ENTITY)
            if distance > 0.01:
                swept = np.vstack([start, start + way * min(distance - 0.01, 7)])
                assert shape.distance_to(swept, radius) > 1e-7
            if distance < np.inf:
                assert shape.distance_to(start + way * distance, radius) < NEAR
            if 0 < distance < np.inf:
                point, normal, there = hits.point[row], hits.normal[row], start + way * distance
                assert shape.distance_to(point) < NEAR and normal @ way < 0
                assert ((there - point) @ normal).min() == pytest.approx(radius, abs=2e-3)
                touched = [each for each in shape.pieces() if each.distance_to(point) < NEAR]
                backed_off = [each.distance_to(there + normal * 0.004, radius) for each in touched]
                assert max(backed_off) == pytest.approx(0.004, abs=5e-4)
    assert outcomes >= {"miss", "hit"}


@pytest.mark.parametrize("body", BODIES[1:])
@pytest.mark.parametrize("kind", KINDS)
def test_a_body_overlaps_what_it_touches(kind, body):
    outcomes = set()
    for seed in SEEDS:
        rng, world, shape, _ = alone(kind, seed)
        given, clouds, radii = bodies(body, rng)
        centres = rng.normal(size=(COUNT, 3)) + shape.clouds.mean(axis=(0, 1))
        found = getattr(sr, f"overlap_{body}")(world, centres, **given).query.tolist()
        for row in range(COUNT):
            gap = shape.distance_to(clouds[row] + centres[row], radii[row])
            assert (row in found) == (gap < 1e-7) or 1e-7 < gap < NEAR
            outcomes.add(row in found)
    assert outcomes == {True, False}


@pytest.mark.parametrize("kind", KINDS)
def test_the_closest_point_is_on_the_shape_and_no_other_is_nearer(kind):
    for seed in SEEDS:
        rng, world, shape, entity = alone(kind, seed)
        points = rng.normal(size=(COUNT, 3)) * rng.choice([1, 3, 40], (COUNT, 1))
        hits, expected = sr.closest_point(world, points), [shape.distance_to(point) for point in points]
        assert hits.distance == pytest.approx(expected, abs=NEAR) and (hits.entity == entity).all()
        assert hits.point + hits.normal * hits.distance[:, None] == pytest.approx(points, abs=1e-3)
        assert max(map(shape.distance_to, hits.point)) < 1e-3
        assert ((sr.closest_point(world, points, 1.5).entity == entity) == (hits.distance <= 1.5)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_shape_contains_the_points_inside_it(kind):
    rng, world, shape, _ = alone(kind, 0)
    points = rng.normal(size=(300, 3)) * 0.7 + shape.clouds.mean(axis=(0, 1))
    pose = shape.components[0]
    local = Rotation.from_quat(pose.rotation).inv().apply(points - pose.position) / pose.scale
    if kind == "mesh":  # By the solid angle that the triangles subtend.
        a, b, c = np.moveaxis(sr.normalize(shape.clouds - points[:, None, None]), 2, 0)
        angles = np.arctan2(sr.dot(a, sr.cross(b, c)), 1 + sr.dot(a, b) + sr.dot(b, c) + sr.dot(c, a))
        expected = abs(angles.sum(axis=1)) > 1
    elif kind == "heights":
        ground = shape.components[1].heightmap
        expected = ((local >= ground.bounds[0]) & (local <= ground.bounds[1])).all(axis=1)
        expected &= local[:, 1] < ground.height_at(local[:, 0], local[:, 2])
    else:
        expected = np.array([shape.distance_to(point) < 1e-7 for point in points])
    assert sr.contains_point(world, points).query.tolist() == np.flatnonzero(expected).tolist() != []


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations_with_replacement(KINDS, 2)))
def test_two_shapes_are_a_pair_if_they_touch(first, second):
    rng, outcomes = np.random.default_rng(3), []
    while len(outcomes) < 5 or (len(set(outcomes)) < 2 and not first == second == "plane"):
        world, figures = sr.World(), [figure(first, rng, 1.3), figure(second, rng, 1.3)]
        ids = [world.spawn(*each.components) for each in figures]
        outcomes.append(figures[0].distance_from(figures[1]) < 1e-7)
        assert sr.overlapping_pairs(world).tolist() == [ids] * int(outcomes[-1])


def test_solids_hold_what_is_wholly_inside_them_and_surfaces_do_not():
    world, rock = sr.World(), sr.SparseVoxels()
    rock[-5:5, -5:5, -5:5] = 1
    shell = sr.Triangles(trimesh.creation.box((4, 4, 4)))
    solid, room, ball = (
        world.spawn(each) for each in (sr.VoxelShape(rock), sr.MeshShape(shell), sr.Sphere())
    )
    assert sorted(sr.overlapping_pairs(world).tolist()) == [[solid, room], [solid, ball]]
    assert sr.overlap_box(world, (1, 1, 1), 0.1).entity.tolist() == [solid]
    assert sr.contains_point(world, (1, 1, 1)).entity.tolist() == [solid, room]
    assert sr.sphere_cast(world, (1, 1, 1), (1, 0, 0), 0.25, ignore=solid).distance == pytest.approx([0.75])
    world.despawn([solid, room, ball])
    floor, roof = (world.spawn(sr.Transform(position=(0, y, 0)), sr.Plane((0, -y, 0))) for y in (-1, 1))
    assert len(sr.overlapping_pairs(world)) == 0
    world.get(roof, sr.Transform).position.y = -1
    assert sr.overlapping_pairs(world).tolist() == [[floor, roof]]


def test_among_many_shapes_each_query_gives_what_the_shapes_give_one_by_one():
    (world, figures), rng = scene(1), np.random.default_rng(1)
    ids, origins = np.array(list(figures)), rng.uniform(-5, 5, (300, 3))
    ways, masks = rng.normal(size=(300, 3)), 1 << np.arange(len(figures))
    world.add(ids, sr.Layers(member=masks))
    for query, arguments in (sr.sphere_cast, (ways, 0.4, 6)), (sr.raycast, (ways, 6)), (sr.closest_point, ()):
        each = np.array([query(world, origins, *arguments, mask=mask).distance for mask in masks.tolist()]).T
        hits = query(world, origins, *arguments)
        assert hits.distance == pytest.approx(each.min(axis=1), abs=1e-5)
        assert (hits.entity == np.where(hits.distance < np.inf, ids[each.argmin(axis=1)], sr.NO_ENTITY)).all()
        order = each.argsort(axis=1, kind="stable")
        ranked = np.take_along_axis(each, order, axis=1)
        if query is sr.raycast:
            assert (sr.raycast_any(world, origins, ways, 6) == (hits.distance < np.inf)).all()
            found, is_found = sr.raycast_all(world, origins, ways, 6), ranked < np.inf
            firsts = np.unique(found.query, return_index=True)[1]
            assert found.point[firsts] == pytest.approx(hits.point[is_found[:, 0]], abs=1e-4)
            assert found.normal[firsts] == pytest.approx(hits.normal[is_found[:, 0]], abs=1e-4)
        elif query is sr.closest_point:
            assert (sr.nearest(world, origins, 4).entity == ids[order[:, :4]]).all()
            assert sr.nearest(world, origins, 20).distance[:, : len(ids)] == pytest.approx(ranked)
            found, is_found = sr.neighbours(world, origins, 2), ranked <= 2
        else:
            continue
        assert found.query.tolist() == np.nonzero(is_found)[0].tolist() and is_found[:, 1].any()
        assert found.entity.tolist() == ids[order[is_found]].tolist()
        assert found.distance == pytest.approx(ranked[is_found], abs=1e-5)


ALONG_X = {
    "raycast": lambda w, **filters: sr.raycast(w, (0, 0, 0), (1, 0, 0), **filters),
    "raycast_all": lambda w, **filters: sr.raycast_all(w, (0, 0, 0), (1, 0, 0), **filters),
    "sphere_cast": lambda w, **filters: sr.sphere_cast(w, (0, 0, 0), (1, 0, 0), 0.1, **filters),
    "capsule_cast": lambda w, **filters: sr.capsule_cast(w, (0, 0, 0), (1, 0, 0), 0.1, 0.1, **filters),
    "box_cast": lambda w, **filters: sr.box_cast(w, (0, 0, 0), (1, 0, 0), 0.1, **filters),
    "closest_point": lambda w, **filters: sr.closest_point(w, (0, 0, 0), **filters),
    "overlap_sphere": lambda w, **filters: sr.overlap_sphere(w, (0, 0, 0), 20, **filters),
    "overlap_capsule": lambda w, **filters: sr.overlap_capsule(w, (0, 0, 0), 20, 1, **filters),
    "overlap_box": lambda w, **filters: sr.overlap_box(w, (0, 0, 0), 20, **filters),
    "contains_point": lambda w, **filters: sr.contains_point(w, [(2, 0, 0), (4, 0, 0), (6, 0, 0)], **filters),
    "neighbours": lambda w, **filters: sr.neighbours(w, (0, 0, 0), 20, **filters),
    "nearest": lambda w, **filters: sr.nearest(w, (0, 0, 0), **filters),
}


@pytest.mark.parametrize("name", ALONG_X)
def test_filters_choose_what_a_query_sees(name):
    world = sr.World()
    assert set(ALONG_X[name](world).entity.flat) <= {sr.NO_ENTITY}
    world.spawn(sr.MeshShape())
    sensor, plain, other = (
        world.spawn(sr.Transform(position=(2 * at + 2, 0, 0)), sr.Capsule(), more)
        for at, more in enumerate([sr.Sensor(), sr.Surface(), sr.Layers(member=2)])
    )
    filters = {}, {"sensors": True}, {"mask": 2}, {"ignore": plain}
    for asked in world, sr.Space(world):
        assert [ALONG_X[name](asked, **each).entity.flat[0] for each in filters] == [
            plain,
            sensor,
            other,
            other,
        ]


def test_a_group_is_found_once_by_its_nearest_part():
    world = sr.World()
    owner, behind = world.spawn(sr.Group()), world.spawn(sr.Transform(position=(9, 0, 0)), sr.Box())
    parts = world.spawn_batch(
        3, sr.Transform(position=[(6, 0, 0), (2, 0, 0), (4, 0, 0)]), sr.Sphere(), sr.Parent(owner)
    )
    for found in ALONG_X["raycast_all"](world), ALONG_X["neighbours"](world), sr.nearest(world, (0, 0, 0), 2):
        assert (list(found.entity.flat), list(found.distance.flat)) == ([owner, behind], [1.5, 8.5])
    assert ALONG_X["raycast_all"](world).part.tolist() == [parts[1], behind]
    for name in "raycast", "box_cast", "closest_point":
        hits = ALONG_X[name](world)
        assert (hits.entity, hits.part, ALONG_X[name](world, ignore=owner).part) == (owner, parts[1], behind)
    assert sr.Space(world).raycast((7, 0, 0), (-1, 0, 0)).part == parts[0]


@pytest.mark.parametrize("kind", ["mesh", "heights", "voxels", "plane", "box"])
def test_flat_ground_has_no_cracks_and_one_normal(kind):
    world, slab, grid = sr.World(), sr.SparseVoxels(), np.indices((17, 1, 17)).reshape(3, -1).T
    slab[0:16, -1:0, 0:16] = 1
    square = trimesh.Trimesh([(0, 0, 0), (16, 0, 0), (0, 0, 16), (16, 0, 16)], [(0, 2, 1), (1, 2, 3)])
    shapes = {
        "mesh": sr.MeshShape(sr.Triangles(square.subdivide().subdivide().subdivide())),
        "heights": sr.HeightShape(sr.Heightmap(np.zeros((17, 17)))),
        "voxels": sr.VoxelShape(slab),
        "plane": sr.Plane(),
        "box": sr.Box((100, 1, 100), offset=(0, -1, 0)),
    }
    corner = np.array([4096, 0, -4096])
    world.spawn(sr.Transform(position=corner), shapes[kind])
    targets = grid / 2 + (4, 0, 4) + corner
    for way in (0, -1, 0), (1, -1, 1), (-3, -0.5, 2):
        for rise, cast in (
            (0, lambda *path: sr.raycast(world, *path)),
            (0.5, lambda *path: sr.sphere_cast(world, *path, 0.5)),
            (1, lambda *path: sr.capsule_cast(world, *path, 0.5, 0.5)),
            (0.5, lambda *path: sr.box_cast(world, *path, 0.5)),
        ):
            hits = cast(np.add(targets, (0, rise, 0)) - np.multiply(way, 64), way)
            assert hits.distance == pytest.approx(64 * np.linalg.norm(way), abs=2e-3)
            assert hits.normal[:, 1].min() > 0.999
    assert (sr.box_cast(world, np.add(targets, (0, 0.501, 0)), (1, 0, 0.3), 0.5).distance == np.inf).all()


def test_a_cast_crosses_a_vast_gap_between_voxels_and_sees_edits():
    world, voxels = sr.World(), sr.SparseVoxels()
    voxels.set([(-500_000, 9, 0), (100_000, 0, 0), (0, 0, 900_000)], 1)
    world.spawn(sr.VoxelShape(voxels))
    assert sr.sphere_cast(world, (0, 0.5, 0.5), (1, 0, 0), 1).distance == pytest.approx([99_999], abs=0.1)
    assert sr.closest_point(world, (0, 0.5, 0.5)).distance == pytest.approx([100_000])
    voxels[7, 0, 0] = 1
    assert sr.sphere_cast(world, (0, 0.5, 0.5), (1, 0, 0), 1).distance.tolist() == [6]


@pytest.mark.parametrize("extreme", [0, 1e-30, 1e9, 3e38])
def test_extreme_arguments_end_and_give_no_nan(extreme):
    world, size = scene(0, copies=1)[0], min(extreme, 1e9)
    for origin, way in itertools.product([(0, 9, 0), (extreme, -extreme, 0)], [(extreme, 0, 0), (-1, 1, 0)]):
        for hits in (
            sr.raycast(world, origin, way),
            sr.sphere_cast(world, origin, way, size),
            sr.box_cast(world, origin, way, size),
            sr.closest_point(world, origin),
        ):
            assert not any(np.isnan(column).any() for column in vars(hits).values())
        assert len(sr.overlap_capsule(world, origin, size, size).entity) <= len(KINDS)
        assert len(sr.contains_point(world, origin).entity) <= len(KINDS)


def test_results_have_the_same_bits_at_any_thread_count():
    points, results = np.random.default_rng(0).uniform(-5, 5, (3000, 3)), []
    for threads in 1, 2:
        world = scene(2, threads=threads)[0]
        columns = (
            *vars(sr.capsule_cast(world, points, -points, 0.2, 0.3)).values(),
            *sr.neighbours(world, points, 3),
        )
        results.append([each.tobytes() for each in columns])
    assert results[0] == results[1]


def test_too_many_findings_are_refused(monkeypatch):
    world = sr.World()
    world.spawn_batch(100, sr.Sphere())
    assert len(sr.overlap_sphere(world, np.zeros((600, 3)), 1).entity) == 60_000
    monkeypatch.setattr(results, "MOST_RESULTS", 50_000)
    with pytest.raises(sr.SerriedError, match="more than 50,000"):
        sr.overlap_sphere(world, np.zeros((600, 3)), 1)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda w: sr.sphere_cast(w, (0, 0, 0), (1, 0, 0), -1), "sphere_cast: `radii` must be from 0"),
        (lambda w: sr.box_cast(w, (0, 0, 0), (1, 0, 0), 1, rotations=(0, 0, 0, 0)), "`rotations`"),
        (lambda w: sr.capsule_cast(w, np.zeros((2, 3)), (1, 0, 0), 1, [1, 2, 3]), "`half_heights` takes"),
        (lambda w: sr.closest_point(w, (0, 0, 0), -1), "`max_distance` must be zero or more"),
        (lambda w: sr.nearest(w, (0, 0, 0), 257), "`k` must be from 1 to 256"),
        (lambda w: sr.nearest(w, (0, 0, 0), among=[int]), "one component"),
        (lambda w: sr.neighbours(w, (0, 0, 0), 1, among=sr.Box, mask=2), "give one of them"),
        (lambda w: sr.neighbours((0, 0, 0), w, 1), "takes the world first"),
    ],
)
def test_a_bad_argument_is_named(call, complaint):
    with pytest.raises(sr.SerriedError, match=complaint):
        call(sr.World())
