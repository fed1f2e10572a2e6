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
from serried.systems.collision.contacts import UNSOLVED, Edges

# Colours that fit a body's bit set. A contact that finds none free goes after all its bodies' others.
LASTING_COLOURS = 62
_SLOTS, _NEW = 0, 1


class Graph(Bundle):
    """Slot 0 is a body at rest, for lanes with no contact.

    A shape that is not dynamic gets a slot per contact, so that no two threads ever write to one.
    """

    slot_of = span(i32)  # By entity index; 0 for a body with no contact.
    taken = span(i64)  # By slot: a bit for each colour in use.
    last_colour = span(i32)  # By slot: the highest past the lasting ones.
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
    if index >= 0 and graph.slot_of[index]:
        return i64(graph.slot_of[index]), slots
    if index >= 0:
        graph.slot_of[index] = slots
    graph.taken[slots], graph.last_colour[slots] = 0, LASTING_COLOURS - 1
    return slots, slots + 1


@kernel
def _keep_colours(graph: Graph, edges: Edges, begin: int, end: int) -> None:
    slots, new = graph.totals[_SLOTS], 0
    for index in range(begin, end):
        link, ahead = edges.links[index], edges.links[min(index + 16, end - 1)]
        prefetch(graph.slot_of, ahead.a)
        prefetch(graph.slot_of, ahead.b)
        colour = link.colour
        if colour == UNSOLVED:
            continue
        a, slots = _slot(graph, link.a, slots)
        b, slots = _slot(graph, link.b, slots)
        link.a, link.b = a, b
        # A colour can clash if a body was static in the last step.
        if 0 <= colour < LASTING_COLOURS and not (graph.taken[a] | graph.taken[b]) >> colour & 1:
            graph.taken[a] |= 1 << colour
            graph.taken[b] |= 1 << colour
            graph.sizes[colour] += 1
        else:
            graph.new_contacts[new], graph.new_keys[new] = index, edges.keys[index]
            new += 1
    graph.totals[_SLOTS], graph.totals[_NEW] = slots, new


@kernel
def _colour_new(graph: Graph, edges: Edges, begin: int, end: int) -> int:
    """Returns the number of colours."""
    colours = LASTING_COLOURS
    for at in range(begin, end):
        link = edges.links[graph.new_contacts[graph.new_order[at]]]
        colour = lowest_bit(~(graph.taken[link.a] | graph.taken[link.b]))
        if colour < LASTING_COLOURS:
            graph.taken[link.a] |= 1 << colour
            graph.taken[link.b] |= 1 << colour
        else:
            colour = max(graph.last_colour[link.a], graph.last_colour[link.b]) + 1
            graph.last_colour[link.a] = graph.last_colour[link.b] = colour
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
    _keep_colours(graph, edges, end=count)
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
