"""Timers are rows, so any number of them costs one pass over a column."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.field_types import EntityId, i64
from serried.ecs.fields import field
from serried.ecs.ids import NO_ENTITY
from serried.ecs.query import Query
from serried.ecs.schema import component, message
from serried.ecs.system import Stage, system
from serried.ecs.world import World
from serried.kernels.records import Array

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
    index: i64 = 0


class Fired:
    """A resource: a row of owner and index for each timer that fired in this step."""

    def __init__(self) -> None:
        self.rows: Array = _NONE


def count_down(timers: Any) -> Array:
    found = [_NONE]
    for ids, timer in timers:
        steps = timer.steps
        due = np.flatnonzero(steps == 1)
        steps -= steps > 0
        if len(due):
            steps[due], owners = timer.period[due], timer.owner[due]
            found.append(np.column_stack([np.where(owners == NO_ENTITY, ids[due], owners), timer.index[due]]))
    return found[-1] if len(found) < 3 else np.concatenate(found)


@system(stage=Stage.PRE_UPDATE)
def run_timers(world: World, timers: Query[EntityId, Timer], fired: Fired) -> None:
    fired.rows = count_down(timers)
    if len(fired.rows) and world.has_subscribers(TimerFired):
        owners, indices = fired.rows[np.lexsort(fired.rows.T[::-1])].T
        world.send(TimerFired(index=indices), to=owners)


class Timers:
    """The plugin that counts each `Timer` down, and sends `TimerFired` to its owner."""

    def install(self, world: World) -> None:
        world.set_resource(Fired())
        world.add_system(run_timers)
