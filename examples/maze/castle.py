"""A courtyard with hedges, galleries and a bridge above it, and the keep's roof above those."""

from __future__ import annotations

import collections
from collections.abc import Iterator

import numpy as np

import serried as sr

GALLERY, ROOF = 3.5, 7.0
START, GATE = (1.5, 0, 8), (0, 0, 14.5)
BEACONS = (-12, 0, -11), (12.2, GALLERY, 2), (0, ROOF, -10)
TORCHES = [(x, 1.9, -0.5) for x in (-3.2, 3.2)] + [(x, 2.4, -7.6) for x in (-2, 2)]
TORCHES += [(-13.6, 4.2, 7), (13.6, 5.4, -8), (13.6, 2.2, 7), (2.6, 2.6, 13.6), (-13.6, 5.4, -5)]
BEATS = (
    ((-4, 0, 1), (7, 0, 1)),
    ((-12, 0, -5), (8, 0, -6.5)),
    ((-8, GALLERY, -2), (12, GALLERY, -2)),
    ((-12, GALLERY, -11), (-12, GALLERY, 2)),
    ((-4, ROOF, -12), (12, GALLERY, -7)),
)
LEAPS = (
    ((0, GALLERY, -1.6), (0, 0, 1.2)),
    ((12, GALLERY, 3.4), (12, 0, 6)),
    ((5.4, ROOF, -10), (11, GALLERY, -9)),
)
_HEDGES: tuple[tuple[tuple[float, float], ...], ...] = (
    ((-9, -2.5), (5, 5.8)), ((-9, -8.2), (5.8, 11)), ((-6, -5.2), (8.5, 14)), ((-9.5, -4), (-5.6, -4.8)),
    ((5.5, 10), (4, 4.8)), ((5.5, 6.3), (4.8, 10)), ((9, 14), (9.2, 10)),
)  # fmt: skip
MOON = sr.normalize((-0.45, 0.38, -0.8))
Block = tuple[str, float, float, float, float, float, float]  # A material, and the range of x, of y and of z.


def _battlements(west: float, east: float, y: float, north: float, south: float) -> Iterator[Block]:
    yield "wall", west, east, y, y + 0.5, north, south
    for x in np.arange(west, east - 0.7, 1.4):
        yield "wall", x, x + 0.8, y + 0.5, y + 1.1, north, south
    for z in np.arange(north, south - 0.7, 1.4):
        yield "wall", west, east, y + 0.5, y + 1.1, z, z + 0.8


def _window(x: float, y: float, z: float) -> Iterator[Block]:
    yield "window", x - 0.3, x + 0.3, y, y + 1.2, z, z + 0.02
    yield "iron", x - 0.03, x + 0.03, y, y + 1.2, z, z + 0.05
    yield "iron", x - 0.3, x + 0.3, y + 0.7, y + 0.76, z, z + 0.05
    for level in y - 0.15, y + 1.2:
        yield "paving", x - 0.45, x + 0.45, level, level + 0.15, z, z + 0.15


def blocks() -> Iterator[Block]:
    yield "paving", -18, 18, -1, 0, -18, 22
    for west, east, north, south in (
        (-15, -14, -14, 14),
        (14, 15, -14, 14),
        (-15, 15, -15, -14),
        (-15, 15, 14, 15),
    ):
        yield "wall", west, east, 3.2 if north == 14 else 0, 6, north, south
        yield from _battlements(west, east, 6, north, south)
    for x in -15, 1.6:  # On each side of the gate.
        yield "wall", x, x + 13.4, 0, 3.2, 14, 15
    # The keep, with a tower behind it.
    yield "wall", -6, 6, 0, ROOF, -14, -8
    yield "wall", -3, 3, 0, 14, -20, -14
    yield "wood", -1.1, 1.1, 0, 2.8, -8, -7.9
    yield from _battlements(-6.2, 6.2, ROOF - 0.3, -8.2, -7.8)
    for x, y in (-4.4, 1.2), (4.4, 1.2), (-4.4, 4.6), (4.4, 4.6), (-1.2, 4.6), (1.2, 4.6):
        yield from _window(x, y, -8)
    for x, y in (-1.3, 11.5), (1.3, 11.5), (-8, 4), (-12, 4.2), (8, 1.5):
        yield from _window(x, y, -14)
    for x in -2.8, 2.8:
        yield "banner", x - 0.5, x + 0.5, 3.4, 6.5, -8, -7.94
    # Two galleries on pillars, and the bridge between them.
    yield "wall", -10, 10, GALLERY - 0.4, GALLERY, -3.1, -0.9
    for side in -1, 1:
        yield "paving", 12 * side - 2, 12 * side + 2, GALLERY - 0.4, GALLERY, -14, 4
        pillars: list[tuple[float, float, float]] = [(10.4 * side, z, 0.35) for z in (-10, -6, -2, 3.6)] + [
            (3.2 * side, -2, 1.15)
        ]
        for x, z, depth in pillars:
            for low, high, out in (0, 0.4, 0.1), (0.4, 2.5, 0), (2.5, 2.8, 0.1), (2.8, GALLERY - 0.4, 0.3):
                yield (
                    "wall",
                    x - 0.35 - out,
                    x + 0.35 + out,
                    low,
                    high,
                    z - depth - out / 2,
                    z + depth + out / 2,
                )
        for z in -3.1, -1.0:
            yield "wood", 5.5 * side - 4.5, 5.5 * side + 4.5, GALLERY + 0.85, GALLERY + 0.95, z, z + 0.1
            for x in np.linspace(1.1, 9.9, 7) * side:
                yield "wood", x - 0.06, x + 0.06, GALLERY, GALLERY + 0.85, z, z + 0.1
    for step in range(14):
        yield "paving", -14, -11, 0, GALLERY - 0.25 * step, 4 + 0.4 * step, 4.4 + 0.4 * step
        yield "paving", 6 + 0.4 * step, 6.4 + 0.4 * step, GALLERY - 0.4, ROOF - 0.25 * step, -14, -11.5
    for across, along in _HEDGES:
        yield "hedge", across[0], across[1], 0, 1.2, along[0], along[1]


def meshes() -> dict[str, sr.Mesh]:
    """One for each material, with the texture laid over the world and not over each block."""
    cube, ranges = sr.Mesh.cube(), collections.defaultdict(list)
    for material, *sides in blocks():
        ranges[material].append(np.reshape(sides, (3, 2)).T)
    for x in np.linspace(-1.4, 1.4, 9):
        ranges["portcullis"].append(np.array([(x - 0.04, 0, -0.04), (x + 0.04, 3.2, 0.04)]))
        ranges["portcullis"].append(np.array([(-1.6, x + 1.66, -0.03), (1.6, x + 1.74, 0.03)]))
    made = {}
    for name, corners in ranges.items():
        low, high = np.array(corners).transpose(1, 0, 2)[:, :, None]
        points = (low + (high - low) * (cube.positions + 0.5)).reshape(-1, 3)
        normals, (x, y, z) = np.tile(cube.normals, (len(low), 1)), points.T
        uvs = np.column_stack([np.where(normals[:, 0], z, x), np.where(normals[:, 1], z, -y)]) / 3
        indices = cube.indices + len(cube.positions) * np.arange(len(low))[:, None, None]
        made[name] = sr.Mesh(points, indices.reshape(-1, 3), normals, uvs)
    return made


def is_plain(game: sr.Game) -> bool:
    """Whether the processor has to draw each frame in a window, so that there should be less to draw."""
    return not (game.headless or sr.has_gpu())


def build(area: sr.Area) -> None:
    """Walls do nothing, so they are plain rows."""
    materials, *sides = zip(*blocks(), strict=True)
    low, high = np.array(sides[::2]).T, np.array(sides[1::2]).T
    area.world.spawn_batch(len(low), sr.Transform((low + high) / 2), sr.Box((high - low) / 2))
    for name in sorted(set(materials)):
        area.scene.add(sr.Visual(name, name))
    area.scene.add(sr.Visual(sr.Mesh.cone(4.8, 5, 16), "slate"), position=(0, 16.5, -17))
    for start, end in LEAPS:
        area.scene.add(sr.ai.NavLink(start, end, both_ways=False, jump=0.7, cost=2))

    area.world.set_resource(sr.EnvironmentLight("night", intensity=1.6, is_background=True))
    area.world.set_resource(sr.Fog("#16203a", density=0.012))
    area.scene.add(
        sr.DirectionalLight("#9db8ff", 0.3, not is_plain(area.game), 50, 2), rotation=sr.look_rotation(-MOON)
    )
    area.camera.components.add(sr.Vignette())
    if not is_plain(area.game):
        area.camera.components.add(sr.Bloom(), sr.Outlines())
    lens = area.camera.components[sr.Camera]
    lens.exposure, lens.tone_mapping = 1.6, sr.ToneMapping.FILMIC
