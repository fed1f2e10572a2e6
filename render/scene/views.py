"""What a camera or a shadow map sees, as one record for the culling kernels and the shaders alike."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from serried.ecs.plugin import INDEX_MASK, Partition
from serried.kernels.linkage import inline
from serried.kernels.records import Array, Record, fixed
from serried.kernels.scalars import f32, i64, u32
from serried.kernels.vectors import Vec3, Vec4
from serried.render.cameras.camera import CameraView

USUAL_SLOPE = 0.57735  # Of a field of view of 60 degrees.
_LENS = struct.Struct("23fI3fI")


class ViewData(Record):
    """`View` of view.wgsl, which explains the fields that shaders read."""

    eye: Vec3
    time: f32
    right: Vec3
    half_width: f32
    up: Vec3
    half_height: f32
    back: Vec3
    orthographic: f32
    pixels: Vec4
    exposure: f32
    tone_mapping: f32
    snap: f32
    layers: u32
    near: f32
    far: f32  # If it is 0, `to_clip` has been given.
    fixed_distance: f32  # What an orthographic camera counts as every instance's, for detail; else 0.
    is_shadow: u32
    sun_count: f32
    lamp_words: f32
    cascades: f32
    first_lamp_word: f32
    cascade_ends: Vec4
    cascade_texels: Vec4
    skipped: i64  # An entity that it does not see, or 0.
    unused: i64
    # For a camera in one of many worlds: the entity indices that they all take, and those of its own.
    worlds_first: i64
    worlds_stop: i64
    own_first: i64
    own_stop: i64
    to_clip = fixed(f32, 16)
    atmosphere = fixed(f32, 20)
    suns = fixed(f32, 32)
    to_shadow = fixed(f32, 64)
    padding = fixed(f32, 8)  # A uniform's offset is a multiple of 256.


@inline
def is_in_its_world(view: ViewData, index: int) -> bool:
    """Or shared by all."""
    return not view.worlds_first <= index < view.worlds_stop or view.own_first <= index < view.own_stop


@inline
def project(view: ViewData) -> None:
    """From the world's axes, with the eye as origin. For precision, depth falls from 1 to 0."""
    slope = (1.0 if view.orthographic else view.near) / (view.far - view.near)
    for axis in range(3):
        view.to_clip[4 * axis] = view.right[axis] / view.half_width
        view.to_clip[4 * axis + 1] = view.up[axis] / view.half_height
        view.to_clip[4 * axis + 2] = view.back[axis] * slope
        view.to_clip[4 * axis + 3] = view.back[axis] * (view.orthographic - 1.0)
    view.to_clip[12] = view.to_clip[13] = 0.0
    view.to_clip[14], view.to_clip[15] = slope * view.far, view.orthographic


def camera_record(view: CameraView, camera: Any, pixels: tuple[int, ...]) -> Array:
    """An array of one, for a camera that draws into `pixels` of its target."""
    made, (right, up, back) = np.zeros(1, ViewData.dtype), view.axes.T.tolist()
    axes = *right, view.half_size[0], *up, view.half_size[1], *back, view.orthographic
    lens = camera.exposure, camera.tone_mapping, view.snap, camera.layers, view.near, view.far
    fixed_distance = view.half_size[1] / USUAL_SLOPE * view.orthographic
    _LENS.pack_into(
        made.view(np.uint8).data, 0, *view.eye.tolist(), 0, *axes, *pixels, *lens, fixed_distance, 0
    )
    return made


def confine(views: Array, cameras: Array, partition: Partition) -> None:
    """A camera that belongs to one of many worlds sees that one, and what they share."""
    if partition.worlds:
        own = partition.world_of(cameras & INDEX_MASK)
        views["worlds_first"], views["worlds_stop"] = partition.first, partition.stop * (own >= 0)
        views["own_first"] = partition.first + own * partition.size
        views["own_stop"] = views["own_first"] + partition.size
