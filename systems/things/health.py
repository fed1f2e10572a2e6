"""Teams, and the damage that an entity takes."""

from __future__ import annotations

import enum
from typing import Any

from serried.ecs import (
    NO_ENTITY,
    EntityId,
    Lookup,
    Read,
    component,
    f32,
    field,
    i32,
    message,
    system,
    u32,
    vec3,
)
from serried.ecs.plugin import Addressed
from serried.systems.things.ancestry import Ancestry, holder
from serried.systems.things.conditions import any_sent

NO_TEAM = -1


@component
class Team:
    """The side of an entity and of all below it. It is hostile to every other side but its `allies`."""

    number: i32 = field(0, min=0, max=31)
    allies: u32 = 0  # Bit n for team n.
    targetable: bool = True  # Whether turrets and perception notice the entity itself.


class Death(enum.IntEnum):
    """What becomes of an entity that dies."""

    DESPAWN = 0
    DETACH = 1  # A part falls off.
    SCATTER = 2  # Its parts fall off, and it is despawned.
    STAY = 3


@component
class Health:
    """An entity dies in the step in which `points` are found at zero. Write more to bring one back."""

    points: f32 = field(100.0, min=0)
    maximum: f32 = field(100.0, min=0)  # Healing stops here.
    regeneration: f32 = field(0.0, min=0)  # Points a second.
    armour: f32 = field(0.0, min=0)  # Taken off each blow.
    friendly_fire: f32 = field(0.0, min=0, max=1)  # The share that it takes of a blow from its own side.
    on_death: Death = Death.DESPAWN
    dead: bool = False
    attacker: EntityId = NO_ENTITY  # The source of the last blow that hurt.


@message
class Damage(Addressed):
    """It goes to the nearest `Health` at or above its recipient. A negative amount heals."""

    amount: f32 = field(1.0, min=-1e30, max=1e30)
    source: EntityId = NO_ENTITY
    team: i32 = field(NO_TEAM, min=NO_TEAM, max=31)


@message
class Died(Addressed):
    """To an entity that has died. It may be gone on arrival, so this says where and whose it was."""

    killer: EntityId = NO_ENTITY
    team: i32 = NO_TEAM
    position: vec3 = (0.0, 0.0, 0.0)


def friends_of(entity: int, teams: Any, ancestry: Ancestry) -> int:
    """A bit for each team that an entity is not hostile to, or 0 if it has no team. For compiled code."""
    member = holder(entity, teams, ancestry)
    return 0 if member == NO_ENTITY else int(teams[member].allies) | 1 << (teams[member].number & 31)


@system(compiled=True, when=any_sent(Damage))
def take_damage(
    damage: Damage, healths: Lookup[Health], teams: Lookup[Read[Team]], ancestry: Ancestry
) -> None:
    victim = holder(damage.to, healths, ancestry)
    if victim == NO_ENTITY or healths[victim].points <= 0:
        return
    health = healths[victim]
    if damage.amount < 0:
        health.points = max(health.points, min(health.points - damage.amount, health.maximum))
        return
    is_friendly = damage.team >= 0 and friends_of(victim, teams, ancestry) >> damage.team & 1 != 0
    hurt = damage.amount * (health.friendly_fire if is_friendly else 1.0) - health.armour
    if hurt > 0:
        health.points, health.attacker = max(health.points - hurt, 0.0), damage.source
