"""An area's objects that have no state, and the things that objects are made of."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs import checks, component
from serried.game.objects import Object, id_in
from serried.game.vectors import in_space
from serried.render.components import Visual
from serried.render.geometry import Geometry
from serried.render.sprites import Sprite
from serried.render.texture import Picture
from serried.systems.transform.components import Transform

if TYPE_CHECKING:
    from serried.game.area import Area


@component
class Scenery:
    """Marks what was added to an area's `scene`."""


def _as_component(thing: Any) -> Any:
    if isinstance(thing, Geometry | str):
        return Visual(thing)
    return Sprite(thing) if isinstance(thing, Picture) else thing


def as_components(things: Iterable[Any], **place: Any) -> list[Any]:
    """A geometry or its name stands for a `Visual`, and a picture for a `Sprite`. One is a `Transform`."""
    parts = [_as_component(each) for each in things if each is not Transform]
    own = next((each for each in parts if isinstance(each, Transform)), Transform())
    given = {name: each for name, each in place.items() if each is not None}
    return [Transform(**vars(own) | given), *(each for each in parts if each is not own)]


class Scene:
    """An area's objects that have no state: floors, walls, lights."""

    def __init__(self, area: Area) -> None:
        self._area = area

    def __repr__(self) -> str:
        return f"<scene of {len(self):,} objects>"

    def add(self, *things: Any, position: Any = None, rotation: Any = None, scale: Any = None) -> Object:
        """An object of components, a model or a picture, at a `position`, `rotation` and `scale`."""
        parts = as_components(
            things, position=in_space(position), rotation=rotation, scale=in_space(scale, 1.0)
        )
        return Object(self._area, self._area.world.spawn(Scenery, *parts))

    def remove(self, thing: Object) -> None:
        """Destroy an object."""
        id_in(self._area, checks.instance("what is removed", thing, Object))
        thing.destroy()

    def __contains__(self, thing: Object) -> bool:
        is_here = isinstance(thing, Object) and thing.area is self._area
        return is_here and not thing.is_destroyed and Scenery in thing.components

    def __iter__(self) -> Iterator[Object]:
        return (Object(self._area, each) for each in np.sort(self._area.world.query(Scenery).ids()).tolist())

    def __len__(self) -> int:
        return self._area.world.query(Scenery).count()
