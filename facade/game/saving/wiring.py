"""The code that a game has attached to an area's world: plugins, systems, subscribers, hooks and resources.

A load runs no `on_create`, so a saved game lists what that attached, and attaches it again.
"""

from __future__ import annotations

import contextlib
import inspect
import typing
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import numpy as np

from serried.ecs import AnyOf, Inbox, Options, System, With, Without, World, entity_name
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue
from serried.ecs.plugin import NotPlainData, Schedule, decode, encode
from serried.game.saving import classes
from serried.levels.behaviour import add_behaviours
from serried.render.schedule import FrameSchedule, added_to_frames
from serried.systems.physics import Physics

if TYPE_CHECKING:
    from serried.game.area import Area
    from serried.game.saving.value_reader import ValueReader
    from serried.game.saving.value_writer import ValueWriter

T = TypeVar("T")
_FILTERS: dict[str, Any] = {"With": With, "Without": Without, "AnyOf": AnyOf}
_ADVICE = (
    "Use a method of a state or a function at the top level of a module, or attach it in the area's "
    "on_setup, which runs before a load too."
)


class Wiring:
    """What has been attached to one world."""

    def __init__(self, world: World) -> None:
        self.of = world
        self.attached: list[tuple[str, Any, Any]] = []  # In order: a kind, the thing, and how it was given.
        self.standing = weakref.WeakSet[Any]()  # Those of `_unlisted` that a load makes anyway.
        self.unnoted = 0
        self.reattached: list[Any] = []  # During `on_load`, what it need not attach again.

    @contextlib.contextmanager
    def as_in_any_load(self) -> Iterator[None]:
        """Around code that runs before a load too, so that what it attaches need not be saved."""
        before = None if self.unnoted else self._unlisted()
        self.unnoted += 1
        try:
            yield
        finally:
            self.unnoted -= 1
            if before is not None:
                self.standing.update(self._unlisted() - before)

    def _unlisted(self) -> set[Any]:
        """What is not noted in `attached`: the listeners, and the systems of frames."""
        return {*(each[0] for each in Schedule.listeners(self.of)), *added_to_frames(self.of)}

    def note(self, kind: str, thing: Any = None, how: Any = None) -> None:
        if not self.unnoted:
            self.attached.append((kind, thing, how))

    def again(self, *call: Any) -> Any:
        """What a load has already made for this call, if anything."""
        found = next((each for each in self.reattached if each[1:] == call), None)
        if found is not None:
            self.reattached.remove(found)
        return found and found[0]

    def listeners(self) -> list[tuple[Any, str, type, Any, int | None]]:
        """The game's own."""
        return [
            each
            for each in Schedule.listeners(self.of)
            if each[0] not in self.standing
            and not (inspect.isfunction(each[3]) and classes.is_engines(each[3]))
            if not (inspect.ismethod(each[3]) and classes.is_engines(type(each[3].__self__)))
        ]


class AreaWorld(World):
    """A world that notes what is attached to it."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed)
        self.wiring = Wiring(self)

    def install(self, plugin: Any) -> None:
        if self.wiring.again("plugin", _kind_of(plugin)) is None:
            settings = None if self.wiring.unnoted else _settings_of(plugin)
            with self.wiring.as_in_any_load():
                super().install(plugin)
            self.wiring.note("plugin", plugin, settings)

    def add_system(self, function: Callable[..., Any], **options: Unpack[Options]) -> System:
        if (system := self.wiring.again("system", function, options.get("name"))) is None:
            self.wiring.note("system", system := super().add_system(function, **options), options)
        return system

    def remove_system(self, system: Any) -> None:
        before, wiring = list(Schedule.unordered(self)), self.wiring
        super().remove_system(system)
        gone = {each for each in before if not self.has_system(each)}
        own = {each[1] for each in wiring.attached if each[0] == "system"}
        wiring.attached = [each for each in wiring.attached if each[0] != "system" or each[1] not in gone]
        for name in sorted(each.name for each in gone - own):
            wiring.note("removed", name)

    def set_resource(self, value: object) -> None:
        super().set_resource(value)
        if not hasattr(value, "__schema__") and classes.is_programs(type(value)):
            self.wiring.attached = [
                e for e in self.wiring.attached if e[0] != "resource" or type(e[1]) is not type(value)
            ]
            self.wiring.note("resource", value)

    def subscribe(
        self,
        message_type: type[T],
        callback: Callable[[T], object] | None = None,
        *,
        entity: int | None = None,
    ) -> Inbox[T]:
        made = self.wiring.again("subscribe", message_type, callback, entity)
        return super().subscribe(message_type, callback, entity=entity) if made is None else made

    def on_add(self, component_type: type, callback: Any) -> Any:
        return self.wiring.again("on_add", component_type, callback, None) or super().on_add(
            component_type, callback
        )

    def on_remove(self, component_type: type, callback: Any) -> Any:
        made = self.wiring.again("on_remove", component_type, callback, None)
        return made or super().on_remove(component_type, callback)


def _kind_of(plugin: Any) -> Any:
    return plugin if inspect.isfunction(plugin) else type(plugin)


def _settings_of(plugin: Any) -> Any:
    """How to make it again, as it was before it was installed; None if that is not known."""
    cls = type(plugin)
    if classes.is_plugin_function(plugin):
        return ["function"]
    if classes.is_constructed(cls):
        return ["constructed"]
    if _is_made_afresh(cls):
        return ["new"]
    try:
        return ["attributes", encode(vars(plugin))] if _is_programs_plugin(cls) else None
    except (NotPlainData, TypeError):
        return None


def _is_programs_plugin(cls: type) -> bool:
    """A file may give attributes to no other, since some of the engine's hold paths and devices."""
    return hasattr(cls, "install") and classes.is_attributes_alone(cls)


def _is_made_afresh(cls: type) -> bool:
    """The settings of physics are a resource, and so are saved."""
    is_plugin = hasattr(cls, "install") and (classes.is_engines(cls) or classes.is_attributes_alone(cls))
    return is_plugin and (cls is Physics or not inspect.signature(cls).parameters)


def _data_of(plugin: Any) -> dict[str, Any]:
    """The plain attributes of one of the game's own. Installing it again makes the rest, such as queries."""
    found: dict[str, Any] = {}
    if classes.is_attributes_alone(cls := type(plugin)) and not hasattr(cls, "save_state"):
        for name in sorted(getattr(plugin, "__dict__", {}).keys() - classes.unsaved_of(cls)):
            with contextlib.suppress(NotPlainData):
                found[name] = encode(vars(plugin)[name])
    return found


def _give_data(plugin: Any, data: dict[str, Any]) -> None:
    """In place where that can be, since its `install` may have handed a container to a system."""
    for name, stored in data.items():
        fresh, saved = vars(plugin).get(name), decode(stored, [])
        if type(fresh) is not type(saved):
            vars(plugin)[name] = saved
        elif isinstance(fresh, list | dict | set):
            fresh.clear()
            (fresh.extend if isinstance(fresh, list) else fresh.update)(saved)
        elif isinstance(fresh, np.ndarray) and fresh.flags.writeable and fresh.shape == saved.shape:
            fresh[...] = saved
        else:
            vars(plugin)[name] = saved


def _label(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__))


class WiringWriter:
    """What cannot be written is refused, unless an `on_load` may see to it, which a load then checks."""

    def __init__(self, area: Area, values: ValueWriter) -> None:
        self._area, self._world, self._values = area, area._world, values
        self._attached, self._listeners = self._world.wiring.attached, self._world.wiring.listeners()
        wired = [each[1] for each in self._attached] + [each[0] for each in self._listeners]
        for number, each in enumerate(wired):
            if (
                isinstance(each, System)
                or number >= len(self._attached)
                or self._attached[number][0] == "plugin"
            ):
                values.stand_for(each, ["wired", number])

    def written(self) -> list[Any]:
        frames, standing = added_to_frames(self._world).items(), self._world.wiring.standing
        return [
            *(self._attachment(*each) for each in self._attached),
            *(self._listener(*each[1:]) for each in self._listeners),
            *(self._attachment("frame system", *each) for each in frames if each[0] not in standing),
            ["enabled", {each.name: bool(each.enabled) for each in Schedule.unordered(self._world)}],
        ]

    def _left(self, description: str, kind: str, name: str, entity: int | None = None) -> list[Any]:
        owner = self._area._roster.known.get(entity or 0)
        states = [self._area.state, *([owner.state] if owner else [])]
        if not any(classes.is_programs(each.on_load) for each in states):
            raise InvalidType(f"{description} cannot be saved. {_ADVICE}")
        return ["left", kind, name, description]

    def _attachment(self, kind: str, thing: Any, how: Any) -> list[Any]:
        if kind == "engine":
            return [kind]
        if kind == "removed":
            return [kind, thing]
        if kind == "resource":
            return [kind, self._values.root(f"the resource {type(thing).__name__}", thing)]
        if kind == "plugin":
            name = _label(_kind_of(thing))
            if how is None:
                return self._left(f"the plugin {name}", kind, name)
            if how == ["function"]:
                return [kind, ["function", thing.__module__, thing.__name__]]
            if how == ["constructed"]:
                return [kind, self._values.plugin(f"the plugin {name}", thing)]
            data = _data_of(thing)
            return [kind, self._values.class_number(type(thing)), how, *([data] if data else [])]
        if (behaviour := getattr(thing.function, "__behaviour__", None)) is not None:
            return ["behaviour", self._values.class_number(behaviour), thing.name, thing.enabled]
        try:
            options = {name: self._option(each) for name, each in sorted(how.items())}
            return [kind, self._option(thing.function), options, thing.enabled]
        except NotPlainData:
            return self._left(f"the system '{thing.name}'", kind, thing.name)

    def _option(self, given: Any) -> Any:
        if isinstance(given, System):
            return given.name
        if isinstance(given, tuple | list):
            return ["several", *map(self._option, given)]
        if (origin := typing.get_origin(given)) in _FILTERS.values():
            return ["filter", origin.__name__, *map(self._values.class_number, typing.get_args(given))]
        if inspect.isfunction(given):
            if classes.system_named(given.__module__, given.__name__) is not given:
                raise NotPlainData
            return ["function", given.__module__, given.__name__]
        if origin is not None or not (self._is_method(given) or isinstance(given, int | float | str | None)):
            raise NotPlainData
        return self._values.root(
            f"the system {_label(given)}", int(given) if isinstance(given, int) else given
        )

    @staticmethod
    def _is_method(given: Any) -> bool:
        given = getattr(given, "func", given)  # Of a partial.
        return inspect.ismethod(given) and classes.method_named(given.__self__, given.__name__) == given

    def _listener(self, kind: str, cls: type, callback: Any, entity: int | None) -> list[Any]:
        whose = "" if entity is None else f" of entity {entity_name(entity)}"
        role = "subscriber to" if kind == "subscribe" else f"{kind} hook of"
        description = f"the {role} {cls.__name__}{whose}"
        if not (callback is None or self._is_method(callback) or classes.is_top_level(callback)):
            return self._left(f"{description}, {_label(callback)},", kind, cls.__name__, entity)
        return [kind, self._values.class_number(cls), self._values.root(description, callback), entity]


class WiringReader:
    def __init__(self, area: Area, values: ValueReader, stored: list[Any]) -> None:
        self._area, self._world, self._values, self._stored = area, area._world, values, stored
        self._made: list[Any] = []
        self._for_frames: list[tuple[Any, dict[str, Any], bool]] = []
        values.wired = [None] * len(stored)

    def attach_before_tables(self) -> None:
        """Plugins and systems have state in the world's save."""
        world, values = self._world, self._values
        for number, stored in enumerate(self._stored):
            match stored:
                case ["engine"]:
                    self._area._finish_setting_up()
                case ["resource", value]:
                    if not classes.is_programs(type(resource := values.value(value))):
                        raise InvalidValue(f"a {type(resource).__name__} is not a resource")
                    world.set_resource(resource)
                case ["plugin", cls, how, *data]:
                    self._install(number, plugin := self._plugin(values.classes[cls], *how))
                    if data and classes.is_attributes_alone(type(plugin)):
                        _give_data(plugin, *data)
                case ["plugin", value]:
                    plugin = values.value(value)
                    if not (classes.is_plugin_function(plugin) or classes.is_constructed(type(plugin))):
                        raise InvalidValue(f"{_label(plugin)} is not a plugin")
                    self._install(number, plugin)
                case ["behaviour", cls, name, enabled]:
                    add_behaviours(world, values.classes[cls])
                    if world.has_system(name):  # Its class may have lost the method since.
                        values.wired[number] = system = world.systems[name]
                        system.enabled = bool(enabled)
                case ["system", function, options, enabled]:
                    function, options = self._system(function, options)
                    values.wired[number] = system = world.add_system(function, **options)
                    system.enabled = bool(enabled)
                    self._made.append((system, "system", function, options.get("name")))
                case ["frame system", function, options, enabled]:
                    self._for_frames.append((*self._system(function, options), bool(enabled)))
                case ["removed", str(name)]:
                    if world.has_system(name):
                        world.remove_system(name)
                case ["enabled", dict(by_name)]:
                    for each in Schedule.unordered(world):
                        each.enabled = bool(by_name.get(each.name, each.enabled))
                case ["left", str(), str(), str()] | ["subscribe" | "on_add" | "on_remove", _, _, _]:
                    pass
                case _:
                    raise InvalidValue(f"{stored!r:.60} is nothing that a world has")

    def _install(self, number: int, plugin: Any) -> None:
        self._values.wired[number] = plugin
        if not self._world.has_plugin(_kind_of(plugin)):
            self._world.install(plugin)
            self._made.append((plugin, "plugin", _kind_of(plugin)))

    @staticmethod
    def _plugin(cls: Any, how: str, attributes: Any = None) -> Any:
        if not (_is_programs_plugin(cls) or (how == "new" and _is_made_afresh(cls))):
            raise InvalidValue(f"{cls.__name__} is not a plugin that a saved game can make")
        if how == "new":
            return cls()
        vars(plugin := object.__new__(cls)).update(decode(attributes, []))
        return plugin

    def _system(self, function: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return self._option(function), {name: self._option(each) for name, each in options.items()}

    def _option(self, stored: Any) -> Any:
        match stored:
            case ["several", *items]:
                return tuple(map(self._option, items))
            case ["filter", name, *numbers]:
                return _FILTERS[name][tuple(self._values.classes[each] for each in numbers)]
            case ["function", module, name]:
                return self._values.function(classes.system_named, module, name)
            case ["method", ["wired", number], name]:
                return classes.method_named(self._values.wired[number], name)
        return self._values.value(stored)

    def attach_listeners(self) -> None:
        world = self._world
        for number, (kind, *parts) in enumerate(self._stored):
            if kind in ("subscribe", "on_add", "on_remove"):
                cls, callback, entity = self._values.classes[parts[0]], self._values.value(parts[1]), parts[2]
                if entity is not None and not world.is_alive(entity):
                    continue
                more = {"entity": entity} if kind == "subscribe" else {}
                self._values.wired[number] = made = getattr(world, kind)(cls, callback, **more)
                self._made.append((made, kind, cls, callback, entity))

    @contextlib.contextmanager
    def allowing_repeats(self, source: str) -> Iterator[None]:
        """Around the calls to `on_load`, which may share their code with `on_create`."""
        world = self._world
        world.wiring.reattached, earlier = self._made, {each[0] for each in world.wiring.listeners()}
        try:
            yield
        finally:
            world.wiring.reattached = []
        again = [each.function for each in added_to_frames(world)]
        for function, options, enabled in (each for each in self._for_frames if each[0] not in again):
            FrameSchedule.of(world).add_system(function, **options).enabled = enabled
        present = {("system", name) for name in world.systems}
        present |= {("frame system", each.name) for each in added_to_frames(world)}
        present |= {
            (each[1], each[2].__name__) for each in world.wiring.listeners() if each[0] not in earlier
        }
        plugins = (each[1] for each in world.wiring.attached if each[0] == "plugin")
        present |= {("plugin", _label(_kind_of(each))) for each in plugins}
        left = (each[1:] for each in self._stored if each[0] == "left")
        if lost := [description for kind, name, description in left if (kind, name) not in present]:
            raise InvalidState(
                f"{source} has been loaded without {' and '.join(lost)} which no save holds and no on_load "
                f"has attached again. {_ADVICE}"
            )
