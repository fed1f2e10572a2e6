"""glTF's lights and cameras, as the fields of our components."""

from __future__ import annotations

import math
from typing import Any

from serried.assets.gltf.document import GltfDocument, extension, inside, member, members
from serried.assets.gltf.materials import vector
from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.render.cameras.camera import Camera
from serried.render.lights import DirectionalLight, PointLight, SpotLight
from serried.systems.colors import to_srgb

ComponentValues = dict[type, dict[str, Any]]

_PUNCTUAL = "KHR_lights_punctual"
_KINDS = {"directional": DirectionalLight, "point": PointLight, "spot": SpotLight}
_LUMENS_PER_WATT = 683  # What Blender multiplies by.
_BRIGHTEST_UNITLESS = 200
_FAINTEST = 1 / 256  # Of white. A light with no range ends where it is this faint.
_FARTHEST = 1e6  # For a camera that sees without end.


def _lights(document: GltfDocument) -> list[dict[str, Any]]:
    return document.once(
        _PUNCTUAL, lambda: members(extension(document.root, _PUNCTUAL) or {}, "lights", dict)
    )


def usual_white_lux(document: GltfDocument) -> float:
    """glTF has no exposure. Bright lights are taken to be photometric, as Blender's are by default. The
    others suit viewers that show a luminance of 1 as white.
    """
    is_bright = any(member(each, "intensity", float, 1) > _BRIGHTEST_UNITLESS for each in _lights(document))
    return math.pi * (_LUMENS_PER_WATT if is_bright else 1)


def light_of(document: GltfDocument, node: dict[str, Any], white_lux: float) -> ComponentValues:
    """A candela gives one lux at a metre, which is where our lamps have their `intensity`."""
    if (use := extension(node, _PUNCTUAL)) is None:
        return {}
    if (index := member(use, "light", int)) >= len(lights := _lights(document)):
        raise InvalidValue(f"it refers to lights[{index}], and there are {len(lights)}")
    with inside(f"lights[{index}]"):
        light = lights[index]
        kind = _KINDS[checks.choice("`type`", member(light, "type", str), _KINDS)]
        intensity = checks.number("`intensity`", member(light, "intensity", float, 1), 0) / white_lux
        fields = {"color": (*to_srgb(vector(light, "color", 1, 1, 1)), 1), "intensity": intensity}
        if kind is not DirectionalLight:
            fields["range"] = min(member(light, "range", float, 0) or math.sqrt(intensity / _FAINTEST), 1e9)
        if kind is SpotLight:
            cone = member(light, "spot", dict, {})
            fields["inner_angle"] = member(cone, "innerConeAngle", float, 0)
            fields["outer_angle"] = member(cone, "outerConeAngle", float, math.pi / 4)
    return {kind: fields}


def read_camera(document: GltfDocument, camera: dict[str, Any]) -> ComponentValues:
    """The window decides the aspect ratio."""
    kind = checks.choice("`type`", member(camera, "type", str), ("perspective", "orthographic"))
    lens = member(camera, kind, dict)
    fields = {"near": max(member(lens, "znear", float), 1e-6), "far": member(lens, "zfar", float, _FARTHEST)}
    if kind == "perspective":
        return {Camera: fields | {"fov": min(member(lens, "yfov", float), 3.1)}}
    return {Camera: fields | {"orthographic": True, "height": 2 * abs(member(lens, "ymag", float))}}
