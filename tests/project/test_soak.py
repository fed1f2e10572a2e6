"""A few seconds of the soak, by counts alone. `python run.py soak` plays the hour."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import serried as sr

LAPS = 24
# In a process of its own, so that nothing which other tests left behind is counted.
PROGRAM = f"""if True:
    import json, sys
    from pathlib import Path
    from benchmarks.soak.growth import measure_growth
    from benchmarks.soak.play import Play

    play, kept = Play(Path(sys.argv[1]), lap=36), []

    def run_lap():
        play.run_lap(in_new_area=sys.argv[2] != "one area")
        if sys.argv[2] == "kept areas":
            kept.append(play.game.renderer)

    laps, window = (3, 1) if sys.argv[2] == "kept areas" else ({LAPS}, 5)
    for _ in range(window + 1):
        run_lap()
    growth = measure_growth(run_lap, laps, window)
    print(json.dumps([{{name: growth.of(name) for name in growth.before}}, growth.culprits]))
"""


def growth_in(play, folder):
    root = Path(__file__).parents[2]
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM, folder, play], cwd=root, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("play", ["one area", "new areas"])
def test_what_comes_and_goes_leaves_nothing_behind(play, gpu, tmp_path):
    growth, culprits = growth_in(play, tmp_path)
    assert {name: count for name, count in culprits.items() if count >= LAPS // 2} == {}
    assert max(growth["GPU objects"], growth["GPU handles"], growth["GPU bytes"]) <= 0


def test_the_soak_sees_a_leak(gpu, tmp_path):
    growth, culprits = growth_in("kept areas", tmp_path)
    assert (
        culprits["AreaWorld"] == 2
        and min(growth["GPU objects"], growth["GPU handles"], growth["GPU bytes"]) > 0
    )


def test_drawing_impostors_does_not_grow_the_process(gpu):
    world, process = sr.World(), psutil.Process()
    world.spawn(sr.Transform(), sr.Visual(sr.Impostor(1)))
    world.spawn(sr.PointLight())
    renderer, sizes = sr.Renderer(world, samples=1), []
    for _ in range(45):
        renderer.render((32, 32))
        sizes.append(process.memory_info().rss)
    assert sizes[-1] - sizes[4] < 8 << 20  # One driver has kept nearly a megabyte a frame.


def test_a_chain_of_timers_with_new_indices_fires_each_and_keeps_few_rows():
    class Chain(sr.AreaState):
        def on_create(self, area):
            self.fired = []
            area.set_timer(0, 1)
            area.set_timer(-1, 100)

        def on_timer(self, index):
            self.fired.append(index)
            if index >= 0:
                self.area.set_timer(index + 1, 1)

    (game := sr.Game(headless=True)).set_area(chain := Chain())
    for _ in range(100):
        game.tick()
    assert sorted(chain.fired) == list(range(-1, 100)) and len(game.current_area.world) < 20
