"""A saved game: a world's save with one more key, which holds the classes' side of it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import operator
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from serried.ecs import World, checks, entity_name
from serried.ecs.errors import InvalidState, InvalidValue, Missing, SerriedError
from serried.ecs.plugin import Damaged, pack, unpack
from serried.game.clock import MAX_TIME_SCALE, GameClock
from serried.game.entity import Entity
from serried.game.objects import Object
from serried.game.phases import Phase
from serried.game.roster import Scripted
from serried.game.saving.value_reader import ValueReader, as_id, at
from serried.game.saving.value_writer import ValueWriter
from serried.game.saving.wiring import WiringReader, WiringWriter
from serried.game.states import AreaState, EntityState, as_tags
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Quat, Vec3
from serried.systems.callbacks.machines import InState, seat_machine
from serried.systems.callbacks.triggers import HasTriggers, links_of, seat_trigger

if TYPE_CHECKING:
    from serried.game.area import Area
    from serried.game.game import Game

VERSION = 1


def _has(area: Area, entity: Entity, cls: type) -> bool:
    return bool(area.world.is_alive(entity.id) and area.world.has(entity.id, cls))


def states_of(area: Area) -> dict[str, Any]:
    """All that is not in the tables, as plain data and arrays. Equal games give equal data."""
    values, roster = ValueWriter(area), area._roster
    wiring = WiringWriter(area, values)
    for entity in roster.known.values():
        if entity._machine is not None:
            values.stand_for(entity._machine, ["machine", entity.id])

    def root(owner: str, thing: Any) -> Any:
        return values.root(f"{owner}: {type(thing).__name__}", thing)

    state, entities, machines = root("the area", area.state), [], []
    for each in roster.known.values():
        owner = f"entity {entity_name(each.id)}"
        entities.append([each.id, root(owner, each.state), each._has_started, each._is_marked])
        if isinstance(pose := each._transform, SimpleNamespace):  # Its row went before its `on_destroy`.
            entities[-1].append({name: list(part) for name, part in vars(pose).items()})
        if each._machine is not None and (each._machine.state is not None or _has(area, each, InState)):
            machines.append([each.id, root(owner, each._machine.state)])
    triggers = [
        [
            link.entity,
            root(f"entity {entity_name(link.entity)}", link.trigger),
            link.sensor,
            list(link.inside),
        ]
        for link in sorted(links_of(area._triggers), key=operator.attrgetter("rank"))
    ]
    camera, wired = values.root("the area's camera", area.camera), wiring.written()
    values.finish()
    return {
        "version": VERSION,
        "clock": dataclasses.asdict(area.game._clock),
        "phase": [area.game._phases.current.name, area.game._phases.wanted.name],
        "area": {
            "state": state,
            "camera": camera,
            "is_2d": area.is_2d,
            "is_furnished": area._is_furnished,
            "overlay": [int(area.overlay_width), int(area.overlay_height)],
        },
        "entities": entities,
        "gone": values.gone,
        "machines": machines,
        "triggers": triggers,
        "wiring": wired,
        "classes": values.classes,
        "objects": values.objects,
    }


def packed(area: Area) -> list[Any]:
    for script in (each for each in area.scripts if not each.disposable):
        raise InvalidState(
            f"the script {script.name} is running, and a generator cannot be saved. Wait until "
            "`area.scripts` is empty, or start it with disposable=True for a save to leave it out."
        )
    states = states_of(area)
    return pack(unpack(area.world.to_bytes(), area.world.thread_pool) | {"game": states})


@contextlib.contextmanager
def naming(action: str, source: str) -> Iterator[None]:
    try:
        yield
    except SerriedError as error:
        if not str(error).startswith((f"cannot {action} {source}", source)):
            error.args = (f"cannot {action} {source}: {error}",)
        raise


def _last_pose(stored: dict[str, Any]) -> SimpleNamespace:
    return SimpleNamespace(
        position=Vec3(*stored["position"]), rotation=Quat(*stored["rotation"]), scale=Vec3(*stored["scale"])
    )


class Loading:
    """It fills a new area, so the one that is being played is untouched until all has gone well."""

    def __init__(self, data: bytes, source: str, folders: list[Path] | None = None) -> None:
        self._data, self.source, self._folders = data, source, folders
        with naming("load", source):
            try:
                self._document = unpack(data, ThreadPool(1))
            except Damaged as error:
                raise InvalidValue(f"{source} {error}") from None
            except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
                raise InvalidValue(f"{source} is not a valid save: {error}") from error
            self._read_outline(self._document)

    def _read_outline(self, document: Any) -> None:
        if not isinstance(document, dict) or not isinstance(stored := document.get("game"), dict):
            raise InvalidValue(f"{self.source} holds no saved game; a world's save is for world.load")
        if (version := stored.get("version")) != VERSION:
            raise InvalidValue(f"it has format version {version}, and this release reads version {VERSION}")
        self._stored = stored
        with at("its clock"):
            clock = stored["clock"]
            self.clock = GameClock(
                checks.whole_number("`ticks`", clock["ticks"], 0, 1 << 62),
                bool(clock["paused"]),
                checks.number("`time_scale`", clock["time_scale"], 0, MAX_TIME_SCALE),
                checks.number("`carry`", clock["carry"], 0, 1),
            )
            self.phase, self.next_phase = (Phase[each] for each in stored["phase"])
        with at("its states"):
            self._values = ValueReader(stored, self._folders)
        with at("the area"):
            self.state: AreaState = checks.instance(
                "its state", self._values.value(stored["area"]["state"]), AreaState
            )
            self.is_furnished = bool(stored["area"]["is_furnished"])

    def enter(self, game: Game) -> None:
        old, clock, wanted, renderer = game._area, game._clock, game._next, game._renderer
        phases = copy.copy(game._phases)
        if old is not None:
            old.world.require_idle("load")
            self._check_components()
        try:
            game._clock, game._renderer = copy.copy(self.clock), None
            game._phases.wanted = max(game.phase, self.phase)
            self._prepare(area := game._new_area(self.state))
            game._set_up(area, self.is_furnished)
            self._fill(area)
        except BaseException:
            game._phases = phases
            game.speakers.switch_to(None if old is None else old.world)
            raise
        finally:
            game._area, game._clock, game._next, game._renderer = old, clock, wanted, renderer
        try:
            game._leave_area()
        finally:  # Whatever an `on_destroy` has asked for, such as a screen for the game's end.
            game._area, game._clock, game._next = area, self.clock, None
            game._phases.wanted = max(game._phases.wanted, phases.wanted, self.next_phase)
            game.speakers.switch_to(area.world)
        self._tell_states(area)

    def _check_components(self) -> None:
        """On a spare world, since the speakers and the game's plugins follow the new one at once."""
        bare = b"".join(pack(self._document | {"objects": {}, "asset_states": []}))
        try:
            World(threads=1).from_bytes(bare, self.source)
        except Missing as error:
            if "does not declare" in str(error):
                raise
        except SerriedError:
            pass  # The real world may know better, and will say so if not.

    def _prepare(self, area: Area) -> None:
        """Before `on_setup`, which may read the state's attributes."""
        values, stored = self._values, self._stored
        values.area = area
        with naming("load", self.source):
            with at("its entities"):
                entries = list(stored["entities"])
            for number, entry in enumerate(entries):
                with at(f"entity number {number}"):
                    entity = self._entity(entry[0], entry[1], number)
                    entity._has_started = bool(entry[2])
                    values.entities[entity.id] = entity
            with at("the entities that have gone"):
                values.gone = [self._entity(each, state, -1) for each, state in stored["gone"]]
                for entity in values.gone:
                    entity._has_started = entity._is_marked = True
            with at("the area"):
                area._is_2d = bool(stored["area"]["is_2d"])
                area.overlay_width, area.overlay_height = checks.size(
                    "its overlay", stored["area"]["overlay"], 1 << 20
                )
            values.fill()

    def _entity(self, entity: Any, state: Any, order: int) -> Entity:
        state = checks.instance("its state", self._values.value(state), EntityState)
        return Entity(self._values.area, as_id(entity), state, order)

    def _fill(self, area: Area) -> None:
        world, values, stored = area.world, self._values, self._stored
        with naming("load", self.source):
            with at("its plugins and systems"):
                self._wiring = WiringReader(area, values, stored["wiring"])
                values.may_construct = True
                self._wiring.attach_before_tables()
            values.construct_all()
            area.game._phases.enable_those_due()  # The save may be from an earlier phase than the game's.
            area.game._phases.catch_up(world)
            # Before the roster and the plugins look, or they would strip the rows of what they cannot find.
            world.hooks.after_restore.append(self._seat_states)
            try:
                world.from_bytes(self._data, self.source)
            finally:
                world.hooks.after_restore.remove(self._seat_states)
            values.resume_all()
            with at("its entities"):
                for entity in values.gone:
                    entity._tags = as_tags(entity.state.tags)
            with at("the area"):
                area.camera = checks.instance("its camera", values.value(stored["area"]["camera"]), Object)

    def _seat_states(self) -> None:
        values, stored, area = self._values, self._stored, self._values.area
        world, roster = area.world, area._roster
        with at("its entities"):
            leaving = {
                values.entities[entity]: _last_pose(*pose) if pose else None
                for entity, _, _, is_leaving, *pose in stored["entities"]
                if is_leaving
            }
            roster.seat(values.entities, leaving)
            for entity in values.entities.values():
                if world.is_alive(entity.id):
                    world.get(entity.id, Scripted).entity = entity
        with at("its machines"):
            for entity, state in stored["machines"]:
                values.entities[entity]._machine = seat_machine(area._machines, entity, values.value(state))
        with at("its triggers"):
            for entity in world.query(HasTriggers).ids().tolist():  # Some may have lost their last.
                world.get(entity, HasTriggers).watches = ()
            for entity, trigger, sensor, inside in stored["triggers"]:
                owner = values.entities[entity].id
                seat_trigger(
                    area._triggers, owner, values.value(trigger), as_id(sensor), list(map(as_id, inside))
                )
        values.has_tables = True
        with at("its subscribers"):
            self._wiring.attach_listeners()
        values.fill()

    def _tell_states(self, area: Area) -> None:
        started = area.get_all_entities()
        with self._wiring.allowing_repeats(self.source):
            area._call("on_load")
            for entity in started:
                if not entity.is_destroyed:
                    entity._call(entity.state, "on_load")
