"""Shapes that have a parent: whose they are, and what they take from their owner."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from serried.ecs.world import World
from serried.kernels.records import Array
from serried.systems.collision.components import Asleep, Body, Group, Sensor
from serried.systems.collision.shapes import ASLEEP, DYNAMIC, KINEMATIC, SEEKING, SENSOR
from serried.systems.transform.components import Velocity
from serried.systems.transform.propagation import world_transform


class Owners:
    """For some parts, the nearest ancestor of each that has a `Velocity` or a `Group`, if there is one.

    Values are looked up once for each ancestor, however many parts it has.
    """

    def __init__(self, world: World, parents: Array) -> None:
        self._world = world
        self._family, above, asked = world.lineage(parents)
        self._can_own = world.has(self._family, Velocity) | world.is_enabled(self._family, Group)
        above = np.where(self._can_own | (above < 0), np.arange(len(above)), above)
        # Each round doubles the distance climbed.
        while not np.array_equal(higher := above[above], above):
            above = higher
        # By part. With no owner it is the root's, which then has nothing to give.
        self._places = above[asked]

    def of(self, parts: Array) -> Array:
        """Each part's owner, or itself if it has none."""
        return np.where(self._can_own[self._places], self._family[self._places], parts)

    def inherited(self, own: dict[str, Array], lacking: Sequence[type], in_step: bool) -> dict[str, Array]:
        """The fields of a `Source` in which the owners make a difference."""
        if not self._can_own.any():
            return {}
        places = self._places
        columns = {"owner": self.of(own["entity"])}
        for component in lacking:
            columns |= self._values(component, self._have(component))
        flags = self._have(Sensor) * (SENSOR | SEEKING)
        sleeps = self._have(Asleep) & in_step
        flags |= sleeps * ASLEEP
        if in_step and (moves := self._have(Velocity) & ~sleeps).any():
            is_dynamic = moves & self._have(Body)
            flags |= moves * (np.where(is_dynamic, DYNAMIC, KINEMATIC) | SEEKING)
            columns |= self._values(Velocity, moves)
            if (moves & ~is_dynamic).any():
                arms = own["position"] - world_transform(self._world, self._family).position[places]
                with np.errstate(all="ignore"):  # The kernel reports bad values.
                    columns["linear"] += np.where(
                        is_dynamic[places, None], 0, np.cross(columns["angular"], arms)
                    )
        return columns | {"flags": flags.astype(np.uint32)[places] | own["flags"]}

    def _have(self, component: type) -> Array:
        return self._can_own & self._world.is_enabled(self._family, component)

    def _values(self, component: type, holders: Array) -> dict[str, Array]:
        """By part, with the defaults where its owner is not among `holders`."""
        columns = {}
        if holders.any():
            rows = np.where(holders, holders.cumsum(), 0)[self._places]
            for name, values in vars(self._world.read(self._family[holders], component)).items():
                default = np.array([getattr(component, name)], values.dtype)
                columns[name] = np.concatenate([default, values]).take(rows, axis=0)
        return columns
