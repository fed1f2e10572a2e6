"""Joints. Each is a component that ties the body `a` to the entity `b`, on an entity of its own or on `a`.

A joint takes the two as they stand in its first step, and measures angles and distances from there.
"""

import math
from typing import Annotated, Any

from serried.ecs import NO_ENTITY, EntityId, array, component, f32, field, message, quat, vec3
from serried.kernels.scalars import u8
from serried.systems.collision.components import MAX_FORCE, MAX_SIZE, MAX_SPEED
from serried.systems.collision.contacts.records import LEVELS

MOST_ROWS = 8


@component
class JointMemory:
    """How a joint's two entities stood when it was attached, and where the solver starts from."""

    a: EntityId = NO_ENTITY
    b: EntityId = NO_ENTITY
    anchor: vec3 = (0.0, 0.0, 0.0)  # In b's frame.
    rest: quat = (0.0, 0.0, 0.0, 1.0)  # The rotation of `a` in b's frame.
    length: f32 = 0.0
    loads: Annotated[Any, array(f32, MOST_ROWS)] = (0.0,) * MOST_ROWS  # The force in each row.
    level: u8 = field(0, max=LEVELS - 1)  # How many times its island's substeps were doubled.


@component(requires=(JointMemory,))
class JointState:
    """What physics reports of a joint, beside it. Set `attached` to False to take the pose afresh."""

    position: f32 = 0.0  # An angle, a ball joint's twist, a slider's travel, or the distance.
    force: vec3 = (0.0, 0.0, 0.0)  # On `a`, along the world's axes.
    torque: vec3 = (0.0, 0.0, 0.0)  # Likewise, about the anchor.
    attached: bool = False
    velocity: f32 = 0.0  # The rate at which `position` changes.


@component
class JointEffort:
    """A torque or a force that drives a joint's `position` up, until it is changed.

    It goes beside the joint.
    """

    value: f32 = field(0.0, min=-MAX_FORCE, max=MAX_FORCE)


@component
class _JointBase:
    a: EntityId = NO_ENTITY  # With none, it is the entity that has the joint.
    b: EntityId = NO_ENTITY  # With none, it is the world.
    anchor: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)  # In a's frame.
    collide: bool = False  # Whether the shapes of the two still meet.
    break_force: f32 = field(math.inf, min=0, max=math.inf)
    break_torque: f32 = field(math.inf, min=0, max=math.inf)


@component(requires=(JointState,))
class FixedJoint(_JointBase):
    """Holds two bodies together."""


@component(requires=(JointState,))
class BallJoint(_JointBase):
    """Lets `a` turn freely about the anchor.

    Its `axis` may lean by up to `swing`, and it may twist about it from `low` to `high`. A motor drives it
    towards the spin `motor_speed`, along the axes that `a` had at first; at zero, that is friction.
    """

    axis: vec3 = field((0.0, 1.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)
    swing: f32 = field(math.inf, min=0, max=math.inf)
    low: f32 = -math.inf
    high: f32 = math.inf
    motor_speed: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SPEED, max=MAX_SPEED)
    motor_torque: f32 = field(0.0, min=0, max=math.inf)


@component(requires=(JointState,))
class HingeJoint(_JointBase):
    """Lets `a` turn about `axis`, in its own frame, from `low` to `high`. A spring pulls it to `target`."""

    axis: vec3 = field((0.0, 0.0, 1.0), min=-MAX_SIZE, max=MAX_SIZE)
    low: f32 = -math.inf
    high: f32 = math.inf
    motor_speed: f32 = field(0.0, min=-MAX_SPEED, max=MAX_SPEED)
    motor_torque: f32 = field(0.0, min=0, max=math.inf)
    stiffness: f32 = field(0.0, min=0, max=MAX_FORCE)
    damping: f32 = field(0.0, min=0, max=MAX_FORCE)
    target: f32 = field(0.0, min=-MAX_SIZE, max=MAX_SIZE)


@component(requires=(JointState,))
class SliderJoint(_JointBase):
    """Lets `a` move along `axis`, in its own frame, from `low` to `high`. A spring pulls it to `target`."""

    axis: vec3 = field((1.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)
    low: f32 = -math.inf
    high: f32 = math.inf
    motor_speed: f32 = field(0.0, min=-MAX_SPEED, max=MAX_SPEED)
    motor_force: f32 = field(0.0, min=0, max=math.inf)
    stiffness: f32 = field(0.0, min=0, max=MAX_FORCE)
    damping: f32 = field(0.0, min=0, max=MAX_FORCE)
    target: f32 = field(0.0, min=-MAX_SIZE, max=MAX_SIZE)


@component(requires=(JointState,))
class DistanceJoint(_JointBase):
    """Keeps the anchor at `length` from `other_anchor`, in b's frame; if that is negative, as at first.

    It is a rod, or a spring if it has a finite `stiffness`. With none and a `high`, it is a rope.
    """

    other_anchor: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)
    length: f32 = field(-1.0, min=-1, max=MAX_SIZE)
    low: f32 = field(0.0, min=0)
    high: f32 = field(math.inf, min=0, max=math.inf)
    motor_speed: f32 = field(0.0, min=-MAX_SPEED, max=MAX_SPEED)
    motor_force: f32 = field(0.0, min=0, max=math.inf)
    stiffness: f32 = field(math.inf, min=0, max=math.inf)
    damping: f32 = field(0.0, min=0, max=MAX_FORCE)


@component(requires=(JointState,))
class WheelJoint(_JointBase):
    """Lets the wheel `a` spin about `axis`, and ride up and down along `up`, which is in b's frame.

    The spring and the limits are for that travel, and the motor is for the spin. `steer` turns it about `up`.
    """

    axis: vec3 = field((1.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)
    up: vec3 = field((0.0, 1.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)
    steer: f32 = field(0.0, min=-math.tau, max=math.tau)
    low: f32 = -math.inf
    high: f32 = math.inf
    motor_speed: f32 = field(0.0, min=-MAX_SPEED, max=MAX_SPEED)
    motor_torque: f32 = field(0.0, min=0, max=math.inf)
    stiffness: f32 = field(0.0, min=0, max=MAX_FORCE)
    damping: f32 = field(0.0, min=0, max=MAX_FORCE)
    target: f32 = field(0.0, min=-MAX_SIZE, max=MAX_SIZE)


@component(requires=(JointState,))
class IgnoreCollision:
    """A joint that holds nothing, and only keeps its two entities from meeting."""

    a: EntityId = NO_ENTITY
    b: EntityId = NO_ENTITY


@message
class JointBroken:
    """Sent to `a` when a joint gives way, or one of its two is despawned. The joint is gone by then."""

    joint: EntityId
    other: EntityId
    force: vec3
    torque: vec3


JOINTS = FixedJoint, BallJoint, HingeJoint, SliderJoint, DistanceJoint, WheelJoint, IgnoreCollision
FIXED, BALL, HINGE, SLIDER, DISTANCE, WHEEL, IGNORING = range(7)
