"""Perlin's gradient noise. The gradients come from a hash, so it never repeats and needs no table."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import floor_to_int
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32, f64, i64, u64
from serried.kernels.vectors import Vec3
from serried.systems.volumes.grid import mixed

_MAX_LATTICE = 1e15
_SCRAMBLE = u64(0x3F58476D1CE4E5B9)
# Sixteen each. Their length makes the furthest that noise can reach, half a cell's diagonal, equal to 1.
_TURNS = (np.arange(16) + 0.5) * np.pi / 8
_FLAT = np.stack([np.cos(_TURNS), np.sin(_TURNS), 0 * _TURNS], axis=1) * np.sqrt(2)
_EDGES = [np.roll((a, b, 0), turn) for turn in range(3) for a in (1, -1) for b in (1, -1)]
_SPATIAL = np.array([*_EDGES, (1, 1, 0), (-1, 1, 0), (0, -1, 1), (0, -1, -1)]) * np.sqrt(2 / 3)
_GRADIENTS = {2: _FLAT.astype(np.float32), 3: _SPATIAL.astype(np.float32)}


class _Samples(KernelArguments):
    x = span(f64)
    y = span(f64)
    z = span(f64)  # Empty in two dimensions.
    gradients = span(Vec3)
    values = span(f32)
    seed: u64
    frequency: f64
    weight: f32


@inline
def _split(coordinate: float) -> tuple[int, float, float]:
    """The cell, the fraction of it, and that eased so that curvature is continuous."""
    cell = floor_to_int(coordinate)
    t = f32(coordinate - cell)
    return cell, t, t * t * t * (t * (t * 6.0 - 15.0) + 10.0)


@inline
def _rise(gradients: Array, key: int, x: float, y: float, z: float) -> float:
    gradient = gradients[i64((key ^ key >> u64(29)) * _SCRAMBLE >> u64(60))]
    return gradient.x * x + gradient.y * y + gradient.z * z


@kernel
def _add_octave(samples: _Samples, begin: int, end: int) -> None:
    gradients, is_flat = samples.gradients, len(samples.z) == 0
    for row in range(begin, end):
        i, x, u = _split(samples.x[row] * samples.frequency)
        j, y, v = _split(samples.y[row] * samples.frequency)
        k, z, w = (0, 0.0, 0.0) if is_flat else _split(samples.z[row] * samples.frequency)
        total = 0.0
        for layer in range(1 if is_flat else 2):
            key, depth = samples.seed + mixed(i, j, k + layer), z - f32(layer)
            a = _rise(gradients, key, x, y, depth)
            b = _rise(gradients, key + mixed(1, 0, 0), x - 1.0, y, depth)
            c = _rise(gradients, key + mixed(0, 1, 0), x, y - 1.0, depth)
            d = _rise(gradients, key + mixed(1, 1, 0), x - 1.0, y - 1.0, depth)
            near, far = a + (b - a) * u, c + (d - c) * u
            total += (near + (far - near) * v) * (w if layer else 1.0 - w)
        samples.values[row] += total * samples.weight


@dataclass(frozen=True)
class Noise:
    """Smooth values from -1 to 1, as `noise(x, y)` or `noise(x, y, z)` of numbers or arrays.

    `scale` is the width of the largest features. Each further octave has features `lacunarity` times smaller
    and `persistence` times as strong. Any thread may call it.

    >>> hills = sr.Noise(seed=7, scale=50, octaves=4)
    >>> hills(np.arange(3)[:, None], np.arange(5)).shape
    (3, 5)
    """

    seed: int = 0
    _: KW_ONLY
    scale: float = 1.0
    octaves: int = 1
    persistence: float = 0.5
    lacunarity: float = 2.0

    def __post_init__(self) -> None:
        checks.whole_number("Noise.seed", self.seed, -(1 << 63), (1 << 64) - 1)
        checks.number("Noise.scale", self.scale, 1e-9, 1e12)
        checks.whole_number("Noise.octaves", self.octaves, 1, 24)
        checks.number("Noise.persistence", self.persistence, 0, 16)
        checks.number("Noise.lacunarity", self.lacunarity, 1, 16)

    def __call__(self, x: Any, y: Any, z: Any = None) -> Any:
        try:
            given = [np.asarray(each, np.float64) for each in ((x, y) if z is None else (x, y, z))]
            shape = np.broadcast_shapes(*(each.shape for each in given))
        except (TypeError, ValueError):
            raise InvalidType("noise takes numbers, or arrays of them that broadcast together") from None
        limit = _MAX_LATTICE * self.scale / self.lacunarity ** (self.octaves - 1)
        if not all(np.abs(each).max(initial=0) <= limit for each in given):
            raise InvalidValue(f"this noise takes finite coordinates within {limit:g} of 0")
        samples = _Samples(gradients=_GRADIENTS[len(given)])
        for name, each in zip("xyz", given, strict=False):
            setattr(samples, name, np.broadcast_to(each, shape).ravel())
        samples.values = np.zeros(len(samples.x), np.float32)
        weights = [self.persistence**octave for octave in range(self.octaves)]
        for octave, weight in enumerate(weights):
            seed = (int(self.seed) * 0x9FB21C651E98DF25 + octave * 0xD6E8FEB86659FD93) % (1 << 63)
            samples.update(
                seed=seed, frequency=self.lacunarity**octave / self.scale, weight=weight / sum(weights)
            )
            _add_octave(samples, end=len(samples.values))
        return samples.values.reshape(shape) if shape else float(samples.values[0])
