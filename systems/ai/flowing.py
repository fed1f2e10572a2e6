"""Steering a crowd along the flow fields that it shares."""

from __future__ import annotations

from serried.ecs import Read, World, component, f32, field, system, vec3
from serried.kernels import scalars
from serried.kernels.kernel import kernel
from serried.kernels.maths import length
from serried.kernels.primitives import maximum
from serried.kernels.records import KernelArguments, span
from serried.kernels.scalars import i32, i64
from serried.kernels.vectors import Vec3
from serried.systems.ai.grids import NavGrid
from serried.systems.ai.ground import Ground, cell_of, level, middle_of
from serried.systems.ai.steering import Steering
from serried.systems.things.lookups import by_asset
from serried.systems.transform.components import Transform


@component(requires=(Steering,))
class Flow:
    """Steers to `goal` along a field that it shares with all whose goals are in that cell."""

    grid: NavGrid | str | None = None
    goal: vec3 = (0.0, 0.0, 0.0)
    weight: f32 = field(1.0, min=0, max=1e6)


class FlowAgents(KernelArguments):
    """A resource of scratch memory: one table's entities, over one grid."""

    toward = span(i32)  # Of one field.
    keys = span(i64)  # The cell of a goal, above a row.
    position = span(Vec3)
    goal = span(Vec3)
    weight = span(scalars.f32)
    urge = span(Vec3)


@kernel
def _note_goals(ground: Ground, agents: FlowAgents, begin: int, end: int) -> None:
    for at in range(begin, end):
        agents.keys[at] |= cell_of(ground, agents.goal[agents.keys[at]]) << 32


@kernel
def _go_with_field(ground: Ground, agents: FlowAgents, begin: int, end: int) -> int:
    """To the middle of the next cell or, in the last, to the goal. Returns where another goal begins."""
    for at in range(begin, end):
        if agents.keys[at] >> 32 != agents.keys[begin] >> 32:
            return at
        row = agents.keys[at] & 0xFFFFFFFF
        cell = cell_of(ground, agents.position[row])
        ahead = i64(agents.toward[cell])
        if ahead >= 0:
            offset = level(
                (agents.goal[row] if ahead == cell else middle_of(ground, ahead)) - agents.position[row]
            )
            size = maximum(length(offset), ground.cell * 0.5 if ahead == cell else 1e-9)
            agents.urge[row] += offset * (agents.weight[row] / size)
    return end


@system
def follow_flows(
    world: World, agents: FlowAgents, flow: Read[Flow], steering: Steering, transform: Read[Transform]
) -> None:
    agents.update(position=transform.position, goal=flow.goal, weight=flow.weight, urge=steering.urge)
    for grid, agents.keys in by_asset(world, flow.grid):
        _note_goals(grid._ground, agents, end=len(agents.keys))
        agents.keys.sort()
        at = 0
        while at < len(agents.keys):
            agents.toward = grid._kept_field(int(agents.keys[at]) >> 32)._toward
            at = _go_with_field(grid._ground, agents, begin=at, end=len(agents.keys))
