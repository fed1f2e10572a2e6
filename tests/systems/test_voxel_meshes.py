import itertools
import threading

import numpy as np
import pytest

import serried as sr
from serried.systems.voxel.mesher import unpacked
from serried.systems.voxel.meshes import Meshes
from serried.systems.voxel.workers import Workers

KINDS = sr.VoxelKinds(see_through=[3, 4])
AXES = np.eye(3, dtype=int)


def faces_by_brute_force(ids, corner):
    """Each exposed face, with its id and how open its corners are."""
    ids = np.pad(ids, 1)
    is_opaque, faces = np.isin(ids, [1, 2]), {}
    for at, face in itertools.product(np.argwhere(ids), range(6)):
        front = at + AXES[face // 2] * (2 * (face % 2) - 1)
        if not is_opaque[*front] and ids[*front] != ids[*at]:
            u, v = np.delete(AXES, face // 2, axis=0)
            around = [
                [int(is_opaque[*front + each]) for each in (a * u, b * v, a * u + b * v)]
                for b in (-1, 1)
                for a in (-1, 1)
            ]
            openness = [0 if a and b else 3 - a - b - c for a, b, c in around]
            faces[*(at - 1 + corner).tolist(), face] = ids[*at], *openness
    return faces


def faces_of(pieces, shape):
    faces = {}
    for key, quads in pieces.items():
        for layer, each in enumerate((quads or ())[:2]):
            for low, extent, face, kind, openness in zip(*unpacked(each), strict=True):
                assert (
                    (kind > 2) == layer
                    and (quads.box[:3] <= low).all()
                    and (low + extent <= quads.box[3:]).all()
                )
                for step in np.ndindex(*extent):
                    place = *(key * shape + low + step).tolist(), face
                    assert place not in faces
                    faces[place] = kind, *openness
    return faces


def lumps(rng, shape):
    ids = np.zeros(shape, np.uint8)
    for _ in range(14):
        ids[tuple(slice(at, at + rng.integers(1, n)) for n in shape for at in [rng.integers(n)])] = (
            rng.integers(5)
        )
    return np.where(rng.random(shape) < 0.04, rng.integers(0, 5, shape), ids)


@pytest.mark.parametrize(
    ("make", "corner", "shape"),
    [
        (lambda: sr.SparseVoxels(KINDS), (-5, 27, -1_000_000_004), (12, 11, 10)),
        (lambda: sr.Chunks(None, 5, 7, KINDS), (-7, 0, 99_999_996), (13, 7, 11)),
        (lambda: sr.Chunks(None, 12, 9, KINDS), (5, 0, -3), (22, 9, 6)),
        (lambda: sr.Chunks(None, 32, 34, KINDS), (-2, 29, 29), (36, 5, 6)),
        (lambda: sr.Chunks(None, 1, 3, KINDS), (-2, 0, -2), (5, 3, 5)),
        (lambda: sr.Chunks(None, 40, 256, KINDS), (28, 247, -10), (15, 9, 12)),
    ],
)
def test_a_mesh_covers_exactly_the_exposed_faces_and_follows_edits(make, corner, shape):
    rng, voxels, pieces = np.random.default_rng(5), make(), {}
    meshes, where = Meshes(voxels, Workers(0)), tuple(map(slice, corner, np.add(corner, shape)))
    for edit in range(6):
        if edit % 3:
            voxels.set(rng.integers(0, shape, (3, 3)) + corner, rng.integers(0, 3, 3))
        else:
            voxels[where] = lumps(rng, shape)
        pieces |= meshes.update(wait=False)
        assert faces_of(pieces, meshes.shape) == faces_by_brute_force(voxels[where], corner)


def test_an_edit_at_a_corner_shades_the_chunk_across_it():
    chunks = sr.Chunks(None, 4, 4, KINDS)
    chunks[-4:4, 0, -4:4] = 1
    meshes = Meshes(chunks, Workers(1))
    pieces = meshes.update(wait=True)
    chunks[0, 1, 0] = 2
    pieces |= meshes.update(wait=False)
    assert faces_of(pieces, meshes.shape)[-1, 0, -1, 3] == (1, 3, 3, 3, 2)


def test_flat_faces_merge_and_the_worst_case_fits():
    chunks = sr.Chunks(None, 32, 96)
    chunks[0:32, 0:32, 0:32] = 1
    meshes = Meshes(chunks, Workers(0))
    assert len(meshes.update(wait=True)[0, 0, 0].opaque) == 6
    chunks[0:32, 0:96, 0:32] = np.indices((32, 96, 32)).sum(axis=0) % 2
    assert len(meshes.update(wait=True)[0, 0, 0].opaque) == 3 * 32 * 96 * 32


def test_a_slow_workers_mesh_does_not_replace_a_newer_one():
    chunks, has_read, may_finish = sr.Chunks(None, 4, 4, KINDS), threading.Event(), threading.Event()
    chunks[1, 1, 1] = 1
    meshes = Meshes(chunks, Workers(2))
    mesh = meshes._mesher.mesh

    def slowly(*piece):
        quads = mesh(*piece)
        if not has_read.is_set():
            has_read.set()
            may_finish.wait(60)
        return quads

    meshes._mesher.mesh = slowly
    pieces = meshes.update(wait=False)
    assert has_read.wait(60) and not pieces
    chunks[1, 1, 1] = 2
    pieces |= meshes.update(wait=False)
    may_finish.set()
    pieces |= meshes.update(wait=True)
    assert {each[0] for each in faces_of(pieces, meshes.shape).values()} == {2}


def test_ordinary_meshes_enclose_the_volume_of_the_voxels():
    tree = sr.SparseVoxels()
    tree[-20:20, -3:6, 25:38] = lumps(np.random.default_rng(6), (40, 9, 13))
    a, b, c = np.concatenate([m.positions[m.indices] for m in sr.terrain_meshes(tree)], dtype=float).swapaxes(
        0, 1
    )
    assert (a * np.cross(b, c)).sum() / 6 == tree.count > 0


def test_a_heightmaps_meshes_agree_across_their_edges():
    ground = sr.Heightmap.from_noise(sr.Noise(scale=9), (140, 70), height=5, spacing=0.5)
    meshes, normals = sr.terrain_meshes(ground), {}
    for mesh in meshes:
        for position, normal in zip(mesh.positions.tolist(), mesh.normals.tolist(), strict=True):
            assert normals.setdefault(tuple(position), normal) == normal
        x, y, z = mesh.positions[mesh.indices].mean(axis=1).T
        assert np.allclose(ground.height_at(x, z), y, atol=1e-4)
        assert (sr.dot(mesh.normals[mesh.indices[:, 0]], ground.normal_at(x, z)) > 0.9).all()
    assert (len(meshes), len(normals)) == (6, 140 * 70)
