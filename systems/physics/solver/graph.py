"""Slots for the bodies that have contacts, and colours for the contacts.

A contact keeps its colour from step to step, and new ones are coloured in the order of their keys. A body's
contacts are solved in the order of their colours, so its path depends on its neighbours' ids and on nothing
else: not on the tables, the grid, the threads or bodies elsewhere. Joints, manifolds and single points
are solved one kind after another, so each kind is coloured by itself, over the same slots.
"""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import driver, kernel, vectorised_kernel
from serried.kernels.linkage import host_function, inline
from serried.kernels.primitives import LANES, lowest_bit, prefetch, reserve, run
from serried.kernels.records import WORKSPACES, Workspace, span
from serried.kernels.scalars import i32, i64
from serried.kernels.thread_pool import JobBoard
from serried.systems.collision.contacts.records import DRIVEN, LEVELS, UNCOLORED, UNSOLVED, Edges, Link

# Colours that fit a body's bit set. A contact that finds none free goes after all its bodies' others.
LASTING_COLORS = 62
_SLOTS, _NEW, _NOTED = range(3)
_CLASHING = -1


class Graph(Workspace):
    """Slot 0 is a body at rest, for `FIXED` ends and for lanes with no contact. It takes no colours.

    A `DRIVEN` end gets a slot per contact, so that no two threads ever write to one.
    """

    top: i64  # The highest level of substeps in use.
    level: i64  # For which slots are being given.
    slot_of = span(i32)  # That of `Bodies`.
    taken = span(i64)  # By slot: a bit for each colour in use.
    last_color = span(i32)  # By slot: the highest past the lasting ones, or `_CLASHING`.
    totals = span(i64)
    holders = span(i32)  # The entities that have slots, unless it is quicker to clear them all.
    new_contacts = span(i32)
    new_keys = span(i64)
    new_order = span(i64)
    sizes = span(i64)  # By colour.
    next_place = span(i64)
    last_place = span(i64)


@inline
def _slot(graph: Graph, index: int, slots: int) -> tuple[int, int]:
    """Slots are given in the order of the contacts, which the grid has sorted by place."""
    if index < 0:
        return slots * (index == DRIVEN), slots + (index == DRIVEN)
    is_new = i64(graph.slot_of[index] == 0)  # Nothing could predict a branch on this.
    slot = graph.slot_of[index] = graph.slot_of[index] | slots & -is_new
    return slot, slots + is_new


@inline
def _take(graph: Graph, link: Link, color: int) -> None:
    graph.taken[link.a] |= i64(link.a != 0) << color
    graph.taken[link.b] |= i64(link.b != 0) << color


@inline
def _list_as_new(graph: Graph, edges: Edges, index: int) -> None:
    new, edges.links[index].color = graph.totals[_NEW], UNCOLORED
    graph.new_contacts[new], graph.new_keys[new], graph.totals[_NEW] = index, edges.keys[index], new + 1


@kernel
def _keep_colors(graph: Graph, edges: Edges, begin: int, end: int) -> int:
    """Returns whether some clash, as they can if a body was static in the last step."""
    graph.totals[_NEW], clashes, taken = 0, False, graph.taken
    for index in range(begin, end):
        link = edges.links[index]
        a, b, color = link.a, link.b, link.color
        if not 0 <= color < LASTING_COLORS:
            if color != UNSOLVED:
                _list_as_new(graph, edges, index)
            continue
        of_a, of_b, size = taken[a], taken[b], graph.sizes[color]
        if (of_a | of_b) >> color & 1:
            for slot in a, b:
                graph.last_color[slot] = _CLASHING if taken[slot] >> color & 1 else graph.last_color[slot]
            clashes = True
        taken[a], taken[b], graph.sizes[color] = (
            of_a | i64(a != 0) << color,
            of_b | i64(b != 0) << color,
            size + 1,
        )
    return clashes


@kernel
def _give_up_clashing(graph: Graph, edges: Edges, begin: int, end: int) -> None:
    """All of a body's colours, since to keep the first of each would let the order of the edges show."""
    for index in range(begin, end):
        link = edges.links[index]
        if link.color >= 0 and _CLASHING in (graph.last_color[link.a], graph.last_color[link.b]):
            graph.taken[link.a] &= ~(1 << link.color)
            graph.taken[link.b] &= ~(1 << link.color)
            graph.sizes[link.color] -= 1
            _list_as_new(graph, edges, index)


@kernel
def _color_new(graph: Graph, edges: Edges, begin: int, end: int) -> int:
    """Returns the number of colours."""
    colors = LASTING_COLORS
    for at in range(begin, end):
        link = edges.links[graph.new_contacts[graph.new_order[at]]]
        color = lowest_bit(~(graph.taken[link.a] | graph.taken[link.b]))
        if color < LASTING_COLORS:
            _take(graph, link, color)
        else:
            color = max(graph.last_color[link.a], graph.last_color[link.b]) + 1
            graph.last_color[link.a] = graph.last_color[link.b] = color
            graph.last_color[0] = LASTING_COLORS - 1
            if color == colors:
                graph.sizes[color] = 0
                colors += 1
        link.color = color
        graph.sizes[color] += 1
    return colors


@kernel
def _place(graph: Graph, edges: Edges, begin: int, end: int) -> None:
    """Give each edge a lane in a batch of its colour."""
    for index in range(begin, end):
        link = edges.links[index]
        if link.color != UNSOLVED:
            link.place = graph.next_place[link.color]
            graph.next_place[link.color] += 1


@kernel
def _place_and_list(graph: Graph, edges: Edges, begin: int, end: int) -> None:
    """Light work from the front of each colour and heavy from the back, so that few batches mix them."""
    for index in range(begin, end):
        link = edges.links[index]
        if link.color != UNSOLVED:
            cursors, step = (graph.last_place, -1) if link.place else (graph.next_place, 1)
            link.place = cursors[link.color]
            cursors[link.color], edges.by_place[link.place] = link.place + step, index


@driver
def begin_graph(graph: Graph, begin: int, edge_count: int) -> None:
    """Take back the last step's slots."""
    slot_of, noted = graph.slot_of, graph.totals[_NOTED]
    for index in range(len(slot_of) if noted < 0 else 0):
        slot_of[index] = 0
    for at in range(noted):
        slot_of[graph.holders[at]] = 0
    graph.totals[_SLOTS], graph.totals[_NOTED] = 1, 0 if 32 * edge_count < len(slot_of) else -1
    reserve(graph, 2 * edge_count + 1 + LANES * LEVELS, "taken", "last_color", "holders")


@inline
def slot_count(graph: Graph) -> int:
    return graph.totals[_SLOTS]


@inline
def fill_lanes(graph: Graph) -> int:
    """Add slots with no body, up to a multiple of `LANES`. Returns how many there then are."""
    while graph.totals[_SLOTS] % LANES:
        graph.totals[_SLOTS] = _slot(graph, DRIVEN, graph.totals[_SLOTS])[1]
    return graph.totals[_SLOTS]


@kernel
def assign_slots(graph: Graph, edges: Edges, begin: int, end: int) -> None:
    """For the edges of one level. It puts them in the links, in place of the entities."""
    slots, noted, top, level = graph.totals[_SLOTS], graph.totals[_NOTED], graph.top, graph.level
    for index in range(begin, end if noted >= 0 else 0):
        link = edges.links[index]
        if link.color != UNSOLVED and not (graph.top and edges.levels[index] != graph.level):
            graph.holders[noted], graph.holders[noted + 1], noted = max(link.a, 0), max(link.b, 0), noted + 2
    for index in range(begin, end):
        link, ahead = edges.links[index], edges.links[min(index + 16, end - 1)]
        prefetch(edges.links, index + 256)
        prefetch(graph.slot_of, ahead.a)
        prefetch(graph.slot_of, ahead.b)
        a, b = link.a, link.b
        if link.color != UNSOLVED and not (top and edges.levels[index] != level):
            link.a, slots = _slot(graph, a, slots)
            link.b, slots = _slot(graph, b, slots)
    graph.totals[_SLOTS], graph.totals[_NOTED] = slots, noted


@vectorised_kernel
def _reset(graph: Graph, begin: int, end: int) -> None:
    """No slot has a colour."""
    for slot in range(begin, end):
        graph.taken[slot], graph.last_color[slot] = 0, LASTING_COLORS - 1


@host_function
def _order_new(address: int, count: int, is_stable: int) -> None:
    graph = WORKSPACES[address]
    graph.new_order[:count] = graph.new_keys[:count].argsort(stable=bool(is_stable))


@driver
def color_edges(graph: Graph, edges: Edges, has_ties: int, unused: int) -> int:
    """Returns the number of colours, whose `sizes` it counts.

    Edges with one key go in the order that they have. Each level then gets that many colours of its own.
    """
    count = edges.count
    _reset(graph, end=slot_count(graph))
    reserve(
        graph,
        (count + LASTING_COLORS) * (graph.top + 1),
        "new_contacts",
        "new_keys",
        "new_order",
        "sizes",
        "next_place",
        "last_place",
    )
    for color in range(LASTING_COLORS):
        graph.sizes[color] = 0
    if _keep_colors(graph, edges, end=count):
        _give_up_clashing(graph, edges, end=count)
        for slot in range(slot_count(graph)):
            graph.last_color[slot] = LASTING_COLORS - 1
    new, keys, order = graph.totals[_NEW], graph.new_keys, graph.new_order
    if new > 64:
        _order_new(graph, begin=new, end=has_ties)
    for start in range(new if new <= 64 else 0):
        at = start
        while at and keys[order[at - 1]] > keys[start]:
            order[at], at = order[at - 1], at - 1
        order[at] = start
    colors = _color_new(graph, edges, end=new)
    for color in range(colors, colors * (graph.top + 1)):
        graph.sizes[color] = 0
    for index in range(count if graph.top else 0):
        link = edges.links[index]
        if link.color != UNSOLVED:
            graph.sizes[link.color] -= 1
            link.color += edges.levels[index] * colors
            graph.sizes[link.color] += 1
    return colors


@inline
def lay_out_colors(graph: Graph, edges: Edges, colors: int) -> int:
    """In a driver: give each colour its batches. Returns how many there are in all."""
    reserve(edges, colors * (graph.top + 1), "stops")
    reserve(edges, LEVELS + 1, "firsts")
    batches = edges.color_count = edges.firsts[0] = 0
    for level in range(LEVELS):
        for color in range(level * colors, (level + 1) * colors * (level <= graph.top)):
            graph.next_place[color] = batches * LANES
            graph.last_place[color] = batches * LANES + graph.sizes[color] - 1
            batches -= -graph.sizes[color] // LANES
            edges.stops[edges.color_count] = batches
            edges.color_count += graph.sizes[color] > 0
        edges.firsts[level + 1] = edges.color_count
    return batches


@inline
def batches_before(edges: Edges, level: int) -> int:
    return edges.stops[edges.firsts[level] - 1] if edges.firsts[level] else 0


@driver
def place_edges(graph: Graph, edges: Edges, is_listed: int, unused: int) -> int:
    """Colour them, and give each a lane. Returns the number of batches."""
    colors = color_edges(graph, edges, begin=is_listed) if edges.count else 0
    batches = lay_out_colors(graph, edges, colors)
    if is_listed and batches:
        reserve(edges, batches * LANES, "by_place")
        for color in range(edges.color_count):
            for lane in range(LANES):
                edges.by_place[edges.stops[color] * LANES - 1 - lane] = -1
        _place_and_list(graph, edges, end=edges.count)
    elif batches:
        _place(graph, edges, end=edges.count)
    for index in range(edges.count if graph.top else 0):
        link = edges.links[index]
        link.color -= edges.levels[index] * colors
    return batches


@inline
def run_colors(pool: JobBoard, job: Any, bodies: Any, batches: Any, edges: Edges, grain: int) -> int:
    """Those of `bodies.level`, one after another.

    Any too small to share out are run in order as one block.
    """
    total, last = 0, edges.firsts[bodies.level + 1]
    done = start = batches_before(edges, bodies.level)
    for color in range(edges.firsts[bodies.level], last + 1):
        stop = edges.stops[color] if color < last else start
        if stop - start > 2 * grain or color == last:
            total += run(pool, job, bodies, batches, begin=done, end=start, grain=start)
            share = max(grain, (stop - start) // (4 * pool.threads) + 1)
            total, done = total + run(pool, job, bodies, batches, begin=start, end=stop, grain=share), stop
        start = stop
    return total
