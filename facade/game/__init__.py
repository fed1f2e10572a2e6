"""Game, Area and Entity: classes over the tables, for games that are written as objects with callbacks."""

from serried.game.area import Area
from serried.game.components import Components
from serried.game.entity import Entity
from serried.game.game import Game
from serried.game.masks import BoxMask, EmptyMask, GroupMask, Mask, SphereMask
from serried.game.objects import Object
from serried.game.phases import Phase
from serried.game.resources import Resources
from serried.game.scene import Scene
from serried.game.states import AreaState, EntityState, State
from serried.game.triggers import Trigger

__all__ = [
    "Area",
    "AreaState",
    "BoxMask",
    "Components",
    "EmptyMask",
    "Entity",
    "EntityState",
    "Game",
    "GroupMask",
    "Mask",
    "Object",
    "Phase",
    "Resources",
    "Scene",
    "SphereMask",
    "State",
    "Trigger",
]
