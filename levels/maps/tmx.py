"""Tiled's XML, put into the form of its JSON so that one reader serves both. Numbers stay as text."""

from __future__ import annotations

from typing import Any
from xml.parsers import expat

from serried.levels.lines import mistake

_MAX_DEPTH = 100
_LAYERS = {"layer": "tilelayer", "objectgroup": "objectgroup", "imagelayer": "imagelayer", "group": "group"}
_LISTS = {"tileset": "tilesets", "tile": "tiles", "object": "objects", "chunk": "chunks", "frame": "frames"}


def parse_xml(text: str, source: str) -> dict[str, Any]:
    """Each element's dict has its "@line". Entities are refused, so the text cannot grow or name a file."""
    parser, body = expat.ParserCreate(), text.lstrip()
    skipped = text.count("\n", 0, len(text) - len(body))
    stack: list[tuple[str, dict[str, Any], list[str]]] = [("", {}, [])]

    def start(tag: str, attributes: dict[str, Any]) -> None:
        attributes["@line"] = parser.CurrentLineNumber + skipped
        if len(stack) > _MAX_DEPTH:
            raise mistake(source, attributes["@line"], f"elements are nested more than {_MAX_DEPTH} deep")
        stack.append((tag, attributes, []))

    def end(tag: str) -> None:
        _, node, pieces = stack.pop()
        if len(stack) == 1:
            stack[0][1].update(node, type=tag)
        else:
            _attach(stack[-1][0], stack[-1][1], tag, node, "".join(pieces))

    def refuse(*_: object) -> None:
        raise mistake(source, parser.CurrentLineNumber + skipped, "a map cannot declare XML entities")

    parser.buffer_text, parser.buffer_size = True, 1 << 20
    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = start, end, refuse
    parser.CharacterDataHandler = lambda piece: stack[-1][2].append(piece)
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        cause = f"column {error.offset + 1}: {expat.ErrorString(error.code)}"
        raise mistake(source, error.lineno + skipped, cause) from None
    return stack[0][1]


def _append(parent: dict[str, Any], key: str, value: Any) -> None:
    if not isinstance(parent.get(key), list):
        parent[key] = []
    parent[key].append(value)


def _attach(outer: str, parent: dict[str, Any], tag: str, node: dict[str, Any], text: str) -> None:
    if tag in ("data", "chunk"):
        node["data"] = node.get("data") or text
    if tag == "tile" and outer in ("data", "chunk"):
        _append(parent, "data", node.get("gid", "0"))
    elif tag in _LAYERS and outer != "tile":
        _append(parent, "layers", node | {"type": _LAYERS[tag]})
    elif tag in _LISTS and outer != "template":
        _append(parent, _LISTS[tag], node)
    elif tag == "property":
        _append(parent, "all", {"value": text} | node)
    elif tag in ("properties", "animation"):
        parent[tag] = node.get("all" if tag == "properties" else "frames", [])
    elif tag == "item":
        _append(parent, "items", {"value": text} | node)
    elif tag == "data":
        parent.update(node, **{"@line": parent["@line"]})
    elif tag == "image":
        parent.update(
            image=node.get("source"), imagedata=node.get("data"), transparentcolor=node.get("trans")
        )
    elif tag in ("polygon", "polyline"):
        parent[tag] = [
            dict(zip("xy", each.split(","), strict=False)) for each in str(node.get("points", "")).split()
        ]
    elif tag in ("ellipse", "capsule", "point"):
        parent[tag] = True
    else:
        parent[tag] = node | {"text": text} if tag == "text" else node
