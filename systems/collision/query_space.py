"""What the queries share: the shapes as they stand now, a tree over them, and the checking of arguments."""

from __future__ import annotations

import contextlib
import math
from typing import Any, TypeVar

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.field_types import field_type_of, u32
from serried.ecs.fields import Field, FieldOptions, Rejection
from serried.ecs.world import World
from serried.kernels.records import Array, Bundle
from serried.systems.collision import tree
from serried.systems.collision.broad_phase import QUERY_PAIR_LIMIT, BroadPhase
from serried.systems.collision.collector import Collector
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.shapes import Shapes

B = TypeVar("B", bound=Bundle)
ANY, MASK = FieldOptions(), (u32, FieldOptions(ALL_LAYERS))
# Sorting the tree costs about as much as this many searches of an unsorted one.
_WORTH_SORTING = 16


class QuerySpace:
    """A resource of scratch memory, apart from the step's so that a query can run between its phases."""

    def __init__(self) -> None:
        self.collector, self.broad_phase, self.tree = Collector(), BroadPhase(QUERY_PAIR_LIMIT), tree.Tree()
        self._built_from: tuple[Array, Array] | None = None
        self._searches = 0
        self._bundles: dict[type, Any] = {}

    @classmethod
    def of(cls, world: World) -> QuerySpace:
        if not isinstance(world, World):
            raise InvalidType(f"a query takes the world first, not {world!r:.80}")
        if not world.has_resource(cls):
            world.set_resource(cls())
        return world.resource(cls)

    def bundle(self, kind: type[B]) -> B:
        """Kept from call to call, since making one costs more than a small query."""
        if kind not in self._bundles:
            self._bundles[kind] = kind()
        return self._bundles[kind]

    def indexed(self, world: World, searches: int) -> Shapes:
        """The shapes, with `tree` fit for them. It is kept for as long as they stay where they are."""
        shapes = self.collector.collect(world)
        extents = tuple(
            each.view(np.int64) for each in (shapes.bounds[: shapes.count], shapes.boxes[: shapes.box_count])
        )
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

    def __init__(self, query: str, **kinds: tuple[Any, FieldOptions]) -> None:
        self._fields, self._defaults = {}, {}
        for name, (annotation, options) in kinds.items():
            kind = field_type_of(annotation)
            assert kind is not None
            field = self._fields[name] = Field(query, name, kind, options)
            field.label, self._defaults[name] = f"{query}: `{name}`", field.default_column[None]

    def check(self, **given: Any) -> tuple[int, dict[str, Array]]:
        """How many queries there are, and arrays with a row for each or for all."""
        count, checked = None, self._defaults.copy()
        for name, value in given.items():
            field = self._fields[name]
            if value is field.options.default:
                continue
            shape, row = _shape(value), field.type.shape
            try:
                if row and np.isscalar(value) and name != "half_extents":
                    raise Rejection(field, InvalidValue, f"takes vectors, not {value!r}")
                if shape == row:  # Games ask one thing at a time too, and this way is far quicker.
                    checked[name] = np.ndarray((1, *row), field.type.dtype, bytearray(field.cell(value)))
                    continue
                if count is None and (len(shape) > len(row) or shape == (0,)):
                    count = shape[0]
                checked[name] = np.ascontiguousarray(field.convert(value, count).reshape(-1, *row))
            except Rejection as rejection:
                raise rejection.about("" if rejection.row is None else f"row {rejection.row}") from None
        return 1 if count is None else count, checked


def _shape(value: Any) -> tuple[int, ...]:
    try:
        return np.asarray(value).shape
    except ValueError:  # Rows of unequal length, which the field will refuse.
        return len(value), 0


def one_point(subject: str, value: Any) -> tuple[float, float, float]:
    """Three finite numbers."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        x, y, z = value
        if math.hypot(x, y, z) < 3e38:
            return x, y, z
    return tuple(checks.frozen_array(subject, value, np.float32, 3).tolist())
