"""Point and spot lights: which reach some views, which tiles of those, and what casts shadows in them."""

from __future__ import annotations

import numpy as np

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, length
from serried.kernels.primitives import LANES, bits_of, lane_bits, load_lanes, lowest_bit, sqrt
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i64, u32, u64
from serried.kernels.splitmix import scrambled
from serried.kernels.vectors import Vec3
from serried.render.scene.culling import ViewFrusta, level_shown
from serried.render.scene.instances import ANIMATED, CASTS_SHADOW, STYLE_BITS, Instances, LookTable
from serried.render.scene.views import ViewData, is_in_its_world

MAX_LAMPS = 1024  # In one view. The nearest are kept.
TILES = 32
_UNSEEN = 3e38


class Lamp(Record):
    """As in lighting.wgsl, which reads no further than `cone_slope`."""

    position: Vec3
    inverse_range: f32
    light: Vec3
    cone_scale: f32
    direction: Vec3
    cone_offset: f32
    first_map: f32  # Among the shadow maps, or -1.
    cone_slope: f32  # Of its one shadow map; 0 if it has six.
    entity: i64
    layers: u32
    max_distance: f32
    wants_shadows: i64


class LampTiles(KernelArguments):
    views = span(ViewData)
    lamps = span(Lamp)
    nearness = span(f32)  # By lamp: how far its reach is from the nearest eye that sees it.
    words: i64
    bits = span(u32)  # By view, then by column and by row of tiles: a bit for each lamp.


@inline
def _beyond(view: ViewData, offset: Vec3, axis: int, edge: float) -> float:
    """How far a point is past a line of the picture, which is from -1 to 1, rightward or downward."""
    along = -dot(offset, view.up) if axis else dot(offset, view.right)
    slope = edge * (view.half_height if axis else view.half_width)
    return (
        along - slope
        if view.orthographic
        else (along + slope * dot(offset, view.back)) / sqrt(1.0 + slope * slope)
    )


@inline
def _reaches(view: ViewData, lamp: Lamp, axis: int, low: float, high: float) -> bool:
    offset, reach = lamp.position - view.eye, 1.0 / lamp.inverse_range
    return _beyond(view, offset, axis, low) >= -reach and _beyond(view, offset, axis, high) <= reach


@inline
def _is_seen(view: ViewData, lamp: Lamp) -> bool:
    is_shown = lamp.layers & view.layers != 0 and length(lamp.position - view.eye) <= lamp.max_distance
    is_shown &= is_in_its_world(view, lamp.entity & INDEX_MASK)
    return is_shown and _reaches(view, lamp, 0, -1.0, 1.0) and _reaches(view, lamp, 1, -1.0, 1.0)


@kernel
def _rank(tiles: LampTiles, begin: int, end: int) -> None:
    for at in range(begin, end):
        lamp, nearest = tiles.lamps[at], _UNSEEN
        for which in range(len(tiles.views)):
            if _is_seen(tiles.views[which], lamp):
                nearest = min(
                    nearest, length(lamp.position - tiles.views[which].eye) - 1.0 / lamp.inverse_range
                )
        tiles.nearness[at] = nearest


@kernel
def _bin(tiles: LampTiles, begin: int, end: int) -> None:
    for which in range(begin, end):
        view, first = tiles.views[which], which * 2 * TILES * tiles.words
        view.lamp_words, view.first_lamp_word = f32(tiles.words), f32(first)
        for at in range(len(tiles.lamps)):
            for line in range(2 * TILES if _is_seen(view, tiles.lamps[at]) else 0):
                low = f32(line % TILES) * (2.0 / TILES) - 1.0
                if _reaches(view, tiles.lamps[at], line // TILES, low, low + 2.0 / TILES):
                    tiles.bits[first + line * tiles.words + (at >> 5)] |= 1 << (at & 31)


def lamps_in(tiles: LampTiles, lamps: Array, views: Array) -> Array:
    """Those that reach any of the views, from the nearest. It fills `tiles.bits`, and tells the views."""
    tiles.update(views=views, lamps=lamps, nearness=np.empty(len(lamps), np.float32))
    _rank(tiles, end=len(lamps))
    count = min(int(np.count_nonzero(tiles.nearness < _UNSEEN / 2)), MAX_LAMPS)
    kept, words = lamps.take(tiles.nearness.argsort(kind="stable")[:count]), -(-count // 32)
    tiles.update(lamps=kept, words=words, bits=np.zeros(len(views) * 2 * TILES * words, np.uint32))
    _bin(tiles, end=len(views))
    return kept


class Casters(KernelArguments):
    lamps = span(Lamp)
    frame: i64
    digests = span(u64)  # By lamp.


@inline
def _mixed(digest: int, a: float, b: float) -> int:
    return scrambled(digest ^ u64(bits_of(f64(a))) ^ u64(bits_of(f64(b))) >> u64(29))


@inline
def _digest(instances: Instances, looks: LookTable, index: int, level: int, frame: int) -> int:
    style, form, spot = i64(instances.style[index]), instances.forms[index], instances.spots[index]
    look = looks.records[style >> STYLE_BITS]
    digest = scrambled(scrambled(u64(look.key)) ^ u64(level - look.first))
    digest += u64(i64(spot.color >> 24) + (frame << 8) * (style & ANIMATED))
    digest = _mixed(_mixed(digest, spot.position.x, spot.position.y), spot.position.z, form.scale.x)
    digest = _mixed(_mixed(digest, form.scale.y, form.scale.z), form.rotation.x, form.rotation.y)
    return _mixed(digest, form.rotation.z, form.rotation.w)


@kernel
def digest_casters(
    instances: Instances, looks: LookTable, sight: ViewFrusta, casters: Casters, begin: int, end: int
) -> None:
    """A number for each lamp, which changes if anything that casts a shadow within its range does."""
    for at in range(begin, end):
        lamp, total = casters.lamps[at], u64(0)
        for first in range(0, instances.count, LANES):
            x, y, z = (
                load_lanes(instances.x, first),
                load_lanes(instances.y, first),
                load_lanes(instances.z, first),
            )
            apart, radii = Vec3(x, y, z) - lamp.position, load_lanes(instances.radius, first)
            reach = radii + 1.0 / lamp.inverse_range
            bits = lane_bits((dot(apart, apart) <= reach * reach) & (radii >= 0.0))
            while bits:
                index = first + lowest_bit(bits)
                bits &= bits - 1
                if not instances.style[index] & CASTS_SHADOW:
                    continue
                level = level_shown(instances, looks, sight, index, i64(lamp.layers), 0, len(sight.cameras))
                if level >= 0:
                    total += _digest(instances, looks, index, level, casters.frame)
        casters.digests[at] = total
