"""The title screen, over a battle that fights itself."""

import serried as sr
from examples.tank_battle.battle import Battle, War
from examples.tank_battle.displays import menu
from examples.tank_battle.rules import Setup
from serried import gui

HELP = """1: W A S D, Q E turret, Space fires
2: arrows, comma and full stop, Enter
Pads: sticks, and A. Escape or Start pauses
Drive over yellow parts and green crates"""


class Title(War):
    def __init__(self) -> None:
        super().__init__(Setup(players=0, army=300, tanks=2))

    def on_create(self, area: sr.Area) -> None:
        super().on_create(area)
        world = area.world
        world.add(area.camera.id, sr.Orbit(yaw=0.8, pitch=-0.4, zoom=48, walls=0))
        _, column = menu(world, "Tank battle")
        self.start = gui.add(world, column, gui.Button("Start", action="start"))
        self.sliders = {}
        for name, slider in ("Players", gui.Slider(2, 1, 4, 1)), ("Army", gui.Slider(1000, 250, 2500, 250)):
            row = gui.add(world, column, gui.Row)
            label = gui.add(world, row, gui.Label(), gui.Node(size=(100, 0)))
            self.sliders[name] = label, gui.add(world, row, slider, gui.Node(stretch=(1, 0)))
        self.together = gui.add(world, column, gui.Toggle("All on one side"))
        gui.add(world, column, gui.Button("Quit", action="quit"))
        gui.add(world, column, gui.Label(HELP, size=12, align=gui.Align.CENTER))
        world.subscribe(gui.Clicked, self.on_click)

    def chosen(self, name: str) -> int:
        return round(float(self.area.world.get(self.sliders[name][1], gui.Slider).value))

    def on_step(self) -> None:
        self.area.world.get(self.area.camera.id, sr.Orbit).yaw += 0.08 * self.game.dt
        for name, (label, _) in self.sliders.items():
            self.area.world.write(label, gui.Label(f"{name} {self.chosen(name):,}"))

    def on_click(self, click: gui.Clicked) -> None:
        if click.action == "quit":
            self.game.stop()
        else:
            together = self.area.world.get(self.together, gui.Toggle).on
            self.game.set_area(Battle(Setup(self.chosen("Players"), self.chosen("Army"), together), Title))
