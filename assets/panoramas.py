"""Panoramas from Radiance files and from ordinary pictures."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from serried.assets.pictures import decode_faces
from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.ecs.extras import require
from serried.ecs.files import read_bytes
from serried.kernels.records import Array
from serried.render.panorama import Panorama
from serried.render.texture import MAX_SIDE
from serried.systems.colors import to_linear
from serried.systems.pictures import MAX_PICTURE_BYTES, MAX_PIXELS

_RESOLUTION = re.compile(rb"\n\r?\n([-+])Y +(\d{1,9}) +([-+])X +(\d{1,9}) *\r?\n")
_LONGEST_HEADER = 1 << 16


def read_panorama(path: Path) -> Panorama:
    data = read_bytes(path, MAX_PICTURE_BYTES)
    if data.startswith(b"#?"):
        light = _radiance(data)
    elif path.suffix.lower() == ".hdr":
        raise InvalidValue("it is not a Radiance picture, which begins with #?RADIANCE")
    else:
        levels = to_linear(np.repeat(np.arange(256)[:, None] / 255, 3, axis=1))[:, 0]
        light = levels[decode_faces(data)[0][..., :3]]
    height, width, _ = light.shape
    if abs(width - 2 * height) > max(width // 50, 1):
        raise InvalidValue(f"a panorama is twice as wide as it is high, and this is {width} x {height}")
    return Panorama(light)


def _radiance(data: bytes) -> Array:
    """As in Blender, EXPOSURE is passed over: writers disagree on what it means."""
    require("imagecodecs", extra="codecs")
    import imagecodecs

    if not (found := _RESOLUTION.search(data, 0, _LONGEST_HEADER)):
        raise InvalidValue("its header must end with a blank line, and then a size such as -Y 512 +X 1024")
    if b"32-bit_rle_xyze" in data[: found.start()]:
        raise InvalidValue("its colours are XYZ; save it as RGB")
    width, height = checks.size("the picture's size", (int(found[4]), int(found[2])), MAX_SIDE)
    checks.whole_number("the number of its pixels", width * height, 1, MAX_PIXELS)
    # The library takes only this form of header.
    header = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n" % (height, width)
    try:
        light = imagecodecs.rgbe_decode(header + data[found.end() :])
    except (RuntimeError, ValueError) as error:
        raise InvalidValue(f"its pixels are damaged or cut short ({error})") from None
    return light[:: 1 if found[1] == b"-" else -1, :: 1 if found[3] == b"+" else -1]
