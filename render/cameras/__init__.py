"""Cameras, and the rigs that move them."""

from serried.render.cameras.camera import Camera

__all__ = ["Camera"]
