"""Textures, cube textures and sprite sheets from files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from serried.assets.decoder_process import DecoderProcess
from serried.assets.ktx2 import KTX2_MAGIC, decode_ktx2
from serried.assets.luts import read_lut
from serried.assets.packages import PICTURES, cube_faces
from serried.ecs.errors import FileMissing, InvalidValue, SerriedError
from serried.ecs.files import on_disk, read_bytes, read_text
from serried.kernels.records import Array
from serried.render.sprites import MAX_FRAMES, SpriteSheet
from serried.render.texture import CubeTexture, Texture
from serried.systems.pictures import MAX_PICTURE_BYTES, decode_picture

# By columns and rows: the column and row of each face, in the order +x, -x, +y, -y, +z, -z.
_CUBE_LAYOUTS = {
    (1, 1): [(0, 0)] * 6,
    (6, 1): [(at, 0) for at in range(6)],
    (1, 6): [(0, at) for at in range(6)],
    (4, 3): [(2, 1), (0, 1), (1, 0), (1, 2), (1, 1), (3, 1)],
}


def decode_faces(data: bytes) -> list[Array]:
    """One picture, or the six of a KTX2 cube."""
    if not data.startswith(KTX2_MAGIC):
        return [decode_picture(data)]
    with DecoderProcess() as decoder:
        return decode_ktx2(data, decoder)


def _read_faces(path: Path, most: int = 1) -> list[Array]:
    data = read_bytes(path, MAX_PICTURE_BYTES)
    try:
        if len(faces := decode_faces(data)) > most:
            raise InvalidValue("it is a cube; load it among the cube_textures")
    except SerriedError as error:
        raise type(error)(f"{path}: {error}") from None
    return faces


def read_texture(path: Path, smooth: bool = True, wrap: Any = "repeat", mipmaps: bool = True) -> Texture:
    if path.suffix.lower() == ".cube":
        return read_lut(path)
    return Texture(_read_faces(path)[0], smooth, wrap, mipmaps)


def read_image(path: Path, smooth: bool = True, wrap: Any = "clamp", mipmaps: bool = True) -> Texture:
    return read_texture(path, smooth, wrap, mipmaps)


def read_cube(source: Path | list[Path], smooth: bool = True) -> CubeTexture:
    if isinstance(source, list):
        return CubeTexture([_read_faces(each)[0] for each in source], smooth)
    with on_disk("read", source):
        if source.is_dir():
            if not (faces := cube_faces(source)):
                raise InvalidValue("it needs one picture for each of px, nx, py, ny, pz and nz")
            return read_cube(faces, smooth)
    pixels, *others = _read_faces(source, 6)
    if others:
        return CubeTexture([pixels, *others], smooth)
    height, width, _ = pixels.shape
    if width == 2 * height:
        return CubeTexture(_from_panorama(pixels), smooth)
    for (columns, rows), cells in _CUBE_LAYOUTS.items():
        if (width, height) == (columns * (side := width // columns), rows * side):
            return CubeTexture([pixels[y * side :, x * side :][:side, :side] for x, y in cells], smooth)
    raise InvalidValue(
        f"a cube is a square, a 6:1 or 1:6 strip, a 4:3 cross or a 2:1 panorama, not {width} x {height}"
    )


def _from_panorama(pixels: Array) -> list[Array]:
    """The middle of the picture goes to the middle of the +z face."""
    height, width, _ = pixels.shape
    side = max(width // 4, 1)
    u, v = np.meshgrid(*[(np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1] * 2)
    one, faces = np.ones_like(u), []
    for x, y, z in (one, -v, -u), (-one, -v, u), (u, one, v), (u, -one, -v), (u, -v, one), (-u, -v, -one):
        column, across = np.divmod((np.arctan2(x, z) / (2 * np.pi) + 0.5) * width - 0.5, 1)
        row, down = np.divmod(np.arctan2(np.hypot(x, z), y) / np.pi * height - 0.5, 1)
        face = sum(
            pixels[np.clip(row + i, 0, height - 1).astype(int), (column + j).astype(int) % width]
            * (abs(1 - i - down) * abs(1 - j - across))[..., None]
            for i, j in np.ndindex(2, 2)
        )
        faces.append(np.rint(face).astype(np.uint8))
    return faces


def read_sheet(
    path: Path, frame_size: Any = None, margin: int = 0, spacing: int = 0, smooth: bool = True
) -> SpriteSheet:
    """From a picture and `frame_size`, or from a picture and the .sbp of the same name, given either."""
    picture = _companion(path, PICTURES) if path.suffix.lower() == ".sbp" else path
    if picture is None:
        read_text(path, 1 << 24)
        raise FileMissing(f"{path}: no picture of the same name is beside it")
    texture = read_image(picture, smooth)
    if frame_size is not None:
        return SpriteSheet.grid(texture, frame_size, margin=margin, spacing=spacing)
    if (layout := path if picture != path else _companion(path, [".sbp"])) is None:
        raise InvalidValue("a sprite sheet needs `frame_size`, or a .sbp file of the same name")
    return SpriteSheet(texture, _frames_in(layout, texture.size))


def _companion(path: Path, endings: Any) -> Path | None:
    with on_disk("read", path):
        files = {
            each.name.lower(): each
            for each in sorted(path.parent.iterdir())
            if each.stem.lower() == path.stem.lower()
        }
    return next(filter(None, (files.get(path.stem.lower() + ending) for ending in endings)), None)


def _frames_in(layout: Path, size: tuple[int, int]) -> Array:
    """A frame's width and height, the number of rows, and the number of frames in each row."""
    numbers: list[int] = []
    places: list[str] = []
    for line, text in enumerate(read_text(layout, 1 << 24).split("\n"), 1):
        for word in text.split():
            if not (word.isdecimal() and len(word) < 10):
                raise InvalidValue(f"{layout}:{line}: expected a whole number, not '{word:.40}'")
            numbers.append(int(word))
            places.append(f"{layout}:{line}")
    if len(numbers) < 4 or len(numbers) != 3 + numbers[2] or not all(numbers[:2]):
        raise InvalidValue(
            f"{layout}: expected a frame's width and height, the number of rows, and a count for each row"
        )
    width, height, _, *counts = numbers
    for row, count in enumerate(counts):
        if count * width > size[0] or (row + 1) * height > size[1]:
            raise InvalidValue(f"{places[3 + row]}: this row does not fit a picture of {size[0]} x {size[1]}")
    if sum(counts) > MAX_FRAMES:
        raise InvalidValue(f"{layout}: a sprite sheet has at most {MAX_FRAMES:,} frames")
    return [(x * width, y * height, width, height) for y, count in enumerate(counts) for x in range(count)]
