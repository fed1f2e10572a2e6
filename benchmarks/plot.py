"""Time and memory against size, on log-log axes."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.adapters import ENGINES
from benchmarks.results import Results, Timing
from benchmarks.units import count, duration, memory
from benchmarks.workload import OURS
from benchmarks.workloads import WORKLOADS

COLUMNS = 3
MEMORY_PANELS = ("gas", "pile", "move")


def draw(results: Results, path: Path) -> bool:
    """Write the PNG, unless no workload that has sizes was run. Says whether it did."""
    rows = {
        name: timings
        for name, workload in WORKLOADS.items()
        if workload.fixed_size is None and (timings := [t for t in results.timings if t.row == name])
    }
    panels = [(name, False) for name in rows] + [(name, True) for name in MEMORY_PANELS if name in rows]
    if not panels:
        return False

    across, down = min(COLUMNS, len(panels)), math.ceil(len(panels) / COLUMNS)
    figure = Figure(figsize=(max(7, 4.2 * across), 3 * down + 0.6), dpi=120, layout="constrained")
    figure.suptitle(
        f"Median, shaded up to the 95th percentile; lower is better\n"
        f"{results.threads} threads, {results.machine}",
        fontsize=11,
    )
    for number, (name, of_memory) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, number)
        axes.set_title(f"{name}: peak memory" if of_memory else name, loc="left", fontweight="bold")
        _draw_panel(axes, rows[name], of_memory)
    figure.savefig(path)
    return True


def _draw_panel(axes: Axes, timings: list[Timing], of_memory: bool) -> None:
    for engine in dict.fromkeys(timing.engine for timing in timings):
        line = [timing for timing in timings if timing.engine == engine]
        sizes, colour = [timing.size for timing in line], ENGINES[engine].colour
        values = [timing.peak_bytes if of_memory else timing.median for timing in line]
        width = 2.5 if engine == OURS else 1.4
        axes.loglog(sizes, values, "o-", color=colour, label=engine, linewidth=width, markersize=4)
        if not of_memory:
            axes.fill_between(sizes, values, [t.p95 for t in line], color=colour, alpha=0.2, linewidth=0)

    ticks = sorted({timing.size for timing in timings})
    axes.set_xticks(ticks, [count(size) for size in ticks])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("entities")
    low, high = axes.get_ylim()
    # A narrow range may hold no power of ten, and would then have no label.
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high / low > 100 else (1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: memory(y) if of_memory else duration(y)))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
