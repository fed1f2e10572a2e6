"""A turret's three pieces. `Targeting` sets an `Aim`; each `Swivel` and `AutoFire` at or below it obeys."""

from __future__ import annotations

import math

from serried.ecs.commands import Commands
from serried.ecs.field_types import EntityId, f32, u32, vec3
from serried.ecs.fields import field
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import NO_ENTITY
from serried.ecs.parameters import Lookup
from serried.ecs.resources import Time
from serried.ecs.schema import component
from serried.ecs.system import system
from serried.ecs.terms import Read
from serried.kernels.maths import axis_angle, cross, distance, dot, inverse, length, normalize, rotate
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import ALL_LAYERS, Group
from serried.systems.things.actions import Command, Interactor, Urgency
from serried.systems.things.conditions import any_with
from serried.systems.things.health import Health, Team, friends_of
from serried.systems.things.kin import base, holder, pose
from serried.systems.things.outlook import SharedSpace, SharedTeams
from serried.systems.things.sight import is_due, is_hostile, nearest_hostile
from serried.systems.things.weapons import Gun
from serried.systems.transform.components import Transform, Velocity

_WHOLE_TURN = 6.283  # Limits at least this far apart are none.


@component(requires=(Transform,))
class Aim:
    """The point in the world at which a turret should shoot. Without `Targeting`, a player sets it."""

    point: vec3 = (0.0, 0.0, 0.0)
    is_active: bool = False


@component(requires=(Aim,))
class Targeting:
    """Aims at the nearest hostile that is in range, in the cone about its -z and in sight."""

    range: f32 = field(50.0, min=0, max=1e9)
    cone: f32 = field(math.pi, min=0, max=3.2)  # Radians from the middle to the edge.
    needs_sight: bool = True
    mask: u32 = ALL_LAYERS  # The layers that block the view.
    interval: f32 = field(0.25, min=0)  # Seconds between searches.
    shot_speed: f32 = field(0.0, min=0)  # If it is given, it aims ahead of a moving target.
    target: EntityId = NO_ENTITY


@component(requires=(Transform,))
class Swivel:
    """Turns an entity about one of its own axes, to bring its -z toward the aim."""

    axis: vec3 = (0.0, 1.0, 0.0)
    speed: f32 = field(3.0, min=0)  # Radians a second.
    low: f32 = field(-math.pi, min=-7, max=7)
    high: f32 = field(math.pi, min=-7, max=7)
    rests: bool = True  # Whether it goes back to 0 when there is no aim.
    angle: f32 = 0.0
    goal: f32 = 0.0


@component(requires=(Transform,))
class AutoFire:
    """While its -z is on the aim, it asks for its `Interactor`'s action or else holds its `Gun`'s trigger."""

    tolerance: f32 = field(0.05, min=0, max=3.2)  # Radians.
    is_on_target: bool = False


@system(parallel=True, when=any_with(Targeting))
def choose_targets(
    me: EntityId,
    targeting: Targeting,
    aim: Aim,
    others: SharedTeams,
    space: SharedSpace,
    teams: Lookup[Read[Team]],
    healths: Lookup[Read[Health]],
    transforms: Lookup[Read[Transform]],
    velocities: Lookup[Read[Velocity]],
    groups: Lookup[Read[Group]],
    parents: Lookup[Parent],
    time: Time,
) -> None:
    target, looks = targeting.target, is_due(me, targeting.interval, time)
    if target == NO_ENTITY and not looks:
        aim.is_active = False
        return
    (eye, turn), friends = pose(me, transforms, parents), friends_of(me, teams, parents)
    point = pose(target, transforms, parents)[0]
    if looks or not is_hostile(target, friends, teams, healths) or distance(point, eye) > targeting.range:
        ahead, own = rotate(turn, Vec3(0.0, 0.0, -1.0)), base(me, velocities, groups, parents)
        target = nearest_hostile(targeting, eye, ahead, own, friends, others, teams, healths, space)
        point = pose(target, transforms, parents)[0]
    targeting.target, aim.is_active = target, target != NO_ENTITY
    if target != NO_ENTITY:
        aim.point = point
        if targeting.shot_speed > 0 and target in velocities:
            aim.point += _lead(point - eye, velocities[target].linear, targeting.shot_speed)


def _lead(offset: Vec3, velocity: Vec3, speed: float) -> Vec3:
    """How far the target moves before a shot can meet it; nothing if it is the faster."""
    spare, closing = speed * speed - dot(velocity, velocity), dot(offset, velocity)
    if spare <= 0:
        return Vec3(0.0, 0.0, 0.0)
    return velocity * ((closing + math.sqrt(closing * closing + spare * dot(offset, offset))) / spare)


def _wrapped(angle: float) -> float:
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@system(parallel=True, when=any_with(Swivel))
def plan_swivels(
    me: EntityId,
    swivel: Swivel,
    aims: Lookup[Read[Aim]],
    swivels: Lookup[Read[Swivel]],
    transforms: Lookup[Read[Transform]],
    parents: Lookup[Parent],
) -> None:
    aimer = holder(me, aims, parents)
    if aimer == NO_ENTITY or not aims[aimer].is_active:
        swivel.goal = min(max(0.0, swivel.low), swivel.high) if swivel.rests else swivel.angle
        return
    (position, turn), axis = pose(me, transforms, parents), normalize(swivel.axis)
    way = rotate(axis_angle(axis, swivel.angle) * inverse(turn), aims[aimer].point - position)
    side = normalize(cross(axis, Vec3(0.0, 0.0, -1.0) if abs(axis.z) < 0.999 else Vec3(0.0, 1.0, 0.0)))
    ahead = dot(way, cross(side, axis))
    outer = holder(parents[me].entity, swivels, parents) if me in parents else NO_ENTITY
    if outer != NO_ENTITY and abs(dot(normalize(swivels[outer].axis), axis)) < 0.5:
        # The outer one will bring the aim into this one's plane, so only the elevation counts.
        ahead = length(way - side * dot(way, side))
    goal = math.atan2(dot(way, side), ahead)
    if swivel.high - swivel.low < _WHOLE_TURN:
        middle = (swivel.low + swivel.high) / 2
        goal = min(max(middle + _wrapped(goal - middle), swivel.low), swivel.high)
    swivel.goal = goal


@system(parallel=True, when=any_with(Swivel))
def turn_swivels(swivel: Swivel, transform: Transform, time: Time) -> None:
    is_free, most = swivel.high - swivel.low >= _WHOLE_TURN, swivel.speed * time.dt
    gap = _wrapped(swivel.goal - swivel.angle) if is_free else swivel.goal - swivel.angle
    turn = min(max(gap, -most), most)
    if abs(turn) > 1e-6:
        swivel.angle = _wrapped(swivel.angle + turn) if is_free else swivel.angle + turn
        transform.rotation = normalize(transform.rotation * axis_angle(swivel.axis, turn))


@system(parallel=True, when=any_with(AutoFire))
def pull_triggers(
    me: EntityId,
    auto: AutoFire,
    gun: Gun | None,
    interactor: Read[Interactor] | None,
    aims: Lookup[Read[Aim]],
    transforms: Lookup[Read[Transform]],
    parents: Lookup[Parent],
    commands: Commands,
) -> None:
    aimer, auto.is_on_target = holder(me, aims, parents), False
    if aimer != NO_ENTITY and aims[aimer].is_active:
        (position, turn), point = pose(me, transforms, parents), aims[aimer].point
        way = rotate(inverse(turn), point - position)
        auto.is_on_target = math.atan2(math.hypot(way.x, way.y), -way.z) <= auto.tolerance
        if interactor is not None and auto.is_on_target and interactor.wait <= 0 and not interactor.is_active:
            commands.send(Command(interactor.action, NO_ENTITY, point, Urgency.IF_READY), to=me)
    if gun is not None and interactor is None:
        gun.trigger = auto.is_on_target
