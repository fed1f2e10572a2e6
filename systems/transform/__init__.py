"""Where things are, and how a child's place follows its parent's."""

from serried.systems.transform.components import Transform, Velocity, WorldTransform
from serried.systems.transform.interpolation import drawn_transform, mark_teleported
from serried.systems.transform.propagation import Transforms, world_transform

__all__ = [
    "Transform",
    "Transforms",
    "Velocity",
    "WorldTransform",
    "drawn_transform",
    "mark_teleported",
    "world_transform",
]
