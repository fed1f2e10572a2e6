"""Meshes and materials on the GPU, joined into what one draw call needs."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.plugin import derived
from serried.kernels.records import Array
from serried.render.drawing import layouts
from serried.render.geometry import Draw
from serried.render.gpu import Gpu
from serried.render.material import MAPS, PARAMETER_COUNT, UNMOVED, Material
from serried.render.mesh import Mesh
from serried.render.scene.instances import MIRRORED, TRANSLUCENT
from serried.render.scene.looks import DetailLevel
from serried.render.texture import has_alpha
from serried.systems.colors import to_linear

# By location in `Attributes` of vertices.wgsl.
_ATTRIBUTES = {
    "positions": "float32x3",
    "normals": "float32x3",
    "uvs": "float32x2",
    "second_uvs": "float32x2",
    "colors": "float32x4",
    "joints": "uint16x4",
    "weights": "float32x4",
}
SOLID, SEE_THROUGH, BLENDED = range(3)  # The parts of a picture, in the order in which they are drawn.
_COMMENTS = re.compile(r"//.*|/\*(?s:.*?)\*/")
_TOPOLOGIES = "point-list", "line-list", "triangle-list"


class MeshBuffers(NamedTuple):
    vertices: Any
    indices: Any
    morphs: Any
    layout: tuple[int, tuple[tuple[int, str, int], ...]]  # The stride; each location, format and offset.


class Recipe(NamedTuple):
    """All that a pipeline depends on, apart from its pass."""

    flags: frozenset[str]
    shader: str
    layout: Any
    topology: str
    is_mirrored: bool


class DrawCall:
    """One mesh of one bucket."""

    def __init__(self, gpu: Gpu, level: DetailLevel, draw: Draw, variant: int) -> None:
        mesh, material = draw.mesh, draw.material
        assert material is not None
        self.material_name = repr(material)
        translucent = variant & TRANSLUCENT or material.color[3] < 1 or _has_vertex_alpha(mesh)
        translucent = translucent or (material.color_map is not None and has_alpha(material.color_map))
        mode = material.transparency or ("blend" if translucent else "opaque")
        flags = {mode.upper(), *_material_flags(material)}
        self.casts_shadow = mode != "add" and not ("TRANSMISSION" in flags and material.transmission >= 0.5)
        self.part = BLENDED if mode in ("blend", "add") else SEE_THROUGH if "TRANSMISSION" in flags else SOLID
        self.transmits = "TRANSMISSION" in flags
        self.buffers = None if mesh is None else derived(mesh, gpu, lambda: _upload(gpu, mesh))
        numbers, rows, topology = np.zeros(16, np.float32), None, _TOPOLOGIES[2]
        if mesh is not None and self.buffers is not None:
            flags |= _mesh_flags(mesh, draw)
            self.corners, rows, topology = (
                mesh.indices.size,
                self.buffers.morphs,
                _TOPOLOGIES[mesh.indices.shape[1] - 1],
            )
            if "THIN" in flags:
                self.casts_shadow = False
                flags -= {"NORMAL_MAP", "CLEARCOAT_NORMAL_MAP"}  # A line or a point has no tangents.
            low, high = mesh.bounds
            targets = 0 if mesh.morph_positions is None else len(mesh.morph_positions)
            numbers[:8] = (
                *(low + high) / 2,
                draw.matrix_row,
                *1 / np.maximum(high - low, 1e-20),
                draw.weights_row,
            )
            numbers[8:10] = len(mesh.positions), targets
        elif level.frames is not None:
            flags.add("SPRITE")
            size = np.array(material.color_map.size if material.color_map else (1, 1))
            corners = np.hstack([level.frames[:, :2], level.frames[:, :2] + level.frames[:, 2:]])
            self.corners, numbers[4:6], numbers[11] = 6, 1 / size, 0.5
            numbers[12] = 0 if material.color_map is None or material.color_map.smooth else 1 / 128
            rows = gpu.buffer_of("frames", (corners / np.tile(size, 2)).astype(np.float32), "STORAGE")
        else:
            flags.add("IMPOSTOR")
            self.corners, numbers[10] = 3, level.geometry.radius  # type: ignore[union-attr]
        rows = rows or layouts.blank_rows(gpu)
        uniform = gpu.buffer_of("a draw", numbers, "UNIFORM")
        self.draw_group = gpu.bind(layouts.group_layout(gpu, layouts.DRAW), uniform, rows)
        ignores_alpha = mode == "opaque" or (mode == "cutout" and material.cutoff == 0)
        self.material_group = _material_group(gpu, material, ignores_alpha, "SPRITE" in flags)
        is_mirrored = bool(variant & MIRRORED) != (draw.is_mirrored and "POSE_CAN_MIRROR" not in flags)
        layout = self.buffers.layout if self.buffers else None
        self.recipe = Recipe(frozenset(flags), material.shader or "", layout, topology, is_mirrored)
        self.bindings: dict[Any, Any] = {}


def _has_vertex_alpha(mesh: Mesh | None) -> bool:
    return mesh is not None and mesh.colors is not None and bool((mesh.colors[:, 3] < 1).any())


def _material_flags(material: Material) -> set[str]:
    flags = {name.upper() for name in (*MAPS, "cube_map") if getattr(material, name) is not None}
    code = _COMMENTS.sub("", material.shader or "")
    flags |= {name.upper() for name in re.findall(r"\bfn\s+(shade|displace)\b", code)}
    flags |= {"TEXTURED"} if flags else set()
    switches = (
        "unlit",
        "double_sided",
        "map_transforms",
        *("clearcoat", "transmission") * (not material.unlit),
    )
    return flags | {name.upper() for name in switches if getattr(material, name)}


def _mesh_flags(mesh: Mesh, draw: Draw) -> set[str]:
    flags = {
        name.upper() for name in ("normals", "uvs", "second_uvs", "colors") if getattr(mesh, name) is not None
    }
    is_thin = mesh.indices.shape[1] < 3
    wanted = {
        "MESH": True,
        "THIN": is_thin,
        "UNLIT": is_thin and mesh.normals is None,
        "FLAT": not is_thin and mesh.normals is None,
        "POSED": draw.matrix_row >= 0,
        "SKINNED": draw.is_skinned,
        "MORPHED": draw.weights_row >= 0,
        "POSE_CAN_MIRROR": draw.pose_can_mirror and not is_thin,
    }
    return flags | {name for name, is_wanted in wanted.items() if is_wanted}


def _upload(gpu: Gpu, mesh: Mesh) -> MeshBuffers:
    columns: list[Array] = []
    attributes, stride = [], 0
    for location, (name, kind) in enumerate(_ATTRIBUTES.items()):
        if (column := getattr(mesh, name)) is not None:
            columns.append((to_linear(column) if name == "colors" else column).view(np.uint32))
            attributes.append((location, kind, stride))
            stride += 4 * columns[-1].shape[1]
    morphs = None
    if mesh.morph_positions is not None:
        offsets = np.zeros((*mesh.morph_positions.shape[:2], 2, 4), np.float32)
        offsets[:, :, 0, :3] = mesh.morph_positions
        offsets[:, :, 1, :3] = 0 if mesh.morph_normals is None else mesh.morph_normals
        morphs = gpu.buffer_of(f"the morph targets of {mesh}", offsets, "STORAGE")
    vertices = gpu.buffer_of(repr(mesh), np.hstack(columns), "VERTEX")
    return MeshBuffers(
        vertices, gpu.buffer_of(repr(mesh), mesh.indices, "INDEX"), morphs, (stride, tuple(attributes))
    )


def _material_group(gpu: Gpu, material: Material, ignores_alpha: bool, is_sprite: bool) -> Any:
    on_second = sum(1 << at for at, name in enumerate(MAPS) if name in material.on_second_uvs)
    transforms = np.array([material.map_transforms.get(name, UNMOVED) for name in MAPS])
    numbers = [
        *to_linear(material.color),
        *to_linear(material.emissive)[:3] * material.emissive_strength,
        *(material.cutoff, material.metallic, material.roughness),
        *(material.normal_strength, material.occlusion_strength),
        *(*material.uv_transform[0], on_second, *material.uv_transform[1], 0),
        *(material.clearcoat, material.clearcoat_roughness, material.transmission, material.ior),
        *(*to_linear(material.attenuation_color)[:3], material.attenuation_distance),
        *(material.thickness, 0, 0, 0),
        *np.pad(material.parameters, (0, PARAMETER_COUNT - len(material.parameters))),
        *np.pad(transforms, ((0, 0), (0, 0), (0, 1))).reshape(-1),
    ]
    resources = [gpu.buffer_of(repr(material), np.array(numbers, np.float32), "UNIFORM")]
    for_color = "opaque" if ignores_alpha else "srgb"
    cube = material.cube_map
    resources += layouts.blank_cube(gpu) if cube is None else gpu.sampled(cube, for_color)
    for name in MAPS:
        texture = getattr(material, name)
        encoding = {"color_map": for_color, "emissive_map": "opaque"}.get(name, "linear")
        resources += layouts.blank_map(gpu) if texture is None else gpu.sampled(texture, encoding, is_sprite)
    return gpu.bind(layouts.group_layout(gpu, layouts.MATERIAL), *resources)
