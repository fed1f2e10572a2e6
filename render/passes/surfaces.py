"""The instance and the depth at each pixel, for the passes that ask: of what is solid, or of everything."""

from __future__ import annotations

from functools import partial
from typing import Any

from serried.render.drawing import layouts, pipelines
from serried.render.drawing.commands import PassCommands
from serried.render.drawing.draws import BLENDED, SEE_THROUGH, SOLID
from serried.render.passes.definition import Pass, PassFrame

_KIND = pipelines.PassKind(pipelines.ENTITIES)


def _record(parts: tuple[int, ...], frame: PassFrame) -> Any:
    painter, lists, view = frame.painter, frame.shot.lists, frame.own.view(parts, layouts.ENTITY_FORMAT)
    frame.passes.append((frame.own.attachments(view, 1, (0, 0, 0, 0)), recording := PassCommands()))
    recording.set_bind_group(0, lists.group(painter.instances.buffer, painter.atmosphere, {}), 0)
    lists.record(recording, 0, _KIND, parts)
    return view


DEPTH = Pass("depth", (), "depth", partial(_record, (SOLID,)))
ENTITIES = Pass("entities", (), "entities", partial(_record, (SOLID, SEE_THROUGH, BLENDED)))
