"""The ground, the ruins that shells break up, and the two forts."""

import numpy as np

import serried as sr
from examples.tank_battle.rules import (
    COLORS,
    FORT,
    HALF_LENGTH,
    HALF_WIDTH,
    HOME,
    NAMES,
    SCENERY,
    TROOPS,
    Ways,
)
from serried import ai, things

RUINS = [(x, z) for x in (-45, -15, 15, 45) for z in (-58, 0, 58)]


def lay_out(world: sr.World) -> int:
    sky = "#b9d3ea"
    world.set_resource(sr.Background(sky))
    world.set_resource(sr.Fog(sky, density=0.006, start=50))
    sun = sr.DirectionalLight("#fff2dc", 1.0, shadows=True, shadow_distance=90, cascades=2)
    world.spawn(sr.Transform(rotation=sr.look_rotation((-0.7, -0.8, -0.3))), sun)
    world.spawn(sr.Transform((0, -1, 0)), sr.Box((400, 1, 400)))
    tiles = np.mgrid[-4:5, 0:1, -4:5].reshape(3, -1).T * 90
    world.spawn_batch(
        len(tiles), sr.Transform(tiles), sr.Visual(sr.Mesh.plane(90), "grass", casts_shadow=False)
    )
    for sign in -1, 1:
        world.spawn(sr.Transform((sign * (HALF_WIDTH + 1), 0, 0)), sr.Box((1, 30, HALF_LENGTH)))
        world.spawn(sr.Transform((0, 0, sign * (HALF_LENGTH + 1))), sr.Box((HALF_WIDTH, 30, 1)))
    rng = np.random.default_rng(0)
    spots = rng.uniform(-1, 1, (2200, 3)) * (HALF_WIDTH + 25, 0, HALF_LENGTH + 25)
    spots = spots[(np.abs(spots[:, ::2]) > (HALF_WIDTH + 1, HALF_LENGTH + 1)).any(axis=1)]
    sizes = rng.uniform(0.9, 1.7, (len(spots), 1))
    world.spawn_batch(len(spots), sr.Transform(spots, scale=sizes), sr.Visual("tree"))
    return world.spawn(sr.Transform(scale=0.5), sr.Terrain(ruins(rng)), things.Breakable)


def ruins(rng: np.random.Generator) -> sr.SparseVoxels:
    """Roofless houses of half-metre bricks."""
    voxels = sr.SparseVoxels(sr.VoxelKinds(colors=["#c9b79a", "#b9a384", "#a2654c"]))
    x, y, z = np.mgrid[-9:9, 0:12, -7:7].reshape(3, -1)
    is_wall = (np.abs(x + 0.5) > 7) | (np.abs(z + 0.5) > 5)
    is_window = (y >= 3) & (y < 6) & ((np.abs(np.abs(x + 0.5) - 3.5) < 1.5) | (np.abs(z + 0.5) < 2))
    for centre_x, centre_z in RUINS:
        height = 8.5 + 2.5 * np.sin(x * 0.3 + rng.uniform(0, 7)) + 1.5 * np.cos(z * 0.4 + rng.uniform(0, 7))
        bricks = np.c_[x + 2 * centre_x, y, z + 2 * centre_z][is_wall & ~is_window & (y < height)]
        voxels.set(bricks, rng.choice([1, 2, 3], len(bricks), p=[0.5, 0.38, 0.12]))
    return voxels


def survey(world: sr.World, ways: Ways) -> None:
    """Map the ways between the ruins again, in case shells have opened new ones."""
    corner, rise = np.array([(HALF_WIDTH, 0, HALF_LENGTH), (0, 0.3, 0)])
    grid = ai.NavGrid.survey(world, rise - corner, 5 * rise + corner, 3, clearance=0.5, mask=SCENERY)
    if ways.grid is None or (world.assets.resolve(ways.grid, ai.NavGrid).costs != grid.costs).any():
        ways.grid = grid
        for follower in ai.Flow, ai.Navigator:
            world.write(world.query(follower).ids(), follower(grid))


def build_fort(world: sr.World, side: int) -> int:
    fort = world.spawn(
        sr.Transform((0, 3, HOME[side] * FORT)),
        sr.Box((7.5, 4, 5.5)),
        sr.Layers(TROOPS[side]),
        sr.Visual("fort", color=COLORS[side]),
        sr.WorldBar(offset=(0, 9, 0), color=COLORS[side]),
        things.Team(side),
        things.Health(5000, 5000, armour=2),
        things.Explosive(radius=25, damage=300, impulse=1500),
    )
    mounts = sr.Transform([(x, 4.3, z) for x in (-6, 6) for z in (-4, 4)], scale=2.5)
    yaws = world.spawn_batch(4, mounts, things.Targeting(38, mask=SCENERY), things.Swivel, sr.Parent(fort))
    gun = things.Gun(f"{NAMES[side]} bullet", rate=6, speed=60, spread=0.03)
    pitch = things.Swivel((1, 0, 0), low=-1.2, high=0.3)
    world.spawn_batch(4, gun, pitch, things.AutoFire, sr.Visual("turret"), sr.Parent(yaws))
    return fort
