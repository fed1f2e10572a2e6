"""Game, Area and Entity: classes over the tables, for games that are written as objects with callbacks."""

from serried.game.area import Area
from serried.game.entity import Entity
from serried.game.game import Game
from serried.game.masks import BoxMask, EmptyMask, GroupMask, Mask, SphereMask
from serried.game.objects import Object
from serried.game.phases import Phase
from serried.game.profiles import Profile
from serried.game.states import AreaState, EntityState, State
from serried.game.storage import Storage
from serried.game.triggers import Collision, Trigger

__all__ = [
    "Area",
    "AreaState",
    "BoxMask",
    "Collision",
    "EmptyMask",
    "Entity",
    "EntityState",
    "Game",
    "GroupMask",
    "Mask",
    "Object",
    "Phase",
    "Profile",
    "SphereMask",
    "State",
    "Storage",
    "Trigger",
]
