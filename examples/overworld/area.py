"""The hills, their landmarks and the traveller."""

import numpy as np

import serried as sr

SIDE, SKY = 257, "#b7d4f0"
LANDMARKS = {
    "Inn": (70, 190),
    "Mill": (120, 165),
    "Abbey": (70, 110),
    "Keep": (150, 90),
    "Harbour": (200, 170),
}
PATHS = [
    ("Inn", "Mill", [(88, 172), (104, 180)]),
    ("Inn", "Abbey", [(52, 160), (74, 138)]),
    ("Mill", "Keep", [(118, 135), (146, 118)]),
    ("Abbey", "Keep"),
    ("Mill", "Harbour", [(150, 185), (175, 162)]),
    ("Keep", "Harbour", [(190, 110)], "line"),
]
NAMES = list(LANDMARKS)


def painted(land: sr.Overworld, heights: np.ndarray) -> sr.Texture:
    """Green that dries with height, at four pixels to a sample, with the paths on it."""
    dryness = np.interp(heights, (-8, 10), (0, 1)).repeat(4, 0).repeat(4, 1)[..., None]
    pixels = (0.28, 0.5, 0.22) + dryness * (0.34, 0.18, 0.12)
    for a, b, *_ in land.paths:
        x, _, z = (4 * land.points(a, b) + 2).astype(int).T
        for dx, dz in np.argwhere(np.hypot(*np.mgrid[-5:6, -5:6]) < 5) - 5:
            pixels[z + dz, x + dx] = 0.76, 0.66, 0.48
    return sr.Texture(pixels)


def house(storeys: int) -> sr.SparseVoxels:
    voxels, top = sr.SparseVoxels(sr.VoxelKinds(colors=["#e8dcc4", "#a8452e", "#39404f"])), 4 * storeys
    voxels[-4:5, -6:top, -4:5] = 1
    for level in range(5):
        voxels[level - 5 : 6 - level, top + level, -5:6] = 2
    voxels.set([(x, y, z) for x in (-2, 2) for y in range(2, top, 4) for z in (-4, 4)], 3)
    return voxels


class Hills(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        world = area.world
        world.install(sr.Terrains())
        world.install(sr.Travel())
        ground = sr.Heightmap.from_noise(sr.Noise(seed=3, scale=70, octaves=3), (SIDE, SIDE), height=20)
        self.land = land = sr.Overworld(LANDMARKS, PATHS, ground)
        grass = sr.Material(color_map=painted(land, ground.heights), roughness=1)
        world.spawn(sr.Terrain(ground), sr.Visual(material=grass))
        for number, name in enumerate(NAMES):
            beside = land.position(name) - (0, 0, 6)
            world.spawn(sr.Transform(position=beside, scale=0.6), sr.Terrain(house(1 + number % 4)))
        self.hero = world.spawn(
            sr.Traveller(land, goal=land.index("Keep"), speed=12, lift=1.2),
            sr.Visual(sr.Mesh.capsule(0.6, 0.6), color="#d8402e"),
        )
        world.subscribe(sr.Arrived, self.on_arrive, entity=self.hero)
        area.camera.components.add(sr.Follow(self.hero, offset=(-14, 17, 34), half_life=0.3))
        area.scene.add(
            sr.DirectionalLight(shadow_distance=160), rotation=sr.look_rotation((0.7, -0.55, -0.3))
        )
        world.set_resource(sr.Background(color=SKY))
        world.set_resource(sr.Fog(color=SKY, start=70, density=0.015))
        self.is_touring = True

    def on_arrive(self, arrived: sr.Arrived) -> None:
        print(f"Reached the {NAMES[arrived.landmark]}")
        if arrived.is_goal and self.is_touring:
            self.area.world.write(self.hero, sr.Traveller(goal=(arrived.landmark + 2) % len(NAMES)))

    def on_step(self) -> None:
        for number in range(len(NAMES)):
            if self.game.input.started(sr.Key(sr.Key.DIGIT_1 + number)):
                self.area.world.write(self.hero, sr.Traveller(goal=number))
                self.is_touring = False

    def on_draw(self, graphics: sr.Graphics) -> None:
        hero = self.area.world.get(self.hero, sr.Traveller)
        graphics.rect(12, 12, 150, 28 * len(NAMES) + 16, "#0008", radius=8)
        for number, name in enumerate(NAMES):
            graphics.text(
                f"{number + 1}  {name}",
                26,
                22 + 28 * number,
                "gold" if number == hero.goal else "white",
                size=20,
            )
        graphics.text(" > ".join(self.land.route(NAMES[hero.at], NAMES[hero.goal])), 180, 22, "#123", size=20)
