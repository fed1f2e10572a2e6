"""What follows when an entity's health runs out."""

from __future__ import annotations

import numpy as np

from serried.ecs import EntityId, Time, With, World, system
from serried.kernels.records import Array
from serried.systems.things.ancestry import holders_of
from serried.systems.things.explosions import Explosive, set_off
from serried.systems.things.health import NO_TEAM, Death, Died, Health, Team
from serried.systems.things.items import spill
from serried.systems.things.lookups import values_of
from serried.systems.things.parts import Part, come_loose, destroy
from serried.systems.transform.propagation import world_transform


@system(when=With[Health])
def settle_deaths(world: World, time: Time) -> None:
    found = []
    for ids, health in world.query(EntityId, Health):
        points, is_out = health.points, health.points <= 0
        found.append(ids[is_out & ~health.dead])
        health.dead[:] = is_out
        if health.regeneration.any():
            healed = np.minimum(points + health.regeneration * time.dt, health.maximum)
            np.maximum(points, healed, out=points, where=~is_out)
    if not len(dead := np.sort(np.concatenate(found))):
        return
    health, places = world.read(dead, Health), world_transform(world, dead).position
    teams = values_of(world, holders_of(world, dead, Team), Team, "number", NO_TEAM)
    world.send(Died(killer=health.attacker, team=teams, position=places), to=dead)
    if (bursts := world.is_enabled(dead, Explosive)).any():
        set_off(world, dead[bursts], places[bursts], health.attacker[bursts], NO_TEAM)
    fates: Array = health.on_death
    falls, scatters = fates == Death.DETACH, fates == Death.SCATTER
    goes = scatters | (fates == Death.DESPAWN)
    spill(world, np.append(dead, world.descendants(dead[goes])))
    if (falls | scatters).any():
        below = world.descendants(dead[scatters])
        come_loose(world, np.union1d(dead[falls], below[world.is_enabled(below, Part)]))
    destroy(world, dead[goes])
