"""What an entity collides as.

With a `Body` it is dynamic; with a `Velocity` alone, kinematic; with neither, static. A shape on an entity
that has none of `Body`, `Velocity` and `Group` is a part of its nearest ancestor that has one.
"""

from typing import Annotated, Any

from serried.ecs import EntityId, array, component, f32, field, u32, vec3
from serried.systems.transform.components import Transform, Velocity

# Far outside the working range, and small enough that no square of one overflows a float32.
MAX_SIZE = 1e9
MAX_SPEED = 1e6
MAX_FORCE = 1e24
ALL_LAYERS = 0xFFFFFFFF


@component(requires=(Transform,))
class Group:
    """Makes the shapes of an entity's descendants its own. One with a `Body` or a `Velocity` needs none."""


@component(requires=(Transform, Velocity))
class Body:
    """Makes an entity dynamic: gravity and contacts move it. Its mass is spread evenly over its shapes."""

    mass: f32 = field(1.0, min=1e-9, max=1e18)


@component
class Locks:
    """The world's axes along and about which a body or a character cannot move. One bool is all three."""

    linear: Annotated[Any, array(bool, 3)] = (False, False, False)
    angular: Annotated[Any, array(bool, 3)] = (False, False, False)


@component
class GravityScale:
    """How much of the world's gravity a dynamic body feels."""

    factor: f32 = field(1.0, min=-1e3, max=1e3)


@component
class Force:
    """Newtons at a body's centre of mass and newton-metres, along the world's axes, until it is changed."""

    linear: vec3 = field((0.0, 0.0, 0.0), min=-MAX_FORCE, max=MAX_FORCE)
    torque: vec3 = field((0.0, 0.0, 0.0), min=-MAX_FORCE, max=MAX_FORCE)


@component
class Impulse:
    """A blow along the world's axes, which the next step of physics deals and sets to zero. Add to it."""

    linear: vec3 = field((0.0, 0.0, 0.0), min=-MAX_FORCE, max=MAX_FORCE)
    angular: vec3 = field((0.0, 0.0, 0.0), min=-MAX_FORCE, max=MAX_FORCE)


@component
class Damping:
    """Rates per second at which a dynamic body's velocity and spin decay."""

    linear: f32 = field(0.0, min=0, max=1e6)
    angular: f32 = field(0.0, min=0, max=1e6)


@component(frozen=True)
class Asleep:
    """Physics puts this on a body at rest, and takes it off again. Removing it wakes the body."""

    island: EntityId  # The same for the bodies that wake together.


@component
class Stranded:
    """A body or a character whose ground is not loaded. It waits, with any `Body` and `Velocity` disabled."""


@component
class Surface:
    """Two surfaces meet with the geometric mean of their frictions, and the larger of each other value."""

    friction: f32 = field(0.5, min=0, max=1e6)
    restitution: f32 = field(0.0, min=0, max=1)
    rolling: f32 = field(0.0, min=0, max=1e3)  # Times the radius and the normal force, it resists rolling.


@component
class Conveyor:
    """Makes an entity's surface drag what touches it at `velocity`, along the entity's axes."""

    velocity: vec3 = field((1.0, 0.0, 0.0), min=-1e5, max=1e5)


@component
class OneWay:
    """Makes an entity's shapes solid only to what comes from the side of `direction`, along its axes."""

    direction: vec3 = field((0.0, 1.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@component
class Layers:
    """Bit sets. Two shapes meet if each is a `member` of some layer in the other's `mask`."""

    member: u32 = 1
    mask: u32 = ALL_LAYERS


@component
class Sensor:
    """Makes an entity's shapes report contacts without pushing or being pushed."""
