"""A scene with every shape, joint, mover and query. Run as a program, it takes a step and asks each query."""

import math

import numpy as np

import serried as sr

JOINTS = sr.FixedJoint, sr.BallJoint, sr.HingeJoint, sr.SliderJoint, sr.DistanceJoint, sr.WheelJoint


@sr.component
class Gust:
    phase: sr.f64 = 0.0


def blow(gust: Gust, velocity: sr.Velocity, time: sr.Time) -> None:
    """`phase` is a double, so that it shows the last bit of each function."""
    angle = time.elapsed * 7 + gust.phase
    swirl = (
        math.atan2(math.cos(angle), 0.3) + math.exp(math.sin(angle)) ** 1.7 + math.log(2 + math.tanh(angle))
    )
    gust.phase = math.hypot(swirl, math.asin(0.9 * math.sin(swirl)))
    velocity.linear.x += 0.05 * math.sin(gust.phase)


def _ground(world: sr.World, rng: np.random.Generator) -> None:
    """Side by side along x, 8 m each."""
    world.spawn(sr.Transform((0, -1, 0)), sr.Plane())
    world.spawn(sr.HeightShape(sr.Heightmap(rng.random((9, 9)) * 0.4)))
    corners = [(0, 0, 0), (0, 0.5, 8), (8, 0, 0), (8, -0.3, 8)]
    world.spawn(sr.Transform((8, 0, 0)), sr.MeshShape(sr.Triangles(corners, [(0, 1, 2), (2, 1, 3)])))
    voxels = sr.SparseVoxels()
    voxels[0:8, 0:1, 0:8], voxels[3:5, 1:2, 3:5] = 1, 1
    world.spawn(sr.Transform((16, -1, 0)), sr.VoxelShape(voxels))


def _bodies(world: sr.World, rng: np.random.Generator) -> None:
    rock, gem = (
        sr.Polyhedron(rng.random((20, 3)) - 0.5),
        sr.Polyhedron(np.vstack([np.eye(3), -np.eye(3)]) / 2),
    )
    shapes = (
        sr.Sphere(0.4),
        sr.Box((0.4, 0.2, 0.3)),
        sr.Capsule(0.2, 0.3),
        sr.Cylinder(0.3, 0.3),
        sr.Hull(rock),
        sr.Hull(gem),
    )
    for level, shape in enumerate(shapes):
        places = (
            np.array([(x, 2 + 1.2 * level, z) for x in range(2, 24, 2) for z in (3, 4.5)])
            + rng.random((22, 3)) * 0.2
        )
        turns = sr.axis_angle(rng.random((22, 3)) - 0.5, rng.random(22).astype(np.float32) * 6)
        world.spawn_batch(
            22, sr.Transform(places, turns), shape, sr.Body(), sr.Velocity(angular=(1, 2, 3)), Gust()
        )
    world.spawn(sr.Transform((-6, 1, 4)), sr.Sphere(0.1), sr.Body(), sr.Velocity((200, 0, 0)))
    dumbbell = world.spawn(sr.Transform((4, 11, 4)), sr.Body(5), sr.Box((1, 0.1, 0.1)))
    world.spawn_batch(2, sr.Transform([(-1, 0, 0), (1, 0, 0)]), sr.Sphere(0.3), sr.Parent(dumbbell))


def _joints(world: sr.World) -> None:
    for at, joint in enumerate(JOINTS):
        first, second = (
            world.spawn(
                sr.Transform((3 * at + side, 3, -4)),
                sr.Box(0.3),
                sr.Body(),
                sr.Velocity(angular=(0, side, 1)),
            )
            for side in (0, 1)
        )
        world.spawn(sr.HingeJoint(first, anchor=(3 * at - 1, 3, -4), low=-1.2, high=0.5))
        world.spawn(joint(first, second, (3 * at + 0.5, 3, -4)))


def everything(threads: int | None = None, with_system: bool = False) -> sr.World:
    world, rng = sr.World(threads=threads), np.random.default_rng(1)
    for plugin in sr.Physics(), sr.Characters(), sr.Cars():
        world.install(plugin)
    _ground(world, rng)
    _bodies(world, rng)
    _joints(world)
    for x in 1, 9, 17:
        world.spawn(sr.Transform((x, 1.6, 1)), sr.Capsule(0.4, 0.5), sr.Character(walk=(1.5, 0, 1.2)))
    car = world.spawn(
        sr.Transform((0, -0.35, -20)), sr.Box((0.8, 0.2, 2)), sr.Body(1000), sr.Car(throttle=1, steer=0.5)
    )
    sr.add_wheels(world, car, [(x, -0.3, z) for z in (-1.3, 1.3) for x in (-0.9, 0.9)])
    if with_system:
        world.add_system(blow, compiled=True)
    return world


def ask_everything(world: sr.World) -> None:
    places, down = np.array([(x, 5, 4) for x in range(24)]), (0, -1, 0)
    for cast in sr.raycast, sr.raycast_all, sr.raycast_any:
        cast(world, places, down)
    sr.sphere_cast(world, places, down, 0.5)
    sr.box_cast(world, places, down, 0.5)
    sr.capsule_cast(world, places, down, 0.3, 0.5)
    sr.overlap_sphere(world, places, 1)
    sr.overlap_box(world, places, 1)
    sr.overlap_capsule(world, places, 1, 1)
    sr.closest_point(world, places)
    sr.contains_point(world, places)
    sr.neighbours(world, places, 2)
    sr.shape_distance(world, *world.query(sr.Hull).ids()[:2])
    sr.nearest(world, places)
    sr.overlapping_pairs(world)


if __name__ == "__main__":
    (scene := everything()).step()
    ask_everything(scene)
