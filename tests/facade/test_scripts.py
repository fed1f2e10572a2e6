"""Scripts and tweens in a game."""

import pytest

import serried as sr
from tests.facade.saved_cast import played


@pytest.fixture
def game():
    return played(1, sr.Game(headless=True))


def test_a_script_waits_for_time_tweens_conditions_and_other_scripts(game):
    area, log = game.current_area, []
    door = area.scene.add(sr.Transform)

    def aside():
        yield sr.wait(1)

    def scene():
        for wanted in (
            lambda: sr.wait(2),
            lambda: None,
            lambda: door.tween(0.5, position=(0, 3)),
            lambda: sr.wait_until(lambda: game.ticks == 200),
            lambda: [area.start_script(aside()), sr.wait(0.5)],
        ):
            yield wanted()
            log.append(game.ticks)

    script = area.start_script(scene())
    played(270, game)
    assert log == [121, 122, 152, 200, 262] and script.is_done and door.position == (0, 3, 0)


def test_short_waits_add_up_with_no_drift(game):
    def beats():
        for _ in range(100):
            yield sr.wait(0.025)

    script = game.current_area.start_script(beats())
    played(150, game)
    assert not script.is_done and played(1, game) and script.is_done


def test_only_what_asks_for_it_moves_in_a_pause_and_that_ignores_slow_motion(game):
    area, log = game.current_area, []

    def note(name):
        yield sr.wait(0.25)
        log.append(name)

    things = [area.scene.add(sr.Transform) for _ in range(2)]
    for thing, is_exempt in zip(things, (False, True), strict=True):
        thing.tween(1, position=(1, 0, 0), while_paused=is_exempt)
        area.start_script(note(is_exempt), while_paused=is_exempt)
    game.paused = True
    played(30, game)
    assert [each.position.x for each in things] == pytest.approx([0, 0.5]) and log == [True]
    game.paused, game.time_scale = False, 0.2
    played(15, game)
    assert [each.position.x for each in things] == pytest.approx([0.05, 0.75]) and log == [True]


def test_a_script_ends_with_its_entity_or_its_area(game):
    area, log = game.current_area, []

    def forever(name):
        try:
            while True:
                yield
        finally:
            log.append(name)

    (actor := area.create_entity(sr.EntityState())).start_script(forever("actor"))
    area.start_script(forever("area"))
    played(2, game), actor.destroy()
    assert played(1, game) and log == ["actor"]
    game.set_area(sr.AreaState())
    assert played(1, game) and log == ["actor", "area"]


def test_a_mistake_names_the_script_and_the_game_can_go_on(game):
    def muddle():
        yield 2

    with pytest.raises(sr.SerriedError, match=r"muddle\(\)"):
        game.current_area.start_script(muddle)
    game.current_area.start_script(muddle())
    with pytest.raises(sr.SerriedError, match=r"(?s)sr\.wait.*not 2.*muddle"):
        game.tick()
    assert played(1, game).current_area.scripts == []


def idle():
    yield sr.wait(1)


def test_a_save_keeps_tweens_and_refuses_a_script_unless_it_is_disposable(game):
    area = game.current_area
    lamp = area.create_entity(sr.EntityState())
    lamp.object = sr.Visual(color="black")
    area.state.glow = lamp.tween(1, color="white", scale=3)
    script = area.start_script(idle())
    played(30, game)
    with pytest.raises(sr.SerriedError, match=r"script idle is running"):
        game.to_bytes()
    script.cancel()
    area.state.script = area.start_script(idle(), disposable=True)
    game.from_bytes(game.to_bytes())
    state, (lamp,) = game.current_area.state, game.current_area.get_all_entities()
    assert state.script.is_done and not state.glow.is_done and lamp.color.x == pytest.approx(0.5)
    played(30, game)
    assert state.glow.is_done and lamp.color == (1, 1, 1, 1) and lamp.scale == (3, 3, 3)


def test_a_restore_rewinds_a_wait_and_stops_later_scripts(game):
    area = game.current_area
    early = area.start_script(idle())
    snapshot = played(10, game).current_area.world.snapshot()
    late = area.start_script(idle())
    played(40, game), area.world.restore(snapshot)
    assert late.is_done and played(50, game) and not early.is_done
    assert played(1, game) and early.is_done
