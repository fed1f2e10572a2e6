"""A level in a world: loading it, finding its entities, and following its files."""

from __future__ import annotations

import logging
import os
import time
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, Stage, System, World, checks
from serried.ecs.errors import InvalidState, InvalidValue, Missing, SerriedError
from serried.ecs.files import PathLike, decoded, read_bytes
from serried.kernels.garbage import collector_paused
from serried.kernels.records import Array
from serried.levels.cells import Drawing, Unmatched, draft_of, read_grid, read_picture
from serried.levels.draft import Draft
from serried.levels.inheritance import Definitions
from serried.levels.legend import Legend, read_legend, usual_palette
from serried.levels.lines import MAX_BYTES
from serried.levels.maps.document import MapOptions
from serried.levels.maps.drafting import MapDraft, MapDrafter, linked
from serried.levels.maps.reading import is_map, read_map
from serried.levels.maps.sources import reading
from serried.levels.names import Names, folded, nearest, shown
from serried.levels.pictures import is_picture
from serried.levels.placing import PlacedLevel, found_again, place
from serried.levels.prefabs import Prefabs
from serried.levels.syntax import numbered, parse
from serried.render.tiles.colliders import refresh_parts, replace_parts

_log = logging.getLogger("serried")


def require_no_gltf(path: PathLike) -> None:
    """JSON on one line would pass for a text level with one entity."""
    if (source := os.fsdecode(path)).lower().endswith((".gltf", ".glb")):
        raise InvalidValue(f"{source} is glTF. Load it with sr.GltfLevel, or look at it with `serried view`")


def read_level(
    path: PathLike, definitions: Definitions, legend: Legend | None, *, needs_prefabs: bool = True
) -> tuple[Draft, Drawing | None]:
    """A picture is known by its content. Text is a grid if there is a legend."""
    data, source = read_bytes(path, MAX_BYTES), os.fsdecode(path)
    require_no_gltf(source)
    if is_picture(data):
        drawing = read_picture(data, source, legend or usual_palette())
    elif legend is not None:
        drawing = read_grid(decoded(data, source), source, legend)
    else:
        return definitions.draft(parse(decoded(data, source), source)), None
    return draft_of(drawing, definitions, needs_prefabs), drawing


class _LoadedLevels(weakref.WeakKeyDictionary["Level", None]):
    """A resource: those of a world, in the order of loading."""


class Level:
    """Loads a file into a world, or raises and changes nothing.

    The file is text, a picture, with a `legend` a grid, or a map from Tiled or LDtk, which `options` are for.
    The legend may be the path of a TOML file.
    `level[name]` is an entity's id.
    """

    def __init__(
        self,
        world: World,
        path: PathLike,
        prefabs: Prefabs | None = None,
        *,
        legend: Legend | PathLike | None = None,
        options: MapOptions | None = None,
    ) -> None:
        self.world: World = checks.instance("a level's world", world, World)
        self.path = path
        self.prefabs: Prefabs = (
            Prefabs() if prefabs is None else checks.instance("`prefabs`", prefabs, Prefabs)
        )
        self.size: tuple[int, int] | None = None  # Of a picture, a grid or a map, in cells.
        self.bounds: tuple[float, float, float, float] = (
            0.0,
            0.0,
            0.0,
            0.0,
        )  # A map's least and most x and y.
        self.background: tuple[float, float, float, float] | None = None
        self.properties: dict[str, Any] = {}
        self._options = MapOptions() if options is None else checks.instance("`options`", options, MapOptions)
        self._map: MapDraft | None = None
        self._map_files: list[str] = []
        self.unmatched: list[Unmatched] = []
        self.error: SerriedError | None = None  # Why the last change that `watch` saw was not taken.
        self._legend = legend
        self._placed: PlacedLevel | None = None
        self._watcher: System | None = None
        self._seen = self._stamps()
        self._load(self.prefabs._definitions)
        if not world.has_resource(_LoadedLevels):
            world.set_resource(_LoadedLevels())
        world.resource(_LoadedLevels)[self] = None
        world.hooks.rewind(self._keep, self._rewind)

    def _keep(self) -> tuple[PlacedLevel | None, Names, Any, MapDraft | None]:
        return self._placed, self._names, self._types, self._map

    def _rewind(self, kept: tuple[PlacedLevel | None, Names, Any, MapDraft | None] | None) -> None:
        if kept is not None:
            self._placed, self._names, self._types, self._map = kept
        elif self._placed is not None:
            levels = list(self.world.resource(_LoadedLevels))
            earlier = [each._placed for each in levels[: levels.index(self)] if each._placed]
            self._placed = found_again(self.world, self._placed, earlier)

    def __saved_as__(self) -> tuple[dict[str, Any], tuple[list[str], Array] | None]:
        """A saved game reads the files again, and then says which entity has each name."""
        arguments = {"world": self.world, "path": self.path, "prefabs": self.prefabs}
        placed = self._placed
        named = placed and (list(placed.by_name), placed.ids[list(placed.by_name.values())])
        return arguments | {"legend": self._legend, "options": self._options}, named

    def __resume__(self, named: tuple[list[str], Array] | None) -> None:
        if named is None or self._placed is None:
            self._placed, self._names, self._map = None, Names({}), None
            return
        saved = dict(zip(named[0], named[1].tolist(), strict=True))
        ids = np.full(len(self._placed.ids), NO_ENTITY)
        for name, member in self._placed.by_name.items():
            ids[member] = saved.get(name, NO_ENTITY)
        ids.flags.writeable = False
        self._placed = self._placed._replace(ids=ids)

    @collector_paused()
    def _load(self, definitions: Definitions) -> None:
        self._require_no_loop("load")
        if is_map(self.path) and self._legend is None:
            return self._load_map(definitions)
        legend = self._legend if isinstance(self._legend, Legend | None) else read_legend(self._legend)
        draft, drawing = read_level(self.path, definitions, legend)
        self._place(draft)
        self.size, self.unmatched = (drawing.size, drawing.unmatched) if drawing else (None, [])
        if drawing and drawing.unmatched and drawing.legend.other is None:
            first, total = drawing.unmatched[0], sum(each.cells for each in drawing.unmatched)
            where = f"{first.key} at ({first.column}, {first.row})"
            _log.warning(
                "%s: %d pixels match no colour and are left empty, such as %s", draft.source, total, where
            )

    def _place(self, draft: Draft) -> Array:
        batches = self.prefabs._stager(self.world, draft, self._placed and self._placed.ids).batches()
        self._placed = place(self.world, draft.index, batches, self._placed)
        self._placed.ids.flags.writeable = False
        self._names, self._types = Names(draft.index), draft.types
        return self._placed.ids

    def _load_map(self, definitions: Definitions) -> None:
        world, document = self.world, read_map(self.path, self._options)
        vocabulary, grids = self.prefabs._vocabulary(world), self._map.layers if self._map else {}
        drafted = (drafter := MapDrafter(document, definitions, vocabulary, grids)).draft()
        with reading(document.source, None):
            count = len(drafted.draft.names) + sum(len(each.piece) for each in drafted.parts.values())
            world.tables.prepare(frozenset(), count)
        ids = self._place(drafted.draft).tolist()
        for member, name in enumerate(drafted.draft.names):
            if member in drafted.parts and name not in grids:
                replace_parts(world, ids[member], [drafted.parts[member]])
            elif name in grids and name in drafted.layers:  # The game may have changed it since.
                refresh_parts(world, ids[member])
        known = len(self._seen) - len(self._map_files)
        self._map, self._map_files = drafted, document.files
        self._seen = [*self._seen[:known], *map(_stamp, document.files)]
        left, top, right, bottom = (each / document.pixels_per_unit for each in document.bounds)
        self.size, self.bounds = document.size, (left, 0.0 - bottom, right, 0.0 - top)
        self.background, self.properties = document.background, linked(document.properties, drafter.by_key)

    def _require_no_loop(self, action: str) -> None:
        if self.world.is_deferring:
            raise InvalidState(
                f"cannot {action} a level inside a loop over a query; do it when that has ended"
            )

    @property
    def entities(self) -> Array:
        """Those that are still alive, in the order of the file."""
        ids = np.empty(0, np.int64) if self._placed is None else self._placed.ids
        return ids[self.world.is_alive(ids)]

    def of_type(self, name: str) -> Array:
        """The living entities of one type, in the order of the file."""
        if self._placed is None:
            return self.entities
        types: dict[str, int] = {}
        numbers = numbered(self._types, types)
        fits = np.array([folded(each) == folded(name) for each in types], np.bool_)
        ids = self._placed.ids[fits[numbers]]
        return ids[self.world.is_alive(ids)]

    def __getitem__(self, name: str) -> int:
        if self._placed is None or (member := self._names.find(checks.instance("a name", name, str))) is None:
            hint = nearest(name, self._names.index)
            raise Missing(f"{os.fsdecode(self.path)} has no entity {shown(name)}.{hint}")
        return int(self._placed.ids[member])

    def __contains__(self, name: str) -> bool:
        return isinstance(name, str) and self._names.find(name) is not None

    def __len__(self) -> int:
        return len(self.entities)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<level {os.fsdecode(self.path)} of {len(self):,} entities>"

    def reload(self) -> None:
        """Read the files again and apply what changed in them, or raise and change nothing.

        An entity that keeps its name keeps its id and the rest of its state. One that had died comes back.
        """
        self._seen = self._stamps()
        definitions = self.prefabs._read()
        self._load(definitions)
        self.prefabs._adopt(definitions)
        self.error = None

    def unload(self) -> None:
        """Despawn its entities, and stop watching."""
        self.world.despawn(self.entities)
        self._placed, self._names, self._map = None, Names({}), None
        self._stop_watching()

    def watch(self, on_reload: Callable[[Level], object] | None = None, *, seconds: float = 0.15) -> None:
        """Reload at the start of a step when a file has been saved, looking once in so many real `seconds`.

        A mistake is logged and kept in `error`, and the level stays as it was.
        """
        seconds = checks.number("`seconds`", seconds, 0)
        due, last = 0.0, self._seen

        def follow_files() -> None:
            nonlocal due, last
            if (now := time.monotonic()) < due:
                return
            due, before, last = now + seconds, last, self._stamps()
            # An editor empties a file before it writes it, so wait until two looks agree.
            if last == self._seen or last != before:
                return
            try:
                self.reload()
            except SerriedError as error:
                self.error = error
                _log.error("%s", error)
            else:
                if on_reload:
                    on_reload(self)

        self._stop_watching()
        self._watcher = self.world.add_system(follow_files, stage=Stage.FIRST)

    def _stop_watching(self) -> None:
        if self._watcher is not None and self.world.has_system(self._watcher):
            self.world.remove_system(self._watcher)
        self._watcher = None

    def _stamps(self) -> list[Any]:
        legend = [] if isinstance(self._legend, Legend | None) else [self._legend]
        return [_stamp(path) for path in (self.path, *legend, *self.prefabs._files(), *self._map_files)]


def _stamp(path: PathLike) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, TypeError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
