"""What an entity collides as.

With a `Body` it is dynamic; with a `Velocity` alone, kinematic; with neither, static. A shape on an entity
that has none of `Body`, `Velocity` and `Group` is a part of its nearest ancestor that has one.
"""

from serried.ecs.field_types import f32, u32, vec3
from serried.ecs.fields import field
from serried.ecs.schema import component
from serried.systems.transform.components import Transform, Velocity

# Far outside the working range, and small enough that no square of one overflows a float32.
MAX_SIZE = 1e9
MAX_SPEED = 1e6
ALL_LAYERS = 0xFFFFFFFF


@component(requires=(Transform,))
class Sphere:
    """A ball at `offset` in the entity's frame. The largest of the entity's scales applies."""

    radius: f32 = field(0.5, min=0, max=MAX_SIZE)
    offset: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@component(requires=(Transform,))
class Box:
    """A box at `offset` in the entity's frame, turned and scaled with it."""

    half_extents: vec3 = field((0.5, 0.5, 0.5), min=0, max=MAX_SIZE)
    offset: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@component(requires=(Transform,))
class Group:
    """Makes the shapes of an entity's descendants its own. One with a `Body` or a `Velocity` needs none."""


@component(requires=(Transform, Velocity))
class Body:
    """Makes an entity dynamic: gravity and contacts move it. Contacts spin a lone, centred sphere only."""

    mass: f32 = field(1.0, min=1e-9, max=1e18)


@component
class Surface:
    """Two surfaces meet with the geometric mean of their frictions and the larger of their restitutions."""

    friction: f32 = field(0.5, min=0, max=1e6)
    restitution: f32 = field(0.0, min=0, max=1)


@component
class Layers:
    """Bit sets. Two shapes meet if each is a `member` of some layer in the other's `mask`."""

    member: u32 = 1
    mask: u32 = ALL_LAYERS


@component
class Sensor:
    """Makes an entity's shapes report contacts without pushing or being pushed."""
