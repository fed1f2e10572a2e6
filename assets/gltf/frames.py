"""Between glTF's matrices and our transforms, whose scales multiply axis by axis and never shear.

What a transform cannot hold of a node's place is its *shear*: a 3 x 3 matrix that is applied first, or None.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from serried.kernels.maths import rotate
from serried.kernels.records import Array
from serried.render.animation.hierarchy import Node, decomposed

_TOLERANCE = 1e-4


class EntityFrame(NamedTuple):
    size: Array = np.ones(3)  # Its scale in the world, without signs.
    shear: Array = None

    @property
    def is_even(self) -> bool:
        """Whether its children's transforms mean to us what they mean in glTF."""
        largest = self.size.max()
        return self.shear is None and bool(largest - self.size.min() <= 1e-6 * largest or not self.size.all())


def matrices_of(position: Any, rotation: Any, scale: Any) -> Array:
    """Of one transform or many, always as many."""
    turns, sizes = np.reshape(rotation, (-1, 4)).astype(np.float64), np.reshape(scale, (-1, 3))
    matrices = np.tile(np.eye(4), (len(turns), 1, 1))
    for axis, unit in enumerate(np.eye(3)):
        matrices[:, :3, axis] = rotate(turns, unit) * sizes[:, axis, None]
    matrices[:, :3, 3] = position
    return matrices


def with_shear(shear: Array, matrices: Array) -> Array:
    if shear is None:
        return matrices
    return np.concatenate([shear @ matrices[:, :3], matrices[:, 3:]], axis=1)


def transforms_in(parent: EntityFrame, matrices: Array) -> tuple[Array, Array, Array]:
    """The positions, rotations and scales that come nearest to these places in a parent node's frame."""
    size, matrices = np.where(parent.size == 0, 1, parent.size), with_shear(parent.shear, matrices)
    _, rotations, scales = decomposed(matrices * np.append(size, 1)[:, None])
    return matrices[:, :3, 3], rotations, scales / size


def child_of(parent: EntityFrame, matrix: Array) -> tuple[tuple[Any, ...], EntityFrame]:
    """The transform and the frame of one child."""
    position, rotation, scale = (each[0] for each in transforms_in(parent, matrix))
    wanted = with_shear(parent.shear, matrix)[0, :3, :3] * parent.size[:, None]
    got, shear = matrices_of(0, rotation, scale * parent.size)[0, :3, :3], None
    if np.isfinite(wanted).all() and abs(np.linalg.det(got)) > 1e-30:
        shear = np.linalg.solve(got, wanted)
        shear = None if abs(shear - np.eye(3)).max() < _TOLERANCE else shear
    return (position, rotation, scale), EntityFrame(parent.size * abs(scale), shear)


def nodes_for(matrix: Array, name: str) -> list[Node]:
    """Two nodes, of which the second has this name and this affine matrix. They come from its SVD."""
    left, scale, right = np.linalg.svd(matrix[:3, :3])
    _, turns, mirrors = decomposed(np.pad(np.stack([left, right]), ((0, 0), (0, 1), (0, 1))))
    outer = Node(f"{name} stretch", None, matrix[:3, 3], turns[0], mirrors[0] * scale)
    return [outer, Node(name, outer.name, (0, 0, 0), turns[1], mirrors[1])]
