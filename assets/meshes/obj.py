"""Wavefront OBJ: polygons, lines and points."""

from __future__ import annotations

import itertools
import math
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np

from serried.assets.meshes.mtl import Libraries
from serried.assets.meshes.polygons import faces_of, triangulated
from serried.assets.meshes.statements import complaint, name_in, statements, values_in
from serried.assets.meshes.vertices import flipped, fractions, unit_normals
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.animation.hierarchy import Node, Part
from serried.render.animation.model import Model
from serried.render.mesh import Mesh

_FEWEST_WORDS = {"v": 3, "vt": 1, "vn": 3, "f": 3, "l": 2, "p": 1}
_LISTS = "v", "vt", "vn"  # In the order in which a corner names them.
_NOUNS = "vertex", "uv", "normal"


class _Corners(dict[str, int]):
    """Numbers each spelling of a corner, such as "7/2/5". Faces share them, so each is parsed once."""

    def __init__(self) -> None:
        self.line = 0  # That is being read.
        self.rows = array("q")  # For each: its v, vt and vn, from 1 and with 0 for none, and its first line.

    def __missing__(self, word: str) -> int:
        v, vt, vn, *_ = (word + "//").split("/")
        if not int(v):
            raise ValueError("vertices are numbered from 1")
        self.rows.extend((int(v), int(vt or 0), int(vn or 0), self.line))
        self[word] = number = len(self)
        return number


class _FaceGroup:
    """What one object has in one material, as numbers of corners."""

    def __init__(self) -> None:
        self.faces, self.sizes, self.lines, self.points = (array("q") for _ in range(4))


class _Contents:
    def __init__(self, data: bytes, path: Path) -> None:
        self.lists = {keyword: array("d") for keyword in _LISTS}  # Three numbers for each.
        self.colors, self.colored = array("d"), array("q")  # RGBA, of the vertices that have it.
        self.corners, self.libraries = _Corners(), Libraries(path)
        self.groups: dict[tuple[str, str | None], _FaceGroup] = defaultdict(_FaceGroup)
        name, material = "", None
        for self.corners.line, keyword, rest in statements(data, path):
            try:
                if fewest := _FEWEST_WORDS.get(keyword):
                    if len(words := values_in(rest)) < fewest:
                        raise ValueError(f"`{keyword}` takes at least {fewest} numbers")
                    if keyword in self.lists:
                        self._add_values(keyword, words)
                    else:
                        words = list(map(self._absolute, words)) if "-" in rest else words
                        self._add_element(self.groups[name, material], keyword, words)
                elif keyword == "o":
                    name = name_in(rest)
                elif keyword == "usemtl":
                    material = name_in(rest)
                elif keyword == "mtllib":
                    self.libraries.add(rest)
            except (ValueError, OverflowError) as error:
                raise InvalidValue(f"{path}:{self.corners.line}: {complaint(error)}") from None

    def _add_values(self, keyword: str, words: list[str]) -> None:
        values = list(map(float, words))
        if keyword != "vn" and not math.isfinite(sum(values)):
            raise ValueError("a number is not finite")
        if keyword == "v" and len(values) >= 6:
            self.colored.append(len(self.lists["v"]) // 3)
            self.colors.extend((*values[3:], math.nan)[:4])
        self.lists[keyword].extend(values if len(values) == 3 else (*values, 0, 0)[:3])

    def _add_element(self, group: _FaceGroup, keyword: str, words: list[str]) -> None:
        corners = map(self.corners.__getitem__, words)
        if keyword == "f":
            group.faces.extend(corners)
            group.sizes.append(len(words))
        elif keyword == "l":
            group.lines.extend(itertools.chain.from_iterable(itertools.pairwise(corners)))
        else:
            group.points.extend(corners)

    def _absolute(self, corner: str) -> str:
        """A negative number counts back from the latest so far."""
        words = corner.split("/")[:3]
        for at, word in enumerate(words):
            if word.startswith("-"):
                if (number := len(self.lists[_LISTS[at]]) // 3 + 1 + int(word)) < 1:
                    raise ValueError(f"{word} names no {_NOUNS[at]}")
                words[at] = str(number)
        return "/".join(words)


class _Vertices:
    """The file's lists, and the corners that pick from them."""

    def __init__(self, contents: _Contents, path: Path) -> None:
        self.positions, uvs, normals = (np.reshape(contents.lists[each], (-1, 3)) for each in _LISTS)
        self.uvs, (self.normals, is_usable) = flipped(uvs[:, :2]), unit_normals(normals)
        rows = np.array(contents.corners.rows, np.int64).reshape(-1, 4)
        for at, count in enumerate(map(len, (self.positions, uvs, normals))):
            if at and not count:  # Some exporters number a list that they were told to leave out.
                rows[:, at] = 0
            if len(wrong := rows[rows[:, at] > count]):
                raise InvalidValue(
                    f"{path}:{wrong[0, 3]}: it names {_NOUNS[at]} {wrong[0, at]}, and there are {count}"
                )
        rows[:, 2] *= np.r_[False, is_usable][rows[:, 2]]
        self.corners = rows[:, :3] - 1  # With -1 for none.
        self.colors = None
        if contents.colored:
            given = np.reshape(contents.colors, (-1, 4))
            self.colors = np.ones((len(self.positions), 4))
            self.colors[contents.colored, :3] = fractions(given[:, :3])
            has_alpha = ~np.isnan(given[:, 3])
            self.colors[np.array(contents.colored)[has_alpha], 3] = fractions(given[has_alpha, 3])

    def meshes(self, group: _FaceGroup) -> list[Mesh]:
        """Faces with uvs or normals are apart from those without, since a mesh has them for all or none."""
        corners, sizes = np.array(group.faces, np.int64), np.array(group.sizes, np.int64)
        meshes = []
        if len(sizes):
            rows = self.corners[corners]
            places = triangulated(self.positions, rows[:, 0], sizes)
            has = np.logical_and.reduceat(rows[:, 1:] >= 0, np.cumsum(sizes) - sizes)
            has = has[faces_of(places[:, 0], sizes)]
            for kind in itertools.product((True, False), repeat=2):
                if (is_of_kind := (has == kind).all(axis=1)).any():
                    meshes.append(self._mesh(corners[places[is_of_kind]], *kind))
        others = np.reshape(group.lines, (-1, 2)), np.reshape(group.points, (-1, 1))
        return meshes + [self._mesh(each, False, False) for each in others if len(each)]

    def _mesh(self, elements: Array, has_uvs: bool, has_normals: bool) -> Mesh:
        used, places = np.unique(elements.reshape(-1), return_inverse=True)
        picks = self.corners[used] * (1, has_uvs, has_normals)
        picks, merged = np.unique(picks, axis=0, return_inverse=True)
        v, vt, vn = picks.T
        return Mesh(
            self.positions[v],
            merged.reshape(-1)[places].reshape(elements.shape),
            normals=self.normals[vn] if has_normals else None,
            uvs=self.uvs[vt] if has_uvs else None,
            colors=None if self.colors is None else self.colors[v],
        )


def read_obj(data: bytes, path: Path) -> Model:
    contents = _Contents(data, path)
    vertices, libraries = _Vertices(contents, path), contents.libraries
    if not (count := len(vertices.positions)):
        raise InvalidValue("it holds no faces or points")
    if not contents.groups:
        return Model([Mesh(vertices.positions, np.arange(count)[:, None], colors=vertices.colors)])
    has_nodes = len(contents.groups) > 1
    parts = [
        Part(
            mesh,
            None if material is None else libraries.material(material),
            name if has_nodes and name else None,
        )
        for (name, material), group in contents.groups.items()
        for mesh in vertices.meshes(group)
    ]
    nodes = [Node(name) for name in dict.fromkeys(part.node for part in parts) if name]
    return Model(parts, nodes, materials=libraries.materials)
