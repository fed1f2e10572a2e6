"""How a callback sees an entity. On a plain world that is its id, and in a `Game` an `Entity`."""

from __future__ import annotations

from types import MemberDescriptorType
from typing import Any, NamedTuple

from serried.ecs import World, entity_name
from serried.ecs.errors import InvalidState, SerriedError


class Handles:
    """These are for a plain world."""

    is_plain = True  # Else their maker ends an entity's callbacks when it goes, and updates its machine.

    def __init__(self, world: World) -> None:
        self.world = world

    @staticmethod
    def of(plugin: Any, world: World) -> Handles:
        """For a plugin that is being installed."""
        if hasattr(plugin, "_handles"):
            raise InvalidState(f"this {plugin!r} is installed already; make another for each world")
        return world.resource(ChosenHandles).handles if world.has_resource(ChosenHandles) else Handles(world)

    @staticmethod
    def installed(plugin: Any) -> Handles:
        if not hasattr(plugin, "_handles"):
            raise InvalidState(f"this {plugin!r} is not installed yet: call world.install() with it")
        return plugin._handles

    def handle(self, entity: int) -> Any:
        """The entity may be waiting for its row."""
        return entity if self.world.tables.is_reserved(entity) else self.world.tables.one(entity)

    def remembered(self, entity: int) -> Any:
        """The same, for one that may have gone."""
        return entity

    def introduce(self, target: object, name: str, handle: Any) -> None:
        introduce(target, **{name: handle}, world=self.world)

    def has_started(self, handle: Any) -> bool:
        return True

    def is_leaving(self, handle: Any) -> bool:
        return not (self.world.is_alive(handle) or self.world.tables.is_reserved(handle))

    def call(self, handle: Any, target: object, method: str, *arguments: Any) -> None:
        try:
            getattr(target, method)(*arguments)
        except Exception as error:
            blame(error, target, method, handle, self.world.step_count)
            raise


class ChosenHandles(NamedTuple):
    """A resource, for a world whose callbacks are to see something other than ids."""

    handles: Handles


def introduce(state: object, **attributes: Any) -> None:
    """A state may have taken one of these names for something of its own. A slot or a None is free."""
    for name, value in attributes.items():
        declared = getattr(type(state), name, None)
        if declared is None or isinstance(declared, MemberDescriptorType):
            held = getattr(state, name, None)
            if held is None or isinstance(held, type(value)):
                object.__setattr__(state, name, value)


def blame(error: Exception, state: object, method: str, entity: int | None, tick: int) -> None:
    """The exception keeps its class and its traceback."""
    owner = "the area" if entity is None else f"entity {entity_name(entity)}"
    where = f"{type(state).__name__}.{method} of {owner}, tick {tick}"
    if isinstance(error, SerriedError):
        error.args = (f"{where}: {error}",)
    else:
        error.add_note(f"in {where}")
