"""A bounding-volume hierarchy with a child per lane, which is built in bulk and then edited in place.

A build sorts the shapes along a Morton curve and splits them where their codes first differ (Lauterbach et
al., "Fast BVH construction on GPUs", 2009). Edits make a tree worse, so it is built again once there have
been about as many as it has leaves.
"""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import (
    LANES,
    address_in,
    extend,
    highest_bit,
    lane_bits,
    lane_of,
    least_lane,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    reserve,
    run,
    scratch,
    select,
    span_at,
)
from serried.kernels.records import Array, Record, Workspace, pointer, span, wide
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.thread_pool import JobBoard, ThreadPool
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.sampling import Sample, quantile, take_sample
from serried.systems.collision.broad.sorting import Sorter, sort_by_world, sort_words
from serried.systems.collision.geometry.convex import ZERO, largest
from serried.systems.collision.geometry.triangles import STACK
from serried.systems.collision.proxies import Shapes, bounding_box, group_of

# A level of a build uses up a bit of the code or halves a run of equal codes, so it makes under 64 + 28.
_DEEPEST = STACK // LANES
NO_SPHERE = 1e18
_FEW = 64  # Up to this many are not worth sorting.
_CODE_BITS = 60  # Shared between the three axes and the shape's index, with a class of size above them.


class BvhNode(Record):
    centre = wide(Vec3)
    reach = wide(Vec3)  # Half the size of the child's box.
    radius = wide(f32)  # Of a sphere around a shape; `NO_SPHERE` for a node.
    child = wide(i32)  # A node, or the complement of a shape.
    used: i32  # A bit for each child.
    first: i32  # Its shapes, as a range of the sorted codes.
    stop: i32
    above: i32  # Its parent, and then three bits for its lane there; -1 for a root.


class Tree(Workspace):
    """With `Worlds`, each `group_of` has a tree of its own, whose root is the node of that number."""

    pool = pointer(JobBoard)
    sorter = pointer(Sorter)
    is_kept: i64  # Whether it notes its leaves in `Shapes.leaves`, and so can be edited.
    is_valid: i64
    is_sorted: i64
    edits_left: i64
    root_count: i64
    node_count: i64
    nodes = span(BvhNode)
    members = span(i32)  # What a build takes.
    codes = span(i64)  # A class of size, a place on the curve, and the proxy in the low bits.
    index_bits: i64
    # The codes' frame.
    origin: Vec3
    steps_per_metre: f32
    steps: f32
    typical_radius: f32


def new_tree(thread_pool: ThreadPool, is_kept: bool = False) -> Tree:
    return Tree(pool=thread_pool.pool, sorter=Sorter(), is_kept=is_kept)


@inline
def _spread(bits: int) -> int:
    """Two zeros after each of 21 bits."""
    bits = (bits | bits << 32) & 0x001F00000000FFFF
    bits = (bits | bits << 16) & 0x001F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249


@inline
def curve_position(tree: Tree, point: Vec3) -> int:
    x, y, z = minimum(maximum((point - tree.origin) * tree.steps_per_metre, 0.0), tree.steps)
    return _spread(i64(x)) | _spread(i64(y)) << 1 | _spread(i64(z)) << 2


@kernel
def _assign_codes(shapes: Shapes, tree: Tree, begin: int, end: int) -> None:
    """For the members."""
    for at in range(begin, end):
        x, y, z, radius = shapes.bounds[tree.members[at]]
        # Outsize shapes get subtrees of their own, or they would swell every node above them.
        size = i64(radius > 8.0 * tree.typical_radius) + i64(radius > 64.0 * tree.typical_radius)
        tree.codes[at] = (
            size << _CODE_BITS | curve_position(tree, Vec3(x, y, z)) << tree.index_bits | tree.members[at]
        )


@inline
def _split(tree: Tree, first: int, stop: int) -> int:
    bit = highest_bit(tree.codes[first] ^ tree.codes[stop - 1])
    if bit < tree.index_bits:
        return (first + stop) >> 1
    boundary, length = tree.codes[stop - 1] >> bit << bit, stop - first
    while length > 1:
        half = length >> 1
        first += half * (tree.codes[first + half] < boundary)
        length -= half
    return first + 1


@kernel
def _branch(tree: Tree, begin: int, end: int) -> int:
    """Give each node its children, breadth first. Returns the number of nodes."""
    cuts = scratch(i64, 9)
    count, done, starts = tree.root_count, 0, tree.sorter.starts
    for root in range(count):
        node = tree.nodes[root]
        node.first, node.stop, node.above = (
            starts[root] if count > 1 else 0,
            starts[root + 1] if count > 1 else end,
            -1,
        )
    while done < count:
        node = tree.nodes[done]
        done += 1
        first, stop = i64(node.first), i64(node.stop)
        children = stop - first
        if children <= LANES:
            for lane in range(children + 1):
                cuts[lane] = first + lane
        else:
            children, cuts[0], cuts[1] = 1, first, stop
            while children < LANES:
                widest = 0
                for lane in range(1, children):
                    widest = lane if cuts[lane + 1] - cuts[lane] > cuts[widest + 1] - cuts[widest] else widest
                if cuts[widest + 1] - cuts[widest] <= LANES:
                    break
                for lane in range(children, widest, -1):
                    cuts[lane + 1] = cuts[lane]
                cuts[widest + 1] = _split(tree, cuts[widest], cuts[widest + 2])
                children += 1
        node.used = (1 << children) - 1
        for lane in range(children):
            if cuts[lane + 1] - cuts[lane] == 1:
                node.child[lane] = ~(tree.codes[cuts[lane]] & ((1 << tree.index_bits) - 1))
            else:
                node.child[lane], tree.nodes[count].above = count, (done - 1) << 3 | lane
                tree.nodes[count].first, tree.nodes[count].stop = cuts[lane], cuts[lane + 1]
                count += 1
    return count


@inline
def _least(lanes: Vec3, is_used: Any) -> Vec3:
    x, y, z = select(is_used, lanes, 3e38)
    return Vec3(least_lane(x), least_lane(y), least_lane(z))


@inline
def _box_between(low: Vec3, high: Vec3) -> tuple[Vec3, Vec3]:
    """From half of each corner, which cannot overflow, and with room for rounding."""
    return low + high, high - low + (abs(low) + abs(high)) * 5e-7


@inline
def _box_around(node: BvhNode) -> tuple[Vec3, Vec3]:
    is_used, centre, reach = node.reach.x >= 0.0, 0.5 * node.centre, 0.5 * node.reach
    return _box_between(_least(centre - reach, is_used), -_least(-centre - reach, is_used))


@inline
def _set_leaf(shapes: Shapes, tree: Tree, index: int, lane: int, proxy: int) -> None:
    node = tree.nodes[index]
    node.centre[lane], node.reach[lane] = bounding_box(shapes, proxy)
    node.radius[lane], node.child[lane] = shapes.bounds[proxy].w, ~proxy
    if tree.is_kept:
        shapes.leaves[proxy] = index << 3 | lane


@kernel
def _fit(shapes: Shapes, tree: Tree, begin: int, end: int) -> None:
    """Give each child its box, from the last node to the first."""
    for index in range(end - 1, -1, -1):
        node, ahead = tree.nodes[index], tree.nodes[max(index - 4, 0)]
        for lane in range(LANES):
            prefetch(shapes.bounds, ~ahead.child[lane])
        node.centre, node.reach, node.radius = 0.0, -NO_SPHERE, NO_SPHERE  # Nothing meets an empty lane.
        for lane in range(highest_bit(i64(node.used)) + 1):
            child = node.child[lane]
            if child < 0:
                _set_leaf(shapes, tree, index, lane, ~child)
            else:
                node.centre[lane], node.reach[lane] = _box_around(tree.nodes[child])


@inline
def _choose_frame(shapes: Shapes, tree: Tree, count: int) -> None:
    """Around most of the shapes, so that one far away does not squeeze the rest into a single code."""
    sample, lows, extent = scratch(Sample, 1)[0], scratch(f32, 3), 1e-6
    take_sample(sample, shapes.bounds, tree.members, count)
    for axis in range(3):
        lows[axis] = quantile(sample, axis, 0.012)
        extent = min(max(extent, quantile(sample, axis, 0.988) - lows[axis]), 1e30)
    tree.steps = (1 << min((_CODE_BITS - tree.index_bits) // 3, 21)) - 1
    tree.origin = maximum(Vec3(lows[0], lows[1], lows[2]) - 0.05 * extent, -1e38)
    tree.steps_per_metre, tree.typical_radius = tree.steps / (1.1 * extent), quantile(sample, 3, 0.5)


@driver
def build_tree(shapes: Shapes, tree: Tree, sorts: int, count: int) -> None:
    """Over the first `count` members, whose order it changes.

    Unsorted, it is quicker to make than to search.
    """
    tree.is_valid, tree.index_bits, tree.root_count = False, highest_bit(shapes.count) + 1, shapes.worlds + 1
    reserve(tree, count, "codes")
    reserve(tree, count + tree.root_count, "nodes")
    if sorts and count > _FEW:
        _choose_frame(shapes, tree, count)
        run(tree.pool, _assign_codes, shapes, tree, end=count, grain=8192)
        sort_words(tree.codes, count)
    else:
        for at in range(count):
            tree.codes[at] = tree.members[at]
    if shapes.worlds:
        for at in range(count):
            tree.members[at] = tree.codes[at] & (1 << tree.index_bits) - 1
        sort_by_world(shapes, tree.sorter, begin=address_in(tree.members, 0), end=count)
        for at in range(count):
            tree.codes[at] = tree.members[at]
        if sorts and count > _FEW:
            run(tree.pool, _assign_codes, shapes, tree, end=count, grain=8192)
    tree.node_count = _branch(tree, end=count)
    _fit(shapes, tree, end=tree.node_count)
    tree.is_valid, tree.is_sorted, tree.edits_left = True, sorts or count <= _FEW, count // 2 + 16


@inline
def remove_leaf(shapes: Shapes, tree: Tree, proxy: int) -> None:
    """In a driver. The boxes above it stay as they are."""
    place, shapes.leaves[proxy] = shapes.leaves[proxy], -1
    while tree.is_valid and place >= 0:
        node, lane = tree.nodes[place >> 3], place & 7
        node.used &= ~(1 << lane)
        node.centre[lane], node.reach[lane] = ZERO, ZERO - NO_SPHERE
        place = i32(-1) if node.used else node.above


@inline
def _area(reach: Vec3) -> Any:
    return reach.x * reach.y + reach.y * reach.z + reach.z * reach.x


@inline
def _insert(shapes: Shapes, tree: Tree, proxy: int) -> None:
    """Down the children whose areas it adds least to, until a free lane costs less."""
    (centre, reach), index = bounding_box(shapes, proxy), group_of(shapes, shapes.records[proxy].entity)
    for _ in range(_DEEPEST):
        node, free = tree.nodes[index], lowest_bit(~i64(tree.nodes[index].used))
        low = minimum(0.5 * node.centre - 0.5 * node.reach, 0.5 * centre - 0.5 * reach)
        high = maximum(0.5 * node.centre + 0.5 * node.reach, 0.5 * centre + 0.5 * reach)
        # Of children that hold it already, the smallest is best. To share a leaf's lane makes a new node.
        costs = _area(high - low) - _area(node.reach) * select(node.radius < NO_SPHERE, 0.0, 0.999)
        costs = select(node.reach.x >= 0.0, minimum(costs, 1e38), 3e38)
        lane = lowest_bit(lane_bits(costs <= least_lane(costs))) & LANES - 1
        child = node.child[lane]
        if free < LANES and (child < 0 or not node.used or costs[lane] > _area(lane_of(node.reach, lane))):
            node.used |= 1 << free
            _set_leaf(shapes, tree, index, free, proxy)
            return
        if child < 0:
            below, tree.node_count = tree.nodes[tree.node_count], tree.node_count + 1
            below.centre, below.reach, below.radius = 0.0, -NO_SPHERE, NO_SPHERE
            below.used, below.above, below.child[0] = 1, index << 3 | lane, child
            below.centre[0], below.reach[0] = lane_of(node.centre, lane), lane_of(node.reach, lane)
            below.radius[0], shapes.leaves[~child] = node.radius[lane], (tree.node_count - 1) << 3
            node.child[lane], node.radius[lane] = tree.node_count - 1, NO_SPHERE
        if not _holds(node, lane, centre, reach):
            node.centre[lane], node.reach[lane] = _box_between(lane_of(low, lane), lane_of(high, lane))
        index = i64(node.child[lane])
    tree.is_valid = False


@inline
def _holds(node: BvhNode, lane: int, centre: Vec3, reach: Vec3) -> bool:
    beyond = abs(centre - lane_of(node.centre, lane)) + reach + (abs(centre) + reach) * 2e-7
    return largest(beyond - lane_of(node.reach, lane)) <= 0.0


@driver
def update_leaf(shapes: Shapes, tree: Tree, proxy: int, unused: int) -> None:
    """For a proxy that is new to a valid tree, or has new bounds. The tree may then need building."""
    (centre, reach), place = bounding_box(shapes, proxy), shapes.leaves[proxy]
    above = tree.nodes[place >> 3].above if place >= 0 else i32(0)
    while place >= 0 and above >= 0 and _holds(tree.nodes[above >> 3], above & 7, centre, reach):
        above = tree.nodes[above >> 3].above
    if above < 0:
        _set_leaf(shapes, tree, place >> 3, place & 7, proxy)
    elif tree.edits_left:
        tree.edits_left -= 1
        remove_leaf(shapes, tree, proxy)
        extend(tree, tree.node_count + 1, "nodes")
        _insert(shapes, tree, proxy)
    else:
        tree.is_valid = False


@inline
def nodes_of(tree: Tree) -> Array:
    return span_at(BvhNode, address_in(tree.nodes, 0), tree.node_count)
