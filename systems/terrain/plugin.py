"""The `Terrains` plugin."""

from serried.ecs import Stage, World, system
from serried.systems.terrain.colliders import Colliders
from serried.systems.terrain.debris import Crumbler


@system(stage=Stage.PHYSICS - 1)
def crumble(world: World, crumbler: Crumbler) -> None:
    crumbler.update(world)


@system(stage=Stage.PHYSICS - 1, after=crumble)
def terrain_colliders(world: World, colliders: Colliders) -> None:
    colliders.update(world)


class Terrains:
    """The plugin that gives each `Terrain` its collider, and breaks debris off those that are `Crumbling`.

    Its systems, "crumble" and "terrain_colliders", run just before physics.
    """

    def __repr__(self) -> str:
        return "Terrains()"

    def install(self, world: World) -> None:
        world.set_resource(crumbler := Crumbler(world))
        world.hooks.after_restore.append(crumbler.after_restore)
        world.set_resource(Colliders())
        world.add_system(crumble)
        world.add_system(terrain_colliders)
