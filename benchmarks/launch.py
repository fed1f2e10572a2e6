"""How long whole programs take to start: `python -m benchmarks.launch`. It takes a few minutes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import serried as sr
from serried.kernels.targets import host, shipped_targets
from serried.tools.freezing.engine_copy import copy_engine, copy_machine_code

ROOT = Path(__file__).parent.parent
RUNS = 3
INSTALLED = {
    "demo": "serried demo --headless --steps 1 --screenshot OUT",
    "a new game": "new_game.main --screenshot OUT",
    "every shape, joint and query": "benchmarks.everything",
}
BATTLE = "examples.tank_battle --headless --ticks 2 --screenshot OUT"
MOST_OVER_WARM, MOST_FOR_BATTLE, MOST_FOR_A_SYSTEM = 1.3, 15.0, 1.0


def _seconds(program: str, work: Path, cache: str, *path: Path) -> float:
    settings = {
        "SERRIED_CACHE_DIR": str(work / cache),
        "PYTHONPATH": os.pathsep.join(map(str, (*path, ROOT))),
    }
    command = [str(work / "out.png") if each == "OUT" else each for each in program.split()]
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", *command], env=os.environ | settings, check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - started


def _seconds_for_a_system(gravity: float) -> float:
    def fall(velocity: sr.Velocity, clock: sr.Time) -> None:
        velocity.linear.y = max(velocity.linear.y - gravity * clock.dt, -50)

    (world := sr.World()).add_system(fall, compiled=True)
    started = time.perf_counter()
    world.step()
    return time.perf_counter() - started


def _report(name: str, found: str, is_met: bool, target: str) -> None:
    print(f"| {name} | {found} | {target}: {'met' if is_met else 'missed'} |", flush=True)


def main() -> None:
    print("| Start of | Time | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        copy_machine_code(
            shipped_targets(host().architecture, host().system), copy_engine(site := work / "site")
        )
        _seconds(f"serried new {site / 'new_game'}", work, "first", site)
        for at, (name, program) in enumerate(INSTALLED.items()):
            _seconds(program, work, "first", site)  # Python compiles its bytecode, as pip would have.
            pairs = [[_seconds(program, work, f"{at}.{run}", site) for _ in range(2)] for run in range(RUNS)]
            empty, warm = map(min, zip(*pairs, strict=True))
            found = f"{empty:.2f} s with an empty cache, and {warm:.2f} s warm"
            _report(f"{name}, installed", found, empty <= MOST_OVER_WARM * warm, f"{MOST_OVER_WARM}x")
        empty, warm = (_seconds(BATTLE, work, "clone") for _ in range(2))
        found = f"{empty:.1f} s with an empty cache, and {warm:.1f} s warm"
        _report(
            "`examples.tank_battle`, in a clone", found, empty <= MOST_FOR_BATTLE, f"{MOST_FOR_BATTLE:g} s"
        )
    first, *later = (_seconds_for_a_system(time.time()) for _ in range(1 + RUNS))  # No cache has these.
    found = f"{first:.2f} s for the first, and {max(later):.2f} s after"
    _report(
        "a simple compiled system", found, max(later) <= MOST_FOR_A_SYSTEM, f"{MOST_FOR_A_SYSTEM:g} s after"
    )


if __name__ == "__main__":
    main()
