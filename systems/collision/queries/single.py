"""One query at a time from Python, with no arrays to make or check."""

from __future__ import annotations

import ctypes
import math
import struct
from typing import Any

import numpy as np

from serried.kernels.records import Array, address_of, allocate, offset_of
from serried.kernels.thread_pool import ThreadPool
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.proxies import SENSOR
from serried.systems.collision.queries.arguments import UNTURNED
from serried.systems.collision.queries.searches import FoundEntities, find_all, find_first
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.shapes.routines import ShapeQuery

NO_BODY = (0.0, 0.0, 0.0), 0.0, UNTURNED
_ASKED = struct.Struct("15fIqqq")  # The first part of a `ShapeQuery`.
_ANSWERED = "entity", "part", "distance", "point", "normal"
_ANSWER = np.dtype(
    {
        "names": _ANSWERED,
        "formats": [ShapeQuery.dtype[name] for name in _ANSWERED],
        "offsets": [offset_of(ShapeQuery, name) - _ASKED.size for name in _ANSWERED],
    }
)
_MOST_LISTED = 256
_NUMBERS = frozenset((float, int, np.float32, np.float64))


class SingleQuery:
    def __init__(self, thread_pool: ThreadPool) -> None:
        self._memory = allocate(ShapeQuery, 1).view(np.uint8)
        self._arguments = (ctypes.c_int64 * 2)(0, address_of(self._memory))
        self._found = FoundEntities(entity=np.empty(_MOST_LISTED, np.int64))
        self.answer = self._memory[_ASKED.size :][: _ANSWER.itemsize].view(_ANSWER)

    def set(self, origin: Any, direction: Any, half: Any, radius: Any, rotation: Any, *wanted: Any) -> bool:
        """False unless each is one usable value."""
        limit, mask, ignore, sensors, takes_any = wanted
        try:
            (x, y, z), (dx, dy, dz), sizes = origin, direction, (*half, radius)
            if not _NUMBERS.issuperset(map(type, (x, y, z, dx, dy, dz, limit, *sizes))):
                x, y, z, dx, dy, dz, limit, *others = map(_number, (x, y, z, dx, dy, dz, limit, *sizes))
                sizes = tuple(others)
            filters = limit, mask, ignore, 0 if sensors else SENSOR, takes_any
            _ASKED.pack_into(self._memory, 0, x, y, z, dx, dy, dz, *sizes, *rotation, *filters)
            is_usable = math.hypot(x, y, z, dx, dy, dz, *sizes) < 3e38 and 1e-6 < math.hypot(*rotation) < 1e6
            return is_usable and limit >= 0 and 0 <= min(sizes) <= max(sizes) <= MAX_SIZE and len(sizes) == 4
        except (TypeError, ValueError, OverflowError, struct.error):
            return False

    def set_named(self, sensors: bool, takes_any: bool, given: dict[str, Any]) -> bool:
        """From the arguments of a query in bulk. Those that it lacks make a point that stays where it is."""
        get = given.get
        half = get("half_extents", (0.0, get("half_heights", 0.0), 0.0))
        return self.set(
            get("origins", get("centres", get("points"))),
            get("directions", NO_BODY[0]),
            (half,) * 3 if type(half) in _NUMBERS else half,
            get("radii", 0.0),
            get("rotations", UNTURNED),
            get("max_distance", 0.0),
            given["mask"],
            given["ignore"],
            sensors,
            takes_any,
        )

    def ask_all(self, scene: CollisionScene, question: int) -> Array | None:
        """The entities that it meets, sorted; or None if they are many."""
        count = find_all.entry.call(
            (ctypes.c_int64 * 3)(scene.address, self._arguments[1], self._found.address), question, 0
        )
        if find_all.checked(count) > len(found := self._found.entity):
            return None
        return np.array(sorted(set(found[:count].tolist())), np.int64)

    def ask(self, scene: CollisionScene, question: int) -> bool:
        """Whether it hits."""
        self._arguments[0] = scene.address
        return find_first.checked(find_first.entry.call(self._arguments, question, 0)) > 0


def _number(value: Any) -> float:
    """It refuses an array of one, which would pass for a number and yet stands for a row of queries."""
    if np.ndim(value) or isinstance(value, str | bytes):
        raise TypeError
    return float(value)
