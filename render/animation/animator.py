"""The components that pose a model, and the message that its clips send."""

from __future__ import annotations

import math

from serried.ecs import (
    NO_ENTITY,
    EntityId,
    component,
    f32,
    f64,
    field,
    i32,
    message,
    quat,
    relation,
    vec2,
    vec3,
)
from serried.render.animation.clip import MAX_BLEND, MAX_SECONDS, BoneMask, BoneName, Clip
from serried.systems.transform.components import Transform

MAX_SPEED = 1e6


@component
class Animator:
    """Poses the entity's model. A name is looked up among the model's clips, and then in the library."""

    clip: Clip | str | None = None  # None is the rest pose.
    time: f64 = field(0.0, min=-MAX_SECONDS, max=MAX_SECONDS)
    speed: f32 = field(1.0, min=-MAX_SPEED, max=MAX_SPEED)
    loop: bool = True
    playing: bool = True
    finished: bool = False  # It does not loop, and is at the end toward which it plays.
    # The clip that is fading out, which `play_clip` sets.
    previous: Clip | str | None = None
    previous_time: f64 = field(0.0, min=-MAX_SECONDS, max=MAX_SECONDS)
    previous_speed: f32 = field(1.0, min=-MAX_SPEED, max=MAX_SPEED)
    previous_loop: bool = True
    fade: f32 = field(0.0, min=0, max=MAX_SECONDS)
    fade_elapsed: f64 = field(0.0, min=0, max=MAX_SECONDS)
    advanced: f64 = 0.0  # How far the last step moved `time`, for drawing between steps.
    # After an interrupted fade, the share of `previous` in what fades out. The rest is a `HeldPose`.
    previous_weight: f32 = field(1.0, min=0, max=1)
    # The point in a `BlendSpace`. One with a single dimension reads only x.
    blend: vec2 = field((0.0, 0.0), min=-MAX_BLEND, max=MAX_BLEND)
    previous_blend: vec2 = field((0.0, 0.0), min=-MAX_BLEND, max=MAX_BLEND)
    leader: i32 = -1  # Which clip of a `BlendSpace` sends its events, or -1 if that is still to be chosen.


@component
class HeldPose:
    """What an `Animator` fades out of besides `previous`. However many fades were cut short, it is one pose.

    It is apart from the Animator so that only entities in such a fade pay for a column of objects.
    """

    # For each level of detail: its armature's fingerprint, as a uint32, and then its pose, as float32s.
    levels: bytes = b""


@relation(on_despawn="despawn", requires=(Animator,))
class AnimationLayer:
    """Plays this entity's `Animator` on the model of `target`, over what that plays itself."""

    target: EntityId = NO_ENTITY
    mask: BoneMask | str | None = None  # A name stands for that node and its descendants; None, for all.
    weight: f32 = field(1.0, min=0, max=1)
    additive: bool = False  # Whether it adds the clip's difference from its reference pose, or replaces.
    order: i32 = 0  # A higher layer goes over a lower. Among equals, the higher id does.
    fade_out: f32 = field(0.0, min=0, max=MAX_SECONDS)  # If above 0, a clip that has finished fades away.


@component(requires=(Animator, Transform))
class RootMotion:
    """Takes the travel of a bone out of the pose, and moves an entity by it instead."""

    bone: BoneName | str | None = None
    turn: bool = True  # Whether its turning about the model's y is taken too,
    vertical: bool = False  # and its rise and fall.
    # What is moved. By default it is this entity or, if that is the child of a `Character`, the parent.
    mover: EntityId = NO_ENTITY
    velocity: vec3 = (0.0, 0.0, 0.0)  # What the last step asked for, in the world's frame.


@relation(on_despawn="despawn", requires=(Transform,))
class TwoBoneIK:
    """Bends a limb of the model of `target`, so that its end is where this entity is."""

    target: EntityId = NO_ENTITY
    bone: BoneName | str | None = None  # The hand or the foot. Its parent and its grandparent turn.
    weight: f32 = field(1.0, min=0, max=1)
    pole: vec3 = (0.0, 0.0, 0.0)  # Where the knee points, in the model's frame. Zero leaves it to the clip.
    align: bool = False  # Whether the bone is also turned from its rest pose, as this entity is turned.


@relation(on_despawn="despawn", requires=(Transform,))
class LookAt:
    """Turns a bone of the model of `target` to face this entity."""

    target: EntityId = NO_ENTITY
    bone: BoneName | str | None = None
    weight: f32 = field(1.0, min=0, max=1)
    forward: vec3 = (0.0, 0.0, -1.0)  # The way that the bone faces at rest, in the model's frame.
    max_angle: f32 = field(math.pi / 2, min=0, max=2 * math.pi)  # From where the clip has it face.


@component(requires=(Transform,))
class BoneAttachment:
    """Keeps an entity on a bone of its `Parent`'s model, by writing its `Transform` in each step."""

    bone: BoneName | str | None = None
    # In the bone's frame.
    position: vec3 = (0.0, 0.0, 0.0)
    rotation: quat = (0.0, 0.0, 0.0, 1.0)
    scale: vec3 = (1.0, 1.0, 1.0)


@message
class AnimationEvent:
    """Sent to an entity when a clip that it plays passes one of its `events`."""

    name: str = ""
    layer: EntityId = NO_ENTITY  # The `AnimationLayer` that plays the clip, if one does.
