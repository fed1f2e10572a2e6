"""Turning toward an `Aim`, one axis at a time."""

from __future__ import annotations

import math

from serried.ecs import NO_ENTITY, EntityId, Lookup, Read, Time, With, component, f32, field, system, vec3
from serried.kernels.maths import axis_angle, cross, dot, inverse, length, normalize, rotate
from serried.kernels.vectors import Vec3
from serried.systems.things.ancestry import Ancestry, holder
from serried.systems.transform.components import Transform

_WHOLE_TURN = 6.283  # Limits at least this far apart are none.


@component(requires=(Transform,))
class Aim:
    """The point in the world at which a turret should shoot. Without `Targeting`, a player sets it."""

    point: vec3 = (0.0, 0.0, 0.0)
    active: bool = False


@component
class SwivelGoal:
    """Apart from `Swivel`, so that planning need not copy what it looks up."""

    angle: f32 = 0.0


@component(requires=(Transform, SwivelGoal))
class Swivel:
    """Turns an entity about one of its own axes, to bring its -z toward the aim."""

    axis: vec3 = (0.0, 1.0, 0.0)
    speed: f32 = field(3.0, min=0)  # Radians a second.
    low: f32 = field(-math.pi, min=-7, max=7)
    high: f32 = field(math.pi, min=-7, max=7)
    rests: bool = True  # Whether it goes back to 0 when there is no aim.
    angle: f32 = 0.0  # From the rotation that it started with.


def _wrapped(angle: float) -> float:
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@system(parallel=True, when=With[Swivel])
def plan_swivels(
    me: EntityId,
    swivel: Read[Swivel],
    plan: SwivelGoal,
    aims: Lookup[Read[Aim]],
    swivels: Lookup[Read[Swivel]],
    ancestry: Ancestry,
) -> None:
    aimer = holder(me, aims, ancestry)
    if aimer == NO_ENTITY or not aims[aimer].active:
        plan.angle = min(max(0.0, swivel.low), swivel.high) if swivel.rests else swivel.angle
        return
    (position, turn, _), axis = ancestry.place(me), normalize(swivel.axis)
    way = rotate(axis_angle(axis, swivel.angle) * inverse(turn), aims[aimer].point - position)
    side = normalize(cross(axis, Vec3(0.0, 0.0, -1.0) if abs(axis.z) < 0.999 else Vec3(0.0, 1.0, 0.0)))
    ahead = dot(way, cross(side, axis))
    outer = holder(ancestry.parent(me), swivels, ancestry)
    if outer != NO_ENTITY and abs(dot(normalize(swivels[outer].axis), axis)) < 0.5:
        # The outer one will bring the aim into this one's plane, so only the elevation counts.
        ahead = length(way - side * dot(way, side))
    goal = math.atan2(dot(way, side), ahead)
    if swivel.high - swivel.low < _WHOLE_TURN:
        middle = (swivel.low + swivel.high) / 2
        goal = min(max(middle + _wrapped(goal - middle), swivel.low), swivel.high)
    plan.angle = goal


@system(parallel=True, when=With[Swivel])
def turn_swivels(swivel: Swivel, plan: Read[SwivelGoal], transform: Transform, time: Time) -> None:
    is_free, most = swivel.high - swivel.low >= _WHOLE_TURN, swivel.speed * time.dt
    gap = _wrapped(plan.angle - swivel.angle) if is_free else plan.angle - swivel.angle
    turn = min(max(gap, -most), most)
    if abs(turn) > 1e-6:
        swivel.angle = _wrapped(swivel.angle + turn) if is_free else swivel.angle + turn
        transform.rotation = normalize(transform.rotation * axis_angle(swivel.axis, turn))
