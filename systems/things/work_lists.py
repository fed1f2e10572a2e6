"""Records that a compiled system leaves for the next system, which deals with them in bulk."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from serried.ecs import World
from serried.ecs.plugin import Service
from serried.kernels.linkage import inline
from serried.kernels.primitives import atomic_add
from serried.kernels.records import Array, KernelArguments


class WorkList:
    """For kernel arguments of `used`, which is one number, and `records` that have an `entity`."""

    used: Array
    records: Array

    def __init__(self) -> None:
        super().__init__()
        self.used = np.zeros(1, np.int64)

    @inline
    def add(self) -> Any:
        """A record to fill in."""
        return self.records[atomic_add(self.used, 0, 1)]

    def emptied(self) -> Array:
        """By entity, so that neither the threads nor the order of the rows leave a trace."""
        records, self.used[0] = self.records[: self.used[0]], 0
        return records.take(records["entity"].argsort())


class WorkListWriter(Service):
    """A compiled system's way to a work list, with room for a record from each entity that has `subject`."""

    subject: ClassVar[type]
    add: Any

    def __init__(self, world: World) -> None:
        self._work_list: Any = world.resource(self.compiled_as)
        self._query = world.query(self.subject)

    def refresh(self) -> None:
        self._work_list.reserve(self._query.count(), "records")
        self._work_list.used[0] = 0

    def for_compiled_code(self, names: frozenset[str]) -> KernelArguments:
        return self._work_list
