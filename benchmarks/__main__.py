"""The command line: ``python -m benchmarks --help``."""

import argparse
import os
import platform
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console

from benchmarks import plot, tables, targets
from benchmarks.adapters import ENGINES
from benchmarks.interpreters import ROOT, UnavailableError, interpreter_for
from benchmarks.results import Results
from benchmarks.runner import compare
from benchmarks.workload import Case, Workload
from benchmarks.workloads import WORKLOADS

DEFAULT_SIZES = [1000, 10_000, 100_000, 1_000_000]
SMALLEST_SIZE = 1000  # below this, the statistics that the checks compare are too noisy
PIPED_WIDTH = 130


def main() -> int:
    """Run, report, and return 1 if an engine crashed or gave a wrong answer."""
    options, workloads = _parse_arguments()
    console = Console(highlight=False, width=None if sys.stdout.isatty() else PIPED_WIDTH)
    start = time.monotonic()

    def announce(message: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - start), 60)
        print(f"{minutes:2}:{seconds:02}  {message}", file=sys.stderr, flush=True)

    interpreters: dict[str, str | None] = {}
    skipped = []
    for engine in options.engines:
        if any(engine in workload.engines for workload in workloads):
            try:
                interpreters[engine] = interpreter_for(engine, options.jolt_python, announce)
            except UnavailableError as reason:
                interpreters[engine] = None
                skipped.append(f"Skipped {engine}: {reason}")
                announce(skipped[-1])

    machine = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    results = Results(machine, options.seed, options.threads)
    # An older run's plot must not sit beside these results.
    (options.out / "results.png").unlink(missing_ok=True)
    try:
        for workload in workloads:
            for size in [workload.fixed_size] if workload.fixed_size else sorted(set(options.sizes)):
                compare(workload, Case(size, options.seed, options.threads), interpreters, results, announce)
                results.write(options.out / "results.json")  # so that a killed run keeps its figures
    except KeyboardInterrupt:
        results.problems.append("The run was interrupted, so these results are partial.")
    if not results.timings:
        results.problems.append("Nothing was measured.")
    results.targets = targets.judge(results)

    _report(results, options.out, console)
    for line in skipped:
        console.print(line, style="yellow", markup=False, soft_wrap=True)
    for line in results.problems:
        console.print(line, style="red", markup=False, soft_wrap=True)
    if not results.problems:
        console.print("All answers agree.", style="green")
    return 1 if results.problems else 0


def _report(results: Results, folder: Path, console: Console) -> None:
    written = [folder / "results.json"]
    results.write(written[0])
    picture = folder / "results.png"
    if plot.draw(results, picture):
        written.append(picture)
    for table in (tables.timings_table, tables.quality_table, tables.targets_table):
        if (built := table(results)).row_count:
            console.print(built, "")
    versions = ", ".join(dict.fromkeys(results.versions.values()))
    console.print(f"{results.threads} threads, {results.machine}; {versions}", markup=False)
    console.print(f"Wrote {' and '.join(map(str, written))}", markup=False, soft_wrap=True)


def _parse_arguments() -> tuple[argparse.Namespace, list[Workload]]:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time Serried and its peers on the same scenes, and check that their answers agree.",
    )
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help=f"any of {', '.join(WORKLOADS)}; a first word, such as 'pairs' or 'scene', takes all its kinds "
        "(default: all)",
    )
    add(
        "--sizes",
        nargs="+",
        type=_at_least(SMALLEST_SIZE),
        default=DEFAULT_SIZES,
        metavar="N",
        help=f"numbers of entities (default: {' '.join(map(str, DEFAULT_SIZES))})",
    )
    add("--seed", type=_at_least(0), default=0, metavar="N", help="varies every scene (default: 0)")
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        default=list(ENGINES),
        metavar="ENGINE",
        help=f"any of {', '.join(ENGINES)} (default: all)",
    )
    add(
        "--threads",
        type=_at_least(1),
        default=os.environ.get("NUMBA_NUM_THREADS", _usable_cores()),
        metavar="N",
        help="threads for every engine (default: NUMBA_NUM_THREADS, or else every core)",
    )
    add(
        "--out",
        type=Path,
        default=ROOT / "benchmark-results",
        metavar="DIR",
        help="where results.json and results.png go (default: benchmark-results)",
    )
    add("--jolt-python", type=_executable, metavar="PATH", help="a Python from 3.12 to 3.14, for Jolt")
    options = parser.parse_args()

    chosen = set()
    for word in options.workloads or WORKLOADS:
        matches = {name for name in WORKLOADS if word in (name, name.partition("-")[0])}
        if not matches:
            parser.error(f"there is no workload '{word}'; choose from {', '.join(WORKLOADS)}")
        chosen |= matches
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {options.out}: {error.strerror}")
    return options, [workload for name, workload in WORKLOADS.items() if name in chosen]


def _at_least(smallest: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < smallest:
            raise argparse.ArgumentTypeError(f"{text} is less than {smallest}")
        return int(text)

    return integer


def _executable(text: str) -> str:
    found = shutil.which(text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return os.path.abspath(found)  # workers start in another folder; resolving links would leave a venv


def _usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


if __name__ == "__main__":
    sys.exit(main())
