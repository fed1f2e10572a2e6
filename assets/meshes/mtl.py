"""The materials of an OBJ."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from serried.assets.meshes.references import MAX_BYTES, referred_to
from serried.assets.meshes.statements import complaint, files_in, name_in, statements, values_in
from serried.assets.pictures import read_texture
from serried.ecs.errors import FileMissing, InvalidValue, SerriedError
from serried.ecs.files import read_bytes
from serried.render.material import Material
from serried.render.texture import Texture

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
# The options of a map. These take up to so many numbers, and the others one word.
_MOST_NUMBERS = {"-s": 3, "-o": 3, "-t": 3, "-mm": 2, "-bm": 1, "-boost": 1, "-texres": 1}
_WORD_OPTIONS = "-blendu", "-blendv", "-cc", "-clamp", "-imfchan", "-type", "-colorspace"
_log = logging.getLogger("serried")


class _Definition(NamedTuple):
    path: Path
    folder: str  # Of its library, from the model's. Maps are found from there.
    lines: dict[str, tuple[int, str]]  # By keyword: the line's number, and the rest of it.

    @contextlib.contextmanager
    def reading(self, keyword: str) -> Iterator[str]:
        number, rest = self.lines[keyword]
        try:
            yield rest
        except SerriedError as error:
            error.args = (f"{self.path}:{number}: {error}",)
            raise
        except ValueError as error:
            raise InvalidValue(f"{self.path}:{number}: {complaint(error)}") from None

    def numbers(self, keyword: str, default: float, count: int = 1, most: float = 1) -> list[float]:
        """One number stands for all three of a colour."""
        if keyword not in self.lines:
            return [default] * count
        with self.reading(keyword) as rest:
            values = [float(word) for word in values_in(rest) if word != "-halo"]
            if (len(values) != 1 and len(values) < count) or not math.isfinite(sum(values)):
                raise ValueError(f"expected {count} finite number{'s' * (count > 1)}")
        return np.resize(values, count).clip(0, most).tolist()


class Libraries:
    """All that one model names. A material is made, and its pictures read, when it is first asked for."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self._definitions: dict[str, _Definition] = {}
        self._textures: dict[tuple[Path, str], Texture] = {}
        self._paths: set[Path] = set()
        self._undefined: set[str] = set()  # That have been reported.
        self.materials: dict[str, Material] = {}

    def add(self, names: str) -> None:
        """The rest of an `mtllib` line. A name may have spaces in it."""
        for name in filter(None, re.split(r'(?i)(?:(?<=\.mtl)|(?<=\.mtl")) ', files_in(names))):
            if (path := referred_to(self._model, name)) not in self._paths:
                self._paths.add(path)
                self._read(path)

    def _read(self, path: Path) -> None:
        try:
            data = read_bytes(path, MAX_BYTES)
        except FileMissing:  # An OBJ often travels without it.
            _log.warning("%s: its materials are left out, since %s is missing", self._model, path)
            return
        folder = Path(os.path.relpath(path.parent, self._model.parent)).as_posix() + "/"
        lines: dict[str, tuple[int, str]] = {}
        for number, keyword, rest in statements(data, path):
            if keyword == "newmtl":
                self._definitions[name_in(rest)] = _Definition(path, folder, lines := {})
            elif values_in(rest) or keyword.startswith("map_"):
                lines[keyword] = number, rest

    def material(self, wanted: str) -> Material | None:
        # A comment with no space after its # is told from a name by what the other file says.
        names = (
            [wanted]
            if wanted in self._definitions
            else [
                name
                for name in self._definitions
                if name == wanted.partition(" #")[0] or wanted == name.partition(" #")[0]
            ]
        )
        if not names:
            if self._definitions and wanted not in self._undefined:
                self._undefined.add(wanted)
                _log.warning("%s: no library defines its material '%s'", self._model, wanted)
            return None
        if (label := min(wanted, names[0], key=len) or "material") not in self.materials:
            self.materials[label] = self._made(self._definitions[names[0]])
        return self.materials[label]

    def _made(self, given: _Definition) -> Material:
        color, maps = given.numbers("kd", 1, 3), self._maps(given)
        if maps and not any(color):  # Maya writes black where a map takes the colour's place.
            color = [1, 1, 1]
        # The roughness whose highlight is as wide as that of Blinn's exponent.
        roughness = (2 / (given.numbers("ns", 1, most=math.inf)[0] + 2)) ** 0.25
        return Material(
            (*color, *given.numbers("d", 1 - given.numbers("tr", 0)[0])),
            metallic=given.numbers("pm", 0)[0],
            roughness=given.numbers("pr", roughness)[0],
            emissive=given.numbers("ke", 0, 3),
            **maps,
        )

    def _maps(self, given: _Definition) -> dict[str, Any]:
        maps: dict[str, Any] = {}
        if found := self._map(given, "map_kd"):
            maps["color_map"], maps["uv_transform"] = found
        try:
            found = self._map(given, "map_d")
        except SerriedError as error:  # The model is of use without it.
            _log.warning("%s: a map of opacity is left out: %s", self._model, error)
            found = None
        if found:
            maps["color_map"] = _with_opacity(maps.get("color_map"), found[0])
            maps.setdefault("uv_transform", found[1])
            alpha = maps["color_map"].pixels[..., 3]
            if alpha.min() < 255:
                # Leaves and fences are soft only at their edges, and a cut-out needs no sorting.
                is_sheer = given.numbers("d", 1)[0] < 1 or ((alpha > 15) & (alpha < 240)).mean() > 0.25
                maps["transparency"] = "blend" if is_sheer else "cutout"
        return maps

    def _map(self, given: _Definition, keyword: str) -> tuple[Texture, Any] | None:
        """The picture, and the transform of the uvs."""
        if keyword not in given.lines:
            return None
        with given.reading(keyword) as rest:
            options, name = _map_options(files_in(rest).split())
            if name in ("", "."):  # Blender writes a dot for a picture that has no file.
                return None
            path = referred_to(self._model, name, given.folder)
            wrap = "clamp" if options.get("-clamp") in (["on"], ["1"]) else "repeat"
            if (path, wrap) not in self._textures:
                self._textures[path, wrap] = read_texture(path, wrap=wrap)
            (wide, high), (right, up) = (
                [*map(float, options.get(option, ())), default, default][:2]
                for option, default in (("-s", 1.0), ("-o", 0.0))
            )
        # The options speak of a v that runs upward.
        return self._textures[path, wrap], ((wide, 0, right), (0, high, 1 - high - up))


def _map_options(words: list[str]) -> tuple[dict[str, list[str]], str]:
    """And the file's name, which may have spaces in it."""
    options, at, last = {}, 0, len(words) - 1
    while at < last and ((option := words[at].lower()) in _MOST_NUMBERS or option in _WORD_OPTIONS):
        following = words[at + 1 : last][: _MOST_NUMBERS.get(option, 1)]
        taken = following if option in _WORD_OPTIONS else itertools.takewhile(_NUMBER.fullmatch, following)
        options[option] = [word.lower() for word in taken]
        if not options[option]:
            raise ValueError(f"the option {option} needs a value, and then the file's name")
        at += 1 + len(options[option])
    return options, " ".join(words[at:])


def _with_opacity(colors: Texture | None, opacity: Texture) -> Texture:
    """Opacity is in its picture's alpha, or in its grey if it is a picture of its own that has none."""
    from PIL import Image

    if colors is opacity:
        return opacity
    picture, base = Image.fromarray(opacity.pixels), opacity if colors is None else colors
    alpha = picture.getchannel("A") if opacity.pixels[..., 3].min() < 255 else picture.convert("L")
    pixels = np.full_like(base.pixels, 255) if colors is None else base.pixels.copy()
    pixels[..., 3] = alpha.resize(base.size)
    return Texture(pixels, wrap=base.wrap)
