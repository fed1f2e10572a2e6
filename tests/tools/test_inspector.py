import enum
import importlib.util

import numpy as np
import pytest

import serried as sr
from tests.conftest import unavailable
from tests.render.desktop import running

SIZE, LEFT, Key = (900, 700), sr.MouseButton.LEFT, sr.Key


class Mood(enum.IntEnum):
    CALM, CROSS = 1, 5


@sr.component
class Crate:
    weight: sr.f32 = sr.field(2.0, min=0)
    count: sr.u64 = 1 << 63
    is_full: bool = False
    mood: Mood = Mood.CALM
    label: str = "tea"
    owner: sr.EntityId = sr.NO_ENTITY


@pytest.fixture(autouse=True)
def _has_imgui():
    if not importlib.util.find_spec("imgui_bundle"):
        unavailable("imgui-bundle is not installed")


def drift(transform: sr.Transform, crate: sr.Read[Crate]) -> None:
    transform.position[:, 2] -= 1


class Desk:
    """Runs frames as a window does, and finds each widget by watching imgui place it."""

    def __init__(self, monkeypatch):
        from serried.tools.inspector.screen import imgui

        self.world, self.keys, self.inspector, self.places = sr.World(), sr.Input(), sr.Inspector(), {}
        self.world.install(self.keys)
        self.world.install(self.inspector)
        self.world.add_system(drift)
        self.world.spawn(sr.Camera(orthographic=True), sr.Transform((-3, 0, 0)))
        self.crate = self.world.spawn(Crate, sr.Sphere(1), sr.Visual, sr.Identity("Big crate"))
        self.renderer, self.pacer, self.seen = sr.Renderer(self.world, samples=1), sr.Pacer(), []
        self.world.add_system(lambda: self.seen.extend(self.keys.all_started), name="watch")

        def watched(function):
            def call(label, *arguments, **options):
                result = function(label, *arguments, **options)
                corner = imgui.get_item_rect_min()
                self.places[label.partition("###")[0]] = corner.x + 9, corner.y + 7
                return result

            return call

        names = (
            "button checkbox selectable tree_node drag_float input_text input_text_with_hint combo slider_int"
        )
        for name in *names.split(), "begin_tab_item", "collapsing_header":
            monkeypatch.setattr(imgui, name, watched(getattr(imgui, name)))
        self.frames(1)
        self.keys.tap(Key.F12)
        self.frames()

    def frames(self, count=3):
        for _ in range(count):
            self.pacer.advance(self.world, 1 / 60)
            self.places.clear()
            self.inspector._panel(self.renderer, SIZE, (0, 0, *SIZE), 1.0, "rgba8unorm")

    def click(self, label):
        self.keys.point_mouse(*self.places[label] if isinstance(label, str) else label)
        self.frames(2)
        self.keys.tap(LEFT)
        self.frames(4)

    def type(self, label, text):
        self.keys.press(Key.LEFT_CONTROL)
        self.click(label)
        self.keys.tap(Key.A)
        self.keys.release(Key.LEFT_CONTROL)
        self.frames()
        self.keys.type_text(text)
        self.keys.tap(Key.ENTER)
        self.frames(4)

    @property
    def step(self):
        return self.world.resource(sr.Time).step


@pytest.fixture
def desk(gpu, monkeypatch):
    return Desk(monkeypatch)


def test_pause_step_and_rewind_give_the_states_that_were(desk):
    hashes = {}
    desk.world.hooks.after_step.append(lambda world: hashes.update({desk.step: world.state_hash()}))
    desk.click("Pause")
    paused = desk.step
    desk.click("Step")
    assert desk.step == paused + 1
    desk.click("Back")
    desk.click("Back")
    assert desk.step == paused - 1 and desk.world.state_hash() == hashes[paused - 1]
    desk.click("Collision shapes")
    desk.click("Rewind")
    assert desk.step == 1 == -desk.world.get(desk.crate, sr.Transform).position.z
    assert desk.world.resource(sr.DebugView).shapes and desk.inspector.history == range(1, paused + 2)
    desk.click("Resume")
    assert desk.inspector.history == range(1, desk.step + 1) and 1 < desk.step < paused and not desk.seen


def test_an_entity_is_found_and_its_fields_are_edited(desk):
    desk.type("##filter", "big")
    table = "1 x Crate, Identity, Sphere, Transform, Visual"
    assert [each for each in desk.places if " x " in each] == [table]
    desk.click(table)
    desk.click("1v1 Big crate")
    for label, text in ("weight", "7.5"), ("count", str(2**64 - 1)), ("label", "thé"):
        desk.type(label, text)
    desk.click("is_full")
    desk.click("mood")
    desk.click((desk.places["mood"][0], desk.places["mood"][1] + 45))
    edited = Crate(7.5, 2**64 - 1, True, Mood.CROSS, "thé")
    assert desk.world.read(desk.crate, Crate) == edited
    for label, text, complaint in ("weight", "-1", "Crate.weight"), ("count", "many", "takes a number"):
        desk.type(label, text)
        assert (
            desk.world.read(desk.crate, Crate) == edited
            and complaint in desk.inspector._screen._panels.complaint
        )
    assert set(desk.seen) == {Key.LEFT_CONTROL}


def test_the_scene_is_picked_and_otherwise_keeps_its_input(desk):
    desk.click("Pick")
    desk.click((450 + 3 * 70, 350))
    assert desk.inspector.selected == desk.crate and not desk.seen
    desk.click((800, 100))
    desk.keys.tap(Key.F12)
    desk.click((20, 300))
    assert desk.seen == [LEFT, LEFT] and not desk.inspector.is_open


def test_systems_are_listed_and_can_be_paused_and_resources_edited(desk):
    desk.click("Systems")
    desk.click("drift")
    assert not desk.world.systems["drift"].enabled and "read_input" in desk.places
    desk.click("Resources")
    desk.click("DebugView##serried.DebugView")
    desk.type("normal_length", "3")
    assert desk.world.resource(sr.DebugView).normal_length == 3


def test_every_component_of_the_engine_is_shown_and_left_as_it_is(desk):
    desk.inspector.is_paused = True
    classes = [getattr(space, name) for space in (sr, sr.gui) for name in space.__all__]
    classes = [
        each for each in classes if getattr(getattr(each, "__schema__", None), "role", "") == "component"
    ]
    for cls in classes:
        desk.inspector.selected = desk.world.spawn(sr.Parent(desk.crate) if cls is sr.Parent else cls)
        before = desk.world.state_hash()
        desk.frames(1)
        assert desk.world.state_hash() == before and not desk.inspector._screen._panels.complaint
    desk.world.despawn(desk.inspector.selected)
    desk.frames(1)
    assert len(classes) > 40


def test_history_keeps_to_its_budget():
    world = sr.World()
    world.spawn_batch(1000, sr.Transform)
    world.install(inspector := sr.Inspector(history_bytes=int(5.5 * len(world.snapshot()))))
    for _ in range(20):
        world.step()
    assert inspector.history == range(16, 21)
    with pytest.raises(sr.SerriedError, match="steps 16 to 20, and not 3"):
        inspector.rewind(3)


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(sr.SerriedError, match=r"serried\[inspector\]"):
        sr.Inspector()


PROGRAM = """
import sys, threading
import serried as sr

class Field(sr.AreaState):
    def on_create(self, area):
        area.world.resource(sr.Background).color = "#204060"

def serve():
    for line in sys.stdin:
        print(eval(line), flush=True)

game, inspector = sr.Game("inspected", size=(600, 300), samples=1), sr.Inspector()
game.install(inspector)
threading.Thread(target=serve, daemon=True).start()
game.start(Field())
"""


def test_the_key_opens_it_in_a_real_window_and_a_click_pauses_the_game(display):
    with running(display, "-c", PROGRAM) as program:

        def background():
            return np.count_nonzero((program.screen() == (0x20, 0x40, 0x60)).all(axis=2))

        program.until(background, 600 * 300)
        window = program.focus("inspected")
        program.xdotool("key", "F12")
        program.until(lambda: 0 < background() < 300 * 300)
        program.xdotool("mousemove", "--window", window, 25, 36, "sleep", 0.2, "click", 1)
        program.until("inspector.is_paused")
        ticks = int(program.ask("game.ticks"))
        program.ask("inspector.step()")
        program.xdotool("key", "F12")
        program.until(background, 600 * 300)
        program.until("game.ticks", ticks + 1)
