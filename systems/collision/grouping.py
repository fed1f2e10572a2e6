"""Shapes sorted by the world that they are in, for tables that hold many worlds at the same coordinates."""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i32
from serried.kernels.team import Team
from serried.systems.collision.shapes import Shapes, group_of


class Grouping(Bundle):
    members = span(i32)
    groups = span(i32)  # By member. See `group_of`.
    starts = span(i32)  # By group, and two more: its first place in `order`.
    order = span(i32)  # Within a group, the members stay as they came.


@kernel
def _look_up(shapes: Shapes, grouping: Grouping, begin: int, end: int) -> None:
    for at in range(begin, end):
        grouping.groups[at] = group_of(shapes, shapes.records[grouping.members[at]].entity)


@kernel
def _sort(grouping: Grouping, begin: int, end: int) -> None:
    starts = grouping.starts
    for at in range(end):
        starts[grouping.groups[at] + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for at in range(end):
        place = starts[grouping.groups[at] + 1]
        starts[grouping.groups[at] + 1], grouping.order[place] = place + 1, at


def grouped(shapes: Shapes, members: Array, team: Team) -> tuple[Array, Array]:
    """The order that sorts `members`, and where in it each group starts, with the end of the last."""
    groups, order = np.empty((2, len(members)), np.int32)
    starts = np.zeros(shapes.worlds + 3, np.int32)
    grouping = Grouping(members=members, groups=groups, starts=starts, order=order)
    team.run(_look_up, shapes, grouping, end=len(members), grain=8192)
    _sort(grouping, end=len(members))
    return order, starts[:-1]
