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
from serried.kernels.primitives import highest_bit, lowest_bit
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i32, i64, u8, u32
from serried.systems.volumes.blocks import Blocks
from serried.systems.volumes.grid import OPAQUE

SECTION = 32  # A piece is meshed in cubes of this side, each copied out with a border of one voxel.
_SIDE = SECTION + 2
_ROWS = _SIDE * _SIDE
_STRIDE = 48  # Of a row of ids, which starts with 7 bytes of padding so that its inside is whole words.
_LOW_BITS = 0x0101010101010101
_MOST_QUADS = 6 * SECTION**3


class Quads(NamedTuple):
    opaque: Array
    see_through: Array
    box: Array  # The low and the high corner around them.


class Piece(Bundle):
    """A box of at most 256 a side. It names its blocks by slot, so the hash may change while it is meshed."""

    cells = span(u8)
    words = span(i64)  # The same memory, if each row of a block is whole words.
    flags = span(u8)
    is_all_opaque: i64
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
    id_words = span(i64)
    shades = span(u8)  # The four corners, by the nine voxels in front of a face.
    present = span(i64)  # By y and z, a bit for each x.
    opaque = span(i64)
    exposed = span(i64)  # Pairs of a row that has faces, and their bits.
    looks = span(i32)  # The id and the corners of each face that is not yet in a quad; else zero.
    quads = span(u32)  # Opaque ones fill it from the front, and the others from the back.
    counts = span(i64)
    box = span(i64)


@inline
def _word_masks(piece: Piece, word: int) -> tuple[int, int]:
    """A bit for each of eight ids that is present, and that is opaque."""
    folded = word | word >> 4
    folded |= folded >> 2
    present = opaque = ((folded | folded >> 1) & _LOW_BITS) * 0x0102040810204080 >> 56 & 255
    if piece.is_all_opaque:
        return present, opaque
    if word == (word & 255) * _LOW_BITS:
        return present, opaque if piece.flags[word & 255] & OPAQUE else 0
    for at in range(8):
        opaque &= ~(i64(piece.flags[word >> 8 * at & 255] & OPAQUE == 0) << at)
    return present, opaque


@inline
def _copy_out(piece: Piece, bench: _Bench, x0: int, y0: int, z0: int, nx: int, ny: int, nz: int) -> int:
    """Returns whether there is anything in it."""
    size, height, found, x = piece.size, piece.height, 0, 0
    for row in range(_ROWS):
        bench.present[row] = bench.opaque[row] = 0
    while x < nx + 2:
        bx, lx = (x0 + x) // size, (x0 + x) % size
        run = 1 if x == 0 or x > nx else min(size - lx, nx + 1 - x)
        is_whole = len(piece.words) > 0 and run % 8 == 0
        for z in range(nz + 2):
            bz, lz, y = (z0 + z) // size, (z0 + z) % size, 0
            while y < ny + 2:
                by, ly = (y0 + y) // height, (y0 + y) % height
                slot, stop = (
                    piece.slots[bx + piece.blocks_x * (by + piece.blocks_y * bz)],
                    min(y + height - ly, ny + 2),
                )
                source = lx + size * (ly + height * (lz + size * slot))
                for row in range(y + _SIDE * z, (stop if slot >= 0 else y) + _SIDE * z):
                    found |= _copy_run(piece, bench, source, row, x, run, is_whole)
                    source += size
                y = stop
        x += run
    return found


@inline
def _copy_run(piece: Piece, bench: _Bench, source: int, row: int, x: int, run: int, is_whole: bool) -> int:
    target, present, opaque = _STRIDE * row + 7 + x, 0, 0
    if is_whole:
        for at in range(run >> 3):
            word = bench.id_words[(target >> 3) + at] = piece.words[(source >> 3) + at]
            some, dense = _word_masks(piece, word)
            present, opaque = present | some << 8 * at, opaque | dense << 8 * at
    else:
        for at in range(run):
            value = bench.ids[target + at] = piece.cells[source + at]
            present |= i64(value != 0) << at
            opaque |= i64(piece.flags[value] & OPAQUE != 0) << at
    bench.present[row] |= present << x
    bench.opaque[row] |= opaque << x
    return present


def _shades() -> Array:
    """A corner is darker for each of three voxels around it, and darkest between two sides."""
    near = (np.arange(512)[:, None] >> np.arange(9) & 1).reshape(-1, 3, 3)
    along_u, along_v = near[:, None, 1, ::2], near[:, ::2, 1, None]
    openness = (3 - along_u - along_v - near[:, ::2, ::2]) * (1 - along_u * along_v)
    return (openness.reshape(-1, 4) << [0, 2, 4, 6]).sum(axis=1).astype(np.uint8)


@inline
def _in_front(opaque: Array, row: int, x: int, axis: int) -> int:
    """The nine voxels around a place, across an axis, with u fastest."""
    if axis != 0:
        v_row = 1 if axis == 2 else _SIDE
        below, above = opaque[row - v_row] >> (x - 1) & 7, opaque[row + v_row] >> (x - 1) & 7
        return below | (opaque[row] >> (x - 1) & 7) << 3 | above << 6
    near = 0
    for at in range(9):
        near |= (opaque[row + at % 3 - 1 + _SIDE * (at // 3 - 1)] >> x & 1) << at
    return near


@inline
def _expose(bench: _Bench, face: int, nx: int, ny: int, nz: int) -> int:
    """Returns the number of rows that have faces."""
    axis, sign, rows = face >> 1, 2 * (face & 1) - 1, 0
    to_x, to_row = sign * (axis == 0), sign * (0 if axis == 0 else 1 if axis == 1 else _SIDE)
    for z in range(1, nz + 1):
        for row in range(1 + _SIDE * z, ny + 1 + _SIDE * z):
            bits = bench.present[row] & ~(bench.opaque[row + to_row] << 1 >> (1 + to_x)) & ((2 << nx) - 2)
            bench.exposed[2 * rows], bench.exposed[2 * rows + 1] = row, bits
            rows += bits != 0
    for at in range(rows):
        row, bits = bench.exposed[2 * at], bench.exposed[2 * at + 1]
        front = row + to_row
        covered = bench.present[front] << 1 >> (1 + to_x)
        while bits:
            x = lowest_bit(bits)
            bits &= bits - 1
            value = bench.ids[_STRIDE * row + 7 + x]
            # No face lies between two of one see-through kind.
            if not (covered >> x & 1 and bench.ids[_STRIDE * front + 7 + x + to_x] == value):
                shade = bench.shades[_in_front(bench.opaque, front, x + to_x, axis)]
                bench.looks[_SIDE * row + x] = i64(value) | i64(shade) << 8
    return rows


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
def _merge(piece: Piece, bench: _Bench, face: int, rows: int, x0: int, y0: int, z0: int) -> None:
    u_step, v_step, box = _SIDE if face < 2 else 1, _ROWS if face < 4 else _SIDE, bench.box
    first, last = 2 * bench.counts[0], len(bench.quads) - 2 * bench.counts[1]
    for at in range(rows):
        row, bits = bench.exposed[2 * at], bench.exposed[2 * at + 1]
        y, z = y0 + row % _SIDE - 1, z0 + row // _SIDE - 1
        box[0], box[1], box[2] = min(box[0], x0 + lowest_bit(bits) - 1), min(box[1], y), min(box[2], z)
        box[3], box[4], box[5] = max(box[3], x0 + highest_bit(bits)), max(box[4], y + 1), max(box[5], z + 1)
        while bits:
            x = lowest_bit(bits)
            bits &= bits - 1
            if bench.looks[_SIDE * row + x]:
                word = _claim(bench.looks, _SIDE * row + x, u_step, v_step)
                if u_step == 1:
                    bits &= -2 << x + (word >> 16 & 31)
                if piece.flags[word & 255] & OPAQUE:
                    place, first = first, first + 2
                else:
                    place = last = last - 2
                bench.quads[place], bench.quads[place + 1] = x0 + x - 1 | y << 8 | z << 16 | face << 24, word
    bench.counts[0], bench.counts[1] = first >> 1, (len(bench.quads) - last) >> 1


@kernel
def _mesh_sections(piece: Piece, bench: _Bench, begin: int, end: int) -> int:
    """Returns the first section that there might be no room for."""
    across, up = -(-piece.extent_x // SECTION), -(-piece.extent_y // SECTION)
    bench.counts[0] = bench.counts[1] = 0
    for axis in range(3 if begin == 0 else 0):
        bench.box[axis], bench.box[axis + 3] = 256, 0
    for section in range(begin, end):
        if bench.counts[0] + bench.counts[1] + _MOST_QUADS > len(bench.quads) // 2:
            return section
        x, y, z = (
            section % across * SECTION,
            section // across % up * SECTION,
            section // (across * up) * SECTION,
        )
        nx, ny = min(piece.extent_x - x, SECTION), min(piece.extent_y - y, SECTION)
        nz = min(piece.extent_z - z, SECTION)
        if _copy_out(piece, bench, piece.start_x + x, piece.start_y + y, piece.start_z + z, nx, ny, nz):
            for face in range(6):
                _merge(piece, bench, face, _expose(bench, face, nx, ny, nz), x, y, z)
    return end


_benches = threading.local()  # Working memory, which like a stack belongs to each thread.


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
        if not hasattr(_benches, "own"):
            _benches.own = _new_bench()
        if not hasattr(self._local, "piece"):
            flags = self._blocks.grid.flags
            self._local.piece = Piece(
                flags=flags, is_all_opaque=(flags[1:] & OPAQUE).all(), **self._constants
            )
        piece, bench = self._local.piece, _benches.own
        if cells is not piece.cells:
            piece.update(cells=cells, words=cells[: 0 if piece.size % 8 else None].view(np.int64))
        piece.slots = slots
        done, quads, batches = 0, bench.quads.reshape(-1, 2), []
        while done < self._sections:
            done = _mesh_sections(piece, bench, begin=done, end=self._sections)
            opaque, see_through = bench.counts.tolist()
            batches.append((quads[:opaque].copy(), quads[len(quads) - see_through :].copy()))
        layers = batches[0] if len(batches) == 1 else tuple(map(np.concatenate, zip(*batches, strict=True)))
        return Quads(layers[0], layers[1], bench.box.copy())


def _new_bench() -> _Bench:
    rows = {name: np.zeros(2 * _ROWS, np.int64) for name in ("present", "opaque", "exposed")}
    words = np.zeros(_STRIDE * _ROWS // 8, np.int64)
    bench = _Bench(ids=words.view(np.uint8), id_words=words, looks=np.zeros(_SIDE**3, np.int32), **rows)
    bench.update(quads=np.empty(3 * _MOST_QUADS, np.uint32), shades=_shades())
    bench.update(counts=np.zeros(2, np.int64), box=np.zeros(6, np.int64))
    return bench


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
