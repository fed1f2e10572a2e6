"""Sound: a siren drives past the listener while raindrops fall. With --play it is heard, else charted."""

import sys
import time

import numpy as np

import serried as sr

RATE, SECONDS = 48_000, 6
t = np.arange(RATE) / RATE
SIREN = sr.Sound(0.5 * np.sin(2 * np.pi * np.cumsum(np.where(t < 0.5, 660, 880)) / RATE), RATE)
DROP = sr.Sound((0.2 * np.sin(2 * np.pi * 1500 * t) * np.exp(-90 * t))[: RATE // 10], RATE)


@sr.system
def drive(transform: sr.Transform, velocity: sr.Velocity, clock: sr.Time) -> None:
    transform.position += velocity.linear * clock.dt


@sr.system(period=0.05)
def rain(commands: sr.Commands, random: sr.Random) -> None:
    drop = sr.Audio(DROP, pitch=random.uniform(0.6, 1.6), reverb=0.5, positional=True, despawn=True)
    commands.spawn(drop, sr.Transform(position=random.uniform(-6, 6, 3)))


def main() -> None:
    world = sr.World()
    world.add_system(drive)
    world.add_system(rain)
    world.spawn(sr.Transform(), sr.Listener())
    car = world.spawn(sr.Transform(position=(-30, 0, -4)), sr.Velocity(linear=(10, 0, 0)))
    world.spawn(sr.Audio(SIREN, loop=True, positional=True, near=4), sr.Parent(car))
    with sr.Speakers("default" if "--play" in sys.argv else None) as speakers:
        world.install(speakers)
        if speakers.open():
            for _ in range(60 * SECONDS):
                world.step(1 / 60)
                time.sleep(1 / 60)
        else:
            for _ in range(3 * SECONDS):
                left, right = speakers.record(world, 1 / 3).samples.std(axis=0)
                print(f"{'#' * round(80 * left):>32}|{'#' * round(80 * right)}")


if __name__ == "__main__":
    main()
