"""An OBJ file, rewritten into the part of the format that trimesh reads correctly.

Left to itself it counts negative indices from the end of the file, fans concave faces, takes only one
material library, and passes over lines and broken faces in silence.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.files import decoded
from serried.kernels.records import Array
from serried.render import solids
from serried.render.mesh import Mesh

_FEWEST_WORDS = {"v": 3, "vt": 1, "vn": 3, "f": 3, "l": 2}
_ELEMENTS = "v", "vt", "vn"


class PlainObj(NamedTuple):
    text: bytes
    has_normals: bool
    lines: Mesh | None


def _absolute(corner: str, counts: dict[str, int]) -> str:
    numbers = []
    for kind, word in zip(_ELEMENTS, corner.split("/"), strict=False):
        number = int(word) if word or kind == "v" else None
        if number is not None and number <= 0:
            if not 0 < -number <= counts[kind]:
                raise ValueError(f"{number} names no `{kind}`")
            number += counts[kind] + 1
        numbers.append("" if number is None else str(number))
    return "/".join(numbers)


def plain_obj(data: bytes, path: Path) -> PlainObj:
    rows: list[str] = []
    points: list[list[float]] = []
    segments: list[tuple[int, int]] = []
    polygons: dict[int, list[tuple[int, list[int]]]] = {}  # By number of corners: a row, and its vertices.
    counts, libraries, highest = dict.fromkeys(_ELEMENTS, 0), [], (0, 0)
    for number, line in enumerate(decoded(data, str(path)).replace("\\\n", " ").split("\n"), 1):
        kind, *words = line.replace("\t", " ").partition(" #")[0].split() or ["#"]
        try:
            if len(words) < _FEWEST_WORDS.get(kind := kind.lower(), 0):
                raise ValueError(f"`{kind}` takes at least {_FEWEST_WORDS[kind]} numbers")
            if kind in counts:
                counts[kind] += 1
                if not math.isfinite(sum(values := list(map(float, words)))):
                    raise ValueError("a number is not finite")
                points += [values[:3]] * (kind == "v")
                words = [*words, "0"][:2] if kind == "vt" else words
            elif kind in ("f", "l"):
                if "-" in line or " 0" in line or "/0" in line or "\t" in line:
                    words = [_absolute(word, counts) for word in words]
                vertices = [int(word.partition("/")[0]) - 1 for word in words]
                highest = max(highest, (max(vertices) + 1, number))
                if kind == "l":
                    segments += itertools.pairwise(vertices)
                elif len(vertices) > 3:
                    polygons.setdefault(len(vertices), []).append((len(rows), vertices))
        except ValueError as error:
            raise InvalidValue(f"{path}:{number}: {error!s:.200}") from None
        if kind == "mtllib":
            libraries += words
        elif kind in (*_ELEMENTS, "f", "o", "usemtl"):
            rows.append(f"{kind} {' '.join(words)}")
    if highest[0] > len(points):
        raise InvalidValue(f"{path}:{highest[1]}: it names vertex {highest[0]}, and there are {len(points)}")
    positions = np.reshape(points, (-1, 3))
    for alike in polygons.values():
        _split_concave(rows, [row for row, _ in alike], positions[np.array([each for _, each in alike])])
    header = [f"mtllib {' '.join(libraries)}"] if libraries else []
    has_only_lines = segments and not any(row.startswith("f ") for row in rows)
    text = "" if has_only_lines else "\n".join([*header, *rows, ""])
    return PlainObj(text.encode(), counts["vn"] > 0, Mesh(positions, segments) if segments else None)


def _split_concave(rows: list[str], places: list[int], corners: Array) -> None:
    edges = np.roll(corners, -1, axis=1) - corners
    normals = np.cross(corners - corners[:, :1], edges).sum(axis=1)
    turns = np.einsum("fck,fk->fc", np.cross(edges, np.roll(edges, -1, axis=1)), normals)
    for face in np.flatnonzero((turns < 0).any(axis=1)).tolist():
        axis, words = abs(normals[face]).argmax(), rows[places[face]].split()[1:]
        flat = corners[face][:, [(axis + 1) % 3, (axis + 2) % 3]] * (np.sign(normals[face, axis]), 1)
        with contextlib.suppress(InvalidValue):  # One that crosses itself has no better form than a fan.
            triangles = solids.polygon(flat)["indices"]
            rows[places[face]] = "\n".join(f"f {words[a]} {words[b]} {words[c]}" for a, b, c in triangles)
