"""The physics of one world."""

import math

from serried.ecs import f32, field, i32, resource, vec3
from serried.ecs.errors import InvalidValue

STRONGEST_GRAVITY = 30.0  # In m/s². More than this means that the units are not metres.
_SHORTEST_STEP, _LONGEST_STEP = 1e-9, 10.0


@resource
class PhysicsSettings:
    """It can be changed at any time, and is saved with the world."""

    gravity: vec3 = field((0.0, -9.81, 0.0), min=-1e6, max=1e6)
    # For a world measured in pixels, say. It scales the tolerances and `max_push_speed`.
    units_per_metre: f32 = field(1.0, min=1e-3, max=1e6)
    substeps: i32 = field(4, min=1, max=256)
    # A contact is a spring of this frequency, or of a quarter of the substeps' if that is lower.
    contact_hertz: f32 = field(60.0, min=0.01, max=1e6)
    # The fastest that overlapping bodies are pressed apart, in metres per second.
    max_push_speed: f32 = field(3.0, min=0, max=1e6)
    # An island sleeps once it has been under `sleep_speed`, in m/s and rad/s, for `sleep_time` seconds.
    sleep: bool = True
    sleep_speed: f32 = field(0.05, min=1e-9, max=1e6)
    sleep_time: f32 = field(0.5, min=0, max=1e9)


def metre(settings: PhysicsSettings) -> float:
    """How many units make one."""
    implied = math.hypot(*settings.gravity) / STRONGEST_GRAVITY
    return max(float(settings.units_per_metre), implied)


def is_worth_a_step(dt: float, subject: str) -> bool:
    if dt > _LONGEST_STEP:
        raise InvalidValue(f"{subject} steps of at most {_LONGEST_STEP:g} s, not {dt:g}")
    return dt >= _SHORTEST_STEP
