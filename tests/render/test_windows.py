import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import serried as sr
from serried.render.windows.events import EventFeed
from serried.render.windows.gamepads import Gamepads
from tests.render.desktop import running

PROGRAM = """
import select, sys
import serried as sr

world, keys, log = sr.World(), sr.Input(), []
world.resource(sr.Background).color = "#204060"
world.spawn(sr.Sprite(size=(1, 1), color="#c8641e"))
world.spawn(sr.Camera(orthographic=True, height=2))
world.spawn(sr.Transform((9, 0, 0)), sr.Sprite(size=(9, 9), color="#10f010"))
world.spawn(sr.Transform((9, 0, 0)), sr.Camera(orthographic=True, height=2, window=1))
first, second = sr.Window("first", (320, 200), input=keys), sr.Window("second", (100, 80), number=1)
first._glfw.set_window_pos(first._handle, 50, 50)
first._glfw.set_window_pos(second._handle, 1000, 600)
world.install(keys)
turned = [0, 0]

def watch(keys: sr.Input):
    log.extend(each.name for each in keys.all_started)
    log.extend(keys.text)
    turned[:] = keys.mouse_movement + turned

def serve():
    if select.select([sys.stdin], [], [], 0.005)[0]:
        print(eval(sys.stdin.readline()), flush=True)

world.add_system(watch)
corner = lambda graphics: (graphics.clip(0, 0, 96, 99), graphics.rect(0, 0, 200, 54, "#ff00ff"))
sr.run(world, first, second, renderer=sr.Renderer(world, samples=1), until=serve, draw=corner)
print("ended", flush=True)
"""


@pytest.fixture(scope="module")
def program(display):
    with running(display, "-c", PROGRAM) as started:
        started.until("world.resource(sr.Time).step > 2")
        yield started


def area_of(program, color):
    return int((program.screen() == tuple(bytes.fromhex(color))).all(axis=2).sum())


def test_two_windows_show_their_cameras_in_true_colours_under_the_overlay(program):
    program.until(lambda: [area_of(program, each) for each in ("c8641e", "10f010")], [100 * 100, 100 * 80])
    assert area_of(program, "ff00ff") == 40 * 22


def test_real_keys_text_and_the_mouse_arrive(program):
    window = program.focus("first")
    program.ask("log.clear()")
    program.xdotool("key", "shift+h", "mousemove", "--window", window, 30, 40, "click", 3, "click", 4)
    program.until("sorted(log)", sorted(["LEFT_SHIFT", "H", "H", "RIGHT", "WHEEL"]))
    program.until(
        "keys.mouse_position, keys.screen_size, turned", "(Vec2(30.0, 40.0), (320, 200), [0.0, 0.0])"
    )


def test_keys_do_not_stick_when_the_focus_goes(program):
    program.focus("first")
    program.xdotool("keydown", "w")
    program.until("keys.down(sr.Key.W)")
    program.xdotool("windowminimize", "--sync", program.window("first"))
    program.until("first.is_minimised")
    program.xdotool("keyup", "w")
    step = int(program.ask("world.resource(sr.Time).step"))
    program.until(f"not keys.down(sr.Key.W) and world.resource(sr.Time).step > {step + 3}")
    program.ask("first._glfw.restore_window(first._handle)")
    program.until(lambda: area_of(program, "c8641e"), 100 * 100)


def test_a_click_takes_the_pointer_and_escape_gives_it_back(program):
    window = program.focus("first")
    program.ask("setattr(keys, 'pointer_lock', True)")
    program.xdotool("mousemove", "--window", window, 100, 100, "click", 1)
    program.until("keys.is_pointer_locked and first._feed._is_locked")
    program.until(lambda: program.xdotool("mousemove_relative", 9, 0) or program.ask("turned[0] > 400"))
    program.xdotool("key", "Escape")
    program.until("keys.is_pointer_locked", False)


def test_resizing_full_screen_vsync_and_a_render_size_of_its_own(program):
    program.xdotool("windowsize", "--sync", program.window("first"), 500, 300)
    program.until(lambda: area_of(program, "c8641e"), 150 * 150)
    program.ask("setattr(first, 'vsync', False), setattr(first, 'fullscreen', True)")
    program.until(lambda: area_of(program, "c8641e"), 400 * 400)
    program.ask("setattr(first, 'render_size', (8, 8)), setattr(first, 'smooth', False)")
    program.until(lambda: area_of(program, "000000") > 400 * 800 and area_of(program, "c8641e"), 400 * 400)
    program.ask("setattr(first, 'fullscreen', False)")
    program.until("first.size", (500, 300))


def test_the_mouse_and_the_overlay_keep_to_the_picture_between_the_bars(program):
    program.xdotool("windowsize", "--sync", window := program.focus("first"), 500, 300)
    program.ask("setattr(first, 'render_size', (16, 9))")
    program.until("first.screen_size, keys.screen_size", ((500, 281), (500, 281)))
    program.ask("setattr(first, 'render_size', (32, 32))")
    program.xdotool("mousemove", "--window", window, 130, 40)
    program.until("keys.mouse_position, keys.screen_size", "(Vec2(30.0, 40.0), (300, 300))")
    # An eighth of 300 by 169 pixels, less its soft edges.
    program.until(lambda: area_of(program, "ff00ff"), 37 * 21)


def test_closing_the_windows_ends_the_run(program):
    for title in "second", "first":
        program.focus(title)
        program.xdotool("key", "alt+F4")
        if title == "second":
            program.until("second.is_open", False)
    assert program.process.stdout.readline() == "ended\n" and program.process.wait(30) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_with_no_screen_a_window_is_an_error_that_says_so():
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    program = "import serried as sr; sr.Window()"
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert "no screen" in result.stderr.splitlines()[-1]


class Glfw:
    """Stands in for hardware that a virtual screen lacks: a scaled display, and pads."""

    def __init__(self):
        self.pads, self.callbacks = {}, {}
        self.joystick_is_gamepad, self.get_gamepad_state = self.pads.__contains__, self.pads.get
        self.unmapped = {}  # GUIDs, by joystick.
        self.joystick_present = lambda joystick: joystick in self.pads | self.unmapped
        self.get_joystick_name, self.get_joystick_guid = lambda _: b"Arcade stick", self.unmapped.get
        self.get_framebuffer_size, self.get_window_size = lambda _: (800, 600), lambda _: (400, 300)

    def update_gamepad_mappings(self, lines):
        for joystick in [each for each, guid in self.unmapped.items() if guid.decode() in lines]:
            self.pads[joystick] = SimpleNamespace(buttons=[0] * 15, axes=[0] * 6)

    def __getattr__(self, name):
        return lambda handle, callback: self.callbacks.__setitem__(name, callback)


def stepped(keys):
    world = sr.World()
    world.install(keys)
    world.step()
    return keys


def test_on_a_scaled_display_the_mouse_is_in_real_pixels():
    glfw, keys = Glfw(), sr.Input()
    EventFeed(glfw, None, 0, keys, lambda size: (0, 0, *size))
    glfw.callbacks["set_cursor_pos_callback"](None, 100, 50)
    assert (stepped(keys).mouse_position, keys.screen_size) == ((200, 100), (800, 600))


def test_pads_are_hot_plugged_with_triggers_at_rest_and_up_positive():
    glfw, keys, pads = Glfw(), sr.Input(dead_zone=0), Gamepads()
    for joystick in 3, 7:
        glfw.pads[joystick] = SimpleNamespace(buttons=np.eye(15, dtype=int)[0], axes=[0, -1, 0, 0, -1, 0])
    pads.poll(glfw, keys)
    assert stepped(keys).gamepads == [0, 1] and keys.started(sr.GamepadButton.A, pad=1)
    assert [keys.axis(each) for each in sr.GamepadAxis] == [0, 1, 0, 0, 0, 0.5]
    unplugged = glfw.pads.pop(3)
    pads.poll(glfw, keys)
    assert stepped(keys).gamepads == [1] and keys.released(sr.GamepadButton.A, pad=0)
    glfw.pads[9] = unplugged
    pads.poll(glfw, keys)
    assert stepped(keys).gamepads == [0, 1]


def test_a_pad_with_no_mapping_is_reported_once_and_can_be_given_one(caplog, monkeypatch):
    glfw, keys, pads = Glfw(), sr.Input(), Gamepads()
    glfw.unmapped[2] = b"03000000abcd"
    for _ in range(3):
        pads.poll(glfw, keys)
    (message,) = caplog.messages
    assert "'Arcade stick'" in message and "03000000abcd" in message and stepped(keys).gamepads == []
    monkeypatch.setenv("SDL_GAMECONTROLLERCONFIG", "03000000abcd,Arcade stick,a:b0,")
    Gamepads().poll(glfw, keys)
    assert stepped(keys).gamepads == [0] and len(caplog.messages) == 1


def test_our_numbers_are_glfws():
    glfw = pytest.importorskip("glfw")
    assert all(getattr(glfw, f"KEY_{key.name.removeprefix('DIGIT_')}") == key for key in sr.Key)
    for kind, prefix in (sr.GamepadButton, "GAMEPAD_BUTTON_"), (sr.GamepadAxis, "GAMEPAD_AXIS_"):
        assert [getattr(glfw, prefix + each.name) for each in kind] == list(range(len(kind)))
