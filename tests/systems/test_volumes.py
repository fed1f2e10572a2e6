import functools
import itertools

import numpy as np
import pytest
from PIL import Image

import serried as sr


@sr.component
class Holds:
    volume: sr.Volume | None = None


def contents(voxels):
    points, ids = voxels.items()
    return dict(zip(map(tuple, points.tolist()), ids.tolist(), strict=True))


@pytest.mark.parametrize("centre", [0, -1_000_000_003])
def test_the_sparse_tree_agrees_with_a_dict(centre):
    rng, tree, model = np.random.default_rng(1), sr.SparseVoxels(), {}
    for _ in range(120):
        low = rng.integers(-20, 20, 3) + centre
        if rng.random() < 0.5:
            points = low + rng.integers(-12, 12, (60, 3))
            ids = rng.integers(0, 256, 60) * (rng.random(60) < 0.5)
            tree.set(points, ids)
        else:
            shape = rng.integers(0, 18, 3)
            block = rng.integers(0, 3, shape) * (rng.random() < 0.3)
            where = tuple(slice(a, a + n) for a, n in zip(low, shape, strict=True))
            tree[where] = block if block.any() else 0
            assert np.array_equal(tree[where], block)
            points, ids = low + np.argwhere(block >= 0), block.reshape(-1)
        model.update(zip(map(tuple, points.tolist()), ids.tolist(), strict=True))
        for point in map(tuple, (points[:3] + 1).tolist()):
            assert tree[point] == model.get(point, 0)
            tree[point] = model[point] = int(rng.integers(2))
        asked = rng.integers(-30, 30, (40, 3)) + centre
        assert tree.get(asked).tolist() == [model.get(tuple(each), 0) for each in asked.tolist()]
    assert contents(tree) == {point: each for point, each in model.items() if each}
    assert len(tree._blocks) == len({tuple(c // 8 for c in point) for point in contents(tree)})
    tree.set(tree.items()[0], 0)
    assert tree.count == len(tree._blocks) == 0


def test_coordinates_round_down():
    tree = sr.SparseVoxels()
    tree[-1e-20, -0.5, 15.999] = 7
    assert contents(tree) == {(-1, -1, 15): 7} and tree.get((-1e-20, -1, 15)) == tree[-0.1, -0.9, 15] == 7


@pytest.mark.parametrize(
    "attempt",
    [
        lambda v: v.set((0, 0, 0), 256),
        lambda v: v.set((0, 0, 0), 1.5),
        lambda v: v.set([(0, 0, 0)] * 2, [1, 2, 3]),
        lambda v: v.set([(0, 0, 0), (0, np.nan, 0)], 1),
        lambda v: v.set((2**31, 0, 0), 1),
        lambda v: v.__setitem__(np.s_[:, 0, 0], 1),
        lambda v: v.__setitem__(np.s_[0:9999, 0:9999, 0:9999], 1),
        lambda v: v[0, 0],
        lambda v: v.set((0, 0, 0), [[1], [1, 2]]),
        lambda v: v.raycast((0, 0, 0), (np.inf, 0, 0)),
        lambda v: v.raycast(np.zeros((2, 3)), np.ones((3, 3))),
        lambda v: setattr(v, "kinds", sr.VoxelKinds()),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(attempt):
    tree = sr.SparseVoxels()
    with pytest.raises(sr.SerriedError):
        attempt(tree)
    assert tree.count == 0


@pytest.mark.parametrize("centre", [0, -50_000_000])
def test_voxel_rays_agree_with_brute_force(centre):
    rng, tree = np.random.default_rng(2), sr.SparseVoxels(sr.VoxelKinds(non_solid=[3]))
    clumps = rng.integers(-30, 30, (12, 1, 3)) + rng.integers(-3, 3, (12, 60, 3)) + centre
    tree.set(clumps.reshape(-1, 3), rng.integers(1, 4, 720))
    origins = rng.uniform(-45, 45, (900, 3)) + centre
    ways = clumps.reshape(-1, 3)[rng.integers(0, 720, 900)] + rng.normal(size=(900, 3)) - origins
    origins[:200, :2] += ways[:200, :2]
    ways[:200, :2] = 0
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    for solid_only in True, False:
        points, ids = tree.items()
        points = points[(ids != 3) | (not solid_only)]
        with np.errstate(divide="ignore"):
            a, b = ((points + side - origins[:, None]) / ways[:, None] for side in (0, 1))
        enter, leave = np.minimum(a, b).max(axis=2).clip(0), np.maximum(a, b).min(axis=2)
        distances = np.where((enter <= leave) & (enter <= 60), enter, np.inf)
        hits = tree.raycast(origins, ways, 60, solid_only=solid_only)
        met = np.isfinite(hits.distance)
        assert 300 < met.sum() < 880 and np.allclose(hits.distance, distances.min(axis=1), atol=1e-6)
        assert np.array_equal(hits.voxel[met], points[distances.argmin(axis=1)][met])
        assert np.array_equal(hits.id, tree.get(hits.voxel) * met)
        assert (np.abs(hits.point - hits.voxel - 0.5)[met] < 0.5 + 1e-6).all()
        assert not hits.point[~met].any()
        met &= hits.distance > 0
        before = origins[met] + ways[met] * (hits.distance[met, None] - 1e-5)
        assert np.array_equal(np.floor(before), (hits.voxel + hits.normal)[met])


def test_rays_from_inside_of_no_length_and_along_faces():
    tree = sr.SparseVoxels()
    assert tree.raycast((0, 0, 0), (1, 0, 0), np.inf).distance == np.inf
    tree[0:8, 0:8, 0:8] = 1
    inside = tree.raycast((1.5, 1.5, 1.5), (0, 0, 0))
    assert inside.distance == 0 and not inside.normal.any()
    assert tree.raycast((1, 9, 1), (0, 0, 0), np.inf).distance == np.inf
    assert tree.raycast([(-2, 0, 0), (-2, 8, 0)], (1, 0, 0)).distance.tolist() == [2, np.inf]
    assert tree.raycast((3, 8, 3), (0, -1, 0)).normal.tolist() == [0, 1, 0]


@pytest.mark.parametrize("size", [(64, 64), (48, 24), (96, 16), (48, 16 * 256)])
def test_a_tilesheet_of_another_size_says_what_was_expected(size, tmp_path):
    Image.new("RGB", size).save(tmp_path / "tiles.png")
    with pytest.raises(sr.SerriedError, match=rf"tiles.png is {size[0]} x {size[1]} .* 48 or 96"):
        sr.VoxelKinds(tmp_path / "tiles.png")


def test_heights_and_rays_agree_with_the_triangles():
    rng = np.random.default_rng(3)
    ground = sr.Heightmap(rng.uniform(-2, 2, (7, 9)), spacing=1.5)
    corners = [
        [((x + i) * 1.5, ground.heights[z + j, x + i], (z + j) * 1.5) for i, j in half]
        for x, z in itertools.product(range(8), range(6))
        for half in ([(0, 0), (0, 1), (1, 0)], [(1, 1), (1, 0), (0, 1)])
    ]
    a, b, c = np.array(corners, np.float64).transpose(1, 0, 2)
    origins = rng.uniform((-4, -4, -4), (16, 6, 13), (600, 3))
    ways = rng.uniform((0, -2, 0), (12, 2, 9), (600, 3)) - origins
    ways[:100] = 0, -1, 0
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    systems = np.stack(np.broadcast_arrays(-ways[:, None], b - a, c - a), axis=-1)
    t, u, v = np.linalg.solve(systems, (origins[:, None] - a)[..., None])[..., 0].transpose(2, 0, 1)
    distances = np.where((t >= 0) & (u >= 0) & (v >= 0) & (u + v <= 1), t, np.inf)
    hits = ground.raycast(origins, ways)
    met = np.isfinite(hits.distance)
    assert met.sum() > 300 and np.allclose(hits.distance, distances.min(axis=1))
    normals = sr.normalize(np.cross(b - a, c - a))[distances.argmin(axis=1)][met]
    x, y, z = hits.point[met].T
    assert np.allclose(hits.normal[met], normals, atol=1e-5) and np.allclose(ground.height_at(x, z), y)
    assert np.allclose(ground.normal_at(x, z), normals, atol=1e-5)
    on_samples = np.indices((9, 1, 7)).reshape(3, -1).T * 1.5 + (0, 5, 0)
    assert np.allclose(ground.raycast(on_samples, (0, -1, 0)).point[:, 1], ground.heights.T.reshape(-1))


def test_a_heightmaps_bounds_follow_edits_both_ways():
    rng, ground = np.random.default_rng(5), sr.Heightmap(np.zeros((3, 3)))
    for _ in range(200):
        where = tuple(rng.integers(0, 3, (2, 2))) if rng.random() < 0.5 else tuple(rng.integers(0, 3, 2))
        ground[where] = rng.integers(-9, 10, np.shape(where[0]))
        assert ground.bounds[:, 1].tolist() == [ground.heights.min(), ground.heights.max()]


def test_a_tilesheet_of_sixteen_bits_is_scaled_and_not_clipped(tmp_path):
    Image.fromarray(np.full((16, 48), 257 * 100, np.uint16)).save(tmp_path / "tiles.png")
    assert sr.VoxelKinds(tmp_path / "tiles.png").tilesheet[0, 0].tolist() == [100, 100, 100, 255]


@pytest.mark.parametrize("bits", [8, 16])
def test_a_heightmap_goes_to_an_image_and_back(bits, tmp_path):
    ground = sr.Heightmap(np.random.default_rng(4).uniform(-5, 20, (5, 8)))
    low, high = ground.save_image(tmp_path / "ground.png", bits=bits)
    again = sr.Heightmap.from_image(tmp_path / "ground.png", low, high)
    assert np.abs(again.heights - ground.heights).max() <= 25 / 2**bits
    (tmp_path / "cut.png").write_bytes((tmp_path / "ground.png").read_bytes()[:60])
    with pytest.raises(sr.SerriedError, match=r"cut\.png: .*damaged"):
        sr.Heightmap.from_image(tmp_path / "cut.png")


def test_sculpting_is_local_and_bad_heights_are_refused():
    ground = sr.Heightmap(np.zeros((9, 9)), spacing=2)
    ground.sculpt(4, 8, radius=3, amount=5)
    ground.sculpt(-100, 500, radius=3, amount=5)
    assert ground.heights[4, 2] == ground.bounds[1, 1] == 5 and np.count_nonzero(ground.heights) == 9
    ground[0, 0] = -1
    for where, value in ((0, 0), np.nan), ((9, 0), 1), (0, [1, 2]):
        with pytest.raises(sr.SerriedError):
            ground[where] = value
    assert ground.height_at(-50, -50) == -1


def test_edits_are_in_snapshots_saves_and_the_hash(tmp_path):
    world, tree, ground = sr.World(), sr.SparseVoxels(sr.VoxelKinds(non_solid=[2])), sr.Heightmap(np.eye(3))
    ids = [world.spawn(Holds(each)) for each in (tree, ground)]
    tree[-9:3, 0, 0] = 2
    before, snapshot, hashes = contents(tree), world.snapshot(), [world.state_hash()]
    world.save(tmp_path / "world.save")
    tree[-9:0, 0, 0], tree[50, 0, 0] = 0, 1
    hashes.append(world.state_hash())
    ground[1, 1] = 9
    assert len({*hashes, world.state_hash()}) == 3
    world.restore(snapshot)
    assert contents(tree) == before and ground.heights[1, 1] == 1 and world.state_hash() == hashes[0]
    other = sr.World()
    other.load(tmp_path / "world.save")
    loaded = other.get(ids[0], Holds).volume
    assert (
        contents(loaded) == before and list(loaded.kinds.non_solid) == [2] and other.state_hash() == hashes[0]
    )


def test_every_way_to_cast_a_ray_takes_the_same_arguments_and_is_false_on_a_miss():
    world, voxels = sr.World(), sr.SparseVoxels()
    world.spawn(sr.Transform((0.5, 0.5, 0.5)), sr.Box(0.5))
    voxels[0, 0, 0] = 1
    many = [functools.partial(sr.raycast, world), sr.Heightmap(np.ones((2, 2))).raycast, voxels.raycast]
    one = [sr.Space(world).raycast, sr.BoxMask(0.5, (0.5, 0.5, 0.5)).intersect_ray]
    origin, down = (0.5, 4, 0.5), (0, -2, 0)
    for cast in *many, *one:
        assert cast(origin, down) and cast(origin, down, 3.1) and cast(origin, down, max_distance=3.1)
        assert not (cast(origin, down, 2.9) or cast(origin, (0, 1, 0)))
        with pytest.raises(sr.SerriedError, match="max_distance"):
            cast(origin, down, -1)
    for cast in many:
        hits = cast(origin, down, [2.9, 3.1])
        assert hits.distance.tolist() == [np.inf, 3] and hits.point.tolist() == [[0, 0, 0], [0.5, 1, 0.5]]
        assert hits.normal.tolist() == [[0, 0, 0], [0, 1, 0]]
    assert not (sr.overlap_sphere(world, origin, 1) or sr.raycast_all(world, origin, down, 1))
