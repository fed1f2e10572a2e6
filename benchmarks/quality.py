"""How well a room was simulated, judged from positions and velocities alone."""

import numpy as np

from benchmarks.scenes import RADIUS, Array, Room


def energy_change(room: Room, velocity: Array) -> float:
    """Linear kinetic energy gained since the start, in percent."""
    return 100 * (kinetic_energy(velocity) / kinetic_energy(room.velocity) - 1)


def kinetic_energy(velocity: Array) -> float:
    """Linear kinetic energy per body, in joules."""
    return float(0.5 * np.square(velocity, dtype=np.float64).sum(axis=1).mean())


def escaped(room: Room, position: Array) -> int:
    """How many centres are outside the room. NaN is outside."""
    inside = ((position >= 0) & (position <= room.extent)).all(axis=1)
    return int(np.count_nonzero(~inside))


def penetration(position: Array) -> tuple[float, float]:
    """The mean and the greatest depth among overlapping spheres, in percent of the radius."""
    # Imported late: workers load this module, and must neither need scipy nor carry its memory.
    from scipy.spatial import cKDTree

    centre = position[np.isfinite(position).all(axis=1)].astype(np.float64)
    first, second = cKDTree(centre).query_pairs(2 * RADIUS, output_type="ndarray").T
    if len(first) == 0:
        return 0.0, 0.0
    depth = 100 * (2 * RADIUS - np.linalg.norm(centre[first] - centre[second], axis=1)) / RADIUS
    return float(depth.mean()), float(depth.max())
