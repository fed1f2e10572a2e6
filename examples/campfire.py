"""Particles: fire, smoke and sparks, in a ring of stones that cast shadows. A second camera gives a map."""

import numpy as np

import serried as sr
from examples._launch import launch

FIRE = sr.ParticleStyle(
    lifetime=(0.5, 1), speed=(0.3, 0.9), gravity=(0, 1.6, 0), shape="disc", extents=0.25,
    sizes=(0.35, 0.5, 0.3, 0.05), colors=("#ffc05000", "#ff9020", "#ff4008a0", "#80100000"),
    additive=True, brightness=0.7,
)  # fmt: skip
SMOKE = sr.ParticleStyle(
    lifetime=(2, 4), speed=1.2, spread=0.2, gravity=(0.25, 0.2, 0), drag=0.4,
    sizes=(0.5, 2), colors=("#40302000", "#38302c50", "#20202000"), order=-1,
)  # fmt: skip
SPARKS = sr.ParticleStyle(
    lifetime=(0.8, 2), speed=(2, 5), spread=0.5, gravity=(0, -5, 0), drag=0.5, bounce=0.4,
    sizes=0.02, colors=("#ffe0a0", "#ff6010", "#ff200000"), additive=True, brightness=12, trail=0.06,
)  # fmt: skip


class Camp(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        world, rng, self.map = area.world, np.random.default_rng(0), sr.Texture.blank((96, 96))
        world.set_resource(sr.Background("#060812"))
        world.set_resource(sr.AmbientLight("#8090d0", "#303040", 0.35))
        world.spawn(
            sr.Transform((0, -1, 0)),
            sr.Box((30, 1, 30)),
            sr.Visual(material=sr.Material("#706850", roughness=1)),
        )
        angles = np.arange(9) * 2 * np.pi / 9
        ring = np.column_stack([np.cos(angles), 0.1 + 0 * angles, np.sin(angles)]) * (1.2, 1, 1.2)
        stones = sr.Transform(ring, sr.axis_angle(rng.normal(size=(9, 3)), 1), rng.uniform(0.2, 0.45, (9, 3)))
        world.spawn_batch(9, stones, sr.Box(), sr.Visual(color="gray"))
        hearth = sr.Transform((0, 0.15, 0))
        world.spawn(hearth, sr.ParticleEmitter(FIRE, rate=160))
        world.spawn(hearth, sr.ParticleEmitter(SMOKE, rate=12))
        world.spawn(hearth, sr.ParticleEmitter(SPARKS, rate=15, burst=25, period=1.5))
        self.glow = world.spawn(sr.Transform((0, 0.7, 0)), sr.PointLight("#ff9a48", 4, 12, shadows=True))
        view = sr.Transform((0, 2.2, 4.5), sr.look_rotation((0, -1.2, -4.5)))
        world.spawn(
            view, sr.Camera(exposure=2, tone_mapping=sr.ToneMapping.FILMIC), sr.Bloom(), sr.Vignette()
        )
        from_above = sr.Transform((0, 9, 0), sr.look_rotation((0, -1, 0)))
        world.spawn(from_above, sr.Camera(orthographic=True, height=6, target=self.map))

    def on_step(self) -> None:
        self.area.world.get(self.glow, sr.PointLight).intensity = (
            4 + 0.5 * np.sin(self.game.ticks * 0.37) ** 3
        )

    def on_draw(self, graphics: sr.Graphics) -> None:
        graphics.image(self.map, 8, 8, width=72)


if __name__ == "__main__":
    launch("Campfire", Camp, Camp)
