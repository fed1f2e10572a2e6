"""The largest mipmap of a KTX2 file: Basis Universal, block-compressed or plain."""

from __future__ import annotations

import struct

import numpy as np

from serried.assets.decoder_process import DecoderProcess
from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.ecs.extras import require
from serried.ecs.files import inflated
from serried.kernels.records import Array
from serried.render.texture import MAX_SIDE
from serried.systems.pictures import MAX_PIXELS, decode_picture

KTX2_MAGIC = b"\xabKTX 20\xbb\r\n\x1a\n"
_HEADER = struct.Struct("<12x9I8x2I16x2Q")  # Up to where the largest mipmap is.
_SCHEMES = {2: "zstd", 3: "zlib"}
# By VkFormat, UNORM and SRGB alike: the channels in the order of their bytes.
_PLAIN = {9: "R", 15: "R", 16: "RG", 22: "RG", 23: "RGB", 29: "RGB", 30: "BGR", 36: "BGR"}
_PLAIN |= {37: "RGBA", 43: "RGBA", 44: "BGRA", 50: "BGRA"}
# The n of BCn, Pillow's mode for it, and the channels that count.
_BLOCKS = {131: (1, "RGBA", 3), 133: (1, "RGBA", 4), 135: (2, "RGBA", 4), 137: (3, "RGBA", 4)}
_BLOCKS |= {145: (7, "RGBA", 4)}
_BLOCKS |= {code + 1: each for code, each in _BLOCKS.items()} | {139: (4, "L", 3), 141: (5, "RGB", 3)}


def decode_ktx2(data: bytes, decoder: DecoderProcess) -> list[Array]:
    """RGBA bytes for its one face, or for the six of a cube."""
    if len(data) < _HEADER.size:
        raise InvalidValue("it is cut short within its KTX2 header")
    code, _, width, height, depth, layers, faces, _, scheme, *spans = _HEADER.unpack_from(data)
    notes, level = (data[start : start + size] for start, size in (spans[:2], spans[2:]))
    width, height = checks.size("the picture's size", (width, max(height, 1)), MAX_SIDE)
    if depth > 1 or layers > 1 or faces not in (1, 6):
        raise InvalidValue("it is a 3D texture or an array of textures, and not a picture or a cube")
    checks.whole_number("the number of its pixels", width * height * faces, 1, MAX_PIXELS)
    if len(level) < spans[3]:
        raise InvalidValue(f"it is cut short at {len(data):,} bytes")
    if code == 0:
        require("alktx2", extra="codecs")
        pictures = [decode_picture(each) for each in decoder.decode("Basis Universal", data)]
    elif code in _PLAIN:
        stored = _inflated(level, scheme, faces * height * width * len(_PLAIN[code]))
        pictures = [_from_channels(each, _PLAIN[code]) for each in stored.reshape(faces, height, width, -1)]
    elif code in _BLOCKS:
        size = -(-width // 4) * -(-height // 4) * (8 if _BLOCKS[code][0] in (1, 4) else 16)
        stored = _inflated(level, scheme, faces * size).reshape(faces, -1)
        pictures = [_from_blocks(each, (width, height), *_BLOCKS[code]) for each in stored]
    else:
        raise InvalidValue(
            f"its VkFormat, {code}, is not supported; encode it as ETC1S, UASTC, BCn or with 8 bits a channel"
        )
    return [each[::-1] for each in pictures] if b"KTXorientation\0ru" in notes else pictures


def _inflated(level: bytes, scheme: int, size: int) -> Array:
    if scheme in _SCHEMES:
        level = inflated(level, _SCHEMES[scheme], size + 1)
    elif scheme:
        raise InvalidValue(f"its supercompression scheme, {scheme}, is not supported")
    if len(level) != size:
        raise InvalidValue(f"its largest mipmap has {len(level):,} bytes, and needs {size:,}")
    return np.frombuffer(level, np.uint8)


def _from_channels(stored: Array, channels: str) -> Array:
    """One channel alone is grey, as in the other formats."""
    pixels = np.full((*stored.shape[:2], 4), (0, 0, 0, 255), np.uint8)
    pixels[..., ["RGBA".index(each) for each in ("RGB" if channels == "R" else channels)]] = stored
    return pixels


def _from_blocks(stored: Array, size: tuple[int, int], kind: int, mode: str, channels: int) -> Array:
    from PIL import Image

    pixels = np.array(Image.frombytes(mode, size, stored.tobytes(), "bcn", kind).convert("RGBA"))
    pixels[..., channels:] = 255
    return pixels
