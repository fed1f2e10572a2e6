"""The `Things` plugin."""

from __future__ import annotations

from typing import Any

from serried.ecs import World
from serried.systems.character.components import Character
from serried.systems.things import (
    actions,
    deaths,
    emitters,
    explosions,
    guns,
    health,
    impulses,
    items,
    movement,
    projectiles,
    routes,
    swivels,
    traction,
    turrets,
    vehicles,
    volleys,
)
from serried.systems.things.catalogue import Catalogue
from serried.systems.things.shared_queries import LOOKING, SETTLING, SharedQueries

_SETTLING = (
    impulses.clear_impulses,
    explosions.hurt_by_blasts,
    explosions.push_by_blasts,
    explosions.dig_craters,
    projectiles.push_what_was_struck,
    health.take_damage,
    deaths.settle_deaths,
    explosions.detonate,
    items.release_fallen_items,
    items.handle_items,
    actions.drop_interactors,
    actions.enlist_interactors,
    actions.cancel_commands,
    actions.queue_commands,
    actions.perform_actions,
)
_LOOKING = (
    turrets.choose_targets,
    swivels.plan_swivels,
    swivels.turn_swivels,
    turrets.pull_triggers,
    emitters.run_spawners,
    guns.load_guns,
    guns.fire_guns,
    emitters.burn_thrusters,
    projectiles.fly_projectiles,
    routes.follow_routes,
    vehicles.pilot_vehicles,
    vehicles.roll_wheels,
    vehicles.drive_vehicles,
    movement.hover,
    movement.feel_for_ground,
    movement.walk,
    movement.drive_characters,
    movement.fly,
    impulses.apply_impulses,
)


class Things:
    """The plugin that runs every component of `sr.things`. A system is compiled when it is first needed.

    `prefabs` is where guns and spawners find what they make: an `sr.Prefabs`, or lists of components by name.

    >>> world = sr.World()
    >>> world.install(sr.things.Things({"Bolt": [sr.things.Projectile(damage=5)]}))
    >>> gun = world.spawn(sr.things.Gun("Bolt", rate=10, trigger=True))
    >>> world.step(0.5)
    >>> world.query(sr.things.Projectile).count()
    5
    """

    def __init__(self, prefabs: Any = None) -> None:
        self._catalogue = Catalogue({} if prefabs is None else prefabs)

    def __saved_as__(self) -> tuple[dict[str, Any], Any]:
        """The prefabs come later, since they may share assets with the saved entities."""
        return {}, self._catalogue.source()

    def __resume__(self, prefabs: Any) -> None:
        self._catalogue.use(prefabs)

    def __repr__(self) -> str:
        return "<the plugin of sr.things>"

    def install(self, world: World) -> None:
        for each in (
            self._catalogue,
            impulses.PendingImpulses(),
            volleys.Volley(),
            volleys.Salvos(),
            traction.ContactPatches(),
        ):
            world.set_resource(each)
        if not world.has_plugin(SharedQueries):
            world.install(SharedQueries())
        for stage, systems in (SETTLING, _SETTLING), (LOOKING, _LOOKING):
            for system in systems:
                world.add_system(system, stage=stage)
        world.add_system(movement.copy_grounded)
        world.on_remove(Character, movement.give_velocity_back)
