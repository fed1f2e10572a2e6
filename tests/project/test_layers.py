import ast
import collections
import graphlib
import re
import subprocess
import sys

import pytest

from tests.project.sources import ROOT, SOURCES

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


TREES = {name.removesuffix(".__init__"): ast.parse(text) for name, text in SOURCES.items()}
# The others are plumbing that knows nothing of worlds.
OPEN_TO_FEATURES = {
    "serried.ecs",
    *(f"serried.ecs.{each}" for each in ("plugin", "errors", "checks", "files", "extras")),
}


OTHER_LIBRARIES = re.compile(r".*\._(replace|fields)|os\._exit|self\.ir\._\w+|self\._context\._release")


def layer_of(module):
    return next((each for each in LAYERS if f"{module}.".startswith(f"serried.{each}.")), "facade")


def imported_at_run_time(node):
    """Those inside functions too."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom):
            inner = (f"{child.module}.{alias.name}" for alias in child.names)
            yield from (each if each in TREES else child.module for each in inner)
        elif isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING":
            yield from imported_at_run_time(ast.Module(child.orelse, []))
        else:
            yield from imported_at_run_time(child)


def test_no_imports_form_a_circle():
    graph = {name: set(imported_at_run_time(tree)) - {name} for name, tree in TREES.items()}
    assert "serried.ecs.world" in graph["serried.ecs"]
    graphlib.TopologicalSorter(graph).prepare()


def test_features_import_only_what_a_plugin_can():
    others = {
        (name, each)
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if layer_of(name) != "ecs" and isinstance(node, ast.ImportFrom | ast.Import)
        for each in imported_at_run_time(ast.Module([node], []))
        if each.startswith("serried.ecs") and each not in OPEN_TO_FEATURES
    }
    assert others == set()


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def members_of(tree):
    """What its classes declare or assign to themselves."""
    for cls in (each for each in ast.walk(tree) if isinstance(each, ast.ClassDef)):
        for statement in cls.body:
            if isinstance(statement, ast.FunctionDef):
                yield statement.name
            elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.If):
                yield from (each.id for each in ast.walk(statement) if isinstance(each, ast.Name))
        for node in ast.walk(cls):
            if (
                isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) == "self"
            ):
                yield node.attr


def private_accesses(trees):
    """With no types to go by, a name that two layers both have must belong to the folder that uses it."""
    owners = collections.defaultdict(set)
    for module, tree in trees.items():
        for member in filter(is_private, members_of(tree)):
            owners[member].add(module)
    for module, tree in trees.items():
        folder = ".".join(module.split(".")[: 3 if layer_of(module) == "systems" else 2])
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("serried"):
                is_foreign = layer_of(node.module) != layer_of(module)
                yield from (
                    f"{module}: {each.name}" for each in node.names if is_foreign and is_private(each.name)
                )
            elif (
                isinstance(node, ast.Attribute)
                and node.attr in owners
                and not OTHER_LIBRARIES.fullmatch(ast.unparse(node))
            ):
                receiver, found = ast.unparse(node.value), owners[node.attr]
                layers = set(map(layer_of, found))
                is_own = layers == {layer_of(module)} or any(each.startswith(folder) for each in found)
                is_own |= layer_of(module) in layers and receiver == "self"
                if not is_own or (receiver.endswith("world") and layer_of(module) != "ecs"):
                    yield f"{module}:{node.lineno}: {receiver}.{node.attr}"


def test_no_package_reaches_into_the_private_members_of_another():
    assert list(private_accesses(TREES)) == []
    intruder = ast.parse(
        "def f(world, window, tables):\n    return world._store, window._is_hidden, tables._directory"
    )
    assert len(list(private_accesses(TREES | {"serried.systems.new": intruder}))) == 3


def test_no_two_classes_share_a_name_unless_both_are_public():
    classes = collections.defaultdict(list)
    for module, tree in TREES.items():
        for node in (
            each for each in tree.body if isinstance(each, ast.ClassDef) and "starter" not in module
        ):
            classes[node.name.lstrip("_")].append(module)
    # As in `sr.gui.Node` and `sr.Model.Node`.
    assert {name for name, modules in classes.items() if len(modules) > 1} == {"Node", "Outcome", "Part"}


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
