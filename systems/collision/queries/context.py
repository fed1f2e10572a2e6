"""What the queries share: the collision world that they look at, and memory that is kept between calls."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from serried.ecs import World
from serried.ecs.errors import InvalidType
from serried.kernels.records import Array, KernelArguments
from serried.kernels.thread_pool import ThreadPool
from serried.systems.collision.proxies import SENSOR
from serried.systems.collision.queries.searches import ShapeQueries
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.world import CollisionWorld

B = TypeVar("B", bound=KernelArguments)
_A_POINT = {
    "directions": np.zeros((1, 3), np.float32),
    "half_extents": np.zeros((1, 3), np.float32),
    "radii": np.zeros(1, np.float32),
    "rotations": np.array([(0, 0, 0, 1)], np.float32),
    "max_distance": np.zeros(1, np.float32),
}


class QueryContext:
    """A world has one as a resource, and each `Space` has its own."""

    def __init__(self, world: World) -> None:
        self.world, self.thread_pool = (
            weakref.proxy(world),
            world.thread_pool,
        )  # A cycle would keep its memory for longer.
        self.shared = CollisionWorld.of(world)
        self.held: CollisionWorld | None = None  # If queries are to see it as it is, and not the tables.
        self.neighbours: dict[type, Any] = {}
        self._kept: dict[Any, Any] = {}

    @classmethod
    def of(cls, world: Any) -> QueryContext:
        """Of a world, or of a `Space`."""
        if not isinstance(world, World):
            if isinstance(own := getattr(world, "_context", None), cls):
                return own
            raise InvalidType(f"a query takes the world first, not {world!r:.80}")
        if not world.has_resource(cls):
            world.set_resource(cls(world))
        return world.resource(cls)

    def kernel_arguments(self, kind: type[B]) -> B:
        """Kept from call to call, since making one costs more than a small query."""
        return self.kept(kind, lambda thread_pool: kind())

    def kept(self, key: Any, make: Callable[[ThreadPool], Any] | None = None) -> Any:
        if key not in self._kept:
            self._kept[key] = (make or key)(self.thread_pool)
        return self._kept[key]

    def collision(self) -> CollisionWorld:
        return self.held or self.shared.at_rest()

    def queries(
        self, question: int, count: int, sensors: bool, given: dict[str, Array]
    ) -> tuple[CollisionScene, ShapeQueries]:
        """From checked arguments, with the trees ready."""
        fields = _A_POINT | given
        for name in fields.keys() & ("centres", "points"):
            fields["origins"] = fields.pop(name)
        if "half_heights" in fields:
            fields["half_extents"] = fields.pop("half_heights")[:, None] * np.array([0, 1, 0], np.float32)
        queries = self.kernel_arguments(ShapeQueries)
        queries.update(**fields, question=question, excluded=0 if sensors else SENSOR, takes_any=False)
        return self.collision().prepare_trees(count), queries

    def _keep(self, copy: CollisionWorld) -> None:
        """The shared one is about to change."""
        self.held = copy
