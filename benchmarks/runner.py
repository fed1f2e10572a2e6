"""Gives each engine its turn in a worker process, then has the answers checked."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from benchmarks.interpreters import ROOT
from benchmarks.results import Absence, Quality, Results, Timing
from benchmarks.trial import Answer
from benchmarks.units import count
from benchmarks.workload import Case, Workload


def compare(
    workload: Workload,
    case: Case,
    interpreters: Mapping[str, str | None],
    results: Results,
    announce: Callable[[str], None],
) -> None:
    """Add one case to the results. `interpreters` has each engine asked for; None skips it."""
    title = f"{workload.name} at {count(case.size)}"
    answers = {}
    for engine in workload.engines:
        if engine not in interpreters:
            continue
        python, cap = interpreters[engine], workload.caps.get(engine, case.size)
        if python is None or case.size > cap:
            reason = "skipped" if python is None else f"capped at {count(cap)}"
            results.absences.append(Absence(workload.name, case.size, engine, reason))
            continue
        announce(f"{title}: {engine}")
        try:
            answers[engine] = _run_worker(python, workload, engine, case, results)
        except subprocess.CalledProcessError as error:
            results.absences.append(Absence(workload.name, case.size, engine, "failed"))
            last_lines = "\n".join(error.stderr.splitlines()[-12:])
            results.problems.append(f"{title}, {engine}: ended with status {error.returncode}\n{last_lines}")

    if answers:
        announce(f"{title}: checking the answers")
        verdict = workload.check(case, answers)
        results.problems += [f"{title}, {problem}" for problem in dict.fromkeys(verdict.problems)]
        results.quality += [Quality(workload.name, case.size, *entry) for entry in verdict.figures.items()]


def _run_worker(python: str, workload: Workload, engine: str, case: Case, results: Results) -> Answer:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [workload.name, engine, case.size, case.seed, case.threads, folder]
        subprocess.run(
            [python, "-m", "benchmarks.worker", *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | {"NUMBA_NUM_THREADS": str(case.threads)},
            capture_output=True,
            errors="replace",
            check=True,
        )
        timings = json.loads(Path(folder, "timings.json").read_text(encoding="utf-8"))
        results.versions[engine] = timings["version"]
        if timings["device"]:
            results.versions[f"{engine} adapter"] = f"{engine} on {timings['device']}"
        for row, figures in timings["rows"].items():
            figures["slowest_dropped"] = workload.slowest_dropped
            results.timings.append(Timing(workload.name, row, case.size, engine, **figures))
        with np.load(Path(folder, "answer.npz"), allow_pickle=False) as arrays:
            return dict(arrays)
