"""The editors' shapes, as points."""

from __future__ import annotations

from serried.levels.maps.document import Pair
from serried.render.tiles.grid import cos_sin

_ROUND = [cos_sin(22.5 * step) for step in range(16)]


def turned(point: Pair, degrees: float, about: Pair = (0, 0)) -> Pair:
    """An offset, turned clockwise with y down, and added to a place."""
    cos, sin = cos_sin(degrees) if degrees else (1, 0)
    return about[0] + point[0] * cos - point[1] * sin, about[1] + point[0] * sin + point[1] * cos


def points_around(shape: str, size: Pair) -> list[Pair]:
    """A box, an ellipse or a capsule, from its top left."""
    width, height = size
    if shape == "ellipse":
        return [((1 + x) * width / 2, (1 + y) * height / 2) for x, y in _ROUND]
    if shape != "capsule":
        return [(0, 0), (width, 0), (width, height), (0, height)]
    radius, quarters = min(size) / 2, ((1, 1), (0, 1), (0, 0), (1, 0))
    return [
        (radius * (1 + x) + right * (width - 2 * radius), radius * (1 + y) + low * (height - 2 * radius))
        for quarter, (right, low) in enumerate(quarters)
        for x, y in (_ROUND * 2)[4 * quarter : 4 * quarter + 5]
    ]


def encloses(points: list[Pair], closed: bool) -> bool:
    """Whether there is anything to collide with. A stray click in an editor leaves a shape with no extent."""
    spokes = [(x - points[0][0], y - points[0][1]) for x, y in points if (x, y) != points[0]]
    return any(not closed or abs(x * spokes[0][1] - y * spokes[0][0]) > 1e-6 for x, y in spokes)
