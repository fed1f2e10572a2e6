"""Models with hierarchies of nodes, and the clips that move them."""

from serried.render.animation.animator import (
    AnimationEvent,
    AnimationLayer,
    Animator,
    BoneAttachment,
    LookAt,
    RootMotion,
    TwoBoneIK,
)
from serried.render.animation.clip import BlendSpace, BoneMask, BoneName, Clip
from serried.render.animation.model import Model
from serried.render.animation.nodes import node_transform
from serried.render.animation.playback import play_clip
from serried.render.animation.plugin import Animations

__all__ = [
    "AnimationEvent",
    "AnimationLayer",
    "Animations",
    "Animator",
    "BlendSpace",
    "BoneAttachment",
    "BoneMask",
    "BoneName",
    "Clip",
    "LookAt",
    "Model",
    "RootMotion",
    "TwoBoneIK",
    "node_transform",
    "play_clip",
]
