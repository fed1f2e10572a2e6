"""The words that a query is made of."""

from __future__ import annotations

import types
import typing
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, TypeVarTuple

from serried.ecs.errors import InvalidType
from serried.ecs.schema.declarations import Schema, schema_of
from serried.ecs.schema.field_types import EntityId

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_READ_ONLY = "read only"
Read = Annotated[T, _READ_ONLY]  # `Read[A]` asks for a component that will not be written to.


class With(Generic[*Ts]):
    """`With[A, B]` keeps the entities that have all of these."""


class Without(Generic[*Ts]):
    """`Without[A, B]` keeps the entities that have none of these."""


class AnyOf(Generic[*Ts]):
    """`AnyOf[A, B]` keeps the entities that have at least one of these."""


class Added(Generic[T]):
    """`Added[A]` keeps the entities that gained it since the query last ran."""


class Changed(Generic[T]):
    """`Changed[A]` keeps the entities that gained it, or whose value differs, since the query last ran."""


class Removed(Generic[T]):
    """`Removed[A]` keeps the entities that lost it since the query last ran.

    A query that needs no component, such as `query(EntityId, Removed[A])`, gives despawned ones too.
    """


FILTERS = With, Without, AnyOf, Added, Changed, Removed


def any_of(*components: Any) -> Any:
    return typing.cast(Any, AnyOf)[components]


class Fetch(NamedTuple):
    """Something that a query yields. With no schema it is the entities' ids."""

    schema: Schema | None
    optional: bool = False
    writable: bool = False


def unwrapped(term: Any) -> tuple[Any, bool, bool]:
    """The class within `Read[...]` and `... | None`, whether it is optional, and whether it is read only."""
    if type(term) is type:
        return term, False, False
    origin, arguments = typing.get_origin(term), typing.get_args(term)
    if origin is Annotated and arguments[0] is not Any:
        inner, optional, read_only = unwrapped(arguments[0])
        return inner, optional, read_only or _READ_ONLY in arguments
    if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and type(None) in arguments:
        inner, _, read_only = unwrapped(arguments[arguments[0] is type(None)])
        return inner, True, read_only
    return term, False, False


@dataclass
class Terms:
    accesses: list[Fetch] = field(default_factory=list)
    required: set[Schema] = field(default_factory=set)
    excluded: set[Schema] = field(default_factory=set)
    any_of: list[frozenset[Schema]] = field(default_factory=list)
    history: list[tuple[type, Schema]] = field(default_factory=list)

    @classmethod
    def parse(cls, given: tuple[Any, ...]) -> Terms:
        terms = cls()
        for term in given:
            if (origin := typing.get_origin(term)) in FILTERS:
                terms._add_filter(origin, frozenset(map(schema_of, typing.get_args(term))))
            elif term is EntityId:
                terms.accesses.append(Fetch(None))
            else:
                terms._add_access(*unwrapped(term))
        if contradiction := terms.required & terms.excluded:
            raise InvalidType(
                f"the query both needs and excludes {contradiction.pop()}, so nothing can match"
            )
        return terms

    def _add_filter(self, kind: type, schemas: frozenset[Schema]) -> None:
        if kind is AnyOf:
            self.any_of.append(schemas)
        elif kind is not Removed:
            (self.excluded if kind is Without else self.required).update(schemas)
        if kind in (Added, Changed, Removed):
            self.history += [(kind, schema) for schema in schemas]

    def _add_access(self, component: Any, optional: bool, read_only: bool) -> None:
        schema = schema_of(component)
        if schema in [access.schema for access in self.accesses]:
            raise InvalidType(f"{schema} is asked for twice")
        self.accesses.append(Fetch(schema, optional, not (read_only or schema.frozen)))
        if not optional:
            self.required.add(schema)

    @property
    def schemas(self) -> set[Schema]:
        accessed = {access.schema for access in self.accesses if access.schema}
        return accessed.union(self.required, self.excluded, *self.any_of, (each for _, each in self.history))

    def can_match(self, present: frozenset[Schema]) -> bool:
        """Whether an entity with these components matches, if they are on or off in the right way."""
        return present >= self.required and all(present & group for group in self.any_of)

    def describe(self) -> str:
        """The same text in every process, for a snapshot to know the query by."""
        groups = [self.required, self.excluded, *self.any_of]
        accesses = [(getattr(each.schema, "name", "id"), *each[1:]) for each in self.accesses]
        history = [(kind.__name__, schema.name) for kind, schema in self.history]
        return repr((accesses, [sorted(schema.name for schema in group) for group in groups], history))
