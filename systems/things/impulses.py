"""Impulses that a member of an assembly passes to the body that carries it."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import World, system
from serried.kernels.maths import cross
from serried.kernels.records import Array
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import Body
from serried.systems.physics.bodies.impulses import apply_impulse
from serried.systems.things.ancestry import Ancestry
from serried.systems.things.lookups import having, values_of
from serried.systems.transform.components import Velocity
from serried.systems.transform.propagation import world_transform


class PendingImpulses:
    """A resource: this step's impulses. They are dealt together, since each dealing works out inertias."""

    def __init__(self) -> None:
        self.waiting: list[tuple[Array, Array, Array]] = []

    def add(self, bases: Array, impulses: Array, points: Array) -> None:
        """They are summed in this order, so it must not be that of the rows."""
        if impulses.any():
            self.waiting.append((bases, impulses, points))


@system
def clear_impulses(pending: PendingImpulses) -> None:
    """A step that raised may have left some."""
    pending.waiting.clear()


@system
def apply_impulses(world: World, pending: PendingImpulses) -> None:
    if pending.waiting:
        bases, impulses, points = map(np.concatenate, zip(*pending.waiting, strict=True))
        if (moves := having(world, bases, Body) & impulses.any(axis=1)).any():
            apply_impulse(world, bases[moves], impulses[moves], points[moves])


def velocities_at(world: World, bases: Array, points: Array) -> Array:
    """How fast a point of each base moves, taking its origin for its centre of mass."""
    linear, angular = (values_of(world, bases, Velocity, name, 0) for name in ("linear", "angular"))
    if (spins := angular.any(axis=1)).any():
        arms = points[spins] - world_transform(world, bases[spins]).position
        linear[spins] += np.cross(angular[spins], arms)
    return linear


def velocity_at(base: int, point: Vec3, velocities: Any, ancestry: Ancestry) -> Vec3:
    """`velocities_at`, for compiled code."""
    if base not in velocities:
        return Vec3(0.0, 0.0, 0.0)
    velocity = velocities[base]
    return velocity.linear + cross(velocity.angular, point - ancestry.position(base))
