"""Searches of a tree: for all that a box overlaps, or nearest first within a shrinking limit."""

from serried.kernels.linkage import inline
from serried.kernels.maths import length
from serried.kernels.primitives import (
    LANES,
    append_lanes,
    lane_bits,
    least_lane,
    lowest_bit,
    maximum,
    minimum,
    select,
)
from serried.kernels.records import Array, Record, fixed
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.bvh import BvhNode, Tree
from serried.systems.collision.geometry.triangles import STACK

_ERROR = 2e-6


class TreeQuery(Record):
    """A box that looks along a line, or else all around."""

    origin: Vec3
    limit: f32
    reach: Vec3
    is_swept: i32
    slowness: Vec3  # One over the direction.
    scale: Vec3  # Applied to the tree.
    root: i32  # A node to start from besides node 0, or 0.


@inline
def reciprocal(direction: Vec3) -> Vec3:
    """Finite, so that a ray in the plane of a face gives no NaN."""
    x, y, z = direction
    return 1.0 / Vec3(
        select(abs(x) > 1e-20, x, 1e-20), select(abs(y) > 1e-20, y, 1e-20), select(abs(z) > 1e-20, z, 1e-20)
    )


class Traversal(Record):
    """`for index in walking(Traversal, nodes, tree_query)`."""

    top: i64
    children = fixed(i32, STACK)
    entries = fixed(f32, STACK)

    @inline
    def start(self, nodes: Array, tree_query: TreeQuery) -> None:
        self.top, self.children[0], self.entries[0] = min(len(nodes), 1), 0, 0.0
        if self.top and tree_query.root:
            self.top, self.children[1], self.entries[1] = 2, tree_query.root, 0.0

    @inline
    def advance(self, nodes: Array, tree_query: TreeQuery) -> tuple[bool, int]:
        while self.top:
            self.top -= 1
            child, entry = self.children[self.top], self.entries[self.top]
            while entry <= tree_query.limit:
                if child < 0:
                    return True, i64(~child)
                node = nodes[child]
                offsets = node.centre * tree_query.scale - tree_query.origin
                reach = node.reach * abs(tree_query.scale) + tree_query.reach + abs(offsets) * _ERROR
                if tree_query.is_swept:
                    middles, halves = offsets * tree_query.slowness, reach * abs(tree_query.slowness)
                    near, far = middles - halves, middles + halves
                    enter = maximum(near.x, maximum(near.y, maximum(near.z, 0.0)))
                    is_met = enter <= minimum(far.x, minimum(far.y, minimum(far.z, tree_query.limit)))
                else:
                    enter = length(maximum(abs(offsets) - reach, 0.0))
                    is_met = enter <= tree_query.limit
                met = lane_bits(is_met) & node.used
                if not met:
                    break
                first = met & lane_bits(enter == least_lane(select(is_met, enter, 3e38)))
                nearest = lowest_bit(first if first else met) & LANES - 1
                child, entry, others = node.child[nearest], enter[nearest], met & ~(1 << nearest)
                append_lanes(self.children, self.top, node.child, others)
                self.top = append_lanes(self.entries, self.top, enter, others)
        return False, 0


@inline
def overlapped(node: BvhNode, centre: Vec3, reach: Vec3) -> int:
    """A bit for each child that a box meets."""
    gaps = abs(node.centre - centre) - (node.reach + reach)
    return lane_bits(maximum(maximum(gaps.x, gaps.y), gaps.z) <= 0.0) & node.used


class Overlapping(Record):
    """`for proxy in walking(Overlapping, tree, centre, reach, group)`.

    What is in no world meets every world.
    """

    top: i64
    node: i64
    bits: i64
    root: i64  # The last that is still to be searched, besides node 0.
    stack = fixed(i32, STACK)

    @inline
    def start(self, tree: Tree, centre: Vec3, reach: Vec3, group: int) -> None:
        self.top, self.node, self.bits = 0, 0, overlapped(tree.nodes[0], centre, reach)
        self.root = group if group else tree.root_count - 1

    @inline
    def advance(self, tree: Tree, centre: Vec3, reach: Vec3, group: int) -> tuple[bool, int]:
        while True:
            while self.bits:
                child = tree.nodes[self.node].child[lowest_bit(self.bits)]
                self.bits &= self.bits - 1
                if child < 0:
                    return True, i64(~child)
                self.stack[self.top] = child
                self.top += 1
            if self.top:
                self.top -= 1
                self.node = self.stack[self.top]
            elif self.root:
                self.node, self.root = self.root, 0 if group else self.root - 1
            else:
                return False, 0
            self.bits = overlapped(tree.nodes[self.node], centre, reach)
