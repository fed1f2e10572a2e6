"""Snapshots: go back in time, and the same steps give the same bits."""

import serried as sr


@sr.system
def wander(transform: sr.Transform, rng: sr.Random) -> None:
    transform.position += rng.direction(len(transform.position))


def play(world: sr.World, steps: int) -> str:
    for _ in range(steps):
        world.step()
    return world.state_hash()


def main() -> None:
    world = sr.World(seed=42)
    world.add_system(wander)
    walkers = world.spawn_batch(1000, sr.Transform())
    play(world, 50)

    checkpoint = world.snapshot()
    first = play(world, 50)
    print("first time: ", first)

    world.restore(checkpoint)
    world.despawn(walkers[0])
    print("one missing:", play(world, 50))

    world.restore(checkpoint)
    again = play(world, 50)
    print("replayed:   ", again)
    assert again == first


if __name__ == "__main__":
    main()
