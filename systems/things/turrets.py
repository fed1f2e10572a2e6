"""The pieces of a turret that choose a target and pull the trigger. `swivels` has the one between."""

from __future__ import annotations

import math

from serried.ecs import NO_ENTITY, Commands, EntityId, Lookup, Read, With, component, f32, field, system, u32
from serried.kernels.maths import distance, dot, inverse, rotate
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.things.actions import Command, Interactor, Urgency
from serried.systems.things.ancestry import Ancestry, holder
from serried.systems.things.guns import Gun
from serried.systems.things.health import Health, Team, friends_of
from serried.systems.things.locality import Locality
from serried.systems.things.shared_queries import SharedSpace, SharedTeams
from serried.systems.things.sight import is_hostile, nearest_hostile
from serried.systems.things.swivels import Aim
from serried.systems.transform.components import Transform, Velocity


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
class AutoFire:
    """While its -z is on the aim, it asks for its `Interactor`'s action or else holds its `Gun`'s trigger."""

    tolerance: f32 = field(0.05, min=0, max=3.2)  # Radians.
    on_target: bool = False


@system(parallel=True, when=With[Targeting])
def choose_targets(
    me: EntityId,
    targeting: Targeting,
    aim: Aim,
    others: SharedTeams,
    space: SharedSpace,
    teams: Lookup[Read[Team]],
    healths: Lookup[Read[Health]],
    velocities: Lookup[Read[Velocity]],
    ancestry: Ancestry,
    locality: Locality,
) -> None:
    target, looks = targeting.target, locality.is_due(me, targeting.interval)
    if target == NO_ENTITY and not looks:
        aim.active = False
        return
    (eye, turn, _), friends = ancestry.place(me), friends_of(me, teams, ancestry)
    point = ancestry.position(target)
    if looks or not is_hostile(target, friends, teams, healths) or distance(point, eye) > targeting.range:
        ahead, own = rotate(turn, Vec3(0.0, 0.0, -1.0)), ancestry.base(me)
        target = nearest_hostile(targeting, eye, ahead, own, friends, others, teams, healths, space)
        point = ancestry.position(target)
    targeting.target, aim.active = target, target != NO_ENTITY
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


@system(parallel=True, when=With[AutoFire])
def pull_triggers(
    me: EntityId,
    auto: AutoFire,
    gun: Gun | None,
    interactor: Read[Interactor] | None,
    aims: Lookup[Read[Aim]],
    ancestry: Ancestry,
    commands: Commands,
) -> None:
    aimer, auto.on_target = holder(me, aims, ancestry), False
    if aimer != NO_ENTITY and aims[aimer].active:
        (position, turn, _), point = ancestry.place(me), aims[aimer].point
        way = rotate(inverse(turn), point - position)
        auto.on_target = math.atan2(math.hypot(way.x, way.y), -way.z) <= auto.tolerance
        if interactor is not None and auto.on_target and interactor.wait <= 0 and not interactor.active:
            commands.send(Command(interactor.action, NO_ENTITY, point, Urgency.IF_READY), to=me)
    if gun is not None and interactor is None:
        gun.trigger = auto.on_target
