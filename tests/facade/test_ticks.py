import traceback

import numpy as np
import pytest

import serried as sr
from tests.facade.stagehands import Place, Thing, begun, ticks


def test_a_tick_goes_in_the_stated_order(gpu):
    log = []

    def furnish(place):
        place.area.set_timer(0, 1)
        place.area.create_entity(Thing(log, "a", create=lambda a: a.entity.set_timer(5, 1)))
        place.area.create_entity(Thing(log, "b")).destroy()
        place.area.world.add_system(lambda: log.append("system"))

    game, _ = begun(Place(log, "area", create=furnish))
    game.render((8, 8))
    assert log == [
        *("0 area create", "0 area timer0", "0 area step", "0 a create", "0 b create", "0 b destroy"),
        *("0 a timer5", "0 a step", "system", "1 a draw", "1 area draw"),
    ]


@pytest.mark.parametrize("moment", ["create", "timer", "step", "destroy"])
def test_an_entity_made_by_an_entity_starts_in_the_next_tick_and_is_not_found_before(moment):
    log, (game, area) = [], begun()
    maker = area.create_entity(
        Thing(log, "maker", **{moment: lambda _: area.create_entity(Thing(log, "made"))})
    )
    maker.set_timer(0, 1)
    if moment == "destroy":
        maker.destroy()
    assert (
        area.find_entities("thing") == area.get_all_entities() == []
        and area.find_first_entity("thing") is None
    )
    game.tick()
    assert [each.state.name for each in area.find_entities("thing")] == ["maker"] * (moment != "destroy")
    game.tick()
    assert [line for line in log if "made" in line] == ["2 made create", "2 made step"]


def test_lives_and_timers_follow_a_plain_model():
    log, (game, area), rng = [], begun(), np.random.default_rng(0)
    living, timers, pending = {}, {}, []
    for name in range(300):
        expected, marked = [], []
        for _ in range(rng.integers(3)):
            pending.append(key := (name, len(pending)))
            living[key] = area.create_entity(Thing(log, key))
        for key in [key for key in living if rng.random() < 0.3]:
            index, act = int(rng.choice([-3, 0, 10**12])), rng.integers(8)
            if act == 0:
                living[key].destroy()
                marked.append(key)
            elif act == 1:
                living[key].clear_timer(index)
                timers.pop((key, index), None)
            elif act == 2:
                living[key].components.add(sr.Visibility)  # Its row moves.
            else:
                living[key].set_timer(index, length := int(rng.integers(1, 5)), looping=act > 5)
                timers[key, index] = [length, length * (act > 5)]
        expected += [f"{key} create" for key in pending] + [f"{key} destroy" for key in marked]
        living, pending = {key: each for key, each in living.items() if key not in marked}, []
        for (key, index), timer in sorted(timers.items()):
            timer[0] -= 1
            if key in living and timer[0] == 0:
                expected.append(f"{key} timer{index}")
                timer[0] = timer[1]
        log.clear()
        game.tick()
        assert [line.partition(" ")[2] for line in log] == expected + [f"{key} step" for key in living]
        assert area.get_all_entities() == list(living.values())
    game.close()
    assert len(area.world) == 1  # The camera.


def test_a_timer_that_is_reset_or_cleared_by_an_earlier_one_does_not_fire_in_that_phase():
    log, (game, area) = [], begun()
    first = area.create_entity(
        Thing(log, "a", timer=lambda _: (second.clear_timer(0), second.set_timer(1, 2)))
    )
    second = area.create_entity(Thing(log, "b"))
    for entity, index in (second, 1), (second, 0), (first, 0):
        entity.set_timer(index, 1)
    ticks(game, 4)
    assert [line for line in log if "timer" in line] == ["1 a timer0", "3 b timer1"]


@pytest.mark.parametrize("ticks_", [0, -1, 1.5, None])
def test_a_timer_takes_a_whole_number_of_ticks(ticks_):
    with pytest.raises(sr.SerriedError, match="ticks"):
        begun()[1].set_timer(0, ticks_)


def test_set_area_waits_for_the_next_tick_and_everything_is_destroyed_once():
    log = []

    def furnish(place):
        place.area.create_entity(
            Thing(log, "a", step=lambda a: (a.game.set_area(Place(log, "new")), a.entity.destroy()))
        )
        place.area.create_entity(Thing(log, "b", destroy=lambda b: b.entity.destroy()))

    game, old = begun(Place(log, "old", create=furnish))
    assert game.current_area is old and log[-1] == "0 b step"
    log.clear()
    game.tick()
    game.close()
    game.close()
    assert log == [
        "1 a destroy",
        "1 b destroy",
        "1 old destroy",
        "1 new create",
        "1 new step",
        "2 new destroy",
    ]


def test_on_destroy_comes_also_when_a_system_or_a_parent_despawns_the_entity():
    log, (game, area) = [], begun()
    child, parent, other = (area.create_entity(Thing(log, name)) for name in ("child", "parent", "other"))
    child.components.add(sr.Parent(parent.id))
    game.tick()
    parent.destroy()
    area.world.despawn(other.id)
    log.clear()
    ticks(game, 2)
    assert log == ["2 parent destroy", "2 other destroy", "2 child destroy"] and child.is_destroyed


@pytest.mark.parametrize("moment", ["create", "timer", "step", "destroy"])
def test_an_exception_names_the_state_the_entity_and_the_tick_and_loses_no_other_entity(moment):
    log, (game, area) = [], begun()
    culprit = area.create_entity(Thing(log, "a", **{moment: lambda _: 1 / 0}))
    bystander = area.create_entity(Thing(log, "b"))
    for each in culprit, bystander:
        each.set_timer(0, 1)
    if moment == "destroy":
        culprit.destroy()
    with pytest.raises(
        ZeroDivisionError, match=f"Thing.on_{moment} of entity {sr.entity_name(culprit.id)}, tick 1"
    ) as caught:
        game.tick()
    assert "1 / 0" in "".join(traceback.format_tb(caught.tb))
    game.tick()
    assert [line for line in log if " b " in line] == ["1 b create", "1 b timer0", "1 b step"]
    assert log.count("1 a destroy") == (moment == "destroy")


def test_games_in_one_process_share_nothing():
    (first, one), (second, other) = begun(), begun()
    one.create_entity(Thing([], "a"))
    first.input.press(sr.Key.A)
    first.resources.set("score", 1)
    ticks(first, 3)
    second.tick()
    assert (first.ticks, second.ticks, other.get_all_entities()) == (4, 2, [])
    assert (
        first.input.down(sr.Key.A) and not second.input.down(sr.Key.A) and not second.resources.has("score")
    )


def test_systems_are_bound_to_phases_in_every_area():
    log, game = [], sr.Game(headless=True)
    for phase in sr.Phase:
        for moment in "on_enter", "phase", "on_exit":
            game.add_system(lambda *, word=f"{moment} {phase.value}": log.append(word), **{moment: phase})
    assert game.phase is sr.Phase.ENGINE_INIT
    ticks(game, 2)
    game.advance_phase()
    game.set_area(sr.AreaState())
    assert game.phase is sr.Phase.GAME_INIT
    ticks(game, 2)
    assert log == [
        "on_enter 0",
        "phase 0",
        "on_exit 0",
        "on_enter 1",
        "phase 1",
        "phase 1",
        "on_exit 1",
        "on_enter 2",
        "phase 2",
        "phase 2",
    ]


def test_a_system_can_take_over_from_on_step_since_both_use_the_tables():
    @sr.component
    class Heat:
        degrees: sr.f32 = 0.0

    def warm(heat: Heat, game: sr.Game) -> None:
        heat.degrees += game.resources.get("rate")

    game, area = begun()
    game.resources.set("rate", 2)
    game.add_system(warm)
    entity = area.create_entity(sr.EntityState())
    entity.components.add(Heat)
    extra = area.entity(area.world.spawn(Heat(10)))
    ticks(game, 3)
    assert [each.components[Heat].degrees for each in (entity, extra)] == [6, 16] and extra.state is None


def test_a_plain_row_can_be_given_a_state_once():
    log, (game, area) = [], begun()
    entity = area.adopt(row := area.world.spawn(sr.Transform((1, 2, 3))), Thing(log, "a"))
    game.tick()
    assert log == ["1 a create", "1 a step"] and area.entity(row) is entity and entity.position == (1, 2, 3)
    with pytest.raises(sr.SerriedError, match="already"):
        area.adopt(row, sr.EntityState())


def test_a_restore_brings_back_entities_and_their_timers():
    log, (game, area) = [], begun()
    old = area.create_entity(Thing(log, "old"))
    old.set_timer(3, 3)
    game.tick()
    snapshot = area.world.snapshot()
    old.destroy()
    new = area.create_entity(Thing(log, "new"))
    ticks(game, 2)
    area.world.restore(snapshot)
    log.clear()
    ticks(game, 2)
    assert log == ["2 old step", "3 old timer3", "3 old step"] and new.is_destroyed and not old.is_destroyed


class Mood(sr.State):
    def __init__(self, log, name, then=None):
        self.log, self.name, self.then = log, name, then

    def enter(self):
        self.log.append(f"enter {self.name}")
        if self.then:
            self.entity.machine.swap(self.then)

    def update(self):
        self.log.append(f"update {self.name}")

    def exit(self):
        self.log.append(f"exit {self.name}")

    def draw(self, graphics):
        graphics.circle(20, 0, 3, "red")
        graphics.circle(0, 10, 3, "lime")


def test_a_machine_swaps_at_any_time_and_keeps_the_order_of_creation():
    log, (game, area) = [], begun()
    first, _ = area.create_entity(sr.EntityState()), area.create_entity(Thing(log, "b"))
    game.tick()
    log.clear()
    first.machine.swap(Mood(log, "x", then=Mood(log, "y")))
    game.tick()
    first.destroy()
    game.tick()
    assert log == ["enter x", "exit x", "enter y", "update y", "2 b step", "exit y", "3 b step"]


def test_a_state_draws_in_its_owners_frame(gpu):
    game, area = begun(overlay_size=(100, 100))
    area.make_2d(200)
    entity = area.create_entity(sr.EntityState(), (40, 20))
    entity.forward = 0, 1
    entity.machine.swap(Mood([], "x"))
    game.tick()
    color = game.render((200, 200)).color
    assert [color[60, 140].tolist(), color[80, 150].tolist()] == [[255, 0, 0], [0, 255, 0]]


@pytest.mark.parametrize("call", ["set_area", "start"])
def test_a_class_in_place_of_an_instance_gets_a_hint(call):
    with pytest.raises(sr.SerriedError, match=r"AreaState\(\)"):
        getattr(sr.Game(headless=True), call)(sr.AreaState)
