"""Each check builds a scene in an engine, and returns what it measured and what physics says."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import serried as sr
from benchmarks.accuracy.engines import KINEMATIC, STATIC, Solid, State
from benchmarks.layouts import GRAVITY, Shape
from benchmarks.scenes import DT

Engine = Callable[[Sequence[Solid], Any], Any]
Outcome = tuple[float, float]
G, (X, Y, Z), WEIGHTLESS = -GRAVITY[1], np.eye(3), (0, 0, 0)


def _ball(radius: float) -> Shape:
    return Shape("sphere", (radius,))


def _box(*half: float) -> Shape:
    return Shape("box", (half if len(half) == 3 else half * 3,))


_FLOOR = Solid(_box(50, 1, 50), -Y, STATIC)


def _play(
    engine: Engine, solids: Sequence[Solid], seconds: float, gravity: Any = GRAVITY, every: int = 1
) -> State:
    """The solids that are not static, which come first, after every so many steps."""
    world, states, count = engine(solids, gravity), [], sum(solid.mass != STATIC for solid in solids)
    for step in range(1, round(seconds / DT) + 1):
        world.step()
        if step % every == 0:
            states.append(world.state(count))
    return State(*map(np.array, zip(*states, strict=True)))


def _period(values: Any) -> float:
    """From the times at which they change sign."""
    at = np.flatnonzero(np.diff(values > 0))
    times = (at + values[at] / (values[at] - values[at + 1])) * DT
    return float(2 * np.diff(times).mean()) if len(at) > 1 else np.inf


def _elliptic(parameter: float) -> float:
    """The complete integral of the first kind, by the arithmetic-geometric mean."""
    a, b = 1.0, (1 - parameter) ** 0.5
    for _ in range(20):
        a, b = (a + b) / 2, (a * b) ** 0.5
    return np.pi / (2 * a)


def fall(engine: Engine) -> Outcome:
    """Free fall for 2 s: distance, m"""
    return -_play(engine, [Solid(_ball(0.5))], 2).position[-1, 0, 1], G * 2**2 / 2


def slide(engine: Engine) -> Outcome:
    """A box slides to rest from 8 m/s: distance, m"""
    box = Solid(_box(0.5, 0.1, 0.5), 0.1 * Y, velocity=8 * X)
    return _play(engine, [box, _FLOOR], 3).position[-1, 0, 0], 8**2 / (2 * 0.5 * G)


def roll(engine: Engine) -> Outcome:
    """A ball rolls down a slope for 3 s: speed, m/s"""
    states = _play(engine, [Solid(_ball(0.5), 0.5 * Y), _FLOOR], 3, G * (np.sin(0.3) * X - np.cos(0.3) * Y))
    return states.velocity[-1, 0, 0], 5 / 7 * G * np.sin(0.3) * 3


def rolling_resistance(engine: Engine) -> Outcome:
    """Rolling resistance stops a ball: distance, m"""
    ball = Solid(_ball(0.5), 0.5 * Y, velocity=3 * X, spin=-6 * Z, rolling=0.1)
    return _play(engine, [ball, _FLOOR], 6).position[-1, 0, 0], 1.4 * 3**2 / (2 * 0.1 * G)


def bounce(engine: Engine) -> Outcome:
    """A box bounces on a seam: height, m"""
    halves = [Solid(_box(2, 0.5, 2), (x, -0.5, 0), STATIC, restitution=0.5) for x in (-2, 2)]
    heights = _play(engine, [Solid(_box(0.25), 3.25 * Y, restitution=0.5), *halves], 1.6).position[52:, 0, 1]
    return heights.max() - 0.25, 0.5**2 * 3


def symmetric_hit(engine: Engine) -> Outcome:
    """A ball strikes two at once: the slower, m/s"""
    ball = Solid(_ball(0.5), friction=0, restitution=1)
    balls = [
        ball._replace(position=-3 * X, velocity=5 * X),
        *(ball._replace(position=z * Z) for z in (0.5, -0.5)),
    ]
    return sr.length(_play(engine, balls, 1, WEIGHTLESS).velocity[-1, 1:]).min(), 2 * 3**0.5


def pendulum(engine: Engine) -> Outcome:
    """A pendulum swings from level: period, s"""
    bob = Solid(_ball(0.2), 2 * X, pivot=-2 * X)
    return _period(_play(engine, [bob], 10).position[:, 0, 0]), 4 * (
        (2 + 0.4 * 0.2**2 / 2) / G
    ) ** 0.5 * _elliptic(0.5)


def gyroscope(engine: Engine) -> Outcome:
    """A gyroscope precesses for 5 s: angle, rad"""
    wheel = Solid(_box(0.05, 0.5, 0.5), 0.2 * X, spin=20 * X, pivot=-0.2 * X)
    x, _, z = _play(engine, [wheel], 5).position[:, 0].T
    return np.unwrap(np.arctan2(-z, x))[-1], 5 * G * 0.2 / (20 / 6)


def tumble(engine: Engine) -> Outcome:
    """A box flips about its middle axis: period, s"""
    spin, moments = np.array((0.1, 10, 0.1)), np.array((0.34, 0.26, 0.1)) / 3
    turns = _play(engine, [Solid(_box(0.1, 0.3, 0.5), spin=spin)], 30, WEIGHTLESS).rotation[:, 0]
    (c, b, a), twice_energy, momentum = moments, moments @ spin**2, moments**2 @ spin**2
    # Landau and Lifshitz, "Mechanics", section 37.
    low, high = sorted([(b - a) * (twice_energy * c - momentum), (c - b) * (momentum - twice_energy * a)])
    return _period(sr.rotate(turns, Y)[:, 1]), 4 * _elliptic(low / high) * (a * b * c / high) ** 0.5


def bat(engine: Engine) -> Outcome:
    """An elastic bat at 60 rad/s strikes a ball: speed, m/s"""
    ball = Solid(_ball(0.05), sr.rotate(sr.axis_angle(Z, 1.5), 0.8 * X), 0.1, friction=0, restitution=1)
    stick = Solid(_box(1, 0.03, 0.03), mass=KINEMATIC, spin=60 * Z, friction=0, restitution=1)
    states = _play(engine, [ball, stick], 3 * DT, WEIGHTLESS)
    return sr.length(states.velocity[-1, 0]), 2 * 60 * (0.8**2 - 0.08**2) ** 0.5


def drum(engine: Engine) -> Outcome:
    """Balls that stay in a turning drum"""
    inside, grid = np.array((1.4, 1.4, 0.5)), np.indices((4, 4, 4)).reshape(3, -1).T - 1.5
    solid = sr.Polyhedron((2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1) * inside)
    balls = [
        Solid(_ball(0.05), place)
        for place in 0.11 * grid + np.random.default_rng(0).uniform(-0.002, 0.002, grid.shape)
    ]
    walls = Solid(Shape("mesh", (solid.corners, solid.triangles)), mass=KINEMATIC, spin=2.5 * Z)
    states = _play(engine, [*balls, walls], 10, every=600)
    places = sr.rotate(sr.inverse(states.rotation[-1, -1]), states.position[-1, :-1])
    return (abs(places) < inside).all(axis=1).sum(), len(balls)


def load(engine: Engine) -> Outcome:
    """1,000 kg dropped 2 m on 1 kg: height, m"""
    solids = [Solid(_box(0.5), 3 * Y, 1000), Solid(_box(0.25), 0.25 * Y), _FLOOR]
    heights = _play(engine, solids, 3).position[45:, 0, 1]
    return heights[abs(heights - 1).argmax()], 1


def tower(engine: Engine) -> Outcome:
    """A crooked tower of 40 boxes: height, m"""
    offsets = np.random.default_rng(0).uniform(-0.1, 0.1, (40, 2))
    boxes = [Solid(_box(0.5), (x, level + 0.5, z)) for level, (x, z) in enumerate(offsets)]
    return _play(engine, [*boxes, _FLOOR], 20, every=1200).position[-1, -1, 1] + 0.5, 40


def silo(engine: Engine, grain: float = 0.1, across: float = 8, friction: float = 0.5) -> Outcome:
    """Beverloo's flow from a silo, friction 0.5: grains/s"""
    rng, half = np.random.default_rng(0), across * grain
    side = int(2 * across / 1.05)
    cells = np.indices((side, 2 * side, side)).reshape(3, -1).T - ((side - 1) / 2, -0.6, (side - 1) / 2)
    solids = [
        Solid(_ball(grain / 2), place)
        for place in (1.04 * cells + rng.uniform(-0.02, 0.02, cells.shape)) * grain
    ]
    count = len(solids)
    for angle in np.arange(24) * np.pi / 12:  # The floor, around a round hole.
        turn = sr.axis_angle(Y, angle)
        solids.append(
            Solid(_box(half, 0.1 * grain, half), sr.rotate(turn, (1.5 * half, -0.1 * grain, 0)), STATIC, turn)
        )
    for way in X, -X, Z, -Z:
        solids.append(Solid(_box(half, 4 * half, half), 2 * half * way + 4 * half * Y, STATIC))
    solids = [solid._replace(friction=friction) for solid in solids]
    # C rho sqrt(g) (D - k d)^2.5, with the usual C of 0.58, k of 1.5 and packing of 0.6.
    expected = 0.58 * 0.6 / (np.pi / 6 * grain**3) * G**0.5 * ((across - 1.5) * grain) ** 2.5
    seconds = 0.6 * count / expected
    gone = (_play(engine, solids, seconds, every=10).position[..., 1] < -grain).sum(axis=1)
    steady = gone[len(gone) // 3 :]
    return np.polyfit(np.arange(len(steady)) * 10 * DT, steady, 1)[0], expected


def smooth_silo(engine: Engine) -> Outcome:
    """The same at friction 0.2, as of glass beads"""
    return silo(engine, friction=0.2)


CHECKS = [
    fall,
    slide,
    roll,
    rolling_resistance,
    bounce,
    symmetric_hit,
    pendulum,
    gyroscope,
    tumble,
    bat,
    drum,
    load,
    tower,
    silo,
    smooth_silo,
]
