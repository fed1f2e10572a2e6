"""What each id looks like, and whether it stops things."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.systems.colors import rgba
from serried.systems.pictures import read_picture, rgba_pixels
from serried.systems.volumes.grid import OPAQUE, PRESENT, SOLID


def _checked_tilesheet(given: Any) -> Array:
    source = "the tilesheet"
    if isinstance(given, str | os.PathLike):
        source, given = os.fsdecode(given), read_picture(given)
    given = rgba_pixels(given) if hasattr(given, "convert") else getattr(given, "pixels", given)
    pixels = checks.frozen_array(source, given, np.uint8, None, None, None)
    height, width, channels = pixels.shape
    if channels not in (3, 4):
        raise InvalidValue(f"{source} must be RGB or RGBA, and has {channels} channels")
    if width not in (48, 96) or height % (width // 3) or not 1 <= height // (width // 3) <= 255:
        raise InvalidValue(
            f"{source} is {width} x {height} pixels. Expected three columns (top, side, bottom) of 16 or 32 "
            "pixel tiles: a width of 48 or 96, and a height of 1 to 255 whole tiles."
        )
    opaque = np.full((height, width, 4 - channels), 255, np.uint8)
    return checks.frozen_array(source, np.concatenate([pixels, opaque], axis=2), np.uint8, None, None, 4)


class VoxelKinds(Asset):
    """The look and the solidity of the ids from 1 to 255. It cannot be changed once it is made.

    `tilesheet` is a path or pixels, with a row of tiles for each id from 1. With none, `colors` has a colour
    for each. Faces behind a `see_through` kind are drawn, and things pass through a `non_solid` one.

    >>> kinds = sr.VoxelKinds(colors=["#6a4", "#36c8"], see_through=[2], non_solid=[2])
    """

    tilesheet: Any = None
    colors: Any = ()
    see_through: Any = ()
    non_solid: Any = ()

    def check(self) -> None:
        if self.tilesheet is not None:
            self.tilesheet = _checked_tilesheet(self.tilesheet)
        if isinstance(self.colors, str) or not hasattr(self.colors, "__len__") or len(self.colors) > 255:
            raise InvalidValue("VoxelKinds.colors must be a list with a colour for each id from 1, up to 255")
        colors = [rgba(each, "each of VoxelKinds.colors") for each in self.colors]
        self.colors = checks.frozen_array("VoxelKinds.colors", colors, np.float32, None, 4)
        self._flags = np.full(256, SOLID | OPAQUE | PRESENT, np.uint8)
        self._flags[0] = 0
        for name, flag in ("see_through", OPAQUE), ("non_solid", SOLID):
            given = getattr(self, name)
            ids = sorted(given) if isinstance(given, set | frozenset) else given
            setattr(self, name, checks.frozen_array(f"VoxelKinds.{name}", ids, np.uint8, None))
            self._flags[getattr(self, name)] &= 255 - flag

    def update(self, **fields: Any) -> None:
        raise InvalidValue(f"VoxelKinds.{min(fields, default='')} is fixed once it is made")
