"""Overlap queries in bulk. They see the columns as they stand, need no plugin, and count touching."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.field_types import f32, quat, vec3
from serried.ecs.fields import FieldOptions
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import inverse, rotate
from serried.kernels.primitives import prefetch
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f64, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision import tree
from serried.systems.collision.broad_phase import QUERY_PAIR_LIMIT
from serried.systems.collision.collector import DEFAULTS, GRAIN, KERNELS, flags_for_all
from serried.systems.collision.components import ALL_LAYERS, MAX_SIZE, Box, Sphere
from serried.systems.collision.geometry import boxes_meet, point_to_box
from serried.systems.collision.pair_buffer import Pair, PairBuffer, TooManyPairs
from serried.systems.collision.query_space import ANY, MASK, Arguments, QuerySpace
from serried.systems.collision.shapes import GROUPED, PROBE, SEEKING, SENSOR, Shapes, Source


class Overlaps(NamedTuple):
    """A row for each query and entity that overlap, sorted by query and then by entity."""

    query: Array  # The row of the arguments.
    entity: Array


class Verdicts(Bundle):
    pairs = span(Pair)
    entities = span(i64)  # Two for each pair. The first is -1 if they do not overlap.
    excluded: i64  # Flags that rule out the second shape.


@inline
def _overlap(first: Shapes, a: int, second: Shapes, b: int) -> bool:
    one, other = first.records[a], second.records[b]
    offset = other.centre - one.centre
    if a >= first.box_count and b >= second.box_count:
        # In float64, where the answer for float32 spheres is as good as exact.
        x, y = f64(other.centre.x) - one.centre.x, f64(other.centre.y) - one.centre.y
        z, radii = f64(other.centre.z) - one.centre.z, f64(one.radius) + other.radius
        return x * x + y * y + z * z <= radii * radii
    if a < first.box_count and b < second.box_count:
        still = Vec3(0.0, 0.0, 0.0)
        return boxes_meet(first.boxes[a], second.boxes[b], offset, still, still, first.slop)[2] <= 0.0
    box, radius = (first.boxes[a], other.radius) if a < first.box_count else (second.boxes[b], one.radius)
    return point_to_box(rotate(inverse(box.rotation), offset), box.half_extents)[1] <= radius


@kernel
def _judge(first: Shapes, second: Shapes, verdicts: Verdicts, begin: int, end: int) -> int:
    """Returns how many pairs fail, plus 2**32 for each that is of a group and so may be a repeat."""
    tally = 0
    for at in range(begin, end):
        pair, ahead = verdicts.pairs[at], verdicts.pairs[min(at + 8, end - 1)]
        prefetch(first.records, ahead.a)
        prefetch(second.records, ahead.b)
        one, other = first.records[pair.a], second.records[pair.b]
        low, high = min(one.entity, other.entity), max(one.entity, other.entity)
        # Box against box is measured from the lower id, so that rounding does not depend on the order.
        if one.entity == low:
            overlaps = _overlap(first, pair.a, second, pair.b)
        else:
            overlaps = _overlap(second, pair.b, first, pair.a)
        overlaps &= not other.flags & verdicts.excluded
        verdicts.entities[2 * at], verdicts.entities[2 * at + 1] = low if overlaps else -1, high
        tally += (not overlaps) + (i64((one.flags | other.flags) & GROUPED != 0) << 32)
    return tally


def _judged(
    world: World, first: Shapes, second: Shapes, found: PairBuffer, excluded: int
) -> tuple[Array, bool]:
    entities = np.empty((found.count, 2), np.int64)
    verdicts = QuerySpace.of(world).bundle(Verdicts)
    verdicts.update(pairs=found.pairs, entities=entities.reshape(-1), excluded=excluded)
    tally = world.team.run(_judge, first, second, verdicts, end=found.count, grain=2048)
    if tally & 0xFFFFFFFF:
        entities = entities.take(np.flatnonzero(entities[:, 0] >= 0), axis=0)
    return entities, bool(tally >> 32)


def _sorted_without_repeats(pairs: Array) -> Array:
    pairs = pairs.take(np.lexsort(pairs.T[::-1]), axis=0)
    is_new = np.ones(len(pairs), np.bool_)
    is_new[1:] = (pairs[1:, 0] != pairs[:-1, 0]) | (pairs[1:, 1] != pairs[:-1, 1])
    return pairs[is_new]


def overlapping_pairs(world: World) -> Array:
    """An (m, 2) array of the entities that overlap and whose layers let them meet, of any kind of body.

    Each pair comes once, with the lower id first. The rows are in no particular order.

    >>> world = sr.World()
    >>> ids = world.spawn_batch(3, sr.Transform(position=[(0, 0, 0), (1, 0, 0), (5, 0, 0)]), sr.Sphere())
    >>> sr.overlapping_pairs(world).tolist() == [[ids[0], ids[1]]]
    True
    """
    space = QuerySpace.of(world)
    shapes = space.collector.collect(world)
    pairs, may_repeat = _judged(world, shapes, shapes, space.broad_phase.find_pairs(shapes, world.team), 0)
    return _sorted_without_repeats(pairs) if may_repeat else pairs


_SIZE, _UNTURNED = FieldOptions(low=0, high=MAX_SIZE), (0, 0, 0, 1)
_SPHERES = Arguments("overlap_sphere", centres=(vec3, ANY), radii=(f32, _SIZE), mask=MASK)
_POINTS = Arguments("contains_point", points=(vec3, ANY), mask=MASK)
_BOXES = Arguments(
    "overlap_box",
    centres=(vec3, ANY),
    half_extents=(vec3, _SIZE),
    rotations=(quat, FieldOptions(_UNTURNED)),
    mask=MASK,
)


def overlap_sphere(
    world: World, centres: Any, radii: Any, *, mask: Any = ALL_LAYERS, sensors: bool = False
) -> Overlaps:
    """The entities that each sphere overlaps, among the members of the layers in `mask`.

    >>> world = sr.World()
    >>> crate = world.spawn(sr.Box())
    >>> sr.overlap_sphere(world, [(9, 0, 0), (1, 0, 0)], 0.5).query
    array([1])
    """
    count, given = _SPHERES.check(centres=centres, radii=radii, mask=mask)
    return _probe(
        world, Sphere, count, sensors, given["mask"], position=given["centres"], radius=given["radii"]
    )


def overlap_box(
    world: World,
    centres: Any,
    half_extents: Any,
    rotations: Any = _UNTURNED,
    *,
    mask: Any = ALL_LAYERS,
    sensors: bool = False,
) -> Overlaps:
    """The entities that each box overlaps."""
    count, given = _BOXES.check(centres=centres, half_extents=half_extents, rotations=rotations, mask=mask)
    columns = {
        "position": given["centres"],
        "half_extents": given["half_extents"],
        "rotation": given["rotations"],
    }
    return _probe(world, Box, count, sensors, given["mask"], **columns)


def contains_point(world: World, points: Any, *, mask: Any = ALL_LAYERS, sensors: bool = False) -> Overlaps:
    """The entities that each point is in or on."""
    count, given = _POINTS.check(points=points, mask=mask)
    return _probe(
        world, Sphere, count, sensors, given["mask"], position=given["points"], radius=np.zeros(1, np.float32)
    )


def _probe(world: World, kind: type, count: int, sensors: bool, mask: Array, **columns: Array) -> Overlaps:
    """Probes are shapes like any other, whose entity is their row: lower than every id."""
    space = QuerySpace.of(world)
    shapes, rows = space.indexed(world, count), np.arange(count)
    probes, source, seekers = space.bundle(Shapes), space.bundle(Source), space.bundle(tree.Seekers)
    probes.update(count=count, box_count=count if kind is Box else 0)
    probes.reserve(count, "bounds", "pickiness", "records")
    probes.reserve(probes.box_count, "boxes")
    source.update(**DEFAULTS | {"mask": mask}, entity=rows, owner=rows, flags=flags_for_all(SEEKING | PROBE))
    for name, column in columns.items():
        setattr(source, name, column if len(column) == count else np.repeat(column, count, axis=0))
    world.team.run(KERNELS[kind], source, probes, end=count, grain=GRAIN)
    found, seekers.indices = space.broad_phase.found, rows.astype(np.int32)
    found.clear(QUERY_PAIR_LIMIT)
    try:
        search = tree.pairs_with_tree, probes, seekers, shapes, space.tree
        found.search("probes", world.team, *search, end=count if shapes.count else 0, grain=256)
    except TooManyPairs:
        raise InvalidValue(
            f"the query finds more than {QUERY_PAIR_LIMIT:,} overlaps, which is the limit"
        ) from None
    pairs = _sorted_without_repeats(_judged(world, probes, shapes, found, 0 if sensors else SENSOR)[0])
    return Overlaps(pairs[:, 0].copy(), pairs[:, 1].copy())
