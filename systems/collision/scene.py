"""The collision world as kernels see it: the proxies, the trees over them, and what has yet to be synced."""

from __future__ import annotations

from serried.ecs import Parent
from serried.kernels.linkage import inline
from serried.kernels.primitives import atomic_load, compare_exchange, extend, span_at
from serried.kernels.records import Record, Workspace, pointer, span
from serried.kernels.scalars import i32, i64, u8, u32, u64
from serried.kernels.thread_pool import JobBoard
from serried.systems.collision.broad.bvh import BvhNode, Tree, nodes_of
from serried.systems.collision.broad.traversal import Traversal, TreeQuery
from serried.systems.collision.components import (
    Asleep,
    Body,
    Conveyor,
    Damping,
    Force,
    GravityScale,
    Group,
    Layers,
    Locks,
    OneWay,
    Sensor,
    Surface,
)
from serried.systems.collision.lists import Lists, SparseSet
from serried.systems.collision.proxies import Shapes
from serried.systems.collision.shapes.kinds import SHAPES
from serried.systems.collision.tables import TableLayouts, enabled_of, layout_of, parent_of
from serried.systems.transform.components import Transform, Velocity

# What `CollisionScene.tables` numbers. The kinds of shape follow, in the order of their codes.
_CONTEXT = Velocity, Body, Surface, Layers, Sensor, Group, Parent, Asleep, Locks, Force, GravityScale, Damping
COMPONENTS = Transform, *_CONTEXT, Conveyor, OneWay, *SHAPES
OF_TRANSFORM, OF_VELOCITY, OF_BODY, OF_SURFACE, OF_LAYERS, OF_SENSOR, OF_GROUP = range(7)
OF_PARENT, OF_ASLEEP, OF_LOCKS, OF_FORCE, OF_GRAVITY_SCALE, OF_DAMPING = range(7, 13)
OF_CONVEYOR, OF_ONE_WAY, OF_SHAPES = range(13, 16)
STEERING = 1 << OF_LOCKS | 1 << OF_FORCE | 1 << OF_GRAVITY_SCALE

# An entity's marks.
DIRTY = 1  # Anything about it may have changed.
MOVED = 2  # Only its pose may have.
SUSPECT = 4  # It differs from a column's copy.
TOUCHED = 8  # It has been synced since physics last looked.

# What the bounds of the moving proxies hold.
AT_REST, SWEPT, STALE = range(3)
NO_CULPRIT = (1 << 63) - 1
_ODD = u64(0x9E3779B97F4A7C15)


class CollisionScene(Workspace):
    pool = pointer(JobBoard)
    tables = pointer(TableLayouts)
    shapes = pointer(Shapes)
    still = pointer(Tree)
    moving = pointer(Tree)  # For queries. A step has no use for it.
    movers = pointer(SparseSet)  # The proxies that are `MOVING`.
    followers = pointer(SparseSet)  # Still proxies under an ancestor that moves.
    users = pointer(Lists)  # Proxies, by the number of their asset.
    attached = pointer(Lists)  # By entity index, whatever else has to hear that it has moved.
    assets = span(i64)  # By number: the address of an `AssetShape`; 0; or -1 if one is wanted.
    proxy_count: i64
    first_free: i64
    motion: i64
    version: i64  # It rises whenever a proxy may have changed.
    is_simulated: i64  # Whether anything reads `sums` and `touched`.
    has_spare_assets: i64
    culprit = span(i64)  # One word: the lowest id among the entities with unusable values.
    # By entity index.
    marks = span(u8)
    stamps = span(i64)  # The `version` that last synced it.
    volumes = span(i32)  # The sum of the numbers of the voxels and heightmaps that it holds.
    sums = span(i64)  # Of the signatures of the proxies that it owns.
    # Work in hand. Those that are dirty stay so until a sync has succeeded.
    dirty = span(i64)
    dirty_count: i64
    changed = span(i32)
    changed_count: i64
    described_count: i64  # Of those, the ones that come first have more than a new pose.
    touched = span(i32)  # It may have repeats.
    touched_count = span(i64)


@inline
def blame(scene: CollisionScene, entity: int) -> int:
    """Returns 1, to be counted."""
    lowest = atomic_load(scene.culprit, 0)
    while entity < lowest and not compare_exchange(scene.culprit, 0, lowest, entity):
        lowest = atomic_load(scene.culprit, 0)
    return 1


@inline
def touch(scene: CollisionScene, index: int) -> None:
    """In a driver."""
    if scene.is_simulated and not scene.marks[index] & TOUCHED:
        extend(scene, scene.touched_count[0] + 1, "touched")
        scene.touched[scene.touched_count[0]] = index
        scene.marks[index] |= TOUCHED
        scene.touched_count[0] += 1


@inline
def mixed(state: int, word: int) -> int:
    product = (u64(state) ^ u64(word)) * _ODD
    return i64(product >> u64(29) | product << u64(35))


@inline
def hashed(state: int, address: int, count: int) -> int:
    """Mix in so many words of 32 bits."""
    words = span_at(u32, address, count)
    for at in range(0, count - 1, 2):
        state = mixed(state, i64(words[at]) | i64(words[at + 1]) << 32)
    return mixed(state, i64(words[count - 1]))


@inline
def is_awake_mover(enabled: int) -> bool:
    """Whether physics moves an entity with these components."""
    return enabled & (1 | 1 << OF_VELOCITY | 1 << OF_ASLEEP) == 1 | 1 << OF_VELOCITY


@inline
def is_carried(tables: TableLayouts, index: int) -> bool:
    """Whether physics moves an entity or one of its ancestors."""
    while index >= 0 and not is_awake_mover(enabled_of(tables, index)):
        index = parent_of(tables, index)
    return index >= 0


@inline
def owner_of(tables: TableLayouts, index: int) -> int:
    """The nearest of an entity and its ancestors that has a `Velocity` or a `Group`; else the entity."""
    above = index
    while above >= 0:
        enabled = enabled_of(tables, above)
        if layout_of(tables, above).present >> OF_VELOCITY & 1 or enabled >> OF_GROUP & 1:
            return above
        above = parent_of(tables, above) if above != index or enabled >> OF_PARENT & 1 else -1
    return index


class SceneTraversal(Record):
    """`for proxy in walking(SceneTraversal, scene, tree_query)`: one tree, and then the other."""

    traversal: Traversal
    nodes = span(BvhNode)
    is_last: i64

    @inline
    def start(self, scene: CollisionScene, tree_query: TreeQuery) -> None:
        self.nodes, self.is_last = nodes_of(scene.still), not scene.movers.count
        self.traversal.start(self.nodes, tree_query)

    @inline
    def advance(self, scene: CollisionScene, tree_query: TreeQuery) -> tuple[bool, int]:
        while True:
            is_found, proxy = self.traversal.advance(self.nodes, tree_query)
            if is_found or self.is_last:
                return is_found, proxy
            self.nodes, self.is_last = nodes_of(scene.moving), True
            self.traversal.start(self.nodes, tree_query)
