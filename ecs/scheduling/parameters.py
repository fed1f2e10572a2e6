"""What a system's signature asks for."""

from __future__ import annotations

import enum
import functools
import inspect
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from serried.ecs.access import EntityAccess
from serried.ecs.errors import InvalidType, SerriedError
from serried.ecs.messages import Inbox
from serried.ecs.queries.query import Query
from serried.ecs.queries.refs import not_there
from serried.ecs.queries.terms import FILTERS, unwrapped
from serried.ecs.scheduling.commands import Commands
from serried.ecs.scheduling.randomness import Random
from serried.ecs.scheduling.service import Service
from serried.ecs.schema.annotations import resolved_annotations
from serried.ecs.schema.declarations import role_of, schema_of
from serried.ecs.schema.field_types import EntityId

if TYPE_CHECKING:
    from serried.ecs.world import World

T = TypeVar("T")


class Lookup(Generic[T]):
    """A system's parameter that finds other entities' components: `others[id].field`, and `id in others`.

    In a parallel system it is read only, and shows the values from before the system ran.
    """

    def __init__(self, world: World, component: type[T]) -> None:
        self._world, self._component = world, component

    def __repr__(self) -> str:
        return f"<lookup of {self._component.__name__}>"

    def __contains__(self, entity: int) -> bool:
        return bool(self._world.is_alive(entity) and self._world.is_enabled(entity, self._component))

    def __getitem__(self, entity: int) -> T:
        component = self._world.get(entity, self._component)
        if self._world._store.disabled.off and entity not in self:
            raise not_there(self._world._store, entity, schema_of(self._component))
        return component


class Reduce(Generic[T]):
    """A compiled system's parameter, through which all its entities work on the fields of one resource.

    Given `totals: sr.Reduce[Totals]`, a field or an element has `add(value)`, `min(value)` and `max(value)`:
    `totals.energy.add(x)`, `totals.cells[i, j].add(1)`. They take effect when the system ends, with the same
    bits at any number of threads.
    """

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class ParameterKind(enum.Enum):
    COMPONENT = enum.auto()
    ENTITY = enum.auto()
    MESSAGE = enum.auto()
    RESOURCE = enum.auto()
    OBJECT = enum.auto()  # A resource that is an ordinary object.
    SERVICE = enum.auto()
    QUERY = enum.auto()
    INBOX = enum.auto()
    LOOKUP = enum.auto()
    REDUCE = enum.auto()
    COMMANDS = enum.auto()
    RANDOM = enum.auto()
    WORLD = enum.auto()


class Parameter(NamedTuple):
    name: str
    kind: ParameterKind
    annotation: Any
    subject: Any = None  # The class that it is about, or a query's terms.
    optional: bool = False
    read_only: bool = False


PER_ENTITY = ParameterKind.COMPONENT, ParameterKind.ENTITY
_ROLES = {
    "component": ParameterKind.COMPONENT,
    "message": ParameterKind.MESSAGE,
    "resource": ParameterKind.RESOURCE,
}
_CHOICES = "a component, a resource, sr.Query[...], sr.Inbox[...], sr.Lookup[...], sr.Commands or sr.World"


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """Call it where the function is defined, while the names in its annotations can still be found."""
    plain = _function_behind(function)
    owner = getattr(function, "__name__", type(function).__name__)
    lazy = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    if any(is_lazy(plain) for is_lazy in lazy):
        raise InvalidType(f"system '{owner}' is async or yields, so calling it would do nothing")
    if not inspect.isfunction(plain):
        raise InvalidType(f"a system is a function written in Python, not {function!r:.80}")
    annotations = resolved_annotations(plain, f"'{owner}'")
    found = []
    for name, declared in inspect.signature(function).parameters.items():
        annotation = annotations.get(name, declared.annotation)
        try:
            if declared.kind not in (declared.POSITIONAL_ONLY, declared.POSITIONAL_OR_KEYWORD):
                if declared.kind is declared.KEYWORD_ONLY and declared.default is not declared.empty:
                    continue
                raise InvalidType("a system takes plain positional parameters, and keywords with defaults")
            found.append(_parameter(name, annotation))
        except SerriedError as error:
            raise InvalidType(f"system '{owner}', parameter '{name}': {error}") from None
    return found


def _function_behind(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    if not inspect.isroutine(function):
        function = type(function).__call__
    return inspect.unwrap(getattr(function, "__func__", function))


def _parameter(name: str, annotation: Any) -> Parameter:
    is_world = isinstance(annotation, type) and issubclass(annotation, EntityAccess)
    if is_world or (annotation is inspect.Parameter.empty and name == "world"):
        return Parameter(name, ParameterKind.WORLD, annotation)
    if annotation is EntityId:
        return Parameter(name, ParameterKind.ENTITY, annotation)
    cls, optional, read_only = unwrapped(annotation)
    origin, arguments = typing.get_origin(cls), typing.get_args(cls)
    if role := role_of(cls):
        return Parameter(name, _ROLES[role], annotation, cls, optional, read_only or cls.__schema__.frozen)
    if origin is Query:
        return Parameter(name, ParameterKind.QUERY, annotation, arguments)
    if origin is Inbox:
        return Parameter(name, ParameterKind.INBOX, annotation, schema_of(arguments[0], "message").cls)
    if origin is Lookup:
        cls, _, marked = unwrapped(arguments[0])
        return Parameter(
            name, ParameterKind.LOOKUP, annotation, cls, False, read_only or marked or schema_of(cls).frozen
        )
    if origin is Reduce:
        if (schema := schema_of(arguments[0], "resource")).frozen:
            raise InvalidType(f"{schema} is frozen")
        return Parameter(name, ParameterKind.REDUCE, annotation, schema.cls)
    if isinstance(origin or cls, type) and issubclass(origin or cls, Service):
        return Parameter(name, ParameterKind.SERVICE, cls, origin or cls)
    if cls in (Commands, Random):
        return Parameter(
            name, ParameterKind.COMMANDS if cls is Commands else ParameterKind.RANDOM, annotation
        )
    if origin in FILTERS:
        raise InvalidType("a filter goes in the decorator, as in @sr.system(where=sr.Without[Frozen])")
    if cls is inspect.Parameter.empty:
        raise InvalidType(f"it has no annotation. Say what it is: {_CHOICES}.")
    if cls in (Query, Inbox, Lookup, Reduce):
        raise InvalidType(f"say what it holds, as in sr.{cls.__name__}[...]")
    if not isinstance(cls, type) or cls.__module__ == "builtins":
        hint = " The length of the step is `time.dt`, given `time: sr.Time`." if name == "dt" else ""
        raise InvalidType(f"a world cannot supply {annotation!r}. Ask for {_CHOICES}.{hint}")
    return Parameter(name, ParameterKind.OBJECT, annotation, cls, optional)
