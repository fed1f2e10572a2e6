"""The example of a feature in an outside package."""

import ast

import numpy as np

import serried as sr
from examples.heat import Heat, Stove
from tests.project.sources import ROOT


def warmed(threads):
    world = sr.World(threads=threads)
    world.install(heat := Heat(81, diffusivity=6))
    heat.degrees[40, 40] = 1
    return world, heat


def test_a_hot_spot_spreads_as_the_heat_equation_says_on_any_threads_and_after_a_load(tmp_path):
    (world, heat), (other, _) = warmed(1), warmed(3)
    for step in range(120):
        world.step()
        other.step()
        if step == 60:
            world.save(tmp_path / "a")
            (other := warmed(3)[0]).load(tmp_path / "a")
    variance = heat.degrees.sum(axis=0) @ (np.arange(81) - 40) ** 2
    assert np.allclose([heat.degrees.sum(), variance], [1, 2 * 6 * 2], rtol=1e-4)
    assert world.state_hash() == other.state_hash()


def test_a_stove_that_goes_leaves_its_cell_cold():
    world, heat = warmed(1)
    stove = world.spawn(sr.Transform((3, 0, 7)), Stove)
    world.step()
    assert heat.degrees[7, 3] > 100
    world.despawn(stove)
    assert heat.degrees[7, 3] == 0 < heat.degrees[7, 4]


def test_it_imports_only_what_is_public():
    trees = [
        ast.parse(each.read_text(encoding="utf-8")) for each in (ROOT / "examples" / "heat").glob("*.py")
    ]
    froms = [each for tree in trees for each in ast.walk(tree) if isinstance(each, ast.ImportFrom)]
    assert {each.module for each in froms if not each.level} == {"serried.plugin"}
