"""However a game ends, each `on_destroy` comes once."""

import pytest

import serried as sr
from tests.facade.stagehands import Place, Thing, begun
from tests.render.desktop import running

PROGRAM = """
import select, sys
import serried as sr

class Hero(sr.EntityState):
    def on_destroy(self):
        log.append("hero")

class Field(sr.AreaState):
    def on_create(self, area):
        area.create_entity(Hero())

    def on_step(self):
        if select.select([sys.stdin], [], [], 0.005)[0]:
            print(eval(sys.stdin.readline()), flush=True)

    def on_destroy(self):
        log.append(self.game.window is first)

def counted(self, *arguments, opener=sr.Window.__init__, **options):
    log.append("window")
    opener(self, *arguments, **options)

sr.Window.__init__ = counted
game, log = sr.Game("closing", size=(96, 54), samples=1, shadow_resolution=0), []
first = game.window
game.start(Field())
print(log, game.current_area, flush=True)
"""


@pytest.mark.parametrize("ending", ["the player", "close"])
def test_closing_the_window_leaves_the_area_and_opens_no_other(display, ending):
    with running(display, "-c", PROGRAM) as program:
        program.until("game.ticks > 2")
        if ending == "close":
            program.ask("game.close()")
        else:
            program.focus("closing")
            program.xdotool("key", "alt+F4")
        assert program.process.stdout.readline() == "['window', 'hero', True] None\n"


@pytest.mark.parametrize("closer", ["area", "entity"])
@pytest.mark.parametrize("moment", ["create", "step", "draw", "destroy"])
def test_any_callback_can_close_the_game(gpu, closer, moment):
    log, game = [], sr.Game(headless=True)
    acts = {closer: {moment: lambda _: game.close()}}
    game.set_area(Place(log, "area", **acts.get("area", {})))
    game.add_system(
        lambda: game.current_area.create_entity(Thing(log, "entity", **acts.get("entity", {}))),
        on_enter=sr.Phase.GAME_INIT,
    )
    game.tick()
    if moment == "draw":
        assert game.render((8, 8)).color.shape == (8, 8, 3)
    elif moment == "destroy":
        game.close()
    assert game.current_area is None
    assert [line for line in log if "destroy" in line] == ["1 entity destroy", "1 area destroy"]


def test_what_waits_for_the_end_of_the_tick_comes_before_the_close():
    log, (game, area) = [], begun()
    errand = lambda: log.append(len(area.get_all_entities()))  # noqa: E731
    area.create_entity(Thing([], "", step=lambda _: (game.close(), game.after_tick(errand))))
    game.tick()
    assert (log, game.current_area) == ([1], None)
