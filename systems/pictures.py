"""Decoding pictures, for textures, levels, tilesheets and heightmaps alike."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.files import PathLike, read_bytes
from serried.kernels.records import Array

MAX_PICTURE_BYTES = 1 << 29
MAX_PIXELS = 1 << 26
_FORMATS = "PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "DDS", "TGA"


@contextlib.contextmanager
def opened_picture(data: bytes, source: str = "", most_pixels: int = MAX_PIXELS) -> Iterator[Any]:
    """A Pillow image. Whatever is wrong with it, even if it shows only when decoded, names `source`."""
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > most_pixels:
                raise InvalidValue(
                    f"the picture is {image.width} x {image.height} pixels, and the limit is {most_pixels:,}"
                )
            yield image
        return
    except SerriedError as error:
        cause = str(error)
    except UnidentifiedImageError:
        cause = f"it is not a picture in one of the formats {', '.join(_FORMATS)}, or its header is damaged"
    except Exception as error:  # Pillow's decoders raise errors of many kinds.
        cause = f"the picture is damaged or too large ({error})"
    raise InvalidValue(f"{source}: {cause}" if source else cause)


def decode_picture(
    data: bytes, source: str = "", most_pixels: int = MAX_PIXELS, *, upright: bool = True
) -> Array:
    """RGBA bytes as they are stored, with no colour profile. `upright` turns it as its camera noted."""
    from PIL import ImageOps

    with opened_picture(data, source, most_pixels) as image:
        is_deep = image.format == "PNG" and any("16" in str(tile.args) for tile in image.tile)
        if is_deep and isinstance(clear := image.info.get("transparency"), tuple):
            # Pillow cuts the pixels to 8 bits, but not this colour.
            image.info["transparency"] = tuple(part >> 8 for part in clear)
        return rgba_pixels(ImageOps.exif_transpose(image) if upright else image)


def read_picture(path: PathLike) -> Array:
    return decode_picture(read_bytes(path, MAX_PICTURE_BYTES), os.fsdecode(path))


def rgba_pixels(image: Any) -> Array:
    """Of a Pillow image, which left to itself would clip deep greys to 255 and not scale them."""
    if image.mode[0] not in "IF":
        return np.asarray(image.convert("RGBA"))
    levels = np.nan_to_num(np.asarray(image))
    grey = np.rint(levels.clip(0, 1) * 255) if image.mode == "F" else levels.clip(0, 0xFFFF) >> 8
    alpha = np.where(levels == image.info.get("transparency"), 0, 255)
    return np.dstack([each.astype(np.uint8) for each in (grey, grey, grey, alpha)])
