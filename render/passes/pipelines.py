"""Render pipelines, each made the first time that a recipe meets a kind of pass."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import wgpu

from serried.ecs.errors import CompileError
from serried.render.gpu import Gpu
from serried.render.passes import layouts
from serried.render.passes.draws import DrawCall, Recipe
from serried.render.wgsl import shader_source

PICTURE, DEPTH, ENTITIES = "PICTURE", "DEPTH", "ENTITIES"
_BLENDS = {"BLEND": "one-minus-src-alpha", "ADD": "one"}
_KEEP_ALPHA = wgpu.ColorWrite.ALL - wgpu.ColorWrite.ALPHA


class PassKind(NamedTuple):
    output: str
    samples: int = 1
    flags: frozenset[str] = frozenset()  # The kinds of light, since a software adapter pays for idle code.


def targets_of(kind: PassKind, blend: str | None = None) -> list[Any]:
    if kind.output != PICTURE:
        return [] if kind.output == DEPTH else [{"format": layouts.ENTITY_FORMAT}]
    target: dict[str, Any] = {"format": layouts.COLOR_FORMAT, "write_mask": _KEEP_ALPHA}
    if blend:
        mix = {"src_factor": "src-alpha", "dst_factor": blend, "operation": "add"}
        target["blend"] = {"color": mix, "alpha": mix}
    return [target]


def pipeline_for(gpu: Gpu, call: DrawCall, kind: PassKind) -> Any:
    if kind not in call.pipelines:
        shared = kind._replace(flags=frozenset()) if "UNLIT" in call.recipe.flags else kind
        try:
            call.pipelines[kind] = gpu.shared((call.recipe, shared), lambda: _make(gpu, call.recipe, shared))
        except wgpu.GPUError as error:
            if not call.recipe.shader:
                raise
            raise CompileError(_explained(call, error)) from None
    return call.pipelines[kind]


def _make(gpu: Gpu, recipe: Recipe, kind: PassKind) -> Any:
    flags = {*recipe.flags, *kind.flags, kind.output}
    blend = next((_BLENDS[name] for name in _BLENDS if name in flags), None)
    if "IMPOSTOR" in flags and kind.samples > 1:
        flags.add("SOFT_EDGES")
    if "CUTOUT" in flags or ("BLEND" in flags and kind.output == DEPTH):
        flags.add("ALPHA_TEST")
    # A user's `shade` gives one alpha for the pixel, and an impostor's outline needs the samples itself.
    if kind.samples > 1 and flags >= {"CUTOUT", "COLOR_MAP"} and not flags & {"SHADE", "IMPOSTOR"}:
        flags.add("TEST_EACH_SAMPLE")
    # The user's code comes first, so that its lines keep their numbers in errors.
    module = gpu.device.create_shader_module(code=f"{recipe.shader}\n{shader_source('scene.wgsl', flags)}")
    buffers = []
    if recipe.layout:
        stride, attributes = recipe.layout
        described = [
            {"shader_location": at, "format": each, "offset": offset} for at, each, offset in attributes
        ]
        buffers.append({"array_stride": stride, "attributes": described})
    needs_fragments = kind.output != DEPTH or flags & {"IMPOSTOR", "CUTOUT", "BLEND"}
    fragment = {"module": module, "entry_point": "fragment_main", "targets": targets_of(kind, blend)}
    is_one_sided = (
        "MESH" in flags and not flags & {"DOUBLE_SIDED", "POSE_CAN_MIRROR"} and kind.output != DEPTH
    )
    return gpu.device.create_render_pipeline(
        layout=layouts.pipeline_layout(gpu, 3),
        vertex={"module": module, "entry_point": "vertex_main", "buffers": buffers},
        primitive={
            "topology": recipe.topology,
            "front_face": "cw" if recipe.is_mirrored else "ccw",
            "cull_mode": "back" if is_one_sided else "none",
        },
        depth_stencil={
            "format": layouts.DEPTH_FORMAT,
            "depth_write_enabled": not (blend and kind.output == PICTURE),
            "depth_compare": "greater-equal",
        },
        multisample={"count": kind.samples, "alpha_to_coverage_enabled": "SOFT_EDGES" in flags and not blend},
        fragment=fragment if needs_fragments else None,
    )


def _explained(call: DrawCall, error: wgpu.GPUError) -> str:
    text, lines = str(error), call.recipe.shader.splitlines()
    reason = re.search(r"(?:parsing|validation) error: (.*)", text)
    numbers = [
        int(each) for each in re.findall(r"^ *(\d+) *│", text, re.MULTILINE) if int(each) <= len(lines)
    ]
    if not (reason and numbers):
        return f"the shader of {call.material_name} does not compile:\n{text.strip()}"
    line = lines[numbers[-1] - 1].strip()
    return f"the shader of {call.material_name}, line {numbers[-1]}: {reason[1]}\n    {line}"


def background_pipeline(gpu: Gpu, kind: PassKind) -> Any:
    def make() -> Any:
        module = gpu.device.create_shader_module(code=shader_source("background.wgsl", {kind.output}))
        return gpu.device.create_render_pipeline(
            layout=layouts.pipeline_layout(gpu, 1),
            vertex={"module": module, "entry_point": "vertex_main"},
            depth_stencil={
                "format": layouts.DEPTH_FORMAT,
                "depth_write_enabled": True,
                "depth_compare": "always",
            },
            multisample={"count": kind.samples},
            fragment={"module": module, "entry_point": "fragment_main", "targets": targets_of(kind)},
        )

    return gpu.shared(("background", kind.output, kind.samples), make)
