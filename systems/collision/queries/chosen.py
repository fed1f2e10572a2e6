"""Questions about one or two chosen spheres and boxes, which need no search. Masks ask these."""

from __future__ import annotations

import ctypes
import math
import struct

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import record_at, scratch
from serried.kernels.records import Record
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import ZERO, Convex, set_block
from serried.systems.collision.geometry.distance import separate
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.geometry.speculative import BoxShape
from serried.systems.collision.proxies import Shapes, proxy_of, set_part
from serried.systems.collision.queries.pairs import proxies_overlap
from serried.systems.collision.shapes.box import to_box
from serried.systems.collision.shapes.routines import MISS
from serried.systems.collision.shapes.sphere import to_sphere
from serried.systems.collision.world import CollisionWorld

_CHOICE, _ADDRESSES = struct.Struct("2q7f"), struct.Struct("2q")
_Memory = ctypes.c_float * 12
_ZERO = 0.0, 0.0, 0.0


class _Choice(Record):
    holder: i64
    kind: i64
    # If it is in no world: a box along the axes, or else a sphere.
    centre: Vec3
    half: Vec3
    radius: f32


@inline
def _proxy(choice: _Choice, shapes: int) -> int:
    """It is -1 if the shape has been disabled, and 0 in no world."""
    return proxy_of(record_at(Shapes, shapes), choice.holder & INDEX_MASK, choice.kind) if shapes else 0


@inline
def _place(part: Convex, choice: _Choice, shapes: int, proxy: int, origin: Vec3) -> None:
    if shapes:
        set_part(part, record_at(Shapes, shapes), proxy, origin)
    else:
        set_block(part, choice.centre - origin, Quat(0.0, 0.0, 0.0, 1.0), choice.half, choice.radius)


@kernel
def _overlap(a: _Choice, b: _Choice, shapes_a: int, shapes_b: int) -> int:
    """Each comes with the address of its world's `Shapes`, or 0."""
    one, other, parts, gap = _proxy(a, shapes_a), _proxy(b, shapes_b), scratch(Convex, 2), scratch(Gap, 1)[0]
    if one < 0 or other < 0:
        return False
    if shapes_a == shapes_b != 0:
        return proxies_overlap(record_at(Shapes, shapes_a), one, other)
    _place(parts[1], b, shapes_b, other, ZERO)
    _place(parts[0], a, shapes_a, one, parts[1].centre)
    parts[1].centre = ZERO
    separate(parts[0], parts[1], gap)
    return gap.distance <= 0.0


@kernel
def _cast_ray(target: _Choice, ray: _Choice, shapes: int, unused: int) -> None:
    """The ray's `centre` is its origin and `half` its direction. The distance goes in its `radius`."""
    proxy, part, box = _proxy(target, shapes), scratch(Convex, 1)[0], scratch(BoxShape, 1)[0]
    ray.radius = MISS
    if proxy >= 0:
        _place(part, target, shapes, proxy, ray.centre)
        box.rotation, box.half_extents = part.rotation, part.half
        if part.radius:
            ray.radius = to_sphere(-part.centre, ray.half, part.radius)
        else:
            ray.radius = to_box(-part.centre, ray.half, box)[0]


class ChosenShape:
    """An entity's shape, wherever that now is; or one that is in no world."""

    __slots__ = ("_address", "_collision", "_memory")

    def __init__(self, collision: CollisionWorld | None, *fields: float) -> None:
        self._collision, self._memory = collision, _Memory()
        self._address = ctypes.addressof(self._memory)
        _CHOICE.pack_into(self._memory, 0, *fields)

    @classmethod
    def held(cls, collision: CollisionWorld, holder: int, kind: int) -> ChosenShape:
        return cls(collision, holder, kind, *_ZERO, *_ZERO, 0.0)

    @classmethod
    def loose(
        cls, centre: tuple[float, ...], half: tuple[float, ...] = _ZERO, radius: float = 0.0
    ) -> ChosenShape:
        return cls(None, 0, 0, *centre, *half, radius)

    def _shapes(self) -> int:
        return 0 if self._collision is None else self._collision.at_rest().scene.shapes.address

    def overlaps(self, other: ChosenShape) -> bool:
        """Touching counts, and layers do not."""
        mine = self._shapes()
        theirs = mine if other._collision is self._collision else other._shapes()
        met = _overlap.entry.call(_ADDRESSES.pack(self._address, other._address), mine, theirs)
        return met > 0 if met >= 0 else bool(_overlap.checked(met))

    def distance_along(self, origin: tuple[float, ...], direction: tuple[float, ...]) -> float:
        """Of a ray whose direction has length 1. It is 0 from inside, and infinite for a miss."""
        ray = ChosenShape.loose(origin, direction, math.inf)
        _cast_ray.checked(
            _cast_ray.entry.call(_ADDRESSES.pack(self._address, ray._address), self._shapes(), 0)
        )
        return float(_CHOICE.unpack_from(ray._memory)[-1])
