"""Serried: a game and simulation engine. Import it as `sr`. The names here are all that is public."""

import types as _types
import typing as _typing

from serried import ai as ai
from serried import gui as gui
from serried import plugin as plugin
from serried import things as things
from serried.assets import *
from serried.config import *
from serried.ecs import *
from serried.game import *
from serried.kernels import *
from serried.levels import *
from serried.levels.maps import *
from serried.render import *
from serried.render.animation import *
from serried.render.cameras import *
from serried.render.overlay import *
from serried.render.particles import *
from serried.render.passes import *
from serried.render.tiles import *
from serried.render.voxels import *
from serried.render.windows import *
from serried.systems.audio import *
from serried.systems.callbacks import *
from serried.systems.car import *
from serried.systems.character import *
from serried.systems.collision import *
from serried.systems.input import *
from serried.systems.network import *
from serried.systems.physics import *
from serried.systems.storage import *
from serried.systems.terrain import *
from serried.systems.timers import *
from serried.systems.transform import *
from serried.systems.tweens import *
from serried.systems.volumes import *
from serried.systems.voxel import *
from serried.systems.worlds import *
from serried.tools import *

__version__ = "0.1.0"

if not _typing.TYPE_CHECKING:  # A type checker follows each package's own list.
    __all__ = sorted(
        name for name, value in vars().items() if name[0] != "_" and not isinstance(value, _types.ModuleType)
    )
