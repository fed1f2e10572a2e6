"""Triggers as a game writes them: with masks, and with entities in place of ids."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from serried.ecs import checks
from serried.game.masks import Mask, mask_in_tables
from serried.game.objects import Object
from serried.systems.callbacks.triggers import Collision, TriggerLink, links_of
from serried.systems.collision.components import Group

if TYPE_CHECKING:
    from serried.game.area import Area
    from serried.game.entity import Entity
    from serried.game.game import Game


class Trigger:
    """Hears of what overlaps its `mask` or, with none, its owner's. Extend it, for `Entity.add_trigger`."""

    mask: Mask | None = None
    owner: Entity
    area: Area
    game: Game

    def __init__(self, mask: Mask | None = None) -> None:
        if mask is not None:
            self.mask = mask

    def enter(self, other: Entity, collision: Collision) -> None:
        """Called in the tick in which an overlap begins."""

    def action(self, other: Entity, collision: Collision) -> None:
        """In every tick of the overlap, the first included."""

    def exit(self, other: Entity) -> None:
        """Also when either is destroyed, or the trigger is removed."""


def add_with_mask(owner: Entity, trigger: Trigger) -> None:
    triggers, mask = owner.area._triggers, getattr(trigger, "mask", None)
    if mask is None:
        triggers.add(owner.id, trigger)
        return
    is_shared = checks.instance("a trigger's mask", mask, Mask) is getattr(type(trigger), "mask", None)
    sensor = triggers.add(owner.id, trigger, Group)
    mask = copy.copy(mask) if is_shared else mask._unattached()
    mask._attach(owner, Object(owner.area, sensor))
    object.__setattr__(trigger, "mask", mask)


def rebind_masks(area: Area, earlier: list[TriggerLink]) -> None:
    """After a restore, each trigger's mask is a view of the tables again, or of nothing."""
    now = {id(link.trigger): link for link in links_of(area._triggers)}
    for link in earlier:
        if id(link.trigger) not in now and getattr(link.trigger, "mask", None) is not None:
            link.trigger.mask._unbind()
    for link in set(now.values()).difference(earlier):
        if link.sensor != link.entity and area.world.is_alive(link.sensor):
            object.__setattr__(link.trigger, "mask", mask_in_tables(Object(area, link.sensor)))
