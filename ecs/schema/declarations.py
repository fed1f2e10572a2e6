"""`@component`, `@resource` and `@message`: classes whose fields are columns."""

from __future__ import annotations

import copy
import inspect
import itertools
import typing
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform, overload

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, SerriedError, UnknownField, suggest
from serried.ecs.schema.annotations import resolved_annotations
from serried.ecs.schema.asset import name_in_saves
from serried.ecs.schema.field_types import ENTITY, field_type_of
from serried.ecs.schema.fields import NO_DEFAULT, Field, FieldOptions, Rejection

T = TypeVar("T")
Names = str | tuple[str, ...]

# Every class declared in this process, oldest first, so that a save can name one that its world has not met.
_declared: weakref.WeakValueDictionary[int, Schema] = weakref.WeakValueDictionary()
_serial_numbers = itertools.count()


class Schema:
    """What the engine knows of a component, a resource or a message. `schema_of` gives it."""

    on_despawn: str | None  # The rule of a relation; None for any other class.
    # Made on demand by `views` and `refs`.
    _view_class: Any = None
    _ref_class: Any = None

    def __init__(
        self,
        cls: Any,
        role: str,
        name: str | None = None,
        renamed_from: Names = (),
        requires: tuple[type, ...] = (),
        frozen: bool = False,
        on_despawn: str | None = None,
    ) -> None:
        if not isinstance(cls, type):
            raise InvalidType(f"@{role} goes on a class, not on {cls!r}")
        self.cls: Any = cls
        self.role, self.label, self.frozen = role, cls.__name__, frozen
        self.name = name or name_in_saves(cls)
        self.old_names = (renamed_from,) if isinstance(renamed_from, str) else tuple(renamed_from)
        required = [
            schema_of(each) for each in (requires if isinstance(requires, tuple | list) else [requires])
        ]
        if any(each.name == "serried.Parent" for each in required):
            raise InvalidType(f"{self.label} cannot require Parent, which has no default")
        if removable := [each for each in required if each.on_despawn == "remove"]:
            raise InvalidType(
                f"{self.label} cannot require {removable[0]}, which is removed when its target goes"
            )
        self.requires: frozenset[Schema] = frozenset(required).union(*(each.requires for each in required))
        self.alone = frozenset([self])  # Made once, because a set remembers its hash.
        self.by_name = self._declared_fields()
        self.fields: tuple[Field, ...] = tuple(self.by_name.values())
        self.on_despawn = on_despawn
        if on_despawn and getattr(self.by_name.get("target"), "type", None) is not ENTITY:
            raise InvalidType(f"the relation {self.label} needs a field `target: sr.EntityId`")
        # Methods and constants, which views, references and compiled code offer beside the fields.
        self.members = {
            name: member
            for base in reversed(cls.__mro__)
            for name, member in vars(base).items()
            if not name.startswith("__") and name not in self.by_name
        }
        for name, member in self.members.items():
            if isinstance(member, FieldOptions):
                raise InvalidType(f"{self.label}.{name} needs a type, as in `{name}: sr.f32 = sr.field(...)`")
        self._equip_class()
        _declared[next(_serial_numbers)] = self

    def __repr__(self) -> str:
        return self.label

    def _declared_fields(self) -> dict[str, Field]:
        inherited = getattr(self.cls, "__schema__", None)
        declared = {each.name: (each.type, each.options) for each in getattr(inherited, "fields", ())}
        for name, annotation in resolved_annotations(self.cls, f"{self.role} {self.label}").items():
            if ClassVar in (annotation, typing.get_origin(annotation)):
                continue
            if name.startswith("_") or (name == "to" and self.role == "message"):
                raise InvalidType(f"{self.label}.{name}: that name is reserved; choose another")
            kind = field_type_of(annotation)
            if kind is None:
                raise InvalidType(
                    f"{self.label}.{name}: a field cannot be {annotation!r}. Use a number such as sr.f32, "
                    "sr.vec3, sr.quat, sr.array(...), sr.EntityId, bool, an IntEnum, an asset, or, "
                    "for Python objects, str, list, dict or object."
                )
            if kind.is_shared and self.role != "resource":
                raise InvalidType(
                    f"{self.label}.{name}: only a resource can have a shared_array; use sr.array"
                )
            default = vars(self.cls).get(name, NO_DEFAULT)
            declared[name] = kind, default if isinstance(default, FieldOptions) else FieldOptions(default)
        if self.role == "message":
            declared["to"] = declared.pop("to", (ENTITY, FieldOptions()))
        try:
            return {name: Field(self.label, name, *each) for name, each in declared.items()}
        except Rejection as rejection:
            raise rejection.about("the default") from None

    def _equip_class(self) -> None:
        names, cls = tuple(self.by_name), self.cls
        known = frozenset(names)

        def initialise(instance: Any, /, *values: Any, **named: Any) -> None:
            if values:
                if len(values) > len(names) or not named.keys().isdisjoint(names[: len(values)]):
                    raise InvalidType(f"{self.label}() takes ({', '.join(names)}), each at most once")
                named.update(zip(names, values, strict=False))
            for name in named:
                if name not in known:
                    raise self.unknown_field(name)
            instance.__dict__ = named

        def equals(a: Any, b: Any) -> bool:
            return type(a) is type(b) and all(np.array_equal(getattr(a, n), getattr(b, n)) for n in names)

        cls.__schema__, cls.__init__, cls.__eq__, cls.__hash__ = self, initialise, equals, None
        cls.__layout__ = self._layout()
        if "__repr__" not in vars(cls):
            cls.__repr__ = lambda instance: self.describe(instance)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        cls.__signature__ = inspect.Signature(
            [inspect.Parameter(f.name, kind, default=f.default) for f in self.fields]
        )
        for each in self.fields:
            setattr(cls, each.name, each.default if each.default.__hash__ else _CopiedDefault(each))

    def _layout(self) -> tuple[Any, ...]:
        """All that compiled code bakes in about this class."""
        fields = [
            (
                each.name,
                each.type.name,
                each.type.choices,
                each.low,
                each.high,
                None if each.is_object or each.type.is_shared else each.default_cell,
            )
            for each in self.fields
        ]
        members = [(name, getattr(member, "fget", member)) for name, member in self.members.items()]
        return self.role, self.frozen, fields, members

    def describe(self, instance: Any) -> str:
        """An instance, a view or a reference as text."""
        return f"{self.label}({', '.join(f'{name}={getattr(instance, name)!r}' for name in self.by_name)})"

    def unknown_field(self, name: str) -> SerriedError:
        """The error for a name that is none of its fields."""
        hint = suggest(name, self.by_name) or f" It has {', '.join(self.by_name) or 'none'}."
        return UnknownField(f"'{self.label}' has no field '{name}'.{hint}")

    def instance(self, values: dict[str, Any]) -> Any:
        """One of its class with these fields, unchecked. An instance holds only those that it was given."""
        made = object.__new__(self.cls)
        made.__dict__ = values
        return made


class _CopiedDefault:
    """Gives each instance a mutable default of its own."""

    def __init__(self, of: Field) -> None:
        self.field = of

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self.field.default
        return vars(instance).setdefault(self.field.name, copy.deepcopy(self.field.default))


def schema_of(cls: Any, role: str = "component") -> Schema:
    """Of a class that was declared as a "component", a "resource" or a "message"."""
    schema = getattr(cls, "__schema__", None)
    if schema is not None and schema.cls is cls:
        if schema.role == role:
            return schema
        raise InvalidType(f"{schema.label} is a {schema.role}, and a {role} is needed here")
    if isinstance(cls, type):
        raise InvalidType(f"{cls.__name__} is not a {role}: decorate the class with @sr.{role}")
    raise InvalidType(f"expected a {role} class, not {cls!r:.80}")


def role_of(cls: Any) -> str | None:
    """Which of "component", "resource" and "message" a class was declared as, if any."""
    return getattr(vars(cls).get("__schema__"), "role", None) if isinstance(cls, type) else None


def all_declared(role: str) -> list[Schema]:
    """Every class of the program that has this role, newest first."""
    return [schema for _, schema in sorted(_declared.items(), reverse=True) if schema.role == role]


def latest_declared(role: str, name: str) -> Schema | None:
    """The newest class that has, or else once had, this name in saves."""
    return next((each for each in all_declared(role) if name == each.name or name in each.old_names), None)


def _decorator(cls: Any, role: str, **options: Any) -> Any:
    def declare(declared: Any) -> Any:
        return Schema(declared, role, **options).cls

    return declare if cls is None else declare(cls)


@overload
def component(cls: type[T], /) -> type[T]: ...
@overload
def component(
    *,
    name: str | None = None,
    renamed_from: Names = (),
    requires: tuple[type, ...] = (),
    frozen: bool = False,
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform()
def component(cls: Any = None, /, **options: Any) -> Any:
    """Declare data that entities can have. Each field becomes a column; with no fields it is a tag.

    `requires` lists components that come with it, at their defaults. A `frozen` one changes only through
    `world.add` and `world.write`. Saves know it by `name`, which is the class's unless given.

    >>> @sr.component
    ... class Fuel:
    ...     litres: sr.f32 = 50.0
    >>> Fuel(litres=5)
    Fuel(litres=5)
    """
    return _decorator(cls, "component", **options)


@overload
def relation(cls: type[T], /) -> type[T]: ...
@overload
def relation(
    *,
    on_despawn: Literal["remove", "clear", "despawn"] = "remove",
    name: str | None = None,
    renamed_from: Names = (),
    requires: tuple[type, ...] = (),
    frozen: bool = False,
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform()
def relation(cls: Any = None, /, *, on_despawn: str = "remove", **options: Any) -> Any:
    """Declare a component whose field `target` names another entity. `world.sources` finds it from there.

    When the target is despawned, the component is removed; or with "clear" its target becomes `NO_ENTITY`;
    or with "despawn" its entity goes too. The other options are those of `component`.

    >>> @sr.relation
    ... class DockedAt:
    ...     target: sr.EntityId = sr.NO_ENTITY
    >>> world = sr.World()
    >>> ship = world.spawn(DockedAt(port := world.spawn()))
    >>> world.sources(port, DockedAt).tolist() == [ship]
    True
    >>> world.despawn(port)
    >>> world.has(ship, DockedAt)
    False
    """
    rule = checks.choice("a relation's `on_despawn`", on_despawn, ("remove", "clear", "despawn"))
    return _decorator(cls, "component", on_despawn=rule, **options)


@overload
def resource(cls: type[T], /) -> type[T]: ...
@overload
def resource(
    *, name: str | None = None, renamed_from: Names = (), frozen: bool = False
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform()
def resource(cls: Any = None, /, **options: Any) -> Any:
    """Declare data of which a world has one. It is saved, and compiled systems can use it."""
    return _decorator(cls, "resource", **options)


@overload
def message(cls: type[T], /) -> type[T]: ...
@overload
def message(*, name: str | None = None, renamed_from: Names = ()) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform()
def message(cls: Any = None, /, **options: Any) -> Any:
    """Declare a kind of message. It gains a field `to`: the recipient, or `NO_ENTITY` for everyone."""
    return _decorator(cls, "message", **options)
