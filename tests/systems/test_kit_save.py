"""A golden save of things, AI and a GUI, in the middle of play. `scene` is what it was written from."""

import re
from pathlib import Path

import numpy as np
import pytest

import serried as sr
from serried import ai, gui, things
from serried.ecs.saving.container import unpack
from serried.ecs.schema.declarations import all_declared
from tests.systems.arena import arena, at, log_of, place, run

GOLDEN = Path(__file__).with_name("version_1_kit.save")
NAMES = (
    "hero", "rifle", "potion", "mine", "nest", "scout", "herd", "lift",
    "car", "sled", "beam", "canvas", "play",
)  # fmt: skip
DIG = 3


def empty_world():
    world = arena({"Egg": [things.Health(7)]}, searches=5)
    world.install(sr.Input({"pause": "P"}))
    world.install(gui.Controls())
    return world


def first_ids():
    """A new world gives its ids in order."""
    return {name: 1 << 32 | index for index, name in enumerate(NAMES)}


def scene():
    world, grid = empty_world(), ai.NavGrid([[1, 0, 1], [1, 2, 1]], 2, (0, 0, 20))
    e = dict(zip(NAMES, world.spawn_batch(len(NAMES), sr.Transform).tolist(), strict=True))
    world.add(
        e["hero"], things.Actor, things.Interactor(DIG, 0.5, 1), things.Inventory(3), things.Part("Hero")
    )
    world.add(e["hero"], things.Health(60, armour=2), things.Team(1), things.Walker, things.Breakable)
    world.spawn(at(1), things.Socket("Rifle"), sr.Parent(e["hero"]))
    turret = things.Targeting, things.Swivel(speed=1), things.AutoFire, things.Gun(ammunition=9)
    world.add(e["rifle"], things.Item(1), things.Part("Rifle", 4), sr.Body(4), *turret)
    world.add(e["potion"], things.Item(2, uses=2), sr.Body(0.25), things.Health(3))
    world.disable(e["potion"], things.Health)
    world.add(e["mine"], at(-30), things.Explosive(fuse=0.5), things.Team(2))
    world.add(e["nest"], at(y=90), things.Spawner("Egg", rate=30, limit=2, remaining=3))
    nerve = ai.Choices([ai.Option(0, weight=0.1), ai.Option(4, [ai.Factor("Perception.distance", 99, 0)])])
    mind = ai.Perception(99, interval=0), ai.Utility(nerve, interval=0, commitment=0), things.Team(1)
    world.add(e["scout"], at(1, 0, 21), ai.Navigator(grid, (5, 0, 21)), *mind)
    urges = ai.Seek(weight=0), ai.Flee(weight=0), ai.Arrive(weight=0), ai.Wander(0), ai.Separate(0.1)
    world.add(e["herd"], at(1, 0, 23), ai.Flow(grid, (5, 0, 23)), *urges)
    world.add(e["lift"], things.RouteFollower(things.Route([(0, 50, 0), (0, 60, 0)]), speed=6))
    world.add(e["car"], at(70), things.Vehicle(tracked=True))
    world.spawn(things.Wheel(0.3), sr.Parent(e["car"]))
    world.add(e["sled"], at(80), things.Flyer, things.Hover(2), things.Thruster(fuel=5))
    world.add(e["beam"], at(y=-9), things.Hitscan(100), things.Projectile(range=100))
    world.add(e["canvas"], gui.Canvas(passes=("pause",)), gui.Style(text_size=12), gui.Column, gui.Panel)
    world.add(e["play"], gui.Button("Play", "play"), gui.Node(order=1), sr.Parent(e["canvas"]))
    gui.add(world, e["canvas"], gui.Slider(2, high=9, step=1), gui.Node(order=0))
    for part in gui.Row, gui.Grid, gui.Scroll, gui.Label("Né"), gui.Image, gui.Bar, gui.Toggle, gui.TextField:
        gui.add(world, e["canvas"], part)
    world.send(things.Command(DIG, point=[(1, 2, 3), (4, 5, 6)]), to=[e["hero"]] * 2)
    verbs = things.Verb.PICK_UP, things.Verb.PICK_UP, things.Verb.EQUIP
    world.send(things.Handle(verbs, [e["rifle"], e["potion"], e["rifle"]]), to=[e["hero"]] * 3)
    run(world, 9)
    world.resource(sr.Input).press(sr.Key.DOWN)
    run(world, 1)
    world.send(things.Damage(12), to=e["hero"])
    for schema in declared("message"):
        world.send(schema.cls(), to=e["sled"])
    return world


def declared(role):
    inside = re.compile(r"serried\.(systems\.(things|ai)|render\.gui)\.")
    return [each for each in all_declared(role) if inside.match(each.cls.__module__) and each.label[0] != "_"]


@pytest.fixture
def world():
    (world := empty_world()).load(GOLDEN)
    return world


def test_it_holds_every_class_of_the_kit_and_each_stored_field_is_read_back(world):
    stored, seen = unpack(GOLDEN.read_bytes(), world.thread_pool), set()
    known = {each.name: each for role in ("component", "message", "resource") for each in declared(role)}
    for table in stored["tables"]:
        for name in known.keys() & table["components"].keys():
            seen.add(name)
            loaded = world.read(table["ids"], known[name].cls)
            for field, column in table["components"][name].items():
                assert field in vars(loaded), f"{name}.{field}"
                if "values" in column and "assets" not in column:
                    assert np.array_equal(getattr(loaded, field), column["values"]), f"{name}.{field}"
    for name in known.keys() & stored["messages"].keys():
        seen.add(name)
        assert stored["messages"][name]["fields"].keys() <= known[name].by_name.keys(), name
    assert len(seen | known.keys() & stored["resources"].keys()) == 74  # All that the first release has.


def test_play_goes_on_from_it(world):
    e, acted, blasts = first_ids(), log_of(world, things.Acted), log_of(world, things.Blast)
    clicks, choices = log_of(world, gui.Clicked), log_of(world, ai.Chose)
    assert things.items_of(world, e["hero"]).tolist() == [e["rifle"], e["potion"]]
    world.send(things.Handle(things.Verb.DROP, e["potion"]), to=e["hero"])
    world.resource(sr.Input).tap(sr.Key.ENTER)
    run(world, 30)
    ends = [(each.step, each.outcome.name, *each.point) for each in acted if each.to == e["hero"]]
    assert ends == [(30, "DONE", 1, 2, 3)] and world.get(e["hero"], things.Actor).queued == 1
    assert world.get(e["hero"], things.Health).points == 60 - (12 - 2) - (50 - 2)  # A blow and a blast.
    assert [each.step for each in blasts if each.position[0] == -30] == [29]
    assert world.get(e["potion"], sr.Body).mass == 0.25 and not world.is_enabled(e["potion"], things.Health)
    assert world.query(things.Spawned).count() == 2 and world.get(e["nest"], things.Spawner).remaining == 1
    assert np.allclose(place(world, [e["lift"], e["beam"]]), [(0, 54, 0), (0, -9, -40)], atol=1e-4)
    drives = world.read([e["scout"], e["herd"]], things.Drive).velocity
    assert np.allclose(drives, [(0, 0, 5), (5, 0, 0)])
    assert [(each.previous, each.choice) for each in choices if each.to == e["scout"]] == [(4, 0)]
    assert [each.action for each in clicks if each.to == e["play"]] == ["play"]
