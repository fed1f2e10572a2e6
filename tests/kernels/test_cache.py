"""Each test starts interpreters of its own, since the cache is what outlives one."""

import os
import shutil
import subprocess
import sys

import pytest

import serried as sr

PROGRAM = """
import sys
import serried as sr
import rules

@sr.component
class Tank:
    litres: sr.f32 = 1.0

@sr.system(compiled=True)
def fill(tank: Tank):
    tank.litres = rules.refill(tank.litres)

world = sr.World()
tank = world.spawn(Tank)
world.add_system(fill)
world.step()
print(world.get(tank, Tank).litres, "compiled" if "numba" in sys.modules else "cached")
"""
RAISING_PROGRAM = """
import serried as sr

class Finished(Exception):
    pass

def finish():
    raise Finished

world = sr.World()
world.add_system(finish, compiled=True)
try:
    world.step()
except Finished:
    print("caught")
"""
RULES = "RATE = 2\ndef refill(litres):\n    return litres + RATE\n"


def run(folder, **more):
    settings = {**os.environ, **more, "SERRIED_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(
        [sys.executable, "-B", "game.py"],
        cwd=folder,
        env=settings,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, engine_cache):
    folder = tmp_path_factory.mktemp("first run")
    shutil.copytree(engine_cache, folder / "cache")
    (folder / "game.py").write_text(PROGRAM)
    (folder / "rules.py").write_text(RULES)
    assert run(folder) == "3.0 compiled"
    return folder


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "é")


def test_a_warm_run_does_not_import_numba(folder):
    assert run(folder) == "3.0 cached"


@pytest.mark.parametrize(("old", "new", "result"), [("+", "-", "-1.0"), ("= 2", "= 5", "6.0")])
def test_an_edit_to_a_callee_or_a_constant_in_another_file_recompiles(folder, old, new, result):
    (folder / "rules.py").write_text(RULES.replace(old, new))
    assert run(folder) == f"{result} compiled"


def test_a_damaged_entry_is_replaced(folder):
    for entry in (folder / "cache").glob("*.code"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [run(folder), run(folder)] == ["3.0 compiled", "3.0 cached"]


def test_a_cache_that_cannot_be_written_only_costs_time(folder):
    shutil.rmtree(folder / "cache")
    (folder / "cache").write_text("a file, where no one can make a folder")
    assert run(folder) == "3.0 compiled"


def test_a_damaged_index_is_made_again_from_the_code_that_is_there(folder):
    def written():
        return {each.name: each.stat().st_mtime_ns for each in (folder / "cache").glob("*.code")}

    before, (index,) = written(), (folder / "cache").glob("*.index")
    whole = index.read_bytes()
    index.write_bytes(whole[:-9])
    assert run(folder) == "3.0 cached" and index.read_bytes() == whole and written() == before


def test_a_module_named_like_one_of_pythons_is_followed(folder):
    (folder / "game.py").write_text(PROGRAM.replace("rules", "turtle"))
    for rate in 2, 5:
        (folder / "turtle.py").write_text(RULES.replace("2", str(rate)))
        assert run(folder) == f"{1.0 + rate} compiled"


def compiles(folder, rules, **settings):
    """The result, and whether the system had to be compiled. Importing numba is no sign of that here."""
    (folder / "rules.py").write_text(f"import logging, math, sys, numpy as np\n{LOGGING}\n{rules}")
    *said, result = run(folder, **settings).splitlines()
    return float(result.split()[0]), any("compiled system" in each for each in said)


LOGGING = "logging.basicConfig(level=logging.INFO, stream=sys.stdout)"
HELPERS = {
    "njit": (
        "import numba\n@numba.njit(locals={'y': numba.%s})\ndef refill(x):\n    y = x + 1.5\n    return y",
        "float32",
        "int32",
    ),
    "a type": ("import numba\nKIND = numba.%s\ndef refill(x):\n    return KIND(x + 1.5)", "float32", "int32"),
    "overload": (
        "import numba.extending as e\ndef refill(x): ...\ne.overload(refill)(lambda x: lambda x: x + %s)",
        1.5,
        1,
    ),
    "allocating": ("def refill(x):\n    return np.full(3, x)[:2].sum() + %s", 0.5, 0),
    "printing": ("def refill(x):\n    print('had', x)\n    return x + %s", 1.5, 1),
    "raising": (
        "def refill(x):\n    if x < 0:\n        raise ValueError('low', x)\n    return math.hypot(x, 0) + %s",
        1.5,
        1,
    ),
}


@pytest.mark.parametrize("kind", HELPERS)
def test_a_helper_is_compiled_once_and_again_when_it_changes(kind, folder):
    rules, old, new = HELPERS[kind]
    found = [compiles(folder, rules % each) for each in (old, old, new)]
    assert found == [(2.5, True), (2.5, False), (2.0, True)]


def test_numbas_switch_does_not_take_the_index_checks_away(folder):
    rules = "LITRES = np.arange(4.0)\ndef refill(x):\n    return LITRES[int(x) + 3]"
    with pytest.raises(AssertionError, match="IndexError"):
        compiles(folder, rules, NUMBA_BOUNDSCHECK="0")


def test_a_system_that_waits_for_its_condition_is_compiled_before_play(folder):
    program = PROGRAM.replace(
        "world.step()",
        """
def drain(tank: Tank):
    tank.litres -= 0.5

world.add_system(drain, compiled=True, when=lambda world: world.resource(sr.Time).step == 9)
world.step()
sys.modules["serried.ecs.compiled.loop"] = None
for _ in range(9):
    world.step()""",
    )
    (folder / "game.py").write_text(program)
    assert run(folder) == "20.5 compiled"


def test_cached_code_raises_the_program_s_own_exception_class(folder):
    (folder / "game.py").write_text(RAISING_PROGRAM)
    assert [run(folder), run(folder)] == ["caught", "caught"]


def test_a_function_with_no_source_file_compiles_and_follows_its_globals():
    names = {"sr": sr}
    exec("def lift(transform: sr.Transform):\n    transform.position.y += HEIGHT", names)
    for names["HEIGHT"] in 1, 2:
        world = sr.World()
        one = world.spawn(sr.Transform)
        world.add_system(names["lift"], compiled=True)
        world.step()
        assert world.get(one, sr.Transform).position.y == names["HEIGHT"]
    del names["HEIGHT"]
    world.remove_system("lift")
    world.add_system(names["lift"], compiled=True)
    with pytest.raises(sr.CompileError, match="<string>:2: name 'HEIGHT' is not defined"):
        world.step()
