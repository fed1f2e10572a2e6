"""The depth of what casts shadows, as the sun sees it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from serried.render.drawing import layouts
from serried.render.drawing.commands import Attachments, PassCommands, RenderPass
from serried.render.drawing.draw_lists import DrawLists
from serried.render.drawing.draws import SOLID
from serried.render.drawing.pipelines import DEPTH, PassKind
from serried.render.passes.definition import Pass, PassFrame

if TYPE_CHECKING:
    from serried.render.drawing.painter import Painter
    from serried.render.drawing.shot import Shot

_KIND = PassKind(DEPTH)


def shadow_passes(
    painter: Painter, lists: DrawLists, first: int, maps: Iterable[Attachments]
) -> list[RenderPass]:
    """A map for each view from the `first` on."""
    group, passes = lists.group(painter.instances.buffer, painter.atmosphere, {}), []
    for which, attachments in enumerate(maps, first):
        passes.append((attachments, recording := PassCommands()))
        recording.set_bind_group(0, group, which * layouts.VIEW_SIZE)
        lists.record(recording, which, _KIND, (SOLID,))
    return passes


def record_sun_shadows(painter: Painter, shot: Shot, passes: list[RenderPass]) -> Any:
    """Returns the maps, or None."""
    if not (count := len(shot.views) - shot.pictures):
        return None
    maps = painter.sun_maps(count)
    passes += shadow_passes(painter, shot.lists, shot.pictures, maps.each[:count])
    return maps.all


def _record(frame: PassFrame) -> Any:
    return record_sun_shadows(frame.painter, frame.shot, frame.passes)


PASS = Pass("sun shadows", (), "sun shadows", _record)
