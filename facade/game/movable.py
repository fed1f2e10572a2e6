"""Entities that walls stop and that push each other, but that never slide, spin or bounce of themselves.

Games move these by writing `position` as often as by `velocity`. So a short move is handed to physics as a
velocity for one step, and afterwards the entity has its own velocity back, less whatever was blocked.
"""

from __future__ import annotations

from serried.ecs.queries.query import Query
from serried.ecs.queries.terms import Read, With
from serried.ecs.resources import Time
from serried.ecs.scheduling.system import Stage, system
from serried.ecs.schema.declarations import component
from serried.ecs.schema.field_types import EntityId, f32, vec3
from serried.ecs.world import World
from serried.kernels.primitives import maximum, minimum
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import Body, Sensor
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.transform.components import Transform, Velocity


@component(requires=(Body,))
class Movable:
    stride: f32 = 0.0  # At a scale of 1. A longer move is a teleport.
    is_settled: bool = False
    settled_at: vec3 = (0.0, 0.0, 0.0)
    own_velocity: vec3 = (0.0, 0.0, 0.0)
    swept_velocity: vec3 = (0.0, 0.0, 0.0)


@component
class BareMask:
    """Marks an entity that is a sensor only because nothing has said whether it is solid."""


@system(stage=Stage.PHYSICS, before="broad_phase")
def harden_bodies(world: World, late: Query[EntityId, With[Body, BareMask]]) -> None:
    """A body is solid whether its mask came before it or after."""
    if late.count():
        world.remove(late.ids(), Sensor, BareMask)


def _any_movable(movables: Query[Read[Movable]]) -> bool:
    return movables.count() > 0


@system(stage=Stage.PHYSICS, before="broad_phase", compiled=True, when=_any_movable)
def sweep_moves(movable: Movable, transform: Transform, velocity: Velocity, time: Time) -> None:
    movable.own_velocity, move = velocity.linear, transform.position - movable.settled_at
    if movable.is_settled and time.dt > 0 and max(abs(move)) <= movable.stride * max(abs(transform.scale)):
        transform.position = movable.settled_at
        velocity.linear += move / time.dt
    movable.swept_velocity = velocity.linear


@system(stage=Stage.PHYSICS, after="solver", compiled=True, when=_any_movable)
def settle_moves(
    movable: Movable, transform: Transform, velocity: Velocity, time: Time, settings: PhysicsSettings
) -> None:
    still, unblocked = Vec3(0, 0, 0), movable.own_velocity + settings.gravity * time.dt
    left = movable.own_velocity - (movable.swept_velocity - velocity.linear)
    velocity.linear = minimum(maximum(left, minimum(unblocked, still)), maximum(unblocked, still))
    movable.settled_at, movable.is_settled = transform.position, True
