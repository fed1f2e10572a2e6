"""Print the table that docs/physics.md shows."""

import importlib.util

from benchmarks.accuracy.checks import CHECKS
from benchmarks.accuracy.engines import Rapier, Serried, UnsupportedError


def main() -> None:
    has_rapier = importlib.util.find_spec("rapier3d") is not None
    print("| Check | Right | Serried's error | Rapier's error |\n|---|--:|--:|--:|")
    for check in CHECKS:
        ours, right = check(Serried)
        try:
            theirs = f"{check(Rapier)[0] / right - 1:+.1%}" if has_rapier else "not installed"
        except UnsupportedError:
            theirs = "has none"
        print(f"| {check.__doc__} | {right:.3g} | {ours / right - 1:+.1%} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
