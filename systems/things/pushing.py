"""Blows that a member of an assembly passes to the body that carries it."""

from __future__ import annotations

import numpy as np

from serried.ecs.system import system
from serried.ecs.world import World
from serried.kernels.records import Array
from serried.systems.collision.components import Body
from serried.systems.physics.impulses import apply_impulse
from serried.systems.things.kin import base_of, having, values_of
from serried.systems.transform.components import Velocity
from serried.systems.transform.propagation import world_transform


class Pushes:
    """A resource: this step's blows. They are dealt together, since each dealing works out inertias."""

    def __init__(self) -> None:
        self.waiting: list[tuple[Array, Array, Array]] = []

    def add(self, world: World, ids: Array, impulses: Array, points: Array) -> None:
        if len(felt := np.flatnonzero(impulses.any(axis=1))):
            self.waiting.append((base_of(world, ids[felt]), impulses[felt], points[felt]))


@system
def forget_pushes(pushes: Pushes) -> None:
    """A step that raised may have left some."""
    pushes.waiting.clear()


@system
def deal_pushes(world: World, pushes: Pushes) -> None:
    if pushes.waiting:
        bases, impulses, points = map(np.concatenate, zip(*pushes.waiting, strict=True))
        if (moves := having(world, bases, Body)).any():
            apply_impulse(world, bases[moves], impulses[moves], points[moves])


def velocities_at(world: World, bases: Array, points: Array) -> Array:
    """How fast a point of each base moves, taking its origin for its centre of mass."""
    linear, angular = (values_of(world, bases, Velocity, name, 0) for name in ("linear", "angular"))
    if (spins := angular.any(axis=1)).any():
        arms = points[spins] - world_transform(world, bases[spins]).position
        linear[spins] += np.cross(angular[spins], arms)
    return linear
