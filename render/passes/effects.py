"""Full-screen effects that users write."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from serried.ecs import component, entity_name, i32, vec4
from serried.render.passes.definition import Pass, PassFrame
from serried.render.texture import Texture


@component
class ScreenEffect:
    """WGSL that defines `fn effect(pixel: Pixel) -> vec3f`. Put it on a camera, or on a child of one."""

    shader: str = ""
    parameters: vec4 = (0.0, 0.0, 0.0, 0.0)
    texture: Texture | str | None = None
    on_light: bool = False  # Whether it comes before bloom and tone mapping, and not last.
    order: i32 = 0  # Among a camera's, a higher one is later.


def _record(entity: int, given: ScreenEffect, frame: PassFrame, source: Any) -> Any:
    painter, kind = frame.painter, "light" if given.on_light else "color"
    texture = painter.world.assets.resolve(given.texture, Texture)
    inputs = {"surfaces": frame.image("depth") if "depth_at" in given.shader else None}
    inputs["second"] = texture and painter.gpu.sampled(texture).view
    named = {"code": given.shader, "subject": f"the ScreenEffect of entity {entity_name(entity)}"}
    numbers = given.parameters.tolist()
    return frame.filter(
        frame.next_output(kind, source), "effect.wgsl", source, numbers=numbers, **inputs, **named
    )


def passes_for(frame: PassFrame) -> list[Pass]:
    world = frame.painter.world
    if frame.entity is None or not world.query(ScreenEffect).may_match():
        return []
    family = np.append(frame.entity, world.children(frame.entity))
    effects = [
        (each, world.read(each, ScreenEffect))
        for each in family[world.is_enabled(family, ScreenEffect)].tolist()
    ]
    effects = sorted((each for each in effects if each[1].shader), key=lambda each: (each[1].order, each[0]))
    kinds = ["light" if given.on_light else "color" for _, given in effects]
    return [
        Pass(f"effect {at}", (kind,), kind, partial(_record, *each))
        for at, (kind, each) in enumerate(zip(kinds, effects, strict=True))
    ]
