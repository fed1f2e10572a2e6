"""Physics: balls rattle down through pegs, and a row of sensors counts them into a bell curve."""

import numpy as np

import serried as sr

ROWS, BINS, BALLS = 12, 21, 1000
BOARD, BALL = 1, 2  # Layers. Balls meet the board and not each other, so all can fall at once.


@sr.component
class Bin:
    count: sr.i32 = 0


@sr.system(compiled=True)
def catch(arrival: sr.ContactBegin, bin: Bin, commands: sr.Commands) -> None:
    bin.count += 1
    commands.despawn(arrival.other)


def main() -> None:
    world = sr.World()
    world.install(sr.Physics())
    world.add_system(catch)
    row, column = np.divmod(np.arange(ROWS * BINS), BINS)
    pegs = np.c_[column - BINS // 2 + row % 2 / 2, -row, 0 * row]
    world.spawn_batch(len(pegs), sr.Transform(position=pegs), sr.Sphere(0.2))
    places = np.c_[np.arange(BINS) - BINS // 2, np.full(BINS, -ROWS - 1), np.zeros(BINS)]
    sensing = sr.Box((0.3, 0.5, 1)), sr.Sensor(), sr.Layers(mask=BALL)
    bins = world.spawn_batch(BINS, sr.Transform(position=places), *sensing, Bin())

    starts = np.random.default_rng(0).uniform((-0.3, 1, 0), (0.3, 2, 0), (BALLS, 3))
    bouncy = sr.Sphere(0.19), sr.Body(), sr.Surface(friction=0.2, restitution=0.4)
    world.spawn_batch(BALLS, sr.Transform(position=starts), *bouncy, sr.Layers(member=BALL, mask=BOARD))
    for _ in range(900):
        world.step(1 / 60)
    for count in world.read(bins, Bin).count:
        print(f"{count:4} {'#' * (count // 4)}")


if __name__ == "__main__":
    main()
