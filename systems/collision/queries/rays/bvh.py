"""Many rays through the tree, several at a time."""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import (
    LANES,
    append_lanes,
    highest_bit,
    lane_bits,
    least_lane,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    scratch,
    select,
)
from serried.kernels.records import Record, fixed
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.bvh import NO_SPHERE, BvhNode, Tree, curve_position
from serried.systems.collision.broad.sorting import Sorter
from serried.systems.collision.broad.traversal import reciprocal
from serried.systems.collision.geometry.convex import each
from serried.systems.collision.geometry.triangles import STACK
from serried.systems.collision.proxies import Shapes, group_of
from serried.systems.collision.queries.rays.state import Rays, RayState, launch, report, try_any
from serried.systems.collision.shapes.routines import MISS

_ERROR = 1e-6  # Relative to the distance along a ray.
_INTERLEAVED = 4
_ORDER_BITS = 15
_SORT_FROM = 4096  # Rays from which it pays to take them in the order of the tree.


class _Path(Record):
    """A ray on its way through the tree."""

    state: RayState
    slowness: Vec3  # One over the direction.
    entry: f32  # The distance at which it enters `child`, or inf if it has to go back to its stack.
    child: i32
    top: i64  # The end of its stack of children and their entries.
    children = fixed(i32, STACK)
    entries = fixed(f32, STACK)


@inline
def _open_node(path: _Path, node: BvhNode) -> None:
    """Go on to the nearest child that the ray meets, and push the others. A NaN rules nothing out."""
    state = path.state
    offsets = node.centre - state.origin
    middles, halves = offsets * path.slowness, node.reach * abs(path.slowness)
    near, far = middles - halves, middles + halves
    enter = maximum(near.x, maximum(near.y, maximum(near.z, 0.0))) * (1.0 - _ERROR)
    leave = minimum(far.x, minimum(far.y, minimum(far.z, state.limit)))
    # Half the rays that meet a sphere's box miss the sphere, and its record is far away in memory.
    along = dot(offsets, state.direction)
    aside, radius = offsets - along * state.direction, node.radius + abs(along) * _ERROR
    passes_by = (dot(aside, aside) > radius * radius) & (node.radius < NO_SPHERE)
    met = lane_bits(enter <= leave) & ~lane_bits(passes_by) & node.used
    entry = least_lane(select(enter <= leave, select(passes_by, MISS, enter), MISS))
    first = met & lane_bits(enter == entry)
    nearest = lowest_bit((first if first else met) | 1 << LANES - 1)
    path.entry = entry if met else MISS
    path.child, others = node.child[nearest], met & ~(1 << nearest)
    append_lanes(path.children, path.top, node.child, others)
    path.top = append_lanes(path.entries, path.top, enter, others)


@kernel
def _assign_keys(tree: Tree, rays: Rays, sorter: Sorter, begin: int, end: int) -> None:
    """By where each starts along the tree's curve."""
    coarsening = 3 * (highest_bit(i64(tree.steps)) + 1) - _ORDER_BITS
    for ray in range(begin, end):
        sorter.keys[ray] = curve_position(tree, each(rays.origins, ray)) >> coarsening


@kernel
def _cast(shapes: Shapes, tree: Tree, rays: Rays, begin: int, end: int) -> None:
    """Several rays take a step in turn. Each step waits on the one before, so a lone ray idles the core."""
    paths = scratch(_Path, _INTERLEAVED)
    for turn in range(_INTERLEAVED):
        path = paths[turn]
        path.top, path.entry, path.state.ray, path.state.limit = 0, MISS, -1, 0.0
    launched = landed = begin
    while landed < end:
        for turn in range(_INTERLEAVED):
            path = paths[turn]
            state = path.state
            while path.entry > state.limit and path.top:
                path.top -= 1
                path.child, path.entry = path.children[path.top], path.entries[path.top]
            if path.entry > state.limit:
                if state.ray >= 0:
                    report(state, shapes, rays)
                    state.ray, landed = -1, landed + 1
                if launched == end:
                    continue
                launch(state, rays, launched)
                path.slowness, path.child, path.entry = reciprocal(state.direction), 0, 0.0
                launched += 1
                if shapes.worlds:
                    root = path.children[0] = group_of(shapes, state.ignore)
                    path.entries[0], path.top = 0.0, root > 0
            if path.child < 0:
                try_any(state, shapes, rays, ~path.child)
                path.entry = MISS
            else:
                _open_node(path, tree.nodes[path.child])
                prefetch(shapes.records, max(~path.child, 0))
                prefetch(tree.nodes, max(path.child, 0))


def cast(tree: Tree, shapes: Shapes, rays: Rays, sorter: Sorter, thread_pool: ThreadPool) -> None:
    count = len(rays.order)
    if min(count, 4 * tree.node_count) >= _SORT_FROM and tree.is_sorted:
        sorter.make_room(count)
        thread_pool.run(_assign_keys, tree, rays, sorter, end=count, grain=8192)
        rays.order = sorter.sort(count, 1 << _ORDER_BITS)[0]
    thread_pool.run(_cast, shapes, tree, rays, end=count, grain=256)
