"""What the queries share: the shapes as they stand now, a tree over them, and the checking of arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.field_types import field_type_of
from serried.ecs.fields import Field, FieldOptions, Rejection
from serried.ecs.world import World
from serried.kernels.records import Array
from serried.systems.collision import tree
from serried.systems.collision.broad_phase import BroadPhase
from serried.systems.collision.collector import Collector
from serried.systems.collision.shapes import Shapes

PAIR_LIMIT = 50_000_000
# Sorting the tree costs about as much as this many searches of an unsorted one.
_WORTH_SORTING = 16


class QuerySpace:
    """A resource of scratch memory, apart from the step's so that a query can run between its phases."""

    def __init__(self) -> None:
        self.collector, self.broad_phase, self.tree = Collector(), BroadPhase(PAIR_LIMIT), tree.Tree()
        self._built_from: tuple[Array, Array] | None = None
        self._searches = 0

    @classmethod
    def of(cls, world: World) -> QuerySpace:
        if not isinstance(world, World):
            raise InvalidType(f"a query takes the world first, not {world!r:.80}")
        if not world.has_resource(cls):
            world.set_resource(cls())
        return world.resource(cls)

    def indexed(self, world: World, searches: int) -> Shapes:
        """The shapes, with `tree` fit for them. It is kept for as long as they stay where they are."""
        shapes = self.collector.collect(world)
        extents = shapes.bounds[: shapes.count], shapes.boxes["reach"][: shapes.box_count]
        if self._built_from is None or not all(map(np.array_equal, extents, self._built_from)):
            self._built_from, self._searches = None, 0
        becomes_worth_it = self._searches < _WORTH_SORTING <= self._searches + searches
        self._searches += searches
        if shapes.count and (self._built_from is None or becomes_worth_it):
            members = np.arange(shapes.count, dtype=np.int32)
            tree.build(self.tree, shapes, members, world.team, sort=self._searches >= _WORTH_SORTING)
            self._built_from = extents[0].copy(), extents[1].copy()
        return shapes


class Arguments:
    """A query's parameters, checked as a component's fields are. Each is one value, or one per query."""

    def __init__(self, query: str, **kinds: tuple[Any, float | None, float | None]) -> None:
        self._fields = {}
        for name, (annotation, low, high) in kinds.items():
            kind = field_type_of(annotation)
            assert kind is not None
            self._fields[name] = Field(query, name, kind, FieldOptions(low=low, high=high))
            self._fields[name].label = f"{query}: `{name}`"

    def check(self, **given: Any) -> tuple[int | None, dict[str, Array]]:
        """How many queries there are, or None for a single one; and arrays with a row for each or for all."""
        count = next(filter(lambda n: n is not None, map(self._rows, given.items())), None)
        checked = {}
        for name, value in given.items():
            field = self._fields[name]
            try:
                if field.type.shape and np.isscalar(value) and name != "half_extents":
                    raise Rejection(field, InvalidValue, f"takes vectors, not {value!r}")
                checked[name] = np.ascontiguousarray(
                    field.convert(value, count).reshape(-1, *field.type.shape)
                )
            except Rejection as rejection:
                raise rejection.about("" if rejection.row is None else f"row {rejection.row}") from None
        return count, checked

    def _rows(self, argument: tuple[str, Any]) -> int | None:
        name, value = argument
        try:
            shape = np.shape(value)
        except ValueError:
            return len(value)
        return shape[0] if len(shape) > len(self._fields[name].type.shape) or shape == (0,) else None
