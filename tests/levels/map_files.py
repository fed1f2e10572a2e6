"""Maps as the editors write them."""

import base64
import gzip
import json
import struct
import zlib

import numpy as np
import zstandard
from PIL import Image

PACKERS = {"": bytes, "zlib": zlib.compress, "gzip": gzip.compress, "zstd": zstandard.compress}
COLORS = "red", "lime", "blue", "yellow"
TILESET = (
    '<tileset firstgid="1" name="four" tilewidth="8" tileheight="8"><image source="four.png"/>{}</tileset>'
)


def paint(path, margin=0, spacing=0):
    """Four tiles in a square, each with a white pixel at its top left."""
    path.parent.mkdir(exist_ok=True)
    picture = Image.new("RGB", (16 + 2 * margin + spacing,) * 2, "magenta")
    for at, color in enumerate(COLORS):
        x, y = (margin + (8 + spacing) * each for each in (at % 2, at // 2))
        picture.paste(color, (x, y, x + 8, y + 8))
        picture.putpixel((x, y), (255, 255, 255))
    picture.save(path)


def packed(cells, compression=""):
    return base64.b64encode(PACKERS[compression](np.array(cells, "<u4").tobytes())).decode()


def csv(cells):
    return "\n" + ",\n".join(",".join(map(str, row)) for row in cells) + "\n"


def layer(cells, name="Ground", more="", inside=""):
    size = f'width="{len(cells[0])}" height="{len(cells)}"'
    return f'<layer name="{name}" {size} {more}>{inside}<data encoding="csv">{csv(cells)}</data></layer>'


def tmx(folder, *body, tileset=None, more="", orientation="orthogonal", name="map.tmx"):
    paint(folder / "four.png")
    head = f'<map orientation="{orientation}" width="3" height="2" tilewidth="8" tileheight="8" {more}>'
    lines = (
        '<?xml version="1.0" encoding="UTF-8"?>',
        head,
        TILESET.format("") if tileset is None else tileset,
        *body,
        "</map>",
    )
    (folder / name).write_text("\n".join(lines), encoding="utf-8")
    return folder / name


def tmj(folder, *layers, **more):
    paint(folder / "four.png")
    tileset = {"firstgid": 1, "name": "four", "tilewidth": 8, "tileheight": 8, "image": "four.png"}
    head = {"orientation": "orthogonal", "width": 3, "height": 2, "tilewidth": 8, "tileheight": 8}
    (folder / "map.tmj").write_text(json.dumps(head | {"tilesets": [tileset], "layers": layers} | more))
    return folder / "map.tmj"


def ldtk_layer(uid, name, kind, **more):
    common = {"__cWid": 3, "__cHei": 2, "__gridSize": 8, "__opacity": 1, "__tilesetDefUid": None}
    return common | {"layerDefUid": uid, "__identifier": name, "__type": kind} | more


def ldtk_tile(x, y, tile, flips=0, alpha=1):
    return {"px": [x, y], "src": [8 * (tile % 2), 8 * (tile // 2)], "f": flips, "t": tile, "a": alpha}


def ldtk(folder, *levels, picture="four.png"):
    """Each level is its layers, the top first. The second is in a file of its own."""
    paint(folder / "four.png")
    values = [
        {"value": 1, "identifier": "stone", "color": "#808080"},
        {"value": 2, "identifier": "water", "color": "#0000ff"},
    ]
    definitions = {
        "layers": [
            {"uid": 1, "__type": "Entities"},
            {"uid": 2, "__type": "Tiles"},
            {"uid": 3, "__type": "IntGrid", "intGridValues": values},
        ],
        "entities": [{"uid": 4, "width": 8, "height": 8, "tileRenderMode": "FitInside"}],
        "tilesets": [
            {"uid": 5, "relPath": picture, "tileGridSize": 8, "customData": [{"tileId": 1, "data": "hot"}]}
        ],
    }
    entries = [
        {
            "identifier": f"Room_{at}",
            "worldX": 24 * at,
            "worldY": 0,
            "pxWid": 24,
            "pxHei": 16,
            "__bgColor": "#000000",
        }
        | {"layerInstances": layers}
        for at, layers in enumerate(levels)
    ]
    for entry in entries[1:2]:
        (folder / "room.ldtkl").write_text(json.dumps(entry))
        entry.update(layerInstances=None, externalRelPath="room.ldtkl")
    project = {"defs": definitions, "levels": entries, "worldLayout": "Free", "defaultGridSize": 8}
    (folder / "world.ldtk").write_text(json.dumps(project, indent=1))
    return folder / "world.ldtk"


def aseprite(size, *cels):
    """In RGBA, with a layer for each cel: whether it is visible, its corner and its pixels."""
    chunks = [(0x2004, struct.pack("<6HB3xH", visible, 0, 0, 0, 0, 0, 255, 0)) for visible, _, _ in cels]
    for at, (_, corner, pixels) in enumerate(cels):
        head = struct.pack("<HhhBHh5xHH", at, *corner, 255, 2, 0, *pixels.shape[1::-1])
        chunks.append((0x2005, head + zlib.compress(pixels.tobytes())))
    body = b"".join(struct.pack("<IH", len(each) + 6, kind) + each for kind, each in chunks)
    header = struct.pack("<I5HI", 144 + len(body), 0xA5E0, 1, *size, 32, 1).ljust(128, b"\0")
    return header + struct.pack("<I3H2xI", 16 + len(body), 0xF1FA, len(chunks), 100, len(chunks)) + body
