"""The engine's index of kernels is whole: with the code that it names, no example compiles any more."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.project.sources import ROOT, SOURCES

GAMES = sorted(each.parent.name for each in (ROOT / "examples").glob("*/__main__.py"))
COMPILE_THEIR_OWN = [
    name
    for name in GAMES
    if any(
        re.search(r"compiled=True|@[\w.]*kernel", each.read_text("utf-8"))
        for each in (ROOT / "examples" / name).glob("*.py")
    )
]
PLAY = """if True:
    import logging, runpy, sys
    logging.basicConfig(level=logging.INFO, stream=sys.stdout)
    if sys.argv.pop(1) == "off":
        sys.modules["numba"] = None
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


def output(program, *arguments, cache):
    command = sys.executable, "-c", program, *map(str, arguments)
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"SERRIED_CACHE_DIR": str(cache)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", GAMES)
def test_a_game_plays_with_the_compiler_off(name, gpu, engine_cache, tmp_path):
    cache = shutil.copytree(engine_cache, tmp_path / "cache")
    arguments = f"examples.{name}", "--headless", "--screenshot", tmp_path / "game.png"
    if name in COMPILE_THEIR_OWN:
        assert "compiled serried." not in output(PLAY, "on", *arguments, "--ticks", 1, cache=cache)
    assert "compiled" not in output(PLAY, "off", *arguments, "--ticks", 120, cache=cache)


def test_so_does_a_scene_with_every_shape_joint_and_query(engine_cache):
    assert output(PLAY, "off", "benchmarks.everything", cache=engine_cache) == ""


def test_no_module_has_a_kernel_that_the_index_lacks(engine_cache):
    program = """if True:
        import gc, importlib, sys
        from serried.ecs.scheduling.system import compiled_systems
        from serried.kernels.index import engine_index
        from serried.kernels.machine_code import Unit
        for name in sys.argv[1:]:
            importlib.import_module(name)
        units = [each for each in gc.get_objects() if Unit in type(each).__mro__]
        units += [unit for _, unit in compiled_systems()]
        assert sorted(each.name for each in units) == sorted(engine_index().symbols)
    """
    names = [
        name.removesuffix(".__init__")
        for name in SOURCES
        if not name.startswith(("serried.tools", "serried.learning"))
    ]
    output(program, *(name for name in names if not name.endswith("__main__")), cache=engine_cache)
