"""The results as tables for a terminal."""

from rich import box
from rich.table import Table

from benchmarks.results import Results, Timing
from benchmarks.units import count, duration, figure, memory
from benchmarks.workload import OURS


def timings_table(results: Results) -> Table:
    """A section for each row of each workload, by size and then by engine."""
    table = _table("Timings", "workload", "size", "engine")
    table.caption = (
        "time: the median, or for a scene the mean without the three slowest steps; n: samples; "
        "speed: the fastest peer's time over this one"
    )
    for heading in ("time", "95th", "n", "peak", "speed"):
        table.add_column(heading, justify="right", no_wrap=True)

    for row in dict.fromkeys(timing.row for timing in results.timings):
        lines = [(t.size, t.engine, _cells(results, t)) for t in results.timings if t.row == row]
        lines += [(a.size, a.engine, [f"[dim]{a.reason}"]) for a in results.absences if a.workload == row]
        label, previous_size = row, None
        for size, engine, cells in sorted(lines, key=lambda line: line[0]):
            size_label = "" if size == previous_size else count(size)
            table.add_row(label, size_label, engine, *cells, style="bold" if engine == OURS else None)
            label, previous_size = "", size
        table.add_section()
    return table


def quality_table(results: Results) -> Table:
    """What the checks worked out from each answer."""
    table = _table("Answers", "workload", "size", "engine", "figures")
    table.caption = "depth: overlap between spheres, in percent of the radius"
    for entry in results.quality:
        figures = ", ".join(_named_figure(name, value) for name, value in entry.figures.items())
        table.add_row(entry.workload, count(entry.size), entry.engine, figures)
    return table


def targets_table(results: Results) -> Table:
    table = _table("Targets", "what", "target", "measured", "")
    words = {True: "[green]met", False: "[red]missed", None: "[dim]not run"}
    for target in results.targets:
        table.add_row(target.name, target.goal, target.measured, words[target.met])
    return table


def _table(title: str, *headings: str) -> Table:
    return Table(*headings, title=title, box=box.HORIZONTALS, pad_edge=False)


def _cells(results: Results, timing: Timing) -> list[str]:
    peer = results.fastest_peer(timing.row, timing.size)
    return [
        duration(timing.time),
        duration(timing.p95),
        str(len(timing.seconds)),
        memory(timing.peak_bytes),
        f"{figure(peer.time / timing.time)}x" if peer else "",
    ]


def _named_figure(name: str, value: float) -> str:
    """Put the value before the unit that ends a name: 'height m' gives 'height: 8.2 m'."""
    words, _, unit = name.rpartition(" ")
    return f"{words}: {figure(value)} {unit}" if words else f"{name}: {figure(value)}"
