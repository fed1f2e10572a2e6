"""Every callback does something at random to the game, and the promises must still hold."""

import collections
import random

import pytest

import serried as sr
from tests.facade.stagehands import begun


class Meddler:
    def __init__(self, seed):
        self.random, self.everyone, self.calls, self.budget = random.Random(seed), [], 0, 0
        self.open = collections.Counter()  # What has begun and not yet ended.

    def begin(self, *key):
        assert not self.open[key]
        self.open[key] += 1

    def end(self, *key):
        assert self.open[key] == 1
        self.open[key] -= 1

    def meddle(self, area):
        self.calls += 1
        if self.budget <= 0 or self.random.random() < 0.6:
            return
        self.budget -= 1
        choose, world = self.random.choice, area.world
        living = [each for each in self.everyone if each.area is area and not each.is_destroyed]
        if len(living) < 8:
            self.everyone.append(area.create_entity(Actor(self), (self.random.uniform(-2, 2), 0, 0)))
            return
        one, other = self.random.sample(living, 2)
        masks = [None, sr.SphereMask(1), sr.GroupMask(sr.BoxMask(1), sr.SphereMask(1))]
        choose(
            [
                one.destroy,
                lambda: world.despawn(one.id),
                lambda: one.set_timer(choose([0, 1]), choose([1, 2]), looping=True),
                lambda: one.clear_timer(0),
                lambda: one.machine.swap(choose([None, Mood(self)])),
                lambda: one.add_trigger(Tripwire(self, choose(masks))),
                lambda: one.triggers and one.remove_trigger(choose(one.triggers)),
                lambda: setattr(one, "mask", choose(masks)),
                lambda: setattr(one, "tags", choose(["a", "b"])),
                lambda: one.teleport((self.random.uniform(-3, 3), 0, 0)),
                lambda: other.id in world.descendants(one.id) or one.components.add(sr.Parent(other.id)),
                lambda: self.random.random() < 0.05 and area.game.set_area(Stage(self)),
            ]
        )()


class Stage(sr.AreaState):
    def __init__(self, meddler):
        self.meddler = meddler

    def on_step(self):
        self.meddler.budget = 12
        for _ in range(8):
            self.meddler.meddle(self.area)


class Actor(sr.EntityState):
    def __init__(self, meddler):
        self.meddler = meddler

    def on_create(self, entity):
        self.meddler.begin(self)
        entity.mask = sr.SphereMask(0.5)
        self.meddler.meddle(self.area)

    def on_step(self, index=None):
        assert self.meddler.open[self,]
        assert not self.entity.is_destroyed
        self.entity.position.x += 0.01
        self.meddler.meddle(self.area)

    on_timer = on_step

    def on_destroy(self):
        self.meddler.end(self)
        assert abs(self.entity.position.x) < 100
        self.meddler.meddle(self.area)


class Mood(sr.State):
    def __init__(self, meddler):
        self.meddler = meddler

    def enter(self):
        self.meddler.begin(self)
        self.meddler.meddle(self.area)

    def update(self):
        assert self.meddler.open[self,]
        self.meddler.meddle(self.area)

    def exit(self):
        self.meddler.end(self)
        self.meddler.meddle(self.area)


class Tripwire(sr.Trigger):
    def __init__(self, meddler, mask):
        super().__init__(mask)
        self.meddler = meddler

    def enter(self, other, collision):
        self.meddler.begin(self, other)
        self.meddler.meddle(self.area)

    def action(self, other, collision):
        assert self.meddler.open[self, other]
        assert not (other.is_destroyed or self.owner.is_destroyed)
        self.meddler.meddle(self.area)

    def exit(self, other):
        self.meddler.end(self, other)
        assert abs(other.position.x) < 100
        self.meddler.meddle(self.area)


@pytest.mark.parametrize("seed", range(4))
def test_all_that_begins_ends_once_and_nothing_is_left_behind(seed):
    meddler = Meddler(seed)
    game, _ = begun(Stage(meddler))
    for _ in range(150):
        game.tick()
        area = game.current_area
        started = area.get_all_entities()
        assert started == [
            each for each in meddler.everyone if meddler.open[each.state,] and not each.is_destroyed
        ]
        assert area.find_entities("a") == [each for each in started if "a" in each.tags]
    meddler.budget = 0
    game.close()
    assert not +meddler.open
    assert meddler.calls > 2000
    assert len(area.world) == 1
