"""A world's instances, kept from frame to frame and gathered again where the tables were written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.ecs.plugin import INDEX_MASK, Table, schema_of
from serried.kernels.primitives import LANES
from serried.kernels.records import Array
from serried.render.components import Visual
from serried.render.scene.changes import Changes
from serried.render.scene.instances import (
    HIDDEN,
    LIMITED,
    OFF_CENTRE,
    PAGE,
    UNKNOWN_LOOK,
    DrawRows,
    Instances,
    gather_solids,
    gather_sprites,
    move_instances,
)
from serried.render.scene.looks import Looks
from serried.render.scene.shape_looks import Columns
from serried.render.scene.sources import SOLIDS, loose_sources, loose_test, placement, sources_in
from serried.render.sprites import Sprite
from serried.render.voxels.scenery import TerrainInstances
from serried.systems.collision.diagnosis import fault_among
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import Interpolation
from serried.systems.transform.past import Past

_GRAIN = 16 * PAGE
_GAP = 8  # Clean pages that are worth uploading to save a call.
_BY_INSTANCE = "spots", "forms", "style", "entity", "sprite_order", "layers", "max_distance", *"xyz", "radius"
_POSITION = schema_of(Transform).by_name["position"]


class _Source:
    """A range of instances, with room to grow, that shows some rows."""

    def __init__(self) -> None:
        self.rows, self.first, self.count, self.room = DrawRows(), 0, 0, 0
        self.looks: set[int] = set()
        self.is_blended = False  # Whether its poses are already those of the moment that is drawn.
        self.follows_positions = False  # Whether each instance is just where its row's position says.


class _ShownTable:
    def __init__(self) -> None:
        self.version = -1
        self.placed: Columns | None = None
        self.sources: dict[Any, _Source] = {}


class RenderScene:
    def __init__(self, world: World, watched: Iterable[type] = ()) -> None:
        world.register(Visual, Sprite)
        self.world, self.looks, self.scenery = world, Looks(world), TerrainInstances(world)
        self.changes = Changes(world, (Visual, Sprite, *SOLIDS, *watched))
        self.between, self._no_past = Interpolation.of(world), Past()
        self._find_tables = world.tables.matching(lambda t: Visual in t.by_class or Sprite in t.by_class)
        self._may_have_loose = loose_test(world, self.scenery)
        self.version = 0  # It rises when any instance may have changed.
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.instances, self._mark = Instances(count=0), 0
        self._found: Sequence[Table] | None = None
        self._tables: dict[Table, _ShownTable] = {}
        self._loose: dict[Any, _Source] = {}
        self._has_new_looks = True
        self.count = 0  # Of the instances in use. `instances.count` includes the room between sources.
        self._grow(0)

    def _sources(self) -> list[_Source]:
        return [*self._loose.values(), *(s for each in self._tables.values() for s in each.sources.values())]

    def update(self) -> None:
        try:
            self.changes.update()
            if self.changes.latest >= self._mark:
                self._update_tables()
            self._mark = self.changes.mark
            if self._loose or self._may_have_loose():
                self._replace(
                    self._loose, dict(enumerate(loose_sources(self.world, self.looks.lines, self.scenery))), 0
                )
            if self._has_new_looks:
                self._has_new_looks = False
                self.looks.keep(set().union(*(each.looks for each in self._sources())))
            if changed := self.looks.refresh():
                self._regather(changed)
        except BaseException:
            self._start_afresh()  # Half of it may be done.
            raise

    def _regather(self, looks: set[int]) -> None:
        for table, shown in self._tables.items():
            if any(looks & each.looks for each in shown.sources.values()):
                self._update_table(table, shown, 0)
        for source in self._loose.values():
            self._gather(source, 0)

    def _update_tables(self) -> None:
        changes, mark = self.changes, self._mark
        if (found := self._find_tables()) is not self._found:
            for table in self._tables.keys() - set(found):
                self._replace(self._tables.pop(table).sources, {}, 0)
            self._found, self._tables = found, {t: self._tables.get(t) or _ShownTable() for t in found}
        for table, shown in self._tables.items():
            are_all_stale = changes.of_all_rows(table) >= mark
            if table.version != shown.version or changes.of_some_rows(table) >= mark:
                self._update_table(table, shown, 0 if are_all_stale else mark)
            elif are_all_stale:
                is_only_moved = max(changes.everything, changes.columns.get(table, 0)) < mark
                if is_only_moved and all(each.follows_positions for each in shown.sources.values()):
                    self._move(shown)
                else:
                    self._update_table(table, shown, 0)

    def _update_table(self, table: Table, shown: _ShownTable, mark: int) -> None:
        """With a `mark` of 0, every row is gathered."""
        self.changes.make_room()
        earlier, stale = shown.placed if mark and shown.version == table.version else None, None
        if earlier and earlier["is_blended"]:
            stale = np.flatnonzero(self.changes.stamps.entities.take(table.ids & INDEX_MASK) >= mark)
        shown.placed, shown.version = placement(self.world, table, earlier, stale), table.version
        self._replace(shown.sources, sources_in(self.world, table, shown.placed), mark)
        for source in shown.sources.values():
            source.follows_positions &= source.rows.position is table.expose(_POSITION)

    def _move(self, shown: _ShownTable) -> None:
        self.version += 1
        for source in shown.sources.values():
            structs = source.rows, self.between.past(self.world), self.instances
            if self.world.thread_pool.run(move_instances, *structs, end=source.count, grain=_GRAIN):
                raise fault_among(self.world, source.rows.entity)

    def _replace(self, sources: dict[Any, _Source], found: dict[Any, Columns], mark: int) -> None:
        for key in sources.keys() - found.keys():
            self._resize(sources.pop(key), 0)
            self.version, self._has_new_looks = self.version + 1, True
        for key, columns in found.items():
            source = sources.get(key) or sources.setdefault(key, _Source())
            self._resize(source, len(columns["entity"]))
            source.rows.update(**{name: each for name, each in columns.items() if name in DrawRows.kinds})
            source.is_blended = columns["is_blended"]
            self._gather(source, mark)

    def _resize(self, source: _Source, count: int) -> None:
        if count < source.count:
            self._clear(source.first + count, source.first + source.count)
        elif count > source.room:
            self._clear(source.first, source.first + source.count)
            self.count, source.count, source.room = self.count - source.count, 0, 0
            room = -(-(count + count // 8) // LANES) * LANES
            if self.instances.count > 2 * self.count + PAGE:
                self._close_gaps()
            source.first, source.room = self.instances.count, room
            self._grow(source.first + room)
        self.count, source.count = self.count + count - source.count, count

    def _clear(self, start: int, stop: int) -> None:
        instances = self.instances
        instances.radius[start:stop], instances.entity[start:stop] = HIDDEN, NO_ENTITY
        instances.sprite_order[start:stop] = 0

    def _close_gaps(self) -> None:
        instances, first = self.instances, 0
        for source in sorted(self._sources(), key=lambda each: each.first):
            for array in (getattr(instances, name) for name in _BY_INSTANCE):
                array[first : first + source.count] = array[source.first : source.first + source.count]
            source.first = source.rows.first = first
            source.room = -(-source.count // LANES) * LANES
            self._clear(first + source.count, first := first + source.room)
        instances.count = first
        instances.dirty_spots[:] = instances.dirty_forms[:] = 1

    def _grow(self, count: int) -> None:
        instances, start = self.instances, self.instances.count
        if len(instances.spots) < count + LANES:
            instances.extend(count + LANES, *_BY_INSTANCE)
            pages = len(instances.spots) // PAGE + 1
            instances.dirty_spots, instances.dirty_forms = np.ones((2, pages), np.uint8)
        instances.count = count
        self._clear(start, count + LANES)

    def _gather(self, source: _Source, mark: int) -> None:
        rows, job = source.rows, gather_sprites if len(source.rows.frame) else gather_solids
        rows.update(first=source.first, mark=mark, stamps=self.changes.stamps.entities)
        past = self._no_past if source.is_blended else self.between.past(self.world)
        while True:
            (table := self.looks.table).used[:] = 0
            tally = self.world.thread_pool.run(
                job, rows, past, table, self.instances, end=source.count, grain=_GRAIN
            )
            if tally % UNKNOWN_LOOK:
                raise fault_among(self.world, rows.entity)
            if not tally % OFF_CENTRE:
                break
            self.looks.add(_looks_in(rows))
            self._has_new_looks = True
        source.follows_positions = not tally and (not mark or source.follows_positions or not source.looks)
        if source.looks != (used := set(table.used.nonzero()[0].tolist())):
            source.looks, self._has_new_looks = used, True
        self.version += 1

    def take_changes(self, dirty: Array) -> list[tuple[int, int]]:
        """The ranges of instances whose pages are flagged, which they then no longer are."""
        flags, ranges = dirty[: -(-self.instances.count // PAGE)].tobytes(), []
        start = flags.find(1)
        while start >= 0:
            gap = flags.find(bytes(_GAP), start)
            stop = flags.rfind(1) + 1 if gap < 0 else gap
            # The rest of the last page may hold records that were never sent, so all of it goes.
            ranges.append((start * PAGE, stop * PAGE))
            dirty[start:stop], start = 0, flags.find(1, stop)
        return ranges

    def bounds(self, more: Iterable[tuple[Array, Array]] = ()) -> tuple[Array, float]:
        """The centre and radius of a sphere around all that is shown, and around `more` centres and radii."""
        instances, count = self.instances, self.instances.count
        is_unlimited = instances.style[:count] & LIMITED == 0
        shown = (instances.radius[:count] >= 0) & (is_unlimited | (instances.layers[:count] != 0))
        centres = np.array([axis[:count][shown] for axis in (instances.x, instances.y, instances.z)], float)
        radii = instances.radius[:count][shown]
        for other_centres, other_radii in more:
            centres, radii = np.hstack([centres, other_centres.T]), np.append(radii, other_radii)
        if not len(radii):
            return np.zeros(3), 1.0
        middle = ((centres - radii).min(axis=1) + (centres + radii).max(axis=1)) / 2
        radius = float((np.linalg.norm(centres.T - middle, axis=1) + radii).max())
        return middle, max(radius, 1e-6, 1e-6 * float(np.abs(middle).max()))  # As far as float32 can tell.


def _looks_in(rows: DrawRows) -> set[tuple[int, int]]:
    geometry = rows.shape if len(rows.shape) else rows.model
    geometry, material, model, hidden = np.broadcast_arrays(geometry, rows.material, rows.model, rows.hidden)
    is_drawn = (model == 0) & (geometry != 0) if rows.only_bare else (geometry != 0) | bool(len(rows.frame))
    pairs = np.column_stack([geometry, material])[is_drawn & (hidden == 0)]
    pairs = np.unique(pairs.view(np.int64)).view(np.int32)
    return set(zip(pairs[::2].tolist(), pairs[1::2].tolist(), strict=True))
