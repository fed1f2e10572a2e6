"""Ground as a grid of heights."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.files import PathLike, read_bytes, write_atomically
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f64
from serried.kernels.vectors import Vec3
from serried.systems.pictures import MAX_PICTURE_BYTES, opened_picture
from serried.systems.volumes.height_grid import HeightGrid, surface_at, walk_heights
from serried.systems.volumes.volume import Volume, checked_rays, points_along, rows_of, zero_for_misses

MAX_SAMPLES = 8193
_MAX_HEIGHT = 1e9


class HeightHits(NamedTuple):
    """For each ray. A miss has an infinite `distance`, and zeros for the rest."""

    distance: Array
    point: Array
    normal: Array

    def __bool__(self) -> bool:
        """Whether any ray hit."""
        return bool(np.isfinite(self.distance).any())


class _HeightQueries(KernelArguments):
    points = span(f64)
    directions = span(f64)
    results = span(f64)
    normals = span(Vec3)
    reach = span(f64)


@kernel
def _measure(grid: HeightGrid, queries: _HeightQueries, begin: int, end: int) -> None:
    for row in range(begin, end):
        height, normal = surface_at(grid, queries.points[2 * row], queries.points[2 * row + 1])
        queries.results[row], queries.normals[row] = height, normal


@kernel
def _cast(grid: HeightGrid, queries: _HeightQueries, begin: int, end: int) -> None:
    for row in range(begin, end):
        at, starts, ways = 3 * row, queries.points, queries.directions
        origin, way = (starts[at], starts[at + 1], starts[at + 2]), (ways[at], ways[at + 1], ways[at + 2])
        distance, normal = walk_heights(grid, origin, way, queries.reach[row])
        queries.results[row], queries.normals[row] = distance, normal


def _checked_heights(value: Any, *shape: int | None) -> Array:
    heights = checks.frozen_array("Heightmap.heights", value, np.float32, *shape)
    if np.abs(heights).max(initial=0) > _MAX_HEIGHT:
        raise InvalidValue(f"a height must be within {_MAX_HEIGHT:g} of 0")
    return heights


class Heightmap(Volume):
    """`heights[z, x]` is the ground at (x * spacing, z * spacing): rows and columns, as in an image.

    `heights` is read-only. Edit it by assigning to `heightmap[z, x]`, with any NumPy index, or by `sculpt`.

    >>> ramp = sr.Heightmap([[0, 1], [0, 1]], spacing=10)
    >>> ramp.height_at(2.5, 4)
    0.25
    """

    heights: Array
    spacing: float = 1.0
    __iter__ = None  # Indexing does not make it a sequence.

    def check(self) -> None:
        super().check()
        self.spacing = checks.number("Heightmap.spacing", self.spacing, 1e-4, 1e5)
        self._heights = _checked_heights(self.heights, None, None).copy()
        rows, columns = self._heights.shape
        if not 2 <= min(rows, columns) <= max(rows, columns) <= MAX_SAMPLES:
            raise InvalidValue(f"a Heightmap has 2 to {MAX_SAMPLES:,} samples a side, not {columns} x {rows}")
        self.heights = self._heights.view()
        self.heights.flags.writeable = False
        self._grid = HeightGrid(heights=self._heights.reshape(-1), rows=rows, columns=columns)
        self._grid.update(spacing=self.spacing, lowest=self._heights.min(), highest=self._heights.max())

    def update(self, **fields: Any) -> None:
        if fields.keys() != {"heights"}:
            super().update(**fields)
        self[:] = _checked_heights(fields["heights"], *self._heights.shape)

    def _kernel_view(self) -> HeightGrid:
        return self._grid

    @property
    def bounds(self) -> Array:
        """The corners of the box around it."""
        grid, (depth, width) = self._grid, (np.array(self._heights.shape) - 1) * self.spacing
        return np.array([[0, grid.lowest, 0], [width, grid.highest, depth]], np.float32)

    @staticmethod
    def from_noise(
        noise: Callable[..., Any], size: Any, height: float = 1.0, spacing: float = 1.0
    ) -> Heightmap:
        """`height` times `noise(x, z)`, any function of arrays, at `size` samples along x and z."""
        if not callable(noise):
            raise InvalidType(f"from_noise takes an sr.Noise or a function of x and z, not {noise!r:.60}")
        columns, rows = checks.size("`size`", size, MAX_SAMPLES)
        z, x = np.indices((rows, columns)) * checks.number("spacing", spacing, 1e-4, 1e5)
        return Heightmap(noise(x, z) * checks.number("height", height), spacing)

    @staticmethod
    def from_image(path: PathLike, low: float = 0.0, high: float = 1.0, spacing: float = 1.0) -> Heightmap:
        """From an 8- or 16-bit image, in which black is `low` and white is `high`. Its top row is z = 0."""
        low, high = checks.number("low", low), checks.number("high", high)
        with opened_picture(read_bytes(path, MAX_PICTURE_BYTES), os.fsdecode(path), MAX_SAMPLES**2) as image:
            if not 2 <= min(image.size) <= max(image.size) <= MAX_SAMPLES or image.mode == "F":
                raise InvalidValue(f"it must be an 8- or 16-bit image of 2 to {MAX_SAMPLES:,} pixels a side")
            is_deep = image.mode.startswith("I")
            levels = np.asarray(image if is_deep else image.convert("L")) / (65535 if is_deep else 255)
        return Heightmap(low + levels * (high - low), spacing)

    def save_image(
        self, path: PathLike, low: float | None = None, high: float | None = None, bits: int = 16
    ) -> tuple[float, float]:
        """Write a grey PNG, and return the heights of black and white: by default the lowest and highest."""
        from PIL import Image

        if bits not in (8, 16):
            raise InvalidValue(f"`bits` must be 8 or 16, not {bits!r:.60}")
        low = checks.number("low", self._heights.min() if low is None else low)
        high = checks.number("high", max(low, self._heights.max()) if high is None else high, low)
        levels = np.clip((self._heights.astype(np.float64) - low) / (high - low or 1), 0, 1)
        pixels = np.rint(levels * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)
        Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
        write_atomically(path, [encoded.getvalue()])
        return low, high

    def __getitem__(self, where: Any) -> Any:
        try:
            return self._heights[where].copy()
        except IndexError as error:
            raise InvalidValue(f"cannot read these heights: {error}") from None

    def __setitem__(self, where: Any, heights: Any) -> None:
        try:
            values = _checked_heights(heights, *[None] * np.ndim(heights))
            rows, columns = (np.broadcast_to(a, self._heights.shape)[where] for a in self._samples())
            is_new = self._heights[where] != np.broadcast_to(values, np.shape(rows))
        except (IndexError, ValueError) as error:
            raise InvalidValue(f"cannot set these heights: {error}") from None
        if is_new.any():
            grid, rows, columns = self._grid, rows[is_new], columns[is_new]
            old, self._heights[where] = self._heights[rows, columns], values
            new = self._heights[rows, columns]
            lowest, highest = min(grid.lowest, new.min()), max(grid.highest, new.max())
            # The bounds stay exact, or results would depend on edits that a save knows nothing of.
            grid.lowest = self._heights.min() if old.min() == lowest else lowest
            grid.highest = self._heights.max() if old.max() == highest else highest
            low = (columns.min() - 1) * self.spacing, lowest, (rows.min() - 1) * self.spacing
            high = (columns.max() + 1) * self.spacing, highest, (rows.max() + 1) * self.spacing
            self._announce(np.array([[low, high]]))

    def _samples(self) -> tuple[Array, ...]:
        return np.indices(self._heights.shape, np.int32, sparse=True)

    def sculpt(self, x: float, z: float, radius: float, amount: float) -> None:
        """Raise the ground at a point by `amount`, or lower it, fading smoothly to nothing at `radius`."""
        x, z = checks.number("x", x, -1e12, 1e12), checks.number("z", z, -1e12, 1e12)
        radius, amount = checks.number("radius", radius, 1e-9, 1e12), checks.number("amount", amount)
        rows, columns = (
            slice(*(max(math.ceil((at + side * radius) / self.spacing), 0) for side in (-1, 1)))
            for at in (z, x)
        )
        along, across = self._samples()
        away = np.hypot(across[:, columns] * self.spacing - x, along[rows] * self.spacing - z) / radius
        self[rows, columns] += amount * (1 - np.minimum(away, 1) ** 2) ** 2

    def _surface(self, x: Any, z: Any) -> tuple[Array, Array]:
        try:
            pairs = np.stack(np.broadcast_arrays(x, z), axis=-1)
        except ValueError:
            raise InvalidType("`x` and `z` must be numbers, or arrays of one shape") from None
        points, _ = rows_of("x and z", pairs.reshape(-1, 2), 2)
        queries = _HeightQueries(points=points.reshape(-1), results=np.empty(len(points)))
        queries.normals = np.empty((len(points), 3), np.float32)
        _measure(self._grid, queries, end=len(points))
        return queries.results.reshape(pairs.shape[:-1]), queries.normals.reshape(*pairs.shape[:-1], 3)

    def height_at(self, x: Any, z: Any) -> Any:
        """On the triangles that are drawn and collided with. Beyond an edge, it is the height there."""
        heights = self._surface(x, z)[0]
        return heights if heights.ndim else float(heights)

    def normal_at(self, x: Any, z: Any) -> Array:
        """The unit normal of the surface at one point or many."""
        return self._surface(x, z)[1]

    def raycast(self, origins: Any, directions: Any, max_distance: Any = math.inf) -> HeightHits:
        """Where one ray or many cross the surface, from either side, in the heightmap's own frame."""
        starts, ways, reach, is_one = checked_rays(origins, directions, max_distance)
        queries = _HeightQueries(points=starts.reshape(-1), directions=ways.reshape(-1), reach=reach)
        queries.update(results=np.empty(len(starts)), normals=np.empty((len(starts), 3), np.float32))
        _cast(self._grid, queries, end=len(starts))
        hits = HeightHits(
            queries.results,
            points_along(starts, ways, queries.results),
            zero_for_misses(queries.normals, queries.results),
        )
        return HeightHits(*(each[0] for each in hits)) if is_one else hits

    def save_state(self) -> dict[str, Array]:
        return {"heights": self.heights}

    def load_state(self, state: dict[str, Array]) -> None:
        self.update(heights=state["heights"])
