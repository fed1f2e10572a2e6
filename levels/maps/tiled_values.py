"""The parts of Tiled's files that maps, tilesets and templates share: cells, properties and outlines."""

from __future__ import annotations

import base64
import binascii
import contextlib
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.files import inflated
from serried.kernels.records import Array
from serried.levels.maps.document import ObjectLink, Pair
from serried.levels.maps.sources import MapFiles, number, rgba, truth, whole
from serried.levels.names import shown


def from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, ValueError):
        raise InvalidValue("its data is not base64, or is damaged") from None


def _numbers(words: list[Any], width: int) -> Array:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        tiles = np.array(list(map(int, words)) if words and isinstance(words[0], str) else words)
        if not words or (tiles.ndim == 1 and tiles.dtype.kind == "i" and not (tiles >> 32).any()):
            return tiles
    wrong = (at for at, word in enumerate(words) if not str(word).strip().isdecimal() or int(word) >> 32)
    at = next(wrong, 0)
    raise InvalidValue(
        f"cell ({at % width}, {at // width}) has {shown(str(words[at]).strip())}, which is no tile"
    )


def _plain_csv(data: Any, count: int) -> Array | None:
    """In one call. Anything unusual is left to `_numbers`, which can explain it."""
    if isinstance(data, str) and count > 1 and data.count(",") == count - 1:
        with contextlib.suppress(ValueError, OverflowError):
            tiles = np.loadtxt([data.replace("\n", " ")], np.int64, comments=None, delimiter=",")
            return None if (tiles >> 32).any() else tiles
    return None


def cells_in(data: Any, layer: dict[str, Any], width: int, height: int) -> Array:
    """Of a layer, or of one of its chunks."""
    count, encoding = width * height, layer.get("encoding") or "csv"
    if encoding not in ("csv", "base64"):
        raise InvalidValue(f"the encoding {encoding!r:.40} is neither csv nor base64")
    if isinstance(data, str) and encoding == "base64":
        raw = from_base64(data)
        raw = inflated(raw, layer["compression"], 4 * count + 4) if layer.get("compression") else raw
        if len(raw) % 4:
            raise InvalidValue("its data ends in the middle of a cell")
        tiles = np.frombuffer(raw, "<u4")
    elif (plain := _plain_csv(data, count)) is not None:
        tiles = plain
    else:
        words = data.strip().removesuffix(",").split(",", count + 1) if isinstance(data, str) else data
        tiles = _numbers(words[: count + 1], width)
    if len(tiles) != count:
        found = "more" if len(tiles) > count else f"{len(tiles):,}"
        raise InvalidValue(f"it has {width} x {height} cells, and its data has {found}")
    return tiles.astype(np.uint32).reshape(height, width)


def _value(node: dict[str, Any]) -> Any:
    kind, value = node.get("type", "string"), node.get("value")
    if kind == "class":
        return value if isinstance(value, dict) else properties_of(node)
    if kind == "list":
        return [_value(each) for each in (value if isinstance(value, list) else node.get("items", ()))]
    if kind == "object":
        return ObjectLink(str(target)) if (target := whole(node, "value", 0)) else None
    if kind == "color":
        return f"#{bytes(round(255 * each) for each in rgba(value)).hex()}" if value else None
    if kind in ("int", "float"):
        return int(node["value"]) if kind == "int" else float(node["value"])
    return truth(node, "value") if kind == "bool" else value


def properties_of(node: dict[str, Any]) -> dict[str, Any]:
    given, found = node.get("properties") or [], {}
    if isinstance(given, dict):  # Before Tiled 1.2.
        return dict(given)
    for each in given:
        try:
            found[str(each["name"])] = _value(each)
        except ValueError as error:
            raise InvalidValue(f"the property {shown(str(each['name']))}: {error}") from None
    return found


def class_of(node: dict[str, Any]) -> str:
    """Of an object or a tile. Tiled 1.9 alone called it "class"."""
    return str(node.get("type") or node.get("class") or "")


def outline_of(node: dict[str, Any]) -> tuple[str, Pair, list[Pair]]:
    """An object's shape, its size, and any points."""
    for shape in "polygon", "polyline":
        if shape in node:
            points = [(number(each, "x"), number(each, "y")) for each in node[shape]]
            across, down = np.ptp(points or [(0, 0)], axis=0).tolist()
            return shape, (across, down), points
    size = number(node, "width", 0), number(node, "height", 0)
    shape = next((each for each in ("point", "ellipse", "capsule") if truth(node, each)), "box")
    return shape if any(size) else "point", size, []


def picture_of(node: dict[str, Any], source: str, files: MapFiles) -> Array:
    if node.get("imagedata"):
        pixels = files.decoded(from_base64(node["imagedata"]), "its picture")
    else:
        pixels = files.picture(files.beside(source, node["image"]))
    if not node.get("transparentcolor"):
        return pixels
    files.count_pixels(pixels.size // 4)
    clear = [round(255 * each) for each in rgba(node["transparentcolor"])[:3]]
    return pixels * (pixels[..., :3] != clear).any(axis=2, keepdims=True)
