"""Everything that can be drawn, as records that go to the GPU as they are."""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, rotate
from serried.kernels.primitives import maximum, minimum, select
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, i32, i64, u8, u32, u64
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4
from serried.systems.collision.geometry.convex import each, is_finite, largest
from serried.systems.transform.past import Past, blended

# The low bits of an instance's style; above them is its look.
MIRRORED, TRANSLUCENT, CASTS_SHADOW, STYLE_BITS = 1, 2, 4, 3
BILLBOARD = 1 << 30
PAGE = 256  # Instances that are uploaded together.
HIDDEN = -3e38  # A radius that no frustum meets.
UNKNOWN_LOOK = 1 << 32  # In a kernel's result, above the count of unusable rows.
_GOLDEN = u64(0x9E3779B97F4A7C15)


class InstancePosition(Record):
    """What changes most of an instance, which is uploaded apart. See `instance_at` in vertices.wgsl."""

    position: Vec3
    color: u32  # sRGB bytes, red lowest.


class InstanceDetail(Record):
    """The rest of it."""

    rotation: Quat
    scale: Vec3
    extra: i32  # A sprite's frame, and `BILLBOARD`.


class LookRecord(Record):
    """A geometry with a material. It takes one draw for each of its meshes, however many have it."""

    key: i64  # The numbers of the two.
    centre: Vec3
    radius: f32
    first: i32  # Its levels of detail.
    levels: i32
    first_frame: i32
    frames: i32


class LookTable(KernelArguments):
    records = span(LookRecord)
    slots = span(i32)  # An open hash table of the keys; -1 is free. Its length is a power of two.
    used = span(u8)
    level_ends = span(f32)  # In bounding radii from the camera.
    frame_sizes = span(Vec2)


class Instances(KernelArguments):
    count: i64
    spots = span(InstancePosition)
    forms = span(InstanceDetail)
    dirty_spots = span(u8)  # By page.
    dirty_forms = span(u8)
    style = span(i32)
    has_limits: i64  # If not, the next two are not kept up.
    layers = span(u32)
    max_distance = span(f32)
    # Bounding spheres, with `LANES` of padding.
    x = span(f32)
    y = span(f32)
    z = span(f32)
    radius = span(f32)


class DrawRows(KernelArguments):
    """Things to draw. An array of length one stands for every row."""

    first: i64
    only_bare: i64  # Whether rows that have a model are left out, since it is drawn in place of their shape.
    entity = span(i64)
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)
    model = span(i32)
    shape = span(i32)  # The geometry, if it is not `model`.
    material = span(i32)
    color = span(Vec4)
    casts_shadow = span(u8)
    layers = span(u32)
    max_distance = span(f32)
    # Collision shapes.
    offset = span(Vec3)
    radius = span(f32)  # Empty unless they are spheres.
    half_extents = span(Vec3)
    # Sprites.
    frame = span(i32)
    size = span(Vec2)
    anchor = span(Vec2)
    flip_x = span(u8)
    flip_y = span(u8)
    billboard = span(u8)
    order = span(i32)


@inline
def look_key(geometry: int, material: int) -> int:
    return (geometry << 32) + material


@inline
def _first_slot(looks: LookTable, key: int) -> int:
    return i64(u64(key) * _GOLDEN >> u64(32)) & (len(looks.slots) - 1)


@kernel
def index_looks(looks: LookTable, begin: int, end: int) -> None:
    for look in range(begin, end):
        slot = _first_slot(looks, looks.records[look].key)
        while looks.slots[slot] >= 0:
            slot = (slot + 1) & (len(looks.slots) - 1)
        looks.slots[slot] = look


@inline
def _find_look(looks: LookTable, key: int) -> int:
    slot = _first_slot(looks, key)
    while looks.slots[slot] >= 0 and looks.records[looks.slots[slot]].key != key:
        slot = (slot + 1) & (len(looks.slots) - 1)
    look = i64(looks.slots[slot])
    if look >= 0 and not looks.used[look]:
        looks.used[look] = 1
    return look


@inline
def _packed(color: Vec4) -> int:
    red, green, blue, alpha = minimum(maximum(color, 0.0), 1.0) * 255.0 + 0.5
    return i64(i32(red)) | i64(i32(green)) << 8 | i64(i32(blue)) << 16 | i64(i32(alpha)) << 24


@inline
def _differ(a: Array, b: Array) -> bool:
    """In x, y or z. Also where either is NaN, as fresh memory may be."""
    return (a.x != b.x) | (a.y != b.y) | (a.z != b.z)


@inline
def _flag(dirty: Array, page: int) -> None:
    if not dirty[page]:  # The threads share these cache lines, so each write counts.
        dirty[page] = 1


@inline
def _store(
    rows: DrawRows, row: int, into: Instances, look: LookRecord, at: Vec3, turn: Quat, scale: Vec3, extra: int
) -> int:
    """Returns the bits of its style."""
    index, color = rows.first + row, _packed(each(rows.color, row))
    spot, form, page = into.spots[index], into.forms[index], index // PAGE
    if _differ(spot.position, at) | (spot.color != color):
        spot.position, spot.color = at, color
        _flag(into.dirty_spots, page)
    if (
        _differ(form.rotation, turn)
        | (form.rotation.w != turn.w)
        | _differ(form.scale, scale)
        | (form.extra != extra)
    ):
        form.rotation, form.scale, form.extra = turn, scale, extra
        _flag(into.dirty_forms, page)
    if dot(look.centre, look.centre) > 0.0:
        at += rotate(turn, look.centre * scale)
    into.x[index], into.y[index], into.z[index] = at
    into.radius[index] = look.radius * largest(abs(scale))
    if into.has_limits:
        into.layers[index], into.max_distance[index] = each(rows.layers, row), each(rows.max_distance, row)
    style = MIRRORED * (scale.x * scale.y * scale.z < 0.0) + TRANSLUCENT * (color >> 24 < 255)
    return style + CASTS_SHADOW * (each(rows.casts_shadow, row) != 0)


@inline
def _is_usable(position: Vec3, rotation: Quat, scale: Vec3) -> bool:
    return is_finite(position + scale) and dot(rotation, rotation) > 0.5


@kernel
def gather_solids(rows: DrawRows, past: Past, looks: LookTable, into: Instances, begin: int, end: int) -> int:
    """Returns how many rows are unusable, plus `UNKNOWN_LOOK` if the table lacks some row's."""
    unusable, unknown, key, look = 0, False, 0, -1
    for row in range(begin, end):
        model = i64(each(rows.model, row))
        geometry = i64(each(rows.shape, row)) if len(rows.shape) else model
        if geometry == 0 or (rows.only_bare and model != 0):
            into.radius[rows.first + row] = HIDDEN
            continue
        if look_key(geometry, i64(each(rows.material, row))) != key:
            key = look_key(geometry, i64(each(rows.material, row)))
            look = _find_look(looks, key)
        if look < 0:
            unknown = True
            continue
        position, turn = blended(past, rows.entity[row], rows.position[row], rows.rotation[row])
        scale = rows.scale[row]
        if len(rows.offset):
            position += rotate(turn, each(rows.offset, row) * scale)
        if len(rows.radius):
            scale = Vec3(1.0, 1.0, 1.0) * (rows.radius[row] * largest(abs(scale)))
        elif len(rows.half_extents):
            scale *= rows.half_extents[row]
        unusable += not _is_usable(position, turn, scale)
        style = _store(rows, row, into, looks.records[look], position, turn, scale, 0)
        into.style[rows.first + row] = look << STYLE_BITS | style
    return unusable + UNKNOWN_LOOK * unknown


@kernel
def gather_sprites(
    rows: DrawRows, past: Past, looks: LookTable, into: Instances, begin: int, end: int
) -> int:
    unusable, unknown = 0, False
    for row in range(begin, end):
        look = _find_look(looks, look_key(i64(rows.model[row]), i64(rows.material[0])))
        if look < 0:
            unknown = True
            continue
        record = looks.records[look]
        frame, size = i64(rows.frame[row]) % record.frames, rows.size[row]
        if size.x == 0.0 or size.y == 0.0:
            pixels = looks.frame_sizes[record.first_frame + frame]
            per_pixel = size.x / pixels.x + size.y / pixels.y
            size = pixels * select(per_pixel == 0.0, 1.0, per_pixel)
        size *= Vec2(1.0 - 2.0 * f32(rows.flip_x[row]), 1.0 - 2.0 * f32(rows.flip_y[row]))
        position, turn = blended(past, rows.entity[row], rows.position[row], rows.rotation[row])
        scale, to_middle = rows.scale[row] * Vec3(size.x, size.y, 0.0), 0.5 - rows.anchor[row]
        position += rotate(turn, scale * Vec3(to_middle.x, to_middle.y, 0.0))
        unusable += not _is_usable(position, turn, scale)
        _store(rows, row, into, record, position, turn, scale, frame + BILLBOARD * i64(rows.billboard[row]))
        into.style[rows.first + row] = look << STYLE_BITS
    return unusable + UNKNOWN_LOOK * unknown
