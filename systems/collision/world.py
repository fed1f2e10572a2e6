"""The collision world: an index over the tables that is kept from step to step. They stay the truth."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from serried.ecs import World, entity_name
from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.plugin import INDEX_MASK, Field, Schema, Table, Written, schema_of
from serried.kernels.records import Array
from serried.systems.collision.assets import ShapeAssets
from serried.systems.collision.broad.bvh import new_tree
from serried.systems.collision.components import Asleep, Body, Damping, Force, GravityScale, Locks
from serried.systems.collision.diagnosis import fault_among
from serried.systems.collision.geometry.convex import HALF_SPACE
from serried.systems.collision.lists import Lists, SparseSet
from serried.systems.collision.placing import place_movers
from serried.systems.collision.proxies import DYNAMIC, FREE, KIND_MASK, SHAPELESS, Shapes
from serried.systems.collision.scene import (
    AT_REST,
    COMPONENTS,
    DIRTY,
    MOVED,
    NO_CULPRIT,
    OF_TRANSFORM,
    STALE,
    SWEPT,
    CollisionScene,
)
from serried.systems.collision.shapes.kinds import KINDS, SHAPES
from serried.systems.collision.sync import (
    NEEDS_ASSETS,
    SYNCED,
    Noted,
    Shadow,
    build_trees,
    compare_column,
    mark_dirty,
    sync,
)
from serried.systems.collision.tables import TableLayouts
from serried.systems.transform.components import Transform, Velocity

WORTH_SORTING = 16  # Sorting a tree costs about as much as this many searches of an unsorted one.
_SCHEMAS = tuple(map(schema_of, COMPONENTS))
_POSE = _SCHEMAS[OF_TRANSFORM].fields[:2]
# A step reads these afresh for all that it moves.
_READ_EACH_STEP = {
    *_POSE,
    *(f for each in (Velocity, Body, Locks, Force, GravityScale, Damping) for f in schema_of(each).fields),
}
_MOTION = frozenset(map(schema_of, (Transform, Velocity)))
_NO_INDICES = np.zeros(0, np.int64)
_MOVED = (*schema_of(Transform).fields[:2], *schema_of(Velocity).fields)


class CollisionWorld:
    """A resource that the step, the queries and the characters share. `sync` costs what has changed."""

    def __init__(self, world: World) -> None:
        self._world, self._tables, thread_pool = weakref.proxy(world), world.tables, world.thread_pool
        self._asset_table = world.assets
        self.scene = CollisionScene(
            pool=thread_pool.pool,
            tables=TableLayouts(),
            shapes=Shapes(owned=Lists()),
            users=Lists(),
            attached=Lists(),
            first_free=-1,
        )
        self.scene.update(
            still=new_tree(thread_pool, True),
            moving=new_tree(thread_pool, True),
            movers=SparseSet(),
            followers=SparseSet(),
        )
        self.scene.update(culprit=np.array([NO_CULPRIT]), touched_count=np.zeros(1, np.int64))
        self.watch, self.assets = self._tables.watch(_SCHEMAS), ShapeAssets()
        self.borrowers: set[weakref.ref[Any]] = set()  # They need it to hold still.
        self.is_in_step = False  # Between the phases of physics, when nothing else may change it.
        self._original: CollisionWorld | None = None  # If this is a copy.
        self._aside: CollisionWorld | None = None
        self._noted, self._shadows = Noted(), dict[tuple[Table, Field], Shadow]()
        self._table_count = self._searches = self._steps = 0
        self._follows_all = False  # Whether the pose of an entity with no shape can matter.

    @classmethod
    def of(cls, world: World) -> CollisionWorld:
        if not world.has_resource(cls):
            world.set_resource(cls(world))
        return world.resource(cls)

    def simulate(self, schemas: frozenset[Schema]) -> None:
        """From now on keep what physics needs, and tell it of changes to these components too."""
        self.release_borrowers()
        self.watch, self.assets = self._tables.watch(schemas.union(_SCHEMAS)), ShapeAssets()
        self.scene.is_simulated, self.scene.assets[:] = True, 0

    def copy(self) -> CollisionWorld:
        """It goes its own way, and syncs from the same tables."""
        twin = object.__new__(CollisionWorld)
        vars(twin).update(
            vars(self), scene=self.scene.copy(), watch=self.watch.copy(), _noted=Noted(), _shadows={}
        )
        vars(twin).update(borrowers=set(), is_in_step=False, _aside=None, _table_count=0)
        twin.assets, twin._original = self.assets.copy(), self._original or weakref.proxy(self)
        twin.scene.update(
            is_simulated=False, motion=STALE if self.scene.motion == SWEPT else self.scene.motion
        )
        return twin

    def release_borrowers(self) -> None:
        """Before anything changes."""
        for reference in list(self.borrowers):
            if (borrower := reference()) is not None:
                borrower._keep(self.copy())
        self.borrowers.clear()

    def note_step(self, moving: Sequence[Table]) -> None:
        """Physics has moved things. Its own watch need not hear of that."""
        self.scene.motion, self._steps = STALE, self._steps + 1
        self.watch.report(moving, _MOVED)

    def is_current(self) -> bool:
        """As far as the tables' writers have told."""
        is_quiet = self.watch.is_quiet() and self._table_count == len(self._tables.all)
        return is_quiet and not self.scene.dirty_count and self.assets.are_current(self._asset_table)

    def look_at_tables(self) -> None:
        """Make room for every entity, and find every table."""
        scene, shapes, tables = self.scene, self.scene.shapes, self._tables
        scene.tables.look_at(tables, _SCHEMAS)
        if len(scene.sums) < (limit := self._world.index_limit):
            for lists in shapes.owned, scene.attached:
                lists.fit(limit)
            shapes.extend(limit, "first", blank=-1)
            shapes.extend(limit, "arms", blank=SHAPELESS)
            scene.extend(limit, "marks", "stamps", "volumes", "sums", blank=0)

    def sync(self) -> None:
        """Catch up with the tables, apart from the poses of moving proxies.

        It raises for an unusable value.
        """
        scene, tables = self.scene, self._tables
        if self.is_current() and not (scene.motion == STALE and scene.followers.count):
            return
        if self.borrowers:
            self.release_borrowers()
        self.look_at_tables()
        if (partition := tables.partition).worlds != scene.shapes.worlds:
            scene.shapes.first_in_worlds, scene.shapes.world_size, scene.shapes.worlds = partition
            scene.still.is_valid = scene.moving.is_valid = False
        if (written := self.watch.take()) is not None:
            try:
                self._mark(written)
            except BaseException:
                self.watch.put_back(written)
                raise
        if len(holders := self.assets.refresh(scene, self._asset_table)):
            self._mark(Written(False, holders, []))
        while (outcome := sync(scene)) == NEEDS_ASSETS and scene.culprit[0] == NO_CULPRIT:
            self.assets.load_wanted(scene, self._world)
        if outcome != SYNCED:
            raise self.fault()
        if scene.has_spare_assets:
            self.assets.drop_unused(scene, keeps_volumes=bool(scene.is_simulated))
        self._table_count = len(tables.all)

    def look_again(self, indices: Array) -> None:
        """Have the next sync treat these entities as written."""
        self.watch.put_back(Written(False, indices, []))

    def _mark(self, written: Written) -> None:
        scene, tables = self.scene, self._tables
        if written.everything or len(written.indices):
            self._noted.indices = written.indices
            mark_dirty(scene, self._noted, end=len(scene.sums) * written.everything)
        if self._follows_all != (follows_all := tables.has_hierarchy or self.watch.all_despawns):
            self._follows_all, self._shadows = follows_all, {}
        are_disabled = not _MOTION.isdisjoint(tables.disabled)
        # Poses come last, since a move that is placed at once voids the other copies of its row.
        for table, field in sorted(written.columns, key=lambda each: each[1] in _POSE):
            kinds = table.by_class
            if Velocity in kinds and field in _POSE:
                scene.motion = STALE
            if Velocity in kinds and Asleep not in kinds and field in _READ_EACH_STEP and not are_disabled:
                continue
            if follows_all or Asleep in kinds or not kinds.keys().isdisjoint(SHAPES):
                if (shadow := self._shadows.get((table, field))) is None:
                    place = {
                        "column_table": table.column_table,
                        "position": table.positions[field],
                        "size": field.type.size,
                    }
                    shadow = self._shadows[table, field] = Shadow(
                        mark=MOVED if field in _POSE else DIRTY, **place
                    )
                compare_column(scene, shadow)

    def fault(self) -> SerriedError:
        """The error for the entity that a kernel has blamed."""
        scene, shapes = self.scene, self.scene.shapes
        entity, scene.culprit[0] = int(scene.culprit[0]), NO_CULPRIT
        records = shapes.records[: shapes.count][
            (shapes.holders[: shapes.count] == entity) & (shapes.traits[: shapes.count] != FREE)
        ]
        for shape in records[records["flags"] & DYNAMIC != 0]:
            if (kind := KINDS[shape["key"] & KIND_MASK]).form >= HALF_SPACE:
                return InvalidValue(
                    f"entity {entity_name(entity)}: a {kind.component.__name__} cannot be part of a "
                    "dynamic body; use a Hull, or a group of convex shapes such as sr.convex_parts gives"
                )
            if (
                shapes.worlds
                and not 0
                <= (shape["entity"] & INDEX_MASK) - shapes.first_in_worlds
                < shapes.world_size * shapes.worlds
            ):
                return InvalidValue(
                    f"entity {entity_name(shape['entity'])} has a Body and is in none of the Worlds, so "
                    "all of them would push it. Put it in the template, or make it with worlds.spawn()"
                )
        return fault_among(self._world, np.array([entity]))

    def at_rest(self) -> CollisionWorld:
        """This one or, amid a step, a stand-in, with every proxy where the tables have it now."""
        if self.scene.motion == AT_REST and not (self.is_in_step or self._original) and self.is_current():
            return self
        if self.is_in_step:
            if self.scene.motion == SWEPT and self.is_current():
                return self
            self._aside = self._aside or self.copy()
            return self._aside.at_rest()
        if self._original is not None and self._steps != self._original._steps:
            self.scene.motion, self._steps = STALE, self._original._steps
        self.sync()
        if self.scene.motion != AT_REST:
            if self.borrowers:
                self.release_borrowers()
            if place_movers(self.scene, begin=AT_REST) >> 32:
                raise self.fault()
        return self

    def prepare_trees(self, searches: int) -> CollisionScene:
        """For so many more searches. A tree is sorted once there have been enough to pay for that."""
        scene = self.scene
        still, moving = scene.still, scene.moving
        if not (still.is_valid and moving.is_valid):
            self._searches = 0
        elif still.is_sorted and moving.is_sorted:
            return scene
        self._searches += searches
        build_trees(scene, begin=self._searches >= WORTH_SORTING)
        return scene
