"""The gun, which emitters fire and turrets aim."""

import math

from serried.ecs.field_types import f32, i32, vec3
from serried.ecs.fields import field
from serried.ecs.schema import component
from serried.systems.transform.components import Transform


@component(requires=(Transform,))
class Gun:
    """Fires along its -z while `trigger` is set, and once for each action, at most `rate` times a second."""

    projectile: str = ""  # A prefab; if empty, a bare `Projectile`.
    rate: f32 = field(2.0, min=1e-6, max=1e6)
    speed: f32 = field(100.0, min=0, max=1e6)
    spread: f32 = field(0.0, min=0, max=math.pi)  # The most that a shot strays, in radians.
    pellets: i32 = field(1, min=1, max=1000)  # Projectiles in a shot.
    ammunition: i32 = field(-1, min=-1)  # -1 for no end.
    recoil: f32 = field(0.0, min=0, max=1e18)  # Newton-seconds a shot.
    muzzle: vec3 = (0.0, 0.0, 0.0)
    inherit: f32 = field(0.0, min=0, max=1)  # The share of its base's velocity that a shot takes.
    trigger: bool = False
    wait: f32 = field(0.0, min=0)  # Until it can fire again.
