"""`Space`: the shapes at one moment, for asking one thing at a time, in Python or in a compiled system."""

from __future__ import annotations

import ctypes
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidState, InvalidValue
from serried.ecs.ids import NO_ENTITY
from serried.ecs.service import Service
from serried.ecs.world import World
from serried.kernels.kernel import inline
from serried.kernels.primitives import invoke, record_at, scratch
from serried.kernels.records import Bundle, address_of, allocate
from serried.kernels.scalars import i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.arguments import UNTURNED, checked
from serried.systems.collision.components import ALL_LAYERS, MAX_SIZE
from serried.systems.collision.probing import GAP, RAY, SWEEP, Probe, Scene
from serried.systems.collision.query_space import WORTH_SORTING, QuerySpace
from serried.systems.collision.searches import find_first
from serried.systems.collision.shapes import SENSOR

_ZERO = 0.0, 0.0, 0.0
_ASKED, _ANSWER = struct.Struct("15fIqqq"), struct.Struct("qq7f")  # The first two parts of a `Probe`.
# By method: its question, and whether its body is round.
_NEEDS = {
    "raycast": (RAY, True),
    "raycast_any": (RAY, True),
    "sphere_cast": (SWEEP, True),
    "capsule_cast": (SWEEP, False),
    "box_cast": (SWEEP, False),
    "closest_point": (GAP, True),
}


class Hit(NamedTuple):
    """The answer to one question of a `Space`. On a miss, `entity` is `NO_ENTITY`."""

    entity: int
    distance: float
    point: Vec3
    normal: Vec3
    part: int


class _Questions:
    """What a `Space` can be asked. The same code serves Python and compiled systems."""

    def _first(self, question: int, takes_any: bool, body: Any, wanted: Any) -> Hit | None:
        raise NotImplementedError

    @inline
    def raycast(
        self,
        origin: Any,
        direction: Any,
        max_distance: float = math.inf,
        *,
        mask: int = ALL_LAYERS,
        ignore: int = NO_ENTITY,
        sensors: bool = False,
    ) -> Hit | None:
        """The nearest hit of a ray, or None."""
        body, wanted = (origin, direction, _ZERO, 0.0, UNTURNED), (max_distance, mask, ignore, sensors)
        return self._first(RAY, False, body, wanted)

    @inline
    def raycast_any(
        self,
        origin: Any,
        direction: Any,
        max_distance: float = math.inf,
        *,
        mask: int = ALL_LAYERS,
        ignore: int = NO_ENTITY,
        sensors: bool = False,
    ) -> bool:
        """Whether a ray hits anything."""
        body, wanted = (origin, direction, _ZERO, 0.0, UNTURNED), (max_distance, mask, ignore, sensors)
        return self._first(RAY, True, body, wanted) is not None

    @inline
    def sphere_cast(
        self,
        origin: Any,
        direction: Any,
        radius: float,
        max_distance: float = math.inf,
        *,
        mask: int = ALL_LAYERS,
        ignore: int = NO_ENTITY,
        sensors: bool = False,
    ) -> Hit | None:
        """What a moving sphere meets first, or None."""
        body, wanted = (origin, direction, _ZERO, radius, UNTURNED), (max_distance, mask, ignore, sensors)
        return self._first(SWEEP, False, body, wanted)

    @inline
    def capsule_cast(
        self,
        origin: Any,
        direction: Any,
        radius: float,
        half_height: float,
        max_distance: float = math.inf,
        *,
        rotation: Any = UNTURNED,
        mask: int = ALL_LAYERS,
        ignore: int = NO_ENTITY,
        sensors: bool = False,
    ) -> Hit | None:
        """The same for a capsule along its own y."""
        body, wanted = (
            (origin, direction, (0.0, half_height, 0.0), radius, rotation),
            (max_distance, mask, ignore, sensors),
        )
        return self._first(SWEEP, False, body, wanted)

    @inline
    def box_cast(
        self,
        origin: Any,
        direction: Any,
        half_extents: Any,
        max_distance: float = math.inf,
        *,
        rotation: Any = UNTURNED,
        mask: int = ALL_LAYERS,
        ignore: int = NO_ENTITY,
        sensors: bool = False,
    ) -> Hit | None:
        """The same for a box."""
        body, wanted = (origin, direction, half_extents, 0.0, rotation), (max_distance, mask, ignore, sensors)
        return self._first(SWEEP, False, body, wanted)

    @inline
    def closest_point(
        self,
        point: Any,
        max_distance: float = math.inf,
        *,
        mask: int = ALL_LAYERS,
        ignore: int = NO_ENTITY,
        sensors: bool = False,
    ) -> Hit | None:
        """The nearest point of any shape, or None."""
        body, wanted = (point, _ZERO, _ZERO, 0.0, UNTURNED), (max_distance, mask, ignore, sensors)
        return self._first(GAP, False, body, wanted)


def _refuse_hidden_call() -> None:
    """It compiles as a user's function does, since an inline one cannot raise."""
    raise InvalidState("call a Space's methods by their names, and not through getattr()")


class CompiledSpace(_Questions, Bundle):
    _scene: i64
    _ready: i64  # A bit for each question whose kernels are loaded.

    @inline
    def _first(self, question: int, takes_any: bool, body: Any, wanted: Any) -> Hit | None:
        if not self._ready >> question & 1:
            _refuse_hidden_call()
        probe, scene = scratch(Probe, 1)[0], record_at(Scene, self._scene)
        probe.origin, probe.direction, probe.half, probe.radius, probe.rotation = body
        probe.limit, probe.mask, probe.ignore, sensors = wanted
        probe.excluded, probe.takes_any = 0 if sensors else SENSOR, takes_any
        if invoke(scene.first, scene, probe, question, 0):
            return Hit(probe.entity, probe.distance, probe.point, probe.normal, probe.part)
        return None


class Space(_Questions, Service):
    """The world's shapes, where they were when it was made or last refreshed. It is quick to ask.

    As a system's parameter it is refreshed before each run. The bulk queries take it in place of the world.

    >>> world = sr.World()
    >>> wall = world.spawn(sr.Transform(position=(5, 0, 0)), sr.Box())
    >>> sr.Space(world).raycast((0, 0, 0), (1, 0, 0)).point
    Vec3(4.5, 0.0, 0.0)
    """

    _compiled_as = CompiledSpace

    def __init__(self, world: World) -> None:
        self._query_space = QuerySpace(checks.instance("the argument of Space", world, World))
        self._compiled = CompiledSpace(_scene=self._query_space.scene.address)
        self._probe = allocate(Probe, 1).view(np.uint8)
        self._arguments = (ctypes.c_int64 * 2)(self._query_space.scene.address, address_of(self._probe))
        self.refresh()

    def __repr__(self) -> str:
        return "<the space of a world's shapes>"

    def refresh(self) -> None:
        """Catch up with the world."""
        space = self._query_space
        space.is_held = False
        space.indexed(WORTH_SORTING)
        space.is_held = True

    def _make_ready(self, question: int, is_round: bool) -> None:
        scene = self._query_space.make_ready(question, is_round)
        if not vars(scene).get("first"):
            scene.first = find_first.entry.address

    def _for_compiled_code(self, names: frozenset[str]) -> Bundle:
        needs = {_NEEDS[name] for name in names.intersection(_NEEDS)}
        for need in needs:
            self._make_ready(*need)
        self._compiled._ready = sum({1 << question for question, _ in needs})
        return self._compiled

    def _first(self, question: int, takes_any: bool, body: Any, wanted: Any) -> Hit | None:
        (origin, direction, half, radius, rotation), (limit, mask, ignore, sensors) = body, wanted
        half = (half,) * 3 if half is not _ZERO and np.isscalar(half) else half
        try:
            (x, y, z), (dx, dy, dz), sizes = origin, direction, (*half, radius)
            filters = limit, mask, ignore, 0 if sensors else SENSOR, takes_any
            _ASKED.pack_into(self._probe, 0, x, y, z, dx, dy, dz, *sizes, *rotation, *filters)
            is_usable = math.hypot(x, y, z, dx, dy, dz, *sizes) < 3e38 and 0 < math.hypot(*rotation) < 1e6
            is_usable &= limit >= 0 and 0 <= min(sizes) <= max(sizes) <= MAX_SIZE and len(sizes) == 4
        except (TypeError, ValueError, OverflowError, struct.error):
            is_usable = False
        if not is_usable:
            shape = {"half_extents": half, "radii": radius, "rotations": rotation, "max_distance": limit}
            checked("Space", origins=origin, directions=direction, **shape, mask=mask, ignore=ignore)
            raise InvalidValue("a Space's methods take one value each; for many, see sr.raycast(space, ...)")
        self._make_ready(question, half is _ZERO)
        if not find_first.checked(find_first.entry.call(self._arguments, question, 0)):
            return None
        entity, part, distance, *rest = _ANSWER.unpack_from(self._probe, _ASKED.size)
        return Hit(entity, distance, Vec3(*rest[:3]), Vec3(*rest[3:]), part)
