"""Play for a simulated hour, and fail if memory grows: half in one area, half with a new one in each lap."""

import argparse
import functools
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.soak.growth import measure_growth
from benchmarks.soak.play import Play

LAP, LAPS_IN_A_MINUTE = 600, 6
WINDOW = 8
# Over a half, which has 150 laps after its warm-up. The census itself holds some blocks.
ALLOWED = {"resident bytes": 4 << 20, "objects": 100, "blocks": 500}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=60, help="of play, at 60 ticks a second")
    laps = parser.parse_args().minutes * LAPS_IN_A_MINUTE // 2
    if (warm_up := laps // 6) + 2 * WINDOW > laps:
        parser.error("--minutes is at least 7")
    is_flat = True
    with tempfile.TemporaryDirectory() as folder:
        play = Play(Path(folder), LAP)
        with play.game as game:
            for title, in_new_area in ("One area", False), ("A new area in each lap", True):
                run_lap = functools.partial(play.run_lap, in_new_area=in_new_area)
                for _ in range(warm_up):
                    run_lap()
                growth = measure_growth(run_lap, laps - warm_up, WINDOW)
                print(f"\n{title}, to tick {game.ticks:,}\n{'':16}{'before':>14}{'after':>14}{'growth':>12}")
                for name, before in growth.before.items():
                    grows = growth.of(name) > ALLOWED.get(name, 0)
                    is_flat &= not grows
                    figures = f"{before:14,}{growth.after[name]:14,}{growth.of(name):+12,}"
                    print(f"{name:16}{figures}{'  GROWS' * grows}")
                print("More of:", dict(growth.culprits.most_common(8)) or "nothing", flush=True)
            adapter = game.renderer.adapter
    print(
        f"\n{'Flat' if is_flat else 'NOT FLAT'}, on {adapter}, after {time.process_time():.0f} s of CPU time."
    )
    return 0 if is_flat else 1


if __name__ == "__main__":
    sys.exit(main())
