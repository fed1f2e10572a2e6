"""Masks: an entity's shapes, for questions about one or two of them.

On an entity a mask is a view of its `Sphere` or `Box`, and the collision world answers for it. So physics,
triggers and rays meet the same shape.
"""

from serried.game.masks.base import EmptyMask, Mask
from serried.game.masks.groups import GroupMask, mask_in_tables, remove_mask
from serried.game.masks.shapes import BoxMask, SphereMask

__all__ = ["BoxMask", "EmptyMask", "GroupMask", "Mask", "SphereMask", "mask_in_tables", "remove_mask"]
