"""Writes the course as Tiled would: a map, two tilesets and their pictures. The game reads only those."""

import random
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

import serried as sr
from examples.platformer import art
from examples.platformer.art import SIDE

# Ground is #, / and \, a plank =, a crate X, and water ~. The letters are in `_OBJECTS`.
COURSE = r"""
                                                                          o o o
                                                                         =======
                                o o o
                               =======                                            o  T      o
                                                       o                      ##########\        o
              o o         XXX                          o     F            ^   ###########\   b       T  H
            /#####\                     o o       /########### L       ######################################
  T S   o  /#######\ T  o    b   F     =====   b /############         ######################################
#####################################~~~~~~~~#################~~~~~~~~~######################################
#####################################~~~~~~~~#################~~~~~~~~~######################################
#####################################~~~~~~~~#################~~~~~~~~~######################################
""".strip("\n")
_ROWS, _LIFT_TRAVEL = 20, 4
_OBJECTS = {"o": "coin", "F": "flag", "b": "beetle", "^": "spring", "H": "hut"}
_CLASSES = {
    "coin": "Coin",
    "flag": "Flag",
    "beetle": "Beetle",
    "spring": "Spring",
    "hut": "Home",
    "crate": "Crate",
}
_ANIMATIONS = {"water": (4, 180), "flowers": (2, 500), "coin": (4, 120), "beetle": (2, 160)}
_NUMBERS = {name: at for at, name in enumerate([*art.TILES, *art.LARGE], 1)}


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    return SubElement(parent, tag, {name.rstrip("_"): str(value) for name, value in attributes.items()})


def _property(parent: Element, name: str, kind: str, value: Any) -> None:
    _add(_add(parent, "properties"), "property", name=name, type=kind, value=value)


def _save(root: Element, path: Path) -> None:
    indent(root, " ")
    ElementTree(root).write(path, "UTF-8", xml_declaration=True)


def _tileset(path: Path, drawings: dict[str, art.Drawing], side: int) -> None:
    art.strip(list(drawings.values()), side).save(picture := path.with_suffix(".png"))
    sizes = {"tilewidth": side, "tileheight": side, "tilecount": len(drawings), "columns": len(drawings)}
    root = _add(Element(""), "tileset", version="1.10", name=path.stem, **sizes)
    _add(root, "image", source=picture.name, width=side * len(drawings), height=side)
    for at, name in enumerate(drawings):
        tile = _add(root, "tile", id=at, type=_CLASSES.get(name, ""))
        if name == "slope":
            _add(
                _add(_add(tile, "objectgroup"), "object", id=1, x=0, y=16),
                "polygon",
                points="0,0 16,-16 16,0",
            )
        elif name == "plank":
            _property(tile, "one_way", "bool", "true")
            _add(_add(tile, "objectgroup"), "object", id=1, x=0, y=0, width=16, height=5)
        elif name == "water":
            _add(_add(tile, "objectgroup"), "object", id=1, x=0, y=10, width=16, height=6)
        if name in _ANIMATIONS:
            (count, duration), animation = _ANIMATIONS[name], _add(tile, "animation")
            for frame in range(at, at + count):
                _add(animation, "frame", tileid=frame, duration=duration)
    _save(root, path)


def _layers(marks: Any) -> dict[str, Any]:
    """The ground is dressed by what is around each cell."""
    ground, plants, water = np.zeros((3, *marks.shape), np.int64)
    around, rng = np.pad(marks, 1, "edge"), random.Random(2)
    for (row, column), mark in np.ndenumerate(marks):
        above, left, right = around[row, column + 1], around[row + 1, column], around[row + 1, column + 2]
        name, is_flipped = {"/": "slope", "\\": "slope", "=": "plank", "X": "crate"}.get(mark), mark == "\\"
        if mark == "#" and above in "/\\":
            name, is_flipped = "under slope", above == "\\"
        elif mark == "#":
            name, is_flipped = "soil" if above == "#" else "grass", right not in "#/\\"
            name += " edge" * (is_flipped or left not in "#/\\")
            name = rng.choice([name, "stony soil"]) if name == "soil" else name
            if (
                name == "grass"
                and above == " "
                and (plant := rng.choice(["flowers", "tuft", "tuft", "", ""]))
            ):
                plants[row - 1, column] = _NUMBERS[plant]
        elif mark == "~":
            water[row, column] = _NUMBERS["deep" if above == "~" else "water"]
        elif mark == "T":
            plants[row, column - 1] = _NUMBERS["tree"]
        ground[row, column] = _NUMBERS[name] | sr.TileFlip.X * is_flipped if name else 0
    return {"Plants": plants, "Ground": ground, "Water": water}


def _objects(group: Element, marks: Any) -> None:
    for (row, column), mark in np.ndenumerate(marks):
        place = {"id": len(group) + 1, "x": SIDE * column, "y": SIDE * (row + 1)}
        if mark in _OBJECTS:
            side = SIDE * (3 if mark == "H" else 1)
            _add(group, "object", **place, gid=_NUMBERS[_OBJECTS[mark]], width=side, height=side)
        elif mark == "S":
            _add(_add(group, "object", **place | {"y": SIDE * row + 8}, name="Start"), "point")
        elif mark == "L":
            lift = _add(
                group, "object", **place, type="Lift", gid=_NUMBERS["plank"], width=2 * SIDE, height=SIDE
            )
            _property(lift, "to", "object", len(group) + 1)
            far = {"id": len(group) + 1, "x": SIDE * (column + 1 + _LIFT_TRAVEL), "y": SIDE * row + 8}
            _add(_add(group, "object", **far, name="Far bank"), "point")


def write(folder: Path) -> Path:
    """The map in the folder, which gets the built-in one if it has none."""
    if (path := folder / "course.tmx").exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    rows = [""] * (_ROWS - len(lines := COURSE.split("\n"))) + lines
    marks = np.array([list(row.ljust(max(map(len, rows)))) for row in rows])
    size = {"width": marks.shape[1], "height": _ROWS}
    grid = {"orientation": "orthogonal", "tilewidth": SIDE, "tileheight": SIDE}
    root = _add(
        Element(""), "map", version="1.10", **size, **grid, parallaxoriginy=SIDE * _ROWS - art.VIEW[1] // 2
    )
    for name, drawings, side in ("tiles", art.TILES, SIDE), ("large", art.LARGE, 3 * SIDE):
        _tileset(folder / f"{name}.tsx", drawings, side)
        _add(root, "tileset", firstgid=_NUMBERS[next(iter(drawings))], source=f"{name}.tsx")
    for name, (picture, speed) in art.backdrops().items():
        picture.save(folder / f"{name}.png")
        layer = _add(root, "imagelayer", name=name, repeatx=1, parallaxx=speed, parallaxy=speed)
        _add(layer, "image", source=f"{name}.png")
    for name, cells in _layers(marks).items():
        if name == "Water":  # The hero is drawn over the top layer of objects, and so under the water.
            _objects(_add(root, "objectgroup", name="Things"), marks)
        layer = _add(root, "layer", name=name, class_=name, **size)
        _property(layer, "solid", "bool", str(name != "Plants").lower())
        _add(layer, "data", encoding="csv").text = (
            "\n" + ",\n".join(",".join(map(str, row)) for row in cells) + "\n"
        )
    _save(root, path)
    return path
