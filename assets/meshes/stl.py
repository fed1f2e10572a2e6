"""STL, in binary or as text. Its normals are those of flat faces, so they are not read."""

from __future__ import annotations

import math
from array import array
from pathlib import Path

import numpy as np

from serried.assets.meshes.statements import complaint
from serried.ecs.errors import InvalidValue
from serried.ecs.files import decoded
from serried.render.animation.model import Model
from serried.render.mesh import Mesh

_HEADER = 84  # Its last four bytes count the triangles.
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(data: bytes, path: Path) -> Model:
    # A binary file may begin with "solid" too, so it is known by its size.
    count = int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    if count and len(data) >= _HEADER + count * _TRIANGLE.itemsize and not _is_text(data):
        return Model([Mesh(np.frombuffer(data, _TRIANGLE, count, _HEADER)["corners"].reshape(-1, 3))])
    if not _is_text(data):
        raise InvalidValue(f"it is not an STL file, or is cut short of its {count:,} triangles")
    return Model(_solids(decoded(data, str(path)), path))


def _is_text(data: bytes) -> bool:
    start = data[:4096].replace(b"\0", b"").lower()
    return b"loop" in start and b"vertex" in start


def _solids(text: str, path: Path) -> list[Mesh]:
    solids, values = [], array("d")
    for number, line in enumerate(text.lower().split("\n"), 1):
        keyword, *words = line.split() or [""]
        try:
            if keyword == "vertex":
                if len(point := list(map(float, words))) != 3 or not math.isfinite(sum(point)):
                    raise ValueError("`vertex` takes three finite numbers")
                values.extend(point)
            elif keyword in ("endfacet", "endsolid") and len(values) % 9:
                raise ValueError("a facet takes three vertices")
        except ValueError as error:
            raise InvalidValue(f"{path}:{number}: {complaint(error)}") from None
        if keyword == "endsolid" and values:
            solids.append(Mesh(np.reshape(values, (-1, 3))))
            values = array("d")
    if values or not solids:
        raise InvalidValue("it is cut short: `endsolid` is missing" if values else "it holds no faces")
    return solids
