"""Loading a map of 1,000 x 1,000 tiles in each of Tiled's encodings, and editing it."""

import base64
import gzip
import json
import tempfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from PIL import Image

import serried as sr
from benchmarks.timing import collected_seconds, median_seconds

SIDE = 1000
_PACKERS: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "zlib": partial(zlib.compress, level=1),
    "gzip": partial(gzip.compress, compresslevel=1),
    "zstd": zstandard.compress,
}
_TILESET = {"firstgid": 1, "name": "all", "tilewidth": 16, "tileheight": 16, "image": "tiles.png"}


def _tmx(cells: Any, layer: str, encoding: str, compression: str = "") -> str:
    if encoding == "csv":
        text = ",\n".join(",".join(map(str, row)) for row in cells.tolist())
    else:
        text = base64.b64encode(_PACKERS[compression](cells.astype("<u4").tobytes())).decode()
    size, tile = f'width="{SIDE}" height="{SIDE}"', 'tilewidth="16" tileheight="16"'
    return (
        f'<map orientation="orthogonal" {size} {tile}>'
        f'<tileset firstgid="1" {tile}><image source="tiles.png"/></tileset><layer name="{layer}" {size}>'
        f'<data encoding="{encoding}" compression="{compression}">{text}</data></layer></map>'
    )


def _tmj(cells: Any) -> str:
    size = {"width": SIDE, "height": SIDE}
    layer = size | {"type": "tilelayer", "name": "Ground", "data": cells.ravel().tolist()}
    more = {"tilewidth": 16, "tileheight": 16, "tilesets": [_TILESET], "layers": [layer]}
    return json.dumps(size | {"orientation": "orthogonal"} | more)


def _solid(world: sr.World, layer: int, cells: Any) -> None:
    columns, rows = np.random.default_rng(1).integers(0, SIDE, (2, 2000))
    starts = sr.cell_position(world, layer, columns, rows) + np.array([0, 0, 500])
    assert (sr.raycast_any(world, starts, (0, 0, -1), 1000) == (cells[rows, columns] > 0)).all()


def figures() -> Iterator[tuple[str, float, float | None]]:
    rng = np.random.default_rng(0)
    cells = rng.integers(1, 257, (SIDE, SIDE)) * (rng.random((SIDE, SIDE)) < 0.5)  # Noise is the worst case.
    texts = {"CSV": _tmx(cells, "Ground", "csv"), "JSON": _tmj(cells)}
    texts |= {each or "base64": _tmx(cells, "Ground", "base64", each) for each in _PACKERS}
    texts["CSV, half of them solid at random"] = _tmx(cells, "Solid", "csv")
    with tempfile.TemporaryDirectory() as folder:
        Image.new("RGB", (256, 256), "green").save(Path(folder, "tiles.png"))
        for name, text in texts.items():
            (path := Path(folder, "map.tmj" if name == "JSON" else "map.tmx")).write_text(text)
            yield f"load 1,000 x 1,000 tiles, {name}", median_seconds(partial(_load, path), 3), 1.0
            world, layer = _load(path)
            assert (sr.get_tiles(world, layer, *np.indices(cells.shape)[::-1]) == cells).all()
    yield "the first rays at that map", collected_seconds(partial(_solid, world, layer, cells)), None
    world.install(sr.Physics())
    world.step()

    def edit() -> None:
        column, row = rng.integers(0, SIDE, 2)
        cells[row, column] = not cells[row, column]
        sr.set_tiles(world, layer, column, row, cells[row, column])
        world.step()

    yield "change one of its tiles, and step", median_seconds(edit, 21), None
    _solid(world, layer, cells)


def _load(path: Path) -> tuple[sr.World, int]:
    return (world := sr.World()), int(sr.Level(world, path).entities[0])
