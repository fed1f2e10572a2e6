"""Models, materials and clips from files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from serried.assets.gltf.scene import read_gltf
from serried.assets.meshes.obj import read_obj
from serried.assets.meshes.ply import read_ply
from serried.assets.meshes.references import MAX_BYTES
from serried.assets.meshes.stl import read_stl
from serried.assets.packages import MODELS
from serried.assets.pictures import read_texture
from serried.ecs import Asset
from serried.ecs.errors import InvalidType, InvalidValue, Missing, suggest
from serried.ecs.files import read_bytes
from serried.render.animation.clip import Clip
from serried.render.animation.model import Model
from serried.render.material import Material
from serried.render.texture import Texture

T = TypeVar("T")
_MESH_READERS = {".obj": read_obj, ".ply": read_ply, ".stl": read_stl}


def _contents(
    path: Path, scene: int | str | None = None, variant: str | None = None
) -> tuple[Model, dict[str, Texture]]:
    if (ending := path.suffix.lower()) not in MODELS:
        raise InvalidValue(f"a model's file ends in one of {', '.join(MODELS)}")
    if ending not in _MESH_READERS:
        return read_gltf(path, scene, variant)
    if variant is not None:
        raise Missing(f"it has no variant '{variant}'. Only glTF has variants.")
    if not (data := read_bytes(path, MAX_BYTES)):
        raise InvalidValue("it is empty")
    with np.errstate(all="ignore"):  # A `Mesh` refuses what is not finite.
        return _MESH_READERS[ending](data, path), {}


def read_model(
    path: Path,
    scene: int | str | None = None,
    pick: Callable[[str, str], str | None] | None = None,
    variant: str | None = None,
) -> tuple[Model, list[tuple[str, str, Asset]]]:
    """The model, and the shelf and name of each piece that `pick` chose."""
    model, textures = _contents(path, scene, variant)
    offers: dict[str, Mapping[str, Any]] = {
        "models": dict.fromkeys(node.name for node in model.nodes),
        "materials": model.materials,
        "textures": textures,
        "animations": model.clips,
    }
    picked = []
    for label, pieces in offers.items():
        for name, piece in pieces.items():
            if chosen := pick and pick(label, name):
                if not isinstance(chosen, str):
                    raise InvalidType(f"`pick` returns a name or None, and gave {chosen!r:.60} for '{name}'")
                picked.append((label, chosen, piece or model.subtree(name)))
    return model, picked


def _one_of(pieces: Mapping[str, T], name: str | None, noun: str) -> T:
    if name is None and pieces:
        return next(iter(pieces.values()))
    if name is None:
        raise InvalidValue(f"it holds no {noun}")
    if not isinstance(name, str) or name not in pieces:
        raise Missing(f"it has no {noun} '{name}'.{suggest(str(name), pieces)}")
    return pieces[name]


def read_material(path: Path, material: str | None = None) -> Material:
    if path.suffix.lower() in MODELS:
        return _one_of(_contents(path)[0].materials, material, "material")
    texture = read_texture(path)
    return Material(color_map=texture, transparency="blend" if texture.pixels[..., 3].min() < 255 else None)


def read_clip(path: Path, clip: str | None = None) -> Clip:
    return _one_of(_contents(path)[0].clips, clip, "clip")
