"""`python -m benchmarks.features [NAME ...]`: a table of the figures, each beside its target."""

import importlib
import pkgutil
import sys
from pathlib import Path

from benchmarks.units import duration

NAMES = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.name[0] != "_"]


def main(*names: str) -> None:
    if unknown := set(names).difference(NAMES):
        sys.exit(f"There is no {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}.")
    print("| What | Time | Target |\n|---|---|---|")
    for name in names or NAMES:
        for label, seconds, target in importlib.import_module(f"benchmarks.features.{name}").figures():
            verdict = (
                "" if target is None else f"{duration(target)}: {'met' if seconds <= target else 'missed'}"
            )
            print(f"| {label} | {duration(seconds)} | {verdict} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
