"""A sparse tree in the manner of OpenVDB: a hashed root over leaves of 8 x 8 x 8, each with a bitmask."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.primitives import lowest_bit
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i64, u8
from serried.systems.volumes.blocks import grown
from serried.systems.volumes.grid import MAX_COORDINATE, VoxelGrid
from serried.systems.volumes.voxels import Voxels

LEAF = 8
VERSION = 1


class _Listing(KernelArguments):
    slots = span(i64)
    keys = span(i64)
    masks = span(i64)
    points = span(i64)
    ids = span(u8)


@kernel
def _list_voxels(grid: VoxelGrid, listing: _Listing, begin: int, end: int) -> None:
    count = 0
    for row in range(begin, end):
        slot = listing.slots[row]
        for z in range(LEAF):
            bits = listing.masks[LEAF * slot + z]
            while bits:
                bit = lowest_bit(bits)
                bits &= ~(1 << bit)
                listing.points[3 * count] = LEAF * listing.keys[3 * slot] + (bit & 7)
                listing.points[3 * count + 1] = LEAF * listing.keys[3 * slot + 1] + (bit >> 3)
                listing.points[3 * count + 2] = LEAF * listing.keys[3 * slot + 2] + z
                listing.ids[count] = grid.cells[64 * (LEAF * slot + z) + bit]
                count += 1


def _masks_of(cells: Array) -> Array:
    return np.packbits(cells, axis=1, bitorder="little").view("<i8")


class SparseVoxels(Voxels):
    """Voxels anywhere, in memory that follows what is set: a building, a vehicle, an asteroid.

    >>> hut = sr.SparseVoxels()
    >>> hut[-2:2, 0:3, -2:2] = 1
    >>> hut[-1:1, 0:2, -1:2] = 0
    >>> hut.count, hut[-2, 0, 0]
    (36, 1)
    """

    kinds: Any = None

    def check(self) -> None:
        super().check()
        self._masks = np.zeros((0, LEAF), "<i8")  # By slot and z, a bit for each voxel that is set.
        self._fresh = np.zeros(0, np.int64)

    def _block_shape(self) -> tuple[int, int]:
        return LEAF, LEAF

    def _before_writing(self, keys: Array, ids: Array, low: int, high: int) -> None:
        if ids.any():
            self._fresh = self._blocks.add(keys)  # A leaf is freed only when it is empty, so these are.

    def _after_writing(self, slots: Array) -> None:
        blocks = self._blocks
        if len(self._masks) < len(blocks.keys):
            self._masks = grown(self._masks, len(blocks.keys))
        self._masks[slots] = _masks_of(blocks.cells[slots])
        if len(self._fresh):
            slots, self._fresh = np.union1d(slots, self._fresh), self._fresh[:0]
        blocks.remove(slots[~self._masks[slots].any(axis=1)])

    def _slots(self) -> Array:
        """In an order that depends only on what is set."""
        slots = np.flatnonzero(self._blocks.is_used)
        return slots[np.lexsort(self._blocks.keys[slots].T)]

    @property
    def count(self) -> int:
        """How many voxels are set."""
        return int(np.bitwise_count(self._masks.view(np.uint64)).sum())

    def items(self) -> tuple[Array, Array]:
        """The coordinates of the voxels that are set, with shape (n, 3), and their ids."""
        count, slots = self.count, self._slots()
        points, ids = np.empty((count, 3), np.int64), np.empty(count, np.uint8)
        listing = _Listing(slots=slots, keys=self._blocks.keys.reshape(-1), masks=self._masks.reshape(-1))
        listing.update(points=points.reshape(-1), ids=ids)
        _list_voxels(self._kernel_view(), listing, end=len(slots))
        return points, ids

    def save_state(self) -> dict[str, Array]:
        slots, blocks = self._slots(), self._blocks
        return {"format": np.array([VERSION]), "leaves": blocks.keys[slots], "cells": blocks.cells[slots]}

    def load_state(self, state: dict[str, Array]) -> None:
        blocks, keys, cells = self._blocks, state["leaves"], state["cells"]
        is_valid = keys.dtype == np.int64 and keys.shape[1:] == (3,) and cells.shape == (len(keys), LEAF**3)
        if state["format"].tolist() != [VERSION] or not is_valid or cells.dtype != np.uint8:
            raise ValueError("its sparse voxels are in an unknown format")
        if not ((keys >= -MAX_COORDINATE // LEAF) & (keys < MAX_COORDINATE // LEAF)).all():
            raise ValueError("a leaf of its sparse voxels is out of range")
        self._fresh = blocks.add(keys)
        wanted = np.zeros_like(blocks.cells)
        wanted[blocks.find(keys)] = cells
        slots = np.flatnonzero((wanted != blocks.cells).any(axis=1))
        blocks.cells[slots] = wanted[slots]
        boxes = (blocks.keys[slots, None] + [[0], [1]]) * LEAF
        self._after_writing(slots)
        if len(slots):
            self._announce(boxes)


def trees_of(kinds: Any, points: Array, ids: Array, counts: Array) -> list[SparseVoxels]:
    """A tree for each run of so many points, none of them air. Their leaves are worked out together."""
    owners = np.arange(len(counts)).repeat(counts)
    places = np.column_stack([owners, points // LEAF])
    order = np.lexsort(places.T[::-1])
    is_first = np.append(True, np.diff(places[order], axis=0).any(axis=1))
    leaves, cells = places[order[is_first]], np.zeros((np.count_nonzero(is_first), LEAF**3), np.uint8)
    cells[is_first.cumsum() - 1, points[order] % LEAF @ LEAF ** np.arange(3)] = ids[order]
    masks, trees = _masks_of(cells), []
    for first, last in itertools.pairwise(leaves[:, 0].searchsorted(np.arange(len(counts) + 1)).tolist()):
        trees.append(tree := SparseVoxels(kinds))
        tree._blocks.begin_with(leaves[first:last, 1:].copy(), cells[first:last].copy())
        tree._masks = masks[first:last].copy()
    return trees
