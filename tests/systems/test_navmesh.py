import gc
import math

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

import serried as sr
from serried.ai import NavIgnored, NavLink, NavMesh
from tests.systems.walkways import (
    PERSON,
    RADIUS,
    assert_walkable,
    block,
    clutter,
    house,
    is_blocked,
    length_of,
    ramp,
    wall_with_door,
    yard,
)

pytestmark = pytest.mark.usefixtures("spoilt_memory")
WEST, EAST = (-5, 0, 0), (5, 0, 0)


def grid_distances(world, radius, starts, goals):
    """By Dijkstra, over points 0.1 m apart with 32 moves from each."""
    side = np.arange(-115, 116) / 10
    feet = np.stack(np.broadcast_arrays(side[:, None], 0.0, side), axis=-1)
    is_open = np.pad(~is_blocked(world, feet.reshape(-1, 3), radius, above=0).reshape(feet.shape[:2]), 3)
    numbers, edges = np.arange(is_open.size).reshape(is_open.shape), []
    for move in ((x, z) for x in range(4) for z in range(-3, 4) if math.gcd(x, z) == 1):
        is_edge = is_open & np.roll(is_open, move, (0, 1))
        cost = np.full(is_edge.sum(), math.hypot(*move) / 10)
        edges.append((cost, numbers[is_edge], np.roll(numbers, move, (0, 1))[is_edge]))
    costs, a, b = map(np.concatenate, zip(*edges, strict=True))
    first, last = (numbers[tuple(np.rint(each[:, ::2].T * 10).astype(int) + 118)] for each in (starts, goals))
    return dijkstra(coo_array((costs, (a, b)), (is_open.size,) * 2), False, first)[:, last]


@pytest.mark.parametrize("seed", range(3))
def test_paths_keep_clear_and_are_as_short_as_a_fine_grid_finds(seed):
    world = clutter(seed)
    mesh, points = (
        NavMesh.bake(world),
        np.random.default_rng(seed).integers(-110, 110, (60, 3)) * (0.1, 0, 0.1),
    )
    clear = points[~is_blocked(world, points, 0.7, above=0.01)]
    starts, goals = clear[:4], clear[4:16]
    floor = world.query(sr.Box).ids().min()
    paths = [[mesh.find_path(start, goal) for goal in goals] for start in starts]
    for path in (path for row in paths for path in row if path is not None):
        assert_walkable(world, path)
    world.despawn(floor)
    lengths = np.array([[np.inf if path is None else length_of(path) for path in row] for row in paths])
    assert np.isfinite(lengths).mean() > 0.5
    assert (lengths >= grid_distances(world, RADIUS - 0.05, starts, goals) * 0.98).all()
    # The mesh may stand three cells further from a slanted wall than it has to.
    assert (lengths <= grid_distances(world, RADIUS + 0.3, starts, goals) * 1.03).all()


def test_open_ground_gives_a_straight_line_whatever_tiles_it_crosses():
    mesh = NavMesh.bake(yard(30))
    pairs = np.random.default_rng(0).integers(-4, 5, (200, 2, 3)) * (6.4, 0, 6.4)
    for pair in np.concatenate([pairs, pairs * 0.37]).astype(np.float32):
        assert mesh.find_path(*pair).tolist() == pair.tolist()


def test_a_level_plane_has_no_end():
    world = sr.World()
    world.spawn(sr.Transform((0, 2, 0)), sr.Plane())
    world.spawn(sr.Box((1, 9, 3)))
    path = NavMesh.bake(world).find_path((-900, 2, 0), (700, 2, 1))
    assert path[[0, -1]].tolist() == [[-900, 2, 0], [700, 2, 1]] and 1600 < length_of(path) < 1600.1
    assert abs(path[1, 2]) >= 3.399


def test_planes_can_be_slopes_and_walls():
    world = sr.World()
    world.spawn(sr.Plane((-0.3, 1, 0)))
    world.spawn(sr.Transform((0, 0, 4)), sr.Plane((0, 0, -1)))
    mesh = NavMesh.bake(world)
    assert mesh.find_path((-9, -2.7, 0), (9, 2.7, 3.9)) == pytest.approx(
        np.array([(-9, -2.7, 0), (9, 2.7, 3.6)]), abs=0.02
    )
    assert mesh.find_path((0, 0, 0), (0, 0, 8)) is None


def test_stairs_a_bridge_and_a_ramp_join_three_floors():
    world = house()
    mesh = NavMesh.bake(world)
    assert mesh.find_path((-6, 0, 0), (6, 0, 0)).tolist() == [[-6, 0, 0], [6, 0, 0]]  # Under the bridge.
    for goal in (-1.5, 3, 0), (8.5, 6, -8):
        for ends in ((-1.5, 0, 0), goal), (goal, (-1.5, 0, 0)):
            path = mesh.find_path(*ends)
            assert path[[0, -1]] == pytest.approx(np.array(ends), abs=1e-4) and path[:, 0].min() < -7.5
            assert_walkable(world, path, radius=0.3)


@pytest.mark.parametrize(("rise", "passes"), [(0.29, True), (0.3, True), (0.32, False)])
def test_a_ledge_is_climbed_up_to_the_step_height(rise, passes):
    block(world := yard(), (0.03, 0, -12), (12, rise, 12))
    assert (NavMesh.bake(world).find_path(WEST, (5, rise, 0)) is not None) == passes


@pytest.mark.parametrize(("rise", "passes"), [(0.28, True), (0.44, False)])
def test_a_leaning_side_does_not_make_two_steps_of_one_ledge(rise, passes):
    outline = (0.12, 0), (0.09, 0.25), (0.18, rise), (12, rise), (12, 0)
    (world := yard()).spawn(sr.Hull(sr.Polyhedron([(x, y, z) for x, y in outline for z in (-12, 12)])))
    assert (NavMesh.bake(world).find_path(WEST, (5, rise, 0)) is not None) == passes


@pytest.mark.parametrize(("slope", "passes"), [(0.3, True), (0.85, True), (0.89, False)])
def test_a_ramp_is_climbed_up_to_the_slope(slope, passes):
    block(world := yard(), (2, 0, -3), (8, 2, 3))
    ramp(world, (2 - 2 / math.tan(slope), 0, 0), (2, 2, 0))
    assert (NavMesh.bake(world).find_path((-9, 0, 0), (5, 2, 0)) is not None) == passes


@pytest.mark.parametrize(("gap", "passes"), [(1.75, False), (1.8, True)])
def test_a_beam_needs_headroom(gap, passes):
    block(world := yard(), (0, gap, -13), (0.05, gap + 0.05, 13))
    assert (NavMesh.bake(world).find_path(WEST, EAST) is not None) == passes


@pytest.mark.parametrize(("gap", "passes"), [(1.9, False), (2.2, True)])
def test_a_beam_over_a_ramp_needs_more_headroom(gap, passes):
    ramp(world := yard(), (-2, 0, 0), (2, 4, 0))
    block(world, (2, 0, -2), (6, 4, 2))
    block(world, (-0.1, 2 + gap, -3), (0, 2.1 + gap, 3))
    assert (NavMesh.bake(world).find_path(WEST, (4, 4, 0)) is not None) == passes


@pytest.mark.parametrize(("angle", "spare_cells"), [(0, 2), (0.2, 4), (0.785, 6), (1.3, 4)])
@pytest.mark.parametrize("passes", [False, True])
def test_a_door_must_be_wider_than_the_agent(angle, spare_cells, passes):
    width = 2 * RADIUS + (0.1 * spare_cells if passes else -0.02)
    world, turn = yard(8), sr.axis_angle((0, 1, 0), angle)
    for side in -1, 1:
        world.spawn(
            sr.Transform((0.03, 0, 0.04), turn), sr.Box((0.5, 3, 10), offset=(0, 0, side * (10 + width / 2)))
        )
    path = NavMesh.bake(world).find_path(sr.rotate(turn, (-4, 0, 3)), sr.rotate(turn, (4, 0, 3)))
    assert (path is not None) == passes
    if passes:
        assert_walkable(world, path)


def test_a_mesh_is_floor_and_wall_from_either_side_however_thin():
    world, quad = sr.World(), [(0, 1, 2), (0, 2, 3)]
    world.spawn(sr.MeshShape(sr.Triangles([(-9, 0, -9), (9, 0, -9), (9, 0, 9), (-9, 0, 9)], quad)))
    wall = sr.Triangles([(0, 0, -1), (0, 0, 1), (0, 1, 1), (0, 1, -1)], quad)
    world.spawn(sr.Transform(scale=(1, 3, -4)), sr.MeshShape(wall))
    path = NavMesh.bake(world).find_path(WEST, EAST)
    assert_walkable(world, path)
    assert length_of(path) == pytest.approx(2 * math.hypot(5, 4.4), rel=0.04)


def test_a_path_lies_on_hills_and_follows_their_edits():
    world, (z, x) = sr.World(), np.indices((41, 41))
    hills = sr.Heightmap(np.sin(x / 3) + np.cos(z / 4))
    world.spawn(sr.Transform((-20, 0, -20)), sr.HeightShape(hills))
    mesh, ends = NavMesh.bake(world), [(x - 20, hills.height_at(x, 20), 0) for x in (3, 37)]
    path = mesh.find_path(*ends)
    assert np.abs(path[:, 2]).max() == 0 and len(path) > 3
    assert path[:, 1] == pytest.approx(hills.height_at(path[:, 0] + 20, 20), abs=0.04)
    snapshot, hills[15:26, 20] = world.snapshot(), 9
    around = mesh.find_path(*ends)
    assert np.abs(around[:, 2]).max() > 5.5
    assert_walkable(world, around, radius=0.3)
    world.restore(snapshot)
    assert mesh.find_path(*ends).tolist() == path.tolist()


def test_voxels_can_be_dug_through():
    world, voxels = sr.World(), sr.SparseVoxels(sr.VoxelKinds(colors=["#888"]))
    voxels[0:20, 0:1, 0:9] = voxels[10:11, 1:5, 0:9] = 1
    world.spawn(sr.Transform((0, -1, 0), sr.axis_angle((0, 1, 0), math.pi / 2)), sr.VoxelShape(voxels))
    mesh, ends = NavMesh.bake(world), ((2, 0, -2), (2, 0, -18))
    assert mesh.find_path(*ends) is None
    voxels[10:11, 1:2, 5:7] = 0
    assert mesh.find_path(*ends) is None
    voxels[10:11, 2:3, 5:7] = 0
    assert_walkable(world, mesh.find_path(*ends))


@pytest.mark.parametrize(
    "extra", [sr.Sensor(), sr.Body(), sr.Velocity(), NavIgnored(), sr.Layers(member=2), sr.Character()]
)
def test_only_static_solid_shapes_in_the_mask_are_baked(extra):
    wall = block(world := yard(), (0, 0, -13), (1, 3, 13))
    mesh = NavMesh.bake(world, mask=1)
    assert mesh.find_path(WEST, EAST) is None
    world.add(wall, extra)
    assert len(mesh.find_path(WEST, EAST)) == 2


def test_ends_just_off_the_mesh_are_moved_onto_it_on_their_own_side():
    block(world := yard(), (0, 0, -6), (0.2, 3, 6))
    world.spawn(sr.Transform((-0.45, 0, 0)), PERSON, sr.Character())
    mesh = NavMesh.bake(world)
    path = mesh.find_path((-0.05, 0.9, 0), (0.25, -0.2, 0))
    assert path[[0, -1]] == pytest.approx(np.array([(-0.4, 0, 0), (0.6, 0, 0)]), abs=1e-3)
    for far in (15, 0, 0), (5, 4, 0), (5, -3, 0), (3e38, 0, -3e38):
        assert mesh.find_path(WEST, far) is None and mesh.find_path(far, WEST) is None
    assert np.isnan(mesh.nearest([(5, 1, 0), (15, 0, 0)])).tolist() == [[False] * 3, [True] * 3]
    assert mesh.nearest((5, 1, 0)).tolist() == [5, 0, 0]
    assert NavMesh.bake(sr.World()).find_path(WEST, EAST) is None


def test_bounds_cut_the_mesh_short():
    corners = NavMesh.bake(house(), bounds=((-5, -1, -4), (6, 1, 3))).polygons().reshape(-1, 3)
    assert [corners.min(axis=0), corners.max(axis=0)] == pytest.approx(np.array([(-5, 0, -4), (6, 0, 3)]))


def test_links_are_taken_by_their_direction_their_cost_and_whether_they_are_open():
    block(world := yard(), (0, 0, -13), (1, 3, 13))
    mesh = NavMesh.bake(world)
    near = world.spawn(NavLink((-1, 0, 1), (2, 0, 1), both_ways=False))
    assert mesh.find_path(WEST, EAST).tolist() == [[-5, 0, 0], [-1, 0, 1], [2, 0, 1], [5, 0, 0]]
    assert mesh.find_path(EAST, WEST) is None
    far = world.spawn(NavLink((-1, 0, 8), (2, 0, 8)))
    assert mesh.find_path(WEST, EAST)[1, 2] == 1 and mesh.find_path(EAST, WEST)[1].tolist() == [2, 0, 8]
    world.get(near, NavLink).cost = 30
    assert mesh.find_path(WEST, EAST)[1, 2] == 8
    world.get(far, NavLink).open = False
    assert mesh.find_path(WEST, EAST)[1, 2] == 1
    world.despawn(near)
    assert mesh.find_path(WEST, EAST) is None


@pytest.mark.parametrize("has_physics", [False, True])
def test_a_mesh_that_has_followed_changes_is_the_one_that_a_fresh_bake_gives(has_physics):
    world, random = clutter(5, count=10, half=7), np.random.default_rng(1)
    if has_physics:
        world.install(sr.Physics())
    parent = world.spawn(sr.Transform())
    world.spawn(sr.Transform((2, 0, 0)), sr.Sphere(1), sr.Parent(parent))
    mesh, start, seen = NavMesh.bake(world), world.snapshot(), set()
    for turn in range(24):
        place, chosen = random.uniform(-9, 9, 3) * (1, 0, 1), int(random.choice(world.query(sr.Box).ids()))
        match turn % 8:
            case 0:
                world.spawn(sr.Transform(place * 2), sr.Box())
            case 1:
                world.get(chosen, sr.Transform).position += place / 4
            case 2:
                for transform, _ in world.query(sr.Transform, sr.Cylinder):
                    transform.position[0] = place / 2
            case 3:
                world.get(parent, sr.Transform).position = place / 2
            case 4:
                world.get(chosen, sr.Box).half_extents.x += 1
            case 5:
                world.disable(chosen, sr.Box)
            case 6:
                world.despawn(chosen)
            case 7:
                world.restore(start)
        if turn % 3:
            world.step()
        twin = sr.World()
        if has_physics:
            twin.install(sr.Physics())
        twin.restore(world.snapshot())
        assert mesh.polygons().tobytes() == NavMesh.bake(twin).polygons().tobytes()
        seen.add(mesh.polygons().tobytes())
    assert len(seen) > 16


def test_only_the_tiles_that_a_change_touches_are_baked_again():
    wall_with_door(world := yard(30))
    mesh, snapshot = NavMesh.bake(world), world.snapshot()
    before = mesh._home.bakes
    world.restore(snapshot)
    world.spawn(sr.Sphere(), sr.Body())
    mesh.polygons()
    assert mesh._home.bakes == before == 100
    block(world, (9, 0, 9), (10, 1, 10))
    mesh.polygons()
    assert mesh._home.bakes == before + 1


def test_a_mesh_outlives_its_world_and_takes_a_new_size():
    wall_with_door(world := yard())
    mesh = NavMesh.bake(world)
    mesh.radius = 0.7
    assert mesh.find_path(WEST, EAST) is None
    mesh.radius = 0.3
    assert len(mesh.find_path(WEST, EAST)) == 2
    del world
    gc.collect()
    assert mesh._home.world() is None and len(mesh.find_path(WEST, EAST)) == 2


def test_bad_arguments_are_refused_and_a_refusal_loses_nothing():
    world = yard()
    for bad in {"radius": -1}, {"height": 0}, {"max_slope": 50}, {"cell": 1e-4}, {"bounds": (EAST, WEST)}:
        with pytest.raises(sr.SerriedError, match=next(iter(bad))):
            NavMesh.bake(world, **bad)
    with pytest.raises(sr.SerriedError, match="follow"):
        NavMesh().find_path(WEST, EAST)
    mesh = NavMesh.bake(world)
    with pytest.raises(sr.SerriedError, match="an end of a path"):
        mesh.find_path((math.nan, 0, 0), EAST)
    stray = world.spawn(sr.Transform((1e5, 0, 1e5)), sr.Box())
    for _ in range(2):
        with pytest.raises(sr.SerriedError, match="smaller `bounds`"):
            mesh.find_path(WEST, EAST)
    world.despawn(stray)
    assert len(mesh.find_path(WEST, EAST)) == 2
