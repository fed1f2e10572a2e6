"""Between points and the cells of a grid, which are numbered row by row."""

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import floor_to_int, maximum, minimum
from serried.kernels.records import KernelArguments, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3

NO_CELL = -1


class Ground(KernelArguments):
    origin: Vec3
    cell: f32
    width: i64
    depth: i64


class GridPoints(KernelArguments):
    points = span(Vec3)
    cells = span(i64)


@inline
def cell_of(ground: Ground, point: Vec3) -> int:
    """A point outside counts as in the nearest cell."""
    place = minimum(maximum((point - ground.origin) / ground.cell, 0.0), 1e9)
    x, z = min(floor_to_int(place.x), ground.width - 1), min(floor_to_int(place.z), ground.depth - 1)
    return z * ground.width + x


@inline
def middle_of(ground: Ground, cell: int) -> Vec3:
    return (
        ground.origin
        + Vec3(f32(cell % ground.width) + 0.5, 0.0, f32(cell // ground.width) + 0.5) * ground.cell
    )


@inline
def level(offset: Vec3) -> Vec3:
    return Vec3(offset.x, 0.0, offset.z)


@kernel
def find_cells(ground: Ground, places: GridPoints, begin: int, end: int) -> None:
    for at in range(begin, end):
        places.cells[at] = cell_of(ground, places.points[at])


@kernel
def find_middles(ground: Ground, places: GridPoints, begin: int, end: int) -> None:
    for at in range(begin, end):
        places.points[at] = middle_of(ground, places.cells[at])
