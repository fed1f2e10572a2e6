"""An area: one world, its state, and the systems that make a tick of it."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Parent, Stage, With, World, checks, system
from serried.ecs.errors import InvalidValue
from serried.game.entity import Entity
from serried.game.flat import FlatShapes
from serried.game.objects import Object, id_in
from serried.game.roster import EntityHandles, Roster
from serried.game.saving.classes import attributes_of, slots_of
from serried.game.saving.rewinding import Rewinder, put_back
from serried.game.saving.wiring import AreaWorld
from serried.game.scene import Scene
from serried.game.solidity import harden_bodies
from serried.game.states import AreaState, EntityState, require
from serried.game.timer_index import AreaTimer, TimerIndex
from serried.game.triggers import rebind_masks
from serried.game.vectors import as_triple, in_space
from serried.kernels.vectors import Vec2, Vec3
from serried.render.animation import Animations
from serried.render.cameras.camera import Camera, cameras_of
from serried.render.cameras.rigs import Cameras
from serried.render.cameras.screen import screen_to_ray, world_to_screen
from serried.render.gui.plugin import Controls
from serried.render.particles import Particles
from serried.systems.audio import Audio, Listener, Voice
from serried.systems.callbacks.handles import ChosenHandles, blame
from serried.systems.callbacks.machines import StateMachines, is_current
from serried.systems.callbacks.scripts import Script, Scripts
from serried.systems.callbacks.triggers import TriggerLink, Triggers, links_of
from serried.systems.physics import Physics, PhysicsSettings
from serried.systems.physics.push_out import PushOut
from serried.systems.timers.pace import Pace
from serried.systems.timers.timers import FiredTimers, Timer, Timers, count_down
from serried.systems.transform.components import Transform
from serried.systems.tweens import Tweens

if TYPE_CHECKING:
    from serried.game.game import Game

_PUSH_SPEED = 1000.0  # Entities that overlap are apart within a tick.


class Area:
    """Made by the game from an `AreaState`. `world` is an ordinary world: spawn in it, and add systems."""

    def __init__(self, game: Game, state: AreaState, world: AreaWorld) -> None:
        self.game, self.state, self._world = game, state, world
        self.world: World = world
        self.overlay_width: int = game.overlay_size[0]
        self.overlay_height: int = game.overlay_size[1]
        self.scene = Scene(self)
        self.camera = Object(self, world.spawn(Transform((0, 0, 10)), Camera, Listener))
        self._is_2d = self._is_furnished = False
        self._set_up = frozenset[str]()  # The attributes that the state's `on_setup` gave it.
        self._pace, self._rewinder = Pace.of(world), Rewinder()
        self._roster, self._triggers, self._flat_shapes = Roster(self), Triggers(), FlatShapes()
        self._machines, self._earlier_links = StateMachines(), list[TriggerLink]()
        self._own_timers, self._entity_timers = TimerIndex(world, AreaTimer), TimerIndex(world, Timer)
        self._scripts = Scripts()
        self._timers_owner = self.camera.id  # Only a key, which outlasts that camera.
        world.hooks.before_restore.append(self._install_plugins)
        world.hooks.rewind(self._keep, self._rewind)
        world.set_resource(ChosenHandles(EntityHandles(self)))
        world.set_resource(self)
        world.set_resource(self._roster)
        world.set_resource(PhysicsSettings(gravity=(0, 0, 0), max_push_speed=_PUSH_SPEED))
        for each in area_timers, area_step, create_entities, destroy_entities:
            world.add_system(each)
        world.install(Timers())
        for later in entity_timers, entity_step:
            world.add_system(later)
        world.install(self._machines)
        world.install(self._triggers)
        world.install(self._scripts)
        world.install(Tweens())
        world.hooks.rewind(self._keep_nothing, self._rewind_handles)
        world.add_system(paused_step)

    def __repr__(self) -> str:
        return f"<area of {type(self.state).__name__}, with {len(self._roster.known):,} entities>"

    def _install_plugins(self) -> None:
        """After `on_create`, which may have installed these with settings of its own, or before a load."""
        world = self.world
        if not world.has_plugin(Physics):
            settings: Any = world.resource(PhysicsSettings)
            world.install(Physics(**{name: getattr(settings, name) for name in settings.__schema__.by_name}))
        for plugin in Cameras, Animations, Controls, Particles:
            if not world.has_plugin(plugin):
                world.install(plugin())

    def _finish_setting_up(self) -> None:
        self._world.wiring.note("engine")
        with self._world.wiring.as_in_any_load():
            self._install_plugins()
            self.world.add_system(harden_bodies)
            if not self.world.has_plugin(PushOut):
                self.world.install(PushOut())

    def _set_up_state(self) -> None:
        slots = slots_of(type(self.state))
        earlier = attributes_of(self.state, slots)
        self._call("on_setup", self)
        now = attributes_of(self.state, slots)
        self._set_up = frozenset(
            name for name in now if name not in earlier or now[name] is not earlier[name]
        )

    def _call(self, method: str, *arguments: Any) -> None:
        try:
            getattr(self.state, method)(*arguments)
        except Exception as error:
            blame(error, self.state, method, None, self.game.ticks)
            raise

    def _other_states(self) -> list[tuple[int, Any]]:
        """The game's objects that a snapshot rewinds, besides `state`, each with its entity."""
        entities = self._roster.known.values()
        return [
            *((each.id, each.state) for each in entities),
            *((each.id, each._machine.state) for each in entities if each._machine is not None),
            *((link.entity, link.trigger) for link in links_of(self._triggers)),
            *((NO_ENTITY, thing) for kind, thing, _ in self._world.wiring.attached if kind == "resource"),
        ]

    def _keep(self) -> Any:
        undo = self._rewinder.keep(self.state, self._set_up, [state for _, state in self._other_states()])
        return self._roster.keep(), undo, copy.copy(self.game._clock), self.camera

    def _rewind(self, kept: Any) -> None:
        """Before the plugins rewind. Whether the game is paused is left as it is."""
        self._earlier_links = links_of(self._triggers)
        if kept is not None:
            kept, undo, clock, self.camera = kept
            put_back(undo)
            if self.game._area is self:
                self.game._clock = dataclasses.replace(clock, paused=self.game.paused)
        self._roster.reindex(kept)

    def _keep_nothing(self) -> None:
        """`_rewind_handles` works from the tables."""

    def _rewind_handles(self, kept: Any) -> None:
        rebind_masks(self, self._earlier_links)
        self._earlier_links = []
        for entity in self._roster.known.values():
            if entity._machine is not None and not is_current(self._machines, entity.id, entity._machine):
                entity._machine = None
        self._own_timers.reindex()
        self._entity_timers.reindex()

    @property
    def is_2d(self) -> bool:
        """Whether `make_2d` has been called."""
        return self._is_2d

    def make_2d(self, height: float | None = None) -> None:
        """Look at x and y, with y up and `height` units in view: by default, one per overlay pixel.

        Call it before giving entities their masks.
        """
        height = self.overlay_height if height is None else checks.number("height", height, 1e-6, 1e9)
        self._is_2d = True
        self.world.write(
            self.camera.id, Camera(orthographic=True, height=height), Transform((0, 0, 0), (0, 0, 0, 1))
        )
        self.world.resource(PhysicsSettings).units_per_metre = min(max(height / 15, 1e-3), 1e6)

    @property
    def gravity(self) -> Vec3:
        """It pulls bodies and movable entities. There is none at first."""
        return self.world.resource(PhysicsSettings).gravity

    @gravity.setter
    def gravity(self, gravity: Any) -> None:
        self.world.resource(PhysicsSettings).gravity = in_space(gravity)

    def _main_camera(self) -> int | None:
        """`camera` or, if that does not draw in the first window, the first that does."""
        cameras = cameras_of(self.world, 0)
        return self.camera.id if self.camera.id in cameras else next(iter(cameras), None)

    def to_overlay(self, point: Any) -> Vec2 | None:
        """Where on the overlay the camera shows a point of the world; None if it is behind the camera."""
        if (camera := self._main_camera()) is None:
            return None
        size = self.game.screen_size
        point = as_triple("a point", point)
        *pixel, depth = world_to_screen(self.world, camera, point, size).tolist()
        if depth <= 0 and not self.world.get(camera, Camera).orthographic:
            return None
        return Vec2(*self.game._overlay().to_logical(pixel, size))

    def to_world(self, point: Any) -> Vec3 | None:
        """The point at y = 0, or in 2D at z = 0, that is seen at a point of the overlay, if there is one."""
        if (camera := self._main_camera()) is None:
            return None
        size, axis = self.game.screen_size, 2 if self._is_2d else 1
        scale, *corner = self.game._overlay().placement(size)
        pixel = checks.frozen_array("a point of the overlay", point, np.float64, 2) * scale + corner
        origin, direction = screen_to_ray(self.world, camera, pixel, size)
        if not direction[axis] or origin[axis] * direction[axis] > 0:
            return None
        found = origin - direction * origin[axis] / direction[axis]
        found[axis] = 0
        return Vec3(*found.tolist())

    def create_entity(self, state: EntityState, position: Any = None) -> Entity:
        """It can be set up at once. It starts, and is found, from the next phase that creates entities."""
        require("create_entity", state, EntityState)
        return self._roster.create(state, Transform if position is None else Transform(in_space(position)))

    def adopt(self, entity_id: int, state: EntityState) -> Entity:
        """Give a state to a plain row, such as one from a level. It starts as a new entity does."""
        require("adopt", state, EntityState)
        if (known := self.entity(entity_id)).state is not None:
            raise InvalidValue(f"{known} already has a state")
        return self._roster.create(state, row=known.id)

    def entity(self, entity_id: int) -> Entity:
        """The `Entity` for an id from a query, a ray or a message."""
        entity_id = self.world.tables.one(entity_id)
        return self._roster.known.get(entity_id) or Entity(self, entity_id, None, -1)

    def get_all_entities(self) -> list[Entity]:
        """Those that have started and are not destroyed, in the order of their creation."""
        return list(self._roster.started.values())

    def find_entities(self, tag: str) -> list[Entity]:
        """Those of `get_all_entities` that have this tag."""
        return list(self._roster.by_tag.get(tag, {}).values())

    def find_first_entity(self, tag: str) -> Entity | None:
        """The first of `find_entities`, or None."""
        return next(iter(self._roster.by_tag.get(tag, {}).values()), None)

    def set_timer(self, index: int, ticks: int, looping: bool = False) -> None:
        """`on_timer(index)` is called in the `ticks`-th timer phase from now. Setting replaces."""
        self._own_timers.set(self._timers_owner, index, ticks, looping)

    def clear_timer(self, index: int) -> None:
        """Cancel a timer, if it is set."""
        self._own_timers.clear(self._timers_owner, index)

    def ticks_left(self, index: int) -> int:
        """Until a timer fires; 0 if it is not set."""
        return self._own_timers.left(self._timers_owner, index)

    def start_script(
        self, steps: Generator[Any, None, object], *, while_paused: bool = False, disposable: bool = False
    ) -> Script:
        """Run a generator that yields what it waits for, such as `sr.wait(2)`. It ends with the area."""
        return self._scripts.start(steps, while_paused=while_paused, disposable=disposable)

    @property
    def scripts(self) -> list[Script]:
        """Those that are running, the entities' included. Unless all are `disposable`, a save is refused."""
        return self._scripts.running

    def create_audio(self, sound: Any, **fields: Any) -> Voice:
        """A sound, or the name of one, ready to `play`. `fields` are those of `Audio`."""
        return self._voice(sound, fields)

    def create_positional_audio(self, sound: Any, source: Object | Any, **fields: Any) -> Voice:
        """The same, heard from a point, or from an entity or an object, with which it is destroyed."""
        fields.setdefault("positional", True)
        if isinstance(source, Object):
            return self._voice(sound, fields, Transform, Parent(id_in(self, source)))
        return self._voice(sound, fields, Transform(in_space(source)))

    def _voice(self, sound: Any, fields: dict[str, Any], *place: Any) -> Voice:
        fields.setdefault("playing", False)
        return Voice(self.world, self.world.spawn(Audio(sound, **fields), *place))


@system(stage=Stage.PRE_UPDATE)
def area_timers(world: World, area: Area, fired: FiredTimers) -> None:
    timers = area._own_timers
    timers.drop_spent()
    area._entity_timers.drop_spent()
    timers.touched.clear()
    if timers.is_empty() or not area._pace.counts_timers:
        return
    due = iter(sorted(count_down(world.query(EntityId, AreaTimer), fired.scratch).tolist()))
    try:
        for owner, index in due:
            if (owner, index) not in timers.touched:
                area._call("on_timer", index)
    finally:
        for owner, index in due:
            timers.postpone(owner, index)


@system(stage=Stage.PRE_UPDATE)
def area_step(area: Area) -> None:
    area._call("on_step")


@system(stage=Stage.PRE_UPDATE, while_paused=True)
def paused_step(area: Area) -> None:
    if area._pace.is_paused:
        area._call("on_paused_step")
        area._roster.step_paused()


@system(stage=Stage.PRE_UPDATE)
def create_entities(roster: Roster) -> None:
    roster.start_pending()


@system(stage=Stage.PRE_UPDATE)
def destroy_entities(roster: Roster) -> None:
    roster.destroy_marked()


@system(stage=Stage.PRE_UPDATE, when=With[Timer])
def entity_timers(roster: Roster, fired: FiredTimers) -> None:
    roster.fire_timers(fired.rows)


@system(stage=Stage.PRE_UPDATE)
def entity_step(roster: Roster) -> None:
    roster.step()
