"""Whether an entity's mask is a sensor or a wall."""

from serried.ecs import EntityId, Query, Stage, With, World, component, system
from serried.systems.collision.components import Body, Sensor


@component
class Solid:
    """Says that a mask, now or later, is to be no sensor."""


@component
class BareMask:
    """Marks an entity that is a sensor only because nothing has said whether it is solid."""


@system(stage=Stage.PHYSICS, before="broad_phase", when=With[Body, BareMask])
def harden_bodies(world: World, late: Query[EntityId, With[Body, BareMask]]) -> None:
    """A body is solid whether its mask came before it or after."""
    if late.count():
        world.remove(late.ids(), Sensor, BareMask)
