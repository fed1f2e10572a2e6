"""What an entity can see."""

from __future__ import annotations

import math

from serried.ecs import (
    NO_ENTITY,
    EntityId,
    Lookup,
    Read,
    Time,
    With,
    component,
    f32,
    field,
    i32,
    system,
    u32,
    vec3,
)
from serried.kernels.maths import distance, dot, rotate
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.things.ancestry import Ancestry
from serried.systems.things.health import Health, Team, friends_of
from serried.systems.things.locality import Locality
from serried.systems.things.shared_queries import SharedSpace, SharedTeams
from serried.systems.things.sight import is_hostile, least_cosine, nearest_hostile
from serried.systems.transform.components import Transform


@component(requires=(Transform,))
class Perception:
    """Looks along its -z for entities that have a `Team`. The fields from `enemy` on are what it found."""

    range: f32 = field(30.0, min=0, max=1e9)
    cone: f32 = field(math.pi, min=0, max=3.2)  # Radians from the middle to the edge.
    needs_sight: bool = True
    mask: u32 = ALL_LAYERS  # The layers that block the view.
    eye: vec3 = (0.0, 0.0, 0.0)
    interval: f32 = field(0.25, min=0)  # Seconds between looks.
    counts: bool = False  # Whether to fill in `enemies` and `friends`, which takes longer in a crowd.
    enemy: EntityId = NO_ENTITY  # The nearest hostile in view.
    distance: f32 = math.inf
    last_seen: vec3 = (0.0, 0.0, 0.0)
    unseen_for: f32 = math.inf  # Seconds.
    enemies: i32 = 0  # In range and in the cone, hidden or not.
    friends: i32 = 0


@system(parallel=True, when=With[Perception])
def perceive(
    me: EntityId,
    senses: Perception,
    others: SharedTeams,
    space: SharedSpace,
    teams: Lookup[Read[Team]],
    healths: Lookup[Read[Health]],
    ancestry: Ancestry,
    locality: Locality,
    time: Time,
) -> None:
    enemy, looks = senses.enemy, locality.is_due(me, senses.interval)
    senses.distance, senses.unseen_for = math.inf, senses.unseen_for + time.dt
    if enemy == NO_ENTITY and not looks:
        return
    (position, turn, _), friends = ancestry.place(me), friends_of(me, teams, ancestry)
    eye = position + rotate(turn, senses.eye)
    if looks or not is_hostile(enemy, friends, teams, healths):
        ahead, own = rotate(turn, Vec3(0.0, 0.0, -1.0)), ancestry.base(me)
        enemy = senses.enemy = nearest_hostile(
            senses, eye, ahead, own, friends, others, teams, healths, space
        )
        if senses.counts:
            senses.enemies, senses.friends, cosine = 0, 0, least_cosine(senses.cone)
            for other in others.within(eye, senses.range, ignore=own):
                if other.entity != me and dot(other.offset, ahead) >= cosine * other.distance:
                    senses.enemies += int(is_hostile(other.entity, friends, teams, healths))
                    senses.friends += friends >> (teams[other.entity].number & 31) & 1
    if enemy != NO_ENTITY:
        senses.last_seen, senses.unseen_for = ancestry.position(enemy), 0.0
        senses.distance = distance(senses.last_seen, eye)
