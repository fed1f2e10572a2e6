"""What a pass is."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from serried.render.drawing.camera_frame import CameraFrame

PassFrame: TypeAlias = "CameraFrame"


class Pass(NamedTuple):
    """`record` takes the frame and an image for each name in `reads`, and returns the one that it `writes`.

    "light" is linear and of any brightness. "color" is what tone mapping makes of it.
    """

    name: str
    reads: tuple[str, ...]
    writes: str
    record: Callable[..., Any]
    setting: type | None = None  # The camera's component that turns it on, if it needs one.
