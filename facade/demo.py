"""`serried demo`: a box of colliding spheres, and how long each step takes."""

from __future__ import annotations

import time

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

import serried as sr

_DT = 1 / 60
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


def run_headless(count: int, steps: int, console: Console) -> None:
    world, spheres = build_gas(count)
    console.print(f"{count:,} colliding spheres, {steps:,} steps, {world.team.threads} threads")
    started = time.perf_counter()
    world.step(_DT)
    console.print(f"First step, with loading or compiling: {time.perf_counter() - started:.2f} s")

    seconds, by_system = [], []
    columns = TextColumn("Stepping"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    # Drawn between steps, since a thread that drew it would be timed with them.
    with Progress(*columns, console=console, auto_refresh=False) as progress:
        task, drawn = progress.add_task("", total=steps, completed=1), 0.0
        for _ in range(steps - 1):
            started = time.perf_counter()
            world.step(_DT)
            seconds.append(time.perf_counter() - started)
            by_system.append([system.last_seconds for system in world.systems.values()])
            progress.advance(task)
            if started - drawn > 0.1:
                progress.refresh()
                drawn = started
    if seconds:
        console.print(_timings(list(world.systems), np.array(by_system), np.array(seconds)))
        console.print(
            f"{1 / np.median(seconds):,.0f} steps a second, {_DT / np.median(seconds):.1f}x real time"
        )
    energy = (world.read(spheres, sr.Velocity).linear.astype(float) ** 2).sum() / (count * _SPEED**2)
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
