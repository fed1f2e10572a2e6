"""From voxels to quads: bitmasks find the exposed faces, and alike ones are merged greedily.

A quad is two words. The first holds its lowest voxel within the piece (x, y and z, 8 bits each) and its
face (3 bits: -x, +x, -y, +y, -z, +z). The second holds its id (8), how open each corner is (2 each, with u
fastest), and its extents less one (5 each) along u and v, which are the other two axes in order.
"""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np

from serried.kernels.kernel import inline, kernel
from serried.kernels.primitives import lowest_bit
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i32, i64, u8, u32
from serried.systems.volumes.blocks import Blocks
from serried.systems.volumes.grid import OPAQUE

SECTION = 32  # A piece is meshed in cubes of this side, each copied out with a border of one voxel.
_SIDE = SECTION + 2
_ROWS = _SIDE * _SIDE
_MOST_QUADS = 6 * SECTION**3


class Quads(NamedTuple):
    opaque: Array
    see_through: Array


class Piece(Bundle):
    """A box of at most 256 a side. It names its blocks by slot, so the hash may change while it is meshed."""

    cells = span(u8)
    flags = span(u8)
    slots = span(i64)  # Of the blocks under it and its border, with x fastest.
    size: i64
    height: i64
    blocks_x: i64
    blocks_y: i64
    start_x: i64  # Of the border, from the first block's corner.
    start_y: i64
    start_z: i64
    extent_x: i64
    extent_y: i64
    extent_z: i64


class _Bench(Bundle):
    ids = span(u8)  # A section with its border, x fastest.
    present = span(i64)  # By y and z, a bit for each x.
    opaque = span(i64)
    exposed = span(i64)
    looks = span(i32)  # The id and the corners of each face that is not yet in a quad; else zero.
    quads = span(u32)  # Opaque ones fill it from the front, and the others from the back.
    counts = span(i64)


@inline
def _copy_out(piece: Piece, bench: _Bench, x0: int, y0: int, z0: int, nx: int, ny: int, nz: int) -> int:
    """Returns the bits of the x at which there is anything."""
    size, height, found = piece.size, piece.height, 0
    first_block, first_x = x0 // size, x0 % size
    for z in range(nz + 2):
        bz, lz, by, ly = (z0 + z) // size, (z0 + z) % size, y0 // height, y0 % height
        for y in range(ny + 2):
            row, present, opaque = y + _SIDE * z, 0, 0
            x, lx, block = 0, first_x, first_block + piece.blocks_x * (by + piece.blocks_y * bz)
            while x < nx + 2:
                slot, stop = piece.slots[block], min(x + size - lx, nx + 2)
                source = lx - x + size * (ly + height * (lz + size * slot))
                for at in range(x, stop if slot >= 0 else x):
                    value = piece.cells[source + at]
                    bench.ids[_SIDE * row + at] = value
                    present |= i64(value != 0) << at
                    opaque |= (i64(piece.flags[value]) & OPAQUE) << at
                x, lx, block = stop, 0, block + 1
            bench.present[row], bench.opaque[row] = present, opaque // OPAQUE
            found |= present
            ly += 1
            if ly == height:
                by, ly = by + 1, 0
    return found


@inline
def _openness(side: int, other: int, between: int) -> int:
    return 0 if side & other else 3 - side - other - between


@inline
def _shade(opaque: Array, row: int, x: int, axis: int) -> int:
    """From the eight voxels around the one in front of a face."""
    u_row, u_x, v_row = i64(axis == 0), i64(axis != 0), 1 if axis == 2 else _SIDE
    left, right = opaque[row - u_row] >> (x - u_x) & 1, opaque[row + u_row] >> (x + u_x) & 1
    corners = 0
    for side in range(2):
        beside = row + (2 * side - 1) * v_row
        middle = opaque[beside] >> x & 1
        low = _openness(left, middle, opaque[beside - u_row] >> (x - u_x) & 1)
        high = _openness(right, middle, opaque[beside + u_row] >> (x + u_x) & 1)
        corners |= (low | high << 2) << 4 * side
    return corners


@inline
def _expose(bench: _Bench, face: int, nx: int, ny: int, nz: int) -> None:
    axis, sign = face >> 1, 2 * (face & 1) - 1
    to_x, to_row = sign * (axis == 0), sign * (0 if axis == 0 else 1 if axis == 1 else _SIDE)
    for z in range(1, nz + 1):
        for row in range(1 + _SIDE * z, ny + 1 + _SIDE * z):
            bits = bench.present[row] & ~(bench.opaque[row + to_row] << 1 >> (1 + to_x)) & ((2 << nx) - 2)
            bench.exposed[row] = bits
            while bits:
                x = lowest_bit(bits)
                bits &= bits - 1
                value, front = bench.ids[_SIDE * row + x], row + to_row
                # No face lies between two of one see-through kind.
                if not (bench.present[front] >> (x + to_x) & 1 and bench.ids[_SIDE * front + x + to_x] == value):
                    bench.looks[_SIDE * row + x] = value | _shade(bench.opaque, front, x + to_x, axis) << 8


@inline
def _claim(looks: Array, cell: int, u_step: int, v_step: int) -> int:
    """Take the widest and then the longest run of like faces. The border has none, and so ends it."""
    look, wide, long = looks[cell], 0, 1
    while looks[cell + wide * u_step] == look:
        looks[cell + wide * u_step] = 0
        wide += 1
    while True:
        start, alike = cell + long * v_step, 0
        while alike < wide and looks[start + alike * u_step] == look:
            alike += 1
        if alike < wide:
            return look | (wide - 1) << 16 | (long - 1) << 21
        for at in range(wide):
            looks[start + at * u_step] = 0
        long += 1


@inline
def _merge(piece: Piece, bench: _Bench, face: int, corner: int, ny: int, nz: int) -> None:
    u_step, v_step = _SIDE if face < 2 else 1, _ROWS if face < 4 else _SIDE
    for z in range(nz):
        for y in range(ny):
            row = y + 1 + _SIDE * (z + 1)
            bits = bench.exposed[row]
            while bits:
                x = lowest_bit(bits)
                bits &= bits - 1
                if bench.looks[_SIDE * row + x]:
                    word = _claim(bench.looks, _SIDE * row + x, u_step, v_step)
                    layer = 0 if piece.flags[word & 255] & OPAQUE else 1
                    count = bench.counts[layer]
                    at = len(bench.quads) - 2 * count - 2 if layer else 2 * count
                    bench.quads[at] = corner + (x - 1 | y << 8 | z << 16 | face << 24)
                    bench.quads[at + 1], bench.counts[layer] = word, count + 1


@kernel
def _mesh_sections(piece: Piece, bench: _Bench, begin: int, end: int) -> int:
    """Returns the first section that there might be no room for."""
    across, up = -(-piece.extent_x // SECTION), -(-piece.extent_y // SECTION)
    bench.counts[0] = bench.counts[1] = 0
    for section in range(begin, end):
        if bench.counts[0] + bench.counts[1] + _MOST_QUADS > len(bench.quads) // 2:
            return section
        x, y, z = section % across * SECTION, section // across % up * SECTION, section // (across * up) * SECTION
        nx, ny = min(piece.extent_x - x, SECTION), min(piece.extent_y - y, SECTION)
        nz = min(piece.extent_z - z, SECTION)
        if _copy_out(piece, bench, piece.start_x + x, piece.start_y + y, piece.start_z + z, nx, ny, nz):
            for face in range(6):
                _expose(bench, face, nx, ny, nz)
                _merge(piece, bench, face, x | y << 8 | z << 16, ny, nz)
    return end


class Mesher:
    """Meshes pieces of one shape. `piece` is for the thread that edits the voxels, and `mesh` for any."""

    def __init__(self, blocks: Blocks, shape: Array) -> None:
        """Each side of `shape` is a multiple of the blocks'."""
        self._blocks, self._per_piece, self._local = blocks, shape // blocks.shape, threading.local()
        counts = self._per_piece + 2
        self._around = np.indices(counts[::-1]).reshape(3, -1).T[:, ::-1] - 1
        self._sections = int(np.prod(-(-shape // SECTION)))
        grid, names = blocks.grid, ("start_x", "start_y", "start_z", "extent_x", "extent_y", "extent_z")
        self._constants = dict(zip(names, [*blocks.shape - 1, *shape], strict=True))
        self._constants.update(size=grid.size, height=grid.height, blocks_x=counts[0], blocks_y=counts[1])

    def piece(self, key: tuple[int, int, int]) -> tuple[Array, Array]:
        return self._blocks.grid.cells, self._blocks.find(self._around + self._per_piece * key)

    def mesh(self, cells: Array, slots: Array) -> Quads:
        if not hasattr(self._local, "bundles"):
            rows = {name: np.zeros(_ROWS, np.int64) for name in ("present", "opaque", "exposed")}
            bench = _Bench(ids=np.zeros(_SIDE**3, np.uint8), looks=np.zeros(_SIDE**3, np.int32), **rows)
            bench.update(quads=np.empty(3 * _MOST_QUADS, np.uint32), counts=np.zeros(2, np.int64))
            self._local.bundles = Piece(flags=self._blocks.grid.flags, **self._constants), bench
        piece, bench = self._local.bundles
        piece.update(cells=cells, slots=slots)
        done, quads, batches = 0, bench.quads.reshape(-1, 2), []
        while done < self._sections:
            done = _mesh_sections(piece, bench, begin=done, end=self._sections)
            opaque, see_through = bench.counts.tolist()
            batches.append(Quads(quads[:opaque].copy(), quads[len(quads) - see_through :].copy()))
        return batches[0] if len(batches) == 1 else Quads(*map(np.concatenate, zip(*batches, strict=True)))


class Faces(NamedTuple):
    """Quads, unpacked."""

    low: Array  # The lowest voxel.
    extent: Array  # In voxels along x, y and z.
    face: Array
    id: Array
    openness: Array  # From 0 to 3, by corner.


def unpacked(quads: Array) -> Faces:
    first, second = quads.astype(np.int64).T
    face, extent, rows = first >> 24, np.ones((len(quads), 3), np.int64), np.arange(len(quads))
    extent[rows, np.where(face < 2, 1, 0)] += second >> 16 & 31
    extent[rows, np.where(face < 4, 2, 1)] += second >> 21 & 31
    low, openness = first[:, None] >> [0, 8, 16] & 255, second[:, None] >> [8, 10, 12, 14] & 3
    return Faces(low, extent, face, second & 255, openness)
