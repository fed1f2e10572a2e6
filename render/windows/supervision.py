"""How a tool that sits above the renderer holds the steps back, and draws over a window."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from serried.ecs import World
from serried.render.windows.events import Area


@dataclass(frozen=True)
class Supervision:
    """A resource."""

    steps: Callable[[], int | None]  # While it is paused, how many to take in this frame; otherwise None.
    # Given the renderer and the window's size, area, scale and format: what draws into its pass, or None.
    panel: Callable[[Any, tuple[int, int], Area, float, str], Callable[[Any], None] | None]


def supervision_of(world: World) -> Supervision | None:
    return world.resource(Supervision) if world.has_resource(Supervision) else None
