"""Every part of a mask is a box with rounded corners, which makes each question one formula."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from serried.game.vectors import Triple

Part = tuple[Triple, Triple, float]  # A centre, half extents and a radius. One of the last two is zero.
ZERO = 0.0, 0.0, 0.0


def parts_meet(some: Iterable[Part], others: Sequence[Part]) -> bool:
    for (x, y, z), (half_x, half_y, half_z), radius in some:
        for (u, v, w), (half_u, half_v, half_w), other_radius in others:
            reach = radius + other_radius
            if (
                (across := abs(x - u) - half_x - half_u) > reach
                or (up := abs(y - v) - half_y - half_v) > reach
                or (along := abs(z - w) - half_z - half_w) > reach
            ):
                continue
            squared = (across * across if across > 0.0 else 0.0) + (up * up if up > 0.0 else 0.0)
            if squared + (along * along if along > 0.0 else 0.0) <= reach * reach:
                return True
    return False


def distance_to(part: Part, origin: Triple, direction: Triple) -> float:
    """Along a ray whose direction has length 1. It is 0 from inside, and infinite for a miss."""
    centre, half_extents, radius = part
    start = x, y, z = origin[0] - centre[0], origin[1] - centre[1], origin[2] - centre[2]
    if radius:
        u, v, w = direction
        along = -(x * u + y * v + z * w)
        inside = radius * radius - (x + u * along) ** 2 - (y + v * along) ** 2 - (z + w * along) ** 2
        return math.inf if inside < 0 or along + math.sqrt(inside) < 0 else max(along - math.sqrt(inside), 0)
    enter, leave = 0.0, math.inf
    for at, heading, half in zip(start, direction, half_extents, strict=True):
        if heading:
            near, far = sorted(((-half - at) / heading, (half - at) / heading))
            enter, leave = max(enter, near), min(leave, far)
        elif abs(at) > half:
            return math.inf
    return enter if enter <= leave else math.inf
