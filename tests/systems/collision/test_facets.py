"""The pieces that queries and contacts are made from: cores' distances, and the facets of scenery."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import serried as sr
from serried.kernels.kernel import kernel
from serried.kernels.primitives import scratch, walking
from serried.kernels.records import KernelArguments, span
from serried.kernels.scalars import i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import Convex, set_cloud
from serried.systems.collision.geometry.gjk import Gap, measure_cores
from serried.systems.collision.geometry.triangles import Triangle, TriangleWalk
from serried.systems.collision.shapes import heightmap, mesh, voxels
from tests.systems.pieces import CUBE, between


class Clouds(KernelArguments):
    a = span(Vec3)
    b = span(Vec3)
    gaps = span(Gap)


@kernel
def measure(clouds: Clouds, begin: int, end: int) -> None:
    both, zero, unturned = scratch(Convex, 2), Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0)
    set_cloud(both[0], zero, unturned, zero + 1.0, clouds.a)
    set_cloud(both[1], zero, unturned, zero + 1.0, clouds.b)
    measure_cores(both[0], both[1], clouds.gaps[0])


@pytest.mark.parametrize("family", ["clouds", "lattice", "floor"])
def test_the_distance_between_cores_agrees_with_least_squares(family):
    rng, overlaps = np.random.default_rng(1), 0
    for _ in range(600):
        sizes = rng.choice([1, 2, 3, 4, 12], 2)
        if family == "clouds":
            a, b = (rng.normal(size=(size, 3)) + rng.normal(size=3) for size in sizes)
        elif family == "lattice":  # Parallel, coplanar and coincident features.
            a, b = (rng.integers(0, 3, (size, 3)) + rng.integers(0, 2, 3) for size in sizes)
        else:
            a, b = Rotation.random(rng=rng).apply(CUBE * 0.5), CUBE * (100, 1, 100)
            b += (rng.uniform(-101, 101), a[:, 1].min() - 1 - rng.choice([-0.01, 0.001, 0.3]), 30)
        a, b, gaps = np.float32(a).copy(), np.float32(b).copy(), np.zeros(1, Gap.dtype)
        measure(Clouds(a=a, b=b, gaps=gaps), end=0)
        expected, gap = between(a, b), gaps[0]
        assert gap["distance"] == pytest.approx(np.linalg.norm(expected), abs=1e-4)
        overlaps += gap["distance"] == 0
        if gap["distance"] > 5e-4:
            assert gap["normal"] == pytest.approx(expected / np.linalg.norm(expected), abs=5e-3)
            assert np.linalg.norm(between(a, gap["point_a"][None])) < 1e-4
            assert np.linalg.norm(between(b, gap["point_b"][None])) < 1e-3
    assert 30 < overlaps < 500


class Listing(KernelArguments):
    scenery: i64
    position: Vec3
    rotation: Quat
    scale: Vec3
    reach: Vec3
    found = span(Triangle)


@kernel
def list_all(job: Listing, begin: int, end: int) -> int:
    count = 0
    for facet in walking(TriangleWalk, job.scenery, job.position, job.rotation, job.scale, job.reach):
        copy, count = job.found[count], count + 1
        copy.normal, copy.count = facet.normal, facet.count
        for at in range(4):
            copy.corners[at] = facet.corners[at]
    return count


def facets(asset, position=(0, 0, 0), rotation=(0, 0, 0, 1), scale=(1, 1, 1), reach=(1e9,) * 3):
    job = Listing(position=position, rotation=rotation, scale=scale, reach=reach)
    kind = (
        mesh if isinstance(asset, sr.Triangles) else heightmap if isinstance(asset, sr.Heightmap) else voxels
    )
    shape, _kept = kind.KIND.view_asset(asset)
    job.update(scenery=shape.data, found=np.zeros(9000, Triangle.dtype))
    return job.found[: list_all(job, end=0)]


def lumpy_voxels():
    voxels = sr.SparseVoxels()
    voxels[-5:5, -3:3, -9:2] = np.random.default_rng(0).random((10, 6, 11)) < 0.6
    return voxels


SCENERY = {
    "mesh": lambda: sr.Triangles(trimesh.creation.torus(3, 1)),
    "heights": lambda: sr.Heightmap(np.random.default_rng(0).normal(size=(14, 12)), 0.5),
    "voxels": lumpy_voxels,
}


@pytest.mark.parametrize("kind", SCENERY)
def test_a_box_gets_each_facet_that_is_in_it_once(kind):
    asset, rng, met = SCENERY[kind](), np.random.default_rng(2), 0
    for _ in range(30):
        pose = rng.normal(size=3), Rotation.random(rng=rng).as_quat(), rng.choice([-1, 0.5, 1.5], 3)
        every, reach = facets(asset, *pose), rng.uniform(0.1, 3, 3)
        samples = np.einsum("sc,fcx->fsx", rng.dirichlet([0.4] * 4, 30), every["corners"])
        within = {
            each.tobytes() for each in every["corners"][(abs(samples) <= reach).all(axis=2).any(axis=1)]
        }
        found = [each.tobytes() for each in facets(asset, *pose, reach)["corners"]]
        assert within <= set(found) and len(set(found)) == len(found)
        met += bool(within) and len(found) < len(every) / 2
    assert met > 5


@pytest.mark.parametrize("scale", [(1, 1, 1), (-2, 1, 1)])
def test_facets_face_outwards_even_when_mirrored(scale):
    cube = facets(sr.Triangles(trimesh.creation.box((2, 2, 2))), scale=scale)
    assert (np.einsum("ij,ij->i", cube["normal"], cube["corners"][:, 0]) > 0).all()
    assert (facets(sr.Heightmap([[0, 1, 0, 1]] * 2), scale=scale)["normal"][:, 1] > 0).all()

    corner = sr.SparseVoxels()
    corner.set([(-1, 0, 0), (0, 0, 0), (0, 1, 0)], 1)
    faces = facets(corner, scale=scale)
    assert len(faces) == 14
    assert not corner.get((faces["corners"].mean(axis=1) + 0.1 * faces["normal"]) / scale).any()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (([(0, 0, 0), (1, 0, 0), (0, np.nan, 0)],), "Triangles.positions has nan in row 2"),
        ((np.eye(3), [(0, 1, 3)]), r"Triangles.indices has \[0, 1, 3\] in row 0"),
        ((np.eye(3), [(0, 1, 1)]), "has an area"),
        ((np.eye(3)[:2],), "three corners"),
        (([],), "the number of Triangles"),
        (("teapot.obj",), "Triangles.positions"),
    ],
)
def test_a_bad_mesh_is_refused_by_name(arguments, complaint):
    with pytest.raises(sr.SerriedError, match=complaint):
        sr.Triangles(*arguments)
