"""Finished pictures: as arrays, in files and in notebooks."""

from __future__ import annotations

import base64
import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidState, InvalidValue
from serried.ecs.files import PathLike, on_disk, write_atomically
from serried.kernels.records import Array
from serried.render.texture import as_pixels

_STILL = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".bmp": "BMP"}
_ANIMATED = {".gif": "GIF", ".png": "PNG", ".apng": "PNG", ".webp": "WEBP"}
_MAX_RECORDED_BYTES = 2 << 30


def _format_for(path: PathLike, formats: dict[str, str]) -> str:
    with on_disk("save", path) as target:
        if Path(target).suffix.lower() not in formats:
            raise InvalidValue(f"cannot save {target}: its name must end in {', '.join(formats)}")
        return formats[target.suffix.lower()]


def _encoded(pictures: list[Array], kind: str, **options: Any) -> bytes:
    from PIL import Image

    first, *others = map(Image.fromarray, pictures)
    first.save(data := io.BytesIO(), kind, **options, **{"append_images": others} if others else {})
    return data.getvalue()


@dataclass(frozen=True, repr=False, eq=False)
class Frame:
    """Arrays with the top row first. A notebook shows it as a picture."""

    color: Array  # sRGB bytes, of shape (height, width, 3).
    depth: Array = None  # Metres along the camera's axis; inf for the background.
    entity: Array = None  # Ids; `NO_ENTITY` for the background.

    def __repr__(self) -> str:
        views = f"{len(self.color):,} views of " * (self.color.ndim == 4)
        return f"<frame of {views}{self.color.shape[-2]} x {self.color.shape[-3]}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.color, dtype, copy=copy)

    def save(self, path: PathLike) -> None:
        """As PNG, JPEG, WebP or BMP, by the name's ending."""
        write_atomically(path, [_encoded([self._picture()], _format_for(path, _STILL))])

    def _picture(self) -> Array:
        """Many views are laid out in a grid."""
        if self.color.ndim < 4:
            return self.color
        across = math.isqrt(len(self.color) - 1) + 1
        views = np.pad(self.color, ((0, -len(self.color) % across), (0, 0), (0, 0), (0, 0)))
        return np.vstack([np.hstack(row) for row in views.reshape(-1, across, *views.shape[1:])])

    def _repr_png_(self) -> bytes:
        return _encoded([self._picture()], "PNG")


class Video:
    """Frames for an animated GIF, PNG or WebP, held in memory up to 2 GiB. A notebook plays it.

    >>> video = sr.Video(rate=30)
    >>> video.add(np.zeros((4, 4, 3), np.uint8))
    >>> len(video)
    1
    """

    def __init__(self, rate: float = 30.0) -> None:
        self.rate: float = checks.number("a Video's rate", rate, 0.01, 1000)
        self._pictures: list[Array] = []

    def __repr__(self) -> str:
        return f"<video of {len(self._pictures):,} frames, at {self.rate:g} a second>"

    def __len__(self) -> int:
        return len(self._pictures)

    def add(self, frame: Any) -> None:
        """Append a `Frame` or an array of pixels. All have one size."""
        picture = as_pixels("a Video's frame", np.asarray(frame))[..., :3].copy()
        if self._pictures and picture.shape != self._pictures[0].shape:
            sizes = (each.shape[1::-1] for each in (self._pictures[0], picture))
            raise InvalidValue("a Video's frames have one size: {}, not {}".format(*sizes))
        if (len(self) + 1) * picture.nbytes > _MAX_RECORDED_BYTES:
            raise InvalidState(f"this Video is full at {len(self):,} frames; save it and start another")
        self._pictures.append(picture)

    def save(self, path: PathLike) -> None:
        """Write an animated GIF, PNG or WebP, by the path's ending."""
        write_atomically(path, [self._encoded(_format_for(path, _ANIMATED))])

    def _encoded(self, kind: str) -> bytes:
        if not self._pictures:
            raise InvalidState("this Video has no frames yet")
        tick = 10 if kind == "GIF" else 1  # Milliseconds. Rounding the ends, not the lengths, keeps the pace.
        ends = np.rint(np.arange(len(self) + 1) * 1000 / self.rate / tick).astype(int) * tick
        kept = [0]
        for at in range(1, len(self)):  # Players slow down a frame of under two ticks, so leave some out.
            if min(ends[at] - ends[kept[-1]], ends[-1] - ends[at]) >= 2 * tick:
                kept.append(at)
        lengths = np.diff(ends[[*kept, -1]]).tolist() if len(kept) > 1 else 0
        return _encoded([self._pictures[at] for at in kept], kind, save_all=True, duration=lengths, loop=0)

    def _repr_html_(self) -> str:
        return f'<img src="data:image/webp;base64,{base64.b64encode(self._encoded("WEBP")).decode()}">'
