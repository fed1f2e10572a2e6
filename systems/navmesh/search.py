"""A* over the portals.

Each node carries the funnel that leads to it, so its cost is that of the taut path. Costs between the middles
of portals would favour whichever corridor has the smallest polygons.
"""

from __future__ import annotations

from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.maths import distance, dot
from serried.kernels.primitives import copy_record, scratch
from serried.kernels.records import Record, Workspace, pointer, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec2, Vec3
from serried.systems.navmesh.graph import NavGraph, from_above, turn
from serried.systems.navmesh.heap import CLOSED, rise, take_first


class Funnel(Record):
    apex: Vec2
    left: Vec2  # These two are at the apex while nothing narrows the view.
    right: Vec2
    cost: f32  # Up to the apex.
    before: i32  # The last portal, or -1.


class PathCorner(Record):
    point: Vec3
    polygon: i32
    link: i32  # The portal of the link that is taken from here, or -1.


class PathSearch(Workspace):
    """A node is a portal or, after those, the goal. Its values are good only if it has the search's stamp."""

    graph = pointer(NavGraph)
    start: Vec3
    goal: Vec3
    first: i64  # Their polygons.
    last: i64
    greed: f32  # What remains is overrated by this factor, which trades the shortest way for a quick answer.
    stamp: i64
    open_count: i64
    work: i64  # Nodes taken, over all searches.
    stamps = span(i64)
    funnels = span(Funnel)
    totals = span(f32)
    estimates = span(f32)
    heap = span(i32)
    places = span(i32)
    corridor = span(i32)  # The portals on the way, and
    length: i64  # their number.
    corners = span(PathCorner)
    count: i64
    points = span(Vec3)  # The corners, and more where the floor bends.
    samples = span(Vec3)


@inline
def _narrow(funnel: Funnel, left: Vec2, right: Vec2) -> None:
    apex = funnel.apex
    is_left, is_right = (
        turn(funnel.left - apex, right - apex) > 0.0,
        turn(funnel.right - apex, left - apex) < 0.0,
    )
    if is_left and is_right:  # It is behind, so the way turns back round the nearer side.
        is_left = distance(funnel.left, left) < distance(funnel.right, right)
    if is_left or is_right:
        funnel.apex = funnel.left if is_left else funnel.right
        funnel.cost, funnel.left, funnel.right = funnel.cost + distance(apex, funnel.apex), left, right
        return
    if turn(funnel.left - apex, left - apex) <= 0.0:
        funnel.left = left
    if turn(funnel.right - apex, right - apex) >= 0.0:
        funnel.right = right


@inline
def _cost_to(funnel: Funnel, place: Vec2) -> float:
    apex = bend = funnel.apex
    if turn(funnel.left - apex, place - apex) > 0.0:
        bend = funnel.left
    elif turn(funnel.right - apex, place - apex) < 0.0:
        bend = funnel.right
    return funnel.cost + distance(apex, bend) + distance(bend, place)


@inline
def _crossing(apex: Vec2, goal: Vec2, left: Vec2, right: Vec2) -> Vec2:
    """The place on a portal by which the way from the apex to the goal is shortest."""
    across = right - left
    near, far = abs(turn(across, apex - left)) + 1e-9, abs(turn(across, goal - left)) + 1e-9
    along = dot(apex + (goal - apex) * (near / (near + far)) - left, across) / max(dot(across, across), 1e-12)
    return left + across * min(max(along, 0.0), 1.0)


@inline
def _offer(search: PathSearch, node: int, funnel: Funnel, total: float, rest: float) -> None:
    estimate = total + rest * search.greed
    if search.stamps[node] != search.stamp:
        search.stamps[node], search.places[node] = search.stamp, search.open_count
        search.open_count += 1
    elif estimate >= search.estimates[node]:
        return
    search.totals[node], search.estimates[node] = total, estimate
    copy_record(funnel, search.funnels[node])
    rise(search, node, i64(search.places[node]))


@inline
def _expand(search: PathSearch, polygon: int, reached: Funnel, node: int) -> None:
    graph, goal, funnel = search.graph, from_above(search.goal), scratch(Funnel, 1)[0]
    if polygon == search.last:
        funnel.before = node
        _offer(search, graph.portal_count, funnel, _cost_to(reached, goal), 0.0)
    following = i64(graph.polygons[polygon].portal)
    while following >= 0:
        at, portal = following, graph.portals[following]
        following = i64(portal.next)
        if search.stamps[at] == search.stamp and search.places[at] == CLOSED:
            continue
        if portal.link >= 0:
            link = graph.links[portal.link]
            funnel.apex = funnel.left = funnel.right = place = from_above(link.end)
            funnel.cost = total = _cost_to(reached, portal.left) + distance(link.start, link.end) + link.cost
        elif (
            node >= 0
            and graph.portals[node].left == portal.right
            and graph.portals[node].right == portal.left
        ):
            continue
        else:
            copy_record(reached, funnel)
            _narrow(funnel, portal.left, portal.right)
            place = _crossing(funnel.apex, goal, portal.left, portal.right)
            total = _cost_to(funnel, place)
        funnel.before = node
        _offer(search, at, funnel, total, distance(place, goal))


@driver
def find_corridor(search: PathSearch, begin: int, end: int) -> int:
    """Returns whether there is one."""
    graph, funnel = search.graph, scratch(Funnel, 1)[0]
    funnel.apex = funnel.left = funnel.right = from_above(search.start)
    funnel.cost, search.stamp, search.open_count = 0.0, search.stamp + 1, 0
    polygon, node = search.first, -1
    while node != graph.portal_count:
        if node >= 0:
            polygon, funnel = i64(graph.portals[node].to), search.funnels[node]
        _expand(search, polygon, funnel, node)
        if not search.open_count:
            return False
        search.open_count, search.work = search.open_count - 1, search.work + 1
        node = take_first(search, search.open_count)
    corridor, count = search.corridor, 0
    while search.funnels[node].before >= 0:
        node = i64(search.funnels[node].before)
        corridor[count], count = node, count + 1
    for at in range(count >> 1):
        corridor[at], corridor[count - 1 - at] = corridor[count - 1 - at], corridor[at]
    search.length = count
    return True
