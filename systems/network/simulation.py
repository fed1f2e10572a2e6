"""What is played: a world, or a game of many, and how two machines check that they have the same one."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from serried.ecs import Asset, World
from serried.ecs.errors import SerriedError
from serried.ecs.files import PathLike, on_disk
from serried.ecs.plugin import asset_fields
from serried.systems.network import wire
from serried.systems.network.differences import Attribute, short_digest

_SHOWN_ONLY = "serried.render", "serried.tools", "serried.systems.audio"
_SHELVES = (
    "sprite_sheets",
    "images",
    "textures",
    "cube_textures",
    "sounds",
    "fonts",
    "models",
    "materials",
    "animations",
)
_TOPICS = {
    "protocol": "the network protocol",
    "engine": "the version of Serried",
    "game": "the game",
    "version": "the game's version",
    "rate": "the number of ticks a second",
    "actions": "the list of actions",
    "systems": "the system",
    "classes": "the class",
    "files": "the file",
    "assets": "the asset",
}


class Simulation:
    """A bare world. A `Game` has a subclass, since it goes from one world to another."""

    name = ""

    def __init__(self, world: World) -> None:
        self._world = world

    @property
    def world(self) -> World:
        return self._world

    @property
    def is_at_barrier(self) -> bool:
        """Whether the last step asked for something that cannot be undone, and so waits to be confirmed."""
        return False

    @property
    def has_ended(self) -> bool:
        """Whether the last barrier that it crossed was the game's end."""
        return False

    def cross_barrier(self) -> None:
        """Do it. The world may then be another."""

    def step(self, dt: float) -> None:
        self.world.step(dt)

    def keep(self) -> Any:
        """What a rewind has to put back, and the world does not hold."""

    def rewind(self, kept: Any) -> None:
        """Given what `keep` returned."""

    def attributes(self) -> list[Attribute]:
        """What is rolled back with the world, but is in no hash."""
        return []

    def to_bytes(self) -> bytes:
        return self.world.to_bytes()

    def fingerprint(self) -> str:
        """A guest that starts with the host's needs no state. It is "" if the state cannot be saved."""
        try:
            return short_digest(self.to_bytes())
        except SerriedError:
            return ""

    def from_bytes(self, data: bytes) -> None:
        self.world.from_bytes(data, "the host's state")


def _pieces_of(value: Any) -> Iterator[bytes]:
    if isinstance(value, Asset):
        yield from _pieces_of([*asset_fields(value).values()])
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _pieces_of(each)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield value.astype(np.float64).tobytes()
    elif isinstance(value, int | float | str | bytes):
        yield ascii(value).encode()


def _simulated_assets(world: World) -> dict[str, str]:
    """Those that columns hold, apart from what is only drawn or heard."""
    fields, found = dict[int, Any](), dict[str, set[str]]()
    for table in (each for each in world.tables.all if each.count):
        for schema in (each for each in table.ordered if not each.cls.__module__.startswith(_SHOWN_ONLY)):
            for field in (each for each in schema.fields if each.asset):
                fields |= dict.fromkeys(np.unique(table.expose(field)).tolist(), field)
    for number in sorted(fields.keys() - {0}):
        name = entry if isinstance(entry := world.assets.entry(number), str) else type(entry).__name__
        found.setdefault(name, set()).add(short_digest(*_pieces_of(world.assets[number])))
    return {name: short_digest(*map(str.encode, sorted(each))) for name, each in found.items()}


def _files_in(folder: PathLike) -> dict[str, str]:
    """Line ends are left out, since Git changes them from one system to another."""
    with on_disk("read", folder) as root:
        files = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
        return {
            name: short_digest(path.read_bytes().replace(b"\r\n", b"\n"))
            for name, path in files.items()
            if not any(
                part.startswith(".") or part in ("__pycache__", "Thumbs.db") for part in Path(name).parts
            )
        }


def _library_files(world: World) -> dict[str, str]:
    """Those in the package of the world's `sr.Assets`."""
    folder: Any = getattr(getattr(world.assets.library, "__self__", None), "folder", None)
    shelves = [each for each in _SHELVES if folder and (folder / each).is_dir()]
    return {f"{shelf}/{name}": each for shelf in shelves for name, each in _files_in(folder / shelf).items()}


def describe(world: World, folder: PathLike | None, **facts: Any) -> dict[str, Any]:
    """All that two machines must agree on before they play."""
    systems = (
        each
        for each in world.systems.values()
        if not str(getattr(each.function, "__module__", "")).startswith(_SHOWN_ONLY)
    )
    own = (each for each in world.tables.schemas.values() if not each.name.startswith("serried."))
    return {
        "protocol": wire.VERSION,
        "engine": sys.modules["serried"].__version__,
        **facts,
        "systems": {each.name: int(each.stage) for each in systems},
        "classes": {each.name: " ".join(f"{f.name}:{f.type.name}" for f in each.fields) for each in own},
        "files": _library_files(world) | ({} if folder is None else _files_in(folder)),
        "assets": _simulated_assets(world),
    }


def disagreement(hosts: dict[str, Any], guests: Any) -> str:
    """The first, in words for the guest, or "" if there is none."""
    for topic, subject in _TOPICS.items():
        ours, theirs = hosts[topic], guests.get(topic) if isinstance(guests, dict) else None
        if ours == theirs:
            continue
        if not (isinstance(ours, dict) and isinstance(theirs, dict)):
            return f"{subject} differs: the host has {ours!r:.150}, and you have {theirs!r:.150}"
        name = min(key for key in ours | theirs if key not in ours or ours[key] != theirs.get(key))
        whose = "the host's" if name in ours else "yours"
        return (
            f"{subject} '{name:.100}' {'differs' if name in ours and name in theirs else f'is only {whose}'}"
        )
    return ""
