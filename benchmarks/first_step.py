"""The program that the start-up workload times. It imports nothing heavy before its clock starts."""

import json
import sys
import time

from benchmarks.peak_memory import peak_bytes


def main(count: int) -> None:
    """Drop a row of spheres above a floor for one step, and print the time that took as JSON."""
    start = time.perf_counter()
    import numpy as np

    import serried as sr

    world = sr.World()
    world.install(sr.Physics(gravity=(0, -9.81, 0)))
    world.spawn(sr.Transform(position=(0, -1, 0)), sr.Box(half_extents=(count, 1, 2)))
    position = np.zeros((count, 3), np.float32)
    position[:, 0] = 1.1 * (np.arange(count) - count / 2)
    # Every other sphere touches the floor, so that the first step has contacts to solve.
    position[0::2, 1], position[1::2, 1] = 0.499, 3.0
    ids = world.spawn_batch(
        count, sr.Transform(position=position), sr.Velocity(), sr.Sphere(radius=0.5), sr.Body(mass=1)
    )
    world.step(1 / 60)
    elapsed = time.perf_counter() - start

    fall_speed = -world.read(ids, sr.Velocity).linear[:, 1]
    print(json.dumps({"seconds": elapsed, "peak_bytes": peak_bytes(), "fall_speed": fall_speed.tolist()}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
