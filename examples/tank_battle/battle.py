"""The area in which it all happens."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import serried as sr
from examples.tank_battle import armies, art, effects, field, tanks
from examples.tank_battle.displays import Dashboard, Scoreboard, menu
from examples.tank_battle.rules import BLUE, NAMES, SIDES, Setup, Ways
from serried import ai, gui, things

TANK_LANES, GLOW = (0, 30, -30, 6), sr.Bloom()
OVERVIEW = sr.Transform((0, 40, 70), sr.look_rotation((0, -4, -7)))  # Shown before the first tick.
SYSTEMS = (
    armies.arm_recruits,
    armies.obey,
    tanks.replace_tanks,
    tanks.drive,
    tanks.throw_clear,
    tanks.take_stock,
    tanks.scavenge,
    tanks.count_kills,
    tanks.drop_crate,
    effects.show_events,
    effects.show_health,
)
# These run through a pause, so that the messages that are on their way are not lost.
ANSWERING = (
    "hurt_by_blasts",
    "dig_craters",
    "take_damage",
    "handle_items",
    "release_fallen_items",
    "throw_clear",
    "take_stock",
    "count_kills",
)


class War(sr.AreaState):
    """The field and all that fights on it, with no screens."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def on_setup(self, area: sr.Area) -> None:
        """A player who joins late gets the state, and runs only this."""
        world = area.world
        prefabs, kit = sr.Prefabs(Path(__file__).with_name("prefabs.txt")), art.stock(self.game.assets)
        self.game.assets.others.save("nerve", ai.Choices(armies.NERVE))
        for resource in prefabs, kit:
            world.set_resource(resource)
        for plugin in sr.Physics(), sr.Terrains(), things.Things(prefabs), ai.Minds():
            world.install(plugin)
        for system in SYSTEMS:
            world.add_system(system)
        world.add_system(field.survey, period=5.0)

    def on_create(self, area: sr.Area) -> None:
        world, setup, kit = area.world, self.setup, area.world.resource(things.Kit)
        world.add(area.camera.id, GLOW, OVERVIEW)
        self.ruins = field.lay_out(world)
        self.forts = [field.build_fort(world, side) for side in SIDES]
        self.players: list[int] = []
        for rank, side in np.ndindex(max(setup.tanks, setup.players if setup.together else 2), len(SIDES)):
            has_player = len(self.players) < setup.players and (side == BLUE or not setup.together)
            if has_player or rank < setup.tanks:
                seat = world.spawn(tanks.Seat(side, TANK_LANES[rank] * (1 - 2 * side)))
                if has_player:
                    self.seat_player(seat)
                tanks.build_tank(world, kit, seat, 26 + 8 * rank)
        field.survey(world, world.resource(Ways))
        for side in SIDES:
            armies.muster(world, world.resource(sr.Prefabs), side, setup.army)

    def seat_player(self, seat: int) -> None:
        """The first two share the keyboard, and each has the pad of their number."""
        world, number = self.area.world, len(self.players)
        camera = world.spawn(sr.Camera, sr.Listener, GLOW, OVERVIEW) if number else self.area.camera.id
        world.add(camera, sr.Follow(offset=(0, 9, 15), half_life=0.12, turns_with_target=True))
        world.add(seat, sr.Player(number, number < 2, number, "second" if number == 1 else "", camera))
        self.players.append(seat)


@sr.system(compiled=True, stage=sr.Stage.POST_UPDATE, after="follow")
def look_ahead(transform: sr.Transform, rig: sr.Follow, tanks: sr.Lookup[things.Vehicle]) -> None:
    """Tip each camera up, so that its tank is low in the view."""
    if rig.target in tanks:
        transform.rotation = sr.compose(transform.rotation, sr.axis_angle((1, 0, 0), 0.2))


class Battle(War):
    def __init__(self, setup: Setup, title: Callable[[], sr.AreaState]) -> None:
        super().__init__(setup)
        self.title, self.winner, self.menu = title, "", sr.NO_ENTITY
        self.halted: list[sr.System] = []

    def on_setup(self, area: sr.Area) -> None:
        super().on_setup(area)
        area.world.install(sr.Cameras())
        area.world.add_system(look_ahead)

    def on_create(self, area: sr.Area) -> None:
        super().on_create(area)
        world = area.world
        self.displays: list[Scoreboard | Dashboard] = [
            Scoreboard(world, self.forts),
            *(Dashboard(world, seat) for seat in self.players),
        ]
        world.subscribe(gui.Clicked, self.on_click)

    def on_step(self) -> None:
        world = self.area.world
        self.displays[world.resource(sr.Time).step % len(self.displays)].update()  # One a tick is enough.
        if self.winner:
            return
        if not (standing := world.is_alive(self.forts)).all():
            self.winner = NAMES[standing.argmax()] if standing.any() else "Nobody"
            # A click is one machine's alone, so over a network it must not change the battle.
            choices = ("Quit",) if self.game.network else ("Fight again", "Main menu")
            self.open_menu(f"{self.winner} wins", *choices)
        elif self.game.input.started("pause") and not self.game.network:
            self.resume() if self.halted else self.pause()

    def on_draw(self, graphics: sr.Graphics) -> None:
        if self.game.network and self.game.network.waiting:
            graphics.text(self.game.network.waiting.capitalize(), 8, 8)

    def open_menu(self, title: str, *buttons: str) -> None:
        world = self.area.world
        self.menu, column = menu(world, title, takes=gui.Takes.EVERYTHING, passes=("pause",))
        for text in buttons:
            gui.add(world, column, gui.Button(text, action=text))

    def pause(self) -> None:
        self.open_menu("Paused", "Resume", "Main menu")
        for name, system in self.area.world.systems.items():
            if sr.Stage.PRE_UPDATE < system.stage < sr.Stage.POST_UPDATE and name not in ANSWERING:
                self.halted.append(system)
                system.enabled = False

    def resume(self) -> None:
        while self.halted:
            self.halted.pop().enabled = True
        self.area.world.despawn(self.menu)

    def on_click(self, click: gui.Clicked) -> None:
        if click.action == "Resume":
            self.resume()
        elif click.action == "Quit":
            self.game.stop()
        else:
            self.game.set_area(
                Battle(self.setup, self.title) if click.action == "Fight again" else self.title()
            )
