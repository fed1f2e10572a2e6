"""How particles move and look, and the component that makes them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import Asset, checks, component, f32, field, i32
from serried.ecs.errors import InvalidValue
from serried.render.texture import Picture
from serried.systems import colors
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.transform.components import Transform

SHAPES = "point", "sphere", "box", "disc"
MAX_PARTICLES = 1 << 21  # Of one style. Past that, the oldest give way.
MAX_KEYS, MAX_LIFETIME = 16, 3600


def _pair(subject: str, value: Any, low: float, high: float) -> tuple[float, float]:
    both = checks.frozen_array(subject, [value] * 2 if np.isscalar(value) else value, float, 2)
    least, most = (checks.number(subject, each, low, high) for each in sorted(both.tolist()))
    return least, most


class ParticleStyle(Asset):
    """A kind of particle. A pair of numbers is a range, from which each particle draws one.

    >>> sparks = sr.ParticleStyle(speed=(2, 6), gravity=(0, -9.8, 0), colors=["yellow", "#f000"])
    """

    lifetime: Any = 1.0
    speed: Any = 1.0
    direction: Any = (0.0, 1.0, 0.0)  # In the emitter's frame. Zero is away from its middle.
    spread: float = 0.4  # The widest angle from that.
    shape: str = "point"  # Where they start: one of `SHAPES`. A disc lies in x and z.
    extents: Any = 0.5  # The shape's half sizes: one number, or three.
    flat: bool = False  # For 2D: they start and set off in the emitter's x and y, where a disc then lies.
    inherit: float = 0.0  # The share of the emitter's velocity that they start with.
    gravity: Any = (0.0, 0.0, 0.0)
    drag: float = 0.0  # The rate at which speed dies away, each second.
    bounce: float | None = None  # The share of its speed that one keeps off a shape. None passes through.
    friction: float = 0.2  # The share that it loses along the surface.
    mask: int = ALL_LAYERS  # The layers that they bounce off.
    # Curves over a particle's life, as up to 16 values that are evenly spaced.
    sizes: Any = 0.1
    colors: Any = ("white", "#fff0")
    size_variation: float = 0.0  # Each is up to this share smaller.
    spin: Any = 0.0  # Radians a second. If it is not 0, they also start at any angle.
    brightness: float = 1.0  # Above 1, they bloom.
    additive: bool = False
    image: Picture | None = None  # With none, a soft dot. A sheet's frames play over the life,
    random_frame: bool = False  # or each particle keeps one.
    softness: float = 0.0  # Metres over which one fades before a solid behind it.
    trail: float = 0.0  # Each is drawn as a ribbon along so many seconds of its path.
    order: int = 0  # As a sprite's.

    def check(self) -> None:
        name = "ParticleStyle.{}".format
        self.lifetime = _pair(name("lifetime"), self.lifetime, 1e-3, MAX_LIFETIME)
        self.speed, self.spin = (
            _pair(name(each), getattr(self, each), -1e6, 1e6) for each in ("speed", "spin")
        )
        extents = [self.extents] * 3 if np.isscalar(self.extents) else self.extents
        for each, value in ("direction", self.direction), ("gravity", self.gravity), ("extents", extents):
            flat = [*value, 0] if hasattr(value, "__len__") and len(value) == 2 else value
            setattr(self, each, tuple(checks.frozen_array(name(each), flat, np.float32, 3).tolist()))
        limits = {
            "spread": math.pi + 1e-6,
            "friction": 1,
            "size_variation": 1,
            "bounce": 1,
            "trail": MAX_LIFETIME,
        }
        for each in *limits, "inherit", "drag", "brightness", "softness":
            if each != "bounce" or self.bounce is not None:
                setattr(self, each, checks.number(name(each), getattr(self, each), 0, limits.get(each, 1e4)))
        checks.choice(name("shape"), self.shape, SHAPES)
        self.mask = checks.whole_number(name("mask"), self.mask, 0, ALL_LAYERS)
        self.order = checks.whole_number(name("order"), self.order, -(1 << 31), (1 << 31) - 1)
        if self.image is not None:
            checks.instance(name("image"), self.image, Picture)
        self.sizes = checks.frozen_array(name("sizes"), np.atleast_1d(self.sizes), np.float32, None)
        is_one = (
            isinstance(self.colors, str) or not len(self.colors) or isinstance(self.colors[0], float | int)
        )
        self.colors = tuple(
            colors.rgba(each, name("colors")) for each in ([self.colors] if is_one else self.colors)
        )
        if not (0 < len(self.sizes) <= MAX_KEYS and len(self.colors) <= MAX_KEYS and self.sizes.min() >= 0):
            raise InvalidValue(
                f"ParticleStyle.sizes and .colors have 1 to {MAX_KEYS} values, and no size is below 0"
            )


@component(requires=(Transform,))
class ParticleEmitter:
    """Makes particles at the entity, turned and scaled as it is. The `Particles` plugin runs it."""

    style: ParticleStyle | str | None = None
    rate: f32 = field(0.0, min=0, max=1e9)  # Each second.
    burst: i32 = field(0, min=0, max=MAX_PARTICLES)  # At once, when it is added or enabled,
    period: f32 = field(0.0, min=0, max=1e9)  # and again after each so many seconds, if not 0.
    color: colors.color = colors.WHITE  # It multiplies the style's.
