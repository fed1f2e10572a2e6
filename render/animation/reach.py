"""A sphere that holds a model in every pose of the clips that its armature has met, and in any blend of them.

Spheres are carried from the leaves to the root. A node that turns sweeps its sphere around its origin. A
skinned vertex is a mean of points that each move with one joint, so it stays inside too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from serried.kernels.records import Array
from serried.render.animation.armature import Armature
from serried.render.animation.hierarchy import Part
from serried.render.cameras.camera import axes_of

Ball = tuple[Array, float]


def around(centres: Array, radii: Array) -> Ball:
    if not len(centres):
        return np.zeros(3), 0.0
    middle = ((centres - radii[:, None]).min(axis=0) + (centres + radii[:, None]).max(axis=0)) / 2
    return middle, float((np.linalg.norm(centres - middle, axis=1) + radii).max())


def _merged(balls: list[Ball]) -> Ball:
    return around(np.array([centre for centre, _ in balls]), np.array([radius for _, radius in balls]))


def _balls_of(armature: Armature, part: Part) -> Iterator[tuple[int, Ball]]:
    """Each in the frame of a node, or with -1 of the model."""
    mesh, _, node, skin = part
    points, slack = mesh.positions.astype(np.float64), np.zeros(len(mesh.positions))
    if node is not None and mesh.morph_positions is not None:
        low, high = (each[armature.weight_rows[node]].reshape(-1) for each in (armature.low, armature.high))
        for offsets, least, most in zip(mesh.morph_positions, low, high, strict=False):
            points += offsets * ((least + most) / 2)
            slack += np.linalg.norm(offsets * ((most - least) / 2), axis=1)
    if skin is None:
        yield -1 if node is None else armature.number_of[node], around(points, slack)
        return
    vertices, columns = np.nonzero(mesh.weights)
    joints = mesh.joints[vertices, columns]
    order = np.argsort(joints, kind="stable")
    used, starts = np.unique(joints[order], return_index=True)
    for joint, held in zip(used, np.split(vertices[order], starts[1:]), strict=False):
        bind = skin.inverse_binds[joint].astype(np.float64)
        local = points[held] @ bind[:3, :3].T + bind[:3, 3]
        yield (
            armature.number_of[skin.joints[joint]],
            around(local, slack[held] * np.linalg.norm(bind[:3, :3], 2)),
        )


def _in_parent(ball: Ball, low: Array, high: Array) -> Ball:
    (position, rotation, scale), (shift, turn, stretch) = (low + high) / 2, (high - low) / 2
    centre, radius = ball
    radius = radius * (abs(scale) + stretch).max() + np.linalg.norm(centre * stretch[:3])
    centre = centre * scale[:3]
    if turn.any():
        centre, radius = np.zeros(3), radius + np.linalg.norm(centre)
    else:
        centre = np.array(axes_of(rotation)) @ centre
    return centre + position[:3], float(radius + np.linalg.norm(shift))


def reach(armature: Armature, parts: Sequence[Part]) -> Ball:
    parents = armature.skeleton.parents.tolist()
    held: list[list[Ball]] = [[] for _ in range(len(parents) + 1)]
    for part in parts:
        for node, ball in _balls_of(armature, part):
            held[node].append(ball)
    low, high = armature.low, armature.high
    for node in reversed(range(len(parents))):
        if held[node]:
            rows = slice(3 * node, 3 * node + 3)
            held[parents[node]].append(_in_parent(_merged(held[node]), low[rows], high[rows]))
    return _merged(held[-1])
