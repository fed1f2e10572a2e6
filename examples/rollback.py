"""Sumo for two machines. Run it with `host CODE` on one, and `join ADDRESS CODE` on the other.

With no arguments it tests itself: it plays on one machine, and rolls back at every tick.
"""

import random
import sys

import serried as sr

PORT, KEYS = 7777, (sr.Key.W, sr.Key.A, sr.Key.S, sr.Key.D)
BINDINGS = {"move": {"left": "A", "right": "D", "up": "W", "down": "S"}}


def wrestle(world: sr.World, devices: sr.Input, time: sr.Time) -> None:
    """This is all of the game, and it would be the same for two players on one machine."""
    for ball in world.query(sr.Player).ids().tolist():
        player = world.get(ball, sr.Player)
        x, y = devices.of(player).vector("move")
        world.get(ball, sr.Velocity).linear += sr.Vec3(x, 0, -y) * (14 * time.dt)
        if world.get(ball, sr.Transform).position.y < -8:
            world.write(ball, sr.Transform((4 * player.number - 2, 3, 0)), sr.Velocity(0, 0))


def ring() -> sr.World:
    world = sr.World()
    world.install(sr.Input(BINDINGS))
    world.install(sr.Physics())
    world.add_system(wrestle)
    world.spawn(sr.Transform((0, 10, 11), sr.look_rotation((0, -10, -11))), sr.Camera)
    world.spawn(sr.Transform(rotation=sr.look_rotation((-1, -2, -1))), sr.DirectionalLight(shadows=True))
    world.spawn(
        sr.Transform((0, -0.5, 0)), sr.Cylinder(5, 0.5), sr.Visual(sr.Mesh.cylinder(5, 1), color="tan")
    )
    for number, color in enumerate(("royalblue", "crimson")):
        look, bounce = sr.Visual(sr.Mesh.sphere(0.7), color=color), sr.Surface(restitution=0.6)
        place = sr.Transform((4 * number - 2, 1, 0))
        world.spawn(place, sr.Sphere(0.7), sr.Body, bounce, look, sr.Player(number))
    return world


def main() -> None:
    world = ring()
    match sys.argv[1:]:
        case ["host", code]:
            network = sr.Network.host(PORT, code, game="sumo")
        case ["join", address, code]:
            network = sr.Network.join(f"{address}:{PORT}", code, game="sumo")
        case _:
            world.install(network := sr.Network.sync_test())
            keys = world.resource(sr.Input)
            while network.tick < 120:
                random.choice([keys.press, keys.release])(random.choice(KEYS))
                network.advance(1 / 60)
            return print(
                f"{network.statistics['repeated']} steps were taken again, each with the same result"
            )
    try:
        with network:
            world.install(network)
            sr.run(world, draw=lambda graphics: graphics.text(network.waiting, 8, 8))
    except sr.NetworkError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
