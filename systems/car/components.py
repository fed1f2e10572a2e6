"""A car's controls and settings, and what each of its wheels does."""

from serried.ecs import NO_ENTITY, EntityId, component, f32, field
from serried.systems.collision.components import Body

_MOST = 1e5


@component(requires=(Body,))
class Car:
    """Drives a body towards its -z, on the wheels that `sr.add_wheels` gives it. It needs `sr.Cars`."""

    throttle: f32 = field(0.0, min=-1, max=1)  # Negative for reverse.
    steer: f32 = field(0.0, min=-1, max=1)  # Positive to the right.
    brake: f32 = field(0.0, min=0, max=1)
    handbrake: bool = False  # It locks the wheels that do not steer.

    acceleration: f32 = field(5.0, min=0, max=_MOST)  # At full throttle, if the tyres hold.
    braking: f32 = field(8.0, min=0, max=_MOST)
    drag: f32 = field(0.3, min=0, max=_MOST)  # How fast it slows with no throttle.
    top_speed: f32 = field(30.0, min=0, max=_MOST)
    max_steer: f32 = field(0.6, min=0, max=1.2)  # In radians.
    steer_rate: f32 = field(2.5, min=0, max=_MOST)
    cornering: f32 = field(9.0, min=0, max=_MOST)  # At speed it steers less, to ask for no more acceleration.

    speed: f32 = 0.0  # Forward, at the start of the last step.
    angle: f32 = field(0.0, min=-1.2, max=1.2)  # To which the steering has got.


@component
class CarWheel:
    """On a body that has a `Sphere` and a `WheelJoint`. It is despawned with its car."""

    car: EntityId = NO_ENTITY
    drive: f32 = field(1.0, min=0, max=_MOST)  # The engine's torque is shared out in proportion.
    steers: bool = False
