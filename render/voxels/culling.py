"""Which pieces a camera and its shadow maps see, in the order in which to draw them."""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, length, rotate
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i64, u32
from serried.kernels.vectors import Vec3, Vec4
from serried.render.scene.views import ViewData
from serried.render.voxels.arena import PAGE, StoredPiece
from serried.render.voxels.placements import Placement

# A key holds a group above a depth above a place. A group is one draw: a list, a layer and a tilesheet.
_PLACE_BITS, _DEPTH_BITS = 25, 16
MAX_PLACES = 1 << _PLACE_BITS
_FARTHEST = (1 << _DEPTH_BITS) - 1


class VoxelPlacement(Record):
    """It matches `VoxelPlacement` in voxels.wgsl."""

    x_axis: Vec3
    piece: u32
    y_axis: Vec3
    unused: u32
    z_axis: Vec3
    also_unused: u32
    corner: Vec3
    instance: u32
    tint: Vec4


class Holders(KernelArguments):
    pieces = span(StoredPiece)
    placed = span(Placement)  # In the order of their data.
    tints = span(Vec4)
    starts = span(i64)  # By the number of a volume: its first holder,
    kind_of = span(i64)  # and its tilesheet.
    tilesheets: i64
    circles = span(Vec3)  # Render distances. They hide all but the ground, which has only what is within.
    ground: i64


class VoxelFrusta(KernelArguments):
    eye_x: f64
    eye_y: f64
    eye_z: f64
    layers: i64
    pictures: i64  # How many of the lists are not of shadow maps.
    cameras = span(ViewData)  # Those from which `max_distance` counts.
    first_instance: i64
    planes = span(Vec4)  # Six for each list, facing inward, with the eye as origin.
    places = span(VoxelPlacement)
    keys = span(i64)
    pages = span(i64)  # By group.
    entries = span(u32)  # A page, and then its place above 7 bits for its number of quads.
    totals = span(i64)  # Of places and of pages.


@inline
def _is_near(holders: Holders, sight: VoxelFrusta, centre: Vec3, radius: float) -> bool:
    for at in range(len(holders.circles)):
        circle = holders.circles[at]
        if (
            length(Vec3(centre.x + f32(sight.eye_x) - circle.x, 0.0, centre.z + f32(sight.eye_z) - circle.y))
            <= circle.z + radius
        ):
            return True
    return len(holders.circles) == 0


@inline
def _is_in_range(sight: VoxelFrusta, centre: Vec3, limit: float) -> bool:
    eye = Vec3(f32(sight.eye_x), f32(sight.eye_y), f32(sight.eye_z))
    for at in range(len(sight.cameras)):  # noqa: SIM110
        if length(centre + (eye - sight.cameras[at].eye)) <= limit:
            return True
    return False


@inline
def _meets(sight: VoxelFrusta, which: int, centre: Vec3, half: Vec3) -> bool:
    for at in range(6 * which, 6 * which + 6):
        plane = sight.planes[at]
        inward = Vec3(plane.x, plane.y, plane.z)
        if dot(inward, centre) + plane.w + dot(abs(inward), half) < 0.0:
            return False
    return True


@inline
def _from_eye(start: float, eye: float, piece: StoredPiece, by_x: float, by_y: float, by_z: float) -> float:
    """In float64, so that a chunk far from the origin holds still."""
    return f32(start - eye + piece.x * by_x + piece.y * by_y + piece.z * by_z)


@kernel
def cull(holders: Holders, sight: VoxelFrusta, begin: int, end: int) -> int:
    """Returns the number of keys."""
    count = places = pages = 0
    for row in range(begin, end):
        piece = holders.pieces[row]
        for at in range(holders.starts[piece.owner], holders.starts[piece.owner + 1] if piece.owner else 0):
            holder, place = holders.placed[at], sight.places[places]
            x = place.x_axis = rotate(holder.rotation, Vec3(holder.scale.x, 0.0, 0.0))
            y = place.y_axis = rotate(holder.rotation, Vec3(0.0, holder.scale.y, 0.0))
            z = place.z_axis = rotate(holder.rotation, Vec3(0.0, 0.0, holder.scale.z))
            place.corner = Vec3(
                _from_eye(holder.position.x, sight.eye_x, piece, x.x, y.x, z.x),
                _from_eye(holder.position.y, sight.eye_y, piece, x.y, y.y, z.y),
                _from_eye(holder.position.z, sight.eye_z, piece, x.z, y.z, z.z),
            )
            place.piece, place.instance, place.tint = row, sight.first_instance + at, holders.tints[at]
            middle, half = (piece.low + piece.high) * 0.5, (piece.high - piece.low) * 0.5
            centre = place.corner + x * middle.x + y * middle.y + z * middle.z
            half = abs(x) * half.x + abs(y) * half.y + abs(z) * half.z
            distance, radius, before = length(centre), length(half), count
            if not (
                holder.layers & sight.layers and _is_in_range(sight, centre, holder.max_distance + radius)
            ):
                continue
            if holder.entity != holders.ground and not _is_near(holders, sight, centre, radius):
                continue
            depth = i64(min(distance * 8.0, f32(_FARTHEST)))
            for which in range(len(sight.planes) // 6 if holder.casts_shadow else sight.pictures):
                for layer in range(2 if _meets(sight, which, centre, half) else 0):
                    quads = piece.see_through if layer else piece.opaque
                    # Opaque pieces go from near to far, which hides the most, and the others the other way.
                    group = (2 * which + layer) * holders.tilesheets + holders.kind_of[piece.owner]
                    order = group << _DEPTH_BITS | (_FARTHEST - depth if layer else depth)
                    sight.keys[count] = order << _PLACE_BITS | places
                    count, pages = count + (quads > 0), pages - (-quads // PAGE)
            places += count > before
    sight.totals[0], sight.totals[1] = places, pages
    return count


@kernel
def list_pages(holders: Holders, sight: VoxelFrusta, begin: int, end: int) -> None:
    """The keys are sorted by now."""
    at = 0
    for row in range(begin, end):
        group, place = sight.keys[row] >> _PLACE_BITS + _DEPTH_BITS, sight.keys[row] & (MAX_PLACES - 1)
        piece, layer = holders.pieces[sight.places[place].piece], group // holders.tilesheets & 1
        page = piece.first - (-piece.opaque // PAGE) * layer
        for left in range(piece.see_through if layer else piece.opaque, 0, -PAGE):
            sight.entries[at], sight.entries[at + 1] = page, place << 7 | min(left, PAGE)
            sight.pages[group] += 1
            page, at = page + 1, at + 2
