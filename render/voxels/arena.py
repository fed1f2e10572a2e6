"""One buffer for the quads of every piece, dealt out in pages. Any set of pieces is then one draw, with an
instance for each page.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from serried.kernels.records import Array, Record
from serried.kernels.scalars import f64, i64
from serried.kernels.vectors import Vec3
from serried.systems.volumes.blocks import grown
from serried.systems.voxel.mesher import Quads

if TYPE_CHECKING:  # Kernels import this module, and are compiled where there is no wgpu.
    from serried.render.gpu import Gpu

PAGE = 64  # As in voxels.wgsl.
_PAGE_BYTES, _FIRST_PAGES = 8 * PAGE, 256
_FREE, _TAKEN = b"\0", b"\1"


class StoredPiece(Record):
    owner: i64  # The number of its voxels; 0 is a free row.
    x: f64  # Its corner.
    y: f64
    z: f64
    low: Vec3  # Of the box around its quads, from the corner.
    high: Vec3
    first: i64  # Its first page. The see-through quads start on the page after the opaque ones.
    opaque: i64
    see_through: i64


class Arena:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._pages = gpu, bytearray(_FIRST_PAGES)
        self.buffer = gpu.buffer("the voxels' quads", _FIRST_PAGES * _PAGE_BYTES, "STORAGE|COPY_SRC")
        self.pieces = np.zeros(0, StoredPiece.dtype)
        self._free_rows: list[int] = []
        self._runs: dict[int, tuple[int, int]] = {}

    def add(self, owner: int, corner: Array, quads: Quads) -> int:
        """Returns the piece's row."""
        opaque, see_through, box = quads
        split = -(-len(opaque) // PAGE)
        first = self._take(count := split - (-len(see_through) // PAGE))
        data = opaque
        if len(see_through):
            data = np.concatenate([opaque, np.zeros((split * PAGE - len(opaque), 2), np.uint32), see_through])
        self._gpu.write(self.buffer, data, first * _PAGE_BYTES)
        if not self._free_rows:
            self._free_rows = list(range(2 * len(self.pieces) + 63, len(self.pieces) - 1, -1))
            self.pieces = grown(self.pieces, self._free_rows[0] + 1)
        row = self._free_rows.pop()
        self.pieces[row] = owner, *corner.tolist(), box[:3], box[3:], first, len(opaque), len(see_through)
        self._runs[row] = first, count
        return row

    def remove(self, row: int) -> None:
        first, count = self._runs.pop(row)
        self._pages[first : first + count], self.pieces["owner"][row] = _FREE * count, 0
        self._free_rows.append(row)

    def _take(self, count: int) -> int:
        """The first run of free pages that is long enough, which keeps the gaps near the start small."""
        if (first := self._pages.find(_FREE * count)) < 0:
            gpu, old, first = self._gpu, self.buffer, len(self._pages)
            self.buffer = gpu.buffer(
                "the voxels' quads", (2 * first + count) * _PAGE_BYTES, "STORAGE|COPY_SRC"
            )
            encoder = gpu.device.create_command_encoder()
            encoder.copy_buffer_to_buffer(old, 0, self.buffer, 0, old.size)
            gpu.queue.submit([encoder.finish()])
            self._pages += _FREE * (first + count)
        self._pages[first : first + count] = _TAKEN * count
        return first
