"""The first frame of an Aseprite file, which LDtk takes as a tileset. Layers are blended normally."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array

_HEADER, _FRAME_HEADER = 128, 16
_OLD_PALETTE, _LAYER, _CEL, _PALETTE = 0x0004, 0x2004, 0x2005, 0x2019
_VISIBLE, _BACKGROUND, _REFERENCE = 1, 8, 64
_RAW, _COMPRESSED = 0, 2
_MAX_PIXELS = 1 << 26  # Of the canvas and the cels together.


def is_aseprite(data: bytes) -> bool:
    return data[4:6] == b"\xe0\xa5"


def first_frame(data: bytes, source: str) -> Array:
    try:
        return _flattened(data)
    except (struct.error, zlib.error, ValueError, IndexError) as error:
        raise InvalidValue(
            f"{source}: this Aseprite file cannot be read ({error}); export it as a PNG"
        ) from None


def _chunks(data: bytes) -> Iterator[tuple[int, bytes]]:
    at, end = _HEADER + _FRAME_HEADER, _HEADER + struct.unpack_from("<I", data, _HEADER)[0]
    while at < end:
        size, kind = struct.unpack_from("<IH", data, at)
        yield kind, data[at + 6 : at + size]
        at += max(size, 6)


def _read_palette(palette: Array, kind: int, body: bytes) -> None:
    if kind == _PALETTE:
        (first, last), at = struct.unpack_from("<II", body, 4), 20
        for index in range(first, min(last + 1, len(palette))):
            has_name, *palette[index] = struct.unpack_from("<H4B", body, at)
            at += 6 + (2 + struct.unpack_from("<H", body, at + 6)[0] if has_name & 1 else 0)
        return
    index, at = 0, 2
    for _ in range(struct.unpack_from("<H", body)[0]):
        index, count = index + body[at], body[at + 1] or 256
        palette[index : index + count, :3] = np.frombuffer(body, np.uint8, 3 * count, at + 2).reshape(-1, 3)
        index, at = index + count, at + 2 + 3 * count


def _flattened(data: bytes) -> Array:
    from PIL import Image

    width, height, bits, flags = struct.unpack_from("<HHHI", data, 8)
    palette, room = np.full((256, 4), 255, np.uint8), _MAX_PIXELS - width * height
    layers: list[
        tuple[int, bool]
    ] = []  # Each one's opacity, 0 if it is hidden, and whether it is the background.
    shown_above: list[bool] = []
    cels = []
    for kind, body in _chunks(data):
        if kind in (_PALETTE, _OLD_PALETTE):
            _read_palette(palette, kind, body)
        elif kind == _LAYER:
            own, _, level, opacity = struct.unpack_from("<HHH6xB", body)
            shown_above[level:] = [own & (_VISIBLE | _REFERENCE) == _VISIBLE]
            layers.append(((opacity if flags & 1 else 255) * all(shown_above), bool(own & _BACKGROUND)))
        elif kind == _CEL:
            layer, x, y, opacity, form, lift, across, down = struct.unpack_from("<HhhBHh5xHH", body)
            if layers[layer][0] and form not in (_RAW, _COMPRESSED):
                raise ValueError("it has a tilemap layer")
            if layers[layer][0]:
                cels.append((layer + lift, lift, layer, x, y, opacity, form, across, down, body[20:]))
                room -= across * down
    if room < 0 or bits not in (8, 16, 32):
        raise ValueError("it is too large, or damaged")
    canvas = Image.new("RGBA", (width, height))
    for *_, layer, x, y, opacity, form, across, down, body in sorted(cels):
        size = across * down * bits // 8
        raw = zlib.decompressobj().decompress(body, size + 1) if form == _COMPRESSED else body
        stored = np.frombuffer(raw, np.uint8, size).reshape(down, across, -1)
        pixels = (
            palette[stored[..., 0]]
            if bits == 8
            else stored[..., [0, 0, 0, 1] if bits == 16 else [0, 1, 2, 3]]
        )
        if bits == 8 and not layers[layer][1]:
            pixels[stored[..., 0] == data[28]] = 0
        pixels[..., 3] = np.rint(pixels[..., 3] * (opacity * layers[layer][0] / 255**2))
        canvas.alpha_composite(Image.fromarray(pixels), (x, y))
    return np.asarray(canvas)
