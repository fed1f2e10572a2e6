"""The lit scene: what is solid, what light passes through, what is blended, and the labels."""

from __future__ import annotations

from typing import Any

from serried.render.drawing import layouts
from serried.render.drawing.commands import PassCommands
from serried.render.drawing.draws import BLENDED, SEE_THROUGH, SOLID
from serried.render.drawing.pipelines import PICTURE, PassKind, plain_pipeline
from serried.render.drawing.shot import Shot
from serried.render.passes.definition import Pass, PassFrame

_READS = "sun shadows", "lamp shadows", "occlusion"
_FLAGS = {"lamp shadows": "LAMP_SHADOWS", "occlusion": "OCCLUSION"}
_BLACK = 0, 0, 0, 1


def lit_by(shot: Shot, *given: Any) -> tuple[dict[str, Any], frozenset[str]]:
    """The images of `_READS` that there are, and the shaders' flags."""
    if not (images := {name: each for name, each in zip(_READS, given, strict=False) if each is not None}):
        return images, shot.flags
    return images, shot.flags.union(_FLAGS[name] for name in images if name in _FLAGS)


def _record(frame: PassFrame, *given: Any) -> Any:
    painter, lists, background = frame.painter, frame.shot.lists, frame.painter.atmosphere.color
    images, flags = lit_by(frame.shot, *given)
    depth = frame.image("depth") if painter.particles.are_any_soft else None
    if frame.is_direct:
        targets, color, area = frame.targets, frame.targets.light_view, frame.view.pixels
        is_clear = background and frame.is_first and area[2:] == targets.size
        clear = background if is_clear else _BLACK if frame.is_first else None
    else:
        targets, color, area = frame.own, frame.own.view(0, layouts.HDR_FORMAT), frame.area  # type: ignore[assignment]
        is_clear, clear = background, background or _BLACK
    frame.kind = kind = PassKind(PICTURE, targets.samples, flags, not frame.is_direct)

    def begin(clear: Any, **depth: bool) -> PassCommands:
        frame.passes.append(
            (targets.attachments(color, targets.samples, clear, **depth), recording := PassCommands())
        )
        if area[2:] != targets.size:
            recording.set_area(area)
        recording.set_bind_group(0, lists.group(painter.instances.buffer, painter.atmosphere, images), 0)
        return recording

    recording, parts = begin(clear, stores_depth=lists.transmits), [SOLID, SEE_THROUGH, BLENDED]
    if not is_clear:
        recording.set_pipeline(plain_pipeline(painter.gpu, "background.wgsl", kind, None))
        recording.draw(3)
    if lists.transmits:
        lists.record(recording, 0, kind, [parts.pop(0)])
        images["behind"], kind = _blurred_copy(frame, color), kind._replace(flags=flags | {"BEHIND"})
        recording = begin(None, keeps_depth=True)
    lists.record(recording, 0, kind, parts, depth)
    painter.labels.record(recording, kind, frame.targets.size[1] / frame.view.zoom)
    return color


def _blurred_copy(frame: PassFrame, color: Any) -> Any:
    if "behind" not in frame.kept:
        options = {
            "usage": "RENDER_ATTACHMENT|TEXTURE_BINDING",
            "mip_level_count": max(frame.own.size).bit_length(),
        }
        texture = frame.painter.gpu.texture(
            "what is behind", frame.own.size, format=layouts.HDR_FORMAT, **options
        )
        frame.kept["behind"] = texture.create_view()
    frame.passes += frame.filters.copied("behind", color, frame.kept["behind"].texture)
    return frame.kept["behind"]


PASS = Pass("scene", _READS, "light", _record)
