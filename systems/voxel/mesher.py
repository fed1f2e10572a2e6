"""From voxels to quads: bitmasks find the exposed faces, and alike ones are merged greedily.

A quad is two words. The first holds its lowest voxel within the piece (x, y and z, 8 bits each) and its
face (3 bits: -x, +x, -y, +y, -z, +z). The second holds its id (8), how open each corner is (2 each, with u
fastest), and its extents less one (5 each) along u and v, which are the other two axes in order.
"""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np

from serried.kernels.kernel import vectorised_kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import highest_bit, lowest_bit
from serried.kernels.records import Array, KernelArguments, allocate, span
from serried.kernels.scalars import i64, u8, u32
from serried.systems.volumes.blocks import Blocks
from serried.systems.volumes.grid import OPAQUE
from serried.systems.voxel.section import ROWS, SECTION, SIDE, Piece, Section, byte_of, copy_out, find_masks

_MOST_QUADS = 6 * SECTION**3


class Quads(NamedTuple):
    opaque: Array
    see_through: Array
    box: Array  # The low and the high corner around them.


class _MesherScratch(KernelArguments):
    section = span(Section)
    ids = span(u8)  # The bytes of the section's.
    quads = span(u32)  # Opaque ones fill it from the front, and the others from the back.
    counts = span(i64)
    box = span(i64)


@inline
def _step(axis: int) -> tuple[int, int]:
    """To the next voxel along an axis, in bits and in rows."""
    return i64(axis == 0), 0 if axis == 0 else 1 if axis == 1 else SIDE


@inline
def _across(axis: int) -> tuple[int, int]:
    """The axes u and v."""
    return i64(axis == 0), 1 if axis == 2 else 2


@inline
def _shifted(bits: int, x: int) -> int:
    """Each bit becomes the one `x` further on, which may be a step or two back."""
    return bits << 2 >> 2 + x


@inline
def _shade(section: Section, axis: int, rows: int) -> None:
    """A vertex is darker for each of the four voxels around it, and darkest between two diagonal ones."""
    u, v = _across(axis)
    (u_x, u_row), (_, v_row) = _step(u), _step(v)
    opaque, ones, twos = section.opaque, section.open_ones, section.open_twos
    for row in range(rows):
        a, b = opaque[row], opaque[row + u_row] >> u_x
        c, d = opaque[row + v_row], opaque[row + u_row + v_row] >> u_x
        ones[row], twos[row] = ~(a ^ b ^ c ^ d | a & d | b & c), ~((a | b) & (c | d) | a & b | c & d)
    for row in range(rows):
        a, b = ones[row], ones[row + u_row] >> u_x
        c, d = ones[row + v_row], ones[row + u_row + v_row] >> u_x
        e, f = twos[row], twos[row + u_row] >> u_x
        g, h = twos[row + v_row], twos[row + u_row + v_row] >> u_x
        section.flat_u[row] = ~(a ^ b | c ^ d | e ^ f | g ^ h)
        section.flat_v[row] = ~(a ^ c | b ^ d | e ^ g | f ^ h)


@inline
def _to_vertex(axis: int, sign: int) -> tuple[int, int]:
    """From a voxel to the first vertex of its face, among those of the layer in front."""
    u, v = _across(axis)
    return sign * _step(axis)[0] - _step(u)[0], sign * _step(axis)[1] - _step(u)[1] - _step(v)[1]


@inline
def _expose(section: Section, axis: int, sign: int, nz: int) -> int:
    """Returns whether there are any faces. None lies between two of one see-through kind."""
    (u, v), (to_x, to_row), (first_x, first_row) = _across(axis), _step(axis), _to_vertex(axis, sign)
    (u_x, u_row), (_, v_row), back, found = _step(u), _step(v), min(sign, 0), 0
    for row in range(SIDE + 1, SIDE * (nz + 1)):
        hidden = _shifted(section.opaque[row + sign * to_row], sign * to_x)
        hidden |= _shifted(section.same[ROWS * axis + row + back * to_row], back * to_x)
        faces = section.faces[row] = section.inside[row] & ~hidden
        section.exposed[row] |= faces
        found |= faces
    for row in range(SIDE + 1, SIDE * (nz + 1) if found else 0):
        first = row + first_row
        flat_u = section.flat_u[first] & section.flat_u[first + u_row] >> u_x
        flat_v = section.flat_v[first] & section.flat_v[first + v_row]
        section.joins_u[row] = section.same[ROWS * u + row] & _shifted(flat_u, first_x)
        section.joins_v[row] = section.same[ROWS * v + row] & _shifted(flat_v, first_x)
    return found


@inline
def _claim(section: Section, axis: int, row: int, x: int) -> tuple[int, int]:
    """Take the widest and then the longest run of like faces. The border has none, and so ends it."""
    faces, v_row, wide, long = section.faces, _step(_across(axis)[1])[1], 1, 0
    if axis == 0:
        while (section.joins_u[row + wide - 1] & faces[row + wide]) >> x & 1:
            wide += 1
        run, rows = 1 << x, wide
    else:
        wide += lowest_bit(~(section.joins_u[row] & faces[row] >> 1) >> x)
        run, rows = (1 << wide) - 1 << x, 1
    alike = run
    while alike == run:
        for at in range(row, row + rows):
            faces[at] ^= run
            alike &= section.joins_v[at] & faces[at + v_row]
        row, long = row + v_row, long + 1
    return wide, long


@inline
def _corners(section: Section, axis: int, row: int, x: int) -> int:
    """The openness of the four vertices that start at one."""
    u, v = _across(axis)
    (u_x, u_row), (_, v_row), ones, twos = _step(u), _step(v), 0, 0
    for corner in range(4):
        at, bit = row + (corner & 1) * u_row + (corner >> 1) * v_row, x + (corner & 1) * u_x
        ones |= (section.open_ones[at] >> bit & 1) << 2 * corner
        twos |= (section.open_twos[at] >> bit & 1) << 2 * corner
    return ones | twos << 1


@inline
def _merge(
    piece: Piece, bench: _MesherScratch, axis: int, is_far: int, corner: int, ny: int, nz: int
) -> None:
    """`corner` is the place of the border's, packed as a quad's is."""
    section, (first_x, first_row) = bench.section[0], _to_vertex(axis, 2 * is_far - 1)
    first, last = 2 * bench.counts[0], len(bench.quads) - 2 * bench.counts[1]
    for z in range(1, nz + 1):
        for y in range(1, ny + 1):
            row = y + SIDE * z
            while section.faces[row]:
                x = lowest_bit(section.faces[row])
                wide, long = _claim(section, axis, row, x)
                kind = i64(bench.ids[byte_of(row, x)])
                openness = _corners(section, axis, row + first_row, x + first_x)
                if piece.flags[kind] & OPAQUE:
                    place, first = first, first + 2
                else:
                    place = last = last - 2
                bench.quads[place] = corner + (x | y << 8 | z << 16 | 2 * axis + is_far << 24)
                bench.quads[place + 1] = kind | openness << 8 | wide - 1 << 16 | long - 1 << 21
    bench.counts[0], bench.counts[1] = first >> 1, (len(bench.quads) - last) >> 1


@inline
def _mesh_axis(piece: Piece, bench: _MesherScratch, axis: int, corner: int, ny: int, nz: int) -> None:
    _shade(bench.section[0], axis, SIDE * (nz + 2))
    for is_far in range(2):
        if _expose(bench.section[0], axis, 2 * is_far - 1, nz):
            _merge(piece, bench, axis, is_far, corner, ny, nz)


@inline
def _widen(box: Array, axis: int, start: int, bits: int) -> None:
    if bits:
        box[axis] = min(box[axis], start + lowest_bit(bits) - 1)
        box[axis + 3] = max(box[axis + 3], start + highest_bit(bits))


@inline
def _bound(section: Section, box: Array, x0: int, y0: int, z0: int, nz: int) -> None:
    xs = ys = zs = 0
    for z in range(1, nz + 1):
        layer = 0
        for y in range(1, SECTION + 1):
            xs |= section.exposed[y + SIDE * z]
            layer |= i64(section.exposed[y + SIDE * z] != 0) << y
        ys, zs = ys | layer, zs | i64(layer != 0) << z
    _widen(box, 0, x0, xs)
    _widen(box, 1, y0, ys)
    _widen(box, 2, z0, zs)


@vectorised_kernel
def _mesh_sections(piece: Piece, bench: _MesherScratch, begin: int, end: int) -> int:
    """Returns the first section that there might be no room for."""
    across, up = -(-piece.extent_x // SECTION), -(-piece.extent_y // SECTION)
    bench.counts[0] = bench.counts[1] = 0
    for axis in range(3 if begin == 0 else 0):
        bench.box[axis], bench.box[axis + 3] = 256, 0
    for at in range(begin, end):
        if bench.counts[0] + bench.counts[1] + _MOST_QUADS > len(bench.quads) // 2:
            return at
        x, y, z = at % across * SECTION, at // across % up * SECTION, at // (across * up) * SECTION
        nx, ny = min(piece.extent_x - x, SECTION), min(piece.extent_y - y, SECTION)
        nz, section = min(piece.extent_z - z, SECTION), bench.section[0]
        x0, y0, z0 = piece.start_x + x, piece.start_y + y, piece.start_z + z
        if copy_out(piece, section, bench.ids, x0, y0, z0, nx, ny, nz):
            find_masks(piece, section, nx, ny, nz)
            corner = x - 1 + (y - 1 << 8) + (z - 1 << 16)
            # Not a loop, so that each is compiled with its steps as constants.
            _mesh_axis(piece, bench, 0, corner, ny, nz)
            _mesh_axis(piece, bench, 1, corner, ny, nz)
            _mesh_axis(piece, bench, 2, corner, ny, nz)
            _bound(section, bench.box, x, y, z, nz)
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


def _new_bench() -> _MesherScratch:
    section = allocate(Section, 1)
    bench = _MesherScratch(section=section, ids=section["ids"][0].view(np.uint8))
    bench.quads = np.empty(3 * _MOST_QUADS, np.uint32)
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
