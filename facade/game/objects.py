"""An object is a world and an id. Its properties read and write the tables."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import numpy as np

from serried.ecs import Parent, checks, entity_name
from serried.ecs.errors import InvalidValue
from serried.game.components import Components
from serried.game.vectors import Triple, as_triple, in_space, writing_back
from serried.kernels.maths import axis_angle, compose, cross, inverse, look_rotation, normalize, rotate
from serried.kernels.vectors import Quat, Vec3, Vector
from serried.render.animation import Clip, play_clip
from serried.render.cameras.camera import axes_of
from serried.render.components import Visibility, Visual
from serried.render.sprites import Sprite
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.interpolation import drawn_field, drawn_transform, mark_teleported
from serried.systems.transform.propagation import world_transform
from serried.systems.tweens.starting import Tween, TweenOptions, tween

if TYPE_CHECKING:
    from serried.game.area import Area

F = TypeVar("F", bound=Callable[..., None])


def after_loops(method: F) -> F:
    """Inside a loop over a query, a method that adds or removes components waits with the other changes."""

    @functools.wraps(method)
    def now_or_later(self: Object, value: Any) -> None:
        if self.area.world.is_deferring:
            self._later(functools.partial(method, self), value)
        else:
            method(self, value)

    return now_or_later  # type: ignore[return-value]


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

    def _later(self, setter: Callable[[Any], object], value: Any) -> None:
        # An array may be a view of rows that will have moved, and a vector can be changed meanwhile.
        kept = np.array(value) if isinstance(value, np.ndarray | Vector) else value
        self.area.world.defer(self.id, functools.partial(setter, kept))

    def _awaits_its_row(self, name: str, value: Any) -> bool:
        """If it was made in a loop that is still open, the property is set when that ends."""
        world = self.area.world
        if is_waiting := world.is_deferring and not world.is_alive(self.id):
            self._later(functools.partial(setattr, self, name), value)
        return is_waiting

    def _pose(self) -> Any:
        self._transform = self.area.world.get(self.id, Transform)
        return self._transform

    @property
    def position(self) -> Vec3:
        """`position.x += 1` works. Given two numbers, it keeps its z. In `on_draw`, it is as it is drawn."""
        if self.area.game._draws_between_steps:
            return drawn_field(self.area.world, self.id, "position")
        return (self._transform or self._pose()).position

    @position.setter
    def position(self, position: Any) -> None:
        if self._transform is None and self._awaits_its_row("position", position):
            return
        pose = self._transform or self._pose()
        is_flat = hasattr(position, "__len__") and len(position) == 2
        pose.position = (*position, pose.position.z) if is_flat else position

    @property
    def rotation(self) -> Quat:
        """In its parent's frame, if it has one. In `on_draw`, it is as it is drawn."""
        if self.area.game._draws_between_steps:
            return drawn_field(self.area.world, self.id, "rotation")
        return (self._transform or self._pose()).rotation

    @rotation.setter
    def rotation(self, rotation: Any) -> None:
        if self._transform or not self._awaits_its_row("rotation", rotation):
            (self._transform or self._pose()).rotation = rotation

    @property
    def scale(self) -> Vec3:
        """A factor for each axis."""
        return (self._transform or self._pose()).scale

    @scale.setter
    def scale(self, scale: Any) -> None:
        if self._transform or not self._awaits_its_row("scale", scale):
            (self._transform or self._pose()).scale = in_space(scale, 1.0)

    @property
    def velocity(self) -> Vec3:
        """Units a second. Physics moves the object by it."""
        held = self.components.get(Velocity)  # To add one here would turn a static shape kinematic.
        return writing_back(self, "velocity", (0.0, 0.0, 0.0)) if held is None else held.linear

    @velocity.setter
    def velocity(self, velocity: Any) -> None:
        self.components._set(Velocity, "linear", in_space(velocity))

    def _axis(self, which: int, sign: int, name: str) -> Vec3:
        x, y, z = axes_of(self.rotation)
        return writing_back(self, name, (sign * x[which] + 0.0, sign * y[which] + 0.0, sign * z[which] + 0.0))

    def _direction(self, name: str, given: Any) -> Triple:
        x, y, z = as_triple(name, given)
        if not any(direction := (x, y, 0.0 if self.area.is_2d else z)):
            raise InvalidValue(f"entity {entity_name(self.id)}: {name} needs a direction, not {given!r}")
        return direction

    @property
    def forward(self) -> Vec3:
        """Its -z or, in 2D, its x. Setting it turns the object, and keeps it upright."""
        return self._axis(0, 1, "forward") if self.area.is_2d else self._axis(2, -1, "forward")

    @forward.setter
    def forward(self, direction: Any) -> None:
        x, y, z = self._direction("forward", direction)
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
            forward = cross((0, 1, 0), right) if right[0] or right[2] else (0, 0, -1)
            self.rotation = look_rotation(forward, cross(right, forward))

    @property
    def angle(self) -> float:
        """Its heading, anticlockwise: about y from -z or, in 2D, about z from x."""
        (x, _, _), (y, _, _), (z, _, _) = axes_of(self.rotation)
        return math.atan2(y if self.area.is_2d else 0.0 - z, x)

    @angle.setter
    def angle(self, angle: float) -> None:
        half = checks.number("angle", angle) / 2
        turn = (0.0, 0.0, math.sin(half)) if self.area.is_2d else (0.0, math.sin(half), 0.0)
        self.rotation = (*turn, math.cos(half))

    def turn(self, angle: float, axis: Any = None) -> None:
        """Anticlockwise about an axis of the world: by default y or, in 2D, z."""
        axis = ((0, 0, 1) if self.area.is_2d else (0, 1, 0)) if axis is None else as_triple("axis", axis)
        self.rotation = compose(axis_angle(axis, checks.number("angle", angle)), self.rotation)

    def look_at(self, point: Any) -> None:
        """Turn `forward` towards a point of the world."""
        place = self.world_position
        offset = Vec3(*as_triple("a point", in_space(point, place.z))) - place
        if (parent := self.components.get(Parent)) is not None:
            frame = world_transform(self.area.world, parent.entity)
            offset = Vec3(
                *rotate(inverse(normalize(frame.rotation)), offset) * np.where(frame.scale < 0, -1, 1)
            )
        if any((offset.x, offset.y) if self.area.is_2d else offset):
            self.forward = offset

    def teleport(self, position: Any) -> None:
        """Like setting `position`, but it is never drawn, or stopped, on the way there."""
        self.position = position
        mark_teleported(self.area.world, self.id)

    def play_clip(self, clip: Clip | str | None, **options: Any) -> None:
        """Animate its model. See `sr.play_clip` for the options."""
        play_clip(self.area.world, self.id, clip, **options)

    def tween(
        self,
        seconds: float,
        *goals: Any,
        position: Any = None,
        rotation: Any = None,
        scale: Any = None,
        color: Any = None,
        **options: Unpack[TweenOptions],
    ) -> Tween:
        """Move properties, or the fields that components give, to new values. See `sr.tween` for options."""
        pose = {"position": position, "rotation": rotation, "scale": scale}
        pose = {name: each for name, each in pose.items() if each is not None}
        if np.shape(position) == (2,):  # It keeps its z.
            pose["position"] = in_space(position, 0.0 if options.get("relative") else self.position.z)
        if np.shape(scale) == (2,):
            pose["scale"] = in_space(scale, 0.0 if options.get("relative") else 1.0)
        world, own, others = self.area.world, [*goals, *[Transform(**pose)] * bool(pose)], []
        for thing, cls in () if color is None else self._tinted():
            if thing.id == self.id:
                own.append(cls(color=color))
            else:
                others.append((thing.id, cls(color=color)))
        calls = [(self.id, *own)] * bool(own or not others) + others
        starts = options.pop("start", None)
        starts = [] if starts is None else list(starts) if isinstance(starts, tuple | list) else [starts]
        made = []
        for entity, *wanted in calls:
            start = [each for each in starts if len(calls) == 1 or type(each) in map(type, wanted)]
            options["start"] = start
            made.append(tween(world, entity, seconds, *wanted, **options).ids)
        return Tween(world, np.concatenate(made))

    def _tinted(self) -> list[tuple[Object, Any]]:
        """What `color` is of: each object, and the class of its component."""
        if not (found := [(self, cls) for cls in (Sprite, Visual) if cls in self.components]):
            raise InvalidValue(f"{self} has no Sprite or Visual, and so no color to tween")
        return list(found)

    @property
    def world_position(self) -> Vec3:
        """Its position in the world's frame, whatever its ancestors."""
        if Parent not in self.components:
            return Vec3(*self.position)
        find = drawn_transform if self.area.game._draws_between_steps else world_transform
        return Vec3(*find(self.area.world, self.id).position.tolist())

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


def id_in(area: Area, thing: Object) -> int:
    """In another area the same id is another entity."""
    if thing.area is not area:
        raise InvalidValue(f"{thing} is in another area")
    return thing.id
