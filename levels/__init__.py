"""Levels and prefabs as data.

Text goes through `syntax`, `inheritance`, `staging` and `placing`, in that order, and only the last touches
the world. Pictures and grids join that path from `cells`.
"""

from serried.levels.behaviour import Behaviour, add_behaviours, receives
from serried.levels.cells import Unmatched
from serried.levels.components import Identity, Properties
from serried.levels.config import Config
from serried.levels.gltf_level import GltfExtras, GltfLevel
from serried.levels.legend import Legend
from serried.levels.level import Level
from serried.levels.prefabs import Prefabs
from serried.levels.writing import save_level

__all__ = [
    "Behaviour",
    "Config",
    "GltfExtras",
    "GltfLevel",
    "Identity",
    "Legend",
    "Level",
    "Prefabs",
    "Properties",
    "Unmatched",
    "add_behaviours",
    "receives",
    "save_level",
]
