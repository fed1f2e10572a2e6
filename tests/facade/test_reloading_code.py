"""Editing a program's files while it runs."""

import importlib
import itertools
import os
import sys

import pytest

from serried.render.windows import reloading
from tests.render.desktop import running

RULES = "SPEED = 1\n"
PLAY = """\
import serried as sr
from hot_rules import SPEED

DOUBLE = SPEED * 2
game = sr.Game(headless=True, reload=True)
log = []


@sr.component
class Heat:
    degrees: sr.f32 = 0.0


@sr.message
class Ping:
    pass


def warmth(degrees):
    return degrees + 1.0


@sr.system(compiled=True)
def warm(heat: Heat):
    heat.degrees = warmth(heat.degrees)


@game.add_system
@sr.system(every=3)
def listen(pings: sr.Inbox[Ping], new: sr.Query[sr.EntityId, sr.Added[Heat]]):
    log.append((len(pings), sum(len(ids) for (ids,) in new)))


class Walker(sr.EntityState):
    steps = 0

    def on_step(self):
        self.steps += DOUBLE


class Idler(Walker):
    pass


class Stone(sr.EntityState):
    pass


class Field(sr.AreaState):
    def on_create(self, area):
        self.walker, self.idler, self.stone = (area.create_entity(c()).state for c in (Walker, Idler, Stone))
        self.ember = area.world.spawn(Heat)
        self.greet = lambda: "hello"


game.set_area(Field())
"""
_stamps = itertools.count(1)


def edit(path, old, new):
    text = path.read_text("utf-8-sig")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")
    os.utime(path, (stamp := next(_stamps), stamp))


@pytest.fixture
def play(tmp_path, monkeypatch):
    (tmp_path / "hot_rules.py").write_text(RULES)
    (tmp_path / "hot_play.py").write_bytes(b"\xef\xbb\xbf" + PLAY.replace("\n", "\r\n").encode())
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(reloading, "_SECONDS_BETWEEN_LOOKS", 0)
    module = importlib.import_module("hot_play")
    module.game.tick()
    module.field, module.world = module.game.current_area.state, module.game.current_area.world

    def save(old, new, name="hot_play.py"):
        edit(tmp_path / name, old, new)
        module.game.tick(), module.game.tick()
        return module.game._reloader.mistake

    def stride(state):
        before = state.steps
        module.game.tick()
        return state.steps - before

    module.save, module.stride = save, stride
    yield module
    del sys.modules["hot_play"], sys.modules["hot_rules"]


def test_methods_lambdas_and_constants_are_replaced_and_the_world_is_kept(play):
    game, method = play.game, play.field.walker.on_step
    assert play.save("+= DOUBLE", "+= DOUBLE * 10") is None and play.stride(play.field.walker) == 20
    assert play.save("1", "3", "hot_rules.py") is None and play.stride(play.field.walker) == 60
    assert play.save('"hello"', '"goodbye"') is None and play.field.greet() == "goodbye"
    assert play.save("reload=True", "reload=True, seed=4") is None
    assert play.game is game and game.current_area.world is play.world and method == play.field.walker.on_step


def test_what_is_cut_out_and_put_back_is_still_the_same_class_or_function(play):
    before = play.game, play.Heat, play.Walker, play.listen, play.log, len(play.world.systems)
    assert play.save(PLAY, "pass\n") is None and play.stride(play.field.walker) == 2
    assert play.save("pass\n", "import math\n") is None
    assert play.save("import math\n", PLAY.replace("+= DOUBLE", "+= 7")) is None
    assert (play.game, play.Heat, play.Walker, play.listen, play.log, len(play.world.systems)) == before
    assert play.stride(play.field.walker) == 7


def test_a_class_may_gain_and_lose_a_callback(play):
    gained = "    def on_step(self):\n        super().on_step()\n"
    gained += "        self.steps = getattr(self, 'steps', 0) + 5"
    assert play.save("(Walker):\n    pass", f"(Walker):\n{gained}") is None
    assert play.save("(sr.EntityState):\n    pass", f"(sr.EntityState):\n{gained}") is None
    assert (play.stride(play.field.idler), play.stride(play.field.stone)) == (7, 5)
    assert play.save(gained, "    pass") is None
    assert (play.stride(play.field.idler), play.stride(play.field.stone)) == (2, 0)


def test_a_system_takes_new_parameters_and_options_and_keeps_its_mail_and_history(play):
    play.game.tick(), play.game.tick()
    play.world.send(play.Ping())
    assert play.save("every=3)\ndef listen(", "every=1)\ndef listen(time: sr.Time, ") is None
    play.game.tick()
    assert play.log == [(0, 1), (1, 0), (0, 0)]


def test_a_compiled_system_follows_its_callee_and_outlives_a_mistake(play):
    def rise():
        before = play.world.get(play.field.ember, play.Heat).degrees
        play.game.tick()
        return play.world.get(play.field.ember, play.Heat).degrees - before

    play.world.add_system(play.warm)
    assert rise() == 1
    assert play.save("degrees + 1.0", "degrees + 4.0") is None and rise() == 4
    assert "degres" in play.save("warmth(heat.degrees)", "warmth(heat.degres)") and rise() == 4


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("+= DOUBLE", "+= (", "SyntaxError"),
        ("+= DOUBLE", "+= DUOBLE", "hot_play.py:38: self.steps += DUOBLE"),
        ("SPEED * 2", "SPEED / 0", "ZeroDivisionError"),
        ("degrees: sr.f32", "degrees: sr.f64", "fields of Heat changed"),
        ("every=3", "after='nothing'", "'nothing' is not a system"),
        ("log = []", "import no_such_module\nlog = []", "no_such_module"),
    ],
)
def test_a_mistake_is_shown_and_the_old_code_goes_on_until_it_is_mended(play, old, new, words):
    assert words in play.save(old, new) and play.stride(play.field.walker) == 2
    play.save(new, old)
    assert play.save("SPEED * 2", "SPEED * 7") is None and play.stride(play.field.walker) == 7


def test_an_error_with_no_reload_to_blame_is_raised(play):
    play.field.walker.steps = None
    with pytest.raises(TypeError):
        play.game.tick()


WINDOWED = """\
import select, sys
import serried as sr

count = [0]

def serve():
    count[0] += 1
    if select.select([sys.stdin], [], [], 0.005)[0]:
        print(eval(sys.stdin.readline()), flush=True)

def paint(background: sr.Background):
    background.color = "#204060"

class Field(sr.AreaState):
    def on_step(self):
        paint(self.area.world.resource(sr.Background))
        serve()

if sys.argv[1] == "game":
    sr.Game("hot", size=(384, 216), samples=1).start(Field())
else:
    world = sr.World()
    world.add_system(paint)
    sr.run(world, sr.Window("hot", (384, 216)), renderer=sr.Renderer(world, samples=1), until=serve)
"""


@pytest.mark.parametrize("loop", ["game", "run"])
def test_a_window_shows_an_edit_and_a_mistake(display, tmp_path, loop):
    (path := tmp_path / "main.py").write_text(WINDOWED)
    with running(display, str(path), loop) as program:

        def shows(color):
            return bool((program.screen() == tuple(bytes.fromhex(color))).all(axis=2).sum() > 5000)

        program.until(lambda: shows("204060"))
        edit(path, "#204060", "#c8641e")
        program.until(lambda: shows("c8641e"))
        edit(path, '"#c8641e"', "ornage")
        program.until(lambda: shows("8b1a1a"))
        program.until(f"count[0] > {int(program.ask('count[0]')) + 3}")
        assert shows("c8641e")
        edit(path, "ornage", '"#10f010"')
        program.until(lambda: shows("10f010") and not shows("8b1a1a"))
