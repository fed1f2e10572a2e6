"""A ray from its launch to its report, whether the tree or the grid chooses the shapes that it tries."""

from __future__ import annotations

from serried.ecs.ids import NO_ENTITY
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import normalize
from serried.kernels.primitives import prefetch, scratch, select
from serried.kernels.records import Bundle, Record, span
from serried.kernels.scalars import f32, i32, i64, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import each, largest
from serried.systems.collision.proxies import BOX, GROUPED, KIND_MASK, SPHERE, Shape, Shapes
from serried.systems.collision.shapes.box import to_box
from serried.systems.collision.shapes.kinds import try_shape
from serried.systems.collision.shapes.routines import MISS, RAY, Probe, aim
from serried.systems.collision.shapes.sphere import to_sphere

_AHEAD = 64  # Rays. They are launched in bursts.


class Rays(Bundle):
    """Of the first five, an array of length one stands for every ray."""

    origins = span(Vec3)
    directions = span(Vec3)
    max_distance = span(f32)
    mask = span(u32)
    ignore = span(i64)
    excluded: i64  # Flags that make a shape transparent.
    takes_any: i64
    order = span(i32)
    has_answers: i64  # From a search among other shapes, on which this one is to improve.
    entity = span(i64)
    part = span(i64)
    distance = span(f32)
    point = span(Vec3)
    normal = span(Vec3)


class Flight(Record):
    origin: Vec3
    limit: f32  # Past which nothing is of interest. It is negative once the ray has its answer.
    direction: Vec3
    mask: u32
    ignore: i64
    ray: i64
    # The nearest hit so far.
    entity: i64
    best: i32  # Its shape, or -1 if it is none of this search's.
    key: u32  # That one's `part`.
    distance: f32
    normal: Vec3  # If it is neither a sphere nor a box.


@inline
def launch(flight: Flight, rays: Rays, at: int) -> None:
    """The ray at this place in the order."""
    ray, ahead = i64(rays.order[at]), each(rays.order, at + _AHEAD)
    prefetch(rays.origins, ahead)
    prefetch(rays.directions, ahead)
    direction = each(rays.directions, ray)
    longest = largest(abs(direction))
    flight.origin, flight.direction = each(rays.origins, ray), normalize(direction / max(longest, 1e-37))
    flight.limit = min(each(rays.max_distance, ray), 3e38) if longest > 0.0 else 0.0
    flight.mask, flight.ignore = each(rays.mask, ray), each(rays.ignore, ray)
    flight.ray, flight.entity, flight.best = ray, NO_ENTITY, -1
    prefetch(rays.entity, ray)
    prefetch(rays.part, ray)
    prefetch(rays.distance, ray)
    prefetch(rays.point, ray)
    prefetch(rays.normal, ray)
    if rays.has_answers and rays.entity[ray] != NO_ENTITY:
        _take(flight, rays, -1, rays.entity[ray], 0, rays.distance[ray])


@inline
def _beats(flight: Flight, shape: Shape, distance: float) -> bool:
    """Of shapes as near, the lowest id wins, whatever the order in which they are tried."""
    wins_a_tie = (flight.entity == NO_ENTITY) | (shape.entity < flight.entity)
    wins_a_tie |= (shape.entity == flight.entity) & (shape.part < flight.key)
    return (distance < flight.limit) | (distance == flight.limit) & wins_a_tie


@inline
def _take(flight: Flight, rays: Rays, index: int, entity: int, key: int, distance: float) -> None:
    flight.best, flight.entity, flight.key, flight.distance = index, entity, key, distance
    flight.limit = select(rays.takes_any != 0, -1.0, distance)


@inline
def _offer(flight: Flight, rays: Rays, shape: Shape, index: int, distance: float) -> None:
    is_seen = (shape.member & flight.mask != 0) & (shape.flags & rays.excluded == 0)
    if is_seen & (shape.entity != flight.ignore) & _beats(flight, shape, distance):
        _take(flight, rays, index, shape.entity, shape.part, distance)


@kernel
def try_further(shapes: Shapes, rays: Rays, flight: Flight, index: int, end: int) -> int:
    """Try a shape past spheres and boxes."""
    probe, shape = scratch(Probe, 1)[0], shapes.records[index]
    probe.origin, probe.direction, probe.limit = flight.origin, flight.direction, flight.limit
    probe.half, probe.radius, probe.rotation = 0.0, 0.0, Quat(0.0, 0.0, 0.0, 1.0)
    probe.mask, probe.ignore = flight.mask, flight.ignore
    probe.excluded, probe.takes_any = rays.excluded, rays.takes_any
    aim(shapes, probe, RAY)
    if try_shape(shapes, probe, RAY, index) and _beats(flight, shape, probe.tried.distance):
        flight.normal = probe.tried.normal
        _take(flight, rays, index, shape.entity, shape.part, probe.tried.distance)
    return 0


@inline
def try_sphere(flight: Flight, shapes: Shapes, rays: Rays, index: int) -> None:
    shape = shapes.records[index]
    _offer(
        flight, rays, shape, index, to_sphere(flight.origin - shape.centre, flight.direction, shape.radius)
    )


@inline
def try_any(flight: Flight, shapes: Shapes, rays: Rays, index: int) -> None:
    shape = shapes.records[index]
    if shape.flags & KIND_MASK == SPHERE:
        try_sphere(flight, shapes, rays, index)
    elif shape.flags & KIND_MASK == BOX:
        distance = to_box(flight.origin - shape.centre, flight.direction, shapes.boxes[index])[0]
        _offer(flight, rays, shape, index, distance)
    else:
        try_further(shapes, rays, flight, begin=index)


@inline
def report(flight: Flight, shapes: Shapes, rays: Rays) -> None:
    ray, index, distance, direction = flight.ray, flight.best, flight.distance, flight.direction
    if flight.entity == NO_ENTITY:
        rays.entity[ray], rays.part[ray], rays.distance[ray] = NO_ENTITY, NO_ENTITY, MISS
        rays.point[ray], rays.normal[ray] = 0.0, 0.0
    if index < 0:
        return
    shape = shapes.records[index]
    start = flight.origin - shape.centre
    if shape.flags & KIND_MASK == SPHERE:
        is_outside = (distance > 0.0) & (shape.radius > 0.0)
        normal = select(is_outside, normalize(start + direction * distance), -direction)
    elif shape.flags & KIND_MASK == BOX:
        normal = to_box(start, direction, shapes.boxes[index])[1] if distance > 0.0 else -direction
    else:
        normal = flight.normal
    rays.entity[ray], rays.distance[ray] = shape.entity, distance
    rays.part[ray] = shapes.holders[index] if shape.flags & GROUPED else shape.entity
    rays.point[ray], rays.normal[ray] = flight.origin + direction * distance, normal + 0.0
