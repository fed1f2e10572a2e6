"""The routines that meshes, heightmaps and voxels share. All are surfaces, and voxels are solid too."""

from typing import Any

import numpy as np

from serried.kernels.kernel import Kernel, inline, kernel
from serried.kernels.maths import dot, inverse, length, normalize
from serried.kernels.primitives import (
    invoke,
    maximum,
    minimum,
    record_at,
    scratch,
    select,
    sqrt,
    walking,
)
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import (
    ZERO,
    largest,
    safe_scale,
    set_flat,
    turned,
)
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.geometry.triangles import UNLIMITED, Facets, Scenery
from serried.systems.collision.proxies import SOLID_BEHIND, Shapes, bounding_box
from serried.systems.collision.shapes.routines import (
    AssetShape,
    Description,
    Probe,
    fit_asset,
    measure_piece,
    ray_hit,
    sweep_piece,
)

_LITTLE_WORK, _MUCH_WORK = 32, 512  # For one stretch of a sweep.


@inline
def placing(shapes: Shapes, probe: Probe, index: int) -> tuple[int, Vec3, Quat, Vec3]:
    """The address of the `Scenery`, and the entity's pose from the probe's origin."""
    detail = shapes.details[index]
    return (
        detail.address,
        detail.origin - probe.origin,
        shapes.boxes[index].rotation,
        safe_scale(detail.scale),
    )


@inline
def ray_in_frame(shapes: Shapes, probe: Probe, index: int) -> tuple[int, Vec3, Vec3]:
    """The address of the asset's bundle, and the probe's origin and direction in the asset's frame."""
    address, position, rotation, scale = placing(shapes, probe, index)
    start, heading = turned(inverse(rotation), -position), turned(inverse(rotation), probe.direction)
    return record_at(Scenery, address).data, start / scale, heading / scale


@inline
def hit_in_frame(shapes: Shapes, probe: Probe, index: int, distance: float, normal: Vec3) -> bool:
    _, _, rotation, scale = placing(shapes, probe, index)
    normal = turned(rotation, normalize(normal / scale))
    return ray_hit(probe, distance, select(dot(normal, probe.direction) > 0.0, -normal, normal))


@inline
def is_within(probe: Probe) -> bool:
    probe.tried.distance, probe.tried.point, probe.tried.normal = 0.0, ZERO, ZERO
    return True


@inline
def is_in_solid(shapes: Shapes, index: int, point: Vec3) -> bool:
    """For a point from a surface's origin, along the world's axes."""
    detail, asked = shapes.details[index], scratch(Gap, 1)[0]
    surface = record_at(Scenery, detail.address)
    asked.point_a = turned(inverse(shapes.boxes[index].rotation), point) / safe_scale(detail.scale)
    return surface.is_inside != 0 and invoke(surface.is_inside, surface.data, asked, 0, 0) > 0


@inline
def _is_buried(shapes: Shapes, probe: Probe, index: int) -> bool:
    """Then no face need be near."""
    return is_in_solid(shapes, index, probe.origin - shapes.details[index].origin) and is_within(probe)


@kernel
def sweep_cells(shapes: Shapes, probe: Probe, index: int, end: int) -> int:
    """Along the path a stretch at a time, in longer ones where there is little to look at."""
    if _is_buried(shapes, probe, index):
        return ray_hit(probe, 0.0, probe.direction)
    address, position, rotation, scale = placing(shapes, probe, index)
    (centre, reach), sight = bounding_box(shapes, index), probe.sight
    middles = (centre - probe.origin) * sight.slowness
    halves = (reach + sight.reach + abs(centre - probe.origin) * 1e-5) * abs(sight.slowness)
    now, limit = maximum(largest(middles - halves), 0.0), minimum(-largest(-middles - halves), sight.limit)
    walk, stretch, is_found = scratch(Facets, 1)[0], 0.0, False
    while now <= limit:
        shortest = max(2.0 * largest(sight.reach), -largest(-abs(scale)), 1e-6 * now)
        stretch = max(stretch, shortest)
        then = min(now + stretch, limit)
        middle = probe.direction * (0.5 * (now + then))
        half = sight.reach + abs(probe.direction) * (0.5 * (then - now)) + 1e-6 * then
        walk.start(address, position - middle, rotation, scale, half)
        walk.budget = _MUCH_WORK if stretch > shortest else UNLIMITED
        while True:
            is_more, facet = walk.advance(address, position - middle, rotation, scale, half)
            if not is_more:
                break
            set_flat(probe.piece, facet.corners, facet.count, facet.normal)
            if sweep_piece(probe, middle, limit):
                is_found, limit = True, probe.tried.distance
        if not walk.is_done:
            stretch *= 0.25
        elif then >= limit:
            break
        else:
            now, stretch = then, stretch * (2.0 if walk.work < _LITTLE_WORK else 1.0)
    return is_found


@kernel
def measure_cells(shapes: Shapes, probe: Probe, index: int, end: int) -> int:
    """In ever larger boxes, until one holds a facet that nothing outside it could beat."""
    if _is_buried(shapes, probe, index):
        return True
    address, position, rotation, scale = placing(shapes, probe, index)
    (centre, reach), sight = bounding_box(shapes, index), probe.sight
    outside = maximum(abs(centre - probe.origin) - reach - sight.reach, 0.0)
    least, limit = length(outside), min(sight.limit, length(abs(centre - probe.origin) + reach))
    is_found = False
    beyond = max(-largest(-abs(scale)), 1e-6 * least)
    while least <= limit:
        radius = min(least + beyond, limit)
        # What is within the radius lies in a cap of that ball, where the bounds cut it.
        half = sqrt(outside * outside + (radius - least) * (radius + least)) * 1.00001 + sight.reach
        for facet in walking(Facets, address, position, rotation, scale, half):
            set_flat(probe.piece, facet.corners, facet.count, facet.normal)
            if measure_piece(probe, limit):
                is_found, limit = True, probe.tried.distance
                if probe.takes_any or limit == 0.0:
                    return True
        if limit <= radius:
            break
        beyond *= 2.0
    return is_found


@kernel
def describe_surface(shape: Description, book: int, row: int) -> int:
    """A box about its asset's bounds. One that is edited in place is solid behind."""
    fit_asset(shape)
    shape.flags = SOLID_BEHIND * (shape.asset != 0 and record_at(AssetShape, shape.asset).digest == 0)
    return True


def view_surface(
    asset: Any, lister: Kernel, digest: int = 0, is_inside: int = 0
) -> tuple[AssetShape, object]:
    """As the asset is now."""
    view, (low, high) = asset._view(), np.asarray(asset.bounds, np.float32).astype(np.float64)
    surface = Scenery(data=view.address, lister=lister.link(), is_inside=is_inside)
    bounds = {"middle": (low + high) / 2, "half": (high - low) / 2 * 1.000001, "radius": np.inf}
    return AssetShape(data=surface.address, digest=digest, **bounds), (surface, view)
