"""A game in which everything comes and goes, and no name, tag, timer, text or asset is used twice.

It repeats itself in laps, so at the end of each it should hold as much as at the end of the last.
"""

from pathlib import Path

import numpy as np
from PIL import Image

import serried as sr

BUSY = 24  # Ticks at the start of each lap, in which all its things live.
MAYFLIES = 8
TEXT = 800  # So large that the atlas of text fills, and starts afresh, every few frames.
FRAME = 96, 54
CHUNK = 8


@sr.component
class Spark:
    ticks: sr.i32 = 20
    note: str = ""


@sr.message
class Gossip:
    words: str = ""


def burn_out(sparks: sr.Query[sr.EntityId, Spark], commands: sr.Commands) -> None:
    for ids, spark in sparks:
        spark.ticks -= 1
        if (spent := spark.ticks <= 0).any():
            commands.despawn(ids[spent])


def plain(cells: np.ndarray, x: int, z: int) -> None:
    cells.reshape(CHUNK, CHUNK, CHUNK)[:, :2, :] = 1


class Startled(sr.State):
    def draw(self, graphics: sr.Graphics) -> None:
        graphics.circle(0, 0, 1, "gold")


class Whiskers(sr.Trigger):
    mask = sr.SphereMask(2)

    def enter(self, other: sr.Entity, collision: sr.Collision) -> None:
        self.owner.machine.swap(Startled())


class Mayfly(sr.EntityState):
    """It brings its own mesh, material, texture, sound, tag, timers and subscription, and dies."""

    def __init__(self, serial: int) -> None:
        self.serial, self.tags = serial, ("mayfly", f"mayfly {serial}")

    def on_create(self, entity: sr.Entity) -> None:
        skin = sr.Texture(np.full((16, 16, 4), self.serial % 256, np.uint8) | 128)
        entity.object = sr.Visual(sr.Mesh.cube(), sr.Material(color_map=skin, transparency="opaque"))
        entity.mask = sr.SphereMask(0.5)
        entity.add_trigger(Whiskers())
        entity.set_timer(self.serial, BUSY - 8)
        entity.set_timer(-1, 1000, looping=True)
        buzz = sr.Sound(0.1 * np.sin(np.arange(2400) * (1 + self.serial % 7) / 20), rate=8000)
        self.area.create_positional_audio(buzz, entity).play(looping=True)
        self.area.world.subscribe(Gossip, self.on_gossip, entity=entity.id)

    def on_gossip(self, gossip: Gossip) -> None:
        self.game.resources.set("gossip", gossip.words)

    def on_timer(self, index: int) -> None:
        self.entity.destroy()


class Meadow(sr.AreaState):
    def __init__(self, folder: Path) -> None:
        self.folder, self.laps = folder, 0
        self.leftovers: list[int] = []
        self.name: str | None = None

    def on_create(self, area: sr.Area) -> None:
        self.ground = sr.Chunks(plain, CHUNK, CHUNK, folder=self.folder / "chunks")
        area.world.install(sr.VoxelWorld(self.ground, workers=0))
        area.world.add_system(burn_out)
        area.scene.add(sr.DirectionalLight(shadows=True), rotation=sr.look_rotation((-1, -2, -1)))

    def on_timer(self, index: int) -> None:
        (self.bring_assets, self.send_wave, self.drop_assets)[index % 3]()

    def begin_lap(self) -> None:
        for event, ticks in enumerate([1, 2, BUSY]):
            self.area.set_timer(3 * self.game.ticks + event, ticks)

    def bring_assets(self) -> None:
        world, assets = self.area.world, self.game.assets
        self.name, self.laps = (name := f"{self.game.ticks:06}"), self.laps + 1
        Image.new("RGB", (64, 64), (self.game.ticks % 256, 99, 0)).save(self.folder / "sign.png")
        assets.images.load(name, self.folder / "sign.png").result()
        assets.models.save(name, sr.Mesh.torus())
        assets.sounds.save(name, sr.Sound(np.linspace(0.1, 0, 800), rate=8000))
        self.area.camera.position = CHUNK * self.laps, 4, 8
        place = sr.Transform(self.area.camera.position - (2, 0, 5))
        canvas = world.spawn(sr.gui.Canvas)
        sr.gui.add(world, canvas, sr.gui.Button(name, action=name), sr.gui.Style(text_size=TEXT))
        things = sr.Visual(name), sr.Sprite(name, size=(1, 1)), sr.RenderDistance(2), sr.PointLight()
        self.leftovers = [canvas, *(world.spawn(place, each) for each in things)]
        self.game.input.tap(sr.Key.ENTER)

    def send_wave(self) -> None:
        world, x = self.area.world, self.area.camera.position.x
        # An edit is kept for good, so they go to the same few chunks, which have to be brought back.
        self.ground[CHUNK * (self.laps % 2), 2, 1] = 1 + self.laps % 5
        for at in range(MAYFLIES):
            serial = MAYFLIES * self.game.ticks + at
            mayfly = self.area.create_entity(Mayfly(serial), position=(x + 1.5 * at - 5, 5, 0))
            world.send(Gossip(f"news for {serial}"), to=mayfly.id)
        places = np.linspace((x - 5, 2.3, 0), (x + 5, 2.3, 0), 50)
        falling = sr.Transform(places), sr.Velocity((0, -3, 0)), sr.Sphere(0.11), sr.Body()
        world.spawn_batch(50, *falling, sr.Visual(), Spark(BUSY - 5, f"spark {self.game.ticks}"))
        world.spawn(sr.Audio(self.name, despawn=True))

    def drop_assets(self) -> None:
        if self.name is not None:
            self.area.world.despawn(self.leftovers)
            for shelf in self.game.assets.images, self.game.assets.models, self.game.assets.sounds:
                shelf.unload(self.name)
            self.name = None

    def on_draw(self, graphics: sr.Graphics) -> None:
        graphics.text(f"{self.game.ticks:06}!", 0, 0, size=TEXT)

    def on_destroy(self) -> None:
        self.drop_assets()
        self.game.storage.set("last", self.game.ticks)


class Play:
    """`lap` is in ticks. Each lap is busy at first, and then at rest."""

    def __init__(self, folder: Path, lap: int) -> None:
        self._folder, self._lap, self._meadow = folder, lap, Meadow(folder)
        self.game = sr.Game("Soak", headless=True, data_folder=folder, samples=1, shadow_resolution=128)
        self.game.set_area(self._meadow)
        self.game.tick()
        graphics = sr.Graphics()
        for number in range(5000):  # The font remembers the widths of some thousands of lines. Fill that now.
            graphics.measure(f"line {number}")

    def run_lap(self, *, in_new_area: bool) -> None:
        game = self.game
        if in_new_area:
            self._meadow = Meadow(self._folder)
            game.set_area(self._meadow)
        game.after_tick(self._meadow.begin_lap)
        for tick in range(1, self._lap + 1):
            game.tick()
            if tick % 6 == 0:
                game.speakers.render(6 * game.dt)
            if tick in (BUSY // 2, self._lap):
                game.render(FRAME)
