"""Render pipelines, each made the first time that a recipe meets a kind of pass."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import wgpu

from serried.ecs.errors import CompileError
from serried.render.drawing import layouts
from serried.render.drawing.commands import PassCommands
from serried.render.drawing.draws import DrawCall, Recipe
from serried.render.gpu import Gpu
from serried.render.wgsl import shader_source

PICTURE, DEPTH, ENTITIES = "PICTURE", "DEPTH", "ENTITIES"
_BLENDS = {"BLEND": "one-minus-src-alpha", "ADD": "one"}
_KEEP_ALPHA = wgpu.ColorWrite.ALL - wgpu.ColorWrite.ALPHA


class PassKind(NamedTuple):
    output: str
    samples: int = 1
    flags: frozenset[str] = frozenset()  # The kinds of light, since a software adapter pays for idle code.
    is_hdr: bool = False  # Whether tones are mapped by a later pass. See `finished` in lighting.wgsl.

    def unlit(self) -> PassKind:
        return self._replace(flags=frozenset())

    def all_flags(self) -> set[str]:
        return {*self.flags, self.output, *["HDR"] * self.is_hdr}


def targets_of(kind: PassKind, blend: str | None = None, is_unlit: bool = False) -> list[Any]:
    if kind.output != PICTURE:
        return [] if kind.output == DEPTH else [{"format": layouts.ENTITY_FORMAT}]
    target: dict[str, Any] = {"format": layouts.COLOR_FORMAT, "write_mask": _KEEP_ALPHA}
    target = {"format": layouts.HDR_FORMAT} if kind.is_hdr else target
    if blend:
        mix = {"src_factor": "src-alpha", "dst_factor": _BLENDS[blend], "operation": "add"}
        share = mix | {"src_factor": "one" if is_unlit and blend == "BLEND" else "zero"}
        target["blend"] = {"color": mix, "alpha": share}
    return [target]


def depth_test(writes: bool, compare: str = "greater-equal") -> dict[str, Any]:
    return {"format": layouts.DEPTH_FORMAT, "depth_write_enabled": writes, "depth_compare": compare}


def bindings_of(gpu: Gpu, call: DrawCall, kind: PassKind) -> PassCommands:
    """All that a draw of it has to set."""
    if kind not in call.bindings:
        made = PassCommands()
        made.set_pipeline(_pipeline_for(gpu, call, kind))
        made.set_bind_group(1, call.material_group)
        made.set_bind_group(2, call.draw_group)
        if call.buffers:
            made.set_vertex_buffer(0, call.buffers.vertices)
            made.set_index_buffer(call.buffers.indices, "uint32")
        call.bindings[kind] = made
    return call.bindings[kind]


def _pipeline_for(gpu: Gpu, call: DrawCall, kind: PassKind) -> Any:
    kind = kind.unlit() if "UNLIT" in call.recipe.flags else kind
    if "TRANSMISSION" not in call.recipe.flags:
        kind = kind._replace(flags=kind.flags - {"BEHIND"})
    with explaining(f"the shader of {call.material_name}", call.recipe.shader):
        return gpu.shared((call.recipe, kind), lambda: _make(gpu, call.recipe, kind))


def _make(gpu: Gpu, recipe: Recipe, kind: PassKind) -> Any:
    flags = {*recipe.flags, *kind.all_flags()}
    blend = next((name for name in _BLENDS if name in flags), None)
    if "IMPOSTOR" in flags and kind.samples > 1:
        flags.add("SOFT_EDGES")
        flags |= {"MASKED_EDGES"} if kind.is_hdr and not blend else set()  # Alpha has another use there.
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
    targets = targets_of(kind, blend, "UNLIT" in flags)
    uses_alpha = "SOFT_EDGES" in flags and not (blend or kind.is_hdr)
    fragment = {"module": module, "entry_point": "fragment_main", "targets": targets}
    is_one_sided = (
        "MESH" in flags and not flags & {"DOUBLE_SIDED", "POSE_CAN_MIRROR"} and kind.output != DEPTH
    )
    return gpu.device.create_render_pipeline(
        layout=layouts.pipeline_layout(gpu, layouts.VIEW, layouts.MATERIAL, layouts.DRAW),
        vertex={"module": module, "entry_point": "vertex_main", "buffers": buffers},
        primitive={
            "topology": recipe.topology,
            "front_face": "cw" if recipe.is_mirrored else "ccw",
            "cull_mode": "back" if is_one_sided else "none",
        },
        depth_stencil=depth_test(not (blend and kind.output == PICTURE)),
        multisample={"count": kind.samples, "alpha_to_coverage_enabled": uses_alpha},
        fragment=fragment if needs_fragments else None,
    )


@contextlib.contextmanager
def explaining(subject: str, code: str) -> Iterator[None]:
    """For a shader that starts with a user's code, if any: it turns wgpu's error into one about that."""
    try:
        yield
    except wgpu.GPUError as error:
        if not code:
            raise
        text, lines = str(error), code.splitlines()
        reason = re.search(r"(?:parsing|validation) error: (.*)", text)
        numbers = [int(each) for each in re.findall(r"^ *(\d+) *│", text, re.MULTILINE)]
        if not (reason and (numbers := [each for each in numbers if each <= len(lines)])):
            raise CompileError(f"{subject} does not compile:\n{text.strip()}") from None
        line = lines[numbers[-1] - 1].strip()
        raise CompileError(f"{subject}, line {numbers[-1]}: {reason[1]}\n    {line}") from None


def plain_pipeline(gpu: Gpu, shader: str, kind: PassKind, blend: str | None, *flags: str) -> Any:
    """For what has no mesh and no light. It is blended over the scene, or else it replaces the depth too."""

    def make() -> Any:
        module = gpu.device.create_shader_module(code=shader_source(shader, {*kind.all_flags(), *flags}))
        targets = targets_of(kind, blend, is_unlit=True)
        return gpu.device.create_render_pipeline(
            layout=layouts.pipeline_layout(gpu, layouts.VIEW, *[layouts.BILLBOARDS] * bool(blend)),
            vertex={"module": module, "entry_point": "vertex_main"},
            depth_stencil=depth_test(False) if blend else depth_test(True, "always"),
            multisample={"count": kind.samples},
            fragment={"module": module, "entry_point": "fragment_main", "targets": targets},
        )

    kind = kind.unlit()
    return gpu.shared((shader, kind, blend, flags), make)
