"""Drawing a world with wgpu. Nothing here imports wgpu until a frame is asked for."""

from serried.render.components import DebugView, Line, Visibility, Visual, Wireframe
from serried.render.frames import Frame, Video
from serried.render.geometry import Impostor, LevelsOfDetail
from serried.render.lights import (
    AmbientLight,
    Background,
    DirectionalLight,
    Fog,
    PointLight,
    SpotLight,
    ToneMapping,
)
from serried.render.material import Material
from serried.render.mesh import Mesh
from serried.render.renderer import Renderer
from serried.render.sprites import Sprite, SpriteAnimation, SpriteSheet
from serried.render.texture import CubeTexture, Texture
from serried.systems.colors import color

__all__ = [
    "AmbientLight",
    "Background",
    "CubeTexture",
    "DebugView",
    "DirectionalLight",
    "Fog",
    "Frame",
    "Impostor",
    "LevelsOfDetail",
    "Line",
    "Material",
    "Mesh",
    "PointLight",
    "Renderer",
    "SpotLight",
    "Sprite",
    "SpriteAnimation",
    "SpriteSheet",
    "Texture",
    "ToneMapping",
    "Video",
    "Visibility",
    "Visual",
    "Wireframe",
    "color",
]
