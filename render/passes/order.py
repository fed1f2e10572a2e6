"""The list of passes."""

from __future__ import annotations

from serried.render.passes import (
    ambient_occlusion,
    bloom,
    effects,
    fxaa,
    grading,
    lamp_shadows,
    outlines,
    scene,
    sun_shadows,
    surfaces,
    tone_mapping,
    vignette,
)
from serried.render.passes.definition import Pass, PassFrame

_TO_LIGHT = sun_shadows.PASS, lamp_shadows.PASS, ambient_occlusion.PASS, scene.PASS
_ON_LIGHT = (bloom.PASS,)
_ON_COLOR = outlines.PASS, grading.PASS, vignette.PASS, fxaa.PASS
ON_DEMAND = {each.writes: each for each in (surfaces.DEPTH, surfaces.ENTITIES)}
SETTINGS = (
    *(each.setting for each in (*_TO_LIGHT, *_ON_LIGHT, *_ON_COLOR) if each.setting),
    effects.ScreenEffect,
)


def passes_for(frame: PassFrame) -> list[Pass]:
    def wanted(passes: tuple[Pass, ...]) -> list[Pass]:
        return [each for each in passes if each.setting is None or each.setting in frame.settings]

    own = effects.passes_for(frame)
    on_light = [*(each for each in own if each.writes == "light"), *wanted(_ON_LIGHT)]
    on_color = [*wanted(_ON_COLOR), *(each for each in own if each.writes == "color")]
    on_color += [tone_mapping.ENLARGE] if frame.view.snap else []
    if not (on_light or on_color or frame.shot.lists.transmits):
        return wanted(_TO_LIGHT)
    return [*wanted(_TO_LIGHT), *on_light, tone_mapping.PASS, *on_color]
