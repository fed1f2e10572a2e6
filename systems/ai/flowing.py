"""Steering a crowd along the flow fields that it shares."""

from __future__ import annotations

from serried.ecs.field_types import f32, vec3
from serried.ecs.fields import field
from serried.ecs.schema import component
from serried.ecs.system import system
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels import scalars
from serried.kernels.kernel import kernel
from serried.kernels.maths import length
from serried.kernels.primitives import maximum
from serried.kernels.records import Bundle, span
from serried.kernels.scalars import i32, i64
from serried.kernels.vectors import Vec3
from serried.systems.ai.grids import NavGrid
from serried.systems.ai.ground import Ground, cell_of, level, middle_of
from serried.systems.ai.steering import Steering
from serried.systems.things.gathering import by_asset
from serried.systems.transform.components import Transform


@component(requires=(Steering,))
class Flow:
    """Steers to `goal` along a field that it shares with all whose goals are in that cell."""

    grid: NavGrid | str | None = None
    goal: vec3 = (0.0, 0.0, 0.0)
    weight: f32 = field(1.0, min=0, max=1e6)


class Crowd(Bundle):
    """A resource of scratch memory: one table's entities, over one grid."""

    toward = span(i32)  # Of one field.
    keys = span(i64)  # The cell of a goal, above a row.
    position = span(Vec3)
    goal = span(Vec3)
    weight = span(scalars.f32)
    urge = span(Vec3)


@kernel
def _note_goals(ground: Ground, crowd: Crowd, begin: int, end: int) -> None:
    for at in range(begin, end):
        crowd.keys[at] |= cell_of(ground, crowd.goal[crowd.keys[at]]) << 32


@kernel
def _go_with_field(ground: Ground, crowd: Crowd, begin: int, end: int) -> int:
    """To the middle of the next cell or, in the last, to the goal. Returns where another goal begins."""
    for at in range(begin, end):
        if crowd.keys[at] >> 32 != crowd.keys[begin] >> 32:
            return at
        row = crowd.keys[at] & 0xFFFFFFFF
        cell = cell_of(ground, crowd.position[row])
        ahead = i64(crowd.toward[cell])
        if ahead >= 0:
            offset = level(
                (crowd.goal[row] if ahead == cell else middle_of(ground, ahead)) - crowd.position[row]
            )
            size = maximum(length(offset), ground.cell * 0.5 if ahead == cell else 1e-9)
            crowd.urge[row] += offset * (crowd.weight[row] / size)
    return end


@system
def follow_flows(
    world: World, crowd: Crowd, flow: Read[Flow], steering: Steering, transform: Read[Transform]
) -> None:
    crowd.update(position=transform.position, goal=flow.goal, weight=flow.weight, urge=steering.urge)
    for grid, crowd.keys in by_asset(world, flow.grid):
        _note_goals(grid._ground, crowd, end=len(crowd.keys))
        crowd.keys.sort()
        at = 0
        while at < len(crowd.keys):
            crowd.toward = grid._kept_field(int(crowd.keys[at]) >> 32)._toward
            at = _go_with_field(grid._ground, crowd, begin=at, end=len(crowd.keys))
