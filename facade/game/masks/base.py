"""What every mask can be asked, and how it comes on and off an entity."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, SerriedError
from serried.game.objects import Object
from serried.game.vectors import Triple, as_triple
from serried.kernels.vectors import Vec3
from serried.render.components import Wireframe
from serried.systems.collision import Box, Sphere
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.queries.chosen import ChosenShape


def as_half_extents(given: Any) -> Triple:
    """A flat box is as deep as it is long, so that it cannot be stepped past in z."""
    sizes = (given,) * 3 if np.isscalar(given) else given
    x, y, z = as_triple("half_extents", sizes, 0, MAX_SIZE)
    return x, y, z if len(sizes) == 3 else max(x, y)


def _kinds_in(table: Any) -> tuple[bool, bool]:
    return Sphere in table.by_class, Box in table.by_class


class Mask:
    """On an entity it follows that entity; on none, its offset is its place. Touching counts as meeting."""

    _holder: Object | None = None  # The entity that has its component,
    _table: Any = None  # and where that was last seen.
    _version = 0
    _wants_outline = False

    def _parts(self) -> Sequence[ChosenShape]:
        return ()

    def _reach(self, scale: Any) -> float:
        """Its largest radius or half extent, at a scale."""
        return 0.0

    def _meets(self, others: Sequence[ChosenShape]) -> bool:
        for part in self._parts():
            for other in others:
                if part.overlaps(other):
                    return True
        return False

    def is_colliding_with(self, other: Mask) -> bool:
        """Whether the two touch or overlap."""
        if not isinstance(other, Mask):
            raise InvalidType(f"is_colliding_with takes a mask, not {other!r:.60}")
        return self._meets(other._parts())

    def intersects_box(self, centre: Any, half_extents: Any) -> bool:
        """Whether it touches or overlaps a box that keeps to the world's axes."""
        return self._meets([ChosenShape.loose(as_triple("centre", centre), as_half_extents(half_extents))])

    def intersects_sphere(self, centre: Any, radius: float) -> bool:
        """Whether it touches or overlaps a sphere."""
        if not (type(radius) in (int, float) and 0 <= radius <= MAX_SIZE):
            radius = checks.number("radius", radius, 0, MAX_SIZE)
        return self._meets([ChosenShape.loose(as_triple("centre", centre), radius=radius)])

    def contains_point(self, point: Any) -> bool:
        """Whether a point is in it or on its surface."""
        return self._meets([ChosenShape.loose(as_triple("point", point))])

    def intersect_ray(self, origin: Any, direction: Any, max_distance: float = math.inf) -> Vec3 | None:
        """The first point of the mask along a ray, which from inside is the origin; or None."""
        origin = x, y, z = as_triple("origin", origin)
        u, v, w = as_triple("direction", direction)
        if max_distance != math.inf:
            checks.number("max_distance", max_distance, 0)
        if not (length := math.hypot(u, v, w)):
            return Vec3(*origin) if self.contains_point(origin) else None
        unit = u, v, w = u / length, v / length, w / length
        far = min([part.distance_along(origin, unit) for part in self._parts()], default=math.inf)
        return None if far == math.inf or far > max_distance else Vec3(x + u * far, y + v * far, z + w * far)

    def update(self, thing: Any) -> None:
        """Fit it around an object as that is drawn now, or around a mesh or a model."""

    @property
    def show_mask(self) -> bool:
        """Whether it is drawn as a wireframe, while it is on an entity."""
        return self._wants_outline if self._holder is None else Wireframe in self._holder.components

    @show_mask.setter
    def show_mask(self, is_shown: bool) -> None:
        self._wants_outline = bool(is_shown)
        if self._holder is not None:
            self._holder.components._set_tag(is_shown, Wireframe)

    def _attach(self, owner: Object, holder: Object) -> None:
        """Put its shapes in the tables."""
        self._bind(owner, holder)
        if self._wants_outline:
            self.show_mask = True

    def _bind(self, owner: Object, holder: Object) -> None:
        """Become a view of what is in the tables."""
        self._holder, self._table = holder, holder.area.world.tables.of(holder.id)
        self._version = -1

    def _is_current(self) -> bool:
        """False once the world's own calls have given its entity a shape, or taken one or the entity away."""
        if (before := self._table) is not None and before.version == self._version:
            return True
        now = None if self._holder is None else self._holder.area.world.tables.of(self._holder.id)
        if before is None or now is None or _kinds_in(now) != _kinds_in(before):
            return False
        self._table, self._version = now, now.version
        return True

    def _release(self) -> None:
        """Keep the values that it last saw in the tables, and leave those alone."""
        self._recall()
        self._unbind()

    def _recall(self) -> None:
        with contextlib.suppress(SerriedError):  # Its entity may have gone.
            self._wants_outline = self.show_mask

    def _unbind(self) -> None:
        self._holder = self._table = None

    def _unattached(self) -> Mask:
        """Itself or, if an entity has it, a copy."""
        return self if self._holder is None else copy.copy(self)

    def __copy__(self) -> Self:
        """A copy is on no entity."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._separate()
        twin._release()
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def _separate(self) -> None:
        """Stop sharing anything with the mask of which it is a copy."""


class EmptyMask(Mask):
    """It meets nothing."""

    def __repr__(self) -> str:
        return "EmptyMask()"
