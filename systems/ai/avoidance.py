"""Agents keep clear of each other by ORCA (van den Berg, Guy, Lin and Manocha, 2011).

ORCA alone deadlocks in a doorway. So agents have ranks: one that is held up makes those of lower rank in
front of it back away and aside. It lends its rank to them, to clear a way behind them, and to its followers.
"""

from __future__ import annotations

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import clamp_length, distance, dot, length, normalize
from serried.kernels.primitives import minimum, scratch, sqrt, walking
from serried.kernels.records import Array, Record
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec2, Vec3
from serried.systems.ai.agents import ARRIVED, FOLLOWING, ITSELF, Crowd, CrowdMember
from serried.systems.ai.following import graph_of, slide
from serried.systems.collision.queries.point_grid import Nearest, PointGrid
from serried.systems.navmesh.graph import from_above, turn

_NEIGHBOURS, _WALLS = 8, 2
_MOST_PLANES = _WALLS + _NEIGHBOURS
_HORIZON = 0.6  # Seconds for which a velocity has to be free of collisions.
_WALL_HORIZON = 0.1
_PARTING = 0.1  # Seconds in which an overlap is undone.
_SPACING = 1.06  # Times the radii.
_HELD_UP = 0.15  # Seconds after which an agent claims its right of way.
_CROWDED_OUT = 0.6  # And after which it settles for a place beside those that are at its goal.
# A rank's bits are a priority, a nearness to the goal, the entity, and a count that falls as it is lent.
_NEAREST, _LENDINGS, _COST_OF_YIELDING = 1 << 20, 127, 4


class HalfPlane(Record):
    """The velocities that go at least `least` along `normal`."""

    normal: Vec2
    least: f32


@inline
def _left_of(way: Vec2) -> Vec2:
    return Vec2(-way.y, way.x)


@inline
def _keep_clear(plane: HalfPlane, me: CrowdMember, other: CrowdMember, dt: float) -> None:
    offset, closing = from_above(other.position - me.position), from_above(me.velocity - other.velocity)
    room, squared = (me.radius + other.radius) * _SPACING, dot(offset, offset)
    beyond = closing - offset / _HORIZON
    if squared <= room * room:
        normal = (
            -normalize(offset)
            if squared > 1e-12
            else Vec2(0.6, 0.8) * (1.0 if me.entity < other.entity else -1.0)
        )
        change = (room - sqrt(squared)) / max(_PARTING, dt) - dot(closing, normal)
    elif dot(beyond, offset) < 0.0 and dot(beyond, offset) * dot(beyond, offset) > room * room * dot(
        beyond, beyond
    ):
        normal, change = normalize(beyond), room / _HORIZON - length(beyond)
    else:
        side = 1.0 if turn(offset, beyond) > 0.0 else -1.0
        tangent = (offset * sqrt(squared - room * room) + _left_of(offset) * (side * room)) / squared
        normal = _left_of(tangent) * side
        change = -dot(closing, normal)
    share = 0.5 if other.avoids and other.speed > 0.0 and other.link == NO_ENTITY else 1.0
    plane.normal, plane.least = normal, dot(from_above(me.velocity), normal) + share * change


@inline
def _nearest_allowed(
    planes: Array, first: int, stop: int, slack: float, wish: Vec2, speed: float
) -> tuple[bool, Vec2]:
    """An incremental linear program. The planes of agents, and not those of walls, give way by `slack`."""
    best = wish
    for at in range(first, stop):
        normal, least = planes[at].normal, planes[at].least - (slack if at >= _WALLS else 0.0)
        if dot(best, normal) >= least:
            continue
        along, high = _left_of(normal), sqrt(max(speed * speed - least * least, 0.0))
        low = -high
        for earlier in range(first, at):
            other = planes[earlier]
            rate = dot(other.normal, along)
            lack = other.least - (slack if earlier >= _WALLS else 0.0) - least * dot(other.normal, normal)
            if rate > 1e-5:
                low = max(low, lack / rate)
            elif rate < -1e-5:
                high = min(high, lack / rate)
            elif lack > 1e-5:
                return False, best
        if low > high or least > speed:
            return False, best
        best = normal * least + along * min(max(dot(wish, along), low), high)
    return True, best


@inline
def _solve(planes: Array, first: int, stop: int, wish: Vec2, speed: float) -> Vec2:
    """If no velocity is safe, the least slack that leaves one is found by bisection."""
    best, low, high, slack = Vec2(0.0, 0.0), 0.0, 0.0, 0.0
    for at in range(_WALLS, stop):
        high = max(high, planes[at].least)
    for attempt in range(7):
        is_allowed, found = _nearest_allowed(planes, first, stop, slack, wish, speed)
        if is_allowed and not attempt:
            return found
        best, low, high = (found, low, slack) if is_allowed else (best, slack, high)
        slack = 0.5 * (low + high)
    return best


@inline
def _own_rank(me: CrowdMember) -> int:
    """The winner comes nearer its goal and the loser goes further, so a contest is never reversed."""
    nearness = 0
    if me.wish != Vec2(0.0, 0.0):
        remaining, last = 0.0, me.floor
        for at in range(me.passed, me.count):
            remaining, last = remaining + distance(last, me.corners[at]), me.corners[at]
        nearness = _NEAREST - i64(
            minimum(8.0 * (remaining + distance(last, me.goal)) / me.radius, f32(_NEAREST - 1))
        )
    return ((i64(me.priority) << 21) + nearness << 29) + ((me.entity & (1 << 22) - 1) << 7) + _LENDINGS


@inline
def _is_in_way_of(me: CrowdMember, other: CrowdMember) -> bool:
    way, offset = normalize(other.heading), from_above(me.position - other.position)
    room, is_yielding = (me.radius + other.radius) * _SPACING, me.yielding > 0.0
    if not (is_yielding or other.hindered > _HELD_UP):
        return False
    is_near = length(offset) < room * (1.8 if is_yielding else 1.3)
    return is_near and dot(offset, way) > 0.0 and abs(turn(way, offset)) < room


@inline
def _way_out(me: CrowdMember, other: CrowdMember) -> Vec2:
    """Away and to one side, or else along the wall."""
    way, away = normalize(other.heading), normalize(from_above(me.position - other.position))
    wanted = normalize(away + _left_of(way) * (0.7 if turn(way, away) > 0.0 else -0.7))
    probe = 0.9 * me.radius
    free = from_above(slide(graph_of(me), i64(me.polygon), me.floor, wanted * probe) - me.floor) / probe
    return normalize(free if dot(free, away) > 0.1 else way)


@inline
def _settle_right_of_way(crowd: Crowd, me: CrowdMember, near: Array, count: int) -> None:
    """It sets `new_heading` and `new_rank`."""
    rank, presser, way = _own_rank(me), -1, normalize(me.wish)
    for at in range(count):
        other = crowd.members[near[at]]
        offset, room = from_above(other.position - me.position), me.radius + other.radius
        if other.state == ARRIVED and distance(me.goal, other.goal) < room:
            is_held = me.state == FOLLOWING and me.hindered > _CROWDED_OUT
            me.is_crowded_out |= is_held and length(offset) < 1.3 * room and dot(offset, way) > 0.0
        elif other.rank & _LENDINGS < _COST_OF_YIELDING:
            continue  # So a ring of lenders cannot keep a rank alive.
        elif other.rank - _COST_OF_YIELDING > rank and _is_in_way_of(me, other):
            if me.state != ARRIVED or distance(me.goal, other.goal) >= room:
                rank, presser = other.rank - _COST_OF_YIELDING, i64(near[at])
        elif other.rank - 1 > rank and other.hindered <= _HELD_UP and other.yielding <= 0.0:
            is_ahead = 0.7 * length(offset) < dot(offset, way) < 2.5 * room
            if is_ahead and dot(way, normalize(other.heading)) > 0.7:
                rank, presser = other.rank - 1, -1
    me.new_rank, me.new_heading = rank, me.wish if me.yielding <= 0.0 else Vec2(0.0, 0.0)
    if presser >= 0:
        other = crowd.members[presser]
        if dot(way, normalize(from_above(me.position - other.position))) > 0.3:
            me.new_heading = me.wish
        else:
            me.new_heading, me.is_pressed = _way_out(me, other) * me.speed, True


@kernel
def avoid(grid: PointGrid, crowd: Crowd, begin: int, end: int) -> None:
    """Each writes only what no other reads."""
    planes, near = scratch(HalfPlane, _MOST_PLANES), scratch(i32, _NEIGHBOURS)
    for at in range(begin, end):
        me, count = crowd.members[at], 0
        me.is_pressed, me.is_crowded_out, me.new_heading, me.new_rank = False, False, me.wish, me.rank
        graph, speed, best = graph_of(me), max(me.speed, length(me.wish)), me.wish
        if me.avoids and me.polygon >= 0 and me.link == NO_ENTITY and speed > 0.0:
            reach = 3.0 * me.radius + 1.5 * _HORIZON * speed
            for found in walking(Nearest, grid, me.position, _NEIGHBOURS, reach, me.entity):
                near[count] = crowd.slots[found.entity & INDEX_MASK]
                other = crowd.members[near[count]]
                if abs(found.offset.y - other.lift + me.lift) < graph.height:
                    _keep_clear(planes[_WALLS + count], me, other, crowd.dt)
                    count += 1
            _settle_right_of_way(crowd, me, near, count)
            wish = best = me.new_heading
            for plane in range(_WALLS, _WALLS + count):
                if dot(best, planes[plane].normal) < planes[plane].least:  # All pass on the same side.
                    wish = clamp_length(best - _left_of(best) * 0.15, speed)
            for first in range(_WALLS, -1, -1):
                best = _solve(planes, first, _WALLS + count, wish, speed)
                if not first or (best == me.wish and me.mover == ITSELF):
                    break
                move = clamp_length(best * max(_WALL_HORIZON, crowd.dt), me.radius)
                allowed = from_above(slide(graph, i64(me.polygon), me.floor, move) - me.floor)
                if distance(allowed, move) < 0.1 * graph.cell or best == me.wish:
                    break
                wall = planes[first - 1]
                wall.normal = normalize(allowed - move)
                wall.least = min(dot(allowed, wall.normal), 0.0) * length(best) / length(move)
        me.chosen = Vec3(best.x, 0.0, best.y)
