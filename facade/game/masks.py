"""Masks: an entity's shapes, for questions about one or two of them.

On an entity a mask is a view of its `Sphere` or `Box`, so physics, triggers and rays meet the same shape.
The questions here are answered in Python, since a call into the bulk queries costs ten times their budget.
Every part is a box with rounded corners, which makes each question one formula.
"""

from __future__ import annotations

import contextlib
import copy
import math
import struct
from typing import Any, ClassVar

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue, SerriedError
from serried.ecs.hierarchy import PARENT, Parent
from serried.ecs.schema import component
from serried.game.bounds import extent_of
from serried.game.objects import Object, writing_back
from serried.kernels.maths import inverse, normalize, rotate
from serried.kernels.vectors import Vec3
from serried.render.components import Wireframe
from serried.systems.collision.components import MAX_SIZE, Box, Group, Sphere
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform

Part = tuple[float, float, float, float, float, float, float]  # A centre, half extents and a radius.
_read_three, _read_one = struct.Struct("3f").unpack_from, struct.Struct("f").unpack_from
_NO_BOX, _NO_RADIUS = (0.0, 0.0, 0.0), (0.0,)


@component
class MaskPart:
    """Marks a child that holds one shape of its parent's group."""


def _three(subject: str, given: Any, low: float = -MAX_SIZE) -> tuple[float, float, float]:
    try:
        x, y, z = given if len(given) == 3 else (*given, 0.0)
        if low <= x <= MAX_SIZE and low <= y <= MAX_SIZE and low <= z <= MAX_SIZE:
            return float(x), float(y), float(z)
    except (TypeError, ValueError):
        raise InvalidType(f"{subject} takes two or three numbers, not {given!r:.60}") from None
    raise InvalidValue(f"{subject} must be from {low:g} to {MAX_SIZE:g}, not {given!r:.60}")


def _half_extents(given: Any) -> tuple[float, float, float]:
    """A flat box is as deep as it is long, so that it cannot be stepped past in z."""
    sizes = (given,) * 3 if np.isscalar(given) else given
    x, y, z = _three("half_extents", sizes, 0)
    return x, y, z if len(sizes) == 3 else max(x, y)


def parts_meet(some: Any, others: Any) -> bool:
    for x, y, z, half_x, half_y, half_z, radius in some:
        for u, v, w, half_u, half_v, half_w, other_radius in others:
            reach = radius + other_radius
            if (across := abs(x - u) - half_x - half_u) > reach:
                continue
            up, along = abs(y - v) - half_y - half_v, abs(z - w) - half_z - half_w
            squared = (across * across if across > 0 else 0) + (up * up if up > 0 else 0)
            if squared + (along * along if along > 0 else 0) <= reach * reach:
                return True
    return False


def _distance_to(part: Part, origin: Any, direction: Any) -> float:
    start = [a - b for a, b in zip(origin, part, strict=False)]
    if radius := part[6]:
        along = -sum(a * b for a, b in zip(start, direction, strict=True))
        inside = radius * radius - sum((a + b * along) ** 2 for a, b in zip(start, direction, strict=True))
        return math.inf if inside < 0 or along + math.sqrt(inside) < 0 else max(along - math.sqrt(inside), 0)
    enter, leave = 0.0, math.inf
    for at, heading, half in zip(start, direction, part[3:6], strict=True):
        if heading:
            near, far = sorted(((-half - at) / heading, (half - at) / heading))
            enter, leave = max(enter, near), min(leave, far)
        elif abs(at) > half:
            return math.inf
    return enter if enter <= leave else math.inf


class Mask:
    """On an entity it follows that entity; on none, its offset is its place. Touching counts as meeting."""

    _holder: Object | None = None  # The entity that has its component.
    _wants_outline = False

    def _parts(self) -> Any:
        return ()

    def is_colliding_with(self, other: Mask) -> bool:
        """Whether the two touch or overlap."""
        try:
            others = other._parts()
        except AttributeError:
            raise InvalidType(f"is_colliding_with takes a mask, not {other!r:.60}") from None
        return parts_meet(self._parts(), others)

    def intersects_box(self, centre: Any, half_extents: Any) -> bool:
        """Whether it touches or overlaps a box that keeps to the world's axes."""
        return parts_meet(self._parts(), [(*_three("centre", centre), *_half_extents(half_extents), 0.0)])

    def intersects_sphere(self, centre: Any, radius: float) -> bool:
        """Whether it touches or overlaps a sphere."""
        if not (type(radius) in (int, float) and 0 <= radius <= MAX_SIZE):
            radius = checks.number("radius", radius, 0, MAX_SIZE)
        return parts_meet(self._parts(), [(*_three("centre", centre), 0.0, 0.0, 0.0, radius)])

    def contains_point(self, point: Any) -> bool:
        """Whether a point is in it or on its surface."""
        return parts_meet(self._parts(), [(*_three("point", point), 0.0, 0.0, 0.0, 0.0)])

    def intersect_ray(self, origin: Any, direction: Any) -> Vec3 | None:
        """The first point of the mask along a ray, which from inside is the origin; or None."""
        origin, direction = _three("origin", origin), _three("direction", direction)
        if not (length := math.hypot(*direction)):
            return Vec3(*origin) if self.contains_point(origin) else None
        unit = Vec3(*direction) / length
        distance = min((_distance_to(part, origin, unit) for part in self._parts()), default=math.inf)
        return None if distance == math.inf else unit * distance + origin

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
            self._holder.components._switch(is_shown, Wireframe)

    def _bind(self, owner: Object, holder: Object) -> None:
        """Become a view of what is in the tables."""
        self._holder = holder

    def _attach(self, owner: Object, holder: Object) -> None:
        self._bind(owner, holder)
        if self._wants_outline:
            self.show_mask = True

    def _release(self) -> None:
        """Keep the values that it last saw in the tables, and leave those alone."""
        self._recall()
        self._unbind()

    def _recall(self) -> None:
        with contextlib.suppress(SerriedError):  # Its entity may have gone.
            self._wants_outline = self.show_mask

    def _unbind(self) -> None:
        self._holder = None

    def _unattached(self) -> Mask:
        """Itself or, if an entity has it, a copy."""
        if self._holder is None:
            return self
        (twin := copy.copy(self))._release()
        return twin


class EmptyMask(Mask):
    """It meets nothing."""

    def __repr__(self) -> str:
        return "EmptyMask()"


class _ShapeMask(Mask):
    _kind: ClassVar[type]
    _size_field: ClassVar[str]
    _own: Part
    _shape: Any = None  # References to its component and to its entity's `Transform`.
    _pose: Any = None
    _places: Any

    def __repr__(self) -> str:
        return f"{type(self).__name__}({getattr(self, self._size_field)}, offset={tuple(self.offset)})"

    def _bind(self, owner: Object, holder: Object) -> None:
        self._holder, self._owner = holder, owner
        self._shape, self._pose = holder.components[self._kind], owner.components[Transform]
        self._look_up()

    def _look_up(self) -> None:
        """Where its numbers are, until rows move."""
        shape, pose, places = self._shape, self._pose, []
        for ref, names in (pose, ("position", "scale")), (shape, ("offset", self._size_field)):
            ref._find()
            for name in names:
                column = ref._table.columns[ref.__schema__.by_name[name]]
                places += [column.raw, ref._row * column.size]
        self._places = (
            pose._table,
            pose._version,
            shape._table,
            shape._version,
            PARENT in pose._table.schemas,
            *places,
        )

    def _parts(self) -> Any:
        if self._shape is None:
            return (self._own,)
        (
            table,
            version,
            shape_table,
            shape_version,
            is_child,
            positions,
            a,
            scales,
            b,
            offsets,
            c,
            sizes,
            d,
        ) = self._places
        if table.version != version or shape_table.version != shape_version:
            self._look_up()
            return self._parts()
        position, scale, offset = _read_three(positions, a), _read_three(scales, b), _read_three(offsets, c)
        is_box = self._kind is Box
        size = (_read_three if is_box else _read_one)(sizes, d)
        if is_child or scale != (1.0, 1.0, 1.0) or offset != (0.0, 0.0, 0.0):
            pose = world_transform(self._owner.area.world, self._owner.id) if is_child else self._pose
            position, (x, y, z) = map(_floats, (pose.position, pose.scale)) if is_child else (position, scale)
            if any(offset):
                position = _moved(
                    position, _floats(pose.rotation), (offset[0] * x, offset[1] * y, offset[2] * z)
                )
            x, y, z = abs(x), abs(y), abs(z)
            size = (size[0] * x, size[1] * y, size[2] * z) if is_box else (size[0] * max(x, y, z),)
        return (position + size + _NO_RADIUS if is_box else position + _NO_BOX + size,)

    @property
    def offset(self) -> Vec3:
        """In its entity's frame."""
        return writing_back(self, "offset", self._own[:3] if self._shape is None else self._shape.offset)

    @offset.setter
    def offset(self, offset: Any) -> None:
        self._own = (*_three("offset", offset), *self._own[3:])
        self._pass_on("offset", self._own[:3])

    def _pass_on(self, name: str, value: Any) -> None:
        if self._shape is not None:
            setattr(self._shape, name, value)
            self._owner._reshaped()

    def _place_at(self, centre: Any, is_in_world: bool) -> Any:
        """Returns the scale that applies to its size."""
        if self._shape is None or not is_in_world:
            self.offset = centre
            return np.ones(3)
        pose = world_transform(self._owner.area.world, self._owner.id)
        scale = np.where(pose.scale == 0, 1, pose.scale)
        self.offset = rotate(inverse(normalize(pose.rotation)), centre - pose.position) / scale
        return np.abs(scale)

    def _recall(self) -> None:
        super()._recall()
        with contextlib.suppress(SerriedError):
            (x, y, z), size = self.offset, getattr(self, self._size_field)
            across, up, along, radius = (*size, 0.0) if self._kind is Box else (*_NO_BOX, size)
            self._own = x, y, z, across, up, along, radius

    def _unbind(self) -> None:
        self._holder = self._shape = self._pose = None


def _floats(vector: Any) -> tuple[float, ...]:
    return tuple(map(float, vector))


def _moved(position: Any, rotation: Any, offset: Any) -> tuple[float, float, float]:
    (x, y, z, w), (a, b, c) = rotation, offset
    twice = 2 / (x * x + y * y + z * z + w * w)
    d, e, f = (y * c - z * b) * twice, (z * a - x * c) * twice, (x * b - y * a) * twice
    return (
        position[0] + a + w * d + y * f - z * e,
        position[1] + b + w * e + z * d - x * f,
        position[2] + c + w * f + x * e - y * d,
    )


class SphereMask(_ShapeMask):
    """A ball, or in 2D a circle.

    >>> sr.SphereMask(1).intersect_ray((5, 0, 0), (-1, 0, 0))
    Vec3(1.0, 0.0, 0.0)
    """

    _kind, _size_field, _own = Sphere, "radius", (0.0,) * 7

    def __init__(self, radius: float = 0.5, offset: Any = (0, 0, 0)) -> None:
        self.radius, self.offset = radius, offset

    @property
    def radius(self) -> float:
        """From its centre to its surface."""
        return self._own[6] if self._shape is None else self._shape.radius

    @radius.setter
    def radius(self, radius: float) -> None:
        self._own = (*self._own[:6], checks.number("radius", radius, 0, MAX_SIZE))
        self._pass_on("radius", self._own[6])

    def update(self, thing: Any) -> None:
        centre, _, radius = extent_of(thing)
        self.radius = radius / float(self._place_at(centre, isinstance(thing, Object)).max())

    def _attach(self, owner: Object, holder: Object) -> None:
        holder.components.add(Sphere(self.radius, self.offset))
        super()._attach(owner, holder)


class BoxMask(_ShapeMask):
    """A box whose sides stay along the world's axes, however its entity turns."""

    _kind, _size_field, _own = Box, "half_extents", (0.0,) * 7

    def __init__(self, half_extents: Any = 0.5, offset: Any = (0, 0, 0)) -> None:
        self.half_extents, self.offset = half_extents, offset

    @property
    def half_extents(self) -> Vec3:
        """From its centre to its faces."""
        held = self._own[3:6] if self._shape is None else self._shape.half_extents
        return writing_back(self, "half_extents", held)

    @half_extents.setter
    def half_extents(self, half_extents: Any) -> None:
        self._own = (*self._own[:3], *_half_extents(half_extents), 0.0)
        self._pass_on("half_extents", self._own[3:6])

    def update(self, thing: Any) -> None:
        centre, half, _ = extent_of(thing)
        half = half / self._place_at(centre, isinstance(thing, Object))
        self.half_extents = half if half[2] else half[:2]

    def _attach(self, owner: Object, holder: Object) -> None:
        holder.components.add(Box(self.half_extents, self.offset, aligned=True))
        super()._attach(owner, holder)


class GroupMask(Mask):
    """Several masks as one. On an entity, each is a child of it."""

    def __init__(self, *masks: Mask) -> None:
        members = (checks.instance("a member of a GroupMask", each, Mask) for each in masks)
        flat = (inner for each in members for inner in getattr(each, "masks", [each]))
        self.masks = tuple(each._unattached() for each in flat if isinstance(each, _ShapeMask))

    def __repr__(self) -> str:
        return f"GroupMask({', '.join(map(repr, self.masks))})"

    def _parts(self) -> Any:
        return [each._parts()[0] for each in self.masks]

    def update(self, thing: Any) -> None:
        for each in self.masks:
            each.update(thing)

    def _attach(self, owner: Object, holder: Object) -> None:
        holder.components.add(Group)
        members = []
        for each in self.masks:
            members.append(each._unattached())
            members[-1]._attach(
                owner, Object(owner.area, owner.area.world.spawn(Transform, MaskPart, Parent(holder.id)))
            )
        self.masks = tuple(members)
        super()._attach(owner, holder)

    def _recall(self) -> None:
        super()._recall()
        for each in self.masks:
            each._recall()

    def _unbind(self) -> None:
        super()._unbind()
        for each in self.masks:
            each._unbind()

    def _unattached(self) -> Mask:
        if self._holder is None:
            return self
        twin = GroupMask(*self.masks)
        self._recall()
        twin.show_mask = self._wants_outline
        return twin


def _part_holders(thing: Object) -> list[int]:
    if Group not in thing.components:
        return []
    children = thing.area.world.children(thing.id)
    return children[thing.area.world.has(children, MaskPart)].tolist()


def mask_in_tables(thing: Object) -> Mask:
    """A view of the spheres and boxes that it has now."""
    found: list[Mask] = []
    for holder in thing, *(Object(thing.area, each) for each in _part_holders(thing)):
        for cls in SphereMask, BoxMask:
            if cls._kind in holder.components:
                found.append(cls())
                found[-1]._bind(thing, holder)
    if len(found) == 1 and found[0]._holder is thing:
        return found[0]
    whole = GroupMask() if found else EmptyMask()
    if isinstance(whole, GroupMask):
        whole.masks = tuple(found)
    whole._bind(thing, thing)
    return whole


def remove_mask(thing: Object) -> None:
    if holders := _part_holders(thing):
        thing.area.world.despawn(holders)
    thing.components.remove(Sphere, Box, Wireframe)
