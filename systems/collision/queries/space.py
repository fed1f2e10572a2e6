"""`Space`: the shapes at one moment, for asking one thing at a time, in Python or in a compiled system."""

from __future__ import annotations

import math
import struct
import weakref
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import NO_ENTITY, World, checks
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import Service
from serried.kernels.linkage import inline
from serried.kernels.primitives import record_at, scratch
from serried.kernels.records import KernelArguments
from serried.kernels.scalars import i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.proxies import SENSOR
from serried.systems.collision.queries.arguments import UNTURNED, checked
from serried.systems.collision.queries.context import QueryContext
from serried.systems.collision.queries.searches import find_first
from serried.systems.collision.queries.single import SingleQuery
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.shapes.routines import GAP, RAY, SWEEP, ShapeQuery
from serried.systems.collision.world import WORTH_SORTING, CollisionWorld

_ZERO = 0.0, 0.0, 0.0
_ANSWER = struct.Struct("qq7f")


class Hit(NamedTuple):
    """What one query of a `Space` has hit. A miss gives None in its place."""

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


class CompiledSpace(_Questions, KernelArguments):
    _scene: i64

    @inline
    def _first(self, question: int, takes_any: bool, body: Any, wanted: Any) -> Hit | None:
        query, scene = scratch(ShapeQuery, 1)[0], record_at(CollisionScene, self._scene)
        query.origin, query.direction, query.half, query.radius, query.rotation = body
        query.limit, query.mask, query.ignore, sensors = wanted
        query.excluded, query.takes_any = 0 if sensors else SENSOR, takes_any
        if find_first(scene, query, begin=question):
            return Hit(query.entity, query.distance, query.point, query.normal, query.part)
        return None


class Space(_Questions, Service):
    """The world's shapes, where they were when it was made or last refreshed. It is quick to ask.

    As a system's parameter it is refreshed before each run. The bulk queries take it in place of the world.

    >>> world = sr.World()
    >>> wall = world.spawn(sr.Transform(position=(5, 0, 0)), sr.Box())
    >>> sr.Space(world).raycast((0, 0, 0), (1, 0, 0)).point
    Vec3(4.5, 0.0, 0.0)
    """

    compiled_as = CompiledSpace

    def __init__(self, world: World) -> None:
        self._world = checks.instance("the argument of Space", world, World)
        self._context = QueryContext(world)
        self._compiled, self._single = CompiledSpace(), SingleQuery(world.thread_pool)
        self.refresh()

    def __repr__(self) -> str:
        return "<the space of a world's shapes>"

    def refresh(self) -> None:
        """Catch up with the world."""
        # It borrows the world's own index. If that changes meanwhile it gets a copy, and keeps that up to
        # date.
        context = self._context
        held, context.held = context.held, None
        if held is None or weakref.ref(context) in held.borrowers:
            self._give_back(held)
            held = context.shared.at_rest()
            held.borrowers.add(weakref.ref(context, held.borrowers.discard))
        else:
            held.at_rest()
        context.held = held
        held.prepare_trees(WORTH_SORTING)

    def finish(self) -> None:
        self._give_back(None)

    def _give_back(self, held: CollisionWorld | None) -> None:
        if (held := held or self._context.held) is not None:
            held.borrowers.discard(weakref.ref(self._context))
        self._context.held = None

    def for_compiled_code(self, names: frozenset[str]) -> KernelArguments:
        self._compiled._scene = self._context.collision().prepare_trees(WORTH_SORTING).address
        return self._compiled

    def _first(self, question: int, takes_any: bool, body: Any, wanted: Any) -> Hit | None:
        (origin, direction, half, radius, rotation), (limit, mask, ignore, _) = body, wanted
        half = (half,) * 3 if half is not _ZERO and np.isscalar(half) else half
        if not self._single.set(origin, direction, half, radius, rotation, *wanted, takes_any):
            shape = {"half_extents": half, "radii": radius, "rotations": rotation, "max_distance": limit}
            checked("Space", origins=origin, directions=direction, **shape, mask=mask, ignore=ignore)
            raise InvalidValue("a Space's methods take one value each; for many, see sr.raycast(space, ...)")
        if not self._single.ask(self._context.collision().prepare_trees(1), question):
            return None
        entity, part, distance, *rest = _ANSWER.unpack_from(self._single.answer)
        return Hit(entity, distance, Vec3(*rest[:3]), Vec3(*rest[3:]), part)
