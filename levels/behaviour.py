"""Components with methods that are called for each entity. Underneath they are columns and systems."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

import numpy as np

from serried.ecs import NEVER, NO_ENTITY, Inbox, Stage, Time, World, checks, component, entity_name
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue, SerriedError
from serried.ecs.plugin import Schema, owner_of, schema_of

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_RESERVED = "entity", "world", "enabled", "update", "sibling"


def receives(*message_types: type) -> Callable[[F], F]:
    """Mark a method of a `Behaviour` to be called with each such message to its entity, or to everyone."""
    schemas = tuple(schema_of(each, "message") for each in message_types)
    if not schemas:
        raise InvalidType("name the messages, as in @sr.receives(Damage)")

    def mark(method: F) -> F:
        vars(method)["__receives__"] = (*getattr(method, "__receives__", ()), *schemas)
        return method

    return mark


@dataclass_transform()
class Behaviour:
    """A subclass is a component. In its methods `self` is one entity's live reference.

    Lower `priority` goes first. `rate` is "frame" for an `update` in each step, "never", or the seconds of a
    fixed step. Other options are those of `@sr.component`.
    """

    __schedule__: ClassVar[tuple[float, Any]] = 0, "frame"

    def __init_subclass__(
        cls,
        priority: float | None = None,
        rate: Literal["frame", "never"] | float | None = None,
        **options: Any,
    ) -> None:
        priority = cls.__schedule__[0] if priority is None else priority
        rate = cls.__schedule__[1] if rate is None else rate
        if isinstance(rate, str):
            checks.choice(f"the rate of {cls.__name__}, unless it is in seconds,", rate, ("frame", "never"))
        elif isinstance(rate, bool) or not (isinstance(rate, int | float) and 0 < rate < math.inf):
            raise InvalidValue(f"the rate of {cls.__name__} is 'frame', 'never' or seconds, not {rate!r:.60}")
        cls.__schedule__ = checks.number(f"the priority of {cls.__name__}", priority), rate
        for name in vars(cls).get("__annotations__", {}).keys() & _RESERVED:
            raise InvalidType(f"{cls.__name__}.{name}: a behaviour has that already; choose another name")
        inherited = getattr(getattr(cls, "__schema__", None), "requires", ())
        options.setdefault("requires", tuple(each.cls for each in inherited))
        component(**options)(cls)

    @property
    def entity(self) -> int:
        """The id of the entity that has it."""
        return owner_of(_live(self))[1]

    @property
    def world(self) -> World:
        """The world that its entity is in."""
        return owner_of(_live(self))[0]

    @property
    def enabled(self) -> bool:
        """While it is off, the component gets no updates and no messages."""
        return self.world.is_enabled(self.entity, _live(self).__schema__.cls)

    @enabled.setter
    def enabled(self, on: bool) -> None:
        (self.world.enable if on else self.world.disable)(self.entity, _live(self).__schema__.cls)

    def sibling(self, component_type: type[T]) -> T:
        """Another component of the same entity. For another entity's, use `self.world.get`."""
        return self.world.get(self.entity, component_type)

    def update(self, dt: float) -> None:
        """Called at the class's rate, with the seconds that the call covers."""


def _live(behaviour: Any) -> Any:
    if isinstance(behaviour, Behaviour):
        name = type(behaviour).__name__
        raise InvalidState(f"this {name} is not one entity's; fetch that with world.get(entity, {name})")
    return behaviour


def add_behaviours(world: World, *classes: type[Behaviour]) -> None:
    """Add the systems that call these classes, if they are not there. Levels and prefabs do it unasked.

    Messages are handed out in stage `PRE_UPDATE`, and updates are in `UPDATE`.
    """
    for cls in classes:
        if not (isinstance(cls, type) and issubclass(cls, Behaviour) and cls is not Behaviour):
            raise InvalidType(f"expected a subclass of sr.Behaviour, not {cls!r:.80}")
    for cls in classes:
        schema, (priority, rate) = schema_of(cls), cls.__schedule__
        world.register(cls)
        if cls.update is not Behaviour.update and not world.has_system(name := f"{schema.name}.update"):
            every, period = NEVER if rate == "never" else 1, None if isinstance(rate, str) else rate
            world.add_system(_updater(schema), name=name, priority=priority, every=every, period=period)
        for method, member in schema.members.items():
            for message in getattr(member, "__receives__", ()):
                if not world.has_system(name := f"{schema.name}.{method}({message.name})"):
                    system = _receiver(schema, method, message)
                    world.add_system(system, name=name, priority=priority, stage=Stage.PRE_UPDATE)


def _call_each(world: World, schema: Schema, ids: list[int], method: str, argument: Any) -> None:
    """An earlier call may have despawned an entity, or removed or disabled its component."""
    cls, tables, function = schema.cls, world.tables, getattr(schema.cls, method)
    for entity in ids:
        if (table := tables.of(entity)) is None or cls not in table.by_class:
            continue
        if schema in tables.disabled and not world.is_enabled(entity, cls):
            continue
        try:
            function(world.get(entity, cls), argument)
        except SerriedError as error:
            error.args = (f"entity {entity_name(entity)}: {error}",)
            raise
        except Exception as error:
            error.add_note(f"on entity {entity_name(entity)}")
            raise


def _everyone(world: World, schema: Schema) -> list[int]:
    """By index, which unlike the order of rows does not change when other entities come and go."""
    ids = world.query(schema.cls).ids()
    return ids[np.argsort(ids.astype(np.uint32))].tolist()


def _updater(schema: Schema) -> Callable[..., None]:
    def update(world: World, time: Time) -> None:
        _call_each(world, schema, _everyone(world, schema), "update", time.dt)

    vars(update)["__behaviour__"] = schema.cls  # For a saved game to add it again.
    return update


def _receiver(schema: Schema, method: str, message: Schema) -> Callable[..., None]:
    def receive(world: World, inbox: Any) -> None:
        wanted = world.is_alive(to := inbox.to)
        wanted[wanted] = world.has(to[wanted], schema.cls)
        for each in inbox.one_by_one(wanted | (to == NO_ENTITY)):
            _call_each(
                world, schema, _everyone(world, schema) if each.to == NO_ENTITY else [each.to], method, each
            )

    receive.__annotations__ = {"world": World, "inbox": Inbox[message.cls]}  # type: ignore[name-defined]
    vars(receive)["__behaviour__"] = schema.cls
    return receive
