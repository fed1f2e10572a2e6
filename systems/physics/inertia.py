"""A body's centre of mass and inertia, from its shapes, and how it turns when nothing touches it.

A symmetric matrix is two vectors: its diagonal, and the entries yz, xz and xy.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import axis_angle, cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import record_at
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import f32, f64, i64, u8
from serried.kernels.team import Team
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.polyhedron import HullView
from serried.systems.collision.shapes import (
    ALIGNED,
    BOX,
    CAPSULE,
    DYNAMIC,
    GROUPED,
    HULL,
    KIND_MASK,
    RIGID,
    SENSOR,
    SPHERE,
    Shapes,
    redirect,
)

# What a dynamic body is. A `ROUND` one is turned by its last spin, and a `TURNING` one substep by substep.
SHAPELESS, ROUND, TURNING = range(3)
_SPHERE_VOLUME = 4.18879
_TURN_PER_PIECE, _MOST_PIECES = 0.2, 16  # Of a free turn, in radians.


class Spread(Record):
    """How a body's mass lies, along the world's axes."""

    centre: Vec3
    arm: Vec3  # From the entity's origin to `centre`, once the solver has loaded the body.
    diagonal: Vec3  # Of the inertia of one kilogram.
    products: Vec3
    strain: f32  # The most that a joint pulled in the last step, times its lever.
    least_inertia: f32  # Of one kilogram, for its joints to be solved soundly.
    is_aligned: u8


class Spreads(Bundle):
    """By entity index."""

    sorts = span(u8)
    records = span(Spread)
    order = span(i64)  # Shapes, with those of each body together.


@inline
def times(diagonal: Any, products: Any, vector: Any) -> Any:
    x, y, z = vector
    return diagonal * vector + Vec3(
        products.z * y + products.y * z, products.z * x + products.x * z, products.y * x + products.x * y
    )


@inline
def _products(a: Vec3, b: Vec3) -> Vec3:
    return Vec3(a.y * b.z, a.x * b.z, a.x * b.y)


@inline
def inverted(diagonal: Vec3, products: Vec3, free: Vec3) -> tuple[Vec3, Vec3]:
    """The inverse within the axes where `free` is 1; zero for a body too small to have a size."""
    trace = diagonal.x + diagonal.y + diagonal.z
    if trace < 1e-12:
        return free * 0.0, free * 0.0
    pairs = _products(free, free)
    x, y, z = diagonal * free / trace + (1.0 - free)
    yz, xz, xy = products * pairs / trace
    minors = Vec3(y * z - yz * yz, x * z - xz * xz, x * y - xy * xy)
    others = Vec3(xz * xy - x * yz, yz * xy - y * xz, yz * xz - z * xy)
    scale = 1.0 / (trace * max(x * minors.x + xy * others.z + xz * others.y, 1e-6))
    return minors * free * scale, others * pairs * scale


@inline
def tumbled(spread: Spread, spin: Vec3, dt: float) -> tuple[Quat, Vec3]:
    """The turn and the new spin, by the implicit midpoint rule, which keeps angular momentum and energy."""
    diagonal, products, angle = spread.diagonal, spread.products, length(spin) * dt
    momentum = times(diagonal, products, spin)
    wobble = cross(momentum, spin)
    is_steady = dot(wobble, wobble) <= 1e-12 * dot(momentum, momentum) * dot(spin, spin)
    if is_steady or angle > 2.0 * _TURN_PER_PIECE * _MOST_PIECES:
        return axis_angle(spin, angle), spin
    pieces = min(i64(angle / _TURN_PER_PIECE) + 1, _MOST_PIECES)
    over_diagonal, over_products = inverted(diagonal, products, Vec3(1.0, 1.0, 1.0))
    turn, time, first = Quat(0.0, 0.0, 0.0, 1.0), dt / f32(pieces), momentum
    for _ in range(pieces):
        later, piece = momentum, turn
        for _ in range(4):
            middle = times(over_diagonal, over_products, (momentum + later) * 0.5) * (0.5 * time)
            piece = normalize(Quat(middle.x, middle.y, middle.z, 1.0 - dot(middle, middle) / 3.0))
            later = rotate(inverse(piece), momentum)
        turn, momentum = turn * piece, later
    # As a change, so that rounding in the inverse does not build up from step to step.
    return turn, rotate(turn, spin + times(over_diagonal, over_products, momentum - first))


@inline
def _moments(shapes: Shapes, index: int) -> tuple[float, Vec3, Vec3]:
    """A shape's weight among its body's, and the covariance of its solid."""
    shape = shapes.records[index]
    kind, radius = shape.flags & KIND_MASK, shape.radius
    volume, turn = _SPHERE_VOLUME * f64(radius) * radius * radius, Quat(0.0, 0.0, 0.0, 1.0)
    own, mixed = Vec3(0.2, 0.2, 0.2) * (radius * radius), Vec3(0.0, 0.0, 0.0)
    if kind != SPHERE:
        turn, half = shapes.boxes[index].rotation, shapes.boxes[index].half_extents
        if kind == BOX:
            volume, own = 8.0 * f64(half.x) * half.y * half.z, half * half / 3.0
        elif kind == CAPSULE:
            r, h = half.x, half.y - half.x
            caps = r / max(r + 1.5 * h, 1e-20)  # Their share of the volume.
            across = r * r * (0.25 - 0.05 * caps)
            along = (1.0 - caps) * h * h / 3.0 + caps * (h * h + 0.75 * h * r + 0.2 * r * r)
            volume, own = _SPHERE_VOLUME * f64(r) * r * (r + 1.5 * h), Vec3(across, along, across)
        elif kind == HULL and shapes.details[index].address:
            hull, scale = record_at(HullView, shapes.details[index].address), shapes.details[index].scale
            volume = abs(f64(hull.volume) * scale.x * scale.y * scale.z)
            own, mixed = hull.variances * scale * scale, hull.covariances * _products(scale, scale)
    x, y, z = (
        rotate(inverse(turn), Vec3(1.0, 0.0, 0.0)),
        rotate(inverse(turn), Vec3(0.0, 1.0, 0.0)),
        rotate(inverse(turn), Vec3(0.0, 0.0, 1.0)),
    )
    of_x, of_y, of_z = times(own, mixed, x), times(own, mixed, y), times(own, mixed, z)
    # A flat shape counts if there is nothing else, and a sensor if there is not even that.
    weight = (volume + 1e-15) * (1e-24 if shape.flags & SENSOR else 1.0)
    return (
        weight,
        Vec3(dot(x, of_x), dot(y, of_y), dot(z, of_z)),
        Vec3(dot(y, of_z), dot(x, of_z), dot(x, of_y)),
    )


@kernel
def _weigh(shapes: Shapes, spreads: Spreads, begin: int, end: int) -> None:
    """A body's first shape does the work for all, merging each into the moments so far."""
    order = spreads.order
    for first in range(begin, end):
        entity, stop = shapes.records[order[first]].entity, first
        if first and shapes.records[order[first - 1]].entity == entity:
            continue
        origin, total, flags = shapes.records[order[first]].centre, f64(0.0), 0
        mean = own = mixed = Vec3(0.0, 0.0, 0.0)
        while stop < len(order) and shapes.records[order[stop]].entity == entity:
            weight, its_own, its_mixed = _moments(shapes, order[stop])
            total, flags = total + weight, flags | shapes.records[order[stop]].flags
            share, away = f32(weight / total), shapes.records[order[stop]].centre - origin - mean
            mean += away * share
            own = (own + away * away * share) * (1.0 - share) + its_own * share
            mixed = (mixed + _products(away, away) * share) * (1.0 - share) + its_mixed * share
            stop += 1
        spread, trace = spreads.records[entity & INDEX_MASK], own.x + own.y + own.z
        spreads.sorts[entity & INDEX_MASK] = TURNING if flags & RIGID else ROUND
        spread.centre, spread.products, spread.is_aligned = origin + mean, -mixed, flags & ALIGNED != 0
        # Even a line needs some inertia about itself.
        spread.diagonal = Vec3(own.y + own.z, own.x + own.z, own.x + own.y) + 1e-4 * trace * (
            flags & RIGID != 0
        )
        spread.strain = spread.least_inertia = 0.0
        for at in range(first, stop):
            index = order[at]
            shape = shapes.records[index]
            arm = shape.centre - spread.centre
            if shape.flags & RIGID:
                spin = shapes.spins[index]
                turn = min(length(spin) * shapes.dt, 1.0)
                swinging = (shape.radius if shape.flags & KIND_MASK else 0.0) + 0.5 * turn * length(arm)
                shape.margin += swinging * turn
                redirect(shapes, index, (shape.velocity + cross(spin, arm)) * shapes.dt)


def weigh(spreads: Spreads, shapes: Shapes, chosen: Array, index_limit: int, team: Team) -> None:
    """For the owners of the `chosen` shapes. In a step, it adds their bodies' turns to the shapes' paths."""
    spreads.reserve(index_limit, "sorts", "records")
    spreads.sorts[:] = SHAPELESS
    is_part = shapes.records["flags"][chosen] & GROUPED != 0
    if is_part.any():
        parts = shapes.records[chosen[is_part]]
        chosen = np.concatenate(
            [chosen[~is_part], chosen[is_part][np.lexsort([parts["part"], parts["entity"]])]]
        )
    spreads.order = chosen
    team.run(_weigh, shapes, spreads, end=len(chosen), grain=1024)


def dynamic_shapes(shapes: Shapes) -> Array:
    return np.flatnonzero(shapes.records["flags"][: shapes.count] & DYNAMIC)
