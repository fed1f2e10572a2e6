"""Two-dimensional drawing over the scene."""

from serried.render.overlay.font import Font
from serried.render.overlay.graphics import Graphics

__all__ = ["Font", "Graphics"]
