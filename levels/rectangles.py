"""Joining the cells of a picture or a grid into few rectangles, or into patches."""

from __future__ import annotations

import types

import numpy as np

from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i32, i64

# Up to here the same functions run as plain Python, which is quicker than waiting for the compiler.
_MOST_CELLS_UNCOMPILED = 40_000


class Cover(KernelArguments):
    cells = span(i32)  # Row by row, and negative where there is nothing. They are used up.
    found = span(i32)  # For each result its label, column, row, width and height.
    stack = span(i32)
    width: i64
    room: i64


@inline
def _found(cover: Cover, count: int, label: int, column: int, row: int, width: int, height: int) -> int:
    """The new count, which goes on past the room."""
    if count < cover.room:
        found, at = cover.found, 5 * count
        found[at], found[at + 1], found[at + 2] = label, column, row
        found[at + 3], found[at + 4] = width, height
    return count + 1


@kernel
def _cover_with_rectangles(cover: Cover, begin: int, end: int) -> int:
    """From each cell that is left, go right as far as its label does, and then down."""
    cells, width, count = cover.cells, cover.width, 0
    for at in range(begin, end):
        label = cells[at]
        if label < 0:
            continue
        across, down, is_whole = 1, 0, True
        while at % width + across < width and cells[at + across] == label:
            across += 1
        while is_whole:
            for each in range(at + down * width, at + down * width + across):
                cells[each] = -1
            down += 1
            is_whole = at + down * width < end
            for each in range(at + down * width, at + down * width + across):
                is_whole = is_whole and cells[each] == label
        count = _found(cover, count, label, at % width, at // width, across, down)
    return count


@kernel
def _bound_patches(cover: Cover, begin: int, end: int) -> int:
    """The box around each set of cells that touch, if only at a corner."""
    cells, width, count = cover.cells, cover.width, 0
    for at in range(begin, end):
        label = cells[at]
        if label < 0:
            continue
        left, right, bottom, waiting = at % width, at % width, at // width, 1
        cover.stack[0], cells[at] = at, -1
        while waiting:
            waiting -= 1
            row, column = cover.stack[waiting] // width, cover.stack[waiting] % width
            left, right, bottom = min(left, column), max(right, column), max(bottom, row)
            for y in range(max(row - 1, 0), min(row + 2, end // width)):
                for x in range(max(column - 1, 0), min(column + 2, width)):
                    if cells[y * width + x] == label:
                        cover.stack[waiting], cells[y * width + x] = y * width + x, -1
                        waiting += 1
        count = _found(cover, count, label, left, at // width, right - left + 1, bottom - at // width + 1)
    return count


def _run(job: Kernel, labels: Array, limit: int) -> Array | None:
    cells = np.array(labels, np.int32, order="C").ravel()
    filled = int(np.count_nonzero(cells >= 0))
    room, width = min(filled, limit), labels.shape[1]
    found, stack = np.empty(5 * room, np.int32), np.empty(filled, np.int32)
    if not filled:
        count = 0
    elif cells.size <= _MOST_CELLS_UNCOMPILED:
        plain = types.SimpleNamespace(
            cells=cells.data, found=found.data, stack=stack.data, width=width, room=room
        )
        count = job.function(plain, 0, cells.size)
    else:
        count = job(Cover(cells=cells, found=found, stack=stack, width=width, room=room), end=cells.size)
    return None if count > room else found[: 5 * count].reshape(-1, 5)


def rectangles(labels: Array, limit: int) -> Array | None:
    """Rows of label, column, row, width and height that cover each labelled cell once; None past `limit`.

    Each label takes the better of two greedy covers, by rows and by columns.
    """
    by_rows = _run(_cover_with_rectangles, labels, limit)
    if by_rows is None or (turned := _run(_cover_with_rectangles, labels.T, limit)) is None:
        return by_rows
    by_columns, kinds = turned[:, [0, 2, 1, 4, 3]], int(labels.max(initial=0)) + 1
    is_better = np.bincount(by_columns[:, 0], minlength=kinds) < np.bincount(by_rows[:, 0], minlength=kinds)
    return np.concatenate([by_rows[~is_better[by_rows[:, 0]]], by_columns[is_better[by_columns[:, 0]]]])


def patches(labels: Array, limit: int) -> Array | None:
    return _run(_bound_patches, labels, limit)
