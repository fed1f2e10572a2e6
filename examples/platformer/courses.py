"""The courses, painted a pixel to a cell, and what their colours mean."""

from pathlib import Path

from PIL import Image, ImageDraw

import serried as sr

WALL, SPRING, SPIKES, DOOR = "#000000", "#0000ff", "#ff0000", "#ffff00"
FLAG, START, COIN, BEETLE = "#00ff00", "#00ffff", "#ffa500", "#ff00ff"
_MARKERS = {DOOR: "Exit", FLAG: "Checkpoint", START: "Start", COIN: "Pickup", BEETLE: "Beetle"}
_SURFACES = {WALL: "Wall", SPRING: "Bounce", SPIKES: "Death"}

SHAPES = sr.Legend({"white": None, **_SURFACES, **_MARKERS}, other="Wall", markers=list(_MARKERS.values()))
TILES = sr.Legend(
    {color: f"{name} tile" for color, name in _SURFACES.items()} | dict.fromkeys(["white", *_MARKERS]),
    other="Wall tile",
    merge=[],
)

_HEIGHT = 26
# Each stroke is a colour, then x and y from the lower left, and perhaps a width and a height.
Stroke = tuple[str, int, int] | tuple[str, int, int, int, int]
_COURSES: list[list[Stroke]] = [
    [
        (WALL, 0, 0, 22, 4), (START, 6, 4), (WALL, 13, 4, 9, 2), (COIN, 10, 4), (COIN, 17, 6),
        (WALL, 25, 0, 24, 4), (COIN, 23, 9), (FLAG, 28, 4), (SPIKES, 34, 4, 2, 1), (COIN, 35, 7),
        (SPRING, 45, 3, 4, 1), (WALL, 49, 0, 21, 10), (COIN, 48, 10), (COIN, 54, 10), (COIN, 56, 10),
        (DOOR, 63, 10, 2, 2), (WALL, 69, 0, 1, _HEIGHT),
    ],
    [
        (WALL, 0, 0, 26, 4), (START, 6, 4), (BEETLE, 16, 4), (COIN, 16, 7), (WALL, 29, 0, 7, 5),
        (COIN, 32, 5), (WALL, 39, 0, 20, 6), (FLAG, 42, 6), (SPIKES, 48, 6, 2, 1),
        (SPRING, 55, 5, 4, 1), (COIN, 58, 12),
        (WALL, 59, 0, 20, 12), (FLAG, 63, 12), (BEETLE, 71, 12), (WALL, 82, 0, 16, 9), (COIN, 88, 9),
        (DOOR, 92, 9, 2, 2), (WALL, 97, 0, 1, _HEIGHT),
    ],
]  # fmt: skip


def paint(folder: Path) -> list[Path]:
    """The pictures in the folder, which gets the built-in courses if it has none."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.glob("*.png")):
        for number, strokes in enumerate(_COURSES, 1):
            _picture(strokes).save(folder / f"course {number}.png")
    return sorted(folder.glob("*.png"))


def _picture(strokes: list[Stroke]) -> Image.Image:
    picture = Image.new("RGB", (max(stroke[1] for stroke in strokes) + 1, _HEIGHT), "white")
    for color, x, y, *size in [(WALL, 0, 0, 1, _HEIGHT), *strokes]:
        width, height = size or (1, 1)
        ImageDraw.Draw(picture).rectangle((x, y, x + width - 1, y + height - 1), color)
    return picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
