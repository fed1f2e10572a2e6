"""How a probe tries a mesh, a heightmap or voxels. The first two are surfaces, and voxels are solid."""

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, inverse, length, normalize
from serried.kernels.primitives import (
    floor_to_int,
    invoke,
    maximum,
    minimum,
    record_at,
    scratch,
    select,
    sqrt,
    walking,
)
from serried.kernels.records import Array
from serried.kernels.scalars import f32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.convex import ZERO, box_reach, set_flat, turned
from serried.systems.collision.descent import Descent, Sight, reciprocal
from serried.systems.collision.facets import UNLIMITED, Facet, Facets, Scenery, safe_scale
from serried.systems.collision.probing import (
    MISS,
    Probe,
    Scene,
    measure_piece,
    ray_hit,
    shapes_of,
    sweep_piece,
)
from serried.systems.collision.shapes import KIND_MASK, VOXELS, bounding_box, is_finite, largest
from serried.systems.collision.triangles import MeshView
from serried.systems.volumes.grid import MAX_COORDINATE, SOLID, VoxelGrid, is_solid, walk_ray
from serried.systems.volumes.height_grid import HeightGrid, surface_at, walk_heights

_LITTLE_WORK, _MUCH_WORK = 32, 512  # For one stretch of a sweep.


@inline
def _placing(scene: Scene, probe: Probe, index: int) -> tuple[int, Vec3, Quat, Vec3]:
    """The address of the `Scenery`, and the entity's pose from the probe's origin."""
    shapes = shapes_of(scene)
    detail = shapes.details[index]
    return (
        detail.address,
        detail.origin - probe.origin,
        shapes.boxes[index].rotation,
        safe_scale(detail.scale),
    )


@inline
def _local(scene: Scene, probe: Probe, index: int) -> tuple[int, Vec3, Vec3]:
    """The address of the asset's bundle, and the probe's origin and direction in the asset's frame."""
    address, position, rotation, scale = _placing(scene, probe, index)
    start, heading = turned(inverse(rotation), -position), turned(inverse(rotation), probe.direction)
    return record_at(Scenery, address).data, start / scale, heading / scale


@inline
def _local_hit(scene: Scene, probe: Probe, index: int, distance: float, normal: Vec3) -> bool:
    _, _, rotation, scale = _placing(scene, probe, index)
    normal = turned(rotation, normalize(normal / scale))
    return ray_hit(probe, distance, select(dot(normal, probe.direction) > 0.0, -normal, normal))


@kernel
def ray_at_heights(scene: Scene, probe: Probe, index: int, end: int) -> int:
    data, start, heading = _local(scene, probe, index)
    if not is_finite(start):
        return False
    distance, normal = walk_heights(record_at(HeightGrid, data), start, heading, probe.sight.limit)
    return _local_hit(scene, probe, index, f32(distance), normal)


@kernel
def ray_at_voxels(scene: Scene, probe: Probe, index: int, end: int) -> int:
    data, start, heading = _local(scene, probe, index)
    if not is_finite(start):
        return False
    distance, _, _, _, normal = walk_ray(record_at(VoxelGrid, data), start, heading, probe.sight.limit, SOLID)
    return _local_hit(scene, probe, index, f32(distance), normal)


@inline
def _look_into_mesh(scene: Scene, probe: Probe, index: int, sight: Sight) -> tuple[MeshView, Vec3]:
    """Its frame is turned with the mesh and not scaled, so distances hold. Also gives the direction."""
    address, position, rotation, scale = _placing(scene, probe, index)
    heading = turned(inverse(rotation), probe.direction)
    sight.origin, sight.slowness = turned(inverse(rotation), -position), reciprocal(heading)
    sight.reach, sight.scale = box_reach(inverse(rotation), probe.sight.reach), scale
    sight.limit, sight.is_swept, sight.root = probe.sight.limit, probe.sight.is_swept, 0
    return record_at(MeshView, record_at(Scenery, address).data), heading


@inline
def _triangle(mesh: MeshView, at: int, sight: Sight) -> tuple[Vec3, Vec3, Vec3]:
    corners, scale, origin = mesh.corners, sight.scale, sight.origin
    a, b, c = corners[3 * at] * scale, corners[3 * at + 1] * scale, corners[3 * at + 2] * scale
    return a - origin, b - origin, c - origin


@inline
def _to_triangle(a: Vec3, b: Vec3, c: Vec3, heading: Vec3) -> float:
    """Two triangles get the same number for the edge between them, so no ray slips through."""
    depths = Vec3(dot(a, heading), dot(b, heading), dot(c, heading))
    a, b, c = a - heading * depths.x, b - heading * depths.y, c - heading * depths.z
    weights = Vec3(dot(cross(b, c), heading), dot(cross(c, a), heading), dot(cross(a, b), heading))
    distance = dot(weights, depths) / (weights.x + weights.y + weights.z)
    return distance if (largest(weights) <= 0.0 or largest(-weights) <= 0.0) and distance >= 0.0 else MISS


@kernel
def ray_at_mesh(scene: Scene, probe: Probe, index: int, end: int) -> int:
    sight = scratch(Sight, 1)[0]
    mesh, heading = _look_into_mesh(scene, probe, index, sight)
    nearest, normal = MISS, heading
    for at in walking(Descent, mesh.nodes, sight):
        a, b, c = _triangle(mesh, at, sight)
        distance = _to_triangle(a, b, c, heading)
        if distance <= sight.limit:
            nearest, normal = distance, cross(b - a, c - a)
            sight.limit = -1.0 if probe.takes_any else distance
    return _local_hit(scene, probe, index, nearest, normalize(normal) * sight.scale)


@kernel
def inside_mesh(scene: Scene, probe: Probe, index: int, end: int) -> int:
    """From inside a closed one, a ray crosses it an odd number of times."""
    sight, heading, crossings = scratch(Sight, 1)[0], Vec3(0.2903742, 0.8271539, 0.4811436), 0
    mesh = _look_into_mesh(scene, probe, index, sight)[0]
    sight.slowness, sight.is_swept, sight.limit = reciprocal(heading), True, 3e38 if mesh.is_closed else 0.0
    for at in walking(Descent, mesh.nodes, sight):
        a, b, c = _triangle(mesh, at, sight)
        distance = _to_triangle(a, b, c, heading)
        if distance < MISS and (distance == 0.0 or dot(cross(b - a, c - a), a) == 0.0):
            return _is_within(probe)
        crossings += distance <= sight.limit
    return crossings & 1 == 1 and _is_within(probe)


@inline
def _is_within(probe: Probe) -> bool:
    probe.tried.distance, probe.tried.point, probe.tried.normal = 0.0, ZERO, ZERO
    return True


@kernel
def under_heights(scene: Scene, probe: Probe, index: int, end: int) -> int:
    """Down to the lowest of its samples."""
    data, point, _ = _local(scene, probe, index)
    grid = record_at(HeightGrid, data)
    across, along = f32(grid.columns - 1) * grid.spacing, f32(grid.rows - 1) * grid.spacing
    is_over = 0.0 <= point.x <= across and 0.0 <= point.z <= along and point.y >= grid.lowest
    return is_over and point.y <= surface_at(grid, point.x, point.z)[0] and _is_within(probe)


@inline
def is_solid_at(data: int, point: Vec3) -> bool:
    """Given the address of a `VoxelGrid`."""
    if not (is_finite(point) and largest(abs(point)) < MAX_COORDINATE):
        return False
    x, y, z = floor_to_int(point.x), floor_to_int(point.y), floor_to_int(point.z)
    return is_solid(record_at(VoxelGrid, data), x, y, z)


@kernel
def buried_in_voxels(scene: Scene, probe: Probe, index: int, end: int) -> int:
    data, point, _ = _local(scene, probe, index)
    return is_solid_at(data, point) and _is_within(probe)


@inline
def _is_buried(scene: Scene, probe: Probe, index: int) -> bool:
    """Then no face need be near."""
    is_solid_kind = shapes_of(scene).records[index].flags & KIND_MASK == VOXELS
    return is_solid_kind and invoke(scene.buried, scene, probe, index, 0) > 0


@inline
def _set_triangle(probe: Probe, mesh: MeshView, at: int, sight: Sight, turn: Quat, corners: Array) -> None:
    a, b, c = _triangle(mesh, at, sight)
    corners[0], corners[1], corners[2] = turned(turn, a), turned(turn, b), turned(turn, c)
    set_flat(probe.piece, corners, 3, turned(turn, normalize(cross(b - a, c - a))))


@kernel
def body_at_mesh(scene: Scene, probe: Probe, index: int, end: int) -> int:
    """It serves both `SWEEP` and `GAP`."""
    sight, corners, is_found = scratch(Sight, 1)[0], scratch(Facet, 1)[0].corners, False
    mesh, rotation = _look_into_mesh(scene, probe, index, sight)[0], _placing(scene, probe, index)[2]
    for at in walking(Descent, mesh.nodes, sight):
        _set_triangle(probe, mesh, at, sight, rotation, corners)
        if dot(probe.piece.normal, probe.piece.normal) > 0.5 and (
            sweep_piece(scene, probe, ZERO, sight.limit)
            if sight.is_swept
            else measure_piece(scene, probe, sight.limit)
        ):
            is_found, distance = True, probe.tried.distance
            sight.limit = -1.0 if probe.takes_any or distance == 0.0 else distance
    return is_found


@kernel
def sweep_cells(scene: Scene, probe: Probe, index: int, end: int) -> int:
    """Along the path a stretch at a time, in longer ones where there is little to look at."""
    if _is_buried(scene, probe, index):
        return ray_hit(probe, 0.0, probe.direction)
    address, position, rotation, scale = _placing(scene, probe, index)
    (centre, reach), sight = bounding_box(shapes_of(scene), index), probe.sight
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
            if sweep_piece(scene, probe, middle, limit):
                is_found, limit = True, probe.tried.distance
        if not walk.is_done:
            stretch *= 0.25
        elif then >= limit:
            break
        else:
            now, stretch = then, stretch * (2.0 if walk.work < _LITTLE_WORK else 1.0)
    return is_found


@kernel
def measure_cells(scene: Scene, probe: Probe, index: int, end: int) -> int:
    """In ever larger boxes, until one holds a facet that nothing outside it could beat."""
    if _is_buried(scene, probe, index):
        return True
    address, position, rotation, scale = _placing(scene, probe, index)
    (centre, reach), sight = bounding_box(shapes_of(scene), index), probe.sight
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
            if measure_piece(scene, probe, limit):
                is_found, limit = True, probe.tried.distance
                if probe.takes_any or limit == 0.0:
                    return True
        if limit <= radius:
            break
        beyond *= 2.0
    return is_found
