"""Several masks as one, and the mask that an entity's components amount to."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from serried.ecs import Parent, checks, component
from serried.game.masks.base import EmptyMask, Mask
from serried.game.masks.shapes import BoxMask, ShapeMask, SphereMask
from serried.game.objects import Object
from serried.render.components import Wireframe
from serried.systems.collision import Box, Sphere
from serried.systems.collision.components import Group
from serried.systems.collision.queries.chosen import ChosenShape
from serried.systems.transform.components import Transform


@component
class MaskPart:
    """Marks a child that holds one shape of its parent's group."""


class GroupMask(Mask):
    """Several masks as one. On an entity, each is a child of it."""

    def __init__(self, *masks: Mask) -> None:
        members = (checks.instance("a member of a GroupMask", each, Mask) for each in masks)
        flat = (inner for each in members for inner in getattr(each, "masks", [each]))
        self.masks: tuple[Mask, ...] = tuple(
            each._unattached() for each in flat if isinstance(each, ShapeMask)
        )

    def __repr__(self) -> str:
        return f"GroupMask({', '.join(map(repr, self.masks))})"

    def _parts(self) -> Sequence[ChosenShape]:
        return [each._parts()[0] for each in self.masks]

    def _reach(self, scale: Any) -> float:
        return max((each._reach(scale) for each in self.masks), default=0.0)

    def update(self, thing: Any) -> None:
        for each in self.masks:
            each.update(thing)

    def _attach(self, owner: Object, holder: Object) -> None:
        holder.components.add(Group)
        members = []
        for each in self.masks:
            members.append(each._unattached())
            members[-1]._attach(
                owner, Object(owner.area, owner.area.world.spawn(Transform, MaskPart, Parent(holder.id)))
            )
        self.masks = tuple(members)
        super()._attach(owner, holder)

    def _recall(self) -> None:
        super()._recall()
        for each in self.masks:
            each._recall()

    def _unbind(self) -> None:
        super()._unbind()
        for each in self.masks:
            each._unbind()

    def _separate(self) -> None:
        self.masks = tuple(map(copy.copy, self.masks))


def _part_holders(thing: Object) -> list[int]:
    if Group not in thing.components:
        return []
    children = thing.area.world.children(thing.id)
    return children[thing.area.world.has(children, MaskPart)].tolist()


def mask_in_tables(thing: Object) -> Mask:
    """A view of the spheres and boxes that it has now."""
    found: list[Mask] = []
    for holder in thing, *(Object(thing.area, each) for each in _part_holders(thing)):
        for cls in SphereMask, BoxMask:
            if cls._kind in holder.components:
                found.append(cls())
                found[-1]._bind(thing, holder)
    if len(found) == 1 and found[0]._holder is thing:
        return found[0]
    whole = GroupMask() if found else EmptyMask()
    if isinstance(whole, GroupMask):
        whole.masks = tuple(found)
    whole._bind(thing, thing)
    return whole


def remove_mask(thing: Object) -> None:
    if holders := _part_holders(thing):
        thing.area.world.despawn(holders)
    thing.components.remove(Sphere, Box, Wireframe)
