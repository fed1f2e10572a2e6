"""Runs one workload on one engine at one size, so that peak memory is that engine's alone.

    python -m benchmarks.worker WORKLOAD ENGINE SIZE SEED THREADS FOLDER

This may run in Jolt's interpreter, so what it imports may need only NumPy and the one engine.
"""

import importlib
import json
import sys
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks.adapters import ENGINES
from benchmarks.peak_memory import peak_bytes
from benchmarks.workload import Case
from benchmarks.workloads import WORKLOADS


def main(workload: str, engine: str, size: str, seed: str, threads: str, folder: str) -> None:
    """Measure, then write `timings.json` and `answer.npz` into the folder."""
    adapter = importlib.import_module(f"benchmarks.adapters.{ENGINES[engine].adapter}")
    measurement = WORKLOADS[workload].measure(adapter, Case(int(size), int(seed), int(threads)))
    peak = peak_bytes()
    rows = {
        row: {"seconds": samples, "peak_bytes": measurement.peak_bytes.get(row, peak)}
        for row, samples in measurement.seconds.items()
    }
    timings = {"version": _version(ENGINES[engine].package), "rows": rows, "device": measurement.device}
    Path(folder, "timings.json").write_text(json.dumps(timings), encoding="utf-8")
    np.savez(Path(folder, "answer.npz"), allow_pickle=False, **measurement.answer)


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} (not installed as a distribution)"


if __name__ == "__main__":
    main(*sys.argv[1:])
