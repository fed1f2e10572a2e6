"""Cameras, and the rigs that move them."""

from serried.render.cameras.camera import Camera, PixelPerfect
from serried.render.cameras.rigs import Cameras, Follow, Orbit
from serried.render.cameras.screen import screen_to_ray, split_screen, world_to_screen

__all__ = [
    "Camera",
    "Cameras",
    "Follow",
    "Orbit",
    "PixelPerfect",
    "screen_to_ray",
    "split_screen",
    "world_to_screen",
]
