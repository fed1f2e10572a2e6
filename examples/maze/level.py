"""One run through the maze."""

from __future__ import annotations

import random
from collections.abc import Callable

import serried as sr
from examples.maze import art, cast
from examples.maze.cast import CELL, centre
from examples.maze.plan import Cell, Plan


class Level(sr.AreaState):
    """`ending` makes the area that follows, from the score; that is None if the hero did not get out."""

    def __init__(
        self, seed: int, ending: Callable[[int | None], sr.AreaState], rooms_across: int = 6
    ) -> None:
        self.plan, self.dice, self.ending = Plan(rooms_across, seed), random.Random(seed), ending
        self.hero, self.ticks = cast.Hero(), 0
        self.seen: set[Cell] = set()

    def on_create(self, area: sr.Area) -> None:
        art.stock(self.game.assets)
        self.game.input.pointer_lock = True
        area.world.set_resource(sr.Background("#10141f"))
        area.world.set_resource(sr.Fog("#10141f", density=0.06))
        area.world.set_resource(sr.AmbientLight("#9db4ff", intensity=0.25))
        area.scene.add(
            sr.DirectionalLight("#b8c8ff", 0.5, True, 40, 2), rotation=sr.look_rotation((1, -2, 0.6))
        )
        area.scene.add(sr.Visual(sr.Mesh.plane(40 * CELL), "floor"), position=(CELL / 2, 0, CELL / 2))
        # Walls do nothing, so they are plain rows.
        walls = [centre(cell) for cell in self.plan.walls()]
        area.world.spawn_batch(len(walls), sr.Transform(walls), sr.Box(CELL / 2), sr.Visual(material="wall"))

        plan = self.plan
        area.create_entity(self.hero, centre(plan.start)).look_at(centre(plan.neighbours(plan.start)[0]))
        area.create_entity(cast.Exit(), centre(plan.exit))
        for kind, places in (cast.Key, plan.keys), (cast.Door, plan.doors):
            for cell, color in places.items():
                area.create_entity(kind(color), centre(cell))
        for cell in plan.lairs:
            if cell not in plan.doors:
                area.create_entity(cast.Drone(plan, self.dice), centre(cell))

    @property
    def score(self) -> int:
        return max(3000 - self.ticks // 6, 0) + 250 * self.hero.kills + 100 * self.hero.health

    def on_step(self) -> None:
        if not self.area.find_first_entity("hero"):
            return
        self.ticks += 1
        self.seen.update(self.plan.neighbours(cast.cell_at(self.hero.entity.position)))
        if self.hero.has_escaped or self.hero.health <= 0 or self.game.input.started("leave"):
            self.game.set_area(self.ending(self.score if self.hero.has_escaped else None))

    def on_destroy(self) -> None:
        self.game.input.pointer_lock = False

    def on_draw(self, graphics: sr.Graphics) -> None:
        graphics.text(f"Score {self.score}", 14, 10, size=20)
        graphics.rect(654, 10, 104, 104, (0, 0, 0, 0.5), radius=4)
        graphics.translate(654, 10)
        graphics.scale(104 / self.plan.size)
        for x, y in sorted(self.seen):
            graphics.rect(x, y, 1, 1, self.plan.doors.get((x, y), (1, 1, 1, 0.35)))
        place = self.hero.entity.position / CELL + 0.5
        graphics.translate(place.x, place.z)
        graphics.rotate(-self.hero.entity.angle)
        graphics.path([(0, -0.5), (0.35, 0.4), (-0.35, 0.4)], "white")
