"""glTF's materials and textures. Its colour factors are linear, and a `Material`'s are sRGB."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from serried.assets.gltf.document import BASIS, GltfDocument, extension, member
from serried.assets.gltf.glossiness import from_glossiness
from serried.assets.ktx2 import KTX2_MAGIC, decode_ktx2
from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import asset_fields
from serried.kernels.records import Array
from serried.render.material import UNMOVED, Material
from serried.render.texture import Texture, has_alpha
from serried.systems.colors import to_srgb
from serried.systems.pictures import decode_picture

_WRAPS = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_MAG_FILTERS = {9728: "nearest", 9729: "linear"}
# Within a mipmap, and between two; None if there are no mipmaps.
_MIN_FILTERS = {
    9728: ("nearest", None),
    9729: ("linear", None),
    9984: ("nearest", "nearest"),
    9985: ("linear", "nearest"),
    9986: ("nearest", "linear"),
    9987: ("linear", "linear"),
}
# None, and not "opaque", so that an entity's own alpha can still fade it.
_TRANSPARENCIES = {"OPAQUE": None, "MASK": "cutout", "BLEND": "blend"}
_LAYERS = "clearcoat", "transmission", "ior", "volume"
_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"
_INFINITE_IOR = 1000.0  # What an index of 0 stands for.


class MaterialOptions(NamedTuple):
    material: Material
    uv_sets: list[int]  # Which TEXCOORDs are the mesh's `uvs` and `second_uvs`, as far as it has maps.


def _image(document: GltfDocument, image: dict[str, Any]) -> Array:
    uri = member(image, "uri", str, None)
    data = bytes(document.view(member(image, "bufferView", int))) if uri is None else document.fetch(uri)
    is_ktx2 = data.startswith(KTX2_MAGIC)
    pixels = decode_ktx2(data, document.decoder)[0] if is_ktx2 else decode_picture(data, upright=False)
    document.spend(pixels.nbytes)
    return pixels


def image_of(document: GltfDocument, texture: dict[str, Any]) -> int | None:
    plain = member(extension(texture, "EXT_texture_webp") or texture, "source", int, None)
    if (basis := extension(texture, BASIS)) and document.decodes(BASIS, has_fallback=plain is not None):
        return member(basis, "source", int, plain)
    return plain


def read_texture(document: GltfDocument, texture: dict[str, Any]) -> Texture | None:
    """Exporters repeat a texture for each material that uses it; those that are alike become one."""
    if (source := image_of(document, texture)) is None:
        return None
    index = member(texture, "sampler", int, None)
    sampler = {} if index is None else document.item("samplers", index)
    wrap = tuple(_meaning(sampler, key, _WRAPS, "repeat") for key in ("wrapS", "wrapT"))
    smooth = _meaning(sampler, "magFilter", _MAG_FILTERS, "linear") == "linear"
    min_filter, mipmap_filter = _meaning(sampler, "minFilter", _MIN_FILTERS, (None, None))
    options = smooth, wrap, min_filter is None or mipmap_filter is not None, min_filter, mipmap_filter
    return document.once(
        (source, options), lambda: Texture(document.made("images", source, _image), *options)
    )


def _meaning(sampler: dict[str, Any], key: str, meanings: dict[int, Any], default: Any) -> Any:
    if (code := member(sampler, key, int, None)) is None:
        return default
    if code not in meanings:
        raise InvalidValue(f"its sampler's `{key}` is {code}, and must be one of {list(meanings)}")
    return meanings[code]


def _without_alpha(document: GltfDocument, texture: Texture) -> Texture:
    def make() -> Texture:
        document.spend(texture.pixels.nbytes)
        return Texture(**asset_fields(texture) | {"pixels": texture.pixels[..., :3]})

    return document.once((texture, "opaque"), make) if has_alpha(texture) else texture


def vector(owner: dict[str, Any], key: str, *default: float) -> Array:
    return checks.frozen_array(f"`{key}`", member(owner, key, list, default), np.float32, len(default))


def _fraction(owner: dict[str, Any], key: str, default: float) -> float:
    return min(max(member(owner, key, float, default), 0), 1)


def _uv_set(use: dict[str, Any]) -> int:
    moved = extension(use, "KHR_texture_transform") or {}
    return member(moved, "texCoord", int, member(use, "texCoord", int, 0))


def _uv_transform(use: dict[str, Any]) -> tuple[tuple[float, ...], ...]:
    moved = extension(use, "KHR_texture_transform") or {}
    left, top = vector(moved, "offset", 0, 0).tolist()
    across, down = vector(moved, "scale", 1, 1).tolist()
    angle = member(moved, "rotation", float, 0)
    cos, sin = math.cos(angle), math.sin(angle)
    return (cos * across, sin * down, left), (-sin * across, cos * down, top)


def _placement(uses: dict[str, Any]) -> tuple[list[int], dict[str, Any]]:
    """The sets of uvs that some maps take, and the fields of a `Material` that lay the maps on them."""
    uv_sets = list(dict.fromkeys(map(_uv_set, uses.values())))[:2]
    on_second = tuple(name for name, use in uses.items() if _uv_set(use) in uv_sets[1:])
    own = {name: _uv_transform(use) for name, use in uses.items()}
    on_first = {matrix for name, matrix in own.items() if name not in on_second}
    shared: tuple[tuple[float, ...], ...] = UNMOVED
    if len(on_first) == 1:
        shared, own = on_first.pop(), {name: own[name] for name in on_second}
    own = {name: matrix for name, matrix in own.items() if matrix != UNMOVED}
    return uv_sets, {"uv_transform": shared, "on_second_uvs": on_second, "map_transforms": own}


def _emission(given: dict[str, Any]) -> dict[str, Any]:
    glow = vector(given, "emissiveFactor", 0, 0, 0)
    brightest = max(float(glow.max()), 1)
    strength = member(extension(given, "KHR_materials_emissive_strength") or {}, "emissiveStrength", float, 1)
    return {"emissive": to_srgb(glow / brightest), "emissive_strength": strength * brightest}


def _glass_and_coat(document: GltfDocument, layers: dict[str, dict[str, Any]]) -> dict[str, Any]:
    volume = layers["volume"]
    thickness = max(member(volume, "thicknessFactor", float, 0), 0)
    if thickness and (depths := _texture_in(document, member(volume, "thicknessTexture", dict, {}))):
        thickness *= float(depths.pixels[..., 1].mean()) / 255  # A material has one thickness.
    distance = member(volume, "attenuationDistance", float, 0)  # With none, light is not dimmed.
    return {
        "clearcoat": _fraction(layers["clearcoat"], "clearcoatFactor", 0),
        "clearcoat_roughness": _fraction(layers["clearcoat"], "clearcoatRoughnessFactor", 0),
        "transmission": _fraction(layers["transmission"], "transmissionFactor", 0),
        "ior": max(member(layers["ior"], "ior", float, 1.5) or _INFINITE_IOR, 1),
        "thickness": thickness,
        "attenuation_color": to_srgb(vector(volume if distance > 0 else {}, "attenuationColor", 1, 1, 1)),
        "attenuation_distance": max(distance, 1e-9) if distance > 0 else 1,
    }


def _texture_in(document: GltfDocument, use: dict[str, Any]) -> Texture | None:
    return document.made("textures", member(use, "index", int), read_texture) if use else None


def _glossy_surface(document: GltfDocument, given: dict[str, Any], maps: dict[str, Any]) -> dict[str, Any]:
    diffuse = vector(given, "diffuseFactor", 1, 1, 1, 1).clip(0, 1)
    gloss = _fraction(given, "glossinessFactor", 1)
    specular = np.array([*vector(given, "specularFactor", 1, 1, 1).clip(0, 1), gloss], np.float32)
    pair = maps.get("color_map"), maps.get("metallic_roughness_map")

    def convert() -> dict[str, Any]:
        document.spend(2 * max((each.pixels.nbytes for each in pair if each), default=0))
        return from_glossiness(diffuse, specular, *pair)

    return document.once((*diffuse, *specular, *pair), convert)


def read_material(document: GltfDocument, given: dict[str, Any]) -> MaterialOptions:
    surface = member(given, "pbrMetallicRoughness", dict, {})
    is_unlit = extension(given, "KHR_materials_unlit") is not None
    # An unlit material is its base colour alone. The rest is a fallback, for viewers that cannot draw it so.
    lit, lit_surface = ({}, {}) if is_unlit else (given, surface)
    layers = {name: extension(lit, f"KHR_materials_{name}") or {} for name in _LAYERS}
    places = {
        "color_map": (surface, "baseColorTexture"),
        "normal_map": (lit, "normalTexture"),
        "metallic_roughness_map": (lit_surface, "metallicRoughnessTexture"),
        "emissive_map": (lit, "emissiveTexture"),
        "occlusion_map": (lit, "occlusionTexture"),
        "clearcoat_map": (layers["clearcoat"], "clearcoatTexture"),
        "clearcoat_roughness_map": (layers["clearcoat"], "clearcoatRoughnessTexture"),
        "clearcoat_normal_map": (layers["clearcoat"], "clearcoatNormalTexture"),
        "transmission_map": (layers["transmission"], "transmissionTexture"),
    }
    glossy = extension(lit, _GLOSSINESS)
    if surface and _GLOSSINESS not in document.required:
        glossy = None  # The exporter has converted it already.
    if glossy is not None:
        places["color_map"] = glossy, "diffuseTexture"
        places["metallic_roughness_map"] = glossy, "specularGlossinessTexture"
    uses = {name: member(owner, key, dict, {}) for name, (owner, key) in places.items()}
    maps = {name: texture for name, use in uses.items() if (texture := _texture_in(document, use))}
    fields: dict[str, Any] = {
        "color": to_srgb(vector(surface, "baseColorFactor", 1, 1, 1, 1)),
        "metallic": _fraction(surface, "metallicFactor", 1),
        "roughness": _fraction(surface, "roughnessFactor", 1),
        **maps,
    }
    if glossy is not None:
        fields |= _glossy_surface(document, glossy, maps)
    # A map that the conversion added lies as the one that it came from.
    either = uses["color_map"] or uses["metallic_roughness_map"]
    uv_sets, placement = _placement({name: uses[name] or either for name in uses if name in fields})
    mode = checks.choice("`alphaMode`", member(given, "alphaMode", str, "OPAQUE"), _TRANSPARENCIES)
    *color, alpha = map(float, fields.pop("color"))
    cutoff = member(given, "alphaCutoff", float, 0.5) if mode == "MASK" else 0.5
    if mode == "OPAQUE":
        alpha = 1
        if "color_map" in fields:
            fields["color_map"] = _without_alpha(document, fields["color_map"])
    material = Material(
        (*color, alpha if cutoff <= 1 else 0),  # No alpha reaches a cutoff above 1.
        unlit=is_unlit,
        double_sided=member(given, "doubleSided", bool, False),
        transparency=_TRANSPARENCIES[mode],
        cutoff=min(max(cutoff, 0), 1),
        normal_strength=member(uses["normal_map"], "scale", float, 1),
        occlusion_strength=_fraction(uses["occlusion_map"], "strength", 1),
        **_emission(lit),
        **_glass_and_coat(document, layers),
        **placement,
        **fields,
    )
    return MaterialOptions(material, uv_sets)
