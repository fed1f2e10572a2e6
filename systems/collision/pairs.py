"""All the pairs of entities that overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from serried.ecs.ids import NO_ENTITY
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, inverse, rotate
from serried.kernels.primitives import invoke, maximum, minimum, prefetch, scratch, walking
from serried.kernels.records import Array, Bundle, allocate_together, span
from serried.kernels.scalars import f64, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.clearance import set_piece
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.convex import ZERO, set_flat
from serried.systems.collision.facets import Facets
from serried.systems.collision.geometry import point_to_box
from serried.systems.collision.pair_buffer import Pair
from serried.systems.collision.probing import GAP, Probe, Scene, shapes_of, try_shape
from serried.systems.collision.query_space import QuerySpace
from serried.systems.collision.shapes import (
    BOX,
    GROUPED,
    KIND_MASK,
    MESH,
    PLANE,
    SPHERE,
    VOXELS,
    Shapes,
    bounding_box,
    largest,
)

if TYPE_CHECKING:
    from serried.systems.collision.space import Space


class Verdicts(Bundle):
    pairs = span(Pair)
    entities = span(i64)  # Two for each pair. The first is -1 if they do not overlap.
    # Addresses, for the pairs that need them.
    scene: i64
    convex: i64
    scenery: i64


@inline
def _touches(scene: Scene, probe: Probe, origin: Vec3, reach: Vec3, index: int) -> bool:
    """Whether `probe.body`, which is about `origin`, overlaps a shape."""
    sight, probe.origin, probe.direction = probe.sight, origin, ZERO
    sight.origin, sight.reach, sight.limit, sight.is_swept = origin, reach, 0.0, False
    probe.mask, probe.ignore, probe.excluded, probe.takes_any = ALL_LAYERS, NO_ENTITY, 0, True
    return try_shape(scene, probe, GAP, index)


@kernel
def _convex_overlaps(scene: Scene, a: int, b: int) -> int:
    """The kind of A is no later than that of B."""
    probe, shapes = scratch(Probe, 1)[0], shapes_of(scene)
    centre, reach = bounding_box(shapes, a)
    if shapes.records[a].flags & KIND_MASK == PLANE:
        one, other = shapes.details[a].normal, shapes.details[b].normal
        is_facing = dot(one, other) < 0.0 and largest(abs(cross(one, other))) < 1e-6
        return not is_facing or dot(shapes.records[b].centre - centre, one) <= 0.0
    set_piece(probe.body, shapes, a, centre)
    return _touches(scene, probe, centre, reach, b)


@kernel
def _scenery_overlaps(scene: Scene, a: int, b: int) -> int:
    """Each facet of A that is within the bounds of both is tried on B."""
    probe, shapes = scratch(Probe, 1)[0], shapes_of(scene)
    (centre_a, reach_a), (centre_b, reach_b) = bounding_box(shapes, a), bounding_box(shapes, b)
    low, high = (
        maximum(centre_a - reach_a, centre_b - reach_b),
        minimum(centre_a + reach_a, centre_b + reach_b),
    )
    centre, detail, rotation = 0.5 * (low + high), shapes.details[a], shapes.boxes[a].rotation
    for facet in walking(
        Facets, detail.address, detail.origin - centre, rotation, detail.scale, 0.5 * (high - low)
    ):
        middle, reach = (facet.corners[0] + facet.corners[2]) * 0.5, ZERO
        for at in range(facet.count):
            facet.corners[at] -= middle
            reach = maximum(reach, abs(facet.corners[at]))
        set_flat(probe.body, facet.corners, facet.count, facet.normal)
        if _touches(scene, probe, centre + middle, reach, b):
            return True
    return False


@inline
def _overlap(shapes: Shapes, verdicts: Verdicts, a: int, b: int) -> bool:
    one, other = shapes.records[a], shapes.records[b]
    if min(a, b) >= shapes.box_count:
        # In float64, where the answer for float32 spheres is as good as exact.
        x, y = f64(other.centre.x) - one.centre.x, f64(other.centre.y) - one.centre.y
        z, radii = f64(other.centre.z) - one.centre.z, f64(one.radius) + other.radius
        return x * x + y * y + z * z <= radii * radii
    # The order is by kind and then id, so that rounding does not depend on the search.
    if (i64(one.flags & KIND_MASK) - (other.flags & KIND_MASK) or one.entity - other.entity) > 0:
        a, b, one, other = b, a, other, one
    first, second = one.flags & KIND_MASK, other.flags & KIND_MASK
    if first == SPHERE and second == BOX:
        box = shapes.boxes[b]
        offset = rotate(inverse(box.rotation), other.centre - one.centre)
        return point_to_box(offset, box.half_extents)[1] <= one.radius
    if first < PLANE or second == PLANE:
        return invoke(verdicts.convex, verdicts.scene, a, b) > 0
    if first != PLANE and invoke(verdicts.scenery, verdicts.scene, a, b):
        return True
    # Only a solid can hold the other whole.
    return (
        bool((1 << PLANE | 1 << VOXELS) >> first & 1) and invoke(verdicts.scenery, verdicts.scene, b, a) > 0
    )


@kernel
def _judge(shapes: Shapes, verdicts: Verdicts, begin: int, end: int) -> int:
    """Returns how many pairs fail, plus 2**32 for each that is of a group and so may be a repeat."""
    tally = 0
    for at in range(begin, end):
        pair, ahead = verdicts.pairs[at], verdicts.pairs[min(at + 16, end - 1)]
        prefetch(shapes.records, ahead.a)
        prefetch(shapes.records, ahead.b)
        one, other = shapes.records[pair.a], shapes.records[pair.b]
        low, high = min(one.entity, other.entity), max(one.entity, other.entity)
        overlaps = _overlap(shapes, verdicts, pair.a, pair.b)
        verdicts.entities[2 * at], verdicts.entities[2 * at + 1] = low if overlaps else -1, high
        tally += (not overlaps) + (i64((one.flags | other.flags) & GROUPED != 0) << 32)
    return tally


@kernel
def _close_up(verdicts: Verdicts, begin: int, end: int) -> int:
    """Move the last pairs into the places of those that failed. Returns how many are left."""
    entities = verdicts.entities
    for at in range(end - 1, -1, -1):
        if entities[2 * at] < 0:
            end -= 1
            entities[2 * at], entities[2 * at + 1] = entities[2 * end], entities[2 * end + 1]
    return end


def _sorted_without_repeats(pairs: Array) -> Array:
    pairs = pairs.take(np.lexsort(pairs.T[::-1]), axis=0)
    is_new = np.ones(len(pairs), np.bool_)
    is_new[1:] = (pairs[1:, 0] != pairs[:-1, 0]) | (pairs[1:, 1] != pairs[:-1, 1])
    return pairs[is_new]


def overlapping_pairs(world: World | Space) -> Array:
    """An (m, 2) array of the entities that overlap and whose layers let them meet, of any kind of body.

    Each pair comes once, with the lower id first. The rows are in no particular order.

    >>> world = sr.World()
    >>> ids = world.spawn_batch(3, sr.Transform(position=[(0, 0, 0), (1, 0, 0), (5, 0, 0)]), sr.Sphere())
    >>> sr.overlapping_pairs(world).tolist() == [[ids[0], ids[1]]]
    True
    """
    space = QuerySpace.of(world)
    shapes = space.collected()
    found, verdicts = space.broad_phase.find_pairs(shapes, space.team), space.bundle(Verdicts)
    (pairs,) = allocate_together([np.dtype((np.int64, 2))], found.count)
    verdicts.update(pairs=found.pairs, entities=pairs.reshape(-1))
    if shapes.box_count > 1 or shapes.present >> BOX > 1:
        verdicts.update(scene=space.make_ready(GAP, False).address, convex=_convex_overlaps.entry.address)
    if shapes.present >> MESH:
        verdicts.scenery = _scenery_overlaps.entry.address
    tally = space.team.run(_judge, shapes, verdicts, end=found.count, grain=2048)
    if tally & 0xFFFFFFFF:
        pairs = pairs[: _close_up(verdicts, end=found.count)]
    return _sorted_without_repeats(pairs) if tally >> 32 else pairs
