"""Random numbers in kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.kernels.linkage import inline
from serried.kernels.primitives import cos, sin, sqrt
from serried.kernels.records import Record
from serried.kernels.scalars import f64, i64, u64
from serried.kernels.vectors import Vec3

# SplitMix64 (Steele, Lea and Flood, "Fast splittable pseudorandom number generators", 2014).
INCREMENT, _FIRST_MIX, _SECOND_MIX = (
    u64(0x9E3779B97F4A7C15),
    u64(0xBF58476D1CE4E5B9),
    u64(0x94D049BB133111EB),
)
_NO_LIMIT = -(1 << 62)
_LAST_BIT = np.float64(2.0**-53)


@inline
def scrambled(bits: int) -> int:
    bits = (bits ^ (bits >> u64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> u64(27))) * _SECOND_MIX
    return bits ^ (bits >> u64(31))


class Stream(Record):
    """What `sr.Random` is in compiled code."""

    state: u64

    @inline
    def start(self, seed: int, entity: int, visit: int) -> None:
        self.state = scrambled(scrambled(u64(seed) ^ u64(entity)) + u64(visit))

    @inline
    def random(self) -> float:
        self.state += INCREMENT
        return f64(scrambled(self.state) >> u64(11)) * _LAST_BIT

    @inline
    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> Any:
        return low + (high - low) * self.random()

    @inline
    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        radius = sqrt(-2 * math.log(1 - self.random()))
        return loc + scale * radius * cos(math.tau * self.random())

    @inline
    def integers(self, low: int, high: int = _NO_LIMIT) -> int:
        first, stop = (0, i64(low)) if high == _NO_LIMIT else (i64(low), i64(high))
        return first + i64((stop - first) * self.random())

    @inline
    def direction(self) -> Vec3:
        height, angle = 2 * self.random() - 1, math.tau * self.random()
        across = sqrt(1 - height * height)
        return Vec3(across * cos(angle), height, across * sin(angle))
