"""What the inspector shows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from imgui_bundle import imgui

from serried.ecs import NO_ENTITY, Time, World, entity_name
from serried.ecs.errors import SerriedError
from serried.ecs.plugin import ENTITY, INDEX_MASK, Schema, Table, schema_of
from serried.levels.components import Identity
from serried.render.components import DebugView
from serried.render.renderer import Renderer
from serried.render.schedule import FrameSchedule
from serried.render.windows.events import Area
from serried.tools.inspector.editors import edit

if TYPE_CHECKING:
    from serried.tools.inspector.inspector import Inspector

_OPEN = imgui.TreeNodeFlags_.default_open.value
_SMOOTHING = 0.1  # The weight of the latest frame in the times that are shown.


class Panels:
    def __init__(self) -> None:
        self.is_picking = False
        self.complaint = ""  # Why the last edit was refused.
        self._filter = ""
        self._seconds: dict[str, float] = {}

    def show(self, inspector: Inspector, renderer: Renderer, size: tuple[int, int], area: Area) -> None:
        world, unit, once = renderer.world, imgui.get_font_size(), imgui.Cond_.once.value
        if self.is_picking and imgui.is_mouse_clicked(0) and not imgui.get_io().want_capture_mouse:
            place = imgui.get_mouse_pos()
            inspector.selected, self.is_picking = (
                renderer.pick((place.x - area[0], place.y - area[1]), area[2:]),
                False,
            )
        imgui.set_next_window_pos((0, 0), once)
        imgui.set_next_window_size((min(32 * unit, size[0]), size[1]), once)
        is_shown, is_open = imgui.begin("Inspector", True)
        inspector.is_open = bool(is_open)
        if is_shown:
            self._time(inspector, world)
            if self.complaint:
                imgui.text_wrapped(self.complaint)
            if imgui.begin_tab_bar("tabs"):
                for name, tab in (
                    ("Entities", self._entities),
                    ("Resources", self._resources),
                    ("Systems", self._systems),
                ):
                    if imgui.begin_tab_item(name)[0]:
                        tab(inspector, renderer)
                        imgui.end_tab_item()
                imgui.end_tab_bar()
        imgui.end()

    def _time(self, inspector: Inspector, world: World) -> None:
        step, history, outlines = world.resource(Time).step, inspector.history, world.resource(DebugView)
        if imgui.button("Resume" if inspector.is_paused else "Pause"):
            inspector.is_paused = not inspector.is_paused
        imgui.same_line()
        if imgui.button("Back") and step - 1 in history:
            self._attempt(inspector.rewind, step - 1)
        imgui.same_line()
        if imgui.button("Step"):
            inspector.step()
        imgui.same_line()
        imgui.text(f"step {step:,}, {len(world):,} entities")
        if history:
            at = min(max(step - history.start, 0), len(history) - 1)
            changed, at = imgui.slider_int("Rewind", at, 0, len(history) - 1, f"%d of {len(history) - 1}")
            if changed:
                self._attempt(inspector.rewind, history.start + at)
        outlines.shapes = imgui.checkbox("Collision shapes", outlines.shapes)[1]
        imgui.same_line()
        outlines.contacts = imgui.checkbox("Contacts", outlines.contacts)[1]

    def _attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        try:
            action(*arguments)
            self.complaint = ""
        except SerriedError as error:
            self.complaint = str(error)

    def _entities(self, inspector: Inspector, renderer: Renderer) -> None:
        world = renderer.world
        self._filter = imgui.input_text_with_hint("##filter", "a component, a name or an id", self._filter)[1]
        imgui.same_line()
        self.is_picking = imgui.checkbox("Pick", self.is_picking)[1]
        imgui.begin_child(
            "tables", (0, imgui.get_content_region_avail().y * 0.35), imgui.ChildFlags_.borders.value
        )
        for table in sorted(world.tables.all, key=lambda each: [schema.name for schema in each.ordered]):
            title = ", ".join(each.label for each in table.ordered) or "no components"
            ids = _matching(table, title, self._filter.strip().casefold())
            if len(ids) and imgui.tree_node(f"{len(ids):,} x {title}###{table.number}"):
                clipper = imgui.ListClipper()
                clipper.begin(len(ids))
                while clipper.step():
                    for entity in ids[clipper.display_start : clipper.display_end].tolist():
                        if imgui.selectable(_title(world, entity), entity == inspector.selected)[0]:
                            inspector.selected = entity
                imgui.tree_pop()
        imgui.end_child()
        imgui.begin_child("entity")
        if world.is_alive(inspector.selected):
            self._entity(inspector, world, inspector.selected)
        elif inspector.selected != NO_ENTITY:
            imgui.text(f"{entity_name(inspector.selected)} is not alive")
        imgui.end_child()

    def _entity(self, inspector: Inspector, world: World, entity: int) -> None:
        def write(cls: type, name: str, value: Any) -> None:
            world.write(entity, cls(**{name: value}))

        imgui.text(_title(world, entity))
        imgui.push_id(str(entity))  # Or text that is being typed would pass to the next one selected.
        for cls in world.components(entity):
            schema = schema_of(cls)
            imgui.push_id(schema.name)
            changed, is_on = imgui.checkbox("##enabled", world.is_enabled(entity, cls))
            if changed:
                self._attempt(world.enable if is_on else world.disable, entity, cls)
            imgui.same_line()
            if imgui.collapsing_header(schema.label, _OPEN):
                self._fields(inspector, world, schema, world.get(entity, cls), functools.partial(write, cls))
            imgui.pop_id()
        children = world.children(entity)
        if len(children) and imgui.collapsing_header(f"{len(children):,} children###children"):
            for child in children[:1000].tolist():
                if imgui.selectable(_title(world, child), False)[0]:
                    inspector.selected = child
        imgui.pop_id()

    def _fields(self, inspector: Inspector, world: World, schema: Schema, source: Any, write: Any) -> None:
        def one(field: Any) -> None:
            value = getattr(source, field.name)
            if field.type is ENTITY:
                if imgui.button(f"{'none' if value == NO_ENTITY else _title(world, value)}##{field.name}"):
                    inspector.selected = value
                imgui.same_line()
                imgui.text(field.name)
            elif (edited := edit(field, value))[0]:
                if field.asset:
                    world.assets.resolve(edited[1], field.asset)
                write(field.name, edited[1])
                self.complaint = ""

        for each in schema.fields:
            try:
                one(each)
            except (SerriedError, ValueError) as error:  # A column may hold what no member of its enum is.
                self.complaint = str(error)

    def _resources(self, inspector: Inspector, renderer: Renderer) -> None:
        world = renderer.world
        for schema in sorted(
            (each for each in world.tables.schemas.values() if each.role == "resource"),
            key=lambda each: each.label,
        ):
            if imgui.collapsing_header(f"{schema.label}##{schema.name}"):
                imgui.push_id(schema.name)
                source = world.resource(schema.cls)
                self._fields(inspector, world, schema, source, functools.partial(setattr, source))
                imgui.pop_id()

    def _systems(self, inspector: Inspector, renderer: Renderer) -> None:
        systems, frame, earlier = renderer.world.systems, renderer.statistics, self._seconds
        in_frames = {
            f"frame: {name}": each for name, each in FrameSchedule.of(renderer.world).systems.items()
        }
        latest = {name: each.last_seconds * each.enabled for name, each in (systems | in_frames).items()}
        self._seconds = {
            name: now + (earlier.get(name, now) - now) * (1 - _SMOOTHING) for name, now in latest.items()
        }
        total = sum(map(self._seconds.__getitem__, systems))
        imgui.text(f"systems {total * 1e3:.2f} ms, frame {frame.seconds * 1e3:.2f} ms")
        imgui.text(f"{frame.drawn:,} of {frame.instances:,} drawn, in {frame.draw_calls:,} calls")
        for name, seconds in self._seconds.items():
            imgui.progress_bar(
                seconds / ((frame.seconds if name in in_frames else total) or 1),
                (10 * imgui.get_font_size(), 0),
                f"{seconds * 1e3:.3f} ms",
            )
            imgui.same_line()
            if name in in_frames:
                imgui.text(name)
            else:
                systems[name].enabled = imgui.checkbox(name, systems[name].enabled)[1]


def _title(world: World, entity: int) -> str:
    is_named = world.is_alive(entity) and world.has(entity, Identity)
    identity = world.get(entity, Identity) if is_named else Identity()
    return f"{entity_name(entity)} {identity.name or identity.type}".strip()


def _matching(table: Table, title: str, wanted: str) -> Any:
    ids = table.ids
    if wanted in title.casefold():
        return ids
    index, _, generation = wanted.partition("v")
    if wanted.isascii() and index.isdigit() and len(wanted) < 20 and (generation.isdigit() or not generation):
        found = ids[ids & INDEX_MASK == min(int(index), INDEX_MASK)].tolist()
        return np.array([each for each in found if not generation or entity_name(each) == wanted], np.int64)
    if (schema := schema_of(Identity)) not in table.schemas:
        return ids[:0]
    names = table.expose(schema.by_name["name"])
    return ids[np.fromiter((wanted in each.casefold() for each in names), np.bool_, len(names))]
