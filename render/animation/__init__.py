"""Models with hierarchies of nodes, and the clips that move them."""

from serried.render.animation.animator import Animator
from serried.render.animation.clip import Clip
from serried.render.animation.model import Model
from serried.render.animation.nodes import node_transform
from serried.render.animation.playback import Animations, play_clip

__all__ = ["Animations", "Animator", "Clip", "Model", "node_transform", "play_clip"]
