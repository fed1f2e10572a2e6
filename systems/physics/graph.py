"""Slots for the bodies that have contacts, and colours for the contacts.

A contact keeps its colour from step to step, and new ones are coloured in the order of their keys. A body's
contacts are solved in the order of their colours, so its path depends on its neighbours' ids and on nothing
else: not on the tables, the grid, the threads or bodies elsewhere. Joints, manifolds and single points
are solved one kind after another, so each kind is coloured by itself, over the same slots.
"""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import inline, kernel
from serried.kernels.primitives import LANES, lowest_bit, prefetch
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i32, i64
from serried.systems.collision.contacts import FIXED, UNCOLOURED, UNSOLVED, Edges, Link

# Colours that fit a body's bit set. A contact that finds none free goes after all its bodies' others.
LASTING_COLOURS = 62
_SLOTS, _NEW = 0, 1
_CLASHING = -1


class Graph(Bundle):
    """Slot 0 is a body at rest, for `FIXED` ends and for lanes with no contact. It takes no colours.

    A `DRIVEN` end gets a slot per contact, so that no two threads ever write to one.
    """

    slot_of = span(i32)  # By entity index; 0 for a body with no contact.
    taken = span(i64)  # By slot: a bit for each colour in use.
    last_colour = span(i32)  # By slot: the highest past the lasting ones, or `_CLASHING`.
    totals = span(i64)
    new_contacts = span(i32)
    new_keys = span(i64)
    new_order = span(i64)
    sizes = span(i64)  # By colour.
    next_place = span(i64)
    last_place = span(i64)


@inline
def _slot(graph: Graph, index: int, slots: int) -> tuple[int, int]:
    """Slots are given in the order of the contacts, which the grid has sorted by place."""
    if index == FIXED:
        return 0, slots
    graph.taken[slots], graph.last_colour[slots] = 0, LASTING_COLOURS - 1
    if index < 0:
        return slots, slots + 1
    is_new = i64(graph.slot_of[index] == 0)  # Nothing could predict a branch on this.
    slot = graph.slot_of[index] = graph.slot_of[index] | slots & -is_new
    return slot, slots + is_new


@inline
def _take(graph: Graph, link: Link, colour: int) -> None:
    graph.taken[link.a] |= i64(link.a != 0) << colour
    graph.taken[link.b] |= i64(link.b != 0) << colour


@inline
def _list_as_new(graph: Graph, edges: Edges, index: int) -> None:
    new, edges.links[index].colour = graph.totals[_NEW], UNCOLOURED
    graph.new_contacts[new], graph.new_keys[new], graph.totals[_NEW] = index, edges.keys[index], new + 1


@kernel
def _keep_colours(graph: Graph, edges: Edges, begin: int, end: int) -> int:
    """Returns whether some clash, as they can if a body was static in the last step."""
    slots, graph.totals[_NEW], clashes = graph.totals[_SLOTS], 0, False
    for index in range(begin, end):
        link, ahead = edges.links[index], edges.links[min(index + 16, end - 1)]
        prefetch(edges.links, index + 256)
        prefetch(graph.slot_of, ahead.a)
        prefetch(graph.slot_of, ahead.b)
        colour = link.colour
        if colour == UNSOLVED:
            continue
        link.a, slots = _slot(graph, link.a, slots)
        link.b, slots = _slot(graph, link.b, slots)
        if not 0 <= colour < LASTING_COLOURS:
            _list_as_new(graph, edges, index)
            continue
        if (graph.taken[link.a] | graph.taken[link.b]) >> colour & 1:
            for slot in link.a, link.b:
                graph.last_colour[slot] = (
                    _CLASHING if graph.taken[slot] >> colour & 1 else graph.last_colour[slot]
                )
            clashes = True
        _take(graph, link, colour)
        graph.sizes[colour] += 1
    graph.totals[_SLOTS] = slots
    return clashes


@kernel
def _give_up_clashing(graph: Graph, edges: Edges, begin: int, end: int) -> None:
    """All of a body's colours, since to keep the first of each would let the order of the edges show."""
    for index in range(begin, end):
        link = edges.links[index]
        if link.colour >= 0 and _CLASHING in (graph.last_colour[link.a], graph.last_colour[link.b]):
            graph.taken[link.a] &= ~(1 << link.colour)
            graph.taken[link.b] &= ~(1 << link.colour)
            graph.sizes[link.colour] -= 1
            _list_as_new(graph, edges, index)


@kernel
def _colour_new(graph: Graph, edges: Edges, begin: int, end: int) -> int:
    """Returns the number of colours."""
    colours = LASTING_COLOURS
    for at in range(begin, end):
        link = edges.links[graph.new_contacts[graph.new_order[at]]]
        colour = lowest_bit(~(graph.taken[link.a] | graph.taken[link.b]))
        if colour < LASTING_COLOURS:
            _take(graph, link, colour)
        else:
            colour = max(graph.last_colour[link.a], graph.last_colour[link.b]) + 1
            graph.last_colour[link.a] = graph.last_colour[link.b] = colour
            graph.last_colour[0] = LASTING_COLOURS - 1
            if colour == colours:
                graph.sizes[colour] = 0
                colours += 1
        link.colour = colour
        graph.sizes[colour] += 1
    return colours


@kernel
def _place(graph: Graph, edges: Edges, begin: int, end: int) -> None:
    for index in range(begin, end):
        link = edges.links[index]
        if link.colour != UNSOLVED:
            link.place = graph.next_place[link.colour]
            graph.next_place[link.colour] += 1


@kernel
def _place_and_list(graph: Graph, edges: Edges, begin: int, end: int) -> None:
    """Light work from the front of each colour and heavy from the back, so that few batches mix them."""
    for index in range(begin, end):
        link = edges.links[index]
        if link.colour != UNSOLVED:
            cursors, step = (graph.last_place, -1) if link.place else (graph.next_place, 1)
            link.place = cursors[link.colour]
            cursors[link.colour], edges.by_place[link.place] = link.place + step, index


def begin(graph: Graph, edge_count: int, index_limit: int) -> None:
    graph.reserve(index_limit, "slot_of")
    graph.slot_of[:] = 0
    graph.reserve(2, "totals")
    graph.totals[_SLOTS] = 1
    graph.reserve(2 * edge_count + 1, "taken", "last_colour")


def slot_count(graph: Graph) -> int:
    return int(graph.totals[_SLOTS])


def colour(graph: Graph, edges: Edges, is_listed: bool) -> Array:
    """For each colour in use, the batch after its last. Edges with one key go in the order that they have."""
    count, slots = edges.count, slot_count(graph)
    if not count:
        return np.zeros(0, np.int64)
    graph.taken[:slots], graph.last_colour[:slots] = 0, LASTING_COLOURS - 1
    graph.reserve(count + LASTING_COLOURS, "new_contacts", "new_keys", "sizes")
    graph.sizes[:LASTING_COLOURS] = 0
    if _keep_colours(graph, edges, end=count):
        _give_up_clashing(graph, edges, end=count)
        graph.last_colour[: slot_count(graph)] = LASTING_COLOURS - 1
    new = int(graph.totals[_NEW])
    graph.new_order = graph.new_keys[:new].argsort(stable=is_listed)
    batches = -(-graph.sizes[: _colour_new(graph, edges, end=new)] // LANES)
    stops = np.cumsum(batches)
    graph.next_place = (stops - batches) * LANES
    if is_listed:
        graph.last_place = graph.next_place + graph.sizes[: len(stops)] - 1
        edges.by_place = np.full(stops[-1] * LANES, -1, np.int32)
    (_place_and_list if is_listed else _place)(graph, edges, end=count)
    return stops[batches > 0]
