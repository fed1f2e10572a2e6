"""A frame's time on the processor, many small views, labels and particles."""

import statistics
from collections.abc import Iterator

import numpy as np

import serried as sr
from benchmarks.adapters.serried_draw import cube_world
from benchmarks.timing import median_seconds
from benchmarks.workload import Case
from benchmarks.workloads.draw import SIZE, cubes

Figure = tuple[str, float, float | None]
VIEWS = 256


def _frame(count: int, are_moving: bool, is_panning: bool = False, has_bars: bool = False) -> float:
    world = cube_world(cubes(Case(count, 0, 2)), are_moving)
    renderer, camera = sr.Renderer(world, samples=1), int(world.query(sr.Camera).ids()[0])
    if has_bars:
        world.add(world.query(sr.Visual).ids(), sr.WorldBar(0.5, size=(4, 1)), sr.WorldText("Orc", size=4))

    def frame() -> float:
        world.step()
        if is_panning:
            world.get(camera, sr.Transform).position.z += 0.01
        renderer.render(SIZE)
        assert renderer.statistics.drawn == count
        return renderer.statistics.seconds

    return statistics.median([frame() for _ in range(42 if count <= 1000 else 9)][2:])


def _views(shadow_resolution: int) -> tuple[float, float]:
    world, rng = sr.World(), np.random.default_rng(0)
    world.spawn(sr.Transform(rotation=sr.look_rotation((1, -2, -1))), sr.DirectionalLight(shadow_distance=40))
    world.spawn(sr.Visual(sr.Mesh.plane(60)))
    places = rng.uniform((-25, 0.5, -25), (25, 0.5, 25), (100 + VIEWS, 3))
    world.spawn_batch(100, sr.Transform(places[:100]), sr.Box(), sr.Visual(color=rng.random((100, 3))))
    turns = sr.axis_angle((0, 1, 0), rng.uniform(0, 7, VIEWS))
    cameras = world.spawn_batch(VIEWS, sr.Transform(places[100:] * (1, 3, 1), turns), sr.Camera())
    renderer = sr.Renderer(world, samples=1, shadow_resolution=shadow_resolution)
    each = iter(cameras.tolist())
    one = median_seconds(lambda: renderer.render((64, 64), camera=next(each)), 40, warm_ups=2)
    apart = (
        renderer.render_views(cameras).color[0].astype(int)
        - renderer.render((64, 64), camera=cameras[0]).color
    )
    assert abs(apart).mean() < 3
    return median_seconds(lambda: renderer.render_views(cameras), 5, warm_ups=2), one * VIEWS


def _particles(count: int, emitters: int, bounce: float | None = None) -> float:
    """Each lives a second, so a sixtieth of them are born and die in each step."""
    world = sr.World()
    world.install(particles := sr.Particles())
    world.spawn(sr.Transform((0, -2, 0)), sr.Box((99, 1, 99)))
    style = sr.ParticleStyle(speed=(1, 3), shape="sphere", gravity=(0, -9.8, 0), drag=0.5, bounce=bounce)
    world.spawn_batch(emitters, sr.ParticleEmitter(style, rate=count / emitters))
    for _ in range(62):
        world.step()
    assert abs(len(particles.positions(style)) / count - 1) < 0.01
    return median_seconds(world.step, 20)


def figures() -> Iterator[Figure]:
    yield "a frame's CPU time, 1,000 moving cubes", _frame(1000, True), 0.5e-3
    yield "the same, with a moving camera", _frame(1000, True, is_panning=True), None
    yield "the same, with a bar and a word on each", _frame(1000, True, has_bars=True), None
    yield "100,000 moving cubes", _frame(100_000, True), 2.5e-3
    yield "1,000 still cubes", (few := _frame(1000, False)), None
    yield "100,000 still cubes", _frame(100_000, False), 1.25 * few
    yield "the same, culled again for a moving camera", _frame(100_000, False, is_panning=True), None
    for label, resolution in ("shadows", 2048), ("no shadows", 0):
        together, apart = _views(resolution)
        yield f"{VIEWS} views of 64 x 64 with {label}, one by one", apart, None
        yield "the same in one call", together, apart / 10
    yield "a step of 1,000,000 particles from one emitter", _particles(1_000_000, 1), 4e-3
    yield "the same from 10,000 emitters", _particles(1_000_000, 10_000), 4e-3
    yield "100,000 particles that bounce", _particles(100_000, 100, 0.5), None
