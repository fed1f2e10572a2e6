"""Snapshots of the latest steps."""

from __future__ import annotations

import collections

from serried.ecs import Time, World
from serried.ecs.errors import Missing


class History:
    """The oldest go when they take more than `limit` bytes. A step from the past drops the future."""

    def __init__(self, limit: int) -> None:
        self._limit, self.size = limit, 0
        self._snapshots: collections.deque[bytes] = collections.deque()
        self.steps = range(0)

    def remember(self, world: World) -> None:
        step, snapshots = world.resource(Time).step, self._snapshots
        kept = step - self.steps.start if self.steps.start <= step <= self.steps.stop else 0
        while len(snapshots) > kept:
            self.size -= len(snapshots.pop())
        if self._limit:
            snapshots.append(world.snapshot())
            self.size += len(snapshots[-1])
        while self.size > self._limit:
            self.size -= len(snapshots.popleft())
        self.steps = range(step + 1 - len(snapshots), step + 1)

    def restore(self, world: World, step: int) -> None:
        if step not in self.steps:
            held = f"steps {self.steps[0]:,} to {self.steps[-1]:,}" if self.steps else "no steps"
            raise Missing(f"the inspector's history has {held}, and not {step:,}")
        world.restore(self._snapshots[step - self.steps.start])
