"""From the attributes of states to plain data. docs/formats.md gives the form."""

from __future__ import annotations

import collections
import datetime
import decimal
import enum
import fractions
import functools
import pathlib
import random
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs import Asset
from serried.ecs.errors import InvalidType, SerriedError
from serried.ecs.plugin import Field, NotPlainData, Schema, asset_fields, encode, owner_of, role_of
from serried.game.entity import Entity
from serried.game.masks import BoxMask, GroupMask, Mask, SphereMask
from serried.game.objects import Object
from serried.game.saving import classes
from serried.kernels.vectors import Vector
from serried.systems.audio import Voice
from serried.systems.callbacks.scripts import Script
from serried.systems.tweens import Tween

if TYPE_CHECKING:
    from serried.game.area import Area

ATOMS = frozenset([type(None), bool, int, float, str])
FACTORIES: dict[str, Any] = {each.__name__: each for each in (bool, int, float, str, list, dict, set, tuple)}
BOXES: dict[str, Any] = {
    each.__name__: each
    for each in (list, set, dict, collections.Counter, collections.OrderedDict, types.SimpleNamespace)
}
TIMES: dict[str, Any] = {each.__name__: each for each in (datetime.datetime, datetime.date, datetime.time)}
_MAX_DEPTH = 100  # Of tuples in tuples. What is mutable may be chained to any length.
_ADVICE = (
    "Keep plain data, make it in the area's on_setup, or name the attribute in its class's `not_saved` and "
    "make it again in on_load."
)


def shared_parts(area: Area) -> dict[str, Any]:
    """What every area has one of."""
    game, world = area.game, area.world
    parts = {
        name: getattr(game, name)
        for name in ("input", "assets", "speakers", "resources", "storage", "profiles")
    }
    return parts | {"game": game, "area": area, "world": world, "scene": area.scene}


class ValueWriter:
    """A mutable thing goes into `objects` once, and is `["@", its number]` wherever it is held."""

    def __init__(self, area: Area) -> None:
        self._area = area
        self.objects: list[Any] = []
        self.classes: list[list[str]] = []
        self.gone: list[Any] = []  # The id and the state of each entity that is only remembered.
        self._class_numbers: dict[type, int] = {}
        self._known: dict[int, Any] = {id(each): ["part", name] for name, each in shared_parts(area).items()}
        self._things: list[Any] = []  # As `objects`.
        self._places: list[tuple[int, str]] = []  # For each, the number of what holds it or -1, and how.
        self._place = -1, ""
        self._layouts: dict[type, tuple[tuple[str, ...], frozenset[str]] | None] = {}
        self._plugins: set[int] = set()
        for name in sorted(area._set_up):
            if classes.is_constructed(type(thing := getattr(area.state, name, None))):
                self.stand_for(thing, ["set_up", name])

    def plugin(self, place: str, plugin: Any) -> Any:
        """One that a load is to construct and install."""
        self._place = -1, place
        self._plugins.add(id(plugin))
        return self._added(plugin)

    def _added(self, thing: Any) -> list[Any]:
        self._things.append(thing)
        self._places.append(self._place)
        return ["@", len(self._things) - 1]

    def stand_for(self, thing: object, value: Any) -> None:
        self._known[id(thing)] = value

    def root(self, place: str, thing: Any) -> Any:
        """What it holds is written by `finish`."""
        self._place = -1, place
        try:
            return self.value(thing)
        except NotPlainData as found:
            raise self._refusal(found) from None

    def finish(self) -> None:
        try:
            while (number := len(self.objects)) < len(self._things):
                self.objects.append(self._contents(number, self._things[number]))
        except NotPlainData as found:
            raise self._refusal(found) from None

    def _path_to(self, place: tuple[int, str], number: int = -1) -> tuple[int, str]:
        """The number of the root that leads to a place, and the way from there."""
        holder, path = place
        while holder >= 0:
            number, (holder, step) = holder, self._places[holder]
            path = step + path
        return number, path

    def _refusal(self, found: NotPlainData) -> InvalidType:
        _, path = self._path_to(self._place)
        return InvalidType(f"{path[:300]} is {found}, which a saved game cannot hold. {_ADVICE}")

    def class_number(self, cls: type) -> int:
        if cls not in self._class_numbers:
            self._class_numbers[cls] = len(self.classes)
            self.classes.append(classes.name_of(cls))
        return self._class_numbers[cls]

    def value(self, thing: Any, depth: int = 0) -> Any:
        kind = type(thing)
        if kind in ATOMS:
            return thing
        if (known := self._known.get(id(thing))) is not None:
            return known
        if depth > _MAX_DEPTH:
            raise NotPlainData(f"a {kind.__name__} that is over {_MAX_DEPTH} deep")
        if (fixed := self._unchanging(thing, depth + 1) or self._handle(thing)) is not None:
            return fixed
        self._known[id(thing)] = reference = self._added(thing)
        return reference

    def _unchanging(self, thing: Any, depth: int) -> Any:
        kind = type(thing)

        def each_of(items: Any) -> list[Any]:
            return [self.value(each, depth) for each in items]

        if isinstance(thing, Vector):
            return ["vector", kind.__name__, each_of(thing)]
        if kind is tuple:
            return ["tuple", each_of(thing)]
        if kind is frozenset:
            return ["frozenset", sorted(each_of(thing), key=repr)]
        if isinstance(thing, enum.Enum) and classes.may_be_named(kind):
            return [
                "enum",
                self.class_number(kind),
                thing.name if thing.name in kind.__members__ else thing.value,
            ]
        if isinstance(thing, tuple) and hasattr(thing, "_fields") and classes.may_be_named(kind):
            return ["named", self.class_number(kind), dict(zip(thing._fields, each_of(thing), strict=True))]
        if isinstance(thing, bytes | np.generic):
            return ["plain", encode(bytes(thing) if isinstance(thing, bytes) else thing)]
        if kind is range:
            return ["range", thing.start, thing.stop, thing.step]
        if kind is complex:
            return ["complex", thing.real, thing.imag]
        if kind is fractions.Fraction:
            return ["fraction", thing.numerator, thing.denominator]
        if kind is decimal.Decimal:
            return ["decimal", str(thing)]
        if kind is datetime.timedelta:
            return ["timedelta", thing.days, thing.seconds, thing.microseconds]
        if kind in TIMES.values() and isinstance(getattr(thing, "tzinfo", None), datetime.timezone | None):
            return ["time", kind.__name__, thing.isoformat()]
        if isinstance(thing, pathlib.Path):
            return ["path", thing.as_posix()]
        if isinstance(thing, type):
            if thing in FACTORIES.values():
                return ["type", thing.__name__]
            if not classes.may_be_named(thing):
                raise NotPlainData(f"the class {thing.__name__}")
            return ["class", self.class_number(thing)]
        if classes.is_top_level(thing):
            return ["function", thing.__module__, thing.__name__]
        if kind is functools.partial:
            if isinstance(thing.func, types.FunctionType):
                raise NotPlainData(f"a partial of {thing.func.__name__}, and not of a method")
            keywords = dict(zip(thing.keywords, each_of(thing.keywords.values()), strict=True))
            return ["partial", self.value(thing.func, depth), each_of(thing.args), keywords]
        if kind is types.MethodType and classes.method_named(thing.__self__, thing.__name__) == thing:
            return ["method", self.value(thing.__self__, depth), thing.__name__]
        if kind in (types.FunctionType, types.MethodType):
            name = "a lambda" if thing.__name__ == "<lambda>" else f"the function {thing.__name__}"
            raise NotPlainData(f"{name}, and neither a method nor at the top level of your module")
        return None

    def _handle(self, thing: Any) -> Any:
        """For what stands for something in the tables."""
        area = self._area
        if isinstance(thing, Object):
            self._require_here(thing.area.world, "an entity")
            if not isinstance(thing, Entity):
                return ["object", thing.id]
            if thing.state is None or area._roster.known.get(thing.id) is thing:
                return ["entity", thing.id]
            self._known[id(thing)] = reference = ["gone", len(self.gone)]
            self.gone.append(entry := [thing.id, None])
            self._place, outer = (self._place[0], f"{self._place[1]}.state"), self._place
            entry[1], self._place = self.value(thing.state), outer
            return reference
        if isinstance(thing, Tween):
            self._require_here(thing.world, "a tween")
            return ["tween", thing.ids]
        if isinstance(thing, Script):  # None that matters is running.
            return ["script", thing.name]
        if isinstance(thing, Voice):
            self._require_here(thing.world, "a voice")
            return ["voice", thing.entity]
        if isinstance(thing, Mask) and thing._holder is not None and thing._is_current():
            self._require_here(thing._holder.area.world, "a mask")
            return ["mask", thing._holder.id]
        if classes.is_accessor(type(thing)):
            cls = thing.__schema__.cls
            if role_of(cls) == "resource":
                return ["resource", self.class_number(cls)]
            try:
                world, entity = owner_of(thing)
            except (AttributeError, SerriedError):
                raise NotPlainData(f"a query's view of {cls.__name__}") from None
            self._require_here(world, "a component")
            return ["component", self.class_number(cls), entity]
        if isinstance(thing, Asset):
            return self._asset_in_world(thing)
        return None

    def _require_here(self, world: object, what: str) -> None:
        if world is not self._area.world:
            raise NotPlainData(f"{what} of another area")

    def _asset_in_world(self, asset: Asset) -> Any:
        """So that after a load it is again the very one that entities have."""
        try:
            if asset.name and self._area.world.assets.resolve(asset.name, type(asset)) is asset:
                return ["asset", self.class_number(type(asset)), asset.name]
        except SerriedError:
            pass
        if (holder := self._asset_holders.get(asset)) is None:
            return None
        entity, schema, field = holder
        return ["held", self.class_number(schema.cls), entity, field.name]

    @functools.cached_property
    def _asset_holders(self) -> dict[Any, tuple[int, Schema, Field]]:
        """The lowest id for each, whatever the order of tables and rows."""
        found = sorted(self._assets_in_tables(), key=lambda each: (each[1], each[2].name, each[3].name))
        return {each[0]: each[1:] for each in reversed(found)}

    def _assets_in_tables(self) -> Iterator[tuple[Any, int, Schema, Field]]:
        world = self._area.world
        for table in (each for each in world.tables.all if each.count):
            fields = [(s, f) for s in table.schemas for f in s.fields if f.asset and f.options.saved]
            order = np.argsort(table.ids) if fields else None
            for schema, field in fields:
                numbers, rows = np.unique(table.expose(field)[order], return_index=True)
                for number, entity in zip(numbers.tolist(), table.ids[order][rows].tolist(), strict=True):
                    yield world.assets.entry(number), entity, schema, field

    def _items(self, number: int, items: Any) -> list[Any]:
        written = list(items)
        for at, each in enumerate(written):
            if type(each) not in ATOMS:
                self._place = number, f"[{at}]"
                written[at] = self.value(each)
        return written

    def _pairs(self, number: int, mapping: Any) -> list[Any]:
        written = []
        for key, each in mapping.items():
            self._place = number, f"[{key!r:.40}]" if type(key) in ATOMS else "[...]"
            written.append([self.value(key), self.value(each)])
        return written

    def _attributes(self, number: int, attributes: dict[str, Any]) -> dict[str, Any]:
        written = dict(sorted(attributes.items()))
        for name, each in written.items():
            if type(each) not in ATOMS:
                self._place = number, f".{name}"
                written[name] = self.value(each)
        return written

    def _contents(self, number: int, thing: Any) -> list[Any]:
        """Its kind, what is needed to make an empty one, and what goes into that."""
        kind, self._place = type(thing), (number, "")
        if kind not in self._layouts:
            is_plain = classes.is_attributes_alone(kind)
            self._layouts[kind] = (classes.slots_of(kind), classes.unsaved_of(kind)) if is_plain else None
        if (layout := self._layouts[kind]) is not None:
            attributes = classes.attributes_of(thing, layout[0])
            for name in layout[1] | self._area._set_up if thing is self._area.state else layout[1]:
                attributes.pop(name, None)
            return ["instance", self.class_number(kind), self._attributes(number, attributes)]
        if kind is list:
            return ["list", None, self._items(number, thing)]
        if kind is set:
            return ["set", None, sorted(self._items(number, thing), key=repr)]
        if kind is collections.deque:
            return ["deque", thing.maxlen, self._items(number, thing)]
        if kind is collections.defaultdict:
            return ["defaultdict", self.value(thing.default_factory), self._pairs(number, thing)]
        if kind is types.SimpleNamespace:
            return [kind.__name__, None, self._attributes(number, vars(thing))]
        if BOXES.get(kind.__name__) is kind:
            return [kind.__name__, None, self._pairs(number, thing)]
        if isinstance(thing, Asset):
            state = thing.save_state() if hasattr(thing, "save_state") else None
            return ["asset", self.class_number(kind), [self._attributes(number, asset_fields(thing)), state]]
        if classes.is_constructed(kind) and (id(thing) in self._plugins or not hasattr(kind, "install")):
            arguments, rest = classes.construction_of(thing)
            contents = [self.value(rest), self._attributes(number, arguments)]
            return ["constructed", self.class_number(kind), contents]
        return self._whole(thing)

    def _whole(self, thing: Any) -> list[Any]:
        """Those that hold nothing of the game's."""
        kind = type(thing)
        if kind is np.ndarray and thing.dtype.kind in "biuf":
            return ["array", thing, None]
        if kind is bytearray:
            return ["bytearray", np.frombuffer(bytes(thing), np.uint8), None]
        if kind is random.Random:
            version, words, gauss = thing.getstate()
            return ["random", [version, np.array(words, np.uint32), gauss], None]
        if isinstance(thing, np.random.Generator):
            return ["generator", encode(thing.bit_generator.state), None]
        if isinstance(thing, Mask) and classes.is_engines(kind):
            return ["mask", _shapes_of(thing), None]
        raise NotPlainData(
            f"an array of {thing.dtype}" if kind is np.ndarray else f"an object of class {kind.__name__}"
        )


def _shapes_of(mask: Mask) -> list[Any]:
    if isinstance(mask, GroupMask):
        return ["group", *map(_shapes_of, mask.masks)]
    if isinstance(mask, SphereMask):
        return ["sphere", mask._own["radius"], list(mask._own["offset"])]
    if isinstance(mask, BoxMask):
        return ["box", list(mask._own["half_extents"]), list(mask._own["offset"])]
    return ["empty"]
