"""A ray from its launch to its report, whether the tree or the grid chooses the shapes that it tries."""

from __future__ import annotations

from serried.ecs import NO_ENTITY
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import normalize
from serried.kernels.primitives import prefetch, scratch, select
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, i32, i64, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import each, largest
from serried.systems.collision.proxies import BOX, GROUPED, KIND_MASK, SPHERE, Shape, Shapes
from serried.systems.collision.shapes.box import to_box
from serried.systems.collision.shapes.kinds import try_shape
from serried.systems.collision.shapes.routines import MISS, RAY, ShapeQuery, aim
from serried.systems.collision.shapes.sphere import to_sphere

_AHEAD = 64  # Rays. They are launched in bursts.


class Rays(KernelArguments):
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


class RayState(Record):
    origin: Vec3
    limit: f32  # Past which nothing is of interest. It is negative once the ray has its answer.
    direction: Vec3
    mask: u32
    ignore: i64
    ray: i64
    # The nearest hit so far.
    entity: i64
    best: i32  # Its shape, or -1 if it is none of this search's.
    key: u32  # That one's `key`.
    distance: f32
    normal: Vec3  # If it is neither a sphere nor a box.


@inline
def launch(state: RayState, rays: Rays, at: int) -> None:
    """The ray at this place in the order."""
    ray, ahead = i64(rays.order[at]), each(rays.order, at + _AHEAD)
    prefetch(rays.origins, ahead)
    prefetch(rays.directions, ahead)
    direction = each(rays.directions, ray)
    longest = largest(abs(direction))
    state.origin, state.direction = each(rays.origins, ray), normalize(direction / max(longest, 1e-37))
    state.limit = min(each(rays.max_distance, ray), 3e38) if longest > 0.0 else 0.0
    state.mask, state.ignore = each(rays.mask, ray), each(rays.ignore, ray)
    state.ray, state.entity, state.best = ray, NO_ENTITY, -1
    prefetch(rays.entity, ray)
    prefetch(rays.part, ray)
    prefetch(rays.distance, ray)
    prefetch(rays.point, ray)
    prefetch(rays.normal, ray)
    if rays.has_answers and rays.entity[ray] != NO_ENTITY:
        _take(state, rays, -1, rays.entity[ray], 0, rays.distance[ray])


@inline
def _beats(state: RayState, shape: Shape, distance: float) -> bool:
    """Of shapes as near, the lowest id wins, whatever the order in which they are tried."""
    wins_a_tie = (state.entity == NO_ENTITY) | (shape.entity < state.entity)
    wins_a_tie |= (shape.entity == state.entity) & (shape.key < state.key)
    return (distance < state.limit) | (distance == state.limit) & wins_a_tie


@inline
def _take(state: RayState, rays: Rays, index: int, entity: int, key: int, distance: float) -> None:
    state.best, state.entity, state.key, state.distance = index, entity, key, distance
    state.limit = select(rays.takes_any != 0, -1.0, distance)


@inline
def _offer(state: RayState, rays: Rays, shape: Shape, index: int, distance: float) -> None:
    is_seen = (shape.member & state.mask != 0) & (shape.flags & rays.excluded == 0)
    if is_seen & (shape.entity != state.ignore) & _beats(state, shape, distance):
        _take(state, rays, index, shape.entity, shape.key, distance)


@kernel
def try_further(shapes: Shapes, rays: Rays, state: RayState, index: int, end: int) -> int:
    """Try a shape past spheres and boxes."""
    query, shape = scratch(ShapeQuery, 1)[0], shapes.records[index]
    query.origin, query.direction, query.limit = state.origin, state.direction, state.limit
    query.half, query.radius, query.rotation = 0.0, 0.0, Quat(0.0, 0.0, 0.0, 1.0)
    query.mask, query.ignore = state.mask, state.ignore
    query.excluded, query.takes_any = rays.excluded, rays.takes_any
    aim(shapes, query, RAY)
    if try_shape(shapes, query, RAY, index) and _beats(state, shape, query.tried.distance):
        state.normal = query.tried.normal
        _take(state, rays, index, shape.entity, shape.key, query.tried.distance)
    return 0


@inline
def try_sphere(state: RayState, shapes: Shapes, rays: Rays, index: int) -> None:
    shape = shapes.records[index]
    _offer(state, rays, shape, index, to_sphere(state.origin - shape.centre, state.direction, shape.radius))


@inline
def try_any(state: RayState, shapes: Shapes, rays: Rays, index: int) -> None:
    shape = shapes.records[index]
    if shape.flags & KIND_MASK == SPHERE:
        try_sphere(state, shapes, rays, index)
    elif shape.flags & KIND_MASK == BOX:
        distance = to_box(state.origin - shape.centre, state.direction, shapes.boxes[index])[0]
        _offer(state, rays, shape, index, distance)
    else:
        try_further(shapes, rays, state, begin=index)


@inline
def report(state: RayState, shapes: Shapes, rays: Rays) -> None:
    ray, index, distance, direction = state.ray, state.best, state.distance, state.direction
    if state.entity == NO_ENTITY:
        rays.entity[ray], rays.part[ray], rays.distance[ray] = NO_ENTITY, NO_ENTITY, MISS
        rays.point[ray], rays.normal[ray] = 0.0, 0.0
    if index < 0:
        return
    shape = shapes.records[index]
    start = state.origin - shape.centre
    if shape.flags & KIND_MASK == SPHERE:
        is_outside = (distance > 0.0) & (shape.radius > 0.0)
        normal = select(is_outside, normalize(start + direction * distance), -direction)
    elif shape.flags & KIND_MASK == BOX:
        normal = to_box(start, direction, shapes.boxes[index])[1] if distance > 0.0 else -direction
    else:
        normal = state.normal
    rays.entity[ray], rays.distance[ray] = shape.entity, distance
    rays.part[ray] = shapes.holders[index] if shape.flags & GROUPED else shape.entity
    rays.point[ray], rays.normal[ray] = state.origin + direction * distance, normal + 0.0
