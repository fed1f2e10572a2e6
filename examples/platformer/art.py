"""The pixel art, drawn when the game starts."""

import random
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageColor
from PIL.ImageDraw import ImageDraw

import serried as sr

SIDE, VIEW = 16, (384, 216)
INK, COAT, LEAF, SOIL = "#2b2540", "#f2603f", "#62b043", "#9a6440"
STANDING, RUNNING, JUMPING, HURT = 0, 1, 5, 6  # The hero's frames.
Drawing = Callable[[ImageDraw], None]


def _earth(top: Callable[[int], int], seed: int, pen: ImageDraw, is_edge: bool = False) -> None:
    """Soil under turf, whose height at each x is `top`."""
    rng = random.Random(seed)
    stones = [(rng.randrange(2, 14), rng.randrange(15), rng.choice(["#7f4f36", "#b37b4d"])) for _ in range(6)]
    for x in range(SIDE):
        y, fringe = top(x), 4 + (x * 5 // 3) % 3
        for start, color in (y, "#a5dc5a"), (y + 2, LEAF), (y + fringe, "#5d3f33"), (y + fringe + 2, SOIL):
            pen.line((x, start, x, 40), color)
    for x, y, color in stones:
        if y > top(x) + 8:
            pen.rectangle((x, y, x + 1, y + x % 2), color)
    if is_edge:
        pen.line((0, top(0) + 5, 0, 15), "#5d3f33")


def _plank(pen: ImageDraw) -> None:
    pen.rectangle((0, 0, 15, 4), "#6b4331")
    pen.rectangle((0, 0, 14, 3), "#cf9556")
    pen.line((0, 0, 14, 0), "#f0c27b")
    pen.point([(2, 2), (12, 2)], "#6b4331")


def _crate(pen: ImageDraw) -> None:
    pen.rectangle((0, 0, 15, 15), "#cf9556", "#5d3f33")
    pen.rectangle((3, 3, 12, 12), "#b37b4d", "#7f4f36")
    pen.line((3, 12, 12, 3), "#f0c27b", 2)


def _water(phase: int | None, pen: ImageDraw) -> None:
    for x in range(SIDE):
        y = -2 if phase is None else 5 + (0, 0, 1, 2, 2, 2, 1, 0)[(x // 2 + phase) % 8]
        pen.line((x, y, x, 15), "#2f86d6d0")
        pen.line((x, y, x, y + 1), "#dff6ff")


def _flowers(sway: int, pen: ImageDraw) -> None:
    for x, top, color in (4, 9, "#ffffff"), (11, 7, "#ff8fb1"):
        pen.line((x, 15, x + sway, top), "#3f8a3c")
        pen.ellipse((x + sway - 1, top - 2, x + sway + 1, top), color)
        pen.point((x + sway, top - 1), "#ffd23f")


def _tuft(pen: ImageDraw) -> None:
    for x, top, lean in (3, 13, -1), (5, 11, 0), (7, 13, 1), (12, 13, 1):
        pen.line((x, 15, x + lean, top), LEAF)


def _coin(half_width: int, pen: ImageDraw) -> None:
    pen.ellipse((7 - half_width, 3, 8 + half_width, 12), "#ffd23f", "#b9770e")
    pen.line((7, 5, 7, 9), "#fff6c2")


def _flag(top: int, cloth: str, pen: ImageDraw) -> None:
    pen.line((4, 0, 4, 15), INK)
    pen.polygon([(5, top), (14, top + 3), (5, top + 6)], cloth)


def _beetle(stride: int, pen: ImageDraw) -> None:
    for x in 3, 7, 11:
        pen.line((x, 13, x + stride, 15), INK)
    pen.ellipse((10, 8, 15, 13), INK)
    pen.pieslice((0, 5, 12, 21), 180, 360, "#9d4edd", INK)
    pen.point([(4, 8), (5, 7), (6, 7), (13, 10)], "white")


def _spring(pen: ImageDraw) -> None:
    pen.line([(4, 9), (11, 11), (4, 13), (11, 15)], INK)
    pen.rounded_rectangle((1, 6, 14, 9), 1, "#e5383b", INK)


def _tree(pen: ImageDraw) -> None:
    pen.rectangle((21, 26, 26, 47), "#6b4331")
    for shift, color in (0, "#2f7040"), (2, "#3f8a3c"), (5, LEAF):
        for x, y, radius in (13, 23, 11), (34, 23, 11), (24, 14, 13):
            pen.circle((x - shift // 2, y - shift // 2), radius - shift, color)


def _hut(pen: ImageDraw) -> None:
    pen.rectangle((34, 6, 38, 20), "#8d8a99", INK)
    pen.rectangle((6, 24, 41, 48), "#f6e7c8", INK)
    pen.polygon([(1, 25), (23, 5), (24, 5), (46, 25)], "#c8443c", INK)
    pen.rounded_rectangle((12, 31, 22, 52), 4, "#7f4f36", INK)
    pen.rectangle((28, 31, 36, 39), "#ffd23f", INK)
    pen.line([(32, 31), (32, 39), (32, 35), (28, 35), (36, 35)], INK)


def _hero(stride: int, lift: int, coat: str, pen: ImageDraw) -> None:
    for x in 6 - stride, 8 + stride:
        pen.rectangle((x, 12, x + 1, 15 - lift), INK)
    pen.rounded_rectangle((4, 7, 11, 13), 2, coat, INK)
    pen.rounded_rectangle((3, 1, 12, 8), 2, "#ffd9b3", INK)
    pen.rounded_rectangle((3, 0, 12, 3), 1, "#2a6f97")
    pen.line((11, 3, 14, 3), "#2a6f97")
    pen.point([(8, 5), (10, 5)], INK)


# In the order of the sheet. A name that ends in a number is a later frame.
TILES: dict[str, Drawing] = {
    "grass": partial(_earth, lambda x: 0, 1),
    "grass edge": partial(_earth, lambda x: 0, 2, is_edge=True),
    "soil": partial(_earth, lambda x: -20, 3),
    "stony soil": partial(_earth, lambda x: -20, 8),
    "soil edge": partial(_earth, lambda x: -20, 4, is_edge=True),
    "slope": partial(_earth, lambda x: 15 - x, 5),
    "under slope": partial(_earth, lambda x: -1 - x, 6),
    "plank": _plank,
    "crate": _crate,
    "deep": partial(_water, None),
    **{f"water {at or ''}".strip(): partial(_water, 2 * at) for at in range(4)},
    "flowers": partial(_flowers, 0),
    "flowers 1": partial(_flowers, 1),
    "tuft": _tuft,
    **{f"coin {at or ''}".strip(): partial(_coin, half) for at, half in enumerate((4, 3, 1, 3))},
    "flag": partial(_flag, 8, "#adb5bd"),
    "raised flag": partial(_flag, 0, COAT),
    "beetle": partial(_beetle, 1),
    "beetle 1": partial(_beetle, -1),
    "spring": _spring,
}
LARGE: dict[str, Drawing] = {"tree": _tree, "hut": _hut}


def strip(drawings: list[Drawing], side: int = SIDE) -> Image.Image:
    cells = [Image.new("RGBA", (side, side)) for _ in drawings]
    for draw, cell in zip(drawings, cells, strict=True):
        draw(ImageDraw(cell))
    return Image.fromarray(np.hstack([np.asarray(cell) for cell in cells]))


def _ridge(base: int, waves: dict[int, int], color: str, rim: str, is_jagged: bool = False) -> Image.Image:
    """It joins up with itself. `waves` has a height for each number of waves across."""
    turns = np.arange(512) / 512
    shapes = [(count * turns + count / 7, height) for count, height in waves.items()]
    top = base + sum(h * (abs(t % 1 * 4 - 2) - 1 if is_jagged else np.sin(2 * np.pi * t)) for t, h in shapes)
    y = np.arange(320)[:, None]
    is_rim = y < (base - 14 + 4 * np.sin(2 * np.pi * 37 * turns) if is_jagged else top + 2)
    colors = np.array([ImageColor.getcolor(each, "RGBA") for each in (color, rim)], np.uint8)
    return Image.fromarray(colors[is_rim.astype(int)] * (y >= top)[..., None])


def backdrops() -> dict[str, tuple[Image.Image, float]]:
    """From the farthest, each with how fast it scrolls."""
    bands = np.linspace((88, 166, 232), (214, 240, 244), 20).astype(np.uint8).repeat(16, axis=0)
    clouds, rng = Image.new("RGBA", (512, 320)), random.Random(4)
    for x, y in (40, 118), (170, 140), (290, 108), (410, 130):
        puffs = [(x + 11 * at, rng.randrange(5, 9) + 5 * (0 < at < 4)) for at in range(5)]
        for drop, color in (0, "#d5e9f7"), (-3, "white"):
            for middle, radius in puffs:
                ImageDraw(clouds).ellipse(
                    (middle - radius - 3, y - 2 * radius + 3, middle + radius + 3, y + drop), color
                )
    return {
        "Sky": (Image.fromarray(bands[:, None].repeat(16, axis=1)), 0.0),
        "Clouds": (clouds, 0.1),
        "Mountains": (_ridge(185, {3: 28, 7: 10, 19: 3}, "#93aed6", "#f1f6fd", is_jagged=True), 0.2),
        "Far hills": (_ridge(222, {2: 9, 5: 7}, "#7fbcaa", "#9ad0b6"), 0.35),
        "Near hills": (_ridge(248, {3: 8, 8: 4}, "#559c80", "#6db38a"), 0.55),
    }


def library() -> sr.Assets:
    poses = [
        (0, 0, COAT),
        (1, 0, COAT),
        (3, 1, COAT),
        (1, 0, COAT),
        (-1, 0, COAT),
        (3, 2, COAT),
        (2, 0, "white"),
    ]
    hero = sr.Texture(strip([partial(_hero, *pose) for pose in poses]), smooth=False, mipmaps=False)
    assets, square = sr.Assets(), sr.Texture(np.ones((1, 1)), smooth=False, mipmaps=False)
    assets.sprite_sheets.save("hero", sr.SpriteSheet.grid(hero, (SIDE, SIDE)))
    chips = partial(
        sr.ParticleStyle, image=square, flat=True, order=1000, lifetime=(0.3, 0.6), size_variation=0.4
    )
    assets.others.save(
        "dust", chips(speed=(1, 3), spread=1.5, drag=4, sizes=(0.25, 0.05), colors=["#f6e7c8"])
    )
    assets.others.save(
        "sparks", chips(speed=(3, 6), spread=3.1, drag=5, sizes=(0.22, 0.05), colors=["white", "#ffd23f"])
    )
    assets.others.save(
        "chips", chips(speed=(5, 10), spread=0.8, gravity=(0, -35, 0), sizes=0.22, colors=["white"])
    )
    return assets
