"""What the tests of things and AI share."""

import serried as sr

DT = 1 / 60


def arena(prefabs=None, gravity=None, searches=32, **options):
    """With a `gravity` it has physics, and with any but zero a floor at y = 0."""
    world = sr.World(**options)
    if gravity is not None:
        world.install(sr.Physics(gravity=(0, -gravity, 0)))
    world.install(sr.things.Things(prefabs))
    world.install(sr.ai.Minds(searches))
    if gravity:
        world.spawn(sr.Transform((0, -1, 0)), sr.Box((500, 1, 500)))
    return world


def run(world, steps):
    for _ in range(steps):
        world.step(DT)


def log_of(world, message):
    """Each message, with `step` set to the step that sent it."""
    log = []

    def note(each):
        each.step = world.resource(sr.Time).step - 1
        log.append(each)

    world.subscribe(message, note)
    return log


def at(x=0, y=0, z=0, **more):
    return sr.Transform((x, y, z), **more)


def place(world, entity):
    return sr.world_transform(world, entity).position


def forward(world, entity):
    return sr.rotate(sr.world_transform(world, entity).rotation, (0, 0, -1))
