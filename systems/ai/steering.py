"""Steering (Reynolds, 1999). Each urge is a direction times a weight; their sum becomes the `Drive`."""

from __future__ import annotations

import math
from typing import Any

from serried.ecs import (
    NO_ENTITY,
    EntityId,
    Lookup,
    Random,
    Read,
    Time,
    With,
    component,
    f32,
    field,
    system,
    vec3,
)
from serried.kernels.maths import clamp_length, length, normalize
from serried.kernels.vectors import Vec3
from serried.systems.ai.perception import Perception
from serried.systems.collision.queries.neighbours import Neighbours
from serried.systems.things.ancestry import Ancestry
from serried.systems.things.locality import PARTING, WANDERING, Locality
from serried.systems.things.movement import Drive
from serried.systems.transform.components import Transform


@component(requires=(Drive,))
class Steering:
    """Adds up an entity's urges, and writes its `Drive`."""

    speed: f32 = field(5.0, min=0, max=1e6)  # When the urges add up to 1 or more.
    level: bool = True  # Whether heights are left out.
    urge: vec3 = (0.0, 0.0, 0.0)  # The sum so far in this step. A system of your own may add to it.


@component(requires=(Steering,))
class Seek:
    """Toward `target`, or else `point`; with `at_enemy`, toward the enemy of its `Perception`."""

    point: vec3 = (0.0, 0.0, 0.0)
    target: EntityId = NO_ENTITY
    at_enemy: bool = False
    weight: f32 = field(1.0, min=0, max=1e6)


@component(requires=(Steering,))
class Flee:
    """The opposite of `Seek`, while it is within `radius`."""

    point: vec3 = (0.0, 0.0, 0.0)
    target: EntityId = NO_ENTITY
    at_enemy: bool = False
    weight: f32 = field(1.0, min=0, max=1e6)
    radius: f32 = field(math.inf, min=0, max=math.inf)


@component(requires=(Steering,))
class Arrive:
    """As `Seek`, but it slows over the last `radius`, to stop `gap` short."""

    point: vec3 = (0.0, 0.0, 0.0)
    target: EntityId = NO_ENTITY
    at_enemy: bool = False
    weight: f32 = field(1.0, min=0, max=1e6)
    radius: f32 = field(3.0, min=1e-6)
    gap: f32 = field(0.0, min=0)


@component(requires=(Steering,))
class Wander:
    """Along a heading that drifts by about `jitter` radians in a second."""

    weight: f32 = field(1.0, min=0, max=1e6)
    jitter: f32 = field(1.0, min=0, max=1e3)
    heading: vec3 = (0.0, 0.0, 0.0)  # With none, it picks one.


@component(requires=(Steering,))
class Separate:
    """Away from each other entity with a `Separate` within `radius`, the more the nearer."""

    radius: f32 = field(2.0, min=1e-6, max=1e6)
    weight: f32 = field(2.0, min=0, max=1e6)


@system(parallel=True, when=With[Separate])
def keep_apart(
    me: EntityId,
    separate: Read[Separate],
    steering: Steering,
    others: Neighbours[Separate],
    ancestry: Ancestry,
    locality: Locality,
    random: Random,
) -> None:
    locality.start(random, me, PARTING)
    for other in others.within(ancestry.position(me), separate.radius, ignore=me):
        toward = other.offset / other.distance if other.distance > 1e-6 else random.direction()
        steering.urge -= toward * (separate.weight * (1 - other.distance / separate.radius))


def _offset(urge: Any, position: Vec3, enemy: int, transforms: Any, ancestry: Ancestry) -> Vec3:
    """To what an urge is about; zero if that is gone."""
    target = enemy if urge.at_enemy else urge.target
    if target in transforms:
        return ancestry.position(target) - position
    return Vec3(0.0, 0.0, 0.0) if urge.at_enemy or target != NO_ENTITY else urge.point - position


@system(parallel=True, when=With[Steering])
def steer(
    me: EntityId,
    steering: Steering,
    drive: Drive,
    seek: Read[Seek] | None,
    flee: Read[Flee] | None,
    arrive: Read[Arrive] | None,
    wander: Wander | None,
    senses: Read[Perception] | None,
    transforms: Lookup[Read[Transform]],
    ancestry: Ancestry,
    locality: Locality,
    random: Random,
    time: Time,
) -> None:
    position, enemy = ancestry.position(me), NO_ENTITY if senses is None else senses.enemy
    axes = Vec3(1.0, 0.0 if steering.level else 1.0, 1.0)
    urge = steering.urge * axes
    if seek is not None:
        urge += normalize(_offset(seek, position, enemy, transforms, ancestry) * axes) * seek.weight
    if flee is not None:
        offset = _offset(flee, position, enemy, transforms, ancestry) * axes
        if length(offset) < flee.radius:
            urge -= normalize(offset) * flee.weight
    if arrive is not None:
        offset = _offset(arrive, position, enemy, transforms, ancestry) * axes
        share = min(max((length(offset) - arrive.gap) / arrive.radius, 0.0), 1.0)
        urge += normalize(offset) * (arrive.weight * share)
    if wander is not None:
        locality.start(random, me, WANDERING)
        drift = random.direction() * (wander.jitter * math.sqrt(3 * time.dt))
        wander.heading = normalize((wander.heading + drift) * axes)
        urge += wander.heading * wander.weight
    drive.velocity, steering.urge = clamp_length(urge, 1.0) * steering.speed, (0.0, 0.0, 0.0)
