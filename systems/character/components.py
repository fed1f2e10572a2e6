"""A character's orders, its settings, and what it found in its last step."""

import math

from serried.ecs import NO_ENTITY, EntityId, component, f32, field, i64, vec3
from serried.systems.collision.components import MAX_FORCE, MAX_SPEED, Group
from serried.systems.collision.shapes.capsule import Capsule
from serried.systems.transform.components import Transform

MAX_REACH = 1e6
MAX_MASS = 1e12
STEEPEST = 1.5


@component
class CharacterFooting:
    """Where a character stands, by which it is carried when that shape moves."""

    part: i64 = -1  # The shape's key.
    local: vec3 = (0.0, 0.0, 0.0)  # In the shape's frame, and
    place: vec3 = (0.0, 0.0, 0.0)  # where that was in the world.
    lever: vec3 = (0.0, 0.0, 0.0)  # From the origin of the ground's entity to the contact.


@component(requires=(Transform, Capsule, Group, CharacterFooting))
class Character:
    """Moves an entity's `Capsule` through the world, upright against gravity. It needs `sr.Characters`."""

    # The velocity that it tries for. The part along gravity is ignored.
    walk: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SPEED, max=MAX_SPEED)
    # A speed at which to leave the ground. The next step clears it, whether or not it could jump.
    jump: f32 = field(0.0, min=0, max=MAX_SPEED)
    # The velocity from jumping, falling and being thrown. Landing clears it.
    drift: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SPEED, max=MAX_SPEED)

    step_height: f32 = field(0.3, min=0, max=MAX_REACH)
    max_slope: f32 = field(math.radians(50), min=0, max=STEEPEST)
    snap: f32 = field(0.3, min=0, max=MAX_REACH)  # How far down it follows the ground.
    gravity_scale: f32 = field(1.0, min=0, max=1e3)
    push_force: f32 = field(500.0, min=0, max=MAX_FORCE)

    grounded: bool = False
    ground: EntityId = NO_ENTITY
    ground_normal: vec3 = (0.0, 0.0, 0.0)
    obstacle: EntityId = NO_ENTITY  # A wall, a ceiling or a steep slope that was in its way.
    obstacle_normal: vec3 = (0.0, 0.0, 0.0)
    velocity: vec3 = (0.0, 0.0, 0.0)  # As it really moved.

    mass: f32 = field(75.0, min=0, max=MAX_MASS)  # What it adds to a body that it stands on.
