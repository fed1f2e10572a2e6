"""The hills, the road over them, and what stands beside it."""

import numpy as np

import serried as sr

SIDE, WIDTH, GATES = 281, 7.0, 24
_TURNS = np.linspace(0, 2 * np.pi, 720, endpoint=False)
_RADII = 96 + 14 * np.sin(3 * _TURNS) + 9 * np.sin(2 * _TURNS + 1)
ROAD = np.column_stack([np.cos(_TURNS), -np.sin(_TURNS)]) * _RADII[:, None] + SIDE // 2  # As x and z.
_STEPS = np.roll(ROAD, -1, axis=0) - ROAD
_BENDS = sr.length(np.roll(sr.normalize(_STEPS), -1, axis=0) - sr.normalize(_STEPS)) / sr.length(_STEPS)
SHARPEST = np.max([np.roll(_BENDS, -ahead) for ahead in range(50)], axis=0)  # The curvature that lies ahead.
JUMPS = SHARPEST[:360].argmin(), 360 + SHARPEST[360:].argmin()


def _from_road(samples: int) -> np.ndarray:
    """The distance from each point of a square grid over the course."""
    line = np.linspace(0, SIDE - 1, samples, dtype=np.float32)
    nearest = np.full((samples, samples), 99, np.float32)
    for x, z in ROAD:
        columns, rows = (slice(*np.searchsorted(line, (at - 25, at + 25))) for at in (x, z))
        patch = nearest[rows, columns]
        np.minimum(patch, np.hypot(line[columns] - x, line[rows, None] - z), out=patch)
    return nearest


def pose_on_road(ground: sr.Heightmap, along: np.ndarray, aside: np.ndarray, lift: float) -> sr.Transform:
    """Facing the way of the race, and `aside` metres to the right of the middle."""
    here, ahead = ROAD[along % len(ROAD)], ROAD[(along + 1) % len(ROAD)]
    x, z = sr.normalize(ahead - here).T
    place = here + np.column_stack([-z, x]) * np.reshape(aside, (-1, 1))
    position = np.column_stack([place[:, 0], ground.height_at(*place.T) + lift, place[:, 1]])
    return sr.Transform(position, sr.look_rotation(np.column_stack([x, 0 * x, z])))


def build(world: sr.World) -> sr.Heightmap:
    z, x = np.indices((SIDE, SIDE))
    verge = np.clip((_from_road(SIDE) - WIDTH - 2) / 14, 0, 1) ** 2
    heights = 6 * sr.Noise(seed=5, scale=120)(x, z) + verge * (
        2 + 6 * sr.Noise(seed=2, scale=23, octaves=2)(x, z)
    )
    heights += np.clip(np.maximum(abs(x - SIDE // 2), abs(z - SIDE // 2)) - 132, 0, None) ** 1.1  # A rim.
    for along in JUMPS:  # Each is a ridge across the road.
        (dx, dz), (way_x, way_z) = (x - ROAD[along, 0], z - ROAD[along, 1]), sr.normalize(_STEPS[along])
        heights += 0.8 * np.exp(-((dx * way_x + dz * way_z) ** 2) / 60 - ((dx * dx + dz * dz) / 400) ** 2)
    ground, rng = sr.Heightmap(heights), np.random.default_rng(0)

    dirt = np.clip(WIDTH - _from_road(4 * SIDE), 0, 1)[..., None]
    grain = 1 + 0.12 * sr.Noise(seed=1, scale=3.3, octaves=2)(*np.indices(dirt.shape[:2]))[..., None]
    paint = sr.Texture((dirt * (0.68, 0.55, 0.38) + (1 - dirt) * (0.3, 0.52, 0.23)) * grain)
    world.spawn(sr.Terrain(ground), sr.Visual(material=sr.Material(color_map=paint, roughness=1)))

    posts = np.arange(0, len(ROAD), len(ROAD) // GATES).repeat(2)
    pose = pose_on_road(ground, posts, np.tile((-WIDTH, WIDTH), GATES), 0.8)
    world.spawn_batch(len(posts), pose, sr.Cylinder(0.3, 0.8), sr.Body(8), sr.Visual(color="#ff7a1c"))
    along = rng.integers(0, len(ROAD), 260)
    pose = pose_on_road(ground, along, rng.choice((-1, 1), 260) * rng.uniform(WIDTH + 5, WIDTH + 13, 260), 3)
    crown = sr.Visual(sr.Mesh.cone(2, 7), color="#24572e")
    world.spawn_batch(len(along), pose, sr.Capsule(0.6, 2.5), crown)
    stack = np.array([(up / 2 + at - 2, up) for up in range(5) for at in range(5 - up)])
    for along in 60, 330, 610:
        pose = pose_on_road(ground, np.full(len(stack), along), stack[:, 0] * 0.85 + 5.5, 0.45)
        pose.position[:, 1] += 0.8 * stack[:, 1]
        world.spawn_batch(len(stack), pose, sr.Box(0.4), sr.Body(6), sr.Visual(color="#c99a52"))
    return ground
