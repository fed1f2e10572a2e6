"""Bringing the proxies and the trees up to date with what has been written."""

from __future__ import annotations

from typing import Any

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK, column_at, row_count
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import host_function, inline
from serried.kernels.primitives import (
    address_in,
    clear_record,
    extend,
    lowest_bit,
    reserve,
    run,
    span_at,
    walking,
)
from serried.kernels.records import WORKSPACES, KernelArguments, Workspace, span
from serried.kernels.scalars import i32, i64, u8, u32
from serried.systems.collision.broad.bvh import Tree, build_tree, remove_leaf, update_leaf
from serried.systems.collision.broad.pair_search import fill_tree
from serried.systems.collision.broad.sorting import sort_words
from serried.systems.collision.geometry.convex import ZERO
from serried.systems.collision.lists import Nodes, link, set_listed, unlink
from serried.systems.collision.placing import classify, describe_proxy, move_proxy, place_proxy
from serried.systems.collision.proxies import (
    ASLEEP,
    BOX,
    CHILD,
    DYNAMIC,
    FINISHED,
    FREE,
    HAS_BODY,
    KIND_BITS,
    KIND_MASK,
    KINEMATIC,
    MOVING,
    SENSOR,
    SHAPE_FLAGS,
    SHAPELESS,
    SPHERE,
    STEERED,
    STILL,
    WEIGHED,
    Shapes,
    bounding_box,
)
from serried.systems.collision.scene import (
    DIRTY,
    MOVED,
    OF_ASLEEP,
    OF_BODY,
    OF_PARENT,
    OF_SENSOR,
    OF_SHAPES,
    OF_TRANSFORM,
    OF_VELOCITY,
    STALE,
    STEERING,
    SUSPECT,
    TOUCHED,
    CollisionScene,
    blame,
    is_carried,
    owner_of,
    touch,
)
from serried.systems.collision.shapes.kinds import WITH_ASSETS, WITH_VOLUMES
from serried.systems.collision.tables import TableLayouts, column, enabled_of, layout_of, value_of

SYNCED, NEEDS_ASSETS, UNUSABLE = range(3)


class Shadow(Workspace):
    """A copy of one column, with which to find the rows that a write in bulk has changed."""

    column_table: i64  # The table's column table, and the column's place in it.
    position: i64
    size: i64  # Of a cell, in bytes.
    mark: i64  # What a change calls for.
    version: i64  # The scene's, when it was taken.
    count: i64
    ids = span(i64)
    cells = span(u8)


class Noted(KernelArguments):
    indices = span(i64)


@inline
def _has_children(tables: TableLayouts, index: int) -> bool:
    return index < len(tables.links.first_child) and tables.links.first_child[index] >= 0


@inline
def _mark(scene: CollisionScene, index: int, mark: int) -> None:
    if not scene.marks[index] & (DIRTY | MOVED):
        extend(scene, scene.dirty_count + 1, "dirty")
        scene.dirty[scene.dirty_count] = index
        scene.dirty_count += 1
    scene.marks[index] |= mark


@inline
def _copy_changed(kind: Any, new: int, old: int, count: int) -> bool:
    news, olds, differs = span_at(kind, new, count), span_at(kind, old, count), False
    for at in range(count):
        differs, olds[at] = differs | (news[at] != olds[at]), news[at]
    return differs


@inline
def _place_at_once(scene: CollisionScene, index: int) -> bool:
    """While no tree and no step has to hear of it, a move needs none of the serial passes of a sync."""
    if scene.marks[index] & DIRTY or _has_children(scene.tables, index):
        return False
    proxy, scene.stamps[index] = i64(scene.shapes.first[index]), scene.version + 1
    while proxy >= 0 and move_proxy(scene, proxy):
        proxy = i64(scene.shapes.siblings[proxy])
    return proxy < 0


@kernel
def _compare(scene: CollisionScene, shadow: Shadow, begin: int, end: int) -> int:
    """A row's copy is void if its entity has been synced for another reason since.

    Returns how many differ.
    """
    ids, cells, size, found = (
        column(i64, shadow.column_table, 0),
        column_at(shadow.column_table, shadow.position),
        shadow.size,
        0,
    )
    is_unheard = not (scene.is_simulated or scene.still.is_valid or scene.moving.is_valid)
    for row in range(begin, end):
        index, new, old = ids[row] & INDEX_MASK, cells + row * size, address_in(shadow.cells, row * size)
        differs = _copy_changed(u8, new, old, size) if size & 3 else _copy_changed(u32, new, old, size >> 2)
        if (
            differs
            or row >= shadow.count
            or shadow.ids[row] != ids[row]
            or scene.stamps[index] > shadow.version
        ):
            shadow.ids[row] = ids[row]
            if is_unheard and shadow.mark == MOVED and _place_at_once(scene, index):
                continue
            is_heeded = (
                shadow.mark == DIRTY or scene.shapes.first[index] >= 0 or scene.attached.heads[index] >= 0
            )
            if is_heeded or _has_children(scene.tables, index):
                scene.marks[index], found = scene.marks[index] | SUSPECT, found + 1
    return found


@driver
def compare_column(scene: CollisionScene, shadow: Shadow, begin: int, end: int) -> None:
    """Mark the entities whose cells have changed."""
    count = row_count(shadow.column_table)
    extend(shadow, count, "ids")
    extend(shadow, count * shadow.size, "cells")
    found = run(scene.pool, _compare, scene, shadow, end=count, grain=8192)
    shadow.count, shadow.version = count, scene.version + 1
    for row in range(count if found else 0):
        index = shadow.ids[row] & INDEX_MASK
        if scene.marks[index] & SUSPECT:
            scene.marks[index] ^= SUSPECT
            _mark(scene, index, shadow.mark)


@driver
def mark_dirty(scene: CollisionScene, noted: Noted, begin: int, everything: int) -> None:
    """The noted entities, and all the indices below `everything`."""
    for at in range(everything + len(noted.indices)):
        _mark(scene, at if at < everything else noted.indices[at - everything], DIRTY)


@inline
def _shapes_of(enabled: int) -> int:
    return enabled >> OF_SHAPES if enabled >> OF_TRANSFORM & 1 else 0


@inline
def _lacks_assets(scene: CollisionScene, index: int) -> bool:
    kinds, lacks = _shapes_of(enabled_of(scene.tables, index)) & WITH_ASSETS, False
    while kinds:
        number, kinds = (
            value_of(i32, scene.tables, index, OF_SHAPES + lowest_bit(kinds), 0),
            kinds & kinds - 1,
        )
        if not 0 <= number < len(scene.assets):
            lacks = blame(scene, scene.tables.places.live[index]) > 0
        elif number and scene.assets[number] <= 0:
            scene.assets[number], lacks = -1, True
    return lacks


@inline
def _reclassify(shapes: Shapes, owner: int) -> None:
    """Its own shapes, now that it has one part more or less."""
    proxy = shapes.first[owner]
    if shapes.owned.heads[owner] < 0:
        shapes.arms[owner] = SHAPELESS
    while proxy >= 0:
        if shapes.owned.keys[proxy] == owner:
            classify(shapes, proxy)
        proxy = shapes.siblings[proxy]


@driver
def _set_owner(scene: CollisionScene, proxy: int, entity: int) -> None:
    """Or take it from its owner, given zero."""
    shapes, owned, shape, before = scene.shapes, scene.shapes.owned, scene.shapes.records[proxy], -1
    if owned.keys[proxy] >= 0:
        old = i64(owned.keys[proxy])
        scene.sums[old], shapes.signatures[proxy] = scene.sums[old] - shapes.signatures[proxy], 0
        unlink(owned, proxy)
        touch(scene, old)
        _reclassify(shapes, old)
    if entity:
        owner, shape.entity = entity & INDEX_MASK, entity
        for other in walking(Nodes, owned, owner):
            if not shape.flags & WEIGHED or shapes.records[other].key < shape.key:
                break
            before = other
        link(owned, owner, proxy, before)
        _reclassify(shapes, owner)


@inline
def _set_asset(scene: CollisionScene, proxy: int, number: int) -> None:
    users, old = scene.users, scene.users.keys[proxy]
    if old != number:
        unlink(users, proxy)
        scene.has_spare_assets |= old > 0 and users.heads[old] < 0
        if number >= 0:
            link(users, number, proxy)
        if WITH_VOLUMES >> (scene.shapes.records[proxy].key & KIND_MASK) & 1:
            scene.volumes[scene.shapes.holders[proxy] & INDEX_MASK] += max(number, 0) - max(old, 0)


@inline
def _tree_of(scene: CollisionScene, flags: int) -> Tree:
    return scene.moving if flags & MOVING else scene.still


@driver
def _remove(scene: CollisionScene, proxy: int, unused: int) -> None:
    """Its holder no longer lists it."""
    shapes = scene.shapes
    _set_owner(scene, begin=proxy, end=0)
    _set_asset(scene, proxy, -1)
    remove_leaf(shapes, _tree_of(scene, shapes.records[proxy].flags), proxy)
    set_listed(scene.movers, proxy, False)
    set_listed(scene.followers, proxy, False)
    shapes.traits[proxy], shapes.siblings[proxy] = FREE, scene.first_free
    scene.first_free, scene.proxy_count = proxy, scene.proxy_count - 1


@driver
def _add(scene: CollisionScene, entity: int, kind: int) -> int:
    """Returns the proxy."""
    shapes, proxy = scene.shapes, scene.first_free
    if proxy < 0:
        proxy = shapes.count
        if proxy >= len(shapes.records):
            _make_room(scene, end=proxy + scene.dirty_count)
        shapes.count += 1
    else:
        scene.first_free = shapes.siblings[proxy]
    shape, scene.proxy_count = shapes.records[proxy], scene.proxy_count + 1
    clear_record(shape)
    shape.key, shapes.holders[proxy], shapes.signatures[proxy] = (
        (entity & INDEX_MASK) << KIND_BITS | kind,
        entity,
        0,
    )
    shapes.leaves[proxy] = shapes.owned.keys[proxy] = scene.users.keys[proxy] = -1
    return proxy


@host_function
def _make_room(scene: int, begin: int, count: int) -> None:
    """For so many proxies. It copies only what is in use, since to copy the rest would give it memory."""
    owner = WORKSPACES[scene]
    shapes, kinds = owner.shapes, owner.shapes.records["flags"][: owner.shapes.count] & KIND_MASK
    for lists in shapes.owned, owner.users:
        lists.extend(count, "keys", "next", "previous")
    shapes.extend(count, "bounds", "traits", "holders", "siblings", "offsets", "signatures", "leaves")
    uses = {"boxes": kinds > SPHERE, "moments": kinds > SPHERE, "details": kinds > BOX}
    uses["finishes"] = shapes.records["flags"][: shapes.count] & FINISHED
    for name, is_used in uses.items():
        (shapes.extend if is_used.any() else shapes.reserve)(len(shapes.bounds), name)
    shapes.reserve(len(shapes.bounds), "spins", "pivots")
    shapes.extend(count, "records")  # Last, since its length stands for all.


@inline
def _role(tables: TableLayouts, index: int, owner: int) -> int:
    """The flags that come from an entity and its owner."""
    own, owners = enabled_of(tables, index), enabled_of(tables, owner)
    flags = CHILD * (own >> OF_PARENT & 1) | SENSOR * ((own | owners) >> OF_SENSOR & 1)
    flags |= HAS_BODY * (owners >> OF_BODY & 1) | WEIGHED * (
        layout_of(tables, owner).present >> OF_VELOCITY & 1
    )
    if (own | owners) >> OF_ASLEEP & 1:
        return flags | ASLEEP
    if owners >> OF_VELOCITY & 1:
        flags |= DYNAMIC | STEERED * (owners & STEERING != 0) if flags & HAS_BODY else KINEMATIC
    return flags


@driver
def _restructure(scene: CollisionScene, index: int, unused: int) -> None:
    """Give an entity the proxies that it should have, each with its owner and its role."""
    shapes, tables, proxy = scene.shapes, scene.tables, i64(scene.shapes.first[index])
    kinds, shapes.first[index] = _shapes_of(enabled_of(tables, index)), -1
    entity = tables.places.live[index] if kinds else NO_ENTITY
    while proxy >= 0 or kinds:
        following = i64(shapes.siblings[proxy]) if proxy >= 0 else -1
        proxy = proxy if proxy >= 0 else _add(scene, begin=entity, end=lowest_bit(kinds))
        kind = i64(shapes.records[proxy].key & KIND_MASK)
        if shapes.holders[proxy] == entity and kinds >> kind & 1:
            shapes.siblings[proxy], shapes.first[index], kinds = shapes.first[index], proxy, kinds ^ 1 << kind
        else:
            _remove(scene, begin=proxy)
        proxy = following
    proxy = i64(shapes.first[index])
    if proxy < 0:
        return
    owner = owner_of(tables, index)
    flags = _role(tables, index, owner)
    follows = flags & (CHILD | MOVING) == CHILD and is_carried(tables, index)
    while proxy >= 0:
        shape = shapes.records[proxy]
        old, kind, shape.flags = shape.flags, i64(shape.key & KIND_MASK), shape.flags & SHAPE_FLAGS | flags
        if (old & MOVING == 0) != (flags & MOVING == 0):
            remove_leaf(shapes, _tree_of(scene, old), proxy)
        if shape.entity != tables.places.live[owner] or (old ^ flags) & WEIGHED:
            _set_owner(scene, begin=proxy, end=tables.places.live[owner])
        set_listed(scene.movers, proxy, flags & MOVING != 0)
        set_listed(scene.followers, proxy, follows)
        if WITH_ASSETS >> kind & 1:
            _set_asset(scene, proxy, i64(value_of(i32, tables, index, OF_SHAPES + kind, 0)))
        proxy = i64(shapes.siblings[proxy])


@kernel
def _refresh(scene: CollisionScene, begin: int, end: int) -> int:
    """Returns how many have new bounds, or more from bit 32 if some are unusable.

    The others leave the list.
    """
    shapes, tally = scene.shapes, 0
    for at in range(begin, end):
        proxy = i64(scene.changed[at])
        has_leaf = shapes.leaves[proxy] >= 0
        before = bounding_box(shapes, proxy) if has_leaf else (ZERO, ZERO)
        radius = shapes.bounds[proxy].w
        is_usable = at >= scene.described_count or describe_proxy(scene, proxy)
        if not (place_proxy(scene, begin=proxy, end=False) and is_usable):
            tally |= blame(scene, shapes.holders[proxy]) << 32
        centre, reach = bounding_box(shapes, proxy)
        if has_leaf and centre == before[0] and reach == before[1] and radius == shapes.bounds[proxy].w:
            scene.changed[at] = -1
        else:
            tally += 1
    return tally


@inline
def _list_proxies(scene: CollisionScene, mark: int) -> None:
    for at in range(scene.dirty_count):
        index = scene.dirty[at]
        proxy = scene.shapes.first[index] if scene.marks[index] & (DIRTY | mark) == mark else i32(-1)
        while proxy >= 0:
            extend(scene, scene.changed_count + 1, "changed")
            scene.changed[scene.changed_count], proxy = proxy, scene.shapes.siblings[proxy]
            scene.changed_count += 1


@driver
def sync(scene: CollisionScene, begin: int, end: int) -> int:
    """After the marking. If it does not return `SYNCED`, the work waits for the next call."""
    shapes, tables, done, lacks_assets, dirty = scene.shapes, scene.tables, 0, False, 0
    for at in range(scene.followers.count if scene.motion == STALE else 0):
        _mark(scene, shapes.holders[scene.followers.items[at]] & INDEX_MASK, MOVED)
    for mark in DIRTY, MOVED:  # A mark passes to all descendants.
        done = 0
        while done < scene.dirty_count and len(tables.links.first_child):
            index, done = scene.dirty[done], done + 1
            is_passed_on = scene.marks[index] & (DIRTY | mark) == mark and _has_children(tables, index)
            child = i64(tables.links.first_child[index]) if is_passed_on else -1
            while child >= 0:
                if scene.marks[child] & (DIRTY | MOVED) == MOVED and mark == DIRTY:
                    scene.marks[child] ^= MOVED  # It may have been passed already, so it comes again.
                _mark(scene, child, mark)
                child = i64(tables.links.next_sibling[child])
    for at in range(scene.dirty_count):
        if scene.marks[scene.dirty[at]] & DIRTY:
            lacks_assets, dirty = lacks_assets | _lacks_assets(scene, scene.dirty[at]), dirty + 1
    if lacks_assets:
        return NEEDS_ASSETS
    if dirty:  # Proxies then follow the order of the rows, and parts join their lists at the head.
        sort_words(scene.dirty, scene.dirty_count)
    scene.version, scene.changed_count, done = scene.version + 1, 0, 0
    for at in range(scene.dirty_count):
        index = scene.dirty[at]
        if done and scene.dirty[done - 1] == index:
            continue
        scene.dirty[done], scene.stamps[index], done = index, scene.version, done + 1
        touch(scene, index)
        if scene.marks[index] & DIRTY and (shapes.first[index] >= 0 or _shapes_of(enabled_of(tables, index))):
            _restructure(scene, begin=index)
    scene.dirty_count = done
    _list_proxies(scene, DIRTY)
    scene.described_count = scene.changed_count
    _list_proxies(scene, MOVED)
    extend(scene, scene.touched_count[0] + scene.changed_count, "touched")
    tally = run(scene.pool, _refresh, scene, end=scene.changed_count, grain=1024)
    if tally > 64 + scene.proxy_count // 4:
        scene.still.is_valid = scene.moving.is_valid = False
    if tally >> 32:
        return UNUSABLE
    for at in range(scene.changed_count if scene.still.is_valid or scene.moving.is_valid else 0):
        proxy = scene.changed[at]
        if proxy >= 0 and _tree_of(scene, shapes.records[proxy].flags).is_valid:
            update_leaf(shapes, _tree_of(scene, shapes.records[proxy].flags), begin=proxy)
    for at in range(scene.dirty_count):
        scene.marks[scene.dirty[at]] &= TOUCHED
    scene.dirty_count = 0
    return SYNCED


@driver
def build_still_tree(scene: CollisionScene, sorts: int, unused: int) -> None:
    """Unless it is good enough already."""
    shapes, tree, count = scene.shapes, scene.still, 0
    if not tree.is_valid or (sorts and not tree.is_sorted):
        reserve(tree, scene.proxy_count - scene.movers.count + 1, "members")
        for proxy in range(shapes.count):
            tree.members[count] = proxy
            count += shapes.traits[proxy] & STILL != 0
        build_tree(shapes, tree, begin=sorts, end=count)


@driver
def build_trees(scene: CollisionScene, sorts: int, unused: int) -> None:
    """Make both trees ready for queries."""
    build_still_tree(scene, begin=sorts)
    if not scene.moving.is_valid or (sorts and not scene.moving.is_sorted):
        fill_tree(scene.shapes, scene.moving, scene.movers.items, 0, scene.movers.count, sorts != 0)
