"""One buffer for the quads of every piece. It is dealt out in pages, so it never needs compacting, and any
set of pieces is one draw with an instance for each page.
"""

from __future__ import annotations

import itertools

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f64, i64, u32
from serried.render.gpu import Gpu
from serried.systems.volumes.blocks import grown
from serried.systems.voxel.mesher import Quads

PAGE = 64  # As in voxels.wgsl.
_PAGE_BYTES, _FIRST_PAGES = 8 * PAGE, 256
PIECE = np.dtype(
    [
        ("owner", np.int64),  # 0 is a free row.
        ("corner", np.float64, 3),
        ("box", np.float64, (2, 3)),  # Around its quads, from the corner.
        ("first", np.int64, 2),  # Pages, of the opaque quads and of the others.
        ("quads", np.int64, 2),
    ]
)


class _Chains(Bundle):
    following = span(i64)  # By page.
    first = span(i64)
    quads = span(i64)
    places = span(i64)
    entries = span(u32)  # A page, and then its place above 7 bits for its number of quads.


class _Extent(Bundle):
    quads = span(u32)
    box = span(f64)


@kernel
def _follow(chains: _Chains, begin: int, end: int) -> None:
    at = 0
    for row in range(begin, end):
        page = chains.first[row]
        for left in range(chains.quads[row], 0, -PAGE):
            chains.entries[at], chains.entries[at + 1] = page, chains.places[row] << 7 | min(left, PAGE)
            page, at = chains.following[page], at + 2


@kernel
def _measure(extent: _Extent, begin: int, end: int) -> None:
    for quad in range(begin, end):
        first, second = i64(extent.quads[2 * quad]), i64(extent.quads[2 * quad + 1])
        normal, shift = first >> 25, 16
        for axis in range(3):
            low = first >> 8 * axis & 255
            high = low + 1 + (0 if axis == normal else second >> shift & 31)
            shift += 0 if axis == normal else 5
            extent.box[axis], extent.box[axis + 3] = (
                min(extent.box[axis], low),
                max(extent.box[axis + 3], high),
            )


class Arena:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._chains, self._extent = gpu, _Chains(), _Extent()
        self.buffer = gpu.buffer("the voxels' quads", _FIRST_PAGES * _PAGE_BYTES, "STORAGE|COPY_SRC")
        self._chains.following = np.zeros(_FIRST_PAGES, np.int64)
        self._is_free = np.ones(_FIRST_PAGES, np.bool_)
        self.pieces = np.zeros(0, PIECE)
        self._free_rows: list[int] = []
        self._pages: dict[int, Array] = {}

    def add(self, owner: int, corner: Array, quads: Quads) -> int:
        """Returns the piece's row."""
        counts = [len(each) for each in quads]
        split, total = -(-counts[0] // PAGE), sum(-(-count // PAGE) for count in counts)
        pages, data = self._take_pages(total), np.zeros((total * PAGE, 2), np.uint32)
        data[: counts[0]], data[split * PAGE :][: counts[1]] = quads
        edges = [0, *(np.flatnonzero(np.diff(pages) != 1) + 1).tolist(), total]
        for start, stop in itertools.pairwise(edges):
            self._gpu.write(self.buffer, data[start * PAGE : stop * PAGE], int(pages[start]) * _PAGE_BYTES)
        self._chains.following[pages[:-1]] = pages[1:]
        self._extent.box = box = np.array([256.0, 256, 256, 0, 0, 0])
        for each in filter(len, quads):
            self._extent.quads = each.reshape(-1)
            _measure(self._extent, end=len(each))
        if not self._free_rows:
            self._free_rows = list(range(2 * len(self.pieces) + 63, len(self.pieces) - 1, -1))
            self.pieces = grown(self.pieces, self._free_rows[0] + 1)
        row = self._free_rows.pop()
        self.pieces[row] = owner, corner, box.reshape(2, 3), (pages[0], pages[min(split, total - 1)]), counts
        self._pages[row] = pages
        return row

    def remove(self, row: int) -> None:
        self._is_free[self._pages.pop(row)], self.pieces["owner"][row] = True, 0
        self._free_rows.append(row)

    def _take_pages(self, count: int) -> Array:
        free = np.flatnonzero(self._is_free)
        if len(free) < count:
            gpu, old, length = self._gpu, self.buffer, 2 * len(self._is_free) + count
            self.buffer = gpu.buffer("the voxels' quads", length * _PAGE_BYTES, "STORAGE|COPY_SRC")
            encoder = gpu.device.create_command_encoder()
            encoder.copy_buffer_to_buffer(old, 0, self.buffer, 0, old.size)
            gpu.queue.submit([encoder.finish()])
            self._chains.following = grown(self._chains.following, length)
            self._is_free = ~grown(~self._is_free, length)
            free = np.flatnonzero(self._is_free)
        # Pages in one run take one write.
        runs = np.flatnonzero(free[count - 1 :] - free[: len(free) - count + 1] == count - 1)
        pages = free[runs[0] if len(runs) else 0 :][:count].copy()
        self._is_free[pages] = False
        return pages

    def entries(self, rows: Array, layers: Array, places: Array) -> Array:
        """An instance for each page of one layer of each of these pieces, in order."""
        quads = self.pieces["quads"][rows, layers]
        entries = np.empty((int((-(-quads // PAGE)).sum()), 2), np.uint32)
        self._chains.update(first=self.pieces["first"][rows, layers], quads=quads)
        self._chains.update(places=places, entries=entries.reshape(-1))
        _follow(self._chains, end=len(rows))
        return entries
