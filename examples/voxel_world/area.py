"""The player, the sky and the hotbar."""

import numpy as np

import serried as sr
from examples.voxel_world.art import Kind, voxel_kinds
from examples.voxel_world.land import HEIGHT, SEA, SIZE, Land

SEED, DISTANCE, SKY = 5, 6, "#a9cdf2"
HOTBAR: list[int] = [kind for kind in Kind if kind not in (Kind.WATER, Kind.SNOW)]
TICKS_BETWEEN_SAVES = 600
KEPT = "yaw", "pitch", "holding"
CRUMBS = sr.ParticleStyle(
    lifetime=(0.5, 1), speed=(1, 3), spread=1.2, shape="box", gravity=(0, -18, 0), bounce=0.3,
    sizes=(0.12, 0.12, 0.12, 0), colors="white", size_variation=0.5, image=sr.Texture(np.ones((1, 1))),
)  # fmt: skip


class Overground(sr.AreaState):
    def on_setup(self, area: sr.Area) -> None:
        self.land, folder = Land(SEED), self.game.storage.path.parent / "chunks"
        self.chunks = sr.Chunks(self.land, SIZE, HEIGHT, voxel_kinds(), folder=folder)
        self.ground = sr.VoxelWorld(self.chunks, gravity=(0, -26, 0))
        area.world.install(self.ground)

    def on_create(self, area: sr.Area) -> None:
        world, height = area.world, max(int(self.land.ground(0, 0)), SEA) + 0.9
        last = self.game.storage.get("player", {"position": (0.5, height, 0.5)})
        self.player = world.spawn(
            sr.Transform(position=last.pop("position")),
            sr.VoxelPlayer(camera=area.camera.id, **last),
            sr.VoxelBody(step_height=1),
            sr.RenderDistance(DISTANCE),
        )
        self.outline = area.scene.add(sr.Box(half_extents=0.503), sr.Sensor(), sr.Wireframe("black"))
        world.subscribe(sr.VoxelPicked, self.on_pick, entity=self.player)
        world.subscribe(sr.VoxelBroken, self.on_break, entity=self.player)
        if sr.has_gpu():
            area.camera.components.add(sr.AmbientOcclusion(1), sr.Vignette(0.3))
        area.scene.add(sr.DirectionalLight(intensity=0.75), rotation=sr.look_rotation((-0.5, -0.8, -0.35)))
        world.set_resource(sr.AmbientLight(color="#e6f0ff", intensity=0.55))
        world.set_resource(sr.Background(color=SKY))
        self.icons = {
            kind: sr.Texture(self.chunks.kinds.tilesheet[16 * (kind - 1) : 16 * kind, 16:32], smooth=False)
            for kind in HOTBAR
        }
        self.game.input.pointer_lock = True
        area.set_timer(0, TICKS_BETWEEN_SAVES, looping=True)
        self.ground.wait()

    def on_pick(self, picked: sr.VoxelPicked) -> None:
        self.outline.teleport(np.add(picked.voxel, 0.5) if picked.id else (0, -1000, 0))

    def on_break(self, broken: sr.VoxelBroken) -> None:
        color = self.chunks.kinds.tilesheet[16 * (broken.id - 1) : 16 * broken.id, 16:32, :3].mean(
            axis=(0, 1)
        )
        sr.emit_particles(self.area.world, CRUMBS, 24, np.add(broken.voxel, 0.5), color=color / 255)

    def on_step(self) -> None:
        world, keys = self.area.world, self.game.input
        player, body = world.get(self.player, sr.VoxelPlayer), world.get(self.player, sr.VoxelBody)
        slot = HOTBAR.index(player.holding) if player.holding in HOTBAR else 0
        pressed = [at for at in range(len(HOTBAR)) if keys.started(sr.Key(sr.Key.DIGIT_1 + at))]
        player.holding = HOTBAR[pressed[0] if pressed else (slot - round(keys.wheel.y)) % len(HOTBAR)]
        place = world.get(self.player, sr.Transform).position
        if self.chunks[place] == Kind.WATER:
            body.velocity.y = 5.0 if keys.down(sr.Key.SPACE) else max(body.velocity.y, -2.0)
        if place.y < -30:  # Dug right through.
            world.write(self.player, sr.Transform(position=(place.x, HEIGHT + 1, place.z)))
        if self.chunks[self.area.camera.position] == Kind.WATER:
            world.set_resource(sr.Fog(color="#24508c", density=0.12))
        else:
            world.set_resource(sr.Fog(color=SKY, start=0.5 * DISTANCE * SIZE, density=0.035))

    def on_timer(self, index: int) -> None:
        self.save_player()

    def save_player(self) -> None:
        world = self.area.world
        player = {
            name: np.asarray(getattr(world.read(self.player, sr.VoxelPlayer), name)).item() for name in KEPT
        }
        position = world.read(self.player, sr.Transform).position.tolist()
        self.game.storage.set("player", player | {"position": position})

    def on_destroy(self) -> None:
        self.chunks.flush()
        self.save_player()

    def on_draw(self, graphics: sr.Graphics) -> None:
        x, y = self.area.overlay_width / 2, self.area.overlay_height / 2
        graphics.rect(x - 9, y - 1, 18, 2)
        graphics.rect(x - 1, y - 9, 2, 18)
        holding = self.area.world.get(self.player, sr.VoxelPlayer).holding
        for slot, kind in enumerate(HOTBAR):
            left, top = x + 56 * (slot - len(HOTBAR) / 2), 2 * y - 68
            graphics.rect(left, top, 52, 52, "white" if kind == holding else "#0008", radius=4)
            graphics.image(self.icons[kind], left + 4, top + 4, 44)
        graphics.text("{:.0f}, {:.0f}, {:.0f}".format(*self.area.camera.position), 12, 10, "#123")
