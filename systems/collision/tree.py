"""A bounding-volume tree with a child per lane, for large shapes and for queries.

Shapes are sorted along a Morton curve and split where their codes first differ (Lauterbach et al., "Fast BVH
construction on GPUs", 2009), which is quick enough to do afresh whenever they have moved.
"""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import inline, kernel
from serried.kernels.primitives import (
    LANES,
    highest_bit,
    lane_bits,
    lane_of,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    scratch,
)
from serried.kernels.records import Array, Bundle, Record, span, wide
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision.grouping import grouped
from serried.systems.collision.pair_buffer import Spill, keep
from serried.systems.collision.sampling import sorted_sample
from serried.systems.collision.shapes import Shapes, bounding_box, group_of, may_touch
from serried.systems.collision.sorting import Sorter
from serried.systems.collision.stretches import finish, room_left

# A level down uses up a bit of the code or halves a run of equal codes, so there are under 64 + 28 levels,
# and a search holds at most seven nodes of each.
STACK = 1024
NO_SPHERE = 1e18
_FEW = 64  # Up to this many are not worth sorting.
_CODE_BITS = 60  # Shared between the three axes and the shape's index, with a class of size above them.


class Node(Record):
    centre = wide(Vec3)
    reach = wide(Vec3)  # Half the size of the child's box.
    radius = wide(f32)  # Of a sphere around a shape; `NO_SPHERE` for a node.
    child = wide(i32)  # A node, or the complement of a shape.
    used: i32  # A bit for each child.
    first: i32  # Its shapes, as a range of the sorted codes.
    stop: i32


class Tree(Bundle):
    nodes = span(Node)  # The root comes first, and each node before its children.
    members = span(i32)
    # Empty unless some members are in worlds. Then each `group_of` has a tree of its own, whose root is the
    # node of that number, and whose codes start here. A search from within a world takes in node 0 too.
    roots = span(i32)
    codes = span(i64)  # A class of size, a place on the curve, and the shape's index in the low bits.
    index_bits: i64
    # The codes' frame.
    origin: Vec3
    steps_per_metre: f32
    steps: f32
    typical_radius: f32
    bounds = span(Vec4)


class Seekers(Bundle):
    indices = span(i32)
    are_members: i64  # If so, a pair is found from both sides, and only one is to keep it.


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
def _assign_codes(tree: Tree, begin: int, end: int) -> None:
    for at in range(begin, end):
        x, y, z, radius = tree.bounds[tree.members[at]]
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
    tree.nodes[0].first, tree.nodes[0].stop = 0, end
    for root in range(len(tree.roots) - 1):
        tree.nodes[root].first, tree.nodes[root].stop = tree.roots[root], tree.roots[root + 1]
    count, done = max(len(tree.roots) - 1, 1), 0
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
                node.child[lane] = count
                tree.nodes[count].first, tree.nodes[count].stop = cuts[lane], cuts[lane + 1]
                count += 1
    return count


@inline
def _box_around(node: Node) -> tuple[Vec3, Vec3]:
    """In halves, which cannot overflow, and with room for rounding."""
    lows, highs = 0.5 * node.centre - 0.5 * node.reach, 0.5 * node.centre + 0.5 * node.reach
    low, high = lane_of(lows, 0), lane_of(highs, 0)
    for lane in range(1, highest_bit(i64(node.used)) + 1):
        low, high = minimum(low, lane_of(lows, lane)), maximum(high, lane_of(highs, lane))
    return low + high, high - low + (abs(low) + abs(high)) * 5e-7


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
                node.centre[lane], node.reach[lane] = bounding_box(shapes, ~child)
                node.radius[lane] = shapes.bounds[~child].w
            else:
                node.centre[lane], node.reach[lane] = _box_around(tree.nodes[child])


@inline
def seek(shapes: Shapes, tree: Tree, spill: Spill, block: int, count: int, a: int, past: int) -> int:
    """Keep the pairs of a shape with the members whose index is above `past`. Returns the new count."""
    stack, (centre, reach) = scratch(i32, STACK), bounding_box(shapes, a)
    stack[0], depth = 0, 1
    if len(tree.roots):
        stack[1] = group_of(shapes, shapes.records[a].entity)
        depth += stack[1] > 0
    while depth:
        depth -= 1
        node = tree.nodes[stack[depth]]
        gaps = abs(node.centre - centre) - (node.reach + reach)
        bits = lane_bits(maximum(maximum(gaps.x, gaps.y), gaps.z) <= 0.0) & node.used
        while bits:
            child = node.child[lowest_bit(bits)]
            bits &= bits - 1
            if child >= 0:
                stack[depth] = child
                depth += 1
            elif ~child > past and may_touch(shapes, a, ~child):
                count = keep(spill, block, count, a, ~child)
    return count


@kernel
def pairs_with_tree(shapes: Shapes, seekers: Seekers, tree: Tree, spill: Spill, begin: int, end: int) -> None:
    """Pairs of a seeker and a member."""
    block, room, count = begin // spill.grain, room_left(spill), 0
    for at in range(begin, end):
        a = i64(seekers.indices[at])
        if count <= room:
            count = seek(shapes, tree, spill, block, count, a, a if seekers.are_members else -1)
    finish(spill, block, count)


def build(tree: Tree, shapes: Shapes, members: Array, team: Team, *, sort: bool = True) -> int:
    """Returns the number of nodes. There must be a member. Unsorted, it is quicker to make than to search."""
    count = len(members)
    tree.update(members=members, index_bits=shapes.count.bit_length())
    tree.reserve(count + shapes.worlds + 1, "codes", "nodes")
    if sort and count > _FEW:
        _choose_frame(tree, shapes, members)
        team.run(_assign_codes, tree, end=count, grain=8192)
        tree.codes[:count].sort()
    else:
        tree.codes[:count] = members
    if shapes.worlds:
        order, starts = grouped(Sorter(), shapes, tree.codes[:count] & (1 << tree.index_bits) - 1, team)
        tree.codes[:count], tree.roots = tree.codes.take(order), starts if starts[1] < count else starts[:0]
    nodes = _branch(tree, end=count)
    _fit(shapes, tree, end=nodes)
    return nodes


def _choose_frame(tree: Tree, shapes: Shapes, members: Array) -> None:
    """Around most of the shapes, so that one far away does not squeeze the rest into a single code."""
    sample = sorted_sample(shapes.bounds, len(members), members).astype(np.float64)
    trim = sample.shape[1] // 100 + 1
    low, high = sample[:3, trim], sample[:3, -1 - trim]
    extent = min(max((high - low).max(), 1e-6), 1e30)
    steps = (1 << min((_CODE_BITS - tree.index_bits) // 3, 21)) - 1
    tree.update(
        origin=np.maximum(low - 0.05 * extent, -1e38),
        steps=steps,
        steps_per_metre=steps / (1.1 * extent),
        typical_radius=sample[3, sample.shape[1] // 2],
        bounds=shapes.bounds,
    )
