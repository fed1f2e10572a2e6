"""scipy's cKDTree, on every core.

A pair query uses one thread but releases the GIL, so space is cut into a slab for each thread.
It also knows only one distance, so mixed spheres get a tree for each class of radius.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.scenes import Array, Shapes
from benchmarks.trial import Movable, Trial

# The fastest of 1 to 6 on two threads: fewer give more false candidates, more give more queries.
RADIUS_CLASSES = 2


def pairs(scene: Shapes, threads: int) -> Movable:
    pool = ThreadPoolExecutor(threads)

    def find() -> Array:
        if threads == 1:
            return np.vstack([_sphere_pairs(scene.position, scene.radius), _box_pairs(scene)])
        # A thousand of the rows place the cuts well enough, since they are in random order.
        cuts = np.quantile(scene.position[:1000, 0], np.arange(1, threads) / threads).tolist()
        jobs = [pool.submit(_slab_pairs, scene, *slab) for slab in pairwise([-np.inf, *cuts, np.inf])]
        jobs.append(pool.submit(_box_pairs, scene))
        return np.vstack([job.result() for job in jobs])

    def place(position: Array) -> None:
        nonlocal scene
        scene = replace(scene, position=position)

    return Trial.of_query(find, lambda found: {"pairs": found}), place


def _slab_pairs(scene: Shapes, low: float, high: float) -> Array:
    """The pairs whose lesser x is in [low, high)."""
    x = scene.position[:, 0].astype(np.float64)
    rows = np.flatnonzero((x >= low) & (x <= high + 2 * float(scene.radius.max())))
    found = rows[_sphere_pairs(scene.position.take(rows, axis=0), scene.radius[rows])]
    owned: Array = found[np.minimum(x[found[:, 0]], x[found[:, 1]]) < high]
    return owned


def _sphere_pairs(position: Array, radius: Array) -> Array:
    if len(radius) == 0:
        return np.empty((0, 2), np.int64)
    smallest, largest = float(radius.min()), float(radius.max())
    if smallest == largest:
        found: Array = _tree(position).query_pairs(2 * largest, output_type="ndarray")
        return found

    size_class = np.digitize(radius, np.linspace(smallest, largest, RADIUS_CLASSES + 1)[1:-1])
    members = [np.flatnonzero(size_class == present) for present in np.unique(size_class)]
    classes = [(rows, _tree(position.take(rows, axis=0)), float(radius[rows].max())) for rows in members]
    overlapping = []
    for (rows_a, tree_a, reach_a), (rows_b, tree_b, reach_b) in combinations_with_replacement(classes, 2):
        if tree_a is tree_b:
            a, b = rows_a[tree_a.query_pairs(2 * reach_a, output_type="ndarray")].T
            distance = np.linalg.norm(position.take(a, axis=0) - position.take(b, axis=0), axis=1)
        else:
            near = tree_a.sparse_distance_matrix(tree_b, reach_a + reach_b, output_type="ndarray")
            a, b, distance = rows_a[near["i"]], rows_b[near["j"]], near["v"]
        touching = distance <= radius[a] + radius[b]
        overlapping.append(np.column_stack([a[touching], b[touching]]))
    return np.vstack(overlapping)


def _box_pairs(scene: Shapes) -> Array:
    """There are too few boxes for a tree: each is tested against the spheres level with it in x."""
    centres, halves, first_box = scene.box_centre, scene.box_half_extents, len(scene.position)
    touching = (np.abs(centres[:, None] - centres) <= halves[:, None] + halves).all(axis=2)
    found = [first_box + np.argwhere(np.triu(touching, 1))]
    for box, (centre, half) in enumerate(zip(centres, halves, strict=True), first_box):
        rows = np.flatnonzero(np.abs(scene.position[:, 0] - centre[0]) <= half[0] + scene.radius)
        outside = np.maximum(np.abs(scene.position.take(rows, axis=0) - centre) - half, 0)
        rows = rows[np.einsum("ij,ij->i", outside, outside) <= scene.radius[rows] ** 2]
        found.append(np.column_stack([rows, np.full(len(rows), box)]))
    return np.vstack(found)


def _tree(position: Array) -> cKDTree:
    # The quickest build: a better tree does not repay its cost in a single query.
    return cKDTree(position, balanced_tree=False, compact_nodes=False)
