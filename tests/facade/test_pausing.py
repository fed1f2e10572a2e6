"""Pause and slow motion."""

import numpy as np
import pytest

import serried as sr
from serried import gui
from tests.facade.saved_cast import Alarm, outcome, played


def test_a_pause_at_any_moment_changes_nothing_and_loses_no_message():
    game = played(1)
    for _ in range(59):
        game.paused = True
        before = outcome(game)
        assert outcome(played(2, game)) == before
        game.paused = False
        game.tick()
    assert outcome(game) == outcome(played(60)) and game.current_area.state.counts["heard"] == 5


def test_the_menu_goes_on_and_can_end_the_pause():
    game = played(2)
    world, heard, seen = game.current_area.world, [], []
    (
        world.subscribe(Alarm, heard.append),
        world.subscribe(gui.Clicked, lambda _: setattr(game, "paused", False)),
    )

    def watch(clicks: sr.Inbox[gui.Clicked], alarms: sr.Inbox[Alarm]):
        seen.extend(["click"] * len(clicks) + ["alarm"] * len(alarms))

    world.add_system(watch)
    world.send(Alarm(1))
    game.paused = True
    played(3, game).input.tap(sr.Key.ENTER)
    played(2, game)
    assert not game.paused and game.ticks == 2 and not heard and not seen
    played(2, game)
    assert len(heard) == 1 and seen == ["click", "alarm"] and game.current_area.state.counts["click"] == 1


def test_a_held_key_repeats_in_a_paused_menu():
    game = played(0, sr.Game(headless=True))
    world = played(1, game).current_area.world
    slider = gui.add(world, world.spawn(gui.Canvas), gui.Slider(0, high=100, step=1))
    game.paused = True
    game.input.press(sr.Key.RIGHT)
    played(60, game)
    assert 7 <= world.get(slider, gui.Slider).value <= 10


def test_a_key_that_is_let_go_in_a_pause_is_released_once_after_it():
    keys, releases = (sr.Key.A, sr.Key.B, sr.Key.C), []

    class Archer(sr.AreaState):
        def on_step(self):
            releases.extend((self.game.ticks, key) for key in keys if self.game.input.released(key))

    game = sr.Game(headless=True)
    game.set_area(Archer())
    game.input.press(sr.Key.A), game.input.press(sr.Key.B)
    game.tick()
    game.paused = True
    game.input.release(sr.Key.A), game.input.tap(sr.Key.C)  # That one is for the menu alone.
    game.tick(), game.tick()
    game.paused = False
    game.tick(), game.tick()
    game.input.release(sr.Key.B)
    game.tick()
    assert releases == [(1, sr.Key.A), (3, sr.Key.B)]


def test_only_what_asks_for_it_is_called_in_a_pause():
    calls = []

    class Both:
        def on_step(self):
            calls.append("step")

        def on_paused_step(self):
            calls.append(type(self).__name__)
            if self.game.input.started(sr.Key.P):
                self.game.set_area(sr.AreaState())

    class Hall(Both, sr.AreaState):
        def on_create(self, area):
            area.create_entity(Usher())

    class Usher(Both, sr.EntityState):
        pass

    game = sr.Game(headless=True)
    game.add_system(lambda: calls.append("always"), while_paused=True, name="always")
    game.add_system(lambda: calls.append("playing"), name="playing")
    game.set_area(Hall())
    played(1, game).paused = True
    calls.clear()
    game.input.tap(sr.Key.P)
    game.tick()
    assert calls == ["Hall", "Usher", "always"]
    assert not played(1, game).paused and game.ticks == 2


@pytest.mark.parametrize("scale", [0, 0.1, 0.25, 1, 1.5, 3])
def test_time_scale_applies_to_motion_timers_and_effects_but_not_to_music(scale):
    class Clocked(sr.AreaState):
        fired = 0

        def on_timer(self, index):
            self.fired += 1

    game = sr.Game(headless=True)
    game.set_area(Clocked())
    area = played(1, game).current_area
    game.time_scale, sound = scale, sr.Sound(np.full(48_000 * 4, 0.1))
    ball = area.scene.add(sr.Velocity((1, 0, 0)))
    music, effect = (area.create_audio(sound, playing=True, bus=bus) for bus in ("music", "effects"))
    area.set_timer(0, 3, looping=True)
    played(60, game)
    assert (ball.position.x, effect.time, music.time) == pytest.approx((scale, scale, 1), abs=1e-4)
    assert area.state.fired == 20 * scale and game.dt <= 1 / 60


def test_a_pause_silences_effects_and_leaves_music():
    game = sr.Game(headless=True)
    area = played(1, game).current_area
    game.speakers.add_bus("drums", "music")
    sound = sr.Sound(np.full(48_000, 0.25))
    _, effect = (area.create_audio(sound, playing=True, bus=bus) for bus in ("drums", "effects"))

    def level():
        return [(game.tick(), game.speakers.render(1 / 60)[-1, 0])[1] for _ in range(10)][-1]

    assert level() == pytest.approx(0.5, abs=0.01)
    game.paused = True
    assert level() == pytest.approx(0.25, abs=0.01) and effect.time == pytest.approx(10 / 60)
    game.paused = False
    assert level() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("scale", [-1, float("nan"), 1e9, "slow"])
def test_a_bad_time_scale_is_refused(scale):
    with pytest.raises(sr.SerriedError, match="time_scale"):
        sr.Game(headless=True).time_scale = scale


def test_a_game_that_was_paused_and_hurried_replays():
    class Track(sr.AreaState):
        def on_create(self, area):
            area.scene.add(sr.Velocity((1, 0, 0)))

        def on_step(self):
            self.game.paused, self.game.time_scale = (
                self.game.input.started(sr.Key.P),
                1 + self.game.ticks // 6,
            )

        def on_paused_step(self):
            self.game.paused = not self.game.input.started(sr.Key.P)

    game, again = sr.Game(headless=True), sr.Game(headless=True)
    game.set_area(Track()), again.set_area(Track())
    replay = sr.Replay.record(game)
    for _ in range(3):
        played(4, game).input.tap(sr.Key.P)
    assert played(1, game).paused and replay.verify(again) is None and again.ticks == game.ticks > 9
