"""All of a game's assets by name, and the groups in which they come and go."""

from __future__ import annotations

import concurrent.futures
import fnmatch
import os
import time
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from serried.assets import models, panoramas, pictures
from serried.assets.loader import Loader, Progress, all_of
from serried.assets.packages import package_files
from serried.assets.shelf import Reader, Shelf
from serried.ecs import Asset, World, checks, message
from serried.ecs.errors import FileMissing, InvalidType, Missing, suggest
from serried.ecs.files import PathLike, on_disk, read_bytes
from serried.render.animation.clip import Clip
from serried.render.geometry import Geometry
from serried.render.material import Material
from serried.render.overlay.font import Font
from serried.render.panorama import Panorama
from serried.render.sprites import SpriteSheet
from serried.render.texture import CubeTexture, Texture
from serried.systems.audio import Sound

_MAX_FONT_BYTES, _MAX_SOUND_BYTES = 1 << 27, 1 << 30


@message
class LoadGroup:
    """Send it to have the world's `Assets` begin to load a group."""

    name: str = ""


@message
class UnloadGroup:
    """Send it to have the world's `Assets` unload a group."""

    name: str = ""


def _read_font(path: Path) -> Font:
    return Font(read_bytes(path, _MAX_FONT_BYTES))


def _read_sound(path: Path) -> Sound:
    from serried.systems.audio.decoding import decode

    return decode(read_bytes(path, _MAX_SOUND_BYTES), os.fspath(path))


class Assets:
    """A shelf for each kind of asset. `folder` is indexed as a package, and relative paths start from it.

    Install it on any number of worlds, and their asset fields can hold its names.

    >>> assets = sr.Assets()
    >>> ball = assets.models.save("ball", sr.Mesh.sphere())
    >>> assets.models.get("ball") is ball
    True
    """

    def __init__(self, folder: PathLike | None = None) -> None:
        with on_disk("index", os.curdir if folder is None else folder) as path:
            self.folder: Path = path.absolute()
        self._loader = Loader()
        self._shelves: dict[str, Shelf[Any]] = {}
        # In the order in which a field that could hold several kinds looks for a name.
        self.sprite_sheets: Shelf[SpriteSheet] = self._shelf(
            "sprite_sheets", SpriteSheet, pictures.read_sheet
        )
        self.images: Shelf[Texture] = self._shelf("images", Texture, pictures.read_image)
        self.textures: Shelf[Texture] = self._shelf("textures", Texture, pictures.read_texture)
        self.cube_textures: Shelf[CubeTexture] = self._shelf("cube_textures", CubeTexture, pictures.read_cube)
        self.panoramas: Shelf[Panorama] = self._shelf("panoramas", Panorama, panoramas.read_panorama)
        self.sounds: Shelf[Sound] = self._shelf("sounds", Sound, _read_sound)
        self.fonts: Shelf[Font] = self._shelf("fonts", Font, _read_font)
        self.models: Shelf[Any] = self._shelf("models", Geometry, models.read_model)
        self.materials: Shelf[Material] = self._shelf("materials", Material, models.read_material)
        self.animations: Shelf[Clip] = self._shelf("animations", Clip, models.read_clip)
        self.others: Shelf[Any] = self._shelf("others", Asset, None)
        self._by_kind: dict[type, list[Shelf[Any]]] = {}
        self._groups: dict[str, list[tuple[Shelf[Any], str]]] = {}
        self._loaded_groups: set[str] = set()
        if folder is not None:
            self.index(self.folder)

    def _shelf(self, label: str, kind: type[Asset], read: Reader | None) -> Shelf[Any]:
        shelf = self._shelves[label] = Shelf(label, kind, read, self.folder, self._loader)
        shelf._neighbours = self._shelves
        return shelf

    def __repr__(self) -> str:
        counts = [f"{len(shelf)} {label}" for label, shelf in self._shelves.items() if len(shelf)]
        return f"<assets: {', '.join(counts) or 'none'}>"

    def install(self, world: World) -> None:
        world.assets.library = self.find
        world.assets.is_known = lambda name: any(name in shelf for shelf in self._shelves.values())
        world.set_resource(self)
        world.subscribe(LoadGroup, lambda letter: self.load_group(letter.name))
        world.subscribe(UnloadGroup, lambda letter: self.unload_group(letter.name))

    def find(self, kind: type[Asset], name: str) -> Any:
        """The asset of this class and name, from whichever shelf may hold it."""
        if (shelves := self._by_kind.get(kind)) is None:
            shelves = self._by_kind[kind] = [
                each
                for each in self._shelves.values()
                if issubclass(each._kind, kind) or issubclass(kind, each._kind)
            ]
        for shelf in shelves:
            if isinstance(asset := shelf._get_if_known(name), kind):
                return asset
        if open_ended := [job for job in self._loader.others() if job.is_open_ended]:
            open_ended[0].finish()
            return self.find(kind, name)
        near = suggest(name, [each for shelf in shelves for each in shelf if each != name])
        elsewhere = [label for label, shelf in self._shelves.items() if name and shelf.has(name)]
        hint = near or (f" One of the {elsewhere[0]} is." if elsewhere else "")
        raise Missing(f"no {kind.__name__} is called '{name}'.{hint}")

    def index(self, folder: PathLike, *, prefix: str = "") -> None:
        """Note the files in a package's models/, images/ and so on, under `prefix` and their paths there."""
        checks.instance("`prefix`", prefix, str)
        with on_disk("index", folder) as path:
            if not (root := self.folder / path).is_dir():
                raise FileMissing(f"cannot index {root}: there is no such folder")
            found = package_files(root)
        for (label, name), file in found.items():
            self._shelves[label].index(prefix + name, file)

    @property
    def progress(self) -> Progress:
        """Of the loads in flight: `done`, `total`, `failed` and `fraction`."""
        return self._loader.progress

    def wait(self, timeout: float | None = None) -> bool:
        """Whether all loads ended in time. It raises the error of the first to fail since the last call."""
        end = None if timeout is None else time.monotonic() + checks.number("`timeout`", timeout, 0, 1e6)
        while jobs := self._loader.others():
            left = None if end is None else max(end - time.monotonic(), 0)
            if concurrent.futures.wait([job.future for job in jobs], left).not_done:
                break
        with self._loader.lock:
            failure, self._loader.first_failure = self._loader.first_failure, None
        if failure:
            raise failure
        return not jobs

    def group(self, name: str, **members: str | Iterable[str]) -> None:
        """Name some indexed assets, as in `group("cave", models=["bat", "rocks/*"], sounds="drip")`."""
        chosen: list[tuple[Shelf[Any], str]] = []
        for label, patterns in members.items():
            shelf = self._shelves[checks.choice("a kind of asset", label, self._shelves)]
            if not isinstance(patterns, Iterable):
                raise InvalidType(f"`{label}` is a name or a list of names, not {patterns!r:.60}")
            for pattern in [patterns] if isinstance(patterns, str) else patterns:
                is_name = checks.instance("a member of a group", pattern, str) in shelf._indexed
                names = (
                    [pattern] if is_name else [n for n in shelf._indexed if fnmatch.fnmatchcase(n, pattern)]
                )
                if not names:
                    raise Missing(
                        f"'{pattern}' is none of the indexed {label}.{suggest(pattern, shelf._indexed)}"
                    )
                chosen += [(shelf, each) for each in names]
        self._groups[checks.instance("a group's name", name, str)] = list(dict.fromkeys(chosen))

    def _members(self, group: str) -> list[tuple[Shelf[Any], str]]:
        if checks.instance("a group's name", group, str) not in self._groups:
            raise Missing(f"no group of assets is called '{group}'.{suggest(group, self._groups)}")
        return self._groups[group]

    def load_group(self, name: str) -> Future[None]:
        """Load in the background those of its members that are not loaded."""
        members = self._members(name)
        with self._loader.lock:  # None ends before all are counted.
            self._loaded_groups.add(name)
            return all_of([shelf.load(each) for shelf, each in members])

    def unload_group(self, name: str) -> None:
        """Unload its members, but for those that another loaded group has too."""
        members = self._members(name)
        with self._loader.lock:
            self._loaded_groups.discard(name)
            kept = {member for group in self._loaded_groups for member in self._groups[group]}
        for shelf, each in members:
            if (shelf, each) not in kept:
                shelf.unload(each)

    def is_group_loaded(self, name: str) -> bool:
        """Whether every member is in memory."""
        return all(shelf.is_loaded(each) for shelf, each in self._members(name))
