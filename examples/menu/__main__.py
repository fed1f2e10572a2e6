"""A settings menu that the mouse, the keyboard and a pad all work."""

import serried as sr
from examples._launch import launch
from serried import gui


class Settings(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        world = area.world
        area.scene.add(
            sr.Visual(sr.Mesh.torus(4.5, 0.8), color="teal"), rotation=sr.axis_angle((1, 0, 0), 1.2)
        )
        canvas = world.spawn(gui.Canvas)
        panel = gui.add(world, canvas, gui.Panel, gui.Column, gui.Node(size=(280, 0), padding=16))
        gui.add(world, panel, gui.Label("Settings", size=26, align=gui.Align.CENTER))
        self.name = gui.add(world, panel, gui.TextField(placeholder="Your name", max_length=20))
        row = gui.add(world, panel, gui.Row)
        gui.add(world, row, gui.Label("Volume"))
        self.volume = gui.add(world, row, gui.Slider(7, high=10, step=1), gui.Node(stretch=(1, 0)))
        gui.add(world, panel, gui.Toggle("Subtitles", on=True))
        maps = gui.add(world, panel, gui.Scroll, gui.Column(gap=2), gui.Node(size=(0, 115)))
        for name in "Harbour", "Quarry", "Dunes", "Glacier", "Old town", "Marsh":
            gui.add(world, maps, gui.Button(name, action=name))
        buttons = gui.add(world, panel, gui.Grid(columns=2))
        gui.add(world, buttons, gui.Button("Continue"), gui.Node(enabled=False))
        gui.add(world, buttons, gui.Button("Quit", action="quit"))
        corner = gui.Node(anchor=(0, 1), offset=(8, -8))
        self.status = gui.add(world, canvas, gui.Label("Pick a map"), corner)
        world.subscribe(gui.Clicked, self.on_click)

    def on_click(self, click: gui.Clicked) -> None:
        world = self.area.world
        name, volume = world.get(self.name, gui.TextField).text, world.get(self.volume, gui.Slider).value
        world.get(self.status, gui.Label).text = f"{name or 'You'} chose {click.action}, at volume {volume:g}"
        if click.action == "quit":
            self.game.stop()


if __name__ == "__main__":
    launch("Menu", Settings, Settings)
