"""Moving boxes through voxels, one axis at a time.

Positions and sizes are float32, so their sums are exact in float64, and a box that stops is rounded away
from the face that it met. So there is no skin or tolerance: a box overlaps a voxel or it does not, and one
that rests on a floor cannot meet the side of any voxel in that floor.
"""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import floor_to_int, sqrt
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i32, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.volumes.grid import SOLID, VoxelGrid, block_of, slot_of
from serried.systems.voxel.components import MAX_HALF_EXTENT, MAX_STEP_HEIGHT

MAX_POSITION = 1.6e7  # Beyond it a float32 cannot tell one voxel from the next.
MAX_TRAVEL = 1e4  # In one step.
UNLOADED = 256
_STRIDE = 0.5  # The longest move between changes of axis, so that a diagonal does not go around a corner.
_HIGHEST_LIFT = 512


class VoxelContact(Record):
    x: i32
    y: i32
    z: i32
    id: i32
    speed: f32  # Along the axis, with its sign. Zero means that there was none.


class Boxes(KernelArguments):
    position = span(Vec3)
    half_extents = span(Vec3)
    velocity = span(Vec3)
    step_height = span(f32)
    gravity_scale = span(f32)
    friction = span(f32)
    grounded = span(u8)
    touching = span(u8)
    strikes = span(VoxelContact)  # Three for each box, or none if nobody listens.
    gravity: Vec3
    dt: f32
    is_endless: i64  # Then an absent chunk is a wall, and a box inside one waits.


@inline
def _covered(centre: float, half: float) -> tuple[int, int]:
    return floor_to_int(f64(centre) - half), -floor_to_int(-(f64(centre) + half))


@inline
def _obstacle(
    grid: VoxelGrid, is_endless: int, x0: int, x1: int, y0: int, y1: int, z0: int, z1: int
) -> tuple[int, int, int, int]:
    """The id of a solid voxel in a box of them, or `UNLOADED`, or 0; and where it is."""
    size, height = grid.size, grid.height
    first_x, first_y, first_z = block_of(grid, x0, y0, z0)
    last_x, last_y, last_z = block_of(grid, x1 - 1, y1 - 1, z1 - 1)
    if is_endless:
        first_y = last_y = 0
    found, at_x, at_y, at_z = 0, 0, 0, 0
    for bz in range(first_z, last_z + 1):
        for by in range(first_y, last_y + 1):
            for bx in range(first_x, last_x + 1):
                slot = slot_of(grid, bx, by, bz)
                if slot < 0:
                    if is_endless:
                        return UNLOADED, 0, 0, 0
                    continue
                for z in range(max(z0, bz * size), min(z1, (bz + 1) * size)):
                    for y in range(max(y0, by * height), min(y1, (by + 1) * height)):
                        row = size * (y - by * height + height * (z - bz * size + size * slot) - bx)
                        for x in range(max(x0, bx * size), min(x1, (bx + 1) * size)):
                            if grid.flags[grid.cells[row + x]] & SOLID:
                                found, at_x, at_y, at_z = i64(grid.cells[row + x]), x, y, z
    return found, at_x, at_y, at_z


@inline
def _with(vector: Vec3, axis: int, value: float) -> Vec3:
    return Vec3(
        value if axis == 0 else vector.x, value if axis == 1 else vector.y, value if axis == 2 else vector.z
    )


@inline
def _against(face: int, half: float, sign: int) -> float:
    """The centre of a box that moved this way until it met the plane `face`."""
    exact = f64(face) - f64(half) * sign
    rounded = f64(f32(exact))
    return f32(rounded - abs(rounded) * 6e-8 * sign) if (rounded - exact) * sign > 0.0 else f32(rounded)


@inline
def _slide(
    grid: VoxelGrid, is_endless: int, position: Vec3, half: Vec3, axis: int, move: float
) -> tuple[float, int, int, int, int]:
    """Where the centre ends on this axis, and the `_obstacle`. The move is less than one voxel."""
    sign, target = 1 if move > 0.0 else -1, f32(position[axis] + move)
    low, high = _covered(position[axis], half[axis])
    face = high if sign > 0 else low
    # It feels a little ahead, so that a move too small for a float32 still finds the floor.
    ahead = (f64(target) - face) * sign + half[axis] + abs(target) * 2.4e-7 + 1e-6
    if ahead <= 0.0:
        return target, 0, 0, 0, 0
    x0, x1 = _covered(position.x, half.x) if axis != 0 else (face - (sign < 0), face + (sign > 0))
    y0, y1 = _covered(position.y, half.y) if axis != 1 else (face - (sign < 0), face + (sign > 0))
    z0, z1 = _covered(position.z, half.z) if axis != 2 else (face - (sign < 0), face + (sign > 0))
    found, x, y, z = _obstacle(grid, is_endless, x0, x1, y0, y1, z0, z1)
    return _against(face, half[axis], sign) if found else target, found, x, y, z


@inline
def _overlap(grid: VoxelGrid, is_endless: int, position: Vec3, half: Vec3) -> int:
    (x0, x1), (y0, y1) = _covered(position.x, half.x), _covered(position.y, half.y)
    z0, z1 = _covered(position.z, half.z)
    return _obstacle(grid, is_endless, x0, x1, y0, y1, z0, z1)[0]


@inline
def _freed(grid: VoxelGrid, is_endless: int, position: Vec3, half: Vec3) -> Vec3:
    """The nearest way out of a layer of voxels along one axis, or else the first free place above."""
    best, least = position, f32(1e30)
    for attempt in range(6 + _HIGHEST_LIFT):
        axis, sign = (attempt >> 1, 2 * (attempt & 1) - 1) if attempt < 6 else (1, -1)
        if attempt >= 6 and least < 1e30:
            break
        low, high = _covered(position[axis], half[axis])
        moved = _against(high - 1 if sign > 0 else low + max(attempt - 4, 1), half[axis], sign)
        away = abs(moved - position[axis])
        if away < least and not _overlap(grid, is_endless, _with(position, axis, moved), half):
            best, least = _with(position, axis, moved), away
    return best


@inline
def _stepped_up(
    grid: VoxelGrid, is_endless: int, position: Vec3, half: Vec3, axis: int, move: float, most: float
) -> Vec3:
    """The place on top of the ledge ahead, or `position` if it is too high or there is no room."""
    feet = floor_to_int(f64(position.y) - half.y)
    for level in range(feet + 1, floor_to_int(f64(position.y) - half.y + most + 1e-3) + 1):
        raised = _with(position, 1, _against(level, half.y, -1))
        for is_over in range(2):
            place = _with(raised, axis, f32(position[axis] + move)) if is_over else raised
            if _overlap(grid, is_endless, place, half):
                if not is_over:
                    return position
            elif is_over and _covered(place[axis], half[axis]) != _covered(position[axis], half[axis]):
                return place
    return position


@inline
def _is_usable(position: Vec3, half: Vec3, move: Vec3) -> bool:
    for axis in range(3):
        is_sized = 0.0 < half[axis] <= MAX_HALF_EXTENT
        if not (is_sized and abs(position[axis]) <= MAX_POSITION and abs(move[axis]) <= MAX_TRAVEL):
            return False
    return True


@inline
def _intended(boxes: Boxes, row: int) -> tuple[Vec3, Vec3]:
    """The velocity at the end of the step, and the move, which is exact for free fall."""
    velocity = boxes.velocity[row]
    if boxes.grounded[row] and boxes.friction[row] > 0.0:
        speed = sqrt(velocity.x * velocity.x + velocity.z * velocity.z)
        kept = max(speed - boxes.friction[row] * boxes.dt, 0.0) / max(speed, 1e-20)
        velocity = Vec3(velocity.x * kept, velocity.y, velocity.z * kept)
    gained = boxes.gravity * (boxes.gravity_scale[row] * boxes.dt)
    return velocity + gained, (velocity + gained * 0.5) * boxes.dt


@kernel
def first_unusable(boxes: Boxes, begin: int, end: int) -> int:
    for row in range(begin, end):
        if not _is_usable(boxes.position[row], boxes.half_extents[row], _intended(boxes, row)[1]):
            return row
    return end


@kernel
def sweep(grid: VoxelGrid, boxes: Boxes, begin: int, end: int) -> int:
    """Returns how many were skipped for a bad value."""
    is_endless, skipped = boxes.is_endless, 0
    for row in range(begin, end):
        position, half, touching = boxes.position[row], boxes.half_extents[row], 0
        velocity, move = _intended(boxes, row)
        if not _is_usable(position, half, move):
            skipped += 1
            continue
        inside = _overlap(grid, is_endless, position, half)
        if inside == UNLOADED:
            continue
        if inside:
            position = _freed(grid, is_endless, position, half)
        strides = floor_to_int(max(abs(move.x), abs(move.y), abs(move.z)) / _STRIDE) + 1
        move /= f32(strides)
        for turn in range(3 * strides):
            axis = (4 - turn % 3) % 3  # y, x and then z.
            if move[axis] == 0.0:
                continue
            reached, found, x, y, z = _slide(grid, is_endless, position, half, axis, move[axis])
            if found and axis != 1 and touching & 4 and boxes.step_height[row] > 0.0:
                most = min(boxes.step_height[row], MAX_STEP_HEIGHT)
                raised = _stepped_up(grid, is_endless, position, half, axis, move[axis], most)
                if raised.y != position.y:
                    position = raised
                    continue
            position = _with(position, axis, reached)
            if found:
                side = 1 << 2 * axis + (move[axis] > 0.0)
                if len(boxes.strikes) and found != UNLOADED and not boxes.touching[row] & side:
                    strike = boxes.strikes[3 * row + axis]
                    strike.x, strike.y, strike.z, strike.id = x, y, z, found
                    strike.speed = move[axis] * f32(strides) / boxes.dt
                touching |= side
                velocity, move = _with(velocity, axis, 0.0), _with(move, axis, 0.0)
        boxes.position[row], boxes.velocity[row] = position, velocity
        boxes.touching[row], boxes.grounded[row] = touching, touching >> 2 & 1
    return skipped
