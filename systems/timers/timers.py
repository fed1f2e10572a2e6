"""Timers are rows, so any number of them costs one pass over a column."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Query, Stage, With, World, component, field, i64, message, system
from serried.kernels import scalars
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, KernelArguments, span
from serried.systems.timers.pace import Pace

_NONE = np.zeros((0, 2), np.int64)


@component
class Timer:
    """Fires when `steps` runs out, and starts again from `period` unless that is 0."""

    steps: i64 = field(0, min=0)
    period: i64 = field(0, min=0)
    index: i64 = 0
    owner: EntityId = NO_ENTITY  # Whom it tells, if not the entity that has it.


@message
class TimerFired:
    """Sent to an entity when its timer of this `index` runs out."""

    index: i64 = 0


class _TimerColumns(KernelArguments):
    steps = span(scalars.i64)
    period = span(scalars.i64)
    due = span(scalars.i64)


@kernel
def _count_down(timers: _TimerColumns, begin: int, end: int) -> int:
    """Returns how many are due."""
    count = 0
    for row in range(begin, end):
        if timers.steps[row] == 1:
            timers.due[count], timers.steps[row], count = row, timers.period[row], count + 1
        elif timers.steps[row] > 1:
            timers.steps[row] -= 1
    return count


class FiredTimers:
    """A resource: a row of owner and index for each timer that fired in this step."""

    def __init__(self) -> None:
        self.rows: Array = _NONE
        self.scratch = _TimerColumns()


def count_down(timers: Any, scratch: _TimerColumns) -> Array:
    found = [_NONE]
    for ids, timer in timers:
        scratch.update(steps=timer.steps, period=timer.period)
        scratch.reserve(len(ids), "due")
        if len(due := scratch.due[: _count_down(scratch, end=len(ids))]):
            owners = timer.owner[due]
            found.append(np.column_stack([np.where(owners == NO_ENTITY, ids[due], owners), timer.index[due]]))
    return found[-1] if len(found) < 3 else np.concatenate(found)


@system(stage=Stage.PRE_UPDATE, when=With[Timer])
def run_timers(world: World, timers: Query[EntityId, Timer], fired: FiredTimers, pace: Pace) -> None:
    fired.rows = count_down(timers, fired.scratch) if pace.counts_timers else _NONE
    if len(fired.rows) and world.has_subscribers(TimerFired):
        owners, indices = fired.rows[np.lexsort(fired.rows.T[::-1])].T
        world.send(TimerFired(index=indices), to=owners)


class Timers:
    """The plugin that counts each `Timer` down, and sends `TimerFired` to its owner."""

    def __repr__(self) -> str:
        return "Timers()"

    def install(self, world: World) -> None:
        world.set_resource(FiredTimers())
        Pace.of(world)
        world.add_system(run_timers)
