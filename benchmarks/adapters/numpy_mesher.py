"""The usual NumPy mesher: compare the voxels with themselves shifted, and make a quad of each bare face."""

import numpy as np

from benchmarks.scenes import Array
from benchmarks.trial import Trial

_AXES = np.eye(3, dtype=np.float32)
_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
_CORNERS = [
    _SQUARE[:: 2 * far - 1] @ np.roll(_AXES, -axis, 0)[1:] + far * _AXES[axis]
    for axis in range(3)
    for far in (0, 1)
]


def _mesh(ids: Array) -> tuple[Array, Array, Array, list[int]]:
    is_solid, is_air = ids != 0, np.pad(ids == 0, 1, constant_values=True)
    corners, kinds = [], []
    for face, square in enumerate(_CORNERS):
        beside = [slice(1, -1)] * 3
        beside[face // 2] = slice(2, None) if face % 2 else slice(-2)
        cells = np.flatnonzero(is_solid & is_air[tuple(beside)])
        places = np.column_stack(np.unravel_index(cells, ids.shape)).astype(np.float32)
        corners.append(places[:, None] + square)
        kinds.append(ids.take(cells))
    vertices = np.concatenate(corners).reshape(-1, 3)
    indices = np.arange(0, len(vertices), 4, dtype=np.uint32)[:, None] + np.array(
        [0, 1, 2, 0, 2, 3], np.uint32
    )
    return vertices, indices, np.concatenate(kinds).repeat(4), list(map(len, kinds))


def voxel_mesh(ids: Array) -> Trial:
    return Trial.of_query(
        lambda: _mesh(ids), lambda mesh: {"areas": np.array(mesh[3]), "triangles": np.array(2 * len(mesh[1]))}
    )
