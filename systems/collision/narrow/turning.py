"""Sweeps that turn, for convex shapes whose spin could carry one deep into the other within a step.

The time of impact is found by conservative advancement (Mirtich, 1996), and the contact is made as the two
stand then.
"""

from __future__ import annotations

from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import axis_angle, cross, dot, length, rotate
from serried.kernels.primitives import invoke, scratch
from serried.kernels.records import Record
from serried.kernels.scalars import f32
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.output import Pair
from serried.systems.collision.geometry.convex import HALF_SPACE, ZERO, Convex
from serried.systems.collision.geometry.sat import Separation
from serried.systems.collision.proxies import (
    ALIGNED,
    KIND_MASK,
    RIGID,
    TURNING,
    Shapes,
    form_of,
    place_part,
    thickness_of,
)

_MOST_ADVANCES = 24
_LONG_SWING = 0.5  # Of the two shapes' thicknesses together.


@inline
def turn_of(shapes: Shapes, index: int) -> Vec3:
    """Over the step, as an axis times an angle."""
    return shapes.spins[index] * shapes.dt if shapes.records[index].flags & (TURNING | RIGID) else ZERO


@inline
def _lever(shapes: Shapes, index: int) -> float:
    """How far a turn of one radian can take its surface from the path of its pivot."""
    flags = shapes.records[index].flags
    reach = shapes.records[index].radius if flags & KIND_MASK and not flags & ALIGNED else 0.0
    return reach + length(shapes.pivots[index]) if flags & (TURNING | RIGID) else 0.0


@inline
def swings_far(shapes: Shapes, a: int, b: int) -> bool:
    if max(form_of(shapes.records[a].flags), form_of(shapes.records[b].flags)) >= HALF_SPACE:
        return False
    swing = length(turn_of(shapes, a)) * _lever(shapes, a) + length(turn_of(shapes, b)) * _lever(shapes, b)
    return swing > _LONG_SWING * (thickness_of(shapes, a) + thickness_of(shapes, b))


@inline
def pivot_motion(shapes: Shapes, index: int) -> Vec3:
    turn = turn_of(shapes, index)
    return shapes.records[index].velocity * shapes.dt + (
        cross(turn, shapes.pivots[index]) if turn != ZERO else ZERO
    )


class _Moment(Record):
    origin: Vec3
    time: f32


@kernel
def _place_later(shapes: Shapes, convex: Convex, at: _Moment, index: int, unused: int) -> None:
    """A shape as it will stand, relative to `at.origin`."""
    spin, shape = turn_of(shapes, index) * at.time, shapes.records[index]
    place_part(convex, shapes, index, shape.centre - at.origin + pivot_motion(shapes, index) * at.time)
    if spin != ZERO:
        turn, pivot = axis_angle(spin, length(spin)), shapes.pivots[index]
        convex.centre += pivot - rotate(turn, pivot)
        convex.rotation = convex.rotation if shape.flags & ALIGNED else turn * convex.rotation


@inline
def place_at_time(a: Convex, b: Convex, shapes: Shapes, pair: Pair, time: float) -> Vec3:
    """Both, about the centre that B has at a share of the step. Returns how far that has moved."""
    at = scratch(_Moment, 1)[0]
    at.time, at.origin = time, shapes.records[pair.b].centre
    _place_later(shapes, a, at, begin=pair.a)
    _place_later(shapes, b, at, begin=pair.b)
    moved, a.centre, b.centre = b.centre, a.centre - b.centre, ZERO
    return moved


@inline
def time_of_impact(
    method: Kernel, a: Convex, b: Convex, found: Separation, shapes: Shapes, pair: Pair
) -> float:
    """As a share of the step, with `found` as of then. It is zero if they touch now or do not meet."""
    motion, time = pivot_motion(shapes, pair.b) - pivot_motion(shapes, pair.a), 0.0
    for _ in range(_MOST_ADVANCES):
        place_at_time(a, b, shapes, pair, time)
        invoke(method, a, b, found, 0, 0)
        if found.gap <= shapes.slop:
            return time
        fastest = -dot(found.normal, motion)
        for index in pair.a, pair.b:
            fastest += length(cross(found.normal, turn_of(shapes, index))) * _lever(shapes, index)
        if fastest * (1.0 - time) <= found.gap:
            break
        time, found.hint = time + found.gap / fastest, found.normal
    return 0.0
