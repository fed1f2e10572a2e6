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


def run(folder):
    settings = {**os.environ, "SERRIED_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(
        [sys.executable, "-B", "game.py"],
        cwd=folder,
        env=settings,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first run")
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
    for entry in (folder / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [run(folder), run(folder)] == ["3.0 compiled", "3.0 cached"]


def test_a_cache_that_cannot_be_written_only_costs_time(folder):
    shutil.rmtree(folder / "cache")
    (folder / "cache").write_text("a file, where no one can make a folder")
    assert run(folder) == "3.0 compiled"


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
