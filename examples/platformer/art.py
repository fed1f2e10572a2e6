"""The sprite sheets, drawn when the game starts."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image
from PIL.ImageDraw import ImageDraw

import serried as sr

_SIDE = 16
_INK = "#22223b"
STANDING, RUNNING, JUMPING, HURT = 0, 1, 5, 6  # The hero's frames.
RAISED_FLAG = 5


def _hero(stride: int, lift: int, coat: str, pen: ImageDraw) -> None:
    for x in 6 - stride, 8 + stride:
        pen.rectangle((x, 12, x + 1, 15 - lift), _INK)
    pen.rounded_rectangle((4, 7, 11, 12), 2, coat)
    pen.rounded_rectangle((4, 1, 11, 7), 2, "#ffd9b3")
    pen.rectangle((4, 0, 11, 2), "#2a6f97")
    pen.line((11, 2, 13, 2), "#2a6f97")
    pen.line((9, 4, 9, 5), _INK)


def _coin(half_width: int, pen: ImageDraw) -> None:
    pen.ellipse((7 - half_width, 3, 8 + half_width, 12), "#ffd23f", "#c98b00")


def _flag(top: int, cloth: str, pen: ImageDraw) -> None:
    pen.line((7, 1, 7, 15), "#f2e9e4")
    pen.polygon([(8, top), (14, top + 2), (8, top + 4)], cloth)


def _door(pen: ImageDraw) -> None:
    pen.rounded_rectangle((2, 0, 13, 22), 5, "#9c6644", _INK)
    pen.line((7, 1, 7, 15), "#7f5539")
    pen.point((10, 9), "#ffd23f")


def _beetle(stride: int, pen: ImageDraw) -> None:
    for x in 3, 7, 11:
        pen.line((x, 13, x + stride, 15), _INK)
    pen.ellipse((11, 9, 15, 13), _INK)
    pen.pieslice((1, 6, 13, 20), 180, 360, "#9d4edd", _INK)


def _brick(pen: ImageDraw) -> None:
    pen.rectangle((0, 0, 15, 15), "#5e503f")
    for box in (0, 0, 14, 6), (-8, 8, 6, 14), (8, 8, 22, 14):
        pen.rectangle(box, "#a9927d")


def _spring(pen: ImageDraw) -> None:
    pen.rectangle((0, 0, 15, 15), _INK)
    pen.line([(3, 4), (12, 6), (3, 9), (12, 11), (3, 14)], "#dee2e6")
    pen.rectangle((0, 0, 15, 3), "#4361ee")


def _spikes(pen: ImageDraw) -> None:
    for x in 0, 8:
        pen.polygon([(x, 15), (x + 3, 6), (x + 4, 6), (x + 7, 15)], "#e5383b", "#660708")


def _sheet(*frames: Callable[[ImageDraw], None]) -> sr.SpriteSheet:
    cells = [Image.new("RGBA", (_SIDE, _SIDE)) for _ in frames]
    for draw, cell in zip(frames, cells, strict=True):
        draw(ImageDraw(cell))
    return sr.SpriteSheet.grid(
        sr.Texture(np.hstack([np.asarray(cell) for cell in cells]), smooth=False, mipmaps=False),
        (_SIDE, _SIDE),
    )


def library() -> sr.Assets:
    assets, coat = sr.Assets(), "#e76f51"
    poses = [
        (0, 0, coat),
        (1, 0, coat),
        (3, 1, coat),
        (1, 0, coat),
        (-1, 0, coat),
        (3, 2, coat),
        (2, 0, "white"),
    ]
    assets.sprite_sheets.save("hero", _sheet(*(partial(_hero, *pose) for pose in poses)))
    coins = [partial(_coin, half_width) for half_width in (4, 3, 1, 3)]
    flags = partial(_flag, 9, "#adb5bd"), partial(_flag, 1, "#38b000")
    beetles = partial(_beetle, 1), partial(_beetle, -1)
    assets.sprite_sheets.save("things", _sheet(*coins, *flags, _door, *beetles, _brick, _spring, _spikes))
    return assets
