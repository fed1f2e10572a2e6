"""An object with a state, a mask, timers and triggers."""

from __future__ import annotations

from collections.abc import Collection, Generator
from typing import TYPE_CHECKING, Any

from serried.ecs import NO_ENTITY, EntityId, Parent, checks, component, entity_name
from serried.ecs.errors import InvalidState
from serried.game.flat import ShownAsShape
from serried.game.masks import EmptyMask, Mask, mask_in_tables, remove_mask
from serried.game.objects import Object, after_loops, id_in
from serried.game.scene import Scenery, as_components
from serried.game.solidity import BareMask, Solid
from serried.game.states import EntityState, as_tags, require
from serried.game.triggers import Trigger, add_with_mask
from serried.kernels.vectors import Vec4
from serried.render.components import Visual
from serried.render.sprites import Sprite
from serried.systems.callbacks.handles import blame
from serried.systems.callbacks.machines import Machine
from serried.systems.callbacks.scripts import Script
from serried.systems.collision import Box, Capsule, Cylinder, Sphere
from serried.systems.collision.components import Body, Locks, Sensor
from serried.systems.colors import WHITE
from serried.systems.physics.push_out import Movable, make_movable
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform

if TYPE_CHECKING:
    from serried.game.area import Area


_SHAPES = Sphere, Box


@component
class Shows:
    object: EntityId = NO_ENTITY


class Entity(Object):
    """Made by `Area.create_entity`. One from `Area.entity` may be a plain row, with no state."""

    __slots__ = ("_has_started", "_is_marked", "_machine", "_mask", "_order", "_tags", "state")

    def __init__(self, area: Area, entity: int, state: EntityState | None, order: int) -> None:
        super().__init__(area, entity)
        self.state: Any = state
        self._order, self._has_started, self._is_marked = order, state is None, False
        self._mask: Mask | None = None
        self._machine: Machine | None = None
        self._tags: Collection[str] = ()

    def __repr__(self) -> str:
        kind = "" if self.state is None else f", a {type(self.state).__name__}"
        return f"<entity {entity_name(self.id)}{kind}>"

    def _call(self, state: object, method: str, *arguments: Any) -> None:
        try:
            getattr(state, method)(*arguments)
        except Exception as error:
            blame(error, state, method, self.id, self.area.game.ticks)
            raise

    def _require_state(self, what: str) -> None:
        if self.state is None:
            raise InvalidState(f"{self} has no state, and so no {what}; make it with area.create_entity()")
        if self.area._roster.known.get(self.id) is not self:
            self.area.world.get(self.id, Transform)  # Its error says when the entity went.

    @property
    def tags(self) -> Collection[str]:
        """Assign to it to change what finds the entity."""
        return self._tags if self._has_started else as_tags(self.state.tags)

    @tags.setter
    def tags(self, tags: Collection[str]) -> None:
        self._require_state("tags")
        object.__setattr__(self.state, "tags", as_tags(tags))
        self.area._roster.retag(self)

    @property
    def is_destroyed(self) -> bool:
        """True from the call to `destroy`. Its properties work until its `on_destroy` has returned."""
        return super().is_destroyed if self.state is None else self._is_marked

    def destroy(self) -> None:
        """It gets no further call but `on_destroy`, and is no longer found. Calling it twice is harmless."""
        if self.state is None:
            super().destroy()
        else:
            self.area._roster.mark(self)

    def set_timer(self, index: int, ticks: int, looping: bool = False) -> None:
        """`on_timer(index)` is called in the `ticks`-th timer phase from now. Setting replaces."""
        self._require_state("timers")
        self.area._entity_timers.set(self.id, index, ticks, looping)

    def clear_timer(self, index: int) -> None:
        """Cancel a timer, if it is set."""
        self.area._entity_timers.clear(self.id, index)

    def ticks_left(self, index: int) -> int:
        """Until a timer fires; 0 if it is not set."""
        return self.area._entity_timers.left(self.id, index)

    def start_script(
        self, steps: Generator[Any, None, object], *, while_paused: bool = False, disposable: bool = False
    ) -> Script:
        """As the area's, but it ends when this entity is destroyed."""
        return self.area._scripts.start(steps, self.id, while_paused=while_paused, disposable=disposable)

    @property
    def machine(self) -> Machine:
        """Its state machine: `machine.swap(state)` and `machine.state`."""
        if self._machine is None:
            self._require_state("state machine")
            self._machine = self.area._machines.of(self.id)
            self.area._roster.note_machine(self)
        return self._machine

    def _step_with_machine(self) -> None:
        self._call(self.state, "on_step")
        self.machine.call("update")

    @property
    def object(self) -> Object | None:
        """What it looks like: a child that is made from a model, a picture or components, or taken from the
        scene. The old one is destroyed when another is set, and with the entity.
        """
        shown = self.components[Shows].object if Shows in self.components else NO_ENTITY
        if not self.area.world.is_alive(shown):
            return None
        parent = (found := Object(self.area, shown)).components.get(Parent)
        return (
            found if parent is not None and parent.entity == self.id else None
        )  # Another may have taken it.

    @object.setter
    @after_loops
    def object(self, thing: Any) -> None:
        world, old, shown = self.area.world, self.object, NO_ENTITY
        if isinstance(thing, Object):
            world.add(shown := id_in(self.area, thing), Parent(self.id))
            world.remove(shown, Scenery)
        elif thing is not None:
            parts = as_components(thing if isinstance(thing, tuple | list) else [thing])
            shown = world.spawn(Parent(self.id), *parts)
        self.components.add(Shows(shown))
        if old is not None and old.id != shown:
            old.destroy()
        self._show_shape()

    @property
    def image(self) -> Any:
        """The picture of its `Sprite`, or that picture's name."""
        return self.components[Sprite].image if Sprite in self.components else None

    @image.setter
    @after_loops
    def image(self, image: Any) -> None:
        if image is None:
            self.components.remove(Sprite)
        elif Sprite in self.components:
            self.components[Sprite].image = image
        else:
            self.components.add(Sprite(image))
        self._show_shape()

    def _painted(self) -> list[Any]:
        things = filter(None, (self, self.object))
        return [each.components[cls] for each in things for cls in (Sprite, Visual) if cls in each.components]

    def _tinted(self) -> list[tuple[Object, Any]]:
        if not self._painted():
            self.color = WHITE
        things = filter(None, (self, self.object))
        return [(each, cls) for each in things for cls in (Sprite, Visual) if cls in each.components]

    @property
    def color(self) -> Vec4:
        """It tints its image, its shape and its object."""
        return next((each.color for each in self._painted()), Vec4(*WHITE))

    @color.setter
    @after_loops
    def color(self, color: Any) -> None:
        if not self._painted():  # A `Visual` with no model shows whatever mask comes.
            self.components.add(Visual(color=color), ShownAsShape)
            self._show_shape()
        for each in self._painted():
            each.color = color

    def _show_shape(self) -> None:
        parts = self.components
        stands_in = ShownAsShape in parts
        if not (stands_in or (self.area.is_2d and Visual not in parts)):
            return
        if Sprite in parts or self.object is not None:
            if stands_in:
                color = parts[Visual].color
                parts.remove(Visual, ShownAsShape)
                if tuple(color) != WHITE:
                    self.color = tuple(color)
        elif self.area.is_2d and (self.mask._parts() or stands_in):
            shapes = self.area._flat_shapes
            model = shapes.mesh_of(self.mask) if self.mask._parts() else None
            parts.add(Visual(model, shapes.material, self.color), ShownAsShape)

    @property
    def mask(self) -> Mask:
        """A view of its spheres and boxes. A mask that another entity has is copied when it is set."""
        if (mask := self._mask) is None or not mask._is_current():
            self._release_mask()
            mask = self._mask = mask_in_tables(self)
        return mask

    @mask.setter
    @after_loops
    def mask(self, mask: Mask | None) -> None:
        if mask is not None and mask is self._mask and mask._is_current():
            return
        mask = checks.instance("a mask", EmptyMask() if mask is None else mask, Mask)._unattached()
        is_solid = self.solid
        is_bare = not is_solid and (BareMask in self.components or Sensor not in self.components)
        self._release_mask()
        remove_mask(self)
        mask._attach(self, self)
        self._mask = mask
        if is_bare:
            self.components.add(Sensor, BareMask)
        else:
            self.solid = is_solid
        self._reshaped()

    def _reshaped(self) -> None:
        self._measure_stride()
        self._show_shape()

    def _before_changing(self, components: tuple[Any, ...]) -> None:
        if self._mask and any(
            each is Sphere or each is Box or isinstance(each, _SHAPES) for each in components
        ):
            self._release_mask()

    def _release_mask(self) -> None:
        if self._mask is not None:
            self._mask._release()
        self._mask = None

    def is_colliding_with(self, other: Object | Mask) -> bool:
        """Whether their masks meet now. One that has gone from the world meets nothing."""
        if not isinstance(other, Object):
            return _mask_of(self).is_colliding_with(other)
        return _mask_of(self)._meets(_mask_of(other)._parts())

    @property
    def solid(self) -> bool:
        """Whether it stops movable entities and bodies. A mask alone does not, except on a body."""
        parts = self.components
        if BareMask in parts:
            return Body in parts
        return Sensor not in parts and (Solid in parts or Body in parts or bool(self.mask._parts()))

    @solid.setter
    @after_loops
    def solid(self, is_solid: bool) -> None:
        self.components._set_tag(False, BareMask)
        self.components._set_tag(is_solid, Solid)
        self.components._set_tag(not is_solid, Sensor)

    @property
    def movable(self) -> bool:
        """Whether solid entities push it out, and gravity pulls it. Setting it makes it solid."""
        return Movable in self.components

    @movable.setter
    @after_loops
    def movable(self, is_movable: bool) -> None:
        parts = self.components
        if is_movable and not self.movable:
            make_movable(self.area.world, self.id, 0, flat=self.area.is_2d)
            self.solid = True
            self._measure_stride()
        elif self.movable and not is_movable:
            parts.remove(Movable, Body, Locks)

    def _measure_stride(self) -> None:
        if self.movable:
            reach = self.mask._reach(world_transform(self.area.world, self.id).scale)
            reach /= max(abs(self.scale)) or 1
            if (capsule := self.components.get(Capsule)) is not None:
                reach = max(reach, capsule.half_height + capsule.radius)
            if (cylinder := self.components.get(Cylinder)) is not None:
                reach = max(reach, cylinder.half_height, cylinder.radius)
            self.components[Movable].stride = 4 * reach

    def teleport(self, position: Any) -> None:
        super().teleport(position)
        if self.movable:
            self.components[Movable].is_settled = False

    @property
    def triggers(self) -> tuple[Trigger, ...]:
        """In the order in which they were added."""
        return self.area._triggers.of(self.id) if self.area._roster.known.get(self.id) is self else ()

    def add_trigger(self, trigger: Trigger) -> None:
        """Tell a trigger of what overlaps its mask, or this entity's if it has none."""
        require("add_trigger", trigger, Trigger)
        self._require_state("triggers")
        if self.area.world.is_deferring:
            self._later(self.add_trigger, trigger)
        else:
            add_with_mask(self, trigger)

    def remove_trigger(self, trigger: Trigger) -> None:
        """Take a trigger off, if this entity has it."""
        if any(each is trigger for each in self.triggers):
            if (mask := getattr(trigger, "mask", None)) is not None and mask._holder not in (None, self):
                mask._release()
            self.area._triggers.remove(trigger)


def _mask_of(thing: Object) -> Mask:
    if (mask := getattr(thing, "_mask", None)) is not None and mask._is_current():
        return mask
    if not thing.area.world.is_alive(thing.id):
        return EmptyMask()
    return thing.mask if isinstance(thing, Entity) else mask_in_tables(thing)
