"""Who and what is in the maze."""

from __future__ import annotations

import math
import random

import serried as sr
from examples.maze.plan import Cell, Plan

CELL, EYES = 3.0, 1.5
_RELOAD, _RECOVER = range(2)  # Timers.


def centre(cell: Cell, height: float = EYES) -> sr.Vec3:
    return sr.Vec3(cell[0] * CELL, height, cell[1] * CELL)


def cell_at(position: sr.Vec3) -> Cell:
    return round(position.x / CELL), round(position.z / CELL)


def sound(area: sr.Area, name: str) -> None:
    area.world.spawn(sr.Audio(name, despawn=True))


class Hero(sr.EntityState):
    tags = ("hero",)

    def on_create(self, entity: sr.Entity) -> None:
        self.health, self.kills, self.has_escaped = 5, 0, False
        self.keys: list[str] = []
        entity.mask, entity.movable = sr.SphereMask(0.45), True
        self.area.camera.components.add(sr.Orbit(entity.id, zoom=0, yaw=entity.angle, steered=True))
        self.area.camera.components.add(sr.PointLight("#ffe2b8", intensity=2.5, range=14))

    def on_step(self) -> None:
        controls, view = self.game.input, self.area.camera.components[sr.Orbit]
        view.yaw -= controls.axis("turn") * 2.6 * self.game.dt
        self.entity.angle, walk = view.yaw, controls.vector("walk")
        self.entity.velocity = (self.entity.right * walk.x + self.entity.forward * walk.y) * 5
        if controls.down("fire") and not self.entity.ticks_left(_RELOAD):
            self._fire()

    def _fire(self) -> None:
        self.entity.set_timer(_RELOAD, 15)
        sound(self.area, "shot")
        hits = sr.raycast(
            self.area.world, self.entity.position, self.area.camera.forward, ignore=self.entity.id
        )
        if hits.entity[0] != sr.NO_ENTITY and "drone" in (struck := self.area.entity(hits.entity[0])).tags:
            struck.destroy()
            self.kills += 1
            sound(self.area, "burst")

    def hurt(self) -> None:
        if not self.entity.ticks_left(_RECOVER):
            self.entity.set_timer(_RECOVER, 45)
            self.health -= 1
            sound(self.area, "hurt")

    def on_draw(self, graphics: sr.Graphics) -> None:
        graphics.rect(-999, -999, 2766, 2430, (1, 0, 0, self.entity.ticks_left(_RECOVER) / 120))
        graphics.circle(384, 216, 4 + self.entity.ticks_left(_RELOAD) / 3, (1, 1, 1, 0.8), stroke=1.2)
        for at in range(5):
            graphics.rect(
                14 + 26 * at, 404, 22, 14, "tomato" if at < self.health else (0, 0, 0, 0.5), radius=3
            )
        for at, color in enumerate(self.keys):
            graphics.circle(170 + 26 * at, 411, 7, color, stroke=4)


class OnHero(sr.Trigger):
    """Calls its owner's `touch` in each tick in which the hero is within `reach`."""

    def __init__(self, reach: float) -> None:
        super().__init__(sr.SphereMask(reach))

    def action(self, other: sr.Entity, collision: sr.Collision) -> None:
        if "hero" in other.tags:
            self.owner.state.touch(other.state)


class Key(sr.EntityState):
    tags = ("key",)

    def __init__(self, color: str) -> None:
        self.color = color

    def on_create(self, entity: sr.Entity) -> None:
        upright = sr.Transform((0, -0.3, 0), sr.axis_angle((1, 0, 0), math.pi / 2))
        entity.object = upright, sr.Visual("ring", "glow", self.color), sr.PointLight(self.color, 2, 6)
        entity.components.add(sr.Velocity(angular=(0, 2, 0)))
        entity.add_trigger(OnHero(0.8))

    def touch(self, hero: Hero) -> None:
        hero.keys.append(self.color)
        sound(self.area, "key")
        self.entity.destroy()


class Door(sr.EntityState):
    tags = ("door",)

    def __init__(self, color: str) -> None:
        self.color = color

    def on_create(self, entity: sr.Entity) -> None:
        entity.mask, entity.solid, entity.color = sr.BoxMask(CELL / 2), True, self.color
        entity.add_trigger(OnHero(CELL))

    def touch(self, hero: Hero) -> None:
        if self.color in hero.keys and not self.entity.ticks_left(0):
            self.entity.velocity = 0, -4, 0
            self.entity.set_timer(0, 46)
            self.area.create_positional_audio("door", self.entity, near=4).play()

    def on_timer(self, index: int) -> None:
        self.entity.destroy()


class Exit(sr.EntityState):
    def on_create(self, entity: sr.Entity) -> None:
        entity.object = (
            sr.Visual(sr.Mesh.cylinder(0.6, CELL), "glow", (0.4, 1, 0.5, 0.5)),
            sr.PointLight("lime", 4, 9),
        )
        entity.add_trigger(OnHero(0.8))

    def touch(self, hero: Hero) -> None:
        hero.has_escaped = True


class Drone(sr.EntityState):
    tags = ("drone",)

    def __init__(self, plan: Plan, dice: random.Random) -> None:
        self.plan, self.dice = plan, dice

    def on_create(self, entity: sr.Entity) -> None:
        entity.mask, entity.movable = sr.SphereMask(0.5), True
        entity.object = sr.Visual("ball", "glow"), sr.PointLight("orangered", 1.5, 6)
        entity.add_trigger(OnHero(0.7))
        entity.machine.swap(Patrol())
        entity.set_timer(0, 12, looping=True)
        self.area.create_positional_audio("hum", entity, far=15, volume=0.6).play(looping=True)

    def on_timer(self, index: int) -> None:
        hero, here = self.area.find_entities("hero")[0], self.entity.position
        sight = sr.raycast(self.area.world, here, hero.position - here, 4 * CELL, ignore=self.entity.id)
        wanted = Chase if sight.entity[0] == hero.id else Patrol
        if not isinstance(self.entity.machine.state, wanted):
            self.entity.machine.swap(wanted())

    def touch(self, hero: Hero) -> None:
        hero.hurt()


class Patrol(sr.State):
    def enter(self) -> None:
        self.entity.color, self.goal = "orange", cell_at(self.entity.position)

    def update(self) -> None:
        drone, way = self.entity.state, centre(self.goal) - self.entity.position
        if math.hypot(*way) < 0.2:
            free = [each for each in drone.plan.neighbours(self.goal) if each not in drone.plan.doors]
            self.goal = drone.dice.choice(free or [self.goal])
        self.entity.velocity = sr.clamp_length(way * 10, 1.5)


class Chase(sr.State):
    def enter(self) -> None:
        self.entity.color = "red"

    def update(self) -> None:
        hero = self.entity.area.find_entities("hero")[0]
        self.entity.velocity = sr.normalize(hero.position - self.entity.position) * 2.6
