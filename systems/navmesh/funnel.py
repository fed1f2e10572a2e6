"""From a corridor of portals to the corners of a taut path, by the funnel algorithm."""

from __future__ import annotations

from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.maths import distance, lerp
from serried.kernels.primitives import extend
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec2, Vec3
from serried.systems.navmesh.graph import (
    REACHED,
    from_above,
    is_in_line,
    locate,
    nearest_on_segment,
    on_floor,
    trace,
    turn,
    way_out,
)
from serried.systems.navmesh.search import PathSearch, find_corridor

_MOST_ROUNDS = 8  # Of cutting corners.
_LEAST_CUT = 0.05  # In cells.
_MOST_SAMPLES = 1 << 14  # Of the floor's height, between two corners.


@inline
def _add_corner(search: PathSearch, point: Vec3, polygon: int, link: int) -> None:
    """It drops the corners before it that a straight line can pass by."""
    while (
        search.count >= 2
        and max(search.corners[search.count - 1].link, search.corners[search.count - 2].link) < 0
    ):
        earlier = search.corners[search.count - 2]
        if not is_in_line(search.graph, i64(earlier.polygon), earlier.point, point):
            break
        search.count -= 1
    extend(search, search.count + 1, "corners")
    corner = search.corners[search.count]
    corner.point, corner.polygon, corner.link = point, polygon, link
    search.count += 1


@inline
def _pull_taut(search: PathSearch, first: int, stop: int, end: Vec2) -> None:
    """From the last corner, through `corridor[first]` and on to before `corridor[stop]`."""
    graph, at = search.graph, first
    apex = left = right = from_above(search.corners[search.count - 1].point)
    left_at = right_at = first
    while at <= stop:
        new_left = new_right = end
        if at < stop:
            new_left, new_right = (
                graph.portals[search.corridor[at]].left,
                graph.portals[search.corridor[at]].right,
            )
        is_fresh = left == apex and right == apex
        if is_fresh and distance(nearest_on_segment(new_left, new_right, apex), apex) < 1e-3 * graph.cell:
            at += 1
            continue
        is_left, is_right = (
            turn(left - apex, new_right - apex) > 0.0,
            turn(right - apex, new_left - apex) < 0.0,
        )
        if is_left and is_right:
            is_left = distance(left, new_left) < distance(right, new_right)
        if is_left or is_right:
            apex, at = (left, left_at) if is_left else (right, right_at)
            left = right = apex
            polygon = i64(graph.portals[search.corridor[at]].to)
            _add_corner(search, on_floor(graph, polygon, apex), polygon, -1)
        else:
            if turn(left - apex, new_left - apex) <= 0.0:
                left, left_at = new_left, at
            if turn(right - apex, new_right - apex) >= 0.0:
                right, right_at = new_right, at
        at += 1


@inline
def _straighten(search: PathSearch) -> None:
    """Each stretch between links by itself."""
    graph, point, polygon, first, search.count = search.graph, search.start, search.first, 0, 0
    while True:
        _add_corner(search, point, polygon, -1)
        stop = first
        while stop < search.length and graph.portals[search.corridor[stop]].link < 0:
            polygon, stop = i64(graph.portals[search.corridor[stop]].to), stop + 1
        portal = i64(search.corridor[stop]) if stop < search.length else -1
        point = graph.links[graph.portals[portal].link].start if portal >= 0 else search.goal
        _pull_taut(search, first, stop, from_above(point))
        _add_corner(search, point, polygon, portal)
        if portal < 0:
            return
        point, polygon, first = (
            graph.links[graph.portals[portal].link].end,
            i64(graph.portals[portal].to),
            stop + 1,
        )


@inline
def _enter(search: PathSearch, portal: int) -> int:
    """Add it to the corridor, or take out the last if it leads straight back. Returns the polygon beyond."""
    portals, length = search.graph.portals, search.length
    last, new = portals[search.corridor[length - 1] if length else portal], portals[portal]
    if length and max(last.link, new.link) < 0 and last.left == new.right and last.right == new.left:
        search.length -= 1
    else:
        extend(search, length + 1, "corridor")
        search.corridor[length], search.length = portal, length + 1
    return i64(new.to)


@inline
def _walk(search: PathSearch, polygon: int, start: Vec2, end: Vec2) -> int:
    """Add a straight line's portals to the corridor. Returns its last polygon, or -1 if it is blocked."""
    while polygon >= 0:
        portal = way_out(search.graph, polygon, start, end)
        if portal < 0:
            return polygon if portal == REACHED else -1
        polygon = _enter(search, portal)
    return -1


@inline
def _cut(search: PathSearch, at: int) -> tuple[Vec2, Vec2]:
    """A place on each leg of a corner, with a clear line between them; or, at a wall, the corner twice."""
    graph, corner, share = search.graph, search.corners[at], 0.5
    place, polygon = from_above(corner.point), i64(corner.polygon)
    while share > 0.02 and at + 1 < search.count and corner.link < 0:
        before = lerp(place, from_above(search.corners[at - 1].point), share)
        after = lerp(place, from_above(search.corners[at + 1].point), share)
        if distance(nearest_on_segment(before, after, place), place) < _LEAST_CUT * graph.cell:
            break
        (first, _), (last, _) = trace(graph, polygon, place, before), trace(graph, polygon, place, after)
        if is_in_line(graph, first, on_floor(graph, first, before), on_floor(graph, last, after)):
            return before, after
        share *= 0.25
    return place, place


@inline
def _cut_corners(search: PathSearch) -> bool:
    """A corridor can bend a path where polygons meet on open floor. If so, this lays one inside the bends."""
    polygon, place, has_cut, search.length = search.first, from_above(search.start), False, 0
    for at in range(1, search.count):
        if search.corners[at - 1].link >= 0 and polygon >= 0:
            polygon, place = (
                _enter(search, i64(search.corners[at - 1].link)),
                from_above(search.corners[at].point),
            )
            continue
        before, after = _cut(search, at)
        polygon = _walk(search, _walk(search, polygon, place, before), before, after)
        place, has_cut = after, has_cut or before != after
    return has_cut and polygon >= 0


@driver
def find_corners(search: PathSearch, begin: int, end: int) -> int:
    """From `start` to `goal`, which it moves onto the mesh. Returns their number, which is 0 with no way."""
    graph, search.count = search.graph, 0
    (search.first, search.start), (search.last, search.goal) = (
        locate(graph, search.start),
        locate(graph, search.goal),
    )
    if (
        min(search.first, search.last) < 0
        or graph.polygons[search.first].island != graph.polygons[search.last].island
    ):
        return 0
    search.length = 0
    if not (is_in_line(graph, search.first, search.start, search.goal) or find_corridor(search)):
        return 0
    for _ in range(_MOST_ROUNDS):
        _straighten(search)
        if not _cut_corners(search):
            break
    return search.count


@inline
def _sample_floor(search: PathSearch, corner: int) -> int:
    """On the way to the next corner. Returns the number of the last sample, which is that corner."""
    graph, a, b = search.graph, search.corners[corner], search.corners[corner + 1]
    last = 1 if a.link >= 0 else min(1 + i64(distance(a.point, b.point) / graph.cell), _MOST_SAMPLES)
    extend(search, last + 1, "samples")
    search.samples[0], search.samples[last], polygon = a.point, b.point, i64(a.polygon)
    for at in range(1, last):
        place = from_above(lerp(a.point, b.point, f32(at) / f32(last)))
        polygon, is_clear = trace(graph, polygon, from_above(search.samples[at - 1]), place)
        search.samples[at] = on_floor(graph, polygon, place)
        if not is_clear:
            polygon = max(locate(graph, search.samples[at])[0], 0)
    return last


@driver
def drape(search: PathSearch, begin: int, end: int) -> int:
    """Fill `points`, so that no line between two is over a step from the floor. Returns their number."""
    extend(search, 1, "points")
    search.points[0], count = search.corners[0].point, 1
    for corner in range(search.count - 1):
        last = _sample_floor(search, corner)
        samples, first, stop = search.samples, 0, last
        while first < last:
            worst, most = stop, search.graph.climb
            for at in range(first + 1, stop):
                line = lerp(samples[first], samples[stop], f32(at - first) / f32(stop - first))
                if abs(samples[at].y - line.y) > most:
                    worst, most = at, abs(samples[at].y - line.y)
            if worst == stop:
                extend(search, count + 1, "points")
                search.points[count], count, first, worst = samples[stop], count + 1, stop, last
            stop = worst
    return count
