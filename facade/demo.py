"""`serried demo`: a box of colliding spheres, and how long each step takes."""

from __future__ import annotations

import collections
import time

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

import serried as sr
from serried.ecs.errors import NoDevice

_DT, _STEPS = 1 / 60, 600
_FALLBACK_PICTURE = "serried-demo.png"
_SPEED, _RADIUS, _FILL = 5.0, 0.5, 0.1


def build_gas(count: int, seed: int = 0) -> tuple[sr.World, np.ndarray]:
    """Elastic spheres that fill a tenth of a closed box. They start on a shaken lattice, in random order."""
    rng = np.random.default_rng(seed)
    per_side = int(np.ceil(count ** (1 / 3) - 1e-9))
    size = max((count * 4 / 3 * np.pi * _RADIUS**3 / _FILL) ** (1 / 3), per_side * 2.2 * _RADIUS)
    pitch = size / per_side
    cells = np.stack(np.unravel_index(rng.permutation(per_side**3)[:count], (per_side,) * 3), axis=1)
    positions = (cells + 0.5) * pitch + rng.uniform(-1, 1, (count, 3)) * (pitch / 2 - _RADIUS)

    world, elastic = sr.World(), sr.Surface(friction=0, restitution=1)
    world.install(sr.Physics(gravity=(0, 0, 0)))
    normals = np.vstack([np.eye(3), -np.eye(3)])
    walls = sr.Transform(position=size / 2 + normals * (size / 2 + 1))
    world.spawn_batch(6, walls, sr.Box(half_extents=np.where(normals, 1, size / 2 + 2)), elastic)
    moving = sr.Velocity(linear=_SPEED * sr.normalize(rng.normal(size=(count, 3))))
    return world, world.spawn_batch(
        count, sr.Transform(positions), moving, sr.Sphere(_RADIUS), sr.Body(), elastic
    )


def _light(world: sr.World, spheres: np.ndarray) -> None:
    """Each sphere takes the colour of where it starts, so that the mixing shows."""
    positions = world.read(spheres, sr.Transform).position
    size = float(positions.max()) + _RADIUS
    world.add(spheres, sr.Visual(color=np.clip(positions / size, 0, 1) ** 1.2 * 0.75 + 0.25))
    ground = sr.Visual(sr.Mesh.plane(40 * size), sr.Material("#8d939e", roughness=1), casts_shadow=False)
    world.spawn(sr.Transform((size / 2, 0, size / 2)), ground)
    sun = sr.DirectionalLight(intensity=1.5, shadow_distance=3.6 * size, cascades=1)
    world.spawn(sr.Transform(rotation=sr.look_rotation((-0.8, -1, -0.25))), sun)
    world.set_resource(sr.AmbientLight(intensity=0.4))
    world.set_resource(sr.Fog(sr.Background.color, density=0.35 / size, start=2.4 * size))
    orbit = sr.Orbit(offset=(0.4 * size, 0.42 * size, size / 2), yaw=0.45, pitch=-0.3, zoom=2.3 * size)
    orbit.walls, orbit.steered = 0, True
    world.spawn(sr.Camera(fov=0.7, far=100 * size), orbit)
    world.install(sr.Cameras())


class _Stopwatch:
    """The time of each step after the first, by system."""

    def __init__(self, world: sr.World) -> None:
        self.by_system: list[list[float]] = []
        self.whole: list[float] = []
        self._world, self._started = world, 0.0
        self.names = list(world.systems)
        world.add_system(self._start, stage=sr.Stage.FIRST - 1)
        world.add_system(self._stop, stage=sr.Stage.LAST + 1)

    def _start(self) -> None:
        self._started = time.perf_counter()

    def _stop(self) -> None:
        self.whole.append(time.perf_counter() - self._started)
        systems = self._world.systems
        self.by_system.append([systems[name].last_seconds for name in self.names])


def run_demo(count: int, steps: int | None, headless: bool, screenshot: str | None) -> None:
    console, (world, spheres) = Console(highlight=False), build_gas(count)
    window = renderer = None
    if screenshot or not headless:
        _light(world, spheres)
        try:
            renderer = sr.Renderer(world)
            window = None if headless else sr.Window("Serried")
        except NoDevice as error:
            if screenshot and renderer is None:
                raise
            screenshot = screenshot or (_FALLBACK_PICTURE if renderer else None)
            console.print(f"Carrying on with no window: {error}", markup=False)
    steps = steps or (None if window else _STEPS)
    length = f"{steps:,} steps" if steps else "until the window is closed"
    console.print(f"{count:,} colliding spheres, {length}, {world.thread_pool.threads} threads")
    started = time.perf_counter()
    world.step(_DT)
    console.print(f"First step, with loading or compiling: {time.perf_counter() - started:.2f} s")
    stopwatch = _Stopwatch(world)
    if window and renderer:
        _show(renderer, window, count, steps, stopwatch)
    else:
        _step(world, steps or _STEPS, console)
    _report(world, spheres, stopwatch, console)
    if screenshot and renderer:
        renderer.render().save(screenshot)
        console.print(f"Wrote {screenshot}, drawn by {renderer.adapter}", markup=False, soft_wrap=True)


def _step(world: sr.World, steps: int, console: Console) -> None:
    columns = TextColumn("Stepping"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    # Drawn between steps, since a thread that drew it would be timed with them.
    with Progress(*columns, console=console, auto_refresh=False) as progress:
        task, drawn = progress.add_task("", total=steps, completed=1), 0.0
        for _ in range(steps - 1):
            world.step(_DT)
            progress.advance(task)
            if time.perf_counter() - drawn > 0.1:
                progress.refresh()
                drawn = time.perf_counter()


def _show(
    renderer: sr.Renderer, window: sr.Window, count: int, steps: int | None, stopwatch: _Stopwatch
) -> None:
    world = renderer.world
    pacer, clock = sr.Pacer(max_steps=3), world.resource(sr.Time)
    if renderer.is_software:
        renderer, window.render_size = sr.Renderer(world, samples=1, shadow_resolution=1024), 0.6
    frames, pressed_escape = collections.deque([time.perf_counter()], 20), False

    def draw(graphics: sr.Graphics) -> None:
        frames.append(time.perf_counter())
        step, rate = np.median(stopwatch.whole[-30:] or 0) * 1e3, (len(frames) - 1) / (frames[-1] - frames[0])
        lines = f"{count:,} colliding spheres", f"{step:.1f} ms a step", f"{rate:.0f} frames a second"
        graphics.rect(6, 6, 150, 54, (0, 0, 0, 0.55), radius=5)
        graphics.text("\n".join(lines), 13, 11, size=12)
        hint = f"Drag to turn, scroll to zoom, Escape to leave. Drawn by {renderer.adapter}"
        graphics.text(hint, 8, 426, (1, 1, 1, 0.7), size=9, baseline="bottom")

    def is_over() -> bool:
        pacer.max_steps = min(3, steps - clock.step) if steps else 3
        return pacer.max_steps <= 0 or pressed_escape

    def watch_keys(keys: sr.Input) -> None:
        nonlocal pressed_escape
        pressed_escape |= keys.started(sr.Key.ESCAPE)

    world.add_system(watch_keys)
    sr.run(world, window, renderer=renderer, pacer=pacer, draw=draw, until=is_over)


def _report(world: sr.World, spheres: np.ndarray, stopwatch: _Stopwatch, console: Console) -> None:
    if stopwatch.whole:
        median = np.median(stopwatch.whole)
        console.print(_timings(stopwatch.names, np.array(stopwatch.by_system), np.array(stopwatch.whole)))
        console.print(f"{1 / median:,.0f} steps a second, {_DT / median:.1f}x real time")
    energy = (world.read(spheres, sr.Velocity).linear.astype(float) ** 2).sum() / (len(spheres) * _SPEED**2)
    console.print(
        f"{len(sr.contacts(world)):,} contacts in the last step; {energy:.2%} of the energy is left"
    )


def _timings(names: list[str], by_system: np.ndarray, whole: np.ndarray) -> Table:
    table = Table("ms", box=None, padding=(0, 2, 0, 0))
    for heading in "median", "95th percentile":
        table.add_column(heading, justify="right")
    for name, seconds in [*zip(names, by_system.T, strict=True), ("whole step", whole)]:
        if np.median(seconds) >= 0.02 * np.median(whole):
            cells = (f"{each * 1e3:.2f}" for each in np.percentile(seconds, [50, 95]))
            table.add_row(name, *cells, style="bold" if seconds is whole else None)
    return table
