"""One entity's row, by the classes of its components."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from serried.game.objects import Object

T = TypeVar("T")


class Components:
    """One entity's, by class."""

    __slots__ = ("_id", "_owner", "_world")

    def __init__(self, owner: Object) -> None:
        self._owner, self._world, self._id = owner, owner.area.world, owner.id

    def __getitem__(self, component_type: type[T]) -> T:
        """A live reference."""
        return self._world.get(self._id, component_type)

    def __contains__(self, component_type: type) -> bool:
        return bool(self._world.has(self._id, component_type))

    def __iter__(self) -> Iterator[type]:
        return iter(self._world.components(self._id))

    def get(self, component_type: type[T]) -> T | None:
        """The live component, or None."""
        return self._world.get(self._id, component_type) if component_type in self else None

    def add(self, *components: Any) -> None:
        """Add components, or replace those that it has."""
        self._owner._before_changing(components)
        self._world.add(self._id, *components)

    def remove(self, *component_types: type) -> None:
        """Take components off, given their classes."""
        self._owner._before_changing(component_types)
        self._world.remove(self._id, *component_types)

    def _set(self, component_type: type, name: str, value: Any) -> None:
        if self._world.is_alive(self._id) and component_type in self:  # A new one may await its row.
            setattr(self[component_type], name, value)
        else:
            self.add(component_type(**{name: value}))

    def _set_tag(self, is_wanted: bool, tag: Any) -> None:
        if bool(is_wanted) != (tag in self):
            (self.add if is_wanted else self.remove)(tag)
