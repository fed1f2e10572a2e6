"""Drawing a world with wgpu. Nothing here imports wgpu until a frame is asked for."""

from serried.render.components import DebugView, Line, Visibility, Visual, Wireframe
from serried.render.frames import Frame, Video
from serried.render.geometry import Geometry, Impostor, LevelsOfDetail
from serried.render.labels import WorldBar, WorldText
from serried.render.lights import (
    AmbientLight,
    Background,
    DirectionalLight,
    EnvironmentLight,
    Fog,
    PointLight,
    SpotLight,
    ToneMapping,
)
from serried.render.material import Material
from serried.render.mesh import Mesh
from serried.render.panorama import Panorama
from serried.render.renderer import Renderer, Statistics, has_gpu
from serried.render.schedule import FrameSchedule, FrameStage
from serried.render.sprites import Sprite, SpriteAnimation, SpriteSheet
from serried.render.texture import CubeTexture, Picture, Texture
from serried.systems.colors import color

__all__ = [
    "AmbientLight",
    "Background",
    "CubeTexture",
    "DebugView",
    "DirectionalLight",
    "EnvironmentLight",
    "Fog",
    "Frame",
    "FrameSchedule",
    "FrameStage",
    "Geometry",
    "Impostor",
    "LevelsOfDetail",
    "Line",
    "Material",
    "Mesh",
    "Panorama",
    "Picture",
    "PointLight",
    "Renderer",
    "SpotLight",
    "Sprite",
    "SpriteAnimation",
    "SpriteSheet",
    "Statistics",
    "Texture",
    "ToneMapping",
    "Video",
    "Visibility",
    "Visual",
    "Wireframe",
    "WorldBar",
    "WorldText",
    "color",
    "has_gpu",
]
