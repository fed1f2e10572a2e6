"""A single-threaded numba loop over two flat arrays: what moving costs with no engine around it."""

import numba
import numpy as np

from benchmarks.scenes import DT, Array, Crowd
from benchmarks.trial import Trial


def _advance(position: Array, velocity: Array, dt: np.float32) -> None:
    for i in range(len(position)):
        position[i] += velocity[i] * dt


def move(crowd: Crowd) -> Trial:
    advance = numba.njit(fastmath=True)(_advance)
    position, velocity, dt = crowd.position.flatten(), crowd.velocity.flatten(), np.float32(DT)
    return Trial(lambda: advance(position, velocity, dt), lambda: {"position": position.reshape(-1, 3)})
