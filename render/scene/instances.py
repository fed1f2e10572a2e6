"""Everything that can be drawn, as records that go to the GPU as they are."""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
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
MIRRORED, TRANSLUCENT, CASTS_SHADOW, LIMITED, ANIMATED, STYLE_BITS = 1, 2, 4, 8, 16, 5
CENTRED_X, CENTRED_Y, BILLBOARD = 1 << 24, 1 << 25, 1 << 30  # Above a sprite's frame.
PAGE = 256  # Instances that are uploaded together.
HIDDEN = -3e38  # A radius that no frustum meets.
# In a kernel's result, above the count of unusable rows: counts of blocks that met a look that the table
# lacks, and of those with an instance that is not at its entity's position.
UNKNOWN_LOOK, OFF_CENTRE = 1 << 28, 1 << 44
_EVERY_LAYER = 0xFFFFFFFF
_GOLDEN = u64(0x9E3779B97F4A7C15)


class InstancePosition(Record):
    """What changes most of an instance, which is uploaded apart. See `instance_at` in vertices.wgsl."""

    position: Vec3
    color: u32  # sRGB bytes, red lowest.


class InstanceDetail(Record):
    """The rest of it."""

    rotation: Quat
    scale: Vec3
    extra: i32  # A sprite's frame and flags.


class LookRecord(Record):
    """A geometry with a material. It takes one draw for each of its meshes, however many have it."""

    key: i64  # The numbers of the two.
    is_displaced: i32  # Whether a shader moves its vertices.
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
    entity = span(i64)
    sprite_order = span(i32)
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
    # A row is passed over if its instance shows the same entity, whose stamp is below `mark`.
    stamps = span(i64)
    mark: i64
    is_animated: i64
    hidden = span(u8)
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
        if looks.records[look].levels == 0:  # Its place is free.
            continue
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
def packed_color(color: Vec4) -> int:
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
    index, color = rows.first + row, packed_color(each(rows.color, row))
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
    into.entity[index] = rows.entity[row]
    style = MIRRORED * (scale.x * scale.y * scale.z < 0.0) + TRANSLUCENT * (color >> 24 < 255)
    if each(rows.layers, row) != _EVERY_LAYER or each(rows.max_distance, row) < 3e38:
        into.layers[index], into.max_distance[index] = each(rows.layers, row), each(rows.max_distance, row)
        style += LIMITED
    style += ANIMATED * (rows.is_animated != 0 or look.is_displaced != 0)
    return style + CASTS_SHADOW * (each(rows.casts_shadow, row) != 0)


@inline
def _is_usable(position: Vec3, rotation: Quat, scale: Vec3) -> bool:
    return is_finite(position + scale) and dot(rotation, rotation) > 0.5


@inline
def _is_current(rows: DrawRows, row: int, looks: LookTable, into: Instances) -> bool:
    index, entity = rows.first + row, rows.entity[row]
    if rows.mark == 0 or into.entity[index] != entity or rows.stamps[entity & INDEX_MASK] >= rows.mark:
        return False
    if into.radius[index] >= 0.0 and not looks.used[into.style[index] >> STYLE_BITS]:
        looks.used[into.style[index] >> STYLE_BITS] = 1
    return True


@kernel
def move_instances(rows: DrawRows, past: Past, into: Instances, begin: int, end: int) -> int:
    """For when only positions have changed, and each instance is at its entity's. Returns the unusable."""
    unusable = 0
    for page in range((rows.first + begin) // PAGE, (rows.first + end - 1) // PAGE + 1):
        has_moved = False
        for row in range(max(page * PAGE - rows.first, begin), min((page + 1) * PAGE - rows.first, end)):
            index = rows.first + row
            position = blended(past, rows.entity[row], rows.position[row], Quat(0.0, 0.0, 0.0, 1.0))[0]
            unusable += not is_finite(position) and into.radius[index] >= 0.0
            has_moved |= _differ(into.spots[index].position, position)
            into.spots[index].position = position
            into.x[index], into.y[index], into.z[index] = position
        if has_moved:
            _flag(into.dirty_spots, page)
    return unusable


@kernel
def gather_solids(rows: DrawRows, past: Past, looks: LookTable, into: Instances, begin: int, end: int) -> int:
    unusable, unknown, off_centre, key, look = 0, False, False, 0, -1
    for row in range(begin, end):
        if _is_current(rows, row, looks, into):
            continue
        model = i64(each(rows.model, row))
        geometry = i64(each(rows.shape, row)) if len(rows.shape) else model
        if geometry == 0 or (rows.only_bare and model != 0) or each(rows.hidden, row):
            into.radius[rows.first + row], into.entity[rows.first + row] = HIDDEN, rows.entity[row]
            continue
        if look_key(geometry, i64(each(rows.material, row))) != key:
            key = look_key(geometry, i64(each(rows.material, row)))
            look = _find_look(looks, key)
        if look < 0:
            unknown = True
            continue
        position, turn = blended(past, rows.entity[row], rows.position[row], rows.rotation[row])
        scale = rows.scale[row]
        if len(rows.offset) and dot(each(rows.offset, row), each(rows.offset, row)) != 0.0:
            position += rotate(turn, each(rows.offset, row) * scale)
            off_centre = True
        off_centre |= dot(looks.records[look].centre, looks.records[look].centre) > 0.0
        if len(rows.radius):
            scale = Vec3(1.0, 1.0, 1.0) * (rows.radius[row] * largest(abs(scale)))
        elif len(rows.half_extents):
            scale *= rows.half_extents[row]
        unusable += not _is_usable(position, turn, scale)
        style = _store(rows, row, into, looks.records[look], position, turn, scale, 0)
        into.style[rows.first + row] = look << STYLE_BITS | style
    return unusable + UNKNOWN_LOOK * unknown + OFF_CENTRE * off_centre


@kernel
def gather_sprites(
    rows: DrawRows, past: Past, looks: LookTable, into: Instances, begin: int, end: int
) -> int:
    unusable, unknown, off_centre = 0, False, False
    for row in range(begin, end):
        if _is_current(rows, row, looks, into):
            continue
        if each(rows.hidden, row):
            into.radius[rows.first + row], into.entity[rows.first + row] = HIDDEN, rows.entity[row]
            continue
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
        centred = CENTRED_X * (to_middle.x == 0.0) + CENTRED_Y * (to_middle.y == 0.0)
        off_centre |= centred != CENTRED_X + CENTRED_Y
        extra = frame + centred + BILLBOARD * i64(rows.billboard[row])
        style = _store(rows, row, into, record, position, turn, scale, extra)
        into.style[rows.first + row] = look << STYLE_BITS | style & LIMITED
        into.sprite_order[rows.first + row] = rows.order[row]
    return unusable + UNKNOWN_LOOK * unknown + OFF_CENTRE * off_centre
