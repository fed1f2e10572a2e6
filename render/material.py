"""How a surface answers to light."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.render.texture import CubeTexture, Texture
from serried.systems.colors import WHITE, rgba

MAPS = (
    *("color_map", "metallic_roughness_map", "normal_map", "emissive_map", "occlusion_map"),
    *("clearcoat_map", "clearcoat_roughness_map", "clearcoat_normal_map", "transmission_map"),
)
_FRACTIONS = "metallic roughness cutoff occlusion_strength clearcoat clearcoat_roughness transmission"
TRANSPARENCIES = "opaque", "cutout", "blend", "add"
PARAMETER_COUNT = 16
UNMOVED = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)


class Material(Asset):
    """The metallic-roughness model of glTF, or with `unlit` a plain colour. Maps multiply the numbers.

    >>> gold = sr.Material("#ffc355", metallic=1, roughness=0.3)
    >>> gold.roughness = 0.1
    """

    color: Any = WHITE
    metallic: float = 0.0
    roughness: float = 0.6
    emissive: Any = (0.0, 0.0, 0.0)
    emissive_strength: float = 1.0
    unlit: bool = False
    double_sided: bool = False
    # One of `TRANSPARENCIES`. None blends each entity with an alpha below 1: its own or the material's.
    transparency: str | None = None
    cutoff: float = 0.5
    color_map: Texture | None = None
    metallic_roughness_map: Texture | None = None  # Roughness in green, and metal in blue.
    normal_map: Texture | None = None
    emissive_map: Texture | None = None
    occlusion_map: Texture | None = None  # In red.
    cube_map: CubeTexture | None = None  # Coloured by the direction from the middle of the mesh's box.
    normal_strength: float = 1.0
    occlusion_strength: float = 1.0
    uv_transform: Any = UNMOVED  # Of (u, v, 1), for the mesh's first uvs.
    on_second_uvs: tuple[str, ...] = ()  # The names of the maps that use `Mesh.second_uvs`.
    shader: str | None = None  # WGSL that defines `shade`, `displace` or both.
    parameters: Any = ()  # For the shader.
    # By the name of a map: a matrix like `uv_transform`, which then moves that map's uvs alone.
    map_transforms: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    clearcoat: float = 0.0  # A clear layer on top, such as varnish.
    clearcoat_roughness: float = 0.0
    clearcoat_map: Texture | None = None  # In red.
    clearcoat_roughness_map: Texture | None = None  # In green.
    clearcoat_normal_map: Texture | None = None
    transmission: float = 0.0  # The share of light that passes through, as through glass.
    transmission_map: Texture | None = None  # In red.
    ior: float = 1.5  # The index of refraction.
    thickness: float = 0.0  # In the mesh's units. At 0 it is a thin wall, which does not bend light.
    attenuation_color: Any = WHITE  # What white light becomes in `attenuation_distance` metres inside.
    attenuation_distance: float = 1.0

    def check(self) -> None:
        self.color = rgba(self.color, "Material.color")
        self.emissive = rgba(self.emissive, "Material.emissive")
        self.attenuation_color = rgba(self.attenuation_color, "Material.attenuation_color")
        for name, least in ("ior", 1), ("thickness", 0), ("attenuation_distance", 1e-9):
            setattr(self, name, checks.number(f"Material.{name}", getattr(self, name), least, 1e30))
        for name in _FRACTIONS.split():
            setattr(self, name, checks.number(f"Material.{name}", getattr(self, name), 0, 1))
        self.emissive_strength = checks.number("Material.emissive_strength", self.emissive_strength, 0, 1e9)
        self.normal_strength = checks.number("Material.normal_strength", self.normal_strength, -1e3, 1e3)
        if self.transparency is not None:
            checks.choice("Material.transparency", self.transparency, TRANSPARENCIES)
        for name, cls in (*((name, Texture) for name in MAPS), ("cube_map", CubeTexture), ("shader", str)):
            if cls is not str and isinstance(given := getattr(self, name), str):
                shelf = "textures" if cls is Texture else "cube_textures"
                raise InvalidType(f"Material.{name} takes no name; give it assets.{shelf}[{given!r:.60}]")
            if getattr(self, name) is not None:
                checks.instance(f"Material.{name}", getattr(self, name), cls)
        self.on_second_uvs = tuple(
            checks.choice("Material.on_second_uvs", each, MAPS) for each in self.on_second_uvs
        )
        self.uv_transform = checks.frozen_array("Material.uv_transform", self.uv_transform, np.float32, 2, 3)
        self.map_transforms = {
            checks.choice("a name in Material.map_transforms", name, MAPS): checks.frozen_array(
                f"Material.map_transforms['{name}']", matrix, np.float32, 2, 3
            )
            for name, matrix in checks.instance("Material.map_transforms", self.map_transforms, dict).items()
        }
        self.parameters = checks.frozen_array("Material.parameters", self.parameters, np.float32, None)
        if len(self.parameters) > PARAMETER_COUNT:
            raise InvalidValue(f"Material.parameters holds {PARAMETER_COUNT} numbers at most")
