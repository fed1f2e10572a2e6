"""An object is a world and an id. Its properties read and write the tables."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import entity_name
from serried.ecs.schema import component
from serried.kernels.maths import axis_angle, compose, inverse, look_rotation, normalize, rotate
from serried.kernels.vectors import Quat, Vec3, Vector
from serried.render.components import Visibility, Visual
from serried.render.geometry import Geometry
from serried.render.sprites import Sprite
from serried.render.texture import Picture
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.interpolation import mark_teleported
from serried.systems.transform.propagation import world_transform

if TYPE_CHECKING:
    from serried.game.area import Area

T = TypeVar("T")


@component
class Scenery:
    """Marks what was added to an area's `scene`."""


def in_space(vector: Any, z: float = 0.0) -> Any:
    """Two numbers stand for x and y."""
    return (*vector, z) if hasattr(vector, "__len__") and len(vector) == 2 else vector


def writing_back(owner: object, name: str, parts: Any) -> Vec3:
    """The value of a property, through which `owner.name.x = 1` reaches its setter."""
    vector = Vec3(*parts)
    vector._store = lambda at, value: setattr(
        owner, name, [value if at == i else old for i, old in enumerate(getattr(owner, name))]
    )
    return vector


def as_components(things: Any) -> list[Any]:
    """A geometry or its name stands for a `Visual` of it, and a picture for a `Sprite`."""
    return [
        Visual(each)
        if isinstance(each, Geometry | str)
        else Sprite(each)
        if isinstance(each, Picture)
        else each
        for each in things
    ]


class Components:
    """One entity's, by class."""

    __slots__ = ("_id", "_owner", "_world")

    def __init__(self, owner: Object) -> None:
        self._owner, self._world, self._id = owner, owner.area.world, owner.id

    def __getitem__(self, cls: type[T]) -> T:
        """A live reference."""
        return self._world.get(self._id, cls)

    def __contains__(self, cls: type) -> bool:
        return bool(self._world.has(self._id, cls))

    def __iter__(self) -> Iterator[type]:
        return iter(self._world.components(self._id))

    def get(self, cls: type[T]) -> T | None:
        """The live component, or None."""
        return self._world.get(self._id, cls) if cls in self else None

    def add(self, *components: Any) -> None:
        """Add components, or replace those that it has."""
        self._owner._before_changing(components)
        self._world.add(self._id, *components)

    def remove(self, *classes: type) -> None:
        """Take components off, given their classes."""
        self._owner._before_changing(classes)
        self._world.remove(self._id, *classes)

    def _set(self, cls: type, name: str, value: Any) -> None:
        if cls in self:
            setattr(self[cls], name, value)
        else:
            self.add(cls(**{name: value}))

    def _switch(self, is_wanted: bool, tag: Any) -> None:
        if bool(is_wanted) != (tag in self):
            (self.add if is_wanted else self.remove)(tag)


class Object:
    """Something in an area that has a place and no state. A child's place is in its parent's frame."""

    __slots__ = ("__weakref__", "_transform", "area", "id")

    def __init__(self, area: Area, entity: int) -> None:
        self.area, self.id = area, entity
        self._transform: Any = None

    def __repr__(self) -> str:
        return f"<object {entity_name(self.id)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Object) and other.id == self.id and other.area is self.area

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def components(self) -> Components:
        """Its row: `components[A]` is live."""
        return Components(self)

    def _before_changing(self, components: tuple[Any, ...]) -> None:
        """These, or components of these classes, are about to be added or removed."""

    def _reshaped(self) -> None:
        """Its mask has changed."""

    def _pose(self) -> Any:
        self._transform = self.area.world.get(self.id, Transform)
        return self._transform

    @property
    def position(self) -> Vec3:
        """`position.x += 1` works. Given two numbers, it keeps its z."""
        return (self._transform or self._pose()).position

    @position.setter
    def position(self, position: Any) -> None:
        pose = self._transform or self._pose()
        is_flat = hasattr(position, "__len__") and len(position) == 2
        pose.position = (*position, pose.position.z) if is_flat else position

    @property
    def rotation(self) -> Quat:
        """In its parent's frame, if it has one."""
        return (self._transform or self._pose()).rotation

    @rotation.setter
    def rotation(self, rotation: Any) -> None:
        (self._transform or self._pose()).rotation = rotation

    @property
    def scale(self) -> Vec3:
        """A factor for each axis."""
        return (self._transform or self._pose()).scale

    @scale.setter
    def scale(self, scale: Any) -> None:
        (self._transform or self._pose()).scale = in_space(scale, 1.0)

    @property
    def velocity(self) -> Vec3:
        """Units a second. Physics moves the object by it."""
        held = self.components.get(Velocity)  # To add one here would turn a static shape kinematic.
        return writing_back(self, "velocity", (0.0, 0.0, 0.0)) if held is None else held.linear

    @velocity.setter
    def velocity(self, velocity: Any) -> None:
        self.components._set(Velocity, "linear", in_space(velocity))

    def _axis(self, which: int, sign: float, name: str) -> Vec3:
        x, y, z, w = self.rotation
        twice = 2 * sign / (x * x + y * y + z * z + w * w)
        parts = (
            (-y * y - z * z, x * y + z * w, x * z - y * w),
            (x * y - z * w, -x * x - z * z, y * z + x * w),
            (x * z + y * w, y * z - x * w, -x * x - y * y),
        )[which]
        return writing_back(
            self, name, (twice * part + sign * (at == which) for at, part in enumerate(parts))
        )

    def _direction(self, name: str, given: Any) -> Any:
        direction = checks.frozen_array(name, in_space(given), np.float64, 3) * (1, 1, not self.area.is_2d)
        if not direction.any():
            raise InvalidValue(f"entity {entity_name(self.id)}: {name} needs a direction, not {given!r}")
        return direction

    @property
    def forward(self) -> Vec3:
        """Its -z or, in 2D, its x. Setting it turns the object, and keeps it upright."""
        return self._axis(0, 1, "forward") if self.area.is_2d else self._axis(2, -1, "forward")

    @forward.setter
    def forward(self, direction: Any) -> None:
        x, y, z = self._direction("forward", direction).tolist()
        if self.area.is_2d:
            self.angle = math.atan2(y, x)
            return
        yaw, pitch = math.atan2(-x, -z) / 2 if x or z else self.angle / 2, math.atan2(y, math.hypot(x, z)) / 2
        a, b, c, d = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
        self.rotation = a * d, b * c, -b * d, a * c

    @property
    def right(self) -> Vec3:
        """Its x or, in 2D, a quarter turn clockwise from `forward`."""
        return self._axis(1, -1, "right") if self.area.is_2d else self._axis(0, 1, "right")

    @right.setter
    def right(self, direction: Any) -> None:
        right = self._direction("right", direction)
        if self.area.is_2d:
            self.forward = -right[1], right[0]
        else:
            forward = np.cross((0, 1, 0), right) if right[0] or right[2] else np.array((0, 0, -1))
            self.rotation = look_rotation(forward, np.cross(right, forward))

    @property
    def angle(self) -> float:
        """Its heading, anticlockwise: about y from -z or, in 2D, about z from x."""
        x, y, z = self._axis(0, 1, "right")
        return math.atan2(y if self.area.is_2d else -z, x)

    @angle.setter
    def angle(self, angle: float) -> None:
        half = checks.number("angle", angle) / 2
        turn = (0, 0, math.sin(half)) if self.area.is_2d else (0, math.sin(half), 0)
        self.rotation = (*turn, math.cos(half))

    def turn(self, angle: float, axis: Any = None) -> None:
        """Anticlockwise about an axis of the world: by default y or, in 2D, z."""
        axis = ((0, 0, 1) if self.area.is_2d else (0, 1, 0)) if axis is None else axis
        self.rotation = compose(axis_angle(axis, checks.number("angle", angle)), self.rotation)

    def look_at(self, point: Any) -> None:
        """Turn `forward` towards a point of the world."""
        place = self.world_position
        offset = _vector(in_space(point, place.z)) - place
        if (parent := self.components.get(Parent)) is not None:
            frame = world_transform(self.area.world, parent.entity).rotation
            offset = Vec3(*rotate(inverse(normalize(frame)), offset))
        if any((offset.x, offset.y) if self.area.is_2d else offset):
            self.forward = offset

    def teleport(self, position: Any) -> None:
        """Like setting `position`, but it is never drawn, or stopped, on the way there."""
        self.position = position
        mark_teleported(self.area.world, self.id)

    @property
    def world_position(self) -> Vec3:
        """Its position in the world's frame, whatever its ancestors."""
        if Parent not in self.components:
            return Vec3(*self.position)
        return Vec3(*world_transform(self.area.world, self.id).position.tolist())

    @property
    def visible(self) -> bool:
        """Clear it to hide this and its descendants."""
        return Visibility not in self.components or self.components[Visibility].visible

    @visible.setter
    def visible(self, is_visible: bool) -> None:
        self.components._set(Visibility, "visible", is_visible)

    @property
    def is_destroyed(self) -> bool:
        """Whether it has gone from the world."""
        known = self.area._roster.known.get(self.id)
        return not self.area.world.is_alive(self.id) if known is None else known._is_marked

    def destroy(self) -> None:
        """With its children. Calling it twice is harmless."""
        roster = self.area._roster
        if (entity := roster.known.get(self.id)) is not None:
            roster.mark(entity)
        elif not self.is_destroyed:
            self.area.world.despawn(self.id)


def _vector(given: Any) -> Vector:
    return Vec3(*checks.frozen_array("a point", given, np.float64, 3).tolist())


class Scene:
    """An area's objects that have no state: floors, walls, lights."""

    def __init__(self, area: Area) -> None:
        self._area = area

    def __repr__(self) -> str:
        return f"<scene of {sum(1 for _ in self):,} objects>"

    def add(self, *things: Any, **place: Any) -> Object:
        """An object of components, a model or a picture, at a `position`, `rotation` and `scale`."""
        world, parts = self._area.world, as_components(things)
        spatial = {name: in_space(each, float(name == "scale")) for name, each in place.items()}
        has_own = any(isinstance(each, Transform) for each in parts)
        return Object(
            self._area, world.spawn(Scenery, *parts, *[Transform(**spatial)] * (bool(place) or not has_own))
        )

    def remove(self, thing: Object) -> None:
        """Destroy an object."""
        checks.instance("what is removed", thing, Object).destroy()

    def __contains__(self, thing: Object) -> bool:
        is_here = isinstance(thing, Object) and thing.area is self._area
        return is_here and not thing.is_destroyed and Scenery in thing.components

    def __iter__(self) -> Iterator[Object]:
        return (Object(self._area, each) for each in np.sort(self._area.world.query(Scenery).ids()).tolist())

    def __len__(self) -> int:
        return self._area.world.query(Scenery).count()
