"""An area's entities and triggers after a restore or a load."""

import pytest

import serried as sr


@pytest.fixture
def game():
    with sr.Game(headless=True) as game:
        yield game


def test_an_area_can_load_a_save_in_on_create(game, tmp_path):
    class Continued(sr.AreaState):
        def on_create(self, area):
            area.world.load(tmp_path / "yard.save")

    game.set_area(sr.AreaState())
    game.tick()
    crate = game.current_area.world.spawn(
        sr.Transform((3, 1, 2)), sr.Box(), sr.Body(), sr.Velocity((60, 0, 0))
    )
    game.current_area.world.save(tmp_path / "yard.save")
    game.set_area(Continued())
    game.tick()
    assert tuple(game.current_area.entity(crate).position) == pytest.approx((4, 1, 2))


def test_calls_come_again_as_they_came(game):
    calls = []

    class Gate(sr.Trigger):
        def enter(self, other, *more):
            calls.append("enter")

        def exit(self, other):
            calls.append("exit")

    class Noted(sr.EntityState):
        def on_create(self, entity):
            calls.append("create")

        def on_destroy(self):
            calls.append("destroy")

    game.set_area(sr.AreaState())
    game.tick()
    area = game.current_area
    area.create_entity(sr.EntityState()).add_trigger(Gate(sr.SphereMask(1)))
    runner, doomed = area.create_entity(sr.EntityState()), area.create_entity(Noted())
    runner.mask, runner.velocity = sr.SphereMask(0.1), (12, 0, 0)
    game.tick(), game.tick()
    doomed.destroy(), area.create_entity(Noted())
    snapshot = area.world.snapshot()
    for _ in range(2):
        calls.clear()
        for _ in range(20):
            game.tick()
        assert sorted(calls) == ["create", "destroy", "exit"]
        area.world.restore(snapshot)
