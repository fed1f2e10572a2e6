import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = [
    "kernels",
    "ecs",
    "systems",
    "render",
    "assets",
    "levels",
    "learning",
    "tools",
]  # Lowest first. The facade is above them all.


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "serried (relative)" if node.level else node.module


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    allowed = tuple(f"serried.{each}." for each in LAYERS[: LAYERS.index(layer) + 1])
    ours = [
        (path.name, name)
        for path in (ROOT / layer).rglob("*.py")
        for name in imports_of(path)
        if "serried" in name
    ]
    assert ours and [(file, name) for file, name in ours if not f"{name}.".startswith(allowed)] == []


def test_a_simulation_with_a_warm_cache_imports_nothing_heavy():
    program = """if True:
        import sys, serried as sr
        world = sr.World()
        world.install(sr.Physics())
        world.spawn_batch(2, sr.Sphere(), sr.Body())
        world.step()
        print(*sys.modules)
    """
    for _ in range(2):
        loaded = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, check=True
        ).stdout
    heavy = {"numba", "scipy", "rich", "wgpu", "glfw", "rendercanvas", "trimesh", "PIL", "miniaudio"}
    assert "llvmlite" in loaded.split() and not heavy & set(loaded.split())
