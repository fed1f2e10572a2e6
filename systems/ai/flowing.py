"""The arithmetic of a crowd that follows flow fields."""

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import length
from serried.kernels.primitives import floor_to_int, maximum, minimum
from serried.kernels.records import Bundle, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec3


class Crowd(Bundle):
    """One table's entities, over one grid. It is a resource, since making one takes a while."""

    origin: Vec3
    cell: f32
    width: i64
    depth: i64
    toward = span(i32)  # Of one field.
    rows = span(i64)
    goal_cells = span(i64)  # For each of `rows`.
    position = span(Vec3)
    goal = span(Vec3)
    weight = span(f32)
    urge = span(Vec3)


@inline
def _cell(crowd: Crowd, point: Vec3) -> int:
    place = minimum(maximum((point - crowd.origin) / crowd.cell, 0.0), 1e9)
    return min(floor_to_int(place.z), crowd.depth - 1) * crowd.width + min(
        floor_to_int(place.x), crowd.width - 1
    )


@kernel
def find_goal_cells(crowd: Crowd, begin: int, end: int) -> None:
    for at in range(begin, end):
        crowd.goal_cells[at] = _cell(crowd, crowd.goal[crowd.rows[at]])


@kernel
def go_with_field(crowd: Crowd, begin: int, end: int) -> None:
    """To the middle of the next cell or, in the last, to the goal itself."""
    for at in range(begin, end):
        row = crowd.rows[at]
        cell = _cell(crowd, crowd.position[row])
        ahead = i64(crowd.toward[cell])
        if ahead >= 0:
            middle = Vec3(f32(ahead % crowd.width) + 0.5, 0.0, f32(ahead // crowd.width) + 0.5)
            aim = crowd.goal[row] if ahead == cell else crowd.origin + middle * crowd.cell
            offset = (aim - crowd.position[row]) * Vec3(1.0, 0.0, 1.0)
            size = maximum(length(offset), crowd.cell * 0.5 if ahead == cell else 1e-9)
            crowd.urge[row] += offset * (crowd.weight[row] / size)
