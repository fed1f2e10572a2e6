"""Small scenes for the physics tests."""

import numpy as np

import serried as sr

DT = 1 / 60
G = 9.81


def physics_world(gravity=(0, -G, 0), threads=None, **settings):
    world = sr.World(threads=threads)
    world.install(sr.Physics(gravity=gravity, **settings))
    return world


def floor(world, *more):
    """Its top is at y = 0."""
    return world.spawn(sr.Transform(position=(0, -1, 0)), sr.Box(half_extents=(200, 1, 200)), *more)


def ball(world, position, *more, velocity=(0, 0, 0), radius=0.5, mass=1.0):
    moving = sr.Velocity(linear=velocity)
    return world.spawn(sr.Transform(position=position), sr.Sphere(radius), sr.Body(mass), moving, *more)


def crate(world, position, *more, velocity=(0, 0, 0), half=0.5, mass=1.0):
    moving = sr.Velocity(linear=velocity)
    return world.spawn(sr.Transform(position=position), sr.Box(half), sr.Body(mass), moving, *more)


def room(world, size, *more, thickness=1.0):
    """Six walls around the cube from 0 to `size`."""
    for axis in range(3):
        for side in (-thickness / 2, size + thickness / 2):
            centre, half = np.full(3, size / 2), np.full(3, size / 2 + thickness)
            centre[axis], half[axis] = side, thickness / 2
            world.spawn(sr.Transform(position=centre), sr.Box(half_extents=half), *more)


def lattice(count, pitch, seed):
    """Jittered positions in random order, and the size of the cube that holds them."""
    rng = np.random.default_rng(seed)
    side = int(np.ceil(count ** (1 / 3)))
    cells = np.stack(np.unravel_index(rng.permutation(side**3)[:count], (side,) * 3), axis=1)
    return (cells + 0.5) * pitch + rng.uniform(-0.04, 0.04, (count, 3)), side * pitch


def run(world, steps, dt=DT):
    for _ in range(steps):
        world.step(dt)


def position(world, ids):
    return world.read(ids, sr.Transform).position.astype(float)


def velocity(world, ids):
    return world.read(ids, sr.Velocity).linear.astype(float)


def spin(world, ids):
    return world.read(ids, sr.Velocity).angular.astype(float)


def rotation(world, ids):
    return world.read(ids, sr.Transform).rotation.astype(float)


def solids(size=0.5):
    """Each kind of convex shape, reaching `size` from its centre along y."""
    cube = np.stack(np.meshgrid(*[(-size, size)] * 3), axis=-1).reshape(-1, 3)
    return {
        "sphere": sr.Sphere(size),
        "capsule": sr.Capsule(size / 2, size / 2),
        "box": sr.Box(size),
        "hull": sr.Hull(sr.Polyhedron(cube)),
    }


def flat_ground(world, sort, *more, size=12):
    """Level at y = 0 from -2 to `size` in x and z, and but for a plane, made of metre squares."""
    side = size + 2
    x, z = np.mgrid[-2:size, -2:size].reshape(2, -1)
    if sort == "plane":
        return world.spawn(sr.Plane(), *more)
    if sort in ("tiles", "hulls"):
        places = np.column_stack([x, 0 * x - 1, z]) + 0.5
        return world.spawn_batch(
            len(x), sr.Transform(places), solids()["box" if sort == "tiles" else "hull"], *more
        )
    if sort == "heights":
        return world.spawn(
            sr.Transform((-2, 0, -2)), sr.HeightShape(sr.Heightmap(np.zeros((side + 1,) * 2))), *more
        )
    if sort == "voxels":
        voxels = sr.SparseVoxels()
        voxels[-2:size, -1:0, -2:size] = 1
        return world.spawn(sr.VoxelShape(voxels), *more)
    square = np.array([(0, 0, 0), (0, 0, 1), (1, 0, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)])
    corners = (np.column_stack([x, 0 * x, z])[:, None] + square).reshape(-1, 3)
    return world.spawn(sr.MeshShape(sr.Triangles(corners, np.arange(len(corners)).reshape(-1, 3))), *more)
