"""A body's centre of mass and inertia, from its shapes, and how it turns when nothing touches it.

A symmetric matrix is two vectors: its diagonal, and the entries yz, xz and xy.
"""

from __future__ import annotations

from typing import Any

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import scratch, walking
from serried.kernels.records import Record
from serried.kernels.scalars import f32, f64, i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import ZERO
from serried.systems.collision.lists import Nodes
from serried.systems.collision.proxies import (
    ALIGNED,
    DYNAMIC,
    GROUPED,
    KIND_MASK,
    SENSOR,
    SPHERE,
    Shapes,
    redirect,
)
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.shapes.sphere import SPHERE_VOLUME

SHAPELESS_INERTIA = 0.1  # Of one kilogram: that of the default sphere.
TURN_PER_PIECE, _MOST_PIECES = 0.2, 16  # Of a free turn, in radians.
MOST_ROUNDS = 12
MOST_TUMBLE = 2.0 * TURN_PER_PIECE * _MOST_PIECES


class Inertia(Record):
    """How a body's mass lies, along the world's axes."""

    centre: Vec3
    arm: Vec3  # From the entity's origin to `centre`, once the solver has loaded the body.
    diagonal: Vec3  # Of the inertia of one kilogram.
    products: Vec3
    is_aligned: i32
    frame: Quat  # A child's parent's, in the world, before anything moved.
    frame_scale: Vec3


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
def wobbles(inertia: Inertia, spin: Vec3, dt: float) -> bool:
    """Whether its spin changes as it turns, and slowly enough to follow."""
    momentum, squared = times(inertia.diagonal, inertia.products, spin), dot(spin, spin)
    wobble, most = cross(momentum, spin), MOST_TUMBLE
    return (
        dot(wobble, wobble) > 1e-12 * dot(momentum, momentum) * squared and squared * dt * dt <= most * most
    )


@inline
def turn_with(
    over_diagonal: Any, over_products: Any, momentum: Any, later: Any, time: Any
) -> tuple[Any, Any]:
    """A round of the implicit midpoint rule: the turn, and a better `later` momentum. It serves lanes too."""
    middle = times(over_diagonal, over_products, (momentum + later) * 0.5) * (0.5 * time)
    piece = normalize(Quat(middle.x, middle.y, middle.z, 1.0 - dot(middle, middle) / 3.0))
    return piece, rotate(inverse(piece), momentum)


@inline
def is_unsettled(later: Any, guess: Any) -> Any:
    return dot(later - guess, later - guess) > 1e-13 * dot(later, later)


@inline
def tumbled(inertia: Inertia, spin: Vec3, dt: float) -> tuple[Quat, Vec3]:
    """The turn and the new spin, by the implicit midpoint rule, which keeps angular momentum and energy."""
    diagonal, products, angle = inertia.diagonal, inertia.products, length(spin) * dt
    momentum = times(diagonal, products, spin)
    pieces = min(i64(angle / TURN_PER_PIECE) + 1, _MOST_PIECES)
    over_diagonal, over_products = inverted(diagonal, products, Vec3(1.0, 1.0, 1.0))
    turn, time, first = Quat(0.0, 0.0, 0.0, 1.0), dt / f32(pieces), momentum
    for _ in range(pieces):
        later, piece = momentum, turn
        for _ in range(MOST_ROUNDS):
            guess = later
            piece, later = turn_with(over_diagonal, over_products, momentum, guess, time)
            if not is_unsettled(later, guess):
                break
        turn, momentum = turn * piece, later
    # As a change, so that rounding in the inverse does not build up from step to step.
    return turn, rotate(turn, spin + times(over_diagonal, over_products, momentum - first))


@inline
def _moments(shapes: Shapes, index: int) -> tuple[float, Vec3, Vec3]:
    """A shape's weight among its body's, and the covariance of its solid."""
    shape = shapes.records[index]
    # A flat shape counts if there is nothing else, and a sensor if there is not even that.
    share, radius = 1e-24 if shape.flags & SENSOR else 1.0, shape.radius
    if shape.flags & KIND_MASK == SPHERE:
        volume = SPHERE_VOLUME * f64(radius) * radius * radius
        return (volume + 1e-15) * share, Vec3(0.2, 0.2, 0.2) * (radius * radius), ZERO
    moments, (i, j, k, w) = shapes.moments[index], shapes.boxes[index].rotation
    x = Vec3(1.0 - 2.0 * (j * j + k * k), 2.0 * (i * j - k * w), 2.0 * (i * k + j * w))
    y = Vec3(2.0 * (i * j + k * w), 1.0 - 2.0 * (i * i + k * k), 2.0 * (j * k - i * w))
    z = Vec3(2.0 * (i * k - j * w), 2.0 * (j * k + i * w), 1.0 - 2.0 * (i * i + j * j))
    own, mixed = moments.variances, moments.covariances
    if mixed == ZERO and own.x == own.y == own.z:  # A cube is the same however it is turned.
        return (moments.volume + 1e-15) * share, own, ZERO
    of_x, of_y, of_z = times(own, mixed, x), times(own, mixed, y), times(own, mixed, z)
    own, mixed = (
        Vec3(dot(x, of_x), dot(y, of_y), dot(z, of_z)),
        Vec3(dot(y, of_z), dot(x, of_z), dot(x, of_y)),
    )
    return (moments.volume + 1e-15) * share, own, mixed


@inline
def weigh(shapes: Shapes, inertia: Inertia, entity: int, origin: Vec3) -> None:
    """Merge each of a body's shapes into the moments so far. One with none has its mass about its origin."""
    first = i64(shapes.owned.heads[entity & INDEX_MASK])
    if first < 0 or shapes.records[first].entity != entity:
        inertia.centre, inertia.diagonal = origin, Vec3(1.0, 1.0, 1.0) * SHAPELESS_INERTIA
        inertia.products, inertia.is_aligned = Vec3(0.0, 0.0, 0.0), False
        return
    origin, total, flags, index = shapes.records[first].centre, f64(0.0), 0, first
    mean = own = mixed = ZERO
    while index >= 0:
        weight, its_own, its_mixed = _moments(shapes, index)
        total, flags = total + weight, flags | shapes.records[index].flags
        if index == first:
            own, mixed = its_own, its_mixed
        else:
            share, away = f32(weight / total), shapes.records[index].centre - origin - mean
            mean += away * share
            own = (own + away * away * share) * (1.0 - share) + its_own * share
            mixed = (mixed + _products(away, away) * share) * (1.0 - share) + its_mixed * share
        index = i64(shapes.owned.next[index]) if flags & GROUPED else -1
    inertia.centre, inertia.products, inertia.is_aligned = origin + mean, -mixed, flags & ALIGNED != 0
    # Even a line needs some inertia about itself.
    least = 1e-4 * (own.x + own.y + own.z) * (flags & (KIND_MASK | GROUPED) != 0)
    inertia.diagonal = Vec3(own.y + own.z, own.x + own.z, own.x + own.y) + least


@kernel
def swing_parts(scene: CollisionScene, begin: int, end: int) -> None:
    """Add a compound body's turn to the paths of its shapes. Its first shape does the work for all."""
    shapes, inertia = scene.shapes, scratch(Inertia, 1)[0]
    for at in range(begin, end):
        first = scene.movers.items[at]
        if (
            shapes.records[first].flags & (DYNAMIC | GROUPED) == DYNAMIC | GROUPED
            and shapes.owned.previous[first] < 0
        ):
            weigh(shapes, inertia, shapes.records[first].entity, ZERO)
            for index in walking(Nodes, shapes.owned, shapes.records[first].entity & INDEX_MASK):
                shape, spin = shapes.records[index], shapes.spins[index]
                if shape.flags & DYNAMIC:
                    arm, turn = shape.centre - inertia.centre, min(length(spin) * shapes.dt, 1.0)
                    shapes.pivots[index] = -arm
                    shape.margin += 0.5 * turn * turn * length(arm)
                    redirect(shapes, index, (shape.velocity + cross(spin, arm)) * shapes.dt)
