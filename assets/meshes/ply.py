"""PLY: polygons, strips, edges or points, with the properties that exporters agree on."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from serried.assets.meshes.ply_elements import Element, read_elements
from serried.assets.meshes.polygons import faces_of, triangulated
from serried.assets.meshes.references import referred_to
from serried.assets.meshes.vertices import flipped, fractions, unit_normals
from serried.assets.pictures import read_texture
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.animation.hierarchy import Part
from serried.render.animation.model import Model
from serried.render.material import Material
from serried.render.mesh import Mesh

_UVS = "s t", "u v", "texture_u texture_v", "texture_s texture_t"
_COLORS = "red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b"
_Columns = dict[str, Array]  # By the names of a mesh's fields.


def read_ply(data: bytes, path: Path) -> Model:
    elements, comments = read_elements(data, path)
    elements = {name: each for name, each in elements.items() if each.rows}
    if "vertex" not in elements:
        raise InvalidValue("it holds no faces or points")
    vertices = _vertices(elements["vertex"], path)
    count, materials, parts = len(vertices["positions"]), _materials(comments, path), []
    if "face" in elements:
        parts += _faces(elements["face"], vertices, materials, path)
    if "tristrips" in elements:
        triangles = _strips(*_corners(elements["tristrips"], count, path, lowest=-1))
        parts.append(Part(Mesh(indices=triangles, **vertices), next(iter(materials.values()), None)))
    bare = {name: each for name, each in vertices.items() if name in ("positions", "colors")}
    if "edge" in elements and (ends := _stacked(elements["edge"], "vertex1 vertex2")) is not None:
        indices = _checked(elements["edge"], ends.reshape(-1), np.full(len(ends), 2), count, path)
        parts.append(Part(Mesh(indices=indices.reshape(-1, 2), **bare)))
    parts = [part for part in parts if len(part.mesh.indices)]
    return Model(parts or [Mesh(indices=np.arange(count)[:, None], **bare)], materials=materials)


def _materials(comments: list[str], path: Path) -> dict[str, Material]:
    """MeshLab's convention: a comment names each picture."""
    names = [each.partition(" ")[2] for each in comments if each.lower().startswith("texturefile ")]
    return {
        f"material{at}": Material(color_map=read_texture(referred_to(path, name)))
        for at, name in enumerate(names)
    }


def _stacked(element: Element, *spellings: str) -> Array | None:
    """The first of these sets of properties that it has, side by side."""
    for names in map(str.split, spellings):
        if all(name in element.columns and element.columns[name].sizes is None for name in names):
            return np.column_stack([element.columns[name].values for name in names]).astype(np.float64)
    return None


def _colors(element: Element) -> Array | None:
    def scaled(names: str) -> Array | None:
        if (values := _stacked(element, names)) is None:
            return None
        if (kind := element.columns[names.split()[0]].type) in "efd":
            return fractions(values)
        return np.clip(values / (65535 if kind == "H" and values.max() > 255 else 255), 0, 1)

    for names in _COLORS:
        if (colors := scaled(names)) is not None:
            alpha = scaled("alpha")
            # Scanners that have no alpha write zeros.
            return colors if alpha is None or not alpha.any() else np.hstack([colors, alpha])
    return None


def _place(element: Element, row: int, path: Path) -> str:
    return f"{path}:{element.lines[row]}" if element.lines else f"{path}: {element.name} {row}"


def _vertices(element: Element, path: Path) -> _Columns:
    if (positions := _stacked(element, "x y z")) is None:
        raise InvalidValue("its vertices need the properties x, y and z")
    if len(wrong := np.flatnonzero(~np.isfinite(positions).all(axis=1))):
        raise InvalidValue(f"{_place(element, wrong[0], path)}: a number is not finite")
    columns = {"positions": positions}
    if (normals := _stacked(element, "nx ny nz")) is not None:
        normals, is_usable = unit_normals(normals)
        columns |= {"normals": normals} if is_usable.any() else {}
    if (uvs := _stacked(element, *_UVS)) is not None:
        columns["uvs"] = flipped(uvs)
    if (colors := _colors(element)) is not None:
        columns["colors"] = colors
    return columns


def _checked(
    element: Element, indices: Array, sizes: Array, count: int, path: Path, lowest: int = 0
) -> Array:
    if len(wrong := np.flatnonzero(~((indices >= lowest) & (indices < count) & (indices % 1 == 0)))):
        place = _place(element, faces_of(wrong[:1], sizes)[0], path)
        raise InvalidValue(
            f"{place}: it names vertex {indices[wrong[0]]:.12g}, and there are {count}, from 0"
        )
    return indices.astype(np.int64)


def _corners(element: Element, count: int, path: Path, lowest: int = 0) -> tuple[Array, Array]:
    """The vertices of each row in turn, and how many each has."""
    column = element.columns.get("vertex_indices") or element.columns.get("vertex_index")
    if column is None or column.sizes is None:
        raise InvalidValue(f"its `{element.name}` needs a list called vertex_indices")
    return _checked(element, column.values, column.sizes, count, path, lowest), column.sizes


def _faces(element: Element, vertices: _Columns, materials: dict[str, Material], path: Path) -> list[Part]:
    corners, sizes = _corners(element, len(vertices["positions"]), path)
    places = triangulated(vertices["positions"], corners, sizes)
    own: _Columns = {}  # What each corner has for itself.
    if "colors" not in vertices and (colors := _colors(element)) is not None:
        own["colors"] = np.repeat(colors, sizes, axis=0)
    if (uvs := element.columns.get("texcoord")) and uvs.sizes is not None and uvs.sizes.any():
        has_uvs = uvs.sizes == 2 * sizes
        own["uvs"] = np.zeros((len(corners), 2))
        own["uvs"][np.repeat(has_uvs, sizes)] = flipped(
            uvs.values[np.repeat(has_uvs, uvs.sizes)].reshape(-1, 2)
        )
    numbers = _stacked(element, "texnumber") if materials else None
    numbers = np.zeros(len(places)) if numbers is None else numbers[faces_of(places[:, 0], sizes), 0]
    parts = []
    for number in np.unique(numbers):
        chosen = places[numbers == number]
        if own:
            used, indices = np.unique(chosen.reshape(-1), return_inverse=True)
            columns = {name: each[corners[used]] for name, each in vertices.items()}
            columns |= {name: each[used] for name, each in own.items()}
        else:
            indices, columns = corners[chosen], vertices
        parts.append(
            Part(Mesh(indices=indices.reshape(-1, 3), **columns), materials.get(f"material{number:.0f}"))
        )
    return parts


def _strips(corners: Array, sizes: Array) -> Array:
    """A strip ends with its row or at a -1, and every second triangle of it is wound backward."""
    corners = np.insert(corners, np.cumsum(sizes), -1)
    at = np.arange(len(corners))
    is_odd = (at - np.maximum.accumulate(np.where(corners < 0, at, -1))) % 2 == 0
    triangles = np.column_stack([corners[:-2], corners[1:-1], corners[2:]])
    triangles = np.where(is_odd[:-2, None], triangles[:, (1, 0, 2)], triangles)
    return triangles[(triangles >= 0).all(axis=1)]
