"""Which pairs make a single point, which make manifolds, and which are not to meet after all."""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import address_in, reserve, run, scratch, span_at
from serried.kernels.records import Workspace, pointer, span
from serried.kernels.scalars import i64, u8
from serried.kernels.thread_pool import JobBoard, ThreadPool
from serried.kernels.vectors import Vec4
from serried.systems.collision.broad.output import Output, Pair, pairs_in
from serried.systems.collision.broad.sorting import has_pair
from serried.systems.collision.contacts.records import (
    NEED_BITS,
    UNSOLVED,
    Contacts,
    Edges,
    Link,
    index_keys,
    manifolds_of,
)
from serried.systems.collision.geometry.convex import HALF_SPACE
from serried.systems.collision.narrow.convex_parts import ConvexParts, find_planes, take_pairs
from serried.systems.collision.narrow.internal_edges import EdgeGroups, fix_internal_edges
from serried.systems.collision.narrow.manifolds import find_manifolds
from serried.systems.collision.narrow.points import Candidates, find_points
from serried.systems.collision.narrow.recycling import choose_actions
from serried.systems.collision.narrow.tile_edges import TileEdges, survey
from serried.systems.collision.proxies import (
    ASLEEP,
    BOX,
    DYNAMIC,
    ELABORATE,
    FINISHED,
    KIND_MASK,
    RIGID,
    SENSOR,
    TURNING,
    Shape,
    Shapes,
    form_of,
)
from serried.systems.collision.scene import mixed

_SINGLE_POINT, _MANIFOLDS, _NOWHERE = range(3)


class NarrowPhase(Workspace):
    """It keeps memory between steps, and nothing that affects a result.

    The pairs that need only a single point come first among the contacts, and those with manifolds after.
    """

    pool = pointer(JobBoard)
    candidates = pointer(Candidates)
    tiles = pointer(TileEdges)
    parts = pointer(ConvexParts)
    groups = pointer(EdgeGroups)
    points = pointer(Edges)
    manifolds = pointer(Edges)
    choices = span(u8)
    spare = span(Pair)
    # A hash set of the pairs of entity indices that are not to meet, with zero for a free place.
    excluded = span(i64)
    excluded_mask: i64  # Zero if there are none.
    riding = span(i64)  # Sorted, for `has_pair`: each body and what rides on it, which do not meet either.


def new_narrow_phase(thread_pool: ThreadPool) -> NarrowPhase:
    parts = {
        "candidates": Candidates(),
        "tiles": TileEdges(),
        "parts": ConvexParts(pool=thread_pool.pool),
        "groups": EdgeGroups(),
    }
    return NarrowPhase(pool=thread_pool.pool, points=Edges(), manifolds=Edges(), **parts)


@inline
def link_of(narrow: NarrowPhase, contacts: Contacts, row: int) -> tuple[bool, Link]:
    """Whether a contact is solved, and one of its links."""
    (first, stop), is_point = manifolds_of(contacts, row), row < narrow.points.count
    if not is_point and stop == first:
        return False, scratch(Link, 1)[0]
    link = narrow.points.links[row] if is_point else narrow.manifolds.links[first]
    return link.color != UNSOLVED, link


@inline
def place_among_excluded(narrow: NarrowPhase, a: int, b: int) -> tuple[int, int]:
    """Where the key for two entity indices is or would go, and that key."""
    key = min(a, b) << 32 | max(a, b)
    at = mixed(0, key) & narrow.excluded_mask
    while narrow.excluded[at] and narrow.excluded[at] != key:
        at = at + 1 & narrow.excluded_mask
    return at, key


@inline
def is_excluded(narrow: NarrowPhase, a: Shape, b: Shape) -> bool:
    if len(narrow.riding) and (
        has_pair(narrow.riding, a.entity, b.entity) or has_pair(narrow.riding, b.entity, a.entity)
    ):
        return True
    if not narrow.excluded_mask:
        return False
    return narrow.excluded[place_among_excluded(narrow, a.entity & INDEX_MASK, b.entity & INDEX_MASK)[0]] != 0


@kernel
def _choose_paths(shapes: Shapes, narrow: NarrowPhase, begin: int, end: int) -> int:
    """Returns how many are not for single points."""
    pairs, others = narrow.candidates.pairs, 0
    for index in range(begin, end):
        pair, choice = pairs[index], _SINGLE_POINT
        if (shapes.traits[pair.a] | shapes.traits[pair.b]) & ELABORATE or narrow.excluded_mask:
            a, b = shapes.records[pair.a], shapes.records[pair.b]
            either = a.flags | b.flags
            if either & KIND_MASK > BOX or (
                either & (RIGID | TURNING | FINISHED) and either & (DYNAMIC | SENSOR) == DYNAMIC
            ):
                choice = _MANIFOLDS if min(form_of(a.flags), form_of(b.flags)) < HALF_SPACE else _NOWHERE
            if (
                either & (SENSOR | ASLEEP) == ASLEEP
            ):  # One that is still asleep has no contact but with a sensor.
                choice = _NOWHERE
            if not either & SENSOR and is_excluded(narrow, a, b):
                choice = _NOWHERE
        narrow.choices[index], others = choice, others + (choice != _SINGLE_POINT)
    return others


@inline
def _dispatch(shapes: Shapes, narrow: NarrowPhase, count: int, first_still: int) -> tuple[int, int]:
    """Put the pairs for single points first. Returns how many they are, and how many are kept in all."""
    pairs, simple, others, narrow.tiles.first = narrow.candidates.pairs, 0, 0, first_still
    reserve(narrow, count, "choices", "spare")
    if not run(narrow.pool, _choose_paths, shapes, narrow, end=count, grain=2048):
        return count, count
    words, spare = span_at(i64, address_in(pairs, 0), count), span_at(i64, address_in(narrow.spare, 0), count)
    for index in range(count):
        if index == first_still:
            narrow.tiles.first = simple
        words[simple] = spare[others] = words[index]
        simple, others = (
            simple + (narrow.choices[index] == _SINGLE_POINT),
            others + (narrow.choices[index] == _MANIFOLDS),
        )
    for index in range(others):
        words[simple + index] = spare[index]
    return simple, simple + others


@driver
def find_contacts(
    shapes: Shapes,
    narrow: NarrowPhase,
    found: Output,
    contacts: Contacts,
    previous: Contacts,
    first_still: int,
    unused: int,
) -> int:
    """Fill in `contacts` and the edges, and put the pairs in the order of the contacts.

    Returns the solver's optional passes that some contact calls for, `tallied`.
    """
    candidates, tiles, parts, points = narrow.candidates, narrow.tiles, narrow.parts, narrow.points
    candidates.pairs = tiles.pairs = pairs_in(found)
    simple, count = _dispatch(shapes, narrow, found.count, first_still)
    contacts.count, contacts.manifold_count, points.count, narrow.manifolds.count = count, 0, simple, 0
    contacts.indexed = -1
    if not count:
        return 0
    reserve(contacts, count, "keys", "records", "loads", "surface_velocities")
    reserve(points, simple, "links")
    candidates.links, points.keys = points.links, contacts.keys
    candidates.places = span_at(Vec4, address_in(shapes.records, 0), 4 * shapes.count)
    candidates.paths = span_at(Vec4, address_in(candidates.places, 1), 4 * shapes.count - 1)
    index_keys(previous)
    survey(narrow.pool, shapes, tiles, simple)
    needs = run(
        narrow.pool,
        find_points,
        shapes,
        candidates,
        tiles,
        contacts,
        previous,
        end=simple,
        grain=512 + (simple >> NEED_BITS - 1),
    )
    if count > simple:
        parts.has_riders = len(narrow.riding)
        take_pairs(shapes, parts, span_at(Pair, address_in(candidates.pairs, simple), count - simple))
        run(narrow.pool, choose_actions, shapes, parts, contacts, previous, end=count - simple, grain=256)
        find_planes(shapes, parts)
        fix_internal_edges(shapes, parts, narrow.groups)
        needs |= find_manifolds(shapes, parts, narrow.manifolds, contacts, previous)
    return needs
