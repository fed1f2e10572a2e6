"""The files that a map is made of, and errors that name the place in them."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.files import PathLike, on_disk, read_bytes, read_text
from serried.kernels.records import Array
from serried.levels.lines import MAX_BYTES, mistake
from serried.levels.maps import aseprite
from serried.levels.maps.tmx import parse_xml
from serried.levels.names import caseless
from serried.render.tiles.grid import MAX_CELLS
from serried.systems.pictures import MAX_PICTURE_BYTES, decode_picture

MAX_MAP_CELLS = 8 * MAX_CELLS
_MAX_PIXELS = 1 << 28  # Of all its pictures.
_PROGRAM_MARKS = "pyproject.toml", "main.py"
_MAP_FOLDERS = "assets", "levels", "maps", "tilemaps"


class MapMistake(InvalidValue):
    """It has its place already."""


@contextlib.contextmanager
def reading(source: str, node: Any, place: str = "") -> Iterator[None]:
    """The readers take a file to be as its format says. Where it is not, this says where."""
    try:
        yield
        return
    except MapMistake:
        raise
    except KeyError as error:
        cause = str(error) if isinstance(error, SerriedError) else f"it has no {error!s:.80}"
    except RecursionError:
        cause = "it is nested too deeply"
    except (SerriedError, ValueError) as error:
        cause = f"{error!s:.600}"
    except (TypeError, AttributeError, IndexError, ArithmeticError) as error:
        cause = f"a value is not of the kind that the format has there ({error!s:.200})"
    raise MapMistake(str(mistake(source, line_of(node), f"{place}: {cause}" if place else cause)))


def line_of(node: Any) -> int:
    return line if isinstance(node, dict) and isinstance(line := node.get("@line"), int) else 0


def number(node: dict[str, Any], key: str, default: float | None = None) -> float:
    given = node[key] if default is None else default if node.get(key) is None else node[key]
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if abs(value := float(given)) < 1 << 32:
            return value
    raise InvalidValue(f"'{key}' must be a number of a usable size, not {given!r:.40}")


def whole(node: dict[str, Any], key: str, default: int | None = None, least: float = -math.inf) -> int:
    if not (value := number(node, key, default)).is_integer() or value < least:
        limit = f" of at least {least}" if least > -math.inf else ""
        raise InvalidValue(f"'{key}' must be a whole number{limit}, not {value:g}")
    return int(value)


def truth(node: dict[str, Any], key: str, default: bool = False) -> bool:
    return str(node.get(key, default)).strip().lower() in ("1", "true")


def rgba(text: str | None) -> tuple[float, float, float, float]:
    """The editors put alpha first."""
    if not (found := re.fullmatch("#?([0-9a-fA-F]{2})?([0-9a-fA-F]{6})", (text or "#ffffff").strip())):
        raise InvalidValue(f"a colour is #RRGGBB or #AARRGGBB, not {text!r:.40}")
    red, green, blue, alpha = bytes.fromhex(found[2] + (found[1] or "ff"))
    return red / 255, green / 255, blue / 255, alpha / 255


def _project_of(folder: Path) -> Path:
    """A program's folder holds all its files. With none, each other sign may only widen the project."""
    upward = [folder, *folder.parents[:-1]]
    for each in upward:
        if any(os.path.exists(each / mark) for mark in _PROGRAM_MARKS):
            return each
    signs = [folder, folder.parent, Path(os.path.realpath(os.curdir))]
    signs += [each.parent for each in upward if each.name.lower() in _MAP_FOLDERS][:1]
    signs += [each for each in upward if any(each.glob("*.tiled-project"))][:1]
    home = Path(os.path.realpath(os.path.expanduser("~")))
    usable = (each for each in reversed(upward) if each in signs and not home.is_relative_to(each))
    return next(usable, folder)


def _in_any_case(folder: Path, parts: tuple[str, ...]) -> Path:
    """A map from Windows or macOS may spell a name in another letter case than the disk has."""
    for part in parts:
        is_misspelt = folder.is_dir() and not (folder / part).exists()
        alike = (
            [each for each in folder.iterdir() if caseless(each.name) == caseless(part)]
            if is_misspelt
            else []
        )
        folder = min(alike, default=folder / part)
    return folder


class MapFiles:
    """Each is read once, and none from outside the project."""

    def __init__(self, path: str, project: PathLike | None) -> None:
        folder = Path(os.path.realpath(os.path.dirname(path)))
        self._project = _project_of(folder) if project is None else Path(os.path.realpath(project))
        self._documents: dict[str, Any] = {}
        self._pictures: dict[str, Array] = {}
        self._found: dict[tuple[str, str], str] = {}
        self._cells = self._pixels = 0

    def all(self) -> list[str]:
        return [*self._documents, *self._pictures]

    def beside(self, source: str, reference: str) -> str:
        if (source, reference) not in self._found:
            folder, plain = os.path.realpath(os.path.dirname(source)), reference.replace("\\", "/")
            path = Path(os.path.normpath(os.path.join(folder, plain)))
            # The first test touches no disk, so a name on another machine is never looked up.
            is_within = not re.search("[\0\ud800-\udfff]|^:|://", plain) and path.is_relative_to(
                self._project
            )
            if is_within:
                with on_disk("read", path):
                    path = _in_any_case(self._project, path.relative_to(self._project).parts)
                    is_within = Path(os.path.realpath(path)).is_relative_to(self._project)
            if not is_within:
                raise InvalidValue(
                    f"it refers to {reference!r:.200}, which is outside the project {self._project}. "
                    "Move that file in, or name another folder as `project`"
                )
            self._found[source, reference] = str(path)
        return self._found[source, reference]

    def document(self, path: str) -> dict[str, Any]:
        """JSON, or Tiled's XML in the form of its JSON."""
        if path not in self._documents:
            if not (text := read_text(path, MAX_BYTES)).strip():
                raise MapMistake(f"{path} is empty")
            try:
                found = parse_xml(text, path) if re.match(r"\s*<", text) else json.loads(text)
            except json.JSONDecodeError as error:
                raise MapMistake(f"{path}:{error.lineno}: column {error.colno}: {error.msg}") from None
            except RecursionError:
                raise MapMistake(f"{path}: it is nested too deeply") from None
            except ValueError as error:
                raise MapMistake(
                    str(error) if isinstance(error, SerriedError) else f"{path}: {error}"
                ) from None
            if not isinstance(found, dict):
                raise MapMistake(f"{path} is not a file of Tiled's or LDtk's")
            self._documents[path] = found
        return self._documents[path]

    def picture(self, path: str) -> Array:
        if path not in self._pictures:
            self._pictures[path] = self.decoded(read_bytes(path, MAX_PICTURE_BYTES), path)
        return self._pictures[path]

    def decoded(self, data: bytes, source: str) -> Array:
        is_aseprite = aseprite.is_aseprite(data)
        pixels = (
            aseprite.first_frame(data, source) if is_aseprite else decode_picture(data, source, upright=False)
        )
        self.count_pixels(pixels.size // 4)
        return pixels

    def count_pixels(self, count: int) -> None:
        self._pixels += count
        if self._pixels > _MAX_PIXELS:
            raise InvalidValue(
                f"the map's pictures have more than {_MAX_PIXELS:,} pixels, which is the limit"
            )

    def count_cells(self, count: int) -> None:
        """Before any room is made for them."""
        self._cells += count
        if count > MAX_CELLS:
            raise InvalidValue(f"it spans {count:,} cells, and the limit is {MAX_CELLS:,}")
        if self._cells > MAX_MAP_CELLS:
            raise InvalidValue(f"the layers span more than {MAX_MAP_CELLS:,} cells, which is the limit")
