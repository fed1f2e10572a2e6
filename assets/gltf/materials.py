"""glTF's materials and textures. Its colour factors are linear, and a `Material`'s are sRGB."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from serried.assets.gltf.document import Document, extension, member
from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.material import Material
from serried.render.texture import Texture
from serried.systems.colors import to_srgb
from serried.systems.pictures import decode_picture

_WRAPS = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_NEAREST, _LINEAR = 9728, 9729
# None, and not "opaque", so that an entity's own alpha can still fade it.
_TRANSPARENCIES = {"OPAQUE": None, "MASK": "cutout", "BLEND": "blend"}


class Coordinates(NamedTuple):
    """The uvs that a map takes: which TEXCOORD, through which matrix."""

    number: int
    matrix: tuple[tuple[float, ...], ...]


class Finish(NamedTuple):
    material: Material
    coordinates: list[Coordinates]  # For the mesh's `uvs` and `second_uvs`, as far as it has maps.


def _image(document: Document, image: dict[str, Any]) -> Array:
    uri = member(image, "uri", str, None)
    data = bytes(document.view(member(image, "bufferView", int))) if uri is None else document.fetch(uri)
    pixels = decode_picture(data, upright=False)
    document.spend(pixels.nbytes)
    return pixels


def image_of(texture: dict[str, Any]) -> int | None:
    return member(extension(texture, "EXT_texture_webp") or texture, "source", int, None)


def read_texture(document: Document, texture: dict[str, Any]) -> Texture | None:
    """Exporters repeat a texture for each material that uses it; those that are alike become one."""
    if (source := image_of(texture)) is None:
        return None
    index = member(texture, "sampler", int, None)
    sampler = {} if index is None else document.item("samplers", index)
    codes = [member(sampler, key, int, 10497) for key in ("wrapS", "wrapT")]
    if not _WRAPS.keys() >= set(codes):
        raise InvalidValue(f"its sampler wraps by {codes}, and the ways are {list(_WRAPS)}")
    smooth = member(sampler, "magFilter", int, _LINEAR) != _NEAREST
    mipmaps = member(sampler, "minFilter", int, 0) not in (_NEAREST, _LINEAR)
    options = smooth, tuple(_WRAPS[code] for code in codes), mipmaps
    return document.once(
        (source, options), lambda: Texture(document.made("images", source, _image), *options)
    )


def _vector(owner: dict[str, Any], key: str, *default: float) -> Array:
    return checks.frozen_array(f"`{key}`", member(owner, key, list, default), np.float32, len(default))


def _fraction(owner: dict[str, Any], key: str, default: float) -> float:
    return min(max(member(owner, key, float, default), 0), 1)


def _coordinates(use: dict[str, Any]) -> Coordinates:
    moved = extension(use, "KHR_texture_transform") or {}
    left, top = _vector(moved, "offset", 0, 0).tolist()
    across, down = _vector(moved, "scale", 1, 1).tolist()
    angle = member(moved, "rotation", float, 0)
    cos, sin = math.cos(angle), math.sin(angle)
    matrix = (cos * across, sin * down, left), (-sin * across, cos * down, top)
    return Coordinates(member(moved, "texCoord", int, member(use, "texCoord", int, 0)), matrix)


def read_material(document: Document, given: dict[str, Any]) -> Finish:
    surface = member(given, "pbrMetallicRoughness", dict, {})
    uses = {
        "color_map": member(surface, "baseColorTexture", dict, {}),
        "normal_map": member(given, "normalTexture", dict, {}),
        "metallic_roughness_map": member(surface, "metallicRoughnessTexture", dict, {}),
        "emissive_map": member(given, "emissiveTexture", dict, {}),
        "occlusion_map": member(given, "occlusionTexture", dict, {}),
    }
    maps: dict[str, Any] = {
        name: document.made("textures", member(use, "index", int), read_texture)
        for name, use in uses.items()
        if use
    }
    taken = {name: _coordinates(uses[name]) for name in maps}
    coordinates = list(dict.fromkeys(taken.values()))[:2]
    mode = checks.choice("`alphaMode`", member(given, "alphaMode", str, "OPAQUE"), _TRANSPARENCIES)
    color = to_srgb(_vector(surface, "baseColorFactor", 1, 1, 1, 1))
    glow = _vector(given, "emissiveFactor", 0, 0, 0)
    brightest = max(float(glow.max()), 1)
    strength = member(extension(given, "KHR_materials_emissive_strength") or {}, "emissiveStrength", float, 1)
    has_stray_alpha = "color_map" in maps and maps["color_map"].pixels[..., 3].min() < 255
    material = Material(
        color[:3] if mode == "OPAQUE" else color,
        metallic=_fraction(surface, "metallicFactor", 1),
        roughness=_fraction(surface, "roughnessFactor", 1),
        emissive=to_srgb(glow / brightest),
        emissive_strength=strength * brightest,
        unlit=extension(given, "KHR_materials_unlit") is not None,
        double_sided=member(given, "doubleSided", bool, False),
        transparency=_TRANSPARENCIES[mode] or ("opaque" if has_stray_alpha else None),
        cutoff=_fraction(given, "alphaCutoff", 0.5),
        normal_strength=member(uses["normal_map"], "scale", float, 1),
        occlusion_strength=_fraction(uses["occlusion_map"], "strength", 1),
        uv_transform=coordinates[0].matrix if coordinates else Material.uv_transform,
        on_second_uvs=tuple(name for name, each in taken.items() if each in coordinates[1:]),
        **maps,
    )
    return Finish(material, coordinates)
