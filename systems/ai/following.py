"""An agent's path: when to search for one, which corner to make for, and how to move."""

from __future__ import annotations

from serried.ecs import NO_ENTITY
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import clamp_length, distance, dot, length, normalize
from serried.kernels.primitives import record_at, sqrt
from serried.kernels.scalars import i64
from serried.kernels.vectors import Quat, Vec2, Vec3
from serried.systems.ai.agents import (
    ARRIVED,
    CONTENT,
    FOLLOWING,
    GOAL,
    HALFWAY,
    ITSELF,
    LINK,
    LOST,
    MOST_CORNERS,
    NO_WAY,
    OUTDATED,
    WAITING,
    Crowd,
    CrowdMember,
)
from serried.systems.navmesh.funnel import find_corners
from serried.systems.navmesh.graph import NavGraph, from_above, is_in_line, locate, on_floor, trace
from serried.systems.navmesh.search import PathSearch

_GREED = 1.1
_WORK_PER_SEARCH = 400  # Nodes. A step that has used this for each search that it may make starts no more.
_LOOK_EVERY = 8  # Steps between looks at whether the next corners are in line.
_RETRY_AFTER = 60  # Steps. With no way, it may since have been moved.
_PATIENCE = 3.0  # Seconds that a link may take beyond what it should.
_BRAKING = 0.15  # Seconds.
_YIELDING = 0.4  # Seconds for which an agent waits after making way.


@inline
def graph_of(member: CrowdMember) -> NavGraph:
    return record_at(PathSearch, member.search).graph


@inline
def _feet(member: CrowdMember) -> Vec3:
    return member.position - Vec3(0.0, member.lift, 0.0)


@inline
def _follow_goal(graph: NavGraph, member: CrowdMember) -> None:
    """A goal in plain view needs no search, nor does one that has moved and is in view of the last bend."""
    polygon, goal = locate(graph, member.goal)
    is_on_way = member.state == FOLLOWING and member.ending == GOAL and member.passed < member.count - 1
    if polygon < 0:
        member.state, member.count, member.need = NO_WAY, 0, CONTENT
    elif is_in_line(graph, polygon, goal, member.floor):
        member.corners[0], member.count, member.passed, member.ending = goal, 1, 0, GOAL
        member.state, member.need, member.checksum = FOLLOWING, CONTENT, graph.checksum
    elif is_on_way and is_in_line(graph, polygon, goal, member.corners[member.count - 2]):
        member.corners[member.count - 1], member.need = goal, max(member.need, OUTDATED)
    else:
        member.state, member.need = WAITING if member.state == ARRIVED else member.state, LOST
    member.planned = member.goal


@inline
def _pass_corners(crowd: Crowd, graph: NavGraph, member: CrowdMember) -> None:
    is_due, stride = member.age % _LOOK_EVERY == 0, member.speed * crowd.dt
    gap = distance(member.floor, member.corners[member.passed])
    if member.passed < member.count - 1 and (is_due or gap < 2.0 * member.radius + stride):
        near = 0.1 * graph.cell if member.mover == ITSELF else 0.6 * stride
        is_there = length(from_above(member.corners[member.passed] - member.floor)) < near
        if is_there or is_in_line(
            graph, i64(member.polygon), member.floor, member.corners[member.passed + 1]
        ):
            member.passed += 1
            return
    if is_due and not is_in_line(graph, i64(member.polygon), member.floor, member.corners[member.passed]):
        back = member.passed - 1
        is_held = back >= 0 and (member.mover == ITSELF or member.hindered > 0.0)
        if is_held and is_in_line(graph, i64(member.polygon), member.floor, member.corners[back]):
            member.passed = back
        else:
            member.need = max(member.need, LOST if member.hindered > 0.0 else OUTDATED)


@kernel
def review_paths(crowd: Crowd, begin: int, end: int) -> int:
    """Returns how many need a search."""
    needy = 0
    for at in range(begin, end):
        member = crowd.members[at]
        graph, member.age = graph_of(member), min(member.age + 1, 1 << 30)
        member.count, member.radius = min(max(member.count, 0), MOST_CORNERS), max(graph.radius, graph.cell)
        member.passed = min(max(member.passed, 0), max(member.count - 1, 0))
        member.polygon, member.floor = locate(graph, _feet(member))
        if member.link != NO_ENTITY:
            member.need = CONTENT
            continue
        if member.polygon < 0:
            member.state, member.count, member.need = NO_WAY if member.is_grounded else WAITING, 0, CONTENT
            continue
        is_displaced = distance(member.floor, member.goal) > member.settled + 2.0 * member.radius
        if member.state == ARRIVED and is_displaced and member.yielding <= 0.0:
            member.state = WAITING
        if member.state == FOLLOWING and not member.count:
            member.state = WAITING
        if member.state == WAITING and member.need != LOST:
            member.count = 0
        if member.goal != member.planned or (member.state == WAITING and member.need != LOST):
            _follow_goal(graph, member)
        if member.state != ARRIVED and member.checksum != graph.checksum:
            member.need = max(member.need, LOST if member.state == NO_WAY else OUTDATED)
        if member.state == NO_WAY and member.age > _RETRY_AFTER:
            member.need = max(member.need, OUTDATED)
        if member.state == FOLLOWING:
            _pass_corners(crowd, graph, member)
            if member.ending == HALFWAY and member.passed >= member.count - 2:
                member.need = LOST
        needy += member.need != CONTENT
    return needy


@driver
def _plan(search: PathSearch, member: CrowdMember, begin: int, end: int) -> int:
    """Returns the work that it took."""
    search.start, search.goal, search.greed, search.work = member.floor, member.goal, _GREED, 0
    count = find_corners(search)
    member.count, member.passed, member.age, member.need, member.ending = 0, 0, 0, CONTENT, GOAL
    member.state, member.checksum = FOLLOWING if count else NO_WAY, search.graph.checksum
    for number in range(1, count):
        corner = search.corners[number]
        if member.count == MOST_CORNERS:
            member.ending = HALFWAY
            break
        member.corners[member.count] = corner.point
        member.count += 1
        if corner.link >= 0:
            link = search.graph.links[search.graph.portals[corner.link].link]
            member.ending, member.next_link, member.landing, member.jump = (
                LINK,
                link.entity,
                link.end,
                link.jump,
            )
            break
    return search.work


@driver
def plan_paths(crowd: Crowd, begin: int, end: int) -> None:
    """Each world has its own budget."""
    world, searches, work = -2, 0, 0
    for at in range(begin, end):
        member = crowd.members[crowd.queue[at]]
        if member.world != world:
            world, searches, work = member.world, 0, 0
        if searches < crowd.searches and work < crowd.searches * _WORK_PER_SEARCH:
            searches, work = searches + 1, work + _plan(record_at(PathSearch, member.search), member)


@inline
def _arrive(member: CrowdMember) -> None:
    member.state, member.need, member.settled = ARRIVED, CONTENT, distance(member.floor, member.goal)


@inline
def _take_link(crowd: Crowd, member: CrowdMember) -> None:
    member.link, rise = member.next_link, member.landing.y - member.floor.y
    member.flight = distance(member.floor, member.landing) / max(member.speed, 1e-3)
    if member.jump > 0.0:
        up, down = member.jump + max(rise, 0.0), member.jump + max(-rise, 0.0)
        member.flight = sqrt(2.0 * up / crowd.gravity) + sqrt(2.0 * down / crowd.gravity)
        member.is_grounded = False


@kernel
def make_wishes(crowd: Crowd, begin: int, end: int) -> None:
    """The velocity that each would have if it were alone."""
    for at in range(begin, end):
        member, wish = crowd.members[at], Vec2(0.0, 0.0)
        if member.state == FOLLOWING and member.count and member.link == NO_ENTITY:
            corner, is_last = member.corners[member.passed], member.passed == member.count - 1
            offset, graph = from_above(corner - member.floor), graph_of(member)
            gap = (
                length(offset)
                if abs(corner.y - member.floor.y) < 0.5 * graph.height + length(offset)
                else 3e38
            )
            is_current = is_last and member.need != LOST
            if is_current and member.ending == GOAL and gap <= max(member.reach, 0.1 * graph.cell):
                _arrive(member)
            elif (
                is_last
                and member.ending == LINK
                and gap <= 0.5 * member.radius
                and member.checksum == graph.checksum
            ):
                _take_link(crowd, member)
            else:
                seconds = max(_BRAKING, crowd.dt) if is_last and member.ending == GOAL else crowd.dt
                wish = clamp_length(offset / seconds, member.speed)
                if member.mover != ITSELF and not is_last:  # It cannot turn on the spot, so it need not slow.
                    wish = normalize(offset) * member.speed
        member.wish = clamp_length(wish + from_above(member.urge), max(member.speed, length(member.urge)))


@inline
def _cross_link(crowd: Crowd, member: CrowdMember) -> Vec3:
    """Its velocity. A leap is aimed afresh in each step, so it lands well whatever it has brushed."""
    offset, seconds = member.landing - _feet(member), max(member.flight, crowd.dt)
    is_leaping = member.jump > 0.0 and member.mover != ITSELF
    if member.mover == ITSELF:
        is_over = member.flight <= crowd.dt
    elif is_leaping:
        is_over = member.flight <= crowd.dt or (member.is_grounded != 0 and member.velocity.y < 0.0)
    else:
        is_over = length(from_above(offset)) < 0.5 * member.radius or member.flight < -_PATIENCE
    if is_over:
        member.link, member.state, member.count = NO_ENTITY, WAITING, 0
    member.flight -= crowd.dt
    if member.jump > 0.0:
        lift = 0.5 * crowd.gravity * (seconds - crowd.dt)
        return Vec3(0.0, 0.0, 0.0) if is_over and is_leaping else offset / seconds + Vec3(0.0, lift, 0.0)
    return (
        offset / seconds if member.mover == ITSELF else normalize(offset * Vec3(1.0, 0.0, 1.0)) * member.speed
    )


@inline
def slide(graph: NavGraph, polygon: int, start: Vec3, move: Vec2) -> Vec3:
    """Where a move ends. One shorter than the agent's radius cannot come out on a wall's far side."""
    end = from_above(start) + move
    last, is_clear = trace(graph, polygon, from_above(start), end)
    if is_clear:
        return on_floor(graph, last, end)
    move = clamp_length(move, max(graph.radius, graph.cell))
    last, point = locate(graph, start + Vec3(move.x, 0.0, move.y))
    return point if last >= 0 and abs(point.y - start.y) <= graph.climb + 2.0 * length(move) else start


@inline
def _face(member: CrowdMember, way: Vec2, most: float) -> None:
    """The rotation from -z to a level direction is half way between them."""
    wanted = normalize(Quat(0.0, -way.x, 0.0, 1.0 - way.y) if way.y < 0.9999 else Quat(0.0, 1.0, 0.0, 0.0))
    gap = wanted * (-1.0 if dot(wanted, member.rotation) < 0.0 else 1.0) - member.rotation
    member.rotation = normalize(member.rotation + gap * min(0.5 * most / max(length(gap), 1e-9), 1.0))


@kernel
def move_agents(crowd: Crowd, begin: int, end: int) -> None:
    """Carry out what each has decided."""
    for at in range(begin, end):
        member, dt = crowd.members[at], crowd.dt
        if member.link != NO_ENTITY:
            member.velocity = _cross_link(crowd, member)
            if member.mover == ITSELF:
                member.position += member.velocity * dt
        elif member.mover == ITSELF and member.polygon >= 0:
            end_point = slide(
                graph_of(member), i64(member.polygon), member.floor, from_above(member.chosen) * dt
            )
            member.velocity = (end_point - member.floor) * Vec3(1.0, 0.0, 1.0) / dt
            member.position = end_point + Vec3(0.0, member.lift, 0.0)
        else:
            member.velocity = member.chosen
        way, wish = from_above(member.velocity), member.new_heading
        is_slow = dot(way, wish) < 0.4 * dot(wish, wish)
        member.hindered = min(member.hindered + dt, 1.0) if is_slow else max(member.hindered - dt, 0.0)
        member.yielding = _YIELDING if member.is_pressed else max(member.yielding - dt, 0.0)
        member.heading, member.rank = wish, member.new_rank
        if member.is_crowded_out:
            _arrive(member)
        if member.turn_speed > 0.0 and length(way) > 0.1 * member.speed:
            _face(member, normalize(way), member.turn_speed * dt)
