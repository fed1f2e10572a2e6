"""The contact of every pair of shapes, against a float64 reference."""

import itertools

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import serried as sr
from tests.systems.convex_oracle import CONVEX, SIGNS, gap, gap_between, overlap_along, random_shape
from tests.systems.stage import DT, physics_world

PAIRS = [*itertools.combinations_with_replacement(CONVEX, 2), *(("triangle", kind) for kind in CONVEX)]
TOLERANCE = 4e-4
COUNT = 40


def place_of(case):
    return np.array([case % 4, case // 4 % 4, case // 16]) * 12.0 - 18


def measured(cases, reverse=False):
    """For each two shapes: the depth, the normal from the first and the point, or None if they are apart."""
    world, ids = physics_world((0, 0, 0)), []
    for case, pair in enumerate(cases):
        spawned = [
            each.moved(place_of(case)).spawn(world, *[sr.Body()] * (type(each.component) is not sr.MeshShape))
            for each in pair[:: -1 if reverse else 1]
        ]
        ids.append(spawned[0])
    world.step(DT)
    found = sr.contacts(world)
    rows = {entity: row for row, entity in enumerate(found.a.tolist())}
    sign = -1 if reverse else 1
    return [
        None
        if row is None
        else (found.depth[row], sign * found.normal[row].astype(float), found.point[row] - place_of(case))
        for case, row in enumerate(map(rows.get, ids))
    ]


def random_cases(kinds, seed, is_degenerate=False):
    rng = np.random.default_rng([seed, *map(len, kinds)])
    offsets = (
        rng.integers(-3, 4, (COUNT, 3)) * rng.integers(0, 2, (COUNT, 3)) * 0.25
        if is_degenerate
        else rng.normal(size=(COUNT, 3)) * 0.6
    )
    a, b = ([random_shape(kind, rng, is_degenerate) for _ in offsets] for kind in kinds)
    return [(one, other.moved(offset)) for one, other, offset in zip(a, b, offsets, strict=True)]


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_overlap_depth_and_normal_agree_with_the_reference_from_either_side(kinds):
    cases, overlaps = random_cases(kinds, 1), 0
    for (a, b), found, reversed_ in zip(cases, measured(cases), measured(cases, reverse=True), strict=True):
        expected = gap(a, b)
        if abs(expected) < TOLERANCE:
            continue
        assert (found is not None) == (reversed_ is not None) == (expected < 0)
        if found:
            (depth, normal, point), overlaps = found, overlaps + 1
            assert depth == pytest.approx(-expected, abs=TOLERANCE) == reversed_[0]
            assert overlap_along(a, b, normal) == pytest.approx(depth, abs=TOLERANCE)
            assert overlap_along(a, b, reversed_[1]) == pytest.approx(depth, abs=TOLERANCE)
            for shape in a, b:
                assert gap_between(shape.points, point[None], shape.radius) < depth + 0.001
    assert 5 <= overlaps < COUNT


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_moving_apart_by_the_depth_separates_and_a_little_less_does_not(kinds):
    cases = random_cases(kinds, 2)
    met = [
        (a, b, *found[:2])
        for (a, b), found in zip(cases, measured(cases), strict=True)
        if found and found[0] > 0.01
    ]
    parted = measured([(a, b.moved(normal * (depth + 0.001))) for a, b, depth, normal in met])
    touching = measured([(a, b.moved(normal * (depth - 0.002))) for a, b, depth, normal in met])
    assert len(met) >= 8 and parted == [None] * len(met)
    assert [each and each[0] for each in touching] == pytest.approx([0.002] * len(met), abs=2 * TOLERANCE)


@pytest.mark.parametrize("kinds", [each for each in PAIRS if "aligned" not in each], ids="-".join)
def test_a_rigid_motion_changes_no_contact(kinds):
    cases, turn = random_cases(kinds, 3), Rotation.from_rotvec((0.4, -1.1, 2.0))
    carried = measured([(a.moved((300, -200, 100), turn), b.moved((300, -200, 100), turn)) for a, b in cases])
    for (a, b), before, after in zip(cases, measured(cases), carried, strict=True):
        assert (after[0] if after else 0) == pytest.approx(before[0] if before else 0, abs=TOLERANCE)
        if before and after:
            assert overlap_along(a, b, turn.inv().apply(after[1])) == pytest.approx(
                before[0], abs=2 * TOLERANCE
            )


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_flat_parallel_and_coincident_shapes_get_a_way_out(kinds):
    cases = random_cases(kinds, 4, is_degenerate=True)
    for (a, b), found in zip(cases, measured(cases), strict=True):
        expected, is_level = gap(a, b), b.position[2] == 0
        assert found is None or expected < TOLERANCE or is_level
        if expected < -TOLERANCE:
            depth, normal, point = found
            assert np.linalg.norm(normal) == pytest.approx(1, abs=1e-4) and np.isfinite(point).all()
            assert overlap_along(a, b, normal) == pytest.approx(depth, abs=TOLERANCE)
            # Shapes that are level in z part within their plane, which may be the longer way.
            assert is_level or depth == pytest.approx(-expected, abs=TOLERANCE)


@pytest.mark.parametrize("kind", CONVEX)
def test_a_plane_meets_the_lowest_point(kind):
    rng = np.random.default_rng(5)
    world, turn, scale = physics_world((0, 0, 0)), Rotation.random(rng=rng), np.array([1, -2, 3])
    world.spawn(sr.Transform((1, 2, 3), turn.as_quat(), scale), sr.Plane((1, 1, 0)))
    normal = turn.apply(sr.normalize(np.array([1.0, 1, 0]) / scale))
    along = sr.normalize(np.cross(normal, (1, 0, 0)))
    shapes = [
        random_shape(kind, rng).moved((1, 2, 3) + along * 6 * at + normal * rng.uniform(-3, 2))
        for at in range(COUNT)
    ]
    ids = np.array([shape.spawn(world, sr.Body()) for shape in shapes])
    depths = np.array([shape.radius - ((shape.points - (1, 2, 3)) @ normal).min() for shape in shapes])
    world.step(DT)
    found = sr.contacts(world)
    assert found.b.tolist() == ids[depths > 0].tolist() and 5 < len(found) < COUNT
    assert found.depth == pytest.approx(depths[depths > 0], abs=TOLERANCE)
    assert found.normal == pytest.approx(np.tile(normal, (len(found), 1)), abs=1e-5)


def rough_ground(sort, rng):
    """The component, and the convex pieces of its solid, in its own frame."""
    if sort == "voxels":
        voxels, heights = sr.SparseVoxels(), rng.integers(1, 3, (6, 6))
        for (x, z), height in np.ndenumerate(heights):
            voxels[x : x + 1, -1:height, z : z + 1] = 1
        cells = [(x, y, z) for (x, z), height in np.ndenumerate(heights) for y in range(height)]
        return sr.VoxelShape(voxels), [np.add(cell, (SIGNS + 1) / 2) for cell in cells]
    heights = rng.uniform(1, 1.6, (7, 7))
    corners = (((0, 0), (0, 1), (1, 0)), ((1, 1), (1, 0), (0, 1)))
    triangles = np.array(
        [
            [(x + i, heights[z + k, x + i], z + k) for i, k in each]
            for x, z in np.ndindex(6, 6)
            for each in corners
        ]
    )
    if sort == "heights":
        return sr.HeightShape(sr.Heightmap(heights)), triangles
    return sr.MeshShape(sr.Triangles(triangles.reshape(-1, 3), np.arange(216).reshape(-1, 3))), triangles


@pytest.mark.parametrize("sort", ["mesh", "heights", "voxels"])
@pytest.mark.parametrize("kind", ["sphere", "capsule", "box", "hull", "cylinder"])
def test_scenery_is_met_where_its_nearest_piece_is(sort, kind):
    """Each shape is lowered to within a centimetre of the ground, which is turned, scaled and mirrored."""
    rng = np.random.default_rng(6)
    (component, pieces), turn, scale = (
        rough_ground(sort, rng),
        Rotation.random(rng=rng),
        np.array([-1.5, 0.8, 1.2]),
    )
    world, pieces, expected = physics_world((0, 0, 0)), [turn.apply(each * scale) for each in pieces], {}
    middles = np.array([each.mean(axis=0) for each in pieces])
    world.spawn(sr.Transform((0, 0, 0), turn.as_quat(), scale), component, sr.Layers(member=1))

    def clearance(shape):
        near = np.linalg.norm(middles - shape.position, axis=1).argsort()[:14]
        return min(gap_between(pieces[at], shape.points, shape.radius) for at in near)

    for _ in range(6):
        shape = random_shape(kind, rng).moved(turn.apply((rng.uniform(2, 4), 5, rng.uniform(2, 4)) * scale))
        wanted = rng.choice([-0.008, -0.008, 0.008])
        for _ in range(12):
            if abs((left := clearance(shape)) - wanted) < 0.002:
                break
            shape = shape.moved(turn.apply((0, wanted - left, 0)))
        else:
            continue
        expected[shape.spawn(world, sr.Body(), sr.Layers(member=2, mask=1))] = -left
    world.step(DT)
    found = sr.contacts(world)
    overlapping = {entity: depth for entity, depth in expected.items() if depth > 0}
    assert overlapping and dict(zip(found.b.tolist(), found.depth.tolist(), strict=True)) == pytest.approx(
        overlapping, abs=0.001
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_polyhedron_is_the_hull_that_qhull_finds(seed):
    rng = np.random.default_rng(seed)
    points = np.vstack([rng.normal(size=(60, 3)), rng.integers(-2, 3, (200, 3))])[60 * (seed % 2) :] + 100
    made, expected = sr.Polyhedron(points), ConvexHull(points.astype(np.float32))
    assert made.volume == pytest.approx(expected.volume, rel=1e-5)
    assert sorted(made.corners.tolist()) == sorted(expected.points[expected.vertices].tolist())


def test_a_polyhedron_of_too_many_corners_keeps_its_bulk():
    ball = sr.Polyhedron(sr.normalize(np.random.default_rng(0).normal(size=(20_000, 3))))
    assert len(ball.corners) == 64 and 0.88 < ball.volume / (4 / 3 * np.pi) < 1


@pytest.mark.parametrize(
    ("points", "complaint"),
    [
        (np.eye(3), "at least 4"),
        (np.ones((9, 3)), "at one point"),
        (np.arange(9)[:, None] * (1, 2, 3), "on one line"),
        (SIGNS @ [(1, 2, 3), (0, 1, 1), (1, 3, 4)], "in one plane"),
        (SIGNS * (1, np.nan, 1), "nan in row 0"),
        (SIGNS[:, :2], "shape"),
        (SIGNS * 1e20, "farthest"),
    ],
)
def test_a_degenerate_hull_is_refused(points, complaint):
    with pytest.raises(
        sr.SerriedError, match=f"Polyhedron.points.*{complaint}|{complaint}.*Polyhedron.points"
    ):
        sr.Polyhedron(points)


def test_a_mesh_with_nan_is_refused():
    with pytest.raises(sr.SerriedError, match=r"Triangles.*nan"):
        sr.Triangles([(0, 0, 0), (1, 0, 0), (0, np.nan, 1)], [(0, 1, 2)])


@pytest.mark.parametrize(
    ("components", "complaint"),
    [
        ((sr.Plane(), sr.Body()), "a Plane cannot be part of a dynamic body"),
        ((sr.VoxelShape(), sr.Body()), "a VoxelShape cannot be part of a dynamic body"),
        ((sr.Plane((0, 0, 0)),), "Plane.normal must not be zero"),
    ],
)
def test_scenery_that_cannot_be_is_refused_by_name(components, complaint):
    world = physics_world()
    entity = world.spawn(*components)
    with pytest.raises(sr.SerriedError, match=f"{sr.entity_name(entity)}: {complaint}"):
        world.step(DT)


def test_a_shape_with_no_asset_is_no_shape():
    world = physics_world((0, 0, 0))
    world.spawn(sr.MeshShape(), sr.HeightShape(), sr.VoxelShape(sr.SparseVoxels()))
    world.spawn(sr.Hull(), sr.Body())
    world.spawn(sr.Box(), sr.Body())
    world.step(DT)
    assert len(sr.contacts(world)) == 0
