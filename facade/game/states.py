"""The classes that a game's own classes extend. Every method is optional."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from serried.ecs.errors import InvalidType
from serried.render.overlay.graphics import Graphics

if TYPE_CHECKING:
    from serried.game.area import Area
    from serried.game.entity import Entity
    from serried.game.game import Game


class AreaState:
    """What happens in an area. `area` and `game` are set before `on_create`."""

    area: Area
    game: Game

    def on_setup(self, area: Area) -> None:
        """Called before `on_create`, and before a saved game is loaded, for code and assets that it needs."""

    def on_create(self, area: Area) -> None:
        """Called once, at the start of the tick in which the area is entered."""

    def on_load(self) -> None:
        """Called in place of `on_create` when a saved game has been loaded, before any entity's is."""

    def on_paused_step(self) -> None:
        """Called in place of `on_step` while the game is paused."""

    def on_timer(self, index: int) -> None:
        """Called when the area's timer of this index fires."""

    def on_step(self) -> None:
        """Called in each tick, before any entity is."""

    def on_draw(self, graphics: Graphics) -> None:
        """Called once a frame, to draw on the overlay after the entities have."""

    def on_destroy(self) -> None:
        """The game is leaving the area, whose entities have had their own `on_destroy`."""


class EntityState:
    """What an entity does. `entity`, `area` and `game` are set before `on_create`."""

    tags: Collection[str] = ()  # Read when the entity starts. Later, assign to `Entity.tags`.
    entity: Entity
    area: Area
    game: Game

    def on_create(self, entity: Entity) -> None:
        """Called once, when the entity starts."""

    def on_load(self) -> None:
        """Called in place of `on_create` when a saved game has been loaded, if the entity had started."""

    def on_paused_step(self) -> None:
        """Called in place of `on_step` while the game is paused."""

    def on_timer(self, index: int) -> None:
        """Called when the entity's timer of this index fires."""

    def on_step(self) -> None:
        """Called in each tick. An entity that leaves it out costs no Python."""

    def on_draw(self, graphics: Graphics) -> None:
        """Called once a frame, to draw on the overlay."""

    def on_destroy(self) -> None:
        """Called exactly once if the entity started, however it goes."""


class State:
    """One state of an entity's `machine`. `entity`, `area` and `game` are set before `enter`."""

    entity: Entity
    area: Area
    game: Game

    def enter(self) -> None:
        """Called when the machine swaps to this state."""

    def update(self) -> None:
        """In each tick, after the entity's `on_step`."""

    def draw(self, graphics: Graphics) -> None:
        """In the entity's frame: x runs along `forward`, and y along `right`."""

    def exit(self) -> None:
        """Called when the machine swaps away from it, or the entity is destroyed."""


def require(call: str, state: Any, base: type) -> None:
    if not isinstance(state, base):
        is_class = isinstance(state, type) and issubclass(state, base)
        hint = f"; call the class, as in {state.__name__}()" if is_class else ""
        raise InvalidType(f"{call} takes an instance of sr.{base.__name__}, not {state!r:.60}{hint}")


def as_tags(tags: Any) -> frozenset[str]:
    try:
        return frozenset([tags] if isinstance(tags, str) else tags or ())
    except TypeError:
        raise InvalidType(f"`tags` takes a name or several, not {tags!r:.60}") from None


def overrides(state: EntityState, method: str) -> bool:
    return getattr(getattr(state, method), "__func__", None) is not getattr(EntityState, method)
