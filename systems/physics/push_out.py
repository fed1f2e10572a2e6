"""Entities that walls stop and that push each other, but that never slide, spin or bounce of themselves.

Games move these by writing `position` as often as by `velocity`. So a short move is handed to physics as a
velocity for one step, and afterwards the entity has its own velocity back, less whatever was blocked.
"""

from __future__ import annotations

from typing import Any

from serried.ecs import Stage, Time, With, World, checks, component, f32, system, vec3
from serried.ecs.errors import InvalidState
from serried.ecs.plugin import as_array
from serried.kernels.primitives import maximum, minimum
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SIZE, Body, Locks, Surface
from serried.systems.physics.plugin import Physics
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.transform.components import Transform, Velocity


@component(requires=(Body,))
class Movable:
    """What `make_movable` gives an entity."""

    stride: f32 = 0.0  # At a scale of 1. A longer move is a teleport.
    is_settled: bool = False
    settled_at: vec3 = (0.0, 0.0, 0.0)
    own_velocity: vec3 = (0.0, 0.0, 0.0)
    swept_velocity: vec3 = (0.0, 0.0, 0.0)


@system(stage=Stage.PHYSICS, before="broad_phase", compiled=True, when=With[Movable])
def sweep_moves(movable: Movable, transform: Transform, velocity: Velocity, time: Time) -> None:
    movable.own_velocity, move = velocity.linear, transform.position - movable.settled_at
    if movable.is_settled and time.dt > 0 and max(abs(move)) <= movable.stride * max(abs(transform.scale)):
        transform.position = movable.settled_at
        velocity.linear += move / time.dt
    movable.swept_velocity = velocity.linear


@system(stage=Stage.PHYSICS, after="solver", compiled=True, when=With[Movable])
def settle_moves(
    movable: Movable, transform: Transform, velocity: Velocity, time: Time, settings: PhysicsSettings
) -> None:
    still, unblocked = Vec3(0, 0, 0), movable.own_velocity + settings.gravity * time.dt
    left = movable.own_velocity - (movable.swept_velocity - velocity.linear)
    velocity.linear = minimum(maximum(left, minimum(unblocked, still)), maximum(unblocked, still))
    movable.settled_at, movable.is_settled = transform.position, True


def make_movable(world: World, entities: Any, size: float, *, flat: bool = False) -> None:
    """Let walls stop one entity or many, whether they are moved by position or by velocity. See `PushOut`.

    A move of more than twice `size` in a step is a teleport. `flat` keeps them to their z, for 2D.
    """
    ids, stride = (
        checks.instance("the world", world, World).tables.living(entities),
        2 * checks.number("size", size, 0, MAX_SIZE),
    )
    world.add(ids, Movable(stride), Locks(linear=(False, False, bool(flat)), angular=(True, True, True)))
    world.add(as_array(ids)[~world.has(as_array(ids), Surface)], Surface(friction=0))


class PushOut:
    """The plugin for entities that `make_movable` has been called on. It needs `sr.Physics` first.

    >>> world = sr.World()
    >>> for plugin in sr.Physics(gravity=(0, 0, 0)), sr.PushOut():
    ...     world.install(plugin)
    >>> wall, ball = world.spawn(sr.Transform((2, 0, 0)), sr.Box(0.5)), world.spawn(sr.Sphere(0.5))
    >>> sr.make_movable(world, ball, 1)
    >>> for _ in range(30):
    ...     world.get(ball, sr.Transform).position.x += 0.2
    ...     world.step()
    >>> round(world.get(ball, sr.Transform).position.x, 1)
    1.0
    """

    def __repr__(self) -> str:
        return "PushOut()"

    def install(self, world: World) -> None:
        if not world.has_plugin(Physics):
            raise InvalidState("PushOut needs sr.Physics; install that first")
        world.add_system(sweep_moves)
        world.add_system(settle_moves)
