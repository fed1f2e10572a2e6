"""Shapes sorted by the world that they are in, for tables that hold many worlds at the same coordinates."""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.records import Array
from serried.kernels.team import Team
from serried.systems.collision.shapes import Shapes, group_of
from serried.systems.collision.sorting import Sorter


@kernel
def _look_up(shapes: Shapes, sorter: Sorter, begin: int, end: int) -> None:
    for at in range(begin, end):
        sorter.keys[at] = group_of(shapes, shapes.records[sorter.keys[at]].entity)


def grouped(sorter: Sorter, shapes: Shapes, members: Array, team: Team) -> tuple[Array, Array]:
    """The order that sorts `members`, and where in it each `group_of` starts, with the end of the last."""
    sorter.make_room(len(members))
    sorter.keys[: len(members)] = members
    team.run(_look_up, shapes, sorter, end=len(members), grain=8192)
    return sorter.sort(len(members), shapes.worlds + 1)
