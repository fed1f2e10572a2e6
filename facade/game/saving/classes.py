"""Which classes and functions a saved game may name. They are looked up, and never imported."""

from __future__ import annotations

import abc
import collections
import dataclasses
import enum
import functools
import inspect
import sys
import types
import typing
from pathlib import Path
from typing import Any

from serried.ecs import Asset
from serried.ecs.errors import Missing, suggest
from serried.ecs.plugin import role_of
from serried.game.objects import Object
from serried.game.states import AreaState, EntityState, State
from serried.game.triggers import Trigger
from serried.systems.audio import Voice
from serried.systems.callbacks.machines import Machine
from serried.systems.tweens import Tween

STATES = AreaState, EntityState, State, Trigger
_ACT_ON_THE_WORLD = Object, Machine, Tween, Voice, *STATES
_EMPTY_BASES = object, abc.ABC, typing.Generic, typing.Protocol
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def _subclasses(*bases: type) -> list[type]:
    """With the bases themselves. Of two with one base, the newer comes later."""
    found, seen = list(bases), set(map(id, bases))
    for cls in found:
        below: list[type] = type.__subclasses__(cls)
        for each in below:
            if id(each) not in seen:
                seen.add(id(each))
                found.append(each)
    return found


def _package_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", "builtins")).partition(".")[0]


def is_engines(thing: Any) -> bool:
    return _package_of(thing) == "serried"


def is_programs(thing: Any) -> bool:
    """Whether a class or a function is the game's own, and not Python's, the engine's or a library's."""
    return _is_programs(_package_of(thing))


@functools.cache
def _is_programs(package: str) -> bool:
    module = sys.modules.get(package)
    file = getattr(module, "__file__", None)
    if package == "serried":
        return False
    if any(_package_of(each) == package for each in _subclasses(*STATES)):
        return True  # Even if the game is installed as a library is, or has the name of one.
    return package not in sys.stdlib_module_names and not (file and _LIBRARY_FOLDERS & set(Path(file).parts))


def is_attributes_alone(cls: type) -> bool:
    """Whether an instance is no more than its attributes, and the game is free to set those."""
    if is_engines(cls) and role_of(cls):
        return True
    return cls not in _EMPTY_BASES and all(
        base in _EMPTY_BASES or issubclass(base, STATES) or is_programs(base) for base in cls.__mro__
    )


def is_constructed(cls: type) -> bool:
    """Whether it is one of the engine's that a load makes by calling the class.

    A public frozen dataclass is given its fields. Any other has `__saved_as__()`, which returns its
    arguments, and a value for its `__resume__`, if it has one, to take once the world is loaded.
    """
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    is_record = is_frozen and is_engines(cls) and getattr(sys.modules["serried"], cls.__name__, None) is cls
    return (is_engines(cls) and hasattr(cls, "__saved_as__")) or (is_record and not issubclass(cls, Asset))


def construction_of(thing: Any) -> tuple[dict[str, Any], Any]:
    if hasattr(thing, "__saved_as__"):
        return typing.cast("tuple[dict[str, Any], Any]", thing.__saved_as__())
    return {each.name: getattr(thing, each.name) for each in dataclasses.fields(thing) if each.init}, None


def may_be_named(cls: type) -> bool:
    is_value = issubclass(cls, enum.Enum | tuple)
    return is_programs(cls) or is_attributes_alone(cls) or (is_value and is_engines(cls))


def slots_of(cls: type) -> tuple[str, ...]:
    return tuple(
        name
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    )


def attributes_of(thing: object, slots: tuple[str, ...]) -> dict[str, Any]:
    found = dict(getattr(thing, "__dict__", ()))
    for name in slots:
        if hasattr(thing, name):
            found[name] = getattr(thing, name)
    return found


def names_in(given: Any) -> tuple[str, ...]:
    """A class attribute that takes a name or several."""
    return (given,) if isinstance(given, str) else tuple(given)


def unsaved_of(cls: type) -> frozenset[str]:
    return frozenset(name for base in cls.__mro__ for name in names_in(vars(base).get("not_saved", ())))


def name_of(thing: Any) -> list[str]:
    return [thing.__module__, thing.__qualname__]


class DeclaredClasses:
    """Every class that the process has now, by its name and its earlier names."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[type]] = collections.defaultdict(list)
        for cls in _subclasses(object):
            if is_engines(cls) or is_programs(cls):
                renamed = vars(cls).get("renamed_from", ())
                earlier = names_in(renamed) if isinstance(renamed, str | tuple | list) else ()
                for name in cls.__name__, *earlier, *getattr(vars(cls).get("__schema__"), "old_names", ()):
                    self._by_name[name].append(cls)

    def find(self, module: str, qualified: str) -> type:
        """The newest that is where the save says. One that has moved is found if its name is its alone."""
        name = qualified.rpartition(".")[2]
        named = [
            each
            for each in self._by_name.get(name, ())
            if is_engines(each) == module.startswith("serried.") and not is_accessor(each)
        ]
        for fitting in (
            [each for each in named if name_of(each) == [module, qualified]],
            [each for each in named if each.__module__ == module],
            [each for each in named if is_engines(each) and role_of(each)],
            named,
        ):
            places = sorted({".".join(name_of(each)) for each in fitting})
            if len(places) == 1:
                return fitting[-1]
            if places:
                raise Missing(f"its class '{name}' was in {module}, and may now be {' or '.join(places)}")
        ours = [each for each, classes in self._by_name.items() if any(map(is_programs, classes))]
        raise Missing(
            f"it has a class '{name}' that this program does not declare.{suggest(name, ours)} Import it, or "
            f"give its successor `renamed_from = '{name}'`."
        )


def is_accessor(cls: type) -> bool:
    """Whether it is the class of what `world.get` or a query gives for a component."""
    return getattr(cls, "__schema__", None) is not None and cls.__schema__.cls is not cls  # type: ignore[attr-defined]


def method_named(owner: object, name: str) -> Any:
    """A method that the game has written, or one of an entity's public ones; or None.

    The rest of the engine can write files, so a saved game that could name its methods could too.
    """
    function = inspect.getattr_static(type(owner), name, None)
    if not inspect.isfunction(function) or name.startswith("__"):
        return None
    is_harmless = isinstance(owner, _ACT_ON_THE_WORLD)
    is_offered = is_programs(function) or (is_engines(function) and is_harmless and not name.startswith("_"))
    return types.MethodType(function, owner) if is_offered else None


def function_named(module: str, name: str) -> Any:
    """One that the game has written at the top level of a module; or None."""
    function = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return function if inspect.isfunction(function) and is_programs(function) else None


def is_top_level(function: Any) -> bool:
    return inspect.isfunction(function) and function_named(function.__module__, function.__name__) is function


def is_plugin_function(function: Any) -> bool:
    """A load calls it, so it has to show what it is: its one parameter is `world`."""
    return is_top_level(function) and list(inspect.signature(function).parameters) == ["world"]


def system_named(module: str, name: str) -> Any:
    """A function that is declared as a system, by its mark or by annotating all its parameters; or None."""
    function = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if not inspect.isfunction(function):
        return None
    if hasattr(function, "__system__"):
        return function
    parameters = inspect.signature(function).parameters.values()
    is_annotated = bool(parameters) and all(each.annotation is not each.empty for each in parameters)
    return function if is_programs(function) and is_annotated else None
