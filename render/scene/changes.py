"""Which entities may look different from how an earlier frame drew them.

What is written gets a stamp, as do its descendants. A reader keeps the `mark` of the frame in which it last
looked, and whatever has a stamp at least as high is stale. While frames are drawn between steps, a stamp
stays that high until the step after, since the entity is still on its way from its earlier pose.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from serried.ecs import NO_ENTITY, Parent, World
from serried.ecs.plugin import INDEX_MASK, EntityLocations, Links, Table, schema_of
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i64
from serried.render.components import Visibility
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import Interpolation

_POSITION = schema_of(Transform).by_name["position"]


class Stamps(KernelArguments):
    now: i64
    entities = span(i64)  # By index.
    tables = span(i64)  # The highest among a table's entities.
    written = span(i64)  # Ids or indices, for a call.
    only_descendants: i64


@inline
def _stamp_one(places: EntityLocations, stamps: Stamps, index: int) -> bool:
    """Returns whether it is newly stamped. If not, its descendants have been seen to."""
    is_new = stamps.entities[index] != stamps.now
    stamps.entities[index] = stamps.tables[places.table[index]] = stamps.now
    return is_new


@kernel
def _stamp(places: EntityLocations, links: Links, stamps: Stamps, begin: int, end: int) -> None:
    for at in range(begin, end):
        root = stamps.written[at] & INDEX_MASK
        if root >= len(stamps.entities) or places.live[root] == NO_ENTITY:
            continue
        if not stamps.only_descendants:
            _stamp_one(places, stamps, root)
        index = i64(links.first_child[root]) if root < len(links.first_child) else -1
        while index >= 0:
            if _stamp_one(places, stamps, index) and links.first_child[index] >= 0:
                index = i64(links.first_child[index])
                continue
            while index != root and links.next_sibling[index] < 0:
                index = i64(links.parent[index])
            index = -1 if index == root else i64(links.next_sibling[index])


class Changes:
    def __init__(self, world: World, classes: Iterable[type]) -> None:
        self._world, self._tables, self._between = world, world.tables, Interpolation.of(world)
        self._watch = world.tables.watch(map(schema_of, (Transform, Parent, Visibility, *classes)))
        self._watch.follow_moves()  # Or one would leave its table's stamp behind.
        self.stamps, self._now, self._remembered = Stamps(now=0), 0, -1
        self.mark = 0
        self.rearranged = 0  # It rises whenever an entity may have been given another parent.
        self.latest = self.everything = 0  # The highest stamp of all, and the one that all entities have.
        self.latest_by_row = 0  # Below this, no row has come or gone.
        # By table: the stamp that all its rows have, and the one that they have for their positions alone.
        self.columns: dict[Table, int] = {}
        self.positions: dict[Table, int] = {}

    def update(self) -> None:
        """Once for each frame."""
        remembered = self._between.count if self._between.is_active(self._world) else -1
        self._now += remembered < 0 or remembered != self._remembered
        self._remembered, self.mark = remembered, self._now + (remembered < 0)
        for indices in self._between.settling(self._world):
            self.latest = self.latest_by_row = self._now
            self._stamp(indices, only_descendants=False)
        if (written := self._watch.take()) is None:
            return
        now = self._now
        self.latest = now
        for table, field in written.columns:
            (self.positions if field is _POSITION else self.columns)[table] = now
        if written.everything or len(written.indices):
            self.rearranged, self.latest_by_row = self.rearranged + 1, now
            self.everything = now if written.everything else self.everything
            self._stamp(written.indices, only_descendants=False)
        for table in {table for table, _ in written.columns} if self._tables.has_hierarchy else ():
            self._stamp(table.ids, only_descendants=True)

    def _stamp(self, ids: Array, only_descendants: bool) -> None:
        self.make_room()
        self.stamps.update(now=self._now, written=ids, only_descendants=only_descendants)
        _stamp(self._tables.locations, self._tables.links, self.stamps, end=len(ids))

    def make_room(self) -> None:
        stamps, entities, tables = self.stamps, self._world.index_limit, len(self._tables.all)
        if len(stamps.entities) < entities or len(stamps.tables) < tables:
            stamps.extend(entities, "entities", blank=0)
            stamps.extend(tables, "tables", blank=0)

    def of_all_rows(self, table: Table) -> int:
        return max(self.everything, self.columns.get(table, 0), self.positions.get(table, 0))

    def of_some_rows(self, table: Table) -> int:
        stamps = self.stamps.tables
        return stamps.item(table.number) if table.number < len(stamps) else 0


class Follower:
    """Tells whether anything has happened to the entities that have any of some components."""

    def __init__(self, world: World, changes: Changes, *classes: type) -> None:
        schemas = frozenset(map(schema_of, classes))
        self._changes, self._mark = changes, 0
        self._find = world.tables.matching(lambda table: not schemas.isdisjoint(table.schemas))
        self._versions: Any = None
        self.tables: Sequence[Table] = ()

    def is_stale(self) -> bool:
        """Since the last `settle`."""
        changes, mark = self._changes, self._mark
        if changes.latest < mark:
            return False
        if changes.latest_by_row >= mark and self.tables is not self._find():
            return True
        for table, version in zip(self.tables, self._versions, strict=True):
            if (
                table.version != version
                or max(changes.of_all_rows(table), changes.of_some_rows(table)) >= mark
            ):
                return True
        self._mark = changes.mark
        return False

    def settle(self) -> None:
        self.tables, self._mark = self._find(), self._changes.mark
        self._versions = [table.version for table in self.tables]
