"""A small game that uses all that a save holds. The golden file names these classes."""

import collections
import dataclasses
import enum
import functools
import random
from typing import NamedTuple

import numpy as np

import serried as sr
from serried import gui


@sr.message
class Alarm:
    level: sr.i32 = 0


@sr.component
class Spin:
    turns: sr.f32 = 0.0


class Mood(enum.Enum):
    CALM = 1
    CROSS = 2


class Prize(NamedTuple):
    name: str
    worth: int


@dataclasses.dataclass
class Purse:
    coins: int = 0
    prizes: list = dataclasses.field(default_factory=list)


def spin(spin: Spin, time: sr.Time) -> None:
    spin.turns += time.dt


class Pacing(sr.State):
    def __init__(self, way):
        self.way, self.steps = way, 0

    def enter(self):
        self.area.state.note("enter", self.way)
        self.entity.velocity = 6 * self.way, 0, 0

    def update(self):
        self.steps += 1
        if self.steps == 45:
            self.entity.machine.swap(Pacing(-self.way))


class Reach(sr.Trigger):
    mask = sr.SphereMask(0.6)

    def enter(self, other, collision):
        self.area.state.note("met", other.id)
        if "coin" in other.tags:
            self.owner.state.purse.coins += 1
            self.owner.state.last = other
            other.destroy()

    def exit(self, other):
        self.area.state.note("left", other.id)


class Coin(sr.EntityState):
    tags = ("coin",)

    def __init__(self, worth):
        self.worth = worth

    def on_create(self, entity):
        entity.mask = sr.SphereMask(0.2)
        entity.components.add(Spin)


class Guard(sr.EntityState):
    tags = ("guard",)

    def on_create(self, entity):
        self.area.state.note("create", entity.id)
        self.purse, self.last, self.mood = Purse(), None, Mood.CALM
        entity.mask = sr.SphereMask(0.3)
        entity.add_trigger(Reach())
        entity.machine.swap(Pacing(1))
        entity.set_timer(3, 17, looping=True)
        self.area.world.subscribe(Alarm, functools.partial(self.hear, "loud"), entity=entity.id)

    def on_timer(self, index):
        self.area.state.note("timer", index, self.mood.name, self.last and self.last.state.worth)
        self.purse.prizes.append(Prize("cup", self.purse.coins))

    def hear(self, how, alarm):
        self.mood = Mood.CROSS if alarm.level % 2 else Mood.CALM
        self.area.state.note("heard", how, alarm.level)


class Yard(sr.AreaState):
    not_saved = ("loads",)
    loads = 0

    def on_create(self, area):
        self.log, self.dice, self.noise = [], random.Random(5), np.random.default_rng(5)
        self.counts, self.heat = collections.defaultdict(int), np.zeros(3)
        self.guards = [area.create_entity(Guard(), (0, 0, z)) for z in (0, 0.7)]
        self.guards[0].state.friend, self.guards[1].state.friend = self.guards[1], self.guards[0]
        self.guards[1].tags = "guard", "captain"
        self.paint = sr.Material(color="red")
        area.scene.add(sr.Box((9, 0.5, 9)), sr.Visual(material=self.paint), position=(0, -3, 0))
        for y in range(3):
            area.scene.add(sr.Box(0.4), sr.Body(), sr.Velocity((0, -2, 0)), position=(6, y - 1.5, 4))
        area.set_timer(0, 11, looping=True)
        area.world.add_system(spin, every=4)
        self.button = gui.add(area.world, area.world.spawn(gui.Canvas), gui.Button("Go"))
        area.world.subscribe(gui.Clicked, self.on_click)

    def on_load(self):
        self.loads += 1

    def note(self, *event):
        self.log.append((self.game.ticks, *event))
        self.counts[event[0]] += 1

    def on_click(self, click):
        self.note("click")

    def on_timer(self, index):
        self.area.create_entity(Coin(self.dice.randrange(100)), (self.dice.uniform(0, 4), 0, 0))
        self.heat += self.noise.random(3)
        self.area.world.send(Alarm(self.game.ticks), to=self.guards[0].id)


def played(ticks, game=None):
    if game is None:
        game = sr.Game(headless=True)
        game.set_area(Yard())
    for _ in range(ticks):
        game.tick()
    return game


def outcome(game):
    area, yard = game.current_area, game.current_area.state
    return repr([
        game.ticks, area.world.state_hash(), yard.log, dict(yard.counts), yard.heat.tolist(),
        [each.state.purse for each in yard.guards], area.find_entities("coin"), area.find_entities("captain"),
    ])  # fmt: skip
