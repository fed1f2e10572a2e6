"""OBJ, STL and PLY, through trimesh."""

from __future__ import annotations

import codecs
import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from serried.assets.obj_text import plain_obj
from serried.assets.packages import beside
from serried.ecs.errors import FileMissing, InvalidValue, SerriedError
from serried.ecs.files import decoded, read_bytes
from serried.render.animation.hierarchy import Node, Part
from serried.render.animation.model import Model
from serried.render.material import Material
from serried.render.mesh import Mesh
from serried.render.texture import Texture
from serried.systems.pictures import MAX_PICTURE_BYTES, decode_picture

_MAX_BYTES = 1 << 30
_STL_HEADER, _STL_TRIANGLE = 84, 50


def _tidied(data: bytes, source: Path) -> bytes:
    """trimesh wants UTF-8, one space between words, and no comments or indents."""
    lines = decoded(data, os.fspath(source)).split("\n")
    return "".join(
        f"{' '.join(words)}\n" for line in lines if (words := line.split()) and words[0][0] != "#"
    ).encode()


class _Neighbours:
    """Gives trimesh the files that a model names. It swallows errors, so the first is kept here."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self.failure: SerriedError | None = None

    def get(self, name: str) -> bytes:
        try:
            if name.strip().lower().endswith(".mtl"):
                return b"".join(map(self._library, re.split(r"(?i)(?<=\.mtl) ", name.strip())))
            data = read_bytes(path := self._path(name.strip()), MAX_PICTURE_BYTES)
            decode_picture(data, os.fspath(path))
            return data
        except SerriedError as error:
            self.failure = self.failure or error
            raise

    def _library(self, name: str) -> bytes:
        try:
            return _tidied(read_bytes(path := self._path(name), _MAX_BYTES), path)
        except FileMissing:  # An OBJ often travels without it.
            return b""

    __getitem__ = get

    def _path(self, name: str) -> Path:
        """Exporters write paths from their own machines, and options before a map's file."""
        bare = re.sub(r"^(-\w+( ([-+.\d]+|on|off)(?= ))+ )+", "", name)
        nearby = beside(self._model, re.split(r"[/\\:]", bare)[-1])
        try:
            path = beside(self._model, bare)
        except InvalidValue:
            if not nearby.is_file():
                raise
            return nearby
        return nearby if nearby.is_file() and not path.is_file() else path


def _prepared(path: Path, kind: str) -> tuple[bytes, bool, Mesh | None]:
    """The bytes for trimesh, whether they have normals for vertices, and any lines that it would miss."""
    if not (data := read_bytes(path, _MAX_BYTES)):
        raise InvalidValue("it is empty")
    if kind == "obj":
        with np.errstate(all="ignore"):
            return plain_obj(data, path)
    if kind == "stl":
        count = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
        if len(data) >= (size := _STL_HEADER + _STL_TRIANGLE * count) and count:
            return data[:size], False, None
        if b"facet" not in data.replace(b"\0", b"").lower():
            raise InvalidValue(f"it is not an STL file, or is cut short of its {count:,} triangles")
        # The normals are not used, and some exporters write "-1.#IND" in them.
        return re.sub(rb"normal.*", b"normal 0 0 1", _tidied(data, path).lower()), False, None
    if not re.search(rb"format\s+binary", data[:1000]):
        data = _tidied(data, path)
    data = data.removeprefix(codecs.BOM_UTF8)
    header, end, body = data.partition(b"end_header")
    if not end:
        raise InvalidValue("it is not a PLY file, or is cut short within its header")
    promised = sum(int(each[:20]) for each in re.findall(rb"element\s+\S+\s+(\d+)", header))
    if promised > (len(body) if b"binary" in header[:100] else body.count(b"\n") - 1):
        raise InvalidValue(f"it is cut short of the {promised:,} elements that its header promises")
    return data, re.search(rb"property\s+\w+\s+nx", header) is not None, None


def read_mesh_file(path: Path) -> Model:
    import trimesh

    kind, neighbours = path.suffix.lower()[1:], _Neighbours(path)
    data, has_normals, lines = _prepared(path, kind)
    extras = [Part(lines)] if lines else []
    if extras and not data:
        return Model(extras)
    options: Any = {"resolver": neighbours, "process": False, "split_objects": True}
    try:
        with np.errstate(all="ignore"):
            scene: Any = trimesh.load(io.BytesIO(data), kind, force="scene", **options)
            if neighbours.failure:
                raise neighbours.failure
            return _model_of(scene, has_normals, kind == "obj", extras)
    except SerriedError:
        raise
    except Exception as error:  # trimesh has no error of its own for a bad file.
        raise InvalidValue(
            f"it is not a valid {kind.upper()} file ({type(error).__name__}: {error})"
        ) from None


def _model_of(scene: Any, has_normals: bool, has_objects: bool, extras: list[Part]) -> Model:
    parts: list[Part] = []
    materials: dict[str, Material] = {}
    for name, source in scene.geometry.items():
        if not hasattr(source, "faces") or not len(source.faces):
            colors = source.colors / 255 if len(getattr(source, "colors", ())) else None
            parts.append(Part(Mesh(source.vertices, np.arange(len(source.vertices))[:, None], colors=colors)))
            continue
        material, given = None, getattr(source.visual, "material", None)
        # Where a file has uvs and no material, trimesh makes one up, with a grey picture.
        if given is not None and (given.kwargs or "file_path" in getattr(given.image, "info", ())):
            label = str(given.name or "material")
            material = materials[label] = materials.get(label) or _material_of(given)
            name = name.removesuffix(f"_{label}")
        is_one_of_many = has_objects and len(scene.geometry) > 1
        parts.append(Part(Mesh.from_trimesh(source, has_normals), material, name if is_one_of_many else None))
    if not any(len(part.mesh.indices) for part in parts):
        raise InvalidValue("it holds no faces or points")
    names = dict.fromkeys(part.node for part in parts if part.node is not None)
    return Model(parts + extras, [Node(name) for name in names], materials=materials)


def _material_of(given: Any) -> Material:
    def numbers(key: str, *default: float) -> Any:
        return np.clip(np.array(given.kwargs.get(key, default), float).reshape(-1), 0, 1)

    alpha = numbers("d", 1 - numbers("tr", 0)[0])[0]
    return Material(
        (*np.resize(numbers("kd", 1), 3), alpha),
        metallic=numbers("pm", 0)[0],
        # The roughness whose highlight is as wide as that of Blinn's exponent.
        roughness=numbers("pr", (2 / (max(given.glossiness, 0) + 2)) ** 0.25)[0],
        emissive=np.resize(numbers("ke", 0), 3),
        color_map=None if given.image is None else Texture(given.image),
    )
