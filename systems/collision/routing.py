"""Which pairs make a single point, which make manifolds, and which are not to meet after all."""

from __future__ import annotations

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i64, u8
from serried.kernels.team import Team
from serried.systems.collision.pair_buffer import Pair, PairBuffer
from serried.systems.collision.shapes import (
    ASLEEP,
    BOX,
    DYNAMIC,
    KIND_MASK,
    KINEMATIC,
    PLANE,
    RIGID,
    SENSOR,
    Shapes,
)

_SINGLE_POINT, _MANIFOLDS, _NOWHERE = range(3)


class Routes(Bundle):
    pairs = span(Pair)
    routes = span(u8)
    jointed = span(i64)  # The indices of two entities, the lower first; sorted.


@kernel
def _choose(shapes: Shapes, routes: Routes, begin: int, end: int) -> None:
    for index in range(begin, end):
        a, b = shapes.records[routes.pairs[index].a], shapes.records[routes.pairs[index].b]
        either, kinds = a.flags | b.flags, (a.flags & KIND_MASK, b.flags & KIND_MASK)
        is_simple = max(kinds[0], kinds[1]) <= BOX and either & (RIGID | SENSOR) != RIGID
        route = _SINGLE_POINT if is_simple else _MANIFOLDS if min(kinds[0], kinds[1]) < PLANE else _NOWHERE
        # A sleeper that is still asleep has no contact but with a sensor, and nor have two that are fixed.
        if not either & SENSOR and (either & ASLEEP or not either & (DYNAMIC | KINEMATIC)):
            route = _NOWHERE
        if len(routes.jointed) and not either & SENSOR:
            one, other = a.entity & INDEX_MASK, b.entity & INDEX_MASK
            key, first, length = min(one, other) << 32 | max(one, other), 0, len(routes.jointed)
            while length > 1:
                half = length >> 1
                first, length = first + half * (routes.jointed[first + half] <= key), length - half
            route = _NOWHERE if routes.jointed[first] == key else route
        routes.routes[index] = route


def route(routes: Routes, shapes: Shapes, found: PairBuffer, excluded: Array, team: Team) -> tuple[int, int]:
    """Put the pairs for single points first. Returns how many they are, and how many are kept in all."""
    is_plain = not (shapes.rigid_count or shapes.present >> BOX + 1 or shapes.has_sleepers or len(excluded))
    if is_plain or not found.count:
        return found.count, found.count
    indices = excluded & INDEX_MASK
    routes.update(pairs=found.pairs, jointed=np.sort(indices.min(axis=1) << 32 | indices.max(axis=1)))
    routes.reserve(found.count, "routes")
    team.run(_choose, shapes, routes, end=found.count, grain=4096)
    pairs = found.pairs[: found.count].view(np.int64)
    simple, others = (pairs[routes.routes[: found.count] == each] for each in (_SINGLE_POINT, _MANIFOLDS))
    pairs[: len(simple)], pairs[len(simple) : len(simple) + len(others)] = simple, others
    return len(simple), len(simple) + len(others)
