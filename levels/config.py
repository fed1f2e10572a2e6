"""The config file that names a game's other files, and the message-pool file."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from serried.ecs import World, checks
from serried.ecs.errors import FileMissing, InvalidValue
from serried.ecs.files import PathLike
from serried.ecs.plugin import Schema
from serried.levels.level import Level
from serried.levels.lines import entries, mistake
from serried.levels.names import folded, nearest, shown
from serried.levels.prefabs import Prefabs
from serried.levels.vocabulary import Aliases, Vocabulary

MAX_POOL = 1 << 24
_MAX_POOL_BYTES = 1 << 30
VARIANTS = "evolved_plus", "evolved", "classic"  # Newest first. The last one's keys have no ending.
_FILES = "level", "archetypes", "blueprints", "messages", "legend", "assets"
_NUMBERS = {"controlled_delta_time": (1e-4, 1.0), "game_loop_max_repetitions": (1, 1000)}
_SPELT = [*_FILES, *_NUMBERS, "title"]
KEYS = {
    folded(key + ending): (key, variant)
    for key in _SPELT
    for variant, ending in zip(VARIANTS, ("_evolved_plus", "_evolved", ""), strict=True)
}


class MessagePool(NamedTuple):
    size: int
    line: int


def read_pools(path: PathLike) -> dict[str, MessagePool]:
    pools: dict[str, MessagePool] = {}
    source = os.fsdecode(path)
    for line, name, count in entries(path):
        if not (re.fullmatch(r"[0-9]{1,12}", count) and int(count) <= MAX_POOL):
            raise mistake(
                source, line, f"{shown(name)} needs a count from 0 to {MAX_POOL:,}, not {shown(count)}"
            )
        if (first := pools.setdefault(name, MessagePool(int(count), line))).line != line:
            raise mistake(source, line, f"{shown(name)} is already given on line {first.line}")
    return pools


class Config:
    """A file of `key value` lines. Paths are from its folder.

    A key may end in `_evolved` or `_evolved_plus`, and then serves that variant of the game. The newest
    variant that has a level is taken, unless `variant` is "classic", "evolved" or "evolved_plus".
    """

    def __init__(self, path: PathLike, *, variant: str | None = None) -> None:
        given: dict[tuple[str, str], tuple[int, str]] = {}
        lines = list(entries(path))
        self._source = os.fsdecode(path)
        for line, key, text in lines:
            text = text[1:].lstrip() if text[:2] in ("= ", ": ") else text
            if (meaning := KEYS.get(folded(key.rstrip(":")))) is None:
                raise mistake(self._source, line, f"a config has no key {shown(key)}.{nearest(key, _SPELT)}")
            if not text:
                raise mistake(self._source, line, f"{shown(key)} has no value")
            if (first := given.setdefault(meaning, (line, text))[0]) != line:
                raise mistake(self._source, line, f"{shown(key)} is already set on line {first}")
        if variant is None:
            variant = next((each for each in VARIANTS if ("level", each) in given), VARIANTS[-1])
        self.variant: str = checks.choice("`variant`", variant, VARIANTS)
        self._given = {key: entry for (key, each), entry in given.items() if each == VARIANTS[-1]}
        self._given |= {key: entry for (key, each), entry in given.items() if each == variant}
        if (level := self._file("level")) is None:
            raise InvalidValue(f"{self._source} names no level for the variant '{variant}'; add 'level FILE'")
        self.level: Path = level
        self.archetypes: Path | None = self._file("archetypes")
        self.blueprints: Path | None = self._file("blueprints")
        self.messages: Path | None = self._file("messages")
        self.legend: Path | None = self._file("legend")
        self.assets: Path | None = self._file("assets")
        self.title: str | None = self._given["title"][1] if "title" in self._given else None
        self.controlled_delta_time: float | None = self._number("controlled_delta_time")
        repetitions = self._number("game_loop_max_repetitions")
        self.game_loop_max_repetitions: int | None = None if repetitions is None else int(repetitions)

    def __repr__(self) -> str:
        return f"Config({self._source!r}, variant={self.variant!r})"

    def _file(self, key: str) -> Path | None:
        """As Windows would find it: by either slash, and in another letter case if only one name fits."""
        if key not in self._given:
            return None
        line, text = self._given[key]
        path, hint = Path(self._source).parent, ""
        try:
            for part in Path(text.strip('"').replace("\\", "/")).parts:
                if not (path / part).exists():
                    names = os.listdir(path)
                    alike = [name for name in names if name.casefold() == part.casefold()]
                    part, hint = alike[0] if len(alike) == 1 else part, hint or nearest(part, names)
                path /= part
            if path.exists():
                return path
        except (OSError, ValueError):
            pass
        raise FileMissing(f"{self._source}:{line}: cannot find {shown(text)}.{hint}")

    def _number(self, key: str) -> float | None:
        if key not in self._given:
            return None
        (line, text), (low, high) = self._given[key], _NUMBERS[key]
        try:
            number = float(text.removesuffix("f"))
        except ValueError:
            number = low - 1
        if not low <= number <= high or (isinstance(low, int) and not number.is_integer()):
            kind = "a whole number" if isinstance(low, int) else "seconds, with a decimal point,"
            raise mistake(
                self._source, line, f"{key} takes {kind} from {low:g} to {high:g}, not {shown(text)}"
            )
        return number

    def load(self, world: World, *, aliases: Aliases | None = None, keep_unknown: bool = False) -> Level:
        """Load the level and size the message pools, or raise and change nothing."""
        checks.instance("the world", world, World)
        prefabs = Prefabs(
            self.archetypes, blueprints=self.blueprints, aliases=aliases, keep_unknown=keep_unknown
        )
        sizes = self._pools(Vocabulary(world, prefabs._aliases, "message"), keep_unknown)
        level = Level(world, self.level, prefabs, legend=self.legend)
        for schema, size in sizes.items():
            world.reserve_messages(schema.cls, size)
        return level

    def _pools(self, vocabulary: Vocabulary, keep_unknown: bool) -> dict[Schema, int]:
        sizes, total = {}, 0
        for name, (size, line) in read_pools(self.messages).items() if self.messages else ():
            if (schema := vocabulary.find(name)) is not None:
                sizes[schema] = size
                if (
                    total := total + 2 * size * sum(each.type.size for each in schema.fields)
                ) > _MAX_POOL_BYTES:
                    raise mistake(
                        str(self.messages), line, f"the pools pass {_MAX_POOL_BYTES:,} bytes in all"
                    )
            elif not keep_unknown:
                raise mistake(
                    str(self.messages), line, f"there is no message {shown(name)}.{vocabulary.hint(name)}"
                )
        return sizes
