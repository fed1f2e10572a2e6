"""Noise, entities that are made of voxels or heights, the debris that falls from them, and overworlds."""

from serried.systems.terrain.components import Crumbled, Crumbling, Terrain
from serried.systems.terrain.noise import Noise
from serried.systems.terrain.overworld import Overworld
from serried.systems.terrain.plugin import Terrains
from serried.systems.terrain.travel import Arrived, Travel, Traveller

__all__ = [
    "Arrived",
    "Crumbled",
    "Crumbling",
    "Noise",
    "Overworld",
    "Terrain",
    "Terrains",
    "Travel",
    "Traveller",
]
