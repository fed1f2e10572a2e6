"""The masks of one shape."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import SerriedError
from serried.game.masks.base import Mask, as_half_extents
from serried.game.masks.bounds import extent_of
from serried.game.objects import Object
from serried.game.vectors import as_triple, writing_back
from serried.kernels.maths import inverse, normalize, rotate
from serried.kernels.vectors import Vec3, Vector
from serried.systems.collision import Box, Sphere
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.proxies import BOX, SPHERE
from serried.systems.collision.queries.chosen import ChosenShape
from serried.systems.collision.world import CollisionWorld
from serried.systems.transform.propagation import world_transform


class ShapeMask(Mask):
    """Off an entity it holds the fields of its component itself."""

    _kind: ClassVar[Any]
    _size: ClassVar[str]  # The name of that field.
    _own: dict[str, Any]
    _owner: Any = None  # The entity that it follows: its holder, or that one's parent.
    _held: tuple[ChosenShape, ...] = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._get(self._size)}, offset={self._get('offset')})"

    def _get(self, name: str) -> Any:
        if self._holder is None:
            return self._own[name]
        value = getattr(self._holder.components[self._kind], name)
        return tuple(value) if isinstance(value, Vector) else value

    def _set(self, name: str, value: Any) -> None:
        self._own[name] = value
        if self._holder is not None:
            setattr(self._holder.components[self._kind], name, value)
            self._owner._reshaped()

    def _parts(self) -> Sequence[ChosenShape]:
        if self._is_current():
            return self._held
        offset, size = self._get("offset"), self._get(self._size)  # These say why, if its shape has gone.
        return self._held or (ChosenShape.loose(offset, **{"half" if self._kind is Box else "radius": size}),)

    def _reach(self, scale: Any) -> float:
        return float(np.max(np.abs(scale) * self._get(self._size)))

    @property
    def offset(self) -> Vec3:
        """In its entity's frame."""
        return writing_back(self, "offset", self._get("offset"))

    @offset.setter
    def offset(self, offset: Any) -> None:
        self._set("offset", as_triple("offset", offset, -MAX_SIZE, MAX_SIZE))

    def _place_at(self, centre: Any, is_in_world: bool) -> Any:
        """Returns the scale that applies to its size."""
        if self._holder is None or not is_in_world:
            self.offset = centre
            return np.ones(3)
        pose = world_transform(self._owner.area.world, self._owner.id)
        scale = np.where(pose.scale == 0, 1, pose.scale)
        self.offset = rotate(inverse(normalize(pose.rotation)), centre - pose.position) / scale
        return np.abs(scale)

    def _attach(self, owner: Object, holder: Object) -> None:
        holder.components.add(self._kind(**self._own))
        super()._attach(owner, holder)

    def _bind(self, owner: Object, holder: Object) -> None:
        super()._bind(owner, holder)
        collision, code = CollisionWorld.of(holder.area.world), BOX if self._kind is Box else SPHERE
        self._owner, self._held = owner, (ChosenShape.held(collision, holder.id, code),)

    def _recall(self) -> None:
        super()._recall()
        with contextlib.suppress(SerriedError):
            self._own |= {name: self._get(name) for name in ("offset", self._size)}

    def _separate(self) -> None:
        self._own = dict(self._own)

    def _unbind(self) -> None:
        super()._unbind()
        self._owner, self._held = None, ()


class SphereMask(ShapeMask):
    """A ball, or in 2D a circle.

    >>> sr.SphereMask(1).intersect_ray((5, 0, 0), (-1, 0, 0))
    Vec3(1.0, 0.0, 0.0)
    """

    _kind, _size = Sphere, "radius"

    def __init__(self, radius: float = 0.5, offset: Any = (0, 0, 0)) -> None:
        self._own = {}
        self.radius, self.offset = radius, offset

    @property
    def radius(self) -> float:
        """From its centre to its surface."""
        return float(self._get("radius"))

    @radius.setter
    def radius(self, radius: float) -> None:
        self._set("radius", checks.number("radius", radius, 0, MAX_SIZE))

    def update(self, thing: Any) -> None:
        centre, _, radius = extent_of(thing)
        self.radius = radius / float(self._place_at(centre, isinstance(thing, Object)).max())


class BoxMask(ShapeMask):
    """A box whose sides stay along the world's axes, however its entity turns."""

    _kind, _size = Box, "half_extents"

    def __init__(self, half_extents: Any = 0.5, offset: Any = (0, 0, 0)) -> None:
        self._own = {"aligned": True}
        self.half_extents, self.offset = half_extents, offset

    @property
    def half_extents(self) -> Vec3:
        """From its centre to its faces."""
        return writing_back(self, "half_extents", self._get("half_extents"))

    @half_extents.setter
    def half_extents(self, half_extents: Any) -> None:
        self._set("half_extents", as_half_extents(half_extents))

    def update(self, thing: Any) -> None:
        centre, half, _ = extent_of(thing)
        half = half / self._place_at(centre, isinstance(thing, Object))
        self.half_extents = half if half[2] else half[:2]
