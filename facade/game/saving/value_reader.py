"""From plain data back to the attributes of states. Nothing is imported, and no `__init__` is run."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import os
import pathlib
import random
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.plugin import decode, schema_of
from serried.game.entity import Entity
from serried.game.masks import BoxMask, EmptyMask, GroupMask, Mask, SphereMask, mask_in_tables
from serried.game.objects import Object
from serried.game.saving import classes
from serried.game.saving.value_writer import ATOMS, BOXES, FACTORIES, TIMES, shared_parts
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4
from serried.systems.audio import Voice
from serried.systems.callbacks.scripts import Script
from serried.systems.navmesh.mesh import NavMesh
from serried.systems.tweens import Tween

if TYPE_CHECKING:
    from serried.game.area import Area

_VECTORS = {each.__name__: each for each in (Vec2, Vec3, Vec4, Quat)}
_BIT_GENERATORS = "PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"
_IN_THE_TABLES = "mask", "component", "held", "asset", "wired", "machine", "set_up"
_FILE_ARGUMENTS = "path", "legend", "archetypes", "blueprints"
_MADE_BY_CALLING = "asset", "constructed"  # The other kinds of object are made empty, and then filled.
_UNMADE = object()


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """The checksum held, so another program may have written it; any part may have any shape."""
    try:
        yield
    except SerriedError as error:
        error.args = (f"{place}: {error}",)
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InvalidValue(f"{place} is not valid: {error}") from error


def as_id(stored: Any) -> int:
    return checks.whole_number("an entity's id", stored, 0, (1 << 63) - 1)


def numbered(items: list[Any], number: Any) -> Any:
    return items[checks.whole_number("a reference", number, 0, len(items) - 1)]


def _require_within(folders: list[pathlib.Path], given: Any) -> None:
    """It touches no disk, so a name on another machine is never looked up."""
    if isinstance(given, list | tuple):
        for each in given:
            _require_within(folders, each)
    is_path = isinstance(given, str | bytes | os.PathLike)
    if is_path and not any(map(pathlib.Path(os.path.abspath(os.fsdecode(given))).is_relative_to, folders)):
        raise InvalidValue(f"{given!r:.200} is outside this game's folders. Load it in the area's on_setup")


def _mask_from(kind: str, *parts: Any) -> Mask:
    if kind == "group":
        return GroupMask(*[_mask_from(*each) for each in parts])
    return {"sphere": SphereMask, "box": BoxMask, "empty": EmptyMask}[kind](*parts)


class ValueReader:
    """Every object is made empty first and filled later, so that they may hold each other in any way."""

    area: Area

    def __init__(self, stored: dict[str, Any], folders: list[pathlib.Path] | None = None) -> None:
        """With `folders`, it may name no file that is outside them."""
        declared, self._folders = classes.DeclaredClasses(), folders
        self.classes: list[Any] = [declared.find(*each) for each in stored["classes"]]
        self._stored, self._objects = stored["objects"], list[Any]()
        for number, (kind, outline, _) in enumerate(self._stored):
            with at(f"object {number}"):
                self._objects.append(self._empty(kind, outline))
        self.entities: dict[int, Entity] = {}
        self.gone: list[Entity] = []
        self.wired: list[Any] = []
        self.has_tables = False  # Until then, whatever stands for something in them is None.
        self.may_construct = False  # Not before the first `fill`, which makes the arguments whole.
        self._is_constructing = False
        self._constructed = [n for n, each in enumerate(self._stored) if each[0] == "constructed"]

    def _empty(self, kind: str, outline: Any) -> Any:
        match kind:
            case "instance":
                if not classes.is_attributes_alone(cls := numbered(self.classes, outline)):
                    raise InvalidValue(f"a saved game cannot hold a {cls.__name__}")
                return object.__new__(cls)
            case "asset" | "constructed":
                return _UNMADE
            case "deque":
                return collections.deque(maxlen=outline)
            case "defaultdict":
                return collections.defaultdict()
            case "array":
                return checks.instance("an array", outline, np.ndarray).copy()
            case "bytearray":
                return bytearray(outline.tobytes())
            case "random":
                (dice := random.Random(0)).setstate((outline[0], tuple(outline[1].tolist()), outline[2]))
                return dice
            case "generator":
                state = decode(outline, [])
                bits = getattr(
                    np.random, checks.choice("a generator", state["bit_generator"], _BIT_GENERATORS)
                )(0)
                # NumPy takes these on trust, and would read past its arrays.
                checks.whole_number("a generator's place", state["state"].get("pos", 0), 0, 624)
                checks.whole_number("a generator's place", state.get("buffer_pos", 0), 0, 4)
                bits.state = state
                return np.random.Generator(bits)
            case "mask":
                return _mask_from(*outline)
        return BOXES[kind]()

    def fill(self) -> None:
        """It may be called again, once there are tables. Instances go first, since others may hash them."""
        order = sorted(range(len(self._stored)), key=lambda n: (self._stored[n][0] != "instance", -n))
        for number in (each for each in order if self._stored[each][0] not in _MADE_BY_CALLING):
            with at(f"object {number}, a {type(self._objects[number]).__name__}"):
                self._fill(self._objects[number], *self._stored[number])

    def _fill(self, thing: Any, kind: str, outline: Any, contents: Any) -> None:
        if kind == "instance" or isinstance(thing, types.SimpleNamespace):
            slots = classes.slots_of(type(thing))
            for name, stored in contents.items():
                if type(stored) not in ATOMS:
                    with at(f"attribute '{name}'"):
                        stored = self.value(stored)
                if name in slots:
                    object.__setattr__(thing, name, stored)
                elif hasattr(thing, "__dict__"):
                    vars(thing)[name] = stored
        elif isinstance(thing, dict):
            thing.clear()
            thing.update({self.value(key): self.value(each) for key, each in contents})
            if isinstance(thing, collections.defaultdict):
                thing.default_factory = self.value(outline)
        elif isinstance(thing, list | set | collections.deque):
            thing.clear()
            (thing.update if isinstance(thing, set) else thing.extend)(map(self.value, contents))

    def construct_all(self) -> None:
        """Before the world is loaded, since a level spawns, and a generator of chunks may use its state."""
        if self._constructed:
            for number in self._constructed:
                self._object(number)
            self.fill()

    def resume_all(self) -> None:
        for number in self._constructed:
            if hasattr(thing := self._objects[number], "__resume__"):
                with at(f"object {number}, a {type(thing).__name__}"):
                    thing.__resume__(self.value(self._stored[number][2][0]))
        for mesh in (each for each in self._objects if isinstance(each, NavMesh)):
            mesh.follow(self.area.world)

    def _construct(self, number: int) -> None:
        _, cls, (_, arguments) = self._stored[number]
        if not classes.is_constructed(cls := numbered(self.classes, cls)):
            raise InvalidValue(f"a saved game cannot hold a {cls.__name__}")
        outer, self._is_constructing = self._is_constructing, True
        with at(f"object {number}, a {cls.__name__}"):
            given = {name: self._filled(each) for name, each in arguments.items()}
            if self._folders is not None:
                _require_within(self._folders, [given.get(name) for name in _FILE_ARGUMENTS])
            self._objects[number] = cls(**given)
        self._is_constructing = outer

    def _object(self, number: Any) -> Any:
        if numbered(self._objects, number) is _UNMADE and self._stored[number][0] == "constructed":
            if not self.may_construct:
                return None
            self._construct(number)
        elif self._objects[number] is _UNMADE:
            if not (self.has_tables or self._is_constructing):
                return None
            _, cls, (fields, state) = self._stored[number]
            if not issubclass(cls := numbered(self.classes, cls), Asset):
                raise InvalidValue(f"{cls.__name__} is not an asset")
            # Its class may take more than its fields, such as a folder to write in.
            known = {each.name for each in dataclasses.fields(cls)}
            given = {name: self._filled(each) for name, each in fields.items() if name in known}
            self._objects[number] = asset = cls(**given)
            if state is not None:
                asset.load_state(state)
        return self._objects[number]

    def _filled(self, stored: Any) -> Any:
        """An asset checks its fields at once, and the first `fill` left out the assets among them."""
        waiting, seen = [stored], set()
        for each in waiting:
            match each:
                case ["@", int(number)] if number not in seen:
                    seen.add(number)
                    kind, outline, contents = numbered(self._stored, number)
                    if kind != "instance" and kind not in _MADE_BY_CALLING:
                        self._fill(self._objects[number], kind, outline, contents)
                        waiting.append(contents)
                case list() | dict():
                    waiting += each.values() if isinstance(each, dict) else each
        return self.value(stored)

    def _class(self, number: Any, base: type = object) -> Any:
        if not (issubclass(cls := numbered(self.classes, number), base) and classes.may_be_named(cls)):
            raise InvalidValue(f"a saved game cannot hold the class {cls.__name__} here")
        return cls

    @functools.cached_property
    def _parts(self) -> dict[str, Any]:
        return shared_parts(self.area)

    def value(self, stored: Any) -> Any:
        if type(stored) in ATOMS:
            return stored
        if stored[0] in _IN_THE_TABLES:
            return self._in_the_tables(*stored) if self.has_tables else None
        match stored:
            case ["@", number]:
                return self._object(number)
            case ["part", name]:
                return self._parts[name]
            case ["entity", entity]:
                return self.entities.get(entity) or Entity(self.area, as_id(entity), None, -1)
            case ["gone", number]:
                return numbered(self.gone, number)
            case ["object", entity]:
                return Object(self.area, as_id(entity))
            case ["tween", ids]:
                return Tween(self.area.world, checks.frozen_array("a tween", ids, np.int64, None, None))
            case ["script", name]:
                return Script(None, str(name))
            case ["voice", entity]:
                return Voice(self.area.world, entity)
            case ["resource", cls]:
                return self.area.world.resource(schema_of(self._class(cls), "resource").cls)
            case ["tuple", items]:
                return tuple(map(self.value, items))
            case ["frozenset", items]:
                return frozenset(map(self.value, items))
            case ["vector", name, parts]:
                return _VECTORS[name](*map(self.value, parts))
            case ["enum", cls, member]:
                return self._member(self._class(cls, enum.Enum), member)
            case ["named", cls, fields]:
                cls = self._class(cls, tuple)
                given = vars(cls).get("_field_defaults", {}) | {
                    name: self.value(each) for name, each in fields.items()
                }
                return tuple.__new__(cls, [given[name] for name in cls._fields])
            case ["plain", plain]:
                return decode(plain, [])
            case ["range", *bounds]:
                return range(*bounds)
            case ["complex", real, imaginary]:
                return complex(real, imaginary)
            case ["fraction", int(numerator), int(denominator)]:
                return fractions.Fraction(numerator, denominator)
            case ["decimal", str(text)]:
                return decimal.Decimal(text)
            case ["timedelta", *parts]:
                return datetime.timedelta(*parts)
            case ["time", name, text]:
                return TIMES[name].fromisoformat(text)
            case ["function", module, name]:
                return self.function(classes.function_named, module, name)
            case ["path", text]:
                return pathlib.Path(text)
            case ["type", name]:
                return FACTORIES[name]
            case ["class", cls]:
                return self._class(cls)
            case ["partial", function, arguments, keywords] if function[0] != "function":
                named = {name: self.value(each) for name, each in keywords.items()}
                return functools.partial(self.value(function), *map(self.value, arguments), **named)
            case ["method", owner, name]:
                return self._method(self.value(owner), name)
        raise InvalidValue(f"{stored!r:.60} is not a value")

    def function(self, named: Callable[[str, str], Any], module: str, name: str) -> Any:
        # The main script has another name when it is imported.
        if found := named(module, name) or named(type(self.area.state).__module__, name):
            return found
        raise InvalidValue(f"it has a function '{name}' of {module}, which this program does not declare")

    def _method(self, owner: Any, name: str) -> Any:
        if owner is None and not self.has_tables:
            return print  # Any function will do until the second `fill`.
        if (method := classes.method_named(owner, name)) is None:
            raise InvalidValue(f"{type(owner).__name__} has no method '{name}'")
        return method

    @staticmethod
    def _member(cls: Any, stored: Any) -> Any:
        if not isinstance(stored, str):
            return cls(stored)
        if stored not in cls.__members__:
            raise InvalidValue(f"{cls.__name__} has no member '{stored}'")
        return cls[stored]

    def _in_the_tables(self, kind: str, *parts: Any) -> Any:
        world = self.area.world
        if kind == "wired":
            return numbered(self.wired, *parts)
        if kind == "set_up":
            return classes.attributes_of(self.area.state, classes.slots_of(type(self.area.state)))[parts[0]]
        if kind == "machine":
            return self.entities[parts[0]].machine
        if kind == "mask":
            return mask_in_tables(self.area.entity(*parts))
        cls = numbered(self.classes, parts[0])
        if kind == "asset":
            return world.assets.resolve(checks.instance("a name", parts[1], str), cls)
        if not (world.is_alive(entity := as_id(parts[1])) and world.has(entity, cls)):
            return None
        if kind == "component":
            return world.get(entity, cls)
        fields = [
            each for each in schema_of(cls).fields if parts[2] in (each.name, each.options.renamed_from)
        ]
        for table, _, rows in world.tables.group(np.array([entity])):
            if fields and fields[0].asset:
                return world.assets.entry(int(table.expose(fields[0])[rows[0]]))
        return None
