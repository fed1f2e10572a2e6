"""The pairs that may touch among shapes that move: small ones by a grid, large ones by a tree, and each with
the other. It keeps memory between calls, and nothing that affects a result.
"""

from __future__ import annotations

import numpy as np

from serried.ecs import entity_name
from serried.ecs.errors import InvalidValue
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import (
    address_in,
    address_of_record,
    prefetch,
    record_at,
    reserve,
    scratch,
    span_at,
    walking,
)
from serried.kernels.records import Array, Workspace, pointer, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.thread_pool import ThreadPool
from serried.systems.collision.broad.bvh import Tree, build_tree, new_tree
from serried.systems.collision.broad.grid import (
    SortedGrid,
    build_grid,
    cost_of_large,
    fill_groups,
    pairs_by_group,
    pairs_with_large,
    pairs_within,
)
from serried.systems.collision.broad.output import (
    Output,
    Pair,
    finish,
    keep,
    most_paired,
    new_output,
    room_left,
    search,
)
from serried.systems.collision.broad.traversal import Overlapping, overlapped
from serried.systems.collision.proxies import FREE, Shapes, bounding_box, group_of, may_touch

STEP_PAIR_LIMIT, QUERY_PAIR_LIMIT = 8_000_000, 50_000_000  # And 16 for each shape.
_BURST = 128  # Seekers that are tried on the root first, while the records of those that pass are fetched.
_TREE_SEARCH = 12  # What one search of the tree costs, in the grid's tests of a run.
_FEW = 400  # Up to so many shapes in a world, testing every two is quicker than anything cleverer.


class Seekers(Workspace):
    """Proxies that search a tree. Both are borrowed."""

    proxies = span(i32)
    tree: i64  # Its address.
    slack: f32  # Added to their bounds.
    are_members: i64  # If so, a pair is found from both sides, and only one is to keep it.


class PairSearch(Workspace):
    found = pointer(Output)
    grid = pointer(SortedGrid)
    tree = pointer(Tree)
    seekers = pointer(Seekers)


def new_pair_search(thread_pool: ThreadPool) -> PairSearch:
    return PairSearch(
        found=new_output(thread_pool, Pair),
        grid=SortedGrid(pool=thread_pool.pool),
        tree=new_tree(thread_pool),
        seekers=Seekers(),
    )


@kernel
def _seek(shapes: Shapes, seekers: Seekers, output: Output, begin: int, end: int) -> None:
    """Pairs of a seeker and a leaf."""
    block, room, count, tree = begin // output.grain, room_left(output), 0, record_at(Tree, seekers.tree)
    near = scratch(i32, _BURST)
    for start in range(begin, end, _BURST):
        found = 0
        for at in range(start, min(start + _BURST, end) if count <= room else 0):
            a = near[found] = seekers.proxies[at]
            centre, reach = bounding_box(shapes, a)
            if overlapped(tree.nodes[0], centre, reach + seekers.slack) or shapes.worlds:
                prefetch(shapes.records, a)
                found += 1
        for at in range(found):
            a = near[at]
            centre, reach = bounding_box(shapes, a)
            group = group_of(shapes, shapes.records[a].entity) if shapes.worlds else 0
            for b in walking(Overlapping, tree, centre, reach + seekers.slack, group):
                if count <= room and (b > a or not seekers.are_members) and may_touch(shapes, a, b):
                    count = keep(output, block, count, a, b)
    finish(output, block, count)


@inline
def seek(
    shapes: Shapes, pairs: PairSearch, tree: Tree, proxies: Array, count: int, are_members: bool
) -> None:
    """In a driver: add the pairs that the first `count` proxies make with a tree's."""
    seekers = pairs.seekers
    seekers.proxies, seekers.tree, seekers.are_members = proxies, address_of_record(tree), are_members
    seekers.slack = 1.001 * shapes.margin
    if tree.root_count > 1 or tree.nodes[0].used:
        search(pairs.found, _seek, shapes, seekers, count, 128 if count < 8192 else 1024)


@inline
def fill_tree(shapes: Shapes, tree: Tree, proxies: Array, first: int, stop: int, sorts: bool = True) -> None:
    """In a driver: build it over a run of these."""
    reserve(tree, stop - first, "members")
    for at in range(first, stop):
        tree.members[at - first] = proxies[at]
    build_tree(shapes, tree, begin=sorts, end=stop - first)


@driver
def _search_grid(shapes: Shapes, pairs: PairSearch, begin: int, count: int) -> None:
    """For many shapes in one world."""
    grid, tree, found = pairs.grid, pairs.tree, pairs.found
    build_grid(shapes, grid, end=count)
    small, large = grid.small, count - grid.small
    search(found, pairs_within, shapes, grid, small, 256 if small < 8192 else 1024)
    if large:
        fill_tree(shapes, tree, grid.dealt, small, count)
        seek(shapes, pairs, tree, tree.members, large, True)
        if cost_of_large(shapes, grid, end=large) <= _TREE_SEARCH * small:
            search(found, pairs_with_large, shapes, grid, large, 1 if large <= 32 and small > 2048 else 64)
        else:
            seek(shapes, pairs, tree, grid.shape, small, False)


@driver
def _search_worlds(shapes: Shapes, pairs: PairSearch, begin: int, count: int) -> None:
    """Each world's by themselves, and then with those that are in none."""
    grid, tree, tests = pairs.grid, pairs.tree, 0
    fill_groups(shapes, grid, tree.sorter, end=count)
    shared = i64(grid.starts[0])
    for world in range(shapes.worlds):
        size = i64(grid.starts[world + 1] - grid.starts[world])
        tests += size * size
    if tests > _FEW * count:
        fill_tree(shapes, tree, grid.shape, 0, count)
        seek(shapes, pairs, tree, grid.shape, count, True)
        return
    search(pairs.found, pairs_by_group, shapes, grid, shapes.worlds, -(-1024 // shapes.world_size))
    if shared:
        fill_tree(shapes, tree, grid.shape, 0, shared)
        seek(shapes, pairs, tree, grid.shape, shared, True)
        seek(
            shapes,
            pairs,
            tree,
            span_at(i32, address_in(grid.shape, shared), count - shared),
            count - shared,
            False,
        )


@driver
def pairs_among(shapes: Shapes, pairs: PairSearch, members: int, count: int) -> None:
    """Add the pairs among the proxies at an address."""
    pairs.grid.members = span_at(i32, members, count)
    if shapes.worlds:
        _search_worlds(shapes, pairs, end=count)
    elif count > _FEW:
        _search_grid(shapes, pairs, end=count)
    elif count > 1:
        fill_groups(shapes, pairs.grid, pairs.tree.sorter, end=count)
        search(pairs.found, pairs_by_group, shapes, pairs.grid, 1, 1)


def overcrowded(shapes: Shapes, found: Output) -> InvalidValue:
    """The error for a search that has passed its limit."""
    shape = shapes.records[most_paired(found)]
    count, place = (
        np.count_nonzero(shapes.traits[: shapes.count] != FREE),
        ", ".join(f"{part:g}" for part in shape["centre"]),
    )
    return InvalidValue(
        f"{count:,} shapes make more than {found.limit:,} pairs, which is the limit. Many "
        f"overlap entity {entity_name(shape['entity'])} at ({place}): were they spawned with no position?"
    )
