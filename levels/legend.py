"""What the colours of a picture, or the characters of a grid, stand for."""

from __future__ import annotations

import dataclasses
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue, SerriedError
from serried.ecs.files import PathLike, read_text
from serried.levels.lines import mistake, visible
from serried.levels.names import caseless, folded, nearest, shown
from serried.systems.colors import rgba

MAX_KEYS = 256
_MAX_BYTES = 1 << 20
Rgb = tuple[int, int, int]


@dataclass(frozen=True)
class Legend:
    """Maps characters, or colours, to the names of prefabs. None, or "", leaves a cell empty.

    - `other` is the prefab for whatever matches no key.
    - `merge` lists the prefabs whose cells join into rectangles, each scaled to cover its cells. By default
      all do in a picture, and none in a grid.
    - `markers` lists those of which a patch of cells makes one entity, at its middle and not scaled.
    - `plane` is "xy" (a picture's default; `origin` is the lower left) or "xz" (a grid's; the top left).
    - `tolerance` is how far, out of 255, each of red, green and blue may be from a key's.
    """

    keys: Mapping[Any, str | None]
    _: KW_ONLY
    other: str | None = None
    cell: float = 1.0
    plane: str | None = None
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    merge: Collection[str] | None = None
    markers: Collection[str] = ()
    tolerance: int = 40

    def __post_init__(self) -> None:
        if not isinstance(self.keys, Mapping):
            raise InvalidType(f"Legend.keys maps characters or colours to prefabs, not {self.keys!r:.60}")
        checks.whole_number("the number of Legend.keys", len(self.keys), 0, MAX_KEYS)
        names = [*self.keys.values(), self.other]
        for name in names:
            if not isinstance(name, str | None):
                raise InvalidType(f"Legend.keys and Legend.other take names of prefabs, not {name!r:.60}")
        checks.number("Legend.cell", self.cell, 1e-6, 1e6)
        checks.frozen_array("Legend.origin", self.origin, np.float32, 3)
        checks.whole_number("Legend.tolerance", self.tolerance, 0, 255)
        if self.plane is not None:
            checks.choice("Legend.plane", self.plane, ("xy", "xz"))
        spellings = {caseless(name): name for name in reversed(names) if name}
        if self.other and self.other not in self.keys.values():
            object.__setattr__(self, "other", spellings[caseless(self.other)])
        spellings |= {name: name for name in (*self.keys.values(), self.other) if name}
        for option in ("markers",) if self.merge is None else ("markers", "merge"):
            if not isinstance(listed := getattr(self, option), list | tuple | set | frozenset):
                raise InvalidType(f"Legend.{option} is a list of prefabs' names, not {listed!r:.60}")
            found = [spellings.get(name) or spellings.get(caseless(name)) for name in map(str, listed)]
            if None in found:
                name = str(list(listed)[found.index(None)])
                hint = nearest(name, filter(None, names))
                raise InvalidValue(f"Legend.{option} has {shown(name)}, which no key stands for.{hint}")
            object.__setattr__(self, option, tuple(found))

    def _colors(self) -> dict[Rgb, str | None]:
        colors: dict[Rgb, str | None] = {}
        for key, name in self.keys.items():
            is_bare = isinstance(key, str) and re.fullmatch(r"[0-9a-fA-F]{6}", key)
            red, green, blue, _ = rgba(f"#{key}" if is_bare else key, "for a picture, each key of a legend")
            color = round(red * 255), round(green * 255), round(blue * 255)
            if colors.setdefault(color, name or None) != (name or None):
                raise InvalidValue(f"a legend gives the colour {key!r} to both {colors[color]} and {name}")
        return colors

    def _characters(self) -> dict[str, str | None]:
        for key in self.keys:
            if not (isinstance(key, str) and len(key) == 1):
                raise InvalidValue(f"for a grid, each key of a legend is one character, not {key!r:.60}")
        return {" ": None} | {key: name or None for key, name in self.keys.items()}


def usual_palette() -> Legend:
    colors = {"#ffffff": None, "#000000": "Wall", "#0000ff": "Bounce", "#ff0000": "Death", "#ffff00": "Exit"}
    colors |= {"#00ff00": "Checkpoint", "#00ffff": "Start", "#ffa500": "Pickup"}
    return Legend(colors, other="Wall", markers=("Start", "Pickup"))


def read_legend(path: PathLike) -> Legend:
    """From TOML: the options, and then a table `[keys]`."""
    text, source = visible(read_text(path, _MAX_BYTES)), os.fsdecode(path)

    def line_of(word: str) -> int:
        found = re.search(rf"(?im)^[ \t\[]*+{re.escape(word)}\b", text)
        return text.count("\n", 0, found.start()) + 1 if found else 1

    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"line (\d+)", str(error))
        raise mistake(
            source, int(place[1]) if place else text.count("\n") + 1, f"not TOML: {error}"
        ) from None
    known = [each.name for each in dataclasses.fields(Legend)]
    for key in table:
        if folded(key) not in known:
            raise mistake(source, line_of(key), f"a legend has no option {shown(key)}.{nearest(key, known)}")
    options: dict[str, Any] = {"keys": {}} | {folded(key): value for key, value in table.items()}
    if isinstance(options.get("plane"), str):
        options["plane"] = options["plane"].lower()
    try:
        return Legend(**options)
    except SerriedError as error:
        option = re.search(r"Legend\.(\w+)", str(error))
        raise mistake(source, line_of(option[1]) if option else 1, str(error)) from None
